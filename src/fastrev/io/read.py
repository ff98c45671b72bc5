"""`fastrev.read`: the one path from any source to `Reviews`.

The parsers and the later steps are imported when they are first needed, to keep `import fastrev`
quick.
"""

import warnings
from typing import Any, Literal

import numpy as np

from fastrev.data.columns import ID_ROLES, REQUIRED, Choice
from fastrev.data.reviews import Reviews
from fastrev.errors import DataWarning
from fastrev.io.options import ReadOptions
from fastrev.io.records import ReadContext


def read(
    source: Any,
    *,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    text: Choice = None,
    time: Choice = None,
    vectors: Any = None,
    encoding: str | None = None,
    sheet: str | None = None,
    quoting: bool | None = None,
    day_first: bool | None = None,
    year_first: bool | None = None,
    unrated: float | Literal[False] | None = None,
    drop_rules: bool | None = None,
    on_bad_rows: str = "auto",
    allow_outliers: bool = False,
) -> Reviews:
    """Read reviews from a file, from several files, or from a data frame.

    A file's format is told from its content. It may be CSV or TSV with any usual separator, JSON,
    JSON lines, Python-literal lines, Parquet, a workbook, SNAP's blocks or HFT's votes. Any of them
    may be compressed with gzip, bzip2, xz, Zstandard or zip.

    Columns are recognised by name, whatever their case and spacing, so published sets such as
    Amazon's, Yelp's and MovieLens need no option. A file with no header has its columns taken
    by position. Of a repeated user-item pair the latest row is kept.

    `Reviews.reading` says which columns were taken, what was assumed and what was dropped. A guess
    that could change a result is an error or a warning, which names the option that settles it.

    Parameters
    ----------
    source : str, path, list of those, or data frame
        A file, a glob pattern, a folder, a zip archive, a name from `fastrev.datasets.names()`, or
        a list of any of these. `"data.zip:a.csv"` is one file of an archive. Several files are
        merged into one data set. It may also be a pandas, Polars or Arrow frame, or a dict of
        columns.
    user : str or int, optional
        The column of user ids. Like each column, it is given by its name or by its position,
        counted from 1. Ids become strings, so `196` and `"196"` are one id, while `"007"` and `7`
        are two.
    item : str or int, optional
        The column of item ids.
    rating : str, int or False, optional
        The column of ratings, or False for purchases or clicks, which have none. Spellings such as
        `4,5`, `4 stars` and `13/20` are understood, the last as 13.
    text : str, int or False, optional
        The column of review text, or False to leave the text out. Twins, which are one user's
        identical text under several items, are found even then, so splits stay the same.
    time : str, int or False, optional
        The column of dates or epoch times, or False to leave the times out.
    vectors : str, int, path, array or False, optional
        A vector for each review, such as an embedding of its text. It is either a column, whose
        cells are lists of numbers or spell them, or else an array or a `.npy` file with a row for
        each row of the source. An empty cell gives zeros. By default a column of vectors is taken
        only if it is called `vector` or `vectors`, and False leaves that out too.
    encoding : str, optional
        The encoding of a text file, such as `"cp1252"`. The default is UTF-8, except that SNAP's
        blocks are read as Latin-1.
    sheet : str, optional
        The name of the sheet to read from a workbook. It is needed only if several sheets could
        hold the reviews.
    quoting : bool, optional
        Whether quotation marks enclose the cells of delimited text, or are ordinary characters.
        By default they enclose cells, except in tab-separated text in which they do not pair up.
    day_first : bool, optional
        Whether a date such as 01/02/2024 has the day before the month. By default the other dates
        decide. If they cannot, that is an error only where the times are used.
    year_first : bool, optional
        Whether a date such as 15.08.25 has the year first.
    unrated : float or False, optional
        The rating that means "not rated", whose rows are dropped. False says that there is none.
        By default it is the layout's, or -1 if the other ratings are all 1 or more.
    drop_rules : bool, optional
        Whether to drop the rows that the layout or a status column marks as spam, unpublished,
        unrated or the like. By default they are dropped, with a warning if that is doubtful.
    on_bad_rows : {"auto", "skip", "error"}, default "auto"
        What to do with broken rows, such as those with no user or with a rating that is not a
        number. `"auto"` skips up to 2% of the rows with a warning, and raises an error for more, or
        for a rating that is NaN, infinite or beyond 1e15 in size. `"skip"` skips any number with a
        warning, and `"error"` allows none.
    allow_outliers : bool, default False
        Whether to accept ratings that lie far off the scale of the others, such as 55 among five
        stars. If False, they follow `on_bad_rows`, except that `"auto"` keeps them with a warning,
        and models then refuse the data.

    Returns
    -------
    Reviews
        The usable rows, in the order of the source.

    Raises
    ------
    DataError
        If the source is missing, damaged or empty, if a column cannot be found, or if it has bad
        rows that `on_bad_rows` does not allow.
    SettingError
        If an option has a value that it cannot take.

    Warns
    -----
    DataWarning
        If rows were skipped, if there are outliers, or if something had to be guessed.
    """
    from fastrev.io.mapping import VECTORS
    from fastrev.io.vector_arrays import names_a_file, open_array

    choices: dict[str, Any] = {
        "user": user,
        "item": item,
        "rating": rating,
        "text": text,
        "time": time,
    }
    vector_array = None
    if isinstance(vectors, str | int | np.integer) and not names_a_file(vectors):
        if vectors is not False:
            choices[VECTORS] = vectors
    elif vectors is not None:
        vector_array = open_array(vectors)
    options = ReadOptions(
        choices=choices,
        required=ID_ROLES if rating is False else REQUIRED,
        finds_vectors=vectors is None,
        vector_array=vector_array,
        encoding=encoding,
        sheet=sheet,
        quoting=quoting,
        day_first=day_first,
        year_first=year_first,
        unrated=unrated,
        drop_rules=drop_rules,
        on_bad_rows=on_bad_rows,
        allow_outliers=allow_outliers,
    )
    return _read(source, options, keep_repeats=False)


def read_pairs(source: Any, **keywords: Any) -> Reviews:
    """Read every row's user and item, in order, from a table that needs no other column.

    Of the keywords of `read`, this uses `user`, `item`, `encoding`, `sheet`, `quoting` and
    `on_bad_rows`. No rule drops a row, since even an unrated pair can be predicted.
    """
    options = ReadOptions(
        choices={role: keywords.get(role) for role in ID_ROLES},
        required=ID_ROLES,
        encoding=keywords.get("encoding"),
        sheet=keywords.get("sheet"),
        quoting=keywords.get("quoting"),
        drop_rules=False,
        on_bad_rows=keywords.get("on_bad_rows", "auto"),
    )
    return _read(source, options, keep_repeats=True)


def _read(source: Any, options: ReadOptions, *, keep_repeats: bool) -> Reviews:
    from fastrev.io.steps import read_reviews

    context = ReadContext(options)
    reviews = read_reviews(source, context, keep_repeats=keep_repeats)
    for doubt in context.doubts:
        warnings.warn(doubt, DataWarning, stacklevel=3)  # the line that called `read`
    return reviews

"""`fastrev.read`: the one path from any source to `Reviews`.

The parsers and the later steps are imported when they are first needed, to keep `import fastrev`
quick.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fastrev._utils.settings import Flag, OneOf
from fastrev.data.columns import REQUIRED, Choice
from fastrev.data.frames import frame_header
from fastrev.data.reviews import Reviews, Step
from fastrev.data.text.texts import TextBuilder
from fastrev.errors import DataError
from fastrev.io.merging import warn_of_a_merged_split, without_shared_folder
from fastrev.io.records import ReadContext, RecordSource

if TYPE_CHECKING:
    from fastrev.io.collector import Collector


def read(
    source: Any,
    *,
    user: Choice = None,
    item: Choice = None,
    rating: Choice = None,
    text: Choice = None,
    time: Choice = None,
    encoding: str | None = None,
    sheet: str | None = None,
    day_first: bool | None = None,
    on_bad_rows: str = "auto",
    allow_outliers: bool = False,
) -> Reviews:
    """Read reviews from a file, from several files, or from a data frame.

    A file's format is told from its content. It may be CSV or TSV with any usual separator, JSON,
    JSON lines, Python-literal lines, Parquet, a workbook, SNAP's blocks or HFT's votes. Any of them
    may be compressed with gzip, bzip2, xz, Zstandard or zip.

    Columns are recognised by name, whatever their case and spacing, so published sets such as
    Amazon's, Yelp's and MovieLens need no option. Where a column cannot be recognised or is
    ambiguous, the error names the option that settles it.

    Of a repeated user-item pair the latest row is kept. `Reviews.dropped` counts every row that was
    left out, by reason.

    Parameters
    ----------
    source : str, path, list of those, or data frame
        A file, a glob pattern, a folder, a zip archive, a name from `fastrev.datasets.names()`, or
        a list of any of these. Several files are merged into one data set. It may also be a pandas,
        Polars or Arrow frame, or a dict of columns.
    user : str, optional
        The name of the column of user ids. Ids become strings, so `196` and `"196"` are one id,
        while `"007"` and `7` are two.
    item : str, optional
        The name of the column of item ids.
    rating : str, optional
        The name of the column of ratings. Spellings such as `4,5`, `4 stars` and `13/20` are
        understood, the last as 13.
    text : str or False, optional
        The name of the column of review text, or False to leave the text out. Twins, which are one
        user's identical text under several items, are found even then, so splits stay the same.
    time : str or False, optional
        The name of the column of dates or epoch times, or False to leave the times out.
    encoding : str, optional
        The encoding of a text file, such as `"cp1252"`. The default is UTF-8, except that SNAP's
        blocks are read as Latin-1.
    sheet : str, optional
        The name of the sheet to read from a workbook. It is needed only if several sheets could
        hold the reviews.
    day_first : bool, optional
        Whether a date such as 01/02/2024 has the day before the month. By default the other dates
        decide. If they cannot, that is an error only where the times are used.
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
        If rows were skipped, if there are outliers, or if the names of merged files look like the
        parts of a split.
    """
    choices = {"user": user, "item": item, "rating": rating, "text": text, "time": time}
    context = ReadContext(choices, required=REQUIRED, encoding=encoding, sheet=sheet)
    rows = _read_rows(
        source, context, day_first=day_first, on_bad_rows=on_bad_rows, allow_outliers=allow_outliers
    )
    return rows.without_repeats()


def read_pairs(source: Any, **options: Any) -> Reviews:
    """Read every row's user and item, in order, from a table that needs no other column.

    Of the options of `read`, this uses `user`, `item`, `encoding`, `sheet` and `on_bad_rows`. The
    ratings of the result are zeros.
    """
    context = ReadContext(
        choices={"user": options.get("user"), "item": options.get("item")},
        required=("user", "item"),
        encoding=options.get("encoding"),
        sheet=options.get("sheet"),
    )
    on_bad_rows = options.get("on_bad_rows", "auto")
    return _read_rows(source, context, day_first=None, on_bad_rows=on_bad_rows, allow_outliers=True)


def _read_rows(
    source: Any,
    context: ReadContext,
    *,
    day_first: bool | None,
    on_bad_rows: str,
    allow_outliers: bool,
) -> Reviews:
    """The source's usable rows in order, repeated pairs included."""
    from fastrev.io.assemble import assemble
    from fastrev.io.bad_rows import report_broken_rows, report_outliers
    from fastrev.io.collector import Collector

    OneOf("auto", "skip", "error").check("on_bad_rows", on_bad_rows)
    Flag().check("day_first", day_first, optional=True)
    Flag().check("allow_outliers", allow_outliers)

    with TextBuilder() as texts:
        collector = Collector(texts)
        step = _collect(source, context, collector)
        reviews, usable = assemble(collector, context.broken, day_first, step)

    report_broken_rows(context.broken, int(usable.sum()), collector, on_bad_rows)
    if not len(reviews):
        dropped = f" once these are dropped: {reviews.dropped}" if reviews.dropped else ""
        raise DataError(f"{collector.parts[0].name} is empty: it has no ratings{dropped}.")
    if not allow_outliers:
        reviews, usable = report_outliers(reviews, usable, collector, on_bad_rows)
    if "rating" in context.required:
        warn_of_a_merged_split(reviews.merged_files)
    return reviews if usable.all() else reviews.take(usable)


def _collect(source: Any, context: ReadContext, collector: "Collector") -> Step:
    """Read all the source's parts into the collector, and describe that for `Reviews.protocol`."""
    from fastrev.io.layouts import map_columns

    step: Step = {"step": "read"}
    for number, (name, opener) in enumerate(open_parts(source, context)):
        context.broken.current_part = number
        with opener as records:
            collector.start_part(name, records.unit)
            if not records.header:
                continue
            mapping = map_columns(
                records.header, context.choices, context.required, records.blank_columns
            )
            collector.add(records, mapping)
            step["layout"] = records.assumption or mapping.layout.name
            step["columns"] = mapping.columns
    if len(collector.parts) > 1:
        step["merged"] = without_shared_folder([part.name for part in collector.parts])
    return step


def open_parts(
    source: Any, context: ReadContext
) -> Iterator[tuple[str, contextlib.AbstractContextManager[RecordSource]]]:
    """For each file of the source, or for the frame, give its name and a context that opens it."""
    from fastrev.io.formats.data_frames import frame_source
    from fastrev.io.formats.detect import open_part
    from fastrev.io.parts import find_parts

    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        for part in find_parts(paths):
            yield part.name, open_part(part, context)
        return
    header = frame_header(source)
    if header is None:
        kind = type(source).__name__
        raise DataError(f"Expected a path, a list of paths or a data frame, not this {kind}.")
    yield "The data frame", contextlib.nullcontext(frame_source(source, header))

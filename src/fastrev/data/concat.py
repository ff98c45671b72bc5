"""Joins tables of reviews end to end."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from fastrev._utils.arrays import Float64s, Int64s
from fastrev.data.ids import IdColumn
from fastrev.data.outliers import usual_range
from fastrev.data.reviews import Reviews, Step
from fastrev.data.text.texts import TextBuilder, TextColumn
from fastrev.data.vectors import NO_VECTOR, VectorColumn
from fastrev.errors import DataError


def concat(tables: Iterable[Reviews]) -> Reviews:
    """Join tables into one, such as the training and validation rows for a final fit.

    Of a user-item pair that is in several tables the latest row is kept, and `dropped` counts the
    others. Where only some tables have texts or times, the others' rows get blank ones.

    Parameters
    ----------
    tables : iterable of Reviews
        The tables, which may come from different sources.

    Returns
    -------
    Reviews
        Their rows, in the order given.

    Raises
    ------
    DataError
        If there is no table, if only some have ratings or vectors, or if their vectors differ in
        length.
    """
    parts = [] if isinstance(tables, Reviews) or not isinstance(tables, Iterable) else list(tables)
    if not parts or not all(isinstance(part, Reviews) for part in parts):
        raise DataError("concat takes a list of one or more Reviews, as in concat([train, valid]).")
    if len({part.has_vectors for part in parts}) > 1:
        raise DataError(
            "Only some of the tables have vectors. Give the others theirs with with_vectors, or "
            "remove them with with_vectors(None)."
        )
    return stacked(parts).without_repeats()


def stacked(parts: Sequence[Reviews]) -> Reviews:
    """All the rows in order, even those of a repeated pair. Missing vectors become zeros."""
    if len({part.has_ratings for part in parts}) > 1:
        raise DataError(
            "Only some of the tables have ratings. Read them all with ratings, or all with "
            "rating=False (--rating '')."
        )
    ratings = np.concatenate([part.ratings for part in parts])
    has_outliers = any(part.usual_range for part in parts)
    # The parts of one source all carry its counts, which must not be added up.
    sources = list({id(part.user_column.names): part for part in parts}.values())
    return Reviews(
        user_column=_stacked_ids([part.user_column for part in parts], "user"),
        item_column=_stacked_ids([part.item_column for part in parts], "item"),
        ratings=ratings,
        text_column=_stacked_texts(parts),
        vector_column=_stacked_vectors(parts),
        time_column=_stacked_times(parts),
        time_problem=next((part.time_problem for part in parts if part.time_problem), None),
        dropped=dict(sum((Counter(source.dropped) for source in sources), Counter())),
        repaired=dict(sum((Counter(source.repaired) for source in sources), Counter())),
        protocol=_stacked_protocol(parts),
        original_digests=_stacked_digests(parts),
        usual_range=usual_range(ratings) if has_outliers else None,
        has_ratings=parts[0].has_ratings,
    )


def _stacked_ids(columns: list[IdColumn], side: str) -> IdColumn:
    names = columns[0].names
    if all(column.names is names for column in columns):
        return IdColumn(names, np.concatenate([column.codes for column in columns]))

    used = [column.used() for column in columns]
    names_used = [column.names[codes] for column, codes in zip(columns, used, strict=True)]
    joined = IdColumn.of(np.concatenate(names_used), side)
    new_codes = np.split(joined.codes, np.cumsum([len(codes) for codes in used[:-1]]))
    recoded = []
    for column, old, new in zip(columns, used, new_codes, strict=True):
        new_of_old = np.zeros(len(column.names), np.int32)
        new_of_old[old] = new
        recoded.append(new_of_old[column.codes])
    return IdColumn(joined.names, np.concatenate(recoded))


def _stacked_texts(parts: Sequence[Reviews]) -> TextColumn | None:
    columns = [part.text_column for part in parts if part.text_column]
    if not columns:
        return None
    store = columns[0].store
    if len(columns) == len(parts) and all(column.store is store for column in columns):
        return TextColumn(store, np.concatenate([column.rows for column in columns]))
    with TextBuilder() as builder:
        for part in parts:
            if part.text_column:
                builder.add(part.text_column.raw())
            else:
                builder.add_blanks(len(part))
        return builder.finish()


def _stacked_vectors(parts: Sequence[Reviews]) -> VectorColumn | None:
    columns = [part.vector_column for part in parts if part.vector_column]
    if not columns:
        return None
    widths = sorted({column.width for column in columns})
    if len(widths) > 1:
        raise DataError(f"The tables' vectors differ in length: {widths}. Use one encoder for all.")

    tables = {id(column.table): column.table for column in columns}
    ends = np.cumsum([len(table) for table in tables.values()])
    end_of_table = dict(zip(tables, ends, strict=True))
    rows = []
    for part in parts:
        column = part.vector_column
        if column is None:
            rows.append(np.full(len(part), NO_VECTOR))
        else:
            start = end_of_table[id(column.table)] - len(column.table)
            rows.append(np.where(column.rows == NO_VECTOR, NO_VECTOR, start + column.rows))
    table = columns[0].table if len(tables) == 1 else np.concatenate(list(tables.values()))
    return VectorColumn(table, np.concatenate(rows))


def _stacked_times(parts: Sequence[Reviews]) -> Float64s | None:
    if any(part.time_problem for part in parts) or all(part.time_column is None for part in parts):
        return None
    times = [
        np.full(len(part), np.nan) if part.time_column is None else part.time_column
        for part in parts
    ]
    return np.concatenate(times)


def _stacked_digests(parts: Sequence[Reviews]) -> Int64s | None:
    """The hashes of the texts as they were written, if the texts themselves no longer give them."""
    if all(part.original_digests is None for part in parts):
        return None
    digests = []
    for part in parts:
        keys = part.twin_keys()
        digests.append(np.zeros(len(part), np.int64) if keys is None else keys)
    return np.concatenate(digests)


def _stacked_protocol(parts: Sequence[Reviews]) -> tuple[Step, ...]:
    """The steps that all the parts begin with, and one that holds the rest of each."""
    shared: list[Step] = []
    for steps in zip(*(part.protocol for part in parts), strict=False):
        if any(step != steps[0] for step in steps):
            break
        shared.append(steps[0])
    step = {
        "step": "concat",
        "parts": [list(part.protocol[len(shared) :]) for part in parts],
        "synthetic": any(part.is_synthetic for part in parts),
    }
    return (*shared, step)

"""Users, items and texts from what a caller passes as `X`: a frame, an array or a list of pairs.

A frame may be pandas', Polars' or Arrow's. None of those libraries is imported here.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrev.data.cells import Cells, as_cells, as_list
from fastrev.data.columns import Choice, choose_columns, usual_column_of_vectors
from fastrev.data.ids import IdColumn
from fastrev.data.outliers import usual_range
from fastrev.data.reviews import Reviews
from fastrev.data.text.texts import TextColumn
from fastrev.data.values import as_ratings, is_missing
from fastrev.data.vectors import VectorColumn
from fastrev.errors import DataError

# This many rows at the top of a table are looked at to judge its columns.
SAMPLE_ROWS = 250


class _RawColumns(NamedTuple):
    """The caller's columns, not yet checked. One that is absent or not wanted is None."""

    users: Any
    items: Any
    texts: Any = None
    vectors: Any = None


def frame_header(frame: Any) -> list[str] | None:
    """The column names of a frame or a dict of columns, or None if this is neither."""
    if isinstance(frame, Mapping):
        return list(frame)
    if hasattr(type(frame), "collect"):  # A lazy frame has no rows yet.
        return None
    # Arrow's names come first, because its `columns` holds the data.
    names = getattr(frame, "column_names", None)
    if names is None:
        names = getattr(frame, "columns", None)
    return None if names is None else list(names)


def column_cells(column: Any, name: str) -> Cells:
    """A frame's column. In a dict of columns, a table of floats is a column of vectors."""
    if isinstance(column, np.ndarray) and column.ndim == 2:
        is_of_vectors = column.dtype.kind == "f" and column.shape[1] > 1
        if is_of_vectors:
            return np.fromiter(column, object, len(column))
    return as_cells(column, name)


def first_cells(frame: Any, name: str) -> list[Any]:
    """The first cells of a frame's column. There are none if the name selects no single column."""
    try:
        column = frame[name]
        # pandas would take a plain slice for labels, in some indexes.
        first = getattr(column, "iloc", column)[:SAMPLE_ROWS]
        return as_list(column_cells(first, name))
    except (DataError, TypeError, KeyError):
        return []


def frame_vectors(frame: Any, header: list[str]) -> Any:
    """A frame's column of vectors, if it has one under the name that `Reviews.to_frame` gives."""
    name = usual_column_of_vectors(header, functools.partial(first_cells, frame))
    return None if name is None else frame[name]


def _columns_of_frame(frame: Any, header: list[str], with_texts: bool) -> _RawColumns:
    choices: dict[str, Choice] = {"user": None, "item": None}
    if with_texts:
        choices["text"] = None
    names = choose_columns(header, choices, sample=functools.partial(first_cells, frame))
    return _RawColumns(
        users=frame[names["user"]],
        items=frame[names["item"]],
        texts=frame[names["text"]] if "text" in names else None,
        vectors=frame_vectors(frame, header) if with_texts else None,
    )


def _columns_of_rows(rows: list[Any], with_texts: bool) -> _RawColumns:
    """From rows that are each `(user, item)` or `(user, item, text)`."""
    for row in rows:
        size = len(row) if isinstance(row, tuple | list | np.ndarray) else 0
        if size == 2:
            continue
        ends_in_text = size == 3 and (isinstance(row[2], str) or is_missing(row[2]))
        if not ends_in_text:
            raise DataError(
                "Expected Reviews, a data frame, or a list of (user, item) pairs that may have a "
                f"text third, but found {repr(row)[:60]}."
            )
    users = [row[0] for row in rows]
    items = [row[1] for row in rows]
    if not with_texts:
        return _RawColumns(users, items)
    texts = [row[2] if len(row) == 3 else None for row in rows]
    return _RawColumns(users, items, texts)


def _raw_columns(pairs: Any, *, with_texts: bool) -> _RawColumns:
    header = frame_header(pairs)
    if header is not None:
        return _columns_of_frame(pairs, header, with_texts)
    if isinstance(pairs, np.ndarray) and pairs.ndim == 2 and pairs.shape[1] == 2:
        return _RawColumns(users=pairs[:, 0], items=pairs[:, 1])
    rows = list(pairs) if hasattr(pairs, "__iter__") else [pairs]
    return _columns_of_rows(rows, with_texts)


def raw_pairs(pairs: Any) -> tuple[Any, Any]:
    """The users and the items of `Reviews`, a frame or pairs, as `IdIndex.find` takes them."""
    if isinstance(pairs, Reviews):
        return pairs.user_column, pairs.item_column
    columns = _raw_columns(pairs, with_texts=False)
    return columns.users, columns.items


def id_pairs(pairs: Any) -> tuple[IdColumn, IdColumn]:
    """The users and the items of `Reviews`, a frame, or a sequence of `(user, item)`."""
    users, items = raw_pairs(pairs)
    if isinstance(pairs, Reviews):
        return users, items
    return IdColumn.of(users, "user"), IdColumn.of(items, "item")


def unrated_rows(pairs: Any) -> Reviews:
    """Every row of scikit-learn's `X` in order, repeated pairs included, with ratings of zero."""
    if isinstance(pairs, Reviews):
        return pairs
    columns = _raw_columns(pairs, with_texts=True)
    users = IdColumn.of(columns.users, "user")
    items = IdColumn.of(columns.items, "item")
    has_text = columns.texts is not None and not all(map(is_missing, columns.texts))
    return Reviews(
        user_column=users,
        item_column=items,
        ratings=np.zeros(len(users.codes)),
        text_column=TextColumn.of(columns.texts) if has_text else None,
        vector_column=None if columns.vectors is None else VectorColumn.of(columns.vectors),
    )


def reviews_from(pairs: Any, ratings: Any, times: Any = None) -> Reviews:
    """Make `Reviews` of scikit-learn's `X` and `y`. `X` has the users, the items and any texts."""
    if isinstance(pairs, Reviews):
        ratings = as_ratings(ratings)
        usual = usual_range(ratings)
        return dataclasses.replace(pairs, ratings=ratings, usual_range=usual, has_ratings=True)
    columns = _raw_columns(pairs, with_texts=True)
    return Reviews.from_arrays(
        columns.users, columns.items, ratings, columns.texts, times=times, vectors=columns.vectors
    )

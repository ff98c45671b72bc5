"""Columns and (user, item) pairs from pandas, Polars and Arrow frames, importing none of them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrev.data.columns import choose_columns
from fastrev.data.ids import IdColumn
from fastrev.data.outliers import usual_range
from fastrev.data.reviews import Reviews
from fastrev.data.text.texts import TextColumn
from fastrev.data.values import as_ratings, is_missing
from fastrev.errors import DataError


def frame_header(frame: Any) -> list[str] | None:
    """The column names, or None if this is no frame."""
    if isinstance(frame, Mapping):
        return list(frame)
    names = getattr(frame, "column_names", None)  # Arrow, where `columns` holds the data
    if names is None:
        names = getattr(frame, "columns", None)
    return None if names is None else list(names)


def _columns(pairs: Any, *, texts: bool = True) -> tuple[Any, Any, Any]:
    if (header := frame_header(pairs)) is not None:
        names = choose_columns(
            header, {"user": None, "item": None, "text": None if texts else False}
        )
        return (
            pairs[names["user"]],
            pairs[names["item"]],
            pairs[names["text"]] if "text" in names else None,
        )
    if isinstance(pairs, np.ndarray) and pairs.ndim == 2 and pairs.shape[1] == 2:
        return pairs[:, 0], pairs[:, 1], None
    rows = list(pairs) if hasattr(pairs, "__iter__") else [pairs]
    for row in rows:
        size = len(row) if isinstance(row, tuple | list | np.ndarray) else 0
        if size != 2 and not (size == 3 and (isinstance(row[2], str) or is_missing(row[2]))):
            raise DataError(
                "Expected Reviews, a data frame, or a list of (user, item) pairs that may have a "
                f"text third, but found {repr(row)[:60]}."
            )
    return (
        [r[0] for r in rows],
        [r[1] for r in rows],
        [r[2] if len(r) > 2 else None for r in rows] if texts else None,
    )


def id_pairs(pairs: Any) -> tuple[IdColumn, IdColumn]:
    """The users and items of Reviews, a frame, or a sequence of (user, item)."""
    if isinstance(pairs, Reviews):
        return pairs.user_column, pairs.item_column
    users, items, _ = _columns(pairs, texts=False)
    return IdColumn.of(users, "user"), IdColumn.of(items, "item")


def unrated_rows(pairs: Any) -> Reviews:
    """Every row of scikit-learn's X in order, repeated pairs included, with ratings of zero."""
    if isinstance(pairs, Reviews):
        return pairs
    users, items, texts = _columns(pairs)
    user_column = IdColumn.of(users, "user")
    has_text = texts is not None and not all(map(is_missing, texts))
    return Reviews(
        user_column,
        IdColumn.of(items, "item"),
        np.zeros(len(user_column.codes)),
        TextColumn.of(texts) if has_text else None,
    )


def reviews_from(pairs: Any, ratings: Any) -> Reviews:
    """From scikit-learn's X and y. X has the users, the items and, if wanted, the texts."""
    if isinstance(pairs, Reviews):
        ratings = as_ratings(ratings)
        return dataclasses.replace(pairs, ratings=ratings, usual_range=usual_range(ratings))
    users, items, texts = _columns(pairs)
    return Reviews.from_arrays(users, items, ratings, texts)

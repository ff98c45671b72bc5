"""Loops that turn columns of values into integer codes, and that work on those codes."""

from typing import Any

from fastrev._utils.arrays import Bools, Float64s, Int32s, Int64s

def first_seen(codes: Int32s, size: int) -> Int32s:
    """The distinct codes, in order of first appearance.

    `codes` has shape (n_rows,), and its values lie in `range(size)`.
    """

def recoded(codes: Int32s, new_codes: Int32s) -> Int32s:
    """`new_codes[codes]`, without the 64-bit copy of the codes that NumPy makes.

    No code may be negative.
    """

def k_core(users: Int32s, items: Int32s, n_users: int, n_items: int, k: int) -> Bools:
    """Mark the largest set of rows in which every user and every item has at least `k` rows.

    `users`, `items` and the result have shape (n_rows,).
    """

def number_values(values: list[Any], numbering: dict[Any, int]) -> Int32s:
    """Each value's number in `numbering`, as an array of shape (n_rows,).

    Parameters
    ----------
    values : list of length n_rows
        A value that cannot be hashed counts as None.
    numbering : dict
        Written: a new value is added, with the next number.
    """

def latest_rows(
    users: Int32s, items: Int32s, times: Float64s | None, n_users: int, n_items: int
) -> Bools:
    """Mark the latest row of each user-item pair, in linear time.

    A missing time counts as the earliest, and of rows with equal times the last one is marked.
    `users`, `items`, `times` and the result have shape (n_rows,).
    """

def grouped(row_ids: Int32s, n_ids: int) -> tuple[Int64s, Int64s]:
    """Group rows by their id, such as their user, in linear time.

    Parameters
    ----------
    row_ids : ndarray of shape (n_rows,)
        Its values lie in `range(n_ids)`.
    n_ids : int

    Returns
    -------
    order : ndarray of shape (n_rows,)
        The same as `np.argsort(row_ids, kind="stable")`.
    starts : ndarray of shape (n_ids + 1,)
        The rows of id j are `order[starts[j]:starts[j + 1]]`.
    """

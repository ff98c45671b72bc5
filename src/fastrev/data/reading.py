"""Says in two lines how a source was read."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastrev._utils.terminal import printable

_MOST_NAMES_SHOWN = 5
_LONGEST_NAME_SHOWN = 60


def some_of(names: Sequence[object]) -> str:
    """The first few names, and how many more there are."""
    listing = ", ".join(map(str, names[:_MOST_NAMES_SHOWN]))
    n_more = len(names) - _MOST_NAMES_SHOWN
    return f"{listing} and {n_more:,} more" if n_more > 0 else listing


def quoted(column: object) -> str:
    """A column's name as a message shows it. A position has no quotes."""
    if isinstance(column, str) and column.isdecimal():
        return column
    return repr(column)[:_LONGEST_NAME_SHOWN]


def merged_note(names: Sequence[str]) -> str:
    """A sentence such as "Merged 2 files into one data set: a.csv, b.csv."."""
    return f"Merged {len(names):,} files into one data set: {some_of(names)}."


def columns_taken(columns: Mapping[str, object]) -> str:
    """Each role with its column, as in "user='email', item=2"."""
    return ", ".join(f"{role}={quoted(column)}" for role, column in columns.items())


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in counts.items())


def describe_reading(
    step: Mapping[str, Any],
    dropped: Mapping[str, int],
    repaired: Mapping[str, int],
    time_problem: str | None,
) -> str:
    """One line of what was taken, and one of what was assumed and dropped.

    `step` is the entry of `Reviews.protocol` for reading, which is empty if there was none.
    """
    taken = []
    if step:
        taken.append(f"Read {columns_taken(step['columns'])} ({step['layout']}).")
    if step.get("unused"):
        taken.append(f"Not used: {some_of(list(map(quoted, step['unused'])))}.")
    if step.get("merged"):
        taken.append(merged_note(step["merged"]))
    if step.get("passed_over"):
        taken.append(f"Passed over: {some_of(step['passed_over'])}.")

    changed = []
    if step.get("assumed"):
        changed.append(f"Assumed that {'; '.join(step['assumed'])}.")
    changed.append(f"Dropped rows: {_counted(dropped) or 'none'}.")
    if repaired:
        changed.append(f"Mended rows: {_counted(repaired)}.")
    if time_problem:
        changed.append(f"The times are not used. {time_problem}")
    lines = [" ".join(sentences) for sentences in (taken, changed) if sentences]
    return printable("\n".join(lines))

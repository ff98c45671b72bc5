"""Gathers batches of raw cells into columns."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastrev._kernels.common.codes import number_values
from fastrev._utils.arrays import Bools, Float64s, Int32s, Int64s
from fastrev.data.ids import IdColumn
from fastrev.data.text.texts import TextBuilder, text_digests
from fastrev.io.layouts import Drop, Plan
from fastrev.io.records import Table, is_blank

LEFT_OUT_TEXT = "left-out text"


class Ids:
    def __init__(self) -> None:
        self._numbering: dict[Any, int] = {}
        self._codes: list[Int32s] = [np.zeros(0, np.int32)]

    def add(self, values: list[Any]) -> None:
        self._codes.append(number_values(values, self._numbering))

    def finish(self) -> IdColumn:
        distinct = list(self._numbering)
        self._numbering.clear()
        return IdColumn.from_distinct(distinct, np.concatenate(self._codes))


class Numbers:
    """Cells that are plain numbers, and the others by their distinct spellings."""

    def __init__(self) -> None:
        self._spellings: dict[Any, int] = {None: 0}
        self._numbers: list[Float64s] = [np.zeros(0)]
        self._codes: list[Int32s] = [np.zeros(0, np.int32)]

    def add(self, values: list[Any]) -> None:
        try:
            numbers, codes = np.fromiter(map(float, values), np.float64), np.full(len(values), -1)
        except (TypeError, ValueError, OverflowError):
            local: dict[Any, int] = {}
            places = number_values(values, local)
            numbers, codes = (
                np.array(x)[places] for x in zip(*map(self._sort, local), strict=True)
            )
        self._numbers.append(numbers)
        self._codes.append(codes.astype(np.int32))

    def _sort(self, value: Any) -> tuple[float, int]:
        try:
            return float(value), -1
        except (TypeError, ValueError, OverflowError):
            spelling = None if is_blank(value) else value
            return np.nan, self._spellings.setdefault(spelling, len(self._spellings))

    def finish(self) -> tuple[Float64s, Int32s, list[Any]]:
        """The numbers; each row's spelling, or -1 for a number; the spellings, None being blank."""
        return np.concatenate(self._numbers), np.concatenate(self._codes), list(self._spellings)


def _sentences(value: Any) -> Any:
    """Goodreads' spoiler files hold [flag, sentence] pairs."""
    if isinstance(value, list):
        return [part[-1] if isinstance(part, list) and part else part for part in value]
    return value


def _flattened(texts: list[Any]) -> list[Any]:
    return list(map(_sentences, texts)) if list in set(map(type, texts)) else texts


class Collector:
    def __init__(self, texts: TextBuilder) -> None:
        self.users, self.items, self.ratings, self.times = Ids(), Ids(), Numbers(), Numbers()
        self.texts = texts
        self.left_out_digests: list[Int64s] = [np.zeros(0, np.int64)]
        self.roles: set[str] = set()
        self.dropped: Counter[str] = Counter()
        self.part_sizes: list[int] = []
        self._places: list[Int64s] = [np.zeros(0, np.int64)]

    def add(self, table: Table, plan: Plan) -> None:
        wanted = plan.columns | ({LEFT_OUT_TEXT: plan.left_out_text} if plan.left_out_text else {})
        self.roles.update(wanted)
        self.part_sizes.append(0)
        names = [*wanted.values(), *(column for _, column in plan.drops)]
        for places, columns in table.batches(names):
            keep = np.ones(len(places), bool)
            for (drop, _), values in zip(plan.drops, columns[len(wanted) :], strict=True):
                keep &= ~self._dropped(drop, values, keep)
            if not keep.all():
                rows = np.flatnonzero(keep).tolist()
                places, *columns = ([column[n] for n in rows] for column in (places, *columns))
            if len(places):
                self._add_batch(places, dict(zip(wanted, columns, strict=False)))

    def _dropped(self, drop: Drop, values: list[Any], among: Bools) -> Bools:
        distinct: dict[Any, int] = {}
        codes = number_values(values, distinct)
        hits: Bools = np.array([drop.applies(value) for value in distinct], bool)[codes] & among
        self.dropped += Counter({drop.reason: int(hits.sum())})
        return hits

    def _add_batch(self, places: Sequence[int], cells: dict[str, list[Any]]) -> None:
        self._places.append(np.array(places, np.int64))
        self.part_sizes[-1] += len(places)
        self.users.add(cells["user"])
        self.items.add(cells["item"])
        self.ratings.add(cells.get("rating") or [0.0] * len(places))
        self.times.add(cells.get("time") or [np.nan] * len(places))
        self.texts.add(_flattened(cells.get("text") or [""] * len(places)))
        if LEFT_OUT_TEXT in cells:
            self.left_out_digests.append(text_digests(_flattened(cells[LEFT_OUT_TEXT])))
        else:  # a view that takes no memory, as most reads never join these
            self.left_out_digests.append(np.broadcast_to(np.int64(0), len(places)))

    def locate(self, row: int) -> tuple[int, int]:
        """The part that a row came from, and its place there."""
        part = int(np.searchsorted(np.cumsum(self.part_sizes), row, side="right"))
        return part, int(np.concatenate(self._places)[row])

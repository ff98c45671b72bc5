"""A pair's features, from its user's and its item's profiles."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastrev._kernels.models.blend import Likeness
from fastrev._utils.arrays import Float32s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.blend.profiles import Profiles

# The first four also scale every other feature in the linear model.
N_MODERATORS = 4
_LEADING_DIRECTIONS = 4
_PLAIN_FACTS = {
    "rating habits": ("bias", "top ratings", "low ratings", "mean", "spread"),
    "company kept": ("partners' bias", "partners' popularity", "circle's bias"),
    "subject of the text": ("bias from text",),
}


class Features:
    def __init__(self, profiles: list[Profiles]) -> None:
        self._profiles = profiles
        lists = [(x.starts, x.partners, x.residuals) for x in profiles]
        self._likeness = [
            Likeness(
                lists[s],
                lists[1 - s],
                np.reciprocal(own["count"] + 2),
                other["bias"].copy(),
                other.vectors,
            )
            for s, (own, other) in enumerate([profiles, profiles[::-1]])
        ]

    def _of_side(
        self, side: int, ids: Int32s, targets: Int32s, team: ThreadPool
    ) -> Iterator[tuple[str, Any]]:
        own, other = self._profiles[side], self._profiles[1 - side]
        for group, names in _PLAIN_FACTS.items():
            yield from ((group, own[name][ids]) for name in names)
        yield from (("subject of the text", x) for x in own.vectors[ids, :_LEADING_DIRECTIONS].T)
        for name, trait in zip(
            ("bias slope", "popularity slope"), other.standing(targets), strict=True
        ):
            yield "own slopes", own[name][ids] * trait
        yield "own slopes", (own.lines[ids] * other.traits(targets)).sum(axis=1) - own["bias"][ids]
        sums, count = self._likeness[side].sums(ids, targets, team).T, own["count"][ids] + 1
        for group, (weight, residual, bias), extra in (
            ("alike by raters", sums[:3], 0.3),
            ("alike by text", sums[5:], 1.0),
        ):
            yield from (
                (group, x)
                for x in (weight / count, residual / (weight + extra), bias / (weight + extra))
            )
        yield "alike by raters", sums[4] / (sums[3] + 0.05)

    def _columns(self, ids: tuple[Int32s, Int32s], team: ThreadPool) -> Iterator[tuple[str, Any]]:
        users, items = self._profiles
        yield "rating habits", users["bias"][ids[USERS]] + items["bias"][ids[ITEMS]]
        yield from (("rating habits", np.log1p(self._profiles[s]["count"][ids[s]])) for s in SIDES)
        yield from (("rating habits", self._profiles[s]["noise"][ids[s]]) for s in SIDES)
        yield "alike by text", (users.vectors[ids[USERS]] * items.vectors[ids[ITEMS]]).sum(axis=1)
        for side in SIDES:
            yield from self._of_side(side, ids[side], ids[1 - side], team)

    def __call__(self, ids: tuple[Int32s, Int32s], team: ThreadPool) -> tuple[list[str], Float32s]:
        """Each column's group, and the columns. The first is the sum of the two biases."""
        groups, columns = zip(*self._columns(ids, team), strict=True)
        return list(groups), np.stack(columns, axis=1, dtype=np.float32)

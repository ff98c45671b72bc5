"""All that Blend knows of each user and item. Row 0 of every table is the unknown id."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.arrays import LANES
from fastrev._kernels.common.codes import grouped
from fastrev._kernels.models.blend import ridge_by_owner
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.data.text.bags import adder

CHANNELS = "bias", "top ratings", "low ratings"
"""Each row has one value of each, and each id a ridge bias on it."""
FACTS = (
    *CHANNELS, "count", "noise", "mean", "spread", "partners' bias", "partners' popularity",
    "circle's bias", "bias slope", "popularity slope", "bias from text",
)  # fmt: skip
AT = {name: column for column, name in enumerate(FACTS)}
LONGEST_HISTORY = 128
_SWEEPS, _SLOPE_PENALTY, _TEXT_PENALTY = 6, 30, 3
# The prior's deviations for an id's own line: its level, and its slopes on a partner's traits.
_LEVEL, _ON_BIAS, _ON_POPULARITY, _ON_TEXT = 0.45, 0.18, 0.1, 0.45


class Rows(NamedTuple):
    ids: tuple[Int32s, Int32s]
    """Counted from 1."""
    channels: Float32s
    vectors: Float32s

    def take(self, rows: Any) -> "Rows":
        return Rows(
            (self.ids[USERS][rows], self.ids[ITEMS][rows]), self.channels[rows], self.vectors[rows]
        )


@dataclasses.dataclass(eq=False)
class Profiles:
    facts: Float32s
    vectors: Float32s
    """The direction of each id's text, shorter where it has few reviews."""
    lines: Float32s
    """Each id's own regression on its partners' traits."""
    starts: Int64s
    partners: Int32s
    residuals: Float32s
    scales: Float64s
    """The biases' penalty and deviation, log counts' mean and deviation, and the noise."""
    text_weights: Float64s

    @classmethod
    def empty(cls, width: int, penalty: float) -> Self:
        tables = [np.zeros((0, n), np.float32) for n in (len(FACTS), width, LANES + width)]
        lists = np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32)
        return cls(
            tables[0],
            tables[1],
            tables[2],
            *lists,
            np.array([penalty, 1, 0, 1, 1]),
            np.zeros(width),
        )

    @classmethod
    def restored(cls, stored: ArrayReader, size: int, n_partners: int, width: int) -> Self:
        partners = stored.within("partners", np.int32, None, below=n_partners + 1)
        starts = stored.within("starts", np.int64, size + 2, below=len(partners) + 1)
        facts, scales = (
            stored.array("facts", np.float32, size + 1, len(FACTS)),
            stored.within("scales", np.float64, 5),
        )
        stored.require((np.diff(starts) >= 0).all(), "starts")
        stored.require(
            facts[:, AT["count"]].min() >= 0 < facts[:, AT["noise"]].min() and scales[[1, 3]].all(),
            "facts",
        )
        return cls(
            facts,
            stored.array("vectors", np.float32, size + 1, width),
            stored.array("lines", np.float32, size + 1, LANES + width),
            starts,
            partners,
            stored.array("residuals", np.float32, len(partners)),
            scales,
            stored.array("text_weights", np.float64, width),
        )

    def __getitem__(self, name: str) -> Float32s:
        return self.facts[:, AT[name]]

    def standing(self, ids: Any) -> tuple[Float64s, Float64s]:
        """The ids' biases and log counts, in deviations."""
        _, bias_deviation, usual, deviation, _ = self.scales
        return self["bias"][ids] / bias_deviation, (
            np.log1p(self["count"][ids]) - usual
        ) / deviation

    def traits(self, ids: Any) -> Float32s:
        bias, popularity = self.standing(ids)
        traits = np.zeros((len(bias), self.lines.shape[1]), np.float32)
        traits[:, 0], traits[:, 1], traits[:, 2] = (
            _LEVEL,
            _ON_BIAS * bias,
            _ON_POPULARITY * popularity,
        )
        traits[:, LANES:] = _ON_TEXT * self.vectors[ids]
        return traits


class _Growth:
    """Fills in one side's new ids from their rows. It leaves the known ids alone."""

    def __init__(self, old: Profiles, size: int, rows: Rows, side: int) -> None:
        self.known, n_new = len(old.facts), size + 1 - len(old.facts)
        facts, vectors, lines = (
            np.pad(x, ((0, n_new), (0, 0))) for x in (old.facts, old.vectors, old.lines)
        )
        self.all = dataclasses.replace(old, facts=facts, vectors=vectors, lines=lines)
        self.new, self._rows = self.all.facts[self.known :], rows
        chosen = np.flatnonzero(rows.ids[side] >= self.known)
        self._chosen = chosen = chosen[grouped(rows.ids[side][chosen], size + 1)[0]]
        self.owners, self.partners = rows.ids[side][chosen] - self.known, rows.ids[1 - side][chosen]
        self.channels, self.counts = (
            rows.channels[chosen],
            np.bincount(self.owners, minlength=n_new),
        )
        self._adder = adder(self.owners, n_new)
        self.new[:, AT["count"]] = self.counts

    def average(self, values: Any, extra: Any, prior: Any = 0) -> Any:
        """As if each id had `extra` more rows of the value `prior`."""
        return ((self._adder @ values + extra * prior).T / (self.counts + extra + 1e-9)).T

    def solve_biases(self, other: Profiles) -> None:
        rest = self.channels - other.facts[self.partners, : len(CHANNELS)]
        self.new[:, : len(CHANNELS)] = self.average(rest, self.all.scales[0])

    def residuals(self, other: Profiles) -> Float32s:
        residuals: Float32s = (
            self.channels[:, 0] - other["bias"][self.partners] - self.new[self.owners, 0]
        )
        return residuals

    def describe(self, other: Profiles) -> None:
        """All that needs only the other side's biases and counts."""
        own, new, ratings, squares = (
            self.all,
            self.new,
            self.channels[:, 0],
            self.residuals(other) ** 2,
        )
        if not self.known and len(ratings):
            biases, logs = new[self.owners, 0], np.log1p(self.counts[self.owners])
            own.scales = np.array(
                [
                    own.scales[0],
                    biases.std() + 0.01,
                    logs.mean(),
                    logs.std() + 0.01,
                    squares.mean() + 0.01,
                ]
            )
        new[:, AT["noise"]] = self.average(squares, 3, own.scales[4])
        new[:, AT["mean"]] = self.average(ratings, 0.5)
        new[:, AT["spread"]] = self.average(ratings**2, 0.3, 1) - self.average(ratings, 0.3) ** 2
        new[:, AT["partners' bias"]] = self.average(other["bias"][self.partners], 1)
        vectors = self._adder @ self._rows.vectors[self._chosen]
        vectors *= (
            np.sqrt(self.counts / (self.counts + 1)) / (np.linalg.norm(vectors, axis=1) + 1e-9)
        )[:, None]
        own.vectors[self.known :], certainty = (
            vectors,
            self.counts / (self.counts + own.scales[0] + 1e-9),
        )
        if not self.known:
            gram = (vectors.T * certainty) @ vectors + _TEXT_PENALTY * np.eye(vectors.shape[1])
            own.text_weights = np.linalg.solve(gram, vectors.T @ new[:, 0])
        new[:, AT["bias from text"]] = (vectors @ own.text_weights) * (1 - certainty)

    def relate(self, growth: "_Growth", team: ThreadPool) -> None:
        own, new, other, partners = self.all, self.new, growth.all, self.partners
        residuals, (bias, popularity) = self.residuals(other), other.standing(partners)
        new[:, AT["partners' popularity"]] = self.average(popularity, 1)
        for name, trait in ("bias slope", bias), ("popularity slope", popularity):
            new[:, AT[name]] = (
                self._adder @ (residuals * trait) / (self._adder @ trait**2 + _SLOPE_PENALTY)
            )
        # The biases of the others whom each partner rated, or was rated by.
        counts, counted = other["count"][partners], partners >= growth.known
        others = other["partners' bias"][partners] * (counts + 1) - counted * new[self.owners, 0]
        new[:, AT["circle's bias"]] = self.average(others / (counts + 2), 2)

        starts, (used, places) = (
            np.r_[0, np.cumsum(self.counts)],
            np.unique(partners, return_inverse=True),
        )
        trust = (other.scales[4] / other["noise"][used]).astype(np.float32)
        own.lines[self.known :] = ridge_by_owner(
            starts, places.astype(np.int32), residuals + new[self.owners, 0], other.traits(used),
            trust, new[:, AT["noise"]].copy(), team,
        )  # fmt: skip
        kept = np.arange(len(partners)) - starts[self.owners] < LONGEST_HISTORY
        own.starts = np.r_[
            own.starts, own.starts[-1] + np.cumsum(np.minimum(self.counts, LONGEST_HISTORY))
        ]
        own.partners, own.residuals = (
            np.r_[own.partners, partners[kept]],
            np.r_[own.residuals, residuals[kept]],
        )


def grown(
    old: list[Profiles], sizes: tuple[int, int], rows: Rows, team: ThreadPool
) -> list[Profiles]:
    """With ids added up to `sizes`: from nothing in a fit, and from the fit's in a fold-in."""
    sides = [_Growth(old[side], sizes[side], rows, side) for side in SIDES]
    for side in (ITEMS, USERS) * _SWEEPS:
        sides[side].solve_biases(sides[1 - side].all)
    team.map(lambda side: sides[side].describe(sides[1 - side].all), SIDES)
    for side in SIDES:
        sides[side].relate(sides[1 - side], team)
    return [growth.all for growth in sides]

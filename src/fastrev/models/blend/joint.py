"""A small rating model whose terms are features of Blend. `joint_fitting.py` fits it.

For a user u, an item i and a time t, it is

    r = b_u + (1 + s_u) * q_i + a_u . x_i + d_u(t) + d_i(t) + noise of variance v_u

q_i is the item's quality, and s_u says how much more than others the user responds to quality.
a_u is the user's taste for x_i, which is the item's popularity, its first period and its text.
Each d is a drift over time. Unlike a profile's regression, each term is fitted with the others
taken out, and a noisy user says less about an item.
"""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.arrays import LANES, row_slices
from fastrev._utils.arrays import Float32s, Int32s
from fastrev.core.model_file import ArrayReader, prefixed, unknown_first, unknown_last
from fastrev.core.training import ITEMS, USERS
from fastrev.models.blend.periods import N_PERIODS, Periods
from fastrev.models.blend.profiles import Profiles

# An id's first LANES coefficients go with regressors that belong to the row. An item has no more,
# and leaves the one for SLOPE at zero. A user's others go with `JointModel.item_regressors`.
LEVEL = 0
SLOPE = 1
DRIFT = slice(2, LANES)
_POPULARITY = 0
_ERA = DRIFT

# Every regressor is scaled by its coefficient's prior deviation, in deviations of a typical user's
# noise, so one penalty suits them all. Files hold the coefficients in these units.
DRIFT_DEVIATIONS = (0.32, 0.2)  # the user's and the item's
_LEVEL_OVER_BIAS = (1.2, 1.3)  # as a multiple of what the biases' penalty implies
_POPULARITY_DEVIATION = 0.09
_ERA_DEVIATION = 0.32
_TEXT_DEVIATION = 0.43
_SLOPE_DEVIATION = 0.42  # a plain ratio
# A drift's correlation falls by exp(-this) from the first period to the last.
_DRIFT_DECAY = 3


def _cosines() -> Float32s:
    """The slowest waves over the periods, each as strong as it is in a drift of deviation 1."""
    frequencies = np.pi * np.arange(1, 1 + DRIFT.stop - DRIFT.start)
    positions = (np.arange(N_PERIODS) + 0.5) / N_PERIODS
    strengths = np.sqrt(4 * _DRIFT_DECAY / (_DRIFT_DECAY**2 + frequencies**2))
    waves = strengths * np.cos(positions[:, None] * frequencies)
    return np.pad(waves, ((0, 1), (0, 0))).astype(np.float32)


WAVES = _cosines()
"""A row for each period, and a row of zeros for NO_PERIOD. A drift is a sum of these columns."""


def level_deviation(profiles: list[Profiles], side: int) -> float:
    """The prior deviation of b_u, or of q_i."""
    return _LEVEL_OVER_BIAS[side] / math.sqrt(profiles[side].scales.bias_penalty)


def slope_deviation(profiles: list[Profiles]) -> float:
    """The prior deviation of s_u."""
    return _SLOPE_DEVIATION / math.sqrt(profiles[USERS].scales.noise)


class JointTerms(NamedTuple):
    """The terms of some pairs' predictions, each of shape (n_pairs,).

    The drifts are averaged over the periods in which the rating is likely to fall.
    """

    user_level: Float32s
    quality: Float32s
    from_slope: Float32s
    from_taste: Float32s
    user_drift: Float32s
    item_drift: Float32s


@dataclasses.dataclass(frozen=True, eq=False)
class JointModel:
    """The fitted model. Each table's last row, which UNKNOWN finds, is an id with no ratings.

    Attributes
    ----------
    coefficients : list of ndarray
        The users', of shape (n_users + 1, 2 * LANES + width), and the items', of shape
        (n_items + 1, LANES).
    user_noise : ndarray of shape (n_users + 1,)
        v_u, as a multiple of `typical_noise`.
    typical_noise : float
        The mean squared error on the rows of the fit.
    direction_weights : ndarray of shape (width,)
        Scales the items' text vectors. Tastes differ most along the directions in which items do.
    periods : Periods or None
        None if the fit had no times.
    """

    coefficients: list[Float32s]
    user_noise: Float32s
    typical_noise: float
    direction_weights: Float32s
    periods: Periods | None

    @classmethod
    def empty(cls, width: int, periods: Periods | None) -> Self:
        """A model in which no id is known, from which a fit starts. It keeps the periods' edges."""
        return cls(
            coefficients=[np.zeros((1, n), np.float32) for n in (2 * LANES + width, LANES)],
            user_noise=np.ones(1, np.float32),
            typical_noise=1.0,
            direction_weights=np.ones(width, np.float32),
            periods=periods and Periods.between(periods.edges),
        )

    def item_regressors(self, of_items: Profiles, items: Int32s) -> Float32s:
        """x_i, with a row for each of these items."""
        table = np.zeros((len(items), LANES + len(self.direction_weights)), np.float32)
        table[:, _POPULARITY] = _POPULARITY_DEVIATION * of_items.popularity(items)
        if self.periods is not None:
            table[:, _ERA] = _ERA_DEVIATION * WAVES[self.periods.first_of_items(items)]
        scales = _TEXT_DEVIATION * self.direction_weights
        for rows in row_slices(table):
            table[rows, LANES:] = scales * of_items.vectors[items[rows]]
        return table

    def slopes(self, profiles: list[Profiles], users: Int32s) -> Float32s:
        """s_u, for each of these users."""
        slopes: Float32s = slope_deviation(profiles) * self.coefficients[USERS][users, SLOPE]
        return slopes

    def levels(self, profiles: list[Profiles], side: int, ids: Int32s) -> Float32s:
        """b_u or q_i, for each of these ids."""
        levels: Float32s = level_deviation(profiles, side) * self.coefficients[side][ids, LEVEL]
        return levels

    def terms(
        self, profiles: list[Profiles], users: Int32s, items: Int32s, chances: Float32s | None
    ) -> JointTerms:
        """The terms for these pairs. `chances` are their `LikelyPeriods`', if there are times."""
        # einsum, unlike BLAS, rounds a row in the same way wherever it stands in a batch.
        waves = np.zeros((len(users), WAVES.shape[1]), np.float32)
        if chances is not None:
            waves = np.einsum("np,kp->nk", chances, WAVES[:N_PERIODS].T.copy())
        drifts = [
            DRIFT_DEVIATIONS[side] * (self.coefficients[side][ids, DRIFT] * waves).sum(axis=1)
            for side, ids in ((USERS, users), (ITEMS, items))
        ]
        tastes = self.coefficients[USERS][users, LANES:]
        quality = self.levels(profiles, ITEMS, items)
        return JointTerms(
            user_level=self.levels(profiles, USERS, users),
            quality=quality,
            from_slope=self.slopes(profiles, users) * quality,
            from_taste=np.einsum("nk,nk->n", tastes, self.item_regressors(profiles[ITEMS], items)),
            user_drift=drifts[USERS],
            item_drift=drifts[ITEMS],
        )

    def float_arrays(self) -> list[Float32s]:
        """The arrays that a fit computes. Unlike `stored`, this copies no table."""
        return [*self.coefficients, self.user_noise, self.direction_weights]

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        entries = {
            "user_coefficients": unknown_first(self.coefficients[USERS]),
            "item_coefficients": unknown_first(self.coefficients[ITEMS]),
            "user_noise": unknown_first(self.user_noise),
            "typical_noise": np.float64(self.typical_noise),
            "direction_weights": self.direction_weights,
            "has_periods": np.int32(self.periods is not None),
        }
        if self.periods is not None:
            entries |= prefixed("periods", self.periods.stored())
        return entries

    @classmethod
    def restored(cls, stored: ArrayReader, sizes: tuple[int, int], width: int) -> Self:
        """Read back what `stored` gave."""
        n_users, n_items = sizes
        coefficients = [
            stored.array("user_coefficients", np.float32, n_users + 1, 2 * LANES + width),
            stored.array("item_coefficients", np.float32, n_items + 1, LANES),
        ]
        has_periods = stored.within("has_periods", np.int32, below=2)
        return cls(
            coefficients=[unknown_last(table) for table in coefficients],
            user_noise=unknown_last(
                stored.within("user_noise", np.float32, n_users + 1, low=1e-12)
            ),
            typical_noise=float(stored.within("typical_noise", np.float64, low=1e-9)),
            direction_weights=stored.array("direction_weights", np.float32, width),
            periods=Periods.restored(stored.under("periods"), sizes) if has_periods else None,
        )

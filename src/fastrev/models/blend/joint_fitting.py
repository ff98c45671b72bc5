"""Fits the joint model for new ids, by solving for the items and for the users in turn.

In a fit, every id is new.
"""

import dataclasses

import numpy as np

from fastrev._kernels.common.arrays import LANES
from fastrev._kernels.common.codes import grouped
from fastrev._kernels.models.blend import fitted_values, ridge_by_id
from fastrev._utils.arrays import Bools, Bytes, Float32s
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.data.ids import UNKNOWN
from fastrev.models.blend.joint import (
    DRIFT,
    DRIFT_DEVIATIONS,
    LEVEL,
    SLOPE,
    WAVES,
    JointModel,
    level_deviation,
    slope_deviation,
)
from fastrev.models.blend.profiles import Profiles, with_room_for
from fastrev.models.blend.rows import ShuffledRows

_ROUNDS = 2
_STEPS_PER_ROUND = 4
# A user's noise is smoothed, as if the user had this many more rows of the typical noise.
_NOISE_PSEUDO_COUNT = 8
_SMALLEST_NOISE = 1e-3
# A direction's weight is its variance among the items, to this power.
_DIRECTION_POWER = 0.3


def with_new_coefficients(
    old: JointModel, profiles: list[Profiles], rows: ShuffledRows
) -> JointModel:
    """The model with the rows' new ids added, which `profiles` have. Known ones are unchanged."""
    solver = _Solver(_extended(old, profiles, rows), profiles, rows)
    for number in range(1, 1 + _ROUNDS):
        solver.estimate_noise()
        solver.solve_items()
        solver.solve_users(rows.wanted[USERS] if number == _ROUNDS else None)
    return solver.model


def _extended(old: JointModel, profiles: list[Profiles], rows: ShuffledRows) -> JointModel:
    """A copy with room for the new ids, whose levels start from their biases."""
    data = rows.data
    coefficients = [with_room_for(data.n_new(side), old.coefficients[side]) for side in SIDES]
    for side in SIDES:
        new = slice(data.known[side], None)
        coefficients[side][new, LEVEL] = profiles[side].biases[new] / level_deviation(
            profiles, side
        )
    is_fit = not any(data.known)
    return dataclasses.replace(
        old,
        coefficients=coefficients,
        user_noise=np.r_[old.user_noise[:-1], np.ones(data.n_new(USERS) + 1, np.float32)],
        direction_weights=_direction_weights(profiles[ITEMS]) if is_fit else old.direction_weights,
        periods=old.periods and old.periods.with_new_ids(data, rows.periods),
    )


def _direction_weights(of_items: Profiles) -> Float32s:
    """Weights that favour the directions in which items differ, and keep the vectors' size."""
    variances = np.einsum("nk,nk->k", of_items.vectors, of_items.vectors, dtype=np.float64)
    if not variances.any():
        return np.ones(len(variances), np.float32)
    weights = variances**_DIRECTION_POWER
    weights *= np.sqrt(variances.sum() / (variances * weights**2).sum())
    return np.asarray(weights, np.float32)


class _Solver:
    """Writes the new ids' rows of a model's tables. Its own arrays have each user's rows together.

    A rating is the sum of the user's part, which includes s_u * q_i, the item's part and an error.
    """

    def __init__(self, model: JointModel, profiles: list[Profiles], rows: ShuffledRows) -> None:
        data = rows.data
        self.model = model
        self._profiles = profiles
        self._known = data.known
        self._team = data.team

        seen = np.flatnonzero(data.ids[USERS] != UNKNOWN)
        by_user, self._user_starts = grouped(data.ids[USERS][seen], data.sizes[USERS] + 1)
        positions = seen[by_user]
        self._users = data.ids[USERS][positions]
        self._items = data.ids[ITEMS][positions]
        self._ratings = data.ratings[positions]
        self._by_item, self._item_starts = grouped(self._items, data.sizes[ITEMS] + 1)

        every_item = np.arange(data.sizes[ITEMS], dtype=np.int32)
        self._item_regressors = model.item_regressors(profiles[ITEMS], every_item)
        self._periods = rows.periods[positions]
        self._user_design = self._design(USERS, self._periods)
        self._item_design = self._design(ITEMS, self._periods[self._by_item])

        self._see(model.levels(profiles, ITEMS, self._items))
        self._item_part = self._current_item_part()

    def estimate_noise(self) -> None:
        """Each new user's mean squared error, over the typical one. A round starts with this."""
        self._user_part = self._current_user_part()
        squares = (self._ratings - self._user_part - self._item_part) ** 2
        if not any(self._known) and len(squares):
            typical = float(squares.mean(dtype=np.float64)) + _SMALLEST_NOISE
            self.model = dataclasses.replace(self.model, typical_noise=typical)
        counts = np.diff(self._user_starts)
        sums = np.bincount(self._users, squares, len(counts)) / self.model.typical_noise
        noise = (sums + _NOISE_PSEUDO_COUNT) / (counts + _NOISE_PSEUDO_COUNT)
        self.model.user_noise[self._known[USERS] :] = noise[self._known[USERS] :]

    def solve_items(self) -> None:
        """Regress on 1 + s_u and the waves what the users' other terms leave of the ratings."""
        model = self.model
        first = self._known[ITEMS]
        deviation = level_deviation(self._profiles, ITEMS)
        slopes = model.slopes(self._profiles, self._users)
        targets = self._ratings - self._user_part + slopes * self._seen_quality
        self._item_design[:, LEVEL] = deviation * (1 + slopes[self._by_item])
        ridge_by_id(
            starts=self._item_starts[first:],
            other_ids=self._users[self._by_item],
            targets=targets[self._by_item],
            regressors=np.zeros((len(model.user_noise), 0), np.float32),
            weights=np.reciprocal(model.user_noise),
            penalties=np.ones(len(self._item_starts) - 1 - first, np.float32),
            team=self._team,
            out=model.coefficients[ITEMS][first:],
            row_regressors=self._item_design,
            most_steps=_STEPS_PER_ROUND,
        )
        self._item_part = self._current_item_part()

        # A user's slope is learned against the quality that the item would have without that
        # user's rating. Otherwise the rating would be found to agree with itself.
        quality = model.levels(self._profiles, ITEMS, self._items)
        errors = targets - self._item_part - slopes * quality
        pulls = (1 + slopes) / model.user_noise[self._users]
        precisions = pulls * (1 + slopes)
        of_other_rows = np.bincount(self._items, precisions)[self._items] - precisions
        own_effects = errors * pulls / (of_other_rows + deviation**-2)
        self._see((quality - (self._items >= first) * own_effects).astype(np.float32))

    def solve_users(self, is_wanted: Bools | None) -> None:
        """Regress on 1, q_i, the waves and x_i what the items' part leaves of the ratings."""
        first = self._known[USERS]
        ridge_by_id(
            starts=self._user_starts[first:],
            other_ids=self._items,
            targets=self._ratings - self._item_part,
            regressors=self._item_regressors,
            weights=np.ones(len(self._item_regressors), np.float32),
            penalties=self.model.user_noise[first:],
            team=self._team,
            out=self.model.coefficients[USERS][first:],
            row_regressors=self._user_design,
            most_steps=_STEPS_PER_ROUND,
            is_wanted=is_wanted,
        )

    def _see(self, quality: Float32s) -> None:
        """Set the q_i that each row's s_u multiplies."""
        self._seen_quality = quality
        self._user_design[:, SLOPE] = slope_deviation(self._profiles) * quality

    def _design(self, side: int, periods: Bytes) -> Float32s:
        """The regressors that belong to rows of these periods, before any slope is known."""
        by_period = np.zeros((len(WAVES), LANES), np.float32)
        by_period[:, LEVEL] = level_deviation(self._profiles, side)
        by_period[:, DRIFT] = DRIFT_DEVIATIONS[side] * WAVES
        return by_period.take(periods, axis=0)

    def _current_user_part(self) -> Float32s:
        return fitted_values(
            ids=self._users,
            other_ids=self._items,
            coefficients=self.model.coefficients[USERS],
            regressors=self._item_regressors,
            row_regressors=self._user_design,
            team=self._team,
        )

    def _current_item_part(self) -> Float32s:
        """q_i + d_i(t). Here a row's period takes the place of its other."""
        return fitted_values(
            ids=self._items,
            other_ids=self._periods.astype(np.int32),
            coefficients=self.model.coefficients[ITEMS],
            regressors=self._design(ITEMS, np.arange(len(WAVES), dtype=np.uint8)),
            row_regressors=np.zeros((len(self._items), 0), np.float32),
            team=self._team,
        )

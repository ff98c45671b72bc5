"""Computes the profiles of new ids from their rows. In a fit, every id is new."""

import functools
from typing import Any

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.common.codes import grouped
from fastrev._kernels.models.blend import ridge_by_id
from fastrev._utils.arrays import Float32s, Float64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import SIDES, other_side
from fastrev.data.text.bags import adder
from fastrev.models.blend.profiles import (
    RESPONSE_BIASES,
    TEXT_DEVIATION,
    Histories,
    Profiles,
    Scales,
    Statistic,
)
from fastrev.models.blend.rows import ShuffledRows

_BIAS_ROUNDS = 6
_LONGEST_HISTORY = 128
_SLOPE_PENALTY = 30
_TEXT_PENALTY = 3
_MOST_GRAMS = 16

# An id's averages are smoothed, as if it had this many more rows of a typical value.
_NOISE_PSEUDO_COUNT = 3
_MEAN_PSEUDO_COUNT = 0.5
_VARIANCE_PSEUDO_COUNT = 0.3
_OTHERS_PSEUDO_COUNT = 1
_PEERS_PSEUDO_COUNT = 2
_TEXT_PSEUDO_COUNT = 1

# These keep a divisor above zero.
_SMALLEST_SCALE = 0.01
_EPSILON = 1e-9


def bytes_for_profiles(n_rows: int, n_ids: int, width: int) -> int:
    """About the most memory that making every profile takes, with text vectors of this width."""
    return (200 + 4 * width) * n_rows + (250 + 17 * width) * n_ids


def with_new_profiles(old: list[Profiles], rows: ShuffledRows) -> list[Profiles]:
    """Both sides' profiles, with those of the rows' new ids added. The known ones are unchanged.

    There are three stages, and each needs the one before it to be complete on both sides.
    """
    team = rows.data.team
    profilers = team.map(lambda side: _Profiler(old[side], rows, side), SIDES)
    profiles = [profiler.profiles for profiler in profilers]

    for new in rows.data.alternate(_BIAS_ROUNDS):
        profilers[new.side].solve_biases(profiles[other_side(new.side)])
    # Each side writes only its own tables, and reads only the other's biases, which are final.
    team.map(lambda side: profilers[side].summarise(profiles[other_side(side)]), SIDES)
    for side in SIDES:  # in turn, since this stage takes the most memory
        profilers[side].relate(profiles[other_side(side)])
    return profiles


class _Profiler:
    """Fills in the last rows of one side's tables: those of the new ids, and that of UNKNOWN."""

    def __init__(self, old: Profiles, rows: ShuffledRows, side: int) -> None:
        new = rows.data.new_ids(side)
        self._team = rows.data.team
        self._is_wanted = rows.wanted[side]
        self.profiles = old.extended(new.n_ids)
        self._first = new.first
        self._first_new_other = rows.data.known[other_side(side)]
        self._statistics = self.profiles.statistics[new.first :]
        n_profiles = len(self._statistics)

        # The new ids' rows, with each id's together.
        by_id, self._starts = grouped(new.row_ids, n_profiles)
        positions = new.rows[by_id]
        self._row_ids = new.row_ids[by_id]
        self._other_ids = new.other_ids[by_id]
        self._ratings = new.ratings[by_id]
        self._responses = rows.responses.take(positions, axis=0)
        self._write_text_sums = functools.partial(
            rows.texts.write_sums, side, rows.order[positions].astype(np.int32), self._starts
        )

        self._sum_by_id = adder(self._row_ids, n_profiles)
        self._counts = np.diff(self._starts)
        self._statistics[:, Statistic.COUNT] = self._counts

    def solve_biases(self, other: Profiles) -> None:
        """For each response, bias = sum (response - the other's bias) / (count + penalty)."""
        biases = np.ascontiguousarray(other.statistics[:, RESPONSE_BIASES])
        unexplained = self._responses - biases.take(self._other_ids, axis=0)
        penalty = self.profiles.scales.bias_penalty
        self._statistics[:, RESPONSE_BIASES] = self._smoothed_mean(unexplained, penalty)

    def summarise(self, other: Profiles) -> None:
        """Compute all that needs only the biases of the other side."""
        profiles = self.profiles
        is_fit = self._first == 0  # a fold-in keeps the fit's scales and text weights
        squared_residuals = self._residuals(other) ** 2
        if is_fit and len(self._row_ids):
            profiles.scales = self._scales(squared_residuals)

        self._statistics[:, Statistic.NOISE] = self._smoothed_mean(
            squared_residuals, _NOISE_PSEUDO_COUNT, prior=profiles.scales.noise
        )
        self._statistics[:, Statistic.MEAN] = self._smoothed_mean(self._ratings, _MEAN_PSEUDO_COUNT)
        self._statistics[:, Statistic.VARIANCE] = self._variances()
        self._statistics[:, Statistic.OTHERS_BIAS] = self._smoothed_mean(
            other.biases[self._other_ids], _OTHERS_PSEUDO_COUNT
        )

        self._write_text_vectors()
        # The share of an id's true bias that its ratings reveal. The text stands in for the rest.
        certainty = self._counts / (self._counts + profiles.scales.bias_penalty + _EPSILON)
        if is_fit:
            profiles.text_weights = _text_weights(profiles, certainty, self._team)
        weights = profiles.text_weights.astype(np.float32)
        predicted_biases = profiles.vectors[self._first :] @ weights
        self._statistics[:, Statistic.TEXT_BIAS] = predicted_biases * (1 - certainty)

    def relate(self, other: Profiles) -> None:
        """Compute the rest, which needs what `summarise` found on the other side."""
        residuals = self._residuals(other)
        biases = other.standardised_biases(self._other_ids)
        popularity = other.popularity(self._other_ids)
        self._statistics[:, Statistic.OTHERS_POPULARITY] = self._smoothed_mean(
            popularity, _OTHERS_PSEUDO_COUNT
        )
        self._statistics[:, Statistic.BIAS_SLOPE] = self._slopes(residuals, biases)
        self._statistics[:, Statistic.POPULARITY_SLOPE] = self._slopes(residuals, popularity)
        self._statistics[:, Statistic.PEERS_BIAS] = self._peers_biases(other)
        self._write_coefficients(other, residuals)
        self.profiles.histories = self._extended_histories(residuals)

    def _smoothed_mean(self, values: Any, pseudo_count: float, prior: float = 0) -> Any:
        """Each id's mean of its rows' values, as if it had `pseudo_count` more rows of `prior`."""
        sums = self._sum_by_id @ values + pseudo_count * prior
        # The transposes let `values` have several columns.
        return (sums.T / (self._counts + pseudo_count + _EPSILON)).T

    def _own_biases(self) -> Float32s:
        """For each row, the bias of its id on this side."""
        biases: Float32s = self._statistics[self._row_ids, Statistic.BIAS]
        return biases

    def _residuals(self, other: Profiles) -> Float32s:
        return self._ratings - other.biases[self._other_ids] - self._own_biases()

    def _scales(self, squared_residuals: Float32s) -> Scales:
        log_counts = np.log1p(self._counts[self._row_ids])
        return Scales(
            bias_penalty=self.profiles.scales.bias_penalty,
            bias_deviation=np.float64(self._own_biases().std() + _SMALLEST_SCALE),
            log_count_mean=log_counts.mean(),
            log_count_deviation=log_counts.std() + _SMALLEST_SCALE,
            noise=np.float64(squared_residuals.mean() + _SMALLEST_SCALE),
        )

    def _variances(self) -> Any:
        """The variance of each id's ratings. Over all ids, their mean is 0 and mean square 1."""
        mean_squares = self._smoothed_mean(self._ratings**2, _VARIANCE_PSEUDO_COUNT, prior=1)
        means = self._smoothed_mean(self._ratings, _VARIANCE_PSEUDO_COUNT)
        return mean_squares - means**2

    def _write_text_vectors(self) -> None:
        """The sum of each id's reviews' vectors, scaled to a length that nears 1 as they add up."""
        vectors = self.profiles.vectors[self._first :]
        self._write_text_sums(self._team, vectors)
        lengths = np.sqrt(self._counts / (self._counts + _TEXT_PSEUDO_COUNT)).astype(np.float32)
        lengths_of_sums = self.profiles.text_lengths[self._first :]

        def scale(ids: slice) -> None:
            lengths_of_sums[ids] = np.sqrt(np.einsum("nk,nk->n", vectors[ids], vectors[ids]))
            vectors[ids] *= (lengths[ids] / (lengths_of_sums[ids] + _EPSILON))[:, None]

        self._team.map(scale, row_slices(vectors))

    def _slopes(self, residuals: Float32s, x: Float64s) -> Any:
        """Each id's ridge regression through zero: sum (residual * x) / (sum x^2 + penalty)."""
        return self._sum_by_id @ (residuals * x) / (self._sum_by_id @ x**2 + _SLOPE_PENALTY)

    def _peers_biases(self, other: Profiles) -> Any:
        """For a user, the mean bias of the other users who rated its items; likewise for items."""
        counts = other.counts[self._other_ids]
        # Undo the division in each other's mean, to get the sum of the biases that went into it.
        sums = other.column(Statistic.OTHERS_BIAS)[self._other_ids]
        sums *= counts + _OTHERS_PSEUDO_COUNT
        # An id is not its own peer. Only an other that is new has counted this row.
        is_counted = self._other_ids >= self._first_new_other
        sums -= is_counted * self._own_biases()
        return self._smoothed_mean(sums / (counts + _PEERS_PSEUDO_COUNT), _PEERS_PSEUDO_COUNT)

    def _write_coefficients(self, other: Profiles, residuals: Float32s) -> None:
        """Each id's regression of (rating - the other's bias) on the other's regressors.

        A noisy other counts for less, and a noisy id is held closer to zero.
        """
        # The whole problem is divided by the text's deviation, which leaves its solution as it is.
        # The others' vectors then serve as regressors with no copy.
        row_regressors = other.leading_regressors(self._other_ids)
        row_regressors /= TEXT_DEVIATION
        ridge_by_id(
            starts=self._starts,
            other_ids=self._other_ids,
            targets=(residuals + self._own_biases()) / TEXT_DEVIATION,
            regressors=other.vectors,
            weights=(other.scales.noise / other.column(Statistic.NOISE)).astype(np.float32),
            penalties=self._statistics[:, Statistic.NOISE] / TEXT_DEVIATION**2,
            team=self._team,
            out=self.profiles.coefficients[self._first :],
            row_regressors=row_regressors,
            is_wanted=self._is_wanted,
        )

    def _extended_histories(self, residuals: Float32s) -> Histories:
        """The known ids' histories, followed by the first rows of each new id."""
        old = self.profiles.histories
        ranks = np.arange(len(self._row_ids)) - self._starts[self._row_ids]
        is_kept = ranks < _LONGEST_HISTORY
        lengths = np.minimum(self._counts[:-1], _LONGEST_HISTORY)  # UNKNOWN has no history
        return Histories(
            starts=np.r_[old.starts, old.starts[-1] + np.cumsum(lengths)],
            other_ids=np.r_[old.other_ids, self._other_ids[is_kept]],
            residuals=np.r_[old.residuals, residuals[is_kept]],
        )


def _text_weights(profiles: Profiles, certainty: Float64s, team: ThreadPool) -> Float64s:
    """The w for which an id's bias is about certainty * (vector . w), by ridge regression."""
    roots = np.sqrt(certainty).astype(np.float32)
    biases = profiles.biases.copy()
    width = profiles.vectors.shape[1]

    def sums_over(parts: list[slice]) -> Float64s:
        """The Gram matrix, and then a row of the products with the biases."""
        sums = np.zeros((width + 1, width))
        for ids in parts:
            weighted = profiles.vectors[ids] * roots[ids, None]
            sums[:-1] += weighted.T @ weighted
            sums[-1] += biases[ids] @ profiles.vectors[ids]
        return sums

    parts = row_slices(profiles.vectors)
    tasks = [parts[first::_MOST_GRAMS] for first in range(min(len(parts), _MOST_GRAMS))]
    sums = np.sum(team.map(sums_over, tasks), axis=0)
    return np.linalg.solve(sums[:-1] + _TEXT_PENALTY * np.eye(width), sums[-1]).astype(np.float64)

"""Updates factors from further ratings, by a step from where they are.

The factors are taken to be the best for all that they were trained on, be it ratings or text. So
only the change in the objective moves them, and its curvature says how far, as in a Gaussian
posterior. An update that brings nothing new therefore changes nothing.

The earlier ratings' curvature is either approximated from their number, which costs nothing, or
found by revisiting them. That takes about as long as fitting MF, and so is for the text models. It
also lets an id with no new row follow the ids that it shares a rating with.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fastrev._kernels.common.arrays import padded
from fastrev._kernels.common.codes import grouped
from fastrev._kernels.common.pairs import count_ids
from fastrev._kernels.models import posterior
from fastrev._utils.arrays import Bools, Float32s, Int32s, Int64s
from fastrev.core.training import ITEMS, SIDES, USERS, other_side
from fastrev.core.update import UpdateData, learned_rows
from fastrev.models.factorization.factors import BIAS, Factors
from fastrev.models.factorization.fold_in import Prior
from fastrev.models.factorization.update_biases import update_biases

_ROUNDS = 2
_ROWS_IN_A_SAMPLE = 1024
# Gradient descent stops before an id with no penalty fits its ratings exactly, and so must a step.
_LEAST_PRECISION = 1.0
_LEAST_BIAS_PRECISION = 1e-3


class MovingIds(NamedTuple):
    """The users or the items whose factors an update moves.

    Attributes
    ----------
    side : int
        USERS or ITEMS.
    ids : ndarray of shape (n_ids,)
        Their rows in the model's tables, in rising order.
    row_ids : ndarray of shape (n_rows,)
        The id of each row of the update, as a position in `ids`.
    n_ratings, n_earlier : ndarray of shape (n_ids,)
        How many ratings each id has after the update, and how many it had before.
    """

    side: int
    ids: Int32s
    row_ids: Int32s
    n_ratings: Int64s
    n_earlier: Int64s

    @classmethod
    def of(cls, new: UpdateData, side: int, is_moving: Bools, counts: Int64s) -> Self:
        """`is_moving` and `counts` have an entry for every id of the side."""
        ids = np.flatnonzero(is_moving).astype(np.int32)
        row_ids = (np.cumsum(is_moving, dtype=np.int32) - 1)[new.ids[side]]
        n_fresh = count_ids(row_ids[new.is_fresh], len(ids))
        return cls(side, ids, row_ids, counts[ids], counts[ids] - n_fresh)


StepPriorOf = Callable[[MovingIds], Prior | None]
"""Gives a further term on the steps of one side's factors, such as the one from their text."""


class _Rows(NamedTuple):
    """The rows that one side's step visits, with their ids as positions in `MovingIds.ids`.

    `pulls` are laid out as the weights' rows are. None is zeros.
    """

    row_ids: Int32s
    other_ids: Int32s
    targets: Float32s
    pulls: Float32s | None


def updated_factors(
    weights: Factors, new: UpdateData, prior_of: StepPriorOf | None, *, revisit: bool
) -> Factors:
    """Learn from the new rows, by writing into `weights`, which have rows for the new ids."""
    if weights.offset:  # then the products span the whole rating, and must not follow the mean
        shift = (new.scale.mean - new.earlier.scale.mean) / new.scale.deviation
        weights = dataclasses.replace(weights, offset=weights.offset - shift)
    counts = [count_ids(new.learned.ids[side], new.sizes[side]) for side in SIDES]

    if weights.n_factors:
        steps = []
        for side in ITEMS, USERS:
            if revisit:
                moving = MovingIds.of(new, side, np.ones(new.sizes[side], bool), counts[side])
                rows = _every_row(weights, new, side)
            else:
                has_new_row = count_ids(new.ids[side], new.sizes[side]) > 0
                moving = MovingIds.of(new, side, has_new_row, counts[side])
                rows = _new_rows(weights, new, moving)
            prior = prior_of(moving) if prior_of else None
            steps.append(_prepared_step(weights, new, moving, rows, prior))
        for step in steps * _ROUNDS:
            step()
    if weights.has_biases:
        update_biases(weights, new, counts)
    return weights


def _new_rows(weights: Factors, new: UpdateData, moving: MovingIds) -> _Rows:
    """The update's rows. A replaced rating has been learned already, so only its change is news."""
    targets = new.ratings.copy()
    replacing = np.flatnonzero(~new.is_fresh)
    changes = new.reviews.ratings[replacing] - new.replaced_ratings[replacing]
    scores = new.earlier.weights.score(new.ids[USERS][replacing], new.ids[ITEMS][replacing])
    predictions = new.earlier.scale.to_ratings(scores, clip=False)
    targets[replacing] = new.scale.standardise(predictions + changes)
    targets -= weights.offset
    return _Rows(moving.row_ids, new.ids[other_side(moving.side)], targets, pulls=None)


def _every_row(weights: Factors, new: UpdateData, side: int) -> _Rows:
    """Every rating, with the pull that balanced the earlier ones: the text's and the penalty's."""
    from scipy.sparse import coo_array

    other = other_side(side)
    earlier = learned_rows(new.earlier.rated, new.earlier.ratings)
    errors = new.earlier.weights.score(*earlier.ids) - new.earlier.scale.standardise(
        earlier.ratings
    )
    by_pair = coo_array(
        (errors.astype(np.float32), (earlier.ids[side], earlier.ids[other])),
        shape=(new.sizes[side], new.sizes[other]),
    )
    features = weights.rows[other].copy()
    features[:, BIAS] = 1
    ids, ratings = new.learned
    targets = new.scale.standardise(ratings) - np.float32(weights.offset)
    pulls = np.ascontiguousarray(by_pair @ features)  # SciPy 1.13 gives it column by column
    return _Rows(ids[side], ids[other], targets, pulls)


def _prepared_step(
    weights: Factors, new: UpdateData, moving: MovingIds, rows: _Rows, prior: Prior | None
) -> Callable[[], None]:
    """Each call solves for one side from where it is now, against the other as that is by then."""
    other = other_side(moving.side)
    anchors = weights.rows[moving.side].take(moving.ids, axis=0)
    order, starts = grouped(rows.row_ids, len(moving.ids))
    n_unvisited = moving.n_ratings - np.diff(starts)
    other_factors = weights.rows[other][:, : padded(weights.n_factors)]
    usual_other, spread = _usual_and_spread(other_factors, new.earlier.rated[other])

    penalties = weights.penalties[moving.side]
    penalty = penalties.on_factors(moving.n_ratings)
    precision = penalty + n_unvisited * spread
    pulls = rows.pulls
    if prior:
        precision += prior.curvature
        pulls = np.zeros_like(anchors) if pulls is None else pulls
        pulls[:, : weights.n_factors] += prior.pull
    bias_precision = n_unvisited + (penalties.bias if weights.has_biases else np.inf)
    terms = [
        np.maximum(precision, _LEAST_PRECISION),
        np.maximum(bias_precision, _LEAST_BIAS_PRECISION),
        n_unvisited,
        penalty - penalties.on_factors(moving.n_earlier),
    ]
    return functools.partial(
        posterior.step,
        weights.rows[moving.side],
        weights.rows[other],
        ids=moving.ids,
        anchors=anchors,
        terms=np.stack(terms, axis=1, dtype=np.float32),
        pulls=pulls,
        usual_other=usual_other,
        starts=starts,
        other_ids=rows.other_ids[order],
        targets=rows.targets[order],
        team=new.team,
    )


def _usual_and_spread(factors: Float32s, ids_of_rows: Int32s) -> tuple[Float32s, float]:
    """The m and s for which m m^T + s I stands in for the mean of q q^T over the rows.

    Steps lie along the q, so s is the variance in their directions and not in an average one. For
    centred q and q' of two rows, that is the mean of (q . q')^2 over the mean of |q|^2.
    """
    sample = factors[ids_of_rows[:: 1 + len(ids_of_rows) // _ROWS_IN_A_SAMPLE]]
    usual = sample.mean(axis=0)
    sample -= usual
    # Rows that are far apart, since neighbours often share their id.
    partners = np.roll(sample, len(sample) // 2, axis=0)
    products = np.einsum("nk,nk->n", sample, partners).astype(np.float64)
    squares = np.einsum("nk,nk->n", sample, sample).astype(np.float64)
    return usual, float(np.mean(products**2) / (squares.mean() + 1e-30))

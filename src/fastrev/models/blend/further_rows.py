"""Folds rows into a fitted Blend, or updates it. The encoder and the stacker stay as they are."""

import dataclasses
import functools
import math

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.common.pairs import find_pairs
from fastrev._utils.arrays import Bytes, Float32s, Float64s, Int64s
from fastrev._utils.memory import require_memory
from fastrev._utils.nested_threads import nested
from fastrev._utils.threads import one_blas_thread
from fastrev.core.fitted import Fitted
from fastrev.core.fold_in import FoldInData
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.core.update import UpdateData
from fastrev.data.text.bags import row_sums
from fastrev.errors import ModelFileError
from fastrev.models.blend.joint import JointModel
from fastrev.models.blend.joint_fitting import with_new_coefficients
from fastrev.models.blend.periods import NO_PERIOD, periods_of
from fastrev.models.blend.profiles import Profiles
from fastrev.models.blend.profiling import bytes_for_profiles, with_new_profiles
from fastrev.models.blend.rows import RatingThresholds, ReviewVectors, ShuffledRows, SummedVectors
from fastrev.models.blend.weights import BlendWeights

# A rating that is worked out from float32 numbers is right to this many digits of a deviation.
_SOUND_DIGITS = 4
# On the development sets: a review vector's length, and the cosine between two of one id.
_USUAL_REVIEW_LENGTH = 0.4
_USUAL_COSINE = 0.15


def folded_in(weights: BlendWeights, new: FoldInData) -> BlendWeights:
    """New ids get profiles and coefficients as in a fit."""
    order = new.rng("folds").permutation(len(new.ratings))
    texts = ReviewVectors(weights.encoder.encode(new))
    periods = periods_of(new.reviews, weights.periods)
    with one_blas_thread(), nested(new.team) as team:
        new = dataclasses.replace(new, team=team)
        rows = ShuffledRows.of(new, order, weights.thresholds, texts, periods)
        profiles = with_new_profiles(weights.profiles, rows)
        joint = weights.joint and with_new_coefficients(weights.joint, profiles, rows)
    return dataclasses.replace(
        weights,
        profiles=profiles,
        joint=joint,
        row_periods=None if weights.row_periods is None else np.r_[weights.row_periods, periods],
    )


def updated(weights: BlendWeights, new: UpdateData) -> BlendWeights:
    """The profiles and the joint model are made again from all the rows, as at the end of a fit."""
    n_fit_rows = min(weights.n_fit_rows or new.earlier.n_ratings, new.earlier.n_ratings)
    ids, ratings = new.learned
    width = weights.profiles[USERS].vectors.shape[1]
    n_bytes = bytes_for_profiles(len(ratings), sum(new.sizes), width)
    require_memory(n_bytes, "Updating Blend", "Use fold_in, which learns only the new ids.")
    every_row = FoldInData(
        reviews=new.reviews,
        ids=ids,
        sizes=new.sizes,
        ratings=new.scale.standardise(ratings),
        seed=new.seed,
        team=new.team,
        known=(0, 0),
    )
    # A review that replaces another adds nothing, since the earlier one cannot be taken out.
    vectors = weights.encoder.encode(new) * new.is_fresh[:, None]
    texts = SummedVectors(functools.partial(_text_sums, weights.profiles, new, vectors))
    thresholds = RatingThresholds.of(every_row.ratings)
    order = _order_with_later_rows(every_row, n_fit_rows)
    periods = _periods_of_every_row(weights, new)
    rows = ShuffledRows.of(every_row, order, thresholds, texts, periods)

    empty = [Profiles.empty(width, old.scales.bias_penalty) for old in weights.profiles]
    profiles = with_new_profiles(empty, rows)
    no_joint = JointModel.empty(width, weights.periods)
    return dataclasses.replace(
        weights,
        profiles=profiles,
        joint=weights.joint and with_new_coefficients(no_joint, profiles, rows),
        thresholds=thresholds,
        n_fit_rows=n_fit_rows,
        row_periods=periods if weights.periods else None,
    )


def _periods_of_every_row(weights: BlendWeights, new: UpdateData) -> Bytes:
    """In the order of `new.learned`. A row that replaces another brings its own period."""
    assert new.all_ratings is not None
    periods = np.full(len(new.all_ratings), NO_PERIOD, np.uint8)
    if weights.row_periods is not None:
        assert new.earlier.ratings is not None
        learned_earlier = np.flatnonzero(~np.isnan(new.earlier.ratings))
        if len(learned_earlier) != len(weights.row_periods):
            raise ModelFileError("The model's file does not hold a period for each of its ratings.")
        periods[learned_earlier] = weights.row_periods
        periods[new.positions] = periods_of(new.reviews, weights.periods)
    return periods[~np.isnan(new.all_ratings)]


def _order_with_later_rows(every_row: FoldInData, n_fit_rows: int) -> Int64s:
    """The fit's random order, with each later row at a random place that it then keeps.

    So an update changes the sample of a long history only by the rows that it adds.
    """
    n_rows = len(every_row.ratings)
    n_fit_rows = min(n_fit_rows, n_rows)
    places = np.empty(n_rows)
    places[every_row.rng("folds").permutation(n_fit_rows)] = np.arange(n_fit_rows) / n_fit_rows
    places[n_fit_rows:] = every_row.rng("later rows").random(n_rows - n_fit_rows)
    return np.argsort(places)


def _text_sums(profiles: list[Profiles], new: UpdateData, vectors: Float32s, side: int) -> Float32s:
    """Each id's sum of its reviews' vectors, the new ones included, and then zeros for UNKNOWN."""
    sums: Float32s = row_sums(new.ids[side], new.sizes[side] + 1, vectors)
    old = profiles[side]
    lengths = np.where(old.text_lengths > 0, old.text_lengths, _usual_lengths(old.counts, vectors))
    for rows in row_slices(old.vectors[:-1]):
        directions = old.vectors[:-1][rows]
        scales = lengths[:-1][rows] / (np.linalg.norm(directions, axis=1) + 1e-12)
        sums[: new.known[side]][rows] += directions * scales[:, None]
    return sums


def _usual_lengths(counts: Float32s, vectors: Float32s) -> Float64s:
    """The lengths of sums of so many reviews like these, for a file that has no real ones."""
    lengths = np.linalg.norm(vectors, axis=1)
    of_one = lengths[lengths > 0].mean() if lengths.any() else _USUAL_REVIEW_LENGTH
    of_sums: Float64s = of_one * np.sqrt(counts + _USUAL_COSINE * counts * (counts - 1))
    return of_sums


def implied_ratings(fitted: Fitted, weights: BlendWeights) -> Float64s:
    """The ratings of a file that holds none. A residual in a history and two biases add up to one.

    A pair of two ids with long histories may be in neither's sample, and then gets its prediction.
    """
    scores = np.full(fitted.n_ratings, np.nan)
    for side in SIDES:
        histories = weights.profiles[side].histories
        lengths = np.diff(histories.starts)
        ids = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        entries = slice(histories.starts[0], histories.starts[-1])
        others = histories.other_ids[entries]
        positions = find_pairs((ids, others) if side == USERS else (others, ids), fitted.rated)
        is_found = positions >= 0
        scores[is_found] = histories.residuals[entries][positions[is_found]]
    for side in SIDES:
        scores += weights.profiles[side].biases[fitted.rated[side]]
    missing = np.flatnonzero(np.isnan(scores))
    scores[missing] = weights.score(fitted.rated[USERS][missing], fitted.rated[ITEMS][missing])

    # Equal ratings must come out equal, or only some of the highest would count as top ratings.
    decimals = _SOUND_DIGITS - math.ceil(math.log10(fitted.scale.deviation or 1))
    return np.round(fitted.scale.to_ratings(scores, clip=False), decimals)

"""Fits Blend: encode the text, cross-fit the features, learn the stacker, and learn every id."""

import numpy as np

from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.fold_in import FoldInData
from fastrev.core.training import ITEMS, USERS, Training
from fastrev.models.blend.features import BIAS_SUM, PAIRS_PER_CALL, PairFeatures
from fastrev.models.blend.joint import JointModel
from fastrev.models.blend.joint_fitting import with_new_coefficients
from fastrev.models.blend.periods import Periods, periods_of
from fastrev.models.blend.profiles import Profiles
from fastrev.models.blend.profiling import with_new_profiles
from fastrev.models.blend.review_encoder import ReviewEncoder
from fastrev.models.blend.rows import RatingThresholds, ReviewVectors, ShuffledRows
from fastrev.models.blend.stacker import Stacker
from fastrev.models.blend.weights import BlendWeights
from fastrev.models.factorization.ridge import ridge_biases

_MOST_STACKER_ROWS = 1_000_000
_MOST_ROWS_FOR_MSE = 32_768


def fit_weights(
    training: Training,
    *,
    use_text: bool,
    width: int,
    vocabulary_size: int,
    n_folds: int,
) -> tuple[float, BlendWeights]:
    """Return the training MSE and the weights.

    The settings are those of `Blend`, and `width` is `n_factors` after rounding up.
    """
    encoder = ReviewEncoder()
    vectors = np.zeros((len(training.ratings), 0), np.float32)
    if use_text:
        encoder, vectors = ReviewEncoder.learn(training, vocabulary_size, width)
    thresholds = RatingThresholds.of(training.ratings)
    rng = training.rng("folds")
    order = rng.permutation(len(training.ratings))
    periods = Periods.learn(training.reviews)
    row_periods = periods_of(training.reviews, periods)
    texts = ReviewVectors(vectors)
    rows = ShuffledRows.of(_with_no_id_known(training), order, thresholds, texts, row_periods)

    bias_penalties = ridge_biases(training, user_l2=None, item_l2=None).penalties
    empty = [Profiles.empty(vectors.shape[1], penalty) for penalty in bias_penalties]
    no_joint = JointModel.empty(vectors.shape[1], periods)
    # Twins share a fold, so that none can give away another's rating.
    fold_of_group = rng.permutation(len(training.ratings)) % n_folds
    folds = fold_of_group[training.reviews.twin_groups[rows.order]]

    x, residuals = _cross_fitted(empty, no_joint, rows, folds)
    n_shared = PairFeatures(empty, no_joint).counts().shared
    stacker = Stacker.learn(x, residuals, n_shared, rng, training.team)
    mse = _sampled_mse(stacker, x, residuals, training.team)
    del x
    profiles = with_new_profiles(empty, rows)
    return mse, BlendWeights(
        profiles=profiles,
        joint=with_new_coefficients(no_joint, profiles, rows),
        stacker=stacker,
        encoder=encoder,
        thresholds=thresholds,
        n_fit_rows=len(order),
        row_periods=row_periods if periods else None,
    )


def _with_no_id_known(training: Training) -> FoldInData:
    """A fit builds profiles as a fold-in does, except that every id is new."""
    return FoldInData(
        reviews=training.reviews,
        ids=training.ids,
        sizes=training.sizes,
        ratings=training.ratings,
        seed=training.seed,
        team=training.team,
        known=(0, 0),
    )


def _cross_fitted(
    empty: list[Profiles], no_joint: JointModel, rows: ShuffledRows, folds: Int64s
) -> tuple[Float32s, Float32s]:
    """Each row's features, and its rating less its two biases, both from the other folds' rows."""
    data = rows.data
    tables = []
    residuals = []
    for fold in np.unique(folds):
        is_held_out = folds == fold
        others = rows.hiding(is_held_out)
        profiles = with_new_profiles(empty, others)
        features = PairFeatures(profiles, with_new_coefficients(no_joint, profiles, others))
        held_out = np.flatnonzero(is_held_out[:_MOST_STACKER_ROWS])
        for part in np.array_split(held_out, 1 + len(held_out) // PAIRS_PER_CALL):
            x = features.table(data.ids[USERS][part], data.ids[ITEMS][part], data.team).values
            tables.append(x)
            residuals.append(data.ratings[part] - x[:, BIAS_SUM])
        del profiles, features  # or two folds' profiles would be in memory at once
    return np.concatenate(tables), np.concatenate(residuals)


def _sampled_mse(stacker: Stacker, x: Float32s, residuals: Float32s, team: ThreadPool) -> float:
    """The stacker's mean squared error on an evenly spaced sample of its own rows."""
    step = 1 + len(x) // _MOST_ROWS_FOR_MSE
    errors = residuals[::step] - stacker.predict(x[::step], team)
    return float(np.mean(errors**2))

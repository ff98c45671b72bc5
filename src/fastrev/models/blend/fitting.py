"""Fits Blend: encode the text, cross-fit the features, learn the stacker, and learn every id."""

import numpy as np

from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.nested_threads import NestedPool
from fastrev._utils.threads import ThreadPool
from fastrev.core.fold_in import FoldInData
from fastrev.core.training import USERS, Training
from fastrev.models.blend.features import BIAS_SUM, PAIRS_PER_CALL, PairFeatures
from fastrev.models.blend.joint import JointModel
from fastrev.models.blend.joint_fitting import with_new_coefficients
from fastrev.models.blend.periods import Periods, periods_of
from fastrev.models.blend.profiles import Profiles
from fastrev.models.blend.profiling import bytes_for_profiles, with_new_profiles
from fastrev.models.blend.review_encoder import ReviewEncoder
from fastrev.models.blend.rows import RatingThresholds, ReviewVectors, ShuffledRows
from fastrev.models.blend.stacker import Stacker
from fastrev.models.blend.weights import BlendWeights
from fastrev.models.factorization.ridge import ridge_biases

_MOST_STACKER_ROWS = 1_000_000
_MOST_ROWS_FOR_MSE = 32_768


def fit_weights(
    training: Training,
    team: NestedPool,
    *,
    use_text: bool,
    width: int,
    vocabulary_size: int,
    n_folds: int,
) -> tuple[float, BlendWeights]:
    """Return the training MSE and the weights.

    The settings are those of `Blend`, and `width` is `n_factors` after rounding up. `team` is
    the training's.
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
    counts = PairFeatures(empty, no_joint).counts()

    def learn_stacker() -> tuple[Stacker, float]:
        x, residuals = _cross_fitted(empty, no_joint, rows, folds, counts.total, team)
        stacker = Stacker.learn(x, residuals, counts.shared, rng, team)
        return stacker, _sampled_mse(stacker, x, residuals, team)

    def learn_ids() -> tuple[list[Profiles], JointModel]:
        profiles = with_new_profiles(empty, rows)
        return profiles, with_new_coefficients(no_joint, profiles, rows)

    (stacker, mse), (profiles, joint) = team.call(
        learn_stacker, learn_ids, bytes_each=_bytes_for_fold(empty, rows)
    )
    return mse, BlendWeights(
        profiles=profiles,
        joint=joint,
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


def _bytes_for_fold(empty: list[Profiles], rows: ShuffledRows) -> int:
    """What one more set of profiles takes. All the sets share the reviews' vectors."""
    width: int = empty[USERS].vectors.shape[1]
    shared_vectors = 4 * width * len(rows.order)
    return bytes_for_profiles(len(rows.order), sum(rows.data.sizes), width) - shared_vectors


def _cross_fitted(
    empty: list[Profiles],
    no_joint: JointModel,
    rows: ShuffledRows,
    folds: Int64s,
    n_features: int,
    team: NestedPool,
) -> tuple[Float32s, Float32s]:
    """Each row's features, and its rating less its two biases, both from the other folds' rows."""
    data = rows.data
    used_folds = folds[:_MOST_STACKER_ROWS]
    by_fold = np.argsort(used_folds, kind="stable")
    x = np.empty((len(by_fold), n_features), np.float32)

    def fill(fold: int) -> None:
        others = rows.hiding(folds == fold)
        profiles = with_new_profiles(empty, others)
        features = PairFeatures(profiles, with_new_coefficients(no_joint, profiles, others))

        def fill_part(places: Int64s) -> None:
            users, items = (ids[by_fold[places]] for ids in data.ids)
            x[places] = features.table(users, items, team).values

        places = np.flatnonzero(used_folds[by_fold] == fold)
        team.map(fill_part, np.array_split(places, 1 + len(places) // PAIRS_PER_CALL))

    team.map(fill, np.flatnonzero(np.bincount(used_folds)).tolist(), _bytes_for_fold(empty, rows))
    return x, data.ratings[by_fold] - x[:, BIAS_SUM]


def _sampled_mse(stacker: Stacker, x: Float32s, residuals: Float32s, team: ThreadPool) -> float:
    """The stacker's mean squared error on an evenly spaced sample of its own rows."""
    step = 1 + len(x) // _MOST_ROWS_FOR_MSE
    errors = residuals[::step] - stacker.predict(x[::step], team)
    return float(np.mean(errors**2))

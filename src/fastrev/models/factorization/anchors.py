"""Anchors: where the topics say that a side's factors should lie.

The papers make the factors and the topics' logits one and the same. Words far outnumber ratings, so
the words then decide the factors alone, and the ratings can learn nothing that the text does not
say. An anchor is a looser tie. The factors' penalty is lambda * |gamma - anchor|^2, so an id with
few ratings stays near its anchor, and one with many can leave it.

An anchor is a multiple of the id's centred logits. That multiple cannot be learned from the
penalised loss, in which a larger one always lets the other side's factors escape their penalty. It
is estimated here from how well the topics predict ratings.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Float32s
from fastrev.core.fold_in import NewIds
from fastrev.core.training import Training, other_side
from fastrev.models.factorization.fold_in import PenaltiesBySide, Prior
from fastrev.models.factorization.penalties import noise_edge
from fastrev.models.factorization.ridge import RidgeBiases, residuals

# Ids with more ratings than this count in proportion to their ratings, not their pairs of ratings.
_MANY_RATINGS = 10
# Within so many standard errors of zero, an estimate is taken for an accident of the items' topics,
_ERRORS_BY_ITEMS = 3.0
# or for the doing of a few users. That second error is too large where the estimate is real.
_ERRORS_BY_USERS = 1.5
_PROBES = 16


class AnchorScale:
    """Estimates, by the method of moments, what to multiply centred logits by to make anchors.

    Say that the items have the centred topic logits z, and that the users' loadings on them have
    the variance v. One user's residuals e on items a and b then satisfy

        E[e_a * e_b] = v * (z_a . z_b)

    So v is estimated by a weighted regression over all the pairs of each user's ratings:

        v = sum w_u * e_a * e_b * (z_a . z_b) / sum w_u * (z_a . z_b)^2

    The ridge penalty that suits that variance is noise / v, and the scale is the one at which the
    users' own penalties amount to it. The names below follow this case. If `side` is the users',
    the two sides change places. The caller keeps BLAS to one thread.
    """

    def __init__(self, training: Training, side: int, ridge: RidgeBiases) -> None:
        from scipy.sparse import csr_array

        # Twins agree with each other whatever their topics, so only one of each is evidence.
        rows = np.flatnonzero(training.reviews.twin_groups == np.arange(len(training.ratings)))
        items = training.ids[side][rows]
        users = training.ids[other_side(side)][rows]
        n_items = training.sizes[side]
        n_users = training.sizes[other_side(side)]

        n_ratings = np.bincount(users, minlength=n_users)
        user_weights = 1 / (n_ratings + _MANY_RATINGS)
        weighted_pairs = user_weights * n_ratings * (n_ratings - 1)
        weighted = residuals(training, ridge)[rows] * np.sqrt(user_weights)[users]
        self._residuals: Any = csr_array(
            (weighted.astype(np.float32), (users, items)), shape=(n_users, n_items)
        )
        self._squares = self._residuals.power(2)
        self._weighted_pairs = weighted_pairs.sum()
        self._item_shares = (training.grid.counts[side] / len(training.ratings)).astype(np.float32)
        sums = np.bincount(training.ids[side], training.ratings - training.ratings.mean())
        self._rating_sums = sums.astype(np.float32)
        self._spread = self._spread_by_chance(training.rng("probes"))

        penalties = ridge.noise**0.5 * noise_edge(training, other_side(side))
        usual_penalty = np.average(penalties, weights=weighted_pairs + 1e-9)
        self._penalty_over_noise = usual_penalty / ridge.noise

    def centre(self, logits: Float32s) -> Float32s:
        """The logits of the average rating's item, which are subtracted from all."""
        centre: Float32s = self._item_shares @ logits
        return centre

    def of(self, z: Float32s) -> float:
        """The scale for centred logits of shape (n_items, n_topics). Without evidence it is 0."""
        z = self._without_sentiment(z)
        covariance = (z.T @ (z * self._item_shares[:, None])).astype(np.float64)
        mean_squared_product = np.square(covariance).sum()
        denominator = self._weighted_pairs * mean_squared_product

        # The square of a user's sum of e_a * z_a holds every pair, and those with a = b must go.
        sums = self._residuals @ z
        by_user = np.einsum("nk,nk->n", sums, sums) - self._squares @ np.einsum("nk,nk->n", z, z)
        numerator = by_user.sum(dtype=np.float64)
        chance = max(
            _ERRORS_BY_ITEMS * self._spread * np.sqrt(mean_squared_product),
            _ERRORS_BY_USERS * np.linalg.norm(by_user),
        )
        if numerator <= chance or denominator < 1e-12:
            return 0.0
        # The stronger the evidence, the less is taken off for chance.
        variance = (numerator - chance**2 / numerator) / denominator

        # Anchors longer than MF's own factors for this signal would crowd out every other one.
        as_in_mf = np.sqrt(variance * np.trace(covariance) / mean_squared_product)
        return float(np.sqrt(min(variance * self._penalty_over_noise, as_in_mf)))

    def _without_sentiment(self, z: Float32s) -> Float32s:
        """The logits less the one direction in which they follow the items' mean ratings.

        Words of praise and blame repeat the very ratings that the topics are to predict, and would
        pass for evidence.
        """
        direction = self._rating_sums @ z
        direction /= np.linalg.norm(direction) + 1e-20
        rest: Float32s = z - np.outer(z @ direction, direction)
        return rest

    def _spread_by_chance(self, rng: np.random.Generator) -> float:
        """The deviation of z . M z for one column of random signs, which is sqrt(2) * |M|.

        M[a, b] is the sum over users of w_u * e_a * e_b, and M[a, a] is 0. So this counts the
        ratings' own factors, with which any logits agree a little by chance.
        """
        probes = rng.choice(np.array([-1, 1], np.float32), (len(self._item_shares), _PROBES))
        products = self._residuals.T @ (self._residuals @ probes)
        products -= self._squares.sum(axis=0)[:, None] * probes
        squared_norm = np.square(products).sum(dtype=np.float64) / _PROBES
        return float(np.sqrt(2 * squared_norm))


def anchor_prior(new: NewIds, penalties: PenaltiesBySide, anchors: NDArray[Any]) -> Prior:
    """The term that makes new ids' penalties draw their factors to these anchors."""
    on_factors = penalties[new.side].on_factors(np.bincount(new.row_ids))
    return Prior(pull=on_factors[:, None] * anchors)

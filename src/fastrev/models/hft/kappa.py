"""Chooses HFT's kappa from how well the topics predict ratings.

Kappa divides one penalty between the two sides. Learned from the penalised loss, it grows until
the factors vanish unless the ratings alone could sustain them, and then the text adds nothing.
"""

import math

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s
from fastrev.core.training import ITEMS, SIDES, Training, other_side
from fastrev.models.hft.objective import Objective

# Ids with more ratings than this count in proportion to their ratings, not their pairs of ratings.
_MANY_RATINGS = 10
_SMALLEST_VARIANCE = 1e-5
# The estimate is lowered by this much, so that chance agreement earns no weight.
_STANDARD_ERRORS = 1.0


class KappaEstimator:
    """Estimates kappa by the method of moments.

    Say that the items have the documents, with centred topic logits z, and that the users'
    loadings on them have the variance v. One user's residuals e on items a and b then satisfy

        E[e_a * e_b] = v * (z_a . z_b)

    So v is estimated by a weighted regression over all the pairs of each user's ratings:

        v = sum w_u * e_a * e_b * (z_a . z_b) / sum w_u * (z_a . z_b)^2

    The ridge penalty that suits that variance is noise / v, and kappa is set to give it. The names
    below follow this case. With documents for users, the two sides change places.
    """

    def __init__(
        self, training: Training, objective: Objective, document_side: int, biases: list[Float64s]
    ) -> None:
        self._objective = objective
        self._document_side = document_side
        self._biases = [side_biases.copy() for side_biases in biases]
        items = training.ids[document_side]
        users = training.ids[other_side(document_side)]
        residuals = training.ratings.astype(np.float64)
        for side in SIDES:
            residuals -= biases[side][training.ids[side]]

        n_ratings = training.grid.counts[other_side(document_side)]
        self._user_weights = 1 / (n_ratings + _MANY_RATINGS)
        self._weighted_pairs = self._user_weights * n_ratings * (n_ratings - 1)
        item_shares = training.grid.counts[document_side] / len(residuals)
        self._item_shares = item_shares.astype(np.float32)
        self._squares_by_item = np.bincount(items, self._user_weights[users] * residuals**2)
        # The standard error of the sum of w_u * e_a * e_b, if the residuals are independent.
        squared_weights = np.sum(self._user_weights * self._weighted_pairs)
        self._standard_error = np.mean(residuals**2) * np.sqrt(2 * squared_weights)

        # Twins are one user's rows, so they are pairs here only if the items have the documents.
        if document_side == ITEMS:
            groups = training.reviews.twin_groups
        else:
            groups = np.arange(len(residuals))
        twins = np.flatnonzero(np.bincount(groups)[groups] > 1)
        twins = twins[np.argsort(groups[twins], kind="stable")]
        self._twin_group_starts = np.flatnonzero(groups[twins] == twins)
        self._twin_items = items[twins]
        self._twin_residuals = residuals[twins] * np.sqrt(self._user_weights[users[twins]])

    def log_kappa(self, topic_counts: Float32s, noise: float, penalties: Float64s) -> float:
        """Estimate log kappa.

        Parameters
        ----------
        topic_counts : ndarray of shape (n_documents, n_topics)
            All above zero.
        noise : float
            The variance of the residuals.
        penalties : ndarray of shape (n_ids,)
            Those of the side without documents, which kappa squared multiplies.
        """
        z, gradients = self._logits_and_gradients(topic_counts)
        covariance = np.einsum("nj,nk->jk", z * self._item_shares[:, None], z)
        mean_squared_product = np.square(covariance).sum()

        # A user's gradient is -2 * sum e_a * z_a, so its square holds every pair of ratings.
        numerator = np.einsum("n,nk,nk->", self._user_weights, gradients, gradients) / 4
        numerator -= np.einsum("n,nk,nk->", self._squares_by_item, z, z)  # the pairs with a = b
        numerator -= self._sum_over_twins(z)
        numerator -= _STANDARD_ERRORS * self._standard_error * np.sqrt(mean_squared_product)
        denominator = self._weighted_pairs.sum() * mean_squared_product

        variance = numerator / denominator if denominator > 1e-9 else 0
        variance = max(variance, _SMALLEST_VARIANCE)
        typical_penalty = np.average(penalties, weights=self._weighted_pairs + 1e-9)
        return math.log(noise / variance / typical_penalty) / 2

    def _logits_and_gradients(self, topic_counts: Float32s) -> tuple[Float32s, Float32s]:
        """The centred logits z, and the loss's gradient in the users' loadings at zero."""
        point = self._objective.zeros()
        for side in SIDES:
            point.biases[side][:] = self._biases[side]
        z = point.factors[self._document_side]
        np.log(topic_counts, out=z)
        z -= z.mean(axis=1, keepdims=True)
        z -= np.einsum("n,nk->k", self._item_shares, z)
        gradient = self._objective.zeros()
        self._objective(point.vector, gradient.vector)
        return z, gradient.factors[other_side(self._document_side)]

    def _sum_over_twins(self, z: Float32s) -> float:
        """Twins agree with each other whatever their topics, so their pairs are no evidence."""
        terms = self._twin_residuals[:, None] * z[self._twin_items]
        by_group = np.add.reduceat(terms, self._twin_group_starts)
        return float(np.square(by_group).sum() - np.square(terms).sum())

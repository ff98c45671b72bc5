"""Ranker, fastrev's own top-N model."""

import dataclasses
from typing import ClassVar, cast

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s
from fastrev._utils.settings import FloatRange, Rules
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model import SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.tasks import RatingScale
from fastrev.core.training import Epochs, Size, Training, Weights
from fastrev.core.update import UpdateData
from fastrev.data.reviews import Reviews
from fastrev.models.ranking.base import TopNModel
from fastrev.models.ranking.ranker import explaining, listing, similarity
from fastrev.models.ranking.ranker.weights import RankerWeights


class _Share(FloatRange):
    def allows(self, value: object) -> bool:
        return super().allows(value) and cast(float, value) <= 1

    def __str__(self) -> str:
        return "a number from 0 to 1"


@dataclasses.dataclass(kw_only=True, eq=False)
class Ranker(TopNModel):
    """Recommends from who chose what, and from any ratings, texts and times. It needs no tuning.

    Each item is linked to the 100 items that share the most users with it, and to the words that
    set its reviews apart. Following those links from a user's items gives a shortlist of 128. A
    small network then scores each of them from 80 features, which say how strong the links
    are, how alike the texts, how close in time the rows, and how popular and liked the item is.

    If the reviews have vectors, as from `Reviews.with_vectors`, those too say how alike the texts
    are, even if there is no text.

    The network learns from rows that are hidden while their features are made. It minimises

        -sum over hidden rows (u, i) of liking[u, i] * log softmax(z[u, :])[i]

    where the softmax is over u's shortlist, and a liking is the share of all ratings that are no
    higher. One output learns from rows hidden at random, and another from the latest rows.

    A score is the logarithm of how much likelier the item is than the mean of the shortlist. An
    item outside it has 100 taken off. An unknown user gets what is popular and liked now.

    Parameters
    ----------
    future_weight : float, default 0.5
        How much the lists aim at what a user will choose next (1), and not at what else they
        would have chosen at any time (0). Between those, it counts for less the longer a user has
        been away. Without times it has no effect.
    epochs : int, default 20
        Has no effect, since the model is fitted in one pass.
    patience : int or None, default 10
        Has no effect either.
    clip : bool, default True
        Has no effect, since scores are not ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    popularity_ : ndarray of shape (n_items,)
        Each item's score for an unknown user, in the order of `item_ids_`.
    n_vector_directions_ : int
        How many directions of the reviews' own vectors are used.

    References
    ----------
    Covington, Adams and Sargin, "Deep Neural Networks for YouTube Recommendations", RecSys 2016,
    for the two stages. Cao, Qin, Liu, Tsai and Li, "Learning to Rank: From Pairwise Approach to
    Listwise Approach", ICML 2007, for the loss.
    """

    search_space: ClassVar[SearchSpace] = {"future_weight": [0.0, 0.5, 1.0]}
    divergence_remedy = "Try another random_state."

    future_weight: float = 0.5

    _setting_rules: ClassVar[Rules] = {"future_weight": _Share()}

    @property
    def popularity_(self) -> Float64s:
        """How popular and liked each item is now, on a log scale, in the order of `item_ids_`."""
        return self._ranker_weights.signals.catalogue.popularity_now.copy()

    @property
    def n_vector_directions_(self) -> int:
        """How many directions of the reviews' own vectors are used. For noise there are none."""
        mixer = self._ranker_weights.mixer
        return mixer.encoder.n_directions if mixer else 0

    @property
    def reads_text(self) -> bool:
        """True, since a fit uses any text and vectors."""
        return True

    @property
    def _ranker_weights(self) -> RankerWeights:
        return cast(RankerWeights, self.fitted_.weights)

    def _bytes_needed(self, size: Size) -> float:
        return 350 * size.rows + 250 * size.ids

    def _train(self, training: Training) -> Epochs:
        yield None, RankerWeights.learn(training, self.future_weight)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> RankerWeights:
        return RankerWeights.restored(stored, sizes)

    def _ratings(
        self, weights: Weights, scale: RatingScale, users: Int32s, items: Int32s, *, clip: bool
    ) -> Float64s:
        """In the order of the users, since each user costs a shortlist in every task."""
        order = np.argsort(users)
        scores = np.empty(len(users))
        scores[order] = super()._ratings(weights, scale, users[order], items[order], clip=clip)
        return scores

    def _reads_ratings_of(self, reviews: Reviews) -> bool:
        return reviews.has_ratings and self._ranker_weights.row_encoder.has_ratings

    def _check_further_rows(self, reviews: Reviews, name: str, *, check_scale: bool) -> None:
        super()._check_further_rows(reviews, name, check_scale=check_scale)
        if self._ranker_weights.mixer is not None:
            self._ranker_weights.mixer.encoder.check_further_rows(reviews)

    def _fold_in(self, new: FoldInData) -> RankerWeights:
        return self._ranker_weights.folded_in(new)

    def _update(self, new: UpdateData) -> RankerWeights:
        return self._ranker_weights.updated(new)

    def _top_items(self, request: ListRequest) -> TopLists:
        return listing.top_items(self._ranker_weights, request)

    def _similar_items(self, request: ListRequest) -> TopLists:
        return similarity.similar_items(self._ranker_weights.signals, request)

    def _account(self, user: int, item: int) -> ScoreTerms:
        return explaining.account(self._ranker_weights, user, item, self.fitted_.items.ids)

"""Blend, the model for whoever wants the best prediction with no tuning."""

import dataclasses
import functools
from typing import Any, ClassVar, Self, cast

from fastrev._kernels.common.arrays import LANES, MAX_WIDTH, padded
from fastrev._utils.arrays import Float64s
from fastrev._utils.nested_threads import NestedPool
from fastrev._utils.settings import Flag, IntRange, Rules
from fastrev._utils.threads import one_blas_thread
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import Model, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.predictor import Predictor
from fastrev.core.training import ITEMS, USERS, Epochs, Size, Training
from fastrev.core.update import UpdateData
from fastrev.data.columns import choose_columns
from fastrev.data.frames import frame_header, reviews_from
from fastrev.data.reviews import Reviews
from fastrev.models.blend.fitting import fit_weights
from fastrev.models.blend.further_rows import folded_in, implied_ratings, updated
from fastrev.models.blend.lists import as_ranker, learn_ranker, learn_ranker_of_pairs
from fastrev.models.blend.lsa import bytes_for_basis
from fastrev.models.blend.profiling import bytes_for_profiles
from fastrev.models.blend.weights import BlendWeights
from fastrev.models.ranking.ranker.model import Ranker

_USUAL_WIDTH = 128
_NARROWEST = 16
_BYTES_FOR_VECTORS = 1_500_000_000


@dataclasses.dataclass(kw_only=True, eq=False)
class Blend(Model):
    """The two biases, plus a correction learned from features of the user, the item and the pair.

    Blend is fastrev's own model. It has nothing that needs tuning, uses the training rows' text
    and times if there are any, and sees only the two ids when it predicts. Each user and each item
    gets a profile from its training rows, and two profiles give a vector x of features for the
    pair. The prediction is

        r_hat = alpha + beta_u + beta_i + correction(x)

    The biases minimise

        sum (r - alpha - beta_u - beta_i)^2 + lambda_u * sum beta_u^2 + lambda_i * sum beta_i^2

    with both penalties chosen by leave-one-out error, as in `Bias`. Some features come from a joint
    model of each user's level, scale, tastes, drift and noise, and each item's quality and drift.
    The correction is a share of what that model adds to the biases, plus a weighted mean of a ridge
    regression, boosted trees and a small network. Each of the three is fitted
    separately, under squared error, to what is left of the ratings.

    The features fall into seven groups, by which `explain` splits the correction:

    - **number and spread of their ratings**: each side's bias, count, mean, variance and noise,
      and its tendency to top and to low ratings.
    - **what the user rates and who rates the item**: the average bias and popularity of the items
      that the user rated, and likewise of the users who rated the item.
    - **the user's tastes and the item's appeal**: each side's own regression of its ratings on the
      other side's bias, popularity and text, and what the joint model adds to the biases.
    - **similar items and users, by who rated what**: how the user rated items that share raters
      with this item, and how the item was rated by users who share items with this user.
    - **similar items and users, by review text**: the same, for neighbours with similar text.
    - **what their reviews talk about**: the main directions of each side's text, found by latent
      semantic analysis, and the bias that the text predicts.
    - **when the user and the item were active**: when the rating is likely to fall, how old the
      item is then, and how both sides' ratings have drifted by that time.

    If the reviews have vectors, as from `Reviews.with_vectors`, up to 64 directions of those stand
    beside the directions of the text, or in their place if there is no text.

    The training rows are cross-fitted. A row's biases and features come from profiles of the other
    folds, which leave out its own rating and review, so they look like a held-out row's.

    The best predicted ratings make poor lists. So Blend also fits a `Ranker` on the same rows, from
    which `recommend`, `similar_items` and the reason in `explain` come.

    Parameters
    ----------
    n_factors : int or None, default None
        The length of the vector that stands for a text. It is rounded up to a multiple of 8. None
        is 128, or as few as 16 in a set so large that the vectors would take over 1.5 GB.
    n_folds : int, default 10
        The number of folds for cross-fitting. With more, a fold's profiles are closer to the final
        ones, and the fit takes longer.
    use_text : bool, default True
        Whether to use the reviews' text and vectors, if they have any.
    vocabulary_size : int, default 20000
        How many of the most frequent training words are read.
    ranker : bool, default True
        Whether to fit the `Ranker` that makes the lists. Without it the fit is quicker, the
        predictions are the same, and the lists are those of `by="rating"`.
    epochs : int, default 20
        Not used, since Blend is fitted in one pass.
    patience : int or None, default 10
        Not used, for the same reason.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    mean_ : float
        alpha.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        beta_u and beta_i, in the order of `user_ids_` and `item_ids_`.
    n_vector_directions_ : int
        How many directions of the reviews' own vectors are used.

    References
    ----------
    Blend has no paper of its own. It builds on these:

    Wolpert, "Stacked Generalization", Neural Networks, 1992.

    Deerwester, Dumais, Furnas, Landauer and Harshman, "Indexing by Latent Semantic Analysis",
    Journal of the American Society for Information Science, 1990.

    Geurts, Ernst and Wehenkel, "Extremely Randomized Trees", Machine Learning, 2006.

    Ke et al., "LightGBM: A Highly Efficient Gradient Boosting Decision Tree", NIPS 2017.
    """

    iterative = False
    _keeps_ratings = True
    divergence_remedy = "Check the ratings for values far outside the others."
    search_space: ClassVar[SearchSpace] = {"n_factors": [32, 64, 128, 192], "n_folds": [5, 10, 20]}

    n_factors: int | None = None
    n_folds: int = 10
    use_text: bool = True
    vocabulary_size: int = 20_000
    ranker: bool = True

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "n_folds": IntRange(2, 100),
        "use_text": Flag(),
        "vocabulary_size": IntRange(1),
        "ranker": Flag(),
    }

    @property
    def mean_(self) -> float:
        """The constant term alpha, which is the mean training rating."""
        return self.fitted_.scale.mean

    @property
    def user_biases_(self) -> Float64s:
        """Each user's bias beta_u in the ratings' units, in the order of `user_ids_`."""
        return self._biases(USERS)

    @property
    def item_biases_(self) -> Float64s:
        """Each item's bias beta_i in the ratings' units, in the order of `item_ids_`."""
        return self._biases(ITEMS)

    @property
    def n_vector_directions_(self) -> int:
        """How many directions of the reviews' own vectors are used. For noise there are none."""
        return self._blend.encoder.n_vector_directions

    @property
    def reads_text(self) -> bool:
        """Whether a fit uses any text and vectors, which `use_text` decides."""
        return self.use_text

    @property
    def orders_by_rating(self) -> bool:
        """Whether `recommend` lists the highest predicted ratings, as it does with no Ranker."""
        settings = self.fitted_.settings if self.__sklearn_is_fitted__() else self.settings()
        return not settings["ranker"]

    def for_ratings_only(self) -> Self:
        """An unfitted copy that predicts the same ratings, and fits no Ranker."""
        return dataclasses.replace(self, ranker=False)

    def _training_rows(self, X: Any, y: Any) -> Any:
        """As for any model, but a frame's column of times is read too."""
        names = choose_columns(frame_header(X) or [], {"time": None}, required=())
        if y is None or not names:
            return super()._training_rows(X, y)
        return reviews_from(X, y, times=X[names["time"]])

    @property
    def _blend(self) -> BlendWeights:
        return cast(BlendWeights, self.fitted_.weights)

    def _biases(self, side: int) -> Float64s:
        known = self._blend.profiles[side].biases[:-1]
        return self.fitted_.scale.biases_in_ratings(known)

    def _width(self, size: Size) -> int:
        """The length of the text vectors, if there are any."""
        if self.n_factors is not None:
            return padded(self.n_factors)
        without_text = bytes_for_profiles(size.rows, size.ids, width=0)
        per_number = bytes_for_profiles(size.rows, size.ids, width=1) - without_text
        affordable = _BYTES_FOR_VECTORS // per_number // LANES * LANES
        return max(_NARROWEST, min(affordable, _USUAL_WIDTH))

    def _bytes_needed(self, size: Size) -> float:
        """The rows and the profiles, the text's vectors and word counts, and the Ranker."""
        n_tokens = size.tokens if self.use_text else 0
        width = self._width(size) if n_tokens else 0
        total = max(bytes_for_profiles(size.rows, size.ids, width), bytes_for_basis(n_tokens))
        if not self.ranker:
            return total
        # By the time that the Ranker is fitted, about a third of that is still held.
        return max(total, total / 3 + Ranker()._bytes_needed(size))

    def _train(self, training: Training) -> Epochs:
        size = Size.of(training.reviews, n_ids=sum(training.sizes))
        with one_blas_thread(), NestedPool(training.team.size) as team:
            training = dataclasses.replace(training, team=team)
            learn_ratings = functools.partial(
                fit_weights,
                training,
                team,
                use_text=self.use_text,
                width=self._width(size),
                vocabulary_size=self.vocabulary_size,
                n_folds=self.n_folds,
            )
            # If they take turns the Ranker is second, since the profiles take far less memory than
            # making them does.
            learned, ranker = team.call(
                learn_ratings,
                lambda: learn_ranker(training, use_text=self.use_text) if self.ranker else None,
                bytes_each=Ranker()._bytes_needed(size),
            )
        mse, weights = learned
        yield mse, dataclasses.replace(weights, ranker=ranker, n_threads=self.n_threads)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> BlendWeights:
        width = None if self.n_factors is None else padded(self.n_factors)
        weights = BlendWeights.restored(stored, sizes, width)
        if stored.format == 1 or not self.ranker:
            return weights
        return dataclasses.replace(weights, ranker=Ranker()._restore(stored.under("ranker"), sizes))

    def _weights(self) -> BlendWeights:
        weights = self._blend
        weights.n_threads = self.n_threads
        return weights

    def _own_lister(self) -> Predictor:
        return self if self.orders_by_rating else self._ranker()

    def _ranker(self) -> Ranker:
        """A file of format 1 holds no Ranker, and gets one when it is first needed."""
        fitted = self.fitted_

        def build() -> Ranker:
            weights = self._blend.ranker
            if weights is None:
                weights = learn_ranker_of_pairs(fitted, self._implied_ratings(), self.n_threads)
            return as_ranker(fitted, weights)

        return fitted.cached("ranker", build)

    def _check_further_rows(self, reviews: Reviews, name: str, *, check_scale: bool) -> None:
        super()._check_further_rows(reviews, name, check_scale=check_scale)
        if self._blend.encoder.of_vectors is not None:
            self._blend.encoder.of_vectors.check_further_rows(reviews)

    def _fold_in(self, new: FoldInData) -> BlendWeights:
        weights = folded_in(self._blend, new)
        if weights.ranker is None:
            return weights
        return dataclasses.replace(weights, ranker=self._ranker()._fold_in(new))

    def _update(self, new: UpdateData) -> BlendWeights:
        size = Size(rows=new.earlier.n_ratings, ids=sum(new.sizes), tokens=0)
        with one_blas_thread(), NestedPool(new.team.size) as team:
            new = dataclasses.replace(new, team=team)
            weights, ranker = team.call(
                lambda: updated(self._blend, new),
                lambda: self._ranker()._update(new) if self.ranker else None,
                bytes_each=Ranker()._bytes_needed(size),
            )
        return dataclasses.replace(weights, ranker=ranker)

    def _implied_ratings(self) -> Float64s:
        return implied_ratings(self.fitted_, self._weights())

    def _account(self, user: int, item: int) -> ScoreTerms:
        terms = self._blend.terms(user, item)
        if not self.ranker:
            return ScoreTerms(terms)
        return self._ranker()._account(user, item)._replace(terms=terms)

"""CMLE as its paper trains it."""

import dataclasses
import functools
import math
from typing import Any, ClassVar, cast

from fastrev._kernels.models.negatives import AliasTable
from fastrev._utils.arrays import Int64s
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.recipes import PaperRecipe
from fastrev.core.training import kernel_seed
from fastrev.models.cmle.model import CMLE
from fastrev.models.cmle.trainer import CMLETrainer
from fastrev.models.factorization.factors import Factors
from fastrev.models.recipes.stars import Stars
from fastrev.models.recipes.zhang.bmf import RatingLevel
from fastrev.models.recipes.zhang.sgd import PlainSGD, Projection
from fastrev.models.words.noise import noise_table
from fastrev.models.words.shards import WordShards


class InstanceTrainer(CMLETrainer):
    """Takes the paper's steps, which are on one review's words, projection and rating in turn.

    An epoch's words can still go first, with the same result. Their steps read nothing that the
    other levels write but the review's own vector, which is visited once in an epoch.
    """

    shares_negatives = False

    @functools.cached_property
    def _word_shards(self) -> WordShards:
        """With one shard, no step is averaged with another."""
        return WordShards(self._word_level, n_shards=1)

    def _train_factors(self, epoch: int, n_epochs: int) -> tuple[float, Factors]:
        seed = kernel_seed(self._rng)
        projection = None
        if self._has_projection:
            projection = Projection(
                reviews=self._reviews_to_project(),
                has_text=self._word_level.spans.lengths > 0,
                noises=self._projection_level.noises,
                negatives=self._projection_level.negatives,
                alpha=self._alpha,
                seed=seed,
            )
        return cast(PlainSGD, self._rating_level).run_epoch(epoch, n_epochs, projection)


@dataclasses.dataclass(kw_only=True, eq=False)
class ZhangCMLE(PaperRecipe, RatingLevel, CMLE, paper="zhang2016"):
    """CMLE by its paper's plain stochastic gradient ascent, with Eq. 13 corrected.

    It runs on one thread and on ratings in stars, and learns the global bias `mean_`. Nothing is
    subtracted from the projection's logits, so users and items learn a shared direction, whose
    product `mean_` offsets. With alpha=0 it predicts exactly as `MF.from_paper("zhang2016")` does.
    It has no `update`. See `CMLE` for the rest.

    Parameters
    ----------
    n_factors : int, default 40
        K.
    alpha : float, default 0.1
        The weight of the projection. Well above this, the factors learn which pairs were rated,
        and other pairs are predicted too low.
    learning_rate : float, default 0.2
        eta for the ratings and the projection. It falls linearly to zero.
    text_learning_rate : float, default 0.2
        eta for the words. The paper has one rate for all three levels.
    l2 : float, default 0.1
        lambda_U and lambda_V, which count once for each rating.
    bias_l2 : float, default 0.1
        The penalty on b_u and b_v, which also counts once for each rating.
    window : int, default 5
        c.
    negatives : int, default 5
        How many negatives are drawn for each word, user and item.
    sampling : {"negative", "nce"}, default "negative"
        The paper cites both. "negative" is that of Mikolov et al. "nce" is that of Mnih and Teh,
        who take the softmax's normaliser to be 1.
    subsample : float or None, default None
        None trains on every word, as Eq. 9 does.
    vocabulary_size : int, default 20000
        How many of the most frequent training words are modelled.
    min_count : int, default 1
        How often a word must occur to be modelled.
    variant : {"full", "random_d", "random_w", "lda", "equivalence"}, default "full"
        The full model, or one of the paper's ablations.
    epochs : int, default 10
        The passes over the training rows.
    patience : int or None, default None
        As in `CMLE`. None runs every epoch, since the error is lowest once the rate has fallen.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        The threads for counting words, for lists and for folding in.
    random_state : int or None, default 0
        The seed.
    """

    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "alpha": (0.02, 0.6),
        "learning_rate": (0.02, 0.3),
    }
    _trainer_class = InstanceTrainer

    text_learning_rate: float = 0.2
    subsample: float | None = None

    def _noise_of(self, counts: Int64s) -> AliasTable:
        is_nce = self.sampling == "nce"
        return noise_table(counts, negatives=self.negatives, nce=is_nce, self_normalised=True)

    def _standardised(self, weights: Any, stars: Stars) -> Any:
        standardised = super()._standardised(weights, stars)
        return dataclasses.replace(standardised, factor_unit=math.sqrt(stars.deviation))

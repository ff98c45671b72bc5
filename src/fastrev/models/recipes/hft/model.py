"""HFT as McAuley's program trains it, at each paper's settings."""

import dataclasses
import math
from typing import ClassVar

from fastrev._kernels.common.arrays import MAX_WIDTH, padded
from fastrev._utils.settings import FloatRange, IntRange, Rules
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.recipes import PaperRecipe
from fastrev.core.tasks import RatingPrediction
from fastrev.core.training import Size, Trainer, Training
from fastrev.models.hft.model import HFT
from fastrev.models.recipes.hft.plain_lbfgs import N_VECTORS
from fastrev.models.recipes.hft.weights import ShiftedTopicFactors


@dataclasses.dataclass(kw_only=True, eq=False)
class McAuleyHFT(HFT):
    """What the two recipes share. `SachdevaHFT` describes it."""

    overfits = True
    _keeps_ratings = False  # `update` would solve for the biases, which the program stops short of
    # The loss never rises. But alpha starts at zero, so early rounds can be worse than the mean.
    _task = RatingPrediction(largest_sound_error=math.inf)
    _weights_class = ShiftedTopicFactors

    l2: float = 0.0
    bias_l2: float = 0.0
    clip: bool = False

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH - 1),
        # Only the words move the factors away from zero.
        "text_weight": FloatRange(high=1e6, zero=False),
        "l2": FloatRange(high=1e9),
        "bias_l2": FloatRange(high=1e9),
    }

    def _bytes_needed(self, size: Size) -> float:
        """L-BFGS's vectors, the weights with their best copy, and the tables of the sampler."""
        n_words = min(self.vocabulary_size, size.tokens)
        n_parameters = (self.n_factors + 1) * size.ids + self.n_factors * n_words
        n_in_tables = 6 * padded(self.n_factors + 1) * (size.ids + n_words)
        return 4 * (N_VECTORS * n_parameters + n_in_tables) + 24 * size.rows + 3 * size.tokens

    def _trainer(self, training: Training) -> Trainer[ShiftedTopicFactors]:
        # Imported here, so that `import fastrev` does not load a kernel that few programs use.
        from fastrev.models.recipes.hft.trainer import McAuleyTrainer

        return McAuleyTrainer(
            training,
            document_side=self._document_side,
            n_topics=self.n_factors,
            text_weight=self.text_weight,
            l2=self.l2,
            bias_l2=self.bias_l2,
            vocabulary_size=self.vocabulary_size,
            lbfgs_iterations=self.lbfgs_iterations,
        )


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaHFT(PaperRecipe, McAuleyHFT, HFT, paper="sachdeva2020"):
    """HFT as McAuley's C++ program trains it, at the settings of Sachdeva & McAuley's code.

    It minimises the paper's objective, which `HFT` states, on ratings in stars. Everything starts
    at zero, alpha too, except kappa at 1. A round draws every word's topic, and then runs a fresh
    L-BFGS with no preconditioner on alpha, kappa, the biases, the factors and the topics' word
    weights together. With no penalties, what limits overfitting is how little L-BFGS gets done,
    and the choice of the round. Without validation rows, a tenth of the training rows chooses it.
    On small sets the first round is often the best, and the seed moves its error by a few percent.

    An unknown id adds nothing to `mean_`, which is the learned alpha and not the mean rating.
    `fold_in` gives new ids a ridge penalty of 5, and there is no `update`.

    Parameters
    ----------
    n_factors : int, default 10
        K, the number of factors and of topics. A single factor stays at zero, as in the program.
    text_weight : float, default 0.1
        mu, which the program calls lambda. It must be above 0.
    topics : {"item", "user"}, default "item"
        Whose reviews form the documents. The program has only the items'.
    l2 : float, default 0.0
        The penalty on the factors, counted once for each id.
    bias_l2 : float, default 0.0
        The penalty on the biases. The program has none.
    vocabulary_size : int, default 5000
        How many of the most frequent training words are modelled.
    lbfgs_iterations : int, default 20
        The most steps of L-BFGS in a round.
    epochs : int, default 20
        The most rounds.
    patience : int or None, default 20
        As in `HFT`. The default lets every round run. None also holds out no training rows.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.
    """

    search_space: ClassVar[SearchSpace] = {**WIDTHS, "text_weight": (0.01, 10), "l2": (0.01, 100)}

    n_factors: int = 10
    text_weight: float = 0.1
    patience: int | None = 20


@dataclasses.dataclass(kw_only=True, eq=False)
class ZhangHFT(PaperRecipe, McAuleyHFT, HFT, paper="zhang2016"):
    """HFT as McAuley's C++ program trains it, at the settings of Zhang's published baselines.

    The algorithm is that of `HFT.from_paper("sachdeva2020")`, whose help describes it. The paper
    fixes K and the penalty, so a search tries only the weight of the text.

    Parameters
    ----------
    n_factors : int, default 40
        K, the number of factors and of topics.
    text_weight : float, default 1.0
        mu, which the program calls lambda. It must be above 0.
    topics : {"item", "user"}, default "item"
        Whose reviews form the documents. The program has only the items'.
    l2 : float, default 0.1
        The penalty on the factors, counted once for each id.
    bias_l2 : float, default 0.0
        The penalty on the biases. The program has none.
    vocabulary_size : int, default 5000
        How many of the most frequent training words are modelled.
    lbfgs_iterations : int, default 50
        The most steps of L-BFGS in a round.
    epochs : int, default 50
        The most rounds.
    patience : int or None, default 50
        As in `HFT`. The default lets every round run. None also holds out no training rows.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.
    """

    search_space: ClassVar[SearchSpace] = {"text_weight": (0.01, 10)}

    n_factors: int = 40
    text_weight: float = 1.0
    l2: float = 0.1
    lbfgs_iterations: int = 50
    epochs: int = 50
    patience: int | None = 50

"""JMARS as the code of Zhang et al.'s first author trains it."""

import dataclasses
import math
from typing import Any, ClassVar

from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.recipes import PaperRecipe
from fastrev.core.training import SIDES
from fastrev.models.jmars.model import JMARS
from fastrev.models.jmars.weights import AspectWeights
from fastrev.models.recipes.stars import Stars
from fastrev.models.recipes.zhang.in_stars import TrainedInStars, standardised_penalties
from fastrev.models.recipes.zhang.jmars_trainer import RandomStartTrainer


@dataclasses.dataclass(kw_only=True, eq=False)
class ZhangJMARS(PaperRecipe, TrainedInStars, JMARS, paper="zhang2016"):
    """JMARS with the constants of the code of Zhang et al.'s first author.

    Ratings are in stars, and a sentiment word about a rating r is positive with the chance
    sigmoid(r - 3). The states, factors, logits and diagonal matrices M_a start at random. The loss
    is that code's, divided by its weight of 5 on the ratings:

        sum (r - r_hat)^2 - mu * sum over words of log p(z, s)
            + lambda * (sum |gamma|^2 + sum |t|^2 + sum |M_a|^2) + lambda_bias * sum beta^2

    The global bias is learned, and what it has beyond `mean_` is added to `user_biases_`. Only
    stopping keeps these small penalties from overfitting, so without validation rows a tenth of
    the training rows choose the round, and are then folded in. See `JMARS` for the rest.

    Parameters
    ----------
    n_factors : int, default 40
        K.
    n_aspects : int, default 5
        A.
    text_weight : float, default 0.2
        mu, however long the reviews are.
    sentiment_words : collection or None, default None
        Words, or a tagger's (word, tag) pairs as the paper uses. With None no word is favoured.
    l2 : float, default 0.01
        lambda, which is 0.1 in that code's units.
    bias_l2 : float, default 0.01
        lambda_bias, likewise.
    vocabulary_size : int, default 8000
        How many of the most frequent training words are modelled.
    lbfgs_iterations : int, default 10
        The most steps of L-BFGS in a round.
    epochs : int, default 500
        The most rounds of sampling and L-BFGS.
    patience : int or None, default 10
        Training stops after this many rounds without a better one.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed.
    """

    overfits = True
    l2_form = None
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "text_weight": (0.002, 0.2),
        "l2": (0.01, 30),
    }
    _trainer_class = RandomStartTrainer

    n_factors: int = 40
    lbfgs_iterations: int = 10
    text_weight: float = 0.2
    l2: float = 0.01
    bias_l2: float = 0.01
    epochs: int = 500
    clip: bool = False

    def _standardised(self, weights: Any, stars: Stars) -> AspectWeights:
        """The trainer makes new weights in each epoch, so these may be changed in place."""
        in_stars: AspectWeights = weights
        for side in SIDES:
            in_stars.factors(side)[:] /= math.sqrt(stars.deviation)
            in_stars.biases(side)[:] /= stars.deviation
        penalties = standardised_penalties(in_stars.penalties, stars)
        return dataclasses.replace(in_stars, penalties=penalties)

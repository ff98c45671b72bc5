"""The paper's PMF and ItemKNN."""

import dataclasses
from typing import ClassVar

from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.recipes import PaperRecipe
from fastrev.core.training import Training
from fastrev.models.item_knn import ItemKNN
from fastrev.models.pmf import PMF
from fastrev.models.recipes.zhang.in_stars import TrainedInStars
from fastrev.models.recipes.zhang.sgd import PlainSGD


@dataclasses.dataclass(kw_only=True, eq=False)
class ZhangPMF(PaperRecipe, TrainedInStars, PMF, paper="zhang2016"):
    """PMF with the settings that Zhang et al.'s first author gives to LIBMF.

    Plain stochastic gradient descent, on one thread, learns from ratings in stars. Factors start
    between 0 and 0.1, so the first predictions are near zero. Without validation rows, a tenth of
    the training rows choose the epoch. See `PMF` for the rest.

    Parameters
    ----------
    n_factors : int, default 40
        D.
    learning_rate : float, default 0.01
        The rate, which is constant.
    l2 : float, default 0.1
        The penalty on the factors, which counts once for each rating.
    epochs : int, default 400
        The most passes over the training rows.
    patience : int or None, default 50
        Training stops after this many epochs without a better one.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        The threads for lists, folding in and updating.
    random_state : int or None, default 0
        The seed.
    """

    overfits = True
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "learning_rate": (0.001, 0.02),
        "l2": (0.01, 0.3),
    }

    epochs: int = 400
    patience: int | None = 50
    clip: bool = False

    def _trainer(self, training: Training) -> PlainSGD:
        return PlainSGD(
            training,
            n_factors=self.n_factors,
            learning_rate=self.learning_rate,
            l2=self.l2,
            bias_l2=None,
        )


@dataclasses.dataclass(kw_only=True, eq=False)
class ZhangItemKNN(PaperRecipe, ItemKNN, paper="zhang2016"):
    """`ItemKNN`, whose formulas are those that Zhang et al. cite, with LibRec's settings.

    Neither the paper nor its first author's code gives any.

    Parameters
    ----------
    n_neighbors : int, default 50
        k, the most items that a prediction averages over.
    shrinkage : float, default 10.0
        h, which discounts a similarity that rests on few users.
    epochs : int, default 20
        Has no effect, since the model is fitted in one pass.
    patience : int or None, default 10
        Has no effect either.
    clip : bool, default False
        Changes nothing, since an average of ratings is within their range.
    n_threads : int or None, default None
        None uses every available core.
    random_state : int or None, default 0
        Has no effect, since nothing is drawn at random.
    """

    n_neighbors: int = 50
    shrinkage: float = 10.0
    clip: bool = False

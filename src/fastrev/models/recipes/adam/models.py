"""The settings of Sachdeva & McAuley's Bias and MF."""

import dataclasses
from typing import ClassVar

from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.recipes import PaperRecipe
from fastrev.core.training import Size, Trainer, Training
from fastrev.data.reviews import Reviews
from fastrev.errors import SettingError
from fastrev.models.baselines import Bias
from fastrev.models.factorization.factor_model import FactorModel
from fastrev.models.factorization.factors import Factors
from fastrev.models.mf import MF
from fastrev.models.recipes.adam.trainer import AdamTrainer
from fastrev.models.recipes.shifted import ShiftedFactors
from fastrev.models.recipes.stars import JudgedInStars

_WEIGHT_DECAYS: SearchSpace = {"l2": (1e-7, 1e-4)}


@dataclasses.dataclass(kw_only=True, eq=False)
class _AdamModel(FactorModel):
    """What the two recipes share."""

    overfits = True
    divergence_remedy = "Lower learning_rate."
    _task = JudgedInStars()
    # `update` solves for ridge biases, which would leave nothing of this recipe.
    _keeps_ratings = False
    _other_penalties: ClassVar[tuple[str, ...]]

    _setting_rules: ClassVar[Rules] = {"batch_size": IntRange(1)}

    def check(self, train: Reviews) -> None:
        """Raise the error that `fit` would, if a setting is bad or these rows do not suit.

        Parameters
        ----------
        train : Reviews
            The rows that the model is to be fitted on.
        """
        super().check(train)
        for name in self._other_penalties:
            if getattr(self, name) is not None:
                raise SettingError(
                    f"{type(self).__name__}: {name} must be None, not {getattr(self, name)!r}. "
                    "This recipe has one weight decay for all its weights, so set l2."
                )

    def _bytes_needed(self, size: Size) -> float:
        """Beside the model's own tables: Adam's four, and the sorting of the legs."""
        width = 1 + getattr(self, "n_factors", 0)
        return super()._bytes_needed(size) + size.ids * (16 * width + 60) + size.rows * 130

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> Factors:
        return ShiftedFactors.extending(super()._restore(stored, sizes))


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaBias(PaperRecipe, _AdamModel, Bias, paper="sachdeva2020"):
    """`Bias` as Sachdeva & McAuley's code, reviews4rec, trains it.

    Adam minimises each batch's mean squared error, in stars. alpha is learned from a start at 4,
    and the biases start at 0.1. Every epoch takes the same batches in the same order.

    Adam is dense, and its weight decay is a part of the gradient. Every bias therefore moves at
    every step, and one that no batch uses for some thousands of steps falls to zero. An unknown id
    gets the bias that weight decay alone leaves of 0.1.

    Without validation rows, the epoch is chosen on a tenth of the training rows, whose new ids are
    then folded in. The model has no `update`.

    Parameters
    ----------
    l2 : float, default 1e-6
        The weight decay, on alpha too. The paper chose it from 1e-4, 1e-5, 1e-6 and 1e-7.
    user_l2, item_l2 : None, default None
        The recipe has no use for these, and refuses a number.
    solver : {"adam"}, default "adam"
        The recipe has no other.
    learning_rate : float, default 0.002
        Adam's rate, which stays the same throughout.
    batch_size : int, default 128
        The number of rows in a step.
    epochs : int, default 200
        The most passes over the training rows. The paper names no number.
    patience : int or None, default 5
        Training stops after this many epochs without a better one. None runs every epoch.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    mean_ : float
        The prediction for an unknown user and an unknown item.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        Each id's bias less that of an unknown id.

    References
    ----------
    Sachdeva and McAuley, "How Useful are Reviews for Recommendation? A Critical Review and
    Potential Improvements", SIGIR 2020. In reviews4rec this is `bias_only`.
    """

    search_space: ClassVar[SearchSpace] = _WEIGHT_DECAYS
    l2_form = "weight decay"  # type: ignore[assignment]
    _other_penalties = "user_l2", "item_l2"

    l2: float = 1e-6
    solver: str = "adam"
    learning_rate: float = 0.002
    batch_size: int = 128
    epochs: int = 200
    patience: int | None = 5
    clip: bool = False

    _setting_rules: ClassVar[Rules] = {"solver": OneOf("adam")}

    def _trainer(self, training: Training) -> Trainer[Factors]:
        return AdamTrainer(
            training,
            n_factors=0,
            dropout=0.0,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            l2=self.l2,
        )


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaMF(PaperRecipe, _AdamModel, MF, paper="sachdeva2020"):
    """`MF` as Sachdeva & McAuley's code, reviews4rec, trains it.

    It is trained as `Bias.from_paper()` is, by dense Adam with one weight decay on everything. The
    factors start Xavier-uniform, and dropout acts on the user's and the item's separately. An
    unknown id has no factors.

    Parameters
    ----------
    n_factors : int, default 10
        K. The paper chose it from 1, 4, 8, 25 and 50.
    dropout : float, default 0.6
        The chance that training hides a factor. The paper chose it from 0.2, 0.4, 0.6 and 0.8.
    l2 : float, default 1e-6
        The weight decay, on every weight. The paper chose it from 1e-4, 1e-5, 1e-6 and 1e-7.
    bias_l2 : None, default None
        The recipe has no use for this, and refuses a number.
    learning_rate : float, default 0.002
        Adam's rate, which stays the same throughout.
    batch_size : int, default 128
        The number of rows in a step.
    epochs : int, default 200
        The most passes over the training rows. The paper names no number.
    patience : int or None, default 20
        Training stops after this many epochs without a better one. None runs every epoch.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    mean_ : float
        The prediction for an unknown user and an unknown item.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        Each id's bias less that of an unknown id.
    user_factors_, item_factors_ : ndarray of shape (n_users, K) and (n_items, K)
        gamma_u and gamma_i.

    References
    ----------
    Sachdeva and McAuley, "How Useful are Reviews for Recommendation? A Critical Review and
    Potential Improvements", SIGIR 2020. In reviews4rec this is `MF_dot`.
    """

    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        **_WEIGHT_DECAYS,
        "dropout": [0.2, 0.4, 0.6, 0.8],
    }
    l2_form = "weight decay"
    _other_penalties = ("bias_l2",)

    n_factors: int = 10
    dropout: float = 0.6
    l2: float = 1e-6
    learning_rate: float = 0.002
    batch_size: int = 128
    epochs: int = 200
    patience: int | None = 20
    clip: bool = False

    _setting_rules: ClassVar[Rules] = {"dropout": FloatRange(high=1)}

    def _trainer(self, training: Training) -> Trainer[Factors]:
        return AdamTrainer(
            training,
            n_factors=self.n_factors,
            dropout=self.dropout,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            l2=self.l2,
        )

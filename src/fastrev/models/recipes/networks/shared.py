"""What the recipes of the neural models share, which is reviews4rec's way of training."""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from fastrev.core.model import SearchSpace
from fastrev.core.tasks import Task
from fastrev.core.training import Training
from fastrev.models.neural.engine.text_options import TextOptions
from fastrev.models.neural.text_models import ConvolutionalModel, TextModel
from fastrev.models.neural.torch_model import FROM_ANY_WEIGHTS, TorchModel
from fastrev.models.recipes.stars import Stars

if TYPE_CHECKING:
    from fastrev.models.neural.engine.trainer import NeuralTrainer


@dataclasses.dataclass(kw_only=True, eq=False)
class NetworkRecipe(TorchModel):
    """A network that is trained in stars, from Xavier's weights, by dense Adam."""

    search_space: ClassVar[SearchSpace] = {
        "n_factors": [1, 4, 8, 25, 50],
        "l2": [1e-7, 1e-6, 1e-5, 1e-4],
        "dropout": [0.2, 0.4, 0.6, 0.8],
    }
    overfits = True  # the paper always keeps the best epoch
    _task: ClassVar[Task] = FROM_ANY_WEIGHTS
    _learns_mu: ClassVar[bool] = True

    epochs: int = 40
    patience: int | None = 3
    dropout: float = 0.6
    clip: bool = False

    def before_training(self, module: Any, training: Training) -> None:
        """Draw the weights as reviews4rec does.

        Parameters
        ----------
        module : nn.Module
            The network, newly built.
        training : Training
            The training rows.
        """
        from fastrev.models.neural.reviews4rec.starting_weights import draw_weights

        draw_weights(module)

    def _trainer_class(self, training: Training) -> Callable[..., "NeuralTrainer"]:
        from fastrev.models.neural.reviews4rec.trainer import StarTrainer

        stars = Stars.of(training)
        return functools.partial(
            StarTrainer,
            stars=stars.ratings,
            mean=stars.mean,
            deviation=stars.deviation,
            learns_mu=self._learns_mu,
        )


@dataclasses.dataclass(kw_only=True, eq=False)
class TextRecipe(NetworkRecipe, TextModel):
    """Such a network that reads text. It hides no ids, and its word vectors are left as made."""

    hide_ids: float = 0.0

    def text_options(self) -> TextOptions:
        """How the text is to be prepared, according to the settings."""
        return super().text_options()._replace(plain_vectors=True)


@dataclasses.dataclass(kw_only=True, eq=False)
class ConvolutionalRecipe(TextRecipe, ConvolutionalModel):
    """Such a network whose `TextCNN` has no standardiser."""

    standardize: bool = False

"""The settings that fastrev's own text networks share. Each model's docstring explains them."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any, ClassVar

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.settings import Flag, FloatRange, IntRange, Rules, Text
from fastrev.core.model_file import NEEDS_FORMAT, ArrayReader
from fastrev.core.tasks import Task
from fastrev.models.neural.engine.text_options import Limits, TextLimits, TextOptions
from fastrev.models.neural.torch_model import FROM_SMALL_WEIGHTS, TorchModel

if TYPE_CHECKING:
    from torch import Tensor

    from fastrev.models.neural.engine.network import Network
    from fastrev.models.neural.engine.weights import NeuralWeights

# Random vectors that will be trained start small, so that what is learned soon outweighs them.
_DEVIATION_BEFORE_TRAINING = 0.01


@dataclasses.dataclass(kw_only=True, eq=False)
class TextModel(TorchModel):
    """A model that reads words, also those of a pair's known side if the other id is unknown."""

    needs_text = True
    _task: ClassVar[Task] = FROM_SMALL_WEIGHTS

    vocabulary_size: int = 50_000
    word_vectors: str | os.PathLike[str] = "word2vec"
    word_vector_size: int = 64
    train_word_vectors: bool = False
    hide_ids: float = 0.1

    _setting_rules: ClassVar[Rules] = {
        "vocabulary_size": IntRange(1),
        "word_vectors": Text(),
        "word_vector_size": IntRange(1, MAX_WIDTH),
        "train_word_vectors": Flag(),
        "hide_ids": FloatRange(high=1),
    }

    def settings(self) -> dict[str, Any]:
        """The settings by name, with a path as a string."""
        return super().settings() | {"word_vectors": os.fspath(self.word_vectors)}

    def text_options(self) -> TextOptions:
        """How the text is to be prepared, according to the settings."""
        return TextOptions(
            vocabulary_size=self.vocabulary_size,
            word_vectors=self.word_vectors,
            word_vector_size=self.word_vector_size,
            random_deviation=_DEVIATION_BEFORE_TRAINING if self.train_word_vectors else None,
            limits=self._text_limits(),
        )

    def _text_limits(self) -> Limits:
        raise NotImplementedError

    def _network(
        self, sizes: tuple[int, int], module_sizes: tuple[int, int], word_vectors: "Tensor | None"
    ) -> "Network":
        network = super()._network(sizes, module_sizes, word_vectors)
        if network.as_built() is network:  # a subclass's plain module has no row for an unknown id
            network.reads_known_side = True
            network.hide_ids = self.hide_ids
        return network

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> "NeuralWeights":
        if NEEDS_FORMAT not in stored:
            self.hide_ids = 0.0  # such a fit hid none, and its file may not name the setting
        return super()._restore(stored, sizes)


@dataclasses.dataclass(kw_only=True, eq=False)
class ConvolutionalModel(TextModel):
    """A model that encodes text with a `TextCNN`."""

    n_filters: int = 100
    standardize: bool = True

    _setting_rules: ClassVar[Rules] = {
        "n_filters": IntRange(1, MAX_WIDTH),
        "standardize": Flag(),
    }


@dataclasses.dataclass(kw_only=True, eq=False)
class DocumentModel(ConvolutionalModel):
    """A model that reads each user's and each item's reviews as one document."""

    overfits = True
    _is_plus: ClassVar[bool] = False  # whether it is the "++" variant

    document_length: int = 1000

    _setting_rules: ClassVar[Rules] = {"document_length": IntRange(1, 100_000)}

    def _text_limits(self) -> TextLimits:
        return TextLimits(max_length=self.document_length)

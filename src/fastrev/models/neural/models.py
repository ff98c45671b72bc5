"""The seven neural models' settings. Each one's network is in the module that it names."""

import dataclasses
import importlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, cast

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.arrays import Int32s
from fastrev._utils.extras import import_extra
from fastrev._utils.settings import Flag, FloatRange, IntRange, Rules, Text
from fastrev.core import recommending
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.model import WIDTHS, Model, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.tasks import RatingPrediction
from fastrev.core.training import (
    ITEMS,
    Epochs,
    Size,
    Training,
)
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError

if TYPE_CHECKING:
    from fastrev.models.neural.network import Network
    from fastrev.models.neural.weights import NeuralWeights

_WIDTH = IntRange(1, MAX_WIDTH)
# Dropout can throw one prediction of a sound network this many deviations off. Among a few rows
# that alone would double an epoch's error, though the next epoch is back to normal.
_WILDEST_SOUND_MISS = 20


@dataclasses.dataclass(kw_only=True, eq=False)
class NeuralModel(Model):
    """`device` is "cpu", "cuda", "cuda:1", "mps", or "auto" for CUDA where there is one.

    Change it to predict elsewhere.
    """

    network_module: ClassVar[str]
    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "l2": (1e-7, 1e-3),
        "dropout": [0.1, 0.2, 0.4, 0.6, 0.8],
        "learning_rate": (5e-4, 5e-3),
    }
    l2_form = "weight decay"
    _task = RatingPrediction(largest_sound_error=_WILDEST_SOUND_MISS)

    epochs: int = 10
    patience: int | None = 3
    n_factors: int = 10
    learning_rate: float = 0.002
    l2: float = 1e-6
    dropout: float = 0.5
    batch_size: int = 128
    device: str = "cpu"

    _setting_rules: ClassVar[Rules] = {
        "epochs": IntRange(1),
        "patience": IntRange(1),
        "n_factors": _WIDTH,
        "learning_rate": FloatRange(zero=False, high=1e30),
        "l2": FloatRange(high=1e30),
        "dropout": FloatRange(high=1),
        "batch_size": IntRange(1),
        "device": Text(),
    }

    def __post_init__(self) -> None:
        import_extra("torch", "neural", type(self).__name__)

    def network_class(self) -> "type[Network]":
        module = importlib.import_module(f"{__package__}.{self.network_module}")
        return cast("type[Network]", module.NETWORK)

    def check(self, train: Reviews) -> None:
        from fastrev.models.neural.runtime import resolve_device

        super().check(train)
        resolve_device(self.device)

    def _bytes_needed(self, size: Size) -> float:
        """Id vectors with their moments and best copy, and each side's text."""
        return 32 * self.n_factors * size.ids + 100 * size.rows + 12 * size.tokens * self.needs_text

    def _train(self, training: Training) -> Epochs:
        from fastrev.models.neural.trainer import train

        return train(self, training)

    def _weights(self) -> "NeuralWeights":
        return cast("NeuralWeights", super()._weights()).on(self.device, self.n_threads)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> "NeuralWeights":
        from fastrev.models.neural.weights import NeuralWeights

        self.device = "cpu"  # this may be another machine
        return NeuralWeights.restored(self, stored, sizes)

    def _fold_in(self, new: FoldInData) -> "NeuralWeights":
        from fastrev.models.neural.folding import fold_in

        return fold_in(self._weights(), new)

    def _account(self, user: int, item: int) -> ScoreTerms:
        from fastrev.models.neural.explaining import account

        return account(self._weights(), self.fitted_, (user, item))

    def _item_similarity(self) -> Callable[[Int32s], Any]:
        weights = self._weights()
        vectors = weights.network.by_id(ITEMS, weights.shelves, weights.encoded()[ITEMS])
        return recommending.cosines(vectors[1:].cpu().numpy())


@dataclasses.dataclass(kw_only=True, eq=False)
class NeuMF(NeuralModel):
    """Biases, plus a product of id vectors and a perceptron over two more (He et al., 2017)."""

    network_module = "neumf"

    epochs: int = 5

    _setting_rules: ClassVar[Rules] = {
        "epochs": IntRange(1),
    }


@dataclasses.dataclass(kw_only=True, eq=False)
class TextModel(NeuralModel):
    """`word_vectors` is "word2vec" (trained on the training text), "random", or a file's path."""

    needs_text = True

    vocabulary_size: int = 50_000
    word_vectors: str | os.PathLike[str] = "word2vec"
    word_vector_size: int = 64
    train_word_vectors: bool = False

    _setting_rules: ClassVar[Rules] = {
        "vocabulary_size": IntRange(1),
        "word_vectors": Text(),
        "word_vector_size": _WIDTH,
        "train_word_vectors": Flag(),
    }

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"word_vectors": os.fspath(self.word_vectors)}

    def check(self, train: Reviews) -> None:
        super().check(train)
        if self.word_vectors == "word2vec":
            import_extra("gensim", "neural", "Training word vectors")
        elif self.word_vectors != "random" and not os.path.exists(self.word_vectors):
            raise DataError(
                f"word_vectors={os.fspath(self.word_vectors)!r} is not 'word2vec', 'random' or a "
                "readable file of vectors: there is no such file."
            )

    def prepare(self, train: Reviews) -> None:
        from fastrev.models.neural.word_vectors import word_vectors

        if self.random_state is not None:
            word_vectors(self, train, self.random_state)


@dataclasses.dataclass(kw_only=True, eq=False)
class ConvolutionalModel(TextModel):
    """`standardize=False` gives the papers' encoder, which learns several times more slowly."""

    n_filters: int = 100
    standardize: bool = True

    _setting_rules: ClassVar[Rules] = {
        "n_filters": _WIDTH,
        "standardize": Flag(),
    }


@dataclasses.dataclass(kw_only=True, eq=False)
class DeepCoNN(ConvolutionalModel):
    """A factorisation machine over CNN encodings of the user's and the item's reviews."""

    network_module = "deepconn"
    overfits = True

    document_length: int = 1000

    _setting_rules: ClassVar[Rules] = {
        "document_length": IntRange(1, 100_000),
    }


@dataclasses.dataclass(kw_only=True, eq=False)
class DeepCoNNPlus(DeepCoNN):
    """DeepCoNN's encoders under a perceptron, plus user and item biases."""

    overfits = False  # its biases hold it steady, so it gains more from having every row


@dataclasses.dataclass(kw_only=True, eq=False)
class TransNets(DeepCoNN):
    """Learns to imitate the encoding of the review that a pair would write, and rates that."""

    network_module = "transnets"

    dropout: float = 0.2

    _setting_rules: ClassVar[Rules] = {
        "dropout": FloatRange(high=1),
    }


@dataclasses.dataclass(kw_only=True, eq=False)
class TransNetsPlus(TransNets):
    """TransNets with user and item vectors beside the imitated review."""


@dataclasses.dataclass(kw_only=True, eq=False)
class NARRE(ConvolutionalModel):
    """Attention over CNN encodings of single reviews, plus id vectors and biases."""

    network_module = "narre"

    n_reviews: int = 10
    review_length: int = 100

    _setting_rules: ClassVar[Rules] = {
        "n_reviews": IntRange(1, 1000),
        "review_length": IntRange(1, 10_000),
    }


@dataclasses.dataclass(kw_only=True, eq=False)
class MPCN(TextModel):
    """Pointers pick one review from each side, and co-attention compares their words."""

    network_module = "mpcn"
    overfits = True

    epochs: int = 5
    n_factors: int = 50
    learning_rate: float = 0.001
    dropout: float = 0.2
    word_vectors: str | os.PathLike[str] = "random"
    word_vector_size: int = 50
    train_word_vectors: bool = True
    n_pointers: int = 1
    n_reviews: int = 20
    review_length: int = 30

    _setting_rules: ClassVar[Rules] = {
        "epochs": IntRange(1),
        "n_factors": _WIDTH,
        "learning_rate": FloatRange(zero=False, high=1e30),
        "dropout": FloatRange(high=1),
        "word_vectors": Text(),
        "word_vector_size": _WIDTH,
        "train_word_vectors": Flag(),
        "n_pointers": IntRange(1, 16),
        "n_reviews": IntRange(1, 1000),
        "review_length": IntRange(1, 10_000),
    }

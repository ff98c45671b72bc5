"""The seven neural models' settings. Each one's network is in the module that it names."""

import dataclasses
import importlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, cast

from fastrev._arrays import Int32s
from fastrev._extras import import_extra
from fastrev._kernels.arrays import MAX_WIDTH
from fastrev._settings import Flag, Real, Text, Whole
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.models import ranking
from fastrev.models.base import WIDTHS, Model, SearchSpace
from fastrev.models.explanation import Account
from fastrev.models.storage import Stored
from fastrev.models.training import (
    ITEMS,
    Epochs,
    Newcomers,
    Size,
    Training,
)

if TYPE_CHECKING:
    from fastrev.models.neural.network import Network
    from fastrev.models.neural.weights import NeuralWeights

_WIDTH = Whole(1, MAX_WIDTH)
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

    epochs: Annotated[int, Whole(1)] = 10
    patience: Annotated[int | None, Whole(1)] = 3
    n_factors: Annotated[int, _WIDTH] = 10
    learning_rate: Annotated[float, Real(zero=False, high=1e30)] = 0.002
    l2: Annotated[float, Real(high=1e30)] = 1e-6
    dropout: Annotated[float, Real(high=1)] = 0.5
    batch_size: Annotated[int, Whole(1)] = 128
    device: Annotated[str, Text()] = "cpu"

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

    def _diverged_error(self, n_rows: int) -> float:
        return super()._diverged_error(n_rows) + _WILDEST_SOUND_MISS**2 / n_rows

    def _train(self, training: Training) -> Epochs:
        from fastrev.models.neural.trainer import train

        return train(self, training)

    def _weights(self) -> "NeuralWeights":
        return cast("NeuralWeights", super()._weights()).on(self.device, self.n_threads)

    def _restore(self, stored: Stored, sizes: tuple[int, int]) -> "NeuralWeights":
        from fastrev.models.neural.weights import NeuralWeights

        self.device = "cpu"  # this may be another machine
        return NeuralWeights.restored(self, stored, sizes)

    def _fold_in(self, new: Newcomers) -> "NeuralWeights":
        from fastrev.models.neural.folding import fold_in

        return fold_in(self._weights(), new)

    def _account(self, user: int, item: int) -> Account:
        from fastrev.models.neural.explaining import account

        return account(self._weights(), self.fitted_, (user, item))

    def _item_similarity(self) -> Callable[[Int32s], Any]:
        weights = self._weights()
        vectors = weights.network.by_id(ITEMS, weights.shelves, weights.encoded()[ITEMS])
        return ranking.cosines(vectors[1:].cpu().numpy())


@dataclasses.dataclass(kw_only=True, eq=False)
class NeuMF(NeuralModel):
    """Biases, plus a product of id vectors and a perceptron over two more (He et al., 2017)."""

    network_module = "neumf"

    epochs: Annotated[int, Whole(1)] = 5


@dataclasses.dataclass(kw_only=True, eq=False)
class TextModel(NeuralModel):
    """`word_vectors` is "word2vec" (trained on the training text), "random", or a file's path."""

    needs_text = True

    vocabulary_size: Annotated[int, Whole(1)] = 50_000
    word_vectors: Annotated[str | os.PathLike[str], Text()] = "word2vec"
    word_vector_size: Annotated[int, _WIDTH] = 64
    train_word_vectors: Annotated[bool, Flag()] = False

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

    n_filters: Annotated[int, _WIDTH] = 100
    standardize: Annotated[bool, Flag()] = True


@dataclasses.dataclass(kw_only=True, eq=False)
class DeepCoNN(ConvolutionalModel):
    """A factorisation machine over CNN encodings of the user's and the item's reviews."""

    network_module = "deepconn"
    overfits = True

    document_length: Annotated[int, Whole(1, 100_000)] = 1000


@dataclasses.dataclass(kw_only=True, eq=False)
class DeepCoNNPlus(DeepCoNN):
    """DeepCoNN's encoders under a perceptron, plus user and item biases."""

    overfits = False  # its biases hold it steady, so it gains more from having every row


@dataclasses.dataclass(kw_only=True, eq=False)
class TransNets(DeepCoNN):
    """Learns to imitate the encoding of the review that a pair would write, and rates that."""

    network_module = "transnets"

    dropout: Annotated[float, Real(high=1)] = 0.2


@dataclasses.dataclass(kw_only=True, eq=False)
class TransNetsPlus(TransNets):
    """TransNets with user and item vectors beside the imitated review."""


@dataclasses.dataclass(kw_only=True, eq=False)
class NARRE(ConvolutionalModel):
    """Attention over CNN encodings of single reviews, plus id vectors and biases."""

    network_module = "narre"

    n_reviews: Annotated[int, Whole(1, 1000)] = 10
    review_length: Annotated[int, Whole(1, 10_000)] = 100


@dataclasses.dataclass(kw_only=True, eq=False)
class MPCN(TextModel):
    """Pointers pick one review from each side, and co-attention compares their words."""

    network_module = "mpcn"
    overfits = True

    epochs: Annotated[int, Whole(1)] = 5
    n_factors: Annotated[int, _WIDTH] = 50
    learning_rate: Annotated[float, Real(zero=False, high=1e30)] = 0.001
    dropout: Annotated[float, Real(high=1)] = 0.2
    word_vectors: Annotated[str | os.PathLike[str], Text()] = "random"
    word_vector_size: Annotated[int, _WIDTH] = 50
    train_word_vectors: Annotated[bool, Flag()] = True
    n_pointers: Annotated[int, Whole(1, 16)] = 1
    n_reviews: Annotated[int, Whole(1, 1000)] = 20
    review_length: Annotated[int, Whole(1, 10_000)] = 30

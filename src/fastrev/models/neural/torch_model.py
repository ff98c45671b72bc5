"""The base class of the PyTorch models, fastrev's own and a user's.

The engine is imported inside the methods, so that `import fastrev` does not import torch.
"""

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.arrays import Float32s, Float64s, Strings
from fastrev._utils.extras import import_extra
from fastrev._utils.settings import FloatRange, IntRange, Rules, Text
from fastrev.core import recommending
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model import WIDTHS, Model, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.tasks import RatingPrediction, Task
from fastrev.core.training import ITEMS, USERS, Size, Training
from fastrev.data.reviews import Reviews
from fastrev.errors import MissingMethodError
from fastrev.models.neural.engine import word_vectors as vector_sources
from fastrev.models.neural.engine.text_options import TextOptions

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fastrev.models.neural.engine.network import Network
    from fastrev.models.neural.engine.trainer import NeuralTrainer
    from fastrev.models.neural.engine.weights import NeuralWeights

FROM_SMALL_WEIGHTS = RatingPrediction(largest_sound_error=20)
"""The task of a network that starts near the mean rating, as all of fastrev's own do.

Dropout can throw one prediction of a sound network 20 deviations off. Among a few rows that alone
would double an epoch's error, though the next epoch is back to normal.
"""


class _FromAnyWeights(RatingPrediction):
    """PyTorch's default weights can start far worse than the mean rating, and still learn."""

    def has_diverged(self, training_loss: float, n_rows: int) -> bool:
        return not math.isfinite(training_loss)


@dataclasses.dataclass(kw_only=True, eq=False)
class TorchModel(Model):
    """The base class for a model that is a PyTorch module. It needs the extra `neural`.

    A subclass is a dataclass that writes `build_network`. fastrev supplies the batches, Adam on
    the squared error, early stopping, devices, recommending and, after `register`, loading.

    The module's `forward(users, items)` takes two integer tensors of shape (n,), and returns n
    scores. A score is a standardised rating, with mean 0 and deviation 1. If the class sets
    `needs_text = True`, it is `forward(users, items, user_texts, item_texts)`. Those are `Texts`:
    each id's training reviews, without the pair's own.

    The module is asked only about the users and items that it was trained on, so
    `nn.Embedding(n_users, k)` needs no spare row. A pair with any other id, unknown or folded in,
    gets the mean plus the biases that `Bias` would give it. `explain` shows the module's score as
    one term, and `similar_items` goes by shared raters.

    To go further, return a subclass of `fastrev.models.neural.engine.network.Network`, as
    fastrev's own models do. It encodes users and items separately, so it predicts much faster
    from text, reads the text of ids that are folded in, and can give evidence for a prediction.

    Parameters
    ----------
    n_factors : int, default 10
        The width of the latent vectors, for `build_network` to use.
    dropout : float, default 0.5
        The share of units to drop in training, for `build_network` to use.
    learning_rate : float, default 0.002
        Adam's step size.
    l2 : float, default 1e-06
        The weight decay: this times a weight is added to its gradient.
    batch_size : int, default 128
        The number of rows in a step. For a plain module, a last batch of one row joins the batch
        before it.
    device : str, default "cpu"
        "cpu", "cuda", "cuda:1", "mps", or "auto" for CUDA where there is one. Change it after a
        fit to predict elsewhere.
    epochs : int, default 10
        The most passes over the training rows.
    patience : int or None, default 3
        With validation rows, training stops after this many epochs without a better one.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        The threads of fastrev's own layers, where None is every available core. PyTorch itself
        gets one, so results are identical at any thread count.
    random_state : int or None, default 0
        The seed of the starting weights, the batches and dropout. None draws one for each fit.

    Attributes
    ----------
    network_ : nn.Module
        A copy of the trained module.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        The biases, if the model has any.
    user_encodings_, item_encodings_ : ndarray of shape (n_users, width) and (n_items, width)
        What a `Network` makes of each user and item.
    vocabulary_ : ndarray of shape (n_words,)
        The words, if the model reads text.
    word_vectors_ : ndarray of shape (n_words, depth)
        Their vectors.
    """

    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "l2": (1e-7, 1e-3),
        "dropout": [0.1, 0.2, 0.4, 0.6, 0.8],
        "learning_rate": (5e-4, 5e-3),
    }
    l2_form = "weight decay"
    _task: ClassVar[Task] = _FromAnyWeights()

    epochs: int = 10
    patience: int | None = 3
    n_factors: int = 10
    learning_rate: float = 0.002
    l2: float = 1e-6
    dropout: float = 0.5
    batch_size: int = 128
    device: str = "cpu"

    _setting_rules: ClassVar[Rules] = {
        "n_factors": IntRange(1, MAX_WIDTH),
        "learning_rate": FloatRange(zero=False, high=1e30),
        "l2": FloatRange(high=1e30),
        "dropout": FloatRange(high=1),
        "batch_size": IntRange(1),
        "device": Text(),
    }

    def __post_init__(self) -> None:
        import_extra("torch", "neural", type(self).__name__)

    # What a subclass writes.

    def build_network(
        self, n_users: int, n_items: int, word_vectors: "Tensor | None"
    ) -> "nn.Module":
        """Build the module, on the CPU and with new weights. Fitting and loading both call this.

        Parameters
        ----------
        n_users, n_items : int
            The numbers of users and of items. Ids are counted from 0.
        word_vectors : Tensor of shape (n_tokens, depth) or None
            A row for each token, if the class sets `needs_text`. Row 0 is for padding and row 1
            for any word outside the vocabulary, and both are zeros.

        Returns
        -------
        nn.Module
            The module. All of its `state_dict` is saved, and must be finite.
        """
        raise MissingMethodError(
            f"{type(self).__name__} cannot be fitted, because its class has no build_network "
            "method. Write one that returns an nn.Module."
        )

    def text_options(self) -> TextOptions:
        """Say how the text is to be prepared, if the class sets `needs_text`.

        Returns
        -------
        fastrev.models.neural.TextOptions
            By default: 50,000 words, word2vec vectors of length 64, and each id's reviews joined
            into one text of at most 1,000 tokens. With `limits.n_reviews`, a plain module gets
            that many texts in a row for each id.
        """
        return TextOptions()

    # What was learned.

    @property
    def network_(self) -> "nn.Module":
        """A copy of the module that `build_network` gave, trained and in evaluation mode."""
        return self._weights().copy().network.as_built()

    @property
    def user_biases_(self) -> Float64s:
        """Each user's bias b_u in the ratings' units, in the order of `user_ids_`."""
        return self._biases(USERS)

    @property
    def item_biases_(self) -> Float64s:
        """Each item's bias b_i in the ratings' units, in the order of `item_ids_`."""
        return self._biases(ITEMS)

    @property
    def user_encodings_(self) -> Float32s:
        """The vector that the network makes of each user, in the order of `user_ids_`."""
        return self._encodings(USERS)

    @property
    def item_encodings_(self) -> Float32s:
        """The vector that the network makes of each item, in the order of `item_ids_`."""
        return self._encodings(ITEMS)

    @property
    def vocabulary_(self) -> Strings:
        """The words that have vectors, with the most frequent first."""
        if not self.needs_text:
            raise self._lacks("vocabulary")
        return self._weights().vocabulary.copy()

    @property
    def word_vectors_(self) -> Float32s:
        """A row for each word of `vocabulary_`. A plain module's are those that it was given."""
        if not self.needs_text:
            raise self._lacks("word vectors")
        return np.array(self._weights().word_vectors())

    def _biases(self, side: int) -> Float64s:
        biases = self._weights().network.biases
        if biases is None:
            raise self._lacks("biases")
        return self.fitted_.scale.biases_in_ratings(biases.of_side(side).cpu().numpy())

    def _encodings(self, side: int) -> Float32s:
        encodings = np.array(self._weights().encodings_by_id(side), np.float32)
        if not encodings.size:
            raise self._lacks("separate encodings of users and items")
        return encodings

    def _lacks(self, what: str) -> AttributeError:
        return AttributeError(f"{type(self).__name__} has no {what}.")

    # What `Model` asks for.

    def check(self, train: Reviews) -> None:
        """Raise the error that `fit` would, also for a missing device or file of word vectors.

        Parameters
        ----------
        train : Reviews
            The rows that the model is to be fitted on.
        """
        from fastrev.models.neural.engine.runtime import resolve_device

        super().check(train)
        resolve_device(self.device)
        if self.needs_text:
            vector_sources.require_source(self.text_options())

    def prepare(self, train: Reviews) -> None:
        """Train the word vectors ahead of `fit`, for all the fits on these rows with this seed.

        Parameters
        ----------
        train : Reviews
            The rows that those fits will be given.
        """
        if self.needs_text and self.random_state is not None:
            vector_sources.word_vectors(train, self.text_options(), self.random_state)

    def _bytes_needed(self, size: Size) -> float:
        """Id vectors with their moments and best copy, and each side's text."""
        for_text = 12 * size.tokens if self.needs_text else 0
        return 32 * self.n_factors * size.ids + 100 * size.rows + for_text

    def _trainer(self, training: Training) -> "NeuralTrainer":
        from fastrev.models.neural.engine.trainer import NeuralTrainer

        return NeuralTrainer(
            training,
            build_network=functools.partial(self._network, training.sizes, training.sizes),
            text=self.text_options() if self.needs_text else None,
            learning_rate=self.learning_rate,
            l2=self.l2,
            batch_size=self.batch_size,
            device=self.device,
            n_threads=self.n_threads,
        )

    def _network(
        self, sizes: tuple[int, int], module_sizes: tuple[int, int], word_vectors: "Tensor | None"
    ) -> "Network":
        """What `build_network` gives for `module_sizes`, as a `Network` for all of `sizes`."""
        from fastrev.models.neural.engine.module_adapter import as_network

        module = self.build_network(*module_sizes, word_vectors)
        return as_network(module, module_sizes=module_sizes, sizes=sizes, word_vectors=word_vectors)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> "NeuralWeights":
        from fastrev.models.neural.engine.module_adapter import sizes_to_build
        from fastrev.models.neural.engine.weights import NeuralWeights

        self.device = "cpu"  # this may be another machine
        return NeuralWeights.restored(
            stored,
            sizes,
            build_network=functools.partial(self._network, sizes, sizes_to_build(stored, sizes)),
            limits=self.text_options().limits if self.needs_text else None,
        )

    def _weights(self) -> "NeuralWeights":
        weights = cast("NeuralWeights", super()._weights())
        weights.move_to(self.device)
        weights.n_threads = self.n_threads
        return weights

    def _fold_in(self, new: FoldInData) -> "NeuralWeights":
        from fastrev.models.neural.engine.fold_in import fold_in

        return fold_in(self._weights(), new)

    def _account(self, user: int, item: int) -> ScoreTerms:
        return self._weights().explain(user, item, self.fitted_)

    def _similar_items(self, request: ListRequest) -> TopLists:
        encodings = functools.partial(self._weights().encodings_by_id, ITEMS)
        if not request.fitted.cached("has encodings", lambda: encodings().size):
            return super()._similar_items(request)
        return recommending.similar_by_cosine(request, encodings)

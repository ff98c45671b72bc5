"""The base class of the PyTorch models, fastrev's own and a user's.

The engine is imported inside the methods, so that `import fastrev` does not import torch.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.arrays import Float32s, Float64s, Strings
from fastrev._utils.extras import import_extra
from fastrev._utils.settings import FloatRange, IntRange, Rules, Text, check_fields
from fastrev.core import recommending
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fitted import Epoch, Fitted
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model import WIDTHS, History, Model, SearchSpace
from fastrev.core.model_file import ArrayReader
from fastrev.core.tasks import HeldOut, RatingPrediction, RatingScale, Task
from fastrev.core.training import ITEMS, USERS, Size, Training
from fastrev.data.reviews import Reviews
from fastrev.errors import MissingMethodError, SettingError
from fastrev.models.neural.engine import word_vectors as vector_sources
from fastrev.models.neural.engine.review_vectors import LSA_WIDTH, bytes_for_vectors
from fastrev.models.neural.engine.text_options import TextOptions

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler

    from fastrev.models.neural.engine.graph import ReviewGraph
    from fastrev.models.neural.engine.network import Network, NetworkBuilder, TrainingBatch
    from fastrev.models.neural.engine.trainer import NeuralTrainer
    from fastrev.models.neural.engine.weights import NeuralWeights

FROM_SMALL_WEIGHTS = RatingPrediction(largest_sound_error=20)
"""The task of a network that starts near the mean rating, as all of fastrev's own do.

Dropout can throw one prediction of a sound network 20 deviations off. Among a few rows that alone
would double an epoch's error, though the next epoch is back to normal.
"""


_ERROR_OF_THE_MEAN = 1.0


class _FromAnyWeights(RatingPrediction):
    """PyTorch's default weights can start far worse than the mean rating, and still learn."""

    def has_diverged(self, training_loss: float, n_rows: int) -> bool:
        return not math.isfinite(training_loss)


FROM_ANY_WEIGHTS = _FromAnyWeights()
"""The task of any other network, which has diverged only once its error is not finite."""


@dataclasses.dataclass(frozen=True, eq=False)
class WatchedTraining(Training):
    """The training rows with the fit's history so far, which a schedule of rates may follow."""

    history: Sequence[Epoch]

    @classmethod
    def of(cls, training: Training, history: History, **more: Any) -> Self:
        """The same rows with this history, and with any fields of a subclass."""
        rows = {field.name: getattr(training, field.name) for field in dataclasses.fields(Training)}
        return cls(**rows, history=history.epochs, **more)


class _Replay(History):
    """An earlier run's history, so that a schedule lowers the rate where it did in that run."""

    def __init__(self, epochs: list[Epoch]) -> None:
        self.epochs = epochs

    def record(self, train_mse: float | None, validation_mse: float | None) -> None:
        pass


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

    A module that needs all the training rows, or a vector for each review, comes from
    `build_graph_network` instead. To train in another way, write `training_loss`,
    `build_optimizer`, `build_scheduler` or `before_training`.

    `build_network` may also return a `fastrev.neural.Network`, as fastrev's own
    text models do. It encodes users and items separately, so it predicts much faster from text,
    reads the text of ids that are folded in, and can give evidence for a prediction.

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
    batch_size : int or None, default 128
        The number of rows in a step, where None is all of them. For a plain module, a last batch
        of one row joins the batch before it.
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
    reads_vectors : bool
        Set by the class, together with `needs_text`: whether the graph that `build_graph_network`
        gets has a vector for each review. The reviews then need either vectors or text.
    refits : bool
        Set by the class, together with `overfits`: whether the model, once it has chosen the epoch
        on rows that it held out itself, trains again on all the rows up to that epoch. It keeps the
        first fit if the second is worse on its training rows than both that and the mean.
    max_gradient_norm : float or None
        Set by the class: the norm to which all of a step's gradients together are clipped.
    network_ : nn.Module
        A copy of the trained module.
    user_biases_, item_biases_ : ndarray of shape (n_users,) and (n_items,)
        The biases, if the model has any.
    user_encodings_, item_encodings_ : ndarray of shape (n_users, width) and (n_items, width)
        What a graph's module or a `Network` makes of each user and item.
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
    l2_form: ClassVar[Literal["per visit", "once", "weight decay"] | None] = "weight decay"
    reads_vectors: ClassVar[bool] = False
    refits: ClassVar[bool] = False
    max_gradient_norm: ClassVar[float | None] = None
    _task: ClassVar[Task] = FROM_ANY_WEIGHTS

    epochs: int = 10
    patience: int | None = 3
    n_factors: int = 10
    learning_rate: float = 0.002
    l2: float = 1e-6
    dropout: float = 0.5
    batch_size: int | None = 128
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

    def build_graph_network(self, graph: "ReviewGraph") -> "nn.Module":
        """Build a module that reads the whole training graph. Write it in place of `build_network`.

        The module has two methods. `encode(graph)` returns a tensor with a row for each user, and
        one with a row for each item. `rate(users, items)` takes n rows of each, and returns n
        scores. If the module sets `encodes_new_ids = True`, `fold_in` calls `encode` with a larger
        graph, whose new ids and edges come last. If it sets `reads_known_side = True`, a pair with
        one unknown id gets the other's bias, corrected by the vectors of that id's reviews.

        Parameters
        ----------
        graph : fastrev.neural.ReviewGraph
            The training rows, on the CPU. The model file holds them, and loading passes them again.

        Returns
        -------
        nn.Module
            The module, with new weights. All of its `state_dict` is saved, and must be finite.
        """
        raise self._missing_method("build_graph_network", "read the graph")

    def vector_width(self) -> int | None:
        """Say how the reviews' vectors are to be prepared, if the class sets `reads_vectors`.

        Returns
        -------
        int or None
            They are whitened by PCA to at most this many dimensions, by default 64, and scaled to
            a length of 1. None leaves given vectors as they are.
        """
        return LSA_WIDTH

    def before_training(self, module: "nn.Module", training: Training) -> None:
        """Set any weights or buffers that depend on the training rows. Loading does not call this.

        Parameters
        ----------
        module : nn.Module
            The module, newly built and on the CPU. Gradients are off.
        training : Training
            The training rows, with their ids and standardised ratings as arrays.
        """

    def training_loss(
        self, module: "nn.Module", batch: "TrainingBatch"
    ) -> tuple["Tensor", "Tensor"]:
        """Compute the loss of one step. By default it is the mean squared error.

        Parameters
        ----------
        module : nn.Module
            The module, in training mode.
        batch : fastrev.neural.TrainingBatch
            The step's rows.

        Returns
        -------
        loss : Tensor
            The number to descend.
        mse : Tensor
            The mean squared error of the scores against `batch.ratings`, for `history_`.
        """
        from fastrev.models.neural.engine.losses import usual_losses

        return usual_losses(module, batch)

    def build_optimizer(self, module: "nn.Module") -> "Optimizer":
        """Make the optimiser. By default it is Adam, with `learning_rate` and `l2`.

        Parameters
        ----------
        module : nn.Module
            The module, on its device.

        Returns
        -------
        torch.optim.Optimizer
            Its `step` is called after each batch, with no closure.
        """
        from torch.optim import Adam

        return Adam(module.parameters(), self.learning_rate, weight_decay=self.l2)

    def build_scheduler(self, optimizer: "Optimizer") -> "LRScheduler | None":
        """Make the schedule of the learning rate. By default there is none.

        Parameters
        ----------
        optimizer : torch.optim.Optimizer
            What `build_optimizer` gave.

        Returns
        -------
        torch.optim.lr_scheduler.LRScheduler or None
            Its `step` is called after each epoch. `ReduceLROnPlateau` is given the validation MSE
            or, without validation rows, the training MSE.
        """
        return None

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
        if self._token_options() is None:
            raise self._lacks("vocabulary")
        return self._weights().vocabulary.copy()

    @property
    def word_vectors_(self) -> Float32s:
        """A row for each word of `vocabulary_`. A plain module's are those that it was given."""
        if self._token_options() is None:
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

        if self.reads_vectors and isinstance(train, Reviews) and train.has_vectors:
            check_fields(self)
            self._require_usable(train, "training set")
        else:
            super().check(train)
        resolve_device(self.device)
        name = type(self).__name__
        if self.reads_vectors != (self.needs_text and self._writes("build_graph_network")):
            raise SettingError(
                f"To read the reviews' vectors, {name} must write build_graph_network, and set "
                "both needs_text and reads_vectors to True. For a graph without them, set neither."
            )
        norm = self.max_gradient_norm
        FloatRange(zero=False).check(f"{name}: max_gradient_norm", norm, optional=True)
        if self.reads_vectors:
            width = self.vector_width()
            IntRange(1, MAX_WIDTH).check(f"{name}: vector_width()", width, optional=True)
        if options := self._token_options():
            vector_sources.require_source(options)

    def prepare(self, train: Reviews) -> None:
        """Train the word vectors ahead of `fit`, for all the fits on these rows with this seed.

        Parameters
        ----------
        train : Reviews
            The rows that those fits will be given.
        """
        options = self._token_options()
        if options and self.random_state is not None:
            vector_sources.word_vectors(train, options, self.random_state, self.n_threads)

    def _writes(self, method: str) -> bool:
        """Whether the model's class has its own version of one of the methods above."""
        return getattr(type(self), method) is not getattr(TorchModel, method)

    def _has_fastrevs_network(self) -> bool:
        """Whether no method of a user's can have changed or frozen a layer, or changed the loss."""
        methods = self.build_network, self.before_training, self.training_loss, self.build_optimizer
        # A function that `exec` has made may have None for its module.
        return all(str(method.__module__).startswith("fastrev.") for method in methods)

    def _token_options(self) -> TextOptions | None:
        """How the text is prepared, if the network reads it as tokens."""
        return self.text_options() if self.needs_text and not self.reads_vectors else None

    def _bytes_needed(self, size: Size) -> float:
        """Id vectors with their moments and best copy, and each side's text."""
        for_text = 12 * size.tokens if self.needs_text else 0
        if self.reads_vectors:
            for_text = bytes_for_vectors(size, self.vector_width())
        return 32 * self.n_factors * size.ids + 100 * size.rows + for_text

    def _fit_rows(
        self,
        train: Reviews,
        validation: Reviews | None,
        *,
        given: Reviews,
        seed: int,
        history: History,
    ) -> Fitted:
        chosen = super()._fit_rows(train, validation, given=given, seed=seed, history=history)
        if train is given or not self.refits:
            return chosen
        shortened = self._snapshot().set_params(epochs=chosen.best_epoch)
        replay = _Replay(history.epochs)
        fitted = shortened._fit_rows(given, None, given=given, seed=seed, history=replay)
        # An outlier among the held-out rows can call for far more epochs than the rest did.
        if _training_error(fitted, given) > max(_training_error(chosen, train), _ERROR_OF_THE_MEAN):
            return chosen
        return dataclasses.replace(fitted, settings=chosen.settings)

    def _run_epochs(
        self, training: Training, scale: RatingScale, held_out: HeldOut | None, history: History
    ) -> Any:
        if not isinstance(training, WatchedTraining):
            training = WatchedTraining.of(training, history)
        return super()._run_epochs(training, scale, held_out, history)

    def _trainer(self, training: Training) -> "NeuralTrainer":
        from fastrev.models.neural.engine.stepping import StepOptions
        from fastrev.models.neural.fused.choice import fuse

        needs_torchs = self._writes("build_optimizer") or self._writes("build_scheduler")
        steps = StepOptions(
            learning_rate=self.learning_rate,
            l2=self.l2,
            max_gradient_norm=self.max_gradient_norm,
            build_optimizer=self.build_optimizer if needs_torchs else None,
            build_scheduler=self.build_scheduler,
        )
        return self._trainer_class(training)(
            training,
            build_network=self._builder_for_training(training),
            text=self._token_options(),
            before_training=self.before_training,
            training_loss=self.training_loss if self._writes("training_loss") else None,
            fuse=fuse if self._has_fastrevs_network() else None,
            steps=steps,
            history=training.history if isinstance(training, WatchedTraining) else (),
            batch_size=self.batch_size,
            device=self.device,
            n_threads=self.n_threads,
        )

    def _trainer_class(self, training: Training) -> Callable[..., "NeuralTrainer"]:
        """What makes the trainer from `NeuralTrainer`'s arguments. A recipe has its own."""
        from fastrev.models.neural.engine.trainer import NeuralTrainer

        return NeuralTrainer

    def _builder_for_training(self, training: Training) -> "NetworkBuilder":
        from fastrev.models.neural.engine.graph_adapter import GraphAdapter

        if not self._writes("build_graph_network"):
            return functools.partial(self._network, training.sizes, training.sizes)
        return lambda _: GraphAdapter.for_training(
            self.build_graph_network,
            training,
            reads_vectors=self.reads_vectors,
            width=self.vector_width(),
        )

    def _builder_for_loading(self, stored: ArrayReader, sizes: tuple[int, int]) -> "NetworkBuilder":
        from fastrev.models.neural.engine.graph_adapter import GraphAdapter
        from fastrev.models.neural.engine.module_adapter import sizes_to_build

        module_sizes = sizes_to_build(stored, sizes)
        if not self._writes("build_graph_network"):
            return functools.partial(self._network, sizes, module_sizes)
        return lambda _: GraphAdapter.for_loading(
            self.build_graph_network,
            stored,
            reads_vectors=self.reads_vectors,
            module_sizes=module_sizes,
            sizes=sizes,
        )

    def _network(
        self, sizes: tuple[int, int], module_sizes: tuple[int, int], word_vectors: "Tensor | None"
    ) -> "Network":
        """What `build_network` gives for `module_sizes`, as a `Network` for all of `sizes`."""
        from fastrev.models.neural.engine.module_adapter import as_network

        module = self.build_network(*module_sizes, word_vectors)
        return as_network(module, module_sizes=module_sizes, sizes=sizes, word_vectors=word_vectors)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> "NeuralWeights":
        from fastrev.models.neural.engine.weights import NeuralWeights

        self.device = "cpu"  # this may be another machine
        options = self._token_options()
        return NeuralWeights.restored(
            stored,
            sizes,
            build_network=self._builder_for_loading(stored, sizes),
            limits=options.limits if options else None,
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


def _training_error(fitted: Fitted, rows: Reviews) -> float:
    """The MSE of a fit's scores on the rows that it was trained on."""
    errors = fitted.weights.score(*fitted.rated) - fitted.scale.standardise(rows.ratings)
    return float(np.mean(errors**2))

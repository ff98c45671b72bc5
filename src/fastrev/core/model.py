"""The base class of every model, and its `fit`."""

import dataclasses
import functools
import operator
import secrets
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self, cast

import numpy as np

from fastrev._utils.arrays import Float32s
from fastrev._utils.memory import require_memory
from fastrev._utils.settings import SEED, IntRange, Rules, check_fields
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Epoch, Fitted
from fastrev.core.predictor import Predictor
from fastrev.core.recipes import recipe_class
from fastrev.core.tasks import HeldOut, RatingPrediction, RatingScale, Task
from fastrev.core.training import Epochs, Size, Trainer, Training, Weights
from fastrev.data.frames import reviews_from
from fastrev.data.ids import IdIndex
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, FastrevWarning

SearchSpace = Mapping[str, tuple[float, float] | list[Any]]
"""What tuning may try for each setting: a pair is a range on a log scale, and a list a choice."""
WIDTHS: SearchSpace = {"n_factors": [4, 8, 16, 25, 50]}
"""The part of a search space that the models with latent factors share."""

_BYTES_PER_ROW = 40
# What a model that overfits holds out of its training rows, if it is given no validation rows.
_SHARE_HELD_OUT = 0.1
_MOST_HELD_OUT = 10_000
_FEWEST_HELD_OUT = 10
# Fewer rows than this are numbered before another thread has started.
_FEWEST_FOR_THREADS = 60_000


class History:
    """Records the epochs of one fit, and reports each to the user's callback."""

    def __init__(self, on_epoch: Callable[[Epoch], object] | None) -> None:
        self.epochs: list[Epoch] = []
        self._on_epoch = on_epoch
        self._started = time.perf_counter()

    def record(self, train_mse: float | None, validation_mse: float | None) -> None:
        """Add the next epoch."""
        seconds = time.perf_counter() - self._started
        epoch = Epoch(len(self.epochs) + 1, train_mse, validation_mse, seconds)
        self.epochs.append(epoch)
        if self._on_epoch:
            self._on_epoch(epoch)


class _Kept(NamedTuple):
    """The weights that a fit keeps, and the epoch that gave them."""

    weights: Weights
    epoch: int


@dataclasses.dataclass(kw_only=True, eq=False)
class Model(Predictor):
    """The base class of every model. It holds all the methods that the models share.

    A subclass is a dataclass whose fields are its settings. It writes `_train`, which yields the
    training error and the weights after each epoch. The base class numbers the ids, standardises
    the ratings, chooses the epoch and watches for divergence.

    Parameters
    ----------
    epochs : int, default 20
        The most passes over the training rows.
    patience : int or None, default 10
        With validation rows, training stops after this many epochs without a better one. None
        runs every epoch.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    predicts_ratings : bool
        Set by the class: False for a top-N model, whose scores only order the items. Such a model
        also takes rows without ratings.
    needs_text : bool
        Set by the class: whether the model can be fitted only on reviews with text.
    iterative : bool
        Set by the class: whether the model learns over epochs, and not in one pass.
    overfits : bool
        Set by the class: whether late epochs can be so much worse that the model holds out rows
        of its own to choose the epoch, if it is given no validation rows.
    search_space : dict
        Set by the class: what tuning may try for each setting. A pair is a range on a log scale,
        and a list is a choice.
    l2_form : {"per visit", "once", "weight decay"} or None
        Set by the class: how `l2` enters the loss. Tuning rescales a paper's weight decay by it.
        With None, a grid over `search_space` takes the place of the paper's.
    divergence_remedy : str
        Set by the class: the advice that a `DivergenceError` gives.
    """

    needs_text: ClassVar[bool] = False
    iterative: ClassVar[bool] = True
    overfits: ClassVar[bool] = False
    search_space: ClassVar[SearchSpace] = {}
    l2_form: ClassVar[Literal["per visit", "once", "weight decay"] | None] = "per visit"
    _task: ClassVar[Task] = RatingPrediction()

    epochs: int = 20
    patience: int | None = 10
    random_state: int | None = 0

    _setting_rules: ClassVar[Rules] = {
        "epochs": IntRange(1),
        "patience": IntRange(1),
        "random_state": SEED,
    }

    @classmethod
    def from_paper(cls, paper: str | None = None, **settings: Any) -> Self:
        """The model as a paper and that paper's code train it, with none of fastrev's changes.

        That covers the optimiser, the initial values, the penalties, the limits on the text and
        the word vectors. It is for reproducing a paper, and usually predicts less well than the
        defaults. `help` on the result describes its recipe and its settings. A model that neither
        paper trains, such as Blend, comes back with its own defaults.

        Parameters
        ----------
        paper : {"sachdeva2020", "zhang2016"}, optional
            Whose recipe to follow. Only MF and HFT are in both, and they follow the first by
            default.
        **settings
            Values in place of the paper's.

        Returns
        -------
        Model
            An unfitted model of a subclass of this one.

        Raises
        ------
        SettingError
            If the model is only in the other paper.
        """
        return cast(Self, recipe_class(cls, paper)(**settings))

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        validation: Reviews | None = None,
        on_epoch: Callable[[Epoch], object] | None = None,
    ) -> Self:
        """Train from scratch. A fit that fails or is interrupted leaves the model as it was.

        Parameters
        ----------
        X : Reviews, data frame or array
            The training rows. With `y`, it has the columns user, item and any text, as in
            scikit-learn, and Blend also reads any times. A top-N model also takes a frame without
            `y`.
        y : array of shape (n_rows,) or None, default None
            The ratings, if `X` is not `Reviews`.
        validation : Reviews or None, default None
            Rows that choose the epoch: the one that predicts them best is kept, and training
            stops after `patience` epochs without a better one. Without them the last epoch is
            kept, except by DeepCoNN, TransNets(++), MPCN and most recipes of `from_paper`. Unless
            `patience` is None, those choose the epoch on a tenth of the training rows, and then
            fold that tenth in. RGCL does so too, but then trains again on all the rows. A top-N
            model has no epoch to choose, and does not read them.
        on_epoch : callable or None, default None
            Called after each epoch with its line of `history_`.

        Returns
        -------
        Model
            This model.

        Raises
        ------
        SettingError
            If a setting has a value that it cannot take.
        DataError
            If there are no rows, or the model needs text or ratings and the rows have none.
        NotEnoughMemoryError
            If the fit would not fit in the free memory.
        DivergenceError
            If training diverges, as it can with a high `learning_rate`.
        """
        history = History(on_epoch)
        if isinstance(y, Reviews):
            raise DataError(
                "The second argument is for ratings. Write fit(train, validation=rows)."
            )
        given = self._training_rows(X, y)
        self.check(given)
        self._warn_of_idle_settings()
        seed = secrets.randbits(32) if self.random_state is None else int(self.random_state)

        own_split = self._own_validation_split(given, seed) if validation is None else None
        if own_split is None:
            fitted = self._fit_rows(given, validation, given=given, seed=seed, history=history)
        else:
            train, held_out = own_split
            fitted = self._fit_rows(train, held_out, given=given, seed=seed, history=history)
            fitted = self._folded_in(fitted, held_out)
        with self._fit_lock():
            self._fitted = fitted
        return self

    def check(self, train: Reviews) -> None:
        """Raise the error that `fit` would, if a setting is bad or these rows do not suit.

        Parameters
        ----------
        train : Reviews
            The rows that the model is to be fitted on.
        """
        check_fields(self)
        self._require_usable(train, "training set")
        if self.needs_text and not train.has_text:
            found = "no text column" if train.text_column is None else "no words in their text"
            raise DataError(
                f"{type(self).__name__} needs review text, and these reviews have {found}. "
                "Name the column with text=NAME (--text NAME), or use Bias or MF."
            )

    def prepare(self, train: Reviews) -> None:
        """Do ahead of `fit` any work that other fits will reuse, such as training word vectors.

        Parameters
        ----------
        train : Reviews
            The rows that those fits will be given.
        """

    def memory_needed(self, size: Size) -> float:
        """Estimate the memory that a fit takes.

        Parameters
        ----------
        size : Size
            The numbers of rows, of users and items together, and of words.

        Returns
        -------
        float
            The number of bytes.
        """
        return self._bytes_needed(size) + _BYTES_PER_ROW * size.rows

    @property
    def reads_text(self) -> bool:
        """Whether a fit uses the text if there is any. A model may do so without needing it."""
        return self.needs_text

    def tunable_settings(self) -> set[str]:
        """The names of the settings that tuning may change: those that the user has not chosen."""
        return self.unchanged_settings()

    def for_ratings_only(self) -> Self:
        """An unfitted model that predicts the same ratings, and skips work that only lists need.

        Its `recommend` orders by predicted rating. Comparisons of rating error fit this one. Most
        models have no such work, and give themselves.
        """
        return self

    # What a subclass writes: `_train` itself, or a `_trainer` for it to run.

    def _train(self, training: Training) -> Epochs:
        """Yield the training MSE and the weights after each epoch, up to `epochs` times."""
        trainer = self._trainer(training)
        trainer.initialize()
        return trainer.run(self.epochs)

    def _trainer(self, training: Training) -> Trainer[Any]:
        """A trainer for these rows, which has no weights yet."""
        raise self._missing_method("_train", "be fitted")

    def _bytes_needed(self, size: Size) -> float:
        """About how many bytes the fit's largest arrays take together."""
        return 0

    # The steps of `fit`.

    def _training_rows(self, X: Any, y: Any) -> Any:
        return X if y is None else reviews_from(X, y)

    def _warn_of_idle_settings(self) -> None:
        if self.iterative:
            return
        idle = {"epochs", "patience"} - self.unchanged_settings()
        if idle:
            warnings.warn(
                f"{type(self).__name__} is fitted in one pass, so it has no use for "
                f"{' or '.join(sorted(idle))}.",
                FastrevWarning,
                stacklevel=3,
            )

    def _own_validation_split(self, given: Reviews, seed: int) -> tuple[Reviews, Reviews] | None:
        """The rows to train on and the rows to choose the epoch, if the model holds any out."""
        if not self.overfits or self.epochs == 1 or not self.patience:
            return None
        n_distinct = len(given) - given.n_twins
        if n_distinct * _SHARE_HELD_OUT < _FEWEST_HELD_OUT:
            return None
        share = min(_SHARE_HELD_OUT, _MOST_HELD_OUT / len(given))
        train, held_out = given.split(seed, fractions=(1 - share, share))
        if train.has_text != given.has_text:
            return None
        return train, held_out

    def _fit_rows(
        self,
        train: Reviews,
        validation: Reviews | None,
        *,
        given: Reviews,
        seed: int,
        history: History,
    ) -> Fitted:
        """`given` is `train` with any rows that the model holds out itself."""

        def standardise() -> tuple[RatingScale, Float32s]:
            scale = self._task.scale_of(given.ratings)
            return scale, scale.standardise(train.ratings)

        steps: list[Callable[[], Any]] = [
            functools.partial(IdIndex.build, train.item_column),
            functools.partial(IdIndex.build, train.user_column),
            standardise,
        ]
        with ThreadPool(self.n_threads if len(train) >= _FEWEST_FOR_THREADS else 1) as team:
            prepared = team.map(operator.call, steps)
        (items, item_rows), (users, user_rows), (scale, ratings) = prepared
        held_out = None
        if validation is not None:
            self._require_usable(validation, "validation set")
            held_out = HeldOut(
                users=users.rows(validation.user_column),
                items=items.rows(validation.item_column),
                ratings=validation.ratings,
            )
        require_memory(
            self.memory_needed(Size.of(train, n_ids=len(users) + len(items))),
            f"Fitting {type(self).__name__}",
            "Lower n_factors or vocabulary_size, or train on a k-core.",
        )

        with ThreadPool(self.n_threads) as team:
            training = Training(
                reviews=train,
                ids=(user_rows, item_rows),
                sizes=(len(users), len(items)),
                ratings=ratings,
                seed=seed,
                team=team,
                given=given,
            )
            kept = self._run_epochs(training, scale, held_out, history)
        if not kept.weights.is_finite():
            raise self._diverged(f"in epoch {kept.epoch}")
        return Fitted(
            users=users,
            items=items,
            rated=training.ids,
            scale=scale,
            weights=kept.weights,
            settings=self.settings(),
            history=history.epochs,
            best_epoch=kept.epoch,
            seed=seed,
            ratings=train.ratings if self._keeps_ratings else None,
        )

    def _run_epochs(
        self, training: Training, scale: RatingScale, held_out: HeldOut | None, history: History
    ) -> _Kept:
        """Keep the epoch with the lowest validation error or, without held-out rows, the last."""
        kept_epoch = 0
        lowest_error = np.inf
        for epoch, (loss, weights) in enumerate(self._train(training), start=1):
            train_mse = None
            if loss is not None:
                train_mse = loss * scale.deviation**2
                if self.iterative and self._task.has_diverged(loss, len(training.ratings)):
                    raise self._diverged(f"in epoch {epoch}")
            error = None
            if held_out is not None:
                predict = functools.partial(self._ratings, weights, scale, clip=self.clip)
                error = self._task.validation_error(predict, held_out)
            if error is None:
                kept_weights = weights
                kept_epoch = epoch
            elif error < lowest_error:
                kept_weights = weights  # frees the last copy before the next is made
                kept_weights = weights.copy()
                kept_epoch = epoch
                lowest_error = error
            history.record(train_mse, error)
            if self.patience and epoch - kept_epoch >= self.patience:
                break
        return _Kept(kept_weights, kept_epoch)

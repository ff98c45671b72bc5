"""The base class's fit: ids, rating scale, early stopping, divergence, progress and threads."""

import dataclasses
import secrets
import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fastrev._utils.memory import require_memory
from fastrev._utils.settings import SEED, IntRange, Rules, check_fields
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Epoch, Fitted
from fastrev.core.predictor import Predictor, require_rows
from fastrev.core.training import Epochs, RatingScale, Size, Training
from fastrev.data.frames import reviews_from
from fastrev.data.ids import IdIndex
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, FastrevWarning

# Predicting the mean scores 1 on standardised ratings. A sound run never comes near twice that.
_DIVERGED_ERROR = 2.0
_BYTES_A_ROW = 40
# What a model that overfits holds out of its training rows, if it is given no validation rows.
_SHARE_HELD_OUT, _MOST_HELD_OUT, _FEWEST_HELD_OUT = 0.1, 10_000, 10

SearchSpace = Mapping[str, tuple[float, float] | list[Any]]
"""What tuning may try for each setting: a pair is a range on a log scale, and a list a choice."""
WIDTHS: SearchSpace = {"n_factors": [4, 8, 16, 25, 50]}


@dataclasses.dataclass(kw_only=True, eq=False)
class Model(Predictor):
    """Fields are settings, checked by `fit`. A subclass adds its own and writes `_train`."""

    needs_text: ClassVar[bool] = False
    iterative: ClassVar[bool] = True
    overfits: ClassVar[bool] = False
    """Whether late epochs can be so much worse that the epoch must always be chosen."""
    search_space: ClassVar[SearchSpace] = {}
    l2_form: ClassVar[Literal["per visit", "once", "weight decay"]] = "per visit"
    """How `l2` enters the loss, which says how to rescale a paper's weight decay for it."""

    epochs: int = 20
    patience: int | None = 10
    random_state: int | None = 0

    _setting_rules: ClassVar[Rules] = {
        "epochs": IntRange(1),
        "patience": IntRange(1),
        "random_state": SEED,
    }

    def _train(self, training: Training) -> Epochs:
        """Yield after each epoch, up to `epochs` times."""
        raise self._lacks("_train", "be fitted")

    def _diverged_error(self, n_rows: int) -> float:
        """The training error, on standardised ratings, from which a run counts as diverged."""
        return _DIVERGED_ERROR

    def _bytes_needed(self, size: Size) -> float:
        """About what the fit's largest arrays take together."""
        return 0

    @property
    def reads_text(self) -> bool:
        """Whether a fit uses the text if there is any. A model may do so without needing it."""
        return self.needs_text

    def tunable_settings(self) -> set[str]:
        """The settings that tuning may change, which are those that the user has not chosen."""
        return self.unchanged_settings()

    def memory_needed(self, size: Size) -> float:
        """About how many bytes a fit on data of this size takes."""
        return self._bytes_needed(size) + _BYTES_A_ROW * size.rows

    def check(self, train: Reviews) -> None:
        """Raise if the settings are bad or the model cannot train on these rows."""
        check_fields(self)
        require_rows(train, "training set")
        if self.needs_text and not train.has_text:
            found = "no text column" if train.text_column is None else "no words in their text"
            raise DataError(
                f"{type(self).__name__} needs review text, and these reviews have {found}. "
                "Name the column with text=NAME (--text NAME), or use Bias or MF."
            )

    def prepare(self, train: Reviews) -> None:
        """Do ahead of `fit` any work that other models on these rows will reuse."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        validation: Reviews | None = None,
        on_epoch: Callable[[Epoch], object] | None = None,
    ) -> Self:
        """Train from scratch on Reviews, or on scikit-learn's X and y.

        With `validation`, the epoch that predicts it best is kept, and training stops after
        `patience` epochs without a better one. Without it, the last epoch is kept, except by
        DeepCoNN, TransNets(++) and MPCN: unless `patience` is None, they choose the epoch on a
        tenth of the rows and then fold those in. A fit that fails or is interrupted leaves the
        model as it was.
        """
        started = time.perf_counter()
        if isinstance(y, Reviews):
            raise DataError(
                "The second argument is for ratings. Write fit(train, validation=rows)."
            )
        train = X if y is None else reviews_from(X, y)
        self.check(train)
        self._warn_of_idle_settings()
        seed = secrets.randbits(32) if self.random_state is None else int(self.random_state)
        if validation is None and (parts := self._own_validation_split(train, seed)):
            rest, held_out = parts
            fitted = self._run_epochs(train, rest, held_out, seed, started, on_epoch)
            fitted = self._grown(fitted, held_out)
        else:
            fitted = self._run_epochs(train, train, validation, seed, started, on_epoch)
        with self._changing():
            self._fitted = fitted
        return self

    def _own_validation_split(self, train: Reviews, seed: int) -> tuple[Reviews, ...]:
        """The rows to train on and the rows to choose the epoch, or nothing if none is chosen."""
        n_distinct = len(train) - train.n_twins if self.overfits else 0
        if self.epochs == 1 or not self.patience or n_distinct * _SHARE_HELD_OUT < _FEWEST_HELD_OUT:
            return ()
        share = min(_SHARE_HELD_OUT, _MOST_HELD_OUT / len(train))
        parts = train.split(seed, fractions=(1 - share, share))
        return parts if parts[0].has_text == train.has_text else ()

    def _run_epochs(
        self,
        given: Reviews,
        train: Reviews,
        validation: Reviews | None,
        seed: int,
        started: float,
        on_epoch: Callable[[Epoch], object] | None,
    ) -> Fitted:
        """`given` is the training rows, with any that the model holds out itself."""
        users, user_rows = IdIndex.build(train.user_column)
        items, item_rows = IdIndex.build(train.item_column)
        if validation is not None:
            require_rows(validation, "validation set")
            held_out = (
                users.rows_beside(validation.user_column, train.user_column, user_rows),
                items.rows_beside(validation.item_column, train.item_column, item_rows),
            )
        self._require_memory(train, len(users) + len(items))
        scale = RatingScale.of(given.ratings)
        history: list[Epoch] = []
        best_epoch, best_error = 0, np.inf
        with ThreadPool(self.n_threads) as team:
            ids, sizes = (user_rows, item_rows), (len(users), len(items))
            ratings = scale.standardise(train.ratings)
            training = Training(train, ids, sizes, ratings, seed, team, given=given)
            for epoch, (loss, weights) in enumerate(self._train(training), start=1):
                if self.iterative and not loss < self._diverged_error(len(train)):
                    raise self._diverged(f"in epoch {epoch}")
                error = None
                if validation is None:
                    best, best_epoch = weights, epoch
                else:
                    misses = (
                        self._ratings(weights, scale, *held_out, self.clip) - validation.ratings
                    )
                    if (error := float(np.mean(misses**2))) < best_error:
                        best = weights  # frees the last copy before the next is made
                        best, best_epoch, best_error = weights.copy(), epoch, error
                seconds = time.perf_counter() - started
                history.append(Epoch(epoch, loss * scale.deviation**2, error, seconds))
                if on_epoch:
                    on_epoch(history[-1])
                if self.patience and epoch - best_epoch >= self.patience:
                    break
        if not best.is_finite():
            raise self._diverged(f"in epoch {best_epoch}")
        return Fitted(users, items, ids, scale, best, self.settings(), history, best_epoch, seed)

    def _warn_of_idle_settings(self) -> None:
        if not self.iterative and (idle := {"epochs", "patience"} - self.unchanged_settings()):
            warnings.warn(
                f"{type(self).__name__} is fitted in one pass, so it has no use for "
                f"{' or '.join(sorted(idle))}.",
                FastrevWarning,
                stacklevel=3,
            )

    def _require_memory(self, train: Reviews, n_ids: int) -> None:
        n_tokens = train.text_column.n_tokens() if train.text_column else 0
        needed = self.memory_needed(Size(len(train), n_ids, n_tokens))
        remedy = "Lower n_factors or vocabulary_size, or train on a k-core."
        require_memory(needed, f"Fitting {type(self).__name__}", remedy)

"""What a fitted model can do: predict, recommend, take in new ids, explain and save itself."""

import dataclasses
import threading
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s, Int32s, Strings
from fastrev._utils.files import Pathlike
from fastrev._utils.settings import Flag, IntRange, OneOf, Rules
from fastrev._utils.threads import ThreadPool
from fastrev.core import model_file, recommending
from fastrev.core.estimator import Estimator
from fastrev.core.explanation import Explanation, ScoreTerms
from fastrev.core.fitted import Epoch, Fitted
from fastrev.core.scale_check import require_same_scale
from fastrev.core.training import FoldInData, RatingScale, Weights
from fastrev.data.frames import id_pairs
from fastrev.data.ids import IdColumn
from fastrev.data.reviews import Reviews
from fastrev.data.values import as_ratings
from fastrev.errors import (
    DataError,
    DivergenceError,
    MissingMethodError,
    NotFittedError,
    UnknownIdWarning,
)

_PAIRS_PER_CALL = 1 << 17
_SETTINGS_OF_USE = "clip", "n_threads", "device"


@dataclasses.dataclass(kw_only=True, eq=False)
class Predictor(Estimator):
    divergence_remedy: ClassVar[str] = "Lower learning_rate, or raise l2."

    clip: bool = True
    n_threads: int | None = None

    _setting_rules: ClassVar[Rules] = {
        "clip": Flag(),
        "n_threads": IntRange(1, 1024),
    }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_fit_lock"}

    def _changing(self) -> threading.RLock:
        """Held while the fit is replaced, so that no thread builds on one that is out of date."""
        lock: threading.RLock = vars(self).setdefault("_fit_lock", threading.RLock())
        return lock

    def _lacks(self, method: str, purpose: str) -> MissingMethodError:
        return MissingMethodError(
            f"{type(self).__name__} cannot {purpose}, because its class has no {method} method. "
            "Write one, or derive the class from FactorModel."
        )

    def _weights(self) -> Weights:
        return self.fitted_.weights

    def _restore(self, stored: model_file.ArrayReader, sizes: tuple[int, int]) -> Weights:
        raise self._lacks("_restore", "be loaded")

    def _fold_in(self, new: FoldInData) -> Weights:
        """New weights that cover the new ids, and score the known ones exactly as before."""
        raise self._lacks("_fold_in", "fold in new ids")

    def _account(self, user: int, item: int) -> ScoreTerms:
        raise self._lacks("_account", "explain a prediction")

    def _ranking_vectors(self) -> Callable[[int, Int32s], Float32s] | None:
        """Each side's vectors for some ids, if their products rank items as the scores do."""
        return None

    def _item_similarity(self) -> Callable[[Int32s], Any]:
        return recommending.shared_raters(self.fitted_)

    def _diverged(self, when: str) -> DivergenceError:
        return DivergenceError(f"{type(self).__name__} diverged {when}. {self.divergence_remedy}")

    def _ratings(
        self, weights: Weights, scale: RatingScale, users: Int32s, items: Int32s, clip: bool
    ) -> Float64s:
        scores = np.empty(len(users))
        for start in range(0, len(users), _PAIRS_PER_CALL):
            part = slice(start, start + _PAIRS_PER_CALL)
            scores[part] = weights.score(users[part], items[part])
        if not np.isfinite(scores).all():
            raise self._diverged("and predicts values that are not finite")
        ratings = scale.mean + scale.deviation * scores
        return np.clip(ratings, scale.low, scale.high) if clip else ratings

    @property
    def fitted_(self) -> Fitted:
        if "_fitted" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        fitted: Fitted = vars(self)["_fitted"]
        return fitted

    def _as_fitted(self, fitted: Fitted) -> Self:
        """A twin with this fit and its settings, which may have been changed here since."""
        twin = type(self)(**self._fitted_settings(fitted))
        vars(twin)["_fitted"] = fitted
        return twin

    def _fitted_settings(self, fitted: Fitted) -> dict[str, Any]:
        return fitted.settings | {k: v for k, v in self.settings().items() if k in _SETTINGS_OF_USE}

    @property
    def history_(self) -> list[Epoch]:
        return self.fitted_.history

    @property
    def best_epoch_(self) -> int:
        """The epoch that was kept, counted from 1."""
        return self.fitted_.best_epoch

    @property
    def user_ids_(self) -> Strings:
        """The known users, in the order of every per-user array."""
        return self.fitted_.users.ids.copy()

    @property
    def item_ids_(self) -> Strings:
        return self.fitted_.items.ids.copy()

    def locate(self, pairs: Any) -> tuple[Int32s, Int32s]:
        """The pairs' positions in `user_ids_` and `item_ids_`; -1 for an unknown id."""
        fitted = self.fitted_
        users, items = id_pairs(pairs)
        if len(users.codes) != len(items.codes):
            raise DataError(f"There are {len(users.codes):,} users but {len(items.codes):,} items.")
        return fitted.users.rows(users), fitted.items.rows(items)

    def predict(self, X: Any, *, unknown: str = "warn") -> Float64s:
        """Ratings for Reviews, a data frame or (user, item) pairs.

        An unknown id adds nothing to the mean and the other side's bias. By default a warning
        says when most users or most items are unknown; `unknown` can be "ignore" or "error".
        """
        users, items = self.locate(X)
        _report_unknown(unknown, user=users, item=items)
        return self._ratings(self._weights(), self.fitted_.scale, users, items, self.clip)

    def score(self, X: Any, y: Any) -> float:
        """R squared, as for any of scikit-learn's regressors."""
        ratings, predictions = as_ratings(y), self.predict(X, unknown="ignore")
        if not len(ratings) == len(predictions) > 0:
            raise DataError(f"There are {len(predictions):,} pairs and {len(ratings):,} ratings.")
        error, spread = float(np.mean((predictions - ratings) ** 2)), float(ratings.var())
        return 1 - error / spread if spread else float(error == 0)

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        candidates: Any = None,
        exclude_seen: bool = True,
        unknown: str = "warn",
    ) -> recommending.Rankings:
        """Each user's n items with the highest unclipped scores. Ties go to the more often rated.

        An unknown user gets the items that score best for someone of whom nothing is known. An
        unknown candidate is scored as an average item, and by default a warning names it.
        """
        IntRange(1).check("n", n)
        Flag().check("exclude_seen", exclude_seen)
        fitted, weights, asked = self.fitted_, self._weights(), _ids(users, "user")
        rows, items, names = (
            fitted.users.rows(asked),
            np.arange(len(fitted.items), dtype=np.int32),
            fitted.items.ids,
        )
        if candidates is not None:
            column = _ids(candidates, "item")
            column = IdColumn(column.names, column.used())
            items, names = fitted.items.rows(column), column.raw()
        _report_unknown(unknown, user=rows)
        report_unknown_ids(unknown, names, items, "candidates", "They are scored as average items.")
        order, seen = recommending.by_popularity(fitted, items), fitted.seen

        def score(users: Int32s, items: Int32s) -> Float64s:
            return self._ratings(weights, fitted.scale, users, items, False)

        with ThreadPool(self.n_threads) as team:
            seen = seen if exclude_seen else type(seen)(seen.shape)
            found = recommending.top_items(
                rows, items[order], names[order], n, seen, score, self._ranking_vectors(), team
            )
        return recommending.Rankings(asked.raw(), *found)

    def similar_items(self, items: Any, n: int = 10) -> recommending.Rankings:
        """For each item, up to n others by falling similarity."""
        IntRange(1).check("n", n)
        asked = _ids(items, "item")
        rows = self.fitted_.items.rows(asked)
        if (rows < 0).any():
            raise DataError(f"The item {asked.raw()[rows < 0][0]!r} is not in the training data.")
        found = recommending.similar_items(self.fitted_, rows, n, self._item_similarity())
        return recommending.Rankings(asked.raw(), *found, label="like")

    def fold_in(self, reviews: Reviews, *, check_scale: bool = True) -> Self:
        """Add the users and items that the model does not know yet, learned from these rows alone.

        No prediction for a known user and a known item moves. Such a row only counts as seen.
        Ratings that look as if they were on another scale are refused, unless `check_scale` is off.
        """
        Flag().check("check_scale", check_scale)
        with self._changing():
            fitted = self.fitted_
            require_rows(reviews, "set to fold in")
            if check_scale:
                require_same_scale(fitted.scale, len(fitted.rated[0]), reviews.ratings)
            vars(self)["_fitted"] = self._grown(fitted, reviews)
        return self

    def _grown(self, fitted: Fitted, reviews: Reviews) -> Fitted:
        users, items = (
            fitted.users.extended(reviews.user_column),
            fitted.items.extended(reviews.item_column),
        )
        ids = users.rows(reviews.user_column), items.rows(reviews.item_column)
        weights, rows = (
            fitted.weights,
            (ids[0] >= len(fitted.users)) | (ids[1] >= len(fitted.items)),
        )
        if rows.any():
            ratings, sizes = (
                fitted.scale.standardise(reviews.ratings[rows]),
                (len(users), len(items)),
            )
            with ThreadPool(self.n_threads) as team:
                new = FoldInData(
                    reviews.take(rows),
                    (ids[0][rows], ids[1][rows]),
                    sizes,
                    ratings,
                    fitted.seed,
                    team,
                    fitted.sizes,
                )
                weights = self._as_fitted(fitted)._fold_in(new)
            if not weights.is_finite():
                raise self._diverged("while folding in")
        rated = np.r_[fitted.rated[0], ids[0]], np.r_[fitted.rated[1], ids[1]]
        return dataclasses.replace(fitted, users=users, items=items, rated=rated, weights=weights)

    def explain(self, user: object, item: object, *, unknown: str = "warn") -> Explanation:
        """One prediction as a sum of terms, with the words or neighbours that the model used."""
        columns, scale = id_pairs([(user, item)]), self.fitted_.scale
        users, items = self.locate([(user, item)])
        _report_unknown(unknown, user=users, item=items)
        account = self._as_fitted(self.fitted_)._account(int(users[0]), int(items[0]))
        unclipped, prediction = (
            float(self._ratings(self._weights(), scale, users, items, x)[0])
            for x in (False, self.clip)
        )
        terms = {"mean": scale.mean} | {
            k: scale.deviation * float(v) for k, v in account.terms.items()
        }
        if prediction != unclipped:
            terms["clipping"] = prediction - unclipped
        return Explanation(
            columns[0].raw()[0], columns[1].raw()[0], prediction, terms, list(account.evidence)
        )

    def save(self, path: Pathlike) -> None:
        """Write one file for `fastrev.load`. If that fails, a file already there stays whole."""
        fitted = self.fitted_
        header = {
            "model": self.name(),
            "settings": self._fitted_settings(fitted) | {"n_threads": None},
            "history": fitted.history,
            "best_epoch": fitted.best_epoch,
            "seed": fitted.seed,
        }
        contents = {
            "users": fitted.users.ids,
            "items": fitted.items.ids,
            "rated_users": fitted.rated[0],
            "rated_items": fitted.rated[1],
            "scale": fitted.scale,
        }
        model_file.write(
            path, header, contents | model_file.prefixed("weights", fitted.weights.stored())
        )


def _ids(values: Any, side: str) -> IdColumn:
    """One id may come without a list around it."""
    several = hasattr(values, "__array__") or hasattr(values, "__iter__")
    if isinstance(values, str | bytes | np.generic) or not several:
        return IdColumn.of([values], side)
    return IdColumn.of(sorted(values, key=str) if isinstance(values, set) else values, side)


def _report_unknown(policy: str, **sides: Int32s) -> None:
    OneOf("warn", "ignore", "error").check("unknown", policy)
    for side, rows in sides.items():
        n_unknown = int((rows < 0).sum())
        found = f"{n_unknown:,} of {len(rows):,} rows have an unknown {side}"
        if policy == "error" and n_unknown:
            raise DataError(f"{found} (first: row {np.argmax(rows < 0) + 1:,}).")
        if policy == "warn" and 2 * n_unknown > len(rows):
            advice = "Their predictions fall back to the biases. Are these the training ids?"
            warnings.warn(f"{found}. {advice}", UnknownIdWarning, stacklevel=3)


def report_unknown_ids(policy: str, ids: Strings, rows: Int32s, noun: str, outcome: str) -> None:
    """Name the first of the ids whose row is -1, however few they are."""
    unknown = ids[rows < 0]
    if policy == "ignore" or not len(unknown):
        return
    shown = ", ".join(map(repr, unknown[:3])) + ", ..." * (len(unknown) > 3)
    found = f"{len(unknown):,} of {len(ids):,} {noun} are unknown to the model: {shown}."
    if policy == "error":
        raise DataError(found)
    warnings.warn(f"{found} {outcome}", UnknownIdWarning, stacklevel=3)


def require_rows(reviews: object, name: str) -> None:
    """Raise unless these are Reviews that a model can be fitted or judged on."""
    if not isinstance(reviews, Reviews):
        kind = type(reviews).__name__
        raise DataError(f"The {name} must be Reviews, not {kind}. Pass it through fastrev.read.")
    if not len(reviews):
        raise DataError(f"The {name} is empty.")
    reviews.refuse_outliers()

"""What a fitted model can do: predict, recommend, take in new ids, explain and save itself."""

import dataclasses
import functools
import threading
from typing import Any, ClassVar, Self

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s, Strings
from fastrev._utils.files import Pathlike
from fastrev._utils.settings import Flag, IntRange, OneOf, Rules
from fastrev._utils.threads import ThreadPool
from fastrev.core import model_file, recommending
from fastrev.core.checks import (
    UNKNOWN_POLICY,
    report_unknown_ids,
    report_unknown_rows,
    require_ratings,
    require_rows,
)
from fastrev.core.estimator import Estimator
from fastrev.core.explanation import Explanation, ScoreTerms, rating_terms
from fastrev.core.fitted import Epoch, Fitted
from fastrev.core.fold_in import FoldInData, with_new_ids
from fastrev.core.listing import FoundIds, ItemChoice, listed_ids
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model_file import ArrayReader
from fastrev.core.rankings import Rankings
from fastrev.core.scale_check import require_same_scale
from fastrev.core.tasks import RatingScale
from fastrev.core.training import Weights
from fastrev.core.update import UpdateData, updated
from fastrev.data.frames import id_pairs, raw_pairs
from fastrev.data.ids import UNKNOWN
from fastrev.data.reviews import Reviews
from fastrev.data.values import as_ratings
from fastrev.errors import (
    DataError,
    DivergenceError,
    MissingMethodError,
    NotFittedError,
    SettingError,
)

_PAIRS_PER_CALL = 1 << 17
_PAIRS_PER_TASK = 1 << 14
_LIST_LENGTH = IntRange(1)
_FLAG = Flag()
# These take effect at once. A change to any other setting waits for the next fit.
_SETTINGS_OF_USE = "clip", "n_threads", "device"


@dataclasses.dataclass(kw_only=True, eq=False)
class Predictor(Estimator):
    """The half of `Model` that uses a fit."""

    predicts_ratings: ClassVar[bool] = True
    divergence_remedy: ClassVar[str] = "Lower learning_rate, or raise l2."
    # Whether `Fitted.ratings` is kept, and so saved, because `_update` reads it.
    _keeps_ratings: ClassVar[bool] = False

    clip: bool = True
    n_threads: int | None = None

    _setting_rules: ClassVar[Rules] = {"clip": Flag(), "n_threads": IntRange(1, 1024)}

    @property
    def fitted_(self) -> Fitted:
        """All that the fit produced. Raises `NotFittedError` before the first fit."""
        if "_fitted" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        fitted: Fitted = vars(self)["_fitted"]
        return fitted

    @property
    def history_(self) -> list[Epoch]:
        """The training error, the validation error and the time after each epoch."""
        return self.fitted_.history

    @property
    def best_epoch_(self) -> int:
        """The epoch that was kept, counted from 1."""
        return self.fitted_.best_epoch

    @property
    def user_ids_(self) -> Strings:
        """The known users, in the order of every array that has a row for each user."""
        return self.fitted_.users.ids.copy()

    @property
    def item_ids_(self) -> Strings:
        """The known items, in the order of every array that has a row for each item."""
        return self.fitted_.items.ids.copy()

    @property
    def orders_by_rating(self) -> bool:
        """Whether `recommend` lists the highest predicted ratings, not the likeliest choices."""
        return self.predicts_ratings

    @property
    def can_update(self) -> bool:
        """Whether the model has an `update`. One that has none must be fitted again."""
        return type(self)._update is not Predictor._update

    def locate(self, pairs: Any) -> tuple[Int32s, Int32s]:
        """Find the rows of the model's arrays that belong to some users and items.

        Parameters
        ----------
        pairs : Reviews, data frame or sequence of (user, item)
            The ids to find.

        Returns
        -------
        users, items : ndarray of shape (n_pairs,)
            Their positions in `user_ids_` and `item_ids_`. An unknown id gets -1.
        """
        fitted = self.fitted_
        user_ids, item_ids = raw_pairs(pairs)
        users = fitted.users.find(user_ids, "user")
        items = fitted.items.find(item_ids, "item")
        if len(users) != len(items):
            raise DataError(f"There are {len(users):,} users but {len(items):,} items.")
        return users, items

    def predict(self, X: Any, *, unknown: str = "warn") -> Float64s:
        """Predict ratings. A pair's own review is never read, even if `X` holds it.

        A pair with an unknown id falls back on what is known of the other: for most models, that
        is the mean plus the known side's bias.

        Parameters
        ----------
        X : Reviews, data frame or sequence of (user, item)
            The pairs.
        unknown : {"warn", "ignore", "error"}, default "warn"
            "warn" warns if most users or most items are unknown, and "error" raises a `DataError`
            if any is.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The predicted ratings. A top-N model gives its scores, which only order the items.
        """
        model = self._snapshot()
        users, items = model.locate(X)
        report_unknown_rows(unknown, user=users, item=items)
        return model._ratings(model._weights(), model.fitted_.scale, users, items, clip=self.clip)

    def score(self, X: Any, y: Any) -> float:
        """Compute R squared, as scikit-learn's regressors do. `evaluate` gives MSE and MAE.

        Parameters
        ----------
        X : Reviews, data frame or sequence of (user, item)
            The pairs.
        y : array of shape (n_pairs,)
            Their true ratings.

        Returns
        -------
        float
            One minus the mean squared error over the variance of `y`.
        """
        if not self.predicts_ratings:
            raise DataError(
                f"{type(self).__name__} predicts no ratings, so it has no R squared. Judge it by "
                'fastrev.evaluate(model, test, metrics=["ndcg@10"]).'
            )
        ratings = as_ratings(y)
        predictions = self.predict(X, unknown="ignore")
        if not len(ratings) == len(predictions) > 0:
            raise DataError(f"There are {len(predictions):,} pairs and {len(ratings):,} ratings.")
        mse = float(np.mean((predictions - ratings) ** 2))
        variance = float(ratings.var())
        return 1 - mse / variance if variance else float(mse == 0)

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        candidates: Any = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        by: str | None = None,
        unknown: str = "warn",
    ) -> Rankings:
        """List the best items for each user.

        Blend and the top-N models list what the user is most likely to choose. The other models
        list the highest predicted ratings, before clipping. Ties go to the item that was rated
        more often. An unknown user gets the list for someone of whom nothing is known.

        Parameters
        ----------
        users : id or sequence of ids
            The users.
        n : int, default 10
            The length of each list.
        candidates : sequence of ids or None, default None
            The items to choose from. None is every known item. An unknown candidate is scored as
            an item of which nothing is known.
        exclude : id, sequence of ids or None, default None
            Items that no list may hold, even if they are candidates. They need not be known.
        exclude_seen : bool, default True
            Whether to leave out the items that the user has rated.
        by : {"rating"} or None, default None
            "rating" makes Blend list the highest predicted ratings. None is the model's own order.
        unknown : {"warn", "ignore", "error"}, default "warn"
            "warn" warns if most users or any candidate is unknown, and "error" raises a
            `DataError` if any user or candidate is.

        Returns
        -------
        Rankings
            One list for each user.
        """
        _LIST_LENGTH.check("n", n)
        _FLAG.check("exclude_seen", exclude_seen)
        model = self._model_for_lists(by)
        fitted = model.fitted_
        asked = FoundIds.of(users, fitted.users, "user")
        choice = ItemChoice.of(fitted.items, candidates, exclude)
        report_unknown_rows(unknown, outcome="They get the list for a new user.", user=asked.rows)
        if choice.candidates is not None:
            kind = "average items" if model.predicts_ratings else "items that nobody chose"
            outcome = f"They are scored as {kind}."
            report_unknown_ids(unknown, *choice.candidates, "candidates", outcome)
        items, scores = listed_ids(
            model._top_items,
            fitted,
            asked.rows,
            n,
            choice,
            n_threads=self.n_threads,
            exclude_seen=exclude_seen,
            predict=model._unclipped,
        )
        return Rankings(asked.ids, items, scores)

    def similar_items(
        self,
        items: Any,
        n: int = 10,
        *,
        candidates: Any = None,
        exclude: Any = None,
        by: str | None = None,
        unknown: str = "warn",
    ) -> Rankings:
        """List the items that are most like some others.

        Similarity is the cosine between the model's item vectors. Blend, Ranker, EASE and ItemKNN
        use their own, and the other models without item vectors use the cosine between two items'
        sets of raters.

        Parameters
        ----------
        items : id or sequence of ids
            The items, which must be known.
        n : int, default 10
            The most to list for each. Only items of positive similarity are listed.
        candidates : sequence of ids or None, default None
            The items to choose from. None is every known item. Unknown ones are left out.
        exclude : id, sequence of ids or None, default None
            Items that no list may hold, even if they are candidates. They need not be known.
        by : {"rating"} or None, default None
            "rating" makes Blend use the cosine between sets of raters. None is the model's own
            similarity.
        unknown : {"warn", "ignore", "error"}, default "warn"
            What to do if a candidate is unknown.

        Returns
        -------
        Rankings
            One list for each item.
        """
        _LIST_LENGTH.check("n", n)
        UNKNOWN_POLICY.check("unknown", unknown)
        model = self._model_for_lists(by)
        fitted = model.fitted_
        asked = FoundIds.of(items, fitted.items, "item")
        if UNKNOWN in asked.rows.tolist():
            raise DataError(f"The item {asked.unknown_ids[0]!r} is not in the training data.")
        choice = ItemChoice.of(fitted.items, candidates, exclude)
        if choice.candidates is not None:
            report_unknown_ids(unknown, *choice.candidates, "candidates", "They are left out.")
        similar, scores = listed_ids(
            model._similar_items, fitted, asked.rows, n, choice, n_threads=self.n_threads
        )
        return Rankings(asked.ids, similar, scores, label="like")

    def fold_in(self, reviews: Reviews, *, check_scale: bool = True) -> Self:
        """Learn new users and items from their rows, without training again.

        No prediction for a known user and a known item changes. A row of two known ids only
        counts as seen. `update` learns from those too.

        Parameters
        ----------
        reviews : Reviews
            The new rows.
        check_scale : bool, default True
            Whether to refuse ratings that look as if they were on another scale than the model's.

        Returns
        -------
        Model
            This model.
        """
        with self._fit_lock():
            self._check_further_rows(reviews, "set to fold in", check_scale=check_scale)
            vars(self)["_fitted"] = self._folded_in(self.fitted_, reviews)
        return self

    def update(self, reviews: Reviews, *, check_scale: bool = True) -> Self:
        """Learn from further rows, of known ids as well as new ones, without training again.

        A row of a pair that the model has seen replaces the earlier one. An update that fails or
        is interrupted leaves the model as it was.

        Parameters
        ----------
        reviews : Reviews
            The new rows.
        check_scale : bool, default True
            Whether to refuse ratings that look as if they were on another scale than the model's.

        Returns
        -------
        Model
            This model.

        Raises
        ------
        MissingMethodError
            If the model can learn about known ids only by being fitted again.
        """
        if not self.can_update:
            raise self._needs_refit()
        with self._fit_lock():
            self._check_further_rows(reviews, "set to update with", check_scale=check_scale)
            fitted = self.fitted_
            if self._keeps_ratings and fitted.ratings is None:
                ratings = self._as_fitted(fitted)._implied_ratings()
                fitted = dataclasses.replace(fitted, ratings=ratings)

            def learn(new: UpdateData) -> Weights:
                weights = self._as_fitted(fitted)._update(new)
                if not weights.is_finite():
                    raise self._diverged("while updating")
                return weights

            vars(self)["_fitted"] = updated(fitted, reviews, learn, self.n_threads)
        return self

    def explain(self, user: object, item: object, *, unknown: str = "warn") -> Explanation:
        """Show one prediction as a sum of terms, with the words or neighbours behind it.

        Parameters
        ----------
        user, item : id
            The pair.
        unknown : {"warn", "ignore", "error"}, default "warn"
            What to do if either id is unknown.

        Returns
        -------
        Explanation
            It prints as a table.
        """
        fitted = self.fitted_
        user_column, item_column = id_pairs([(user, item)])
        users = fitted.users.rows(user_column)
        items = fitted.items.rows(item_column)
        report_unknown_rows(unknown, user=users, item=items)

        model = self._as_fitted(fitted)
        score_terms = model._account(int(users[0]), int(items[0]))
        terms = rating_terms(score_terms.terms, fitted.scale if self.predicts_ratings else None)
        predict = functools.partial(self._ratings, model._weights(), fitted.scale, users, items)
        prediction = float(predict(clip=self.clip)[0])
        unclipped = float(predict(clip=False)[0])
        if prediction != unclipped:
            terms["clipping"] = prediction - unclipped
        return Explanation(
            user=user_column.raw()[0],
            item=item_column.raw()[0],
            prediction=prediction,
            terms=terms,
            evidence=list(score_terms.evidence),
            is_rating=self.predicts_ratings,
            reason=score_terms.reason,
        )

    def save(self, path: Pathlike) -> None:
        """Write the fitted model to one file, which `fastrev.load` opens.

        Parameters
        ----------
        path : str or path
            Where to write. If writing fails, a file that is already there stays whole.
        """
        fitted = self.fitted_
        # The machine that loads the file may have another number of cores.
        settings = self._settings_of(fitted) | {"n_threads": None}
        model_file.write_fit(path, self.name(), settings, fitted)

    # What a subclass writes. Users and items are rows of the weights' tables, or UNKNOWN.

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> Weights:
        """Rebuild the weights for this many users and items from what their `stored` gave."""
        raise self._missing_method("_restore", "be loaded")

    def _fold_in(self, new: FoldInData) -> Weights:
        """Return new weights that cover the new ids, and score the known ones exactly as before."""
        raise self._missing_method("_fold_in", "fold in new ids")

    def _update(self, new: UpdateData) -> Weights:
        """Return new weights that have learned from these rows. The old ones must not change."""
        raise self._needs_refit()

    def _implied_ratings(self) -> Float64s:
        """Stand-ins for `Fitted.ratings`, which a file of format 1 does not hold."""
        return self._unclipped(*self.fitted_.rated)

    def _top_items(self, request: ListRequest) -> TopLists:
        """Each user's list. A model that can do without scoring every pair writes its own."""
        return recommending.top_by_scores(request, self._unclipped)

    def _similar_items(self, request: ListRequest) -> TopLists:
        """Each item's list. `recommending` has the usual ways to make one."""
        return recommending.similar_by_rows(request, recommending.shared_raters(request.fitted))

    def _own_lister(self) -> "Predictor":
        """The model that makes this one's lists, unless they are asked for by rating."""
        return self

    def _account(self, user: int, item: int) -> ScoreTerms:
        """Split one pair's standardised score into named terms."""
        raise self._missing_method("_account", "explain a prediction")

    def _weights(self) -> Weights:
        """The fit's weights, ready to predict."""
        return self.fitted_.weights

    def _reads_ratings_of(self, reviews: Reviews) -> bool:
        """Whether the fit would learn from these new rows' ratings, which must be on its scale."""
        return self.predicts_ratings

    # What the methods above share.

    def _require_usable(self, reviews: Reviews, name: str) -> None:
        require_rows(reviews, name)
        if self.predicts_ratings:
            require_ratings(reviews, name, type(self).__name__)

    def _ratings(
        self, weights: Weights, scale: RatingScale, users: Int32s, items: Int32s, *, clip: bool
    ) -> Float64s:
        """Predict for rows of the tables, in calls short enough to be interrupted."""
        scores = np.empty(len(users))
        is_shared = getattr(weights, "is_thread_safe", False) and len(users) > 4 * _PAIRS_PER_TASK
        size = _PAIRS_PER_TASK if is_shared else _PAIRS_PER_CALL

        def predict_part(start: int) -> None:
            part = slice(start, start + size)
            found = np.asarray(weights.score(users[part], items[part]), np.float64)
            if np.count_nonzero(np.isfinite(found)) < len(found):
                raise self._diverged("and predicts values that are not finite")
            scores[part] = scale.to_ratings(found, clip=clip) if self.predicts_ratings else found

        with ThreadPool(self.n_threads if is_shared else 1) as team:
            team.map(predict_part, range(0, len(users), size))
        return scores

    def _unclipped(self, users: Int32s, items: Int32s) -> Float64s:
        return self._ratings(self._weights(), self.fitted_.scale, users, items, clip=False)

    def _check_further_rows(self, reviews: Reviews, name: str, *, check_scale: bool) -> None:
        """Refuse rows that `fold_in` and `update` must not learn from."""
        _FLAG.check("check_scale", check_scale)
        fitted = self.fitted_
        self._require_usable(reviews, name)
        if check_scale and self._reads_ratings_of(reviews):
            require_same_scale(fitted.scale, fitted.n_ratings, reviews.ratings)

    def _model_for_lists(self, by: str | None) -> "Predictor":
        model = self._snapshot()
        if by is None:
            return model._own_lister()
        OneOf("rating").check("by", by, optional=True)
        if not self.predicts_ratings:
            raise SettingError(
                f"{type(self).__name__} predicts no ratings, so it cannot order by them. Leave out "
                "by (--by), or use Blend."
            )
        return model

    def _snapshot(self) -> Self:
        """A shallow copy, which keeps its fit even if another thread replaces this model's."""
        model = object.__new__(type(self))
        model.__dict__ = self.__dict__.copy()
        return model

    def _folded_in(self, fitted: Fitted, reviews: Reviews) -> Fitted:
        def learn(new: FoldInData) -> Weights:
            weights = self._as_fitted(fitted)._fold_in(new)
            if not weights.is_finite():
                raise self._diverged("while folding in")
            return weights

        return with_new_ids(fitted, reviews, learn, self.n_threads)

    def _as_fitted(self, fitted: Fitted) -> Self:
        """A copy of the model with this fit and its settings, which may have changed here since."""
        model = type(self)(**self._settings_of(fitted))
        vars(model)["_fitted"] = fitted
        return model

    def _settings_of(self, fitted: Fitted) -> dict[str, Any]:
        current = self.settings()
        of_use = {name: current[name] for name in _SETTINGS_OF_USE if name in current}
        return fitted.settings | of_use

    def _fit_lock(self) -> threading.RLock:
        """Held while the fit is replaced, so that no thread builds on one that is out of date."""
        lock: threading.RLock = vars(self).setdefault("_lock_of_fit", threading.RLock())
        return lock

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock_of_fit"}

    def _needs_refit(self) -> MissingMethodError:
        return MissingMethodError(
            f"{type(self).__name__} cannot be updated, and needs a refit: to learn from new rows "
            "of known users and items, fit it again on all the rows. To add new ids alone, use "
            "fold_in (fastrev fold-in)."
        )

    def _missing_method(self, method: str, purpose: str) -> MissingMethodError:
        return MissingMethodError(
            f"{type(self).__name__} cannot {purpose}, because its class has no {method} method. "
            "Write one, or derive the class from FactorModel."
        )

    def _diverged(self, when: str) -> DivergenceError:
        return DivergenceError(f"{type(self).__name__} diverged {when}. {self.divergence_remedy}")

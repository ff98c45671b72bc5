"""The `Model` that stands for an object with `fit` and `predict` in comparisons and studies."""

import contextlib
import copy
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s
from fastrev._utils.display import as_frame
from fastrev._utils.extras import import_extra
from fastrev._utils.files import Pathlike
from fastrev.core.checks import report_unknown_ids, report_unknown_rows
from fastrev.core.fitted import Fitted
from fastrev.core.listing import FoundIds
from fastrev.core.model import History, Model
from fastrev.core.predictions import as_predictions, in_row_order, pair_frame
from fastrev.core.rankings import Rankings
from fastrev.core.tasks import HeldOut, RatingScale
from fastrev.data.frames import id_pairs
from fastrev.data.ids import IdColumn, IdIndex
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, DivergenceError, MissingMethodError, SettingError
from fastrev.studies.external.blueprints import NESTING, Blueprint, Setting
from fastrev.studies.external.signatures import NO_DEFAULT, SEED_NAMES, is_empty, is_same

# fastrev has settings of these names, so an object's own go by "own_clip" and "own_n_threads".
_RESERVED = "clip", "n_threads"
# NumPy's older generator, which scikit-learn and Surprise use, takes no larger seed.
_SEED_LIMIT = 2**32
_ROWS_FOR_A_PROBE = 200


def shown_name(name: str) -> str:
    """The name under which an object's setting is tuned and reported."""
    return f"own_{name}" if name in _RESERVED else name


def training_frame(train: Reviews, *, with_text: bool = True) -> Any:
    """What `fit` is given: a new frame, from which no other row's rating or text can be reached."""
    columns: dict[str, Any] = {"user": train.user_column.raw(), "item": train.item_column.raw()}
    if with_text and train.text_column is not None:
        columns["text"] = train.texts
    if train.time_column is not None:
        columns["time"] = train.time_column.copy()
    if with_text and train.vector_column is not None:
        columns["vector"] = list(train.vector_column.values())
    return as_frame(columns).copy()


@contextlib.contextmanager
def _naming(label: str, step: str) -> Iterator[None]:
    """An error in the user's code keeps its type and its traceback, and says whose it is."""
    try:
        yield
    except Exception as error:
        error.add_note(f"Raised by the model {label!r}, in its {step}.")
        raise


@dataclasses.dataclass(frozen=True, eq=False)
class _FittedObject:
    """The user's fitted object, in the place of a model's weights. Its scores are ratings.

    `users` and `items` begin with the `n_trained` ids of the fit, and may go on with others.
    """

    model: Any
    label: str
    users: IdIndex
    items: IdIndex
    n_trained: tuple[int, int]

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        frame = pair_frame(self.users.ids[users], self.items.ids[items])
        with _naming(self.label, "predict, which gets only the columns user and item"):
            answer = self.model.predict(frame)
        source = f"The predict method of {self.label!r}"
        try:
            predictions = as_predictions(in_row_order(answer), len(users), source)
        except DataError as error:  # a study would note that as one failed trial, and go on
            raise SettingError(str(error)) from None
        is_missing = ~np.isfinite(predictions)
        if is_missing.any():
            raise self._not_finite(source, users[is_missing], items[is_missing])
        return predictions

    def _not_finite(self, source: str, users: Int32s, items: Int32s) -> Exception:
        """Other settings may mend a fit that diverged, but not a missing answer for new ids."""
        found = (
            f"{source} gave NaN or infinity for {len(users):,} of the pairs (first: the user "
            f"{self.users.ids[users[0]]!r} and the item {self.items.ids[items[0]]!r})."
        )
        n_users, n_items = self.n_trained
        if ((users < n_users) & (items < n_items)).any():
            return DivergenceError(f"{found} Its fit may have diverged.")
        return SettingError(
            f"{found} Each has a user or an item that was not in the training rows. Predict a "
            "number for those too, such as the mean rating."
        )

    def copy(self) -> Self:
        return self

    def is_finite(self) -> bool:
        return True

    def stored(self) -> dict[str, Any]:
        raise cannot_be_saved(self.label)


def cannot_be_saved(label: str) -> MissingMethodError:
    """The error for an attempt to write a plain object to a model file."""
    return MissingMethodError(
        f"{label!r} is a plain object, which cannot be saved, because a model file holds arrays "
        "and never a pickle. Fit and save it in your own program, or derive its class from "
        "fastrev.FactorModel or fastrev.TorchModel."
    )


@dataclasses.dataclass(kw_only=True, eq=False, init=False)
class Adapter(Model):
    """The base of the class that `adapted` makes for one object.

    That class holds the object's blueprint, so the digest of a model's class covers the object's
    code and arguments. The constructor takes the object's settings beside the fields, so that
    `dataclasses.replace` and `set_params` change them as they do any model's.
    """

    iterative = False
    l2_form = None
    _blueprint: ClassVar[Blueprint]
    _reads_text: ClassVar[bool]

    # No longer fields, which leaves these names to the object's own settings.
    epochs: ClassVar[int] = 1  # type: ignore[misc]
    patience: ClassVar[None] = None  # type: ignore[misc]

    _label: str
    _changes: dict[str, Any]

    def __init__(self, *, _label: str, _changes: dict[str, Any], **settings: Any) -> None:
        self._label = _label
        self._changes = _changes
        self.set_params(**settings)

    def __repr__(self) -> str:
        return f"<{self.title()}, labelled {self._label!r}>"

    @classmethod
    def name(cls) -> str:
        """The name of the object's class, in lower case."""
        return cls.__name__.lower()

    @classmethod
    def title(cls) -> str:
        """The name of the object's class."""
        return cls.__name__

    @property
    def reads_text(self) -> bool:
        """True unless the object says otherwise, as its code cannot be asked."""
        return self._reads_text

    # Settings

    @functools.cached_property
    def _given(self) -> dict[str, Setting]:
        """The object's settings as it was given, by their own names."""
        return self._blueprint.settings()

    def _seed_names(self) -> list[str]:
        """The object's own seed, and those of its parts that the user has not set."""
        return [
            name
            for name, setting in self._given.items()
            if name.rpartition(NESTING)[2] in SEED_NAMES
            and (NESTING not in name or is_same(*setting))
        ]

    def _own_names(self) -> dict[str, str]:
        """The object's name for each of its settings, by the name that is shown."""
        seed_names = self._seed_names()
        return {shown_name(name): name for name in self._given if name not in seed_names}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The object's settings, then fastrev's. `random_state` stands for the object's seeds."""
        own = {
            shown: self._changes.get(name, self._given[name].value)
            for shown, name in self._own_names().items()
        }
        return own | {name: getattr(self, name) for name in (*_RESERVED, "random_state")}

    def set_params(self, **settings: Any) -> Self:
        """Change settings of this adapter. The user's object stays as it is."""
        self._require_settings(settings)
        own_names = self._own_names()
        for name, value in settings.items():
            if name in own_names:
                self._changes = self._changes | {own_names[name]: value}
            else:
                setattr(self, name, value)
        return self

    def settings(self) -> dict[str, Any]:
        """The settings that JSON can hold, and any that may be tuned. The rest count as code."""
        return {
            name: value
            for name, value in super().settings().items()
            if _is_plain(value) or name in self._changes or name in self.search_space
        }

    def unchanged_settings(self) -> set[str]:
        """The settings that have their constructor's defaults, or that have no default there."""
        values = self.get_params()
        defaults = {shown: self._given[name].default for shown, name in self._own_names().items()}
        defaults |= {"clip": True, "n_threads": None, "random_state": 0}
        return {
            name
            for name, default in defaults.items()
            if default is not NO_DEFAULT and is_same(values[name], default)
        }

    def tunable_settings(self) -> set[str]:
        """Also those without a default, which the user had no way to leave open."""
        required = {name for name, setting in self._given.items() if setting.default is NO_DEFAULT}
        return self.unchanged_settings() | set(map(shown_name, required))

    # Fitting

    def new_object(self, seed: int) -> Any:
        """An unfitted object of the user's class, with these settings and this seed."""
        seeds = dict.fromkeys(self._seed_names(), seed % _SEED_LIMIT)
        with _naming(self._label, "constructor"):
            return self._blueprint.build(self._changes | seeds)

    def check(self, train: Reviews) -> None:
        """Raise the error that `fit` would, if pandas is missing or these rows do not suit."""
        import_extra("pandas", "frames", f"The model {self._label!r}")
        super().check(train)

    def prepare(self, train: Reviews) -> None:
        """Decode the texts, which every fit on these rows then shares."""
        if self.reads_text:
            _ = train.texts

    def _warn_of_idle_settings(self) -> None:
        """Any `epochs` is the object's own."""

    def _fit_rows(
        self,
        train: Reviews,
        validation: Reviews | None,
        *,
        given: Reviews,
        seed: int,
        history: History,
    ) -> Fitted:
        if validation is not None:
            self._require_usable(validation, "validation set")
        self._refuse_earlier_fit(train, seed)
        model = self.new_object(seed)
        frame = training_frame(train, with_text=self.reads_text)
        with _naming(self._label, "fit"):
            model.fit(frame, train.ratings.copy())

        users, user_rows = IdIndex.build(train.user_column)
        items, item_rows = IdIndex.build(train.item_column)
        fitted = Fitted(
            users=users,
            items=items,
            rated=(user_rows, item_rows),
            scale=RatingScale.of(train.ratings)._replace(mean=0.0, deviation=1.0),
            weights=_FittedObject(model, self._label, users, items, (len(users), len(items))),
            settings=self.settings(),
            history=history.epochs,
            best_epoch=1,
            seed=seed,
        )
        error = None if validation is None else self._validation_error(fitted, validation)
        history.record(None, error)
        return fitted

    def _refuse_earlier_fit(self, train: Reviews, seed: int) -> None:
        """Raise if an argument holds what `fit` writes, as a field of a fitted dataclass can.

        Such a dict or list looks like any setting. So a spare object is fitted on a few rows, with
        ratings that it cannot know, to see whether it writes there.
        """
        filled = [
            name
            for name, setting in self._given.items()
            if is_empty(setting.default) and not is_empty(setting.value)
        ]
        if not filled:
            return
        spare = self.new_object(seed)
        held = {name: getattr(spare, name, None) for name in filled}
        before = copy.deepcopy(held)
        rows = train[:_ROWS_FOR_A_PROBE]
        with contextlib.suppress(Exception):  # the real fit reports any error that matters
            spare.fit(training_frame(rows, with_text=self.reads_text), rows.ratings + 0.01)
        for name in filled:
            if not is_same(held[name], before[name]):
                raise SettingError(
                    f"The fit of {self._label!r} writes to {name}, which came filled, perhaps by "
                    "an earlier fit on rows that are now held out. Pass an object that has not "
                    f"been fitted, or have fit write to a copy of {name}."
                )

    def _validation_error(self, fitted: Fitted, validation: Reviews) -> float | None:
        wider, users, items = _with_ids(fitted, validation.user_column, validation.item_column)
        predict = functools.partial(self._ratings, wider.weights, wider.scale, clip=self.clip)
        return self._task.validation_error(predict, HeldOut(users, items, validation.ratings))

    # Using a fit. Other models see only that an id is unknown, but this one is told which it is.

    def predict(self, X: Any, *, unknown: str = "warn") -> Float64s:
        """The object's own predictions, as `Model.predict` gives any model's."""
        fitted = self.fitted_
        user_column, item_column = id_pairs(X)
        report_unknown_rows(
            unknown, user=fitted.users.rows(user_column), item=fitted.items.rows(item_column)
        )
        wider, users, items = _with_ids(fitted, user_column, item_column)
        return self._ratings(wider.weights, wider.scale, users, items, clip=self.clip)

    def recommend(
        self,
        users: Any,
        n: int = 10,
        *,
        candidates: Any = None,
        unknown: str = "warn",
        **options: Any,
    ) -> Rankings:
        """The items for which the object predicts most, as `Model.recommend` lists them."""
        fitted = self.fitted_
        asked = FoundIds.of(users, fitted.users, "user")
        offered = FoundIds.of([] if candidates is None else candidates, fitted.items, "item")
        report_unknown_rows(unknown, user=asked.rows)
        report_unknown_ids(unknown, *offered, "candidates", "The model is asked about them.")
        model = self._snapshot()
        new_users = IdColumn.of(asked.unknown_ids, "user")
        new_items = IdColumn.of(offered.unknown_ids, "item")
        model._fitted, _, _ = _with_ids(fitted, new_users, new_items)
        candidates = None if candidates is None else offered.ids
        return Model.recommend(model, asked.ids, n, candidates=candidates, **options)

    def save(self, path: Pathlike) -> None:
        """Raise a MissingMethodError, since only a pickle could hold the object."""
        raise cannot_be_saved(self._label)


def _with_ids(fitted: Fitted, users: IdColumn, items: IdColumn) -> tuple[Fitted, Int32s, Int32s]:
    """The fit with these ids added to those that it knows, and their rows in it."""
    user_index, user_rows = fitted.users.extended(users)
    item_index, item_rows = fitted.items.extended(items)
    assert isinstance(fitted.weights, _FittedObject)
    weights = dataclasses.replace(fitted.weights, users=user_index, items=item_index)
    wider = dataclasses.replace(fitted, users=user_index, items=item_index, weights=weights)
    return wider, user_rows, item_rows


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(each) for key, each in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, bool | int | str)

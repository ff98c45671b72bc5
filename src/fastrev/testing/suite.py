"""`check_model`, which runs every check that suits a model and reports those that fail."""

import dataclasses
import textwrap
import traceback
from collections.abc import Iterable
from typing import Any

from fastrev.errors import FastrevError, MissingExtraError, SettingError
from fastrev.studies.external.entries import as_model
from fastrev.testing import every_model, fitting, plain_objects, using
from fastrev.testing.case import Case, Check, Inapplicable

_MOST_EPOCHS = 3

_OF_EVERY_MODEL: list[Check] = [
    every_model.fit_and_predict,
    every_model.unknown_ids,
    every_model.row_order,
    every_model.repeatability,
    every_model.search_space,
    every_model.learning,
]
_OF_PLAIN_OBJECTS: list[Check] = [plain_objects.unchanged_input, plain_objects.refit]
_OF_SUBCLASSES: list[Check] = [
    fitting.unchanged_input,
    fitting.refit,
    fitting.settings,
    fitting.threads,
    fitting.held_out_rows,
    fitting.declared_text,
    fitting.rating_scale,
    fitting.best_epoch,
    using.lists,
    using.saving,
    using.folding_in,
    using.updating,
    using.explaining,
]

# These compare predictions, and so would only repeat the failure of a check that they rest on.
_NEED_EQUAL_FITS = {"refit", "threads", "held_out_rows", "declared_text", "rating_scale"}
_NEED_STEADY_PREDICTIONS = {"lists", "saving", "folding_in", "updating", "explaining"}
_RESTING_ON = {
    "unknown_ids": _NEED_STEADY_PREDICTIONS,
    "row_order": _NEED_STEADY_PREDICTIONS,
    "repeatability": _NEED_EQUAL_FITS,
}


def check_model(model: Any, *, skip: str | Iterable[str] = ()) -> dict[str, str]:
    """Test a model of your own, on a few synthetic reviews, as fastrev tests its own models.

    Every model must predict a finite number for known and unknown ids, in the rows' order and
    whatever else is asked with them. It must leave its input alone, repeat itself under one seed,
    forget an earlier fit, have a valid `search_space`, and learn planted biases. A subclass of
    `Model` is also tested on threads, held-out rows, scales of ratings, early stopping and lists
    and, where it has them, on saving, `fold_in`, `update` and `explain`.

    Parameters
    ----------
    model : object, class or str
        Anything that `compare` takes as one model: an object with `fit` and `predict`, a `Model`,
        the class of either, or a name. It is not changed. A `Model` is fitted for at most three
        epochs, unless it needs more to learn the biases.
    skip : str or list of str, optional
        The names of checks to leave out, such as `"learning"` for a model that is not meant to
        learn biases.

    Returns
    -------
    dict of str to str
        Each check's name, with "passed" or with "skipped" and the reason.

    Raises
    ------
    AssertionError
        If any check fails. The message names each one, and says what to do about it.
    SettingError
        If `skip` has a name that is not a check's.

    Examples
    --------
    ```python
    def test_my_model():
        fr.testing.check_model(Mine(l2=2.0))
    ```
    """
    skipped = {skip} if isinstance(skip, str) else set(skip)
    known = {check.__name__: None for check in _OF_EVERY_MODEL + _OF_PLAIN_OBJECTS + _OF_SUBCLASSES}
    for name in skipped - known.keys():
        raise SettingError(f"There is no check {name!r}. Choose from: {', '.join(known)}.")
    case = _case_for(model)
    checks = _OF_EVERY_MODEL + (_OF_PLAIN_OBJECTS if case.is_plain else _OF_SUBCLASSES)

    outcomes: dict[str, str] = {}
    failures: dict[str, Exception] = {}
    for check in checks:
        name = check.__name__
        try:
            if name in skipped:
                raise Inapplicable("as asked")
            if not _is_blocked(name, failures):
                check(case)
                outcomes[name] = "passed"
        except Inapplicable as reason:
            outcomes[name] = f"skipped: {reason}"
        except MissingExtraError:
            raise
        except Exception as error:
            failures[name] = error
    if failures:
        n_blocked = len(checks) - len(outcomes) - len(failures)
        message = _report(case.new().title(), failures, n_blocked)
        raise AssertionError(message) from next(iter(failures.values()))
    return outcomes


def _case_for(entry: Any) -> Case:
    try:
        model = as_model(entry)
    except SettingError as error:
        raise AssertionError(f"This model cannot take part in a comparison. {error}") from None
    if model.iterative:
        model = dataclasses.replace(model, epochs=min(model.epochs, _MOST_EPOCHS))
    return Case(model)


def _is_blocked(name: str, failed: Iterable[str]) -> bool:
    return any(each == "fit_and_predict" or name in _RESTING_ON.get(each, ()) for each in failed)


def _described(error: Exception) -> str:
    """A check's own message, or else the error with the line that raised it."""
    if isinstance(error, AssertionError | FastrevError) and str(error):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    lines = [
        f"{type(error).__name__}: {error}",
        *getattr(error, "__notes__", []),
        f"It came from {place.name}, at line {place.lineno} of {place.filename}.",
    ]
    return "\n".join(lines)


def _report(title: str, failures: dict[str, Exception], n_blocked: int) -> str:
    lines = [f"{title} failed these checks:"]
    for name, error in failures.items():
        lines += [f"- {name}:", textwrap.indent(_described(error), "    ")]
    if n_blocked:
        lines.append(f"Checks that were not run, because they rest on those: {n_blocked}.")
    return "\n".join(lines)

"""What an object with `fit` and `predict` promises, as scikit-learn's estimators do.

fastrev gives each fit a new object and new frames, so these checks call the object directly.
"""

from typing import Any

from fastrev._utils.arrays import Float64s
from fastrev.core.predictions import checked_predictions, in_row_order, pair_frame
from fastrev.data.reviews import Reviews
from fastrev.studies.external.adapter import Adapter, training_frame
from fastrev.studies.external.signatures import is_same
from fastrev.testing.case import Case, mirrored, require, require_equal


def _new_object(case: Case) -> Any:
    adapter = case.new()
    assert isinstance(adapter, Adapter)
    return adapter.new_object(seed=adapter.random_state or 0)


def _frame(case: Case, rows: Reviews) -> Any:
    return training_frame(rows, with_text=case.new().reads_text)


def _predictions(model: Any, frame: Any) -> Float64s:
    n_rows = len(frame)
    return checked_predictions(in_row_order(model.predict(frame)), n_rows, "predict")


def _contents(frame: Any) -> list[Any]:
    return [list(frame.index), frame.to_dict("list")]


def unchanged_input(case: Case) -> None:
    """`fit` and `predict` leave their arguments as they were."""
    model = _new_object(case)
    frame = _frame(case, case.train)
    ratings = case.train.ratings.copy()
    model.fit(frame, ratings)
    require(
        is_same(_contents(frame), _contents(_frame(case, case.train))),
        "fit changed the frame X that it was given. Work on X.copy(), or use X.assign(...).",
    )
    require(
        is_same(ratings, case.train.ratings),
        "fit changed the array y that it was given. Write y = y - mean, and not y -= mean.",
    )
    pairs = pair_frame(case.test.users, case.test.items)
    before = _contents(pairs)
    model.predict(pairs)
    require(
        is_same(_contents(pairs), before),
        "predict changed the frame X that it was given. Work on X.copy(), or use X.assign(...).",
    )


def refit(case: Case) -> None:
    """A second fit forgets the first."""
    model = _new_object(case)
    for rows in mirrored(case.reviews), case.train:
        model.fit(_frame(case, rows), rows.ratings.copy())
    require_equal(
        _predictions(model, pair_frame(case.test.users, case.test.items)),
        case.expected,
        "A second fit gave other predictions than a first one on the same rows. Make everything "
        "that is learned anew in fit, random generators included, and not in __init__.",
        case.tolerance,
    )

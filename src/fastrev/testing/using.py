"""What a fitted subclass of `Model` promises: lists, files, new rows and explanations."""

import copy
import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from fastrev.core.loading import load
from fastrev.core.model import Model
from fastrev.core.registry import MODELS
from fastrev.testing.case import (
    ROUNDING,
    Case,
    Inapplicable,
    every_pair,
    predicted,
    rebuilt,
    require,
    require_equal,
)

_LIST_LENGTH = 11
_SOME_CANDIDATES = ["item3", "item1", "item3", "new", *(f"item{n}" for n in range(20, 29))]


def _can_explain(model: Model) -> bool:
    return type(model)._account is not Model._account


def lists(case: Case) -> None:
    """A list by rating holds the best unclipped predictions among the items not yet seen."""
    model = case.early
    seen = set(zip(case.stages[0].users, case.stages[0].items, strict=True))
    users = [*model.user_ids_[:9], "new"]
    by = "rating" if model.predicts_ratings else None
    remedy = "_top_items must choose by the same scores as the weights' score gives."
    for candidates in None, _SOME_CANDIDATES:
        found = model.recommend(users, _LIST_LENGTH, candidates=candidates, by=by, unknown="ignore")
        for user, items, scores in zip(users, found, found.scores, strict=True):
            offered = set(candidates or model.item_ids_)
            allowed = [item for item in offered if (user, item) not in seen]
            require(
                len(set(items) & set(allowed)) == len(items) == min(_LIST_LENGTH, len(allowed)),
                "A list is short, or has an item that is repeated, seen or not a candidate. "
                "_top_items must follow all of its request.",
            )
            of_allowed = predicted(model, [(user, item) for item in allowed])
            best = np.sort(of_allowed)[::-1][:_LIST_LENGTH]
            of_listed = predicted(model, [(user, item) for item in items])
            require_equal(of_listed, best, f"A list lacks the best items. {remedy}", ROUNDING)
            problem = f"A list's scores are not its items' predictions. {remedy}"
            require_equal(scores[: len(items)], best, problem, ROUNDING)


def _saved_and_loaded(model: Model) -> Model:
    """The class is registered only meanwhile, as its name may be another's."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(MODELS, {model.name(): type(model)}),
    ):
        model.save(Path(folder, "model"))
        loaded = load(Path(folder, "model"))
    if "device" in model.get_params():  # a file opens on the CPU, which rounds otherwise than a GPU
        loaded.set_params(device=model.get_params()["device"])
    return loaded


def saving(case: Case) -> None:
    """A loaded model does all that the saved one did."""
    if type(case.early)._restore is Model._restore:
        raise Inapplicable("it has no _restore")
    try:
        json.dumps(case.early.settings())
    except TypeError:
        raise Inapplicable("a file cannot hold its settings") from None
    remedy = "The weights' stored() must give all that they hold, and _restore must read it back."
    pairs = [*every_pair(case.grown), ("new", "new")]
    for model in case.early, case.grown:
        loaded = _saved_and_loaded(model)
        require(
            type(loaded) is type(model) and loaded.history_ == model.history_,
            "The loaded model has another class or history. Leave save to the base class.",
        )
        require_equal(
            predicted(loaded, pairs),
            predicted(model, pairs),
            f"The loaded model gives other predictions. {remedy}",
        )
        require(
            list(loaded.recommend(model.user_ids_)) == list(model.recommend(model.user_ids_)),
            f"The loaded model gives other lists. {remedy}",
        )
        require(
            not _can_explain(model) or loaded.explain(*pairs[0]) == model.explain(*pairs[0]),
            f"The loaded model gives another explanation. {remedy}",
        )
        if model is case.early and case.can_fold_in:
            require_equal(
                predicted(loaded.fold_in(case.stages[1]).fold_in(case.stages[2]), pairs),
                predicted(case.grown, pairs),
                f"The loaded model folds in new ids differently. {remedy}",
                ROUNDING,
            )


def folding_in(case: Case) -> None:
    """`fold_in` adds new ids, and moves no prediction for the ids that were known."""
    if not case.can_fold_in:
        raise Inapplicable("it has no _fold_in")
    model = copy.deepcopy(case.early)  # a faulty `_fold_in` writes to the weights
    for rows in case.stages[1:]:
        pairs = [*every_pair(model), ("new", "item1"), ("user1", "new")]
        before = predicted(model, pairs)
        earlier = copy.copy(model)
        model.fold_in(rows)
        for later in model, earlier:
            require_equal(
                predicted(later, pairs),
                before,
                "Folding in changed predictions for known ids. _fold_in must return new weights "
                "in which the known ids' rows are as they were.",
            )
    last = case.stages[2]
    model.predict(last, unknown="error")
    require(
        last.items[0] not in model.recommend(last.users[0], len(model.item_ids_))[0],
        "A list holds an item that its user rated in the rows that were folded in. _top_items "
        "must leave out the seen items.",
    )


def updating(case: Case) -> None:
    """`update` moves predictions toward new ratings, and leaves the earlier fit whole."""
    if not case.fitted.can_update:
        raise Inapplicable("it has no _update")
    expected = case.expected
    earlier = copy.deepcopy(case.fitted)
    means = []
    for rating in 1, 5:
        rows = rebuilt(case.test, ratings=np.full(len(case.test), rating))
        updated = copy.copy(earlier).update(rows, check_scale=False)
        means.append(predicted(updated, rows).mean())
    require_equal(
        predicted(earlier, case.test),
        expected,
        "An update changed the earlier fit, which other threads may be using. _update must "
        "return new weights.",
    )
    require(
        means[0] < means[1] or not earlier.predicts_ratings,
        "Ratings of 5 raised the predictions no more than ratings of 1. _update must learn from "
        "the new rows.",
    )


def explaining(case: Case) -> None:
    """An explanation's terms add up to the prediction, for known, added and unknown ids."""
    model = case.grown
    if not _can_explain(model):
        raise Inapplicable("it has no _account")
    first, _, last = case.stages
    user = first.users[0]
    item = first.items[5]
    added = last.users[0], last.items[0]
    for pair in (user, item), added, (user, "new"), ("new", item), ("new", "new"):
        explanation = model.explain(*pair, unknown="ignore")
        problem = (
            f"The explanation of {pair} does not add up to its prediction. _account must give "
            "every term of the weights' score."
        )
        require_equal(explanation.prediction, model.predict([pair], unknown="ignore")[0], problem)
        require_equal(sum(explanation.terms.values()), explanation.prediction, problem, ROUNDING)
        json.dumps(explanation.to_dict())

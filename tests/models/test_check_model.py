"""`check_model` passes sound models, and names the fault of each broken one."""

import dataclasses
import re

import numpy as np
import pytest
from plain_models import Mine, variant

import fastrev as fr
from fastrev.core.registry import MODELS


def failed(model):
    with pytest.raises(AssertionError) as caught:
        fr.testing.check_model(model)
    return set(re.findall(r"^- (\w+):$", str(caught.value), re.M))


def answering(change):
    return variant(predict=lambda self, X: change(Mine.predict(self, X), X))


def fitting(after):
    def fit(self, X, y):
        Mine.fit(self, X, y)
        after(self, X, y)

    return variant(fit=fit)


def averaging(self, X, y):
    self.means = [*getattr(self, "means", []), self.mean]
    self.mean = np.mean(self.means)


def sharing(self, X, y):
    type(self).biases = vars(self).pop("biases")


def unseeded(self, X, y):
    self.mean += np.random.default_rng().uniform(0, 0.3)


def refusing(self, l2=5.0, k=4):
    if k > 4:
        raise ValueError("too wide")
    Mine.__init__(self, l2, k)


BROKEN_OBJECTS = [
    (answering(lambda p, X: p[1:]), "fit_and_predict"),
    (variant(fit=lambda self, X, y: 1 / 0), "fit_and_predict"),
    (variant(predict=lambda self, X: 3 + X["item"].map(self.biases)), "unknown_ids"),
    (variant(predict=lambda self, X: [3 + self.biases[x] for x in X["item"]]), "unknown_ids"),
    (answering(lambda p, X: p[np.argsort(X["user"].to_numpy())]), "row_order learning"),
    (answering(lambda p, X: p - p.mean() + 3), "row_order"),
    (fitting(unseeded), "repeatability"),
    (fitting(sharing), "repeatability"),
    (fitting(averaging), "refit"),
    (fitting(lambda self, X, y: X.insert(0, "rating", y)), "unchanged_input"),
    (fitting(lambda self, X, y: y.fill(0)), "unchanged_input"),
    (answering(lambda p, X: X.insert(0, "p", p) or p), "unchanged_input"),
    (variant(search_space={"l2": (0, 5)}), "search_space"),
    (variant(search_space={"alpha": [1]}), "search_space"),
    (variant(__init__=refusing), "search_space"),
    (answering(lambda p, X: np.full(len(X), 3.0)), "learning"),
    (answering(lambda p, X: p - 3), "learning"),
]


@pytest.mark.parametrize(("kind", "checks"), BROKEN_OBJECTS)
def test_a_broken_object_fails_the_check_for_its_fault(kind, checks):
    assert failed(kind()) == set(checks.split())


@dataclasses.dataclass
class Table:
    """The least that weights can be."""

    biases: np.ndarray

    def score(self, users, items):
        return np.append(self.biases, 0)[items]

    def copy(self):
        return Table(self.biases.copy())

    def is_finite(self):
        return True

    def stored(self):
        return {"biases": self.biases}


@dataclasses.dataclass(kw_only=True, eq=False)
class Least(fr.Model):
    def _train(self, training):
        items = training.ids[1]
        means = np.bincount(items, self.targets(training)) / (np.bincount(items) + 5)
        weights = self.weights(np.zeros(len(means)))
        for _ in range(self.epochs):
            weights.biases += (means - weights.biases) / 2
            yield 1.0, weights

    weights = Table

    def targets(self, training):
        return training.ratings


def trained_on(targets):
    return variant(Least, targets=lambda self, training: targets(training))


def shuffling(training):
    training.ids[0].sort()
    return training.ratings


def folding(self, new):
    return Table(np.append(self._weights().biases, np.zeros(60)) + 0.1)


def n_words(training):
    return training.reviews.text_column.lengths()


BROKEN_SUBCLASSES = [
    (variant(Least, __annotations__={"l2": float}, l2=1.0), "settings"),
    (trained_on(shuffling), "unchanged_input lists"),
    (trained_on(lambda t: t.ratings + t.team.size / 100), "threads"),
    (trained_on(lambda t: t.ratings + len(t.reviews.user_column.names) / 1e3), "held_out_rows"),
    (trained_on(lambda t: t.ratings + n_words(t) / 1e3), "declared_text"),
    (trained_on(lambda t: t.reviews.ratings - 3), "rating_scale"),
    (variant(Least, weights=variant(Table, copy=lambda self: self)), "best_epoch"),
    (variant(Least, _restore=lambda self, stored, sizes: Table(np.zeros(sizes[1]))), "saving"),
    (variant(Least, _fold_in=folding), "folding_in"),
    (variant(Least, _update=lambda self, new: self._weights().copy()), "updating"),
    (variant(Least, _account=lambda self, user, item: fr.ScoreTerms({"a": 9.0})), "explaining"),
    (
        variant(
            Least,
            _top_items=lambda self, request: fr.Model._top_items(
                self, dataclasses.replace(request, exclude_seen=False)
            ),
        ),
        "lists",
    ),
]


@pytest.mark.parametrize(("kind", "checks"), BROKEN_SUBCLASSES)
def test_a_broken_subclass_fails_the_check_for_its_fault(kind, checks):
    assert failed(kind) == set(checks.split())


def test_what_a_model_need_not_have_is_skipped():
    outcomes = fr.testing.check_model(Least)
    skipped = {name for name, outcome in outcomes.items() if outcome != "passed"}
    assert skipped == {"saving", "folding_in", "updating", "explaining"}


@pytest.mark.parametrize("model", [Mine, Mine(l2=50.0), variant(fr.MF), "hft", fr.Bias()])
def test_a_sound_model_passes_every_check_and_is_left_as_it_was(model):
    registered = dict(MODELS)
    assert set(fr.testing.check_model(model).values()) == {"passed"}
    assert registered == MODELS
    assert not hasattr(model, "mean")
    assert "_fitted" not in dir(model)


def test_checks_are_skipped_by_name():
    constant = answering(lambda p, X: np.full(len(X), 3.0))
    assert fr.testing.check_model(constant, skip="learning")["learning"].startswith("skipped")
    with pytest.raises(fr.SettingError, match="no check 'learn'"):
        fr.testing.check_model(constant, skip=["learn"])
    with pytest.raises(AssertionError, match="is not a model"):
        fr.testing.check_model(object())

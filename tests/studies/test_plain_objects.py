"""An object with `fit` and `predict` is scored as it would be by hand, and sees no held-out row."""

import dataclasses
import functools
import json
import threading

import numpy as np
import pandas as pd
import pytest
from plain_models import Mine, variant
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastrev as fr
from fastrev.core.training import Size
from fastrev.studies.engine.tuning import Tuner
from fastrev.studies.external.entries import as_model

SPARSE = fr.synthetic_reviews(500, 200, 120, words_per_review=5)
TRAIN, VALIDATION, TEST = SPARSE.split(0)


def result(model, reviews=SPARSE, seeds=1, **options):
    return fr.compare(reviews, {"it": model}, seeds, **options)["it"]


def by_hand(model, rows=TEST, clip=True):
    model.fit(TRAIN.to_frame()[["user", "item"]], TRAIN.ratings)
    predictions = model.predict(rows.to_frame()[["user", "item"]])
    return np.mean(((predictions.clip(1, 5) if clip else predictions) - rows.ratings) ** 2)


def trials(entry, budget=6):
    """The objects that tuning would fit."""
    proposals = Tuner(as_model(entry), budget, Size.of(TRAIN)).proposals()
    models = list(next(proposals))
    try:
        while True:
            models += proposals.send([1.0])
    except StopIteration:
        return [model.new_object(seed=7) for model in models]


def pipeline(**settings):
    ids = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["user", "item"]))
    model = make_pipeline(ids, Ridge(**settings))
    model.search_space = {"ridge__alpha": (2, 500)}
    return model


def test_the_tuned_figures_are_those_of_a_fit_by_hand_and_the_object_is_untouched():
    model = Mine()
    [run] = result(model, tune=6).runs
    assert run.tuned
    assert run.mse == pytest.approx(by_hand(Mine(**run.tuned)), rel=1e-12)
    assert run.validation_mse == pytest.approx(by_hand(Mine(**run.tuned), VALIDATION), rel=1e-12)
    assert vars(model) == {"l2": 5.0, "k": 4}


def test_a_pipeline_is_tuned_by_nested_names_unless_the_user_chose():
    comparison = fr.compare(SPARSE, [pipeline()], 1, tune=3)
    [run] = comparison["pipeline"].runs
    assert set(run.tuned) == {"ridge__alpha"}
    assert run.mse == pytest.approx(by_hand(clone(pipeline()).set_params(**run.tuned)))
    json.dumps(comparison.to_dict(), allow_nan=False)
    assert [each[-1].alpha for each in trials(pipeline(alpha=3.0))] == [3.0]
    assert trials(pipeline())[0][-1].random_state == 7
    assert trials(pipeline(random_state=1))[0][-1].random_state == 1


def test_it_is_given_the_training_rows_and_nothing_behind_them():
    fits, asked = [], []
    spy = variant(
        fit=lambda self, X, y: fits.append((X, y)),
        predict=lambda self, X: asked.append(X) or np.ones(len(X)),
    )
    result(spy(), SPARSE.with_vectors(np.arange(1000).reshape(500, 2)))
    [(X, y)] = fits
    assert list(X) == ["user", "item", "text", "time", "vector"]
    pd.testing.assert_frame_equal(X.iloc[:, :4], TRAIN.to_frame().drop(columns="rating"))
    np.testing.assert_array_equal(y, TRAIN.ratings)
    assert y.base is None
    assert X["vector"][0].base.shape == (len(TRAIN), 2)
    for frame, rows in zip(asked, (VALIDATION, TEST), strict=True):
        pd.testing.assert_frame_equal(frame, rows.to_frame()[["user", "item"]])


def number(ids):
    return np.array([int(each[4:]) for each in ids])


def test_its_own_answer_for_an_unknown_id_is_scored_and_listed():
    guess = variant(predict=lambda self, X: 1 + (number(X["user"]) * number(X["item"])) % 401 / 100)
    assert set(TEST.users) - set(TRAIN.users)
    assert result(guess).mse == pytest.approx(by_hand(guess()))
    fitted = as_model(guess).fit(TRAIN)
    for offered in None, ["item1", "item9001", "item9002", "item9003"]:
        found = fitted.recommend("user777", 2, candidates=offered, unknown="ignore")
        scores = 1 + 777 * number(offered or set(TRAIN.items)) % 401 / 100
        np.testing.assert_allclose(found.scores[0], np.sort(scores)[:-3:-1])


def test_a_top_n_object_gets_the_metrics_of_the_same_lists(small):
    def fit(self, X, y):
        self.counts = X["item"].value_counts()

    counts = variant(
        predicts_ratings=False, fit=fit, predict=lambda self, X: X["item"].map(self.counts)
    )
    clicks = fr.Reviews.from_arrays(small[0].users, small[0].items)
    comparison = fr.compare(clicks, {"it": counts()}, 1)
    assert comparison["it"].values == comparison["popular"].values


def test_it_is_clipped_as_our_models_are():
    wild = variant(predict=lambda self, X: np.full(len(X), 7.0))
    assert result(wild()).mse == pytest.approx(by_hand(wild()))
    assert result(variant(wild, clip=False)).mse == pytest.approx(by_hand(wild(), clip=False))
    report = fr.study("hit-rate", SPARSE, models=[wild()], seeds=1, workers=1)
    assert report.runs[1]["outcome"]["mse"] == pytest.approx(by_hand(wild(), clip=False))


def test_it_counts_as_a_text_model_and_gets_the_altered_texts():
    texts = []
    spy = variant(fit=lambda self, X, y: texts.append(list(X["text"])) or Mine.fit(self, X, y))
    fr.study("text", SPARSE, models=[spy()], seeds=1, workers=1)
    assert texts == [list(TRAIN.texts), list(TRAIN.shuffle_texts(0).texts)]
    assert not as_model(variant(reads_text=False)).reads_text


@pytest.mark.parametrize(
    "reshape",
    [
        list,
        lambda x: x[:, None],
        lambda x: pd.DataFrame({"p": x}),
        lambda x: pd.Series(x).sort_values(),
        lambda x: pd.Series(x, index=x.astype(str)),
    ],
)
def test_predictions_may_come_in_any_container(reshape):
    model = variant(predict=lambda self, X: reshape(Mine.predict(self, X)))
    assert result(model).mse == pytest.approx(by_hand(Mine()))


@pytest.mark.parametrize(
    ("predict", "error", "cause"),
    [
        (lambda self, X: np.ones(3), fr.SettingError, "'it': the length is 3"),
        (lambda self, X: np.ones((len(X), 2)), fr.SettingError, "shape"),
        (lambda self, X: None, fr.SettingError, "found None"),
        (lambda self, X: X["user"], fr.SettingError, "not numbers"),
        (lambda self, X: X["item"].map(self.biases), fr.SettingError, "not in the training rows"),
        (lambda self, X: np.full(len(X), np.nan), fr.DivergenceError, "'it' gave NaN"),
        (lambda self, X: X["text"], KeyError, "model 'it', in its predict"),
    ],
)
def test_bad_predictions_name_the_model_and_the_cause(predict, error, cause):
    with pytest.raises(error, match=cause):
        result(variant(predict=predict), fr.synthetic_reviews(300, 50, 200))


@dataclasses.dataclass
class Data(Mine):
    l2: float = 5.0
    k: int = 4
    biases: dict = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen(Mine):
    l2: float = 5.0
    k: int = 4


class Renamed(Mine):
    def __init__(self, l2=5.0, k=4, seed=None):
        self._penalty = l2
        self.width = k
        self.rng = np.random.default_rng(seed)

    l2 = property(lambda self: self._penalty)


class Estimator(Mine, BaseEstimator):
    pass


class Reporting(Mine):
    def get_params(self):
        return {"l2": self.l2, "k": self.k}


class Child(Mine):
    def __init__(self, extra=1, **settings):
        super().__init__(**settings)
        self.extra = extra


class Doubling(Mine):
    def __init__(self, l2=5.0, k=4):
        super().__init__(2 * l2, k)


class Hiding(Mine):
    def __init__(self, l2=5.0, k=4):
        self.inner = Mine(l2, k)

    l2 = property(lambda self: self.inner.l2)


@pytest.mark.parametrize("kind", [Mine, Data, Frozen, Renamed, Estimator, Reporting, Child, Hiding])
def test_only_the_settings_at_their_defaults_are_tuned(kind):
    assert len({each.l2 for each in trials(kind())}) == 6
    assert [each.l2 for each in trials(kind(l2=2.0))] == [2.0, 2.0]


def test_settings_that_cannot_be_read_back_are_never_guessed():
    assert trials(Doubling())[0].l2 == 10
    assert [each.l2 for each in trials(functools.partial(Doubling, 2.0))] == [4.0, 4.0]
    growing = variant(__init__=lambda self, widths=(4,): setattr(self, "widths", [*widths, 1]))
    for model in Doubling(l2=2.0), Hiding(k=8), growing(widths=[8]):
        with pytest.raises(fr.SettingError, match=r"does not keep .* functools.partial"):
            as_model(model)


def test_whole_ranges_stay_whole_and_a_grid_covers_the_objects_own_space():
    model = variant(search_space={"k": (2, 54)})
    assert {type(each.k) for each in trials(model)} == {int}
    assert [each.k for each in trials(model, "grid")] == [4, 2, 6, 18, 54]


def test_its_settings_may_have_the_names_of_ours():
    @dataclasses.dataclass
    class Clashing(Mine):
        search_space = {"epochs": [1, 2], "clip": [0.5, 1.0]}  # noqa: RUF012
        epochs: int = 1
        clip: float = 0.5
        name: str = "x"
        seed: int = 3
        l2 = 5.0

    assert {(each.epochs, each.clip, each.seed) for each in trials(Clashing())} == {
        (epochs, clip, 7) for epochs in (1, 2) for clip in (0.5, 1.0)
    }
    assert result(Clashing(epochs=5), tune=2).settings["own_clip"] == 0.5


class Remembering(Mine):
    """Never forgets a rating, so any leak shows as a lower error."""

    def __init__(self, l2=5.0, k=4):
        super().__init__(l2, k)
        self.known = {}

    def fit(self, X, y):
        self.known.update(zip(zip(X["user"], X["item"], strict=True), y, strict=True))
        self.fitted_ = True

    def predict(self, X):
        return np.array([self.known.get(x, 3.0) for x in zip(X["user"], X["item"], strict=True)])


class Holding:
    def __init__(self, parts=()):
        self.parts = parts

    def fit(self, X, y):
        self.parts[0].fit(X, y)

    def predict(self, X):
        return self.parts[0].predict(X)


@pytest.mark.parametrize(
    "wrap", [lambda x: x, lambda x: Holding([x]), lambda x: make_pipeline(x)], ids=range(3)
)
def test_nothing_carries_over_from_an_earlier_fit_or_split(wrap):
    model = Remembering()
    model.fit(SPARSE.to_frame(), SPARSE.ratings)
    known = dict(model.known)
    model.__class__ = variant(
        Remembering, __sklearn_tags__=lambda _: Estimator().__sklearn_tags__()
    )
    for seed, run in enumerate(result(wrap(model), seeds=2).runs):
        assert run.mse == pytest.approx(np.mean((SPARSE.split(seed)[2].ratings - 3) ** 2))
    assert model.known == known


def test_another_librarys_model_inside_it_starts_anew_and_is_seeded():
    class Foreign:
        def __init__(self, seed=None):
            self.seed = seed

        def fit(self, trainset):
            self.factors = np.ones(3)

    inner = Foreign()
    inner.fit(None)
    assert vars(trials(Holding(inner))[0].parts) == {"seed": 7}


def test_a_frozen_part_keeps_its_fit_but_a_frozen_whole_is_refused():
    fitted = pipeline().fit(TRAIN.to_frame()[["user", "item"]], TRAIN.ratings)
    model = make_pipeline(FrozenEstimator(fitted[0]), Ridge())
    assert result(model).mse == pytest.approx(by_hand(pipeline()))
    with pytest.raises(fr.SettingError, match="frozen"):
        result(FrozenEstimator(fitted))


def test_an_earlier_fit_in_a_dataclasss_field_is_refused():
    @dataclasses.dataclass
    class Filled(Remembering):
        known: dict = dataclasses.field(default_factory=dict)

    model = Filled()
    assert result(model, seeds=2).mse == result(Remembering(), seeds=2).mse
    model.fit(SPARSE.to_frame(), SPARSE.ratings)
    with pytest.raises(fr.SettingError, match="writes to known, which came filled"):
        result(model)


def test_a_setting_that_would_be_lost_is_reported():
    model = variant(n_sweeps=3)()
    model.n_sweeps = 30
    with pytest.warns(fr.FastrevWarning, match="n_sweeps"):
        as_model(model)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (Ridge().get_params(), "is not a model"),
        (variant(fit=lambda self, trainset: None), r"cannot be called as fit\(X, y\)"),
        (variant(__init__=lambda self, k: None), "Give each argument a default"),
        (variant(search_space=["l2"]), "must be a dict"),
        (variant(search_space={"alpha": [1, 2]}), "names no setting"),
        (Mine(k=threading.Lock()), "cannot be copied"),
    ],
)
def test_what_cannot_take_part_is_told_why(entry, cause):
    with pytest.raises(fr.SettingError, match=cause):
        result(entry, tune=2)

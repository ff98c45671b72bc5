"""HFT as McAuley's program trains it. benchmarks/test_hft.py holds it against the program."""

import numpy as np
import pytest
from helpers import mse, rebuilt, training_of
from real_data import real_set
from scipy.special import softmax

import fastrev as fr
from fastrev._kernels.models import hft_joint
from fastrev.errors import MissingMethodError, SettingError
from fastrev.models.recipes.hft import objective, trainer


@pytest.fixture(scope="module")
def parts():
    return fr.synthetic_reviews(1500, 120, 60, words_per_review=20).split()


def recipe(**settings):
    return fr.HFT.from_paper(**{"n_threads": 1, "epochs": 3} | settings)


def test_the_first_step_is_one_long_and_starts_from_zero_stars(parts, monkeypatch):
    points = []
    evaluate = objective.JointObjective.__call__

    def recording(self, point, gradient):
        points.append(point.copy())
        return evaluate(self, point, gradient)

    monkeypatch.setattr(objective.JointObjective, "__call__", recording)
    model = recipe(epochs=1, lbfgs_iterations=1).fit(parts[0])
    assert points[0][points[0] != 0].tolist() == [1]  # kappa
    assert np.linalg.norm(points[1] - points[0]) == pytest.approx(1)
    assert model.history_[0].train_mse > 2 * parts[0].ratings.var()  # which is no divergence


def test_topics_are_drawn_without_phis_normaliser(parts, team):
    fit = trainer.McAuleyTrainer(
        training_of(parts[0], team),
        document_side=1,
        n_topics=2,
        text_weight=1,
        l2=0,
        bias_l2=0,
        vocabulary_size=50,
        lbfgs_iterations=1,
    )
    fit.initialize()
    fit._psi[0] = np.log(3)  # phi is the same for both topics
    fit._sample_topics()
    totals = fit._objective._word_counts.sum(axis=1)
    assert totals[0] / totals.sum() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("stretch", [1, 10])
def test_the_attributes_give_the_predictions_and_an_unknown_id_adds_nothing(parts, stretch):
    train = rebuilt(parts[0], ratings=parts[0].ratings * stretch)
    model = recipe(patience=None).fit(train)
    user = model.user_ids_[0]
    item = model.item_ids_[0]
    user_bias = model.user_biases_[0]
    item_bias = model.item_biases_[0]
    product = model.user_factors_[0] @ model.item_factors_[0]
    pairs = [(user, item), (user, "new"), ("new", item), ("new", "new")]
    expected = model.mean_ + np.array([user_bias + item_bias + product, user_bias, item_bias, 0])
    np.testing.assert_allclose(model.predict(pairs, unknown="ignore"), expected, rtol=1e-5)
    assert abs(model.mean_ - train.ratings.mean()) > 1e-3 * stretch
    assert mse(model, train) == pytest.approx(model.history_[-1].train_mse, rel=1e-4)
    shares = softmax(model.kappa_ * model.item_factors_, axis=1)
    np.testing.assert_allclose(model.topic_shares_, shares, atol=1e-5)


def test_a_negative_kappa_gives_the_same_model(parts, monkeypatch):
    expected = recipe(epochs=1).fit(parts[0])
    initialize = trainer.McAuleyTrainer.initialize

    def negated(self):
        initialize(self)
        self._point.kappa[:] = -1

    monkeypatch.setattr(trainer.McAuleyTrainer, "initialize", negated)
    model = recipe(epochs=1).fit(parts[0])
    assert model.kappa_ == pytest.approx(expected.kappa_)
    np.testing.assert_allclose(model.item_factors_, expected.item_factors_, atol=1e-5)


def test_it_finds_planted_topics():
    rng = np.random.default_rng(0)
    users, items = rng.integers(40, size=(2, 600))
    words = np.array([["oak", "elm", "ash"], ["cod", "eel", "ray"]])
    texts = [" ".join(rng.choice(words[item % 2], 30)) for item in items]
    ratings = np.where(users % 2 == items % 2, 4.5, 1.5) + rng.normal(0, 0.1, 600)
    train, _, test = fr.Reviews.from_arrays(users, items, ratings, texts=texts).split()
    model = recipe(n_factors=2, epochs=10, patience=None).fit(train)
    assert sorted(map(sorted, model.top_words(3))) == sorted(map(sorted, words.tolist()))
    assert mse(model, test) < 0.1 * test.ratings.var()


def test_work_in_many_parts_gives_the_same_model_at_any_thread_count(parts, monkeypatch):
    whole = recipe(epochs=1, lbfgs_iterations=5).fit(parts[0]).predict(parts[0])
    monkeypatch.setattr(hft_joint, "WORK_PER_TASK", 300)
    on_one, on_three = (
        recipe(epochs=1, lbfgs_iterations=5, n_threads=n).fit(parts[0]).predict(parts[0])
        for n in (1, 3)
    )
    np.testing.assert_array_equal(on_one, on_three)
    np.testing.assert_allclose(on_one, whole, atol=1e-3)


def test_without_validation_rows_it_still_chooses_an_early_round(parts):
    train, _, test = parts
    chosen = recipe(epochs=20).fit(train)
    assert len(chosen.history_) == 20
    assert mse(chosen, test) < 0.8 * mse(recipe(epochs=20, patience=None).fit(train), test)


@pytest.mark.parametrize(
    "setting", [{"l2": 5.0}, {"bias_l2": 5.0}, {"topics": "user"}, {"vocabulary_size": 9}]
)
def test_an_inherited_setting_takes_effect(parts, setting):
    usual, changed = (recipe(epochs=1, **each).fit(parts[0]) for each in ({}, setting))
    assert np.abs(usual.predict(parts[0]) - changed.predict(parts[0])).max() > 0.01


@pytest.mark.parametrize("setting", [{"l2": None}, {"bias_l2": None}, {"text_weight": 0}])
def test_a_value_that_the_program_has_no_use_for_is_refused(parts, setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        recipe(**setting).fit(parts[0])


def test_it_has_no_update(parts):
    with pytest.raises(MissingMethodError):
        recipe(epochs=1).fit(parts[0]).update(parts[1])


def test_it_reaches_the_programs_error_on_musical_instruments():
    """The program's test MSE on this split averaged 0.841 over ten seeds, give or take 0.010."""
    train, validation, test = real_set("musical_instruments").split(0)
    models = [recipe(epochs=2, random_state=seed) for seed in range(5)]
    errors = [mse(model.fit(train, validation=validation), test) for model in models]
    assert np.mean(errors) == pytest.approx(0.841, rel=0.03)

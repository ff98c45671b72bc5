"""Blend learns from text, leaks no rating, beats the biases, and says what it learned."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import mse, rebuilt
from real_data import real_set, tuned_bias_error

import fastrev as fr
from fastrev.models.blend.features import Group
from fastrev.models.blend.rows import ShuffledRows


@pytest.fixture(scope="module")
def fitted(small):
    return fr.Blend(n_factors=8, n_folds=3).fit(small[0])


def test_it_learns_planted_tastes_from_text_and_loses_that_with_shuffled_text():
    train, _, test = fr.synthetic_reviews(6000, 500, 600).split()
    bias = mse(fr.Bias().fit(train), test)
    real = mse(fr.Blend().fit(train), test)
    shuffled = mse(fr.Blend().fit(train.shuffle_texts()), test)
    assert real < 0.8 * bias
    assert shuffled == pytest.approx(bias, rel=0.03)


def test_no_feature_leaks_a_rows_own_rating():
    """The ratings are noise that only a row's own text and its twin give away."""
    reviews = fr.synthetic_reviews(3000, 300, 200)
    stars = np.random.default_rng(0).integers(1, 6, 3000)
    texts = [f"{text} {f'stars{n} ' * 9}" for text, n in zip(reviews.texts, stars, strict=True)]
    items = [*reviews.items, *(f"other {item}" for item in reviews.items)]
    with_twins = fr.Reviews.from_arrays([*reviews.users] * 2, items, [*stars] * 2, texts * 2)
    train, _, test = with_twins.split()
    model = fr.Blend().fit(train)
    assert model.history_[0].train_mse > 0.8 * stars.var()
    assert mse(model, test) < 1.05 * test.ratings.var()


def test_use_text_false_ignores_the_text(small):
    train, _, test = small
    without = fr.Blend().fit(rebuilt(train, texts=None, times=train.times)).predict(test)
    np.testing.assert_array_equal(fr.Blend(use_text=False).fit(train).predict(test), without)


def test_the_user_biases_are_ridge_solutions_under_one_penalty(fitted, small):
    """Each satisfies (count + penalty) * beta_u = sum (r - alpha - beta_i)."""
    train = small[0]
    users, items = fitted.locate(train)
    sums = np.bincount(users, train.ratings - fitted.mean_ - fitted.item_biases_[items])
    counts = np.bincount(users)
    penalty = np.median(sums / fitted.user_biases_ - counts)
    assert penalty > 0
    np.testing.assert_allclose(fitted.user_biases_, sums / (counts + penalty), atol=1e-5)


def test_the_biases_are_the_explanations_terms_after_loading_and_folding_in(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    model.fold_in(fr.Reviews.from_arrays(["new", "user1"], ["item1", "new"], [5, 1]))
    model.user_biases_[:] = 0  # only a copy
    for pair in ("user1", "item1"), ("new", "new"):
        [user], [item] = model.locate([pair])
        terms = model.explain(*pair).terms
        assert terms["mean"] == model.mean_
        assert terms["user bias"] == pytest.approx(model.user_biases_[user])
        assert terms["item bias"] == pytest.approx(model.item_biases_[item])


def test_the_docstring_and_the_manual_describe_every_term_of_an_explanation(fitted):
    names = {group.value for group in Group}
    terms = fitted.explain("user1", "item1").terms
    assert set(terms) - {"mean", "user bias", "item bias", "clipping"} == names
    manual = (Path(__file__).parents[2] / "docs" / "blend.md").read_text("utf-8")
    for name in names:
        assert name in fr.Blend.__doc__
        assert name in manual


@pytest.mark.parametrize(("name", "gain"), [("imdb_5_core", 0.05), ("instant_video", 0.02)])
def test_it_beats_a_tuned_bias_on_real_reviews(name, gain):
    train, _, test = real_set(name).split(0)
    assert mse(fr.Blend().fit(train), test) < (1 - gain) * tuned_bias_error(name, 0)


def test_a_large_set_gets_shorter_text_vectors_unless_their_length_is_set(
    small, monkeypatch, tmp_path
):
    monkeypatch.setattr("fastrev.models.blend.model._BYTES_FOR_VECTORS", 200_000)
    for n_factors, width in (None, 24), (64, 64):
        model = fr.Blend(n_factors=n_factors, n_folds=2, ranker=False).fit(small[0])
        assert model.fitted_.weights.encoder.width == width
        model.save(tmp_path / "model")
        loaded = fr.load(tmp_path / "model")
        np.testing.assert_array_equal(loaded.predict(small[0]), model.predict(small[0]))


def test_a_basis_from_a_sample_of_the_text_keeps_the_texts_gain(monkeypatch):
    train, _, test = fr.synthetic_reviews(6000, 500, 500).split()

    def error(**settings):
        model = fr.Blend(n_factors=16, n_folds=4, ranker=False, **settings).fit(train)
        return fr.evaluate(model, test, unknown="ignore").mse

    without_text = error(use_text=False)
    with_all_text = error()
    for limit in "_MOST_TOKENS_FOR_BASIS", "_TOKENS_IN_A_SAMPLE", "_TOKENS_PER_PART":
        monkeypatch.setattr(f"fastrev.models.blend.lsa.{limit}", 30_000)
    with_a_sample = error()
    assert with_a_sample != with_all_text
    assert without_text - with_a_sample > 0.9 * (without_text - with_all_text) > 0.05


def test_stages_that_take_turns_give_the_same_bits_as_side_by_side(small, monkeypatch):
    train, _, test = small

    def answers():
        model = fr.Blend(n_folds=3, n_threads=4).fit(train)
        return model.predict(test, unknown="ignore").tobytes(), model.recommend(train.users[0])[0]

    side_by_side = answers()
    monkeypatch.setattr("fastrev._utils.nested_threads.SPARE_BYTES", 0)
    assert answers() == side_by_side


def test_a_fold_skips_only_what_its_features_do_not_read(small, monkeypatch):
    train, _, test = small
    model = fr.Blend(n_folds=20, ranker=False)
    skipping = model.fit(train).predict(test, unknown="ignore")
    hiding = ShuffledRows.hiding
    monkeypatch.setattr(
        ShuffledRows, "hiding", lambda *a: dataclasses.replace(hiding(*a), wanted=(None, None))
    )
    np.testing.assert_array_equal(model.fit(train).predict(test, unknown="ignore"), skipping)

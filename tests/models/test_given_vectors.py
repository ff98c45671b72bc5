"""Blend and Ranker on reviews that come with vectors."""

import copy
import functools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import mse, training_of

import fastrev as fr
from fastrev._utils import memory
from fastrev.core import model_file
from fastrev.errors import DataError, DataWarning, ModelFileError, NotEnoughMemoryError
from fastrev.models.ranking.ranker import shared_directions
from fastrev.models.ranking.ranker.given_vectors import VectorEncoder
from fastrev.models.ranking.ranker.shared_directions import PairSample

N_TRAITS = 4
# Written by format 3 from generated reviews. They must open for ever, so never write them again.
FORMAT_3 = Path(__file__).parent / "format_3"
each_model = pytest.mark.parametrize("model", [fr.Blend, fr.Ranker])
with_and_without_text = pytest.mark.parametrize("has_text", [False, True])


@functools.cache
def planted(has_text=False, width=24, n_users=200, choosiness=1):
    """Users choose and like items by tastes that the vectors show, and that no word does."""
    rng = np.random.default_rng(0)
    n_traits = min(width, N_TRAITS)
    tastes = rng.normal(size=(n_users, n_traits))
    traits = rng.normal(size=(250, n_traits))
    appeal = -choosiness * np.square(tastes[:, None] - traits).sum(axis=2)
    items = np.argsort(-appeal - rng.gumbel(size=appeal.shape), axis=1)[:, :6].ravel()
    users = np.repeat(np.arange(n_users), 6)
    ratings = (tastes[users] * traits[items]).sum(axis=1) + rng.normal(0, 0.5, len(users))
    mixing = np.linalg.qr(rng.normal(size=(width, n_traits))).Q.T * np.sqrt(width / n_traits)
    vectors = (tastes[users] + traits[items]) @ mixing + rng.normal(0, 0.3, (len(users), width))
    texts = [[f"w{n}" for n in words] for words in rng.integers(100, size=(len(users), 6))]
    reviews = fr.Reviews.from_arrays(users, items, ratings, texts if has_text else None)
    return reviews.with_vectors(vectors).split(fractions=(3, 1))


def planted_ratings(has_text=False, width=24):
    """Enough rows for Blend's stacker, of pairs drawn at random, so that biases explain little."""
    return planted(has_text, width, n_users=700, choosiness=0)


@functools.cache
def _fitted(model, has_text):
    return model().fit(planted(has_text)[0])


def fitted(model, has_text=False):
    return pickle.loads(pickle.dumps(_fitted(model, has_text)))


def scores(model, rows):
    return model.predict(rows, unknown="ignore")


def ndcg(model, rows):
    return fr.evaluate(model, rows, metrics=["ndcg@10"], unknown="ignore")["ndcg@10"]


def ratings_model(train):
    return fr.Blend(ranker=False).fit(train)


@functools.cache
def informed_blend(has_text):
    return ratings_model(planted_ratings(has_text)[0])


def shuffled(train):
    return train.with_vectors(np.random.default_rng(0).permutation(train.vectors))


@with_and_without_text
def test_planted_vectors_help_blend_and_shuffled_ones_change_nothing(has_text):
    train, test = planted_ratings(has_text)
    plain = ratings_model(train.with_vectors(None))
    informed = informed_blend(has_text)
    assert informed.n_vector_directions_ == N_TRAITS
    assert mse(informed, test) < 0.6 * mse(plain, test)
    assert np.array_equal(scores(ratings_model(shuffled(train)), test), scores(plain, test))


@with_and_without_text
def test_planted_vectors_help_ranker_and_shuffled_ones_change_nothing(has_text):
    train, test = planted(has_text)
    plain = fr.Ranker().fit(train.with_vectors(None))
    informed = fitted(fr.Ranker, has_text)
    assert informed.n_vector_directions_ == N_TRAITS
    assert ndcg(informed, test) > 1.3 * ndcg(plain, test)
    assert np.array_equal(scores(fr.Ranker().fit(shuffled(train)), test), scores(plain, test))
    assert ndcg(fitted(fr.Blend, has_text), test) == ndcg(informed, test)


@pytest.mark.parametrize("width", [2, 4096])
def test_the_narrowest_and_the_widest_vectors_help(width):
    train, test = planted_ratings(width=width)
    assert mse(ratings_model(train), test) < 0.6 * mse(fr.Bias().fit(train), test)


def test_no_scale_offset_or_constant_number_matters(tmp_path):
    train, test = planted_ratings()
    scales = np.geomspace(1e-30, 1e30, train.vectors.shape[1])
    changed = np.c_[(train.vectors + 500.0) * scales, np.full((len(train), 2), [0, 1e33])]
    ratings_model(train.with_vectors(changed)).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    assert model.n_vector_directions_ == N_TRAITS
    assert mse(model, test) == pytest.approx(mse(informed_blend(False), test), rel=0.02)


@pytest.mark.parametrize("width", [2, 30, 300])
@pytest.mark.parametrize("kind", ["normal", "standard_cauchy", "sparse", "constant", "zeros"])
def test_noise_has_no_direction(kind, width, team):
    train, _ = planted()
    rng = np.random.default_rng(width)
    shape = len(train), width
    special = {"sparse": rng.random(shape) < 0.02, "constant": np.full(shape, 0.1)}
    special["zeros"] = np.zeros(shape)
    vectors = special[kind] if kind in special else getattr(rng, kind)(size=shape)
    assert VectorEncoder.learn(training_of(train.with_vectors(vectors), team)).n_directions == 0


def test_the_directions_are_the_eigenvectors_of_the_covariance_between_an_ids_reviews(team):
    train = planted(width=5)[0][:300]
    vectors = train.vectors - train.vectors.mean(axis=0)
    products = np.zeros((5, 5))
    weight = 0
    for ids in train.users, train.items:
        for one in set(ids):
            own = vectors[ids == one]
            products += (np.outer(own.sum(axis=0), own.sum(axis=0)) - own.T @ own) / len(own)
            weight += len(own) - 1
    covariances, expected = np.linalg.eigh(products / weight)

    sample = PairSample.of(training_of(train, team), np.arange(300), vectors.__getitem__, 5)
    basis, variances, correlations = sample.directions(2)
    assert np.allclose(np.abs(basis.T @ expected[:, :-3:-1]), np.eye(2), atol=1e-3)
    assert np.allclose(variances * correlations, covariances[:-3:-1], rtol=1e-3)


def test_a_sample_of_the_rows_finds_the_same_space(team, monkeypatch):
    training = training_of(planted()[0], team)
    whole = np.linalg.qr(VectorEncoder.learn(training).basis).Q
    monkeypatch.setattr(shared_directions, "_MOST_NUMBERS", 24 * 200)
    sampled = np.linalg.qr(VectorEncoder.learn(training).basis).Q
    assert 0.98 < np.linalg.svd(whole.T @ sampled).S.min() < 1 - 1e-6


def test_no_held_out_vector_is_read_and_threads_change_nothing():
    train, test = planted(has_text=True)
    wild = 1e6 * np.random.default_rng(0).normal(size=test.vectors.shape)
    whole = fr.concat([train, test]).with_vectors(np.r_[train.vectors, wild])
    held_out = whole[len(train) :]
    other = fr.Blend(n_threads=3).fit(whole[: len(train)], validation=held_out)
    assert np.array_equal(scores(other, held_out), scores(fitted(fr.Blend, True), test))
    assert ndcg(other, held_out) == ndcg(fitted(fr.Blend, True), test)


def test_blend_without_text_leaves_the_vectors_out_too(tmp_path):
    train, test = planted()
    model = fr.Blend(use_text=False).fit(train).update(test)
    assert not model.reads_text
    model.save(tmp_path / "model")
    _, stored = model_file.read(tmp_path / "model")
    assert not any("given_vectors" in name for name in stored._arrays)


@each_model
@with_and_without_text
def test_a_saved_model_lists_explains_and_learns_as_the_original_does(model, has_text, tmp_path):
    train, test = planted(has_text)
    original = fitted(model, has_text)
    original.save(tmp_path / "model")
    assert model_file.read(tmp_path / "model")[0]["format"] == (4 if model is fr.Blend else 3)
    outcomes = []
    for each in original, fr.load(tmp_path / "model"):
        each.fold_in(test[::2]).update(test[1::2])
        explanation = each.explain(train.users[0], train.items[-1])
        assert sum(explanation.terms.values()) == pytest.approx(explanation.prediction, abs=1e-4)
        assert any("review text" in term for term in explanation.terms)
        similar = each.similar_items(train.items[0])[0]
        outcomes.append((scores(each, train).tolist(), explanation.terms, similar))
        each.save(tmp_path / "again")
        assert np.array_equal(scores(fr.load(tmp_path / "again"), train), scores(each, train))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("method", ["fold_in", "update"])
@with_and_without_text
def test_a_new_item_is_placed_by_its_vector(method, has_text):
    """Two new items have one review each, from strangers, and differ only in their vectors."""
    axis = planted_ratings(has_text)[0].vectors[0]
    new = fr.Reviews.from_arrays(["a", "b"], ["like", "unlike"], [0, 0]).with_vectors([axis, -axis])
    train, _ = planted_ratings(has_text)
    blend = getattr(copy.copy(informed_blend(has_text)), method)(new)
    like, unlike = (scores(blend, [(user, item) for user in train.users]) for item in new.items)
    assert np.corrcoef(like - unlike, train.vectors @ axis)[0, 1] > 0.4

    train, _ = planted(has_text)
    axis = train.vectors[0]
    ranker = getattr(fitted(fr.Ranker, has_text), method)(new.with_vectors([axis, -axis]))
    for name, sign in ("like", 1), ("unlike", -1):
        similar = ranker.similar_items(name, exclude=new.items)[0]
        likeness = train.vectors[np.isin(train.items, similar)] @ axis
        assert sign * likeness.mean() > 0.5 * (train.vectors @ axis).std()


@each_model
@pytest.mark.parametrize("method", ["fold_in", "update"])
def test_further_rows_need_vectors_like_the_fits(model, method):
    train, test = planted(has_text=True)
    trained = fitted(model, True)
    learn = getattr(trained, method)
    before = trained.fitted_
    with pytest.raises(DataError, match=r"vectors of 24 numbers, and these rows have 5\."):
        learn(test.with_vectors(test.vectors[:, :5]))
    with pytest.raises(DataError, match="text but no vectors"):
        learn(test.with_vectors(None))
    assert trained.fitted_ is before

    bare = fr.Reviews.from_arrays(["new"] * 3, train.items[:3], [2, 3, 4])
    with pytest.warns(DataWarning, match="rows without a review") as caught:
        learn(bare)
    assert caught[0].filename == __file__
    with_zeros = getattr(fitted(model, True), method)(bare.with_vectors(np.zeros((3, 24))))
    assert np.array_equal(scores(trained, bare), scores(with_zeros, bare))


@pytest.mark.parametrize("n_rows", [1, 9])
def test_a_few_rows_are_fitted_and_saved(n_rows, tmp_path):
    train, test = planted()
    fr.Blend().fit(train[:n_rows]).update(test[:5], check_scale=False).save(tmp_path / "model")
    assert np.isfinite(scores(fr.load(tmp_path / "model"), test)).all()


@pytest.mark.parametrize("name", ["blend_without_text", "ranker_with_text"])
def test_files_of_format_3_open_whole_and_encode_further_vectors_as_they_did(name):
    expected = json.loads((FORMAT_3 / "expected.json").read_text())
    model = fr.load(FORMAT_3 / f"{name}.fastrev").fold_in(fr.read(expected["new rows"]))
    np.testing.assert_allclose(
        scores(model, expected["pairs"]), expected[name]["scores"], atol=1e-3
    )
    assert model.recommend("new", 3)[0] == expected[name]["list"]


@each_model
def test_a_file_whose_entries_for_vectors_do_not_fit_is_refused(model, tmp_path):
    fitted(model).save(tmp_path / "model")
    header, stored = model_file.read(tmp_path / "model")
    names = [name for name in stored._arrays if "given_vectors" in name]
    assert names
    for name in names:
        cut = np.ravel(stored._arrays[name])[1:]
        model_file.write(tmp_path / "changed", header, stored._arrays | {name: cut})
        with pytest.raises(ModelFileError, match="given_vectors"):
            fr.load(tmp_path / "changed")


@each_model
def test_vectors_that_the_memory_cannot_take_are_refused(model, monkeypatch):
    train, _ = planted_ratings(width=4096)
    monkeypatch.setattr(memory, "_LARGEST_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 20e6)
    with pytest.raises(NotEnoughMemoryError, match="vectors"):
        model().fit(train)

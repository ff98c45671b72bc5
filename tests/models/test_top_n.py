"""What the top-N models promise beyond the contract of every model, and their mathematics."""

import copy

import numpy as np
import pandas as pd
import pytest
from helpers import rebuilt
from quick_models import TOP_N_MODELS, quick

import fastrev as fr
from fastrev._utils import memory
from fastrev.models.ranking.ease.inverse import invert

each_model = pytest.mark.parametrize("name", TOP_N_MODELS)


def purchases_of(model, reviews):
    matrix = np.zeros((len(model.user_ids_), len(model.item_ids_)))
    matrix[model.locate(reviews)] = 1
    return matrix


@each_model
def test_purchases_come_as_reviews_a_frame_or_pairs(name, small):
    train, _, test = small
    expected = quick(name).fit(rebuilt(train, ratings=None, texts=None)).predict(test)
    frame = pd.DataFrame({"product_id": train.items, "customer_id": train.users})
    for form in frame, list(zip(train.users, train.items, strict=True)):
        np.testing.assert_array_equal(quick(name).fit(form).predict(test), expected)
    assert expected.std() > 0


@each_model
def test_a_frame_gives_its_ratings_texts_and_times(name, small):
    train = rebuilt(small[0], times=1.6e9 + 3600 * np.arange(len(small[0])))
    from_frame = quick(name).fit(train.to_frame()).predict(small[2])
    np.testing.assert_array_equal(from_frame, quick(name).fit(train).predict(small[2]))


@each_model
def test_no_squared_error_is_taken_of_scores(name, small):
    train, validation, test = small
    model = quick(name).fit(train, validation=rebuilt(validation, ratings=None))
    assert [epoch[:3] for epoch in model.history_] == [(1, None, None)]
    np.testing.assert_array_equal(model.predict(test), quick(name).fit(train).predict(test))
    with pytest.raises(fr.DataError, match="predicts no ratings"):
        model.score(test, test.ratings)
    assert "Rating" not in repr(model.explain(train.users[0], train.items[0]))


@each_model
def test_purchases_can_be_folded_into_a_fit_on_ratings(name, small):
    model = quick(name).fit(rebuilt(small[0], ratings=small[0].ratings * 20))
    model.fold_in(fr.Reviews.from_arrays(["new"] * 5, model.item_ids_[:5]))
    assert len(model.recommend("new", unknown="error")[0]) == 10


@pytest.mark.parametrize("name", ["popular", "ease"])
def test_an_unknown_user_gets_the_items_with_the_most_rows(name, small):
    counts = pd.Series(small[0].items).value_counts()
    [listed] = quick(name).fit(small[0]).recommend("nobody", unknown="ignore")
    assert counts[listed].tolist() == counts[:10].tolist()


@pytest.mark.parametrize("size", [1, 7, 512, 1100])
def test_the_blocked_inverse_is_the_inverse(size, team):
    rows = np.random.default_rng(size).random((size + 5, size)) < 0.05
    gram = rows.T.astype(float) @ rows + 3 * np.eye(size)
    matrix = gram.astype(np.float32)
    invert(matrix, team)
    np.testing.assert_allclose(matrix, np.linalg.inv(gram), atol=2e-5)


def test_each_of_eases_columns_is_a_ridge_regression_on_the_other_items(small):
    train = small[0]
    model = fr.EASE(l2=7).fit(train)
    x = purchases_of(model, train)
    others = np.delete(x, 4, axis=1)
    ridge = np.linalg.solve(others.T @ others + 7 * np.eye(others.shape[1]), others.T @ x[:, 4])
    np.testing.assert_allclose(model.item_weights_[:, 4], np.insert(ridge, 4, 0), atol=1e-5)
    scores = x @ model.item_weights_
    np.testing.assert_allclose(model.predict(train), scores[model.locate(train)], atol=1e-5)


def test_an_item_folded_into_ease_gets_the_column_that_a_fit_would_give_it(small):
    train = small[0]
    is_late = train.items == train.items[0]
    grown = fr.EASE().fit(train[~is_late]).fold_in(train[is_late])
    pairs = [(user, train.items[0]) for user in grown.user_ids_]
    np.testing.assert_allclose(grown.predict(pairs), fr.EASE().fit(train).predict(pairs), atol=1e-5)


def test_ease_refuses_a_catalogue_whose_table_would_not_fit(monkeypatch):
    wide = fr.Reviews.from_arrays(np.arange(60_000) % 99, range(60_000))
    with pytest.raises(fr.DataError, match=r"at most 50,000 items.*Ranker"):
        fr.EASE().fit(wide)
    monkeypatch.setattr(memory, "available_bytes", lambda: 1e9)
    with pytest.raises(fr.NotEnoughMemoryError, match=r"20,000 items.*Ranker"):
        fr.EASE().fit(wide[:20_000])


@pytest.fixture(scope="module")
def growing():
    """Early and late rows of users who keep to a genre. Half of the items come late."""
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=1600)
    is_late = np.arange(1600) >= 800
    items = (rng.integers(10, size=1600) + 10 * is_late) * 8 + users % 8
    reviews = fr.Reviews.from_arrays(users, items)
    is_late = reviews.items.astype(int) >= 80
    late, test = reviews[is_late].split(fractions=(0.8, 0.2))
    every = rebuilt(
        late,
        **{k: np.r_[getattr(reviews[~is_late], k), getattr(late, k)] for k in ("users", "items")},
        ratings=None,
    )
    return reviews[~is_late], late, every, test


@each_model
def test_an_update_gains_what_a_new_fit_would(name, growing, tmp_path):
    early, late, every, test = growing
    model = quick(name).fit(early)
    updated = copy.copy(model).update(late[:100]).update(late[100:])
    before, after, refitted = (
        fr.evaluate(each, test, metrics=["ndcg@10"], unknown="ignore")["ndcg@10"]
        for each in (model, updated, quick(name).fit(every))
    )
    assert after - before >= 0.9 * (refitted - before) > 0

    pairs = [(user, item) for user in ("1", "2") for item in updated.item_ids_]
    expected = updated.predict(pairs)
    # The same rows again count only once. They can only reorder the ties in Ranker's histories.
    again = copy.copy(updated).update(late).predict(pairs)
    np.testing.assert_allclose(again, expected, atol=0.1 if name == "ranker" else 1e-6)
    updated.fold_in(fr.Reviews.from_arrays(["1", "9", "new"], ["newer", "newer", "1"]))
    updated.save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(pairs), expected)
    assert loaded.explain("17", "newer") == updated.explain("17", "newer")
    assert list(loaded.similar_items(["1", "newer"])) == list(updated.similar_items(["1", "newer"]))


@each_model
def test_an_update_also_learns_the_rows_that_were_only_folded_in(name, growing):
    early, late, _, test = growing
    model = quick(name).fit(early)
    direct = copy.copy(model).update(late).predict(test, unknown="ignore")
    folded_first = model.fold_in(late[:-1]).update(late[-1]).predict(test, unknown="ignore")
    assert np.corrcoef(direct, folded_first)[0, 1] > 0.95


def test_after_an_update_eases_weights_are_close_to_those_of_a_new_fit(small):
    train = small[0]
    updated = fr.EASE(l2=20).fit(train[:1000]).update(train[1000:])
    refitted = fr.EASE(l2=20).fit(train)
    is_off_diagonal = ~np.eye(len(updated.item_ids_), dtype=bool)
    found, exact = (model.item_weights_[is_off_diagonal] for model in (updated, refitted))
    np.testing.assert_allclose(found, exact, rtol=0.1, atol=1e-4)
    scores = purchases_of(updated, train) @ updated.item_weights_
    np.testing.assert_allclose(
        updated.predict(small[2]), scores[updated.locate(small[2])], atol=1e-3
    )

"""What the top-N models promise beyond the contract of every model, and their mathematics."""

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

"""GlobalMean, ItemKNN and PMF."""

import numpy as np
import pytest
from helpers import low_rank_ratings, mse
from hypothesis import given
from hypothesis import strategies as st

import fastrev as fr
from fastrev._kernels.models.neighbours import Neighbours


def test_global_mean_predicts_the_mean(small):
    assert fr.GlobalMean().fit(small[0]).predict(small[2]) == pytest.approx(small[0].ratings.mean())


def plain_neighbours(table, user, item, k, shrinkage):
    """The prediction, or None where a tie at the k-th neighbour leaves it open."""
    centred, found = table - np.nanmean(table, axis=1, keepdims=True), []
    for other in np.flatnonzero(~np.isnan(table[user])):
        both = ~np.isnan(centred[:, item] + centred[:, other])
        a, b = centred[both, item], centred[both, other]
        if other != item and a @ b > 1e-9:
            cosine = a @ b / np.sqrt(a @ a * (b @ b))
            found.append((cosine * len(a) / (len(a) + shrinkage), table[user, other]))
    found.sort(reverse=True)
    if len(found) > k and found[k - 1][0] - found[k][0] < 1e-5:
        return None
    similarities, ratings = np.reshape(found[:k], (-1, 2)).T
    return np.average(ratings, weights=similarities) if found else np.nanmean(table[user])


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([0, 3]))
def test_item_knn_equals_its_definition(seed, k, shrinkage):
    rng = np.random.default_rng(seed)
    table = np.where(
        (rng.random((9, 9)) < 0.6) | np.eye(9, dtype=bool), rng.integers(1, 6, (9, 9)), np.nan
    )
    users, items = np.nonzero(~np.isnan(table))
    model = fr.ItemKNN(n_neighbors=k, shrinkage=shrinkage)
    model.fit(fr.Reviews.from_arrays(users, items, table[users, items]))
    pairs = list(np.ndindex(9, 9))
    for pair, got in zip(pairs, model.predict(pairs), strict=True):
        if (want := plain_neighbours(table, *pair, k, shrinkage)) is not None:
            assert got == pytest.approx(want, abs=1e-4)
    fallbacks = model.predict([(0, "new"), ("new", 0), ("new", "new")], unknown="ignore")
    assert fallbacks == pytest.approx(
        [np.nanmean(x) for x in (table[0], table[:, 0], table)], abs=1e-5
    )


@pytest.mark.parametrize("n_heavy", [1, 3])
@pytest.mark.parametrize("shrinkage", [0, 3])
def test_item_knn_equals_its_definition_for_very_heavy_users_and_beside_them(n_heavy, shrinkage):
    rng, shape = np.random.default_rng(n_heavy), (60, 1500)
    rated = rng.random(shape) < np.where(np.arange(60) < n_heavy, 0.8, 0.01)[:, None]
    rated[5, :400] = True  # enough overlap that a heavy user's list is read and not searched
    table = np.where(rated, rng.integers(1, 6, shape), np.nan)
    model = fr.ItemKNN(n_neighbors=5, shrinkage=shrinkage)
    model.fit(fr.Reviews.from_arrays(*np.nonzero(rated), table[rated]))
    order = model.item_ids_.astype(int)  # ties go to the earlier of these
    centred = np.nan_to_num(table - np.nanmean(table, axis=1, keepdims=True))[:, order]
    table, rated = table[:, order], rated[:, order]
    pairs, expected = [], []
    for item in range(0, len(order), 29):
        products, n = centred[:, item] @ centred, rated[:, item].astype(float) @ rated
        lengths = np.sqrt((centred[:, item] ** 2 @ rated) * (rated[:, item] @ centred**2))
        alike = products * n / (lengths * (n + shrinkage) + 1e-30) * (products > 1e-4)
        alike[item] = 0
        for user in range(8):
            own = (alike * rated[user]).astype(np.float32)
            best = np.argsort(-own, kind="stable")[:5]
            ratings = np.nan_to_num(table[user, best])
            pairs.append((user, order[item]))
            expected.append(
                np.average(ratings, weights=own[best]) if own.any() else np.nanmean(table[user])
            )
    together = model.predict(pairs)
    np.testing.assert_allclose(together, expected, atol=1e-4)
    np.testing.assert_array_equal([model.predict([pair])[0] for pair in pairs], together)


@pytest.mark.parametrize(("n_heavy", "n_values"), [(2, 5), (3, 2), (4, 5), (2, 10_000)])
def test_deferring_heavy_users_changes_no_neighbour(team, n_heavy, n_values):
    rng = np.random.default_rng(n_heavy)
    rated = rng.random((300, 9000)) < np.where(np.arange(300) < n_heavy, 0.6, 0.001)[:, None]
    users, items = np.int32(np.nonzero(rated))
    ratings = rng.integers(n_values, size=len(users)).astype(np.float32)
    means = np.bincount(users, ratings) / np.bincount(users)
    search = Neighbours(users, items, ratings, means, 9000, 7, 1.0, team)
    for item in range(0, 9000, 300):
        alike = search.similarities(item).astype(np.float32)  # which defers no one
        alike[item] = 0
        for user in range(n_heavy + 2):
            own = np.flatnonzero(rated[user] & (alike > 0))
            best = own[np.argsort(-alike[own], kind="stable")[:7]]
            assert sorted(search.nearest(user, item, rated.shape)[0]) == sorted(best)


@pytest.mark.parametrize(
    ("model", "share"), [(fr.ItemKNN(), 0.8), (fr.PMF(learning_rate=0.03, l2=0.01, epochs=60), 0.3)]
)
def test_planted_tastes_are_learned(model, share):
    train, _, test = low_rank_ratings().split()
    assert mse(model.fit(train), test) < share * mse(fr.Bias().fit(train), test)


def test_pmf_is_a_bare_product_and_gives_unknown_ids_the_mean(small):
    model = fr.PMF(clip=False).fit(small[0])
    users, items = model.locate(small[0])
    products = (model.user_factors_[users] * model.item_factors_[items]).sum(axis=1)
    np.testing.assert_allclose(model.predict(small[0]), products, atol=1e-4)
    cold = model.predict([("new", small[0].items[0])], unknown="ignore")
    assert cold == pytest.approx(small[0].ratings.mean())


def test_item_knn_scores_a_sparse_catalogue_as_it_does_a_few_pairs():
    train = fr.synthetic_reviews(900, 200, 300, words_per_review=1)
    model = fr.ItemKNN().fit(train)
    n_with_neighbours = 0
    for user, mean in zip(model.user_ids_[:10], model.user_means_, strict=False):
        pairs = [(user, item) for item in model.item_ids_]
        in_parts = [model.predict(pairs[start : start + 50]) for start in range(0, len(pairs), 50)]
        whole = model.predict(pairs)
        assert np.array_equal(whole, np.concatenate(in_parts))
        n_with_neighbours += np.sum(~np.isclose(whole, mean))
    assert 50 < n_with_neighbours < 1000

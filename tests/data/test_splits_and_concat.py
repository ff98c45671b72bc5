"""Leave-last-out, k-fold and `concat`, each against a plain version in pandas."""

import numpy as np
import pandas as pd
import pytest

import fastrev as fr


def untidy(seed):
    """Users with one to many rows, equal times, and twins."""
    rng = np.random.default_rng(seed)
    n = 300
    texts = [f"text {k}" for k in rng.integers(0, 25, n)]
    users = rng.zipf(1.3, n) % 60
    times = 1e9 + 86400 * rng.integers(0, 30, n)
    return fr.Reviews.from_arrays(
        users, rng.integers(0, 90, n), rng.integers(1, 6, n), texts, times
    )


def pairs(reviews):
    return list(zip(reviews.users, reviews.items, strict=True))


def twins(reviews):
    return set(zip(reviews.users, reviews.texts, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_leave_last_out_holds_out_each_users_last_two_rows(seed):
    reviews = untidy(seed)
    frame = reviews.to_frame().sort_values("time", kind="stable")
    from_the_end = frame.groupby("user").cumcount(ascending=False)
    has_three = frame.groupby("user")["item"].transform("size") >= 3
    part = from_the_end.where(has_three, 2).clip(upper=2).sort_index().to_numpy()
    found = reviews.leave_last_out(group_twins=False)
    assert [pairs(each) for each in found] == [pairs(reviews[part == n]) for n in (2, 1, 0)]


@pytest.mark.parametrize("seed", range(5))
def test_leave_last_out_keeps_twins_together_and_trains_on_no_users_future(seed):
    train, validation, test = untidy(seed).leave_last_out()
    assert not twins(train) & (twins(validation) | twins(test))
    assert not twins(validation) & twins(test)
    assert len(twins(test)) == test.n_users == validation.n_users
    latest = [x.to_frame().groupby("user")["time"].max() for x in (train, validation, test)]
    assert (pd.concat(latest, axis=1).dropna().diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)
    assert set(test.users) <= set(train.users)


def test_leave_last_out_says_what_it_lacks():
    with pytest.raises(fr.DataError, match="needs times"):
        fr.Reviews.from_arrays([1, 1, 1], [1, 2, 3], [1, 2, 3]).leave_last_out()
    with pytest.raises(fr.DataError, match="three reviews"):
        fr.Reviews.from_arrays([1, 1], [1, 2], [1, 2], times=[1e9, 2e9]).leave_last_out()


@pytest.mark.parametrize("k", [2, 5, 10])
def test_k_fold_tests_every_row_once_and_keeps_twins_together(k):
    reviews = untidy(k)
    folds = reviews.k_fold(k, seed=3)
    assert sorted(pair for *_, test in folds for pair in pairs(test)) == sorted(pairs(reviews))
    for parts in folds:
        assert sorted(pair for part in parts for pair in pairs(part)) == sorted(pairs(reviews))
        assert sum(len(twins(part)) for part in parts) == len(twins(reviews))
        shares = np.array([8 * (k - 1) / 9, (k - 1) / 9, 1]) / k
        np.testing.assert_allclose([len(x) / len(reviews) for x in parts], shares, atol=0.025)
    assert pairs(folds[1][1]) == pairs(reviews.k_fold(k, seed=3)[1][1])
    assert pairs(folds[1][2]) != pairs(reviews.k_fold(k, seed=4)[1][2])


@pytest.mark.parametrize("k", [1, 101, 2.5, True])
def test_k_fold_refuses_a_bad_number_of_folds(k):
    with pytest.raises(fr.SettingError, match="k must"):
        untidy(0).k_fold(k)


@pytest.mark.parametrize("is_read_apart", [False, True])
def test_concat_gives_back_the_table_that_was_cut(is_read_apart):
    reviews = untidy(0)
    reviews = reviews.with_vectors(np.random.default_rng(0).random((len(reviews), 3)))
    parts = [reviews[:50], reviews[50:51], reviews[51:]]
    if is_read_apart:
        parts = [
            fr.Reviews.from_arrays(x.users, x.items, x.ratings, x.texts, x.times).with_vectors(
                x.vectors
            )
            for x in parts
        ]
    joined = fr.concat(iter(parts))
    assert joined.fingerprint == reviews.fingerprint
    assert joined.dropped == ({} if is_read_apart else reviews.dropped)
    models = [fr.HFT(epochs=1).fit(rows) for rows in (joined, reviews)]
    np.testing.assert_array_equal(*(model.predict(reviews) for model in models))


def test_concat_keeps_the_latest_of_a_pair_and_fills_in_what_a_table_lacks():
    new = fr.Reviews.from_arrays([1, 2], ["x", "x"], [5, 4], ["new", "b"], [2e9, 2e9])
    old = fr.Reviews.from_arrays(["1", "3"], ["x", "y"], [1, 2], times=[1e9, 1e9])
    joined = fr.concat([new, old])
    assert list(zip(joined.users, joined.ratings, joined.texts, strict=True)) == [
        ("1", 5, "new"),
        ("2", 4, "b"),
        ("3", 2, ""),
    ]
    assert joined.dropped == {"repeated pair": 1}
    assert fr.concat([fr.synthetic_reviews(500), old]).is_synthetic


def test_concat_refuses_tables_that_do_not_go_together():
    rated = fr.Reviews.from_arrays([1], [1], [5])
    for tables, cause in [
        ([], "one or more"),
        (rated, "a list"),
        ([rated, rated.to_frame()], "Reviews"),
        ([rated, fr.Reviews.from_arrays([1], [2])], "have ratings"),
        ([rated, rated.with_vectors([[1]])], "have vectors"),
        ([rated.with_vectors([[1, 2]]), rated.with_vectors([[1]])], "differ in length"),
    ]:
        with pytest.raises(fr.DataError, match=cause):
            fr.concat(tables)

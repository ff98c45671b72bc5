"""Making, filtering, splitting and fingerprinting a table of reviews."""

import datetime
from collections import Counter

import numpy as np
import pytest
from helpers import rebuilt, rows_of
from hypothesis import given
from hypothesis import strategies as st
from real_data import real_set

import fastrev as fr

make = fr.Reviews.from_arrays
PAIRS = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1, max_size=50)


def test_ids_are_strings():
    reviews = make([196, "196", 196.0, np.int8(7), "007", "NA"], list("abcdef"), [1] * 6)
    assert list(reviews.users) == ["196", "196", "196", "7", "007", "NA"]
    assert reviews.n_users == 4


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (([1, 2], [1, 2], [1, np.nan]), r"1 of 2 ratings are not finite.*row 2"),
        (([1], [1], [np.inf]), "not finite"),
        (([1], [1], ["five"]), "'five'"),
        (([1], [1], [1e300]), "beyond"),
        (([], [], []), "empty"),
        (([1, 2], [1], [1, 2]), "2 users, 1 items"),
        (([1, None], [1, 2], [1, 2]), "user ids are missing.*row 2"),
        (([1], [np.nan], [1]), "item ids are missing"),
        (([2.0**60], [1], [1]), "too large"),
        (("ab", "cd", [1, 2]), "sequence"),
        (([1], [1], [1], None, ["soon"]), "not dates"),
    ],
)
def test_bad_columns_name_the_cause(columns, cause):
    with pytest.raises(fr.DataError, match=cause):
        make(*columns)


def test_the_callers_arrays_are_copied_and_ours_are_read_only():
    ratings = np.array([1.0, 2.0])
    reviews = make([1, 2], [1, 2], ratings)
    ratings[0] = 9
    assert list(reviews.ratings) == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        reviews.ratings[0] = 3


@pytest.mark.parametrize(
    "time",
    [
        1_600_041_600,
        1_600_041_600_000,
        "2020-09-14",
        "2020-09-14T02:00+02:00",
        datetime.date(2020, 9, 14),
        np.datetime64("2020-09-14"),
    ],
)
def test_times_become_seconds(time):
    assert make([1], [1], [1], times=[time]).times[0] == 1_600_041_600


@given(PAIRS, st.data())
def test_the_latest_of_a_repeated_pair_is_kept_and_counted(pairs, data):
    times = [data.draw(st.none() | st.integers(0, 3)) for _ in pairs]
    by_time = sorted(range(len(pairs)), key=lambda row: -1 if times[row] is None else times[row])
    latest_of_pair = {pairs[row]: row for row in by_time}
    latest_rows = sorted(latest_of_pair.values())
    users, items = zip(*pairs, strict=True)
    # Each rating is its row's position, so the ratings show which rows were kept.
    reviews = make(users, items, ratings=range(len(pairs)), times=times)
    assert list(reviews.ratings) == latest_rows
    assert reviews.dropped.get("repeated pair", 0) == len(pairs) - len(latest_rows)


@given(PAIRS, st.integers(0, 4))
def test_k_core_matches_repeated_peeling(pairs, k):
    users, items = zip(*pairs, strict=True)
    reviews = make(users, items, [1] * len(pairs))
    kept = list(zip(reviews.users, reviews.items, strict=True))
    for _ in pairs:
        user_counts = Counter(user for user, _ in kept)
        item_counts = Counter(item for _, item in kept)
        kept = [(u, i) for u, i in kept if user_counts[u] >= k and item_counts[i] >= k]
    if kept:
        core = reviews.k_core(k)
        assert list(zip(core.users, core.items, strict=True)) == kept
    else:
        with pytest.raises(fr.DataError, match="core of these"):
            reviews.k_core(k)


def test_a_split_is_a_seeded_partition():
    reviews = fr.synthetic_reviews(1000)
    parts = reviews.split(seed=3)
    assert [len(part) for part in parts] == [800, 100, 100]
    assert sorted(row for part in parts for row in rows_of(part)) == sorted(rows_of(reviews))
    test = parts[-1]
    assert test.fingerprint == reviews.split(seed=3)[-1].fingerprint
    assert test.fingerprint != reviews.split(seed=4)[-1].fingerprint
    assert test.protocol[-1]["seed"] == 3
    assert [len(part) for part in reviews.split(fractions=(7, 1, 2))] == [700, 100, 200]


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from("abc ")), min_size=30), st.integers(0, 9)
)
def test_twins_share_a_part_and_no_part_is_empty(rows, seed):
    rows = [*rows, (6, "a"), (7, "a"), (8, "a")]  # at least one distinct review for each part
    users, texts = zip(*rows, strict=True)
    positions = range(len(rows))
    reviews = make(users, items=positions, ratings=[1] * len(rows), texts=texts, times=positions)
    written = [(user, text) for user, text in rows if text != " "]
    assert reviews.n_twins == len(written) - len(set(written))
    for parts in (reviews.split(seed), reviews.split_by_time()):
        groups_by_part = [
            {(user, text) for user, _, _, text, _ in rows_of(part) if text != " "} for part in parts
        ]
        assert sum(map(len, groups_by_part)) == len(set(written))
        assert min(map(len, parts)) > 0


def test_a_split_by_time_trains_on_the_past_and_keeps_ties_together():
    times = np.random.default_rng(0).integers(40, size=1000)
    reviews = make(range(1000), range(1000), [1] * 1000, times=times)
    train, validation, test = reviews.split_by_time()
    assert train.times.max() < validation.times.min() <= validation.times.max() < test.times.min()
    assert 780 < len(train) < 820


def test_impossible_splits_name_the_cause():
    for call, cause in [
        (make([1, 2], [1, 2], [1, 2]).split, "2 distinct reviews"),
        (make([1, 2], [1, 2], [1, 2]).split_by_time, "needs times"),
        (make([1, 2], [1, 2], [1, 2], times=[1, None]).split_by_time, "1 of 2 have"),
        (lambda: make([1], [1], [1]).split(fractions=(1, -1)), "fractions"),
        (lambda: make([1], [1], [1]).split(seed=-1), "seed"),
    ]:
        with pytest.raises(fr.FastrevError, match=cause):
            call()


def test_the_fingerprint_follows_the_content_alone():
    part = rebuilt(fr.synthetic_reviews(200))[50:]
    assert rebuilt(part).fingerprint == part.fingerprint
    tables = [
        part,
        rebuilt(part, users=part.items),
        rebuilt(part, ratings=part.ratings + 1),
        rebuilt(part, texts=part.texts[::-1]),
    ]
    assert len({table.fingerprint for table in tables}) == len(tables)


def test_synthetic_reviews_are_seeded_and_labelled():
    reviews = fr.synthetic_reviews(300, seed=1)
    assert rows_of(reviews) == rows_of(fr.synthetic_reviews(300, seed=1))
    assert "synthetic" in repr(reviews.split()[0])
    assert sorted(reviews.shuffle_texts().texts) == sorted(reviews.texts)


def test_all_beauty_leaks_only_when_split_by_plain_rows():
    def share_copied_from_training(**options):
        train, _, test = real_set("all_beauty").split(**options)
        seen = {(user, text) for user, text in zip(train.users, train.texts, strict=True) if text}
        return np.mean([row in seen for row in zip(test.users, test.texts, strict=True)])

    assert share_copied_from_training() == 0
    assert share_copied_from_training(group_twins=False) > 0.85


@pytest.mark.parametrize(
    "texts",
    [
        [[0.1, 0.2], [0.3, 0.4]],
        list(np.eye(2)),
        [None, (1, 2)],
        [np.array([0.5, 1], object), "fine"],
        [[[0.1], [0.2]], None],
        np.array([0.1, 0.2]),
        [4, 5],
    ],
)
def test_numbers_never_become_words(texts):
    with pytest.raises(fr.DataError, match="numbers"):
        fr.Reviews.from_arrays([1, 2], [1, 2], [4, 5], texts)


def test_lists_of_words_and_a_review_that_is_a_number_are_texts():
    texts = [["rated", 5, "stars"], np.array(["so", "good"]), 10, [], np.nan]
    reviews = fr.Reviews.from_arrays(range(5), range(5), range(5), texts)
    assert list(reviews.texts) == ["rated 5 stars", "so good", "10", "", ""]


def test_purchases_need_no_ratings():
    purchases = fr.Reviews.from_arrays(["a", "a", "b"], ["x", "y", "x"])
    ones = fr.Reviews.from_arrays(["a", "a", "b"], ["x", "y", "x"], [1, 1, 1])
    assert ones.has_ratings
    assert not purchases[1:].has_ratings
    assert list(purchases.to_frame()) == ["user", "item"]
    assert purchases.fingerprint != ones.fingerprint

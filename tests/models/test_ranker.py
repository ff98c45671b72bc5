"""Ranker finds planted structure, and its lists agree with its scores in a large catalogue."""

import copy

import numpy as np
import pytest
from helpers import rebuilt

import fastrev as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")
DAY = 86_400
START = 1.6e9


def ndcg(model, test):
    return fr.evaluate(model, test, metrics=["ndcg@10"])["ndcg@10"]


def in_genres(n_rows, n_users, n_items, n_genres=10):
    """Users who keep to one genre each, with its word in their reviews. Ids end in the genre."""
    rng = np.random.default_rng(0)
    users = rng.integers(n_users, size=n_rows)
    genres = users % n_genres
    items = rng.integers(n_items // n_genres, size=n_rows) * n_genres + genres
    texts = [f"a fine genre{genre} thing w{rng.integers(5)}" for genre in genres]
    return fr.Reviews.from_arrays(users, items, rng.integers(3, 6, n_rows), texts)


@pytest.fixture(scope="module")
def rows():
    return in_genres(2000, 300, 500)


@pytest.fixture(scope="module")
def model(rows):
    return fr.Ranker().fit(rows)


def share_in_own_genre(lists):
    frame = lists.to_frame()
    return np.mean(frame.iloc[:, 0].str[-1] == frame["item"].str[-1])


def test_purchases_alone_show_the_genres(rows):
    bare = fr.Ranker().fit(rebuilt(rows, ratings=None, texts=None))
    assert share_in_own_genre(bare.recommend(bare.user_ids_)) > 0.95
    assert share_in_own_genre(bare.similar_items(bare.item_ids_, 5)) > 0.95


def test_text_finds_the_genres_where_too_few_users_are_shared():
    sparse = in_genres(1200, 600, 3000)
    with_text = fr.Ranker().fit(sparse)
    shuffled = fr.Ranker().fit(sparse.shuffle_texts())
    assert share_in_own_genre(with_text.recommend(sparse.users[:200])) > 0.9
    assert share_in_own_genre(shuffled.recommend(sparse.users[:200])) < 0.7
    similar = with_text.similar_items(with_text.item_ids_, 5)
    assert {len(items) for items in similar} == {5}
    assert share_in_own_genre(similar) > 0.95


def test_of_two_equally_chosen_items_the_better_rated_comes_first(rows):
    is_good = np.array([int(item) // 10 % 2 == 0 for item in rows.items])
    model = fr.Ranker().fit(
        rebuilt(rows, ratings=np.where(is_good, 5, 1 + np.arange(len(rows)) % 3), texts=None)
    )
    listed = model.recommend([*model.user_ids_, "new"], 5).items.astype(int)
    assert np.mean(listed // 10 % 2 == 0) > 0.85


def test_times_show_what_is_in_fashion():
    """Each item sells for a tenth of the time, and those of the past sold the most."""
    rng = np.random.default_rng(0)
    times = rng.random(3000) ** 1.5
    items = (200 * times + 20 * rng.random(3000)).astype(int)
    reviews = fr.Reviews.from_arrays(
        rng.integers(300, size=3000), items, times=START + 900 * DAY * times
    )
    train, test = reviews.split_by_time(fractions=(0.97, 0.03))
    model = fr.Ranker(future_weight=1).fit(train)
    assert np.mean(model.recommend(model.user_ids_).items.astype(int) > 170) > 0.9
    assert min(map(int, model.recommend("new")[0])) > 170
    assert model.explain("new", model.recommend("new")[0][0]).reason == "It is popular now."
    assert ndcg(model, test) > 0.1 + ndcg(fr.Ranker(future_weight=0).fit(train), test)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n": 200},
        {"exclude_seen": False},
        {"candidates": range(0, 500, 7)},
        {"exclude": range(100, 480)},
    ],
    ids=str,
)
def test_a_list_holds_the_best_scores_of_the_whole_catalogue(model, rows, options):
    late = fr.Reviews.from_arrays(
        ["0", "0", "10"], [model.recommend("0")[0][0], "new", "new"], [5] * 3
    )
    grown = copy.copy(model).fold_in(late)
    allowed = set(grown.item_ids_) - set(map(str, options.get("exclude", [])))
    if "candidates" in options:
        allowed &= set(map(str, options["candidates"]))
        options = {"candidates": allowed}
    for user in "0", "20", "nobody":
        seen = {*rows.items[rows.users == user], *late.items[late.users == user]}
        left = allowed - seen if options.get("exclude_seen", True) else allowed
        found = grown.recommend(user, **options)
        best = np.sort(grown.predict([(user, item) for item in left]))[::-1]
        np.testing.assert_array_equal(found.scores[0], best[: options.get("n", 10)])
        assert set(found[0]) <= left


def test_an_item_that_is_folded_in_can_be_listed_and_moves_no_other_score(model):
    fans = [str(user) for user in range(3, 200, 10)]
    hit = fr.Reviews.from_arrays(fans, ["hit"] * 20, [5] * 20, ["a fine genre3 thing"] * 20)
    grown = copy.copy(model).fold_in(hit)
    pairs = [(user, item) for user in ("3", "203", "4") for item in model.item_ids_]
    np.testing.assert_array_equal(grown.predict(pairs), model.predict(pairs))
    assert (
        grown.predict([("203", "hit")])
        > np.sort(grown.predict([("203", x) for x in model.item_ids_]))[-128]
    )
    assert {item[-1] for item in grown.similar_items("hit")[0]} == {"3"}
    assert "genre3" in grown.explain("203", "hit").reason


def test_the_reason_names_the_users_own_items_and_the_shared_words(model, rows):
    for user in model.user_ids_[:20]:
        explanation = model.explain(user, model.recommend(user)[0][0])
        *sources, words = explanation.evidence
        assert {source.text for source in sources} <= set(rows.items[rows.users == user])
        assert f"genre{user[-1]}" in words.text.split()
        assert explanation.reason.startswith("Because you ")
        assert all(f'"{source.text}"' in explanation.reason for source in sources)
        assert explanation.reason in repr(explanation)


def test_missing_times_and_texts_do_no_harm(rows):
    has_it = np.arange(len(rows)) % 3 > 0
    times = np.where(has_it, START + DAY * np.arange(len(rows)), np.nan)
    model = fr.Ranker().fit(rebuilt(rows, texts=np.where(has_it, rows.texts, None), times=times))
    model.update(fr.Reviews.from_arrays(["new4"] * 3, ["4", "14", "24"]))
    assert share_in_own_genre(model.recommend(model.user_ids_)) > 0.95
    assert share_in_own_genre(model.recommend("new4")) > 0.7


def test_a_user_of_every_item_and_an_item_of_every_user_keep_the_tables_linear():
    size = 3000
    users, items = np.r_[np.zeros(size, int), 1:size], np.r_[0:size, np.zeros(size - 1, int)]
    model = fr.Ranker().fit(fr.Reviews.from_arrays(users, items))
    assert max(map(np.size, model.fitted_.weights.stored().values())) <= 400 * size
    assert [len(items) for items in model.recommend([0, 1])] == [0, 10]


def test_where_there_is_no_fashion_an_unknown_user_gets_the_best_sellers_of_all_time():
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(5, 205)
    items = rng.choice(200, 1500, p=weights / weights.sum())
    reviews = fr.Reviews.from_arrays(range(1500), items, times=START + DAY * np.arange(1500))
    ours, plain = (kind().fit(reviews).recommend("new")[0] for kind in (fr.Ranker, fr.Popular))
    assert len(set(ours) & set(plain)) >= 9


def test_many_pairs_are_scored_in_the_order_that_they_were_given(small):
    train = small[0]
    model = fr.Ranker().fit(train)
    pairs = list(zip(train.users[:30], train.items[::-1], strict=False))
    assert model.predict(pairs).tolist() == [model.predict([pair])[0] for pair in pairs]

"""The ranking metrics against trec_eval, scikit-learn and their definitions."""

import collections
import math
import tracemalloc

import numpy as np
import pytest

import fastrev as fr
from fastrev.evaluation import top_n
from fastrev.evaluation.intervals import error_interval, share_interval

KINDS = ["ndcg", "recall", "precision", "hit_rate", "map", "mrr"]


def fitted_case(seed):
    """Few items, so that lists run short, and a test set with new users and new items."""
    rng = np.random.default_rng(seed)
    users, items = np.divmod(rng.choice(60 * 25, 700, replace=False), 25)
    rows = fr.Reviews.from_arrays(users, items, rng.integers(1, 6, 700))
    is_test = (rng.random(700) < 0.3) | (users < 4) | (items < 2)
    return fr.MF(epochs=3).fit(rows[~is_test]), rows[is_test]


def relevant_items(test, min_rating):
    relevant = collections.defaultdict(set)
    for user, item, rating in zip(test.users, test.items, test.ratings, strict=True):
        if min_rating is None or rating >= min_rating:
            relevant[user].add(item)
    return relevant


def by_definition(listed, relevant, k):
    ranks = [rank for rank, item in enumerate(listed[:k], 1) if item in relevant]
    ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(k, len(relevant)) + 1))
    return {
        "ndcg": sum(1 / math.log2(rank + 1) for rank in ranks) / ideal,
        "recall": len(ranks) / len(relevant),
        "precision": len(ranks) / k,
        "hit_rate": bool(ranks),
        "map": sum(found / rank for found, rank in enumerate(ranks, 1)) / len(relevant),
        "mrr": 1 / ranks[0] if ranks else 0,
    }


@pytest.mark.parametrize(("seed", "min_rating"), [(0, None), (1, 4), (2, 4.5)])
def test_every_metric_follows_its_definition_in_blocks_of_any_size(seed, min_rating, monkeypatch):
    monkeypatch.setattr(top_n, "_ENTRIES_PER_CALL", 100 * seed + 1)
    model, test = fitted_case(seed)
    lengths = 1, 3, 10, 1000
    names = [f"{kind}@{k}" for kind in [*KINDS, "coverage"] for k in lengths]
    result = fr.evaluate(model, test, metrics=names, min_rating=min_rating)
    relevant = relevant_items(test, min_rating)
    for k in lengths:
        lists = model.recommend(list(relevant), k, unknown="ignore")
        expected = list(map(by_definition, lists, relevant.values(), [k] * len(lists)))
        for kind in KINDS:
            of_users = [scores[kind] for scores in expected]
            assert result.by_user[f"{kind}@{k}"] == pytest.approx(np.array(of_users, float))
            assert result[f"{kind}@{k}"] == pytest.approx(np.mean(of_users))
        listed = {item for items in lists for item in items}
        assert result[f"coverage@{k}"] == pytest.approx(len(listed) / len(model.item_ids_))
    assert list(result.by_user["user"]) == list(relevant)
    assert result.n_users == len(relevant)
    assert result.ranking.n_new_users == len(relevant.keys() - set(model.user_ids_)) > 0
    new_items = [items - set(model.item_ids_) for items in relevant.values()]
    assert result.ranking.n_new_item_rows == sum(map(len, new_items)) > 0


@pytest.mark.parametrize("k", [1, 2, 10, 50])
def test_the_metrics_agree_with_trec_eval(k):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    model, test = fitted_case(3)
    relevant = relevant_items(test, 3)
    lists = model.recommend(list(relevant), k, unknown="ignore")
    run = {
        user: {item: -float(rank) for rank, item in enumerate(items)}
        for user, items in zip(relevant, lists, strict=True)
    }
    judgements = {user: dict.fromkeys(items, 1) for user, items in relevant.items()}
    theirs = [f"{name}_{k}" for name in ("ndcg_cut", "recall", "P", "success", "map_cut")]
    theirs.append("recip_rank")
    by_user = pytrec_eval.RelevanceEvaluator(judgements, theirs).evaluate(run)
    result = fr.evaluate(model, test, metrics=[f"{kind}@{k}" for kind in KINDS], min_rating=3)
    for kind, name in zip(KINDS, theirs, strict=True):
        expected = np.mean([by_user[user][name] for user in relevant])
        assert result[f"{kind}@{k}"] == pytest.approx(expected, abs=1e-12)


def test_ndcg_agrees_with_scikit_learn_on_the_table_of_all_predictions():
    from sklearn.metrics import ndcg_score

    train, test = fr.synthetic_reviews(3000, 100, 80).split(fractions=(4, 1))
    model = fr.MF(clip=False).fit(train)
    relevant = relevant_items(test, 4)
    seen = relevant_items(train, None)
    items = model.item_ids_
    scores = [model.predict([(user, item) for item in items]) for user in relevant]
    is_seen = [[item in seen[user] for item in items] for user in relevant]
    truth = [[item in relevant[user] for item in items] for user in relevant]
    expected = ndcg_score(truth, np.where(is_seen, -100, scores), k=10)
    assert fr.evaluate(model, test, min_rating=4)["ndcg@10"] == pytest.approx(expected)


def test_rating_and_ranking_metrics_come_together_and_the_result_says_what_it_assumed():
    model, test = fitted_case(0)
    plain = fr.evaluate(model, test)
    assert list(plain.values) == ["mse", "mae", "rmse"]
    assert plain.coverage is plain.n_users is None
    both = fr.evaluate(model, test, metrics="MSE, HR@5,ndcg", min_rating=4)
    assert list(both.values) == ["mse", "hit_rate@5", "ndcg@10", "coverage@5"]
    assert both["mse"] == plain.mse
    assert both["HR@5"] == both.values["hit_rate@5"]
    assert "HR@5" in both
    assert "hr@6" not in both
    assert both.coverage == both["coverage@5"]
    for name in "mse", "ndcg@10":
        assert both.intervals[name].low < both[name] < both.intervals[name].high
    for shown in str(both), both._repr_html_():
        assert "ratings of 4 or more" in shown
        assert "unknown item" in shown
    assert "Every test row is relevant" in str(fr.evaluate(model, test, metrics="map@3"))
    with pytest.raises(KeyError, match="ndcg@10"):
        both["ndcg@20"]


def test_rows_without_ratings_are_all_relevant_and_have_no_error():
    model, test = fitted_case(0)
    clicks = fr.Reviews.from_arrays(test.users, test.items)
    result = fr.evaluate(model, clicks)
    assert result.mse is None
    assert result.values == fr.evaluate(model, test, metrics="ndcg@10,recall@10").values
    with pytest.raises(fr.DataError, match="Ranker"):
        fr.evaluate(model, clicks, metrics="mse")
    with pytest.raises(fr.DataError, match="Leave out min_rating"):
        fr.evaluate(model, clicks, min_rating=4)


def test_a_repeated_row_is_one_item_to_find_and_training_rows_are_pointed_out():
    model, test = fitted_case(0)
    twice = test[np.tile(np.arange(len(test)), 2)]
    once = fr.evaluate(model, test, min_rating=2)
    assert fr.evaluate(model, twice, min_rating=2).values == once.values
    with pytest.warns(fr.DataWarning, match=f"trained on {len(test)} of the {len(test)}"):
        assert fr.evaluate(model.fold_in(test), test, metrics="recall@50")["recall@50"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "ndgc@10"}, "no metric 'ndgc@10'"),
        ({"metrics": "mse@10"}, "no metric"),
        ({"metrics": "ndcg@0"}, "whole number"),
        ({"metrics": "ndcg@-1"}, "whole number"),
        ({"metrics": "ndcg@"}, "whole number"),
        ({"metrics": []}, "No metric"),
        ({"metrics": 10}, "must be names"),
        ({"min_rating": float("nan")}, "finite"),
        ({"min_rating": "4"}, "finite"),
        ({"min_rating": 7}, "run from 1 to 5"),
        ({"min_rating": 4, "metrics": "mse"}, "no ranking metric"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fr.FastrevError, match=message):
        fr.evaluate(*fitted_case(0), **options)


def test_memory_does_not_grow_with_users_times_the_length_of_the_lists(monkeypatch):
    monkeypatch.setattr(top_n, "_ENTRIES_PER_CALL", 10_000)
    train, test = fr.synthetic_reviews(20_000, 2000, 500, words_per_review=1).split(
        fractions=(4, 1)
    )
    model = fr.Bias().fit(train)
    fr.evaluate(model, test, metrics="ndcg@1")
    tracemalloc.start()
    result = fr.evaluate(model, test, metrics="ndcg@500")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * result.n_users * 500


@pytest.mark.parametrize(("n_users", "hit_rate"), [(30, 0.3), (100, 0.02), (1000, 0.1)])
def test_the_interval_of_a_ranking_metric_covers_the_true_mean(n_users, hit_rate):
    rng = np.random.default_rng(0)
    reciprocal_ranks = 1 / np.arange(1, 11)
    truth = hit_rate * reciprocal_ranks.mean()
    shape = 2000, n_users
    samples = (rng.random(shape) < hit_rate) * rng.choice(reciprocal_ranks, shape)
    covered = np.mean([low <= truth <= high for low, high in map(share_interval, samples)])
    assert covered > 0.935
    assert covered < 0.97 or n_users < 1000  # with few hits it errs on the safe side


def test_the_interval_of_an_error_covers_the_true_mean_when_a_users_rows_are_alike():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        users = np.repeat(np.arange(400), rng.geometric(0.25, 400))
        residuals = rng.normal(size=400)[users] + rng.normal(size=len(users))
        low, high = error_interval(residuals**2, users)
        covered.append(low <= 2 <= high)
    assert 0.925 < np.mean(covered) < 0.97

"""`compare` and its tuning with ranking metrics."""

import dataclasses
import json
from typing import ClassVar

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.evaluation.paired import Design, Sample, paired_difference
from fastrev.studies import entrants


def paired_difference_by_user(gaps, users, test_to_train):
    """The interval of a ranking metric over random splits, from each user's difference in each."""
    _, codes = np.unique(np.concatenate(users), return_inverse=True)
    by_split = np.split(codes, np.cumsum([len(each) for each in users])[:-1])
    samples = [Sample(each.mean(), each, own) for each, own in zip(gaps, by_split, strict=True)]
    design = Design(tuple(range(len(gaps))), test_to_train)
    return design.estimate(samples).interval()


def two_tastes(seed, n_users=150, n_items=60):
    """Half of the users favour the even items, and half the odd ones."""
    rng = np.random.default_rng(seed)
    matches = np.add.outer(np.arange(n_users), np.arange(n_items)) % 2 == 0
    chances = np.where(matches, 0.5, 0.1) * np.linspace(1, 0.1, n_items)
    users, items = np.nonzero(rng.random(chances.shape) < chances)
    return fr.Reviews.from_arrays(users, items, rng.integers(1, 6, len(users)))


@pytest.fixture(scope="module")
def reviews():
    return two_tastes(0)


def test_every_figure_is_that_of_evaluate_on_the_same_split(reviews):
    options = {"metrics": ["map@5", "ndcg@10"], "min_rating": 3}
    result = fr.compare(reviews, ["ease", "mf"], seeds=[3, 8], **options)
    assert list(result.models) == ["popular", "ease", "mf"]
    by_hand = {}
    for kind in fr.Popular, fr.EASE, fr.MF:
        by_hand[kind.name()] = []
        for seed in 3, 8:
            train, validation, test = reviews.split(seed)
            model = kind(random_state=seed).fit(train, validation=validation)
            by_hand[kind.name()].append(fr.evaluate(model, test, **options))
    for label, measured in by_hand.items():
        assert [run.values for run in result[label].runs] == [each.values for each in measured]
        for name in "map@5", "ndcg@10", "coverage@5":
            values = np.array([each[name] for each in measured])
            gaps = values - [each[name] for each in by_hand["popular"]]
            assert result[label][name] == pytest.approx(values.mean())
            expected = paired_difference(gaps.tolist(), 1 / 8)
            if name in measured[0].by_user:
                pairs = zip(measured, by_hand["popular"], strict=True)
                of_users = [ours.by_user[name] - theirs.by_user[name] for ours, theirs in pairs]
                users = [each.by_user["user"] for each in measured]
                expected = paired_difference_by_user(of_users, users, 1 / 8)
            assert result[label].differences[name] == pytest.approx(expected)
    assert result.n_users == np.mean([each.n_users for each in by_hand["mf"]])
    assert result.to_columns()["map@5_vs_popular"][1] == result["ease"].differences["map@5"].mean
    for words in "MAP@5 - Popular", "Coverage@5", "ratings of 3 or more":
        assert words in str(result)


def test_a_top_n_model_or_unrated_rows_give_a_ranking_table_without_any_error(reviews):
    clicks = fr.Reviews.from_arrays(reviews.users, reviews.items)
    for result in fr.compare(reviews, iter(["ease"]), 2), fr.compare(clicks, seeds=2):
        assert result.protocol["metrics"] == ["ndcg@10", "recall@10", "coverage@10"]
        assert list(result.models)[:2] == ["popular", "ease"]
        assert "MSE" not in str(result)
        record = json.loads(json.dumps(result.to_dict(), allow_nan=False))["models"]["ease"]
        assert record["mse"] is record["runs"][0]["validation_mse"] is None
        assert record["differences"]["ndcg@10"]["mean"] > 0
    with pytest.raises(fr.DataError, match="Ranker"):
        fr.compare(clicks, "mf")
    with pytest.raises(fr.DataError, match="Ranker"):
        fr.compare(clicks, metrics="mse")


def test_errors_and_ranking_metrics_share_a_table_with_a_baseline_for_each(reviews):
    result = fr.compare(reviews, "ease,mf", 2, metrics="mse,ndcg@10")
    assert list(result.models) == ["popular", "bias", "ease", "mf"]
    assert result["mf"].mse_vs_bias == fr.compare(reviews, "mf", 2)["mf"].mse_vs_bias
    assert [error is None for error in result.to_columns()["mse"]] == [True, False, True, False]
    assert "NDCG@10 - Popular" in str(result)
    with pytest.raises(fr.SettingError, match="EASE ranks items"):
        fr.compare(reviews, "ease,mf", metrics="mse")
    with pytest.raises(fr.SettingError, match="baseline"):
        fr.compare(reviews, {"popular": fr.EASE()})


def test_ease_is_no_default_for_a_large_catalogue(reviews, monkeypatch):
    monkeypatch.setitem(entrants._DEFAULT_TOP_N_MODELS, "ease", reviews.n_items - 1)
    assert "ease" not in fr.compare(reviews, seeds=1, min_rating=4).models


class ChoosyEASE(fr.EASE):
    search_space: ClassVar = {"l2": [0.01, 10.0, 1000.0]}


class ChoosyBias(fr.Bias):
    search_space: ClassVar = {"item_l2": [0.01, 10.0, 1000.0]}


@pytest.mark.parametrize(
    ("kind", "options", "best_of"),
    [
        (ChoosyEASE, {"metrics": "ndcg@10", "min_rating": 3}, max),
        (ChoosyBias, {"metrics": "recall@5"}, max),
        (ChoosyBias, {"metrics": "mae"}, min),
    ],
)
def test_tuning_goes_by_the_main_metric_on_the_validation_rows(reviews, kind, options, best_of):
    [(setting, choices)] = kind.search_space.items()
    name = options["metrics"]
    for run in fr.compare(reviews, {"it": kind()}, 3, tune=4, **options)["it"].runs:
        train, validation, test = reviews.split(run.seed)
        models = [kind().fit(train), *(kind(**{setting: each}).fit(train) for each in choices)]
        values = [fr.evaluate(model, validation, **options)[name] for model in models]
        assert run.validation_value == best_of(values)
        chosen = models[values.index(best_of(values))]
        assert run[name] == fr.evaluate(chosen, test, **options)[name]


def test_test_rows_never_change_what_tuning_chooses(reviews):
    timed = fr.Reviews.from_arrays(
        reviews.users, reviews.items, reviews.ratings, times=1e9 + np.arange(len(reviews))
    )
    in_test = np.isin(timed.times, timed.split(0)[2].times)
    altered = dataclasses.replace(
        timed, ratings=np.where(in_test, 6 - timed.ratings, timed.ratings)
    )
    first, second = (
        fr.compare(rows, "ease", 1, min_rating=4, tune=6)["ease"].runs[0]
        for rows in (timed, altered)
    )
    assert (first.tuned, first.validation_value) == (second.tuned, second.validation_value)
    assert first["ndcg@10"] != second["ndcg@10"]


def test_only_a_comparison_of_lists_pays_for_them(reviews):
    fitted_with = []

    @dataclasses.dataclass(kw_only=True, eq=False)
    class Both(fr.Bias):
        lists: bool = True

        def for_ratings_only(self):
            return dataclasses.replace(self, lists=False)

        def _train(self, training):
            fitted_with.append(self.lists)
            return super()._train(training)

    assert fr.compare(reviews, [Both()], 1)["both"].settings["lists"]
    fr.study("sachdeva-table", reviews.k_core(5), models=[Both()], seeds=1, workers=1)
    fr.compare(reviews, [Both()], 1, metrics="mse,ndcg@10")
    assert fitted_with == [False, False, True]


def test_the_interval_over_users_is_students_and_gains_nothing_from_a_repeated_split():
    gaps = 0.3 + np.tile([-1.0, 1.0], 15)  # no user weighs more in the variance than another
    users = np.array([f"user{n}" for n in range(30)], object)
    students = stats.ttest_1samp(gaps, 0).confidence_interval()
    assert paired_difference_by_user([gaps], [users], 1 / 8)[1:] == pytest.approx(students)
    repeated = paired_difference_by_user([gaps, gaps[::-1]], [users, users[::-1]], 1 / 8)
    assert repeated[1:] == pytest.approx(students)
    far_apart = paired_difference_by_user([gaps, gaps + 9], [users, users], 1 / 8)
    assert far_apart == pytest.approx(paired_difference([gaps.mean(), gaps.mean() + 9], 1 / 8))
    assert paired_difference_by_user([gaps[:1]], [users[:1]], 1 / 8) == (gaps[0], None, None)


@pytest.mark.parametrize(("n_splits", "n_sets"), [(1, 200), (5, 120)])
def test_the_paired_interval_covers_the_difference_that_new_data_sets_show(n_splits, n_sets):
    """Each data set is drawn afresh, and its splits share rows as real ones do."""
    data_sets = (two_tastes(seed, 80, 40) for seed in range(n_sets))
    results = [fr.compare(rows, "ease", n_splits, n_threads=1)["ease"] for rows in data_sets]
    for name in "ndcg@10", "recall@10":
        means, lows, highs = np.transpose([each.differences[name] for each in results])
        truth = means.mean()
        assert np.sum((lows <= truth) & (truth <= highs)) >= stats.binom.ppf(0.01, n_sets, 0.95)
        # An interval could cover by being useless.
        assert np.mean(highs - means) < 2.8 * means.std()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--tune x", "tune"),
        ("--metrics ndgc@10", "no metric 'ndgc@10'"),
        ("--metrics mse --models ease", "no MSE"),
        ("--metrics mse --min-rating 4", "no ranking metric"),
        ("--min-rating nan", "finite"),
    ],
)
def test_the_command_refuses_a_bad_option_before_it_reads_the_file(arguments, cause):
    done = CliRunner().invoke(app, ["compare", "no-such-file.csv", *arguments.split()])
    assert isinstance(done.exception, fr.SettingError)
    assert cause in str(done.exception)


def test_the_command_takes_metrics_and_a_least_rating():
    arguments = "compare --synthetic --models ease --seeds 1 --metrics mrr@3 --min-rating 4 --json"
    record = json.loads(CliRunner().invoke(app, [*arguments.split(), "--quiet"]).stdout)
    by_hand = fr.compare(fr.synthetic_reviews(), "ease", 1, metrics="mrr@3", min_rating=4)
    assert record["models"]["ease"]["values"] == by_hand["ease"].values

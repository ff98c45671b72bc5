"""The study of whether MSE tracks ranking."""

import dataclasses
import json

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.evaluation.paired import Design
from fastrev.studies.engine.runner import TrialRunner
from fastrev.studies.papers.ranking import Measure, agreement


@dataclasses.dataclass(kw_only=True, eq=False)
class Noisy(fr.FactorModel):
    """Each item's mean rating, with noise added."""

    iterative = False

    noise: float = 0.0

    def _train(self, training):
        items = training.ids[1]
        weights = fr.Factors.zeros(training.sizes, n_factors=0)
        means = np.bincount(items, training.ratings) / np.bincount(items)
        noise = np.random.default_rng(self.random_state).normal(size=len(means))
        weights.biases(1)[:] = means + self.noise * noise
        yield 1.0, weights


def planted(*, good_items_sell):
    """The best items are those that are bought most, or else least."""
    rng = np.random.default_rng(0)
    quality = np.linspace(1, 5, 100)
    chances = np.linspace(0.02, 0.4, 100)[:: 1 if good_items_sell else -1]
    users, items = np.nonzero(rng.random((400, 100)) < chances)
    return fr.Reviews.from_arrays(users, items, quality[items] + rng.normal(0, 0.3, len(items)))


MODELS = {"exact": Noisy(), "noisy": Noisy(noise=4)}


@pytest.mark.parametrize(
    ("good_items_sell", "verdict", "words"),
    [(True, "yes", "MSE tracks NDCG@10"), (False, "no", "MSE does not track NDCG@10")],
)
def test_the_conclusion_follows_the_data(good_items_sell, verdict, words):
    reviews = planted(good_items_sell=good_items_sell)
    table = fr.study("ranking", reviews, models=MODELS, seeds=10, workers=1)["ranking-verdict"]
    assert table.rows[0][:2] == ["NDCG@10", verdict]
    assert table.summary.startswith(words)


def test_the_papers_hit_rate_stands_beside_the_others_if_enough_users_have_one():
    dense = fr.synthetic_reviews(12_000, 60, 400, words_per_review=1)
    report = fr.study("ranking", dense, models="mf", seeds=2, workers=1)
    rates = [run["outcome"]["hit_rate"] for run in report.runs if run["model"] == "mf"]
    assert report["ranking"].to_columns()["HR@1 of 6"][::2] == [None, np.mean(rates)]
    assert report["ranking-verdict"].rows[-1][0] == "HR@1 of 6"
    sparse = fr.study("ranking", dense[:1500], models="mf", seeds=2, workers=1)
    assert "HR@1 of 6" not in str(sparse)
    assert "HR@1 is left out" in str(sparse)


def test_chance_differences_in_ranking_seldom_give_a_verdict():
    rng = np.random.default_rng(0)
    errors = {str(n): (n + rng.normal(0, 0.01, 5)).tolist() for n in range(6)}
    design = Design(tuple(range(5)), 1 / 8)
    n_verdicts = 0
    for _ in range(200):
        scores = {label: rng.normal(size=5).tolist() for label in errors}
        found = agreement(Measure.of_runs(errors, design), Measure.of_runs(scores, design))
        assert found.n_pairs == 15
        n_verdicts += found.verdict != "not shown"
    assert n_verdicts <= stats.binom.ppf(0.95, 200, 0.05)


def test_a_top_n_model_is_tuned_by_its_lists_and_has_no_error_in_any_file(tmp_path):
    reviews = planted(good_items_sell=True)
    options = {"models": "ease", "seeds": 2, "metrics": "map@5", "min_rating": 3, "tune": 4}
    report = fr.study("ranking", reviews, workers=1, out=tmp_path, **options)
    compared = fr.compare(reviews, **options)["ease"]
    outcomes = [run["outcome"] for run in report.runs if run["model"] == "ease"]
    assert [each["ranking"] for each in outcomes] == [run.values for run in compared.runs]
    assert report["ranking"].to_columns()["Test MSE"][2] is None
    stored = [json.loads(path.read_text()) for path in (tmp_path / "trials").iterdir()]
    outcomes += [trial["outcome"] for trial in stored if trial["model"].endswith("EASE")]
    assert len(outcomes) == 10
    assert not any("mse" in each or "validation_mse" in each for each in outcomes)
    assert not list((tmp_path / "figures").iterdir())  # Bias would be its only point


def test_stored_trials_are_reused_only_for_the_same_metrics(tmp_path, monkeypatch):
    fits = []
    run = TrialRunner.run
    monkeypatch.setattr(TrialRunner, "run", lambda *given: fits.append(1) or run(*given))
    reviews = fr.synthetic_reviews(900, 60, 40, words_per_review=3)

    def study(**options):
        fits.clear()
        return fr.study("ranking", reviews, models="mf", seeds=1, out=tmp_path, **options).tables

    first = study(workers=2)
    assert study(workers=1) == first
    assert not fits
    for options in {"min_rating": 4}, {"metrics": "ndcg@3"}:
        assert study(workers=1, **options) != first
        assert len(fits) == 3
    assert fr.study("ranking", reviews, models="mf", seeds=1, workers=1).tables == first


def test_a_model_that_fails_or_cannot_run_is_shown_and_left_out_of_the_verdict(tmp_path):
    models = {"wild": fr.MF(learning_rate=1e4), "hft": "hft"}
    reviews = planted(good_items_sell=True)
    report = fr.study("ranking", reviews, models=models, seeds=2, workers=1, out=tmp_path)
    assert report["ranking"].to_columns()["Test MSE"][2:] == ["failed", "not run"]
    assert "two or more rating models" in report["ranking-verdict"].summary


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("sachdeva-table", {"models": "ease"}, "EASE predicts no ratings"),
        ("text", {"models": "ranker,hft"}, "Ranker predicts no ratings"),
        ("text", {"min_rating": 4}, "only for the study"),
        ("ranking", {"metrics": "mae,ndcg@10"}, "only ranking metrics"),
        ("ranking", {"min_rating": 6}, "Lower min_rating"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_any_fit(name, options, cause, monkeypatch):
    monkeypatch.setattr(TrialRunner, "run", None)
    with pytest.raises(fr.FastrevError, match=cause):
        fr.study(name, fr.synthetic_reviews(500), workers=1, **options)


def test_the_command_takes_metrics_and_a_least_rating(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(good_items_sell=True).to_frame().to_csv("r.csv", index=False)
    line = "study ranking r.csv --models mf --seeds 1 --workers 1 --metrics mrr@3 --min-rating 4"
    shown = CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout
    assert "MRR@3 - Popular" in shown
    assert "ratings of 4 or more" in shown

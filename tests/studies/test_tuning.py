import dataclasses
import weakref
from typing import ClassVar

import numpy as np
import pytest
from helpers import rebuilt
from real_data import real_set

import fastrev as fr
from fastrev.core.training import Size
from fastrev.studies.engine.runner import TrialRunner
from fastrev.studies.engine.search import Search
from fastrev.studies.engine.trials import Outcome
from fastrev.studies.engine.tuning import Tuner


@dataclasses.dataclass(kw_only=True, eq=False)
class ItemMean(fr.FactorModel):
    iterative = False

    shrink: float = 1e6

    def _train(self, training):
        items, weights = training.ids[1], fr.Factors.zeros(training.sizes, n_factors=0)
        counts = np.bincount(items) + self.shrink
        weights.biases(1)[:] = np.bincount(items, training.ratings) / counts
        yield 1.0, weights


def with_space(space):
    class Tunable(ItemMean):
        search_space: ClassVar = space

    return Tunable()


@pytest.fixture(scope="module")
def reviews():
    return fr.synthetic_reviews(1500, 130, 60, words_per_review=12).k_core(5)


def proposals(tuner):
    found = []

    def ever_better(models):
        found.extend(models)
        return [Outcome(validation_mse=1 / len(found))] * len(models)

    Search(tuner).advance(ever_better)
    return [model.get_params() for model in found]


@pytest.mark.parametrize("budget", [1, 2, 15, "grid"])
@pytest.mark.parametrize("kind", [fr.GlobalMean, fr.Bias, fr.ItemKNN, fr.MF, fr.HFT, fr.Blend])
def test_a_search_starts_from_the_defaults_and_repeats_no_trial(reviews, kind, budget):
    tuner = Tuner(kind(), budget, Size.of(reviews))
    tried = proposals(tuner)
    assert tried[0] == kind().get_params()
    assert len(set(map(repr, tried))) == len(tried) == tuner.max_trials


def test_a_search_waits_for_results_and_keeps_the_first_best_that_did_not_fail(reviews):
    search = Search(Tuner(with_space({"shrink": [1.0, 2.0, 3.0]}), 4, Size.of(reviews)))
    search.advance(lambda models: None)
    assert search.n_trials == 0
    outcomes = [Outcome(failure="diverged"), *(Outcome(validation_mse=x) for x in (2, 1, 1))]
    search.advance(lambda models: outcomes)
    assert (search.n_trials, len(search.failed)) == (4, 1)
    assert search.best.result is outcomes[2]
    assert search.best.model.shrink == 2.0


def test_compare_holds_no_fitted_model_but_the_best_while_it_fits_another(reviews):
    fitted = weakref.WeakSet()
    n_alive = []

    class Watched(ItemMean):
        search_space: ClassVar = {"shrink": [4.0, 1e3, 1e4, 1e5]}

        def _train(self, training):
            n_alive.append(len(fitted))
            fitted.add(self)
            return super()._train(training)

    fr.compare(reviews, [Watched()], seeds=1, tune=5)
    assert n_alive == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("budget", [3, "grid"])
def test_tuning_is_never_worse_on_validation_rows_than_the_defaults(reviews, budget):
    models = "globalmean,itemknn,pmf,mf"
    plain, tuned = (fr.compare(reviews, models, 2, tune=x) for x in (1, budget))
    for name in plain.models:
        for before, after in zip(plain[name].runs, tuned[name].runs, strict=True):
            assert after.validation_mse <= before.validation_mse
    plain, tuned = (
        fr.study("hit-rate", reviews, models=models, seeds=2, tune=x, workers=1).runs
        for x in (1, budget)
    )
    for before, after in zip(plain, tuned, strict=True):
        assert after["outcome"]["validation_mse"] <= before["outcome"]["validation_mse"]


def test_the_grid_leaves_bias_ahead_of_the_mean_on_real_reviews():
    result = fr.compare(real_set("musical_instruments"), "globalmean", 3, tune="grid")
    assert result["bias"].mse == pytest.approx(0.749, abs=0.002)
    assert result["globalmean"].mse > result["bias"].mse


def test_the_grid_is_the_defaults_and_the_papers(reviews):
    pytest.importorskip("torch")
    models = fr.Bias(), fr.MF(), fr.NARRE()
    assert [Tuner(model, "grid", Size.of(reviews)).max_trials for model in models] == [5, 21, 81]


def test_a_report_gives_the_trials_that_each_model_had(reviews):
    models = {
        "none": ItemMean(),
        "choices": with_space({"shrink": [1.0, 2.0, 1e6]}),
        "whole": with_space({"patience": (9, 11)}),
        "range": with_space({"shrink": (1, 100)}),
    }
    counts = "bias 6; none 1 (nothing to tune); choices 3; whole 3; range 6."
    with pytest.warns(fr.FastrevWarning, match="no use for patience"):
        result = fr.compare(reviews, models, 1, tune=6)
    assert counts in str(result)
    assert [result[name].runs[0].trials for name in models] == [1, 3, 3, 6]
    with pytest.warns(fr.FastrevWarning, match="no use for patience"):
        report = fr.study("hit-rate", reviews, models=models, seeds=1, tune=6, workers=1)
    assert counts in str(report)


def test_a_best_value_at_an_edge_is_reported(reviews):
    models = {
        "narrow": with_space({"shrink": [300.0, 1000.0, 3000.0]}),
        "wide": with_space({"shrink": [1e-9, 4.0, 3000.0]}),
    }
    result = fr.compare(reviews, models, 2, tune=4)
    assert [result[name].runs[0].at_edge for name in models] == [{"shrink": "lowest"}, {}]
    report = fr.study("hit-rate", reviews, models=models, seeds=2, tune=4, workers=1)
    for text in str(result), str(report):
        assert "narrow's shrink at its lowest in 2 of 2 searches" in text


@pytest.mark.parametrize("space", [{"rank": [1]}, {"shrink": (0, 5)}, {"shrink": 3}])
def test_a_bad_search_space_is_refused(reviews, space):
    with pytest.raises(fr.SettingError, match="search_space"):
        fr.compare(reviews, [with_space(space)], tune=2)


def test_tuning_leaves_chosen_settings_alone_and_chooses_on_validation_alone(reviews, monkeypatch):
    fits, run = [], TrialRunner.run
    monkeypatch.setattr(TrialRunner, "run", lambda *a: fits.append(a[1]) or run(*a))
    models = {"mf": fr.MF(n_factors=3), "hft": fr.HFT(epochs=2)}
    report = fr.study("sachdeva-table", reviews, models=models, seeds=1, tune=7, workers=1)
    assert [run["trials"] for run in report.runs] == [7, 7, 7]
    tried = [trial for trial in fits if type(trial.model) is fr.MF]
    assert {trial.model.n_factors for trial in tried} == {3}
    runner = TrialRunner({tried[0].fingerprint: reviews})
    best = min(runner.run(trial, 1).validation_mse for trial in tried)
    assert report.runs[1]["outcome"]["validation_mse"] == best


def test_compare_tunes_and_test_ratings_never_change_its_choice(reviews):
    in_test = np.isin(reviews.times, reviews.split(0)[2].times)
    altered = rebuilt(reviews, ratings=np.where(in_test, 6 - reviews.ratings, reviews.ratings))
    first, second = (fr.compare(x, ["pmf"], 1, tune=8)["pmf"].runs[0] for x in (reviews, altered))
    assert first.tuned == second.tuned != {}
    assert first.mse != second.mse

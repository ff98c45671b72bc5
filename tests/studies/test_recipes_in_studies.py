"""`recipe=` in the studies: the tables hold the fits that `from_paper` makes by hand."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from helpers import run_command

import fastrev as fr
from fastrev.studies.engine.splits import SplitSpec

BRIEF = {"bias": fr.Bias(epochs=3), "hft": fr.HFT(epochs=2), "mean": fr.GlobalMean()}


@pytest.fixture(scope="module")
def reviews():
    return fr.synthetic_reviews(1500, 130, 60, words_per_review=12).k_core(5)


@pytest.fixture(scope="module")
def both(reviews, tmp_path_factory):
    out = tmp_path_factory.mktemp("both")
    options = {"models": BRIEF, "seeds": 2, "workers": 1, "out": out, "export": "csv"}
    return fr.study("sachdeva-table,text", reviews, recipe="both", **options), out


def by_hand(model, reviews, spec, seeds=(0, 1)):
    errors = []
    for seed in seeds:
        train, validation, test = spec._replace(seed=seed).apply(reviews)
        fitted = dataclasses.replace(model, random_state=seed).fit(train, validation=validation)
        errors.append(np.mean((fitted.predict(test, unknown="ignore") - test.ratings) ** 2))
    return np.mean(errors)


def rows_of(table):
    return {label: cells for label, *cells in table.rows}


def test_both_recipes_stand_side_by_side(both, reviews):
    report, _ = both
    rows = rows_of(report["sachdeva-recipes-5-core"])
    spec = SplitSpec(group_twins=False)
    for label, default, paper in [
        ("bias", fr.Bias(epochs=3, clip=False), fr.Bias.from_paper(epochs=3)),
        ("hft", fr.HFT(epochs=2, clip=False), fr.HFT.from_paper(epochs=2)),
    ]:
        ours, theirs = by_hand(default, reviews, spec), by_hand(paper, reviews, spec)
        assert ours != pytest.approx(theirs, rel=1e-3)
        assert rows[label][:3] == pytest.approx([ours, theirs, theirs - ours])
        assert rows_of(report["sachdeva-table-5-core"])[label][0] == pytest.approx(ours)
        assert rows_of(report["sachdeva-table-5-core-paper"])[label][0] == pytest.approx(theirs)
    # Under the paper's recipe, a model is held against the paper's Bias.
    assert rows["hft"][1].difference == pytest.approx(rows["hft"][1] - rows["bias"][1])
    assert rows["mean"][0] == rows["mean"][1]
    assert rows["mean"][2] is None


def test_the_control_with_shuffled_texts_follows_the_recipe_too(both, reviews):
    shuffled = by_hand(fr.HFT.from_paper(epochs=2), reviews, SplitSpec(shuffled=True))
    assert rows_of(both[0]["verdict-paper"])["hft"][2] == pytest.approx(shuffled)
    assert "not clipped" in both[0]["verdict-paper"].details[0]
    assert "are clipped" in both[0]["verdict"].details[0]


def test_the_report_and_its_exports_keep_the_recipes_apart(both):
    report, out = both
    titles = {(run["model"], run["recipe"]): run["title"] for run in report.runs}
    assert titles["hft", "paper"] == "HFT (paper)"
    assert titles["hft", "default"] == "HFT"
    assert ("mean", "paper") not in titles
    assert report["verdict-paper"].title.startswith("Paper's recipe")
    exported = pd.read_csv(min(out.glob("predictions/*/seed-0*.csv")))
    assert {"hft", "hft (paper)", "bias", "bias (paper)"} <= set(exported)


def test_each_paper_has_its_own_recipe_for_a_model_that_is_in_both(reviews):
    pytest.importorskip("gensim")
    models = {"mf": fr.MF(epochs=2), "cmle": fr.CMLE(epochs=2)}
    options = {"models": models, "seeds": 1, "min_training_rows": 3, "workers": 1}
    report = fr.reproduce("zhang2016", reviews, recipe="paper", **options)
    spec = SplitSpec(fractions=(0.7, 0.1, 0.2), group_twins=False, min_words=3, min_training_rows=3)
    expected = by_hand(fr.MF.from_paper("zhang2016", epochs=2), reviews, spec, seeds=[0])
    assert rows_of(report["zhang-table"])["mf"][0] == pytest.approx(expected)
    expected = by_hand(fr.CMLE.from_paper(epochs=2, alpha=0.5), reviews, spec, seeds=[0])
    assert rows_of(report["alpha"])["0.5"][0] == pytest.approx(expected)
    assert {run["recipe"] for run in report.runs if run["model"] != "bias"} == {"paper"}


def test_the_papers_grid_tunes_a_recipe(reviews):
    options = {"models": {"bias": fr.Bias(epochs=2)}, "seeds": 1, "workers": 1}
    report = fr.study("sachdeva-table", reviews, recipe="paper", tune="grid", **options)
    [run] = report.runs
    assert run["trials"] == 4
    assert run["settings"]["l2"] in (1e-4, 1e-5, 1e-6, 1e-7)


def test_the_commands_take_a_recipe(reviews, tmp_path):
    data, model = tmp_path / "reviews.csv", tmp_path / "model.fastrev"
    reviews.to_frame().to_csv(data, index=False)
    options = "--models", "bias", "--seeds", "1", "--workers", "1", "--out", tmp_path / "out"
    done = run_command("study", "hit-rate", data, "--recipe", "paper", "--json", *options)
    assert json.loads(done.stdout)["protocol"]["recipe"] == "paper"
    run_command("train", data, "--model", "mf-zhang2016", "--set", "epochs=2", "--out", model)
    assert repr(fr.load(model)) == "MF.from_paper('zhang2016', epochs=2)"


def test_mistakes_name_their_cause(reviews):
    class Mine(fr.HFT):
        pass

    for call, cause in [
        (lambda: fr.reproduce("zhang2016", reviews, recipe="papers"), "'default' or 'paper'"),
        (lambda: fr.study("compare", reviews, recipe="paper"), "hft-sachdeva2020"),
        (lambda: fr.compare(reviews, "hft-paper"), "hft-sachdeva2020, hft-zhang2016"),
        (lambda: fr.CMLE.from_paper("sachdeva2020"), "recipe from 'zhang2016'"),
        (lambda: fr.HFT.from_paper("mcauley2013"), "'sachdeva2020' or 'zhang2016'"),
        (Mine.from_paper, "would leave out what it adds"),
    ]:
        with pytest.raises(fr.SettingError, match=cause):
            call()


def test_a_model_that_neither_paper_trains_keeps_its_defaults():
    assert repr(fr.Blend.from_paper(n_folds=3)) == "Blend(n_folds=3)"

"""The table of models by data sets, from real comparisons."""

import functools

import numpy as np
import pandas as pd
import pytest

import fastrev as fr
from fastrev.studies.report import files
from fastrev.studies.report.figures import Image

MODELS = {"mf": fr.MF(epochs=3), "globalmean": "globalmean", "my_bias": fr.Bias(item_l2=30)}


@functools.cache
def reviews(seed=0):
    return fr.synthetic_reviews(1500, 120, 60, words_per_review=3, seed=seed)


@functools.cache
def toys():
    return fr.compare(reviews(), MODELS, seeds=5)


@functools.cache
def beer():
    return fr.compare(models=["mf"], splits=[reviews(1).split(0)])


@functools.cache
def lists():
    return fr.compare(reviews(), ["ease", "mf"], seeds=2, metrics="ndcg@5,mse", min_rating=4)


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(files, "render", lambda *_: Image(b"", b"", is_wide=False))


def cells(table, heading):
    columns = table.to_columns()
    return dict(zip(columns["Model"], columns[heading], strict=True))


def test_a_cell_is_the_comparisons_own_mean_deviation_and_corrected_test():
    table = fr.tabulate(toys())["comparison"]
    for metric in "mse", "mae":
        column = cells(table, f"{toys().name} {metric.upper()}")
        for label, result in toys().models.items():
            values = [run[metric] for run in result.runs]
            assert column[label] == pytest.approx(np.mean(values))
            assert column[label].deviation == pytest.approx(np.std(values, ddof=1))
            assert column[label].p_holm == result.p_values[metric]
        assert min(column.values()).is_best


def test_any_model_can_be_the_reference_afterwards_under_its_label_or_its_name():
    table = fr.tabulate({"Toys": toys()}, reference="GlobalMean", metric="rmse")["comparison"]
    column = cells(table, "Toys RMSE")
    roots = {x: np.sqrt([run.mse for run in toys()[x].runs]) for x in ("mf", "globalmean")}
    assert column["mf"].difference == pytest.approx(np.mean(roots["mf"] - roots["globalmean"]))
    assert column["mf"].significantly == "better"
    assert column["globalmean"].p_value is None
    assert "than GlobalMean" in str(table)


def test_data_sets_may_differ_in_their_models_and_their_protocols():
    report = fr.tabulate({"Toys": toys(), "Beer": beer()})
    assert [table.name for table in report.tables[:3]] == [
        "comparison",
        "comparison-mae",
        "differences",
    ]
    column = cells(report["comparison"], "Beer MSE")
    assert column["my_bias"] == "not run"
    assert column["mf"].deviation is None
    assert column["mf"].difference_low < column["mf"].difference < column["mf"].difference_high
    assert "5 random 80:10:10 splits for Toys; 1 given split for Beer" in str(report)

    report = fr.tabulate({"Toys": toys(), "Beer": beer()}, reference="my_bias")
    assert cells(report["comparison"], "Beer MSE")["mf"].p_value is None
    assert "No test could be made on Beer" in str(report)


def test_a_ranking_metric_is_best_when_highest_and_a_top_n_model_has_no_error():
    report = fr.tabulate({"Toys": lists()}, reference="ease")
    gains = cells(report["comparison"], "Toys NDCG@5")
    errors = cells(report["comparison"], "Toys MSE")
    assert [x for x in gains if gains[x].is_best] == [max(gains, key=gains.get)]
    assert errors["ease"] is None
    assert errors["mf"].difference == pytest.approx(errors["mf"] - errors["bias"])
    assert "EASE for NDCG@5; Bias for MSE" in str(report)
    assert "ratings of 4 or more" in str(report)
    assert report.tables[-1].name == "slices-by-user"


def test_the_slices_are_those_of_the_predictions():
    frames = []
    for seed, rows in toys().predictions().groupby("run"):
        counts = pd.Series(reviews().split(seed)[0].items).value_counts()
        frames.append(rows[rows["item"].map(counts).between(16, 31)])
    rows = pd.concat(frames)
    bias, mf = (np.mean((rows[label] - rows["rating"]) ** 2) for label in ("bias", "mf"))
    table = fr.tabulate(toys())["slices-by-item"]
    [row] = [row for row in table.rows if row[0] == "16-31"]
    assert row[1:4] == pytest.approx([len(rows), bias, mf - bias], abs=1e-6)
    assert ("mf", row[3], row[3].low, row[3].high, 16) in table.plot.points


def test_the_caption_and_the_label_reach_the_latex_and_no_label_comes_twice(tmp_path):
    named = {"a.csv": toys(), "a.parquet": beer()}
    report = fr.tabulate(named, caption="Ours & 100%", label="tab:main")
    report.save(tmp_path)
    source = (tmp_path / "tables/comparison.tex").read_text("utf-8")
    assert "\\caption{Ours \\& 100\\%.}\n\\label{tab:main}" in source
    lines = [
        line for path in tmp_path.glob("*/*.tex") for line in path.read_text("utf-8").splitlines()
    ]
    labels = [line for line in lines if line.startswith("\\label")]
    assert len(set(labels)) == len(labels) > len(report.tables)
    assert all(":main" in label for label in labels)
    assert report["slices-by-user"].caption.endswith("(a.csv)")


def test_a_study_of_several_data_sets_shows_a_failed_fit_and_joins_the_papers_tables(tmp_path):
    report = fr.study(
        "compare,sachdeva-table",
        {"Toys": reviews(), "Beer": reviews(1)},
        models={"wild": fr.MF(learning_rate=99, l2=0), "mf": MODELS["mf"]},
        split="k-fold",
        folds=3,
        workers=1,
        out=tmp_path,
    )
    assert report["comparison"].rows[1] == ["wild", "failed", "failed"]
    joined = report["sachdeva-table-5-core-all"]
    own = [table for table in report.tables if table.name == "sachdeva-table-5-core"]
    for table in own:
        assert cells(joined, f"{table.data} MSE") == cells(table, "Test MSE")
    assert len(own) == 2
    assert ">3-fold<" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reference": "hft"}, "none of the models.*bias, mf"),
        ({"metric": "ndcg@5"}, "not measured everywhere.*mse, mae for Toys"),
        ({"label": "tab:a%b"}, "LaTeX label"),
        ({"caption": 3}, "caption must be text"),
        ({"comparisons": {}}, "takes a result of compare"),
        ({"comparisons": ["Toys"]}, "takes a result of compare"),
    ],
)
def test_a_bad_option_names_its_cause(options, cause):
    with pytest.raises(fr.SettingError, match=cause):
        fr.tabulate(**{"comparisons": {"Toys": toys(), "Lists": lists()}} | options)

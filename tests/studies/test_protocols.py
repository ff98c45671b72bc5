"""`compare` and the studies under every protocol, against fits made by hand."""

import dataclasses
import json
import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from helpers import rebuilt
from scipy import stats
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.evaluation.paired import holm
from fastrev.studies.engine.runner import TrialRunner
from fastrev.studies.papers.catalogue import STUDIES

REVIEWS = fr.synthetic_reviews(1200, 70, 50, words_per_review=5)
MF = fr.MF(n_factors=4, epochs=4)
GIVEN = [REVIEWS.split(7), REVIEWS.split(8, fractions=(6, 1, 3))]
# The options, and each run's seed and split.
PROTOCOLS = {
    "random": ({"seeds": [4, 2]}, [(seed, REVIEWS.split(seed)) for seed in (4, 2)]),
    "time": ({"split": "time"}, [(0, REVIEWS.split_by_time())]),
    "last": ({"split": "last", "seeds": 2}, [(seed, REVIEWS.leave_last_out()) for seed in (0, 1)]),
    "k-fold": ({"split": "k-fold", "folds": 3}, [(0, parts) for parts in REVIEWS.k_fold(3)]),
    "given": ({"splits": GIVEN}, [(0, parts) for parts in GIVEN]),
}


def data_for(options):
    return None if "splits" in options else REVIEWS


def predictions_by_hand(model, runs):
    return [
        dataclasses.replace(model, random_state=seed)
        .fit(train, validation=validation)
        .predict(test, unknown="ignore")
        for seed, (train, validation, test) in runs
    ]


@pytest.mark.parametrize("kind", PROTOCOLS)
def test_each_run_is_a_fit_on_the_protocols_own_split(kind):
    options, runs = PROTOCOLS[kind]
    result = fr.compare(data_for(options), [MF], **options)
    frame = result.predictions()
    tests = [test for _, (*_, test) in runs]
    expected = predictions_by_hand(MF, runs)
    np.testing.assert_array_equal(frame["mf"], np.concatenate(expected))
    by_hand = pd.concat([test.to_frame() for test in tests], ignore_index=True)
    pd.testing.assert_frame_equal(frame[["user", "item", "rating"]], by_hand.iloc[:, :3])
    errors = [np.mean((x - test.ratings) ** 2) for x, test in zip(expected, tests, strict=True)]
    assert [run.mse for run in result["mf"].runs] == pytest.approx(errors)
    assert result["mf"].mse_vs_bias.low < result["mf"].mse - result["bias"].mse
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["protocol"]["split"] == kind
    assert result.protocol["runs"] in str(result)
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("kind", PROTOCOLS)
def test_a_tuned_study_gives_what_compare_does_and_resumes(kind, tmp_path, monkeypatch):
    options = PROTOCOLS[kind][0] | {"models": [MF], "tune": 2, "metrics": "mae,rmse"}
    result = fr.compare(data_for(options), **options)
    monkeypatch.setattr(fr.Report, "save", lambda *_: None)
    report = fr.study("compare", data_for(options), workers=1, out=tmp_path, **options)
    errors = [run["outcome"]["mae"] for run in report.runs if run["model"] == "mf"]
    assert errors == [run.mae for run in result["mf"].runs]
    monkeypatch.setattr(TrialRunner, "run", None)
    again = fr.study("compare", data_for(options), workers=1, out=tmp_path, **options)
    assert [table.rows for table in again.tables] == [table.rows for table in report.tables]


@pytest.mark.parametrize("kind", ["time", "last", "k-fold", "given"])
def test_every_study_takes_the_protocol(kind):
    options = PROTOCOLS[kind][0]
    names = ",".join(name for name in STUDIES if name not in ("ablations", "alpha"))
    models = {"cmle": fr.CMLE(epochs=1, n_factors=4)}
    report = fr.study(
        names, data_for(options), models=models, min_training_rows=2, workers=1, **options
    )
    assert {run["design"]["kind"] for run in report.runs} == {kind}
    assert all(run["outcome"] for run in report.runs)
    assert "random" not in str(report)
    assert report["verdict"].to_columns()["From"][0] < report["verdict"].to_columns()["To"][0]


def test_workers_give_the_results_of_this_process():
    options = {"models": [MF, "ease"], "splits": GIVEN, "metrics": "ndcg@5,mse", "tune": 2}
    here, apart = (fr.compare(workers=n, **options) for n in (1, 2))
    for label in here.models:
        assert here[label].differences == apart[label].differences
        assert [run.tuned for run in here[label].runs] == [run.tuned for run in apart[label].runs]


def test_given_test_rows_change_neither_tuning_nor_predictions():
    train, validation, test = GIVEN[0]
    other = rebuilt(test, ratings=6 - test.ratings, texts=["unheard of words"] * len(test))
    first, second = (
        fr.compare(models=[fr.HFT(epochs=2)], splits=(train, validation, rows), tune=3)
        for rows in (test, other)
    )
    assert first["hft"].runs[0].tuned == second["hft"].runs[0].tuned
    assert first.predictions()["hft"].equals(second.predictions()["hft"])


def test_the_audit_counts_shared_pairs_and_twins_and_changes_no_row():
    train, validation, test = GIVEN[0]
    copies = rebuilt(train[10:13], items=["red", "green", "blue"])
    leaky = fr.concat([test, train[:5], copies, validation[:2]])
    with pytest.warns(
        fr.DataWarning, match="5 of 130 test rows have their user-item pair in the t"
    ):
        result = fr.compare(models="bias", splits=[(train, validation, leaky)])
    found = [(x["part"], x["shared_with"], x["pairs"], x["twins"]) for x in result.data["audit"]]
    assert found == [
        ("validation", "train", 0, 0),
        ("test", "train", 5, 3),
        ("test", "validation", 2, 0),
    ]
    assert "3 of 130 test rows have a twin in the training set" in str(result)
    assert [result.splits[0][f"{x}_rows"] for x in ("train", "test")] == [len(train), len(leaky)]


@pytest.mark.filterwarnings("error")
def test_a_clean_split_passes_the_audit_and_a_test_set_without_text_is_not_vouched_for():
    train, validation, test = GIVEN[0]
    assert "They share no twin" in str(fr.compare(models="bias", splits=GIVEN))
    bare = fr.compare(models="bias", splits=[(train, validation, rebuilt(test, texts=None))])
    assert "could not be looked for" in str(bare)


def test_held_out_ratings_on_another_scale_are_pointed_out():
    train, _, test = GIVEN[0]
    with pytest.warns(fr.DataWarning, match="one scale"):
        result = fr.compare(
            models="bias", splits=[(train, rebuilt(test, ratings=test.ratings * 20))]
        )
    assert result.splits[0]["validation_rows"] == round(len(train) / 9)


def test_a_test_set_with_other_ids_or_without_ratings_is_pointed_out():
    train, _, test = GIVEN[0]
    with pytest.warns(fr.DataWarning, match="No user of the test set"):
        fr.compare(models="bias", splits=[(train, rebuilt(test, users="id " + test.users))])
    with pytest.raises(fr.DataError, match="test set has no ratings"):
        fr.compare(models="bias", splits=[(train, fr.Reviews.from_arrays(test.users, test.items))])


def test_any_model_can_be_the_reference():
    result = fr.compare(REVIEWS, {"Mine": MF, "mean": "globalmean"}, 3, reference="ItemKNN")
    assert (result.reference, list(result.models)) == (
        "itemknn",
        ["bias", "Mine", "mean", "itemknn"],
    )
    assert "MSE - ItemKNN" in str(result)
    errors = {label: np.array([x.mse for x in own.runs]) for label, own in result.models.items()}
    plain = {}
    for label in "bias", "Mine", "mean":
        gaps = errors[label] - errors["itemknn"]
        assert result[label].differences["mse"].mean == pytest.approx(gaps.mean())
        t = gaps.mean() / np.sqrt((1 / 3 + 1 / 8) * gaps.var(ddof=1))
        plain[label] = 2 * stats.t.sf(abs(t), 2)
    assert {label: result[label].p_values["mse"] for label in plain} == pytest.approx(holm(plain))
    assert result["itemknn"].p_values["mse"] is None
    assert result["Mine"].mse_vs_bias.mean == pytest.approx(result["Mine"].mse - result["bias"].mse)


def test_a_top_n_reference_leaves_the_errors_to_bias():
    result = fr.compare(REVIEWS, [MF], 1, metrics="ndcg@5,mse", reference="ease")
    assert result.protocol["references"] == {"ndcg@5": "ease", "mse": "bias", "coverage@5": "ease"}
    assert result["mf"].differences["coverage@5"].low is None


def test_slices_pool_the_rows_of_every_run():
    options, runs = PROTOCOLS["k-fold"]
    result = fr.compare(REVIEWS, [MF], **options)
    frame = result.predictions()
    table = result.slices().to_frame().query("Model == 'mf'")
    for side in "user", "item":
        counts = [
            train.to_frame()[side].value_counts().reindex(test.to_frame()[side], fill_value=0)
            for _, (train, _, test) in runs
        ]
        bands = [int(count).bit_length() for count in pd.concat(counts)]
        squares = frame[["mf", "bias"]].sub(frame["rating"], axis=0) ** 2
        means = squares.groupby(bands).mean()
        rows = table[table["Side"] == side]
        assert list(rows["MSE"]) == pytest.approx(list(means["mf"]))
        assert list(rows["MSE - Bias"]) == pytest.approx(list(means["mf"] - means["bias"]))
        assert list(rows["Test rows"]) == list(squares.groupby(bands).size())
        has_interval = frame.groupby(bands)["user"].nunique() >= 10
        assert list(rows["95% from"].notna()) == list(has_interval)


def test_slices_of_a_ranking_metric_are_those_of_evaluate():
    train, _, test = REVIEWS.split_by_time()
    own = fr.evaluate(fr.EASE().fit(train), test, metrics="ndcg@10", min_rating=4).slices.rows
    table = fr.compare(REVIEWS, "ease", split="time", min_rating=4).slices().to_frame()
    found = table.query("Model == 'ease'")[["Training rows", "Users", "NDCG@10"]]
    assert found.values.tolist() == [
        [x.training_rows, x.n_users, pytest.approx(x.value)] for x in own
    ]


def test_on_one_split_a_models_own_interval_is_that_of_evaluate():
    train, validation, test = REVIEWS.split_by_time()
    own = fr.evaluate(fr.Bias().fit(train, validation=validation), test)
    result = fr.compare(REVIEWS, "bias", split="time", metrics="mse,mae,rmse")
    for name, interval in own.intervals.items():
        assert result.estimate("bias", name).interval() == pytest.approx((own[name], *interval))


def command(line):
    done = CliRunner().invoke(app, [*line.split(), "--quiet"])
    if done.exception and not isinstance(done.exception, SystemExit):
        raise done.exception
    return done


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_exported_splits_give_the_same_comparison_again(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fr.Report, "save", lambda *_: None)
    odd = rebuilt(
        REVIEWS,
        times=REVIEWS.times,
        users="-x" + REVIEWS.users,
        texts='=1+1, "so"\n' + REVIEWS.texts,
    )
    result = fr.compare(odd, "mf", split="last", name="../My set", out="out", export=suffix)
    names = "train", "validation", "test"
    paths = [f"out/splits/my-set/last/{name}.{suffix}" for name in names]
    for path, part in zip(paths, odd.leave_last_out(), strict=True):
        assert fr.read(path).fingerprint == part.fingerprint
    files = " ".join(f"--{name} {path}" for name, path in zip(names, paths, strict=True))
    again = json.loads(command(f"compare {files} --models mf --json --slices").stdout)
    assert again["models"]["mf"]["mse_vs_bias"] == pytest.approx(result["mf"].mse_vs_bias._asdict())
    assert again["slices"]["MSE"] == result.slices().to_columns()["MSE"]
    written = getattr(pd, f"read_{suffix}")(f"out/predictions/my-set/last_seed-0.{suffix}")
    assert list(written) == ["user", "item", "rating", "bias", "mf"]
    assert np.mean((written["mf"] - written["rating"]) ** 2) == pytest.approx(result["mf"].mse)
    for start in "compare", "study compare":
        with pytest.raises(fr.SettingError, match="overwrite the input"):
            command(f"{start} {files} --out out --export {suffix}")


def test_no_exported_folder_has_a_name_that_windows_keeps_for_a_device(tmp_path, monkeypatch):
    monkeypatch.setattr(fr.Report, "save", lambda *_: None)
    fr.compare(REVIEWS, "bias", seeds=1, name="Aux", out=tmp_path, export="csv")
    assert [path.name for path in tmp_path.glob("*/aux*")] == ["aux-data", "aux-data"]


def test_a_study_exports_each_of_its_runs_under_a_name_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(fr.Report, "save", lambda *_: None)
    models = {"rating": fr.CMLE(epochs=1, n_factors=4)}
    options = {"seeds": 1, "workers": 1, "out": tmp_path, "export": "csv", "min_training_rows": 2}
    report = fr.study("text,masking,zhang-table", REVIEWS, models=models, **options)
    exported = []
    for path in tmp_path.glob("predictions/*/*"):
        frame = pd.read_csv(path)
        exported += list((frame.iloc[:, 3:].sub(frame["rating"], axis=0) ** 2).mean())
    for run in report.runs:
        assert np.isclose(exported, run["outcome"]["mse"], rtol=1e-12, atol=0).any()


def test_a_core_of_given_splits_moves_no_row_to_another_part():
    train, validation, test = GIVEN[0]
    core = REVIEWS.k_core(12)
    report = fr.study("compare", splits={"a": GIVEN[:1]}, models="bias", k_core=12, workers=1)
    in_core = set(zip(core.users, core.items, strict=True))
    sizes = [
        len(in_core & set(zip(x.users, x.items, strict=True))) for x in (train, validation, test)
    ]
    assert report.runs[0]["outcome"]["rows"] == sizes
    assert (report.data["a"]["k_core"], sum(sizes) < len(REVIEWS)) == (12, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"split": "loo"}, "split must be"),
        ({"folds": 3}, "only for split"),
        ({"split": "last", "fractions": (7, 1, 2)}, "fractions is only"),
        ({"splits": GIVEN}, "either reviews"),
        ({"splits": GIVEN, "split": "time"}, "leave out split"),
        ({"reviews": None, "splits": [("train.csv", "test.csv")]}, "fastrev.read"),
        ({"reviews": rebuilt(REVIEWS, times=None), "split": "time"}, "needs times"),
        ({"reference": "svd"}, "reference 'svd' is none of the labels"),
        ({"export": "csv"}, "needs a folder"),
        ({"workers": 2, "n_threads": 1}, "n_threads"),
    ],
)
def test_a_bad_option_names_its_cause(options, cause):
    with pytest.raises(fr.FastrevError, match=cause):
        fr.compare(**{"reviews": REVIEWS, "models": "mf"} | options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare --train a", "both --train and --test"),
        ("compare r.csv --train a --test b", "either FILE"),
        ("study text --train a --train b --test c", "equally often"),
    ],
)
def test_the_commands_refuse_files_that_make_no_split(line, cause):
    done = command(line)
    assert done.exit_code == 2
    assert cause in done.output


def test_settings_that_are_objects_can_be_written_as_json():
    class Summary:
        search_space: ClassVar = {"of": [np.mean, np.median]}

        def __init__(self, of=np.min):
            self.of = of

        def fit(self, X, y):
            self.value_ = self.of(y)

        def predict(self, X):
            return np.full(len(X), self.value_)

    record = json.loads(json.dumps(fr.compare(REVIEWS, [Summary()], 1, tune=3).to_dict()))
    assert "mean" in record["models"]["summary"]["runs"][0]["tuned"]["of"]

"""`fastrev evaluate`, on model files and on predictions as people save them."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app

pytestmark = pytest.mark.filterwarnings("error::fastrev.FastrevWarning")
IDS = ["user", "item"]


def invoke(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def run(command):
    result = invoke(command)
    assert result.exit_code == 0, result.output
    return result.stdout


def scores(arguments):
    return json.loads(run(f"evaluate {arguments} --json"))


def mse(frame, column="prediction"):
    return pytest.approx(np.mean((frame[column] - frame["rating"]) ** 2))


@pytest.fixture(scope="module")
def model(small):
    return fr.Bias().fit(small[0])


@pytest.fixture
def frame(model, small, tmp_path, monkeypatch):
    """The test rows and the model's predictions, in a folder with both and the training rows."""
    monkeypatch.chdir(tmp_path)
    model.save("model")
    small[0].to_frame()[[*IDS, "rating"]].to_csv("train.csv", index=False)
    rows = small[2].to_frame()[[*IDS, "rating"]]
    rows.to_csv("test.csv", index=False)
    return rows.assign(prediction=model.predict(small[2]))


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def test_a_saved_model_gets_what_it_gets_in_python(frame, model, small):
    expected = fr.evaluate(model, small[2], metrics="mse,ndcg@5", min_rating=4)
    found = scores("model test.csv --metrics mse,ndcg@5 --min-rating 4 --slices")
    assert found["mse"] == mse(frame)
    assert found["ndcg@5"] == expected["ndcg@5"]
    assert found["intervals"]["mse"] == pytest.approx(expected.intervals["mse"]._asdict())
    assert found["slices"] == [pytest.approx(row._asdict()) for row in expected.slices.rows]
    assert f"{expected.mse:.4f}" in run("evaluate model test.csv --slices")
    with pytest.warns(fr.DataWarning, match="trained on"):
        assert "trained on the pairs of 1,200" in run("evaluate model train.csv --quiet")


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "json", "jsonl", "parquet", "xlsx"])
def test_what_predict_writes_scores_as_the_model_does(suffix, frame):
    shuffled(frame)[IDS].to_csv("pairs.csv")
    run(f"predict model pairs.csv --out p.{suffix}")
    found = scores(f"p.{suffix} test.csv")
    assert found["mse"] == mse(frame)
    assert found["n_unknown_users"] is None


def as_surprise(frame):
    return shuffled(frame).set_axis(["uid", "iid", "r_ui", "est"], axis=1).assign(details="{}")


def save_array(frame):
    with open("p", "wb") as file:
        np.save(file, frame[["prediction"]].to_numpy())


WRITERS = {
    "Surprise": lambda frame: as_surprise(frame).to_csv("p"),
    "Surprise without ratings": lambda frame: as_surprise(frame).assign(r_ui=None).to_csv("p"),
    "called rating": lambda frame: (
        shuffled(frame)[IDS].assign(rating=frame["prediction"], timestamp=1.7e9).to_csv("p")
    ),
    "called score": lambda frame: frame.rename(columns={"prediction": "score"}).to_csv("p"),
    "decimal commas": lambda frame: shuffled(frame).to_csv("p", sep=";", decimal=","),
    "column": lambda frame: frame["prediction"].to_csv("p", index=False),
    "column with its index": lambda frame: frame["prediction"].rename(None).to_csv("p"),
    "column under 0": lambda frame: frame["prediction"].rename(None).to_csv("p", index=False),
    "bare column": lambda frame: np.savetxt("p", frame["prediction"]),
    "ratings but no ids": lambda frame: frame[["rating", "prediction"]].to_csv("p"),
    "array": save_array,
    "JSON list": lambda frame: Path("p").write_text(json.dumps(frame["prediction"].tolist())),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_predictions_are_read_however_they_were_saved(writer, frame):
    WRITERS[writer](frame)
    assert scores("p test.csv")["mse"] == mse(frame)


def test_a_bare_column_keeps_its_first_number_and_the_repeats_of_it(frame):
    for first in 0, 4:
        frame["prediction"] = [first, 4, first] * 50
        np.savetxt("p", frame["prediction"], fmt="%d")
        assert scores("p test.csv")["mse"] == mse(frame)


def test_the_options_for_the_test_file_do_not_upset_the_predictions(frame):
    frame["user"] += "é"
    frame[["rating", "item", "user"]].to_csv("test.csv", encoding="cp1252", header=False)
    shuffled(frame).to_csv("p", index=False)
    assert scores("p test.csv --user 4 --item 3 --rating 2 --encoding cp1252")["mse"] == mse(frame)


def test_one_file_may_hold_the_ratings_and_several_models(frame):
    frame = frame.rename(columns={"prediction": "bias"}).assign(**{"deepconn++": 3.5})
    frame.assign(fold=1).to_csv("p", index=False)
    for arguments in "p", "p test.csv":
        found = {each["model"]: each["mse"] for each in scores(arguments)}
        assert found == {"bias": mse(frame, "bias"), "deepconn++": mse(frame, "deepconn++")}
    assert scores("p --prediction deepconn++")["mse"] == mse(frame, "deepconn++")

    run("evaluate p --train train.csv --slices --metrics mse --out slices.csv")
    table = pd.read_csv("slices.csv").query("model == 'bias'")
    assert table["value"].iloc[0] == mse(frame, "bias")
    by_model = scores("model test.csv --slices --metrics mse")["slices"]
    assert table["value"].tolist()[1:] == pytest.approx([row["value"] for row in by_model])


def test_one_file_without_ids_has_no_interval_and_one_with_repeats_says_so(frame):
    frame[["rating", "prediction"]].set_axis(["y_true", "y_pred"], axis=1).to_csv("p")
    with pytest.warns(fr.DataWarning, match="no intervals"):
        found = scores("p")
    assert found["mse"] == mse(frame)
    assert found["intervals"] == {}

    repeated = pd.concat([frame, frame[:3]])
    repeated.to_csv("p")
    with pytest.warns(fr.DataWarning, match="3 of 153 rows repeat"):
        assert scores("p")["mse"] == mse(repeated)


def test_predictions_follow_their_rows_when_reading_drops_some(frame):
    warnings.filterwarnings("ignore", ".*were skipped")
    strays = frame[20:23].assign(user=["", "x", frame["user"][22]], rating=[1, None, 1.5])
    strays["prediction"] = [1, 1, frame["prediction"][22]]
    rows = pd.concat([frame[:5], strays, frame[5:]])
    rows.drop(columns="prediction").to_csv("test.csv", index=False)
    np.savetxt("p", rows["prediction"])
    assert scores("p test.csv")["mse"] == mse(frame)
    rows.to_csv("p", index=False)
    assert scores("p test.csv")["mse"] == mse(frame)

    np.savetxt("p", frame["prediction"])
    with pytest.warns(fr.DataWarning, match="follow the 150 of the test file's 153"):
        assert scores("p test.csv")["mse"] == mse(frame)
    np.savetxt("p", rows["prediction"][1:])
    with pytest.raises(
        fr.DataError, match=r"152 predictions.* 153 rows, of which reading kept 150"
    ):
        scores("p test.csv")


def test_a_first_line_that_could_be_a_header_or_a_prediction_is_refused(frame):
    pd.concat([frame[:1], frame]).to_csv("test.csv", index=False)
    frame["prediction"].rename(None).to_csv("p", index=False)
    with pytest.raises(fr.DataError, match="header that pandas writes"):
        scores("p test.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[2:], "no prediction for 2 of the 150"),
        (lambda frame: frame[:0], "no predictions"),
        (lambda frame: pd.concat([frame, frame[:1].assign(prediction=2)]), "2 in line 152"),
        (lambda frame: frame.assign(rating=frame["rating"].shift(fill_value=1)), "true rating"),
        (lambda frame: frame.assign(prediction=frame["prediction"].shift()), "empty cell, line 2"),
        (lambda frame: frame.assign(prediction=np.inf), "150 of 150 predictions"),
        (lambda frame: frame[IDS], "No column looks like predictions"),
        (lambda frame: frame[["user", "prediction"]], "looks like the item"),
        (lambda frame: frame[["prediction"]].assign(u=1, i=2), "--user NAME"),
        (lambda frame: frame[["prediction"]][1:], "149 predictions"),
        (lambda frame: shuffled(frame)[["rating", "prediction"]], "true rating"),
    ],
)
def test_predictions_that_could_give_a_wrong_number_are_refused(change, message, frame):
    change(frame).to_csv("p", index=False)
    with pytest.raises(fr.DataError, match=message):
        scores("p test.csv")


def test_a_column_is_not_split_at_its_decimal_commas_and_no_pickle_is_opened(frame):
    frame["prediction"].to_csv("p", index=False, sep=";", decimal=",")
    with pytest.raises(fr.DataError, match="decimal commas"):
        scores("p test.csv")
    np.save("p.npy", frame["prediction"].to_numpy(object))
    with pytest.raises(fr.DataError, match="no plain numbers"):
        scores("p.npy test.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model", "after the model"),
        ("test.csv model", "before the test rows"),
        ("model test.csv --prediction a", "not a model"),
        ("p test.csv --slices", "--train"),
    ],
)
def test_a_command_that_cannot_work_says_why(arguments, message, frame):
    result = invoke(f"evaluate {arguments}")
    assert result.exit_code == 2
    assert message in result.output


@pytest.mark.parametrize("target", ["p.csv", "test.csv", "train.csv"])
def test_no_input_is_overwritten(target, frame):
    frame.to_csv("p.csv")
    before = Path(target).read_bytes()
    with pytest.raises(fr.FastrevError, match="input"):
        run(f"evaluate p.csv test.csv --train train.csv --out {target}")
    assert Path(target).read_bytes() == before

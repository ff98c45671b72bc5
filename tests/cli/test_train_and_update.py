"""`fastrev train` for the models that make lists, and `fastrev update`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.cli.train import update


@pytest.fixture(autouse=True)
def files(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small[0].to_frame().to_csv("shop.csv", index=False)
    small[1].to_frame().to_csv("new.csv", index=False)
    small[0].to_frame()[["user", "item"]].to_csv("clicks.csv", index=False)


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_the_default_is_blend_and_its_lists_can_be_ordered_by_rating(small):
    said = run("train shop.csv -o m --validation 0.1").stderr
    assert "Validation MSE" in said
    assert "Popular has" in said
    assert f"Saved blend, fitted on {len(small[0]):,} rows" in said
    model = fr.load("m")
    for option, by in ("", None), ("--by rating", "rating"):
        rows = json.loads(run(f"recommend m user1 --json {option}").stdout)
        assert [row["item"] for row in rows] == model.recommend("user1", by=by)[0]
    with pytest.raises(fr.SettingError, match=r"Blend has no setting 'l2'.*--model"):
        run("train shop.csv -o m --set l2=1")


def test_rows_without_ratings_get_ranker():
    assert "Saved ranker" in run("train clicks.csv -o m").stderr
    with pytest.raises(fr.DataError, match="use Ranker"):
        run("train clicks.csv -o m --model mf")


@pytest.mark.parametrize("name", ["popular", "ease", "ranker"])
def test_a_top_n_model_is_validated_by_its_lists(name, small):
    said = run(f"train shop.csv -o m --model {name} --validation 0.2").stderr
    assert "Validation NDCG@10" in said
    assert "MSE" not in said
    assert fr.load("m").fitted_.seen.nnz == len(small[0])


def test_an_update_is_in_place_unless_it_has_another_target(small):
    run("train shop.csv -o m --model mf")
    before = Path("m").read_bytes()
    expected = fr.load("m").update(small[1]).predict(small[1])
    run("update m new.csv -o other")
    assert Path("m").read_bytes() == before
    assert f"{len(small[1])} rows, and replaced 0" in run("update m new.csv").stderr
    for path in "m", "other":
        np.testing.assert_array_equal(fr.load(path).predict(small[1]), expected)
    assert f"replaced {len(small[1])} earlier" in run("update m new.csv").stderr


@pytest.mark.parametrize(
    ("name", "command", "problem"),
    [
        ("itemknn", "update m new.csv", "needs a refit"),
        ("bias", "update m percent.csv", "--no-check-scale"),
        ("bias", "update m clicks.csv", "needs ratings"),
        ("bias", "update m new.csv -o new.csv", "new.csv"),
    ],
)
def test_a_refused_update_changes_no_file(name, command, problem):
    run(f"train shop.csv -o m --model {name}")
    Path("percent.csv").write_text("user,item,rating\nuser1,item1,80\nuser1,item2,95\n")
    before = [Path(path).read_bytes() for path in ("m", "new.csv")]
    with pytest.raises(fr.FastrevError, match=problem):
        run(command)
    assert [Path(path).read_bytes() for path in ("m", "new.csv")] == before


def test_updates_of_one_file_at_once_lose_no_row():
    run("train shop.csv -o m --model bias")
    users = [f"new{n}" for n in range(6)]
    for user in users:
        Path(f"{user}.csv").write_text(f"user,item,rating\n{user},item1,4\n")
    command = update.__wrapped__
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda user: command("m", [f"{user}.csv"], reading={}), users))
    assert set(users) <= set(fr.load("m").user_ids_)

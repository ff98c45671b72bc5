"""`fastrev recommend` with a choice of items."""

import json
from pathlib import Path

import pytest
from helpers import run_command
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app


@pytest.fixture
def model(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fr.MF(epochs=3).fit(small[0])
    model.save("m")
    return model


def listed(command):
    result = CliRunner().invoke(app, [*command.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [row["item"] for row in json.loads(result.stdout)]


@pytest.mark.parametrize("query", ["user1", "--like item1"])
def test_items_and_files_of_items_are_excluded(model, query):
    whole = listed(f"recommend m {query}")
    Path("sold_out.csv").write_text(f"item,stock\n{whole[0]},0\nretired,0\n{whole[2]},0\n")
    Path("empty.txt").touch()
    exclusions = f"--exclude sold_out.csv --exclude {whole[1]} --exclude empty.txt"
    assert listed(f"recommend m {query} -n 7 {exclusions}") == whole[3:]

    Path("stock.txt").write_text("\n".join(whole[1:5]))
    assert listed(f"recommend m {query} --candidates stock.txt {exclusions}") == whole[3:5]


def test_a_list_of_exclusions_is_neither_missed_nor_overwritten(model):
    with pytest.raises(fr.DataError, match="neither an item of this model nor a file"):
        listed("recommend m user1 --exclude sold_out.csv")
    Path("sold_out.json").write_text('[{"item": "other1"}]')
    with pytest.warns(fr.UnknownIdWarning, match="knows no item in sold_out"):
        listed("recommend m user1 --exclude sold_out.json")
    with pytest.raises(fr.FastrevError, match=r"sold_out\.json"):
        listed("recommend m user1 --exclude sold_out.json --out sold_out.json")


def test_ids_that_look_like_patterns_or_variables_stay_as_typed(tmp_path):
    users = ["*", "%PATH%", "$PATH", "~"]
    fr.Bias().fit(fr.Reviews.from_arrays(users, list("abcd"), [1, 2, 3, 4])).save(tmp_path / "m")
    done = run_command("recommend", "m", *users, "-n", 1, "--json", cwd=tmp_path)
    assert [row["user"] for row in json.loads(done.stdout)] == users

import contextlib
import csv
import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from helpers import run_command
from python_calamine import CalamineWorkbook
from real_data import real_path
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.studies.papers.catalogue import PAPERS, STUDIES

ODD_ITEMS = {"item1": "=1+1", "item2": "007", "item3": "a\x1b[2Jb"}
EVERYTHING = "recommend", "m", "user1", "-n", "99", "--include-seen"


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(text):
    return list(csv.reader(io.StringIO(text)))[1:]


@pytest.fixture
def model(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small[0].to_frame().replace({"item": ODD_ITEMS}).to_csv("shop.csv", index=False)
    assert (
        run(
            "train",
            "shop.csv",
            "--model",
            "hft",
            "--set",
            "epochs=3",
            "--set",
            "l2=None",
            "-o",
            "m",
        )
        == ""
    )
    return fr.load("m")


def test_train_gives_the_model_that_python_does(model):
    reviews = fr.read("shop.csv")
    assert (model.predict(reviews) == fr.HFT(epochs=3).fit(reviews).predict(reviews)).all()
    run("train", "shop.csv", "--validation", "0.3", "-o", "v")
    assert fr.load("v").history_[0].validation_mse
    assert fr.load("v").fitted_.seen.nnz == len(reviews)


def test_predict_keeps_every_row_in_order(model):
    pairs = [("user2", "007"), ("new", "item4"), ("user2", "007"), ("user1", "item4")]
    pd.DataFrame(pairs, columns=["Customer ID", "SKU"]).to_csv("pairs.csv", sep=";", index=False)
    expected = [[*pair, value] for pair, value in zip(pairs, model.predict(pairs), strict=True)]
    assert [[*row[:2], float(row[2])] for row in rows(run("predict", "m", "pairs.csv"))] == expected
    assert [
        list(row.values()) for row in json.loads(run("predict", "m", "pairs.csv", "--json"))
    ] == expected


@pytest.mark.parametrize(
    "content",
    ["user1\nuser2\n", "\ufeffUser ID\r\nuser1\r\n\r\nuser2", "n,user\n1,user1\n2, user2\n"],
)
def test_recommend_takes_users_as_arguments_or_from_a_file(model, tmp_path, content):
    (tmp_path / "users").write_text(content, "utf-8")
    assert run("recommend", "m", "--users", "users") == run("recommend", "m", "user1", "user2")
    found = json.loads(run("recommend", "m", "user1", "-n", 3, "--json"))
    assert [row["item"] for row in found] == model.recommend("user1", 3)[0]


def test_recommend_for_all_among_candidates_and_by_likeness(model, tmp_path):
    (tmp_path / "stock").write_text("007\nitem5\n")
    found = rows(run("recommend", "m", "--candidates", "stock", "--include-seen"))
    assert len(found) == 2 * len(model.user_ids_)
    assert {row[2] for row in found} == {"007", "item5"}
    assert [
        row["item"] for row in json.loads(run("recommend", "m", "--like", "007", "--json"))
    ] == model.similar_items("007")[0]


def test_ids_stay_text_in_a_spreadsheet(model):
    assert {"'=1+1", "007"} < {row[2] for row in rows(run(*EVERYTHING))}
    run(*EVERYTHING, "--out", "out.xlsx")
    cells = (
        CalamineWorkbook.from_path("out.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert {"=1+1", "007"} < {row[2] for row in cells}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no POSIX terminals")
def test_ids_stay_text_on_a_terminal(model):
    screen, terminal = os.openpty()
    shown = b""
    # It is read while it is written, since a terminal on macOS holds only a kilobyte.
    with subprocess.Popen([sys.executable, "-m", "fastrev", *EVERYTHING], stdout=terminal) as child:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux reports the end
            while more := os.read(screen, 1024):
                shown += more
    os.close(screen)
    assert child.returncode == 0
    assert b"a\\x1b[2Jb" in shown
    assert b"\x1b" not in shown


def test_fold_in_and_explain(model, tmp_path):
    (tmp_path / "new.csv").write_text("user,item,rating,text\nnew,007,1,awful bass\n")
    run("fold-in", "m", "new.csv", "--out", "m")
    explanation = json.loads(run("explain", "m", "new", "item5", "--json"))
    assert explanation["terms"]["user bias"] < 0
    assert "item's topic" in run("explain", "m", "new", "item5")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train shop.csv -o shop.csv", "overwrite"),
        ("train shop.csv -o nowhere/m", "folder that exists"),
        ("train shop.csv -o m --set rank=3", "no setting 'rank'"),
        ("predict shop.csv shop.csv", "not a fastrev model"),
        ("recommend m --like nothing", "not in the training data"),
    ],
)
def test_mistakes_name_their_cause_and_lose_nothing(model, tmp_path, arguments, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = run_command(*arguments.split())
    assert done.returncode
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_inspect_shows_what_was_read():
    facts = json.loads(run("inspect", real_path("all_beauty"), "--json"))
    assert (facts["rows"], facts["dropped"], facts["columns"]["item"]) == (
        4092,
        {"repeated pair": 1177},
        "asin",
    )
    assert (
        sum(facts["ratings"].values())
        == facts["rows"]
        > facts["twins"]
        > facts["k_cores"]["5"]["rows"]
    )
    assert "Sparsity: 95.14" in run("inspect", real_path("all_beauty"))


@pytest.mark.parametrize(("command", "names"), [("study", STUDIES), ("reproduce", PAPERS)])
def test_the_help_has_a_line_on_every_study_and_paper(command, names):
    lines = [line.strip() for line in run(command, "--help").splitlines()]
    for name in names:
        assert any(line.startswith(f"{name}  ") for line in lines), name

"""No command loses a file or a row, or takes a header for an id."""

import contextlib
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import run_command
from typer.testing import CliRunner

import fastrev as fr
from fastrev._utils import spreadsheet
from fastrev.cli import app
from fastrev.io.catalogue.published import CATALOGUE

NAMED = "amazon2014/baby_5"


def run(line, *more):
    result = CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def require_soft_link(line):
    if "soft." in line and sys.platform == "win32" and not os.path.islink("soft.csv"):
        pytest.skip("Windows makes symbolic links only in developer mode, and Wine never does")


@pytest.fixture(autouse=True)
def shop(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for home in "HOME", "USERPROFILE":
        monkeypatch.setenv(home, str(tmp_path))
    monkeypatch.setenv("FASTREV_CACHE", "cache")
    monkeypatch.setitem(CATALOGUE, NAMED, CATALOGUE[NAMED]._replace(url="http://127.0.0.1:9/b.csv"))
    for folder in "data", "cache/amazon2014", "report/tables":
        os.makedirs(folder)
    small[0].to_frame().to_csv("data/part1.csv", index=False)
    small[0].to_frame().to_json("report/results.json", orient="records")
    for copy in "cache/amazon2014/b.csv", "report/tables/verdict.csv", "plain":
        shutil.copy("data/part1.csv", copy)
    with contextlib.suppress(OSError):  # see `require_soft_link`
        os.symlink(Path("data/part1.csv"), "soft.csv")
    os.link("data/part1.csv", "hard.csv")
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.write("data/part1.csv")
    fr.MF().fit(small[0]).save("m")


@pytest.mark.parametrize(
    "line",
    [
        "predict m data -o data/part1.csv",
        "predict m data/part*.csv -o ./data/../data/part1.csv",
        "predict m ~/data/part1.csv -o soft.csv",
        "predict m data -o hard.csv",
        "predict m data.zip -o data.zip",
        f"predict m {NAMED} -o cache/amazon2014/b.csv",
        "predict ~/m data -o m",
        "train data/part*.csv -o data/part1.csv",
        "train pla* -o plain",
        "train data --model deepconn --set word_vectors=plain -o plain",
        "fold-in m data -o ~/data/part1.csv",
        "recommend m --users data -o data/part1.csv",
        "recommend m --candidates soft.* -o hard.csv",
        "explain ~/m user1 item1 -o m",
        "study text report/results.json --out report",
        "reproduce zhang2016 report/tables --out ~/report",
    ],
)
def test_no_command_writes_over_what_it_reads(line):
    require_soft_link(line)
    if "deepconn" in line:
        pytest.importorskip("torch")
    before = files()
    with pytest.raises(fr.SettingError, match="would overwrite the input"):
        run(line)
    assert files() == before


@pytest.mark.parametrize("line", ["train plain -o hard.csv", "predict m plain --json -o p.csv"])
def test_no_file_gets_another_format_than_its_name_says(line):
    before = files()
    assert CliRunner().invoke(app, line.split()).exit_code
    assert files() == before


def test_predictions_can_be_predicted_again():
    fr.Bias().fit(fr.Reviews.from_arrays(["-a", "'-a", "b"], ["=x", "=x", "y"], [1, 5, 3])).save(
        "b"
    )
    Path("pairs.csv").write_text("user,item\n-a,=x\n'-a,=x\n")
    run("predict b pairs.csv -o first.csv")
    assert run("predict b first.csv") == Path("first.csv").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no path for standard output")
@pytest.mark.parametrize("name", ["/dev/stdout", "/proc/self/fd/1"])
def test_standard_output_by_name_works_in_a_pipe_and_keeps_what_a_file_had(name):
    if name.startswith("/proc") and sys.platform == "darwin":
        pytest.skip("macOS has no /proc")
    expected = run("recommend m user1")
    assert run_command("recommend", "m", "user1", "--out", name).stdout == expected
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        command = [sys.executable, "-m", "fastrev", "recommend", "m", "user1", "--out", name]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" + expected


def test_the_null_device_takes_a_table_and_leaves_no_file():
    before = files()
    assert run("recommend m user1 --out", os.devnull) == ""
    assert files() == before


def test_a_pipe_gets_the_bytes_that_a_file_would_whatever_the_systems_encoding():
    fr.Bias().fit(fr.Reviews.from_arrays(["a", "b"], ["x", "本\n二"], [1, 5])).save("b")
    with pytest.warns(fr.UnknownIdWarning):
        run("recommend b a 客 --out lists.csv")
    command = [sys.executable, "-m", "fastrev", "recommend", "b", "a", "客"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, capture_output=True, env=environment, check=True)
    assert done.stdout == Path("lists.csv").read_bytes()
    assert "本\n二".encode() in done.stdout
    assert "客".encode() in done.stderr


def test_a_file_that_is_open_elsewhere_for_a_moment_is_replaced(monkeypatch):
    with open("plain", "rb") as reader:
        monkeypatch.setattr("time.sleep", lambda _: reader.close())
        run("recommend m user1 --out plain")
    assert Path("plain").read_text() == run("recommend m user1")


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows keeps an open file in place")
def test_a_file_that_is_open_elsewhere_stays_and_the_error_says_why():
    before = files()
    with open("plain", "rb"), pytest.raises(PermissionError, match=r"has it open: 'plain'"):
        run("recommend m user1 --out plain")
    assert files() == before


@pytest.mark.parametrize("name", ["p.xlsx", "p.parquet", "p.csv.gz"])
@pytest.mark.parametrize("room", [300, 5000])
def test_a_full_disk_is_one_line_and_leaves_the_old_file(name, room):
    resource = pytest.importorskip("resource", reason="Windows has no cap on a file's size")
    Path(name).write_text("earlier")
    before = files()
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    done = run_command("predict", "m", "data", "-o", name, preexec_fn=limit)
    assert done.stderr == f"OSError: [Errno 27] File too large: {name!r}\n"
    assert files() == before


@pytest.mark.parametrize("line", ["predict m data", "recommend m"])
def test_too_many_rows_for_a_workbook_are_refused_before_the_work(line, monkeypatch):
    monkeypatch.setattr(spreadsheet, "_MOST_ROWS", 500)
    monkeypatch.setattr(fr.MF, "predict", None)
    monkeypatch.setattr(fr.MF, "recommend", None)
    with pytest.raises(fr.DataError, match="A workbook holds 499 rows"):
        run(line, "-o", "p.xlsx")


@pytest.mark.parametrize(
    ("option", "header", "ids"),
    [
        ("--candidates", "Product code", "item1\nitem2\n"),
        ("--candidates", "Artikelnummer", "item1\nitem2\n"),
        ("--candidates", "Stock in week 12", "item1\nitem2\n"),
        ("--users", "Customer number", "user1\nuser2\n"),
    ],
)
def test_a_header_is_never_an_id(option, header, ids):
    Path("bare").write_text(ids)
    Path("headed").write_text(f"{header}\n{ids}")
    with pytest.warns(fr.FastrevWarning, match=f"'{header}'"):
        assert run(f"recommend m {option} headed") == run(f"recommend m {option} bare")


def test_an_id_is_never_a_header_and_an_unknown_one_is_named():
    fr.Bias().fit(fr.Reviews.from_arrays([1, 2], ["Book", "Pen"], [4, 5])).save("b")
    Path("stock").write_text("Book\nPen\nInk\n")
    Path("people").write_text("newcomer\n1\n2\n")
    for option, items in ("", {"Book", "Pen"}), ("--include-unknown", {"Book", "Pen", "Ink"}):
        with pytest.warns(fr.UnknownIdWarning) as caught:
            found = json.loads(
                run(f"recommend b --candidates stock --users people --json {option}")
            )
        assert {row["item"] for row in found if row["user"] == "newcomer"} == items
        assert [re.findall("'(.*)'", str(x.message)) for x in caught] == [["Ink"], ["newcomer"]]


@pytest.mark.parametrize(
    ("content", "advice"),
    [("user,note\nuser1,é\n".encode("cp1252"), "--encoding cp1252"), (b"a,b\nuser1,x\n", "--user")],
)
def test_recommend_has_the_options_that_it_advises(content, advice):
    Path("people").write_bytes(content)
    with pytest.raises(fr.DataError, match=advice):
        run("recommend m --users people")
    remedy = "--user a" if advice == "--user" else advice
    assert run(f"recommend m --users people {remedy}") == run("recommend m user1")


def test_train_saves_whichever_rows_are_held_out():
    reviews = fr.read("plain")
    held_out = reviews.split(fractions=(0.9, 0.1))[1]
    frame = reviews.to_frame().assign(rating=lambda x: 4 + x["rating"] % 2)
    frame.loc[frame["time"].isin(held_out.times[:30]), "rating"] = 1
    frame.to_csv("kind.csv")
    run("train kind.csv --validation 0.1 -o kind")
    assert fr.load("kind").fitted_.seen.nnz == len(frame)


def test_fold_in_counts_the_ratings_that_it_does_not_learn_from():
    Path("new.csv").write_text("user,item,rating\nuser1,item1,5\nuser2,item1,4\nnew,item1,3\n")
    with pytest.warns(fr.DataWarning, match="2 of 3 ratings were not learned from"):
        run("fold-in m new.csv -o grown --quiet")


def test_two_commands_that_update_one_model_lose_no_one():
    slow = (
        "import time, fastrev as fr, fastrev.cli; save = fr.MF.save;"
        "fr.MF.save = lambda *a: (time.sleep(1), save(*a)); fastrev.cli.main()"
    )
    for name in "ab":
        Path(f"{name}.csv").write_text(f"user,item,rating\n{name},item1,5\n")
    commands = [[sys.executable, "-c", slow, "fold-in", "m", f"{x}.csv", "-o", "m"] for x in "ab"]
    assert [process.wait() for process in list(map(subprocess.Popen, commands))] == [0, 0]
    assert {"a", "b"} < set(fr.load("m").user_ids_)


@pytest.mark.parametrize(
    "line",
    [
        "train pairs.txt --model bias -o m",
        "predict m pairs.txt",
        "fold-in m pairs.txt -o m",
        "compare pairs.txt --models bias --seeds 1",
        "study k-core pairs.txt --models bias --seeds 1 --workers 1",
    ],
)
def test_every_command_says_how_it_read_its_file(small, line):
    columns = ["item", "user", "rating"]
    small[0].to_frame()[columns].to_csv("pairs.txt", index=False, header=False, sep=" ")
    run("train data --model bias -o m --quiet")
    for more, is_said in ([], True), (["--quiet"], False):
        result = CliRunner().invoke(app, [*line.split(), "--user", "2", *more])
        assert result.exit_code == 0, result.output
        assert ("Read user=2, item=1" in result.stderr) == is_said


def test_the_options_that_settle_a_guess():
    Path("a.csv").write_text("user,item,rating,date\na,x,0,15.08.25\nb,x,4,14.12.30\n")
    shown = run("inspect a.csv --unrated 0 --year-first --no-quoting --no-drop-rules")
    assert "Dropped:  unrated: 1" in shown
    assert "Times:" not in shown
    assert "There are no ratings." in run("inspect a.csv --rating", "")

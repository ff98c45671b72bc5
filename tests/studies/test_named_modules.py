"""A model named as module:Class, its stored trials, and its way to the workers."""

import json
import sys
from pathlib import Path

import plain_models
import pytest
from helpers import run_python
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.core import model_file
from fastrev.studies.arguments import by_label

SOURCE = Path(plain_models.__file__).read_text("utf-8")
SOURCE += """
import dataclasses
import fastrev as fr

strong = Mine(l2=50.0)

def make():
    return Mine(l2=0.5)

@dataclasses.dataclass(kw_only=True, eq=False)
class Wide(fr.MF):
    n_factors: int = 3
"""
REVIEWS = fr.synthetic_reviews(400, 30, 30, words_per_review=5)


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("lab").mkdir()
    Path("own_model.py").write_text(SOURCE)
    Path("lab/other_model.py").write_text(SOURCE)
    REVIEWS.to_frame().to_csv("reviews.csv")
    yield
    for name in "own_model", "other_model", "lab", "lab.other_model":
        sys.modules.pop(name, None)


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_a_class_an_object_a_function_and_a_subclass_can_be_named():
    names = "own_model:Mine,lab/other_model.py:strong,lab.other_model:make,own_model:Wide"
    printed = command(f"compare reviews.csv --models {names} --seeds 1 --json --quiet").stdout
    models = json.loads(printed)["models"]
    assert list(models) == ["bias", "mine", "strong", "make", "wide"]
    assert [models[label]["settings"]["l2"] for label in ("mine", "strong", "make")] == [5, 50, 0.5]
    assert models["wide"]["settings"]["n_factors"] == 3


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nowhere:Mine", "no module 'nowhere'"),
        ("lab/nowhere.py:Mine", "no file"),
        ("own_model:mine", "Did you mean Mine"),
        ("own_model.py", "Write module:Class"),
        ("own_model:", "Write module:Class"),
        ("own_model:np", "np is not a model"),
        ("json:Mine", "another module has the name 'json'"),
    ],
)
def test_a_wrong_name_is_explained(name, cause):
    Path("json.py").write_text(SOURCE)
    with pytest.raises(fr.SettingError, match=cause):
        by_label(name)


@pytest.mark.parametrize(("name", "cause"), [("Mine", "never a pickle"), ("Wide", "register")])
def test_train_refuses_what_could_not_be_loaded_before_it_reads(name, cause):
    with pytest.raises(fr.FastrevError, match=cause):
        command(f"train missing.csv --model own_model:{name} --out m.fastrev")


def test_a_model_file_causes_no_import():
    fitted = fr.Bias().fit(REVIEWS)
    model_file.write_fit("m.fastrev", "own_model:Wide", fitted.settings(), fitted.fitted_)
    with pytest.raises(fr.ModelFileError, match="no model 'own_model:Wide'"):
        fr.load("m.fastrev")
    assert "own_model" not in sys.modules


def test_trials_are_kept_for_the_same_code_and_settings_alone():
    def n_stored(old="", new=""):
        Path("own_model.py").write_text(SOURCE.replace(old, new))
        sys.modules.pop("own_model", None)
        fr.study("hit-rate", REVIEWS, models="own_model:strong", seeds=1, workers=1, out="out")
        return len(list(Path("out/trials").iterdir()))

    first = n_stored()
    assert n_stored("l2=0.5", "l2=0.6") == first
    second = n_stored("l2=50.0", "l2=60.0")
    assert first < second < n_stored("get(item, 0)", "get(item, 1)")


def test_workers_run_a_scripts_class_a_files_class_and_a_pipeline():
    script = """
import json, warnings
import fastrev as fr
from own_model import Mine
from sklearn import linear_model, pipeline, preprocessing, compose
warnings.simplefilter("error", fr.FastrevWarning)

class Reader(Mine):
    def fit(self, X, y):
        super().fit(X, y + X["text"].str.len().to_numpy() / 100)

ids = preprocessing.OneHotEncoder(handle_unknown="ignore"), ["item"]
ridge = pipeline.make_pipeline(compose.make_column_transformer(ids), linear_model.Ridge())
models = [Reader(), "lab/other_model.py:Mine", ridge]
for workers in 2, 1:
    report = fr.study("hit-rate", "reviews.csv", models=models, seeds=1, workers=workers)
    print([run["outcome"]["mse"] for run in report.runs])
"""
    on_workers, here = run_python(script).splitlines()
    assert on_workers == here

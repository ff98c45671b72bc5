"""A stored trial is reused for the code that made it, and for no other."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
from helpers import run_python

import fastrev as fr
from fastrev.studies.engine.user_code import digest_of

SOURCE = """
import dataclasses, functools, threading
import numpy as np
import fastrev as fr
import shared_code

FACTOR, TABLE, UNUSED, LOCK = 1.0, {"gain": np.ones(2)}, 1, threading.Lock()

def outer(weight):
    return lambda x: x * weight

closure = outer(1.0)

@functools.cache
def cached(x=1.0):
    return x

class Helper:
    size: float
    def __init__(self):
        self.size = 1.0
    @staticmethod
    def of(x):
        return x + 0

HELPER = Helper()

class Parent(fr.FactorModel):
    constant = 1.0
    @property
    def gain(self):
        return self.constant * 1

@dataclasses.dataclass(kw_only=True, eq=False)
class Mine(Parent):
    def _train(self, training):
        from late_code import late
        with LOCK:
            scale = FACTOR * TABLE["gain"][0] * cached() * HELPER.size * self.gain * late()
        items, weights = training.ids[1], fr.Factors.zeros(training.sizes, 0)
        means = np.bincount(items, training.ratings) / (np.bincount(items) + 5)
        weights.biases(1)[:] = shared_code.same(closure(Helper.of(means))) * scale
        yield 1.0, weights
"""
FILES = {
    "my_model": SOURCE,
    "shared_code": "def same(x):\n    return x * 1\n",
    "late_code": "def late():\n    return 1.0\n",
}
EDITS = [
    ("+ 5)", "+ 50)"),
    ("FACTOR, TABLE, UNUSED, LOCK = 1.0", "FACTOR, TABLE, UNUSED, LOCK = 0.5"),
    ("np.ones(2)", "np.zeros(2)"),
    ("outer(1.0)", "outer(0.5)"),
    ("x=1.0", "x=0.5"),
    ("size = 1.0", "size = 0.5"),
    ("x + 0", "x + 1"),
    ("constant = 1.0", "constant = 0.5"),
    ("constant * 1", "constant * 2"),
    ("x * 1", "x * 2"),
    ("return 1.0", "return 0.5"),
]


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """imported(old, new): the module afresh, with that edit to it or to what it imports."""

    def write_and_import(old="", new=""):
        for name, source in FILES.items():
            (tmp_path / f"{name}.py").write_text(source.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("my_model")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write_and_import
    for name in FILES:
        sys.modules.pop(name, None)


def figure(model, small, **options):
    options = {"seeds": 1, "workers": 1} | options
    return fr.study("sachdeva-table", small[0], models=[model], **options).tables[0].rows[1][1]


@pytest.mark.parametrize(("old", "new"), EDITS)
def test_any_change_to_what_a_model_does_gives_fresh_figures(imported, small, tmp_path, old, new):
    before = figure(imported().Mine(), small, out=tmp_path)
    edited = imported(old, new).Mine()
    assert figure(edited, small, out=tmp_path) == figure(edited, small) != before


@pytest.mark.parametrize(
    ("old", "new"), [("", ""), ("}, 1,", "}, 2,"), ("\nclass", "\n# A\nclass")]
)
def test_a_change_to_nothing_that_it_uses_keeps_the_trials(imported, old, new):
    assert digest_of(imported().Mine) == digest_of(imported(old, new).Mine)


def test_a_class_with_no_file_and_a_replaced_method(monkeypatch):
    def defined(value):
        exec(f"class Mine(fr.MF):\n  def _train(self, t): return {value}", names := {"fr": fr})
        return digest_of(names["Mine"])

    first = defined(1)
    assert first == defined(1) != defined(2)
    monkeypatch.setattr(fr.MF, "predict", lambda *_: None)
    assert defined(1) != first


def test_workers_that_would_import_other_code_are_not_used(imported, small):
    module = imported()
    usual = figure(module.Mine(), small, workers=2)
    module.FACTOR = 0.5
    with pytest.warns(fr.FastrevWarning, match="in this process instead") as caught:
        assert figure(module.Mine(), small, workers=2) == figure(module.Mine(), small) != usual
    assert caught[0].filename == __file__


def test_fastrevs_sources_and_compiled_kernels_are_part_of_the_key(tmp_path):
    shutil.copytree(Path(fr.__file__).parent, copy := tmp_path / "fastrev")
    [kernel] = (
        path for path in copy.glob("_kernels/models/mf.*") if path.suffix in (".so", ".pyd")
    )
    code = """
import glob, fastrev as fr
def study():
    fr.study("text", fr.synthetic_reviews(100), models="bias", seeds=1, workers=1, out="out")
study()
print(len(glob.glob("out/trials/*")))
"""
    counts = []
    for changed in None, None, kernel, copy / "core" / "model.py":
        if changed:
            changed.write_bytes(changed.read_bytes() + b"\n")
        counts.append(int(run_python(code, cwd=tmp_path)))
    assert counts == [1, 1, 2, 3]
    code += """
open("fastrev/core/model.py", "a").write("#")
try: study()
except fr.StudyError as error: print(error)
"""
    assert "Restart Python" in run_python(code, cwd=tmp_path)


@pytest.mark.parametrize("kept", ["", "threading.Lock()", "@functools.cache"])
def test_a_model_written_in_a_script_resumes_and_runs_on_workers_if_it_can(
    imported, tmp_path, kept
):
    imported()
    script = SOURCE.replace("with LOCK", "if LOCK")
    for unsendable, plain in ("threading.Lock()", "True"), ("@functools.cache", ""):
        script = script if unsendable == kept else script.replace(unsendable, plain)
    script += """
import os, warnings
Mine.iterative = False
with warnings.catch_warnings(record=True) as caught:
    fr.study("hit-rate", fr.synthetic_reviews(900, 40, 40), models=[Mine()], workers=2, out="out")
print(len(os.listdir("out/trials")), len(caught))
"""
    printed = [run_python(script, cwd=tmp_path).strip() for _ in range(2)]
    assert printed == ["10 1" if kept else "10 0", "10 0"]


def test_the_options_of_a_numba_function_are_part_of_its_code():
    numba = pytest.importorskip("numba")

    def add(a, b):
        return a + b

    plain = digest_of(numba.njit(add))
    assert plain == digest_of(numba.njit(add)) != digest_of(numba.njit(add, fastmath=True))

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python
from quick_models import quick
from safetensors.numpy import save_file

import fastrev as fr
from fastrev.core import model_file
from fastrev.core.registry import MODELS

# Written by format 1 from generated reviews. They must open for ever, so never write them again.
FIXTURES = Path(__file__).parent / "format_1"
EXPECTED = json.loads((FIXTURES / "predictions.json").read_text())
# The models that came after the first release, whose own fixtures are never edited.
EXPECTED |= json.loads((FIXTURES / "later_predictions.json").read_text())
# The same holds for these. Each has had one pair of known ids folded in, which it only saw.
FORMAT_2_FIXTURES = Path(__file__).parent / "format_2"
FORMAT_2_EXPECTED = json.loads((FORMAT_2_FIXTURES / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")


@pytest.mark.parametrize("name", list(MODELS))
def test_every_models_format_1_file_opens_whole(name):
    quick(name)  # skips where its extra is missing
    model = fr.load(FIXTURES / f"{name}.fastrev")
    np.testing.assert_allclose(model.predict(EXPECTED["pairs"]), EXPECTED[name], atol=1e-4)
    assert model.explain(*EXPECTED["pairs"][0]).prediction == pytest.approx(
        EXPECTED[name][0], abs=1e-4
    )
    model.fold_in(fr.Reviews.from_arrays(["new"], ["item1"], [5], ["great bass"]))
    assert len(model.recommend("new", 3, unknown="error")[0]) == 3


@pytest.mark.parametrize("name", [name for name in FORMAT_2_EXPECTED if name != "pairs"])
def test_every_format_2_file_opens_whole_and_can_be_updated(name):
    model = fr.load(FORMAT_2_FIXTURES / f"{name}.fastrev")
    expected = FORMAT_2_EXPECTED[name]
    pairs = FORMAT_2_EXPECTED["pairs"]
    np.testing.assert_allclose(model.predict(pairs), expected["predictions"], atol=1e-4)
    assert np.nansum(model.fitted_.ratings) == expected["sum of ratings"]
    assert np.isnan(model.fitted_.ratings).sum() == 1
    assert model.recommend("user1", 3)[0] == expected["list"]
    model.update(fr.Reviews.from_arrays(["user1"], ["item1"], [1], ["poor bass"]))
    assert model.predict(pairs)[0] < expected["predictions"][0]


def test_a_fresh_process_without_torch_predicts_the_same_bits(small, tmp_path):
    pairs, expected = list(zip(small[2].users, small[2].items, strict=True)), {}
    for name in (name for name, kind in MODELS.items() if not issubclass(kind, fr.TorchModel)):
        model = quick(name).fit(small[0])
        model.save(tmp_path / name)
        expected[name] = model.predict(pairs).tolist()
    code = f"""
import json, os, sys
sys.modules.update(torch=None, gensim=None)
import fastrev as fr
print(json.dumps({{name: fr.load(name).predict({pairs}).tolist() for name in os.listdir()}}))
"""
    assert json.loads(run_python(code, cwd=tmp_path)) == expected


def test_a_failed_save_leaves_the_old_file_whole_and_nothing_else(small, tmp_path):
    pytest.importorskip("resource", reason="Windows has no cap on a file's size")
    fr.Bias().fit(small[0]).save(tmp_path / "model")
    before = (tmp_path / "model").read_bytes()
    code = """
import resource, fastrev as fr
model = fr.MF().fit(fr.synthetic_reviews(1000))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
try: model.save("model")
except OSError as error: print(error)
"""
    assert "File too large" in run_python(code, cwd=tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
@pytest.mark.parametrize("action", ["model.save('model')", "fr.load('model')"])
def test_under_any_memory_cap_a_file_is_handled_or_the_error_is_plain(tmp_path, action):
    code = f"""
import resource, psutil, fastrev as fr
# One thread, since each other one leaves reserved space behind, which the cap does not limit.
model = fr.MF(n_factors=512, epochs=1, n_threads=1).fit(fr.Reviews.from_arrays(*[range(8000)] * 3))
model.save("model"), fr.load("model")
for room in range(5, 150, 10):
    cap = psutil.Process().memory_info().vms + room * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
    try: {action}; print("done")
    except (MemoryError, OSError): print("refused")
"""
    # glibc would keep the large blocks of the first save and load, and serve later ones from them.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "131072"}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.stderr, set(done.stdout.split())) == ("", {"done", "refused"})
    assert len(fr.load(tmp_path / "model").user_ids_) == 8000


def test_saving_keeps_a_files_permissions(small, tmp_path):
    (tmp_path / "plain").touch()
    (tmp_path / "private").touch(0o640)
    modes = [(tmp_path / name).stat().st_mode for name in ("plain", "private")]
    for name in "new", "private":
        fr.Bias().fit(small[0]).save(tmp_path / name)
    assert [(tmp_path / name).stat().st_mode for name in ("new", "private")] == modes


def test_a_read_only_file_is_not_replaced(small, tmp_path, monkeypatch):
    (tmp_path / "model").write_text("earlier")
    monkeypatch.setattr(os, "access", lambda *_: False)  # as for anyone but root
    with pytest.raises(PermissionError, match="model"):
        fr.Bias().fit(small[0]).save(tmp_path / "model")
    assert (tmp_path / "model").read_text() == "earlier"


def test_a_model_of_ones_own_is_told_which_method_it_lacks(small, tmp_path, monkeypatch):
    class Bare(fr.Model):
        def _train(self, training):
            yield 1.0, fr.Factors.zeros(training.sizes, 0)

    model = Bare().fit(small[0])
    model.save(tmp_path / "model")
    with pytest.raises(fr.ModelFileError, match=r"fastrev\.register"):
        fr.load(tmp_path / "model")
    monkeypatch.setitem(MODELS, "bare", Bare)
    for call, method in [
        (lambda: fr.load(tmp_path / "model"), "_restore"),
        (lambda: model.fold_in(fr.Reviews.from_arrays(["new"], ["new"], [3])), "_fold_in"),
        (lambda: model.explain("user1", "item1"), "_account"),
    ]:
        with pytest.raises(fr.FastrevError, match=f"no {method} method"):
            call()


def test_a_cut_off_or_changed_file_is_refused_or_unharmed(tmp_path):
    whole, rng = (FIXTURES / "hft.fastrev").read_bytes(), np.random.default_rng(0)
    for at in [0, 7, len(whole) - 1, *rng.integers(len(whole), size=150)]:
        for content in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            (tmp_path / "model").write_bytes(content)
            with pytest.raises(fr.ModelFileError, match="model: It"):
                fr.load(tmp_path / "model")


def test_foreign_newer_and_missing_files_name_the_cause(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(fr.Bias()))
    save_file({"x": np.zeros(1)}, tmp_path / "tensors")
    model_file.write(tmp_path / "newer", {"format": model_file.FORMAT + 1}, {})
    model_file.write(tmp_path / "unknown", {"model": "os.system", "settings": {}}, {})
    causes = {
        "pickle": "not a fastrev model",
        "tensors": "not a fastrev model",
        "newer": "Upgrade",
        "unknown": "no model",
        "absent": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(fr.ModelFileError, match=cause):
            fr.load(tmp_path / name)


def test_any_id_survives_a_file(tmp_path):
    ids = ["007", "7", "NA", "a\nb", "\0", "\udcff", "日本", "=1"]
    fr.Bias().fit(fr.Reviews.from_arrays(ids, ids, range(8))).save(tmp_path / "model")
    assert sorted(fr.load(tmp_path / "model").user_ids_) == sorted(ids)

"""Holds every model to the predictions and the file entries that were recorded for it.

Other processors round differently, so predictions have a tolerance here. `tests/pinning.py`
compares every bit on one machine. After a deliberate change to what a model learns, record its
predictions again with `PYTHONPATH=tests python tests/models/test_pinned.py MODEL ...`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from pinning import fixed_reviews, with_new_ids
from quick_models import EVERY_MODEL, quick
from safetensors.numpy import load_file

from fastrev._kernels.common import cpu
from fastrev.core import model_file
from fastrev.core.registry import MODELS
from fastrev.models.ranking.ranker import sparse

PREDICTIONS = Path(__file__).parent / "pinned" / "predictions.json"
FILE_ENTRIES = Path(__file__).parent / "pinned" / "file_entries.json"
FORMAT_2_ENTRIES = Path(__file__).parent / "pinned" / "format_2_entries.json"
FORMAT_4_NETWORK_ENTRIES = Path(__file__).parent / "pinned" / "format_4_network_entries.json"
FORMAT_4_BLEND_ENTRIES = Path(__file__).parent / "pinned" / "format_4_blend_entries.json"
OPTIONAL_ENTRIES = Path(__file__).parent / "pinned" / "optional_entries.json"


def drawn_vectors(blocks, width, rng, team, skip=0):
    n_rows = blocks[0].n_targets
    return rng.standard_normal((n_rows, width), np.float32) / np.float32(n_rows**0.5)


def predictions_of(name):
    """For 16 test rows, some with unknown ids, before and after those ids are folded in."""
    train, validation, test = fixed_reviews().split(seed=0)
    newcomers = with_new_ids(test)
    model = quick(name, clip=False)
    if "n_filters" in model.get_params():
        # A convolution's maximum turns a rounding error into another winner, and many steps of
        # training then drift apart. Three large steps do not.
        model.set_params(batch_size=len(train), word_vectors="random", learning_rate=0.01)
    with pytest.MonkeyPatch.context() as patch:
        if name == "ranker":
            # BLAS's rounding can move one 8-bit code of a singular vector, and the network then
            # trains apart. Blend's and RGCL's predictions hold those vectors to their record.
            patch.setattr(sparse, "singular_vectors", drawn_vectors)
        model.fit(train, validation=validation)
    before = model.predict(newcomers, unknown="ignore")
    after = model.fold_in(newcomers).predict(newcomers)
    return np.r_[before[:16], after[:16]]


def tolerance_of(name):
    """Five times the most that a model moves between x86 with AVX2 and without AVX."""
    if name == "ranker" and cpu.selected() == "baseline":
        return 0.2  # Some 8-bit codes round the other way. Another seed moves it by 0.36 or more.
    return 1e-2 if "n_filters" in quick(name).get_params() else 1e-3


def entries_of(path):
    return {key: f"{array.dtype}, {array.ndim}-D" for key, array in load_file(path).items()}


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_a_model_predicts_what_was_recorded(name):
    recorded = json.loads(PREDICTIONS.read_text())[name]
    np.testing.assert_allclose(predictions_of(name), recorded, rtol=0, atol=tolerance_of(name))


@pytest.mark.parametrize("name", list(MODELS))
def test_a_file_has_exactly_the_entries_of_its_format(name, small, tmp_path):
    listed = json.loads(FILE_ENTRIES.read_text())
    expected = listed["every model"] | listed[name]
    assert entries_of(Path(__file__).parent / "format_1" / f"{name}.fastrev") == expected

    added = json.loads(FORMAT_2_ENTRIES.read_text())
    if name in added:
        expected |= added["every model"] | added[name]
    if name == "blend":
        for key, kind in listed["ranker"].items():
            expected[key.replace("weights.", "weights.ranker.", 1)] = kind
    expected |= json.loads(OPTIONAL_ENTRIES.read_text()).get(name, {})
    in_format_4 = json.loads(FORMAT_4_NETWORK_ENTRIES.read_text()).get(name, {})
    if name == "blend":
        in_format_4 = json.loads(FORMAT_4_BLEND_ENTRIES.read_text())
    expected |= in_format_4
    quick(name).fit(small[0]).save(tmp_path / "model")
    assert entries_of(tmp_path / "model") == expected
    format = 4 if in_format_4 else 2 if name in added else 1
    assert model_file.read(tmp_path / "model")[0]["format"] == format


if __name__ == "__main__":
    table = json.loads(PREDICTIONS.read_text())
    table |= {name: predictions_of(name).round(6).tolist() for name in sys.argv[1:]}
    lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in table.items()]
    PREDICTIONS.write_text("{\n" + ",\n".join(lines) + "\n}\n")

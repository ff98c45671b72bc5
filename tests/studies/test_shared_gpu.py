"""Local workers take turns on a GPU, and keep the other trials going meanwhile."""

import dataclasses
import itertools
import json
import os
import sys
import time
import types
from pathlib import Path

import pytest

import fastrev as fr
from fastrev.studies.engine.devices import local_gpu


@dataclasses.dataclass(kw_only=True, eq=False)
class Logged(fr.Bias):
    """Notes where and when it is fitted. It waits until a fit on the device `meets` has begun."""

    device: str = "cpu"
    folder: str = ""
    meets: str = ""

    def fit(self, *arguments, **options):
        started = time.time()
        Path(self.folder, f"{self.device.replace(':', '')}.begun").touch()
        while not Path(self.folder, f"{self.meets}.begun").exists():
            if time.time() > started + 120:
                raise TimeoutError("The other device's trials were held back.")
            time.sleep(0.01)
        time.sleep(0.1)
        entry = {"device": self.device, "pid": os.getpid(), "from": started, "to": time.time()}
        Path(self.folder, f"{os.getpid()}-{started}.json").write_text(json.dumps(entry))
        return super().fit(*arguments, **options)


@pytest.mark.filterwarnings("error::fastrev.errors.FastrevWarning")
def test_one_process_has_the_gpu_and_the_cpus_trials_pass_its_queue(small, tmp_path):
    models = {
        device: Logged(device=device, folder=str(tmp_path), meets=meets)
        for device, meets in [("cuda", "cpu"), ("cuda:0", "cpu"), ("cpu", "cuda")]
    }
    fr.compare(small[0], models, seeds=3, workers=2)

    fits = [json.loads(file.read_text()) for file in tmp_path.glob("*.json")]
    on_gpu = sorted((fit for fit in fits if fit["device"] != "cpu"), key=lambda fit: fit["from"])
    assert (len(fits), len(on_gpu)) == (9, 6)
    assert len({fit["pid"] for fit in on_gpu} - {os.getpid()}) == 1
    assert all(first["to"] <= second["from"] for first, second in itertools.pairwise(on_gpu))


@pytest.mark.parametrize(
    ("device", "has_cuda", "gpu"),
    [
        *((device, True, None) for device in ["cpu", "CPU", "cpu:0", -1, None, ""]),
        *((device, True, "cuda:0") for device in ["auto", "cuda", "cuda:0", "GPU", 0]),
        ("auto", False, None),
        ("cuda:10", True, "cuda:10"),
        ("mps", False, "mps:0"),
    ],
)
def test_each_gpu_has_one_name_and_auto_has_none_without_cuda(device, has_cuda, gpu, monkeypatch):
    cuda = types.SimpleNamespace(is_available=lambda: has_cuda)
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    assert local_gpu(Logged(device=device)) == gpu

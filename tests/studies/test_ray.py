import dataclasses
import importlib.util
import json
import os
import socket
import subprocess
import sys
import tempfile
import types
from concurrent.futures import Future
from pathlib import Path

import pytest
from helpers import run_python

import fastrev as fr
from fastrev.studies.engine.trials import Outcome

# Notes where each fit ran. The first fit on the second node waits there to be killed.
STUDY = """
import dataclasses, json, os, pathlib, sys, time
import fastrev as fr

@dataclasses.dataclass(kw_only=True, eq=False)
class Watched(fr.MF):
    device: str = "cpu"

    def _train(self, training):
        if "ray" in sys.modules:
            import ray
            nodes = {n["NodeID"]: n["Resources"] for n in ray.nodes()}
            second = "GPU" not in nodes[ray.get_runtime_context().get_node_id()]
            pathlib.Path(FOLDER, f"{self.device} {len(ray.get_gpu_ids())} {second}").touch()
            while not pathlib.Path(FOLDER, "killed").exists():
                time.sleep(0.05)
        return super()._train(training)

models = {"mf": Watched(), "gpu": Watched(device="auto"), "hft": "hft", "cmle": "cmle"}
models["plain"] = PLAIN_MODEL  # its folder is on no node's path
reviews = fr.synthetic_reviews(1500, 80, 60, words_per_review=12)
report = fr.study("sachdeva-table,ranking", splits=reviews.k_fold(3), models=models, **OPTIONS)
print(json.dumps([[table.rows for table in report.tables], "ray" in sys.modules]))
"""


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="the extra ray is not installed")
def test_a_cluster_that_loses_a_node_gives_the_local_results(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    launch = [sys.executable, str(Path(__file__).with_name("ray_nodes.py"))]
    code = STUDY.replace("FOLDER", repr(str(tmp_path)))
    code = code.replace("PLAIN_MODEL", repr(f"{Path(__file__).parents[1]}/plain_models.py:Mine"))
    # Ray's socket paths must be short.
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([*launch, folder], **pipes) as nodes,
    ):
        address = next(line for line in nodes.stdout if line.startswith("address")).split()[1]
        assert address.startswith("127.")
        command = [sys.executable, "-c", code.replace("OPTIONS", repr({"ray": address}))]
        with subprocess.Popen(command, **pipes) as study:
            try:
                for _ in range(600):
                    if (tmp_path / "cpu 0 True").exists():
                        break
                    with pytest.raises(subprocess.TimeoutExpired):
                        study.wait(0.1)
                print(file=nodes.stdin, flush=True)
                assert "killed\n" in nodes.stdout
                (tmp_path / "killed").touch()
                output = study.communicate(timeout=120)[0]
            finally:
                study.kill()
    local, used_ray = json.loads(run_python(code.replace("OPTIONS", "{'workers': 1}")))
    assert json.loads(output.splitlines()[-1])[0] == local
    assert not used_ray
    assert {path.name for path in tmp_path.iterdir()} == {
        "killed",
        "cpu 0 True",
        "cpu 0 False",
        "auto 1 False",
    }


def test_an_address_where_nothing_listens_is_refused_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(fr.StudyError, match="No Ray cluster answers"):
            fr.study("text", fr.synthetic_reviews(100), ray=f"127.0.0.1:{unused.getsockname()[1]}")


class RayError(Exception):
    pass


class FakeRay:
    """A head that was started the usual way, and so has registered its LAN address."""

    exceptions = types.SimpleNamespace(
        RayError=RayError,
        **{
            name: type(name, (RayError,), {})
            for name in ("RayTaskError", "OutOfMemoryError", "WorkerCrashedError")
        },
    )

    def __init__(self, failure):
        self.failure, self.connected, self.declared = failure, False, []

    def is_initialized(self):
        return self.connected

    def init(self, address, _node_ip_address=None, **_):
        assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"  # or Ray probes outside
        if _node_ip_address not in (None, "192.0.2.7") or self.failure is ConnectionError:
            raise ConnectionError("No node info found matching attributes")
        self.connected = True

    def shutdown(self):
        self.connected = False

    def put(self, value):
        return value

    def cluster_resources(self):
        return {"CPU": 1, "GPU": 1}

    def remote(self, **declared):
        def submit(trial, _):
            self.declared.append((getattr(trial.model, "device", "cpu"), declared["num_gpus"]))
            future = Future()
            if self.failure:
                future.set_exception(self.failure())
            else:
                future.set_result(Outcome("Not fitted here."))
            return types.SimpleNamespace(future=lambda: future)

        return lambda _: types.SimpleNamespace(remote=submit)


@dataclasses.dataclass(kw_only=True, eq=False)
class OnDevice(fr.MF):
    device: str = "cuda"


@pytest.fixture
def on_fake_ray(small, monkeypatch):
    def study(ray):
        monkeypatch.setitem(sys.modules, "ray", ray)
        before = dict(os.environ)
        with socket.create_server(("127.0.0.1", 0)) as head:
            address = f"localhost:{head.getsockname()[1]}"
            try:
                fr.study("hit-rate", small[0], models=[OnDevice()], seeds=1, ray=address)
            finally:
                assert (dict(os.environ), ray.connected) == (before, False)

    return study


def test_localhost_joins_a_usual_head_and_a_gpu_is_declared_where_ray_frees_it(on_fake_ray):
    on_fake_ray(ray := FakeRay(None))
    assert set(ray.declared) == {("cpu", 0), ("cuda", 1)}


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (FakeRay.exceptions.OutOfMemoryError, "ran out of memory"),
        (FakeRay.exceptions.WorkerCrashedError, "lost a trial's worker"),
        (ConnectionError, "could not be joined"),
    ],
)
def test_rays_failures_name_their_cause(on_fake_ray, failure, cause):
    with pytest.raises(fr.StudyError, match=cause):
        on_fake_ray(FakeRay(failure))

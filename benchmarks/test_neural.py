"""Neural models

A training epoch at batch 128 and the first paper's sizes, beside a plain padded PyTorch version
of the same model, whose batches are built beforehand. Both have random word vectors, and the error
is on validation rows after one epoch. The plain version has none of fastrev's
[departures](neural.md#departures-from-the-papers), so it often learns less in that epoch. Its
steps all take the same time, so its slowest epochs are estimated from their first steps.

On Linux, both sides' epochs run with an allocator that keeps the memory they free. The plain CNNs
otherwise take up to 2.6 times as long, since the system clears their large tensors at every step.

A whole fit has the default settings and validation rows, and includes training the word vectors.
It is timed beside release 0.1.0 if `FASTREV_RELEASE` names a Python executable that has it.
"""

import ctypes
import json
import math
import platform
import subprocess

import numpy as np
import pytest
from real_data import real_path, real_set, tuned_bias_error
from workloads import THREADS, median_seconds, mse_on, peak_gigabytes, python_of, real_split

import fastrev as fr
from fastrev.core.registry import MODELS

torch = pytest.importorskip("torch")

import plain_rgcl  # noqa: E402
from epochs import TEXT_MODELS, race_epochs  # noqa: E402
from plain_networks import plain_training  # noqa: E402

ESTIMATED_ON_IMDB = ["deepconn++", "transnets", "transnets++"]
STEPS_TIMED = 8

WHOLE_FIT = """
import json, sys, time
import numpy as np, torch, fastrev as fr

name, n_threads = sys.argv[1:]
train, validation = (fr.Reviews.from_arrays(*columns) for columns in json.load(sys.stdin))
model = getattr(fr, name)(n_threads=int(n_threads))
start = time.perf_counter()
model.fit(train, validation=validation)
seconds = time.perf_counter() - start
errors = model.predict(validation, unknown="ignore") - validation.ratings
print(seconds, np.mean(errors**2), len(model.history_))
"""


@pytest.fixture
def _freed_memory_is_kept():
    """Left to itself, glibc keeps a large block or not by the luck of what ran before."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    set_option = ctypes.CDLL(None).mallopt
    trim_threshold, most_mappings = -1, -4
    set_option(trim_threshold, -1)
    set_option(most_mappings, 0)
    yield
    set_option(trim_threshold, 64 << 20)
    set_option(most_mappings, 1 << 16)


@pytest.mark.slow
@pytest.mark.parametrize("who", ["fastrev", "plain"])
@pytest.mark.parametrize("name", TEXT_MODELS)
@pytest.mark.parametrize("data", ["musical_instruments", "imdb_5_core"])
@pytest.mark.usefixtures("_freed_memory_is_kept")
def test_epoch(race, record, data, name, who):
    train, validation, _ = real_split(data)
    work = f"{name}, training epoch, {data}, cpu"
    if who == "fastrev":
        model = MODELS[name](word_vectors="random", epochs=1, clip=False)
        race_epochs(
            race, work, who, model, train, 3, lambda _: mse_on(validation)(model.fit(train))
        )
        return
    torch.set_num_threads(THREADS)
    if data == "imdb_5_core" and name in ESTIMATED_ON_IMDB:
        steps, _ = plain_training(name, train, validation, n_steps=STEPS_TIMED)
        seconds = median_seconds(steps, rounds=1) / STEPS_TIMED * math.ceil(len(train) / 128)
        record(work, f"plain padded PyTorch, estimated from {STEPS_TIMED} steps", seconds)
    else:
        epoch, error = plain_training(name, train, validation)
        race(work, "plain padded PyTorch", epoch, lambda _: error(), rounds=1)


@pytest.mark.slow
@pytest.mark.parametrize("who", ["fastrev", "fastrev 0.1.0"])
@pytest.mark.parametrize("name", ["deepconn++", "narre"])
def test_whole_fit(record, report, name, who):
    python = python_of(who)
    # Both sides get these very rows, whatever their own `split` would do.
    parts = [
        [part.users.tolist(), part.items.tolist(), part.ratings.tolist(), list(part.texts)]
        for part in real_split("imdb_5_core")[:2]
    ]
    command = [python, "-c", WHOLE_FIT, MODELS[name].__name__, str(THREADS)]
    output = subprocess.run(command, input=json.dumps(parts), capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    seconds, error, n_epochs = output.stdout.split()
    record(f"{name}, whole default fit, imdb_5_core", who, float(seconds), float(error))
    report(f"Epochs in the whole default fit of {name} by {who}", n_epochs)


class PlainRGCL(fr.RGCL):
    """The same weights, optimiser and random draws, with a vector for every message."""

    def training_loss(self, module, batch):
        parts = plain_rgcl.losses(module, batch.graph, batch.rows, self.hide_own_edge)
        rating, edge, node, mse = parts
        return rating + self.edge_weight * edge + self.node_weight * node, mse


@pytest.mark.parametrize("who", ["fastrev", "plain PyTorch"])
@pytest.mark.parametrize("data", ["musical_instruments", "imdb_5_core"])
def test_rgcl_steps(race, data, who):
    train, validation, _ = real_split(data)
    model = (fr.RGCL if who == "fastrev" else PlainRGCL)(epochs=50, patience=None, n_threads=1)
    work = f"rgcl, LSA and 50 full-batch steps on one thread, {data}"
    race(work, who, lambda: model.fit(train), mse_on(validation), rounds=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "text", "n_splits"),
    [
        ("musical_instruments", "LSA", 3),
        ("musical_instruments", "MiniLM", 3),
        ("imdb_5_core", "LSA", 3),
        ("imdb_5_core", "shuffled", 3),
        ("beer", "LSA", 2),
    ],
)
def test_rgcl_accuracy(data, text, n_splits):
    """Prints a row of the table in docs/neural.md."""
    reviews = real_set(data)
    if text == "MiniLM":
        pytest.importorskip("sentence_transformers")
        reviews = fr.embed(reviews, "sentence-transformers/all-MiniLM-L6-v2", progress=False)
    models = [fr.RGCL(), fr.RGCL(hide_own_edge=True), fr.Blend(ranker=False)]
    errors = []
    for seed in range(n_splits):
        train, validation, test = reviews.split(seed)
        if text == "shuffled":
            train = train.shuffle_texts(seed)
        found = [mse_on(test)(model.fit(train, validation=validation)) for model in models]
        errors.append([tuned_bias_error(data, seed), *found])
    print(f"\n{data}, {text}")
    for name, of_splits in zip(["tuned Bias", *models], np.transpose(errors), strict=True):
        print(f"{name}: {of_splits.mean():.4f}, by split {of_splits.round(4)}")


@pytest.mark.parametrize("rows", [20_000, 200_000])
@pytest.mark.parametrize("name", ["neumf", "deepconn++", "narre", "mpcn"])
def test_growth(race, name, rows):
    train = fr.synthetic_reviews(rows, rows // 2, rows // 20)
    model = MODELS[name](device="cpu", **({} if name == "neumf" else {"word_vectors": "random"}))
    work = f"{name}, training epoch, as rows, users and items grow tenfold"
    who = "fastrev" if rows == 20_000 else "fastrev, ten times the size"
    race_epochs(race, work, who, model, train, rounds=1)


@pytest.mark.parametrize("name", ["neumf", *TEXT_MODELS, "rgcl"])
def test_peak_memory_on_the_whole_imdb_sample(report, name):
    # Only the first of them trains word vectors, as that step is the same for all.
    vectors = "" if name in ("neumf", "deepconn", "rgcl") else ", word_vectors='random'"
    peak = peak_gigabytes(
        f"train, validation, test = fr.read({str(real_path('imdb'))!r}).split()\n"
        f"model = fr.{MODELS[name].__name__}(epochs=1, device='cpu'{vectors})\n"
        f"model.n_threads = {THREADS}\n"
        "model.fit(train, validation=validation).predict(test)"
    )
    report(f"Peak memory, read + split + one epoch of {name}, whole IMDb sample", f"{peak:.2f} GB")

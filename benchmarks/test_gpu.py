"""Neural models on a GPU

An epoch at batch 128 is timed as in Neural models, beside plain padded PyTorch whose batches are
ready on the same card. A whole default fit includes the word vectors, and is timed beside fastrev's
own on the CPU.

The card's limit is its rate on one large product of float32 matrices. A share of it counts the
multiplications and additions of the forward convolution over padded texts, and nothing else.
"""

import math
import os

import pytest
from quick_models import DEVICE
from workloads import THREADS, median_seconds, mse_on, real_split

from fastrev.core.registry import MODELS

torch = pytest.importorskip("torch")

from epochs import TEXT_MODELS, race_epochs  # noqa: E402
from plain_networks import plain_training  # noqa: E402

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("FASTREV_DEVICE" not in os.environ, reason="FASTREV_DEVICE names no GPU"),
]
each_large_set = pytest.mark.parametrize("data", ["imdb_5_core", "beer"])


@pytest.fixture(scope="module")
def peak_rate():
    """Floating-point operations a second."""
    size = 4096
    matrix = torch.randn(size, size, device=DEVICE)
    return 2 * size**3 / median_seconds(lambda: (matrix @ matrix)[0, 0].item())


@pytest.fixture(autouse=True)
def _card(report, peak_rate):
    name = torch.cuda.get_device_name(DEVICE) if DEVICE.startswith("cuda") else DEVICE
    report("Card", f"{name}, {peak_rate / 1e12:.3g} TFLOP/s, PyTorch {torch.__version__}")


def convolution_operations(model, n_rows):
    """Of one epoch. Each of a row's two sides has a document, or a number of reviews."""
    settings = model.get_params()
    n_tokens = settings.get("document_length") or model.n_reviews * model.review_length
    return 2 * math.prod([n_rows, 2, n_tokens, 3, model.word_vector_size, model.n_filters])


@pytest.mark.parametrize("name", TEXT_MODELS)
@each_large_set
def test_epoch(race, benchmark, report, peak_rate, data, name):
    train, validation, _ = real_split(data)
    model = MODELS[name](device=DEVICE, word_vectors="random", epochs=1, clip=False)
    work = f"{name}, training epoch, {data}"
    race_epochs(
        race, work, "fastrev", model, train, 3, lambda _: mse_on(validation)(model.fit(train))
    )
    if name != "mpcn":  # it has no convolution
        rate = convolution_operations(model, len(train)) / benchmark.stats.stats.median
        report(f"Share of the card's limit, {name}, {data}", f"{rate / peak_rate:.1%}")


@pytest.mark.parametrize("name", TEXT_MODELS)
@each_large_set
def test_plain_epoch(race, data, name):
    train, validation, _ = real_split(data)
    epoch, error = plain_training(name, train, validation, DEVICE)
    work = f"{name}, training epoch, {data}"
    race(work, "plain padded PyTorch", epoch, lambda _: error(), rounds=1)


@pytest.mark.parametrize("who", ["fastrev", "fastrev on the CPU"])
@pytest.mark.parametrize("name", ["neumf", *TEXT_MODELS, "rgcl"])
@pytest.mark.parametrize("data", ["musical_instruments", "imdb_5_core"])
def test_whole_fit(race, data, name, who):
    train, validation, _ = real_split(data)
    model = MODELS[name](device=DEVICE if who == "fastrev" else "cpu", n_threads=THREADS)
    # A copy of the rows has none of the word vectors that an earlier fit has left with them.
    race(
        f"{name}, whole default fit, {data}",
        who,
        lambda: model.fit(train[:], validation=validation),
        mse_on(validation),
        rounds=1,
    )

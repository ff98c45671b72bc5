"""A GPU that runs out of memory gives a remedy, and leaves the model fit for the CPU."""

import numpy as np
import pytest
from quick_models import quick

import fastrev as fr

torch = pytest.importorskip("torch")

from fastrev.models.neural.engine import weights  # noqa: E402
from fastrev.models.neural.engine.corpus import ReviewCorpus  # noqa: E402
from fastrev.models.neural.layers.words import PackedWords  # noqa: E402

FULL = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    RuntimeError("CUDA error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GiB, other allocations: 1 MiB)"),
]


def fail_with(error):
    def fail(*_):
        raise error

    return fail


def network(**settings):
    return quick("deepconn", epochs=1, word_vectors="random", train_word_vectors=True, **settings)


@pytest.mark.parametrize("error", FULL)
def test_training_names_the_remedies(error, small, monkeypatch):
    monkeypatch.setattr(PackedWords, "pool", fail_with(error))
    with pytest.raises(fr.NotEnoughMemoryError, match=r"device='cpu'.*batch_size") as raised:
        network().fit(small[0])
    assert raised.value.__cause__ is error


def test_another_error_is_left_as_it_is(small, monkeypatch):
    monkeypatch.setattr(PackedWords, "pool", fail_with(RuntimeError("shapes do not match")))
    with pytest.raises(RuntimeError, match="shapes do not match"):
        network().fit(small[0])


def test_a_move_that_fails_halfway_is_undone(small, monkeypatch):
    model = network().fit(small[0])
    expected = model.predict(small[2])
    # A second type of floats stands in for a second device, which holds the weights but no text.
    monkeypatch.setattr(weights, "resolve_device", torch.device)
    monkeypatch.setattr(
        torch.nn.Module, "to", lambda self, to: self.float() if to.type == "cpu" else self.double()
    )
    monkeypatch.setattr(
        ReviewCorpus, "to", lambda self, to: self if to.type == "cpu" else fail_with(FULL[0])()
    )
    model.device = "cuda"
    with pytest.raises(fr.NotEnoughMemoryError, match="GPU ran out of memory"):
        model.predict(small[2])
    model.device = "cpu"
    np.testing.assert_array_equal(model.predict(small[2]), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_on_a_real_gpu(small):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(fr.NotEnoughMemoryError, match="GPU ran out of memory"):
            network(device="cuda").fit(small[0])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

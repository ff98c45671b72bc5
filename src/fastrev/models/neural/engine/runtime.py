"""Devices, and torch's process-wide state, which fastrev borrows and puts back."""

import contextlib
import threading
from collections.abc import Iterator

import torch

from fastrev._utils.memory import explaining_a_full_gpu
from fastrev._utils.threads import ThreadPool
from fastrev.errors import SettingError
from fastrev.models.neural.layers.words import TEAM

CPU = torch.device("cpu")
_LOCK = threading.RLock()
_FULL_GPU_REMEDY = (
    "Set device='cpu', or close other programs that use the GPU. In training, a smaller batch_size "
    "needs less, as do lower limits on the text (document_length, n_reviews, review_length)."
)


def resolve_device(name: str) -> torch.device:
    """The device of a `device` setting. Raises a SettingError if this machine lacks it."""
    present = ["cpu"]
    if name != "cpu" and torch.cuda.is_available():
        numbered = [f"cuda:{n}" for n in range(torch.cuda.device_count())]
        present = ["cuda", *numbered, "cpu"]
    elif name != "cpu" and torch.backends.mps.is_available():
        present = ["cpu", "mps"]  # only by name: "auto" keeps to the CPU kernels
    if name == "auto":
        return torch.device(present[0])
    if name not in present:
        raise SettingError(f"device must be 'auto' or one of {present} here, not {name!r}.")
    return torch.device(name)


@contextlib.contextmanager
def computing(team: ThreadPool, *, training: bool = False) -> Iterator[None]:
    """Run networks in float32, with gradients only if `training`, and one caller at a time.

    The kernels get the threads and torch gets one. What is left to torch is small, its idle
    threads would spin on the kernels' cores, and its sums change with their number.
    """
    with _LOCK, torch.set_grad_enabled(training), explaining_a_full_gpu(_FULL_GPU_REMEDY):
        earlier_n_threads = torch.get_num_threads()
        earlier_dtype = torch.get_default_dtype()
        earlier_team = TEAM.set(team)
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_num_threads(earlier_n_threads)
            torch.set_default_dtype(earlier_dtype)
            TEAM.reset(earlier_team)


@contextlib.contextmanager
def computing_on(n_threads: int | None) -> Iterator[None]:
    """`computing` without gradients, on a team of its own."""
    with ThreadPool(n_threads) as team, computing(team):
        yield


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and for this device, and restore them afterwards."""
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda"):
        torch.default_generator.manual_seed(seed)
        if accelerators:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield

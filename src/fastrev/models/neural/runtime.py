"""Devices, and torch's process-wide state, which fastrev borrows and puts back."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator

import torch

from fastrev._utils.threads import ThreadPool
from fastrev.errors import SettingError

TEAM: contextvars.ContextVar[ThreadPool] = contextvars.ContextVar("team")
_LOCK = threading.RLock()


def resolve_device(name: str) -> torch.device:
    present = ["cpu"]
    if name != "cpu" and torch.cuda.is_available():
        present[:0] = ["cuda", *(f"cuda:{n}" for n in range(torch.cuda.device_count()))]
    elif name != "cpu" and torch.backends.mps.is_available():
        present.append("mps")  # only by name: "auto" keeps to the CPU kernels
    if name != "auto" and name not in present:
        raise SettingError(f"device must be 'auto' or one of {present} here, not {name!r}.")
    return torch.device(present[0] if name == "auto" else name)


@contextlib.contextmanager
def computing(team: ThreadPool, *, training: bool = False) -> Iterator[None]:
    """The kernels get the threads and torch gets one.

    What is left to torch is small, its idle threads would spin on the kernels' cores, and its
    sums change with their number.
    """
    with _LOCK, torch.set_grad_enabled(training):
        n_threads, dtype, token = torch.get_num_threads(), torch.get_default_dtype(), TEAM.set(team)
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_num_threads(n_threads)
            torch.set_default_dtype(dtype)
            TEAM.reset(token)


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda"):
        torch.default_generator.manual_seed(seed)
        if accelerators:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield

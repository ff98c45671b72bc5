"""How much memory a job can still take."""

import contextlib
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fastrev.errors import NotEnoughMemoryError

# Containers and Slurm limit a job's memory through Linux's control groups.
OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS_ROOT = Path("/sys/fs/cgroup")

_LARGEST_UNCHECKED_BYTES = 200e6
# Only CUDA's allocator has an error class of its own. Its libraries and Apple's GPU have none.
_WORDS_FOR_A_FULL_GPU = "out of memory", "CUBLAS_STATUS_ALLOC_FAILED"
# This process's share of the memory, if it is one of several workers.
_resident_limit = math.inf


class _GroupFiles(NamedTuple):
    """The names that one version of Linux's control groups uses."""

    folder: str
    limit: str
    usage: str
    reclaimable: tuple[str, ...]
    """The entries of `memory.stat` that count cached files, which the system can free."""


_VERSION_1 = _GroupFiles(
    folder="memory",
    limit="memory.limit_in_bytes",
    usage="memory.usage_in_bytes",
    reclaimable=("total_inactive_file", "total_active_file"),
)
_VERSION_2 = _GroupFiles(
    folder="",
    limit="memory.max",
    usage="memory.current",
    reclaimable=("inactive_file", "active_file"),
)


def _read(path: Path) -> str:
    """The file's text, or the empty string if it cannot be read."""
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def _free_in_group(folder: Path, files: _GroupFiles, resident: int) -> float:
    """The bytes left under one group's limit. `resident` stands in for a usage that is hidden."""
    limit = _read(folder / files.limit)
    if not limit.isdigit():
        return math.inf
    usage = _read(folder / files.usage)
    if not usage.isdigit():
        return int(limit) - resident
    statistics = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
    cached = sum(int(statistics.get(name, 0)) for name in files.reclaimable)
    return int(limit) - (int(usage) - cached)


def _free_in_groups(resident: int) -> Iterator[float]:
    """The bytes left in this process's control group, and in each group above it.

    Slurm sets its limit on a group that lies between the process's own and the root.
    """
    for line in _read(OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        # Only the first version names its controllers.
        files = _VERSION_1 if controllers else _VERSION_2
        own_group = Path(path.lstrip("/"))
        for group in (own_group, *own_group.parents):
            yield _free_in_group(GROUPS_ROOT / files.folder / group, files, resident)


def _free_on_machine(resident: int) -> float:
    """The bytes that the machine can give, if need be by moving other programs to its swap."""
    import psutil

    memory = psutil.virtual_memory()
    if sys.platform == "darwin":
        # macOS makes swap only when it needs some, so it reports little or none as free.
        return float(memory.total - memory.wired - resident)
    try:
        return float(memory.available + psutil.swap_memory().free)
    except RuntimeError:  # Windows, with its performance counters turned off
        return float(memory.available)


def available_bytes() -> float:
    """The least of what the machine, the control groups, `ulimit -v` and a worker's share allow."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free_in_share = _resident_limit - used.rss
    allowances = [_free_on_machine(used.rss), free_in_share, *_free_in_groups(used.rss)]
    if hasattr(process, "rlimit"):
        address_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_limit > 0:
            allowances.append(address_limit - used.vms)
    return float(max(min(allowances), 0))


def keep_to_share(n_bytes: float) -> None:
    """Count on no more than `n_bytes` for this whole process, which is one of several workers."""
    global _resident_limit
    _resident_limit = n_bytes


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise a `NotEnoughMemoryError` if a job would not fit. Small jobs are not worth checking.

    Parameters
    ----------
    n_bytes : float
        How much the job is about to allocate.
    job : str
        What needs the memory, as the subject of a sentence.
    remedy : str
        A sentence that tells the user how to make the job smaller.
    """
    if n_bytes <= _LARGEST_UNCHECKED_BYTES:
        return
    free = available_bytes()
    if n_bytes > free:
        if _resident_limit < math.inf:
            remedy = f"Workers share the memory, so use fewer (--workers N). {remedy}"
        raise NotEnoughMemoryError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {remedy}"
        )


@contextlib.contextmanager
def explaining_a_full_gpu(remedy: str) -> Iterator[None]:
    """Turn PyTorch's errors for a full GPU into a `NotEnoughMemoryError` with this remedy."""
    try:
        yield
    except RuntimeError as error:
        if not any(words in str(error) for words in _WORDS_FOR_A_FULL_GPU):
            raise
        raise NotEnoughMemoryError(f"The GPU ran out of memory. {remedy}") from error

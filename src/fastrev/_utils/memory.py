"""How much memory a job can still take."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fastrev.errors import NotEnoughMemoryError

OWN_GROUPS, GROUPS_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_NOT_WORTH_ASKING = 200e6
_resident_limit = math.inf


class _GroupFiles(NamedTuple):
    """What one version of Linux's control groups calls each thing."""

    folder: str
    limit: str
    usage: str
    reclaimable: tuple[str, ...]


_VERSION_1 = _GroupFiles(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_inactive_file", "total_active_file"),
)
_VERSION_2 = _GroupFiles("", "memory.max", "memory.current", ("inactive_file", "active_file"))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def _room_in_group(folder: Path, files: _GroupFiles, resident: int) -> float:
    if not (limit := _read(folder / files.limit)).isdigit():
        return math.inf
    statistics = dict(line.split() for line in _read(folder / "memory.stat").splitlines())
    cached = sum(int(statistics.get(name, 0)) for name in files.reclaimable)
    usage = _read(folder / files.usage)
    return int(limit) - (int(usage) - cached if usage.isdigit() else resident)


def _room_in_groups(resident: int) -> Iterator[float]:
    """Under this process's control group and each one above it. Slurm sets its limit midway."""
    for line in _read(OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, group = _VERSION_1 if controllers else _VERSION_2, Path(path.lstrip("/"))
        for level in group, *group.parents:
            yield _room_in_group(GROUPS_ROOT / files.folder / level, files, resident)


def available_bytes() -> float:
    """The least of what the machine, the control groups, `ulimit -v` and a worker's share allow."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    rooms = [
        psutil.virtual_memory().available + psutil.swap_memory().free,
        _resident_limit - used.rss,
        *_room_in_groups(used.rss),
    ]
    if hasattr(process, "rlimit") and (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        rooms.append(addresses - used.vms)
    return float(max(min(rooms), 0))


def keep_to_share(n_bytes: float) -> None:
    """Count on no more than this for the whole process, which is one of several workers."""
    global _resident_limit
    _resident_limit = n_bytes


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    if n_bytes > _NOT_WORTH_ASKING and n_bytes > (free := available_bytes()):
        if _resident_limit < math.inf:
            remedy = f"Workers share the memory, so use fewer (--workers N). {remedy}"
        raise NotEnoughMemoryError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {remedy}"
        )

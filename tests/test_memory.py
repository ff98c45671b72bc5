"""The limits that a job's memory is held against."""

from types import SimpleNamespace

import psutil
import pytest

from fastrev._utils import memory

GB = 10**9


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Writes stand-ins for Linux's control groups: this process's own, and each group's files."""

    def lay_out(own, files):
        for name, content in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS_ROOT", tmp_path)
    return lay_out


def test_slurms_limit_on_a_job_counts_with_all_its_processes_but_not_its_cache(groups):
    files = {
        "memory.max": "max",
        "slurm/job/memory.max": GB,
        "slurm/job/memory.current": GB * 9 // 10,
        "slurm/job/memory.stat": f"anon 5\ninactive_file {GB // 10}\nactive_file {GB // 10}",
        "slurm/job/step/memory.max": "max",
    }
    groups("0::/slurm/job/step", files)
    assert memory.available_bytes() == 0.3 * GB


@pytest.mark.parametrize("folder", ["memory/slurm/job", "memory"])  # a container sees only its own
def test_the_first_version_of_control_groups(groups, folder):
    files = {
        f"{folder}/memory.limit_in_bytes": GB // 2,
        f"{folder}/memory.usage_in_bytes": GB // 10,
    }
    groups("5:cpu,cpuacct:/other\n4:memory:/slurm/job", files)
    assert memory.available_bytes() == 0.4 * GB


@pytest.mark.parametrize(("system", "free"), [("darwin", 5 * GB), ("linux", GB)])
def test_memory_that_macos_would_swap_out_counts_as_free(system, free, monkeypatch):
    busy_laptop = SimpleNamespace(total=8 * GB, wired=2 * GB, available=GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: busy_laptop)
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=0))
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform=system))
    assert memory._free_on_machine(resident=GB) == free


def test_a_worker_counts_on_its_share_alone(monkeypatch):
    monkeypatch.setattr(memory, "_resident_limit", memory._resident_limit)  # to be put back
    memory.require_memory(0.3 * GB, "This", "")
    memory.keep_to_share(0.3 * GB)
    with pytest.raises(MemoryError, match="--workers"):
        memory.require_memory(0.3 * GB, "This", "")


def test_swap_that_cannot_be_measured_counts_as_none(monkeypatch):
    def without_counters():
        raise RuntimeError("Performance counters may be disabled.")

    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("psutil.swap_memory", without_counters)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    assert memory.available_bytes() == 1000

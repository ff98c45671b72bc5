import sys
import threading
import time

import pytest
from helpers import run_python

from fastrev._utils import threads
from fastrev._utils.threads import ThreadPool


def test_results_come_in_task_order_from_several_threads():
    barrier, before = threading.Barrier(3, timeout=30), threading.active_count()
    with ThreadPool(3) as team:
        assert team.map(lambda n: (barrier.wait(), n)[1], range(9)) == list(range(9))
    assert threading.active_count() == before


def test_an_error_stops_the_remaining_tasks(team):
    started = []

    def work(n):
        started.append(n)
        time.sleep(0.001)
        return 1 / (n - 2)

    with pytest.raises(ZeroDivisionError):
        team.map(work, range(5000))
    assert len(started) < 5000


def test_an_error_on_a_helper_reaches_the_caller_and_the_pool_still_works():
    barrier = threading.Barrier(2, timeout=30)

    def fail_on_the_helper(_):
        barrier.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyboardInterrupt

    with ThreadPool(2) as team:
        with pytest.raises(KeyboardInterrupt):
            team.map(fail_on_the_helper, range(2))
        assert sorted(team.map(lambda _: barrier.wait(), range(2))) == [0, 1]


def test_tasks_that_call_the_pool_get_further_helpers():
    barrier = threading.Barrier(4, timeout=30)
    with ThreadPool(4) as team:
        arrivals = team.map(lambda _: team.map(lambda _: barrier.wait(), range(2)), range(2))
    assert sorted(arrivals[0] + arrivals[1]) == [0, 1, 2, 3]


def test_a_pool_starts_no_thread_after_its_block():
    with ThreadPool(3) as team:
        pass
    assert set(team.map(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


@pytest.mark.skipif(sys.platform == "darwin", reason="threadpoolctl cannot limit Apple's BLAS")
def test_the_limit_on_blas_reaches_a_library_that_was_imported_later_and_is_then_lifted():
    code = """
import numpy, threadpoolctl
from fastrev._utils.threads import one_blas_thread

def threads():
    return {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}

with one_blas_thread():
    pass
import scipy.linalg
threadpoolctl.threadpool_limits(2)
with one_blas_thread():
    print(*threads())
print(*threads())
"""
    assert run_python(code).split() == ["1", "2"]


def test_a_helpers_own_calls_leave_the_helpers_their_cores(monkeypatch):
    cores_of = {}

    def own_cores(_):
        return cores_of.get(threading.get_native_id(), set(range(8)))

    monkeypatch.setattr(threads, "_current_core", lambda: min(own_cores(0)))
    monkeypatch.setattr("os.sched_getaffinity", own_cores, raising=False)
    monkeypatch.setattr("os.sched_setaffinity", cores_of.__setitem__, raising=False)
    barrier = threading.Barrier(3, timeout=30)
    with ThreadPool(3) as team:

        def call_again(_):
            barrier.wait()
            for _ in range(5):
                team.map(abs, [1, 2])

        team.map(call_again, range(3))
    assert list(cores_of.values()) == [set(range(1, 8))] * 2

import threading
import time

import pytest
from helpers import run_python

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

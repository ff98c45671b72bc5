import threading
import time

import pytest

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

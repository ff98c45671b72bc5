"""Stages that run side by side share their threads, keep to their memory, and stop together."""

import threading
import time

import pytest

from fastrev._utils.nested_threads import SPARE_BYTES, NestedPool


@pytest.mark.parametrize("n_threads", [1, 2, 8])
def test_nested_calls_give_their_results_in_order(n_threads):
    def leaves(path):
        if len(path) == 5:
            return [path]
        by_branch = team.map(leaves, [path + digit for digit in "012"])
        return [leaf for branch in by_branch for leaf in branch]

    threads_before = threading.active_count()
    with NestedPool(n_threads) as team:
        found = leaves("")
        assert team.map(leaves, []) == []
    assert found == sorted(set(found))
    assert len(found) == 3**5
    assert threading.active_count() == threads_before


def test_a_waiting_thread_helps_with_the_tasks_of_its_tasks():
    both_threads = threading.Barrier(2, timeout=20)

    def second_stage():
        both_threads.wait()
        return team.map(lambda _: both_threads.wait(), range(2))

    with NestedPool(2) as team:
        _, arrivals = team.call(both_threads.wait, second_stage)
    assert sorted(arrivals) == [0, 1]


@pytest.mark.parametrize(("share", "free", "most"), [(2, 1e12, 1), (0.4, 1e12, 2), (0.1, 3e9, 3)])
def test_no_more_tasks_run_at_once_than_memory_allows(share, free, most, monkeypatch):
    monkeypatch.setattr("fastrev._utils.nested_threads.available_bytes", lambda: free)
    running = set()
    enough = threading.Barrier(most, timeout=20)

    def count_running(task):
        running.add(task)
        enough.wait()
        time.sleep(0.002)
        n_running = len(running)
        running.remove(task)
        return n_running

    with NestedPool(6) as team:
        assert max(team.map(count_running, range(6), share * SPARE_BYTES)) == most


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("order", [1, -1])
def test_an_error_in_one_stage_ends_the_other(error, order):
    both_threads = threading.Barrier(2, timeout=20)

    def endless():
        both_threads.wait()
        while True:
            team.map(time.sleep, [0.001])

    def failing():
        both_threads.wait()
        raise error

    with pytest.raises(error), NestedPool(2) as team:
        team.call(*[endless, failing][::order])

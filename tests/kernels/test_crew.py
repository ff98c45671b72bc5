"""The threads that stand by for short jobs."""

import _thread
import functools
import operator
import signal
import threading
import time

import numpy as np
import pytest
from plain_spans import spans_of

from fastrev._kernels.common.crew import Crew, Job
from fastrev._kernels.common.vectors import axpy_dot
from fastrev._kernels.text import document_bags
from fastrev._kernels.text.topics import TopicDraws, sample_topics
from fastrev._utils.threads import ThreadPool


@pytest.fixture
def bags(team, monkeypatch):
    monkeypatch.setattr(document_bags, "TOKENS_PER_TASK", 100)
    return document_bags.DocumentBags(
        spans_of([np.arange(100) % 7] * 90, 7), np.arange(90), 90, team
    )


TABLES = np.ones((90, 3)), np.ones((7, 3))


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_every_task_runs_once_whether_helpers_poll_or_sleep(n_threads):
    counts = np.zeros(200_000, np.float32)
    ones = np.ones_like(counts)
    with ThreadPool(n_threads) as team:
        crew = Crew(team)

        def work():
            for n in range(100):
                axpy_dot(counts, counts, 1, ones, ones, crew)
                if n % 20 == 0:
                    time.sleep(0.002)
            return threading.get_ident()

        assert crew.lead(work) == crew.lead(lambda: crew.lead(work)) == threading.get_ident()
    assert set(counts) == {200}


def test_helpers_do_a_started_job_while_the_leader_does_something_else(bags):
    with ThreadPool(2) as team:
        expected, _ = sample_topics(bags, *TABLES, 0, team)
        crew = Crew(team)
        draws = TopicDraws(bags, *TABLES, 0, crew.size)

        def is_done_without_the_leader():
            time.sleep(0.01)  # so that the helper has to be woken
            crew.start(draws)
            deadline = time.monotonic() + 30
            while not np.array_equal(draws.counts()[0], expected):
                if time.monotonic() > deadline:
                    return False
            crew.finish()
            return True

        assert crew.lead(is_done_without_the_leader)


def test_a_second_job_cannot_start_beside_the_first(bags):
    crew = Crew(ThreadPool(1))
    draws = TopicDraws(bags, *TABLES, 0, 1)
    crew.start(draws)
    with pytest.raises(ValueError, match="unfinished"):
        crew.start(draws)


def test_an_interrupted_leader_frees_the_pool(bags):
    with ThreadPool(3) as team:
        crew = Crew(team)

        def interrupted():
            crew.start(TopicDraws(bags, *TABLES, 0, crew.size))
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            crew.lead(interrupted)
        all_three = threading.Barrier(3, timeout=30)
        assert sorted(team.map(lambda _: all_three.wait(), range(3))) == [0, 1, 2]


def test_ctrl_c_is_heard_between_short_jobs_with_no_python_between_them(request):
    earlier_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier_handler))
    reached = []
    run = functools.partial(Crew(ThreadPool(1)).run, Job())
    calls = _thread.interrupt_main, run, functools.partial(reached.append, "the next job")
    with pytest.raises(KeyboardInterrupt):
        list(map(operator.call, calls))
    assert not reached

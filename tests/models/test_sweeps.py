"""`training.sweep` runs a user's Numba function over blocks, alike at any thread count."""

import dataclasses
import random
import signal
import sys
import threading
import time
import types

import numpy as np
import pytest
from helpers import low_rank_ratings, training_of

import fastrev as fr
from fastrev._utils.threads import ThreadPool
from fastrev.core import numba_support

numba = pytest.importorskip("numba")


@pytest.fixture(scope="module")
def reviews():
    """Enough for 16 blocks."""
    return low_rank_ratings(700, 400, 70_000)


@numba.njit(nogil=True)
def the_block(block):
    return block


@numba.njit(nogil=True)
def draws(block):
    return np.random.random(), random.random()  # noqa: NPY002


@pytest.fixture
def uncompiled(monkeypatch):
    """Lets a plain function, which can watch the threads, stand for a kernel."""
    monkeypatch.setattr(numba_support, "check_kernel", lambda kernel, arguments: None)


def test_a_sweep_visits_every_row_once_in_read_only_blocks(reviews, team):
    training = training_of(reviews, team)
    blocks = training.sweep(the_block)
    assert len(blocks) == 16
    users, items, ratings, rows = map(np.concatenate, zip(*blocks, strict=True))
    assert np.array_equal(np.sort(rows), np.arange(len(reviews)))
    assert np.array_equal([users, items], np.array(training.ids)[:, rows])
    assert np.array_equal(ratings, training.ratings[rows])
    assert not any(column.flags.writeable for column in blocks[0])


def test_empty_blocks_are_left_out(team):
    ids = np.arange(20_000)
    training = training_of(fr.Reviews.from_arrays(ids, ids, ids % 5), team)
    assert [len(block.rows) for block in training.sweep(the_block)] == [10_000, 10_000]


def test_blocks_run_at_once_but_never_with_a_user_or_an_item_in_common(reviews, uncompiled):
    all_four_have_started = threading.Barrier(4, timeout=30)
    users_at_work, items_at_work = [], []

    def watch(block):
        users_at_work.append(set(block.users))
        items_at_work.append(set(block.items))
        all_four_have_started.wait()

    with ThreadPool(4) as team:
        training_of(reviews, team).sweep(watch)
    for id_sets in users_at_work, items_at_work:
        for first in range(0, 16, 4):
            together = id_sets[first : first + 4]
            assert len(set.union(*together)) == sum(map(len, together))


def test_draws_differ_by_block_sweep_and_seed_and_not_by_thread_count(reviews):
    def drawn(n_threads, seed=0):
        with ThreadPool(n_threads) as team:
            training = dataclasses.replace(training_of(reviews, team), seed=seed)
            return training.sweep(draws) + training.sweep(draws)

    assert drawn(1) == drawn(2) == drawn(4)
    assert len(np.unique(drawn(1) + drawn(1, seed=1))) == 2 * 2 * 16 * 2


def test_draws_after_a_sweep_follow_the_callers_seed_and_not_the_fits(reviews):
    def drawn_afterwards(n_threads, callers_seed):
        numba_support.seed_swapper()(callers_seed, callers_seed)
        with ThreadPool(n_threads) as team:
            block, *_ = training_of(reviews, team).sweep(the_block)
        return draws(block)

    assert drawn_afterwards(1, 5) == drawn_afterwards(4, 5)
    assert not set(drawn_afterwards(1, 5)) & set(drawn_afterwards(1, 6))


@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_ends_a_sweep_between_blocks(reviews, uncompiled, n_threads, request):
    earlier_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier_handler))
    visited = []

    def interrupted(block):
        visited.append(block)
        if len(visited) == 1:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.01)

    with ThreadPool(n_threads) as team, pytest.raises(KeyboardInterrupt):
        training_of(reviews, team).sweep(interrupted)
    assert len(visited) <= 4


def plain(block, *arguments):
    return 0


in_parallel = numba.njit(nogil=True, parallel=True)(plain)
library = types.ModuleType("library")
library.helper = in_parallel


@numba.njit(nogil=True)
def calls_a_global(block):
    return in_parallel(block)


@numba.njit(nogil=True)
def calls_into_a_module(block):
    return library.helper(block)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ([plain], "plain is not one"),
        ([np.zeros(3)], "a ndarray is not one"),
        ([numba.njit(plain)], "plain holds the GIL"),
        ([numba.jit(forceobj=True, nogil=True)(plain)], "plain holds the GIL"),
        ([in_parallel], "plain is compiled with parallel=True"),
        ([calls_a_global], "plain is compiled with parallel=True"),
        ([calls_into_a_module], "plain is compiled with parallel=True"),
        ([the_block, in_parallel], "plain is compiled with parallel=True"),
        ([the_block, np.random.default_rng(0)], "the_block is given a NumPy Generator"),
    ],
)
def test_what_does_not_suit_threads_is_refused(small, team, call, message):
    with pytest.raises(fr.SettingError, match=message):
        training_of(small[0], team).sweep(*call)


def test_with_numba_switched_off_a_plain_function_runs_on_one_thread(reviews, team, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)

    def thread_of(block):
        time.sleep(0.001)
        return threading.get_ident()

    numba_support.seed_swapper.cache_clear()
    try:
        assert set(training_of(reviews, team).sweep(thread_of)) == {threading.get_ident()}
    finally:
        numba_support.seed_swapper.cache_clear()


def test_without_numba_the_error_names_the_extra(small, team, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(fr.MissingExtraError, match=r"fastrev\[numba\]"):
        training_of(small[0], team).sweep(plain)

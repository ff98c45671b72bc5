"""Recommending

Both libraries get the same random factors, and twenty seen items for each user. implicit uses its
BLAS threads and batches of 1,000 users. fastrev's time includes adding the biases and turning rows
into ids.

Lists for one id are asked for one after another, as a server would, after a first call that builds
each library's tables. implicit is handed each user's row of seen items, already cut out. Blend is
beside an implicit model of the same numbers of users and items, with 40 factors.
"""

import functools

import numpy as np
import pytest
from real_data import real_set
from workloads import THREADS, peak_gigabytes

import fastrev as fr

WORK = "Top 10 for 100,000 users over 50,000 items, K=40"
N_CALLS = 1000
MODEL = f"""
import numpy as np, fastrev as fr
rng = np.random.default_rng(0)
users, items = np.arange(2_000_000) % 100_000, rng.integers(50_000, size=2_000_000)
model = fr.MF(epochs=1, n_threads={THREADS}).fit(fr.Reviews.from_arrays(users, items, items % 5))
for side in 0, 1:
    factors = model.fitted_.weights.factors(side)
    factors[:] = rng.normal(size=factors.shape)
"""


@pytest.fixture(scope="module")
def model():
    exec(MODEL, made := {})
    return made["model"]


def implicit_beside(model, user_factors, item_factors):
    """An implicit model with these factors, and the seen items in the form that it takes."""
    als = pytest.importorskip("implicit.cpu.als")
    sparse = pytest.importorskip("scipy.sparse")
    peer = als.AlternatingLeastSquares(user_factors.shape[1], num_threads=THREADS)
    peer.user_factors = user_factors.copy()
    peer.item_factors = item_factors.copy()
    return peer, sparse.csr_matrix(model.fitted_.seen[:-1, :-1], dtype=np.float32)


def test_fastrev(race, model):
    race(WORK, "fastrev", lambda: model.recommend(model.user_ids_, 10), rounds=3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # its advice on BLAS threads is for training
def test_implicit(race, model):
    weights = model.fitted_.weights
    peer, seen = implicit_beside(model, weights.factors(0), weights.factors(1))
    batches = np.array_split(np.arange(100_000), 100)
    race(WORK, "implicit", lambda: [peer.recommend(x, seen[x], N=10) for x in batches], rounds=1)


def test_peak_memory(report):
    peak = peak_gigabytes(f"{MODEL}\nmodel.recommend(model.user_ids_, 10)")
    report("Peak memory of that work, with the fit before it", f"{peak:.2f} GB")


@functools.cache
def served(name, n_items):
    """A fitted model, and random factors of its size. MF is given those as its own."""
    rng = np.random.default_rng(0)
    if name == "Blend" and n_items < 20_000:
        reviews = real_set("toys")
    else:
        # Every item once, and the other rows by log-normal popularity.
        popularity = rng.lognormal(0, 1.5, n_items)
        items = np.r_[:n_items, rng.choice(n_items, 400_000, p=popularity / popularity.sum())]
        reviews = fr.Reviews.from_arrays(rng.integers(30_000, size=len(items)), items, items % 5)
    settings = {"epochs": 1} if name == "MF" else {"n_folds": 2}
    model = getattr(fr, name)(n_threads=THREADS, **settings).fit(reviews)
    factors = [rng.normal(size=(size, 40)).astype(np.float32) for size in model.fitted_.sizes]
    if name == "MF":
        for side in 0, 1:
            model.fitted_.weights.factors(side)[:] = factors[side]
    return model, factors


def one_id_calls(model, factors, method, who):
    """Calls of the model, or of implicit with these factors. The first has been made once."""
    if who == "fastrev":
        ids = model.user_ids_ if method == "recommend" else model.item_ids_
        calls = [functools.partial(getattr(model, method), raw_id) for raw_id in ids[:N_CALLS]]
    else:
        peer, seen = implicit_beside(model, *factors)
        calls = [functools.partial(peer.similar_items, row) for row in range(N_CALLS)]
        if method == "recommend":
            calls = [functools.partial(peer.recommend, row, seen[row]) for row in range(N_CALLS)]
    calls[0]()
    return calls


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("who", ["fastrev", "implicit"])
@pytest.mark.parametrize("method", ["recommend", "similar_items"])
@pytest.mark.parametrize("n_items", [12_000, 200_000])
@pytest.mark.parametrize("name", ["MF", "Blend"])
def test_one_id(race, name, n_items, method, who):
    model, factors = served(name, n_items)
    calls = one_id_calls(model, factors, method, who)
    work = f"{name}'s {method}, one id, {N_CALLS:,} times, {len(model.item_ids_):,} items"
    race(work, who, lambda: [call() for call in calls], rounds=3)

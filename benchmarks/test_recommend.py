"""Recommending

Both libraries get the same random factors, and twenty seen items for each user. implicit uses its
BLAS threads and batches of 1,000 users. fastrev's time includes adding the biases and turning rows
into ids.
"""

import numpy as np
import pytest
from workloads import THREADS, peak_gigabytes

WORK = "Top 10 for 100,000 users over 50,000 items, K=40"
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


def test_fastrev(race, model):
    race(WORK, "fastrev", lambda: model.recommend(model.user_ids_, 10), rounds=3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # its advice on BLAS threads is for training
def test_implicit(race, model):
    als, sparse = pytest.importorskip("implicit.cpu.als"), pytest.importorskip("scipy.sparse")
    peer, weights = als.AlternatingLeastSquares(40, num_threads=THREADS), model.fitted_.weights
    peer.user_factors, peer.item_factors = weights.factors(0).copy(), weights.factors(1).copy()
    seen = sparse.csr_matrix(model.fitted_.seen[:-1, :-1], dtype=np.float32)
    batches = np.array_split(np.arange(100_000), 100)
    race(WORK, "implicit", lambda: [peer.recommend(x, seen[x], N=10) for x in batches], rounds=1)


def test_peak_memory(report):
    peak = peak_gigabytes(f"{MODEL}\nmodel.recommend(model.user_ids_, 10)")
    report("Peak memory of that work, with the fit before it", f"{peak:.2f} GB")

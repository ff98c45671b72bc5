"""ItemKNN

The peers' data structures are built before the clock starts.
"""

import numpy as np
import pytest
from workloads import THREADS, cornac_mse_on, cornac_rows, mse_on, peak_gigabytes, real_split

import fastrev as fr

WORK = "ItemKNN, fit and predict, 30 neighbours, toys"


@pytest.mark.parametrize("threads", [THREADS, 1])
def test_fastrev(race, threads):
    train, _, test = real_split("toys")
    who = "fastrev" if threads == THREADS else "fastrev, one thread"
    race(WORK, who, lambda: mse_on(test)(fr.ItemKNN(n_threads=threads).fit(train)), float)


def test_surprise(race):
    surprise, pandas = pytest.importorskip("surprise"), pytest.importorskip("pandas")
    train, _, test = real_split("toys")
    frame = pandas.DataFrame({"u": train.users, "i": train.items, "r": train.ratings})
    rows = surprise.Dataset.load_from_df(frame, surprise.Reader()).build_full_trainset()
    pairs = list(zip(test.users, test.items, test.ratings, strict=True))

    def run():
        options = {"name": "cosine", "user_based": False}
        model = surprise.KNNBasic(k=30, sim_options=options, verbose=False).fit(rows)
        return surprise.accuracy.mse(model.test(pairs), verbose=False)

    race(WORK, "Surprise", run, float, rounds=1)


def test_cornac(race):
    cornac = pytest.importorskip("cornac")
    train, _, test = real_split("toys")
    rows = cornac_rows(train)
    model = cornac.models.ItemKNN(k=30, mean_centered=True, num_threads=THREADS, verbose=False)
    race(WORK, "Cornac", lambda: cornac_mse_on(test)(model.fit(rows)), float, rounds=1)


@pytest.mark.parametrize("rows", [30_000, 300_000])
@pytest.mark.parametrize("n_heavy", [1, 3])
def test_growth_beside_heavy_users(race, n_heavy, rows):
    rng, third = np.random.default_rng(0), np.arange(rows // 3)
    users = np.r_[third % n_heavy, n_heavy + rng.integers(rows // 10, size=rows - len(third))]
    heavy_items = np.transpose([rng.permutation(rows // 2) for _ in range(n_heavy)]).ravel()
    items = np.r_[heavy_items[third], rng.integers(rows // 2, size=rows - len(third))]
    train, _, test = fr.Reviews.from_arrays(users, items, rng.integers(1, 6, rows)).split()
    race(
        f"ItemKNN, fit and predict, {n_heavy} user(s) with a third of the rows between them",
        "fastrev" if rows == 30_000 else "fastrev, ten times the size",
        lambda: fr.ItemKNN(n_threads=THREADS).fit(train).predict(test, unknown="ignore"),
    )


def test_peak_memory_with_200_000_items(report):
    peak = peak_gigabytes(
        "import numpy as np\n"
        "users, items, stars = np.random.default_rng(0).integers(200_000, size=(3, 4_000_000))\n"
        "train, _, test = fr.Reviews.from_arrays(users, items, stars % 5).split()\n"
        "fr.ItemKNN().fit(train).predict(test)"
    )
    report("Peak memory, ItemKNN, 200,000 items and 4M ratings", f"{peak:.2f} GB")

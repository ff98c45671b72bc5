"""The generated files on which `sweep.py` times every operation."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from large_file import CHUNK, TextWriter, owners

N_LISTS = 100
RANK = 4


def sparse_pairs(n_rows, rng):
    return owners(n_rows, n_rows // 2, rng), owners(n_rows, n_rows // 5, rng)


def dense_pairs(n_rows, rng):
    n_items = math.isqrt(5 * n_rows)
    cells = rng.choice(2 * n_items * n_items, n_rows, replace=False)
    return np.divmod(cells, n_items)


def heavy_user_pairs(n_rows, rng):
    n_heavy = n_rows // 10
    users = 1 + owners(n_rows - n_heavy, n_rows // 10, rng)
    items = owners(n_rows - n_heavy, n_heavy, rng)
    return np.r_[users, np.zeros(n_heavy, int)], np.r_[items, np.arange(n_heavy)]


class Shape(NamedTuple):
    title: str
    description: str
    draw_pairs: object
    words_a_review: int


SHAPES = {
    "sparse": Shape(
        "Sparse, with short texts",
        "There is a user for every 2 rows and an item for every 5, with log-normal activity.",
        sparse_pairs,
        8,
    ),
    "dense": Shape(
        "Dense, with long texts",
        "A tenth of all pairs are rated, and there are twice as many users as items.",
        dense_pairs,
        100,
    ),
    "heavy": Shape(
        "One very heavy user",
        "There is a user and an item for every 10 rows, and one more user has rated every item.",
        heavy_user_pairs,
        25,
    ),
}


class Files:
    """One shape at one size: training rows, test rows, later rows, and some users to list for."""

    def __init__(self, folder, shape, n_rows):
        self.shape = SHAPES[shape]
        self.n_rows = n_rows
        self.folder = folder / f"{shape}-{n_rows}"
        self.train = self.folder / "train.csv"
        self.test = self.folder / "test.csv"
        self.later = self.folder / "later.csv"
        self.users = self.folder / "users.txt"

    def model(self, name):
        return self.folder / f"{name}.fastrev"

    def write(self):
        """The test rows number a tenth of the training rows, and the later rows a hundredth."""
        if self.users.exists():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        n_test, n_later = self.n_rows // 10, self.n_rows // 100
        table = self._draw(self.n_rows + n_test + n_later)
        pyarrow.csv.write_csv(table[: self.n_rows], self.train)
        pyarrow.csv.write_csv(table[self.n_rows : -n_later], self.test)
        pyarrow.csv.write_csv(table[-n_later:], self.later)
        # The first rows' users, so that an active user is likelier to be among them.
        listed = table["user"][: 10 * N_LISTS].unique()[:N_LISTS]
        self.users.write_text("\n".join(listed.to_pylist()) + "\n")

    def _draw(self, n_rows):
        rng = np.random.default_rng(0)
        # Some more are drawn, since a few pairs repeat.
        pairs = np.unique(np.c_[self.shape.draw_pairs(n_rows + n_rows // 5, rng)], axis=0)
        users, items = rng.permutation(pairs)[:n_rows].T
        assert len(users) == n_rows
        p, q = (rng.normal(0, 0.5, (ids.max() + 1, 1 + RANK)) for ids in (users, items))
        scores = p[users, 0] + q[items, 0] + (p[users, 1:] * q[items, 1:]).sum(axis=1)
        stars = np.clip(np.rint(3.5 + scores + rng.normal(0, 0.6, n_rows)), 1, 5)
        writer = TextWriter(rng)
        texts = [
            writer.texts(min(CHUNK, n_rows - start), self.shape.words_a_review)
            for start in range(0, n_rows, CHUNK)
        ]
        return pa.table(
            {
                "user": np.char.add("U", users.astype(str)),
                "item": np.char.add("I", items.astype(str)),
                "rating": stars,
                "text": pa.chunked_array(texts),
                "time": 1_500_000_000 + 60 * np.arange(n_rows),
            }
        )

"""The SVD++ of docs/numba.md, taken from that page, and ratings that call for it."""

import contextlib
import importlib
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import fastrev as fr
from fastrev.core.registry import MODELS

PAGE = Path(__file__).parents[1] / "docs" / "numba.md"
SOURCE = re.search(r"^# svdpp\.py\n.*?(?=^```)", PAGE.read_text("utf-8"), re.M | re.S)[0]
NOISE = 0.7


@contextlib.contextmanager
def imported_from(folder):
    """The page's code as the module `svdpp`, which is forgotten afterwards."""
    pytest.importorskip("numba")
    (folder / "svdpp.py").write_text(SOURCE, "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        try:
            yield importlib.import_module("svdpp")
        finally:
            sys.modules.pop("svdpp", None)
            MODELS.pop("svdpp", None)


def choosy_users(n_users, n_items, n_rated, *, choosiness=1.5, seed=0):
    """Ratings by users whose taste decides both which items they rate and how they rate them."""
    rng = np.random.default_rng(seed)
    tastes = rng.normal(0, 1, (n_users, 2))
    attractions = rng.normal(0, 1, (n_items, 2))
    qualities = rng.normal(0, 0.5, (n_items, 2))
    appeal = choosiness * tastes @ attractions.T + rng.gumbel(size=(n_users, n_items))
    items = np.argsort(-appeal, axis=1)[:, :n_rated].ravel()
    users = np.repeat(np.arange(n_users), n_rated)
    ratings = 3 + np.sum(tastes[users] * qualities[items], axis=1)
    return fr.Reviews.from_arrays(users, items, ratings + rng.normal(0, NOISE, len(users)))

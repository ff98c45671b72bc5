import numpy as np
import pytest
from scipy.sparse import csr_array

from fastrev._kernels.common.topk import PackedItems, top_k


@pytest.mark.parametrize(
    ("n_users", "n_items", "depth", "n"), [(1, 1, 1, 3), (13, 37, 5, 4), (7, 2100, 41, 300)]
)
def test_shortlists_equal_a_stable_sort(instruction_set, n_users, n_items, depth, n):
    rng = np.random.default_rng(0)
    users, items = (
        rng.integers(-2, 3, (size, depth)).astype(np.float32) for size in (n_users, n_items)
    )
    scores, seen = users @ items.T, rng.random((n_users, n_items)) < 0.3
    for found in (
        PackedItems(items).top_k(users, csr_array(seen), n),
        top_k(scores, csr_array(seen), n),
    ):
        for places, row, hidden in zip(found, scores, seen, strict=True):
            order = np.argsort(-row, kind="stable")
            assert sorted(places[places >= 0]) == sorted(order[~hidden[order]][:n])


def test_bad_input_is_refused():
    ones = np.ones((2, 3), np.float32)
    for call in (
        lambda: top_k(ones, csr_array((2, 2)), 1),
        lambda: PackedItems(ones.T).top_k(ones, csr_array((2, 3)), 1),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()

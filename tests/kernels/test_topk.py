import numpy as np
import pytest
from scipy.sparse import csr_array

from fastrev._kernels.common.topk import PackedItems, top_k


@pytest.mark.parametrize(
    ("n_users", "n_items", "n_factors", "n"), [(1, 1, 1, 3), (13, 37, 5, 4), (7, 2100, 41, 300)]
)
def test_the_chosen_items_equal_a_stable_sort(instruction_set, n_users, n_items, n_factors, n):
    rng = np.random.default_rng(0)
    # Small integers make the products exact, and many of them equal.
    users = rng.integers(-2, 3, (n_users, n_factors)).astype(np.float32)
    items = rng.integers(-2, 3, (n_items, n_factors)).astype(np.float32)
    scores = users @ items.T
    seen = rng.random((n_users, n_items)) < 0.3

    from_vectors = PackedItems(items).top_k(users, csr_array(seen), n)
    from_scores = top_k(scores, csr_array(seen), n)
    for lists in from_vectors, from_scores:
        for chosen, user_scores, user_seen in zip(lists, scores, seen, strict=True):
            ranking = np.argsort(-user_scores, kind="stable")
            unseen_ranking = ranking[~user_seen[ranking]]
            assert sorted(chosen[chosen >= 0]) == sorted(unseen_ranking[:n])


def test_bad_input_is_refused():
    ones = np.ones((2, 3), np.float32)
    for call in (
        lambda: top_k(ones, csr_array((2, 2)), 1),
        lambda: PackedItems(ones.T).top_k(ones, csr_array((2, 3)), 1),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()

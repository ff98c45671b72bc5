import numpy as np
import pytest
from scipy.sparse import csr_array

from fastrev._kernels.common.topk import PackedItems, SeenItems, sorted_lists, top_k

NOTHING = np.zeros(0, np.int32)


@pytest.mark.parametrize(
    ("n_users", "n_items", "n_factors", "n"),
    [(1, 1, 1, 3), (2, 700, 3, 9), (13, 37, 5, 4), (7, 2100, 41, 300)],
)
def test_the_chosen_items_equal_a_stable_sort(instruction_set, n_users, n_items, n_factors, n):
    rng = np.random.default_rng(0)
    # Small integers make the products exact, and many of them equal.
    users = rng.integers(-2, 3, (n_users, n_factors)).astype(np.float32)
    items = rng.integers(-2, 3, (n_items, n_factors)).astype(np.float32)
    scores = users @ items.T
    seen = rng.random((n_users, n_items)) < 0.3

    rows = np.arange(n_users, dtype=np.int32)
    packed = PackedItems(items, np.arange(n_items))
    from_vectors, _ = packed.top_k(users, rows, n, SeenItems(csr_array(seen)), NOTHING)
    from_scores = top_k(scores, csr_array(seen), n)
    for lists in from_vectors, from_scores:
        for chosen, user_scores, user_seen in zip(lists, scores, seen, strict=True):
            ranking = np.argsort(-user_scores, kind="stable")
            unseen_ranking = ranking[~user_seen[ranking]]
            assert sorted(chosen[chosen >= 0]) == sorted(unseen_ranking[:n])


VECTORS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uneven lengths": lambda rng, shape: (
        rng.normal(size=shape) * rng.lognormal(0, 3, (shape[0], 1))
    ),
    "nearly equal": lambda rng, shape: 3 + rng.normal(0, 1e-5, shape),
    "along one line": lambda rng, shape: np.ones(shape) * rng.normal(size=(shape[0], 1)),
    "tiny": lambda rng, shape: rng.normal(0, 1e-15, shape),
    "zero": lambda rng, shape: np.zeros(shape),
}


@pytest.mark.parametrize("kind", VECTORS)
@pytest.mark.parametrize("n_factors", [1, 7, 40, 1023, 1030])
def test_one_user_alone_gets_the_list_from_a_batch(instruction_set, kind, n_factors):
    """One user goes through the coarse copy, and a batch scores every item exactly."""
    rng = np.random.default_rng(0)
    users = VECTORS[kind](rng, (12, n_factors)).astype(np.float32)
    items = VECTORS[kind](rng, (500, n_factors + 1)).astype(np.float32)
    packed = PackedItems(items[:, 1:], rng.permutation(500)[:450], biases=items[:, 0])
    seen = SeenItems(csr_array(rng.random((12, 500)) < 0.2))
    excluded = np.arange(0, 500, 7, dtype=np.int32)

    def lists(rows):
        chosen = packed.top_k(users, np.array(rows, np.int32), 10, seen, excluded)
        return sorted_lists(*chosen, np.arange(500, dtype=np.int32), 10)

    batch_items, batch_scores = lists(range(-1, 12))
    assert not np.isin(batch_items, excluded).any()
    for row in range(-1, 12):
        [alone_items], [alone_scores] = lists([row])
        np.testing.assert_array_equal(alone_items, batch_items[row + 1])
        np.testing.assert_array_equal(alone_scores, batch_scores[row + 1])


def test_lists_are_sorted_by_score_and_then_by_rank():
    items = np.array([[0, -1, 5, 1, 2]], np.int32)
    scores = np.array([[1, 9, 1, 1, 2.0]])
    [ordered], [values] = sorted_lists(items, scores, np.array([2, 0, 1], np.int32), 6)
    assert ordered.tolist() == [2, 1, 0, 5, -1, -1]
    np.testing.assert_array_equal(values, [2, 1, 1, 1, np.nan, np.nan])


def test_bad_input_is_refused():
    ones = np.ones((2, 3), np.float32)
    first = np.zeros(1, np.int32)
    one_user = SeenItems(csr_array((1, 2)))
    for call in (
        lambda: top_k(ones, csr_array((2, 2)), 1),
        lambda: PackedItems(ones.T, [0]).top_k(ones, first, 1, None, NOTHING),
        lambda: PackedItems(ones, [2]),
        lambda: PackedItems(ones, [0]).top_k(ones, first + 2, 1, None, NOTHING),
        lambda: PackedItems(ones, [0]).top_k(ones, first + 1, 1, one_user, NOTHING),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastrev._kernels.common.arrays import LANES
from fastrev._kernels.common.codes import first_seen, recoded
from fastrev._kernels.common.pairs import count_ids, find_pairs, residual_sums
from fastrev._kernels.models import posterior

PAIRS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=150)


def columns(pairs):
    return tuple(np.array(pairs, np.int32).reshape(-1, 2).T.copy())


@given(PAIRS, PAIRS)
def test_pairs_are_found_at_their_last_positions(among, sought):
    last = {pair: position for position, pair in enumerate(among)}
    found = find_pairs(columns(among), columns(sought))
    assert found.tolist() == [last.get(pair, -1) for pair in sought]


@given(PAIRS)
def test_sums_by_id_equal_numpys(pairs):
    ids, others = columns(pairs)
    targets = np.arange(len(ids), dtype=float)
    biases = np.arange(13.0) ** 2
    np.testing.assert_array_equal(count_ids(ids, 14), np.bincount(ids, minlength=14))
    expected = np.bincount(ids, targets - biases[others], minlength=14)
    np.testing.assert_array_equal(residual_sums(ids, others, targets, biases, 14), expected)


def step_problem(width):
    rng = np.random.default_rng(0)

    def table(n_rows):
        rows = np.zeros((n_rows, width + LANES), np.float32)
        rows[:, : width + 1] = rng.normal(0, width**-0.5, (n_rows, width + 1))
        return rows

    arguments = {
        "ids": np.array([4, 0, 2], np.int32),
        "anchors": table(3),
        "terms": np.array([[2, 3, 0, 0.5], [1, np.inf, 7, 0], [5, 1, 2, 1]], np.float32),
        "pulls": table(3),
        "usual_other": table(1)[0, :width].copy(),
        "starts": np.array([0, 0, 3, 60]),
        "other_ids": rng.integers(30, size=60, dtype=np.int32),
        "targets": rng.normal(size=60).astype(np.float32),
    }
    return table(5), table(30), arguments


@pytest.mark.parametrize("width", [8, 24, 40])
def test_a_step_solves_its_normal_equations(instruction_set, team, width):
    rows, others, given = step_problem(width)
    before = rows.copy()
    posterior.step(rows, others, **given, team=team)
    np.testing.assert_array_equal(rows[[1, 3]], before[[1, 3]])

    usual = np.r_[given["usual_other"], 0]
    for n, row in enumerate(given["ids"]):
        precision, bias_precision, n_earlier, shrinkage = given["terms"][n].astype(float)
        own = slice(*given["starts"][n : n + 2])
        partners = others[given["other_ids"][own]]
        x = np.c_[partners[:, :width], np.ones(len(partners))]
        anchor = given["anchors"][n, : width + 1]
        errors = given["targets"][own] - partners[:, width] - x @ anchor
        descent = x.T @ errors + given["pulls"][n, : width + 1]
        descent[:width] -= shrinkage * anchor[:width]
        hessian = x.T @ x + n_earlier * np.outer(usual, usual)
        hessian += np.diag([precision] * width + [min(bias_precision, 1e12)])
        step = np.linalg.solve(hessian, descent)
        found = rows[row, : width + 1] - anchor
        assert np.linalg.norm(found - step) < 0.1 * np.linalg.norm(step)
    assert rows[0, width] == given["anchors"][1, width]


def test_bad_input_is_refused(team):
    rows, others, given = step_problem(8)
    ids = np.array([0, 3], np.int32)
    for call in (
        lambda: count_ids(ids, 3),
        lambda: residual_sums(ids, ids, np.zeros(2), np.zeros(3), 4),
        lambda: find_pairs((ids, ids[:1]), (ids, ids)),
        lambda: posterior.step(rows[:4], others, **given, team=team),
        lambda: posterior.step(rows, others[:5], **given, team=team),
        lambda: posterior.step(rows, others, **given | {"starts": given["starts"] + 1}, team=team),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()


def test_codes_are_renumbered_and_those_out_of_range_are_refused():
    codes = np.int32([2, 0, 2, 3])
    assert first_seen(codes, 4).tolist() == [2, 0, 3]
    assert recoded(codes, np.int32([7, 8, -1, 5])).tolist() == [-1, 7, -1, 5]
    for bad_codes in codes + 1, codes - 1:
        with pytest.raises(ValueError, match="refused"):
            first_seen(bad_codes, 4)
        with pytest.raises(ValueError, match="refused"):
            recoded(bad_codes, codes)

"""The kernels' small matrix product beside NumPy's."""

import itertools

import numpy as np
import pytest

from fastrev._kernels.common.matrices import affine


def test_every_shape_of_tile_gives_numpys_product_whatever_rows_are_beside_it(instruction_set):
    rng = np.random.default_rng(0)
    for n_rows, n_inner, vectors in itertools.product(range(12), (0, 13), range(1, 10)):
        left = rng.standard_normal((n_inner, n_rows), np.float32).T
        right = rng.standard_normal((n_inner, 8 * vectors), np.float32)
        bias = rng.standard_normal(8 * vectors, np.float32)
        found = affine(left, right, bias, False)
        np.testing.assert_allclose(found, left @ right + bias, atol=1e-5)
        np.testing.assert_array_equal(affine(left[1:].copy(), right, bias, True), found[1:].clip(0))


@pytest.mark.parametrize(("n_inner", "width", "n_biases"), [(3, 8, 8), (2, 7, 7), (2, 8, 16)])
def test_shapes_that_do_not_fit_are_refused(n_inner, width, n_biases):
    arrays = [np.ones(shape, np.float32) for shape in ((1, 2), (n_inner, width), n_biases)]
    with pytest.raises(ValueError, match="refused"):
        affine(*arrays, False)

"""Products with tridiagonal matrices. docs/contributing.md walks through this file."""

import numpy as np
import pytest
from millrace_testing import Code, raises, run_op
from numpy.testing import assert_allclose


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("m", [0, 1, 2, 37])
def test_agrees_with_the_dense_product(m, dtype):
    random = np.random.default_rng(m)
    above, middle, below = random.uniform(-1, 1, (3, 2, 1, m)).astype(dtype)
    rhs = random.uniform(-1, 1, (2, m, 5)).astype(dtype)
    dense = above.swapaxes(1, 2) * np.eye(m, k=1) + middle * np.eye(m) + below.swapaxes(1, 2) * np.eye(m, k=-1)
    above[..., -1:] = below[..., :1] = np.nan  # These lie outside the matrix.
    assert_allclose(run_op("TridiagonalMatMul", above, middle, below, rhs), dense @ rhs, atol=1e-6)


def test_refuses_a_diagonal_of_the_wrong_length():
    row = np.ones((1, 3))
    with raises(Code.INVALID_ARGUMENT, "subdiag must have shape [1,3]"):
        run_op("TridiagonalMatMul", row, row, row[:, :2], np.ones((3, 2)))

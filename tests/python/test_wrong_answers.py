"""Where TensorFlow's answer is wrong; see tests/conformance/wrong_answers.txt."""

import numpy as np
import pytest
from millrace_testing import run_op
from numpy.testing import assert_array_equal

HUGE = np.complex64([complex(np.inf, 5000)])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_rounding_leaves_an_integer_as_it_is(dtype):
    values = np.arange(-8, 8, dtype=dtype)
    assert_array_equal(run_op("Round", values), values)


def test_dividing_by_a_complex_infinity_gives_zero():
    assert run_op("Div", np.complex64([1j]), HUGE) == 0
    assert run_op("Reciprocal", HUGE) == 0


def test_log1p_of_a_complex_infinity_is_infinite():
    assert run_op("Log1p", HUGE) == np.inf

"""Elementwise ops against NumPy."""

import math

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, bfloat16, from_bfloat16, raises, run_op
from numpy.testing import assert_allclose, assert_array_equal

X = np.array([[-7.5, -2.5, -0.25, 0], [0.5, 1.5, 3, 20]], np.float32)
Y = np.array([2, -3, 0.5, -1.25], np.float32)

UNARY = {
    "Round": np.rint,
    "Square": np.square,
    "Relu6": lambda x: np.clip(x, 0, 6),
    "LeakyRelu": lambda x: np.where(x > 0, x, 0.2 * x),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Selu": lambda x: 1.050700987355 * np.where(x < 0, 1.673263242354 * np.expm1(x), x),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Tanh": np.tanh,
}
BINARY = {
    "FloorDiv": np.floor_divide,
    "FloorMod": np.mod,
    "TruncateMod": np.fmod,
    "TruncateDiv": lambda x, y: np.trunc(x / y),
    "SquaredDifference": lambda x, y: (x - y) ** 2,
    "Maximum": np.maximum,
    "GreaterEqual": np.greater_equal,
    "NotEqual": np.not_equal,
}


@pytest.mark.parametrize("op", UNARY)
def test_unary(op):
    assert_allclose(run_op(op, X), UNARY[op](X.astype(float)), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64])
@pytest.mark.parametrize("op", BINARY)
def test_binary_ops_broadcast(op, dtype):
    x, y = (4 * X).astype(dtype), (4 * Y).astype(dtype)
    assert_array_equal(run_op(op, x, y), BINARY[op](x, y))


@pytest.mark.parametrize("op", ["Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign", "Sigmoid", "Tanh"])
def test_gradient_ops_give_the_slope(op):
    x, step = X.astype(float) + 0.1, 1e-6
    slope, dy = (run_op(op, x + step) - run_op(op, x - step)) / (2 * step), np.full_like(x, 3)
    seen = run_op(op, x) if op in ("Elu", "Selu", "Sigmoid", "Tanh") else x
    arguments = (seen, dy) if op in ("Sigmoid", "Tanh") else (dy, seen)
    assert_allclose(run_op(f"{op}Grad", *arguments), 3 * slope, atol=1e-6)


@pytest.mark.parametrize("op", ["Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv"])
def test_integer_division_by_zero_fails(op):
    with raises(Code.INVALID_ARGUMENT, "Integer division by zero"):
        run_op(op, [1, 2], [3, 0])
    assert run_op(op, np.zeros(0, np.int32), 0).size == 0


def test_integers_have_no_negative_powers():
    assert_array_equal(run_op("Pow", [2, -3], [10, 3]), [1024, -27])
    with raises(Code.INVALID_ARGUMENT, "negative integer powers"):
        run_op("Pow", [2, 3], [1, -1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [-2, -1.5, -0.5, 0.5, 1.5])
def test_constant_exponents_keep_the_edges_of_pow(dtype, exponent):
    x = dtype([0, -0.0, np.inf, -np.inf, np.nan, -3, 0.3, 7, 1e18, 1e-18, 3e-26 if exponent == -1.5 else 1])
    graph = Graph()
    base = graph.placeholder(dtype)
    got = Session(graph).run(graph.op("Pow", base, dtype(exponent)), {base: x})
    with np.errstate(all="ignore"):
        expected = np.power(x, np.full_like(x, exponent))
    assert_allclose(got, expected, rtol=2 * np.finfo(dtype).eps)
    assert not np.signbit(got[:4]).any()


def test_guarded_ops_give_zero_for_zero():
    bad, zero = np.float32([np.inf, np.nan, 0]), np.float32(0)
    for op, x, y in [("DivNoNan", bad, zero), ("MulNoNan", bad, zero), ("Xdivy", zero, bad), ("Xlogy", zero, bad)]:
        assert_array_equal(run_op(op, x, y), [0, 0, 0])


def test_rounding_leaves_integers_as_they_are():
    assert_array_equal(run_op("Round", [5, -3]), [5, -3])


def test_complex_numbers_are_clipped_part_by_part():
    z = np.complex64([5 - 1j, -2 + 9j])
    assert_array_equal(run_op("ClipByValue", z, np.complex64(0), np.complex64(3 + 4j)), [3, 4j])
    assert_array_equal(run_op("TanhGrad", z, z), z * (1 - z * z))


def test_next_after():
    x, y = np.meshgrid(*[np.float32([-np.inf, -1, -0.0, 0, 1e-45, 1, np.inf])] * 2)
    with np.errstate(all="ignore"):
        assert_array_equal(run_op("NextAfter", x, y), np.nextafter(x, y))


def test_shift_counts_are_clamped():
    assert_array_equal(run_op("LeftShift", np.uint8([1, 1]), np.uint8([3, 200])), [8, 128])
    assert_array_equal(run_op("RightShift", np.int8([-128, -128, 4]), np.int8([3, 99, -1])), [-16, -1, 4])


def test_cast_rounds_unless_told_to_truncate():
    x = np.float32(1 + 0.75 / 128)
    assert from_bfloat16(run_op("Cast", x, DstT=bfloat16)) == 1 + 1 / 128
    assert from_bfloat16(run_op("Cast", x, DstT=bfloat16, Truncate=True)) == 1
    with raises(Code.UNIMPLEMENTED):
        run_op("Cast", "1", DstT=np.float32)


def test_select_takes_whole_rows_and_select_v2_broadcasts():
    a, b = np.int32([[1, 2], [3, 4]]), np.zeros((2, 2), np.int32)
    assert_array_equal(run_op("Select", [True, False], a, b), [[1, 2], [0, 0]])
    assert_array_equal(run_op("SelectV2", [True, False], a, b), [[1, 0], [3, 0]])


def test_equal_may_answer_for_shapes_that_do_not_fit():
    assert not run_op("Equal", [1, 2], [1, 2, 3], incompatible_shape_error=False)
    with raises(Code.INVALID_ARGUMENT, "Incompatible shapes"):
        run_op("Equal", [1, 2], [1, 2, 3])


def test_add_joins_strings():
    assert run_op("Add", [["a"], ["b"]], ["x", "y" * 30]).tolist() == [
        [b"ax", b"a" + b"y" * 30],
        [b"bx", b"b" + b"y" * 30],
    ]


def test_ndtri_inverts_the_normal_distribution_far_into_its_tail():
    x = np.array([-30, -8, -1, -0.01, 0, 0.3, 2])
    assert_allclose(run_op("Ndtri", np.array([math.erfc(-v / math.sqrt(2)) / 2 for v in x])), x, rtol=1e-12)
    assert_array_equal(run_op("Erfinv", [-1.0, 0.0, 1.0, 1.5]), [-np.inf, 0, np.inf, np.nan])


def test_special_functions_at_known_points():
    x, one = np.array([0.01, 0.7, 5, 40]), np.float64(1)
    assert_allclose(run_op("Igamma", one, x), -np.expm1(-x), rtol=1e-13)
    assert_allclose(run_op("Igammac", one / 2, x), [math.erfc(math.sqrt(v)) for v in x], rtol=1e-12)
    assert_allclose(run_op("Betainc", 3 * one, one, x / 50), (x / 50) ** 3, rtol=1e-12)
    assert_allclose(run_op("BesselI0", x), np.i0(x), rtol=1e-13)
    assert_allclose(run_op("Digamma", one), -np.euler_gamma, rtol=1e-14)
    assert_allclose(run_op("Polygamma", one, one), np.pi**2 / 6, rtol=1e-14)
    wronskian = run_op("BesselI0e", x) * run_op("BesselK1e", x) + run_op("BesselI1e", x) * run_op("BesselK0e", x)
    assert_allclose(wronskian, 1 / x, rtol=1e-13)

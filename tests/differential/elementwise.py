"""Elementwise maths, logic, casts, special functions and quantization."""

import numpy as np
from cases import COMPLEXES, FLOATS, INTEGERS, NUMBERS, REALS, WIDE_FLOATS, call, convert, generator, steps
from millrace_testing import Session, bfloat16

OF_COMPLEX = "Neg Sign Square Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh Sigmoid"
OF_FLOATS = f"""{OF_COMPLEX} Abs Floor Ceil Round Rint Asin Acos Atan Asinh Acosh Atanh Erf Erfc Lgamma IsFinite IsInf
    IsNan Elu Selu Softplus Softsign"""
COMPARISONS = "Equal NotEqual Less LessEqual Greater GreaterEqual"
ARITHMETIC = "Add AddV2 Sub Mul SquaredDifference"
DIVISIONS = "Div RealDiv TruncateDiv FloorDiv FloorMod Mod TruncateMod"
GUARDED = "DivNoNan MulNoNan Xdivy Xlogy Xlog1py"


def one_of(r, *lists):
    return r.pick(*" ".join(lists).split())


def broadcasting_shapes(r, count=2):
    """Seldom, shapes that do not fit."""
    dims = r.shape()
    shapes = [[r.pick(size, size, 1) for size in dims[r.pick(0, 0, 1, 4) :]] for _ in range(count)]
    return [*shapes[1:], r.shape()] if r.flip(0.05) else shapes


@generator
def unary(r):
    return call(one_of(r, OF_FLOATS), r.sprinkled(r.array(r.shape(), r.pick(*FLOATS), *r.pick((-4, 4), (-1, 1)))))


@generator
def unary_of_other_types(r):
    if r.flip():
        return call(
            one_of(r, OF_COMPLEX, "Conj Asin Acos Atan Asinh Acosh Atanh"), r.array(r.shape(), r.pick(*COMPLEXES))
        )
    op = one_of(r, "Abs Neg Sign Square Invert PopulationCount Relu Relu6")
    return call(op, r.array(r.shape(), r.pick(*INTEGERS), -200, 200))


@generator
def complex_parts(r):
    part, whole = r.pick((np.float32, np.complex64), (np.float64, np.complex128))
    if r.flip(0.2):
        return call("Complex", *(r.array(shape, part) for shape in broadcasting_shapes(r)), Tout=whole)
    return call(one_of(r, "Real Imag Angle ComplexAbs"), r.array(r.shape(), whole), Tout=part)


@generator
def binary_floats(r):
    op, dtype = one_of(r, COMPARISONS, ARITHMETIC, DIVISIONS, GUARDED, "Maximum Minimum Pow Atan2"), r.pick(*FLOATS)
    return call(op, *(r.sprinkled(r.array(shape, dtype)) for shape in broadcasting_shapes(r)))


@generator
def binary_integers(r):
    bitwise = "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift"
    op, dtype = one_of(r, COMPARISONS, ARITHMETIC, DIVISIONS, bitwise, "Maximum Minimum Pow"), r.pick(*INTEGERS)
    left, right = broadcasting_shapes(r)
    y = r.array(right, dtype, r.pick(-70, 1), 70)
    return call(op, r.array(left, dtype, -100, 100), y + (y == 0) if r.flip(0.8) else y)


@generator
def binary_complex(r):
    op, dtype = one_of(r, ARITHMETIC, GUARDED, "Equal NotEqual RealDiv Pow"), r.pick(*COMPLEXES)
    return call(op, *(r.array(shape, dtype) for shape in broadcasting_shapes(r)))


@generator
def equality_and_logic(r):
    shapes = r.pick(broadcasting_shapes(r), [r.shape(), r.shape()])
    if r.flip(0.3):
        return call(one_of(r, "LogicalAnd LogicalOr"), *(r.array(shape, bool) for shape in shapes))
    dtype = r.pick(bytes, bool, np.int32)
    operands = (r.array(shape, dtype) for shape in shapes)
    return call(one_of(r, "Equal NotEqual"), *operands, incompatible_shape_error=r.flip())


@generator
def neighbours(r):
    dtype = r.pick(*WIDE_FLOATS)
    x, y = (r.sprinkled(r.array(shape, dtype)) for shape in broadcasting_shapes(r))

    def run(g):
        bits = np.int32 if dtype == np.float32 else np.int64
        result = Session(g).run(g.op("NextAfter", x, y))
        return np.where(np.isnan(result), 0, result.view(bits))

    return steps("NextAfter", run)


@generator
def activations(r):
    x = r.array(r.shape(), r.pick(*FLOATS), -30, 30)
    op = one_of(r, "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh")
    return call(op, x, **({"alpha": r.uniform(-1, 2)} if op == "LeakyRelu" else {}))


@generator
def gradients(r):
    op = one_of(r, "Reciprocal Inv Sqrt Rsqrt Sigmoid Tanh Relu Relu6 LeakyRelu Elu Selu Softplus Softsign")
    shape, dtype = r.shape(), r.pick(*FLOATS, *(COMPLEXES if op in OF_COMPLEX else []))
    return call(f"{op}Grad", r.array(shape, dtype), r.array(shape, dtype, -8, 8))


@generator
def casts(r):
    source, target = r.pick(*NUMBERS, bool), r.pick(*NUMBERS, bool)
    x = r.array(r.shape(), source, 0 if np.dtype(target).kind == "u" else -100, 100)
    # The reference ignores Truncate for this one pair, and rounds.
    truncate = r.flip() and not (source is np.float64 and target is bfloat16)

    def run(g):
        result = Session(g).run(g.op("Cast", x, DstT=target, Truncate=truncate))
        return result.ravel().view(np.uint8)

    return steps(f"Cast({x.dtype}, {np.dtype(target)}, Truncate={truncate})", run)


@generator
def selection(r):
    dtype = r.pick(*NUMBERS, bool, bytes)
    if r.flip():
        condition, *choices = broadcasting_shapes(r, 3)
        return call("SelectV2", r.array(condition, bool), *(r.array(shape, dtype) for shape in choices))
    shape = r.shape()
    return call("Select", r.array(shape[: r.pick(0, 1, 2, 9)], bool), r.array(shape, dtype), r.array(shape, dtype))


@generator
def of_several(r):
    shape, dtype = r.shape(), r.pick(*REALS)
    clipped = r.pick(dtype, np.complex64)
    return r.pick(
        call("AddN", [r.array(shape, dtype) for _ in range(r.randint(1, 12))]),
        call("ClipByValue", *(r.array(dims, clipped) for dims in (shape, r.pick([], shape), r.pick([], shape)))),
        call("Cross", r.array([*shape[:2], 3], dtype), r.array([*shape[:2], 3], dtype)),
        call("ApproximateEqual", r.array(shape), r.array(shape), tolerance=2.0),
    )


@generator(recorded=40)
def special_functions(r):
    dtype, reach = r.pick(*WIDE_FLOATS), r.pick(1, 8, 60)
    a, b, x = (r.array([6], dtype, 0.01, reach) for _ in range(3))
    signed = r.array([6], dtype, -reach, reach)
    return r.pick(
        call(one_of(r, "Digamma BesselI0 BesselI1 BesselI0e BesselI1e BesselJ0 BesselJ1"), signed),
        call(one_of(r, "BesselK0 BesselK1 BesselK0e BesselK1e BesselY0 BesselY1"), x),
        call(one_of(r, "Igamma Igammac IgammaGradA RandomGammaGrad"), a[:2, None], x[:3]),
        call("Betainc", a, r.pick(b, b[0]), r.array([6], dtype, 0, 1)),
        call("Zeta", 1 + a / 8, x),
        call("Polygamma", convert(r.randint(0, 6, 6), dtype), x),
        call(one_of(r, "Erfinv Ndtri"), r.array([6], dtype, r.pick(0, -1.2), 1) ** r.pick(1, 9)),
    )


@generator
def special_functions_at_their_edges(r):
    edges = np.array([np.nan, -2, -0.5, 0, 0.5, 1, 2], r.pick(*WIDE_FLOATS))
    op = one_of(r, "Digamma BesselI0e BesselI1e Erfinv Ndtri Igamma Igammac Zeta Polygamma")
    return call(op, *(r.choice(edges, 1) for _ in range(2 if op[0] in "IZP" else 1)))


def ranges(r, shape):
    low = r.array(shape, np.float32, -5, 1)
    return low, low + r.array(shape, np.float32, 0.1, 8)


@generator(recorded=12)
def fake_quantization(r):
    x, form = r.array(r.shape((1, 3), most=3, least=1)), r.pick("Args", "Vars", "VarsPerChannel")
    bounds = ranges(r, x.shape[-1:] if form == "VarsPerChannel" else [])
    attrs = {"num_bits": r.randint(2, 12), "narrow_range": r.flip()}
    if form == "Args":
        attrs, bounds = attrs | {"min": float(bounds[0]), "max": float(bounds[1])}, ()
    if r.flip():
        return call(f"FakeQuantWithMinMax{form}", x, *bounds, **attrs)
    return call(f"FakeQuantWithMinMax{form}Gradient", r.array(x.shape), x, *bounds, **attrs)


@generator(recorded=8)
def quantize_and_dequantize(r):
    x = r.array(r.shape((1, 3), most=3, least=1))
    axis, bits = r.randint(-1, x.ndim), r.randint(2, 10)
    bounds = ranges(r, [] if axis < 0 else [x.shape[axis]])
    attrs = {"signed_input": r.flip(), "range_given": r.flip(), "narrow_range": r.flip(), "axis": axis}
    rounding = {"num_bits": bits, "round_mode": r.pick("HALF_UP", "HALF_TO_EVEN")}
    # Against its documentation, the reference takes a range for each channel only in V3.
    like_v2 = attrs | rounding | {"range_given": attrs["range_given"] and axis < 0}
    return r.pick(
        call(r.pick("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"), x, *bounds, **like_v2),
        call("QuantizeAndDequantizeV3", x, *bounds, np.int32(bits), **attrs),
        call("QuantizeAndDequantizeV4Grad", r.array(x.shape), x, *bounds, axis=axis),
    )


@generator(recorded=8)
def quantize_then_dequantize(r):
    x, mode = r.array(r.shape((1, 3), most=3, least=1)), r.pick("MIN_COMBINED", "MIN_FIRST", "SCALED")
    axis = -1 if mode == "MIN_FIRST" else r.randint(-1, x.ndim)
    bounds = ranges(r, [] if axis < 0 else [x.shape[axis]])
    quantized, storage = r.pick((11, np.int8), (12, np.uint8), (15, np.int16), (16, np.uint16))
    attrs = {"mode": mode, "axis": axis, "narrow_range": r.flip()}

    def run(g):
        levels, low, high = g.op("QuantizeV2", x, *bounds, T=quantized, **attrs)
        stored = g.op("Cast", g.op("Bitcast", levels, type=storage), DstT=np.float32)
        results = Session(g).run([stored, low, high, g.op("Dequantize", levels, low, high, **attrs)])
        # For a single channel, the reference gives scalar bounds where it inferred vectors.
        return [*map(np.ravel, results)]

    return steps(f"QuantizeV2({np.dtype(storage)}, {attrs})", run).within(5e-4)

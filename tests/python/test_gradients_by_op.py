"""The first and second derivatives of every differentiable op, against finite differences."""

import dataclasses
import re
import subprocess
from collections.abc import Callable

import numpy as np
import pytest
from millrace_testing import RESOURCE, Graph, Session, dtype_number, read_buffer
from millrace_testing.library import LIBRARY
from wire_format import Message

RANDOM = np.random.default_rng(0)
INEXACT = {dtype_number(dtype) for dtype in ("f2", "f4", "f8", "c8", "c16")}


def d(*shape, low=-1.0, high=1.0):
    """Doubles that are evenly spread and shuffled, so that none lies near another or near zero."""
    size = int(np.prod(shape))
    return np.asarray(low + (high - low) * (RANDOM.permutation(size).reshape(shape) + 0.3) / size)


def p(*shape):
    return d(*shape, low=0.2, high=0.9)


def s(*shape, **limits):
    return d(*shape, **limits).astype("f4")


def z(*shape):
    return np.asarray(d(*shape) + 1j * d(*shape))


def i64(values):
    return np.array(values, "i8")


class Fixed:
    """A floating input that is not differentiated."""

    def __init__(self, values, dtype="f4"):
        self.array = np.array(values, dtype)


@dataclasses.dataclass
class Case:
    op: str
    inputs: tuple
    attrs: dict
    # Builds the outputs from the graph and the inputs, where that takes more than the op itself.
    via: Callable | None
    # What the gradient is that of, where the op itself is a staircase.
    smooth: Callable | None
    orders: int


def case(ops, *inputs, via=None, smooth=None, orders=2, **attrs):
    return [Case(op, inputs, attrs, via, smooth, orders) for op in ops.split()]


def both(ops, *shapes, **more):
    """On real and on complex numbers."""
    return [each for make in (d, z) for each in case(ops, *(make(*shape) for shape in shapes), **more)]


def as_list(g, x):
    return g.op("TensorListFromTensor", x, -1)


def stacked(g, items, dtype="f8"):
    return g.op("TensorListStack", items, -1, element_dtype=dtype)


def set_items(g, x, item):
    reserved = g.op("TensorListReserve", [2], 3, element_dtype="f8")
    return [stacked(g, g.op("TensorListSetItem", items, 1, item)) for items in (as_list(g, x), reserved)]


def push_and_pop(g, x, item):
    rest, last = g.op("TensorListPopBack", as_list(g, x), -1, element_dtype="f8")
    return [stacked(g, g.op("TensorListPushBack", rest, item)), last]


def cholesky(g, x):
    return g.op("Cholesky", g.op("BatchMatMulV2", x, x, adj_y=True))


def cross_entropy(g, logits, weights):
    return g.op("SoftmaxCrossEntropyWithLogits", logits, g.op("Softmax", weights))[0]


def outputs(op, *positions, **attrs):
    """Only some outputs of the op."""
    return lambda g, *inputs: [*map(g.op(op, *inputs, **attrs).__getitem__, positions)]


def regular(*batch, make=d):
    return make(*batch, 3, 3) + 3 * np.eye(3)


IMAGE, VOLUME, SPARSE = (2, 5, 4, 2), (1, 3, 4, 3, 2), i64([[0, 1], [1, 0], [1, 2]])
STRIDED, STRIDED_3D = dict(strides=[1, 2, 1, 1], padding="SAME"), dict(strides=[1, 1, 2, 1, 1], padding="VALID")
EVEN = dict(strides=[1, 2, 2, 1], padding="SAME")
POOL, POOL_3D = dict(ksize=[1, 3, 2, 1], **EVEN), dict(ksize=[1, 2, 2, 2, 1], **STRIDED_3D)
POOLED, POOLED_3D, ARGMAX = (2, 3, 2, 2), (1, 2, 2, 2, 2), i64(RANDOM.integers(0, 40, (2, 3, 2, 2)))
PADDED = dict(strides=[1, 1, 2, 1], padding="EXPLICIT", explicit_paddings=[0, 0, 0, 0, 1, 0, 0, 1], data_format="NCHW")
DILATED = dict(rates=[1, 1, 2, 1], **STRIDED)
CELL = s(2, 2), s(2, 2), s(5, 8), s(2), s(2), s(2), s(8)
GRU = s(2, 3), s(2, 2), s(5, 4), s(5, 2), s(4), s(2)
BOXES = np.float32([[0.1, 0.15, 0.8, 0.9], [0.6, 0.2, -0.3, 0.55]])
COLOURS = np.float32([[[0.9, 0.5, 0.2], [0.3, 0.8, 0.55]], [[0.15, 0.4, 0.7], [0.6, 0.1, 0.35]]])
LEVELS = np.float32([[-3, -0.5], [0.25, 4]])
SLICING = [1, -1], [3, 0], [1, -2]

ELEMENTWISE = [
    both("Neg Square Reciprocal Inv Exp Expm1 Sin Cos Tan Sinh Cosh Tanh Sigmoid Asin Acos Atan Asinh Atanh", (2, 3)),
    both("Sign Log1p", (5,)),
    case("Sqrt Rsqrt Log Lgamma Digamma Ndtri", p(5)),
    case("Sqrt Rsqrt Log Acosh Conj", z(5)),
    case("Real Imag Angle ComplexAbs", z(5), Tout="f8"),
    case("Acosh", p(5) + 1),
    case("Abs Erf Erfc Erfinv Relu LeakyRelu Elu Selu Softplus Softsign L2Loss", d(2, 3)),
    case("BesselI0 BesselI0e BesselI1 BesselI1e", 12 * d(9)),
    case("BesselI0 BesselI1", np.zeros(1)),
    case("Relu6", 9 * d(8)),
    case("Erfinv Softplus", np.zeros(1)),
    both("Add AddV2 Sub Mul Div RealDiv DivNoNan MulNoNan Xdivy Xlog1py SquaredDifference", (2, 1, 3), (4, 1)),
    case("Maximum Minimum Atan2 Mod TruncateMod FloorMod", np.pi * d(2, 3), d(3)),
    case("Pow Xlogy", p(2, 3), p(3)),
    case("Pow Xlogy", z(2, 3), z(3)),
    case("Pow", d(4), Fixed(3, "f8")),
    case("Xdivy Xlogy", Fixed([0, 2], "f8"), np.array([0.0, 0.5])),
    case("Complex", d(2, 3), d(3), Tout="c16"),
    case("NextAfter", d(3), Fixed([2, 2, 2], "f8")),
    case("Polygamma Zeta", Fixed(2, "f8"), p(4)),
    case("Igamma Igammac", 3 * p(2, 1), 2 * p(3), orders=1),
    case("AddN", [d(3), d(3), d(3)]),
    case("AccumulateNV2", [d(3), d(3)], shape=[3]),
    case("ClipByValue", d(8), np.array(-0.5), d(8) + 0.6),
    case("ClipByValue", z(8), np.array(-0.5 - 0.5j), np.array(0.5 + 0.5j)),
    case("Cast _HostCast", d(3), DstT="c16"),
    case("Cast", z(3), DstT="f8"),
    case("Cast", s(3), DstT="f8"),
    case("Select", [True, False], d(2, 3), d(2, 3)),
    case("SelectV2", [True, False, True], d(2, 1), d()),
    case("Cross", d(2, 3), d(2, 3)),
    case("TridiagonalMatMul", d(1, 3), d(1, 3), d(1, 3), d(3, 2)),
    both("ReciprocalGrad InvGrad SqrtGrad RsqrtGrad TanhGrad SigmoidGrad", (4,), (4,)),
    case("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad", d(4), d(4)),
]

REDUCTIONS = [
    case("Sum Mean Prod Max Min EuclideanNorm", d(2, 3, 4), [0, -1]),
    case("Sum Mean Prod Max Min", d(2, 3), 1, keep_dims=True),
    case("Sum Mean Prod EuclideanNorm Cumsum Cumprod", z(2, 3), 1),
    case("Prod Cumprod", np.array([[2.0, 0, 3], [0, 0, 5]]), 1),
    case("Cumsum Cumprod CumulativeLogsumexp", d(2, 5), -1),
    case("Cumsum Cumprod", d(5, 2), 0, exclusive=True, reverse=True),
    case("CumulativeLogsumexp", np.ones(4), 0, orders=1),
    case("SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin", d(4, 2), [0, 0, 2, 2]),
    case("SegmentSumV2 SegmentProdV2 SegmentMaxV2 SegmentMinV2", d(4, 2), [0, 0, 1, 1], 2),
    case("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin", d(4, 2), [1, -1, 0, 1], 2),
    case("UnsortedSegmentProd", np.array([2.0, 0, 3, 0, 0]), [0, 0, 0, 1, 1], 2, orders=1),
    *(
        case(f"SparseSegment{kind}", d(4, 2), [3, 0, 3], [0, 0, 1])
        + case(f"SparseSegment{kind}WithNumSegments", d(4, 2), [3, 0, 3], [0, 0, 2], 4)
        + case(f"SparseSegment{kind}Grad SparseSegment{kind}GradV2", d(2, 2), [3, 0, 3], [0, 0, 1], 4)
        for kind in ("Sum", "Mean", "SqrtN")
    ),
    case("Bincount DenseBincount", [1, 0, 1, 5], 3, d(4)),
    case("TopK", d(2, 4), k=2),
    case("TopKV2 NthElement", d(2, 4), 2),
    case("Softmax LogSoftmax", d(2, 2, 3)),
    case("SoftmaxCrossEntropyWithLogits", d(2, 3), d(1, 3), via=cross_entropy),
    case("SoftmaxCrossEntropyWithLogits", d(2, 3), p(2, 3)),
    case("SparseSoftmaxCrossEntropyWithLogits", d(2, 3), [2, 0]),
    case("SparseSoftmaxCrossEntropyWithLogits", d(2, 3), [2, 0], via=outputs("SparseSoftmaxCrossEntropyWithLogits", 0)),
]

ARRAYS = [
    case("Identity Snapshot DeepCopy GuaranteeConst Copy CopyHost DebugGradientIdentity", d(3)),
    case("DebugIdentity DebugIdentityV2 DebugIdentityV3", d(3)),
    case("IdentityN", [d(3), z(2)]),
    case("CheckNumerics CheckNumericsV2", d(3), message="x"),
    case("EnsureShape PlaceholderWithDefault", d(3), shape=[None]),
    case("Reshape", d(2, 3), [3, -1]),
    case("ExpandDims", d(2, 3), -2),
    case("Squeeze", d(2, 1, 3)),
    case("BroadcastTo", d(3, 1), [2, 3, 4]),
    case("Fill", [2, 3], d()),
    case("Tile", d(2, 3), [2, 3]),
    case("OneHot", [0, 2, -1], 3, d(), d()),
    case("LinSpace", d(), d() + 2, 4),
    case("Transpose ConjugateTranspose", z(2, 3, 4), [1, 2, 0]),
    case("Reverse", d(2, 3), [False, True]),
    case("ReverseV2", d(2, 3), [0, -1]),
    case("ReverseSequence", d(2, 4), i64([3, 1]), seq_dim=1),
    case("Roll", d(2, 4), [1, -3], [0, 1]),
    case("Concat", 1, [d(2, 1), d(2, 3)]),
    case("ConcatV2", [d(2, 1), d(2, 0), d(2, 3)], -1),
    case("ParallelConcat", [d(1, 2), d(1, 2)], shape=[2, 2]),
    case("Split", 1, d(2, 4), num_split=2),
    case("SplitV", d(2, 4), [1, -1], 1, num_split=2),
    case("Pack", [d(2, 3), d(2, 3)], axis=-1),
    case("Unpack", d(2, 3), via=outputs("Unpack", 1, num=3, axis=1)),
    case("Slice", d(3, 4), i64([1, 1]), i64([-1, 2])),
    case("Slice", d(3, 4), via=lambda g, x: g.op("Slice", x, g.op("Sub", g.op("Shape", x), 2), [1, 2])),
    case("StridedSlice", d(3, 5), *SLICING, end_mask=2),
    case("StridedSliceGrad", [3, 5], *SLICING, d(2, 2)),
    case("TensorStridedSliceUpdate", d(3, 5), *SLICING, d(2, 2)),
    case("Pad", d(2, 3), [[1, 0], [2, 1]]),
    case("PadV2", d(2, 3), [[1, 0], [2, 1]], d()),
    case("MirrorPad MirrorPadGrad", d(4, 7), [[1, 0], [2, 1]], mode="REFLECT"),
    case("SpaceToDepth", d(1, 2, 4, 2), block_size=2),
    case("DepthToSpace", d(1, 4, 1, 2), block_size=2, data_format="NCHW"),
    case("SpaceToBatch BatchToSpace", d(4, 1, 2, 1), [[1, 0], [0, 2]], block_size=2),
    case("SpaceToBatchND BatchToSpaceND", d(2, 3, 2), [2], [[1, 0]]),
    case("Diag MatrixDiag BatchMatrixDiag DiagPart MatrixDiagPart BatchMatrixDiagPart", d(3, 3)),
    case("MatrixDiagV2 MatrixDiagV3", d(2, 3), [0, 1], 3, 3, d()),
    case("MatrixDiagPartV2 MatrixDiagPartV3", d(3, 3), [-1, 1], d()),
    case("MatrixSetDiag BatchMatrixSetDiag", d(2, 3), d(2)),
    case("MatrixSetDiagV2 MatrixSetDiagV3", d(3, 3), d(2, 3), [0, 1]),
    case("MatrixBandPart BatchMatrixBandPart", d(3, 4), i64(1), i64(0)),
    case("Gather", d(3, 2), [[2, 0], [2, 2]]),
    case("GatherV2", d(3, 2), [2, 0, 2], 0),
    case("GatherV2", d(2, 3, 2), [[2, 0], [2, 2]], -2),
    case("GatherV2", d(2, 2, 3), [[2, 0], [2, 2]], 2, batch_dims=1),
    case("GatherNd", d(2, 3, 2), [[1, 2], [0, 0], [1, 2]]),
    case("ScatterNd", [[1], [0], [1]], d(3, 2), [3, 2]),
    case("TensorScatterUpdate TensorScatterAdd TensorScatterSub", d(3, 2), [[1], [0], [1]], d(3, 2)),
    case("TensorScatterMax TensorScatterMin ScatterNdNonAliasingAdd", d(3, 2), [[1], [0], [1]], d(3, 2) + 0.1),
    case("InplaceUpdate InplaceAdd InplaceSub", d(3, 2), [2, 0], d(2, 2)),
    case("DynamicStitch ParallelDynamicStitch", [[0, 3], [[3, 1]]], [d(2, 2), d(1, 2, 2)]),
    case("DynamicPartition", d(2, 2, 3), [[1, 0], [1, 1]], num_partitions=3),
    case("SparseToDense", SPARSE, i64([2, 3]), d(3), d()),
    case("SparseReorder", SPARSE[[2, 0, 1]], d(3), i64([2, 3])),
    case("SparseFillEmptyRows", SPARSE, d(3), i64([4, 3]), d()),
    case("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad", i64([2, 0]), d(4)),
    case("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv", SPARSE, d(3), i64([2, 3]), p(3)),
    case("SparseTensorDenseAdd", SPARSE, d(3), i64([2, 3]), d(2, 3)),
]

LISTS = [
    case("TensorListFromTensor TensorListStack", d(3, 2), via=lambda g, x: stacked(g, as_list(g, x))),
    case("TensorListSetItem", d(3, 2), d(2), via=set_items),
    case("TensorListPushBack TensorListPopBack", d(3, 2), d(2), via=push_and_pop),
    case(
        "TensorListGetItem",
        d(3, 2),
        via=lambda g, x: g.op("TensorListGetItem", as_list(g, x), 1, -1, element_dtype="f8"),
    ),
    case(
        "TensorListGather",
        d(3, 2),
        via=lambda g, x: g.op("TensorListGather", as_list(g, x), [2, 2], -1, element_dtype="f8"),
    ),
    case("TensorListScatterV2", d(2, 2), via=lambda g, x: stacked(g, g.op("TensorListScatterV2", x, [2, 0], -1, 3))),
    case("TensorListResize", d(3, 2), via=lambda g, x: stacked(g, g.op("TensorListResize", as_list(g, x), 2))),
]

PRODUCTS = [
    *(
        both("MatMul", (3, 2) if a else (2, 3), (4, 3) if b else (3, 4), transpose_a=a, transpose_b=b)
        + case("BatchMatMulV2", z(2, 1, 3, 3), z(2, 3, 3), adj_x=a, adj_y=b)
        + case("SparseTensorDenseMatMul", SPARSE, z(3), i64([3, 3]), z(3, 3), adjoint_a=a, adjoint_b=b)
        + case("MatrixTriangularSolve", regular(make=z), z(2, 3, 2), lower=a, adjoint=b)
        for a in (False, True)
        for b in (False, True)
    ),
    case("BatchMatMul", d(2, 2, 3), d(2, 3, 1)),
    case("BatchMatMulV3", s(2, 2, 3), d(3, 1), Tout="f8"),
    case("SparseMatMul", s(2, 3), s(4, 3), transpose_b=True),
    case("_FusedMatMul", s(2, 3), s(3, 4), [s(4)], fused_ops=["BiasAdd", "GeluExact"]),
    case("Einsum", [z(2, 3, 4), z(1, 4, 2)], equation="...ij,...jk->...ki"),
    case("Einsum", [d(3, 3, 2)], equation="iij->i"),
    *(
        case("MatrixInverse", regular(2, make=make), adjoint=adjoint)
        + case("MatrixSolve", regular(make=make), make(3, 2), adjoint=adjoint)
        for make, adjoint in ((d, False), (z, False), (z, True))
    ),
    *(
        case("MatrixDeterminant LogMatrixDeterminant", regular(2, make=make))
        + case("Cholesky", regular(2, make=make), via=cholesky)
        for make in (d, z)
    ),
    case("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D", z(2, 3, 4)),
    case("BatchFFT BatchFFT2D BatchFFT3D BatchIFFT BatchIFFT2D BatchIFFT3D", z(2, 3, 2).astype("c8")),
    *(
        case(f"RFFT{suffix}", d(2, 3, 6), lengths, Tcomplex="c16")
        + case(f"IRFFT{suffix}", z(2, 3, 4), lengths, Treal="f8")
        for suffix, lengths in (("", [6]), ("", [5]), ("2D", [2, 4]), ("3D", [2, 3, 5]))
    ),
    case("AudioSpectrogram", s(9, 2), window_size=4, stride=2, magnitude_squared=True),
    case("Mfcc", s(1, 2, 17, low=1, high=2), 8000, filterbank_channel_count=4, dct_coefficient_count=3),
]

WINDOWS = [
    case("Conv2D Conv", d(*IMAGE), d(3, 2, 2, 3), **STRIDED),
    case("Conv2D", d(1, 4, 4, 5), d(2, 2, 2, 6), dilations=[1, 1, 1, 2], **PADDED),
    case("Conv", d(2, 5, 4), d(2, 2, 6), strides=[1, 2, 1], padding="VALID", groups=2),
    case("Conv2DBackpropInput", list(IMAGE), d(3, 2, 2, 3), d(2, 3, 4, 3), **STRIDED),
    case("Conv2DBackpropFilter", d(*IMAGE), [3, 2, 2, 3], d(2, 3, 4, 3), **STRIDED),
    case("Conv2DBackpropInputV2 Conv2DBackpropFilterV2", d(*IMAGE), d(3, 2, 2, 3), d(2, 3, 4, 3), **STRIDED),
    case("DepthwiseConv2dNative", d(*IMAGE), d(3, 2, 2, 2), **EVEN),
    case("DepthwiseConv2dNativeBackpropInput", list(IMAGE), d(3, 2, 2, 2), d(2, 3, 2, 4), **EVEN),
    case("DepthwiseConv2dNativeBackpropFilter", d(*IMAGE), [3, 2, 2, 2], d(2, 3, 2, 4), **EVEN),
    case("Conv3D", d(*VOLUME), d(2, 2, 2, 2, 2), **STRIDED_3D),
    case("Conv3DBackpropInputV2", list(VOLUME), d(2, 2, 2, 2, 2), d(*POOLED_3D), **STRIDED_3D),
    case("Conv3DBackpropFilterV2", d(*VOLUME), [2] * 5, d(*POOLED_3D), **STRIDED_3D),
    case("Conv3DBackpropInput Conv3DBackpropFilter", d(*VOLUME), d(2, 2, 2, 2, 2), d(*POOLED_3D), **STRIDED_3D),
    case("FusedPadConv2D", d(*IMAGE), [[0, 0], [1, 1], [2, 0], [0, 0]], d(3, 2, 2, 1), mode="REFLECT", **STRIDED),
    case("FusedResizeAndPadConv2D", d(*IMAGE), [6, 4], [[0, 0]] * 4, d(3, 2, 2, 1), mode="REFLECT", **STRIDED),
    case("_FusedConv2D", d(*IMAGE), d(3, 2, 2, 3), [d(3)], [], num_args=1, fused_ops=["BiasAdd", "Elu"], **STRIDED),
    case("_FusedDepthwiseConv2dNative", d(*IMAGE), d(3, 2, 2, 1), [d(2)], fused_ops=["BiasAdd"], **EVEN),
    case("_FusedConv3D", s(*VOLUME), s(2, 2, 2, 2, 2), [s(2)], fused_ops=["BiasAdd", "Tanh"], **STRIDED_3D),
    case("MaxPool AvgPool MaxPoolWithArgmax", d(*IMAGE), **POOL),
    case("MaxPool", d(1, 2, 4, 3), ksize=[1, 1, 2, 2], **PADDED),
    case("MaxPoolV2", d(*IMAGE), POOL["ksize"], POOL["strides"], padding="SAME"),
    case("MaxPool3D AvgPool3D", s(*VOLUME), **POOL_3D),
    case("AvgPoolGrad", list(IMAGE), d(*POOLED), **POOL),
    case("AvgPool3DGrad", list(VOLUME), d(*POOLED_3D), **POOL_3D),
    case("MaxPoolGrad", d(*IMAGE), d(*POOLED), d(*POOLED), **POOL),
    case("MaxPoolGradGrad", d(*IMAGE), d(*POOLED), d(*IMAGE), **POOL),
    case("MaxPoolGradV2", d(*IMAGE), d(*POOLED), d(*POOLED), POOL["ksize"], POOL["strides"], padding="SAME"),
    case("MaxPoolGradGradV2", d(*IMAGE), d(*POOLED), d(*IMAGE), POOL["ksize"], POOL["strides"], padding="SAME"),
    case("MaxPool3DGrad", s(*VOLUME), s(*POOLED_3D), s(*POOLED_3D), **POOL_3D),
    case("MaxPool3DGradGrad", d(*VOLUME), d(*POOLED_3D), d(*VOLUME), **POOL_3D),
    case("MaxPoolGradWithArgmax", d(*IMAGE), d(*POOLED), ARGMAX, **POOL),
    case("MaxPoolGradGradWithArgmax", d(*IMAGE), d(*IMAGE), ARGMAX, **POOL),
    case("Dilation2D", d(*IMAGE), np.pi * d(2, 2, 2), **DILATED),
    case("Dilation2DBackpropInput Dilation2DBackpropFilter", d(*IMAGE), np.pi * d(2, 2, 2), d(2, 3, 4, 2), **DILATED),
    case("ExtractImagePatches", d(*IMAGE), ksizes=[1, 2, 2, 1], **DILATED),
    case("ExtractVolumePatches", d(*VOLUME), ksizes=[1, 2, 2, 2, 1], **STRIDED_3D),
]

LAYERS = [
    case("BiasAdd BiasAddV1", d(2, 3), d(3)),
    case("BiasAdd", d(2, 3, 2, 2), d(3), data_format="NCHW"),
    case("BiasAddGrad", d(2, 2, 3)),
    *(
        case(op, s(*IMAGE), s(2), s(2), Fixed([0, 1]), Fixed([1, 2]), via=outputs(op, 0, is_training=training))
        + case(op, s(*IMAGE), s(2), s(2), s(2), s(2) + 2, is_training=training, exponential_avg_factor=0.5)
        for op in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
        for training in (False, True)
    ),
    case("FusedBatchNormGrad FusedBatchNormGradV2", s(*IMAGE), s(*IMAGE), s(2), s(2), s(2) + 2),
    case("FusedBatchNormGradV3", s(*IMAGE), s(*IMAGE), s(2), s(2), s(2) + 2, s(), is_training=False),
    case(
        "BatchNormWithGlobalNormalization",
        d(*IMAGE),
        d(2),
        p(2),
        d(2),
        d(2),
        variance_epsilon=0.01,
        scale_after_normalization=True,
    ),
    case("LRN", s(1, 2, 1, 5), depth_radius=1),
    case("LRNGrad", s(1, 2, 1, 5), s(1, 2, 1, 5), s(1, 2, 1, 5), depth_radius=1),
    case("LSTMBlockCell", s(2, 3), *CELL, use_peephole=True),
    case("LSTMBlockCellGrad", s(2, 3), *CELL, *(s(2, 2) for _ in range(8)), use_peephole=True, orders=1),
    *(
        case(op, i64(3), s(4, 2, 3), *CELL, via=outputs(op, 1, 6, use_peephole=True), orders=1)
        + case(op, i64(2), s(3, 2, 3), *CELL, use_peephole=True, orders=2 if op == "BlockLSTM" else 1)
        for op in ("BlockLSTM", "BlockLSTMV2")
    ),
    case(
        "BlockLSTMGrad BlockLSTMGradV2",
        i64(2),
        s(3, 2, 3),
        *CELL,
        *(s(3, 2, 2) for _ in range(9)),
        use_peephole=True,
        orders=1,
    ),
    case("GRUBlockCell", *GRU),
    case("GRUBlockCellGrad", *GRU, *(s(2, 2) for _ in range(4))),
]

IMAGES = [
    case("ResizeBilinear ResizeBicubic ResizeNearestNeighbor", s(*IMAGE), [3, 7], half_pixel_centers=True),
    case("ResizeBilinear ResizeArea", s(*IMAGE), [7, 3], align_corners=True),
    case("ResizeBilinearGrad ResizeBicubicGrad", s(2, 3, 7, 2), s(*IMAGE)),
    case("ResizeNearestNeighborGrad", s(2, 3, 7, 2), [5, 4]),
    case("ScaleAndTranslate", s(*IMAGE), [3, 6], Fixed([0.6, 1.5]), Fixed([0.5, 0])),
    case("ScaleAndTranslateGrad", s(2, 3, 6, 2), s(*IMAGE), Fixed([0.6, 1.5]), Fixed([0.5, 0])),
    case("CropAndResize", s(*IMAGE), BOXES, [1, 0], [3, 2]),
    case("CropAndResizeGradImage", s(*POOLED), BOXES, [1, 0], list(IMAGE), T="f4"),
    case("CropAndResizeGradBoxes", s(*POOLED), s(*IMAGE), BOXES, [1, 0]),
    case(
        "ImageProjectiveTransformV2",
        s(*IMAGE),
        np.float32([[1, 0, 0.4, 0, 1, -0.5, 0, 0]]),
        [3, 3],
        interpolation="BILINEAR",
    ),
    case(
        "ImageProjectiveTransformV3",
        s(*IMAGE),
        Fixed([[1, 0.2, -1, 0, 1, 0, 0, 0]]),
        [3, 3],
        s(),
        interpolation="NEAREST",
    ),
    case("RGBToHSV HSVToRGB", COLOURS.astype("f8")),
    case("AdjustHue", COLOURS, np.float32(0.02)),
    case("AdjustSaturation AdjustContrastv2", COLOURS, np.float32(0.8)),
    case("AdjustContrast", COLOURS, np.float32(1.5), np.float32(0.1), np.float32(0.95)),
]

QUANTIZATION = [
    case("FakeQuantWithMinMaxArgs", LEVELS, min=-1, max=2, smooth=lambda x: np.clip(x, -1, 2)),
    case("FakeQuantWithMinMaxVars", LEVELS, np.float32(-1), np.float32(2), smooth=np.clip),
    case("FakeQuantWithMinMaxVarsPerChannel", LEVELS, np.float32([-1, -2]), np.float32([2, 3]), smooth=np.clip),
    case("FakeQuantWithMinMaxArgsGradient", s(2, 2), LEVELS, min=-1, max=2),
    case("FakeQuantWithMinMaxVarsGradient QuantizeAndDequantizeV4Grad", s(2, 2), LEVELS, np.float32(-1), np.float32(2)),
    case("FakeQuantWithMinMaxVarsPerChannelGradient", s(2, 2), LEVELS, np.float32([-1, -2]), np.float32([2, 3])),
    case("QuantizeAndDequantize", LEVELS, smooth=np.asarray),
    case("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", LEVELS, Fixed(0), Fixed(0), smooth=np.asarray),
    case("QuantizeAndDequantizeV3", LEVELS, Fixed(-5), Fixed(5), 8, smooth=np.asarray),
    case("QuantizeAndDequantizeV4", LEVELS, Fixed(-1), Fixed(2), range_given=True, smooth=lambda x: np.clip(x, -1, 2)),
]

FAMILIES = ELEMENTWISE, REDUCTIONS, ARRAYS, LISTS, PRODUCTS, WINDOWS, LAYERS, IMAGES, QUANTIZATION
TABLE = [each for family in FAMILIES for cases in family for each in cases]

# Patterns of the compiled ops that take and give floats and are not in the table, with the reason.
LEFT_OUT = {
    "Floor|Ceil|Round|Rint|FloorDiv|TruncateDiv|Range|Dequantize|QuantizeV2|Bitcast": "flat, or about bits",
    "ZerosLike|OnesLike|DebugNumericSummary.*": "no function of the elements, or only a report on them",
    "(Sparse)?Apply.*|Assign.*|Scatter(Nd)?(Add|Sub|Mul|Div|Min|Max|Update)|StridedSliceAssign": "updates a variable",
    "DebugGradientRefIdentity|ReadVariableOp|ResourceGather(Nd)?": "tested with variables, in test_gradients.py",
    "Stateful(StandardNormal|Uniform).*|StatelessRandom.*": "random, from integers alone",
    "SymbolicGradient": "is in most of the second derivatives above",
}


def build(graph, each):
    """The case's floating outputs, and the values of its differentiated inputs by placeholder."""
    feeds = {}

    def place(value):
        if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
            return [*map(place, value)]
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "fc":
            return value.array if isinstance(value, Fixed) else value
        feeds[x := graph.placeholder(value.dtype)] = np.asarray(value)
        return x

    inputs = [*map(place, each.inputs)]
    made = each.via(graph, *inputs) if each.via else graph.op(each.op, *inputs, **each.attrs)
    return [y for y in (made if isinstance(made, list) else [made]) if y.dtype in INEXACT], feeds


def noise(random, like):
    real, imaginary = random.uniform(-1, 1, (2, *like.shape))
    return np.asarray(real + 1j * imaginary if like.dtype.kind == "c" else real, like.dtype)


def inner(a, b):
    return np.vdot(np.asarray(a, "c16"), np.asarray(b, "c16")).real


def check_gradients(graph, ys, feeds, smooth=None):
    """Compares along random directions. Gives the gradients, and the feeds that they need."""
    random, session = np.random.default_rng(1), Session(graph)
    values = session.run(ys, feeds)
    seeds = {graph.placeholder(value.dtype): noise(random, value) for value in values}
    dxs = graph.gradients(ys, list(feeds), list(seeds))
    found = [dx for dx in dxs if dx is not None]
    gradients = dict(zip(found, session.run(found, feeds | seeds), strict=True))
    is_single = any(value.dtype in ("f4", "c8") for value in [*feeds.values(), *values])
    step, tolerance = (2e-3, 3e-3) if is_single else (1e-6, 1e-6)

    def loss(x, offset):
        moved = feeds | {x: np.asarray(feeds[x] + offset, feeds[x].dtype)}
        return sum(map(inner, seeds.values(), [smooth(*moved.values())] if smooth else session.run(ys, moved)))

    for position, (x, dx) in enumerate(zip(feeds, dxs, strict=True)):
        gradient = np.zeros_like(feeds[x]) if dx is None else gradients[dx]
        assert (gradient.dtype, gradient.shape) == (feeds[x].dtype, feeds[x].shape)
        for direction in (noise(random, gradient) for _ in range(2)):
            slope = (loss(x, step * direction) - loss(x, -step * direction)) / (2 * step)
            margin = tolerance * (1 + inner(gradient, gradient) ** 0.5)
            assert inner(gradient, direction) == pytest.approx(slope, abs=margin), f"input {position}"
    return found, feeds | seeds


@pytest.mark.parametrize("each", TABLE, ids=lambda each: each.op)
def test_against_finite_differences(each):
    graph = Graph()
    dxs, feeds = check_gradients(graph, *build(graph, each), each.smooth)
    if each.orders > 1:
        # Every input stays connected, whichever of them the gradients read.
        check_gradients(graph, graph.op("IdentityN", dxs + list(feeds))[: len(dxs)], feeds)


def may_be_floating(argument, attrs):
    if 3 in argument:
        return argument.number(3) in INEXACT | {RESOURCE}
    allowed = attrs[argument.text(4) or argument.text(6)].message(7).message(1).packed_ints(6)
    return not allowed or not INEXACT.isdisjoint(allowed)


def takes_and_gives_floats(op):
    definition = Message(read_buffer("TF_GraphGetOpDef", Graph(), op))
    attrs = {attr.text(1): attr for attr in definition.messages(4)}
    return all(any(may_be_floating(argument, attrs) for argument in definition.messages(side)) for side in (2, 3))


def test_table_has_every_compiled_op():
    page = subprocess.run([LIBRARY.parents[1] / "bin/millrace", "ops"], capture_output=True, text=True, check=True)
    compiled = re.findall(r"`(\w+)`", page.stdout.split("## Compiled")[1].split("##")[0])
    untested = {op for op in compiled if takes_and_gives_floats(op)} - {each.op for each in TABLE}
    assert len(compiled) > 400
    assert not {op for op in untested if not re.fullmatch("|".join(LEFT_OUT), op)}

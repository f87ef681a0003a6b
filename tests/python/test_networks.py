"""Convolution, pooling and image ops, in the forms that have no recorded answers."""

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, checked, encode_attr, raises, run_op
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape)


def channels_first(x):
    return np.moveaxis(x, -1, 1)


@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_convolution_and_its_gradients(groups, layout):
    x, weights = floats(2, 11, 9, 6), floats(3, 2, 6 // groups, 12)
    windows = sliding_window_view(np.pad(x, [(0, 0), (2, 0), (1, 3), (0, 0)]), (5, 2), (1, 2))[:, ::2, ::3, :, ::2]
    grouped = windows.reshape(*windows.shape[:3], groups, -1, 3, 2)
    y = np.einsum("nhwgcij,ijcgo->nhwgo", grouped, weights.reshape(3, 2, -1, groups, 12 // groups))
    y, order = y.reshape(*y.shape[:3], 12), ["NHWC".index(axis) for axis in layout]
    x, y = x.transpose(order), y.transpose(order)
    attrs = {
        "strides": np.take([1, 2, 3, 1], order),
        "dilations": np.take([1, 2, 1, 1], order),
        "explicit_paddings": np.take([[0, 0], [2, 0], [1, 3], [0, 0]], order, 0).ravel(),
        "padding": "EXPLICIT",
        "data_format": layout,
    }
    assert_allclose(run_op("Conv2D", x, weights, **attrs), y, atol=1e-12)

    # The result is linear in each operand, so each gradient is the adjoint of that map.
    dy = floats(*y.shape)
    dx = run_op("Conv2DBackpropInput", np.int32(x.shape), weights, dy, **attrs)
    d_weights = run_op("Conv2DBackpropFilter", x, np.int32(weights.shape), dy, **attrs)
    other_x, other_weights = x[::-1], weights[::-1]
    assert_allclose(np.vdot(dx, other_x), np.vdot(dy, run_op("Conv2D", other_x, weights, **attrs)))
    assert_allclose(np.vdot(d_weights, other_weights), np.vdot(dy, run_op("Conv2D", x, other_weights, **attrs)))


def test_conv_takes_any_batch_and_spatial_axes():
    x, weights = floats(2, 3, 8, 4), floats(3, 4, 5)
    want = np.einsum("abwck,kco->abwo", sliding_window_view(x, 3, 2), weights)
    assert_allclose(run_op("Conv", x, weights, strides=[1, 1, 1], padding="VALID", batch_dims=2), want, atol=1e-12)


def test_volumes_take_groups_only_under_jit_compile():
    x, weights, attrs = floats(1, 2, 2, 2, 2), floats(1, 1, 1, 1, 2), {"strides": [1] * 5, "padding": "VALID"}
    with raises(Code.INVALID_ARGUMENT, "does not fit an input of 2 channels"):
        run_op("Conv3D", x, weights, **attrs)
    body, g, jit = Graph(), Graph(), encode_attr("bool", True)
    argument = body.placeholder(np.float64)
    function = body.to_function("grouped", [argument], [body.op("Conv3D", argument, weights, **attrs)])
    checked("TF_FunctionSetAttrValueProto", function, "_XlaMustCompile", jit, len(jit))
    assert_allclose(Session(g).run(g.op("PartitionedCall", [x], f=function, Tout=[np.float64])), x * weights)


def test_channels_first_gives_the_same_elements():
    x = floats(2, 6, 8, 4).astype(np.float32)
    for op in ("MaxPool", "AvgPool"):
        last = run_op(op, x, ksize=[1, 3, 2, 1], strides=[1, 2, 1, 1], padding="SAME")
        attrs = {"ksize": [1, 1, 3, 2], "strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"}
        assert_array_equal(run_op(op, channels_first(x), **attrs), channels_first(last))
    for op in ("SpaceToDepth", "DepthToSpace"):
        first = run_op(op, channels_first(x), block_size=2, data_format="NCHW")
        assert_array_equal(first, channels_first(run_op(op, x, block_size=2)))


def test_average_pooling_leaves_padding_out():
    x = np.float32([1, 2, 6]).reshape(1, 1, 3, 1)
    assert run_op("AvgPool", x, ksize=[1, 3, 3, 1], strides=[1] * 4, padding="SAME").ravel().tolist() == [1.5, 3, 4]


def test_bilinear_resizing_keeps_flat_areas_exact():
    white = np.full((1, 7, 5, 3), 255, np.uint8)
    assert (run_op("ResizeBilinear", white, [23, 3], half_pixel_centers=True) == 255).all()


@pytest.mark.parametrize("size", [10, 15, 17])
def test_bilinear_enlargement_interpolates_between_centres(size):
    x, centres = floats(1, 5, 1, 64).astype(np.float32), (np.arange(size) + 0.5) * 5 / size - 0.5
    want = np.apply_along_axis(lambda column: np.interp(centres, range(5), column), 1, x)
    assert_allclose(run_op("ResizeBilinear", x, [size, 1], half_pixel_centers=True), want, atol=1e-5)


def test_aligning_corners_stretches_a_single_pixel():
    assert_allclose(run_op("ResizeArea", np.full((1, 1, 1, 1), 7, np.uint8), [3, 2], align_corners=True), 7, rtol=1e-6)


def test_infers_shapes_with_unknown_sizes():
    g = Graph()
    x, any_size = g.placeholder(np.float32, [None, 9, 8, 3]), g.placeholder(np.float32, [1, None, None, 3])
    weights, window = np.zeros((3, 3, 3, 5), np.float32), {"strides": [1, 2, 2, 1], "padding": "SAME"}
    assert g.op("Conv2D", x, weights, **window).shape == [-1, 5, 4, 5]
    assert g.op("DepthwiseConv2dNative", any_size, weights, **window).shape == [1, -1, -1, 15]
    assert g.op("AvgPool", any_size, ksize=[1, 3, 3, 1], **window).shape == [1, -1, -1, 3]
    assert g.op("ResizeBilinear", any_size, [4, 6]).shape == [1, 4, 6, 3]
    assert g.op("FusedBatchNormV3", x, *np.ones((4, 3), np.float32))[0].shape == [-1, 9, 8, 3]
    with raises(Code.INVALID_ARGUMENT, "does not fit an input of 3 channels"):
        g.op("Conv2D", x, np.zeros((3, 3, 2, 4), np.float32), **window)


def test_refuses_bad_windows_and_boxes():
    x = np.zeros((1, 2, 2, 1), np.float32)
    with raises(Code.INVALID_ARGUMENT, "must be positive"):
        run_op("MaxPool", x, ksize=[1, 2, 2, 1], strides=[1, 0, 1, 1], padding="SAME")
    with raises(Code.INVALID_ARGUMENT, "spans 5 does not fit an axis of size 2"):
        run_op("Conv2D", x, np.zeros((5, 1, 1, 1), np.float32), strides=[1] * 4, padding="VALID")
    with raises(Code.RESOURCE_EXHAUSTED, "cannot resize an axis"):
        run_op("ResizeBicubic", x, [2**31 - 1, 2**31 - 1])
    with raises(Code.OUT_OF_RANGE, "box_ind[0] = 1 is not in [0, 1)"):
        run_op("CropAndResize", x, np.float32([[0, 0, 1, 1]]), [1], [2, 2])

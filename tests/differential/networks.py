"""Convolution, pooling, normalization and image ops."""

import numpy as np
from cases import WIDE_FLOATS, call, generator, steps
from millrace_testing import Session

USUAL_FLOATS = [np.float32, np.float32, np.float32, np.float64]


class Sliding:
    """Random images and a window that fits them."""

    def __init__(self, r, axes, paddings=("SAME", "VALID"), dilated=False, same_strides=False):
        self.sizes, self.padding = np.array(r.shape(axes, r.pick(3, 5), least=1)), r.pick(*paddings)
        strides = r.randint(1, r.pick(2, 4), 1 if same_strides else axes) * np.ones(axes, int)
        if axes == 3:
            # Past this, the reference's forward ops on volumes pad by a negative amount, unlike their gradients.
            strides = np.minimum(strides, self.sizes + 1)
        rates = r.randint(1, 4 if dilated and r.flip(0.3) else 2, axes)
        span = (self.sizes - 1) * rates + 1
        extents = span + r.shape(axes, 30 if axes == 2 else 8, least=1) - 1
        margins = r.randint(0, self.sizes[:, None], (axes, 2)) * (self.padding == "EXPLICIT")
        padded = extents + (span - 1 if self.padding == "SAME" else margins.sum(1))
        batch = r.pick(1, 1, 2, 3)
        self.input, self.output = [batch, *extents], [batch, *((padded - span) // strides + 1)]
        self.ksize, self.rates = [1, *self.sizes, 1], [1, *rates, 1]
        self.attrs = {"strides": [1, *strides, 1], "padding": self.padding}
        if self.padding == "EXPLICIT":
            self.attrs["explicit_paddings"] = [0, 0, *margins.ravel(), 0, 0]


def convolution_case(r, names, w, kernel, channels, outputs, dtype):
    """`names` are those of the op and of its two gradients."""
    x, weights, dy = (r.array(shape, dtype) for shape in ([*w.input, channels], kernel, [*w.output, outputs]))
    return r.pick(
        call(names[0], x, weights, **w.attrs),
        call(names[1], np.int32(x.shape), weights, dy, **w.attrs),
        call(names[2], x, np.int32(kernel), dy, **w.attrs),
    )


@generator(recorded=6, largest=3)
def convolutions(r):
    w, dtype = Sliding(r, 2, ("SAME", "VALID", "EXPLICIT")), r.pick(*USUAL_FLOATS)
    channels, outputs = r.size(40, 1), r.size(70, 1)
    names = "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"
    return convolution_case(r, names, w, [*w.sizes, channels, outputs], channels, outputs, dtype)


@generator
def grouped_and_fused_convolutions(r):
    w, groups, depth = Sliding(r, 2, dilated=True), r.pick(1, 2, 3), r.size(20, 1)
    x, weights = r.array([*w.input, depth * groups]), r.array([*w.sizes, depth, groups * r.size(20, 1)])
    if groups > 1 or max(w.rates) > 1:
        return call("Conv2D", x, weights, dilations=w.rates, **w.attrs)
    fused = ["BiasAdd", *r.pick([], ["Relu"], ["Relu6"], ["Elu"])]
    bias = r.array(weights.shape[3:])
    return call("_FusedConv2D", x, weights, [bias], [], num_args=1, num_host_args=0, fused_ops=fused, **w.attrs)


@generator(recorded=4, largest=3)
def volume_convolutions(r):
    w, channels, outputs = Sliding(r, 3), r.size(9, 1), r.size(20, 1)
    names = "Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"
    return convolution_case(r, names, w, [*w.sizes, channels, outputs], channels, outputs, r.pick(*USUAL_FLOATS))


@generator(recorded=6, largest=3)
def depthwise_convolutions(r):
    w, channels, multiplier = (
        Sliding(r, 2, ("SAME", "VALID", "EXPLICIT"), same_strides=True),
        r.size(70, 1),
        r.pick(1, 1, 3),
    )
    names = [f"DepthwiseConv2dNative{suffix}" for suffix in ("", "BackpropInput", "BackpropFilter")]
    kernel = [*w.sizes, channels, multiplier]
    return convolution_case(r, names, w, kernel, channels, channels * multiplier, r.pick(*USUAL_FLOATS))


@generator(recorded=8, largest=3)
def pools(r):
    axes, channels = r.pick(2, 2, 3), r.size(40, 1)
    kind, suffix = r.pick("Max", "Avg"), "3D" if axes == 3 else ""
    w = Sliding(r, axes, ("SAME", "VALID", "EXPLICIT" if (kind, axes) == ("Max", 2) else "SAME"))
    x, dy, op = r.array([*w.input, channels]), r.array([*w.output, channels]), f"{kind}Pool{suffix}"
    attrs = w.attrs | {"ksize": w.ksize}

    def run(g):
        y = g.op(op, x, **attrs)
        forward = (x, y) if kind == "Max" else (np.int32(x.shape),)
        results = [y, g.op(f"{op}Grad", *forward, dy, **attrs)]
        if kind == "Max" and w.padding != "EXPLICIT":
            results.append(g.op(f"{op}GradGrad", x, y, -x, **attrs))
        return Session(g).run(results)

    return steps(f"{op}({x.shape}, {attrs})", run)


@generator(recorded=4, largest=3)
def pools_with_positions(r):
    w, channels = Sliding(r, 2), r.size(9, 1)
    x, dy = r.array([*w.input, channels]).round(), r.array([*w.output, channels])
    attrs = w.attrs | {"ksize": w.ksize, "include_batch_in_index": r.flip()}

    def run(g):
        y, positions = g.op("MaxPoolWithArgmax", x, **attrs)
        by_inputs = g.op("MaxPoolV2", x, np.int32(w.ksize), np.int32(attrs["strides"]), padding=w.padding)
        return Session(g).run([y, positions, by_inputs, g.op("MaxPoolGradWithArgmax", x, dy, positions, **attrs)])

    return steps(f"MaxPoolWithArgmax({x.shape}, {attrs})", run)


@generator(recorded=8, largest=3)
def dilations_and_patches(r):
    w, volume, channels, dtype = (
        Sliding(r, 2, dilated=True),
        Sliding(r, 3),
        r.size(9, 1),
        r.pick(*WIDE_FLOATS, np.int32),
    )
    x, weights, dy = (r.array([*shape, channels], dtype) for shape in (w.input, w.sizes, w.output))
    return r.pick(
        call("Dilation2D", x, weights, rates=w.rates, **w.attrs),
        call(f"Dilation2DBackprop{r.pick('Input', 'Filter')}", x, weights, dy, rates=w.rates, **w.attrs),
        call("ExtractImagePatches", x, ksizes=w.ksize, rates=w.rates, **w.attrs),
        call("ExtractVolumePatches", r.array([*volume.input, channels], dtype), ksizes=volume.ksize, **volume.attrs),
    )


@generator(recorded=6, largest=3)
def batch_norms(r):
    layout, dtype = r.pick("NHWC", "NCHW", "NDHWC", "NCDHW"), r.pick(np.float32, np.float32, np.float16)
    shape = r.shape(len(layout), 20, least=1)
    x, dy = r.array(shape, dtype), r.array(shape, dtype)
    scale, offset, mean, variance = r.array([4, shape[layout.index("C")]], low=0.1)
    attrs, rate = (
        {"data_format": layout, "is_training": layout[-1] != "C" or r.flip(), "epsilon": 0.01},
        r.pick(1.0, 0.25),
    )

    def run(g):
        forward = g.op("FusedBatchNormV3", x, scale, offset, mean, variance, exponential_avg_factor=rate, **attrs)
        statistics = forward[3:] if attrs["is_training"] else [mean, variance, forward[5]]
        return Session(g).run(forward[:3] + g.op("FusedBatchNormGradV3", dy, x, scale, *statistics, **attrs)[:3])

    return steps(f"FusedBatchNormV3({x.dtype}{shape}, {attrs})", run).within(1e-3)


@generator(recorded=8, largest=3)
def channels(r):
    layout, x = r.pick("NHWC", "NCHW"), r.array(r.shape((2, 5)), r.pick(*USUAL_FLOATS, np.int32))
    image = r.array(r.shape(4, 40, least=1))
    local = {"depth_radius": r.randint(6), "bias": r.uniform(1, 2), "alpha": r.uniform(), "beta": r.pick(0.5, 0.75, 1)}

    def run(g):
        y = g.op("LRN", image, **local)
        return Session(g).run([y, g.op("LRNGrad", image[::-1], image, y, **local)])

    return r.pick(
        call("BiasAdd", x, r.array([x.shape[1 if layout == "NCHW" else -1]], x.dtype), data_format=layout),
        call("BiasAddGrad", x, data_format=layout),
        steps(f"LRN({image.shape}, {local})", run),
    )


def images(r, *dtypes, most=60):
    shape = [r.randint(1, 3), r.size(most, 1), r.size(most, 1), r.pick(3, r.size(17, 1))]
    return r.array(shape, r.pick(*dtypes), 0, 200)


def image_size(r, most=90):
    return np.int32([r.size(most, 1), r.size(most, 1)])


@generator(recorded=12, largest=3)
def resizes(r):
    op, x = (
        f"Resize{r.pick('Bilinear', 'NearestNeighbor', 'Bicubic', 'Area')}",
        images(r, np.float32, np.uint8, np.float16),
    )
    attrs, size = (
        r.pick({}, {"align_corners": True}, {} if op == "ResizeArea" else {"half_pixel_centers": True}),
        image_size(r),
    )
    if op == "ResizeArea" or r.flip(0.6):
        return call(op, x, size, **attrs)
    original = np.int32(x.shape[1:3]) if op == "ResizeNearestNeighbor" else x.astype(np.float32)
    return call(f"{op}Grad", r.array([len(x), *size, x.shape[3]]), original, **attrs)


@generator
def enlargements(r):
    x = r.array([r.pick(1, 2), r.size(12, 1), r.size(12, 1), r.pick(21, 64)])
    attrs, factor = r.pick({}, {"align_corners": True}, {"half_pixel_centers": True}), r.randint(2, 6)
    # With half-pixel centres, whether a NaN's weight is 0 or 1e-8 depends on the reference's compiler.
    x.flat[r.randint(x.size)] = 0 if "half_pixel_centers" in attrs else np.nan
    size = np.int32(x.shape[1:3]) * factor + r.pick(0, 0, 1 - factor, 3)
    return call("ResizeBilinear", x, size, **attrs)


@generator(recorded=4, largest=3)
def scales(r):
    x, size = images(r, np.float32), image_size(r)
    kernel = r.pick("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic")
    motion = r.pick((np.float32(size / x.shape[1:3]), np.zeros(2, np.float32)), (r.array([2], low=0.1), r.array([2])))
    attrs = {"kernel_type": kernel, "antialias": r.flip()}
    return r.pick(
        call("ScaleAndTranslate", x, size, *motion, **attrs),
        call("ScaleAndTranslateGrad", r.array([len(x), *size, x.shape[3]]), x, *motion, **attrs),
    )


@generator(recorded=6, largest=3)
def crops(r):
    x, size, count = images(r, np.float32, np.uint8), image_size(r, 20), r.size(9)
    boxes = r.array([count, 4], low=-0.2, high=1.2), r.array([count], np.int32, 0, len(x) - r.flip(0.95))
    dy, method = r.array([count, *size, x.shape[3]]), r.pick("bilinear", "nearest")
    return r.pick(
        call("CropAndResize", x, *boxes, size, method=method, extrapolation_value=7),
        call("CropAndResizeGradImage", dy, *boxes, np.int32(x.shape), T=np.float32, method=method),
        call("CropAndResizeGradBoxes", dy, x, *boxes),
    )


@generator(recorded=6, largest=3)
def projections(r):
    method = r.pick("NEAREST", "BILINEAR")
    x = images(r, np.float32, np.uint8 if method == "NEAREST" else np.float64)
    transforms = r.array([r.pick(1, len(x)), 8]) * np.float32([0.5, 0.5, 9, 0.5, 0.5, 9, 0.001, 0.001])
    attrs = {"interpolation": method, "fill_mode": r.pick("CONSTANT", "NEAREST", "REFLECT", "WRAP")}
    return call("ImageProjectiveTransformV3", x, transforms, image_size(r, 40), np.float32(3), **attrs).within(1e-3)


@generator(recorded=10, largest=3)
def colors(r):
    x = r.array([*r.shape((2, 3), least=1), 3], low=0, high=1).round(r.pick(1, 6))
    return r.pick(
        call(r.pick("RGBToHSV", "HSVToRGB"), x),
        call("AdjustHue", x, r.array([], low=-1, high=1)),
        call(r.pick("AdjustSaturation", "AdjustContrastv2"), x, r.array([], low=0)),
    )


@generator(recorded=4, largest=5)
def fused_padding(r):
    # Past the first image of a batch, the reference disagrees with its own MirrorPad and Conv2D.
    image = r.array([1, r.size(12, 4), r.size(12, 4), r.size(4, 1)])
    kernel = r.array([r.size(3, 1), r.size(3, 1), image.shape[3], r.size(4, 1)])
    paddings = np.int32([[0, 0], r.randint(0, 3, 2), r.randint(0, 3, 2), [0, 0]])
    attrs = {"mode": r.pick("REFLECT", "SYMMETRIC"), "strides": [1, *r.randint(1, 3, 2), 1], "padding": "VALID"}
    # The reference takes these ops only with known shapes.
    attrs["constants"] = True
    if r.flip():
        return call("FusedPadConv2D", image, paddings, kernel, **attrs)
    size = np.int32([r.size(12, 4), r.size(12, 4)])
    return call("FusedResizeAndPadConv2D", image, size, paddings, kernel, resize_align_corners=r.flip(), **attrs)

"""Times one model on one contender's GPU, in float32, and prints the figures as JSON.

    gpu_models.py CONTENDER MODEL SECONDS [DEVICE]

Each model is written once, on a few layers that each contender implements in its own usual way, with the same random
weights. A call takes its input from the host and brings its answer back.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from timing import finish, median_ms, milliseconds, sample

Array = Any
Call = Callable[[], np.ndarray]
EPSILON = 1e-5


@functools.cache
def weight(name: str, *shape: int, mean: float = 0) -> np.ndarray:
    """Scaled so that a layer keeps the size of its input."""
    numbers = np.random.default_rng([*name.encode()]).standard_normal(shape, np.float32)
    return mean + numbers * (0.1 if len(shape) == 1 else 1 / math.sqrt(math.prod(shape[:-1])))


def norm_weights(name: str, width: int) -> tuple[np.ndarray, ...]:
    """Scale, offset, mean and variance."""
    return tuple(weight(f"{name}/{i}", width, mean=mean) for i, mean in enumerate([1, 0, 0, 1]))


class Layers(Protocol):
    """Images have their channels last, unless the contender would rather not."""

    def image(self, x: Array) -> Array: ...
    def dense(self, name: str, x: Array, inputs: int, outputs: int) -> Array: ...
    def conv_norm(self, name: str, x: Array, size: int, inputs: int, outputs: int, stride: int) -> Array: ...
    def layer_norm(self, name: str, x: Array, width: int) -> Array: ...
    def attend(self, queries: Array, keys: Array, values: Array, length: int, heads: int, width: int) -> Array: ...
    def add(self, a: Array, b: Array) -> Array: ...
    def relu(self, x: Array) -> Array: ...
    def gelu(self, x: Array) -> Array: ...
    def softmax(self, x: Array) -> Array: ...
    def max_pool(self, x: Array) -> Array: ...
    def mean_pool(self, x: Array) -> Array: ...


Model = Callable[[Layers, Array], Array]


def mlp(n: Layers, x: Array) -> Array:
    x = n.relu(n.dense("second", n.relu(n.dense("first", x, 32, 64)), 64, 64))
    return n.softmax(n.dense("last", x, 64, 10))


def encoder(n: Layers, x: Array, length: int = 128, heads: int = 4, width: int = 256) -> Array:
    for layer in range(4):
        queries, keys, values = (n.dense(f"{layer}/{part}", x, width, width) for part in "qkv")
        mixed = n.dense(f"{layer}/mix", n.attend(queries, keys, values, length, heads, width // heads), width, width)
        x = n.layer_norm(f"{layer}/first", n.add(x, mixed), width)
        inner = n.gelu(n.dense(f"{layer}/up", x, width, 4 * width))
        x = n.layer_norm(f"{layer}/second", n.add(x, n.dense(f"{layer}/down", inner, 4 * width, width)), width)
    return x


def resnet50(n: Layers, x: Array) -> Array:
    x, channels = n.max_pool(n.relu(n.conv_norm("stem", n.image(x), 7, 3, 64, 2))), 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            name, inner, stride = f"{stage}/{block}", 64 << stage, 2 if stage > 0 and block == 0 else 1
            y = n.relu(n.conv_norm(f"{name}/in", x, 1, channels, inner, 1))
            y = n.relu(n.conv_norm(f"{name}/window", y, 3, inner, inner, stride))
            y = n.conv_norm(f"{name}/out", y, 1, inner, 4 * inner, 1)
            x = n.conv_norm(f"{name}/shortcut", x, 1, channels, 4 * inner, stride) if block == 0 else x
            x, channels = n.relu(n.add(x, y)), 4 * inner
    return n.dense("classes", n.mean_pool(x), channels, 1000)


MODELS: dict[str, tuple[Model, tuple[int, ...]]] = {
    "resnet50": (resnet50, (1, 224, 224, 3)),
    "encoder": (encoder, (128, 256)),
    "mlp": (mlp, (1, 32)),
}


class Millrace:
    """A TensorFlow graph, run by TF_SessionRun."""

    def __init__(self, device: str) -> None:
        from millrace_testing import Graph

        self.graph = Graph()
        self.op = functools.partial(self.graph.op, device=f"/device:{device.upper()}:0")
        self.image = lambda x: x
        self.add, self.relu, self.softmax = (functools.partial(self.op, op) for op in ("AddV2", "Relu", "Softmax"))

    def dense(self, name: str, x: Array, inputs: int, outputs: int) -> Array:
        return self.op("BiasAdd", self.op("MatMul", x, weight(name, inputs, outputs)), weight(name, outputs))

    def conv_norm(self, name: str, x: Array, size: int, inputs: int, outputs: int, stride: int) -> Array:
        kernel, padding = weight(name, size, size, inputs, outputs), [0, 0, *[size // 2] * 4, 0, 0]
        x = self.op("Conv2D", x, kernel, strides=[1, stride, stride, 1], padding="EXPLICIT", explicit_paddings=padding)
        return self.op("FusedBatchNormV3", x, *norm_weights(name, outputs), epsilon=EPSILON, is_training=False)[0]

    def layer_norm(self, name: str, x: Array, width: int) -> Array:
        scale, offset, *_ = norm_weights(name, width)
        x = self.op("Sub", x, self.op("Mean", x, np.int32(1), keep_dims=True))
        variance = self.op("Mean", self.op("Square", x), np.int32(1), keep_dims=True)
        x = self.op("Mul", x, self.op("Rsqrt", self.add(variance, np.float32(EPSILON))))
        return self.add(self.op("Mul", x, scale), offset)

    def attend(self, queries: Array, keys: Array, values: Array, length: int, heads: int, width: int) -> Array:
        swap, split = np.array([1, 0, 2], np.int32), np.array([length, heads, width], np.int32)
        q, k, v = (self.op("Transpose", self.op("Reshape", x, split), swap) for x in (queries, keys, values))
        scores = self.softmax(self.op("Mul", self.op("BatchMatMulV2", q, k, adj_y=True), np.float32(width**-0.5)))
        mixed = self.op("Transpose", self.op("BatchMatMulV2", scores, v), swap)
        return self.op("Reshape", mixed, np.array([length, -1], np.int32))

    def gelu(self, x: Array) -> Array:
        share = self.add(self.op("Erf", self.op("Mul", x, np.float32(0.5**0.5))), np.float32(1))
        return self.op("Mul", self.op("Mul", x, np.float32(0.5)), share)

    def max_pool(self, x: Array) -> Array:
        padding = [0, 0, 1, 1, 1, 1, 0, 0]
        window = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1]}
        return self.op("MaxPool", x, **window, padding="EXPLICIT", explicit_paddings=padding)

    def mean_pool(self, x: Array) -> Array:
        return self.op("Mean", x, np.array([1, 2], np.int32))

    def prepare(self, model: Model, x: np.ndarray) -> Call:
        import ctypes

        from millrace_testing import Port, Session, array_of, new_tensor, tf

        feed = self.graph.placeholder(np.float32, x.shape)
        fetch, session = model(self, feed), Session(self.graph)
        answer, result, status = session.run(fetch, {feed: x}), (ctypes.c_void_p * 1)(), tf.TF_NewStatus()
        inputs = array_of(Port, [feed]), array_of(ctypes.c_void_p, [new_tensor(x)]), 1
        arguments = session, None, *inputs, array_of(Port, [fetch]), result, 1, None, 0, None, status

        def call() -> np.ndarray:
            tf.TF_SessionRun(*arguments)
            assert result[0], tf.TF_Message(status)
            ctypes.memmove(address, tf.TF_TensorData(result[0]), answer.nbytes)
            tf.TF_DeleteTensor(result[0])
            return answer

        address = answer.ctypes.data
        return call


class PyTorch:
    """Eager, with its fused layers, and channels first."""

    def __init__(self, device: str) -> None:
        import torch

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        torch.set_grad_enabled(False)
        self.torch, self.f, self.device = torch, torch.nn.functional, "cuda" if device == "gpu" else device
        self.add, self.relu, self.gelu = torch.add, torch.relu, self.f.gelu
        self.softmax = functools.partial(torch.softmax, dim=-1)
        self.max_pool = functools.partial(self.f.max_pool2d, kernel_size=3, stride=2, padding=1)
        self.mean_pool = functools.partial(torch.mean, dim=(2, 3))
        self.held: dict[str, list[Array]] = {}

    def hold(self, name: str, *arrays: np.ndarray) -> list[Array]:
        self.held[name] = [self.torch.from_numpy(array.copy()).to(self.device) for array in arrays]
        return self.held[name]

    def image(self, x: Array) -> Array:
        return x.permute(0, 3, 1, 2).contiguous()

    def dense(self, name: str, x: Array, inputs: int, outputs: int) -> Array:
        held = self.held.get(name) or self.hold(name, weight(name, inputs, outputs).T, weight(name, outputs))
        return self.f.linear(x, *held)

    def conv_norm(self, name: str, x: Array, size: int, inputs: int, outputs: int, stride: int) -> Array:
        kernel, scale, offset, mean, variance = self.held.get(name) or self.hold(
            name, weight(name, size, size, inputs, outputs).transpose(3, 2, 0, 1), *norm_weights(name, outputs)
        )
        return self.f.batch_norm(self.f.conv2d(x, kernel, None, stride, size // 2), mean, variance, scale, offset)

    def layer_norm(self, name: str, x: Array, width: int) -> Array:
        return self.f.layer_norm(x, (width,), *(self.held.get(name) or self.hold(name, *norm_weights(name, width)[:2])))

    def attend(self, queries: Array, keys: Array, values: Array, length: int, heads: int, width: int) -> Array:
        parts = (x.view(1, length, heads, width).transpose(1, 2) for x in (queries, keys, values))
        return self.f.scaled_dot_product_attention(*parts).transpose(1, 2).reshape(length, -1)

    def prepare(self, model: Model, x: np.ndarray) -> Call:
        host = self.torch.from_numpy(x)
        return lambda: model(self, host.to(self.device)).cpu().numpy()


class Jax:
    """Under jit, with the weights as constants, as the graph has them."""

    def __init__(self, device: str) -> None:
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
        jax.config.update("jax_default_device", jax.devices(device)[0])
        self.jax, self.add, self.relu, self.softmax = jax, jax.numpy.add, jax.nn.relu, jax.nn.softmax
        self.gelu = functools.partial(jax.nn.gelu, approximate=False)
        self.mean_pool = functools.partial(jax.numpy.mean, axis=(1, 2))
        self.image = lambda x: x

    def dense(self, name: str, x: Array, inputs: int, outputs: int) -> Array:
        return x @ weight(name, inputs, outputs) + weight(name, outputs)

    def conv_norm(self, name: str, x: Array, size: int, inputs: int, outputs: int, stride: int) -> Array:
        kernel, padding = weight(name, size, size, inputs, outputs), [(size // 2, size // 2)] * 2
        layout = "NHWC", "HWIO", "NHWC"
        x = self.jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout)
        scale, offset, mean, variance = norm_weights(name, outputs)
        return (x - mean) * (scale / np.sqrt(variance + EPSILON)) + offset

    def layer_norm(self, name: str, x: Array, width: int) -> Array:
        scale, offset, *_ = norm_weights(name, width)
        return self.jax.nn.standardize(x, epsilon=EPSILON) * scale + offset

    def attend(self, queries: Array, keys: Array, values: Array, length: int, heads: int, width: int) -> Array:
        parts = (x.reshape(length, heads, width) for x in (queries, keys, values))
        return self.jax.nn.dot_product_attention(*parts).reshape(length, -1)

    def max_pool(self, x: Array) -> Array:
        padding = (0, 0), (1, 1), (1, 1), (0, 0)
        return self.jax.lax.reduce_window(x, -np.inf, self.jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    def prepare(self, model: Model, x: np.ndarray) -> Call:
        compiled = self.jax.jit(functools.partial(model, self))
        return lambda: np.asarray(compiled(x))


CONTENDERS: dict[str, Any] = {"Millrace": Millrace, "PyTorch": PyTorch, "JAX": Jax}


def main(contender: str, name: str, seconds: str, device: str = "gpu") -> None:
    model, shape = MODELS[name]
    call = CONTENDERS[contender](device).prepare(model, np.random.default_rng(0).random(shape, np.float32))
    call()
    finish({"ms": median_ms(lambda: milliseconds(call), float(seconds)), "answer": sample(call())})


if __name__ == "__main__":
    main(*sys.argv[1:])

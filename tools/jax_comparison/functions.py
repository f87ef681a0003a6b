"""The JAX functions that Millrace is compared on. Each case makes a function and its arguments."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Array = Any
Call = tuple[Any, ...]


class Inputs:
    """Seeded arguments. Sizes are realistic, or tiny for the modules that are recorded as tests."""

    def __init__(self, tiny: bool) -> None:
        self.tiny = tiny
        self.random = np.random.default_rng(0)

    def size(self, realistic: int, tiny: int) -> int:
        return tiny if self.tiny else realistic

    def normal(self, *shape: int) -> Array:
        return self.random.standard_normal(shape).astype(np.float32)

    def weights(self, *shape: int) -> Array:
        return self.normal(*shape) / np.float32(np.sqrt(np.prod(shape[:-1])))

    def integers(self, limit: int, *shape: int) -> Array:
        return self.random.integers(0, limit, shape, dtype=np.int32)

    def matrix(self) -> Array:
        return self.normal(self.size(1024, 5), self.size(1024, 7))

    def images(self, channels: int, side: int = 56) -> Array:
        return self.normal(self.size(8, 2), self.size(side, 6), self.size(side, 6), channels)


CASES: dict[str, Callable[[Inputs], Call]] = {}
KEY = np.array([7, 42], np.uint32)


def case(make: Callable[[Inputs], Call]) -> Callable[[Inputs], Call]:
    CASES[make.__name__] = make
    return make


def _convolve(x: Array, kernel: Array, stride: int = 1, **options: Any) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=layout, **options)


def _max_pool(x: Array) -> Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def _cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def _descend(loss: Callable[..., Array]) -> Callable[..., Array]:
    return lambda weights, *batch: jax.tree.map(lambda w, g: w - 0.1 * g, weights, jax.grad(loss)(weights, *batch))


def _attend(q: Array, k: Array, v: Array) -> Array:
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1])
    causal = jnp.tril(jnp.ones(scores.shape[-2:], bool))
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(jnp.where(causal, scores, -1e9)), v)


def _block(weights: list[Array], x: Array) -> Array:
    qkv, out, up, down = weights
    q, k, v = (part.reshape(*x.shape[:2], 4, -1) for part in jnp.split(jax.nn.standardize(x) @ qkv, 3, axis=-1))
    x = x + _attend(q, k, v).reshape(x.shape) @ out
    return x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down


def _mlp(weights: list[Array], x: Array) -> Array:
    return jax.nn.relu(jax.nn.relu(x @ weights[0]) @ weights[1]) @ weights[2]


# Networks


@case
def transformer_block(make: Inputs) -> Call:
    d = make.size(256, 8)
    weights = [make.weights(d, 3 * d), make.weights(d, d), make.weights(d, 4 * d), make.weights(4 * d, d)]
    return _block, weights, make.normal(make.size(4, 2), make.size(128, 3), d)


@case
def transformer_step(make: Inputs) -> Call:
    return _descend(lambda weights, x: jnp.mean(_block(weights, x) ** 2)), *transformer_block(make)[1:]


@case
def attention(make: Inputs) -> Call:
    return _attend, *(make.normal(2, make.size(256, 3), make.size(8, 2), make.size(64, 4)) for _ in range(3))


@case
def mlp(make: Inputs) -> Call:
    d = make.size(512, 6)
    return _mlp, [make.weights(d, d), make.weights(d, d), make.weights(d, 10)], make.normal(make.size(128, 4), d)


@case
def mlp_step(make: Inputs) -> Call:
    _, weights, x = mlp(make)
    return _descend(lambda w, x, y: _cross_entropy(_mlp(w, x), y)), weights, x, make.integers(10, len(x))


@case
def convnet_step(make: Inputs) -> Call:
    def loss(weights: list[Array], x: Array, labels: Array) -> Array:
        x = _max_pool(jax.nn.relu(_convolve(x, weights[0])))
        x = jax.nn.relu(_convolve(x, weights[1], stride=2))
        return _cross_entropy(x.mean((1, 2)) @ weights[2], labels)

    c, side, batch = make.size(32, 2), make.size(32, 6), make.size(32, 2)
    weights = [make.weights(3, 3, 3, c), make.weights(3, 3, c, 2 * c), make.weights(2 * c, 10)]
    return _descend(loss), weights, make.normal(batch, side, side, 3), make.integers(10, batch)


@case
def residual_block(make: Inputs) -> Call:
    c = make.size(64, 3)
    kernels = make.weights(3, 3, c, c), make.weights(3, 3, c, c)
    return lambda x, a, b: jax.nn.relu(x + _convolve(jax.nn.relu(_convolve(x, a)), b)), make.images(c, 28), *kernels


@case
def depthwise_gradient(make: Inputs) -> Call:
    c = make.size(32, 3)
    gradient = jax.grad(lambda x, k: jnp.mean(jnp.tanh(_convolve(x, k, feature_group_count=c))), (0, 1))
    return gradient, make.images(c, 28), make.weights(3, 3, 1, c)


@case
def channels_first_convolution(make: Inputs) -> Call:
    c, side = make.size(32, 2), make.size(56, 5)
    return lambda x, k: lax.conv(x, k, (1, 1), "VALID"), make.normal(4, c, side, side), make.normal(2 * c, c, 3, 3)


@case
def transposed_convolution(make: Inputs) -> Call:
    c = make.size(32, 2)
    return lambda x, k: lax.conv_transpose(x, k, (2, 2), "SAME"), make.images(c, 28), make.weights(4, 4, c, c)


@case
def dilated_convolution_1d(make: Inputs) -> Call:
    def convolve(x: Array, k: Array) -> Array:
        return lax.conv_general_dilated(x, k, (1,), [(8, 0)], None, (4,), ("NWC", "WIO", "NWC"))

    c = make.size(64, 3)
    return convolve, make.normal(2, make.size(4096, 11), c), make.weights(3, c, c)


@case
def pooling(make: Inputs) -> Call:
    def pool(x: Array) -> Array:
        return _max_pool(x), lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 1, 1, 1), "SAME") / 9

    return pool, make.images(make.size(64, 2))


@case
def batch_norm_gradient(make: Inputs) -> Call:
    c = make.size(64, 2)
    gradient = jax.grad(lambda x, scale: jnp.sum(jnp.tanh(jax.nn.standardize(x, (0, 1, 2)) * scale + 1)), (0, 1))
    return gradient, make.images(c, 28), make.normal(c)


@case
def adam_update(make: Inputs) -> Call:
    def update(w: Array, g: Array, m: Array, v: Array) -> Array:
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return w - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v

    return update, make.matrix(), make.matrix(), make.matrix(), make.matrix() ** 2


# Rows and elements


@case
def softmax(make: Inputs) -> Call:
    return jax.nn.softmax, make.matrix()


@case
def layer_norm(make: Inputs) -> Call:
    x = make.matrix()
    return lambda x, scale, shift: jax.nn.standardize(x) * scale + shift, x, x[0], x[1]


@case
def log_sum_exp(make: Inputs) -> Call:
    return lambda x: jax.nn.logsumexp(x, axis=0), make.matrix()


@case
def activations(make: Inputs) -> Call:
    return lambda x: jax.nn.gelu(x, approximate=False) + jax.nn.silu(x) + jax.nn.softplus(x), make.matrix()


@case
def rotary_embedding(make: Inputs) -> Call:
    def rotate(x: Array) -> Array:
        a, b = jnp.split(x, 2, axis=-1)
        angles = jnp.arange(x.shape[1])[:, None] * 0.5 ** jnp.arange(a.shape[-1])
        return jnp.concatenate(
            [a * jnp.cos(angles) - b * jnp.sin(angles), a * jnp.sin(angles) + b * jnp.cos(angles)], -1
        )

    return rotate, make.normal(make.size(32, 2), make.size(256, 3), make.size(64, 4))


@case
def integer_arithmetic(make: Inputs) -> Call:
    def mix(a: Array, b: Array) -> Array:
        return (a * 31 ^ b >> 3) % 1009, (a - 500) // (b + 1), jnp.clip(a, 10, 900), lax.population_count(a)

    n = make.size(1 << 19, 9)
    return mix, make.integers(1000, n), make.integers(1000, n)


@case
def rounding(make: Inputs) -> Call:
    def roundings(x: Array) -> Array:
        halves = jnp.floor(x * 8) / 2
        return lax.round(halves), jnp.round(halves), (x * 100).astype(jnp.int8), x.astype(jnp.bfloat16).astype(x.dtype)

    return roundings, make.matrix()


@case
def arg_extremes(make: Inputs) -> Call:
    return lambda x: (jnp.argmax(x, axis=1), jnp.argmin(x, axis=0)), make.matrix()


@case
def cumulative(make: Inputs) -> Call:
    return lambda x: (jnp.cumsum(x, axis=1), lax.cummax(x, axis=0, reverse=True)), make.matrix()


@case
def stencil(make: Inputs) -> Call:
    def laplacian(x: Array) -> Array:
        p = jnp.pad(x, 1)
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * x

    return laplacian, make.matrix()


@case
def spectrum(make: Inputs) -> Call:
    def filtered(x: Array) -> Array:
        return jnp.abs(jnp.fft.rfft(x)), jnp.fft.irfft2(jnp.fft.rfft2(x) * 0.5, x.shape)

    return filtered, make.normal(make.size(256, 4), make.size(512, 6))


# Products


@case
def matrix_product(make: Inputs) -> Call:
    return lambda a, b: a @ b.T, make.matrix(), make.matrix()


@case
def tensor_contraction(make: Inputs) -> Call:
    n = make.size(32, 3)
    return lambda a, b: jnp.einsum("aibj,jcbk->kbaic", a, b), make.normal(n, 4, 8, 2 * n), make.normal(2 * n, n, 8, 5)


@case
def k_means_step(make: Inputs) -> Call:
    def step(points: Array, centres: Array) -> Array:
        nearest = jnp.argmin(((points[:, None] - centres) ** 2).sum(-1), axis=1)
        counts = jnp.bincount(nearest, length=len(centres))
        return jax.ops.segment_sum(points, nearest, len(centres)) / jnp.maximum(counts, 1)[:, None]

    d = make.size(32, 2)
    return step, make.normal(make.size(4096, 9), d), make.normal(make.size(32, 3), d)


@case
def n_body(make: Inputs) -> Call:
    def forces(x: Array) -> Array:
        apart = x[:, None] - x
        return (apart * lax.rsqrt((apart**2).sum(-1, keepdims=True) + 0.1) ** 3).sum(0)

    return forces, make.normal(make.size(512, 5), 3)


# Indexing


@case
def embedding_gradient(make: Inputs) -> Call:
    rows = make.size(8192, 6)
    gradient = jax.value_and_grad(lambda table, ids: jnp.mean(table[ids].mean(1) ** 2))
    return gradient, make.normal(rows, make.size(128, 3)), make.integers(rows, make.size(256, 4), make.size(32, 2))


@case
def point_lookup(make: Inputs) -> Call:
    x, n = make.matrix(), make.size(1 << 17, 6)
    return lambda x, i, j: (x[i, j], x[:, j[:64]]), x, make.integers(x.shape[0], n), make.integers(x.shape[1], n)


@case
def random_crops(make: Inputs) -> Call:
    side = make.size(32, 3)
    crop = jax.vmap(lambda image, at: lax.dynamic_slice(image, (at[0], at[1], 0), (side, side, image.shape[2])))
    images = make.images(make.size(16, 2))
    return crop, images, make.integers(2 * side, len(images), 2)


@case
def scatter_updates(make: Inputs) -> Call:
    def update(x: Array, i: Array, j: Array, v: Array) -> Array:
        return x.at[i, j].max(v), x.at[:, 2].set(1.0), x.at[i[:3], 1:4].multiply(2.0)

    x, n = make.matrix(), make.size(1 << 16, 8)
    return update, x, make.integers(x.shape[0] + 2, n), make.integers(x.shape[1] + 2, n), make.normal(n)


@case
def cache_update(make: Inputs) -> Call:
    write = jax.vmap(lambda cache, new, at: lax.dynamic_update_slice(cache, new, (at, 0)))
    length, d = make.size(512, 5), make.size(256, 3)
    return write, make.normal(8, length, d), make.normal(8, 2, d), make.integers(length, 8)


@case
def histogram(make: Inputs) -> Call:
    return lambda x: jnp.histogram(x, jnp.arange(-32, 33) / 8)[0], make.normal(make.size(1 << 17, 20))


@case
def resize(make: Inputs) -> Call:
    return lambda x: jax.image.resize(x, (len(x), 2 * x.shape[1], 2 * x.shape[2], 3), "bilinear"), make.images(3, 112)


# Sorting


@case
def sort_rows(make: Inputs) -> Call:
    return jnp.sort, make.normal(make.size(128, 3), make.size(1024, 9))


@case
def argsort(make: Inputs) -> Call:
    return lambda x: jnp.argsort(x, descending=True), make.normal(make.size(1 << 16, 11)).round(1)


@case
def lexicographic_sort(make: Inputs) -> Call:
    n = make.size(1 << 15, 12)
    return lambda a, b: jnp.lexsort((a, b)), make.normal(n), make.integers(make.size(100, 3), n)


@case
def top_k(make: Inputs) -> Call:
    return lambda x: lax.top_k(x, 5), make.normal(make.size(32, 2), make.size(32000, 9))


# Control flow


@case
def lstm_scan(make: Inputs) -> Call:
    def run(weights: Array, xs: Array) -> Array:
        def step(state: Array, x: Array) -> Array:
            i, f, g, o = jnp.split(jnp.concatenate([x, state[0]], -1) @ weights, 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        return lax.scan(step, (jnp.zeros_like(xs[0]),) * 2, xs)[1]

    d = make.size(128, 3)
    return run, make.weights(2 * d, 4 * d), make.normal(make.size(100, 4), make.size(16, 2), d)


@case
def lstm_gradient(make: Inputs) -> Call:
    run, *arguments = lstm_scan(make)
    return jax.grad(lambda weights, xs: jnp.sum(run(weights, xs) ** 2)), *arguments


@case
def linear_recurrence(make: Inputs) -> Call:
    def run(a: Array, b: Array) -> Array:
        return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (jax.nn.sigmoid(a), b))[1]

    return run, make.matrix(), make.matrix()


@case
def power_iteration(make: Inputs) -> Call:
    def run(a: Array) -> Array:
        return lax.fori_loop(0, 50, lambda _, v: (a @ v) / jnp.linalg.norm(a @ v), jnp.ones(len(a)))

    n = make.size(512, 4)
    return run, np.abs(make.normal(n, n))


@case
def collatz(make: Inputs) -> Call:
    def steps(n: Array) -> Array:
        return lax.while_loop(
            lambda s: s[0] > 1, lambda s: (jnp.where(s[0] & 1, 3 * s[0] + 1, s[0] >> 1), s[1] + 1), (n, 0)
        )[1]

    return jax.vmap(steps), make.integers(10000, make.size(4096, 5))


@case
def branches(make: Inputs) -> Call:
    def choose(x: Array, index: Array) -> Array:
        x = lax.switch(index, [jnp.sin, jnp.tanh, jnp.square], x)
        return lax.cond(x.max() > 0, lambda: x + 1, lambda: x * 2)

    return choose, make.matrix(), np.int32(1)


# Random numbers


@case
def random_bits(make: Inputs) -> Call:
    return lambda key: jax.random.bits(key, (make.size(1 << 20, 9),)), KEY


@case
def random_normal(make: Inputs) -> Call:
    return lambda key: jax.random.normal(key, (make.size(1 << 19, 9),)), KEY


@case
def dropout(make: Inputs) -> Call:
    return lambda key, x: jnp.where(jax.random.bernoulli(key, 0.9, x.shape), x / 0.9, 0), KEY, make.matrix()


@case
def shuffle(make: Inputs) -> Call:
    return lambda key: jax.random.permutation(key, make.size(1 << 15, 9)), KEY

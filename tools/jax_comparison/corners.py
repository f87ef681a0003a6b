"""Small functions for the rarer forms of each op. They are checked and recorded, but not timed."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from functions import Array, Call, Inputs
from jax import lax

CORNERS: dict[str, Callable[[Inputs], Call]] = {}
# These need two devices.
REPLICATED: dict[str, Callable[[Inputs], Call]] = {}
SPECIAL = np.array([np.nan, -np.inf, -3e9, -200.5, -0.5, -0.0, 0.0, 1e-6, 0.5, 1.5, 2.5, 7e4, 3e9, np.inf], np.float32)


def corner(make: Callable[[Inputs], Call]) -> Callable[[Inputs], Call]:
    CORNERS[make.__name__] = make
    return make


def replicated(make: Callable[[Inputs], Call]) -> Callable[[Inputs], Call]:
    REPLICATED[make.__name__] = make
    return make


@corner
def conversions(make: Inputs) -> Call:
    def convert(x: Array) -> Array:
        integers = [x.astype(dtype) for dtype in (jnp.int8, jnp.uint8, jnp.int32, jnp.uint32, bool)]
        parts = lax.bitcast_convert_type(x, jnp.uint8)
        narrowed = [lax.reduce_precision(x, *bits) for bits in ((5, 10), (8, 7), (4, 0))]
        return integers, parts, lax.bitcast_convert_type(parts[:, 2:], jnp.int16), narrowed, lax.round(x)

    return convert, SPECIAL


@corner
def special_functions(make: Inputs) -> Call:
    def apply(x: Array) -> Array:
        special = jax.scipy.special
        unary = (special.erf, special.erfinv, special.gammaln, special.digamma, jnp.arcsin, jnp.sinh, jnp.cbrt, jnp.tan)
        return [f(x) for f in unary], jnp.arctan2(x, 1 - x), x**x, jnp.nextafter(x, 1.0), jnp.exp(x * 1j).conj()

    return apply, np.linspace(0.05, 0.95, 7, dtype=np.float32)


@corner
def special_orders(make: Inputs) -> Call:
    def order(x: Array) -> Array:
        ordered = jnp.argsort(x), jnp.argsort(x, axis=0), lax.top_k(x, 6)[1], jnp.argsort(x > 0)
        return ordered, jnp.sort(jnp.isnan(x) + 1j * jnp.isinf(x)), jnp.argmax(x, 1), jnp.argmin(x[:, 1:-1], 1)

    return order, np.stack([SPECIAL, SPECIAL[::-1], np.roll(SPECIAL, 5), np.where(SPECIAL > 1, np.nan, 1)], dtype="f4")


@corner
def general_reducers(make: Inputs) -> Call:
    def reduce(x: Array, n: Array) -> Array:
        both = lax.reduce((x, n), (0.0, 1), lambda a, b: (a[0] + b[0], a[1] * b[1]), (0, 2))
        bits = lax.reduce(n, 0, lax.bitwise_xor, (1,))
        return both, bits, lax.reduce(x, 0.5, lax.max, (1,)), x[:0].sum(0), (n > 1).all(1), lax.cumlogsumexp(x, 1)

    return reduce, make.normal(3, 7, 2), make.integers(3, 3, 7, 2) + 1


@corner
def general_windows(make: Inputs) -> Call:
    def slide(x: Array) -> Array:
        def pool(y: Array, initial: float, join: Array) -> Array:
            return lax.reduce_window(y, initial, join, (3, 2), (2, 1), "SAME")

        spread = lax.reduce_window(x, 0.0, lax.add, (2, 3), (1, 2), ((1, 0), (2, 1)), (2, 1), (1, 2))
        tangent = jax.jvp(lambda y: pool(y, -jnp.inf, lax.max), (x,), (x * x,))
        return (
            spread,
            tangent,
            jax.grad(lambda y: pool(y, jnp.inf, lax.min).sum())(x),
            pool(x > 1, False, lax.bitwise_or),
        )

    return slide, make.normal(5, 6)


@corner
def general_gathers(make: Inputs) -> Call:
    def gather(x: Array, i: Array) -> Array:
        numbers = lax.GatherDimensionNumbers(offset_dims=(0, 2), collapsed_slice_dims=(1,), start_index_map=(2, 0))
        windows = lax.gather(x, i, numbers, (2, 1, 3), mode="clip")
        filled = x.at[i[:, 0], :, i[:, 1]].get(mode="fill", fill_value=-1)
        return (
            windows,
            filled,
            x[:, i % 3],
            x[i[:0, 0]],
            jnp.take_along_axis(x, (i % 5)[:, None], 2),
            x[i.astype("u1") % 4],
        )

    return gather, make.normal(4, 3, 5), make.integers(9, 4, 2) - 2


@corner
def general_scatters(make: Inputs) -> Call:
    def scatter(x: Array, i: Array, u: Array) -> Array:
        numbers = lax.ScatterDimensionNumbers((0, 2), (1,), (2, 0))
        windows = lax.scatter_add(x, i, u, numbers, mode="drop")
        return windows, x.at[i[:, 0]].apply(jnp.sin), x.at[1].apply(jnp.cos), x.at[:, i[:, 1]].subtract(2.0)

    return (
        scatter,
        make.normal(4, 3, 5),
        np.array([[0, 1], [2, 2], [3, 0], [0, 1], [-1, 0]], "i4"),
        make.normal(2, 5, 3),
    )


@corner
def general_products(make: Inputs) -> Call:
    def multiply(x: Array, k: Array, n: Array) -> Array:
        layout = ("CWNH", "OHIW", "HNWC")
        grouped = lax.conv_general_dilated(x, k, (2, 1), ((1, -1), (0, 2)), (1, 2), (2, 1), layout, 2)
        batched = lax.conv_general_dilated(x, jnp.tile(k, (1, 1, 2, 1)), (1, 1), "SAME", None, None, layout, 1, 2)
        wide = jnp.matmul(n, n.T, preferred_element_type=jnp.int32)
        return grouped, batched, lax.conv(x[..., 0, 0], x[1:, :, 1, 1], (), "VALID"), wide, (n > 60) @ (n.T > 90)

    return multiply, make.normal(4, 5, 2, 6), make.normal(6, 2, 2, 3), make.integers(128, 3, 4).astype("i1")


@corner
def movement(make: Inputs) -> Call:
    def move(x: Array, at: Array) -> Array:
        padded = lax.pad(x, 9.0, ((1, -1, 1), (-1, 2, 0)))
        moved = lax.dynamic_update_slice(x, lax.dynamic_slice(x, (at, at), (2, 2)), (0 * at, at))
        return (
            padded,
            moved,
            x[::-2, 1::2],
            jnp.roll(x, at, 1),
            jnp.fft.ifft2(jnp.fft.fft2(x) + 1),
            (),
            x + np.eye(3, 4),
        )

    return move, make.normal(3, 4), np.int32(7)


@replicated
def collectives(make: Inputs) -> Call:
    def exchange(x: Array) -> Array:
        sums = lax.psum(x, "i"), lax.pmax(x, "i"), lax.psum_scatter(x, "i", tiled=True)
        moves = lax.all_gather(x, "i"), lax.ppermute(x, "i", [(0, 1), (1, 0)]), lax.all_to_all(x, "i", 0, 1, tiled=True)
        return sums, moves, lax.axis_index("i")

    return jax.pmap(exchange, "i"), make.normal(2, 4, 3)


@replicated
def data_parallel_training(make: Inputs) -> Call:
    def train(w: Array, x: Array, y: Array) -> Array:
        gradient = jax.grad(lambda w: jnp.mean((jnp.tanh(x @ w) - y) ** 2))
        return lax.fori_loop(0, 5, lambda _, w: w - 0.5 * lax.pmean(gradient(w), "i"), w)

    return jax.pmap(train, "i"), np.stack([make.normal(3)] * 2), make.normal(2, 4, 3), make.normal(2, 4)

"""Products, losses and Fourier transforms against NumPy, and decompositions by their defining properties."""

import numpy as np
import pytest
from millrace_testing import Code, Graph, raises, run_op
from numpy.testing import assert_allclose, assert_array_equal


def sample(*shape, dtype=np.float32):
    real, imaginary = np.random.RandomState(len(shape) + sum(shape)).uniform(-1, 1, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def assert_close(got, want):
    assert got.shape == want.shape
    assert_allclose(got, want, rtol=1e-4, atol=2e-5)


def test_batch_matmul_broadcasts_and_conjugates():
    a, b = sample(2, 1, 5, 3, dtype=np.complex64), sample(4, 5, 7, dtype=np.complex64)
    assert_close(run_op("BatchMatMulV2", a, b, adj_x=True), adjoint(a) @ b)


def test_matmul_of_the_wrong_shapes_is_refused_while_building():
    g = Graph()
    with raises(Code.INVALID_ARGUMENT):
        g.op("MatMul", g.placeholder(np.float32, [None, 4]), sample(5, 2))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("abc,cde->abde", [(2, 3, 4), (4, 5, 6)]),
        ("aecd,abcd->acbe", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,...jk->...ki", [(3, 1, 2, 4), (5, 4, 6)]),
        ("iij,kl->lj", [(3, 3, 2), (4, 5)]),
        ("i...i->...", [(3, 2, 3)]),
        ("i,i->", [(0,), (0,)]),
    ],
)
def test_einsum(equation, shapes):
    operands = [sample(*shape) for shape in shapes]
    assert_close(run_op("Einsum", operands, equation=equation), np.einsum(equation, *operands))


@pytest.mark.parametrize("equation", ["ij", "ijk->i", "ii->i", "ij->k", "...j->j", "i.j->i", "ij,jk->ik"])
def test_bad_equations_fail(equation):
    with raises(Code.INVALID_ARGUMENT):
        run_op("Einsum", [sample(2, 3)], equation=equation)


def test_cross_entropies():
    logits, labels = sample(3, 5) * 50, np.int32([4, 0, 2])
    logarithms, one_hot = logits - np.logaddexp.reduce(logits, 1, keepdims=True), np.eye(5, dtype=np.float32)[labels]
    for loss, gradient in (
        run_op("SoftmaxCrossEntropyWithLogits", logits, one_hot),
        run_op("SparseSoftmaxCrossEntropyWithLogits", logits, labels),
    ):
        assert_close(loss, -logarithms[range(3), labels])
        assert_close(gradient, np.exp(logarithms) - one_hot)
    with raises(Code.INVALID_ARGUMENT, "labels"):
        run_op("SparseSoftmaxCrossEntropyWithLogits", logits, labels + 1)


@pytest.mark.parametrize(("suffix", "lengths"), [("", [7]), ("2D", [5, 6]), ("3D", [2, 3, 8])])
def test_fourier_transforms(suffix, lengths):
    x, z, axes = sample(2, 3, 5, 8), sample(2, 3, 5, 8, dtype=np.complex64), range(-len(lengths), 0)
    assert_close(run_op(f"FFT{suffix}", z), np.fft.fftn(z, axes=axes))
    assert_close(run_op(f"IFFT{suffix}", z), np.fft.ifftn(z, axes=axes))
    assert_close(run_op(f"RFFT{suffix}", x, lengths), np.fft.rfftn(x, lengths, axes))
    assert_close(run_op(f"IRFFT{suffix}", z, lengths), np.fft.irfftn(z, lengths, axes))


any_dtype = pytest.mark.parametrize("dtype", [np.float32, np.complex128])
any_shape = pytest.mark.parametrize("shape", [(2, 5, 3), (20, 33), (3, 0)])
either_size = pytest.mark.parametrize("full", [False, True])


def assert_orthonormal(q):
    assert_close(adjoint(q) @ q, np.broadcast_to(np.eye(q.shape[-1]), (*q.shape[:-2], q.shape[-1], q.shape[-1])))


@any_dtype
@any_shape
@either_size
def test_qr(dtype, shape, full):
    a = sample(*shape, dtype=dtype)
    q, r = run_op("Qr", a, full_matrices=full)
    assert q.shape[-1] == (shape[-2] if full else min(shape[-2:]))
    assert_orthonormal(q)
    assert_array_equal(r, np.triu(r))
    assert_close(q @ r, a)


@any_dtype
@any_shape
@either_size
def test_svd(dtype, shape, full):
    a, rank = sample(*shape, dtype=dtype), min(shape[-2:])
    s, u, v = run_op("Svd", a, full_matrices=full)
    assert (u.shape[-1], v.shape[-1]) == (shape[-2:] if full else (rank, rank))
    assert_orthonormal(u)
    assert_orthonormal(v)
    assert_close(u[..., :rank] * s[..., None, :] @ adjoint(v[..., :rank]), a)
    assert_close(run_op("Svd", a, compute_uv=False)[0], np.linalg.svd(a, compute_uv=False))


@any_dtype
def test_eigenvectors_use_only_the_lower_triangle(dtype):
    a = sample(2, 9, 9, dtype=dtype)
    a += adjoint(a)
    e, v = run_op("SelfAdjointEigV2", np.tril(a))
    assert_close(e, np.linalg.eigvalsh(a))
    assert_orthonormal(v)
    assert_close(a @ v, v * e[:, None, :])


@any_dtype
def test_solvers(dtype):
    a, b = sample(2, 6, 6, dtype=dtype) + 3 * np.eye(6, dtype=dtype)[::-1], sample(2, 6, 4, dtype=dtype)
    assert_close(run_op("MatrixInverse", a), np.linalg.inv(a))
    assert_close(adjoint(a) @ run_op("MatrixSolve", a, b, adjoint=True), b)
    assert_close(run_op("MatrixDeterminant", a), np.linalg.det(a))
    factor = run_op("Cholesky", a @ adjoint(a))
    assert_close(factor, np.linalg.cholesky(a @ adjoint(a)))
    assert_close(factor[0] @ run_op("MatrixTriangularSolve", factor[0], b), b)
    lu, order = run_op("Lu", a[0])
    assert_close((np.tril(lu, -1) + np.eye(6)) @ np.triu(lu), a[0][order])
    assert_close(run_op("MatrixSolveLs", b[0], a[0], np.float64(0), fast=False), np.linalg.pinv(b[0]) @ a[0])


def test_singular_matrices():
    singular = np.float32([[1, 2], [2, 4]])
    assert run_op("LogMatrixDeterminant", singular) == [0, -np.inf]
    assert_array_equal(run_op("Cholesky", -singular), [[np.nan, 0], [np.nan, np.nan]])
    with raises(Code.INVALID_ARGUMENT, "not invertible"):
        run_op("MatrixInverse", singular)


@pytest.mark.parametrize("shape", [(1 << 17,), (3 * 5**7,), (2, 70_001), (11, 1009)])
def test_long_transforms(shape):
    rng = np.random.default_rng(0)
    z = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    np.testing.assert_allclose(run_op("FFT", z), np.fft.fft(z), atol=1e-9)
    np.testing.assert_allclose(run_op("IFFT", z.astype(np.complex64)), np.fft.ifft(z), atol=1e-6)

"""Forward mode in PyTorch and JAX agrees with reverse mode, and linear calls can be transposed."""

import gc
import weakref

import numpy as np
import pytest
from differentiable import CASES, EXPRESSIONS, INDEX, LABELS, function, inputs
from hypothesis import given, settings
from hypothesis import strategies as st
from machine import needs
from numpy.testing import assert_allclose

import fastidx as fx

torch, jax, jnp = needs("torch"), needs("jax"), needs("jax.numpy")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


@pytest.fixture(autouse=True, scope="module")
def _x64():
    with jax.enable_x64():
        yield


class Torch:
    array, transforms = staticmethod(torch.as_tensor), torch.func


class Jax:
    array, transforms = staticmethod(jnp.asarray), jax


each_framework = pytest.mark.parametrize("framework", [Torch, Jax])


@each_framework
@pytest.mark.parametrize("name", [*CASES, *EXPRESSIONS])
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32), tied=st.booleans())
def test_the_tangent_is_the_transpose_of_the_gradient(framework, name, seed, tied):
    rng, call, way = np.random.default_rng(seed), function(name), framework.transforms
    arrays = [x * rng.uniform(0.9, 1.1, x.shape) for x in inputs(name)]
    arrays = tuple(framework.array(np.ceil(x * 2) if tied else x) for x in arrays)
    tangents = tuple(framework.array(rng.normal(size=x.shape)) for x in arrays)
    result, tangent = way.jvp(call, arrays, tangents)
    expected, pullback = way.vjp(call, *arrays)
    g = framework.array(rng.normal(size=result.shape))
    backwards = sum((d * t).sum().item() for d, t in zip(pullback(g), tangents, strict=True))
    assert_allclose(result, expected, rtol=0, strict=True)
    assert tangent.shape == result.shape
    assert_allclose((tangent * g).sum().item(), backwards, rtol=1e-9, atol=1e-11)


SMOOTH = [
    lambda x: fx.var(x),
    lambda x: (fx.group_reduce(x, LABELS, "logsumexp", fill=0) ** 2).sum(),
    lambda x: (fx.group_softmax(x, LABELS) ** 2).sum(),
    lambda x: fx.prod(fx.rolling(x, 3, "max")),
    lambda x: fx.sum(fx.scan(x, "prod"), weights=fx.gather(x, INDEX)),
    lambda x: fx.prod(fx.std(fx.view(x.reshape(3, 2), [[0, 1], [1, 2]]), 1)),
    lambda x: fx.prod(fx.fold(fx.windows(x, 2), 6)),
    lambda x: fx.prod(fx.scatter(x * x, INDEX, x, "mean", include_self=True)),
]


@each_framework
@pytest.mark.parametrize("call", SMOOTH)
def test_second_derivatives_in_any_order_of_the_modes(framework, call):
    way, x = framework.transforms, framework.array(np.array([0.3, 1.5, -0.7, 2.0, 1.1, 0.9]))
    expected = way.jacrev(way.jacrev(call))(x)
    assert abs(expected).max() > 1e-3
    for outer, inner in [(way.jacfwd, way.jacfwd), (way.jacrev, way.jacfwd)]:
        assert_allclose(outer(inner(call))(x), expected, atol=1e-12)
    assert_allclose(way.hessian(call)(x), expected, atol=1e-12)


@each_framework
def test_a_tangent_is_summed_as_accurately_as_a_value(framework):
    t = framework.array(np.tile(np.float32([1e8, 1, -1e8]), 999))
    assert framework.transforms.jvp(fx.sum, (t,), (t,))[1] == 999


@each_framework
def test_a_gap_leaves_no_trace_in_a_tangent(framework):
    x, t = map(framework.array, (np.array([1, np.nan, 3.0]), np.array([2, np.nan, 6.0])))
    for op, expected in [("nansum", 8), ("nanmean", 4), ("nanmax", 6), ("nanvar", 4)]:
        assert framework.transforms.jvp(getattr(fx, op), (x,), (t,))[1] == expected


@each_framework
def test_counts_and_positions_are_constants(framework):
    def call(x):
        return fx.argmax(x) * x + fx.group_reduce(x, [0, 0], "count", dtype="f8")

    x = framework.array(np.array([1.0, 2.0]))
    assert framework.transforms.jvp(call, (x,), (x,))[1].tolist() == [1, 2]


def test_dual_tensors_are_written_in_place_even_without_grad():
    duals = torch.autograd.forward_ad
    with torch.no_grad(), duals.dual_level():
        x, out = duals.make_dual(torch.ones(3), torch.tensor([1.0, 2, 4])), torch.zeros(2)
        fx.scatter(out, [1, 1, 0], x, "sum")
        assert duals.unpack_dual(out).tangent.tolist() == [4, 3]
        assert duals.unpack_dual(fx.sum(torch.ones(2))).tangent is None


LINEAR = [
    lambda x: fx.gather(x, INDEX),
    lambda x: fx.scatter(x, INDEX, 2 * x),
    lambda x: fx.scatter(jnp.zeros(6), INDEX, x, "sum"),
    lambda x: fx.group_reduce(fx.view(x, INDEX), LABELS, weights=np.arange(6.0), size=6),
    lambda x: fx.group_reduce(np.arange(6.0), LABELS, weights=x),
    lambda x: fx.group_reduce(x, LABELS, "mean", weights=np.arange(1.0, 7), fill=0),
    lambda x: fx.segment_reduce(x, [0, 2, 6], "last"),
    lambda x: fx.rolling(x, 3, "mean", align="center", border="wrap"),
    lambda x: fx.scan(x, "ewm", alpha=0.5),
    lambda x: fx.fold(fx.windows(x, 2), 6),
    lambda x: fx.matmul(x.reshape(2, 3), fx.view(jnp.eye(3), [2, 2, 0])).ravel(),
    lambda x: fx.mean(x.reshape(2, 3), 0),
]


@pytest.mark.parametrize("way", [lambda f: f, jax.jit])
@pytest.mark.parametrize("call", LINEAR)
def test_a_linear_call_can_be_transposed(call, way):
    matrix = np.stack([call(row) for row in jnp.eye(6)])
    y = jnp.arange(1.0, 1 + matrix.shape[1])
    assert_allclose(jax.linear_transpose(way(call), jnp.ones(6))(y)[0], matrix @ y, atol=1e-13)


@pytest.mark.parametrize("solver", ["gmres", "bicgstab"])
def test_a_solver_takes_a_sparse_product(solver):
    def product(weights, x):
        return 9 * x + fx.group_reduce(fx.view(x, INDEX), LABELS, weights=weights, size=6)

    def ours(weights):
        solve = getattr(needs("jax.scipy.sparse.linalg"), solver)
        return solve(lambda x: product(weights, x), b, tol=1e-13)[0]

    def dense(weights):
        return jnp.linalg.solve(
            9 * jnp.eye(6) + jnp.zeros((6, 6)).at[LABELS, INDEX].add(weights), b
        )

    b, weights = jnp.arange(1.0, 7), jnp.linspace(0.5, 2, 6)
    assert_allclose(ours(weights), dense(weights), rtol=1e-9)
    for mode in (jax.jacrev, jax.jacfwd):
        assert_allclose(jax.jit(mode(ours))(weights), mode(dense)(weights), atol=1e-9)


def test_no_cache_of_jax_keeps_a_numpy_index_alive(monkeypatch):
    module, sites = needs("fastidx._frameworks.jax.traced"), []
    make = module._Site

    def watched(*fields):
        sites.append(weakref.ref(site := make(*fields)))
        return site

    monkeypatch.setattr(module, "_Site", watched)
    for way in (jax.grad, jax.jacfwd):
        way(lambda x: fx.gather(x, INDEX).sum())(jnp.ones(3))
    gc.collect()
    assert sites
    assert not any(site() for site in sites)

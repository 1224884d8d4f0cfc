import numpy as np
import pytest
from differentiable import CASES, EXPRESSIONS, LABELS, function, inputs
from machine import needs
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

jax = needs("jax")
jnp, check_grads = needs("jax.numpy"), needs("jax.test_util").check_grads


@pytest.fixture
def _x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.usefixtures("_x64")
@pytest.mark.parametrize("name", [*CASES, *EXPRESSIONS])
def test_eager_jit_vmap_and_two_derivatives(name):
    call, arrays = function(name), list(map(jnp.asarray, inputs(name)))
    expected = call(*inputs(name))
    assert isinstance(call(*arrays), jax.Array)
    assert_array_equal(call(*arrays), expected, strict=True)
    batched = jax.jit(jax.vmap(call))(*(jnp.stack([x, x]) for x in arrays))
    assert_array_equal(batched, np.stack([expected] * 2), strict=True)
    jitted = jax.jit(call)
    check_grads(lambda *xs: jitted(*map(jnp.asarray, xs)), arrays, order=2, modes=["rev"], eps=1e-6)


def test_gradients_without_jit_and_without_x64():
    values = jnp.array([3.0, 4.0])
    assert jax.grad(lambda v: fx.scatter(jnp.zeros(2), [1, 1], v).sum())(values).tolist() == [0, 1]
    assert jax.grad(lambda v: fx.scatter(jnp.zeros(2), [1, 1], v).sum())(3.0) == 1
    product = jax.grad(lambda x: fx.group_reduce(x, [0, 0, 0], "prod").sum())
    assert product(jnp.array([0.0, 3, 4])).tolist() == [12, 0, 0]
    peak = jax.vmap(jax.grad(lambda x: fx.rolling(x, 2, "max").sum()))
    assert peak(jnp.array([[1.0, 1, 2], [3, 2, 1]])).tolist() == [[0.5, 0.5, 1], [1, 1, 0]]


def test_a_result_is_narrowed_once():
    for call in (lambda f: f, jax.jit):
        total = call(fx.sum)(jnp.full(300, 255, jnp.uint8))
        assert (total, total.dtype) == (76500, jnp.uint32)
        assert call(fx.mean)(jnp.full(3, 2**31 - 1)) == np.float32(2**31)
        assert call(fx.argmax)(jnp.ones(3, jnp.bfloat16)).dtype == jnp.int32
        out = call(lambda x: fx.scatter(x, [0] * 4, 1, "sum"))(jnp.array([2.0**24]))
        assert out[0] == 2**24 + 4


def test_an_update_makes_a_new_array():
    a = jnp.zeros(3)
    assert fx.scatter(a, [1], 5).tolist() == fx.at(a)[1].set(5).tolist() == [0, 5, 0]
    assert not a.any()


def test_traced_indices():
    def layer(x, source, target):
        return fx.group_reduce(fx.view(x, source), target, "mean", size=4, fill=0)

    x, source = jnp.arange(8.0).reshape(4, 2), jnp.array([0, 1, 2, 3, 3, 3])
    expected, pullback = fx.vjp(
        fx.group_reduce, fx.view(np.asarray(x), source), LABELS, "mean", fill=0
    )
    assert_array_equal(jax.jit(layer)(x, source, LABELS), expected)
    got = jax.jit(jax.grad(lambda *args: layer(*args).sum()))(x, source, LABELS)
    assert_allclose(got, pullback(np.ones((4, 2)))[0], rtol=1e-6)
    assert jax.jit(lambda i: fx.gather(np.arange(4.0), i))(source[:2]).tolist() == [0, 1]
    assert isinstance(fx.plan(source, 4).unique, jax.Array)
    with pytest.raises(Exception, match=r"index\[3\] is 3"):
        jax.jit(fx.gather)(x[:3], source).block_until_ready()


def test_what_jax_cannot_do_is_named():
    x, index = jnp.ones(3), jnp.arange(3)
    for message, call in [
        ("forward-mode", lambda: jax.jvp(fx.sum, (x,), (x,))),
        ("size must be given", lambda: jax.jit(fx.group_reduce)(x, index)),
        ("size must be static", lambda: jax.jit(lambda n: fx.group_reduce(x, index, size=n))(3)),
        ("values of a mask", lambda: jax.jit(lambda x: fx.gather(x, x > 0))(x)),
        ("outside jit", lambda: jax.jit(lambda i: fx.plan(i, 3))(index)),
        ("cannot be written", lambda: fx.sum(x, out=jnp.zeros(()))),
        ("cannot be written", lambda: fx.view(x, index).__setitem__(0, 1)),
        ("no strides", lambda: fx.as_strided(x, (1,), (4,))),
        (
            "array to write must be one too",
            lambda: jax.jit(lambda x: fx.scatter(np.ones(3), index, x))(x),
        ),
        (
            "a is a JAX array, but b is a PyTorch array",
            lambda: fx.vecdot(x, needs("torch").ones(3)),
        ),
    ]:
        with pytest.raises(TypeError, match=message):
            call()

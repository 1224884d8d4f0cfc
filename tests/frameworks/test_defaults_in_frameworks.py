"""Tensors, JAX arrays and Dask arrays get NumPy arrays' rules for no values and for overflow."""

import numpy as np
import pytest
from machine import needs
from numpy.testing import assert_array_equal

import fastidx as fx

torch, jax, da = needs("torch"), needs("jax"), needs("dask.array")


def under_jit(call, x):
    with jax.enable_x64():
        return np.asarray(jax.jit(call)(x))


def in_jax(call, x):
    with jax.enable_x64():
        return np.asarray(call(jax.numpy.asarray(x)))


WAYS = {
    "tensor": lambda call, x: call(torch.tensor(x)).numpy(),
    "vmap": lambda call, x: torch.vmap(call)(torch.tensor(x)[None])[0].numpy(),
    "jax": in_jax,
    "jit": under_jit,
    "dask": lambda call, x: call(da.from_array(x, 1)).compute(scheduler="sync"),
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
ONE_KEY = fx.factorize(["a", None])


@each_way
@pytest.mark.parametrize(
    ("call", "filled"),
    [
        (lambda x, **k: fx.group_reduce(x, [0, 2], "max", **k), [-5, 9, -7]),
        (lambda x, **k: fx.group_reduce(x, [0, 2], "argmax", **k), [0, 9, 1]),
        (lambda x, **k: fx.gather(x[:1], ONE_KEY, **k), [-5, 9]),
        (lambda x, **k: fx.scan(x, by=ONE_KEY, **k), [-5, 9]),
        (lambda x, **k: fx.rolling(x, 2, "argmin", align="trailing", min_count=2, **k), [9, 1]),
    ],
)
def test_no_number_is_invented(way, call, filled):
    x = np.array([-5, -7])
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="Pass fill="):
        way(call, x)
    assert way(lambda x: call(x, fill=9), x).tolist() == filled


@each_way
def test_a_row_without_a_label_is_nan(way):
    x = np.array([1.5, 2.5])
    assert_array_equal(way(lambda x: fx.gather(x[:1], ONE_KEY), x), [1.5, np.nan])
    assert_array_equal(way(lambda x: fx.scan(x, by=ONE_KEY), x), [1.5, np.nan])


@each_way
@pytest.mark.parametrize(
    "call",
    [
        fx.sum,
        fx.prod,
        fx.scan,
        lambda x: fx.group_reduce(x, [0, 0]),
        lambda x: fx.rolling(x, 2, "sum"),
        lambda x: fx.vecdot(x, x),
    ],
)
def test_no_total_wraps(way, call):
    with pytest.raises((OverflowError, jax.errors.JaxRuntimeError), match="does not fit in int64"):
        way(call, np.array([2**62, 2**62]))


@each_way
def test_a_dot_product_widens(way):
    assert way(lambda x: fx.vecdot(x, x), np.uint8([200, 200])) == 80000


@each_way
def test_ambiguous_weights_are_refused(way):
    with pytest.raises(ValueError, match=r"w\[:, None\]"):
        way(lambda x: fx.group_reduce(x, [0, 1], weights=x[0]), np.ones((2, 2)))


def test_the_gradient_of_a_variance_with_negative_weights():
    x = torch.tensor([1.0, 2, 4], dtype=torch.float64, requires_grad=True)
    w = torch.tensor([-1.0, -1, -2], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x, w: fx.var(x, weights=w), (x, w))

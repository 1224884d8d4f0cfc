"""Exact sums of Dask arrays, tensors and JAX arrays have the bits of those of NumPy arrays."""

import numpy as np
import pytest
from exact_arithmetic import PATTERNS, TINY, Case, assert_same, group_lengths, hard_values
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from lazy import computed, da, nothing_is_computed_unasked, xr  # noqa: F401
from machine import bits, needs

import fastidx as fx

# Its first row has a tie that only the least double breaks, and its second cancels.
HARD = np.array([[1e300, 1, 2.0**-53, TINY, -1e300], [1e100, 3, -1e100, 1, 1]])
SUMS, LABELS = [1 + 2.0**-52, 5], np.repeat([0, 1], 5)
CALLS = {
    "axis": lambda x: fx.sum(x, 1, method="exact"),
    "groups": lambda x: fx.group_reduce(x.reshape(-1), LABELS, size=2, method="exact"),
    "segments": lambda x: fx.segment_reduce(x.reshape(-1), [0, 5, 10], method="exact"),
    "scatter": lambda x: fx.scatter(x[:, 0] * 0, LABELS, x.reshape(-1), "sum", method="exact"),
}


def chunked(draw, a):
    cuts = [np.unique([0, *draw.rng.integers(0, n + 1, draw.one([0, 2, 11])), n]) for n in a.shape]
    return da.from_array(a, tuple(tuple(np.diff(x).tolist()) or (0,) for x in cuts))


@pytest.mark.parametrize("pattern", PATTERNS)
@given(data=st.data())
def test_any_dask_chunks(pattern, data):
    draw = Draw(data)
    case = Case(draw, pattern, group_lengths(draw))
    case.values, case.width = case.values[:, :2], min(case.width, 2)
    if draw.chance():
        case.shuffle(draw.rng)
    values, keywords = chunked(draw, case.values), case.keywords()
    labels = chunked(draw, case.labels) if draw.chance() else case.labels
    got = fx.group_reduce(values, labels, case.op, size=case.size, dtype=case.dtype, **keywords)
    assert_same(computed(got), case.expected())

    axis = draw.one([0, 1, None])
    wanted = fx.reduce(case.values, case.op, axis, **keywords)
    assert bits(computed(fx.reduce(values, case.op, axis, **keywords))) == bits(wanted)

    old = hard_values(draw.rng, got.size, case.dtype, pattern).reshape(got.shape)
    keywords["include_self"] = True
    wanted = fx.scatter(old.copy(), case.labels, case.values, case.op, **keywords)
    got = fx.scatter(chunked(draw, old), labels, values, case.op, **keywords)
    assert bits(computed(got)) == bits(wanted)


def test_dask_with_initial_and_where():
    a = da.from_array(HARD[0, 1:], 1)
    got = fx.sum(a, initial=1e300, where=np.ones(4, bool), method="exact")
    assert computed(got) == SUMS[0]


def test_xarray():
    needs("fastidx.xarray")
    assert xr.DataArray(HARD).fx.reduce("sum", "dim_1", method="exact").data.tolist() == SUMS


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize("name", CALLS)
def test_tensors(name):
    torch = needs("torch")
    x = torch.tensor(HARD, requires_grad=True)
    for call in (CALLS[name], torch.compile(CALLS[name], backend="aot_eager", fullgraph=True)):
        result = call(x)
        assert result.tolist() == SUMS
        (gradient,) = torch.autograd.grad(result, x, torch.tensor([2.0, 3]))
        assert gradient.tolist() == [[2] * 5, [3] * 5]
    assert torch.vmap(CALLS[name])(torch.stack([x, x.flip(1)])).tolist() == [SUMS] * 2


def test_the_gradient_of_a_weighted_mean():
    torch = needs("torch")
    arrays = [torch.rand(3, 4, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    assert torch.autograd.gradcheck(lambda x, w: fx.mean(x, 1, weights=w, method="exact"), arrays)
    x = torch.tensor([1, 2**-8, 2**-100], dtype=torch.bfloat16)
    assert fx.sum(x, method="exact").item() == 1 + 2**-7


@pytest.mark.parametrize("name", CALLS)
def test_jax(name):
    jax, call = needs("jax"), CALLS[name]
    with jax.enable_x64():
        x = jax.numpy.asarray(HARD)
        assert call(x).tolist() == jax.jit(call)(x).tolist() == SUMS
        assert jax.jit(jax.vmap(call))(jax.numpy.stack([x, x[:, ::-1]])).tolist() == [SUMS] * 2
        assert jax.grad(lambda x: call(x)[1])(x).tolist() == [[0] * 5, [1] * 5]

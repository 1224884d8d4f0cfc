"""The same calls on every kind of array give the same shapes, types, values and errors."""

from contextlib import contextmanager

import machine
import mirror
import numpy as np
import pytest
from machine import needs
from numpy.testing import assert_allclose

import fastidx as fx

ARRAYS = {
    "x": np.arange(12, dtype=np.float32).reshape(4, 3) % 5,
    "row": np.array([1.0, 2.0, 4.0]),
    "small": np.arange(12, dtype=np.int8).reshape(4, 3) * 10,
    "z": np.array([1 + 2j, 3, -1j], np.complex64),
    "mask": np.arange(12).reshape(4, 3) % 4 > 0,
    "none": np.zeros((0, 3)),
    "cube": np.arange(12, dtype=np.float32).reshape(2, 3, 2),
    "index": np.array([1, 0, 1, 1]),
    "along": np.array([[2], [0], [1], [1]], np.int32),
    "odd": np.array([np.nan, 0.0, np.inf, -0.0, 2.5], np.float32),
    "offsets": np.array([0, 1, 1, 4]),
}
GOOD = """
    gather(x, index)
    gather(small, along, 1, bounds="drop", fill=-1)
    gather(x, (index, index))
    gather(z, index, None)
    gather_along(x, along)
    scatter(x, index, row)
    scatter(small, index, 100, "sum")
    scatter(x, index, small, "mean", include_self=False)
    scatter(x, index, x, "sum", weights=along)
    scatter_along(x, along, 7, "max")
    at(x)[index, 1:].get()
    at(x)[..., index].subtract(1)
    sum(small)
    sum(x, 0, weights=row, keepdims=True)
    sum(x, 1, weights=2.0)
    sum(none, 0)
    prod(z)
    mean(small, (0, 1), where=mask)
    var(z, ddof=1)
    nanstd(x, -1, dtype="f8")
    max(small, 0, initial=95)
    min(x, 1, where=mask, initial=3)
    argmax(x, 0)
    any(x, ())
    count_nonzero(mask, 1)
    logsumexp(small, 1)
    vecdot(x, row)
    group_reduce(small, index, size=3)
    group_reduce(x, index, "argmin", size=3, fill=-1)
    group_reduce(x, index, "var", size=3, fill=-1)
    group_reduce(small, index, "xor", size=2)
    group_reduce(x, (index, index), "last", size=(2, 2))
    group_softmax(x, index, size=2)
    segment_reduce(small, offsets, "mean")
    segment_softmax(x, offsets)
    rolling(small, 2, "sum", axis=0)
    rolling(small, (3, 2), "max", align="center", min_count=4)
    rolling(none, 3, axis=0, align="trailing")
    rolling(small, (3, 2), "median", align="center", border="reflect")
    rolling(x, 2, "nanquantile", axis=0, q=[0.1, 0.5])
    rolling(x[:, :1], 1, "mean", axis=1, by=small[0, :1], align="trailing")
    rolling(x[:, :1], 3, "median", axis=1, on=x[0, :1], align="trailing")
    reduce(x, ("skew", "slope"), 1, other=row)[1]
    group_reduce(x, index, "nancorr", other=small, size=2)
    group_reduce(small, index, "max", where=mask, size=2, fill=0)
    group_reduce(x, index, "median", weights=along, size=2)
    rolling(x, 2, "cov", axis=0, other=small, where=mask)
    rolling(small, (2, 2), "sum", footprint=[[True, False], [True, True]], align="center")
    rolling(x, 3, "rank", axis=0, align="trailing")
    scan(x, "ewm", halflife=2, on=offsets)
    scan(x, "nanlast", limit=1, where=mask)
    rank(small, by=index, descending=True)
    top_k(x, 2, axis=1)[0]
    top_k(small, 9, fill=0)[1]
    shift(x, -1)
    shift(small, by=index, fill=0)
    scan(small)
    scan(x, "nanewm", alpha=0.5, reverse=True, by=index)
    scan(none, "argmax")
    median(small[:1], 0)
    nanquantile(x[:1], [0.25, 1], 0, keepdims=True, method="nearest")
    group_reduce(x[:1], index[:1], "quantile", q=[0.5], size=4)
    windows(x, 2, axis=0, step=2)
    fold(x, 6, "mean")
    matmul(small, view(x, [0, 1, 1]))
    gather_matmul(x, cube, index)
    sum(view(x, along), 1)
    reduce(x, "last", 0)
    reduce(x, ("min", "std"), 1, ddof=1)[1]
    nanmean(x, 1, weights=row)
    std(small, 1, mean=along, correction=1)
    group_reduce(x, index, ("count", "var"), size=3, weights=along)[1]
    fold(x, 6, "mean", weights=row, fill=-1)
    bins(x, 3, (0, 3)).codes
    bins(small, [0, 15, 20, 100]).edges
    group_reduce(x, bins(x, [0, 1, 4]), "max")
    group_reduce(x, (bins(index, 2, (0, 2)), index), size=(2, 2))
    gather(row, bins(small, 3, (0, 90)))
    histogram(x, 4, (0, 4))[0]
    histogram(x, 4, (0, 4), weights=small, axis=0)[0]
    histogram((x, small), (2, 3), ((0, 4), (0, 99)))[0]
"""
BAD = """
    gather(x, row)
    gather(x, index, 2)
    gather(x, index, 0.0)
    gather(x, (index, index, index))
    gather(x, index, bounds="skip")
    gather(small, index, bounds="drop", fill=0.5)
    gather_along(x, index)
    scatter(x, offsets, cube)
    scatter(small, index, x)
    scatter(small, index, 300)
    scatter(x, index, x, "mean")
    scatter(x, index, x, "var")
    scatter(x, index, x, "max", weights=x)
    scatter(x, index, x, "prod", method="atomic")
    scatter_along(x, along, row)
    at(x)[index, 0, 0].get()
    at(mask)[index].subtract(True)
    sum(x, (0, 0))
    sum(x, 0, weights=index)
    sum(x, where=x)
    sum(z, dtype="f4")
    var(x, ddof="1")
    max(none, 0)
    max(x, where=mask)
    max(z)
    argmin(none)
    vecdot(x, index)
    group_reduce(row, index, size=2)
    group_reduce(x, index, size=-1)
    group_reduce(x, index, "middle", size=2)
    group_reduce(x, index, "quantile", size=4)
    quantile(x, 1.5)
    scan(x, "ewm")
    scan(x, by=index[1:])
    rolling(x, 2, axis=0, by=index, align="valid")
    rolling(x, 2, axis=0, other=x)
    rolling(x, 2, axis=0, footprint=[False, False])
    reduce(x, "corr")
    scan(x, "ewm", halflife=-1)
    rank(z)
    top_k(x, -1)
    shift(small)
    group_reduce(x, index, "or", size=2)
    group_reduce(x, index, size=2, weights=index)
    group_reduce(x, (index, index), size=2)
    group_softmax(z, along, size=2)
    segment_reduce(x, along)
    segment_softmax(x, row)
    rolling(x, 5, axis=0)
    rolling(x, 2)
    rolling(x, 2, axis=0, align="left")
    rolling(small, 2, "min", axis=0, min_count=1, dtype="i4")
    windows(x, 0, axis=0)
    fold(x, 7)
    matmul(x, x)
    reduce(x, ("sum", "xor"))
    mean(z, weights=row)
    bins(x, [2, 1])
    bins(z, 2, (0, 1))
    group_reduce(x, bins(index, 2, (0, 2)), size=3)
    gather_matmul(x, x, index)
"""
NOT_LAZY = ("_along", "softmax", "segment", "windows", "fold", "matmul", "view")


def accumulated(x, index):
    acc = fx.Accumulator("var", 2)
    for part in (slice(1), slice(1, None)):
        acc.update(x[part], index[part])
    return acc.result()


FUNCTIONS = {name: getattr(fx, name) for name in fx.__all__} | {"accumulated": accumulated}


def run(call, wrap):
    arrays = {name: wrap(a.copy()) for name, a in ARRAYS.items() if name in call}
    return eval(call, FUNCTIONS | arrays)


# Each kind makes a call, and returns a NumPy array, or only a shape and a type.


def on_xarray(call):
    if call.startswith(("scatter", "at")):  # which need a real array to write
        return run(call, lambda a: a if a.ndim == 2 and a.size == 12 else labelled(a))
    return run(call, labelled)


def labelled(a):
    """Axes of one length have one name, since axes with different names do not go together."""
    dims = [f"{n}" + "'" * a.shape[:d].count(n) for d, n in enumerate(a.shape)]
    return needs("xarray").DataArray(a, dims=dims)


def on_torch(call):
    return run(call, needs("torch").from_numpy).numpy()


def on_meta(call):
    torch = needs("torch")
    result = run(call, lambda a: torch.from_numpy(a).to("meta"))
    assert result.is_meta
    return tuple(result.shape), torch.empty((), dtype=result.dtype).numpy().dtype


@contextmanager
def jax_x64():
    with needs("jax").enable_x64():
        yield needs("jax")


def on_jax(call):
    with jax_x64() as jax:
        result = run(call, jax.numpy.asarray)
        assert isinstance(result, jax.Array)
        return np.asarray(result)


def under_jit(call):
    with jax_x64() as jax:
        return np.asarray(jax.jit(lambda arrays: eval(call, FUNCTIONS | arrays))(ARRAYS))


def on_dask(call):
    result = run(call, lambda a: needs("dask.array").from_array(a, 2))
    if call.endswith(".edges"):  # which need no values
        return result
    found = np.asarray(result.compute(scheduler="sync"))
    assert (found.shape, found.dtype) == (result.shape, result.dtype)
    return found


def on_cupy(call):
    return mirror.download(run(call, mirror.to_device))


KINDS = [on_xarray, on_torch, on_meta, on_jax, under_jit, on_dask]
each_kind = pytest.mark.parametrize("kind", KINDS if machine.device == "cpu" else [on_cupy])


def lines(text):
    return pytest.mark.parametrize("call", [line.strip() for line in text.strip().splitlines()])


@each_kind
@lines(GOOD)
def test_a_good_call(call, kind):
    expected = np.asarray(run(call, np.asarray))
    if kind is on_dask and any(word in call for word in NOT_LAZY):
        with pytest.raises(TypeError, match="no Dask form"):
            kind(call)
        return
    found = kind(call)
    if kind is on_meta:
        assert found == (expected.shape, expected.dtype)
    else:
        assert_allclose(found, expected, rtol=1e-6, strict=True)


@each_kind
@lines("""
    factorize(x).codes
    factorize((small, mask, x), sort=False).codes
    group_reduce(x, factorize(index))
    histogram(x, 3)[0]
    histogram(odd, 3)[1]
    factorize(odd, sort=False).codes
    accumulated(x, index)
""")
def test_a_call_that_needs_values(call, kind):
    if kind in (on_meta, under_jit, on_dask):
        with pytest.raises((TypeError, ValueError), match="lazy or traced"):
            kind(call)
    else:
        assert_allclose(kind(call), run(call, np.asarray), rtol=1e-6, strict=True)


@each_kind
@lines(BAD)
def test_a_bad_call(call, kind):
    with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as expected:
        run(call, np.asarray)
    with pytest.raises(expected.type) as found:
        kind(call)
    if not (kind is on_xarray and "do not line up" in str(found.value)):  # names come before shapes
        assert str(found.value) == str(expected.value)

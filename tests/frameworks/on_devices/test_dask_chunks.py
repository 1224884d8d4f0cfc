"""Dask arrays whose chunks are CuPy's give what the same calls give in memory."""

import machine
import numpy as np
import pytest
from machine import needs
from mirror import download, last_device, to_device
from numpy.testing import assert_allclose

import fastidx as fx

dask, da = needs("dask"), needs("dask.array")
pytestmark = pytest.mark.skipif(machine.device == "cpu", reason="it needs CuPy")

rng = np.random.default_rng(0)
ARRAYS = {
    "x": rng.normal(size=(60, 4)),
    "gaps": np.where(rng.random((60, 4)) < 0.2, np.nan, rng.integers(0, 5, (60, 4))),
    "whole": rng.integers(-9, 9, (60, 4)),
    "labels": rng.integers(0, 7, 60),
    "sparse": rng.integers(0, 500, 60),
    "mask": rng.random((60, 4)) < 0.7,
}
FUNCTIONS = {name: getattr(fx, name) for name in fx.__all__}
IN_MEMORY = {"known": np.sort(ARRAYS["labels"]), "times": np.arange(60) * 2}
CALLS = """
    sum(x)
    sum(whole, 0, where=mask)
    sum(x, 0, method="exact")
    var(x, 0, ddof=1)
    mean(x, 1, weights=x * x)
    nanargmax(gaps, 0)
    vecdot(x, x)
    group_reduce(x, labels, "mean", size=8)
    group_reduce(whole, sparse, "sum", size=500)
    group_reduce(x, known, "max")
    group_reduce(x, labels, "argmin", size=7)
    group_reduce(x, labels, "median", size=8)
    group_reduce(gaps, known, "nanmedian")
    gather(x, labels)
    gather(x, known)
    gather(x, sparse, bounds="drop", fill=3)
    scatter(x, labels, x)
    scatter(x, labels, 2.0, "sum")
    scatter(whole, known, whole, "max")
    rolling(x, 5, "std", axis=0)
    rolling(x, (3, 3), "median", align="center", border="reflect")
    rolling(x, 3, "mean", axis=0, by=labels, align="trailing")
    rolling(x, 5, "sum", axis=0, on=times, align="trailing")
    scan(whole, axis=0)
    scan(gaps, "nanlast", axis=0, by=labels)
    reduce(x, "median", 0)
    reduce(gaps, "nanquantile", q=[0.1, 0.5])
    reduce(whole, "mode")
    histogram(x, 5, range=(-2, 2))[0]
"""


@pytest.fixture(autouse=True)
def _on_the_arrays_device():
    with last_device():
        yield


def lazy(a):
    return da.from_array(to_device(a), (17, 3)[: a.ndim])


@pytest.mark.parametrize("chunk_size", ["128MiB", "300B"])
@pytest.mark.parametrize("call", CALLS.split("\n    ")[1:])
def test_a_call_stays_on_the_device(call, chunk_size):
    expected = eval(call, FUNCTIONS | IN_MEMORY | {k: a.copy() for k, a in ARRAYS.items()})
    with dask.config.set({"array.chunk-size": chunk_size, "scheduler": "sync"}):
        result = eval(call, FUNCTIONS | IN_MEMORY | {k: lazy(a) for k, a in ARRAYS.items()})
        found = result.compute()
    assert type(result._meta) is type(found) is type(to_device(expected))
    assert found.dtype == expected.dtype
    assert_allclose(download(found), expected, 1e-12, 1e-12)


def test_chunks_on_the_host_do_not_go_with_chunks_on_the_device():
    with pytest.raises(TypeError, match="a is on a GPU, but weights is on the host"):
        fx.sum(lazy(ARRAYS["x"]), weights=da.from_array(ARRAYS["x"]))


def test_errors_in_the_values_are_raised_by_compute():
    result = fx.gather(lazy(ARRAYS["x"]), lazy(ARRAYS["sparse"]))
    with pytest.raises(IndexError, match="axis 0 of a has length 60"):
        result.compute(scheduler="sync")
    with pytest.raises(OverflowError):
        fx.sum(lazy(np.full(60, 2**60))).compute(scheduler="sync")

"""Bins, histograms and factorize on a GPU. `on_gpu` holds codes and counts to the CPU's."""

import emulator
import numpy as np
import pytest
from inputs import misaligned, random_array
from machine import gpu_kernels, gpu_thresholds, reaching
from mirror import download, last_device, on_gpu, to_device
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

N = 20_000  # more than one launch of few entries takes
EDGES = {
    "even": (37, (-3.3, 9.1)),
    "whole": (16, (0, 16)),
    "uneven": ([-50, -1, 0, 0, 0.5, 7, 7.25, 99], None),
    "nearly even": (np.arange(20) + np.arange(20) % 3 * 0.4, None),
    "endless": ([-np.inf, 0, 1e300, np.inf], None),
}


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i4", "i8"])
@pytest.mark.parametrize("edges", EDGES)
def test_values_at_and_beside_every_edge(edges, dtype):
    rng, (bins, span) = np.random.default_rng(0), EDGES[edges]
    with np.errstate(all="ignore"):
        at = fx.bins(np.zeros(1, dtype), bins, span).edges.astype(dtype)
        near = [
            np.nextafter(at, at + d) if at.dtype.kind == "f" else at + d.astype(dtype)
            for d in np.array([-9, 9], "i1")
        ]
        x = np.concatenate([at, *near, rng.normal(4, 5, N).astype(dtype)]).astype(dtype)
    x[-99:] = random_array(rng, (99,), x.dtype, special=True)
    with gpu_thresholds("default", typed=True), reaching("tally", "resolve<BinOf"):
        counts, _ = on_gpu.histogram(x, bins, span)
        codes = on_gpu.bins(x, bins, span).codes
    assert_array_equal(counts, np.bincount(codes[codes >= 0], minlength=len(counts)))


@pytest.mark.parametrize("bounds", ["raise", "wrap", "drop"])
@pytest.mark.parametrize(("dtype", "size"), [("u1", 256), ("i1", 100), ("i2", 5000), ("i8", 3)])
def test_a_dense_index_is_counted_at_any_alignment(dtype, size, bounds):
    index = np.random.default_rng(0).integers(0 if bounds == "raise" else -2, size, N).astype(dtype)
    kept = index[index >= 0] if bounds == "drop" else index.astype(int) % size
    with gpu_thresholds("default", typed=True), reaching("tally"):
        for skipped in (0, 8):
            got = on_gpu.group_reduce(
                1, misaligned(index, skipped), "count", size=size, bounds=bounds
            )
            assert_array_equal(got, np.bincount(kept, minlength=size))
        with pytest.raises(IndexError):
            on_gpu.group_reduce(1, index, "count", size=1)


@pytest.mark.parametrize("bins", [9, 300])
@pytest.mark.parametrize("coordinates", [1, 2, 3, 4])
def test_weights_and_coordinates_need_no_codes(coordinates, bins):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(N, coordinates)).astype("f4"), rng.random(N)
    each, spans = (bins, 7, 2, 3)[:coordinates], [(-2, 2)] * coordinates
    with gpu_thresholds("default", typed=True), gpu_kernels() as names:
        for given in (None, weights):
            got, _ = on_gpu.histogram(tuple(x.T), each, spans, weights=given)
            assert_allclose(got, np.histogramdd(x, each, spans, weights=given)[0], rtol=1e-14)
    assert any(name.startswith("resolve") for name in names) == (coordinates > 3)


@pytest.mark.emulated
def test_a_histogram_needs_no_memory_for_each_value():
    x = to_device(np.arange(10 * N, dtype="f4"))
    before = emulator.machine.allocated
    fx.histogram(x, 50, (0, N), weights=x), fx.histogram(x.reshape(4, -1), 50, (0, N), axis=1)
    assert emulator.machine.allocated - before < N


def key_sets(dtype, rng):
    ends = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    odd = [ends.max, ends.min, 0, 1, *[np.nan, -0.0, np.inf] * (dtype.kind == "f")]
    yield rng.choice(np.array(odd, dtype), 3000)
    yield random_array(rng, (3000,), dtype)
    yield np.arange(3000).astype(dtype)
    yield np.full(3000, odd[-3], dtype)


@pytest.mark.parametrize("sort", [True, False])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u4", "i8", "u8"])
def test_the_table_of_keys_grows(dtype, sort):
    with gpu_thresholds("default", typed=True, first_table_bits=3), reaching("insert_keys"):
        for keys in key_sets(np.dtype(dtype), np.random.default_rng(0)):
            found = on_gpu.factorize(keys.reshape(30, -1).T, sort=sort)
            assert_array_equal(np.sort(found.keys), np.unique(keys[keys == keys]))


@pytest.mark.parametrize("sort", [True, False])
@pytest.mark.parametrize("tuning", ["default", "wide"])
def test_tuples_of_keys_with_gaps(tuning, sort):
    rng = np.random.default_rng(0)
    keys = rng.choice([1.5, np.nan, -2], 2000), rng.integers(0, 900, 2000), rng.random(2000) < 0.5
    with gpu_thresholds(tuning, typed=True), reaching("true>"):
        found = on_gpu.factorize(keys, sort=sort)
    assert_array_equal(found.codes < 0, np.isnan(keys[0]))


def test_dates_are_keys_and_have_bins():
    dates = np.array(["2020-03", "NaT", "1950-01", "2020-03"], "M8[D]")
    with last_device():
        found = fx.factorize(to_device(dates))
    assert_array_equal(download(found.codes), [1, -1, 0, 1])
    assert_array_equal(found.keys, dates[[2, 0]])
    counts, edges = fx.histogram(to_device(dates), 2)
    assert_array_equal(download(counts), [1, 2])
    assert_array_equal(download(edges), fx.histogram(dates, 2)[1])

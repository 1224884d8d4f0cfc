"""Scatters by atomics, on `out` itself or on a table of extremes, and those that set one value."""

import itertools

import emulator
import ml_dtypes
import numpy as np
import pytest
from machine import bits, gpu_kernels, gpu_thresholds, reaching
from mirror import on_gpu, to_device
from numpy.testing import assert_array_equal

import fastidx as fx
from fastidx._gpu.device import limits


@pytest.mark.parametrize("op", ["min", "nanmax", "argmax", "nanargmin"])
def test_extremes_of_every_three_odd_values_are_the_cpus(op):
    odd = [0.0, -0.0, 5e-324, -5e-324, np.inf, -np.inf, np.nan, -np.nan]
    values = np.array(list(itertools.product(odd, repeat=3)))
    labels, fill = np.indices(values.shape)[0], -1 if "arg" in op else None
    with gpu_thresholds("tables", typed=False), reaching("fill_table"):
        got, expected = (
            f.group_reduce(values, labels, op, size=513, fill=fill) for f in (on_gpu, fx)
        )
    assert bits(got) == bits(expected)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("op", ["min", "max", "argmax"])
def test_the_worst_integer_is_not_taken_for_an_empty_slot(op, dtype):
    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    with gpu_thresholds("tables", typed=False), reaching("fill_table"):
        got = on_gpu.group_reduce(ends, [0, 2], op, size=3, fill=7)
    assert_array_equal(got, np.array([0, 7, 1]) if op == "argmax" else np.insert(ends, 1, 7))


@pytest.mark.emulated
@pytest.mark.parametrize("op", ["max", "argmax"])
@pytest.mark.parametrize(("entries", "size"), [(4000, 200), (200, 4000)])
def test_a_table_grows_with_the_slots_or_the_entries_whichever_are_fewer(op, entries, size):
    values, labels = to_device(np.ones(entries)), to_device(np.arange(entries) % size)
    device = emulator.machine
    launches, allocated = device.launches, device.allocated
    with gpu_thresholds("tables", typed=False):
        result = fx.group_reduce(values, labels, op, size=size, fill=1)
    assert device.launches - launches <= (3 if size < entries else 5)
    assert device.allocated - allocated - result.nbytes <= min(16 * size, 96 * entries) + 16


@pytest.mark.parametrize(
    ("dtype", "op"), [("f4", "sum"), ("c16", "sum"), ("i1", "max"), ("u8", "xor")]
)
@pytest.mark.parametrize("size", [3, 9000])
def test_the_cache_loses_nothing_of_few_slots_or_of_a_busy_one(size, dtype, op):
    rng = np.random.default_rng(size)
    index = np.where(rng.random(9001) < 0.5, 2, rng.integers(-1, size, 9001))
    values = rng.integers(0, 99, 9001).astype(dtype)
    with gpu_thresholds("default", typed=True), reaching("Dense<1, false>"):
        got, expected = (
            f.scatter(np.ones(size, dtype), index, values, op, bounds="drop", method="atomic")
            for f in (on_gpu, fx)
        )
    assert_array_equal(got, expected)


def test_rows_are_added_by_vectors_with_their_subnormals():
    rng = np.random.default_rng(0)
    index, values = rng.integers(-1, 400, 777), rng.integers(0, 9, (777, 12)).astype("f4")
    values[:, 5] *= np.float32(2.0**-145)
    with gpu_thresholds("default", typed=True), gpu_kernels() as names:
        got, expected = (
            f.scatter(
                np.zeros((400, 12), "f4"), index, values, "sum", bounds="drop", method="atomic"
            )
            for f in (on_gpu, fx)
        )
    assert_array_equal(got, expected)
    assert ("add_vectors<i64>" in names) == (limits().capability >= 90)


@pytest.mark.parametrize(("rows", "kernel"), [(100, "scatter_atomic"), (200, "reduce_wide")])
def test_extremes_of_many_wide_rows_are_sorted(rows, kernel):
    rng = np.random.default_rng(0)
    with gpu_thresholds("default", typed=False, atomic_rows=6400), reaching(kernel):
        on_gpu.scatter(
            np.zeros((9, 40)), rng.integers(0, 9, rows), rng.normal(size=(rows, 40)), "max"
        )


@pytest.mark.parametrize("value", [7, np.float64(2.5), np.array([1, 2, 3], "f4")], ids=str)
def test_one_value_for_all_entries_is_set_without_a_winner(value):
    index = np.random.default_rng(0).integers(-1, 40, 99)
    with gpu_kernels() as names:
        on_gpu.scatter(np.zeros((50, 3), "f4"), index, value, bounds="drop")
        on_gpu.scatter_along(np.zeros((50, 3), "f4"), index.reshape(-1, 3), value, axis=0)
    assert {name.partition("<")[0] for name in names} & {"write_all", "claim"} == {"write_all"}


@pytest.mark.parametrize(("dtype", "op"), [("f4", "min"), ("f4", "max"), ("f8", "max")])
def test_atomic_extremes_order_every_pair_of_odd_floats(dtype, op):
    odd = np.array([0, 1, 2, np.finfo(dtype).smallest_subnormal, np.inf, np.nan], dtype)
    old, *values = (x.ravel() for x in np.meshgrid(*[np.r_[odd, -odd]] * 3))
    index, values = np.tile(np.arange(len(old)), 2), np.concatenate(values)
    got, expected = (f.scatter(old.copy(), index, values, op) for f in (on_gpu, fx))
    assert bits(got) == bits(expected)


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16])
def test_atomic_sums_of_16_bits_keep_subnormals_and_their_neighbours(dtype):
    tiny, out = ml_dtypes.finfo(dtype).smallest_subnormal, np.zeros(20_001, dtype)
    on_gpu.scatter(out, np.arange(99) % 3 * 9999, np.full(99, tiny), "sum", method="atomic")
    assert out[::9999].tolist() == [33 * float(tiny)] * 3 and np.count_nonzero(out) == 3

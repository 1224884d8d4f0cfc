"""Scatter by integer atomics: its error, its odd values, its launches and its scratch."""

import itertools
from fractions import Fraction

import emulator
import numpy as np
import pytest
from machine import bits, gpu_thresholds
from mirror import on_gpu, to_device
from numpy.testing import assert_array_equal

import fastidx as fx

HUGE, TINY = np.finfo(float).max, np.finfo(float).smallest_subnormal


@pytest.fixture(autouse=True)
def _without_bins():
    with gpu_thresholds("tables", typed=False):
        yield


@pytest.mark.parametrize("size", [60, 60_000], ids=["dense", "hashed"])
def test_each_slot_keeps_the_bound_at_its_own_scale_and_in_any_order(size):
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(60), np.zeros(300, int), rng.integers(0, 50, 900)]
    scales = np.linspace(-1040, 1000, 60).astype(int)[rng.permutation(60)][labels]
    values = np.ldexp(rng.normal(size=len(labels)), scales - rng.integers(0, 80, len(labels)))
    labels, values = np.r_[labels, labels[:400]], np.r_[values, -values[:400]]
    got = on_gpu.group_reduce(values, labels, size=size)
    for slot in range(60):
        own = [Fraction(x) for x in values[labels == slot]]
        allowed = (len(own) - 1) * max(map(abs, own)) / 2**62 + abs(sum(own)) / 2**53
        assert abs(Fraction(got[slot]) - sum(own)) <= allowed
    order = rng.permutation(len(labels))
    assert bits(on_gpu.group_reduce(values[order], labels[order], size=size)) == bits(got)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.0**-53], 1),
        ([1, 2.0**-53, 2.0**-60], 1 + 2.0**-52),
        ([-1 - 2.0**-52, -(2.0**-53)], -1 - 2.0**-51),
        ([2.0**-1022, -TINY], 2.0**-1022 - TINY),
        ([HUGE, HUGE, -HUGE], HUGE),
        ([-HUGE, -(2.0**970)], -np.inf),
    ],
)
def test_a_sum_is_rounded_once(values, expected):
    assert on_gpu.group_reduce(np.array(values), [0] * len(values), size=1) == [expected]


@pytest.mark.parametrize(
    "op", ["sum", "nansum", "mean", "min", "nanmax", "argmax", "nanargmin", "nancount"]
)
def test_every_three_odd_values_give_what_the_cpu_gives(op):
    odd = [0.0, -0.0, TINY, -TINY, np.inf, -np.inf, np.nan, -np.nan]
    values = np.array(list(itertools.product(odd, repeat=3)))
    labels = np.indices(values.shape)[0]
    got, expected = (
        f.group_reduce(values, labels, op, size=513, fill=-1 if "arg" in op else None)
        for f in (on_gpu, fx)
    )
    assert bits(got) == bits(expected)
    if op == "sum":  # where a sum of -0 keeps its sign
        got, expected = (f.scatter(np.full(513, -0.0), labels, values, op) for f in (on_gpu, fx))
        assert bits(got) == bits(expected)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("op", ["min", "max", "argmax"])
def test_the_worst_integer_is_not_taken_for_an_empty_slot(op, dtype):
    ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    got = on_gpu.group_reduce(ends, [0, 2], op, size=3, fill=7)
    assert_array_equal(got, np.array([0, 7, 1]) if op == "argmax" else np.insert(ends, 1, 7))


@pytest.mark.emulated
@pytest.mark.parametrize("op", ["sum", "mean", "max", "argmax"])
@pytest.mark.parametrize(("entries", "size"), [(4000, 200), (200, 4000)])
def test_launches_are_few_and_scratch_grows_with_the_slots_or_entries_whichever_are_fewer(
    op, entries, size
):
    values, labels = to_device(np.ones(entries)), to_device(np.arange(entries) % size)
    device = emulator.machine
    launches, allocated = device.launches, device.allocated
    result = fx.group_reduce(values, labels, op, size=size, fill=1)
    assert device.launches - launches <= (3 if size < entries else 5)
    assert device.allocated - allocated - result.nbytes <= min(24 * size, 128 * entries) + 16

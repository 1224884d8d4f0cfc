"""Scatter by exact totals: its values, whose bits neither the way nor the device changes."""

import itertools
import math
from contextlib import contextmanager
from fractions import Fraction

import emulator
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from machine import bits, gpu_thresholds, reaching
from mirror import download, on_gpu, to_device
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

HUGE, TINY = np.finfo(float).max, np.finfo(float).smallest_subnormal
WAYS = {
    "add_few_entries": {},
    "add_few_cells": {"few_entries": 0, "entries_per_bin": 1},
    "add_buckets": {"few_entries": 0, "few_cells": 0, "bucket_shift": 4, "bucket_part": 500},
}
each_way = pytest.mark.parametrize("way", WAYS)


@contextmanager
def by(way, *kernels, typed=True, **others):
    with gpu_thresholds("default", typed, **WAYS[way] | others), reaching(way, *kernels):
        yield


def nearest(x):
    return (
        math.copysign(math.inf, x.numerator // abs(x.numerator))
        if abs(x) >= 2**1024 - 2**970
        else float(x)
    )


def grouped(values, labels, size):
    groups = [[] for _ in range(size)]
    for x, label in zip(values.tolist(), labels.tolist(), strict=True):
        groups[label].append(Fraction(x))
    return groups


def hard_values(rng, kind, n, dtype):
    low, high = np.finfo(dtype).minexp - 20, np.finfo(dtype).maxexp - 3
    exponents = {
        "ordinary": 0,
        "any exponent": rng.integers(low, high, n),
        "tiny beside huge": rng.choice([low + 30, high], n),
        "one outlier": np.where(np.arange(n) == n - 7, high, 0),
        "rising": np.linspace(low, high, n).astype(int),
    }[kind]
    values = np.ldexp(rng.uniform(-1, 1, n), exponents).astype(dtype)
    values[: n // 2 if kind == "rising" else 0] *= rng.random() < 0.5
    return values


KINDS = ["ordinary", "any exponent", "tiny beside huge", "one outlier", "rising"]


@each_way
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("kind", "spread"), [*zip(KINDS, itertools.cycle(["skewed", "sorted", "even"]))]
)
def test_a_sum_is_the_nearest_double_in_any_order(kind, spread, dtype, way):
    rng, n, size = np.random.default_rng(len(kind)), 8300, 70
    values, labels = hard_values(rng, kind, n, dtype), rng.integers(0, size - 1, n)
    labels = {"skewed": labels * (rng.random(n) < 0.3), "sorted": np.sort(labels)}.get(
        spread, labels
    )
    values[-900:-100], labels[-900:-100] = -values[:800], labels[:800]
    expected = [nearest(sum(own, Fraction())) for own in grouped(values, labels, size)]
    with by(way):
        for order in (slice(None), rng.permutation(n)):
            got = on_gpu.group_reduce(values[order], labels[order], size=size, dtype="f8")
            assert got.tolist() == expected


@each_way
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_variance_is_exact_but_for_its_last_steps(dtype, way):
    rng, n, size = np.random.default_rng(0), 4200, 40
    labels = np.r_[np.arange(size), rng.integers(0, size, n)]
    scales = np.linspace(np.finfo(dtype).minexp + 3, np.finfo(dtype).maxexp - 3, size).astype(int)
    ulps = rng.integers(0, 4 ** (labels % 12))  # none for a constant group
    values = np.ldexp(1 + ulps * float(np.finfo(dtype).eps), scales[labels]).astype(dtype)
    with by(way):
        got = on_gpu.group_reduce(values, labels, "std", dtype="f8")
    for own, scale, found in zip(grouped(values, labels, size), scales.tolist(), got, strict=True):
        mean = sum(own) / len(own)
        variance = sum((x - mean) ** 2 for x in own) / len(own) / Fraction(4) ** scale
        assert found == pytest.approx(math.ldexp(math.sqrt(variance), scale), rel=1e-15, abs=TINY)


@each_way
@pytest.mark.parametrize("shared_bytes", [48 << 10, 64 << 10, 99 << 10])
def test_less_shared_memory_changes_no_bit(shared_bytes, way):
    rng, size = np.random.default_rng(0), 150 if way == "add_few_cells" else 5000
    values, labels = (
        hard_values(rng, "any exponent", 6000, "f8") * 2.0**-600,
        rng.integers(0, size, 6000),
    )
    expected = [nearest(sum(own, Fraction())) for own in grouped(values, labels, size)]
    with by(way, shared_bytes=shared_bytes, bucket_shift=12):
        assert on_gpu.group_reduce(values, labels, size=size).tolist() == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.0**-53], 1),
        ([1, 2.0**-53, 2.0**-900], 1 + 2.0**-52),
        ([1 + 2.0**-52, 2.0**-53, -TINY], 1 + 2.0**-52),
        ([-1 - 2.0**-52, -(2.0**-53)], -1 - 2.0**-51),
        ([2.0**-1022, -TINY], 2.0**-1022 - TINY),
        ([HUGE, HUGE, -HUGE], HUGE),
        ([HUGE, TINY, -HUGE], TINY),
        ([-HUGE, -(2.0**970)], -np.inf),
    ],
)
@pytest.mark.parametrize("method", ["deterministic", "exact"])
def test_a_sum_is_rounded_once(values, expected, method):
    labels = [0] * len(values)
    assert on_gpu.group_reduce(np.array(values), labels, size=1, method=method) == [expected]


@each_way
@pytest.mark.parametrize("op", ["sum", "nanmean"])
def test_exact_sums_have_the_cpus_bits_in_both_of_their_passes(op, way):
    rng = np.random.default_rng(0)
    values, labels = hard_values(rng, "any exponent", 300, "f8"), rng.integers(0, 20, 300)
    values[:5], labels[:5], labels[5:] = (
        [HUGE, HUGE, -HUGE / 2, HUGE, np.nan],
        [0, 0, 0, 0, 1],
        labels[5:] + 1,
    )
    with by(way, "Estimate", "FixedPoint", typed=False):
        on_gpu.scatter(np.full(21, -HUGE), labels, values, op, include_self=True, method="exact")


@each_way
@pytest.mark.parametrize("op", ["sum", "nansum", "mean", "nancount", "var"])
def test_every_three_odd_values_give_what_the_cpu_gives(op, way):
    odd = [0.0, -0.0, TINY, -TINY, np.inf, -np.inf, np.nan, -np.nan]
    values = np.array(list(itertools.product(odd, repeat=3)))
    labels = np.indices(values.shape)[0]
    with by(way, typed=False):
        got, expected = (f.group_reduce(values, labels, op, size=513, fill=9) for f in (on_gpu, fx))
        assert bits(got) == bits(expected)
        if op == "sum":  # where a sum of -0 keeps its sign
            got, expected = (
                f.scatter(np.full(513, -0.0), labels, values, op) for f in (on_gpu, fx)
            )
            assert bits(got) == bits(expected)


@each_way
@given(st.data())
def test_any_type_layout_tail_and_bounds(way, data):
    draw = Draw(data)
    dtype = np.dtype(
        draw.one(["?", "i1", "u4", "i8", "u8", "f2", ml_dtypes.bfloat16, "f4", "c8", "c16"])
    )
    n, row, size = draw.one([5, 4097, 8200]), draw.one([(), (), (3,), (4,)]), draw.one([1, 33, 300])
    bounds, op = (
        draw.one(["raise", "wrap", "clip", "drop"]),
        draw.one(["sum", "mean", "var", "count"]),
    )
    values = draw.rng.integers(0, 3, (n, *row)).astype(dtype)
    values = values * dtype.type(1 + 2j) if dtype.kind == "c" else values
    index = draw.rng.integers(*((0, size) if bounds == "raise" else (-size, 2 * size)), n)
    index = index.astype(draw.one(["i2", "i4", "i8"]))
    values, index = (draw.layout(x) if draw.chance(4) else x for x in (values, index))
    weighted = op in ("sum", "mean") and dtype.kind != "c" and draw.chance(3)
    keywords = {"weights": draw.rng.integers(1, 5, values.shape).astype("f4")} if weighted else {}
    with by(way):
        got, expected = (
            f.group_reduce(values, index, op, size=size, bounds=bounds, fill=0, **keywords)
            for f in (on_gpu, fx)
        )
    assert_allclose(
        got.astype(complex), expected.astype(complex), rtol=1e-2 if dtype.itemsize == 2 else 1e-6
    )


@each_way
@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_at_the_ends_of_their_range(dtype, way):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    values, labels = (
        rng.choice(np.array([info.min, info.max, 1], dtype), 600),
        rng.integers(0, 9, 600),
    )
    with by(way):  # the mirror holds integers to the CPU's bits
        on_gpu.group_reduce(values, labels, dtype=dtype)
        on_gpu.group_reduce(values, labels, "mean", dtype=dtype, fill=0)
        assert_allclose(
            on_gpu.group_reduce(values, labels, "var"),
            fx.group_reduce(values, labels, "var"),
            1e-14,
        )


@each_way
@pytest.mark.parametrize("place", [0, 8999])
def test_a_bad_index_writes_nothing(place, way):
    out, index = to_device(np.full((300, 3), 7, "f4")), np.arange(9000) % 300
    index[place] = 300
    with by(way), pytest.raises(IndexError, match=rf"index\[{place}\] is 300"):
        fx.scatter(out, to_device(index), to_device(np.ones((9000, 3), "f4")), "sum")
    assert_array_equal(download(out), 7)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("n", "size", "launches", "scratch"),
    [
        (4000, 200, 1, lambda n, size: 0),
        (40_000, 200, 2, lambda n, size: 48 * size),
        (40_960, 60_000, 3, lambda n, size: 7 * n + 1000),
        (200_000, 9000, 3, lambda n, size: 7 * n + 20 * 3 * 4096),
    ],
)
def test_launches_and_scratch_are_as_the_manual_says(n, size, launches, scratch):
    values, labels = to_device(np.ones(n, "f4")), to_device(np.arange(n) % size)
    out, device = to_device(np.zeros(size, "f4")), emulator.machine
    before = np.array([device.launches, device.waits, device.allocated])
    fx.scatter(out, labels, values, "sum")
    taken = [device.launches, device.waits, device.allocated] - before
    assert taken[:2].tolist() == [launches, 1] and taken[2] <= scratch(n, size)
    assert_array_equal(download(out), np.bincount(np.arange(n) % size, minlength=size))

"""The kernels that keep narrow integers narrow, on inputs long enough to fill their vectors."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from machine import repeatable
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

NARROW = ["u1", "i1", "u2", "i2"]


def whole_range(dtype, shape, seed=0):
    info = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(info.min, info.max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("length", [31, 33, 1000, 70_001])
def test_a_variance_is_that_of_exact_arithmetic(dtype, length):
    info = np.iinfo(dtype)
    rows = np.full((4, length), info.max, dtype)
    rows[0] = whole_range(dtype, length)
    rows[1] = info.min  # the largest squares
    rows[2, length // 2] -= 1  # far from zero, with next to no spread
    rows[3, ::2] = info.min
    expected = [
        float(Fraction(length * sum(x * x for x in row) - sum(row) ** 2, length**2))
        for row in rows.tolist()
    ]
    assert_allclose(repeatable(lambda: fx.var(rows, 1), "threaded"), expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["?", *NARROW, "i4", "f4"])
@pytest.mark.parametrize("shape", [(700, 3), (700, 17), (300, 70), (5, 600), (600, 5)])
@pytest.mark.parametrize("op", ["argmin", "argmax"])
def test_an_arg_op_finds_the_first_of_equals(dtype, shape, op):
    # Each column has its own last row of a middle value, so that winners lie beyond row 256 too.
    rng = np.random.default_rng(0)
    late = np.arange(shape[0])[:, None] > rng.integers(0, shape[0], shape[1])
    a = np.where(late, rng.integers(0, 3, shape), 1).astype(dtype)
    for axis in (0, 1):
        got = repeatable(lambda axis=axis: getattr(fx, op)(a, axis), "threaded")
        assert_array_equal(got, getattr(np, op)(a, axis))


@pytest.mark.parametrize("dtype", ["?", "u1", "i1"])
@pytest.mark.parametrize("first", [0, 20_000, 99_999])
def test_an_arg_op_that_stops_at_the_end_of_the_range(dtype, first):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for op, end, other in (("argmax", high, high - 1), ("argmin", low, low + 1)):
        a = np.full(100_000, other, dtype)
        a[first::7] = end
        assert repeatable(lambda a=a, op=op: getattr(fx, op)(a), "threaded") == first


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("index_type", NARROW)
@pytest.mark.parametrize("size", [17, 128, 200, 256, 300])
def test_a_narrow_index_into_a_small_table(dtype, index_type, size):
    table = whole_range("u1", size).astype(dtype)
    inside = np.arange(3001) * 7 % min(size, np.iinfo(index_type).max + 1)
    index = inside.astype(index_type)
    assert_array_equal(repeatable(lambda: fx.gather(table, index), "threaded"), table[inside])
    index[2000:] = whole_range(index_type, 1001)
    for bounds in ("wrap", "clip"):
        got = repeatable(lambda bounds=bounds: fx.gather(table, index, bounds=bounds))
        assert_array_equal(got, table.take(index, mode=bounds))
    if index.max() >= size:
        with pytest.raises(IndexError, match=f"has length {size}"):
            fx.gather(table, index)


@given(st.data())
def test_counting_a_narrow_index_matches_a_loop(data):
    draw = Draw(data)
    dtype, size = draw.one(NARROW), draw.one([5, 200, 256, 1000])
    bounds, amount = draw.one(["wrap", "clip", "drop"]), draw.one([1, 3, -2, 0.5])
    index = draw.layout(whole_range(dtype, (70, 1000 if dtype[1] == "2" else 9), size))
    expected = np.ones(size, type(amount))
    for slot, count in zip(*np.unique(index.astype(int), return_counts=True), strict=True):
        slot = {"wrap": slot % size, "clip": min(max(slot, 0), size - 1), "drop": slot}[bounds]
        if 0 <= slot < size:
            expected[slot] += count * amount

    def call():
        return fx.scatter(np.ones(size, type(amount)), index, amount, "sum", bounds=bounds)

    assert_array_equal(repeatable(call, "tables"), expected)


def test_counting_bytes_refuses_a_label_out_of_range_and_writes_nothing():
    labels, out = np.zeros(10_000, np.uint8), np.full(100, 7)
    labels[-1] = 100
    with pytest.raises(IndexError, match="is 100"):
        fx.scatter(out, labels, 1, "sum")
    assert (out == 7).all()
    assert_array_equal(
        fx.group_reduce(1, labels, "count", size=256), np.bincount(labels, None, 256)
    )

"""A mean of integers with an integer `dtype` is exact, and rounded half to even."""

from fractions import Fraction

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from inputs import INTEGERS, WHOLE, Draw
from machine import THRESHOLDS, repeatable

import fastidx as fx


def rounded_mean(values):
    return round(Fraction(sum(map(int, values)), len(values))) if len(values) else 0


@pytest.mark.parametrize("dtype", WHOLE, ids=str)
@given(st.data())
def test_over_axes_groups_and_segments(dtype, data):
    draw = Draw(data)
    a = draw.array(draw.shape(dims=(2, 2), most=1500), dtype, broadcast=True)
    target, op = draw.one(INTEGERS), draw.one(["mean", "nanmean"])
    labels, mask = np.sort(draw.rng.integers(0, 4, len(a))), draw.rng.random(a.shape) < 0.7
    offsets, tuning = np.searchsorted(labels, range(6)), draw.one(THRESHOLDS)

    def check(call, members):
        got = repeatable(call, tuning)
        assert got.dtype == target
        reference.check(got, lambda place: rounded_mean(members(*place)))

    check(lambda: fx.reduce(a, op, 0, dtype=target, fill=0), lambda j: a[:, j])
    check(lambda: fx.reduce(a, op, 1, dtype=target, fill=0), lambda i: a[i])
    check(lambda: fx.reduce(a, op, 1, dtype=target, where=mask, fill=0), lambda i: a[i, mask[i]])
    for call in (
        lambda: fx.group_reduce(a, labels, op, size=5, dtype=target, fill=0),
        lambda: fx.segment_reduce(a, offsets, op, dtype=target, fill=0),
    ):
        check(call, lambda k, j: a[labels == k, j])


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_ties_at_the_ends_of_64_bits(dtype):
    info = np.iinfo(dtype)
    near = [end + k for end in (info.min + 2, 2**53, 2**62, info.max - 2) for k in range(-2, 3)]
    rows = [(x, y, x, y, x, y) for x in near for y in near]
    found = fx.mean(np.array(rows, dtype), 1, dtype=dtype)
    assert found.tolist() == list(map(rounded_mean, rows))


def test_only_a_dtype_asks_for_rounding_and_only_of_integers():
    assert fx.mean([1, 2], dtype=int) == fx.mean([2, 3], dtype=int) == 2
    with pytest.raises(TypeError, match="mean"):
        fx.mean([[1, 2]], 1, out=np.zeros(1, int))
    for values, dtype in [([1.0, 2.0], int), ([1, 2], bool)]:
        with pytest.raises(TypeError, match="mean"):
            fx.mean(values, dtype=dtype)

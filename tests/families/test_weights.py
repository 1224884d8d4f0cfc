"""Weighted means and variances, variances about a given mean, and fold's weights and fill."""

import math
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from inputs import REALS, Draw, with_nan_forms
from machine import THRESHOLDS, repeatable
from numpy.testing import assert_allclose, assert_array_equal
from reference import EPS, Near

import fastidx as fx

OPS = with_nan_forms("mean var std")


def weighted(op, pairs, ddof=0, fill=math.nan):
    pairs = [(x, w) for x, w in pairs if not op.startswith("nan") or (x == x and w == w)]
    weight = sum(Fraction(w) for _, w in pairs)
    if weight == 0:
        return fill
    if not all(math.isfinite(x) for x, _ in pairs):
        return sum(x * w for x, w in pairs) if op.endswith("mean") else math.nan
    pairs = [(Fraction(x), Fraction(w)) for x, w in pairs]
    mean = sum(x * w for x, w in pairs) / weight
    if op.endswith("mean"):
        return Near(mean, (len(pairs) + 3) * EPS * sum(abs(x * w) for x, w in pairs) / weight)
    squares = sum(w * (x - mean) ** 2 for x, w in pairs)
    if weight <= ddof:
        return math.inf if squares and not op.startswith("nan") else math.nan
    value = squares / (weight - ddof)
    if op.endswith("std"):
        value = Fraction((Decimal(value.numerator) / value.denominator).sqrt())
    return Near(value, value / 10**12)


def drawn(draw, shape):
    dtype = draw.one([t for t in REALS if t.itemsize < 8 or t.kind == "f"])
    values = draw.array(shape, dtype, special=True)
    own = [n if draw.chance() else 1 for n in shape]
    weights = draw.layout(draw.rng.choice([0, 1, 2, 5], own).astype(draw.one(["f4", "f8", "u1"])))
    pairs = np.frompyfunc(lambda x, w: (x, w), 2, 1)(
        *(reference.elements(x, shape) for x in (values, weights))
    )
    return values, weights, pairs


@pytest.mark.parametrize("op", OPS)
@given(data=st.data())
def test_over_axes(op, data):
    draw = Draw(data)
    values, weights, pairs = drawn(draw, draw.shape(most=300))
    axis, ddof = draw.one(range(values.ndim)), draw.one([0, 0, 1])
    keywords = {"weights": weights} | ({} if op.endswith("mean") else {"ddof": ddof})
    got = repeatable(lambda: getattr(fx, op)(values, axis, **keywords), draw.one(THRESHOLDS))
    lines = np.moveaxis(pairs, axis, -1)
    reference.check(got, lambda place: weighted(op, lines[place], ddof))


@pytest.mark.parametrize("op", OPS)
@given(data=st.data())
def test_by_group_and_segment(op, data):
    draw = Draw(data)
    values, weights, pairs = drawn(draw, draw.shape((1, 2), most=300))
    size, tuning = draw.one([1, 4, 50]), draw.one(THRESHOLDS)
    labels = draw.index(values.shape[:1], size, "drop", labels=True)
    keywords = {"weights": weights, "fill": -7}
    got = repeatable(
        lambda: fx.group_reduce(values, labels, op, size=size, bounds="drop", **keywords), tuning
    )
    reference.check(got, lambda at: weighted(op, pairs[(labels == at[0], *at[1:])], fill=-7))
    offsets = np.sort(draw.rng.integers(0, len(values) + 1, 4))
    got = repeatable(lambda: fx.segment_reduce(values, offsets, op, **keywords), tuning)
    spans = [slice(*pair) for pair in pairwise(offsets)]
    reference.check(got, lambda at: weighted(op, pairs[(spans[at[0]], *at[1:])], fill=-7))


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_a_variance_is_accurate_at_any_mean_and_any_scale_of_weights(scale):
    rng = np.random.default_rng(0)
    x, w = 1e15 + rng.integers(0, 9, 3000), rng.random(3000) * scale
    x[0], w[0] = 0, scale * 1e-40  # a first value that is a bad centre
    expected = weighted("var", list(zip(x.tolist(), w.tolist(), strict=True)))
    reference.check(fx.var(x, weights=w), lambda _: expected)
    reference.check(fx.group_reduce(x, np.zeros(3000, int), "var", weights=w), lambda _: expected)


@pytest.mark.parametrize("op", ["var", "std"])
@given(data=st.data())
def test_a_spread_leaves_the_range_only_if_its_result_does(op, data):
    draw = Draw(data)
    count, sizes = draw.one([2, 9, 70]), [draw.one([1e-300, 1e-160, 1, 1e160, 1e308]) for _ in "ab"]
    x, w = (
        draw.rng.uniform(-1, 1, count) * draw.rng.choice(sizes, count),
        draw.rng.integers(0, 3, count),
    )
    pairs = list(zip(x.tolist(), w.tolist(), strict=True))
    for call in (
        lambda: fx.reduce(x, op, weights=w),
        lambda: fx.group_reduce(x, w * 0, op, weights=w),
    ):
        reference.check(repeatable(call, draw.one(THRESHOLDS)), lambda _: weighted(op, pairs))
    mirrored = [(sign * value, 1) for value in x.tolist() for sign in (1, -1)]
    reference.check(
        repeatable(lambda: fx.reduce(x, op, mean=0.0)), lambda _: weighted(op, mirrored)
    )


def test_weights_that_cancel():
    x, w = np.array([1.0, 2.0, 4.0]), np.array([1.0, -1.0, 2.0])
    assert fx.mean(x, weights=w) == 3.5
    assert_allclose(fx.var(x, weights=w), (6.25 - 2.25 + 0.5) / 2)
    assert fx.group_reduce(x, [0, 0, 1], "mean", weights=w, fill=9).tolist() == [9, 4]
    assert np.isnan(fx.mean(x[:2], weights=w[:2]))


def test_a_weight_that_is_nan_is_skipped_by_the_nan_forms_alone():
    x, w = np.array([1.0, 2.0, np.nan]), np.array([3.0, np.nan, 5.0])
    assert fx.nanmean(x, weights=w) == 1 and np.isnan(fx.mean(x[:2], weights=w[:2]))


@pytest.mark.parametrize(("own", "expected"), [(True, [7, 5, 7]), (False, [9, 5, 7])])
def test_the_old_value_of_a_slot_has_the_weight_1(own, expected):
    out, x, w = np.array([1.0, 5.0, 7.0]), np.array([6.0, 15.0, 99.0]), np.array([2.0, 1.0, 0.0])
    assert fx.scatter(out, [0, 0, 2], x, "mean", weights=w, include_self=own).tolist() == expected


@pytest.mark.parametrize("op", with_nan_forms("var std"))
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_given_mean_and_a_correction_are_numpys(op, axis):
    x = 1e12 + np.random.default_rng(0).normal(size=(30, 70))
    x[3, 4] = np.nan if op.startswith("nan") else 1e12
    for mean in (np.nanmean(x, axis, keepdims=True) + 0.5, 1e12):
        expected = getattr(np, op)(x, axis, mean=mean, correction=1)
        assert_allclose(getattr(fx, op)(x, axis, mean=mean, correction=1), expected, rtol=1e-13)
    assert_array_equal(getattr(fx, op)(x, axis, correction=1), getattr(fx, op)(x, axis, ddof=1))


@pytest.mark.parametrize("op", ["sum", "mean"])
@given(data=st.data())
def test_fold_with_weights(op, data):
    draw = Draw(data)
    shape = draw.shape((1, 2), most=100, empty=False)
    axes, size, step, dilation = draw.slides(shape, 4)
    geometry = {"step": step, "dilation": dilation, "axis": axes}
    windows, weights, pairs = drawn(draw, fx.windows(np.zeros(shape), size, **geometry).shape)
    got = repeatable(
        lambda: fx.fold(windows, shape, op, weights=weights, fill=3, dtype=float, **geometry),
        "threaded",
    )
    places = draw.window_places(windows.shape, len(shape), axes, step, dilation)
    groups = reference.collect((source, 0, pairs[place]) for place, source in places)

    def expected(place):
        if op == "mean" or not groups[place]:
            return weighted(op, [pair for _, pair in groups[place]], fill=3)
        return reference.reduce_entries(
            op, [(0, x * float(w)) for _, (x, w) in groups[place]], float
        )

    reference.check(got, expected)


@pytest.mark.parametrize("op", ["set", "max", "mean"])
def test_fold_fills_what_no_window_covers(op):
    found = fx.fold(np.array([[1.0], [2.0]]), 4, op, step=2, fill=np.nan)
    assert_array_equal(found, [1, np.nan, 2, np.nan])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: fx.var(x, ddof=1, correction=1), ValueError, "only one"),
        (lambda x: fx.var(x, mean=1.0, weights=x), ValueError, "not both"),
        (lambda x: fx.std(x, mean=np.ones(3)), ValueError, "mean has shape"),
        (lambda x: fx.mean(x * 1j, weights=x), TypeError, "real numbers"),
        (lambda x: fx.mean(x, weights=x, dtype=int), TypeError, "fraction"),
        (lambda x: fx.fold(x, 3, "max", weights=x), ValueError, "weights go with"),
        (lambda x: fx.fold(x, 3, "set", weights=x), ValueError, "weights go with"),
        (lambda x: fx.fold(x.astype(int), 3, fill=0.5), ValueError, "cannot hold"),
    ],
)
def test_bad_calls(call, error, words):
    with pytest.raises(error, match=words):
        call(np.ones((2, 2)))


@pytest.mark.parametrize("op", ["var", "nanvar"])
def test_weights_that_are_all_negative_give_the_variance_of_their_magnitudes(op):
    assert fx.reduce([1, 2, 4], op, weights=[-1, -1, -2]) == 1.6875
    assert fx.group_reduce([1, 2, 4], [0, 0, 0], op, weights=[-1, -1, -2]) == 1.6875


@pytest.mark.parametrize("op", ["std", "nanstd"])
@pytest.mark.parametrize("size", [1e125, 1e-125])
def test_weighted_spreads_of_extreme_values_between_stops(op, size):
    got = fx.segment_reduce([size, 2 * size], [0], op, stops=[2], weights=[1.0, 1])
    np.testing.assert_allclose(got, size / 2, rtol=1e-15)

"""Medians, quantiles, modes and counts of distinct values, against sorting and exact arithmetic."""

import math

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import BORDERS, METHODS, ORDER_OPS, REALS, Draw
from machine import bits, repeatable, thresholds
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied

import fastidx as fx

SLICE_WAYS = ["threaded", "selections", "brackets", "counts"]
WINDOW_WAYS = ["threaded", "networks", "selections", "ranks", "histograms"]
PATTERNS = {
    "random": lambda n: np.random.default_rng(0).random(n),
    "sorted": lambda n: np.arange(n) * 0.5,
    "falling": lambda n: -np.arange(n) * 0.5,
    "constant": lambda n: np.full(n, 7.0),
    "periodic": lambda n: np.arange(n) % 64.0,
    "organ pipe": lambda n: np.minimum(np.arange(n), np.arange(n)[::-1]) * 1.0,
    "two modes": lambda n: np.arange(n) * (-1.0) ** np.arange(n),
    "close beside huge": lambda n: np.append(1 + np.arange(n - 1)[::-1] % 999 * 2.0**-52, -1e300),
}


@pytest.mark.parametrize("op", ORDER_OPS)
@given(st.data())
def test_over_axes(op, data):
    draw = Draw(data)
    dtype, shape, keywords = draw.one(REALS), draw.shape((0, 3)), draw.quantiles(op)
    a = draw.array(shape, dtype, special=True, broadcast=True)
    axes = tuple(d for d in range(len(shape)) if draw.chance())
    where, keepdims = draw.operand(shape, bool) if draw.chance(4) else True, draw.chance()
    before = bits(a)
    got = repeatable(
        lambda: remedied(fx.reduce, a, op, axes, where=where, keepdims=keepdims, **keywords),
        draw.one(SLICE_WAYS),
    )
    assert bits(a) == before
    xs, mask = reference.elements(a, shape), np.broadcast_to(where, shape)
    groups = reference.collect(
        (
            tuple(0 if d in axes else k for d, k in enumerate(place) if keepdims or d not in axes),
            0,
            xs[place],
        )
        for place in np.ndindex(shape)
        if mask[place]
    )
    assert (
        np.shape(got)
        == np.shape(keywords.get("q", 0)) + np.sum(mask, axes, keepdims=keepdims).shape
    )
    reference.check_order(got, groups, op, dtype, **keywords)


@pytest.mark.parametrize("op", ORDER_OPS)
@given(st.data())
def test_by_group(op, data):
    draw = Draw(data)
    dtype, shape, keywords = draw.one(REALS), draw.shape(), draw.quantiles(op)
    a, axis = draw.array(shape, dtype, special=True), draw.one(range(len(shape)))
    entries, sizes = shape[axis : axis + draw.one([1, 1, 2])], draw.one([(1,), (3,), (20,), (2, 3)])
    bounds, fill = draw.one(["raise", "drop", "wrap"]), draw.one([None, 1])
    index = tuple(draw.index(entries, n, bounds, labels=True) for n in sizes)
    given = fx.plan(index, sizes, bounds=bounds) if draw.chance(4) else index
    got = repeatable(
        lambda: remedied(
            fx.group_reduce,
            a,
            given,
            op,
            size=sizes,
            axis=axis,
            bounds=bounds,
            fill=fill,
            **keywords,
        ),
        draw.one(SLICE_WAYS),
    )
    table, xs = (*shape[:axis], *sizes, *shape[axis + len(entries) :]), reference.elements(a, shape)
    pairs = reference.slots(table, index, axis, bounds)[1]
    assert got.shape == np.shape(keywords.get("q", 0)) + table
    groups = reference.collect((slot, 0, xs[place]) for place, slot in pairs)
    reference.check_order(got, groups, op, dtype, fill=fill, **keywords)


@pytest.mark.parametrize("op", ORDER_OPS[:4])
@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_over_windows(op, data):
    draw = Draw(data)
    dtype, keywords = draw.one(REALS), draw.quantiles(op)
    a = draw.array(draw.shape(most=330), dtype, special=True, broadcast=True)
    pads = [
        (draw.one([0, 1, 5]), draw.one([1, 2])) if n == 0 or draw.chance(3) else (0, 0)
        for n in a.shape
    ]
    padded = [n + sum(pad) for n, pad in zip(a.shape, pads, strict=True)]
    axes, size, step, ones = draw.slides(
        padded, draw.one([3, 5, 20]) if a.ndim == 1 else 5, dilated=False
    )
    step, pad = ones if draw.chance() else step, [pads[d] for d in axes]
    border = draw.one(BORDERS) if a.size and np.any(pad) and draw.chance(3) else None
    least = draw.one(range(2, math.prod(size) + 2)) if draw.chance(4) else None
    geometry = {"step": step, "axis": axes, "pad": pad, "border": border, "min_count": least}
    got = repeatable(
        lambda: remedied(fx.rolling, a, size, op, **geometry, **keywords), draw.one(WINDOW_WAYS)
    )

    xs, before = reference.elements(a, a.shape), [p for p, _ in pad]
    if border:
        xs, before = (
            np.pad(xs, [pads[d] if d in axes else (0, 0) for d in range(a.ndim)], border),
            None,
        )
    shape = list(a.shape)
    for d, n, hop in zip(axes, size, step, strict=True):
        shape[d] = (padded[d] - n) // hop + 1
    assert got.shape == (*np.shape(keywords.get("q", 0)), *shape)
    groups = reference.collect(
        (place[: a.ndim], 0, xs[source])
        for place, source in draw.window_places((*shape, *size), a.ndim, axes, step, ones, before)
        if all(0 <= k < n for k, n in zip(source, xs.shape, strict=True))
    )
    reference.check_order(got, groups, op, dtype, least=least or 1, **keywords)


@pytest.mark.cpu
@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_numpys_also_where_it_jumps(method):
    if method == "closest_observation" and np.__version__ == "2.0.0":
        pytest.skip("that release breaks this method's ties the other way than later ones")
    rng, q = np.random.default_rng(0), np.arange(121) / 120
    for n in range(1, 14):
        a = rng.permutation(n) ** 2
        got, wanted = fx.quantile(a, q, method=method), np.quantile(a, q, method=method)
        assert_allclose(got, wanted, rtol=1e-15, strict=True)


@pytest.mark.cpu
@pytest.mark.parametrize("pattern", PATTERNS)
def test_long_slices_and_windows_in_any_order(pattern):
    a, q = PATTERNS[pattern](300_001), [0, 0.001, 0.5, 0.5001, 0.97, 1]
    assert_array_equal(
        repeatable(lambda: fx.quantile(a, q, method="lower")), np.quantile(a, q, method="lower")
    )
    percentiles = np.arange(101) / 100
    assert_array_equal(
        fx.quantile(a, percentiles, method="higher"), np.quantile(a, percentiles, method="higher")
    )
    values, counts = np.unique(a, return_counts=True)
    assert fx.reduce(a, ("mode", "nunique")) == (values[counts.argmax()], len(values))
    for size in (31, 301, 40_001):
        got = fx.rolling(a, size, "quantile", q=[0.5, 0.25])
        assert_array_equal(got[0], fx.rolling(a, size, "median"))
        places = np.r_[:9, 9 : got.shape[1] : max(size // 2, 499), -1]
        assert_array_equal(
            got[:, places], np.quantile(sliding_window_view(a, size)[places], [0.5, 0.25], 1)
        )


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "f2", "f4", "i8"])
def test_long_columns_side_by_side(dtype):
    a = np.random.default_rng(0).normal(0, 30, (140_000, 3)).astype("i8").astype(dtype)
    if a.dtype.kind == "f":
        a[::3, 1] = a[:, 2] = np.nan
    with pytest.warns() if a.dtype.kind == "f" else np.errstate():
        wanted = np.nanquantile(a.astype(float), [0.1, 0.5], 0)
    assert_array_equal(repeatable(lambda: fx.nanquantile(a, [0.1, 0.5], 0, dtype=float)), wanted)
    assert_array_equal(fx.median(a, 0, dtype=float), np.median(a.astype(float), 0))


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize("size", [(3, 3), (5, 5), (7, 7), (1, 13), (13, 1), (11, 15), (31, 31)])
def test_median_filters_of_images(dtype, size):
    image = np.random.default_rng(0).integers(0, 256, (70, 150, 3)).astype(dtype)
    image[20:50, 30:90] //= 40
    for a, axis in ((image, (0, 1)), (image[..., 0], None)):
        pads = [(n // 2, n // 2) for n in size] + [(0, 0)] * (a.ndim - 2)
        windows = sliding_window_view(np.pad(a, pads, "edge"), size, (0, 1))[::3, ::7]
        got = repeatable(
            lambda a=a, axis=axis: fx.rolling(
                a, size, "median", axis=axis, align="center", border="edge", dtype=dtype
            )
        )
        assert_array_equal(got[::3, ::7], np.median(windows, (-2, -1)).astype(dtype), strict=True)


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("side", [3, 5])
def test_every_window_of_a_square_median_that_shares_its_columns(dtype, side):
    """Two values test a network best: each window is then close to the threshold of its median."""
    rng = np.random.default_rng(side)
    for shape, high in (((40, 1300), 2), ((9, 333, 3), 99), ((7, 60, 40), 99), ((30, 11), 99)):
        a = rng.integers(0, high, shape).astype(dtype)
        got = repeatable(lambda a=a: fx.rolling(a, (side,) * 2, "median", axis=(0, 1), dtype=dtype))
        assert_array_equal(got, np.median(sliding_window_view(a, (side,) * 2, (0, 1)), (-2, -1)))


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["u1", "i1", "?"])
@pytest.mark.parametrize("size", [(2, 2), (6, 9), (255, 3), (2, 255), (255, 255)])
def test_histograms_follow_a_quantile_that_jumps(dtype, size):
    rng, q = np.random.default_rng(0), [0, 0.3, 0.5, 1]
    image = rng.choice([0, 0, 127, 128, 255, 255, *rng.integers(0, 256, 3)], (2, 262, 270))
    image[1], image[0, :, ::2] = image[1, 0, 0], 255 - image[0, :, 1::2]
    image = image.astype(dtype)
    got = repeatable(lambda: fx.rolling(image, size, "quantile", q=q, axis=(1, 2)), "histograms")
    windows = sliding_window_view(image.astype(int), size, (1, 2))[:, ::7, ::5]
    assert_allclose(got[:, :, ::7, ::5], np.quantile(windows, q, (-2, -1)), rtol=1e-14, atol=1e-14)


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["u1", "i1", "?"])
@pytest.mark.parametrize(
    "size", [(256, 2), (255, 257), (255, 258), (256, 256), (16, 700), (301, 333)]
)
def test_histograms_of_windows_that_outgrow_narrow_counts(dtype, size):
    rng, q = np.random.default_rng(0), [0, 0.3, 0.5, 1]
    image = rng.integers(0, 256, (3, size[0] + 9, size[1] + 40))
    image[1], image[2, :, ::2], image[2, :, 1::2] = 0, 3, 250  # full counts; a median that jumps
    image = image.astype(dtype)
    got = repeatable(lambda: fx.rolling(image, size, "quantile", q=q, axis=(1, 2)), "histograms")
    windows = sliding_window_view(image.astype(int), size, (1, 2))[:, ::9, ::13]
    assert_allclose(got[:, :, ::9, ::13], np.quantile(windows, q, (-2, -1)), rtol=1e-12)


@pytest.mark.cpu
@pytest.mark.parametrize("border", [None, "reflect"])
def test_a_tall_median_filter_of_bytes_across_tiles_and_borders(border):
    image = np.random.default_rng(0).integers(0, 256, (1400, 150), np.uint8)
    got = repeatable(lambda: fx.rolling(image, (301, 5), "median", align="center", border=border))
    pads = [(150, 150), (2, 2)]
    if border:
        padded = np.pad(image, pads, border)
    else:
        padded = np.pad(image.astype(float), pads, constant_values=np.nan)
    windows = sliding_window_view(padded, (301, 5))[::43, ::7]
    assert_array_equal(got[::43, ::7], np.nanmedian(windows, (-2, -1)))


def test_a_sample_that_misleads_changes_no_result():
    """Nearly all values lie between the two middle ones of the sample, so its bracket overflows."""
    a = np.random.default_rng(0).random(length := 2**18)
    n = int(length ** (2 / 3) / 2)
    i = np.arange(n, dtype=np.uint64)
    mixed = (i + 1) * 0x9E3779B97F4A7C15  # as in order/long_slices.cpp
    mixed = (mixed ^ mixed >> 31) * 0xBF58476D1CE4E5B9
    starts = length // n * i + np.minimum(i, length % n)
    a[starts + (mixed >> 16) % (length // n)] = np.resize([-1, 2], n)
    assert repeatable(lambda: fx.median(a)) == np.median(a)


def test_neighbours_at_the_ends_of_the_range():
    inf, tiny, big = np.inf, 5e-324, 2.0**1023
    pairs = [
        [inf, inf],
        [-inf, 1],
        [1e308, 1.7e308],
        [-1.7e308, 1.7e308],
        [tiny, tiny],
        [-inf, inf],
    ]
    assert_array_equal(fx.median(np.array(pairs), 1), [inf, -inf, 1.35e308, 0, tiny, np.nan])
    assert_array_equal(
        fx.quantile(np.array([[1, inf], [-big, big]]), [0, 0.25], 1), [[1, -big], [inf, -big / 2]]
    )
    assert bits(fx.median(np.array([-0.0, -0.0]))) == bits(0.0)


def test_integers_are_exact_and_round_half_to_even():
    big = 2**62
    assert fx.median(np.array([-big + 1, big])) == 0.5
    assert fx.median(np.array([big + 1, big + 4]), dtype=np.int64) == big + 2
    assert fx.median(np.array([2**64 - 1, 2**64 - 4], np.uint64), dtype=np.uint64) == 2**64 - 2
    assert_array_equal(
        fx.median(np.int8([[1, 2], [2, 3], [-3, -2], [127, -128]]), 1, dtype="i1"), [2, 2, -2, 0]
    )
    with pytest.raises(TypeError, match="without losing the fraction"):
        fx.median(np.ones(3), dtype=int)


def test_dates_keep_their_unit_and_every_digit():
    t = np.array(
        ["2026-01-01T00:00:00.000000001", "NaT", "2026-01-01T00:00:00.000000005"], "M8[ns]"
    )
    assert np.isnat(fx.median(t)) and fx.nanmedian(t) == t[0] + np.timedelta64(2, "ns")
    assert_array_equal(fx.group_reduce(t, [0, 0, 2], "nanquantile", q=0.3), t, strict=True)
    assert_array_equal(fx.rolling(t - t[0], 2, "nanmedian"), (t - t[0])[[0, 2]], strict=True)
    assert (fx.reduce(t, "mode"), fx.reduce(t, "nunique")) == (t[0], 2)
    with pytest.raises(TypeError, match="keeps that type"):
        fx.median(t, dtype=float)


@pytest.mark.parametrize("way", SLICE_WAYS)
def test_through_a_view_that_drops(way):
    table, index = (
        np.arange(40.0).reshape(5, 8) ** 2,
        np.array([[4, -1, 0], [-1, -1, -1], [1, 2, 3]]),
    )
    with thresholds(way):
        got = fx.median(fx.view(table, index, bounds="drop"), 1)
    assert_array_equal(got, [(table[4] + table[0]) / 2, [np.nan] * 8, table[2]])


@pytest.mark.cpu
def test_beside_other_ops():
    values, by = np.array([1.0, 5, 2, 9, 9]), fx.factorize([*"aabab"])
    mean, median, top, distinct = fx.group_reduce(
        values, by, ("mean", "median", "quantile", "nunique"), q=[1]
    )
    assert_array_equal([mean, median, top[0], distinct], [[5, 5.5], [5, 5.5], [9, 9], [3, 2]])
    assert_array_equal(fx.group_reduce(values, fx.bins(values, 2), "median"), [1.5, 9])
    assert_array_equal(fx.rolling(values, 3, ("min", "median")), [[1, 2, 2], [2, 5, 9]])
    with pytest.raises(ValueError, match="no state"):
        fx.Accumulator("median")


def test_a_window_far_longer_than_its_axis_costs_nothing():
    assert_array_equal(
        fx.rolling(np.arange(4.0), 10**15, "median", align="trailing"), [0, 0.5, 1, 1.5]
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda a, out: fx.quantile(a, 1.5, 0, out=out),
            ValueError,
            "q is 1.5, but must be from 0 to 1",
        ),
        (lambda a, out: fx.quantile(a, np.nan, 0, out=out), ValueError, "q is nan"),
        (lambda a, out: fx.quantile(a, [[0.5]], 0, out=out), TypeError, "one axis of them"),
        (lambda a, out: fx.quantile(a, [0.5], 0, out=out), ValueError, r"has shape \(1, 3\)"),
        (
            lambda a, out: fx.quantile(a, 0.5, 0, method="x", out=out),
            ValueError,
            "one of: inverted_cdf",
        ),
        (lambda a, out: fx.reduce(a, "quantile", 0, out=out), ValueError, "needs q"),
        (lambda a, out: fx.reduce(a, "mean", 0, q=0.5, out=out), ValueError, "q goes with"),
        (
            lambda a, out: fx.reduce(a, "mode", 0, weights=a, out=out),
            ValueError,
            "weights go with",
        ),
        (lambda a, out: fx.reduce(a, "mode", 0, initial=1, out=out), ValueError, "no initial"),
        (lambda a, out: fx.median(a * 1j, 0, out=out), TypeError, "needs real numbers"),
        (
            lambda a, out: fx.group_reduce(a[0], [0, 3, 1], "median", size=3, out=out),
            IndexError,
            "is 3",
        ),
        (
            lambda a, out: fx.segment_reduce(a[0], [0, 2, 1, 3], "median", out=out),
            ValueError,
            "cannot decrease",
        ),
        (lambda a, out: fx.rolling(a[0], 1, "mode", out=out), ValueError, "must be one of"),
    ],
)
def test_bad_input_writes_nothing(call, error, message):
    out = np.full(3, 7.0)
    with pytest.raises(error, match=message):
        call(np.ones((2, 3)), out)
    assert_array_equal(out, 7)

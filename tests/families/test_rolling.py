import math
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import BORDERS, NEVER_SHORT, ROLLING_OPS, WHOLE, Draw, random_array, types_for
from machine import bits, repeatable, shared_thresholds, thresholds
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied

import fastidx as fx

WAYS = ["threaded", "filters", "scans", "tables"]  # the last has scans without their short lines


@pytest.mark.parametrize("op", ROLLING_OPS)
@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_rolling_is_the_op_over_each_window(op, data):
    draw = Draw(data)
    dtype = draw.one(types_for(op))
    a = draw.array(draw.shape(most=330), dtype, special=True, broadcast=True)
    pads = [
        (draw.one([0, 1, 5]), draw.one([1, 2])) if n == 0 or draw.chance(3) else (0, 0)
        for n in a.shape
    ]
    padded = [n + sum(pad) for n, pad in zip(a.shape, pads, strict=True)]
    axes, size, step, ones = draw.slides(
        padded, draw.one([3, 3, 9]) if a.ndim == 1 else 3, dilated=False
    )
    pad = [pads[d] for d in axes]
    keywords = {"step": step, "axis": axes, "pad": pad, "ddof": draw.ddof(op)}
    least = keywords["min_count"] = (
        draw.one(range(math.prod(size) + 2)) if op not in NEVER_SHORT and draw.chance(3) else None
    )
    with shared_thresholds(slab_bytes=draw.one([64, 2**22])):
        got = repeatable(lambda: remedied(fx.rolling, a, size, op, **keywords), draw.one(WAYS))

    shape = list(a.shape)
    for d, n, hop in zip(axes, size, step, strict=True):
        shape[d] = (padded[d] - n) // hop + 1
    base, result = op.removeprefix("nan"), reference.result_type(op, dtype)
    always, position = base in ("count", "any", "all"), base.startswith("arg")
    if least is not None and not (always or position or reference.is_inexact(result)):
        result = np.dtype(float)
    assert (got.shape, got.dtype) == (tuple(shape), result)
    xs = reference.elements(a, a.shape)
    groups = reference.collect(
        (place[: a.ndim], int(np.ravel_multi_index(place[a.ndim :], size)), xs[source])
        for place, source in draw.window_places(
            (*shape, *size), a.ndim, axes, step, ones, [p for p, _ in pad]
        )
        if all(0 <= k < n for k, n in zip(source, a.shape, strict=True))
    )

    def expected(place):
        if not always and len(reference.present(op, groups[place])) < (
            1 if least is None else least
        ):
            is_total = base in ("sum", "prod") and not reference.is_inexact(result)
            return reference.empty_value(op if is_total else "min", result)
        value = reference.reduce_entries(op, groups[place], result, keywords["ddof"])
        return reference.empty_value(op, result) if value is None else value

    reference.check(got, expected)


@pytest.mark.parametrize("op", ["sum", "nanmax", "argmin", "var", "nanargmax"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((9001,), 0), ((3000, 3), 0), ((2600, 9), 0), ((5, 2700), 1)]
)
@pytest.mark.parametrize(
    ("size", "step"), [(40, 1), (512, 1), (513, 3), (1301, 1), (70, 900), (2600, 7)]
)
@pytest.mark.large
def test_long_windows_and_series(op, shape, axis, size, step):
    a = np.random.default_rng(size).integers(0, 3000, shape).astype(float)
    a[a % 7 == 0] = np.nan if op.startswith("nan") else 0
    expected = getattr(fx, op)(fx.windows(a, size, axis=axis, step=step), -1)
    for tuning in WAYS:
        got = repeatable(lambda: fx.rolling(a, size, op, axis=axis, step=step), tuning)
        assert_allclose(got, expected, rtol=1e-12)


@pytest.mark.cpu
@pytest.mark.parametrize("op", ["mean", "argmin", "nanmax", "prod"])
def test_short_lines_are_padded_like_long_ones(op):
    rng = np.random.default_rng(0)
    for _ in range(150):
        length, size = (int(rng.integers(1, rng.choice(most))) for most in ([40, 2500], [9, 300]))
        before, after = (int(rng.choice([0, rng.integers(2 * size)])) for _ in range(2))
        a = rng.choice([-1, 1, 1, 2], (rng.choice([1, 2, 9]), length))
        a = (np.sign(a) if op == "prod" else a).astype(rng.choice(["f8", "f4", ">f8", "i2"]))
        keywords = {"step": int(rng.choice([1, 1, 2, 7, 128])), "axis": (1,)}
        keywords["pad"] = [(before, max(after, size - length - before))]
        with thresholds("tables"):
            expected = remedied(fx.rolling, a, (size,), op, **keywords)
        for way in ("scans", "short lines"):
            with thresholds(way):
                assert_array_equal(remedied(fx.rolling, a, (size,), op, **keywords), expected)


@pytest.mark.cpu
@pytest.mark.parametrize("op", ROLLING_OPS)
@given(st.data())
def test_filters_of_many_tiles_and_levels_agree_with_scans(op, data):
    draw = Draw(data)
    shape = draw.one([(3000,), (90, 140), (400, 9), (60, 70, 3), (9, 30, 70), (2, 12, 11, 40)])
    a = draw.array(shape, draw.one(types_for(op)), special=True, broadcast=True)
    axes, size, step, _ = draw.slides(shape, draw.one([4, 12, 40, 300]), dilated=False)
    keywords = {"step": step, "axis": axes, "ddof": draw.ddof(op)}
    keywords["pad"] = [(draw.one([0, n // 2, n + 1]), draw.one([0, 2])) for n in size]
    keywords["min_count"] = (
        None if op in NEVER_SHORT else draw.one([None, None, 0, math.prod(size) // 2])
    )
    got = repeatable(
        lambda: remedied(fx.rolling, a, size, op, **keywords), draw.one(["filters", "threaded"])
    )
    with thresholds("scans"):
        expected = remedied(fx.rolling, a, size, op, **keywords)
    assert got.dtype == expected.dtype
    if got.dtype.kind in "biu" or op.endswith(("min", "max")):
        assert bits(got) == bits(expected)
        return
    got, expected = (x.astype(np.result_type(x, float)) for x in (got, expected))
    slack = 1e-2 if a.itemsize == 2 else 1e-6 if a.dtype.char in "fF" else 1e-11
    largest = np.abs(np.nan_to_num(a.astype(complex), posinf=0, neginf=0)).max()
    assert_allclose(got, expected, slack, 1e-12 * largest * math.prod(size))


@pytest.mark.parametrize("border", BORDERS)
@settings(max_examples=settings().max_examples * 3)
@given(st.data())
def test_a_border_is_what_numpy_pads_with(border, data):
    draw = Draw(data)
    op = draw.one(["sum", "max", "argmin", "nanmean", "std", "count", "nanargmax"])
    a = draw.array(draw.shape(most=2000, empty=False), draw.one(types_for(op)), special=True)
    pads = [(draw.one([0, 1, 2, 9]), draw.one([0, 1, 4, 20])) for _ in a.shape]
    lengths = [n + sum(pad) for n, pad in zip(a.shape, pads, strict=True)]
    axes, size, step, _ = draw.slides(lengths, draw.one([3, 12]), dilated=False)
    padded = np.pad(a, [pad if d in axes else (0, 0) for d, pad in enumerate(pads)], border)
    keywords = {
        "step": step,
        "axis": axes,
        "min_count": None if op == "count" else draw.one([None, 2, 5]),
    }
    expected = remedied(fx.rolling, padded, size, op, **keywords)
    pad = [pads[d] for d in axes]
    keywords |= {"pad": pad, "border": border if np.any(pad) else None}
    with shared_thresholds(slab_bytes=draw.one([512, 2**22])):
        got = repeatable(lambda: remedied(fx.rolling, a, size, op, **keywords), draw.one(WAYS))
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if op.endswith(("min", "max")) or got.dtype.kind in "iu":
        assert bits(got) == bits(expected)
        return
    largest = np.abs(np.nan_to_num(a.astype(complex), posinf=0, neginf=0)).max()
    slack = 1e-2 if got.itemsize == 2 else 1e-6
    assert_allclose(got.astype(complex), expected.astype(complex), slack, 1e-12 * largest)


def test_a_border_needs_a_place_to_copy():
    assert fx.rolling(np.zeros(0), 3, align="center", border="edge").shape == (0,)
    with pytest.raises(ValueError, match="axis 0 is empty"):
        fx.rolling(np.zeros(0), 2, pad=2, border="wrap")


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2"])
@pytest.mark.parametrize("size", [(1, 255), (16, 16), (1, 257), (2, 129), (38, 38), (182, 181)])
@pytest.mark.large
def test_narrow_lanes_hold_the_extremes_of_their_type(dtype, size):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    n = math.prod(size)
    for value in (low, high):
        a = np.full((size[0] + 1, size[1] + 70), value, dtype)
        a[0, 0] = low + high - value
        with thresholds("filters"):
            total, mean, var = (fx.rolling(a, size, op) for op in ("sum", "mean", "var"))
        assert (total.flat[1:] == n * value).all()
        assert total[0, 0] == (n - 2) * value + low + high
        assert (mean.flat[1:] == value).all()
        assert not var.flat[1:].any()
        assert var[0, 0] == pytest.approx((high - low) ** 2 * (n - 1) / n**2, rel=1e-12)


@pytest.mark.parametrize("dtype", WHOLE)
@given(st.data())
def test_an_integer_mean_is_rounded_half_to_even(dtype, data):
    draw = Draw(data)
    a = draw.layout(random_array(draw.rng, (7, 40), dtype))
    size, step = draw.one([(2, 2), (1, 6), (3, 5), (7, 38)]), draw.one([1, 2])
    target = draw.one([np.dtype("u1") if dtype.kind == "b" else dtype, np.dtype("i8")])
    keywords = {"step": step, "align": "center", "dtype": target}
    got = repeatable(lambda: fx.rolling(a, size, "mean", **keywords), draw.one(WAYS))

    def expected(place):
        starts = (k * step - n // 2 for k, n in zip(place, size, strict=True))
        window = a[tuple(slice(max(k, 0), k + n) for k, n in zip(starts, size, strict=True))]
        return round(Fraction(sum(map(int, window.flat)), window.size))

    assert got.dtype == target
    reference.check(got, expected)


def test_a_float32_mean_breaks_a_tie_to_even():
    for n in range(3, 100):  # the mean is half way from 1 to the next float32, or to the one after
        for halves, expected in [(1, 1), (3, 1 + 2.0**-22)]:
            a = np.float32([n, n * halves * 2.0**-24, *[0] * (n - 2)] * 2)
            assert (fx.rolling(a, n) == expected).all()


@pytest.mark.parametrize("tuning", WAYS)
def test_a_window_may_be_far_longer_than_the_axis(tuning):
    a = np.array([3, 9, 1, 9, 4])
    with thresholds(tuning):
        assert fx.rolling(a, 10**15, "sum", align="trailing").tolist() == [3, 12, 13, 22, 26]
        assert fx.rolling(a, 10**15, "sum", align="center").tolist() == [26] * 5
        found = fx.rolling(a, 10**15, "argmax", align="trailing")
    assert (found - 10**15).tolist() == [-1, -1, -2, -3, -4]


@pytest.mark.large
def test_many_short_series_and_large_images():
    rng = np.random.default_rng(0)
    for shape, size, axis in [((3001, 12), (4,), (1,)), ((700, 800, 2), (5, 9), (1, 0))]:
        a = rng.integers(0, 255, shape, np.uint8)
        for op in ("argmax", "sum"):
            expected = getattr(fx, op)(fx.windows(a, size, axis=axis), tuple(range(-len(size), 0)))
            assert_array_equal(fx.rolling(a, size, op, axis=axis), expected)


@pytest.mark.parametrize("op", ["mean", "sum", "std", "max"])
@pytest.mark.parametrize("size", [1, 4, 5, 30, 700])
@pytest.mark.parametrize("align", ["trailing", "center", "leading"])
def test_placement_is_that_of_pandas(op, size, align):
    a = np.random.default_rng(size).normal(size=20 if size < 100 else 1500)
    a[3] = np.nan
    window = (
        pd.api.indexers.FixedForwardWindowIndexer(window_size=size) if align == "leading" else size
    )
    for least in {1, min(size, 3), size}:
        expected = getattr(pd.Series(a).rolling(window, least, center=align == "center"), op)()
        got = fx.rolling(a, size, "nan" + op, align=align, min_count=least, ddof=int(op == "std"))
        assert_allclose(got, expected, rtol=1e-9, atol=1e-12)


def test_a_value_leaves_no_trace():
    assert fx.rolling([1e17, 1, 1, 1], 2, "sum").tolist() == [1e17, 2, 2]
    assert fx.rolling([1, np.inf, 2, 3, 4], 2, "sum").tolist() == [np.inf, np.inf, 5, 7]
    assert fx.rolling([1e9, 1, 2, 3, 4], 3, "var", ddof=1)[1:].tolist() == [1, 1]


@pytest.mark.parametrize("size", [3, 100, 1000])
@pytest.mark.parametrize("intruder", [1e300, np.inf, np.nan])
def test_no_value_outside_a_window_changes_a_bit(size, intruder):
    a = np.random.default_rng(0).normal(size=6000)
    a[3000:] = 0.1
    b = a.copy()
    b[1500] = intruder
    for op in ("sum", "std", "prod"):
        clean, spoiled = fx.rolling(a, size, op), fx.rolling(b, size, op)
        assert_array_equal(*(np.delete(x, np.arange(1501 - size, 1501)) for x in (clean, spoiled)))
    assert not fx.rolling(b, size, "var")[3000:].any()


def test_out_may_be_the_input():
    a = np.arange(5.0)
    assert fx.rolling(a, 2, "sum", align="trailing", out=a) is a
    assert a.tolist() == [0, 1, 3, 5, 7]


@pytest.mark.parametrize(
    ("error", "message", "size", "keywords"),
    [
        (ValueError, "spans 4 places, but axis 0 has length 3", 4, {}),
        (ValueError, "size is 0", 0, {}),
        (ValueError, "step is 0", 2, {"step": 0}),
        (ValueError, "not both", 2, {"align": "center", "pad": 1}),
        (ValueError, "align is 'left'", 2, {"align": "left"}),
        (ValueError, "border is 'mirror'", 2, {"border": "mirror"}),
        (ValueError, "pad is -1", 2, {"pad": -1}),
        (ValueError, "min_count is -1", 2, {"min_count": -1}),
        (ValueError, "op is 'first'", 2, {"op": "first"}),
        (ValueError, "out has shape", 1, {}),
        (ValueError, "a number for each of the 1 axes", (2, 2), {}),
        (TypeError, "may hold NaN", 2, {"op": "sum", "min_count": 2}),
    ],
)
def test_bad_input_is_named_and_writes_nothing(error, message, size, keywords):
    out = np.full(2, 7)
    with pytest.raises(error, match=message):
        fx.rolling([1, 2, 3], size, out=out, **{"op": "max"} | keywords)
    assert (out == 7).all()


@pytest.mark.parametrize("align", ["trailing", "leading", "center"])
@pytest.mark.parametrize("op", ["mean", "nanmax", "argmin", "count"])
def test_an_empty_axis_keeps_its_length(op, align):
    dtype = np.float64 if op in ("mean", "nanmax") else np.int64
    for shape, size, axis in [((0,), 3, 0), ((0,), 1, 0), ((4, 0), 3, 1), ((0, 4), (3, 2), None)]:
        result = fx.rolling(np.zeros(shape), size, op, axis=axis, align=align)
        assert (result.shape, result.dtype) == (shape, dtype)


@pytest.mark.parametrize("op", ["nansum", "nanprod", "nanmean"])
@pytest.mark.parametrize("options", [{}, {"by": [0] * 4}, {"footprint": [True, True]}], ids=str)
def test_a_complex_window_without_values_gets_the_gap_of_an_empty_group(op, options):
    z = np.array([np.nan, complex(1, np.nan), np.nan, 1 + 2j])
    got = fx.rolling(z, 2, op, align="trailing", min_count=1, **options)
    assert_array_equal(got.view(float), [np.nan, 0] * 3 + [1, 2])


@pytest.mark.cpu
@pytest.mark.parametrize("op", ["sum", "mean", "nansum", "nanmean", "min", "max"])
def test_vectors_along_a_line_see_every_special_value(op):
    """Sums of small integers are exact, so the bits must be those of each window alone."""
    rng = np.random.default_rng(0)
    for _ in range(120):
        size = int(rng.integers(4, rng.choice([14, 70])))
        length = 3 * size + int(rng.integers(2, 90))
        a = rng.choice([0.0, 1.0, 2.0], (rng.choice([1, 3]), length), p=[0.9, 0.05, 0.05])
        a = 0.0 - a if op == "max" else a
        a[0, rng.choice([0, size, -1, -4, rng.integers(length)])] = rng.choice([np.nan, -0.0])
        if op == "max" and rng.random() < 0.5:
            a[a == 0] *= -1
        before, after = (int(rng.choice([0, size - 1, rng.integers(size)])) for _ in range(2))
        least = int(rng.choice([1, size // 2, size]))
        keywords = {"axis": (1,), "pad": [(before, after)], "min_count": least}
        got = repeatable(
            partial(fx.rolling, a, (size,), op, **keywords), rng.choice(["scans", "tables"])
        )
        for k in range(got.shape[1]):
            window = a[:, max(k - before, 0) : k - before + size]
            count = (window == window).sum(1) if op.startswith("nan") else window.shape[1]
            expected = np.where(count < least, np.nan, getattr(fx, op)(window, 1))
            assert bits(got[:, k]) == bits(expected)


@pytest.mark.cpu
@pytest.mark.parametrize("size", [12, 101, 2047, 2048, 2049])
@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8"])
def test_long_lines_are_rolled_in_pieces(size, dtype):
    a = np.random.default_rng(size).integers(0, 99, 20_003)
    expected = np.convolve(a, np.ones(size, int))
    got = repeatable(lambda: fx.rolling(a.astype(dtype), size, "sum", pad=size - 1), "threaded")
    assert_array_equal(got, expected)


@pytest.mark.cpu
@pytest.mark.parametrize("op", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize(("width", "tuning"), [(5, "tables"), (67, "tables"), (2101, "scans")])
def test_whole_rows_are_rolled_like_single_lines(op, width, tuning):
    rng = np.random.default_rng(width)
    for _ in range(12):
        size, length = int(rng.integers(1, 40)), int(rng.integers(1, 70))
        a = rng.choice([0, -0.0, 1, 5, np.nan], (length, width), p=[0.6, 0.3, 0.05, 0.04, 0.01])
        a = a.astype(rng.choice(["f8", "f4", ">f8"]))[:: rng.choice([1, -1])]
        before, after = (int(rng.choice([0, rng.integers(2 * size)])) for _ in range(2))
        keywords = {"pad": [(before, max(after, size - length - before))]}
        keywords["min_count"] = int(rng.choice([1, size]))
        got = repeatable(partial(fx.rolling, a, (size,), op, axis=(0,), **keywords), tuning)
        assert bits(got.T) == bits(fx.rolling(a.T.copy(), (size,), op, axis=(1,), **keywords))

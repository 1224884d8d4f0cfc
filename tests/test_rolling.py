import math

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import ROLLING_OPS, Draw, types_for
from machine import repeatable, shared_thresholds, thresholds
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

BOTH_WAYS = ["threaded", "tables"]  # with short lines taken one by one, and without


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
    keywords = {"step": step, "axis": axes, "pad": pad, "ddof": draw.one([0, 1])}
    least = keywords["min_count"] = draw.one(range(math.prod(size) + 2)) if draw.chance(3) else None
    with shared_thresholds(slab_bytes=draw.one([64, 2**22])):
        got = repeatable(lambda: fx.rolling(a, size, op, **keywords), draw.one(BOTH_WAYS))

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
            return reference.empty_value("argmin" if position else "min", result)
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
    for tuning in BOTH_WAYS:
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
            expected = fx.rolling(a, (size,), op, **keywords)
        assert_array_equal(fx.rolling(a, (size,), op, **keywords), expected)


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
        got = fx.rolling(a, size, "nan" + op, align=align, min_count=least, ddof=1)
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

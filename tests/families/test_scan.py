"""Scans, against the op of each prefix in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import REALS, SCAN_OPS, Draw, types_for
from machine import bits, repeatable
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied

import fastidx as fx


def drawn_scan(draw, op, most=150, **keywords):
    """The result, and for each of its places the (position, value) pairs that come up to it."""
    a = draw.array(draw.shape(most=most), draw.one(types_for(op)), special=True, broadcast=True)
    axis, reverse = draw.one([int(np.argmax(a.shape)), *range(a.ndim)]), draw.chance()
    n = a.shape[axis]
    by, labels = draw.labels(n) if draw.chance(3) else (None, [0] * n)
    got = repeatable(
        lambda: remedied(fx.scan, a, op, axis=axis, by=by, reverse=reverse, **keywords),
        draw.one(["threaded", "stretches", "stretches"]),
    )
    xs = reference.elements(a, a.shape)

    def prefix(place):
        k = place[axis]
        line = xs[(*place[:axis], slice(None), *place[axis + 1 :])]
        before = range(n - 1, k - 1, -1) if reverse else range(k + 1)
        return [(j, line[j]) for j in before if labels[j] == labels[k] is not None]

    assert (got.shape, got.dtype) == (
        a.shape,
        reference.result_type(op.replace("ewm", "mean"), a.dtype),
    )
    return got, {place: prefix(place) for place in np.ndindex(a.shape)}


@pytest.mark.parametrize("op", SCAN_OPS)
@settings(max_examples=settings().max_examples * 2 // 3)
@given(st.data())
def test_a_scan_is_the_op_of_each_prefix(op, data):
    draw = Draw(data)
    ddof = draw.ddof(op)
    most = 70 if op.endswith(("prod", "var", "std", "logsumexp")) else 150
    got, prefixes = drawn_scan(draw, op, most, ddof=ddof)
    # A place without a label has made `remedied` pass a fill, which all empty places then hold.
    is_filled = not all(prefixes.values()) and not reference.is_inexact(got.dtype)

    def expected(place):
        value = reference.reduce_entries(op, prefixes[place], got.dtype, ddof)
        is_gap = is_filled or not prefixes[place]
        return reference.empty_value("min" if is_gap else op, got.dtype) if value is None else value

    reference.check(got, expected)


@pytest.mark.parametrize("op", ["ewm", "nanewm"])
@given(st.data())
def test_ewm_is_the_mean_with_decaying_weights(op, data):
    draw = Draw(data)
    alpha = draw.one([0.5, 0.125, 2**-20])
    got, prefixes = drawn_scan(draw, op, 70, alpha=alpha)

    def expected(place):
        aged = reference.present(op, list(enumerate(x for _, x in prefixes[place][::-1])))
        if not aged or not all(math.isfinite(x) for _, x in aged):
            return sum(x for _, x in aged if not math.isfinite(x)) if aged else math.nan
        pairs = [(Fraction(1 - alpha) ** age, Fraction(x)) for age, x in aged]
        weight = sum(w for w, _ in pairs)
        slack = 8 * len(prefixes[place]) * reference.EPS * sum(w * abs(x) for w, x in pairs)
        return reference.Near(sum(w * x for w, x in pairs) / weight, slack / weight)

    reference.check(got, expected)


@pytest.mark.large
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [(600_001,), (30_001, 3), (9_001, 20), (70, 2_500)], ids=str)
def test_long_scans_agree_with_numpy_and_pandas(shape, reverse):
    rng, turn = np.random.default_rng(0), slice(None, None, -1 if reverse else 1)
    whole, keys = rng.integers(-99, 99, shape), rng.integers(0, 7, shape[0])
    a = np.where(rng.random(shape) < 0.3, np.nan, whole)
    frame, groups = pd.DataFrame(a[turn]), pd.DataFrame(whole[turn]).groupby(keys[turn])
    wanted = [
        (whole, "sum", {}, np.cumsum(whole[turn], 0)),
        (whole.astype("f4"), "max", {}, np.maximum.accumulate(whole[turn])),
        (a, "nansum", {}, np.nancumsum(a[turn], 0)),
        (a, "nanlast", {}, frame.ffill()),
        (whole * 1.0, "sum", {"by": keys}, groups.cumsum()),
        (whole, "min", {"by": keys}, groups.cummin()),
    ]
    if a.size < 200_000 and len(a) > 99:
        wanted.append((a, "nanewm", {"alpha": 0.01}, frame.ewm(alpha=0.01).mean()))
        wanted.append((a, "nanstd", {"ddof": 1}, frame.expanding().std()))
    for x, op, keywords, result in wanted:
        got = repeatable(lambda x=x, op=op, k=keywords: fx.scan(x, op, reverse=reverse, **k))
        assert_allclose(got[turn], np.reshape(np.asarray(result), shape), rtol=1e-9, atol=1e-11)


@pytest.mark.cpu
@pytest.mark.parametrize("by", [None, np.arange(400_000) % 2])
def test_sums_of_positive_values_never_fall(by):
    rng = np.random.default_rng(0)
    sums = fx.scan(rng.random(400_000) * (rng.random(400_000) < 0.1), by=by)
    assert (np.diff(sums if by is None else sums[::2]) >= 0).all()


@pytest.mark.parametrize("way", ["default", "stretches"])
@given(st.data())
def test_in_place(way, data):
    draw = Draw(data)
    a = draw.array(draw.shape(), draw.one(REALS), special=True)
    op, by = draw.one(["max", "nanlast"]), draw.labels(len(a))[0] if draw.chance(3) else None
    keywords = {"by": by, "reverse": draw.chance(), "fill": 1}
    wanted = fx.scan(a, op, **keywords)

    def in_place():
        own = draw.layout(a)
        assert fx.scan(own, op, out=own, **keywords) is own
        return own.astype(wanted.dtype)

    assert bits(repeatable(in_place, way)) == bits(wanted)


def test_an_out_that_overlaps_in_another_way_is_as_if_read_first():
    a = np.arange(40.0)
    assert_array_equal(fx.scan(a[:-1], out=a[1:]), np.cumsum(np.arange(39)))


def test_accumulators_are_wide():
    assert fx.scan(np.full(300, 255, np.uint8))[-1] == 76500
    assert_array_equal(fx.scan(np.float32([2**24, 1, 1, 1, 1]))[::2] - 2**24, [0, 2, 4])
    assert_array_equal(
        fx.scan(np.array([2.0**1000, 2.0**1000, 2.0**-1000]), "prod"),
        [2.0**1000, np.inf, 2.0**1000],
    )
    assert_allclose(fx.scan(1e15 + np.arange(300.0), "var")[-1], (300**2 - 1) / 12, rtol=1e-12)


@pytest.mark.parametrize("way", ["default", "stretches"])
def test_ewm_outlasts_a_gap_and_keeps_a_constant(way):
    gap = np.r_[3.0, 3.0, np.full(1500, np.nan), 5.0, np.full(1500, np.nan)]
    for alpha in (0.9, 1, 1 - 2**-53):
        assert_array_equal(
            repeatable(lambda k=alpha: fx.scan(gap, "nanewm", alpha=k), way),
            [3] * 1502 + [5] * 1501,
        )
    assert_array_equal(
        repeatable(lambda: fx.scan(np.full(200, 1.7e308), "ewm", alpha=0.1), way), 1.7e308
    )


def test_dates_and_durations():
    t = np.array(["NaT", "2026-03-01", "NaT", "2026-01-01"], "M8[D]")
    assert_array_equal(fx.scan(t, "nanlast"), t[[0, 1, 1, 3]], strict=True)
    assert_array_equal(fx.scan(t, "nanmax", reverse=True), t[[1, 1, 3, 3]], strict=True)
    assert_array_equal(fx.scan(t[1:], "max"), t[[1, 2, 2]], strict=True)
    assert_array_equal(fx.scan(t, "nanargmin", fill=-1), [-1, 1, 1, 3])
    assert_array_equal(fx.scan(t - t[3], "nansum"), np.array([0, 59, 59, 59], "m8[D]"), strict=True)
    assert_array_equal(
        fx.scan(t - t[3], "nanmean"), np.array(["NaT", 59, 59, 30], "m8[D]"), strict=True
    )


@pytest.mark.cpu
def test_by_labels_of_keys_and_bins():
    assert_array_equal(
        fx.scan([1.0, 2, 4, 8], "mean", by=fx.factorize(["a", None, "b", "a"])), [1, np.nan, 4, 4.5]
    )
    assert_array_equal(
        fx.scan([1, 2, 4, 8], by=fx.bins([0, 9, 1, 0], [0, 1, 2]), fill=0), [1, 0, 4, 9]
    )


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"op": "median"}, ValueError, "must be one of: sum"),
        ({"op": "ewm"}, ValueError, "needs alpha"),
        (
            {"op": "ewm", "alpha": 0},
            ValueError,
            "alpha is 0, but must be more than 0 and at most 1",
        ),
        ({"op": "ewm", "alpha": 1.5}, ValueError, "alpha is 1.5"),
        ({"op": "ewm", "alpha": np.nan}, ValueError, "alpha is nan"),
        ({"alpha": 0.5}, ValueError, "alpha goes with"),
        (
            {"by": np.array([0, 1])},
            ValueError,
            r"by has shape \(2,\), but needs one entry for each of the 3",
        ),
        ({"by": np.array([0.0, 1, 2])}, TypeError, "fx.factorize"),
        ({"by": np.int8([0, -1, 2])}, IndexError, r"by\[1\] is -1"),
        ({"by": np.array([0, 1, -256], ">i2")}, IndexError, r"by\[2\] is -256"),
        ({"by": np.array([0, 7, -1, 7, 2, 7])[::2]}, IndexError, r"by\[1\] is -1"),
        ({"by": np.uint64([0, 2**63, 2])}, IndexError, r"by\[1\] is 9223372036854775808"),
        ({"axis": 1}, np.exceptions.AxisError, "axis 1"),
    ],
)
def test_bad_input_writes_nothing(keywords, error, message):
    out = np.full(3, 7.0)
    with pytest.raises(error, match=message):
        fx.scan(np.ones(3), out=out, **keywords)
    assert_array_equal(out, 7)


def test_an_alpha_of_one_forgets_even_infinities():
    x = np.array([1, np.inf, np.nan, 2])
    np.testing.assert_array_equal(fx.scan(x, "ewm", alpha=1), x)
    np.testing.assert_array_equal(fx.scan(x, "nanewm", alpha=1), [1, np.inf, np.inf, 2])


@pytest.mark.parametrize("op", ["nanmean", "nanfirst", "nanlast"])
@pytest.mark.parametrize("by", [None, [0, 0, 1]])
def test_a_complex_place_without_values_gets_the_gap_of_an_empty_group(op, by):
    z = np.array([np.nan, complex(1, np.nan), 1 + 2j])
    expected = fx.group_reduce(z, [0, 1, 2], op)
    got = fx.scan(z, op, by=by)
    assert_array_equal(got.view(float), expected.view(float))


@pytest.mark.cpu
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("op", "ufunc"), [("sum", np.add), ("min", np.minimum), ("max", np.maximum)]
)
def test_threads_that_share_a_line_of_integers_start_from_the_right_totals(op, ufunc, reverse):
    walk = np.random.default_rng(0).integers(-9, 10, 20_005).cumsum()
    way = slice(None, None, -1 if reverse else 1)
    got = repeatable(lambda: fx.scan(walk, op, reverse=reverse), "threaded")
    assert_array_equal(got, ufunc.accumulate(walk[way])[way])

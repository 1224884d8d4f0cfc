"""Segments with stops, and windows by key and by time, against the op of each one's own values."""

import datetime
import math

import numpy as np
import pandas as pd
import pytest
import reference
from groupings import drawn_windows
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import GROUP_OPS, NEVER_SHORT, ORDER_OPS, ROLLING_OPS, Draw, types_for
from machine import repeatable
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied

import fastidx as fx

WAYS = ["threaded", "ranks", "stretches"]
FEWER = settings(max_examples=settings().max_examples * 2 // 3)


def members(a, axis, windows):
    """`windows[k]` lists the (position, place along the axis) pairs of result k."""
    xs = reference.elements(a, a.shape)
    shape = (*a.shape[:axis], len(windows), *a.shape[axis + 1 :])
    return shape, {
        place: [(at, xs[(*place[:axis], j, *place[axis + 1 :])]) for at, j in windows[place[axis]]]
        for place in np.ndindex(shape)
    }


def drawn_values(draw, op):
    a = draw.array(draw.shape(most=130), draw.one(types_for(op)), special=True, broadcast=True)
    return a, draw.one([int(np.argmax(a.shape)), *range(a.ndim)])


@pytest.mark.parametrize("op", GROUP_OPS + ORDER_OPS)
@FEWER
@given(st.data())
def test_segments_with_stops(op, data):
    draw = Draw(data)
    (a, axis), keywords, fill = drawn_values(draw, op), draw.quantiles(op), draw.one([None, 1])
    n, count = a.shape[axis], draw.one([0, 1, 5, 30] if a.size < 40 * a.shape[axis] else [2])
    starts = draw.rng.integers(0, n + 1, count)
    stops = np.minimum(starts + draw.rng.integers(0, draw.one([3, 40]), count), n)
    if draw.chance(3):
        offsets, given = np.sort(np.append(starts, n)), None
        starts, stops = offsets[:-1], offsets[1:]
    else:
        starts, stops = (np.sort(starts), np.sort(stops)) if draw.chance() else (starts, stops)
        offsets, given = draw.layout(starts.astype("u2")), draw.layout(stops)
    got = repeatable(
        lambda: remedied(
            fx.segment_reduce, a, offsets, op, axis=axis, stops=given, fill=fill, **keywords
        ),
        draw.one(WAYS),
    )
    windows = [[(j, j) for j in range(*ends)] for ends in zip(starts, stops, strict=True)]
    shape, groups = members(a, axis, windows)
    assert got.shape == np.shape(keywords.get("q", 0)) + shape
    if op in ORDER_OPS:
        reference.check_order(got, groups, op, a.dtype, fill=fill, **keywords)
    else:
        assert got.dtype == reference.result_type(op, a.dtype)
        reference.check_groups(got, groups, op, fill=fill)


@pytest.mark.parametrize("op", ROLLING_OPS + ORDER_OPS[:4])
@FEWER
@given(st.data())
def test_windows_by_key_and_by_time(op, data):
    draw = Draw(data)
    (a, axis), keywords = drawn_values(draw, op), draw.quantiles(op)
    size, geometry, windows = drawn_windows(draw, a.shape[axis])
    least = draw.one([0, 2, 3] if op in ROLLING_OPS else [2, 3]) if draw.chance(3) else None
    least = None if op in NEVER_SHORT else least
    got = repeatable(
        lambda: remedied(
            fx.rolling, a, size, op, axis=axis, min_count=least, **geometry, **keywords
        ),
        draw.one(WAYS),
    )
    shape, groups = members(a, axis, windows)
    assert got.shape == np.shape(keywords.get("q", 0)) + shape
    if op in ORDER_OPS:
        return reference.check_order(got, groups, op, a.dtype, least=least or 1, **keywords)

    def expected(place):
        is_short = len(reference.present(op, groups[place])) < (1 if least is None else least)
        if not groups[place] or (is_short and op not in NEVER_SHORT):  # no label, or few values
            return reference.empty_value("min", got.dtype)
        value = reference.reduce_entries(op, groups[place], got.dtype)
        return reference.empty_value(op, got.dtype) if value is None else value

    reference.check(got, expected)


@pytest.mark.cpu
@pytest.mark.parametrize("op", ["sum", "nanstd", "argmax", "nancount", "nanmedian", "rank", "cov"])
@FEWER
@given(st.data())
def test_long_groups_roll_as_if_each_stood_alone(op, data):
    draw = Draw(data)
    lengths = [300, *draw.rng.integers(0, draw.one([3, 9, 200]), 3)]
    by = np.repeat(draw.one([[0, 1, 2, 5], [3, 0, 2, 1]]), draw.rng.permutation(lengths))
    by = draw.rng.permutation(by) if draw.chance(3) else by
    shape, axis = draw.one([((len(by),), 0), ((len(by), 3), 0), ((2, len(by)), 1)])
    a, other = draw.rng.integers(0, 50, (2, *shape)).astype(draw.one(["f8", "f4", "i2"]))
    if a.dtype.kind == "f":
        a[a == 7] = np.nan
    arrays = {"other": other} if op == "cov" else {}
    arrays |= {"where": other > 5} if draw.chance(3) else {}
    size, keywords = draw.one([1, 2, 5]), {"align": draw.one(["trailing", "center", "leading"])}
    keywords |= {"border": draw.one([None, None, "reflect", "wrap"]), "axis": axis}
    if op != "nancount":
        keywords |= {"min_count": draw.one([1, 2, 9]), "fill": -1}
    got = repeatable(lambda: fx.rolling(a, size, op, by=by, **arrays, **keywords), "tables")
    for label in np.unique(by):
        own = {name: x.compress(by == label, axis) for name, x in (arrays | {"a": a}).items()}
        wanted = fx.rolling(own.pop("a"), size, op, **own, **keywords)
        assert_allclose(got.compress(by == label, axis), wanted, 1e-6, 1e-9, strict=True)


@pytest.mark.cpu
@pytest.mark.parametrize("border", ["edge", "reflect", "wrap"])
def test_many_groups_that_are_shorter_than_their_borders(border):
    rng = np.random.default_rng(0)
    a, by = rng.integers(0, 99, (400, 2)), rng.integers(0, 90, 400)
    keywords = {"axis": 0, "align": "center", "border": border}
    got = repeatable(lambda: fx.rolling(a, 13, "sum", by=by, **keywords), "tables")
    for label in np.unique(by):
        padded = np.pad(a[by == label], ((6, 6), (0, 0)), border)
        assert_array_equal(
            got[by == label], [padded[k : k + 13].sum(0) for k in range(len(padded) - 12)]
        )


@pytest.mark.cpu
def test_modes_of_a_million_rising_ranges():
    """A count of each range by itself would take hours."""
    a = np.random.default_rng(0).integers(0, 100_000, 10**6)
    stops = np.arange(1, len(a) + 1)
    mode, count = fx.segment_reduce(a, stops * 0, ("mode", "nunique"), stops=stops)
    for stop in (1, 2, 999, 123_456, len(a)):
        counts = np.bincount(a[:stop])
        assert (mode[stop - 1], count[stop - 1]) == (counts.argmax(), np.count_nonzero(counts))


@pytest.mark.large
@pytest.mark.parametrize("op", ["nanmean", "nanstd", "nanmax", "nanmedian"])
def test_long_series_agree_with_pandas(op):
    rng, n = np.random.default_rng(0), 150_000
    t = np.cumsum(rng.choice([0, 1, 9, 5000], n, p=[0.2, 0.5, 0.2999, 0.0001])).astype("M8[s]")
    v, k = np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)), rng.integers(0, 9, n)
    series = pd.Series(v, t)
    cases = [(20, {"by": k}), (np.timedelta64(1, "h"), {"by": k, "on": t})]
    for size, keywords in [*cases, *((np.timedelta64(s, "s"), {"on": t}) for s in (60, 300_000))]:
        got = repeatable(
            lambda n=size, k=keywords: fx.rolling(
                v, n, op, align="trailing", ddof=int(op == "nanstd"), **k
            )
        )
        for own in [k == 4] if "by" in keywords else [slice(None)]:
            windows = series[own].rolling(pd.Timedelta(size) if "on" in keywords else size, 1)
            assert_allclose(got[own], getattr(windows, op[3:])(), rtol=1e-7, atol=1e-7)


def test_no_value_outside_a_window_leaves_a_trace():
    a, on = np.array([1e300, np.inf, np.nan, 0.1, 0.1, 0.1, 0.1]), np.arange(7)
    for op, wanted in (("sum", 0.2), ("var", 0), ("median", 0.1), ("max", 0.1)):
        assert_array_equal(fx.rolling(a, 2, op, on=on, align="trailing")[4:], wanted)
        assert_array_equal(fx.rolling(a, 2, op, by=on * 0, align="trailing")[4:], wanted)
        assert_array_equal(fx.segment_reduce(a, on[:6], op, stops=on[:6] + 2)[3:], wanted)


def test_weights_and_views_with_stops():
    a, w = np.array([1.0, 2, 4, 8]), np.array([0.0, 0, 1, 3])
    ends = {"offsets": np.array([0, 1]), "stops": np.array([2, 4])}
    assert_array_equal(fx.segment_reduce(a, **ends, weights=w), [0, 28])
    assert_array_equal(fx.segment_reduce(a, **ends, op="mean", weights=w, fill=-1), [-1, 7])
    assert_array_equal(fx.segment_reduce(a, **ends, op="var", weights=w), [np.nan, 3])
    assert_array_equal(fx.segment_reduce(fx.view(a, [3, 3, 0, 1]), **ends), [16, 11])
    with pytest.raises(TypeError, match="dropped entries"):
        fx.segment_reduce(fx.view(a, [3, -1, 0, 1], bounds="drop"), **ends)


@pytest.mark.cpu
def test_durations_of_any_kind_and_unit():
    t = np.array(["2026-01-01", "2026-01-02", "2026-01-03", "2026-02-01"], "M8[D]")

    def counts(size, on):
        return list(fx.rolling(np.ones(4), size, "count", on=on, align="trailing"))

    zoned = pd.Series(t.astype("M8[s]")).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for size in (np.timedelta64(25, "h"), datetime.timedelta(days=2), pd.Timedelta("1D1ns")):
        assert counts(size, t) == counts(size, zoned) == counts(size, t - t[0]) == [1, 2, 2, 1]
    assert (
        counts(np.timedelta64(1, "Y"), t.astype("M8[M]"))
        == counts(np.timedelta64(2**62, "W"), t)
        == [1, 2, 3, 4]
    )
    assert counts(2**64 - 2, np.array([-(2**63), 0, 2**63 - 2, 2**63 - 1])) == [1, 2, 2, 3]
    assert counts(math.inf, np.array([-math.inf, 0, 1, math.inf]))[1:3] == [1, 2]


@pytest.mark.cpu
def test_several_ops_and_labels():
    by = fx.factorize(["a", None, "a", "a"])
    got = fx.rolling([1, 2, 4, 8], 2, ("count", "mean", "median"), by=by, align="trailing", fill=-1)
    assert_array_equal(got, [[1, -1, 2, 2], [1, -1, 2.5, 6], [1, -1, 2.5, 6]])
    assert_array_equal(fx.segment_reduce([*"abc"], [0, 1], "last", stops=(2, 3)), ["b", "c"])


DAYS = np.arange(3).astype("M8[D]")


@pytest.mark.parametrize(
    ("size", "keywords", "error", "message"),
    [
        (2, {"on": np.array([0, 2, 1])}, ValueError, r"on\[2\] is less than on\[1\]"),
        (
            2,
            {"on": np.array([5, 2, 4]), "by": np.array([0, 1, 0])},
            ValueError,
            r"on\[0\].*within a group",
        ),
        (2, {"on": np.array([0, np.nan, 1])}, ValueError, r"on\[1\] is NaN"),
        (
            DAYS[1] - DAYS[0],
            {"on": np.array(["NaT", 1, 2], "M8[D]")},
            ValueError,
            r"on\[0\] is NaT",
        ),
        (
            DAYS[1] - DAYS[0],
            {"on": np.arange(3)},
            TypeError,
            "size is a duration, but on has type int64",
        ),
        (np.timedelta64(1, "M"), {"on": DAYS}, TypeError, "no fixed number"),
        (np.timedelta64("NaT", "s"), {"on": DAYS}, ValueError, "more than 0"),
        (2, {"on": DAYS}, TypeError, "size must be a duration"),
        (0, {"on": np.arange(3)}, ValueError, "more than 0"),
        (2, {"on": np.arange(4)}, ValueError, r"on has shape \(4,\)"),
        (2, {"on": np.arange(3), "align": "center"}, ValueError, 'needs align="trailing"'),
        (2, {"on": np.arange(3), "border": "edge"}, ValueError, "no border"),
        (2, {"by": np.arange(4)}, ValueError, r"by has shape \(4,\)"),
        (2, {"by": np.arange(3), "align": "valid"}, ValueError, "keeps the length"),
        (2, {"by": np.arange(3), "step": 2}, ValueError, "no step"),
        (2, {"by": np.array([0, -2, 1])}, IndexError, r"by\[1\] is -2"),
    ],
)
def test_bad_windows_write_nothing(size, keywords, error, message):
    out = np.full(3, 7.0)
    with pytest.raises(error, match=message):
        fx.rolling(np.ones(3), size, out=out, **({"align": "trailing"} | keywords))
    assert_array_equal(out, 7)


@pytest.mark.parametrize("op", ["sum", "median"])
@pytest.mark.parametrize(
    ("offsets", "stops", "message"),
    [
        ([0, 2], [1, 1], r"stops\[1\] is 1, but offsets\[1\] is 2"),
        ([0, -1], [1, 1], r"offsets\[1\] is -1"),
        ([0, 1], [4, 1], r"stops\[0\] is 4, but axis 0 of values has length 3"),
        ([0, 1], [1, 1, 1], "an entry for each segment"),
    ],
)
def test_bad_stops_write_nothing(op, offsets, stops, message):
    out = np.full(2, 7.0)
    with pytest.raises(ValueError, match=message):
        fx.segment_reduce(np.ones(3), np.array(offsets), op, stops=np.array(stops), out=out)
    assert_array_equal(out, 7)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n", [2, 50])
def test_a_window_is_not_rounded_away_among_huge_times(sign, n):
    on = np.full(n, sign * 1.7e18)  # where doubles are 256 apart
    counts = fx.rolling(np.ones(n), 100, "count", on=on, align="trailing")
    np.testing.assert_array_equal(counts, np.arange(1, n + 1))
    counts = fx.rolling(np.ones(n), 300, "count", on=on + 256 * np.arange(n), align="trailing")
    np.testing.assert_array_equal(counts[1:], 2)


@pytest.mark.parametrize("size", [datetime.timedelta(days=213_503_983), datetime.timedelta.max])
@pytest.mark.parametrize("unit", ["D", "ns"])
def test_a_duration_beyond_64_bits_of_microseconds(size, unit):
    on = np.array(["1900-01-01", "2000-01-01", "2200-01-01"], f"M8[{unit}]")
    assert fx.rolling([1, 2, 4], size, "sum", on=on, align="trailing").tolist() == [1, 3, 7]

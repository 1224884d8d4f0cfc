"""Scans in which values age: filling up to a limit, and means with a half-life."""

import math

import numpy as np
import pytest
import reference
from groupings import drawn_grouping, drawn_mask
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import NUMBERS, REALS, Draw
from machine import repeatable
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied

import fastidx as fx

MORE = settings(max_examples=settings().max_examples * 4)


def drawn_scan(draw, dtypes):
    a = draw.array(draw.shape(most=130), draw.one(dtypes), special=True)
    where = drawn_mask(draw, a.shape) if draw.chance() else True
    return a, where, np.broadcast_to(where, a.shape), drawn_grouping(draw, "scan", a.shape)


@MORE
@given(st.data())
def test_limit(data):
    draw = Draw(data)
    a, where, mask, grouping = drawn_scan(draw, NUMBERS)
    limit, fill, xs = (
        draw.one([0, 1, 2, 9, 10**30]),
        draw.one([None, 1]),
        reference.elements(a, a.shape),
    )
    got = repeatable(
        lambda: remedied(grouping, fx, a, "nanlast", limit=limit, where=where, fill=fill),
        grouping.way,
    )

    def expected(result):
        recent = (grouping.members[result] or [])[::-1][: limit + 1]
        gap = reference.empty_value("min", got.dtype) if fill is None else fill
        return next((xs[p] for _, p in recent if mask[p] and xs[p] == xs[p]), gap)

    reference.check(got, expected)


@MORE
@given(st.data())
def test_halflife(data):
    draw = Draw(data)
    a, where, mask, grouping = drawn_scan(draw, REALS)
    op, halflife, axis = (
        draw.one(["ewm", "nanewm"]),
        draw.one([2.5, 7, 1e9]),
        grouping.keywords["axis"],
    )
    a = np.where(abs(a) == np.inf, np.ones((), a.dtype), a)
    keywords, times = {"halflife": halflife, "where": where, "dtype": float}, None
    if draw.chance() or draw.chance():
        times = np.cumsum(draw.rng.choice([0, 1, 1, 3], a.shape[axis])).tolist()
        keywords["on"] = draw.layout(np.array(times, draw.one(["i8", "u2", "f4", "M8[s]"])))
        if keywords["on"].dtype.kind == "M":
            keywords["halflife"] = np.timedelta64(int(halflife * 1000), "ms")
    got, xs = (
        repeatable(lambda: grouping(fx, a, op, **keywords), grouping.way),
        reference.elements(a, a.shape),
    )

    def expected(result):
        members, terms = grouping.members[result] or [], []
        for k, (j, place) in enumerate(members):
            age = len(members) - 1 - k if times is None else abs(times[result[axis]] - times[j])
            if mask[place] and (xs[place] == xs[place] or op == "ewm"):
                terms.append((0.5 ** (age / halflife), float(xs[place])))
        if not terms or any(x != x for _, x in terms):
            return math.nan
        mean = math.fsum(w * x for w, x in terms) / math.fsum(w for w, _ in terms)
        return reference.Near(mean, 1e-12 * max(abs(x) for _, x in terms))

    reference.check(got, expected)


def test_a_limit_on_dates():
    t = np.array([4, "NaT", "NaT", 1], "m8[s]")
    assert_array_equal(fx.scan(t, "nanlast", limit=1), t[[0, 0, 1, 3]])
    assert_array_equal(fx.scan(t, "nanlast", limit=1, fill=t[3]), t[[0, 0, 3, 3]])


def test_a_long_silence_keeps_the_last_mean():
    got = fx.scan([1, 3, np.nan, 8], "nanewm", halflife=1, on=[0, 0, 10**6, 2 * 10**6])
    assert_allclose(got, [1, 2, 2, 8])


def test_times_across_the_whole_range():
    on = np.array([-(2**63), 2**63 - 1])
    assert_allclose(fx.scan([0, 3], "ewm", halflife=2.0**64, on=on), [0, 2])


@pytest.mark.parametrize(
    ("op", "keywords", "error", "text"),
    [
        ("last", {"limit": 1}, ValueError, 'limit goes with "nanlast"'),
        ("nanlast", {"limit": -1}, ValueError, "limit is -1"),
        ("sum", {"halflife": 1}, ValueError, "halflife goes with"),
        ("sum", {"on": [1, 2, 3]}, ValueError, "on goes with"),
        ("ewm", {"halflife": 0}, ValueError, "more than 0"),
        ("ewm", {"halflife": 1, "alpha": 0.5}, ValueError, "only one"),
        ("ewm", {"alpha": 0.5, "on": [1, 2, 3]}, ValueError, "on needs a halflife"),
        ("ewm", {"halflife": 1, "on": [1, 3, 2]}, ValueError, r"on\[2\] .* cannot decrease"),
        ("ewm", {"halflife": 1, "on": [3, 0, 2], "by": [0, 1, 0]}, ValueError, "within a group"),
        ("ewm", {"halflife": 1, "on": [1, np.nan, 2]}, ValueError, r"on\[1\] is not finite"),
        ("ewm", {"halflife": 1, "on": [1, 2]}, ValueError, "on has shape"),
        (
            "ewm",
            {"halflife": 1, "on": np.arange(3).astype("M8[D]")},
            TypeError,
            "must be a duration",
        ),
        ("ewm", {"halflife": np.timedelta64(1, "s")}, TypeError, "halflife must be a number"),
        ("ewm", {"alpha": np.timedelta64(1, "s")}, TypeError, "alpha must be a number"),
        ("ewm", {"halflife": np.timedelta64(1, "s"), "on": [1, 2, 3]}, TypeError, "is a duration"),
    ],
)
def test_bad_input_writes_nothing(op, keywords, error, text):
    out = np.full(3, 7.0)
    with pytest.raises(error, match=text):
        fx.scan([1.0, 2.0, 3.0], op, out=out, **keywords)
    assert (out == 7).all()

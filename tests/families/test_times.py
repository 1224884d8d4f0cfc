"""Dates and durations in the ops that take them, and `first`, `last` and `count` of any type."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import OTHERS, Draw, with_nan_forms
from machine import THRESHOLDS, bits, repeatable
from numpy.testing import assert_array_equal

import fastidx as fx

NAT = np.iinfo("i8").min
OPS = with_nan_forms("min max argmin argmax first last count sum mean")


def plain(op, entries):
    """Of (position, int64) pairs."""
    entries = [(at, x) for at, x in entries if x != NAT or not op.startswith("nan")]
    op, xs = op.removeprefix("nan"), [x for _, x in entries]
    if op == "count" or not xs:
        return len(xs) if op in ("count", "sum") else -1 if op.startswith("arg") else NAT
    if op in ("first", "last"):
        return xs[-(op == "last")]
    if op in ("sum", "mean"):
        return NAT if NAT in xs else sum(xs) if op == "sum" else round(Fraction(sum(xs), len(xs)))
    best = NAT if NAT in xs else min(xs) if op.endswith("min") else max(xs)
    return entries[xs.index(best)][0] if op.startswith("arg") else best


def times(draw, op, shape):
    adds = op.endswith(("sum", "mean"))
    base = 0 if op.endswith("sum") else draw.one([0, 2**63 - 9, NAT + 9])
    numbers = base + draw.rng.integers(-8, 9, shape)
    numbers[draw.rng.random(shape) < draw.one([0, 0.02, 0.5, 0.95])] = NAT
    return numbers, draw.layout(numbers.view("m8[ns]" if adds or draw.chance() else "M8[D]"))


def as_numbers(op, result, like):
    keeps = "arg" not in op and "count" not in op
    assert result.dtype == (like.dtype.newbyteorder("=") if keeps else np.int64)
    return np.asarray(result).view("i8")


@pytest.mark.parametrize("op", OPS)
@given(data=st.data())
def test_axes_groups_and_segments(op, data):
    draw = Draw(data)
    numbers, a = times(draw, op, (draw.one([1, 5, 70, 300]), draw.one([1, 3, 40])))
    tuning, size = draw.one(THRESHOLDS), draw.one([1, 5, 99])
    labels = np.sort(draw.rng.integers(0, size, len(a)))
    shuffled = draw.rng.permutation(labels)
    offsets = np.searchsorted(labels, np.arange(size + 1))

    def expected(labels, size):
        rows = [np.flatnonzero(labels == k).tolist() for k in range(size)]
        return [
            [plain(op, [(i, line[i]) for i in own]) for line in numbers.T.tolist()] for own in rows
        ]

    fill = -1 if "arg" in op else None
    for call, wanted in (
        (lambda: fx.group_reduce(a, shuffled, op, size=size, fill=fill), expected(shuffled, size)),
        (lambda: fx.segment_reduce(a, offsets, op, fill=fill), expected(labels, size)),
    ):
        assert as_numbers(op, repeatable(call, tuning), a).tolist() == wanted
    (wanted,) = expected(labels * 0, 1)
    if op.startswith("nanarg") and -1 in wanted:
        with pytest.raises(ValueError, match="All-NaN"):
            fx.reduce(a, op, 0)
    else:
        assert as_numbers(op, repeatable(lambda: fx.reduce(a, op, 0), tuning), a).tolist() == wanted


@pytest.mark.parametrize("op", [op for op in OPS if not op.endswith(("first", "last"))])
@given(data=st.data())
def test_rolling(op, data):
    draw = Draw(data)
    numbers, a = times(draw, op, (draw.one([9, 70]), draw.one([2, 11])))
    size = draw.one([1, 2, 9]), draw.one([1, 2])
    tuning = draw.one(["default", "scans", "filters"])
    fill = -1 if "arg" in op else None
    got = as_numbers(op, repeatable(lambda: fx.rolling(a, size, op, fill=fill), tuning), a)
    windows = np.lib.stride_tricks.sliding_window_view(numbers, size)
    for place in np.ndindex(got.shape):
        wanted = plain(op, list(enumerate(windows[place].ravel().tolist())))
        is_void = op == "nansum" and (windows[place] == NAT).all()
        assert got[place] == (NAT if is_void else wanted)


@pytest.mark.parametrize("op", ["nanmin", "nanmean"])
def test_pooled_windows_of_nat_alone_hold_nat(op):
    a = np.array(["NaT"] * 20 + [5] * 20, "m8[s]")
    assert_array_equal(fx.rolling(a, 20, op, step=20), a[::20], strict=True)


def test_fold_leaves_nat_where_no_window_is():
    found = fx.fold(np.array([[1], [2]], "M8[s]"), 3, "max", step=2)
    assert_array_equal(found, np.array([1, "NaT", 2], "M8[s]"), strict=True)


def test_windows_that_are_short_hold_nat():
    a = np.array([1, 2, "NaT", 4], "m8[s]")
    for op, expected in (("max", ["NaT", 2, "NaT", "NaT"]), ("nansum", ["NaT", 3, "NaT", "NaT"])):
        assert_array_equal(
            fx.rolling(a, 2, op, align="trailing", min_count=2),
            np.array(expected, a.dtype),
            strict=True,
        )


@pytest.mark.cpu
def test_the_latest_date_of_each_id():
    days = np.array(["2020-01-05", "NaT", "2021-03-01"], "M8[D]")
    out = np.full(3, "NaT", "M8[s]")
    assert fx.scatter(out, [0, 1, 0], days, "nanmax").astype(str).tolist() == [
        "2021-03-01T00:00:00",
        "NaT",
        "NaT",
    ]
    assert fx.group_reduce(days, [0, 1, 0], "nanmin", fill="1999-01-01").astype(str).tolist() == [
        "2020-01-05",
        "1999-01-01",
    ]
    assert fx.nanmax(days, initial="2022-01-01") == np.datetime64("2022-01-01")
    assert (
        np.isnat(fx.max(days)) and fx.max(days, where=~np.isnat(days), initial=days[0]) == days[2]
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: fx.sum(a), "subtract a date"),
        (lambda a: fx.var(a - a), "cannot take"),
        (lambda a: fx.max(a, dtype=float), "keeps that type"),
        (lambda a: fx.max(a, out=np.zeros((), "M8[D]")), "cannot hold a result"),
        (lambda a: fx.mean(a - a, weights=[1, 2]), "arithmetic needs"),
        (lambda a: fx.scatter(np.zeros(2, "M8[D]"), [0, 1], a, "max"), "without loss"),
        (lambda a: fx.scatter(a, [0, 1], a, "max", method="atomic"), "atomic"),
    ],
)
def test_bad_calls(call, words):
    with pytest.raises(TypeError, match=words):
        call(np.zeros(2, "M8[s]"))


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", OTHERS[1:], ids=str)
@given(data=st.data())
def test_first_last_and_count_of_any_type(dtype, data):
    draw = Draw(data)
    a = draw.array((3, draw.one([1, 9, 70])), dtype)
    labels, fill = draw.rng.integers(0, 4, a.shape[1]), a[0, 0]
    first, last, count = fx.group_reduce(
        a, labels, ("first", "nanlast", "count"), axis=-1, size=5, fill=fill
    )
    for k in range(5):
        own, blank = (
            a[:, labels == k],
            np.full(3, fill, dtype),
        )
        assert bits(first[:, k]) == bits(own[:, 0] if own.size else blank)
        assert bits(last[:, k]) == bits(own[:, -1] if own.size else blank)
        assert not own.size or (count[:, k] == own.shape[1]).all()
    assert bits(np.asarray(fx.reduce(a, "last"), dtype)) == bits(a[-1, -1, ...])
    assert bits(fx.segment_reduce(a, [1, 3], "first")) == bits(a[1:2])


@pytest.mark.cpu
@pytest.mark.parametrize("name", ["M8[s]", "m8[s]"])
@pytest.mark.parametrize("metadata", [None, {}], ids=["a later NumPy", "NumPy 2.0"])
def test_times_pickled_by_any_numpy(name, metadata):
    make, arguments, (*state, (_, unit)) = np.dtype(name).__reduce__()
    loaded = make(*arguments)
    loaded.__setstate__((*state, (metadata, unit)))
    assert fx.max(np.array([3, 9, 4]).view(loaded)) == np.array(9, name)

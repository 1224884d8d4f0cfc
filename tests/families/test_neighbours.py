"""Ranks, the top few, shifts and rolling ranks, against plain loops."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
import reference
from groupings import SLIDING, drawn_grouping, drawn_mask, kept
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import NUMBERS, OTHERS, REALS, Draw
from machine import bits, repeatable
from numpy.testing import assert_array_equal

import fastidx as fx

MORE = settings(max_examples=settings().max_examples * 3)
WAYS = ["threaded", "networks", "selections", "counts", "stretches"]
METHODS = ["average", "min", "max", "dense", "ordinal"]


def drawn_lines(draw, dtypes):
    """Values, an axis, a `by`, and the places of each group by its label."""
    a = draw.array(draw.shape(most=700), draw.one(dtypes), special=True, broadcast=True)
    axis = draw.one([int(np.argmax(a.shape)), *range(-a.ndim, a.ndim)])
    by, labels = draw.labels(a.shape[axis]) if draw.chance() else (None, [0] * a.shape[axis])
    groups = {k: [j for j, own in enumerate(labels) if own == k] for k in set(labels) - {None}}
    return a, axis, by, groups


def lines_of(a, axis):
    xs = np.moveaxis(reference.elements(a, a.shape), axis, -1)
    return ((line, xs[line]) for line in np.ndindex(xs.shape[:-1]))


def plain_ranks(xs, method, descending):
    numbers = sorted((x for x in xs if x == x), reverse=descending)
    firsts, lasts, seen = {}, {}, {}
    for k, x in enumerate(numbers, 1):
        firsts.setdefault(x, (k, len(firsts) + 1))
        lasts[x] = k
    for x in xs:
        if x != x:
            yield math.nan
            continue
        (first, dense), last, seen[x] = firsts[x], lasts[x], seen.get(x, -1) + 1
        yield ((first + last) / 2, first, last, dense, first + seen[x])[METHODS.index(method)]


@pytest.mark.parametrize("method", METHODS)
@MORE
@given(st.data())
def test_rank(method, data):
    draw = Draw(data)
    (a, axis, by, groups), descending = drawn_lines(draw, REALS), draw.chance()
    got = repeatable(
        lambda: fx.rank(a, axis=axis, by=by, method=method, descending=descending), draw.one(WAYS)
    )
    expected = np.full(a.shape, np.nan)
    for line, xs in lines_of(a, axis):
        for places in groups.values():
            np.moveaxis(expected, axis, -1)[line][places] = list(
                plain_ranks(xs[places], method, descending)
            )
    assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("largest", [True, False])
@MORE
@given(st.data())
def test_top_k(largest, data):
    draw = Draw(data)
    (a, axis, by, groups), k = drawn_lines(draw, REALS), draw.one([0, 1, 2, 5, 40, 200])
    if isinstance(by, np.ndarray) and by.max(initial=0) > 40:  # which would need a huge result
        by = by >> 50
    keywords, n = {"axis": axis, "by": by, "largest": largest, "fill": 1}, a.shape[axis]
    got = repeatable(lambda: fx.top_k(a, k, **keywords)[1], draw.one(WAYS))
    size = 1 if by is None else by.size if isinstance(by, fx.Plan) else max(groups, default=-1) + 1
    own, d = (k,) if by is None else (size, k), axis % a.ndim
    assert got.shape == (*a.shape[:d], *own, *a.shape[d + 1 :])
    flat = (*a.shape[:d], size * k, *a.shape[d + 1 :])
    expected = np.full(flat, n)
    for line, xs in lines_of(a, axis):
        for label, places in groups.items():
            best = sorted(
                (j for j in places if xs[j] == xs[j]), key=xs.__getitem__, reverse=largest
            )
            np.moveaxis(expected, axis, -1)[line][label * k :][: len(best[:k])] = best[:k]
    assert_array_equal(got.reshape(flat), expected, strict=True)
    values = fx.top_k(a, k, **keywords)[0]
    beyond = np.concatenate([a, np.ones((*a.shape[:d], 1, *a.shape[d + 1 :]), a.dtype)], axis)
    wanted = np.take_along_axis(beyond, expected, axis).astype(a.dtype)
    assert bits(values.reshape(flat).astype(a.dtype)) == bits(wanted)


@settings(max_examples=settings().max_examples * 8)
@given(st.data())
def test_shift(data):
    draw = Draw(data)
    a, axis, by, groups = drawn_lines(draw, NUMBERS + OTHERS)
    n, fill = draw.one([1, 1, -1, 0, 2, -3, 9, 60, -(10**30)]), np.zeros((), a.dtype)[()]
    got = repeatable(lambda: fx.shift(a, n, axis=axis, by=by, fill=fill), draw.one(WAYS))
    expected = np.zeros(a.shape, a.dtype)
    for places in groups.values():
        for k, j in enumerate(places):
            if 0 <= k - n < len(places):
                np.moveaxis(expected, axis, 0)[j] = np.moveaxis(a, axis, 0)[places[k - n]]
    assert got.dtype == a.dtype
    assert bits(got) == bits(expected)


@pytest.mark.parametrize("kind", SLIDING)
@MORE
@given(st.data())
def test_rolling_rank(kind, data):
    draw = Draw(data)
    a, op = (
        draw.array(draw.shape(most=130), draw.one(REALS), special=True),
        draw.one(["rank", "nanrank"]),
    )
    grouping, least = drawn_grouping(draw, kind, a.shape, aligned=True), draw.one([None, 2, 3])
    where = drawn_mask(draw, a.shape) if draw.chance(3) else True
    got = repeatable(lambda: grouping(fx, a, op, where=where, min_count=least), grouping.way)
    xs, members, mask = (
        reference.elements(a, a.shape),
        kept(grouping, a.shape, where),
        np.broadcast_to(where, a.shape),
    )
    steps = np.ones(a.ndim, int)
    steps[np.ravel(grouping.keywords["axis"])] = grouping.keywords.get("step", 1)

    def expected(result):
        place, window = tuple(steps * result), [xs[p] for _, p in members[result] or ()]
        own, numbers = xs[place], [x for x in window if x == x]
        if own != own or not mask[place] or len(numbers) < (len(window) if op == "rank" else 0):
            return math.nan
        rank = sum(x < own for x in numbers) + (sum(x == own for x in numbers) + 1) / 2
        return rank if len(numbers) >= (least or 1) else math.nan

    assert got.dtype == float
    reference.check(got, expected)


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u1", "i2", "M8[s]"])
@pytest.mark.parametrize("order", ["random", "sorted", "tied"])
def test_long_lines(dtype, order):
    rng, n = np.random.default_rng(0), 300_000
    x = (rng.normal(size=n) * {"tied": 2}.get(order, 1e4)).astype(
        "i8" if dtype[0] != "f" else dtype
    )
    x = np.sort(x.astype(dtype)) if order == "sorted" else x.astype(dtype)
    places = x.argsort(kind="stable")
    assert_array_equal(repeatable(lambda: fx.rank(x, method="ordinal"))[places], np.arange(n) + 1)
    ends = (x[places].searchsorted(x, side) for side in ("left", "right"))
    assert_array_equal(fx.rank(x), (sum(ends) + 1) / 2)
    for k in (7, 20_000):
        assert_array_equal(repeatable(lambda k=k: fx.top_k(x, k, largest=False)[1]), places[:k])
    for size in (100, 5000):
        got = repeatable(lambda size=size: fx.rolling(x, size, "rank", align="trailing"))
        for j in rng.integers(0, n, 50):
            window = x[max(j + 1 - size, 0) : j + 1]
            assert got[j] == (window < x[j]).sum() + ((window == x[j]).sum() + 1) / 2


@pytest.mark.large
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u8", "i1"])
def test_the_top_of_long_groups_with_ties_and_extremes(dtype, largest):
    rng, n, is_float = np.random.default_rng(0), 60_000, dtype[0] == "f"
    ends = [-np.inf, np.inf, np.nan] if is_float else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    a, by = rng.integers(1, 100, n).astype(dtype), rng.integers(0, 40, n)
    for label, end in enumerate(ends):
        a[(by == label) | (rng.random(n) < 0.0003)] = end
    got = repeatable(lambda: fx.top_k(a, 3, by=by, largest=largest)[1], "threaded")
    xs = a.tolist()
    for label in range(40):
        places = [j for j in np.flatnonzero(by == label) if xs[j] == xs[j]]
        best = sorted(places, key=xs.__getitem__, reverse=largest)
        assert got[label].tolist() == [*best, n, n, n][:3]


def test_dates_skip_nat():
    t = np.array([5, "NaT", 2, 5], "m8[s]")
    assert_array_equal(fx.rank(t, descending=True), [1.5, np.nan, 3, 1.5])
    values, places = fx.top_k(t, 4, largest=False)
    assert_array_equal(values, t[[2, 0, 3, 1]])
    assert places.tolist() == [2, 0, 3, 4]
    assert_array_equal(fx.shift(t, -1), t[[1, 2, 3, 1]])


def test_types_of_results():
    x = np.array([30, 10, 30])
    assert_array_equal(fx.rank(x, method="min", dtype="u1"), np.uint8([2, 1, 2]), strict=True)
    assert_array_equal(fx.rank(x, dtype="f4"), np.float32([2.5, 1, 2.5]), strict=True)
    assert_array_equal(fx.shift(x, out=np.zeros(3)), [np.nan, 30, 10])
    assert_array_equal(fx.shift(x, 0), x, strict=True)
    assert fx.shift(x, fill=0, out=x).tolist() == [0, 30, 10]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda o: fx.rank([1j, 2, 3], out=o), TypeError, "real numbers"),
        (lambda o: fx.rank([1, 2, 3], method="first", out=o), ValueError, "method"),
        (lambda o: fx.rank([1, 2, 3], out=o), TypeError, "may be a half"),
        (
            lambda o: fx.rank([1, np.nan, 3], method="min", out=o),
            ValueError,
            r"result\[1\] has no rank",
        ),
        (lambda o: fx.rank(np.arange(300), method="min", dtype="i1"), OverflowError, "rank 300"),
        (lambda o: fx.rank([1, 2, 3], by=[0, 1], method="min", out=o), ValueError, "by has shape"),
        (lambda o: fx.top_k([1, 2, 3], -1), ValueError, "k is -1"),
        (lambda o: fx.top_k([1, 2, 3], 1.5), TypeError, "k"),
        (lambda o: fx.top_k([1, 2, 3], 4), ValueError, "fewer than k"),
        (lambda o: fx.top_k([1, 2, 3], 1, by=[0, -1, 1]), IndexError, r"by\[1\] is -1"),
        (lambda o: fx.shift([1, 2, 3], out=o), ValueError, "Pass fill="),
        (lambda o: fx.shift([1, 2, 3], fill=0, by=[0, -1, 1], out=o), IndexError, r"by\[1\] is -1"),
        (
            lambda o: fx.shift([1, 2, 3], 0, by=fx.plan([0, -1, 0], bounds="drop"), out=o),
            ValueError,
            "no label",
        ),
        (lambda o: fx.shift(3.0), ValueError, "axis"),
        (lambda o: fx.rolling([1, 2, 3], 2, "rank"), ValueError, "align must be"),
        (lambda o: fx.reduce([1, 2, 3], "rank"), ValueError, "op"),
    ],
)
def test_bad_input_writes_nothing(call, error, text):
    out = np.full(3, 7)
    with pytest.raises(error, match=text):
        call(out)
    assert (out == 7).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "u8", "f4", "M8[s]"])
def test_ranks_of_a_narrow_range(method, dtype):
    """Such values are counted. They lie at either end of their type, or have gaps among them."""
    steps = np.random.default_rng(0).integers(0, 9, 6000)
    if np.dtype(dtype).kind in "iu":
        limits, steps = np.iinfo(dtype), steps.astype(dtype)
        lines = [limits.min + steps, limits.max - steps, np.append(steps, steps.dtype.type(100))]
    else:
        line = (steps + 2**23).astype(dtype)
        gap = np.array(None).astype(dtype)
        lines = [line, np.where(steps == 4, gap, line), np.full(99, gap)]
    for a, descending in itertools.product(lines, (False, True)):
        got = repeatable(partial(fx.rank, a, method=method, descending=descending), "threaded")
        assert_array_equal(got, list(plain_ranks(list(a), method, descending)))

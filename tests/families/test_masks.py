"""`where` in every grouping, footprints, and the weights of quantiles, against plain loops."""

import math
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
import reference
from groupings import GROUPINGS, REDUCING, SLIDING, drawn_grouping, drawn_mask, kept
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import (
    GROUP_OPS,
    NEVER_SHORT,
    ORDER_OPS,
    REALS,
    ROLLING_OPS,
    SCAN_OPS,
    Draw,
    types_for,
)
from machine import repeatable
from numpy.testing import assert_array_equal
from remedies import remedied

import fastidx as fx

MORE = settings(max_examples=settings().max_examples * 4)


def entries_of(a, members):
    xs = reference.elements(a, a.shape)
    return {result: [(at, xs[place]) for at, place in own or ()] for result, own in members.items()}


@pytest.mark.parametrize("kind", GROUPINGS[1:])
@MORE
@given(st.data())
def test_ops_with_a_state(kind, data):
    draw = Draw(data)
    op = draw.one(GROUP_OPS if kind in REDUCING else SCAN_OPS if kind == "scan" else ROLLING_OPS)
    a = draw.array(draw.shape(most=130), draw.one(types_for(op)), special=True, broadcast=True)
    where = True if kind == "footprint" and draw.chance() else drawn_mask(draw, a.shape)
    grouping, fill = drawn_grouping(draw, kind, a.shape), draw.one([None, None, 1])
    fill = 1 if None in grouping.members.values() and a.dtype.kind in "biu" else fill
    fill = 1 if None in grouping.members.values() and op in NEVER_SHORT else fill
    keywords, least = {"where": where, "fill": fill}, 1
    if kind in SLIDING and op not in NEVER_SHORT and draw.chance(3):
        least = keywords["min_count"] = draw.one([2, 3])
    got = repeatable(lambda: remedied(grouping, fx, a, op, **keywords), grouping.way)
    members = kept(grouping, a.shape, where)
    groups = entries_of(a, members)

    def expected(result):
        gap = reference.empty_value("min", got.dtype) if fill is None else fill
        count = len(reference.present(op, groups[result]))
        if members[result] is None:
            return gap
        if kind in SLIDING and count < least:
            if op in NEVER_SHORT:
                return reference.empty_value(op, got.dtype)
            is_total = op.endswith(("sum", "prod")) and not reference.is_inexact(got.dtype)
            return reference.empty_value(op, got.dtype) if is_total and fill is None else gap
        if not count:
            return reference.empty_value(op, got.dtype) if fill is None else fill
        return reference.reduce_entries(op, groups[result], got.dtype)

    assert got.shape == grouping.shape
    reference.check(got, expected)


@pytest.mark.parametrize("kind", GROUPINGS[1:-1])
@MORE
@given(st.data())
def test_order_statistics(kind, data):
    draw = Draw(data)
    op = draw.one(ORDER_OPS if kind in REDUCING else ORDER_OPS[:4])
    a = draw.array(draw.shape(most=130), draw.one(REALS), special=True, broadcast=True)
    where = True if kind == "footprint" and draw.chance() else drawn_mask(draw, a.shape)
    grouping, keywords = drawn_grouping(draw, kind, a.shape), draw.quantiles(op)
    got = repeatable(lambda: remedied(grouping, fx, a, op, where=where, **keywords), grouping.way)
    groups = entries_of(a, kept(grouping, a.shape, where))
    reference.check_order(got, groups, op, a.dtype, **keywords)


def weighted_quantile(op, pairs, q, method):
    if not op.startswith("nan") and any(x != x or w != w for x, w in pairs):
        return math.nan
    pairs = sorted((x + 0, Fraction(w)) for x, w in pairs if x == x and w > 0)
    if not pairs:
        return None
    shares = [float(w / sum(w for _, w in pairs)) for w in accumulate(w for _, w in pairs)]
    k = next(k for k, share in enumerate(shares) if share >= q)
    is_between = method.startswith("averaged") and shares[k] == q and 0 < q < 1
    return reference.order_statistic("median", [x for x, _ in pairs[k : k + 1 + is_between]])


@pytest.mark.parametrize("kind", REDUCING)
@MORE
@given(st.data())
def test_weighted_quantiles(kind, data):
    draw = Draw(data)
    op, shape = draw.one(ORDER_OPS[:4]), draw.shape(most=130)
    a = draw.array(shape, draw.one(REALS), special=True)
    dtype = np.dtype(draw.one(["f8", "f4", "i8", "u1", "?"]))
    own = [n if draw.chance() or draw.chance() else 1 for n in shape]
    choices = [0, 1, 1, 2, 3, *[0.5, 0.5, np.nan][: draw.one([2, 3]) * (dtype.kind == "f")]]
    weights = draw.layout(np.asarray(draw.rng.choice(choices, own)).astype(dtype))
    where = drawn_mask(draw, shape) if draw.chance(3) else True
    keywords, q, method = {"weights": weights, "where": where}, 0.5, "averaged_inverted_cdf"
    if op.endswith("quantile"):
        q, method = draw.one([0, 0.25, 0.5, 0.81, 1]), draw.one([method, "inverted_cdf"])
        keywords |= {"q": q, "interpolation": method}
    grouping = drawn_grouping(draw, kind, shape)
    if op == "quantile" and not reference.is_inexact(a.dtype):  # a NaN might be refused
        weights = keywords["weights"] = np.nan_to_num(weights)
    got = repeatable(lambda: remedied(grouping, fx, a, op, **keywords), grouping.way)
    xs, ws, members = (
        *(reference.elements(z, shape) for z in (a, weights)),
        kept(grouping, shape, where),
    )

    def expected(result):
        value = weighted_quantile(op, [(xs[p], ws[p]) for _, p in members[result]], q, method)
        return reference.empty_value("min", got.dtype) if value is None else value

    reference.check(got, expected)


@pytest.mark.parametrize("weight", [0.1, 3, 1e-320, 1.7e308])
def test_equal_weights_give_the_plain_median(weight):
    for n in (1, 2, 10, 50, 1001, 3000):
        x = np.random.default_rng(n).normal(size=n)
        assert fx.median(x, weights=np.full(n, weight)) == fx.median(x)


def test_a_nan_weight_is_refused_where_the_result_cannot_be_nan():
    with pytest.raises(ValueError, match="One is NaN"):
        fx.quantile([1, 2], 0.5, weights=[1, np.nan], method="inverted_cdf")


def test_weighted_quantiles_are_numpys():
    rng = np.random.default_rng(0)
    x, w, q = rng.normal(size=(5, 999)), rng.random((5, 999)), [0, 0.1, 0.5, 0.93, 1]
    got, expected = (
        f(x, q, 1, weights=w, method="inverted_cdf") for f in (fx.quantile, np.quantile)
    )
    assert_array_equal(got, expected)


def test_times_under_a_mask():
    t, where = np.array([5, 1, 9, 3], "M8[s]"), np.array([False, False, True, True])
    nat = np.datetime64("NaT", "s")
    assert_array_equal(fx.group_reduce(t, [0, 0, 1, 1], "max", where=where), [nat, t[2]])
    assert_array_equal(fx.rolling(t, 2, "min", where=where), [nat, t[2], t[3]])
    assert_array_equal(fx.scan(t, "min", where=where), [nat, nat, t[2], t[3]])


@pytest.mark.cpu
def test_strings_under_a_mask():
    got = fx.group_reduce(["a", "b", "c"], [0, 0, 1], "first", where=[False, True, False], fill="-")
    assert got.tolist() == ["b", "-"]


@pytest.mark.parametrize("method", ["exact", "atomic"])
def test_other_methods_under_a_mask(method):
    x, where = np.array([1.0, np.nan, 4.0, 8.0]), np.array([True, False, False, True])
    got = fx.group_reduce(x, [0, 0, 1, 2], where=where, method=method, fill=-1)
    assert got.tolist() == [1, -1, 8]


def test_a_masked_total_that_would_overflow_is_no_error():
    x, where = np.array([2**62, 2**62, 2**62, 5]), np.array([True, False, False, True])
    assert fx.group_reduce(x, [0, 0, 0, 0], where=where).tolist() == [2**62 + 5]
    assert fx.scan(x, where=where)[-1] == fx.rolling(x, 4, "sum", where=where)[0] == 2**62 + 5
    with pytest.raises(OverflowError):
        fx.segment_reduce(x, [0, 4], where=~where)


def test_windows_by_key_trail_by_default():
    assert fx.rolling([1, 2, 4, 8], 2, "sum", by=[0, 1, 0, 1]).tolist() == [1, 2, 5, 10]


X, CROSS = np.arange(12.0).reshape(3, 4), np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)


@pytest.mark.parametrize(
    ("keywords", "error", "text"),
    [
        ({"footprint": CROSS[:2]}, ValueError, r"footprint has shape \(2, 3\)"),
        ({"footprint": CROSS & False}, ValueError, "no place"),
        ({"footprint": CROSS * 1.0}, TypeError, "booleans"),
        ({"footprint": ~CROSS, "op": "rank"}, ValueError, "true at its place"),
        ({"where": np.ones(3, bool)}, ValueError, "where"),
    ],
)
def test_bad_windows_write_nothing(keywords, error, text):
    out = np.full(X.shape, 7.0)
    with pytest.raises(error, match=text):
        fx.rolling(X, (3, 3), align="center", out=out, **keywords)
    assert (out == 7).all()
    with pytest.raises(ValueError, match="footprint cannot go with by"):
        fx.rolling(X[0], 3, footprint=CROSS[0], by=[0, 0, 1, 1])


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"weights": -X}, "not negative, but one is -11"),
        ({"weights": X + np.inf}, "finite"),
        ({"weights": X, "interpolation": "lower"}, "with weights"),
    ],
)
def test_bad_weights_write_nothing(keywords, text):
    out = np.full(4, 7.0)
    with pytest.raises(ValueError, match=text):
        fx.reduce(X, "median", 0, out=out, **keywords)
    with pytest.raises(ValueError, match=text):
        fx.group_reduce(X, [0, 0, 0], "median", out=out[None], **keywords)
    assert (out == 7).all()

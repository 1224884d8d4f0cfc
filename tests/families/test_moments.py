"""The higher moments and the ops of two arrays, over every grouping, against exact arithmetic."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import reference
from groupings import GROUPINGS, drawn_grouping, drawn_mask, drawn_second, kept
from hypothesis import given
from hypothesis import strategies as st
from inputs import REALS, Draw, with_nan_forms
from machine import repeatable
from numpy.testing import assert_allclose, assert_array_equal
from reference import Near

import fastidx as fx

OF_TWO, OF_ONE = with_nan_forms("cov corr slope"), with_nan_forms("skew kurtosis")
SLACK = Fraction(1, 10**11)


def root(x):
    return Fraction(math.isqrt(x.numerator * x.denominator << 160), x.denominator << 80)


def centred(xs):
    xs = list(map(Fraction, xs))
    mean = sum(xs) / len(xs)
    return [x - mean for x in xs]


def exact_moment(op, pairs, ddof):
    """None if no pair is left."""
    skips, op = op.startswith("nan"), op.removeprefix("nan")
    pairs = [(x, y) for x, y in pairs if not skips or (x == x and y == y)]
    if not pairs:
        return None
    if not all(math.isfinite(z) for pair in pairs for z in pair):
        return math.nan
    n, (dx, dy) = len(pairs), map(centred, zip(*pairs, strict=True))
    xx, yy = sum(x * x for x in dx), sum(y * y for y in dy)
    xy = sum(x * y for x, y in zip(dx, dy, strict=True))
    if op == "cov":
        return Near(xy / (n - ddof), SLACK * root(xx * yy) / (n - ddof)) if n > ddof else math.nan
    if op == "slope":
        return Near(xy / yy, SLACK * root(xx / yy)) if yy else math.nan
    if op == "corr":
        return Near(xy / root(xx * yy), SLACK) if xx and yy else math.nan
    if not xx or (ddof and n < (3 if op == "skew" else 4)):
        return math.nan
    if op == "skew":
        value = sum(x**3 for x in dx) / xx * root(n / xx)
        return Near(value * root(Fraction(n * (n - 1))) / (n - 2) if ddof else value, SLACK * n)
    value = n * sum(x**4 for x in dx) / xx**2 - 3
    return Near(((n + 1) * value + 6) * (n - 1) / ((n - 2) * (n - 3)) if ddof else value, SLACK * n)


def with_huge_mean(draw, a):
    if a.dtype.kind == "f" and a.itemsize >= 4 and draw.chance(3):
        return (a + 10.0**a.itemsize * draw.one([1, 1e4 * (a.itemsize == 8)])).astype(a.dtype)
    if a.dtype.kind in "iu" and a.itemsize == 8 and draw.chance():
        return (a % 1000 + (np.iinfo(a.dtype).max - 1000)).astype(a.dtype)
    return a


@pytest.mark.parametrize("kind", GROUPINGS)
@pytest.mark.parametrize("ops", [OF_TWO, OF_ONE], ids=["two", "one"])
@given(st.data())
def test_every_grouping(kind, ops, data):
    draw = Draw(data)
    op, shape = draw.one(ops), draw.shape(most=70 if kind == "scan" else 130)
    a = with_huge_mean(draw, draw.array(shape, draw.one(REALS), special=True))
    keywords = {"ddof": 0 if op.endswith(("corr", "slope")) else draw.one([0, 1])}
    if op in OF_TWO:
        keywords["other"] = with_huge_mean(draw, drawn_second(draw, shape, draw.one(REALS), True))
    keywords |= {"where": drawn_mask(draw, shape)} if draw.chance(4) else {}
    keywords |= {"dtype": float} if draw.chance() else {}
    fill, grouping = draw.one([None, None, 5]), drawn_grouping(draw, kind, shape)
    got = repeatable(lambda: grouping(fx, a, op, fill=fill, **keywords), grouping.way)
    xs, ys = (reference.elements(z, shape) for z in (a, keywords.get("other", 0)))
    members = kept(grouping, shape, keywords.get("where", True))

    def expected(result):
        pairs = [(xs[place], ys[place]) for _, place in members[result] or ()]
        value = exact_moment(op, pairs, keywords["ddof"])
        return value if value is not None else math.nan if fill is None else fill

    assert got.shape == grouping.shape
    assert got.dtype.kind in "fV"
    reference.check(got, expected)


def test_float32_with_a_huge_mean():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 5000))
    a, b = np.float32(x + 1e4), np.float32(x + noise + 1e4)
    got = fx.reduce(a, "corr", other=b)
    assert got.dtype == np.float32
    assert_allclose(got, np.corrcoef(a.astype(float), b.astype(float))[0, 1], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e100, 1e300])
def test_tiny_and_huge_values(scale):
    x, y = np.random.default_rng(1).normal(size=(2, 700))
    for op in ("skew", "kurtosis"):
        assert_allclose(fx.reduce(x * scale, op), fx.reduce(x, op), rtol=1e-11)
    for op in ("corr", "slope"):
        got = fx.rolling(x * scale, 50, op, other=y * scale)
        assert_allclose(got, fx.rolling(x, 50, op, other=y), atol=1e-12)
    assert_allclose(fx.reduce(x * scale, "cov", other=y / scale), np.cov(x, y, ddof=0)[0, 1])


def test_an_outlier_leaves_no_trace_in_later_windows():
    x, y = np.random.default_rng(2).normal(size=(2, 300))
    spoiled = x.copy()
    spoiled[[0, 3, 7]] = 1e200, np.nan, np.inf
    for op, other in [("corr", y), ("slope", y), ("cov", y), ("skew", None), ("kurtosis", None)]:
        got, expected = (fx.rolling(z, 20, op, other=other)[8:] for z in (spoiled, x))
        assert_allclose(got, expected, atol=1e-13)


def test_a_correlation_stays_within_one():
    x = np.random.default_rng(3).normal(size=(200, 9))
    for sign in (1, -1):
        got = fx.reduce(x, "corr", 1, other=x * (sign * 0.1) + 3)
        assert (abs(got) <= 1).all()
        assert_allclose(got, sign, rtol=1e-13)
    assert np.isnan(fx.reduce(x, "corr", 1, other=0.1)).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_a_map_of_trends(dtype):
    rng = np.random.default_rng(4)
    cube, years = (rng.normal(size=(301, 3, 37)) * 99).astype(dtype), np.arange(1700, 2001)
    wanted = np.polyfit(years, cube.reshape(301, -1).astype(float), 1)[0].reshape(3, 37)
    for op in ("slope", "nanslope"):
        got = repeatable(
            lambda op=op: fx.reduce(cube, op, 0, other=years[:, None, None]), "threaded"
        )
        assert_allclose(got, wanted, atol=1e-11)


def test_several_ops_share_other_and_ddof():
    x, y = np.random.default_rng(5).normal(size=(2, 40))
    by, ops = np.arange(40) % 3, ("mean", "cov", "corr", "skew", "count")
    together = fx.group_reduce(x, by, ops, other=y, ddof=1)
    for op, got in zip(ops, together, strict=True):
        own = {"other": y} if op in OF_TWO else {}
        assert_array_equal(got, fx.group_reduce(x, by, op, ddof=int(op in ("cov", "skew")), **own))


@pytest.mark.cpu
@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize("dtype", ["f4", "i8", "u8"])
def test_batches_merge_and_pickle(size, dtype):
    rng, ops = np.random.default_rng(6), ("nancorr", "slope", "kurtosis", "mean")
    x, y, by = rng.normal(size=90) + 1e9, rng.integers(0, 50, 90).astype(dtype), np.arange(90) % 3
    first, second = fx.Accumulator(ops, size), fx.Accumulator(ops, size)
    for each, part in ((first, slice(20)), (first, slice(20, 21)), (second, slice(21, None))):
        each.update(x[part], size and by[part], other=y[part])
    first = pickle.loads(pickle.dumps(first))
    first.merge(second)
    whole = fx.group_reduce(x, by, ops, other=y) if size else fx.reduce(x, ops, other=y)
    assert_allclose(first.result(), whole, atol=1e-12)
    with pytest.raises(TypeError, match="other of type"):
        first.update(x, size and by, other=y.astype("i1"))
    with pytest.raises(ValueError, match="needs a second array"):
        first.update(x, size and by)


X = np.arange(6.0)


@pytest.mark.parametrize(
    ("op", "keywords", "error", "text"),
    [
        ("mean", {"other": X}, ValueError, 'other goes with .* not with "mean"'),
        ("skew", {"other": X}, ValueError, 'other goes with .* not with "skew"'),
        ("cov", {}, ValueError, "needs a second array"),
        ("corr", {"other": X[:4]}, ValueError, "other"),
        ("corr", {"other": X * 1j}, TypeError, "real numbers"),
        ("slope", {"other": X, "ddof": 1}, ValueError, "ddof goes with"),
        ("skew", {"ddof": 2}, ValueError, "only 0 or 1"),
        ("cov", {"other": X, "where": X}, TypeError, "must hold booleans"),
    ],
)
def test_bad_input_writes_nothing(op, keywords, error, text):
    for call, shape in [
        (lambda **k: fx.reduce(X, op, **k), ()),
        (lambda **k: fx.group_reduce(X, [0, 1] * 3, op, **k), 2),
        (lambda **k: fx.segment_reduce(X, [0, 2, 6], op, **k), 2),
        (lambda **k: fx.rolling(X, 3, op, **k), 4),
        (lambda **k: fx.rolling(X, 3, op, by=[0, 1] * 3, **k), 6),
        (lambda **k: fx.scan(X, op, **k), 6),
    ]:
        out = np.full(shape, 7.0)
        with pytest.raises(error, match=text):
            call(out=out, **keywords)
        assert (out == 7).all()


def test_weights_are_refused():
    with pytest.raises(ValueError, match="other or weights"):
        fx.reduce(X, "cov", other=X, weights=X)
    with pytest.raises(ValueError, match="takes no weights"):
        fx.reduce(X, "cov", weights=X)
    with pytest.raises(ValueError, match="weights go with"):
        fx.reduce(X, "skew", weights=X)


def test_other_that_may_be_meant_for_the_reduced_axis_is_refused():
    with pytest.raises(ValueError, match=r"ambiguous.*other\[:, None\]"):
        fx.reduce(np.eye(6), "slope", 0, other=X)

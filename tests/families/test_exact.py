"""method="exact": each result is the true one, rounded once, however the values are arranged."""

import math
from fractions import Fraction

import exact_arithmetic as exact
import numpy as np
import pytest
from exact_arithmetic import F8, MAX, PATTERNS, TINY, Case, assert_same, group_lengths, hard_values
from hypothesis import given
from hypothesis import strategies as st
from inputs import FLOATS, Draw
from machine import THRESHOLDS, bits, repeatable

import fastidx as fx

each_pattern = pytest.mark.parametrize("pattern", PATTERNS)


@each_pattern
@given(data=st.data())
def test_over_axes(pattern, data):
    draw = Draw(data)
    length, count = draw.one([1, 2, 3, 4, 6, 10, 33, 130]), draw.one([1, 1, 2, 9])
    case = Case(draw, pattern, [length] * count)
    wanted = case.expected()
    for order in (np.arange(length), draw.rng.permutation(length)):
        a = draw.layout(case.values.reshape(count, length, -1)[:, order])
        w = None if case.weights is None else case.weights.reshape(count, length, 1)[:, order]
        keywords = {"weights": w, "dtype": case.dtype, "method": "exact"}
        call = getattr(fx, case.op)
        assert_same(repeatable(lambda: call(a, 1, **keywords), draw.one(THRESHOLDS)), wanted)  # noqa: B023


@each_pattern
@given(data=st.data())
def test_by_group_and_by_segment(pattern, data):
    draw = Draw(data)
    case = Case(draw, pattern, lengths := group_lengths(draw))
    wanted, offsets = case.expected(), np.cumsum([0, *lengths])
    a, tuning = draw.layout(case.values), draw.one(THRESHOLDS)

    def by_segment():
        return fx.segment_reduce(a, offsets, case.op, dtype=case.dtype, **case.keywords())

    assert_same(repeatable(by_segment, tuning), wanted)
    case.shuffle(draw.rng)
    a, spacing = draw.layout(case.values), draw.one([1, 1, 500])
    index = case.labels * spacing
    index = fx.plan(index, case.size * spacing) if draw.chance(4) else index
    if draw.chance(4):
        a = fx.view(a[::-1], np.arange(len(a))[::-1])
    keywords = {"size": case.size * spacing, "dtype": case.dtype, **case.keywords()}
    got = repeatable(lambda: fx.group_reduce(a, index, case.op, **keywords), tuning)
    assert_same(got[::spacing], wanted)


@each_pattern
@given(data=st.data())
def test_scatter_with_and_without_the_old_value(pattern, data):
    draw = Draw(data)
    case, spacing = Case(draw, pattern, group_lengths(draw)), draw.one([1, 1, 500])
    case.shuffle(draw.rng)
    shape, includes = (case.size * spacing, case.width), not draw.chance(4)
    old = np.zeros(shape, case.dtype)
    old[::spacing].flat = hard_values(draw.rng, case.size * case.width, case.dtype, pattern)
    wanted = old.copy()
    for group, column in np.ndindex(case.size, case.width):
        pairs, place = case.pairs(group, column), (group * spacing, column)
        if not exact.terms_of(case.op, pairs)[0]:
            continue
        own = [(complex(old[place]) if old.dtype.kind == "c" else float(old[place]), None)]
        found = exact.result(case.op, pairs + own * includes, case.dtype, keeps_zero=True)
        wanted[place] = old[place] if found is None else found
    values, keywords = draw.layout(case.values), {"include_self": includes, **case.keywords()}

    def call():
        return fx.scatter(old.copy(), case.labels * spacing, values, case.op, **keywords)

    assert_same(repeatable(call, draw.one(THRESHOLDS)), wanted)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@each_pattern
def test_long_runs(dtype, pattern):
    """Long enough for the carries of a fixed point, and for the blocks in which floats are read."""
    a = hard_values(np.random.default_rng(7), 5000, np.dtype(dtype), pattern)
    pairs = [(x, None) for x in a.tolist()]
    for op in ("sum", "mean"):
        got = repeatable(lambda op=op: fx.reduce(a, op, dtype=float, method="exact"))
        assert_same(got, np.float64(exact.result(op, pairs, F8)))


@pytest.mark.cpu
@pytest.mark.parametrize("pattern", ["cancelling", "huge", "special", "zeros"])
@pytest.mark.parametrize("width", [1, 3, 20])
def test_long_columns_of_floats_in_fixed_point(pattern, width):
    rng, f4 = np.random.default_rng(width), np.dtype("f4")
    a = np.stack([hard_values(rng, 2100, f4, pattern) for _ in range(width + 1)], 1)
    a[:, -1] = np.resize([1e38, 1, 1e-38, -1e38, -1], 2100)  # which leaves the first pass in doubt
    wanted = np.array([exact.result("sum", [(x, None) for x in own], F8) for own in a.T.tolist()])
    for b in (a, np.asfortranarray(a)):
        assert_same(repeatable(lambda b=b: fx.sum(b, 0, dtype=float, method="exact")), wanted)


@pytest.mark.cpu
def test_floats_that_a_plain_sum_in_doubles_only_just_holds():
    for gap in range(18, 34):
        a = np.full(4096, 2**24 - 1, np.float32)
        a[5], a[2048:] = (2**24 - 1) / 2**gap, -(2**24 - 1)
        a[2048 + 6] = 0
        assert repeatable(lambda a=a: fx.sum(a, dtype=float, method="exact")) == a[5]


@pytest.mark.cpu
@pytest.mark.parametrize("top", [-950, -20, 3, 4, 950])
def test_doubles_that_two_biased_sums_only_just_hold(top):
    """Equal values fill the range of the sums, and cancel but for a far smaller one."""
    large = (2**53 - 1) * 2.0 ** (top - 53)
    for gap in range(30, 50):
        a = np.repeat([large, -large], 4096)
        a[[5, 4102, 1000, 7000]] = large / 2**gap, 0, large * 64, large * -64
        assert repeatable(lambda a=a: fx.sum(a, method="exact")) == a[5]


def test_a_fixed_point_carries():
    a = np.concatenate([np.full(9000, MAX), [1 / 3], np.full(9000, -MAX)])
    assert fx.sum(a, method="exact") == 1 / 3
    assert fx.group_reduce(a, np.arange(len(a)) % 2, method="exact").tolist() == [1 / 3, 0]


@pytest.mark.parametrize(
    ("op", "values", "wanted"),
    [
        ("sum", [1e100, 1.0, -1e100], 1.0),
        ("sum", [MAX, MAX, -MAX], MAX),
        ("sum", [MAX, 2.0**970], math.inf),
        ("sum", [MAX, 2.0**970, -TINY], MAX),
        ("sum", [MAX, MAX, -math.inf], -math.inf),
        ("sum", [math.inf, -math.inf], math.nan),
        ("sum", [1.0, 2.0**-53], 1.0),
        ("sum", [1.0, 2.0**-53, TINY], 1 + 2.0**-52),
        ("sum", [1.0, -(2.0**-54), -TINY], 1 - 2.0**-53),
        ("sum", [], 0.0),
        ("mean", [MAX, MAX, MAX], MAX),
        ("mean", [TINY, 0.0], 0.0),
        ("mean", [3 * TINY, 0.0], 2 * TINY),
        ("mean", [-TINY, 0.0, 0.0], -0.0),
        ("mean", [3.0, 3 * 2.0**-53, TINY], 1 + 2.0**-52),
        ("mean", [3.0, 3 * 2.0**-53, -TINY], 1.0),
        ("nanmean", [math.nan], math.nan),
    ],
)
def test_examples(op, values, wanted):
    assert bits(fx.reduce(np.array(values), op, method="exact")) == bits(wanted)


@pytest.mark.parametrize("scale", [1.0, -(2.0**-1022), 2.0**200])
@pytest.mark.parametrize("hair", [0.0, 2.0**-800, -(2.0**-800)])
def test_a_weighted_mean_beside_a_tie(scale, hair):
    """Its weights have more bits than the quotient's estimate can see."""
    terms = np.array([3.0, 2.0**-200, -(2.0**-450)]) * 2.0**600
    weights = np.concatenate([terms, terms * -(2.0**-53), terms * 2.0**-53, [hair * 2.0**600]])
    values = np.repeat([1.0, 2.0], [6, 4]) * scale
    wanted = exact.result("mean", list(zip(values.tolist(), weights.tolist(), strict=True)), F8)
    assert fx.mean(values, weights=weights, method="exact") == wanted
    assert wanted == scale * (1 + 2.0**-52 * (hair > 0)) or abs(scale) < 1


def test_a_narrow_result_is_not_rounded_twice():
    a = np.float32([1, 2**-24, 2**-100])
    assert fx.sum(a) == 1
    assert fx.sum(a, method="exact") == 1 + 2**-23
    assert fx.sum(a * 1j, method="exact") == (1 + 2**-23) * 1j
    assert fx.sum(a, method="exact", out=np.empty((), "f2"), dtype="f2") == 1
    assert fx.scatter(a[:1].copy(), [0, 0], a[1:], "sum", method="exact") == 1 + 2**-23


def test_where_initial_out_and_several_ops():
    a, out = np.array([[1e300, 1.0, 7.0, 2.0**-53, TINY]] * 2), np.empty(2, ">f8")
    keywords = {"where": a != 7, "initial": -1e300, "out": out, "method": "exact"}
    assert fx.sum(a, 1, **keywords).tolist() == [1 + 2.0**-52] * 2
    b = np.array([1e100, 3.0, -1e100])
    assert fx.at(np.ones(1), method="exact")[[0, 0, 0]].subtract(b).tolist() == [-2]
    old = np.zeros((1, 1))
    assert fx.scatter_along(old, np.zeros((1, 3), int), b[None], "sum", method="exact") == 3


@pytest.mark.cpu
def test_several_ops_and_bins():
    b = np.array([1e100, 3.0, -1e100])
    assert fx.reduce(b, ("sum", "mean"), method="exact") == (3, 1)
    assert fx.group_reduce(b, fx.bins(np.zeros(3), [0, 1, 2]), method="exact").tolist() == [3, 0]


@given(data=st.data())
def test_integers(data):
    draw = Draw(data)
    a = draw.array((draw.one([1, 3, 40]), 2), draw.one(["i8", "u8", "i8", "i4", "u1", "?"]))
    dtype, totals = draw.one(FLOATS), [sum(map(int, column)) for column in a.T]
    for op, count in (("sum", 1), ("nanmean", len(a))):
        wanted = np.array([exact.rounded(Fraction(x, count), dtype) for x in totals], dtype)
        assert_same(
            repeatable(lambda op=op: fx.reduce(a, op, 0, dtype=dtype, method="exact")), wanted
        )
    assert bits(fx.sum(a, 0, dtype=int, method="exact")) == bits(fx.sum(a, 0, dtype=int))


def test_long_integers_are_not_rounded_first():
    a = np.array([2**62 + 1, -(2**62)])
    assert fx.mean(a, method="exact") == 0.5
    assert fx.scatter(np.array([0.5]), [0, 0], a, "sum", method="exact").tolist() == [1.5]
    assert fx.scatter(np.array([MAX]), [0, 0], a, "mean", include_self=True, method="exact") > 1e307
    with pytest.raises(TypeError, match="need a real result"):
        fx.sum(a, dtype=complex, method="exact")


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **k: fx.reduce(x, "var", **k),
        lambda x, **k: fx.reduce(x, "median", **k),
        lambda x, **k: fx.reduce(x, "count_nonzero", **k),
        lambda x, **k: fx.reduce(x, ("sum", "max"), **k),
        lambda x, **k: fx.group_reduce(x, [0, 0], "prod", **k),
        lambda x, **k: fx.group_reduce(x, [0, 0], "median", **k),
        lambda x, **k: fx.group_reduce(x, [0, 0], "last", **k),
        lambda x, **k: fx.segment_reduce(x, [0, 2], "min", **k),
        lambda x, **k: fx.segment_reduce(x, [0, 2], "mode", **k),
        lambda x, **k: fx.scatter(x, [0, 0], 5.0, **k),
        lambda x, **k: fx.at(x, **k)[[0]].max(5.0),
        lambda x, **k: fx.Accumulator(("sum", "std"), **k),
    ],
)
def test_another_op_is_refused(call):
    x = np.ones(2)
    with pytest.raises(ValueError, match=r'with method="exact", op .* nanmean'):
        call(x, method="exact")
    assert x.tolist() == [1, 1]


def test_other_refusals():
    x = np.ones(2)
    with pytest.raises(ValueError, match="takes no stops"):
        fx.segment_reduce(x, [0], stops=[2], method="exact")
    for method in ("atomic", "kahan", None):
        with pytest.raises(ValueError, match=r"method .*, exact"):
            fx.sum(x, method=method)
        with pytest.raises(ValueError, match=r"method .*, exact"):
            fx.segment_reduce(x, [0], stops=[2], method=method)
    for size in (2, 99):
        out = np.ones(size)
        with pytest.raises(IndexError):
            fx.scatter(out, [0, 0, 99], [MAX, MAX, 1], "sum", method="exact")
        assert (out == 1).all()

"""Values at the ends of their type's range, and outliers, in every way of grouping them."""

import math
from fractions import Fraction

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import Draw
from machine import THRESHOLDS, repeatable
from numpy.testing import assert_allclose, assert_array_equal

import fastidx as fx

LARGEST = np.finfo(float).max
SPREADS = ["var", "std", "nanvar", "nanstd"]


def as_columns(x, width):
    return np.repeat(x[:, None], width, 1)


def among_others(x):
    """The values at the even places, and the same ones backwards at the odd places."""
    return np.stack([x, x[::-1]], 1).ravel()


def masked(x, op, width):
    padded = among_others(x)
    padded[1::2] = 7
    where = np.arange(len(padded)) % 2 == 0
    return getattr(fx, op)(as_columns(padded, width), 0, where=where[:, None])


def rolled_twice(x, op):
    rows = next(k for k in (5, 3, 2, 1) if len(x) % k == 0)
    return fx.rolling(x.reshape(rows, -1), (rows, len(x) // rows), op)


# In each of these, every element of the result is the op of all of `x`.
GROUPINGS = {
    "run": lambda x, op: getattr(fx, op)(x),
    "rows": lambda x, op: getattr(fx, op)(np.stack([x, x[::-1]]), 1),
    "narrow columns": lambda x, op: getattr(fx, op)(as_columns(x, 3), 0),
    "wide columns": lambda x, op: getattr(fx, op)(as_columns(x, 37), 0),
    "masked run": lambda x, op: masked(x, op, 1),
    "masked columns": lambda x, op: masked(x, op, 9),
    "table": lambda x, op: fx.group_reduce(among_others(x), np.arange(2 * len(x)) % 2, op),
    "sorted rows": lambda x, op: fx.group_reduce(
        as_columns(among_others(x), 33), np.arange(2 * len(x)) % 2, op
    ),
    "plan": lambda x, op: fx.group_reduce(
        among_others(x), fx.plan(np.arange(2 * len(x)) % 2, 2), op
    ),
    "few of many groups": lambda x, op: fx.group_reduce(x, np.full(len(x), 7), op, size=10**4)[7],
    "view": lambda x, op: getattr(fx, op)(fx.view(as_columns(x, 9), np.arange(len(x))[::-1]), 0),
    "segments": lambda x, op: fx.segment_reduce(np.tile(x, 2), [0, len(x), 2 * len(x)], op),
    "window": lambda x, op: fx.rolling(x, len(x), op),
    "windows": lambda x, op: fx.rolling(np.tile(x, 2), len(x), op),
    "windows of columns": lambda x, op: fx.rolling(
        as_columns(np.tile(x, 2), 8), len(x), op, axis=0
    ),
    "padded windows": lambda x, op: fx.rolling(x, len(x) + 1, op, pad=1),
    "window of two axes": rolled_twice,
}


def rounded(value):
    return reference.as_type(value, float)


def exact_spread(x, op):
    values, counts = np.unique(x[x == x], return_counts=True)
    n, variance = int(counts.sum()), Fraction(0)
    for part in (values.real, values.imag):
        terms = list(zip(map(Fraction, part.tolist()), counts.tolist(), strict=True))
        mean = sum(v * k for v, k in terms) / n
        variance += sum((v - mean) ** 2 * k for v, k in terms) / n
    if op.endswith("std"):
        return rounded(Fraction(math.isqrt(int(variance * 4**1200)), 2**1200))
    return rounded(variance)


def check_spread(x, op, grouping, tuning="default", rtol=1e-12):
    got = repeatable(lambda: GROUPINGS[grouping](x, op), tuning)
    wanted = exact_spread(x, op)
    assert_allclose(got, wanted, rtol=rtol, atol=1e-322 if wanted else 0, err_msg=f"{op} of {x}")


FLOAT_CASES = [
    np.full(100, 1e308),
    np.full(7, -LARGEST),
    np.full(70, 1e-200),
    np.array([1e308, -1e308]),
    np.array([LARGEST, -1.79e308] * 40),
    np.array([0, 1.4e154]),
    np.array([1.2e154, -1.2e154] * 150),
    np.array([1.0] * 99 + [1e155]),
    1e300 + np.spacing(1e300) * np.arange(50),
    np.array([0, 1e-200, -1e-200] * 30),
    np.array([0, 3e-308]),
    np.array([1e-250, 0, 2e-250, 1, 1e-250, 3]),
    np.array([LARGEST + LARGEST * 1j, -1e308 - 1e308j, 0, 0]),
    1e300 + 1e-300j * np.arange(40),
]
INTEGER_CASES = [
    2**60 + np.arange(100),
    -(2**63) + np.arange(5),
    np.uint64(2**64 - 1) - np.arange(100, dtype=np.uint64),
    np.uint64(2**63 - 3) + np.arange(6, dtype=np.uint64),
    np.array([-(2**63), 2**63 - 1]),
    np.array([-(2**63)] + [2**63 - 1] * 299),
    np.array([0, 2**64 - 1] * 20, np.uint64),
    np.full(100, 2**63 - 1),
    np.array([2**62 + 1] * 199 + [2**62], ">i8"),
]


def test_known_values():
    assert fx.var(np.full(100, 1e308)) == 0
    assert fx.var([1e308, -1e308]) == np.inf
    assert fx.std([1e308, -1e308]) == 1e308
    assert fx.var([0, 1.4e154]) == pytest.approx(4.9e307, rel=1e-15)
    assert fx.var(2**60 + np.arange(100)) == 833.25
    assert fx.prod([1e100 + 1e-150j, 1]) == 1e100 + 1e-150j


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("op", SPREADS)
def test_a_spread_overflows_or_underflows_only_if_its_result_does(op, grouping):
    for x in FLOAT_CASES:
        check_spread(np.insert(x, [0, 1], np.nan) if op.startswith("nan") else x, op, grouping)


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_64_bit_integers_are_not_rounded_before_they_are_centred(grouping):
    for k, x in enumerate(INTEGER_CASES):
        check_spread(x, SPREADS[k % 4], grouping)


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("intruder", [np.nan, np.inf, -np.inf])
def test_extreme_values_do_not_hide_one_that_is_not_finite(intruder, grouping):
    for at, x in ((0, [1e308, -1e308] * 20), (2, [1e-200, 0]), (70, [1e200, 1.0] * 50)):
        assert np.isnan(GROUPINGS[grouping](np.insert(x, at, intruder), "std")).all()
    for at in (0, 70):
        x = np.insert(np.float32([3e38, 1] * 50), at, intruder)
        assert np.isnan(GROUPINGS[grouping](x, "std")).all()


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_single_precision_has_all_of_its_range(grouping):
    for x in (np.full(100, 3e38), [3e38, -3e38] * 20, [0, 3e19], [0, 1e-36]):
        for op, dtype in (("var", "f4"), ("nanstd", "f4"), ("std", "c8")):
            values = np.array(x, dtype)
            with np.errstate(over="ignore"):
                wanted = np.float32(exact_spread(values, op))
            assert_allclose(GROUPINGS[grouping](values, op), wanted, rtol=2e-7)
    x = np.complex64([1e30 + 1e-30j, *[2.0**120] * 10, *[2.0**-120] * 10])
    assert_array_equal(GROUPINGS[grouping](x, "prod"), x[0])


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("n", [120, 500, 3000])
def test_an_outlier_anywhere_costs_little_accuracy(n, grouping):
    for at in (0, n // 2, n - 1):
        for x, outlier in ((np.full(n, 0.1), 1e9 / 3), (np.full(n, 3), 10**18 // 3)):
            x[at] = outlier
            check_spread(x, "var", grouping, rtol=2e-12)


@pytest.mark.parametrize("grouping", ["run", "narrow columns", "table", "window", "padded windows"])
@pytest.mark.parametrize("at", [0, 500_000, -1])
@pytest.mark.large
def test_an_outlier_among_a_million_values(at, grouping):
    x = np.full(10**6, 0.1)
    x[at] = 1e9 / 3
    assert_allclose(GROUPINGS[grouping](x, "var"), exact_spread(x, "var"), rtol=1e-11)


def of_any_size(draw, n, nans):
    """Clusters of floats about centres, both of any size."""
    rng, exponents = draw.rng, [-1000, -600, -452, -400, 0, 400, 448, 511, 1000, 1020]

    def part():
        x = np.zeros(n)
        for k in range(draw.one([1, 1, 2, 3])):
            size = 2.0 ** draw.one(exponents)
            cluster = size * (draw.one([0, 1]) + draw.one([0, 1e-14, 1]) * rng.normal(size=n))
            x = np.where(rng.random(n) < (draw.one([0.02, 0.5]) if k else 1), cluster, x)
        return x

    x = part() + 1j * part() if draw.chance(4) else part()
    x[1:][rng.random(n - 1) < nans] = np.nan
    return x


@pytest.mark.parametrize("grouping", GROUPINGS)
@given(st.data())
def test_spreads_of_any_size(grouping, data):
    draw = Draw(data)
    op, n = draw.one(SPREADS), draw.one([2, 3, 10, 33, 70, 200, 600])
    if draw.chance(4):
        info = np.iinfo(draw.one(["i8", "u8"]))
        width = 2 ** draw.one([1, 10, 33, 54, 64]) - 1
        low = draw.one([info.min, info.max - width, (info.min + info.max - width + 1) // 2])
        x = draw.rng.integers(low, low + width, n, info.dtype, endpoint=True)
    else:
        x = of_any_size(draw, n, 0.3 * op.startswith("nan"))
    check_spread(x, op, grouping, draw.one(THRESHOLDS), rtol=2e-12)


@pytest.mark.parametrize("size", [3, 200, 700])
@pytest.mark.parametrize("op", ["std", "nanvar"])
@pytest.mark.parametrize("intruder", [1e9, 1e308, 1e-300])
def test_an_extreme_value_changes_no_bit_of_other_windows(intruder, op, size):
    a = np.random.default_rng(0).normal(size=(4 * size + 20, 8))
    a[:, 1] *= 1e-140
    a[:, 2] *= 1e-130
    a[size:, 3] = 0
    b, at = a.copy(), 2 * size - 1
    b[at, 2:5] = intruder
    clean, spoiled = (fx.rolling(x, size, op, axis=0) for x in (a, b))
    spoiled[at + 1 - size : at + 1, 2:5] = clean[at + 1 - size : at + 1, 2:5]
    assert_array_equal(clean, spoiled)


@pytest.mark.parametrize("tuning", THRESHOLDS)
@pytest.mark.parametrize("intruder", [1e308, 1e-300])
def test_an_extreme_value_long_ago_counts_in_its_own_group_alone(intruder, tuning):
    x, labels = np.random.default_rng(0).normal(size=3000), np.arange(3000) % 3
    x[::3] = 0
    y = np.concatenate([[intruder], x[1:]])
    # Both under the same thresholds, which shape the order of a sum.
    clean, spoiled = repeatable(lambda: [fx.group_reduce(a, labels, "std") for a in (x, y)], tuning)
    assert_allclose(spoiled[0], exact_spread(y[::3], "std"), rtol=1e-12)
    assert_array_equal(clean[1:], spoiled[1:])


def assert_is_product(got, x):
    """Each part may err by a few roundings of the terms that make it up, however small they are."""
    re, im, re_terms, im_terms = map(Fraction, (1, 0, 1, 0))
    for z in x[x == x]:
        a, b = Fraction(z.real), Fraction(z.imag)
        re, im = re * a - im * b, re * b + im * a
        a, b = abs(a), abs(b)
        re_terms, im_terms = re_terms * a + im_terms * b, re_terms * b + im_terms * a
    wanted = tuple(
        reference.Near(part, 4 * len(x) * reference.EPS * terms)
        for part, terms in ((re, re_terms), (im, im_terms))
    )
    reference.check(np.unique(got), lambda _: wanted)


def check_product(x, op, grouping, tuning="default"):
    assert_is_product(repeatable(lambda: GROUPINGS[grouping](x, op), tuning), x)


PRODUCT_CASES = [
    [1e100 + 1e-150j, 1],
    [1e-300 + 1e300j, *[1] * 40],
    [LARGEST + 5e-324j, 1, 1],
    [1e300 + 1e-300j, 1e300 + 2e-300j, 1e-300],
    [1e300 + 1j, 1e300 + 1j],
    [1e200 + 1e200j] * 20 + [1e-200 - 1e-200j] * 20,
    [1e300j, 1e300j, 0, 1e300],
    [1 + 1e-320j, 1e300],
]


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_each_part_of_a_complex_product_keeps_its_own_range(grouping):
    for x in PRODUCT_CASES:
        check_product(np.array(x), "prod", grouping)
        check_product(np.array([np.nan, *x]), "nanprod", grouping)


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("tuning", THRESHOLDS)
def test_a_scattered_product_keeps_a_small_part(tuning, width):
    old = as_columns(np.array([1e100 + 1e-150j, 1]), width)
    values = as_columns(np.array([2, 1e300 + 1e-300j, 2, *[1] * 60]), width)
    index = np.array([0, 1, 1, *[0, 1] * 30])
    out = repeatable(lambda: fx.scatter(old.copy(), index, values, "prod"), tuning)
    assert_array_equal(out, as_columns(np.array([2e100 + 2e-150j, 2e300 + 2e-300j]), width))


def test_an_initial_value_and_real_weights_keep_a_small_part():
    z = 1e100 + 1e-150j
    assert fx.prod(np.ones(50, complex), initial=z) == z
    assert fx.sum([z, z], weights=[1.0, 3.0]) == 4 * z
    assert_array_equal(fx.group_reduce([z, z], [0, 1], "sum", weights=[2.0, 4.0]), [2 * z, 4 * z])


@settings(max_examples=settings().max_examples * 4)
@given(st.data())
def test_complex_products_of_any_size(data):
    draw = Draw(data)
    rng, n, reach = draw.rng, draw.one([1, 2, 5, 20]), draw.one([100, 320, 520, 1000])
    parts = rng.normal(size=(n, 2)) * 2.0 ** rng.integers(-reach, reach, (n, draw.one([1, 2])))
    parts[rng.random(n) < 0.2, draw.one([0, 1])] = 0
    inverses = 2.0 ** -np.frexp(abs(parts).max(1))[1]  # which bring the product back into range
    x = rng.permutation(np.concatenate([parts.view(complex).ravel(), inverses]))
    check_product(x, "prod", draw.one(GROUPINGS), draw.one(THRESHOLDS))


@pytest.mark.parametrize("x", [[LARGEST, -LARGEST] * 20, [-LARGEST] * 3, [1e308, 1e308, -np.inf]])
def test_logsumexp_of_the_largest_values(x):
    for grouping in ("run", "wide columns", "table", "segments"):
        assert_array_equal(GROUPINGS[grouping](np.array(x), "logsumexp"), max(x))

import math

import machine
import ml_dtypes
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import FLOATS, INTEGERS, NUMBERS, REDUCE_OPS, WHOLE, Draw, types_for
from machine import THRESHOLDS, bits, repeatable
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied

import fastidx as fx


def slices(xs, axes, mask=True):
    """The (position, value) pairs of each result of a reduction over `axes`."""
    mask, lengths = np.broadcast_to(mask, xs.shape), [xs.shape[d] for d in sorted(axes)]
    return reference.collect(
        (
            tuple(k for d, k in enumerate(place) if d not in axes),
            int(np.ravel_multi_index([place[d] for d in sorted(axes)], lengths)) if axes else 0,
            xs[place],
        )
        for place in np.ndindex(xs.shape)
        if mask[place]
    )


@pytest.mark.parametrize("op", [*REDUCE_OPS, "sum", "mean"])
@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_reductions_match_exact_arithmetic(op, data):
    draw = Draw(data)
    dtype = draw.one(types_for(op))
    a = draw.array(draw.shape((0, 4), 1400), dtype, special=True, broadcast=True)
    axes = tuple(int(d) for d in draw.rng.permutation(a.ndim)[: draw.one([1, 1, 1, 2, 4, 0])])
    keywords, extreme = {}, op.endswith(("min", "max"))
    if draw.chance(4):
        keywords["where"] = draw.operand(a.shape, bool)
    if op.endswith(("var", "std")):
        keywords["ddof"] = draw.one([0, 1, 2])
    if op.endswith("sum") and draw.chance(3):
        keywords["weights"] = draw.weights(
            a.shape, dtype if dtype.kind != "c" else dtype.char.lower()
        )
    takes_initial = op.endswith(("sum", "prod")) or (extreme and "arg" not in op)
    if takes_initial and (draw.chance(4) or (extreme and "where" in keywords)):
        keywords["initial"] = dtype.type(1)
    groups = slices(
        reference.elements(a, a.shape, keywords.get("weights")), axes, keywords.get("where", True)
    )
    kept = tuple(n for d, n in enumerate(a.shape) if d not in axes)
    if "initial" in keywords:
        for place in np.ndindex(kept):
            groups[place].append((0, reference.item(keywords["initial"])))

    def call():
        return remedied(getattr(fx, op), a, axes, **keywords)

    no_values = extreme and "initial" not in keywords and any(a.shape[d] == 0 for d in axes)
    if no_values or (
        "arg" in op and any(not reference.present(op, groups[p]) for p in np.ndindex(kept))
    ):
        with pytest.raises(ValueError):
            call()
        return
    got = repeatable(call, draw.one(THRESHOLDS))
    assert (got.shape, got.dtype) == (kept, reference.result_type(op, dtype))
    reference.check_groups(got, groups, op, keywords.get("ddof", 0))
    out = draw.array([1 if d in axes else n for d, n in enumerate(a.shape)], got.dtype)
    assert getattr(fx, op)(a, axes, keepdims=True, out=out, **keywords) is out
    reference.check_groups(out.reshape(kept), groups, op, keywords.get("ddof", 0))


@given(st.data())
def test_vecdot_matches_numpy_on_whole_numbers(data):
    draw = Draw(data)
    shape = draw.shape(most=3000)
    axis = draw.one(range(-len(shape), 0))
    other = [n if d - len(shape) == axis or draw.chance() else 1 for d, n in enumerate(shape)]
    types = [t for t in NUMBERS if t.name not in ("bfloat16", "float16")]
    a, b = (draw.layout(draw.rng.integers(0, 9, s).astype(draw.one(types))) for s in (shape, other))
    a = a * (1 + 2j) if a.dtype.kind == "c" else a
    got = repeatable(lambda: fx.vecdot(a, b, axis=axis), draw.one(THRESHOLDS))
    wide = reference.result_type("sum", np.result_type(a, b))
    assert_array_equal(got, np.vecdot(a, b, axis=axis, dtype=wide), strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [4, 15, 16, 64, 77, 600, 2049])
def test_dot_products_of_dense_rows_and_of_views(length, dtype):
    rng = np.random.default_rng(length)
    a, b = rng.normal(size=(2, 30, length)).astype(dtype)
    index = rng.integers(-1, 30, 70_000 // length // (1 + 9 * (machine.device != "cpu")))
    view = fx.view(a, index, bounds="drop")
    for x, y in ((a, b), (a, b[0]), (view, fx.view(b, index % 30))):
        expected = np.vecdot(
            np.nan_to_num(np.asarray(x, np.longdouble)), np.asarray(y, np.longdouble)
        )
        got = repeatable(lambda x=x, y=y: fx.vecdot(x, y, dtype=float), "threaded")
        assert_allclose(got, expected, atol=length * 1e-15, rtol=0)
    assert_array_equal(fx.max(view, 1), np.where(index < 0, np.nan, a.max(1)[index]))


SHAPES = [((300_001,), 0), ((100_001, 3), 0), ((100_001, 3), 1), ((700, 500), 0), ((700, 500), 1)]
SHAPES += [
    ((37, 5000), 1),
    ((9, 40_000), 0),
    ((30, 300, 40), 1),
    ((40, 3, 2500), (0, 2)),
    ((30_000, 4, 3), 1),
]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "f2", "f4", "f8"])
@pytest.mark.large
def test_large_reductions_are_right_and_repeatable(shape, axis, dtype):
    rng, dtype = np.random.default_rng(1), np.dtype(dtype)
    if dtype.kind in "iu":  # at the edge of the type, where narrow lanes overflow first
        edge = np.iinfo(dtype).min or np.iinfo(dtype).max
        a = (edge - np.sign(edge) * rng.integers(0, 3, shape)).astype(dtype)
    else:
        a = rng.random(shape).astype(dtype) if dtype.kind == "f" else rng.random(shape) < 0.99
    for op in ("sum", "mean", "var"):
        got = repeatable(lambda op=op: getattr(fx, op)(a, axis, dtype=float))
        assert_allclose(got, getattr(np, op)(a.astype(np.longdouble), axis), rtol=1e-11)
    for op in ["max", "min"] + ["argmax"] * isinstance(axis, int) + ["sum"] * (dtype in WHOLE):
        assert_array_equal(
            repeatable(lambda op=op: getattr(fx, op)(a, axis)), getattr(np, op)(a, axis)
        )


@pytest.mark.parametrize(("width", "axis"), [(1, 0), (3, 0), (40, 0), (2, 1)])
@pytest.mark.large
def test_the_error_of_a_sum_does_not_grow_with_its_length(width, axis):
    n = 2**22
    a = np.broadcast_to(0.1, (n, width) if axis == 0 else (width, n))
    exact = math.fsum([0.1] * 1024) * (n // 1024)
    assert np.abs(fx.sum(a, axis) - exact).max() <= (256 + 22) * 2.0**-53 * exact


@pytest.mark.large
def test_narrow_types_do_not_overflow_or_stall():
    assert (fx.sum(np.ones((2**24 + 1000, 2), np.float32), axis=0) == 16778216).all()
    assert (fx.std(np.full((10**6, 2), 100, np.float32), axis=0) == 0).all()
    assert (fx.nanmean(np.full((300, 2), 256, np.float16), axis=0) == 256).all()
    assert fx.sum(np.array([1, 2, 3], ">f4")) == 6
    assert fx.mean(np.full(4, 2**63 - 1)) == 2.0**63
    assert fx.sum(np.full(4, 2**62), dtype=float) == 2.0**64
    assert fx.sum(np.full(300, 1, np.uint8), dtype=np.uint8) == 44


@pytest.mark.parametrize("axis", [0, 1])
def test_variance_with_a_huge_mean_or_an_outlier(axis):
    spread = np.random.default_rng(0).integers(-1000, 1000, (20_000, 9)) / 1024
    spread[0, 0] = 1e7
    a = np.ascontiguousarray(np.moveaxis(1e9 + spread, 0, axis))
    assert_allclose(fx.var(a, axis), spread.var(0, dtype=np.longdouble), rtol=1e-13)
    assert fx.var(np.full(100_001, 0.1)) == 0
    assert fx.var([1e200, -1e200] * 5000) == np.inf


def test_a_product_overflows_only_if_its_result_does():
    assert fx.prod(np.arange(5000.0)) == 0
    assert fx.prod([2.0**1000] * 100 + [2.0**-1000] * 100) == 1
    assert fx.prod([2.0**-1074, 2.0**1000, 2.0**74]) == 1
    assert fx.prod([2.0**-537] * 2) == 2.0**-1074
    assert fx.prod([-10.0] * 999) == -np.inf


def test_logsumexp_is_accurate():
    x = np.linspace(-745, 0, 20_001)
    pairs = np.stack([np.zeros_like(x), x], axis=1)
    assert_allclose(fx.logsumexp(pairs, axis=1), np.log1p(np.exp(x)), rtol=1e-15, atol=1e-323)


def test_any_byte_but_zero_is_true():
    a = np.uint8([0, 2, 255, 1] * 100).view(bool)
    assert (fx.sum(a), fx.count_nonzero(a), fx.argmax(a), fx.all(a[1:4])) == (300, 300, 1, True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_float_is_read_and_rounded_exactly(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        wide = every.astype(float)
    assert bits(repeatable(lambda: fx.max(every[None], axis=0, dtype=float))) == bits(wide)
    assert_array_equal(repeatable(lambda: fx.sum(every[None], axis=0, dtype=float)), wide)
    lower = every[: np.argmax(np.isinf(wide)) - 1]
    upper, middle = every[1 : len(lower) + 1], (wide[: len(lower)] + wide[1 : len(lower) + 1]) / 2
    even = np.where(lower.view(np.uint16) % 2, upper, lower)
    for x, wanted in (
        (np.nextafter(middle, 0), lower),
        (middle, even),
        (np.nextafter(middle, np.inf), upper),
    ):
        assert bits(repeatable(lambda x=x: fx.sum(x[None], axis=0, dtype=dtype))) == bits(wanted)


def test_out_may_be_part_of_the_input_or_of_another_type():
    a = np.arange(12.0).reshape(3, 4)
    assert fx.sum(a, 0, out=a[1]).tolist() == [12, 15, 18, 21]
    assert fx.all([[1, 1]], 1, out=np.zeros(1)).tolist() == [1]
    assert fx.sum([0.1], dtype=np.float32, out=np.zeros(())) == np.float32(0.1)


@pytest.mark.parametrize("op", REDUCE_OPS)
def test_dtype_names_the_type_of_the_result(op):
    a = np.array([[3, 1, 2], [0, 5, 4]], np.uint8)
    for values in (a, a.astype("f2")):
        got = getattr(fx, op)(values, 1, dtype=np.float32)
        assert got.dtype == np.float32
        assert_allclose(got, getattr(fx, op)(a, 1), rtol=1e-6)
    assert fx.all(a[:, :0], 1, dtype=float).tolist() == [1, 1]
    assert fx.rolling(a[0], 1, "all", pad=1, dtype=float).tolist() == [1] * 5


def test_an_empty_slice_of_a_larger_array():
    a = np.ones((3, 5, 4))
    assert fx.sum(a[:, :0, 0], 1).tolist() == fx.sum(a[:, :2, :0], (1, 2)).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("error", "message", "op", "a", "keywords"),
    [
        (np.exceptions.AxisError, "axis 2", "sum", [[1]], {"axis": 2}),
        (ValueError, "twice", "sum", [[1]], {"axis": (0, -2)}),
        (TypeError, "axis must be an integer", "sum", [[1]], {"axis": True}),
        (ValueError, "out has shape", "sum", [[1, 2]], {"axis": 0}),
        (TypeError, "losing the fraction", "mean", [[1]], {"axis": 0}),
        (TypeError, "cannot take", "sum", np.zeros((1, 1), "M8[s]"), {"axis": 0}),
        (TypeError, "arithmetic needs", "sum", np.zeros((1, 1), object), {"axis": 0}),
        (TypeError, "real numbers", "argmax", [[1j]], {"axis": 0}),
        (TypeError, "must hold booleans", "sum", [[1]], {"axis": 0, "where": [1]}),
        (ValueError, "where has shape", "sum", [[1]], {"axis": 0, "where": [True, True]}),
        (ValueError, "weights has shape", "sum", [[1]], {"axis": 0, "weights": [1, 1]}),
        (ValueError, "pass initial", "max", np.zeros((0, 1), int), {"axis": 0}),
        (ValueError, "pass initial", "max", [[1]], {"axis": 0, "where": [True]}),
        (ValueError, "All-NaN", "nanargmax", [[np.nan]], {"axis": 0}),
        (OverflowError, "int64 cannot", "sum", [[1]], {"axis": 0, "initial": 2**63}),
    ],
)
def test_bad_input_is_named_and_writes_nothing(error, message, op, a, keywords):
    out = np.full(1, 7)
    with pytest.raises(error, match=message):
        getattr(fx, op)(a, out=out, **keywords)
    assert out == 7


@pytest.mark.cpu
@pytest.mark.parametrize("n", [289, 5000])
def test_sums_of_float16_are_exact_over_its_whole_range(n):
    rng = np.random.default_rng(n)
    a = rng.integers(0, 2**16, (13, n), np.uint16).view(np.float16)
    a[~np.isfinite(a)] = 2.0**-24
    a[0], a[1], a[2], a[3] = 65504, -65504, 2.0**-5, -0.0
    a[4, -1], a[5, 0], a[6, :2] = np.inf, np.nan, (np.inf, -np.inf)
    with np.errstate(invalid="ignore"):
        expected = a.astype(float).sum(1)  # which is exact too: 40 bits, and 13 for the count
    np.testing.assert_array_equal(repeatable(lambda: fx.sum(a, 1, dtype=float)), expected)
    zeros = fx.scatter(np.float16([-0.0]), np.zeros(n, int), a[3], "sum")
    assert np.signbit(zeros[0])


def test_many_axes_that_cannot_be_merged():
    a = np.arange(3**9).reshape((3,) * 9)[(slice(None, None, 2),) * 9]
    assert fx.sum(a) == a.sum()
    assert (fx.max(a, 4) == a.max(4)).all()


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS], ids=str)
@pytest.mark.parametrize("initial", [5, np.uint8(5), np.int64(5), np.uint64(5)], ids=repr)
def test_an_integer_is_an_initial_extreme_of_any_type(initial, dtype):
    a = np.array([[1, 2], [8, 9]], dtype)
    assert fx.max(a, 1, initial=initial).tolist() == [5, 9]
    assert fx.min(a, 1, initial=initial).tolist() == [1, 5]


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "i8", "u8"])
def test_the_nan_form_of_a_spread_of_integers_is_the_spread(dtype):
    a = np.array([0, 1], dtype)
    assert fx.nanvar(a, ddof=2) == fx.nanstd(a, ddof=2) == fx.var(a, ddof=2) == np.inf
    assert np.isnan(fx.nanvar(a.astype(float), ddof=2))


@pytest.mark.cpu
@pytest.mark.parametrize("length", [255, 256, 700, 2048])
def test_a_run_of_float16_has_its_exact_sum(length):
    rng, largest = np.random.default_rng(length), np.finfo("f2").max
    rows = np.abs(rng.integers(0, 0x7C00, (12, length), np.uint16).view("f2"))
    rows[0] *= rng.choice(np.float16([-1, 1]), length)
    rows[1], rows[2], rows[3], rows[4] = largest, -largest, 2**-4, 2**-4 - 2**-15
    rows[1:5, 5::50] = 2**-24
    rows[5], rows[6], rows[6, 9] = -0.0, -0.0, 0.0
    rows[7, 3], rows[8, 3], rows[8, 200], rows[9, 0] = np.inf, np.inf, -np.inf, np.nan
    expected = np.array([sum(row, -0.0) for row in rows.tolist()])  # no addition rounds
    got = repeatable(lambda: fx.sum(rows, 1, dtype=float, initial=-0.0))
    assert_array_equal(got, expected)
    runs = np.repeat(np.arange(12), length)
    added = fx.scatter(np.full(12, -0.0), fx.plan(runs, 12), rows.ravel(), "sum")
    assert bits(added) == bits(expected)


@pytest.mark.cpu
@pytest.mark.parametrize("op", ["mean", "max", "min", "nanmax", "nanmin", "argmax", "nanargmin"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_middle_axis_before_rows_of_every_narrow_width(op, dtype):
    rng = np.random.default_rng(0)
    for width in (*range(2, 20), 33, 63):
        a = rng.integers(-9, 9, (70, 32, width)).astype(dtype)  # whose means are exact
        a[rng.random(a.shape) < 0.01] = np.nan
        got = repeatable(lambda a=a: fx.reduce(a, op, 1), "threaded")
        assert_array_equal(got, getattr(np, op)(a, 1), f"{width} columns")

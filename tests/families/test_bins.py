import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import INTEGERS, Draw
from machine import bits, extra_megabytes, repeatable
from numpy.testing import assert_allclose, assert_array_equal
from remedies import remedied

import fastidx as fx

TYPES = [*INTEGERS, *map(np.dtype, "ffddd")]


def plain_codes(x, edges):
    def code(value):
        inside = edges[0] <= value <= edges[-1]
        return max(k for k in range(len(edges) - 1) if edges[k] <= value) if inside else -1

    return np.reshape([code(value) for value in x.flat], x.shape)


def on_and_beside(edges, dtype):
    """Each edge in this type, and one step to either side."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            on = edges.astype(dtype)
        return np.concatenate([on, *(np.nextafter(on, dtype.type(s)) for s in (-np.inf, np.inf))])
    info = np.iinfo(dtype)
    near = (int(edge) + step for edge in edges[np.isfinite(edges)] for step in (-1, 0, 1))
    return np.array([min(max(n, info.min), info.max) for n in near], dtype)


@pytest.mark.parametrize("dtype", [*INTEGERS, *map(np.dtype, "fd")], ids=str)
@given(data=st.data())
def test_even_bins_are_numpys(dtype, data):
    draw = Draw(data)
    count, width = draw.one([1, 2, 3, 10, 100, 333]), draw.one([1, 0.3, 7, 100, 1e4 / 3])
    low = draw.one([0, -1, 0.1, 17, -1000.7]) * (1 if draw.chance() else np.float64(1))
    span = low, low + width
    edges = np.histogram_bin_edges(np.empty(0, dtype), count, span)
    x = np.concatenate([on_and_beside(edges, dtype), draw.array((40,), dtype, True)]).astype(dtype)
    x = draw.layout(draw.rng.permutation(x))
    counts, found = fx.histogram(x, count, span)
    assert_array_equal(found, edges, strict=True)
    assert_array_equal(counts, np.histogram(x.astype(dtype), edges)[0], strict=True)
    if type(low) is not np.float64 or dtype != np.float32:  # then NumPy's range is not its edges'
        assert_array_equal(counts, np.histogram(x.astype(dtype), count, span)[0])
    codes = repeatable(lambda: fx.bins(x, count, span).codes, "tables")
    assert_array_equal(codes[:60], plain_codes(x[:60], edges))


@given(data=st.data())
def test_any_edges(data):
    draw = Draw(data)
    dtype, count = draw.one([*TYPES, np.dtype("f2")]), draw.one([1, 2, 5, 40])
    edges = draw.one(
        [
            draw.rng.normal(size=count + 1) * 50,
            np.logspace(-30, 30, count + 1),
            draw.rng.integers(0, 9, count + 1),
            2**62 + draw.rng.integers(0, 50, count + 1),
            np.append(draw.rng.normal(size=count - 1), [-np.inf, np.inf]),
            np.append(draw.rng.normal(size=count - 1), [-1.7e308, 1.7e308]),
            np.arange(count + 1) * 5e-324,
        ]
    )
    edges = np.sort(edges)
    x = np.concatenate([on_and_beside(edges, dtype), draw.array((9,), dtype, True)]).astype(dtype)
    are_integers = dtype.kind in "iu" and edges.dtype.kind == "i"  # NumPy may round even those
    common = object if are_integers else np.promote_types(dtype, edges.dtype)
    codes = repeatable(lambda: fx.bins(x, edges).codes, "tables")
    assert_array_equal(codes, plain_codes(x.astype(common), edges.astype(common)))
    assert_array_equal(fx.histogram(x, edges)[0], np.histogram(x.astype(common), edges)[0])


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize(
    "edges",
    [
        [0, 19 * 10**17 + 100, 38 * 10**17 + 200],
        [-9, -2, 2**62 + 1],
        [-9, -2],
        np.array([0, 2**63 - 1, 2**63, 2**64 - 1], "u8"),
        np.array([1, 2**63, 2**64 - 2], "u8"),
        np.array([2**63, 2**63 + 1], "u8"),
    ],
    ids=str,
)
def test_integers_of_either_sign_are_compared_exactly(dtype, edges):
    x = on_and_beside(np.append(edges, np.zeros(1, np.asarray(edges).dtype)), np.dtype(dtype))
    codes = plain_codes(x.astype(object), [int(edge) for edge in edges])
    assert_array_equal(fx.bins(x, edges).codes, codes)
    assert_array_equal(fx.histogram(x, edges)[0], np.bincount(codes + 1, None, len(edges))[1:])


@pytest.mark.parametrize("x", [[1e20] * 2, np.float32([-1e10] * 2), [2**62 + 1] * 2], ids=str)
@pytest.mark.parametrize("count", [1, 5])
def test_a_huge_constant_has_bins(x, count):
    counts, edges = fx.histogram(x, count)
    assert counts[count // 2] == 2 and (np.diff(edges) > 0).all()


@pytest.mark.parametrize("count", [127, 128, 129, 2**15, 2**15 + 1])
def test_the_codes_of_many_bins(count):
    by = fx.bins([count, -1, 0], count, (0, count))
    assert_array_equal(by.codes, np.array([count - 1, -1, 0]), strict=True)
    assert fx.group_reduce(1, (by, [1, 1, 1]))[:, 1].nonzero()[0].tolist() == [0, count - 1]


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", "f8", "?"])
def test_the_range_is_that_of_the_finite_values(dtype):
    x = np.array([3, 0, 1, 7, 7]).astype(dtype)
    expected = np.histogram(x.view("u1") if dtype == "?" else x, 4)
    odd = np.array([np.nan, np.inf, -np.inf] if x.dtype.kind == "f" else [], dtype)
    for found, wanted in zip(fx.histogram(np.append(x, odd), 4), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("x", [[], [np.nan], [np.inf], [2.0, 2.0]])
def test_a_range_without_width(x):
    finite = [value for value in x if np.isfinite(value)]
    assert list(map(bits, fx.histogram(x, 2))) == list(map(bits, np.histogram(finite, 2)))


@given(data=st.data())
def test_histograms_of_lines_with_weights(data):
    draw = Draw(data)
    x = draw.array(draw.shape(), draw.one(["f4", "f8", "i1"]), special=True)
    axis, edges = draw.one(range(-x.ndim, x.ndim)), np.linspace(-2, 2, draw.one([2, 6, 70]))
    weights = draw.layout(draw.rng.integers(0, 9, x.shape) / 2) if draw.chance() else None
    tuning = draw.one(["default", "tables", "partitions"])
    found = repeatable(lambda: fx.histogram(x, edges, weights=weights, axis=axis)[0], tuning)
    lines, factors = (
        np.moveaxis(a, axis, -1) for a in (x, np.ones(x.shape, int) if weights is None else weights)
    )
    assert (found.shape, found.dtype) == (
        (*lines.shape[:-1], len(edges) - 1),
        factors.dtype.newbyteorder("="),
    )
    for place in np.ndindex(lines.shape[:-1]):
        assert_array_equal(
            found[place], np.histogram(lines[place], edges, weights=factors[place])[0]
        )
    whole = fx.histogram(x, edges, weights=weights, axis=tuple(range(x.ndim)))[0]
    assert_array_equal(whole, found.reshape(-1, len(edges) - 1).sum(0))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize(
    ("bins", "span"), [(5, None), ((3, 4), [(-9, 9), None]), (([-5, 0, 1, 9], 7), [None, (0, 3.3)])]
)
def test_several_coordinates(bins, span, dtype):
    x, y, w = (np.random.default_rng(0).normal(size=(3, 999)) * 5).astype(dtype)
    counts, edges = fx.histogram((x, y), bins, span, weights=w.astype(float))
    expected = np.histogramdd((x, y), bins, span, weights=w)
    assert_allclose(counts, expected[0], atol=1e-9)
    assert type(edges) is tuple and list(map(bits, edges)) == list(map(bits, expected[1]))


@given(data=st.data())
def test_bins_do_what_their_codes_do(data):
    draw = Draw(data)
    count, size = draw.one([0, 3, 40, 600]), draw.one([1, 7, 300])
    x = draw.array((count,), draw.one(["f4", "f8", "i1", "i2", "i8"]), special=True)
    x = np.sort(x) if draw.chance(4) else x
    values = draw.array((count, *draw.one([(), (2,), (40,)])), "f8")
    codes, table = fx.bins(x, size, (-2, 3)).codes, draw.array((size, *values.shape[1:]), "f8")
    op, tuning = (
        draw.one(["sum", "count", "argmax", "var"]),
        draw.one(["default", "tables", "hashes"]),
    )
    update = draw.one(["set", "sum", "max"])
    for call in (
        lambda by: remedied(fx.group_reduce, values, by, op, size=size, bounds="drop"),
        lambda by: fx.group_reduce(1, (by, by), size=(size, size), bounds="drop"),
        lambda by: fx.scatter(table.copy(), by, values, update, bounds="drop"),
        lambda by: fx.scatter(
            table.astype(float), by, values, "max", bounds="drop", method="atomic"
        ),
        lambda by: fx.gather(table, by, bounds="drop", fill=np.nan),
        lambda by: fx.group_softmax(values, by, size=size, bounds="drop"),
    ):
        found = repeatable(lambda call=call: call(fx.bins(x, size, (-2, 3))), tuning)
        assert_allclose(found, call(codes), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "f2", "f4"])
def test_many_values_are_tallied(dtype):
    x = (np.random.default_rng(0).normal(size=600_000) * 30 + 20).astype("i1").astype(dtype)
    counts, edges = fx.histogram(x, 7, (-3, 50))
    assert_array_equal(counts, np.histogram(x.astype(float), edges.astype(float))[0])
    assert_array_equal(fx.histogram((x, x), (edges, edges))[0], np.diag(counts))


def test_values_that_are_overwritten_are_binned_first():
    x = np.array([1.5, 0.5] * 2000)
    fx.gather([7.0, 9.0], fx.bins(x[::-1], 2, (0, 2)), out=x)
    assert x.tolist() == [7, 9] * 2000


def test_dates():
    days = np.array(["2020-01-31", "NaT", "2020-02-01", "2020-03-01", "2020-03-02"], "M8[D]")
    months = np.arange("2020-01", "2020-04", dtype="M8[M]")
    by = fx.bins(days, months)
    assert by.codes.tolist() == [0, -1, 1, 1, -1] and by.edges.dtype == months.dtype
    assert fx.bins(days, ["2020-01-31T12", "2020-02-01T00", "2020-03-01T12"]).codes.tolist() == [
        -1,
        -1,
        1,
        1,
        -1,
    ]
    assert fx.histogram(days, 2)[0].tolist() == [2, 2]
    ticks = np.arange(7).astype("m8[ns]")
    times = np.datetime64("2020-01-01", "ns") + ticks  # which doubles cannot tell apart
    assert fx.histogram(times, 3)[0].tolist() == [2, 2, 3]
    assert fx.histogram(times - times[0], times[::3] - times[0])[0].tolist() == [3, 4]
    with pytest.raises(ValueError, match="beyond"):
        fx.histogram(times, 3, np.array(["1000", "3000"], "M8[D]"))


def test_weeks_and_months():
    weeks = np.array(["2020-01-30", "2020-02-06", "2020-02-27", "2020-03-05"], "M8[W]")
    months = np.arange("2020-01", "2020-04", dtype="M8[M]")
    assert fx.bins(weeks, months).codes.tolist() == [0, 1, 1, -1]
    assert fx.bins(weeks, 2, months[::2]).codes.tolist() == [0, 1, 1, -1]
    assert fx.bins(months, weeks).codes.tolist() == [-1, 0, 2]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([1.0], [0, 2, 1]), ValueError, "cannot decrease"),
        (([1.0], [0, np.nan]), ValueError, "NaN"),
        (([1.0], [1]), ValueError, "two edges"),
        (([1.0], [[0, 1], [2, 3]]), ValueError, "one axis"),
        (([1.0], 2**63 - 1), ValueError, "pass fewer"),
        (([1.0], [0, 2], (0, 1)), ValueError, "Leave range out"),
        (([1], [0, 2**60 + 1, np.inf]), ValueError, "would be rounded"),
        (([1.0], 0), ValueError, "1 or more"),
        (([1.0], "auto"), TypeError, "integer"),
        (([1.0], 2, (1, 0)), ValueError, "the lower first"),
        (([1.0], 2, (0, np.inf)), ValueError, "finite"),
        (([1.0], 2, (0, 1, 2)), ValueError, "two finite"),
        ((np.ones(1, "f4"), 999, (1, 1.00001)), ValueError, "cannot be cut"),
        (([1j],), TypeError, "real numbers"),
        ((["a"],), TypeError, "factorize"),
        ((np.zeros(1, "M8[s]"), [0, 1]), TypeError, "does not suit"),
        ((np.zeros(1, "M8[ns]"), ["1000-01-01", "2000-01-01"]), ValueError, "beyond"),
        ((([1.0], [1.0, 2.0]),), ValueError, "shape"),
        ((([1.0], [1.0]), [1, 2, 3]), ValueError, "3 items"),
    ],
)
def test_bad_bins(arguments, error, words):
    with pytest.raises(error, match=words):
        fx.histogram(*arguments)


@pytest.mark.native
@pytest.mark.parametrize(
    "call",
    [
        "x, 1000",
        "x, 1000, weights=x",
        "(x, x), 300",
        "x.reshape(40, -1), 99, axis=1",
        "x, 9, (0, 1)",
    ],
)
def test_a_histogram_stores_no_codes(call):
    setup = "x = np.linspace(0, 2, 20_000_000, dtype='f4'); x[5] = np.inf"
    assert extra_megabytes(setup, f"fx.histogram({call})[0]") < 20


def test_an_error_of_histogram_names_that_function():
    with pytest.raises(TypeError, match=r"^histogram: "):
        fx.histogram([1.0, 2.0], weights=np.array(["a", "b"]))

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import Draw
from machine import repeatable, shared_thresholds
from numpy.testing import assert_array_equal

import fastidx as fx


def draw_matrix(draw, shape, dtype):
    """Small whole numbers, perhaps as a view; the array; and each element's place in it."""
    axis = draw.one([None, 0, 0, 1, "elements"])
    whole = [draw.one([1, 9, 700]) if d == axis else n for d, n in enumerate(shape)]
    a = draw.layout(draw.rng.integers(0, 3, [50] if axis == "elements" else whole).astype(dtype))
    places = np.arange(a.size).reshape(a.shape)
    if axis is None:
        return a, a, places
    entries, axis = (shape, 0) if axis == "elements" else ((shape[axis],), axis)
    bounds = draw.one(["raise", "raise", "drop"])
    index = draw.index(entries, a.shape[axis], bounds)
    if index.ndim == 1 and len(index) <= a.shape[axis] and draw.chance():
        index = draw.rng.permutation(a.shape[axis])[: len(index)]
    return (
        fx.view(a, index, axis, bounds=bounds),
        a,
        fx.gather(places, index, axis, bounds=bounds, fill=-1),
    )


def zero_filled(a):
    """A product skips the dropped entries of a view, as it would zeros."""
    return a.copy(0) if isinstance(a, fx.IndexedView) else np.array(a)


@settings(max_examples=settings().max_examples * 10)
@given(st.data())
def test_matmul_matches_the_product_of_copies(data):
    draw = Draw(data)
    m, k, n = draw.one(
        [
            (5, 1, 70),
            (40, 3, 37),
            (9, 20, 6),
            (0, 2, 3),
            (3, 0, 2),
            (600, 2, 3),
            (2, 6, 600),
            (3, 1100, 2),
        ]
    )
    dtype = draw.one(["f4", "f4", "f8", "c8", "i4"] + ["f2"] * (k < 99))
    a, b = (
        draw_matrix(draw, (m, k), dtype)[0],
        draw_matrix(draw, (k, n), draw.one([dtype, "i1"]))[0],
    )
    product, op = zero_filled(a) @ zero_filled(b), draw.one(["set", "sum"])
    product = product.astype("i8") if dtype == "i4" else product
    out, under, places = draw_matrix(draw, (m, n), "f4" if dtype == "f2" else dtype)
    expected = np.append(under.ravel(), np.int64(0))
    for place, value in zip(places.flat, product.flat, strict=True):
        expected[place] = value + (expected[place] if op == "sum" else 0)
    with shared_thresholds(thin_inner=draw.one([4, 256]), matrix_tile=draw.one([16, 2**19])):
        assert_array_equal(fx.matmul(a, b), product, strict=True)
        assert fx.matmul(a, b, out=out, op=op) is out
    assert_array_equal(under.ravel(), expected[:-1])


@given(st.data())
def test_gather_matmul_matches_a_loop(data):
    draw = Draw(data)
    n, k, m, experts = draw.one([(30, 5, 40, 4), (7, 2, 1, 9), (0, 3, 3, 1), (90, 17, 3, 2)])
    dtype = draw.one(["f4", "f8", "i8"])
    x, weights = (
        draw_matrix(draw, (n, k), dtype)[0],
        draw.layout(draw.rng.integers(0, 5, (experts, k, m)).astype(dtype)),
    )
    index = draw.index((n,), experts, "raise")
    out = draw.array((n, m), dtype) if draw.chance() else None
    with shared_thresholds(blas_work=draw.one([1, 2**18])):
        got = fx.gather_matmul(x, weights, index, out=out)
    assert_array_equal(
        got, np.reshape([zero_filled(x)[r] @ weights[index[r]] for r in range(n)], (n, m))
    )


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("op", ["set", "sum"])
@pytest.mark.parametrize(("inner", "columns"), [(1, 9), (5, 3), (7, 16), (33, 45), (256, 21)])
def test_products_of_a_small_factor_are_repeatable(inner, columns, op, dtype):
    rng = np.random.default_rng(inner)
    a, b, start = (
        rng.normal(size=s).astype(dtype) for s in [(99, inner), (inner, columns), (99, columns)]
    )
    rows, expected = np.flatnonzero(rng.random(99) < 0.7), start.astype(float)
    expected[rows] = a[rows].astype(float) @ b + start[rows] * (op == "sum")

    def product():
        out = start.copy()
        fx.matmul(fx.view(a, rows), b, out=fx.view(out, rows), op=op)
        return out

    assert np.abs(repeatable(product, "threaded") - expected).max() < 300 * np.finfo(dtype).eps


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("columns", [1, 3, 4, 8, 15, 16, 17, 33, 64, 67, 150])
def test_an_outer_product_writes_its_rows_alone_wherever_they_start(columns, dtype):
    rng = np.random.default_rng(columns)
    a, b = (rng.normal(size=shape).astype(dtype) for shape in [(20, 1), (1, columns)])
    expected = np.full((20, 161), 7, dtype)  # each row starts at another place in a cache line
    expected[:, 1 : 1 + columns] = a * b

    def product():
        out = np.full_like(expected, 7)
        fx.matmul(a, b, out=out[:, 1 : 1 + columns])
        return out

    assert_array_equal(repeatable(product, "threaded"), expected)


def test_dropped_entries_are_skipped_and_not_multiplied():
    a, b = np.ones((2, 2)), np.array([[np.inf], [1.0]])
    assert fx.matmul(fx.view(a, [-1, 0], 1, bounds="drop"), b).tolist() == [[1], [1]]
    assert fx.matmul(fx.view(a, [-1, 0], 0, bounds="drop"), b).tolist() == [[0], [np.inf]]


def test_out_may_be_an_operand():
    a = np.array([[1.0, 2.0], [3.0, 4.0]])
    expected = (a[[1, 0]] @ a)[[1, 0]]
    fx.matmul(fx.view(a, [1, 0]), a, out=fx.view(a, [1, 0]))
    assert_array_equal(a, expected)


def test_bad_products_are_named_and_write_nothing():
    out, ones = np.full((3, 2), 7), np.ones((2, 2), int)
    for error, message, call in [
        (ValueError, "not as many columns", lambda: fx.matmul(ones, out, out=out[:2])),
        (ValueError, "out has shape", lambda: fx.matmul(ones, ones, out=fx.view(out, [0]))),
        (ValueError, "two axes", lambda: fx.matmul(ones, [1, 1], out=out)),
        (ValueError, "needs an out", lambda: fx.matmul(ones, ones, op="sum")),
        (ValueError, "op is 'max'", lambda: fx.matmul(ones, ones, out=out[:2], op="max")),
        (
            ValueError,
            "read-only",
            lambda: fx.matmul(ones, ones, out=fx.view(np.broadcast_to(out, (3, 2)), [0, 1])),
        ),
        (TypeError, "losing the fraction", lambda: fx.matmul(ones, ones / 2, out=out[:2])),
        (ValueError, "have shapes", lambda: fx.gather_matmul(ones, ones[None], [0], out=out[:2])),
        (
            IndexError,
            "axis 0 of weights has length 1",
            lambda: fx.gather_matmul(ones, ones[None], [0, 1], out=out[:2]),
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert (out == 7).all()

"""Arrays of several tiles, whose layouts disagree. Whole numbers make every result exact."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import Draw
from machine import repeatable
from numpy.testing import assert_array_equal

import fastidx as fx

TYPES = ["u1", "i2", "f4", "f8", "c16"]


def numbers(draw, shape, dtype):
    return draw.layout(draw.rng.integers(0, 50, shape).astype(dtype))


@settings(max_examples=settings().max_examples * 6)
@given(st.data())
def test_an_index_for_each_line(data):
    draw = Draw(data)
    a = numbers(draw, draw.shape((2, 4), 40_000, empty=False), draw.one(TYPES))
    axis = draw.one(range(a.ndim))
    length = a.shape[axis]
    shape = (*a.shape[:axis], draw.one([1, 3, length, 2 * length]), *a.shape[axis + 1 :])
    index = draw.layout(
        draw.rng.integers(-length, length, shape).astype(draw.one(["i8", "i4", "i2"]))
    )
    values, tuning = numbers(draw, shape, a.dtype), draw.one(["default", "threaded", "tables"])
    got = repeatable(lambda: fx.gather_along(a, index, axis), tuning)
    assert_array_equal(got, np.take_along_axis(a, index, axis))

    assigned, summed = a.copy(), a.copy()
    for k in range(shape[axis]):
        own, new = index.take([k], axis), values.take([k], axis)
        np.put_along_axis(assigned, own, new, axis)
        np.put_along_axis(summed, own, np.take_along_axis(summed, own, axis) + new, axis)
    out = draw.layout(a)
    for op, expected in (("set", assigned), ("sum", summed)):

        def scatter(op=op):
            out[...] = a
            return fx.scatter_along(out, index, values, op, axis=axis).copy()

        assert_array_equal(repeatable(scatter, tuning), expected)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_bad_entry_in_the_last_tile_writes_nothing(order, axis):
    out, index = np.ones((300, 300), order=order), np.zeros((300, 300), int, order=order)
    index[-1, -1] = 300
    with pytest.raises(IndexError, match=r"index\[299, 299\] is 300"):
        fx.scatter_along(out, index, 5, axis=axis)
    with pytest.raises(IndexError, match=r"index\[299, 299\] is 300"):
        fx.gather_along(np.zeros((300, 300)), index, axis, out=out)
    assert (out == 1).all()


@settings(max_examples=settings().max_examples * 6)
@given(st.data())
def test_reductions_into_any_layout(data):
    draw = Draw(data)
    a = numbers(draw, draw.shape((2, 4), 200_000, empty=False), draw.one(TYPES[:-1]))
    axis, op = draw.one(range(a.ndim)), draw.one(["sum", "max", "argmin", "all"])
    expected = getattr(np, op)(a, axis)
    out = draw.layout(np.zeros_like(expected)) if draw.chance() else None
    got = repeatable(lambda: getattr(fx, op)(a, axis, out=out), draw.one(["default", "threaded"]))
    assert_array_equal(got, expected)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i2", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("op", ["sum", "min", "max", "argmax", "var"])
def test_every_element_of_a_run_counts_once(dtype, op):
    """Whatever is left after the whole vectors. Row k has its only 1 in place k."""
    for length in (*range(30, 68), 127, 129, 257):
        a = (np.eye(length) == (op != "min")).astype(dtype)
        got = repeatable(lambda a=a: getattr(fx, op)(a, 1))
        if op == "var":
            assert got == pytest.approx(
                (length - 1) / length**2, rel=1e-3 if dtype == "f2" else 1e-6
            )
        else:
            assert_array_equal(got, getattr(np, op)(a, 1))


def test_no_group_at_all_into_a_transposed_result():
    out = np.ones((5, 70), order="F")
    fx.group_reduce(np.ones((3, 70)), [9, 9, 9], size=5, bounds="drop", out=out)
    assert (out == 0).all()


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "u8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("shape", [(200, 170), (1, 40, 1, 30, 30), (9000, 17)])
def test_an_arg_op_over_a_transposed_array_counts_in_c_order(dtype, shape):
    rng = np.random.default_rng(0)
    a = np.ones(shape, dtype, order="F")
    late = rng.integers(a.size // 2, a.size, (3, 9))
    a.flat[late[0]], a.flat[late[1]] = 0, 2**63 if dtype == "u8" else 2
    ops = ["argmin", "argmax"]
    if a.dtype.kind == "f":
        a.flat[late[2]], a.flat[: a.size // 3] = np.nan, np.nan if dtype == "f4" else 1
        ops += ["nanargmin", "nanargmax"]
    for op in ops:
        for keepdims in (False, True):
            got = repeatable(lambda op=op, k=keepdims: getattr(fx, op)(a, keepdims=k), "threaded")
            assert_array_equal(got, getattr(np, op)(a, keepdims=keepdims), strict=True)
    if a.dtype.kind == "f":
        with pytest.raises(ValueError, match="NaN"):
            fx.nanargmax(np.full_like(a, np.nan))

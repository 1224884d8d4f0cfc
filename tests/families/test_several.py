"""Several ops in one call give the bits that each gives alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import GROUP_OPS, REALS, ROLLING_OPS, Draw
from machine import THRESHOLDS, bits, thresholds
from numpy.testing import assert_array_equal

import fastidx as fx

ON_REALS = [op for op in GROUP_OPS if op not in ("and", "or", "xor")]
WEIGHTED = ("sum", "mean", "var", "std")


def check(draw, call, choices, weights=None):
    ops = tuple(draw.one(choices) for _ in range(draw.one([1, 2, 3, 6])))
    takes = [op.endswith(WEIGHTED) and weights is not None for op in ops]
    if any(takes):  # which the ops that they would change, but cannot, refuse
        ops = tuple("max" if op.endswith(("prod", "logsumexp")) else op for op in ops)

    def keywords(ops, weighted):
        ddof = int(any(op.endswith(("var", "std")) for op in ops))
        return {"fill": 1, "ddof": ddof} | ({"weights": weights} if weighted else {})

    with thresholds(draw.one(THRESHOLDS)):
        with fx.num_threads(draw.one([1, 2, 5])):
            try:
                found = call(ops, **keywords(ops, any(takes)))
            except OverflowError:
                with pytest.raises(OverflowError):
                    [call(op, **keywords([op], own)) for op, own in zip(ops, takes, strict=True)]
                return
        for op, own, got in zip(ops, takes, found, strict=True):
            alone = call(op, **keywords([op], own))
            assert (type(got), got.dtype, got.shape) == (type(alone), alone.dtype, alone.shape)
            assert bits(got) == bits(alone), op


def arrays(draw, most=3000):
    a = draw.array(draw.shape(most=most, empty=False), draw.one(REALS), special=True)
    return a, draw.weights(a.shape, "f4") if draw.chance(3) else None


@settings(max_examples=4 * settings().max_examples)
@given(data=st.data())
def test_over_axes(data):
    draw = Draw(data)
    a, weights = arrays(draw)
    axis = draw.one([None, *range(a.ndim), tuple(range(0, a.ndim, 2))])
    choices = [op for op in ON_REALS if not op.startswith("nanarg")]
    check(draw, lambda op, **k: fx.reduce(a, op, axis, **k), choices, weights)


@settings(max_examples=8 * settings().max_examples)
@given(data=st.data())
def test_by_group(data):
    draw = Draw(data)
    a, weights = arrays(draw)
    axis, size = draw.one(range(a.ndim)), draw.one([1, 5, 60, 9000])
    index = draw.index(a.shape[axis : axis + draw.one([1, 1, 2])], size, "drop", labels=True)
    index = fx.plan(index, size, bounds="drop") if draw.chance(4) else index
    if draw.chance(5):
        a = fx.view(a, draw.index(a.shape[:1], len(a), "drop"), bounds="drop")
    keywords = {"axis": axis, "size": size, "bounds": "drop"}
    check(draw, lambda op, **k: fx.group_reduce(a, index, op, **keywords, **k), ON_REALS, weights)


@settings(max_examples=2 * settings().max_examples)
@given(data=st.data())
def test_by_segment_and_window(data):
    draw = Draw(data)
    a, weights = arrays(draw)
    offsets = np.sort(draw.rng.integers(0, len(a) + 1, draw.one([2, 3, 30])))
    check(draw, lambda op, **k: fx.segment_reduce(a, offsets, op, **k), ON_REALS, weights)
    check(draw, lambda op, **k: fx.rolling(a, 3, op, axis=0, align="center", **k), ROLLING_OPS)


def test_each_keyword_goes_to_the_ops_that_take_it():
    x, w = np.array([1.0, 3.0]), np.array([3.0, 1.0])
    count, mean, top = fx.group_reduce(
        x, [0, 0], ["count", "mean", "max"], size=2, weights=w, fill=np.nan
    )
    assert_array_equal([count, mean, top], [[2, 0], [1.5, np.nan], [3, np.nan]])
    assert fx.reduce(x, ("sum", "mean", "var"), mean=0.0, correction=1) == (4, 2, 10)
    assert fx.reduce(x, ("sum", "max"), initial=10) == (14, 10)


def test_out_is_a_tuple_and_may_be_the_input():
    x = np.array([[1.0, 5.0], [3.0, 2.0]])
    out = x[0], None, x[1]
    found = fx.reduce(x, ("max", "sum", "min"), 0, out=out)
    assert found[0] is out[0] and found[1].tolist() == [4, 7] and x.tolist() == [[3, 5], [1, 2]]


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"op": ()}, ValueError, "empty tuple"),
        ({"op": ("sum", "nothing")}, ValueError, "must be one of"),
        ({"op": ("sum", "xor")}, TypeError, "integers"),
        ({"op": ("max", "min"), "weights": 2.0}, ValueError, "weights go with"),
        ({"op": ("sum", "min", "max")}, ValueError, "tuple of 3"),
        ({"index": [0, 2]}, IndexError, "Nothing was written"),
        ({"last": np.zeros(3)}, ValueError, "out has shape"),
        ({"last": np.broadcast_to(0.0, 2)}, ValueError, "overlap"),
    ],
)
def test_a_bad_call_writes_nothing(keywords, error, words):
    keywords = {"index": [0, 1], "op": ("sum", "max")} | keywords
    out = np.zeros(2), keywords.pop("last", np.zeros(2))
    with pytest.raises(error, match=words):
        fx.group_reduce([1.0, 2.0], **keywords, size=2, out=out)
    assert not out[0].any()


def test_reduce_takes_the_ops_that_have_no_function():
    a = np.array([[6, 3], [5, 0]])
    assert fx.reduce(a, ("first", "last", "count", "xor", "count_nonzero")) == (6, 0, 4, 0, 3)
    assert fx.reduce(a, "last", 1, where=a > 4).tolist() == [6, 5]
    assert fx.reduce(a[:0], "and") == -1 and np.isnan(fx.reduce([], "first"))
    with pytest.raises(ValueError, match="no initial"):
        fx.reduce(a, "first", initial=1)


@pytest.mark.parametrize(
    ("op", "keywords"),
    [
        (("sum", "max"), {"method": "exact"}),
        ("sum", {"axis": 3}),
        ("xor", {}),
        ("median", {"initial": 1}),
        ("var", {"mean": np.ones(5)}),
        ("argmax", {"where": np.zeros(2, bool)}),
    ],
)
def test_an_error_of_reduce_names_that_function(op, keywords):
    with pytest.raises((TypeError, ValueError), match=r"^reduce: "):
        fx.reduce(np.ones(2), op, **keywords)
    with pytest.raises(ValueError, match=r"^sum: "):
        fx.sum(np.ones(2), axis=3)

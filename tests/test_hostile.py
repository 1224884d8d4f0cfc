"""Odd shapes, types and numbers give an answer or an ordinary exception, and never a crash."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import GROUP_OPS, NUMBERS, OTHERS, REDUCE_OPS, Draw
from machine import bits

import fastidx as fx

SHAPES = [
    (),
    (0,),
    (1,),
    (3,),
    (3,),
    (3, 3),
    (3, 0),
    (0, 3),
    (1, 3, 1),
    (3, 2, 3),
    (1,) * 62 + (3, 3),
]
EXTREMES = [-(2**63), 2**63 - 1, 2**64, 2**62, -1, 0, 1, 1, 2, 2, 3]
ORDINARY = (ValueError, TypeError, IndexError, OverflowError, MemoryError)


def array(draw, types=(*NUMBERS, *OTHERS, "V0")):
    a = np.zeros(draw.one(SHAPES), draw.one(types))
    if draw.chance(6) and a.ndim:
        return fx.view(a, [0, -1, 9], draw.one(range(a.ndim)), bounds="drop")
    if draw.chance(4) and a.dtype.itemsize and a.ndim < 9:
        return draw.array(a.shape, a.dtype, special=True, broadcast=True)
    return a[(*(slice(draw.one([None, None, None, 0, 1])) for _ in a.shape[:2]), ...)]


def index(draw):
    if draw.chance(5):
        return tuple(index(draw) for _ in range(draw.one([0, 1, 2])))
    if draw.chance(8):
        return fx.plan(np.zeros(draw.one(SHAPES), int), draw.one([1, 3]))
    values = np.full(draw.one(SHAPES), draw.one([-(2**63), 2**63 - 1, -1, 0, 0, 0, 2]))
    return values.astype(draw.one(["i8", "u8", "i1", "?"]))


def number(draw):
    return (
        draw.one(EXTREMES)
        if draw.chance(1 + draw.chance(4))
        else (draw.one(EXTREMES), draw.one(EXTREMES))
    )


def key(draw):
    def part():
        bound = lambda: draw.one([None, None, *EXTREMES])  # noqa: E731
        return draw.one([index, number, lambda _: slice(bound(), bound(), bound()), None, ...])

    return tuple(x(draw) if callable(x) else x for x in (part() for _ in range(draw.one(range(4)))))


def at(a, key, values, op="set", **keywords):
    methods = {"sum": "add", "prod": "multiply", "set": "set", "min": "min", "max": "max"}
    return getattr(fx.at(a, **keywords)[key], methods.get(op, "get"))(values)


def write_through(a, index, key, values):
    fx.view(a, index)[key] = values


def options(draw, names):
    makers = {
        "axis": lambda: draw.one([0, 0, 1, -1, None, (), (0, 1), 63, 2**63]),
        "bounds": lambda: draw.one(["wrap", "clip", "drop"]),
        "method": lambda: "atomic",
        "op": lambda: draw.one(["set", "sum", "sum", *GROUP_OPS]),
        "dtype": lambda: draw.one([*NUMBERS, *OTHERS, object]),
        "where": lambda: array(draw, [bool]),
        "weights": lambda: array(draw),
        "out": lambda: array(draw),
    }
    return {n: makers.get(n, lambda: number(draw))() for n in names.split() if draw.chance(3)}


CALLS = {
    "gather": ((array, index), "axis bounds fill out"),
    "gather_along": ((array, index), "axis bounds fill out"),
    "scatter": ((array, index, array), "op axis weights bounds method include_self"),
    "scatter_along": ((array, index, array), "op axis bounds method"),
    "reduce": ((array,), "axis dtype out where keepdims"),
    "vecdot": ((array, array), "axis dtype out"),
    "group_reduce": ((array, index), "op size axis weights fill ddof dtype out bounds method"),
    "group_softmax": ((array, index), "size axis out bounds"),
    "segment_reduce": ((array, index), "op axis weights fill dtype out"),
    "segment_softmax": ((array, index), "axis out"),
    "plan": ((index, number), "bounds"),
    "view": ((array, index), "axis bounds"),
    "windows": ((array, number), "step dilation axis"),
    "as_strided": ((array, number, number), "offset"),
    "rolling": ((array, number), "op step axis pad min_count dtype out"),
    "fold": ((array, number), "op step dilation axis pad dtype out"),
    "matmul": ((array, array), "op out"),
    "gather_matmul": ((array, array, index), "out"),
    "at": ((array, key, array), "op bounds method"),
    "write_through": ((array, index, key, array), ""),
}
OWN = {"at": at, "write_through": write_through}


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=settings().max_examples // 3)
@given(st.data())
def test_a_call_answers_or_raises_and_then_has_written_nothing(name, data):
    draw = Draw(data)
    draw.one = lambda choices: choices[draw.rng.integers(len(choices))]  # too many for Hypothesis
    makers, keywords = CALLS[name]
    for _ in range(60):
        function = OWN.get(name) or getattr(fx, draw.one(REDUCE_OPS) if name == "reduce" else name)
        args, chosen = [make(draw) for make in makers], options(draw, keywords)
        out = chosen.get("out", args[0])
        if isinstance(out, np.ndarray) and out.dtype in NUMBERS and out.flags.writeable:
            out[...] = 1
        before = bits(out) if isinstance(out, np.ndarray) else None
        try:
            result = function(*args, **chosen)
        except ORDINARY:
            assert before is None or bits(out) == before
            continue
        if isinstance(result, fx.IndexedView):
            with contextlib.suppress(*ORDINARY):
                assert result.copy().shape == result.shape


@pytest.mark.cpu
@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"plan", "view", "as_strided", *OWN}))
@settings(max_examples=settings().max_examples // 3)
@given(st.data())
def test_so_does_its_gradient(name, data):
    draw = Draw(data)
    draw.one = lambda choices: choices[draw.rng.integers(len(choices))]
    makers, keywords = CALLS[name]
    for _ in range(60):
        function = getattr(fx, draw.one(REDUCE_OPS) if name == "reduce" else name)
        args = [make(draw, ["f4", "f8"]) if make is array else make(draw) for make in makers]
        try:
            result, pullback = fx.vjp(function, *args, **options(draw, keywords))
        except ORDINARY:
            continue
        # Whatever has a real result has a gradient, unless that would need more than 64 axes.
        if result.dtype.kind == "c" or any(
            len(getattr(x, "shape", ())) > 60 for x in (*args, result)
        ):
            continue
        with contextlib.suppress(MemoryError):
            for arg, gradient in zip(args, pullback(np.ones_like(result)), strict=False):
                if isinstance(arg, np.ndarray) and gradient is not None:
                    assert gradient.shape == arg.shape

"""Odd shapes, types and numbers give an answer or an ordinary exception, and never a crash.

Each call is a valid one with one argument spoiled, so that many get past the checks.
"""

import contextlib

import machine
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import GROUP_OPS, NUMBERS, ORDER_OPS, OTHERS, REDUCE_OPS, Draw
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
    if draw.chance(8) and machine.device == "cpu":
        keys = np.zeros(draw.one(SHAPES))
        return fx.factorize(keys) if draw.chance() else fx.bins(keys, draw.one([1, 3]))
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


def several(values, index, op="first", **keywords):
    return fx.group_reduce(values, index, ("var", op, "count"), **keywords)[1]


def accumulate(values, index, op="last", size=3, weights=None, bounds="raise", **keywords):
    acc = fx.Accumulator(op, size, **keywords)
    acc.update(values, index, weights=weights, bounds=bounds)
    acc.merge(acc)
    return acc.result()


def exact_sum(a, **keywords):
    return fx.nansum(a, method="exact", **keywords)


def exact_groups(values, index, op="mean", **keywords):
    return fx.group_reduce(values, index, op, method="exact", **keywords)


def exact_segments(values, offsets, **keywords):
    return fx.segment_reduce(values, offsets, method="exact", **keywords)


def exact_scatter(out, index, values, op="sum", **keywords):
    return fx.scatter(out, index, values, op, method="exact", **keywords)


def exact_batches(values, index, op="sum", **keywords):
    return accumulate(values, index, op, method="exact", **keywords)


def group_quantile(values, index, q=0.3, **keywords):
    return fx.group_reduce(values, index, "quantile", q=q, **keywords)


def rolling_median(a, size, **keywords):
    return fx.rolling(a, size, "nanmedian", **keywords)


def with_stops(values, offsets, stops, **keywords):
    return fx.segment_reduce(values, offsets, stops=stops, **keywords)


def by_key(a, size, by, axis=0, **keywords):
    return fx.rolling(a, size, by=by, axis=axis, align="center", **keywords)


def by_time(a, size, on, axis=0, **keywords):
    return fx.rolling(a, size, on=on, axis=axis, align="trailing", **keywords)


def related(a, other, op="corr", **keywords):
    return fx.reduce(a, op, other=other, **keywords)


def related_windows(a, other, size, op="nanslope", **keywords):
    return fx.rolling(a, size, op, other=other, **keywords)


def weighted_median(values, index, weights, **keywords):
    return fx.group_reduce(values, index, "median", weights=weights, **keywords)


def in_footprint(a, size, footprint, op="max", **keywords):
    return fx.rolling(a, size, op, footprint=footprint, **keywords)


def rolling_rank(a, size, axis=0, **keywords):
    return fx.rolling(a, size, "nanrank", axis=axis, align="center", **keywords)


def fill_forward(a, limit, **keywords):
    return fx.scan(a, "nanlast", limit=limit, **keywords)


def fade_by_time(a, halflife, on, **keywords):
    return fx.scan(a, "ewm", halflife=halflife, on=on, **keywords)


def top_values(a, k, **keywords):
    return fx.top_k(a, k, **keywords)[0]


def known_keys(keys, categories):
    return fx.factorize(keys, categories=categories)


def edges(draw):
    return array(draw) if draw.chance() else number(draw)


ODD_KEYWORDS = {
    "axis": lambda draw: draw.one([0, 0, 1, -1, None, (), (0, 1), 63, 2**63]),
    "bounds": lambda draw: draw.one(["wrap", "clip", "drop", None]),
    "method": lambda draw: "atomic",
    "op": lambda draw: draw.one(["set", "sum", "sum", *GROUP_OPS, *ORDER_OPS]),
    "dtype": lambda draw: draw.one([*NUMBERS, *OTHERS, object]),
    "where": lambda draw: array(draw, [bool]),
    "by": lambda draw: index(draw) if draw.chance() else same_shape(draw, np.array([2, 0, 2])),
    "weights": array,
    "out": array,
}


def square(draw):
    return draw.array((3, 3), draw.one(["f4", "f8"]))


def cube(draw):
    return draw.array((3, 3, 3), "f8")


def constant(value):
    return lambda draw: value


# How to make a valid argument, and an odd one.
SQUARE, CUBE, TWO = (square, array), (cube, array), (constant((2, 2)), number)
HARD = (lambda draw: draw.layout(draw.rng.choice([1e308, -1e308, 1, 5e-324], (3, 3))), array)
LABELS = (lambda draw: draw.layout(np.array([2, 0, 2])), index)
ALONG = (lambda draw: draw.layout(np.eye(3, dtype=int)), index)
OFFSETS = (lambda draw: draw.layout(np.array([0, 1, 1, 3])), index)
ENDS = (OFFSETS[0], lambda draw: array(draw, ["i8", "u1", "?", "f8"]))
TIMES = (lambda draw: draw.layout(np.array([0, 1, 1])), array)
COUNT = (constant(2), number)
MASK = (lambda draw: draw.layout(np.eye(2, dtype=bool)), lambda draw: array(draw, [bool, "u1"]))
SHARES = (lambda draw: draw.layout(np.ones((3, 3))), array)
KEY = (constant(([2, 0, 2], slice(None))), key)
PATCHES = (lambda draw: draw.array((2, 2, 2, 2), "f8"), array)
CALLS = {
    "gather": ((SQUARE, LABELS), "axis bounds fill out"),
    "gather_along": ((SQUARE, ALONG), "axis bounds fill out"),
    "scatter": ((SQUARE, LABELS, SQUARE), "op axis weights bounds method include_self"),
    "scatter_along": ((SQUARE, ALONG, SQUARE), "op axis bounds method"),
    "reduce": ((SQUARE,), "axis dtype out where keepdims"),
    "vecdot": ((SQUARE, SQUARE), "axis dtype out"),
    "group_reduce": (
        (SQUARE, LABELS),
        "op size axis weights where fill ddof dtype out bounds method",
    ),
    "group_softmax": ((SQUARE, LABELS), "size axis out bounds"),
    "segment_reduce": ((SQUARE, OFFSETS), "op axis where weights fill dtype out"),
    "segment_softmax": ((SQUARE, OFFSETS), "axis out"),
    "plan": ((LABELS, (constant(3), number)), "bounds"),
    "view": ((SQUARE, LABELS), "axis bounds"),
    "windows": ((SQUARE, TWO), "step dilation axis"),
    "as_strided": ((SQUARE, TWO, (constant((0, 0)), number)), "offset"),
    "rolling": ((SQUARE, TWO), "op step axis pad border where min_count dtype out"),
    "fold": (
        (PATCHES, (constant((3, 3)), number)),
        "op dtype " * 3 + "step dilation axis pad out weights fill",
    ),
    "quantile": ((SQUARE, (constant(0.3), edges)), "axis dtype out where keepdims"),
    "group_quantile": ((SQUARE, LABELS), "q size axis fill dtype out bounds"),
    "rolling_median": ((SQUARE, TWO), "step axis pad border min_count dtype out"),
    "scan": ((SQUARE,), "op axis by where reverse alpha ddof dtype out"),
    "with_stops": ((SQUARE, ENDS, ENDS), "op axis weights fill dtype out"),
    "by_key": ((SQUARE, COUNT, LABELS), "op axis border min_count dtype out"),
    "by_time": ((SQUARE, COUNT, TIMES), "op axis by min_count dtype out"),
    "related": ((SQUARE, SQUARE), "op axis where ddof fill dtype out"),
    "related_windows": ((SQUARE, SQUARE, TWO), "op step pad where min_count dtype out"),
    "weighted_median": ((SQUARE, LABELS, SHARES), "size axis where fill dtype out bounds"),
    "in_footprint": ((SQUARE, TWO, MASK), "op op op step pad where min_count dtype out"),
    "rolling_rank": ((SQUARE, COUNT), "axis by where min_count dtype out"),
    "fill_forward": ((SQUARE, COUNT), "axis by where reverse fill dtype out"),
    "fade_by_time": ((SQUARE, COUNT, TIMES), "axis by where reverse dtype out"),
    "rank": ((SQUARE,), "axis by descending dtype out"),
    "top_values": ((SQUARE, COUNT), "axis by largest fill"),
    "shift": ((SQUARE, COUNT), "axis by fill out"),
    "known_keys": ((LABELS, (lambda draw: np.arange(3), array)), ""),
    "matmul": ((SQUARE, SQUARE), "op out"),
    "gather_matmul": ((SQUARE, CUBE, LABELS), "out"),
    "several": ((SQUARE, LABELS), "op size axis weights fill ddof dtype bounds"),
    "accumulate": ((SQUARE, LABELS), "op size axis weights fill ddof dtype bounds"),
    "exact_sum": ((HARD,), "axis dtype out where keepdims weights initial"),
    "exact_groups": ((HARD, LABELS), "op size axis weights fill dtype out bounds"),
    "exact_segments": ((HARD, OFFSETS), "op axis weights fill dtype out"),
    "exact_scatter": ((SQUARE, LABELS, HARD), "op axis weights bounds include_self"),
    "exact_batches": ((HARD, LABELS), "op size axis weights fill dtype bounds"),
    "factorize": ((SQUARE,), "sort"),
    "histogram": ((SQUARE, (constant(3), edges), (constant((0, 1)), edges)), "weights axis"),
    "at": ((SQUARE, KEY, SQUARE), "op bounds method"),
    "write_through": ((SQUARE, LABELS, KEY, SQUARE), ""),
}
OWN = {name: globals()[name] for name in CALLS.keys() - {*fx.__all__}} | {"at": at}
# mirror.py compares single arrays.
ON_CPU = {"several", "accumulate", "exact_batches", "factorize", "known_keys", "histogram"}
ROUNDS = 120
# Of the spoiled calls, at least this many must get as far as a kernel.
ANSWERED = ROUNDS // 10

pytestmark = pytest.mark.filterwarnings("ignore:.*weights apply to the last axes")


def same_shape(draw, valid):
    """The valid argument's shape with odd contents, which is more likely to pass a check."""
    if valid.dtype.kind == "f":
        dtype = draw.one((*NUMBERS, *NUMBERS, *OTHERS))
        return draw.array(valid.shape, dtype, special=True, broadcast=True)
    values = valid + draw.one([0, 0, 0, -1, 1, 2**62, -(2**63)])
    return draw.layout(values.astype(draw.one(["u8", "i8", "i1", "u2", "?"])))


def spoiled_calls(name, data):
    """Functions with their arguments and keywords. The first call is left valid."""
    draw = Draw(data)
    draw.one = lambda choices: choices[draw.rng.integers(len(choices))]  # too many for Hypothesis
    makers, keywords = CALLS[name]
    for count in range(ROUNDS + 1):
        function = OWN.get(name) or getattr(fx, draw.one(REDUCE_OPS) if name == "reduce" else name)
        args, chosen = [valid(draw) for valid, _ in makers], {}
        spoiled = draw.one([*range(len(args))] * 2 + keywords.split()) if count else None
        if isinstance(spoiled, str):
            chosen[spoiled] = ODD_KEYWORDS.get(spoiled, number)(draw)
        elif count and isinstance(args[spoiled], np.ndarray) and draw.chance():
            args[spoiled] = same_shape(draw, args[spoiled])
        elif count:
            args[spoiled] = makers[spoiled][1](draw)
        yield function, args, chosen


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.cpu] * (x in ON_CPU)) for x in CALLS]
)
@settings(max_examples=max(settings().max_examples // 5, 1))
@given(st.data())
def test_a_call_answers_or_raises_and_then_has_written_nothing(name, data):
    answered = []
    for function, args, chosen in spoiled_calls(name, data):
        out = chosen.get("out", args[0])
        before = bits(out) if isinstance(out, np.ndarray) else None
        try:
            result = function(*args, **chosen)
            if isinstance(result, fx.IndexedView):
                assert result.copy().shape == result.shape
            answered.append(True)
        except ORDINARY:
            assert before is None or bits(out) == before
            answered.append(False)
    assert answered[0]
    assert ANSWERED <= sum(answered[1:]) < ROUNDS


@pytest.mark.cpu
@pytest.mark.parametrize(
    "name", sorted(CALLS.keys() - {"plan", "view", "as_strided", "factorize", "histogram", *OWN})
)
@settings(max_examples=max(settings().max_examples // 5, 1))
@given(st.data())
def test_a_gradient_of_hostile_arguments_answers_or_raises(name, data):
    pulled_back = 0
    for function, args, chosen in spoiled_calls(name, data):
        try:
            result, pullback = fx.vjp(function, *args, **chosen)
        except ORDINARY:
            continue
        # Whatever is real has a gradient, unless that would need more than 64 axes.
        arrays = [x for x in (*args, *chosen.values(), result) if hasattr(x, "dtype")]
        if any(x.dtype.kind == "c" or x.ndim > 60 for x in arrays):
            continue
        if chosen.get("op") in {"rolling": ORDER_OPS, "scan": ["logsumexp"]}.get(name, ()):
            continue  # these are refused, as test_vjp.py checks
        with contextlib.suppress(MemoryError):
            for arg, gradient in zip(args, pullback(np.ones_like(result)), strict=False):
                if isinstance(arg, np.ndarray) and gradient is not None:
                    assert gradient.shape == arg.shape
            pulled_back += 1
    assert pulled_back >= ANSWERED

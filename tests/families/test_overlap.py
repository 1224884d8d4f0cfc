"""When `out` shares memory with the inputs or the index, a call acts as if it read them first."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from machine import THRESHOLDS, thresholds

import fastidx as fx

# Each is given `out`, two arrays and an index. All are square, and so is every result.
CALLS = {
    "set": lambda out, a, b, i: fx.scatter(out, i[0], a),
    "sum": lambda out, a, b, i: fx.scatter(out, i[0], a, "sum"),
    "weights": lambda out, a, b, i: fx.scatter(out, i[0], a, "sum", weights=b),
    "atomic": lambda out, a, b, i: fx.scatter(out, i[0], a, "max", method="atomic"),
    "tuple": lambda out, a, b, i: fx.scatter(out, (i, i.T), a, "sum"),
    "messages": lambda out, a, b, i: fx.scatter(out, i[0], fx.view(a, i[1]), "sum"),
    "scatter_along": lambda out, a, b, i: fx.scatter_along(out, i, a, "min"),
    "at": lambda out, a, b, i: fx.at(out)[::-1, i[0]].add(a),
    "write_through": lambda out, a, b, i: fx.view(out, i[0]).__setitem__(..., fx.view(a, i[1])),
    "gather": lambda out, a, b, i: fx.gather(a, i[0], out=out),
    "gather_along": lambda out, a, b, i: fx.gather_along(a, i, out=out),
    "reduce": lambda out, a, b, i: fx.sum(a, 0, weights=b, out=out[0]),
    "where": lambda out, a, b, i: fx.sum(a, 1, where=i[..., None].view(bool)[..., 0], out=out[0]),
    "bag": lambda out, a, b, i: fx.max(fx.view(a, i), 1, out=out),
    "vecdot": lambda out, a, b, i: fx.vecdot(a, b, out=out[0]),
    "groups": lambda out, a, b, i: fx.group_reduce(a, i[0], size=len(a), weights=b, out=out),
    "group_softmax": lambda out, a, b, i: fx.group_softmax(a, i[0], out=out),
    "segments": lambda out, a, b, i: fx.segment_reduce(a, range(len(a) + 1), weights=b, out=out),
    "segment_softmax": lambda out, a, b, i: fx.segment_softmax(a, [0, 1, len(a)], out=out),
    "rolling": lambda out, a, b, i: fx.rolling(a, (2, 2), "sum", align="trailing", out=out),
    "fold": lambda out, a, b, i: fx.fold(fx.windows(a, 2, axis=0), a.shape, axis=0, out=out),
    "matmul": lambda out, a, b, i: fx.matmul(fx.view(a, i[0]), b, out=fx.view(out, i[1]), op="sum"),
    "thin": lambda out, a, b, i: fx.matmul(a[:, :1], b[:1], out=fx.view(out, range(len(a)))),
    "gather_matmul": lambda out, a, b, i: fx.gather_matmul(a, b[None], i[0] * 0, out=out),
}


@pytest.mark.parametrize("name", CALLS)
@given(st.data())
def test_as_if_read_first(name, data):
    draw = Draw(data)
    n = draw.one([2, 3, 9, 40])
    places = [(draw.one([0, 0, 1, n, n * n - 1, n * n]), draw.one(range(4))) for _ in range(4)]
    memory = draw.rng.integers(0, n, 2 * n * n).astype(float)
    # The index has bits of its own, which are harmless as floats: subnormal, and lost in any sum.
    start = places[3][0]
    memory[start : start + n * n].view(np.int64)[:] = draw.rng.integers(0, n, n * n)

    def square(source, start, turn):
        a = source[start : start + n * n].reshape(n, n)
        return [a, a, a.T, a[::-1]][turn]

    def run(written, read):
        a, b, index = (square(read, *place) for place in places[1:])
        CALLS[name](square(written, *places[0]), a, b, index.view(np.int64))
        return written

    with thresholds(draw.one(THRESHOLDS)):
        expected = run(memory.copy(), memory.copy())
        np.testing.assert_allclose(run(memory, memory), expected, rtol=1e-14)

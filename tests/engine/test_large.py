"""Places and counts beyond 32 bits, in arrays whose untouched pages take no memory."""

from fractions import Fraction

import numpy as np
import pytest

import fastidx as fx

pytestmark = pytest.mark.native
N = 2**32 + 96
PLACES = np.array([5, 2**31 - 1, 2**31 + 1, 2**32 + 5, N - 1])
VALUES = np.uint8([1, 2, 3, 9, 4])


@pytest.fixture(scope="module")
def a():
    a = np.zeros(N, np.uint8)
    a[PLACES] = VALUES
    return a


@pytest.mark.parametrize("repeats", [1, 20_000])
@pytest.mark.parametrize(("op", "method"), [("set", None), ("max", None), ("max", "atomic")])
@pytest.mark.parametrize("width", [1, 2**5])
def test_scatter(op, method, repeats, width):
    out, index = np.zeros((N // width, width), np.uint8), np.tile(PLACES // width, repeats)
    fx.scatter(out, index, np.tile(VALUES, repeats)[:, None], op, method=method or "deterministic")
    assert (out.reshape(-1)[PLACES] == VALUES).all() and not out.reshape(-1)[PLACES - 2**10].any()


def test_gather(a):
    grid = a.reshape(2, -1)
    for found in [
        fx.gather(a, PLACES),
        fx.gather(a, PLACES - N),
        fx.gather(a, (PLACES + N).astype(np.uint64), bounds="wrap"),
        fx.gather(a[::-1], N - 1 - PLACES),
        fx.gather(grid, np.unravel_index(PLACES, grid.shape)),
        fx.gather_along(a[None], PLACES[None])[0],
        fx.gather(a, a.view(bool)),
        fx.max(fx.view(a, PLACES[:, None]), 1),
    ]:
        assert found.tolist() == VALUES.tolist()


def test_reductions(a):
    assert (fx.sum(a), fx.argmax(a), fx.count_nonzero(a)) == (19, 2**32 + 5, 5)
    assert fx.mean(a) == 19 / N
    assert fx.sum(a.reshape(-1, 2), 0).tolist() == [0, 19]
    assert fx.sum(np.broadcast_to(True, N)) == N


def test_segments_and_plans(a):
    offsets = [2**31 - 2, 2**31 + 2, 2**32, N]
    assert fx.segment_reduce(a, offsets).tolist() == [5, 0, 13]
    assert fx.segment_reduce(a, offsets, "argmax").tolist() == [2**31 + 1, 2**31 + 2, 2**32 + 5]
    plan = fx.plan(PLACES[::-1], N)
    assert plan.unique.tolist() == PLACES.tolist()
    assert fx.scatter(np.zeros(N, np.uint8), plan, VALUES[::-1], "sum")[2**32 + 5] == 9


def test_windows(a):
    assert fx.windows(a, 2**32 + 1, step=5)[1, -1] == 9
    assert fx.rolling(a[4:], 3, "max", step=2**31).tolist() == [1, 0, 9]
    bright = np.broadcast_to(np.uint8(255), (4300, 4300))
    assert (fx.rolling(bright, (4200, 4200), "sum") == 255 * 4200**2).all()


def test_counts_of_bytes(a):
    assert fx.quantile(a, [0.5, (N - 2.5) / (N - 1), 1], method="lower").tolist() == [0, 3, 9]
    assert fx.histogram(a, 2, (0, 10))[0].tolist() == [N - 1, 1]


def test_positions(a):
    zeros = np.broadcast_to(np.uint8(0), N)
    assert fx.group_reduce(a, zeros, "argmax", size=1).tolist() == [2**32 + 5]
    assert fx.argmax(a.reshape(-1, 2), 0).tolist() == [0, 2**31 + 2]
    assert fx.scatter(np.zeros(1, np.uint8), zeros[: 2**31 + 2], a[: 2**31 + 2]).tolist() == [3]


def test_several_ops(a):
    assert tuple(fx.reduce(a, ("mean", "argmax", "count"))) == (19 / N, 2**32 + 5, N)


@pytest.mark.parametrize(("op", "expected"), [("argmax", 2**32 + 5), ("mean", 19 / N)])
def test_batches(a, op, expected):
    batches = fx.Accumulator(op)
    batches.update(a[: 2**31 + 9])
    batches.update(a[2**31 + 9 :])
    assert batches.result() == expected


def test_an_exact_sum():
    assert fx.sum(np.broadcast_to(0.1, N), method="exact") == float(Fraction(0.1) * N)


def test_segments_with_stops(a):
    found = fx.segment_reduce(a, [2**31 - 9, 2**32, 2**32 + 1], "argmax", stops=[2**31 + 9, N, N])
    assert found.tolist() == [2**31 + 1, 2**32 + 5, 2**32 + 5]
    found = fx.segment_reduce(a, [2**32 + 5, N - 2], "median", stops=[2**32 + 7, N])
    assert found.tolist() == [4.5, 2]

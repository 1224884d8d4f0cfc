"""Gradients through a view are those of the gathered rows, added up by plain loops."""

import machine
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from machine import repeatable
from mirror import download, mapped, to_device
from numpy.testing import assert_allclose

import fastidx as fx

pytestmark = pytest.mark.own_arrays


def placed(a):
    return a if machine.device == "cpu" else mapped(to_device, a)


def gradients(x, source, target, op, g, size, weights=None):
    """With no `source`, of `x` as it is."""
    rows = x if source is None else fx.view(placed(x), placed(source), bounds="drop")
    named = {"size": size, "fill": 0, "bounds": "drop", "weights": weights}
    if source is not None:
        target, g, named["weights"] = map(placed, (target, g, weights))
    found = fx.vjp(fx.group_reduce, rows, target, op, **named)[1](g)
    return [download(d) for d in found if d is not None]


@pytest.mark.parametrize(
    "op", ["min", "max", "nanmax", "var", "nanstd", "mean", "nanmean", "nansum"]
)
@given(st.data())
def test_a_reduction_by_group(op, data):
    draw = Draw(data)
    rng, dtype, columns = draw.rng, draw.one(["f4", "f8"]), draw.one([(2,), (9,), (45,), (2, 20)])
    rows, size, entries = (draw.one(options) for options in ([1, 4, 30], [1, 3, 40], [0, 7, 150]))
    # Small integers tie often, and their moments are exact enough to tell a variance of 0.
    x = rng.integers(0, draw.one([2, 50]), (rows, *columns)).astype(dtype)
    if op in ("min", "max") or op.startswith("nan"):
        x[rng.random(x.shape) < 0.1] = np.nan
    if op.endswith(("min", "max")):
        x[rng.random(x.shape) < 0.1] = draw.one([np.inf, -np.inf])
    source, target = (rng.integers(-draw.chance(), n, entries) for n in (rows, size))
    g = (
        draw.layout(rng.integers(-3, 4, (size, *columns)).astype(dtype))
        if draw.chance()
        else np.broadcast_to(np.ones((), dtype), (size, *columns))
    )
    weights = None
    if op.endswith(("mean", "var", "std")) and draw.chance():
        weights = rng.choice([0, 0.5, 1, 2], (entries, *[1] * len(columns))).astype(dtype)
    ends = [
        fx.plan(i, n, bounds="drop") if draw.chance() else i
        for i, n in ((source, rows), (target, size))
    ]
    x, kept = draw.layout(x), source >= 0

    def joined():
        return np.concatenate([d.ravel() for d in gradients(x, *ends, op, g, size, weights)])

    found = (
        repeatable(joined, draw.one(["default", "tables"])) if machine.device == "cpu" else joined()
    )
    own = None if weights is None else weights[kept].astype(float)
    by_row, *by_weight = gradients(
        x[source[kept]].astype(float), None, target[kept], op, g.astype(float), size, own
    )
    expected = [np.zeros(x.shape), np.zeros(0 if weights is None else weights.shape)]
    for k, row in zip(source[kept], by_row, strict=True):
        expected[0][k] += row
    if by_weight:
        expected[1][kept] = by_weight[0]
    expected = np.concatenate([d.ravel() for d in expected])
    tolerance = (1e-4 if dtype == "f4" else 1e-9) * max(np.abs(expected).max(), 1)
    assert_allclose(found, expected, atol=tolerance, rtol=0)


def test_a_large_mean_costs_the_gradient_of_a_variance_no_accuracy():
    x, source, target = 1e9 + np.arange(8.0).reshape(4, 2), np.arange(4), np.array([0, 0, 1, 1])
    for weights in (None, np.ones((4, 1))):
        found = gradients(x, source, target, "var", np.ones((2, 2)), 2, weights)[0]
        assert_allclose(found, [[-1, -1], [1, 1]] * 2, rtol=1e-12)


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_the_gradient_of_many_rows_for_each_matrix(dtype):
    rng = np.random.default_rng(0)
    x, table, g = (
        rng.integers(-2, 3, shape).astype(dtype) for shape in [(900, 40), (4, 40, 50), (900, 50)]
    )
    index = rng.choice([0, 1, -1], 900)
    with machine.shared_thresholds(matrix_tile=5000):
        found = fx.vjp(fx.gather_matmul, placed(x), placed(table), placed(index))[1](placed(g))[1]
    expected = [x[index % 4 == k].T.astype(float) @ g[index % 4 == k] for k in range(4)]
    np.testing.assert_array_equal(download(found), expected)


@pytest.mark.cpu
def test_an_out_of_the_other_byte_order():
    out, rows = np.zeros((1, 2), ">f8"), fx.view(np.array([[1.0, -1], [1, -2]]), [0, 1])
    found = fx.vjp(fx.scatter, out, [0, 0], rows, "max")[1](np.ones((1, 2)))
    assert (found[0].tolist(), found[2].tolist()) == ([[0, 1]], [[0.5, 0], [0.5, 0]])

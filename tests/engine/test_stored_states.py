"""Reductions in parts, which hand their states on as Dask's chunks do, at the ends of the range."""

import numpy as np
import pytest
from machine import repeatable
from numpy.testing import assert_allclose
from test_extremes import (
    FLOAT_CASES,
    INTEGER_CASES,
    PRODUCT_CASES,
    SPREADS,
    assert_is_product,
    exact_spread,
)

from fastidx import _cpu
from fastidx._model.calls import OutMode, Reduce
from fastidx._model.ops import OPS, default_type, reduction_for


class Stored:
    """The states of an op along the first axis of arrays of this type."""

    def __init__(self, op, dtype):
        self.op = OPS[op]
        self.result_type = default_type(self.op, dtype)
        self.reduction = reduction_for("", self.op, dtype, self.result_type)

    def reduce(self, a, start=None):
        states = np.empty(a.shape[1:], f"V{_cpu.stored_state_size(self.reduction)}")
        work = Reduce(a.shape, (0,), self.op, self.reduction._replace(to_states=True))
        _cpu.reduce(work, states, a, None, None, None, start)
        return states

    def merge(self, states, later):
        _cpu.merge_states(states, later, self.reduction)
        return states

    def finish(self, states):
        out = np.empty(states.shape, self.result_type)
        _cpu.finish_states(out, states, self.reduction, OutMode.OVERWRITTEN)
        return out


def continued(stored, parts):
    states = None
    for part in parts:
        states = stored.reduce(part, states)
    return states


def merged_in_a_tree(stored, parts):
    if len(parts) == 1:
        return stored.reduce(parts[0])
    half = len(parts) // 2
    return stored.merge(*(merged_in_a_tree(stored, p) for p in (parts[:half], parts[half:])))


@pytest.fixture(params=[continued, merged_in_a_tree])
def in_parts(request):
    """Yields the op of `x` for several cuts into parts, some of them empty, and widths of row."""

    def results(x, op):
        stored = Stored(op, x.dtype)
        for count, width in ((2, 1), (3, 9), (len(x) + 1, 2)):
            parts = np.array_split(np.broadcast_to(x[:, None], (len(x), width)).copy(), count)
            yield repeatable(lambda parts=parts: stored.finish(request.param(stored, parts)))

    return results


@pytest.mark.parametrize("op", SPREADS)
def test_spreads(op, in_parts):
    gaps = [0, 1] if op.startswith("nan") else []
    for x in [*(np.insert(x, gaps, np.nan) for x in FLOAT_CASES), *INTEGER_CASES]:
        for got in in_parts(x, op):
            assert_allclose(got, exact_spread(x, op), rtol=1e-12, err_msg=f"{op} of {x}")


def test_an_outlier(in_parts):
    for at in (0, 150, -1):
        x = np.full(300, 0.1)
        x[at] = 1e9 / 3
        for got in in_parts(x, "var"):
            assert_allclose(got, exact_spread(x, "var"), rtol=1e-12)


def test_products(in_parts):
    for x in map(np.array, PRODUCT_CASES):
        for got in in_parts(x, "prod"):
            assert_is_product(got, x)
    for got in in_parts(2.0 ** np.array([1000, 1000, -1000, -999]), "prod"):
        assert (got == 2).all()

"""The least or greatest of some integers is chosen first, and then cast to the result's type."""

from itertools import product

import numpy as np
import pytest
import reference
from inputs import INTEGERS

import fastidx as fx

PAIRS = [(a, b) for a, b in product(INTEGERS, repeat=2) if not np.can_cast(a, b)]
PAIRS = [pair for pair in PAIRS if {t.itemsize for t in pair} in ({8}, {1, 8}, {1}, {2, 4})]
each_pair = pytest.mark.parametrize(("source", "target"), PAIRS, ids=str)
each_op = pytest.mark.parametrize("op", ["min", "max"])


def ends(dtype):
    info = np.iinfo(dtype)
    return sorted({info.min, info.min + 1, max(info.min, -1), 3, info.max - 1, info.max})


def cast(numbers, dtype):
    return [reference.as_type(n, dtype) for n in numbers]


def test_a_huge_value_does_not_become_the_least():
    values = np.array([3, 2**63 - 1])
    assert fx.scatter(np.int32([7]), [0, 0], values, "min").tolist() == [3]
    assert fx.scatter_along(np.int32([7]), [0, 0], values, "min").tolist() == [3]
    assert fx.at(np.int32([7]))[[0, 0]].min(values).tolist() == [3]


@each_pair
@each_op
def test_scatter(op, source, target):
    rows = list(product(ends(target), ends(source), ends(source)))
    old, values = [row[0] for row in rows], np.array([row[1:] for row in rows], source)
    index, pick = np.arange(len(rows)).repeat(2).reshape(-1, 2), {"min": min, "max": max}[op]
    for keywords in ({}, {"method": "atomic"}, {"include_self": False}):
        winners = np.array([pick(row["include_self" in keywords :]) for row in rows], object)
        fits = winners == np.array(cast(winners, target), object)
        out = np.array(old, target)
        if not fits.all():
            with pytest.raises(OverflowError, match="cannot hold"):
                fx.scatter(out, index, values, op, **keywords)
            assert out.tolist() == old
        fx.scatter(out, index[fits], values[fits], op, **keywords)
        assert out[fits].tolist() == winners[fits].tolist(), keywords


@each_pair
@each_op
def test_every_other_grouping(op, source, target):
    rows, pick = list(product(ends(source), repeat=2)), {"min": min, "max": max}[op]
    values, labels = np.array(rows, source), np.arange(len(rows)).repeat(2)
    line, reduce = values.ravel(), getattr(fx, op)
    for found in [
        reduce(values, 1, dtype=target),
        fx.group_reduce(line, labels, op, dtype=target),
        fx.group_reduce(line, labels, op, dtype=target, method="atomic"),
        fx.segment_reduce(line, np.arange(len(rows) + 1) * 2, op, dtype=target),
        fx.rolling(line, 2, op, step=2, dtype=target),
    ]:
        assert found.tolist() == cast(map(pick, rows), target)
    covering = [pick(rows[k][1], rows[k + 1][0]) for k in range(len(rows) - 1)]
    assert fx.fold(values, len(rows) + 1, op, dtype=target)[1:-1].tolist() == cast(covering, target)
    for initial in ends(target)[::2]:
        found = reduce(values, 1, dtype=target, initial=initial)
        assert found.tolist() == cast([pick(initial, *row) for row in rows], target)

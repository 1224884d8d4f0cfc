import pickle
from pathlib import Path

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import Draw
from machine import THRESHOLDS, repeatable
from numpy.testing import assert_array_equal

import fastidx as fx


@settings(max_examples=settings().max_examples * 5)
@given(st.data())
def test_a_plan_is_a_stable_sort(data):
    draw = Draw(data)
    size = draw.one([0, 1, 5, 300, 10**5, 10**12, 2**61])
    bounds = draw.bounds([size])
    index = draw.index(draw.shape((0, 2), 5000), size, bounds, labels=True)
    labels = [reference.resolve(value, size, bounds) for value in index.flat]
    order = sorted(
        (k for k, label in enumerate(labels) if label is not None), key=labels.__getitem__
    )
    unique = sorted(set(labels) - {None})
    places = {None: -1} | {label: k for k, label in enumerate(unique)}

    def parts():
        plan = fx.plan(index, size, bounds=bounds)
        assert plan.inverse.shape == plan.shape == index.shape
        return np.concatenate([plan.unique, plan.order, plan.offsets, plan.inverse.ravel()])

    offsets = np.searchsorted(np.array([labels[k] for k in order], int), unique).tolist()
    expected = [*unique, *order, *offsets, len(order), *map(places.get, labels)]
    assert repeatable(parts, draw.one(THRESHOLDS)).tolist() == expected


def test_the_largest_size():
    plan = fx.plan([2**63 - 2, -5, 3] * 2000, 2**63 - 1, bounds="drop")
    assert (plan.unique.tolist(), plan.offsets.tolist()) == ([3, 2**63 - 2], [0, 2000, 4000])
    with pytest.raises(ValueError, match="64 bits"):
        fx.plan(([0], [0]), (2**40, 2**40))


def test_a_plan_cannot_be_changed():
    index = np.array([1, 0])
    plan = fx.plan(index, 2)
    index[:] = 99
    assert fx.scatter(np.zeros(2), plan, [5, 6]).tolist() == [6, 5]
    for array in (plan.unique, plan.order, plan.offsets, plan.inverse):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_a_plan_of_another_size_is_refused():
    with pytest.raises(ValueError, match="plan has size 2, but this call needs 3"):
        fx.scatter(np.zeros(3), fx.plan([0], 2), 1)
    with pytest.raises(IndexError, match="plan: index.0. is 2, but size is 2"):  # noqa: RUF043
        fx.plan([2], 2)


def test_a_stored_plan_of_format_1_loads():
    stored = pickle.loads((Path(__file__).parents[1] / "data" / "plan-1.pickle").read_bytes())
    for plan in (stored, pickle.loads(pickle.dumps(stored))):
        assert (plan.size, plan.bounds, plan.shape) == (6, "drop", (2, 3))
        assert_array_equal(plan.inverse, [[2, 0, -1], [0, 1, 2]])
        assert fx.group_reduce(np.arange(6).reshape(2, 3), plan).tolist() == [0, 4, 4, 0, 5, 0]


@pytest.mark.parametrize(
    "order",
    [[3, 1, 1, 0, 2], [3, 4, 1, 0, 2], [3, 1, 4, 0, 0], [3, 1, 4, 0], [3, 1, 4, 0, -3]],
    ids=["twice", "unstable", "twice at the end", "short", "negative"],
)
def test_a_pickle_whose_order_is_no_stable_sort_is_refused(order):
    state = fx.plan([3, 1, 3, 0, 1], 5).__getstate__()
    assert state["order"].tolist() == [3, 1, 4, 0, 2]
    with pytest.raises(ValueError, match="damaged"):
        fx.Plan.__new__(fx.Plan).__setstate__(state | {"order": np.array(order)})


@pytest.mark.parametrize(
    "damage",
    [
        {"order": [0, 2]},
        {"unique": [0, 5]},
        {"unique": [1, 1]},
        {"offsets": [0, 3, 2]},
        {"offsets": [0.0, 1.0, 2.0]},
        {"shape": (3,)},
        {"size": (1,)},
        {"bounds": "ignore"},
        {"format": 3},
    ],
)
def test_a_damaged_or_newer_pickle_is_refused(damage):
    state = fx.plan([1, 0], 2).__getstate__() | damage
    with pytest.raises(ValueError, match=r"damaged|upgrade"):
        fx.Plan.__new__(fx.Plan).__setstate__(state)


@pytest.mark.parametrize("low", [0, 2**40, 2**62 - 50])
@pytest.mark.parametrize("span", [1, 50])
def test_labels_in_a_small_stretch_of_a_huge_range(low, span):
    labels = np.random.default_rng(0).integers(low, low + span, 300)
    labels[::7] = -1
    order = repeatable(lambda: fx.plan(labels, 2**62, bounds="drop").order, "tables")
    assert_array_equal(order, np.argsort(labels, stable=True)[43:])
    assert_array_equal(fx.plan(labels, 2**62, bounds="drop").unique, np.unique(labels)[1:])


def test_a_plan_is_an_index_of_gather_and_view():
    table, labels = np.arange(12.0).reshape(2, 2, 3), (np.array([1, 0, 1]), np.array([2, -1, 0]))
    plan, expected = fx.plan(labels, (2, 3), bounds="drop"), [[5, 0, 3], [11, 0, 9]]
    assert_array_equal(fx.gather(table, plan, 1), expected)
    assert_array_equal(fx.view(table, plan, 1).copy(0), expected)
    assert_array_equal(fx.mean(fx.view(table, plan, 1), 1), [4, 10])
    for call in (fx.gather, fx.view):
        with pytest.raises(ValueError, match="the plan has size"):
            call(table, plan)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "call",
    [
        fx.factorize,
        lambda plan: fx.factorize((plan, plan)),
        lambda plan: fx.factorize([0, 1], categories=plan),
        fx.bins,
        fx.plan,
        fx.sum,
        lambda plan: fx.gather_along([1, 2], plan),
        lambda plan: fx.group_reduce([1, 2], (plan, [0, 1]), size=(2, 2)),
        lambda plan: fx.view(plan, [0]),
    ],
)
def test_a_plan_is_refused_by_name_where_an_array_is_needed(call):
    with pytest.raises(TypeError, match="a Plan is no array"):
        call(fx.plan([0, 1]))

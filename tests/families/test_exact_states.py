"""Exact sums that are made in parts: by an Accumulator, and from a file."""

import pickle
import weakref
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from exact_arithmetic import MAX, PATTERNS, TINY, Case, assert_same, group_lengths, hard_values
from files import File
from hypothesis import given
from hypothesis import strategies as st
from inputs import Draw
from machine import THRESHOLDS, bits, extra_megabytes, thresholds
from mirror import download, placed

import fastidx as fx
from fastidx._engine import streaming

pytestmark = pytest.mark.own_arrays


@pytest.mark.parametrize("pattern", PATTERNS)
@given(data=st.data())
def test_any_batches_in_any_order(pattern, data):
    draw = Draw(data)
    case = Case(draw, pattern, group_lengths(draw))
    case.shuffle(draw.rng)
    spacing, n = draw.one([1, 1, 300]), len(case.labels)
    size = None if case.size == 1 else case.size * spacing
    parts = [fx.Accumulator(case.op, size, dtype=case.dtype, method="exact") for _ in range(2)]
    with thresholds(draw.one(THRESHOLDS)):
        for start, end in pairwise([0, *np.sort(draw.rng.integers(0, n + 1, 4)), n]):
            k, rows = draw.one([0, 1]), slice(start, end)
            weights = None if case.weights is None else placed(case.weights[rows])
            index = size and placed(case.labels[rows] * spacing)
            parts[k].update(placed(case.values[rows]), index, weights=weights)
            if draw.chance(4):
                parts[k] = pickle.loads(pickle.dumps(parts[k]))
        parts[0].merge(parts[1])
        got = download(parts[0].result())
    assert_same(got[::spacing] if size else got[None], case.expected())


def test_long_integers():
    acc = fx.Accumulator(("mean", "sum"), method="exact")
    for batch in ([2**62 + 1], [-(2**62), 3, 0]):
        acc.update(placed(np.array(batch)))
    assert [download(x) for x in acc.result()] == [1, 4]


def test_states_grow_only_for_hard_data():
    acc, labels = fx.Accumulator("mean", 100, method="exact"), placed(np.arange(2000) % 100)
    for seed in range(3):
        acc.update(placed(np.random.default_rng(seed).normal(size=2000)), labels)
    assert len(acc.__getstate__()["states"][0]) == 100 * 40
    before = download(acc.result())
    with pytest.raises(IndexError):
        acc.update(placed(np.array([MAX, MAX, 1])), placed(np.array([0, 0, 100])))
    acc.update(placed(np.array([MAX, MAX, 1e-300, -MAX])), placed(np.zeros(4, int)))
    assert len(acc.__getstate__()["states"][0]) == 100 * 368
    assert bits(download(acc.result())[1:]) == bits(before[1:])


def samples():
    """One for each kind of state, with the batch that it has had. The order is that of the file."""
    ops = ("sum", "mean", "nansum", "nanmean")
    easy, hard = np.array([1.0, 2.0**-53, 7, 0.1]), np.array([1e300, 1.0, 2.0**-53, TINY])
    batches = [{"values": x * k} for x in (easy, hard) for k in (1, 1 - 2j)]
    batches += [{"values": x, "weights": easy} for x in (easy, hard)]
    return [(ops, batch) for batch in (*batches, {"values": np.array([2**62 + 1, 5, -9, 1])})]


@pytest.mark.cpu
def test_a_pickle_of_format_2_goes_on():
    stored = pickle.loads(
        (Path(__file__).parents[1] / "data" / "accumulators-2.pickle").read_bytes()
    )
    for acc, (ops, batch) in zip(stored, samples(), strict=True):
        later = batch | {"values": batch["values"] * [-1, 0, 0, 3]}
        acc.update(**later)
        both = {name: np.concatenate([batch[name], later[name]]) for name in batch}
        wanted = fx.reduce(both.pop("values"), ops, method="exact", **both)
        assert list(map(bits, acc.result())) == list(map(bits, wanted))


@pytest.mark.cpu
@given(data=st.data())
def test_a_file_in_any_slabs(data):
    draw = Draw(data)
    a = hard_values(draw.rng, 600, np.dtype(draw.one(["f4", "f8"])), draw.one(PATTERNS))
    a, labels = a.reshape(-1, draw.one([1, 3])), draw.rng.integers(0, 2, 600)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "SLAB_BYTES", draw.one([64, 512]))
        for call in (
            lambda x: fx.reduce(x, ("sum", "nanmean"), method="exact"),
            lambda x: fx.group_reduce(x, labels[: len(a)], "mean", size=3, method="exact"),
        ):
            assert bits(call(File(a))) == bits(call(a))


@pytest.mark.cpu
def test_the_second_pass_over_a_file_does_not_keep_the_states_of_the_first(monkeypatch):
    made, alive, empty_states = [], [], streaming.empty_states

    def watched(*arguments):
        alive.append(sum(ref() is not None for ref in made))
        states = empty_states(*arguments)
        made.append(weakref.ref(states))
        return states

    monkeypatch.setattr(streaming, "empty_states", watched)
    assert fx.sum(File(np.array([MAX, MAX, 1, -MAX, -MAX])), method="exact") == 1
    assert alive == [0, 0]


@pytest.mark.cpu
@pytest.mark.native
@pytest.mark.parametrize(
    ("call", "limit"),
    [
        ("fx.group_reduce(values, labels, size=2**21, method='exact')", 160),
        ("fx.scatter(out, labels, values, 'sum', method='exact')", 180),
        ("fx.sum(values.reshape(4, -1), 0, method='exact')", 4),
    ],
)
def test_millions_of_slots_get_no_fixed_point_each(call, limit):
    """That would take 704 MB. The values of each slot overflow on the way."""
    setup = """
        values, out = np.repeat([1e308, 1e308, -1e308, -1e308], 2**21), np.ones(2**21)
        labels = np.arange(2**23) * 7919 % 2**21
    """
    assert extra_megabytes(setup, call) < limit

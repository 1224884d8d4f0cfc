"""A call is checked once, and the cache gives what a fresh check would."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastidx as fx
from fastidx._engine.executor import Executor
from fastidx._engine.primitive import PRIMITIVES, Primitive


def ones(*shape, dtype=float):
    return np.ones(shape, dtype)


def zeros(*shape):
    return np.zeros(shape, int)


# Each takes three lengths, and is valid if all are equal and at least 4. Some must agree.
CALLS = {
    "gather": lambda n, m, k: fx.gather(ones(n, m), zeros(k), 1, bounds="drop", fill=-1),
    "gather by a mask": lambda n, m, k: fx.gather(ones(n, 2), np.arange(m) < k - 1),
    "gather flat": lambda n, m, k: fx.gather(ones(n, m), zeros(k), None, out=ones(n)),
    "gather_along": lambda n, m, k: fx.gather_along(ones(n, k), zeros(m, 2)),
    "scatter": lambda n, m, k: fx.scatter(ones(n), zeros(m), ones(k), "mean", include_self=False),
    "scatter by a plan": lambda n, m, k: fx.scatter(ones(n), fx.plan(zeros(k), m), 1.0, "sum"),
    "at": lambda n, m, k: fx.at(ones(n, m))[1:k, zeros(m)].add(ones(m)),
    "at backwards": lambda n, m, k: fx.at(ones(n, 2))[m:-k:-2, [0]].get(),
    "sum": lambda n, m, k: fx.sum(ones(n, m), 0, weights=ones(1, k), keepdims=True, dtype="f4"),
    "max": lambda n, m, k: fx.max(ones(n, m), 1, out=ones(k)),
    "sum of a view": lambda n, m, k: fx.sum(fx.view(ones(n, 2), zeros(m, k), bounds="drop"), 1),
    "vecdot": lambda n, m, k: fx.vecdot(ones(n, m), ones(k)),
    "groups": lambda n, m, k: fx.group_reduce(ones(n, 2), zeros(m), "var", size=k, ddof=1),
    "two labels": lambda n, m, k: fx.group_reduce(1, (zeros(n), zeros(m)), size=(k, n)),
    "softmax": lambda n, m, k: fx.group_softmax(ones(n), zeros(m), size=k * 2),
    "segments": lambda n, m, k: fx.segment_reduce(ones(n, m), np.arange(k), "argmax", axis=1),
    "rolling": lambda n, m, k: fx.rolling(ones(n), m, step=2, pad=(k, 0), min_count=k),
    "rolling in 2-D": lambda n, m, k: fx.rolling(ones(n, m), (k, 2), "max", align="center"),
    "median": lambda n, m, k: fx.median(ones(n, m), 0, out=ones(k)),
    "group quantiles": lambda n, m, k: fx.group_reduce(
        ones(n), zeros(m), "quantile", q=(0.1, 1), size=k
    ),
    "rolling median": lambda n, m, k: fx.rolling(ones(n), m, "median", pad=(k, 0)),
    "scan": lambda n, m, k: fx.scan(ones(n, 2), by=zeros(m), out=ones(k, 2)),
    "stops": lambda n, m, k: fx.segment_reduce(ones(n), zeros(m), stops=zeros(k) + 1),
    "by time": lambda n, m, k: fx.rolling(ones(n), 2, by=zeros(m), on=ones(k), align="trailing"),
    "windows": lambda n, m, k: fx.windows(ones(n, m), (k, 2), dilation=(1, 2)),
    "fold": lambda n, m, k: fx.fold(ones(n, 2), m + 1, pad=k - m),
    "matmul": lambda n, m, k: fx.matmul(ones(n, m), ones(k, 2)),
    "gather_matmul": lambda n, m, k: fx.gather_matmul(ones(n, m), ones(2, k, 2), zeros(n)),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def all_primitives():
    return [own for primitive in PRIMITIVES.values() for own in primitive.variants.values()]


def outcome(call, lengths):
    try:
        result = call(*lengths)
    except (ValueError, IndexError) as error:
        return repr(error)
    return result.shape, result.dtype, result.tobytes()


@each_call
@given(st.integers(0, 2**32))
def test_the_cache_agrees_with_a_fresh_check(call, seed):
    rng = np.random.default_rng(seed)
    trials = [np.where(rng.random(3) < 0.6, n, rng.integers(0, 9, 3)) for n in range(12)]
    trials = [trial.tolist() for trial in rng.permutation(trials)]
    cached = [outcome(call, lengths) for lengths in trials]
    with pytest.MonkeyPatch.context() as patch:
        # Without a template, the executor checks each call for its own lengths.
        patch.setattr(Primitive, "template", lambda *_: None)
        for primitive in all_primitives():
            patch.setattr(primitive, "executor", Executor(primitive))
        assert [outcome(call, lengths) for lengths in trials] == cached


@pytest.fixture
def checked(monkeypatch):
    """The Calls that are checked from now on, starting from empty caches."""
    calls, check = [], Primitive.check

    def recording(*arguments):
        calls.append(check(*arguments))
        return calls[-1]

    monkeypatch.setattr(Primitive, "check", recording)
    for primitive in all_primitives():
        monkeypatch.setattr(primitive, "executor", Executor(primitive))
    return calls


@each_call
def test_a_repeated_call_is_not_checked_again(call, checked):
    call(5, 5, 5)
    assert checked
    checked.clear()
    call(5, 5, 5)
    assert not checked


@each_call
def test_a_call_whose_lengths_change_is_not_checked_again(call, checked):
    for n in range(4, 8):
        call(n, n, n)
    checked.clear()
    for n in range(8, 40):
        call(n, n, n)
    assert not checked


@each_call
def test_a_checked_call_is_frozen_and_holds_no_array(call, checked):
    def leaves(value):
        return [x for item in value for x in leaves(item)] if isinstance(value, tuple) else [value]

    call(5, 5, 5)
    for value in checked:
        hash(value)
        assert not any(isinstance(leaf, np.ndarray | list | dict) for leaf in leaves(value))


def test_arguments_that_compare_equal_are_told_apart():
    a, dropped = np.ones((2, 2)), np.array([-1])
    for _ in range(2):
        assert fx.sum(a, 1).shape == (2,)
        for axis in (True, 1.0):
            with pytest.raises(TypeError, match="axis must be an integer"):
                fx.sum(a, axis)
        for fill in (0.0, -0.0, np.float32(0), np.float32(-0.0)):
            found = fx.gather(a[0], dropped, bounds="drop", fill=fill)
            assert np.signbit(found[0]) == np.signbit(fill)
        for dtype in ("<i4", ">i4", "M8[s]", "M8[ms]", "U2", "S8", "i4,i4", "f4,i4", "V8"):
            assert fx.gather(np.zeros(1, dtype), dropped).dtype == dtype
        assert fx.sum(a.astype("f4"), weights=2.0).dtype == np.float32
        assert fx.sum(a.astype("f4"), weights=np.array(2.0)).dtype == np.float64


def test_an_argument_that_has_changed_since_is_read_again():
    a, axes, fill = np.ones((2, 3)), [0], np.array(1.0)
    for axis, length in enumerate([3, 2]):
        axes[0], fill[...] = axis, axis
        assert fx.sum(a, axes).shape == (length,)
        assert fx.gather(a[0], np.array([-1]), bounds="drop", fill=fill)[0] == axis


def test_more_kinds_of_call_than_the_cache_keeps():
    a, dropped = np.ones(1), np.array([-1])
    for fill in [*range(4000)] * 2:
        assert fx.gather(a, dropped, bounds="drop", fill=fill)[0] == fill


def test_lengths_that_recur_and_take_each_others_places():
    rng = np.random.default_rng(0)
    for rows, columns in np.repeat(rng.integers(2, 7, (150, 2)), rng.integers(1, 5, 150), 0):
        a = rng.integers(0, 99, (rows, columns))
        assert fx.sum(a, axis=0).tolist() == a.sum(0).tolist()
        assert (
            fx.gather(a, np.arange(columns) % rows).tolist()
            == a[np.arange(columns) % rows].tolist()
        )

"""An integer wraps only in a type that the caller chose, and no stored value is cut to fit."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import LAYOUTS, laid_out
from machine import THRESHOLDS, repeatable
from numpy.testing import assert_array_equal as equal

import fastidx as fx

BIG = 2**62


def accumulated(x, op, **keywords):
    first, second = (fx.Accumulator(op, **keywords) for _ in range(2))
    first.update(x[:1]), first.update(x[1:-1]), second.update(x[-1:])
    first.merge(pickle.loads(pickle.dumps(second)))
    return first.result()


def labels(x):
    return np.zeros(len(x), int)


# Each has one total of all the values. Those of PARTS also have one of each prefix.
TOTALS = {
    "axes": lambda x, op, **k: fx.reduce(x, op, **k),
    "columns": lambda x, op, **k: fx.reduce(np.repeat(x[:, None], 9, 1), op, 0, **k)[8],
    "where": lambda x, op, **k: fx.reduce(np.repeat(x, 2), op, where=[True, False] * len(x), **k),
    "a view": lambda x, op, **k: fx.reduce(fx.view(x, np.arange(len(x))[::-1]), op, **k),
    "groups": lambda x, op, **k: fx.group_reduce(x, labels(x), op, **k)[0],
    "a plan": lambda x, op, **k: fx.group_reduce(x, fx.plan(labels(x)), op, **k)[0],
    "segments": lambda x, op, **k: fx.segment_reduce(x, [0, len(x)], op, **k)[0],
    "stops": lambda x, op, **k: fx.segment_reduce(x, [0], op, stops=[len(x)], **k)[0],
    "rolling": lambda x, op, **k: fx.rolling(x, len(x), op, **k)[0],
}
PARTS = {
    "scan": lambda x, op, **k: fx.scan(x, op, **k)[-1],
    "scan by": lambda x, op, **k: fx.scan(x, op, by=labels(x), **k)[-1],
    "rolling by": lambda x, op, **k: fx.rolling(x, 9, op, by=labels(x), align="trailing", **k)[-1],
}
EVERY = TOTALS | PARTS


def integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [n for k in (0, 1, 31, 32, 62, 63) for n in (2**k, 2**k - 1, -(2**k))]
    return st.integers(low, high) | st.sampled_from([n for n in edges if low <= n <= high])


@pytest.mark.parametrize("grouping", EVERY)
@given(st.data(), st.sampled_from(["i8", "u8", "i4", "u2"]), st.sampled_from(["sum", "nanprod"]))
def test_a_total_is_exact_or_refused(grouping, data, dtype, op):
    values = data.draw(st.lists(integers(dtype), min_size=2, max_size=6))
    x, call, total = np.array(values, dtype), EVERY[grouping], sum if op == "sum" else math.prod
    limits = np.iinfo(dtype[0] + "8")
    counts = range(1, len(x) + 1) if grouping in PARTS else [len(x)]
    if all(limits.min <= total(values[:n]) <= limits.max for n in counts):
        assert int(call(x, op)) == total(values)
    else:
        with pytest.raises(OverflowError, match=rf"^\w+: the .*{limits.dtype}.*dtype="):
            call(x, op)
    assert int(call(x, op, dtype=limits.dtype)) % 2**64 == total(values) % 2**64


@given(st.data(), st.sampled_from(LAYOUTS), st.sampled_from(list(THRESHOLDS)))
def test_one_large_value_is_noticed_wherever_it_lies(data, layout, tuning):
    shape = data.draw(st.sampled_from([(5000, 1), (700, 3), (300, 5), (90, 40), (3, 2500)]))
    rng, dtype = np.random.default_rng(shape[0]), data.draw(st.sampled_from(["i8", "u8"]))
    x = rng.integers(1, 9, shape).astype(dtype)
    row, column = (data.draw(st.integers(0, n - 1)) for n in shape)
    by = np.arange(shape[0]) // 2 % 7 if shape[0] > 3 else np.zeros(3, int)
    calls = [lambda x: fx.sum(x, 0), lambda x: fx.group_reduce(x, by), lambda x: fx.sum(x)]
    x[row, column] = 2**40
    for call, wanted in zip(calls, (x.sum(0), None, x.sum()), strict=True):
        got = repeatable(lambda call=call: call(laid_out(rng, x, layout)), tuning)
        equal(got if wanted is not None else got.sum(0), x.sum(0) if wanted is None else wanted)
    x[row, column] = np.iinfo(dtype).max
    for call in calls:
        with pytest.raises(OverflowError):
            repeatable(lambda call=call: call(laid_out(rng, x, layout)), tuning)


@pytest.mark.parametrize("grouping", EVERY)
def test_durations(grouping):
    call, x = EVERY[grouping], np.array([BIG, BIG - 1, 1], "m8[ns]")
    assert call(x[:2], "sum") == np.timedelta64(2**63 - 1, "ns")
    for values in (x, -x):  # the second would be NaT
        for op in ("sum", "nansum"):
            with pytest.raises(OverflowError, match="a coarser unit"):
                call(values, op)
    gap = np.array(["NaT"], "m8[ns]")
    assert np.isnat(call(np.concatenate([gap, x]), "sum"))
    assert call(np.concatenate([x[:2], gap]), "nansum") == x[:2].sum()
    with pytest.raises(OverflowError):
        call(np.concatenate([x, gap]), "nansum")


@pytest.mark.large
def test_a_million_trips_of_three_hours():
    trips = np.full(10**6, np.timedelta64(3, "h"), "m8[ns]")
    with pytest.raises(OverflowError, match="sum: the sum does not fit in timedelta64"):
        fx.sum(trips)
    assert fx.sum(trips.astype("m8[s]")) == np.timedelta64(3 * 10**6, "h")


def test_other_ways_to_a_total():
    x, by = np.array([BIG, BIG]), np.zeros(2, np.uint8)
    calls = [
        lambda: fx.sum(x[:1], initial=BIG),
        lambda: fx.sum(np.int8([1]), initial=2**63 - 1),
        lambda: fx.prod(np.int8([2]), initial=BIG),
        lambda: fx.sum(x[:1], weights=2),
        lambda: fx.sum(np.int32([2**31 - 1] * 3), weights=np.int32([2**31 - 1] * 3)),
        lambda: fx.sum([BIG, 2**32, -BIG], weights=[BIG, 2**32, BIG]),  # which doubles take for 0
        lambda: fx.group_reduce(BIG, np.zeros(4096, np.uint8)),
        lambda: fx.group_reduce(np.broadcast_to(BIG, 4096), np.zeros(4096, np.uint8)),
        lambda: fx.group_reduce(x, by, method="atomic"),
        lambda: fx.group_reduce(x, by, method="exact"),
        lambda: fx.histogram([0, 0], 1, weights=x),
        lambda: fx.fold(np.full((2, 2), BIG), 3),
        lambda: fx.rolling(x[:1], 2, "sum", align="center", border="edge"),
        lambda: fx.rolling(np.full((2, 2), BIG // 2), (2, 2), "sum"),
        lambda: fx.vecdot(x, [1, 1]),
        lambda: fx.matmul(x[None], np.ones((2, 1), int)),
        lambda: fx.gather_matmul(x[None], np.ones((1, 2, 1), int), [0]),
    ]
    for call in calls:
        with pytest.raises(OverflowError, match="does not fit in int64"):
            call()
    with pytest.raises(OverflowError, match=r"the sum at \[1\]"):
        fx.group_reduce([1, BIG, BIG], [0, 1, 1])


def test_a_chosen_type_wraps():
    x = np.array([BIG, BIG])
    assert fx.sum(x, out=np.zeros((), int)) == -(2**63)
    equal(fx.scatter(np.uint8([200]), [0], np.uint8([100]), "sum"), [44])
    equal(fx.matmul(np.uint8([[200]]), np.uint8([[2]]), out=np.zeros((1, 1), np.uint8)), [[144]])


@pytest.mark.parametrize(("dtype", "wide"), [("u1", "u8"), ("i1", "i8"), ("?", "i8")])
def test_products_widen_as_sums_do(dtype, wide):
    x = np.full(300, 100, dtype)
    total = 300 * int(x[0]) ** 2
    for got in (
        fx.vecdot(x, x),
        fx.matmul(x[None], x[:, None]),
        fx.matmul(x[None], x[:, None], out=np.zeros((1, 1), wide)),
        fx.gather_matmul(x[None], x[None, :, None], [0]),
    ):
        assert (got.dtype, got.item()) == (wide, total)


@pytest.mark.cpu
def test_several_ops():
    with pytest.raises(OverflowError):
        fx.reduce([BIG, BIG], ("max", "sum"))
    assert fx.reduce([BIG, -BIG, 3], ("max", "sum")) == (BIG, 3)
    x, by = np.ones(300, np.uint8), np.zeros(300, int)
    count, mean, last = fx.group_reduce(x, by, ("count", "mean", "argmin"), dtype=np.uint8)
    assert (count.tolist(), count.dtype, mean.dtype, last.dtype) == ([300], "i8", "u1", "i8")


@pytest.mark.cpu
@pytest.mark.parametrize("op", ["sum", "prod"])
def test_an_accumulator_refuses_the_batch_or_the_merge_that_overflows(op):
    x = np.array([BIG, BIG, 1] if op == "sum" else [2**32, 2**31, 1])
    for values in (x, x[::-1]):
        with pytest.raises(OverflowError, match="Accumulator: the"):
            accumulated(values, op)
    assert accumulated(x - 1, op) == getattr(np, op)(x - 1)
    for size in (1, 100):  # the second takes a batch in by its few groups
        acc = fx.Accumulator(op, size=size)
        acc.update(x[:1], [0])
        with pytest.raises(OverflowError):
            acc.update(x[1:2], [0])
        assert acc.result()[0] == x[0]


@pytest.mark.cpu
def test_an_accumulator_of_narrow_integers_overflows_in_the_end():
    acc = fx.Accumulator("sum")
    acc.update(np.int32([2**31 - 1]))
    for _ in range(32):
        acc.merge(acc)
    acc.update(np.int32([2**31 - 1] * 2))
    with pytest.raises(OverflowError):
        acc.update(np.int32([2]))
    assert acc.result() == 2**63 - 2


@pytest.mark.cpu
def test_a_file(tmp_path, monkeypatch):
    import h5py

    monkeypatch.setattr("fastidx._engine.streaming.SLAB_BYTES", 16)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = [BIG, 0, 0, 0, BIG - 1]
        assert fx.sum(file["x"]) == 2**63 - 1
        for call in (lambda x: fx.sum(x, initial=1), lambda x: fx.sum(x, weights=2)):
            with pytest.raises(OverflowError):
                call(file["x"])
        with pytest.raises(OverflowError, match="cannot hold"):
            fx.max(file["x"], out=np.zeros((), np.int8))


BEYOND = [
    ("u1", np.array([256])),
    ("i1", np.uint8([128])),
    ("i8", np.uint64([2**63])),
    ("f4", np.array([1e39])),
    ("f2", np.array([65520])),
    ("f2", np.float32([65520])),
]


@pytest.mark.parametrize(("dtype", "values"), BEYOND)
def test_a_number_that_out_cannot_hold(dtype, values):
    out = np.ones(1, dtype)
    calls = [
        lambda: fx.scatter(out, [0], values),
        lambda: fx.scatter(out, [0], values, "max"),
        lambda: fx.scatter(out, [0], values, "nanmin", include_self=False),
        lambda: fx.scatter(out, [0], fx.view(values, [0]), "max", method="atomic"),
        lambda: fx.scatter_along(out, [0], values),
        lambda: fx.at(out)[:].set(values),
        lambda: fx.max(values, keepdims=True, out=out),
        lambda: fx.group_reduce(values, [0], "min", out=out),
        lambda: fx.segment_reduce(values, [0, 1], "max", out=out),
        lambda: fx.rolling(values, 1, "max", out=out),
        lambda: fx.scan(values, "min", out=out),
        lambda: fx.fold(values[None], 1, "set", out=out),
        lambda: fx.fold(values[None], 1, "max", out=out),
    ]
    for call in calls:
        with pytest.raises(OverflowError, match=f"out has type {out.dtype}, which cannot hold"):
            call()
        equal(out, 1)


def test_a_number_that_is_not_stored_does_no_harm():
    equal(fx.scatter(np.uint8([7]), [0], np.array([-5]), "max"), [7])
    equal(fx.scatter(np.uint8([7]), [0, 0], np.array([300, 3]), "min", include_self=False), [3])
    equal(fx.scatter(np.uint8([7]), [0, 0, -1], np.array([300, 3, 999]), bounds="drop"), [3])
    special = np.array([np.inf, np.nan, 1e-300, 3.4028235e38])
    equal(fx.scatter(np.ones(4, "f4"), np.arange(4), special), special.astype("f4"))


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("dtype", "value", "fits"),
    [
        ("M8[ns]", np.datetime64("3000"), np.datetime64("2000")),
        ("M8[ns]", "3000-01-01", "2000-01-01"),
        ("M8[D]", np.datetime64("2000-01-01T12"), np.datetime64("2000-01-01T00")),
        ("m8[ns]", np.timedelta64(10**6, "D"), np.timedelta64("NaT", "D")),
        ("U3", "abcd", "abc"),
        ("S2", np.array([b"abc"]), np.array([b"ab"], "S9")),
        ("U2", np.array([100]), np.array([10])),
        ("u1,U1", np.array([(1, "ab")], "u2,U2"), np.array([(1, "a")], "u2,U2")),
    ],
)
def test_a_date_or_a_string_that_out_cannot_hold(dtype, value, fits):
    out = np.zeros(1, dtype)
    calls = [lambda x: fx.scatter(out, [0], x)]
    if not isinstance(value, str):
        calls.append(lambda x: fx.gather(np.atleast_1d(x), [0], out=out))
    if dtype.endswith("[ns]"):
        calls.append(lambda x: fx.scatter(out, [0], x, "max", include_self=False))
    for call in calls:
        out[:] = np.zeros(1, dtype)
        with pytest.raises(ValueError, match="which cannot hold the value"):
            call(value)
        equal(out, np.zeros(1, dtype))
        equal(call(fits), np.atleast_1d(fits).astype(dtype))


@pytest.mark.cpu
def test_a_python_float_that_out_cannot_hold():
    with pytest.raises(OverflowError, match="1e\\+39"):
        fx.scatter(np.zeros(1, "f4"), [0], 1e39)
    with pytest.raises(OverflowError):
        fx.view(np.zeros(1, "c8"), [0])[:] = 1e39j


@pytest.mark.cpu
def test_the_remedy_is_one_that_the_function_has():
    huge = np.array([2**62, 2**62])
    with pytest.raises(OverflowError, match=r"to floats$"):
        fx.histogram([1, 1], 1, weights=huge)
    with pytest.raises(OverflowError, match=r"by out=$"):
        fx.matmul(huge[None], huge[:, None])
    with pytest.raises(OverflowError, match=r"by dtype=$"):
        fx.Accumulator("sum").update(huge)

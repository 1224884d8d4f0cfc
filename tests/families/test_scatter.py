import threading

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import LAYOUTS, NUMBERS, OTHERS, SCATTER_OPS, WHOLE, Draw, laid_out, types_for
from machine import THRESHOLDS, bits, repeatable, thresholds
from numpy.testing import assert_array_equal

import fastidx as fx


def draw_out(draw, op, dims=(1, 3)):
    dtype = draw.one(t for t in types_for(op) if not (op.endswith("mean") and t in WHOLE))
    shape = draw.shape(dims, draw.one([6, 40, 700]))
    return draw.array(shape, dtype, special=True), dtype


def check_scatter(draw, op, start, dtype, whole, pairs, call, weighted):
    others = WHOLE if dtype in WHOLE else [t for t in NUMBERS if t.kind != "c" or dtype.kind == "c"]
    values = draw.operand(whole, draw.one(others) if draw.chance(4) else dtype, special=True)
    keywords = {"include_self": draw.one([True, False] + [None] * (not op.endswith("mean")))}
    if weighted and op.endswith("sum") and draw.chance():
        keywords["weights"] = draw.weights(
            whole, draw.one(["i1", "i8"] if dtype in WHOLE else ["f4", "f8"])
        )
    if dtype.kind == "c" and values.dtype.kind != "c":
        values = np.nan_to_num(values.astype(float), posinf=1, neginf=-1)
    if op in ("set", "min", "max", "nanmin", "nanmax") and values.dtype != dtype:
        with np.errstate(over="ignore"):  # one that out cannot hold would be refused
            held = values.astype(dtype)
        fits = (
            held.astype(object) == values.astype(object)
            if dtype in WHOLE
            else np.isfinite(held) | ~np.isfinite(values)
        )
        values = values if fits.all() else draw.layout(np.where(fits, values, values.dtype.type(1)))
    layout, seed = draw.one(LAYOUTS), draw.one(range(99))

    def run():
        out = laid_out(np.random.default_rng(seed), start.astype(dtype), layout)
        assert call(out, values, op, **keywords) is out
        return out

    got = repeatable(run, draw.one(THRESHOLDS)).astype(dtype)
    xs, old = (
        reference.elements(values, whole, keywords.get("weights")),
        reference.elements(start, start.shape),
    )
    as_they_are = op.endswith(("sum", "prod", "mean")) and dtype.kind != "b"
    as_they_are |= dtype in WHOLE and op.endswith(("sum", "prod", "min", "max"))
    groups = reference.collect(
        (slot, 0, xs[place] if as_they_are else reference.as_type(xs[place], dtype))
        for place, slot in pairs
    )

    def expected(place):
        own = [(0, old[place])] * (keywords["include_self"] is not False)
        value = reference.reduce_entries(op, own + groups[place], dtype) if groups[place] else None
        return old[place] if value is None else value

    reference.check(got, expected)


@pytest.mark.parametrize("op", [*SCATTER_OPS, "set", "sum"])
@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_scatter_matches_a_loop(op, data):
    draw = Draw(data)
    start, dtype = draw_out(draw, op)
    axis = draw.one(range(start.ndim))
    lengths = start.shape[axis : axis + draw.one([1, 1, 2])]
    bounds = draw.bounds(lengths)
    entries = draw.shape((0, 2), 900 * max(1, np.prod(lengths)) // max(start.size, 1))
    if start.size == 0:
        entries = entries[:1] and (min(entries[0], 3),)
    index = tuple(draw.index(entries, n, bounds) for n in lengths)
    whole, pairs = reference.slots(start.shape, index, axis, bounds)
    key = index if len(index) > 1 else index[0]
    if draw.chance(4) and (bounds != "raise" or all((i >= 0).all() for i in index)):
        key, bounds = fx.plan(index, lengths, bounds=bounds), "raise"

    def call(out, *args, **keywords):
        return fx.scatter(out, key, *args, axis=axis, bounds=bounds, **keywords)

    check_scatter(draw, op, start, dtype, whole, pairs, call, True)


@pytest.mark.parametrize("op", ["set", "sum", "max", "nanmean"])
@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_scatter_along_matches_a_loop(op, data):
    draw = Draw(data)
    start, dtype = draw_out(draw, op)
    axis = draw.one(range(start.ndim))
    bounds = draw.bounds([start.shape[axis]])
    shape = [draw.one([1, 1, 2]) if n == 1 else draw.one([n, n, 1]) for n in start.shape]
    shape[axis] = draw.one([1, 3, 70] if start.size < 20 * start.shape[axis] else [1, 3])
    index = draw.index(shape, start.shape[axis], bounds)
    whole, pairs = reference.slots_along(start.shape, index, axis, bounds)

    def call(out, *args, **keywords):
        return fx.scatter_along(out, index, *args, axis=axis, bounds=bounds, **keywords)

    check_scatter(draw, op, start, dtype, whole, pairs, call, False)


@settings(max_examples=settings().max_examples * 2)
@given(st.data())
def test_set_moves_any_fixed_size_type(data):
    draw = Draw(data)
    dtype = draw.one(OTHERS)
    out = draw.array(draw.shape((1, 2), 200, empty=False), dtype)
    index = draw.index(draw.shape((1, 1), 70), len(out), "raise")
    values, expected = draw.array(index.shape + out.shape[1:], dtype), out.copy()
    for k, slot in enumerate(index):
        expected[int(slot)] = values[k]
    assert bits(repeatable(lambda: fx.scatter(out, index, values), draw.one(THRESHOLDS))) == bits(
        expected
    )


@pytest.mark.parametrize("op", ["sum", "min", "max", "and", "or", "xor"])
@given(st.data())
def test_atomic_agrees_where_order_cannot_matter(op, data):
    draw = Draw(data)
    dtype, shape = draw.one(types_for(op)), draw.shape((1, 2), 200, empty=False)
    axis, bounds = draw.one(range(len(shape))), draw.bounds(shape)
    index = draw.index((draw.one([1, 20, 100]),), shape[axis], bounds)
    whole = (*shape[:axis], len(index), *shape[axis + 1 :])
    if op == "sum" and dtype not in WHOLE:
        start, values = (draw.rng.integers(-1, 2, s).astype(dtype) for s in (shape, whole))
    else:
        start, values = (
            draw.array(shape, dtype, True).astype(dtype),
            draw.operand(whole, dtype, True),
        )
    keywords = {"axis": axis, "bounds": bounds}
    if op == "sum" and draw.chance():
        keywords["weights"] = draw.rng.integers(0, 2, whole).astype(bool)
    got = repeatable(
        lambda: fx.scatter(start.copy(), index, values, op, method="atomic", **keywords),
        "partitions",
    )
    assert bits(got) == bits(fx.scatter(start.copy(), index, values, op, **keywords))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "f4", "f8", "c16"])
@pytest.mark.cpu
def test_threads_that_scatter_atomically_lose_nothing(dtype):
    out, index = np.zeros(3, dtype), np.arange(300_000) % 3
    start = threading.Barrier(2)

    def add():
        start.wait()
        for _ in range(5):
            fx.scatter(out, index, 1, "sum", method="atomic")

    threads = [threading.Thread(target=add) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(out, np.full(3, 1_000_000).astype(dtype))


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("slots", [1, 1000, 100_000, 3_000_000])
@pytest.mark.parametrize("order", ["random", "sorted"])
@pytest.mark.large
def test_large_scatters_are_right_and_repeatable(slots, width, order):
    rng = np.random.default_rng(slots)
    slots, count = -(-slots // width), 300_000 // width
    index, values = rng.integers(0, slots, count), rng.normal(size=(count, width))
    if order == "sorted":
        index.sort()
    sums, last = np.zeros((slots, width)), np.zeros((slots, width))
    np.add.at(sums, index, values)
    winners = count - 1 - np.unique(index[::-1], return_index=True)[1]
    last[index[winners]] = values[winners]
    got = repeatable(lambda: fx.scatter(np.zeros((slots, width)), index, values, "sum"))
    assert np.abs(got - sums).max() < 1e-9
    assert (repeatable(lambda: fx.scatter(np.zeros((slots, width)), index, values)) == last).all()


def test_chosen_columns_of_each_row():
    got = fx.scatter_along(np.arange(15).reshape(3, 5), [[1, 3], [0, 4], [2, 3]], 42, axis=1)
    assert got.tolist() == [[0, 42, 2, 42, 4], [42, 6, 7, 8, 42], [10, 11, 42, 42, 14]]


def test_duplicates():
    assert fx.scatter(np.zeros(2), [1, 1], [3, 4]).tolist() == [0, 4]
    assert fx.scatter(np.zeros((2, 2)), [1, 1], [[1, 2], [3, 4]]).tolist() == [[0, 0], [3, 4]]
    assert fx.scatter(np.zeros(2), [1, 1, 1], 5, "sum").tolist() == [0, 15]


def test_a_negative_index_is_not_changed():
    index = np.array([-1, -1, 0])
    assert fx.scatter(np.zeros(3), index, np.array([1.0, 2, 4]), "sum").tolist() == [4, 0, 3]
    assert index.tolist() == [-1, -1, 0]


def test_narrow_floats_are_rounded_once():
    assert fx.scatter(np.float32([2**24]), [0] * 4, np.float32(1), "sum") == 16777220
    assert fx.scatter(np.float16([0]), np.zeros(4096, int), np.ones(4096, "f2"), "sum") == 4096
    # Rounding to float32 on the way would land on the tie, and then on 1.
    assert fx.scatter(np.float16([1]), [0, 0], [2.0**-11, 2.0**-40], "sum") == 1 + 2.0**-10


def test_include_self():
    assert fx.scatter(np.zeros(1), [0, 0], [2, 4], "mean", include_self=True) == 2
    assert fx.scatter(np.zeros(1), [0, 0], [2, 4], "mean", include_self=False) == 3
    assert fx.scatter(np.array([0]), [0, 0], [-3, -1], "max", include_self=False) == -1


@pytest.mark.parametrize("tuning", THRESHOLDS)
@pytest.mark.parametrize("op", ["sum", "prod", "max", "nansum"])
def test_other_slots_keep_their_bits(op, tuning):
    out = np.tile(np.uint32([0x7F800001, 0x80000000, 0xFFC12345, 0]), 50)
    before = out.copy()
    with thresholds(tuning):
        fx.scatter(out.view(np.float32), np.arange(3, 200, 4), 2, op)
    assert_array_equal(out.reshape(50, 4)[:, :3], before.reshape(50, 4)[:, :3])


def test_inputs_are_read_before_the_first_write():
    a = np.array([7, 8, 9])
    assert fx.scatter(a, np.array([1, 2, 0]), a).tolist() == [9, 7, 8]
    a = np.array([1, 2, 0])
    assert fx.scatter(a, a, np.array([2, 1, 1])).tolist() == [1, 2, 1]


def test_a_field_of_a_packed_record():
    records = np.array([(9, 1), (9, 2), (9, 3)], "i1,i4")
    assert fx.scatter(np.zeros(2, "i4"), [0, 1, 1], records["f1"], "sum").tolist() == [1, 5]
    fx.scatter(records["f1"], [0, 0], 5, "sum")
    assert records.tolist() == [(9, 11), (9, 2), (9, 3)]


def test_read_only_inputs_and_a_mapped_out(tmp_path):
    index, values = np.array([1, 1]), np.array([1.0, 2.0])
    index.flags.writeable = values.flags.writeable = False
    out = np.memmap(tmp_path / "out", float, "w+", shape=2)
    assert fx.scatter(out, index, values, "sum") is out
    assert out.tolist() == [0, 3]


def test_python_values():
    assert fx.scatter(np.zeros(2, "u8"), [0, 1], [2**64 - 1, 1]).tolist() == [2**64 - 1, 1]
    assert fx.scatter(np.zeros(1), [0], 2**70, "sum") == 2.0**70
    assert fx.scatter(np.zeros(2, "U2"), [1], "ab").tolist() == ["", "ab"]
    assert fx.scatter(np.zeros(1, "i1,f8"), [0], (1, 2.5)).tolist() == [(1, 2.5)]
    assert fx.scatter(np.zeros(3, int), np.array([True, False, True]), [5, 6]).tolist() == [5, 0, 6]


@pytest.mark.parametrize("tuning", THRESHOLDS)
@pytest.mark.parametrize("shape", [(5,), (5000,), (5, 3), (5, 50), (900, 50), (9, 5, 1)])
@pytest.mark.parametrize(
    ("op", "method"), [("set", "deterministic"), ("sum", "deterministic"), ("sum", "atomic")]
)
def test_a_late_bad_index_writes_nothing(shape, op, method, tuning):
    axis, out = len(shape) // 3, np.zeros(shape)
    index = np.arange(2000) % 5
    index[-1] = shape[axis]
    message = rf"index\[1999\] is {shape[axis]}, but axis {axis} of out has length {shape[axis]}"
    with thresholds(tuning), pytest.raises(IndexError, match=message):
        fx.scatter(out, index, 1, op, axis=axis, method=method)
    assert not out.any()


@pytest.mark.parametrize(
    ("error", "message", "values", "op", "keywords"),
    [
        (ValueError, "op is 'add'", 1, "add", {}),
        (ValueError, "op is 'var'", 1, "var", {}),
        (
            ValueError,
            r"values has shape \(3,\), which does not broadcast to \(2,\)",
            [1, 2, 3],
            "set",
            {},
        ),
        (TypeError, "losing the fraction", 1.5, "set", {}),
        (TypeError, "losing the imaginary part", np.array([1j, 1j]), "sum", {}),
        (TypeError, "arithmetic needs", np.array(["a", "b"]), "sum", {}),
        (TypeError, "arithmetic needs", np.ones(2, np.longdouble), "sum", {}),
        (TypeError, "losing the fraction", np.ma.array([1, 2], mask=[0, 1]), "sum", {}),
        (TypeError, "needs a float out", 1, "mean", {"include_self": True}),
        (OverflowError, "int8 cannot", 128, "sum", {}),
        (OverflowError, "int8 cannot", [1, 2**80], "set", {}),
        (ValueError, "weights go with", 1, "max", {"weights": 2}),
        (TypeError, "weights from float64", 1, "sum", {"weights": 0.5}),
        (ValueError, "method is 'fast'", 1, "sum", {"method": "fast"}),
        (ValueError, "op is 'prod'", 1, "prod", {"method": "atomic"}),
        (ValueError, "cannot leave", 1, "sum", {"method": "atomic", "include_self": False}),
        (np.exceptions.AxisError, "axis -2", 1, "sum", {"axis": -2}),
    ],
)
def test_bad_arguments_are_named_and_write_nothing(error, message, values, op, keywords):
    out = np.full(3, 7, np.int8)
    with pytest.raises(error, match=message):
        fx.scatter(out, np.array([0, 1]), values, op, **keywords)
    assert (out == 7).all()


def test_bad_outs():
    frozen = np.zeros(2)
    frozen.flags.writeable = False
    overlapping = np.lib.stride_tricks.as_strided(np.zeros(4), (3, 2), (8, 8))
    for error, message, out, op, keywords in [
        (ValueError, "read-only", frozen, "set", {}),
        (ValueError, "overlap", overlapping, "set", {}),
        (TypeError, "must be an array", [0.0], "set", {}),
        (TypeError, "references", np.array([None]), "set", {}),
        (TypeError, "needs integers", np.zeros(2), "xor", {}),
        (TypeError, "needs real numbers", np.zeros(2, complex), "max", {}),
        (ValueError, "include_self", np.zeros(2), "mean", {}),
        (ValueError, "byte order", np.zeros(2, ">f8"), "sum", {"method": "atomic"}),
        (ValueError, "aligned", np.zeros(2, "i1,f8")["f1"], "sum", {"method": "atomic"}),
    ]:
        with pytest.raises(error, match=message):
            fx.scatter(out, np.array([0]), np.ones(1), op, **keywords)


def test_interleaved_elements_do_not_overlap():
    out = np.lib.stride_tricks.as_strided(np.zeros(8), (3, 2), (16, 24))
    assert fx.scatter(out, [2], [[1, 2]]).tolist() == [[0, 0], [0, 0], [1, 2]]

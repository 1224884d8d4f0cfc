"""Where there is no value, a result is the op's identity, NaN or NaT, `fill`, or an error."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import WHOLE
from numpy import nan
from numpy.testing import assert_array_equal as equal

import fastidx as fx

NONE = np.zeros(2, bool)
WITHOUT_IDENTITY = ["min", "max", "argmin", "argmax", "first", "last", "mode", "nanmax"]
# In each, the second result has no values, and the first has just the first value.
GROUPINGS = {
    "groups": lambda x, op, **k: fx.group_reduce(x, [0, 2], op, **k),
    "a plan": lambda x, op, **k: fx.group_reduce(x, fx.plan([0, 2]), op, **k),
    "segments": lambda x, op, **k: fx.segment_reduce(x, [0, 1, 1, 2], op, **k),
    "stops": lambda x, op, **k: fx.segment_reduce(x, [0, 1, 1], op, stops=[1, 1, 2], **k),
    "a view": lambda x, op, **k: fx.reduce(fx.view(x, [[0], [-1], [1]], bounds="drop"), op, 1, **k),
}


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("op", WITHOUT_IDENTITY)
def test_an_empty_result_of_integers_needs_a_fill(grouping, op):
    call, x = GROUPINGS[grouping], np.array([-5, -7])
    with pytest.raises(ValueError, match=rf'(?s)reduce: result\[1\] has no values.*"{op}".*fill='):
        call(x, op)
    out = np.full(3, 9)
    with pytest.raises(ValueError, match="Nothing was written"):
        call(x, op, out=out)
    equal(out, 9)
    first = 0 if op.startswith("arg") else -5
    equal(call(x, op, fill=42)[:2], [first, 42])
    equal(call(x, op, dtype=float)[:2], [first, nan])


@pytest.mark.parametrize("grouping", GROUPINGS)
def test_ops_with_an_identity_keep_it(grouping):
    for op, identity in {"sum": 0, "prod": 1, "count": 0, "all": True, "nunique": 0}.items():
        assert GROUPINGS[grouping](np.array([-5, -7]), op)[1] == identity


@pytest.mark.parametrize("op", ["mean", "median"])
def test_a_rounded_mean_or_median_of_nothing_needs_a_fill(op):
    with pytest.raises(ValueError, match=r"result\[1\] has no values"):
        fx.group_reduce(np.uint8([3, 4]), [0, 2], op, dtype=np.uint8)
    equal(fx.group_reduce(np.uint8([3, 4]), [0, 2], op, dtype=np.uint8, fill=9), [3, 9, 4])


@given(st.sampled_from(WHOLE), st.sampled_from(["min", "max", "first", "mode"]), st.data())
def test_no_value_is_mistaken_for_an_empty_group(dtype, op, data):
    """Each group has one value, among them those that mark an empty group inside a call."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = np.array([low, high, high // 3 * 2, low + 1, high - 1], dtype)
    equal(fx.group_reduce(values, np.arange(5), op), values)
    gap = data.draw(st.integers(0, 5))
    with pytest.raises(ValueError, match=rf"result\[{gap}\] has no values"):
        fx.group_reduce(values, np.delete(np.arange(6), gap), op, size=6)


def test_the_highest_position_of_a_narrow_type_is_a_position():
    equal(fx.group_reduce(np.arange(256), np.zeros(256, int), "argmax", dtype=np.uint8), [255])


@pytest.mark.parametrize("method", ["deterministic", "atomic"])
def test_the_error_names_the_place_among_several_axes(method):
    with pytest.raises(ValueError, match=r"result\[1, 0\] has no values"):
        fx.group_reduce(np.ones((2, 2), np.int32), [0, 2], "max", method=method)


@pytest.mark.cpu
def test_several_ops_write_nothing_if_one_has_no_value():
    outs = np.zeros(3), np.zeros(3, int)
    with pytest.raises(ValueError, match='"max"'):
        fx.group_reduce([1, 2], [0, 2], ("mean", "max"), out=outs)
    equal(outs, 0)
    equal(fx.group_reduce([1, 2], [0, 2], ("mean", "max"), fill=7), [[1, 7, 2]] * 2)


def test_over_axes():
    with pytest.raises(ValueError, match=r'(?s)nanargmax: result\[0\].*fx.reduce\(a, "nanargmax"'):
        fx.nanargmax([[nan], [1]], 1)
    equal(fx.reduce([[nan], [1]], "nanargmax", 1, fill=-1), [-1, 0])
    for op in ("first", "mode"):
        with pytest.raises(ValueError, match="the result has no values"):
            fx.reduce([1, 2], op, where=NONE)
    for op in ("first", "mode", "max", "argmax", "sum", "mean"):
        assert fx.reduce([1, 2], op, where=NONE, fill=7) == 7
        assert fx.reduce(np.zeros(0, int), op, fill=7) == 7


@pytest.mark.cpu
def test_an_empty_group_of_strings_needs_a_fill():
    with pytest.raises(ValueError, match=r"result\[1\] has no values"):
        fx.group_reduce(["a", "b"], [0, 2], "first")
    equal(fx.group_reduce(["a", "b"], [0, 2], "first", fill=""), ["a", "", "b"])


@pytest.mark.cpu
@pytest.mark.parametrize("values", [[3, 4], ["a", "b"]])
def test_an_accumulator_needs_a_fill_only_while_a_group_is_empty(values):
    acc = fx.Accumulator("last", size=2)
    acc.update(values[:1], [0])
    with pytest.raises(ValueError, match=r"Accumulator: result\[1\] has no values"):
        acc.result()
    acc.update(values[1:], [1])
    equal(acc.result(), values)


@pytest.mark.cpu
def test_a_file_needs_a_fill(tmp_path):
    import h5py

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = [-5, -7]
        with pytest.raises(ValueError, match=r"result\[1\] has no values"):
            fx.group_reduce(file["x"], [0, 2], "max")
        equal(fx.group_reduce(file["x"], [0, 2], "max", fill=1), [-5, 1, -7])


# In each, the second row has no label.
BY_LABELS = {
    "gather": lambda x, by, **k: fx.gather(x[:1], by, **k),
    "scan": lambda x, by, **k: fx.scan(x, "max", by=by, **k),
    "rolling": lambda x, by, **k: fx.rolling(x, 2, "max", by=by, align="trailing", **k),
}


@pytest.mark.parametrize("who", BY_LABELS)
@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.cpu
def test_a_row_without_a_label_is_a_gap(who, planned):
    call, by = BY_LABELS[who], fx.factorize(["a", None])
    by = fx.plan(by) if planned else by
    equal(call(np.array([5.0, 7]), by), [5, nan])
    equal(call(np.array([5, 7], "m8[s]"), by), np.array([5, "NaT"], "m8[s]"))
    equal(call(np.array([5, 7]), by, fill=-1), [5, -1])
    out = np.zeros(2, int)
    with pytest.raises(ValueError, match=rf"(?s){who}: entry 1 has no label.*fill="):
        call(np.array([5, 7]), by, out=out)
    equal(out, 0)
    equal(call(np.array([5, 4]), fx.factorize(["a", "a"])), [5, 5])


@pytest.mark.parametrize("op", ["sum", "nansum", "prod", "mean"])
@pytest.mark.cpu
def test_a_row_without_a_label_has_no_total_either(op):
    by = fx.factorize(["a", None])
    equal(fx.scan([5.0, 7], op, by=by), [5, nan])
    equal(fx.rolling([5.0, 7], 2, op, by=by, align="center", min_count=0), [5, nan])
    with pytest.raises(ValueError, match="entry 1 has no label"):
        fx.scan([5.0, 7], "count", by=by)


def test_a_gather_that_is_told_to_drop_gives_zero():
    equal(fx.gather([5.0], [0, -1], bounds="drop"), [5, 0])
    equal(fx.gather([5.0], fx.plan([0, -1], bounds="drop")), [5, 0])


@pytest.mark.cpu
def test_a_stored_plan_of_labels_keeps_its_gaps():
    stored = pickle.loads((Path(__file__).parents[1] / "data/plan-2.pickle").read_bytes())
    for plan in (stored, pickle.loads(pickle.dumps(fx.plan(fx.factorize(["a", None]))))):
        equal(fx.gather([5.0], plan), [5, nan])


def test_places_of_a_scan_that_have_had_no_value():
    x = np.array([nan, 2, nan, np.inf, -np.inf])
    equal(fx.scan(x, "nansum"), [0, 2, 2, np.inf, nan])
    equal(fx.scan(x, "nansum", fill=9), [9, 2, 2, np.inf, nan])
    equal(fx.scan(x, "nanlast", fill=0), [0, 2, 2, np.inf, -np.inf])
    equal(fx.scan(x, "nanargmax", fill=-1), [-1, 1, 1, 3, 3])
    equal(fx.scan(x, "nanargmax", fill=5), [5, 1, 1, 3, 3])
    equal(fx.scan(x, "nanargmax", dtype=float), [nan, 1, 1, 3, 3])
    with pytest.raises(ValueError, match=r"scan: result\[0\] has no values"):
        fx.scan(x, "nanargmax")


@pytest.mark.parametrize("more", [{}, {"by": np.zeros(4, int)}, {"on": np.arange(4)}])
def test_windows_with_too_few_values(more):
    x, more = np.array([nan, nan, 3, 1]), more | {"align": "trailing"}
    equal(fx.rolling(x, 2, "nanmean", fill=-9, **more), [-9, -9, 3, 2])
    equal(fx.rolling(x, 2, "nanmedian", fill=-9, min_count=2, **more), [-9, -9, -9, 2])
    equal(fx.rolling(x, 2, "nanargmin", fill=7, **more), [7, 7, 1, 1])
    equal(fx.rolling(x, 2, "nanargmin", dtype=float, **more), [nan, nan, 1, 1])
    with pytest.raises(ValueError, match=r"rolling: result\[0\] has no values"):
        fx.rolling(x, 2, "nanargmin", **more)
    with pytest.raises(ValueError, match=r"rolling: result\[0\] has no values"):
        fx.rolling([1, 2, 3, 4], 2, "argmin", min_count=2, **more)
    kept = fx.rolling([1, 2, 3, 4], 2, "sum", min_count=2, fill=-1, **more)
    assert kept.dtype == np.int64 and kept.tolist() == [-1, 3, 5, 7]


def test_windows_that_hold_only_padding():
    for op, more in (("max", {}), ("median", {"dtype": int}), ("mean", {"dtype": int})):
        with pytest.raises(ValueError, match=r"result\[0\] has no values"):
            fx.rolling([-5], 1, op, pad=(1, 0), **more)
        equal(fx.rolling([-5], 1, op, pad=(1, 0), fill=3, **more), [3, -5])
    equal(fx.rolling([-5], 1, "prod", pad=(1, 0)), [1, -5])


@pytest.mark.parametrize("op", ["mean", "min", "max"])
def test_places_that_no_window_of_a_fold_reaches(op):
    windows = np.full((2, 4), 9)
    equal(fx.fold(windows * 1.0, 10, op, step=4)[7:], [9, nan, nan])
    equal(fx.fold(windows, 10, op, step=4, fill=1)[7:], [9, 1, 1])
    with pytest.raises(ValueError, match=r"fold: result\[8\] has no values"):
        fx.fold(windows, 10, op, step=4, dtype=int)
    equal(fx.fold(windows, 10, step=4)[7:], [9, 0, 0])


@pytest.mark.cpu
def test_a_dropped_entry_of_a_view_is_never_zero():
    view = fx.view(np.array([5.0, 7, 9]), [0, -1, 2], bounds="drop")
    for array in (view.copy(), np.asarray(view), view + 0, list(view), view[[0, 1, 2]]):
        equal(array, [5, nan, 9])
    takers = {
        "scan": lambda: fx.scan(view, "min"),
        "rolling": lambda: fx.rolling(view, 2),
        "windows": lambda: fx.windows(view, 2),
        "gather": lambda: fx.gather(view, [1]),
        "histogram": lambda: fx.histogram(view),
        "factorize": lambda: fx.factorize(view),
    }
    for who, call in takers.items():
        with pytest.raises(ValueError, match=rf"{who}: entry 1 of the view was dropped.*copy"):
            call()
    equal(fx.scan(view.copy(), "nanmin"), [5, 5, 5])


@pytest.mark.cpu
def test_a_dropped_entry_of_integers_needs_a_fill_unless_it_is_discarded():
    table = np.array([5, 7, 9])
    view = fx.view(table, [0, -1, 2], bounds="drop")
    for read in (view.copy, lambda: np.asarray(view), lambda: view * 2, lambda: view[1]):
        with pytest.raises(ValueError, match=r"was dropped.*copy\(fill="):
            read()
    equal(view.copy(fill=1), [5, 1, 9])
    view += 1
    equal(table, [6, 7, 10])
    times = np.zeros(3, "m8[ms]")
    fx.scatter(
        times,
        [0, 0, 0],
        fx.view(table.view("m8[s]"), [0, -1, 2], bounds="drop"),
        "min",
        include_self=False,
    )
    assert times[0] == np.timedelta64(6, "s")


@pytest.mark.cpu
@pytest.mark.parametrize("index", [[0, 2, 4], [0, 2, 5]])
def test_an_array_of_a_view_is_read_only_however_the_index_is_spaced(index):
    table = np.arange(6)
    view = fx.view(table, index)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(view)[:] = -1
    np.array(view)[:] = -1
    view.copy()[:] = -1
    equal(table, np.arange(6))
    assert table.flags.writeable


@pytest.mark.cpu
def test_an_accumulator_invents_no_string():
    acc = fx.Accumulator("first", 2)
    acc.update(np.array(["x"]), [0])
    with pytest.raises(ValueError, match=r"result\[1\] has no values"):
        acc.result()

"""An array in a wrapper gives the result of a plain one, or an error that says what would be lost.

test_libraries.py has the same for the wrappers of astropy, pint, netCDF4 and xarray, and
test_every_wrapper.py passes each kind through every function.
"""

import datetime
import gc

import numpy as np
import pandas as pd
import pytest
from machine import needs
from numpy.testing import assert_array_equal

import fastidx as fx

# Each puts an array of three numbers in the place of one argument.
PLACES = {
    "a of mean": lambda x: fx.mean(x),
    "a in a list": lambda x: fx.sum([x, x], 0),
    "weights": lambda x: fx.sum(np.ones(3), weights=x),
    "b of vecdot": lambda x: fx.vecdot(np.ones(3), x),
    "a of gather": lambda x: fx.gather(x, [2, 1]),
    "a of at": lambda x: fx.at(x)[[2, 1]].get(),
    "a of view": lambda x: fx.view(x, [2, 1]).copy(),
    "values of scatter": lambda x: fx.scatter(np.zeros(2), [0, 1, 1], x, "sum"),
    "values in a list": lambda x: fx.scatter(np.zeros((1, 3)), [0], [x]),
    "values of groups": lambda x: fx.group_reduce(x, [0, 1, 1]),
    "values of softmax": lambda x: fx.segment_softmax(x, [0, 3]),
    "a of rolling": lambda x: fx.rolling(x, 2),
    "a of windows": lambda x: fx.windows(x, 2),
    "rows of matmul": lambda x: fx.matmul([x], np.eye(3)),
    "a of vjp": lambda x: fx.vjp(fx.sum, x)[0],
}
each_place = pytest.mark.parametrize("call", PLACES.values(), ids=PLACES)


class Variable:
    """As a variable of a file, it is read when NumPy asks for it."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


@each_place
@pytest.mark.parametrize("wrap", [Variable, lambda a: a], ids=["behind __array__", "itself"])
@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_a_masked_value_is_a_gap(call, wrap, dtype):
    masked = np.ma.array([1, 1000, 3], dtype, mask=[0, 1, 0])
    assert_array_equal(call(wrap(masked)), call(np.array([1, np.nan, 3])), strict=True)


def test_a_gap_in_an_index_or_a_mask_is_refused():
    index = np.ma.array([0, 1], mask=[0, 1])
    for call in [
        lambda: fx.gather(np.ones(2), Variable(index)),
        lambda: fx.gather(np.ones(2), [0, np.ma.masked]),
        lambda: fx.group_reduce(np.ones(2), pd.array([0, None])),
        lambda: fx.plan(Variable(index), 2),
        lambda: fx.sum(np.ones(2), where=Variable(index.astype(bool))),
        lambda: fx.sum(np.ones(2), where=pd.array([True, None])),
    ]:
        with pytest.raises(ValueError, match="has missing values"):
            call()


def test_a_masked_number_is_nan():
    assert np.isnan(fx.sum([1.0, np.ma.masked])) and fx.nansum([[1, np.ma.masked], [2, 3]]) == 6
    assert not fx.any([np.ma.array([0, 1], mask=[0, 1])])
    assert np.isnan(fx.sum(np.ones(2), initial=np.ma.masked))
    assert np.isnan(fx.gather(np.ones(2), [5], bounds="drop", fill=np.ma.masked))


def test_masked_times_become_nat_and_masked_strings_are_refused():
    times = np.ma.array(np.array([5, 9], "M8[s]"), mask=[0, 1])
    assert fx.nanmax(times) == times[0] and np.isnat(fx.max(times))
    with pytest.raises(TypeError, match="has no NaN"):
        fx.group_reduce(np.ma.array(["a", "b"], mask=[1, 0]), [0, 0], "first")


def test_a_masked_array_is_not_written():
    masked = np.ma.array([1.0, 2], mask=[0, 1])
    with pytest.raises(TypeError, match="mask would not be updated"):
        fx.scatter(masked, [1], 5)
    with pytest.raises(ValueError, match="read-only"):
        fx.view(masked, [0])[...] = 5
    assert masked.data.tolist() == [1, 2]


def nullable(library, values, dtype="int64"):
    """A column with a null for each None."""
    if library == "masked":
        return np.ma.array([x or 0 for x in values], dtype, mask=[x is None for x in values])
    if library == "pandas":
        return pd.Series(values, dtype={"bool": "boolean"}.get(dtype, dtype.title()))
    column = needs("pyarrow").array(values, dtype)
    if library == "pandas on arrow":
        return pd.Series(column, dtype=pd.ArrowDtype(column.type))
    if library == "dictionary":
        return needs("pyarrow").chunked_array([column[:1], column[1:]]).dictionary_encode()
    return needs("polars").from_arrow(column) if library == "polars" else column


each_library = pytest.mark.parametrize(
    "library", ["masked", "pandas", "pandas on arrow", "polars", "arrow", "dictionary"]
)


@each_library
def test_a_null_is_skipped_as_nan_is(library):
    assert fx.nanmean(nullable(library, [1.0, None, 5.0], "float64")) == 3
    assert fx.nanmean(nullable(library, [True, None, False], "bool")) == 0.5
    assert np.isnan(fx.mean(nullable(library, [1, None])))
    assert fx.reduce(nullable(library, [2**60 + 1, None]), "nancount") == 1


@each_library
@pytest.mark.parametrize("dtype", ["int64", "float64", "bool"])
def test_a_null_is_not_true(library, dtype):
    false, true = (nullable(library, [np.dtype(dtype).type(x).item(), None], dtype) for x in (0, 1))
    assert not fx.any(false) and not fx.all(true) and fx.count_nonzero(true) == 1
    assert fx.group_reduce(true, [0, 1], "any").tolist() == [True, False]
    assert not fx.scan(false, "any").any() and not fx.rolling(false, 2, "any").any()
    assert fx.reduce(true, ("count_nonzero", "nanmean", "nancount", "count")) == (1, 1, 1, 2)


@each_library
def test_totals_of_integers_with_gaps_are_exact_or_refused(library):
    small = nullable(library, [30001] * 1001 + [None], "int16")
    assert fx.nansum(small) == 30031001 and fx.nansum(small, dtype=float) == 30031001
    large = nullable(library, [2**52 + 1] * 3 + [None])
    assert int(fx.nansum(large)) == int(fx.scan(large, "nansum")[-1]) == 3 * 2**52 + 3
    assert int(fx.reduce(large, ("nanmax", "nansum"))[1]) == 3 * 2**52 + 3
    assert int(fx.nanprod(nullable(library, [2**30 + 1, None, 2**30 + 1]))) == (2**30 + 1) ** 2
    assert fx.group_reduce(nullable(library, [3, 5, None]), [0, 0, 1], "prod")[0] == 15
    with pytest.raises(TypeError, match="Fill the missing values with 1"):
        fx.prod(nullable(library, [2**30 + 1, None, 2**30 + 1]))
    assert fx.rolling(large, 1, "nansum")[:3].tolist() == [2**52 + 1] * 3
    for call in [
        lambda: fx.group_reduce(large, [0, 0, 0, 1]),
        lambda: fx.group_reduce(large, [0, 0, 0, 1], "nansum", fill=-1),
        lambda: fx.rolling(large, 3, "nansum"),
        lambda: fx.histogram([0, 0, 0, 1], 2, weights=large),
    ]:
        with pytest.raises(TypeError, match=r"would be rounded.*Fill the missing values with 0"):
            call()


@each_library
def test_a_group_of_nulls_gets_the_fill(library):
    found = fx.group_reduce(nullable(library, [3, None]), [0, 1], "nansum", fill=-1)
    assert found.tolist() == [3, -1]


def test_tables_and_lists_of_one_length():
    pa, pl = needs("pyarrow"), needs("polars")
    table = pa.table({"a": pa.array([0, 30001, None], "int16"), "b": [None, 2, 3]})[1:]
    lists = pl.Series([[0, 0], [30001, 2], [None, 3]], dtype=pl.Array(pl.Int16, 2))[1:]
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    for x in (table, pl.from_arrow(table), frame, lists, lists.to_arrow()):
        assert_array_equal(fx.gather(x, [0, 1]), np.array([[30001, 2], [np.nan, 3]]), strict=True)
    runs = pa.RunEndEncodedArray.from_arrays([2, 3, 5], [1, None, 4])[1:]
    assert_array_equal(fx.scan(runs, "nansum"), [1, 1, 5, 9])
    assert fx.sum(pa.chunked_array([], "int8")) == 0 and fx.nansum(pa.nulls(2)) == 0


def test_a_column_without_nulls_is_read_in_place_and_stays_alive():
    pa, pl, x = needs("pyarrow"), needs("polars"), np.arange(5.0)
    for column in (pa.array(x), pa.chunked_array([x]), pl.Series(x), pd.Series(x, copy=False)):
        assert np.shares_memory(fx.windows(column, 2), x)
    windows = fx.windows(pl.int_range(10**6, eager=True), 2)
    gc.collect()
    assert windows[-1].tolist() == [999_998, 999_999] and not windows.flags.writeable


def test_types_that_numpy_lacks_do_not_become_numbers():
    pa, pl = needs("pyarrow"), needs("polars")
    periods = pd.period_range("2020-01", periods=2, freq="M")
    for column in (periods, pa.array(periods), pl.Series([object()], dtype=pl.Object)):
        with pytest.raises(TypeError, match=r"type object|pandas\.period"):
            fx.max(column)


def test_ordered_categories_are_not_compared_by_value():
    column = pd.Series(pd.Categorical([12, 1, 2], [12, 1, 2], ordered=True))
    for x in (column, needs("pyarrow").array(column)):
        for op in ("max", "nanargmin", "median", ("count", "min")):
            with pytest.raises(TypeError, match="ordered categories"):
                fx.reduce(x, op)
        by = fx.factorize(x)
        assert by.keys[fx.max(by.codes)] == 2 and fx.gather(x, [0]) == 12
    assert fx.max(column.cat.reorder_categories([1, 2, 12])) == 12


def in_tokyo(library):
    times = pd.Series(pd.to_datetime(["2020-01-02 01:00", "2020-01-01 23:00", None]))
    times = times.dt.tz_localize("Asia/Tokyo")
    if library == "pandas":
        return times
    column = needs("pyarrow").array(times)
    return column if library == "pyarrow" else needs("polars").from_arrow(column)


def texts(column):
    return [str(x.as_py() if hasattr(x, "as_py") else x) for x in column]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_times_keep_their_zone(library):
    times, early, late = in_tokyo(library), "2020-01-01 23:00:00+09:00", "2020-01-02 01:00:00+09:00"
    least, count = fx.group_reduce(times, [0, 0, 0], ("nanmin", "nancount"))
    assert type(least).__module__.startswith(library) and texts(least) == [early] and count == 2
    assert texts([fx.nanmax(times)]) == [late]
    assert texts(fx.gather(times, [[0, 1]])[0]) == [late, early]
    assert texts(fx.gather(times, [9], bounds="drop", fill=in_tokyo("pandas")[0])) == [late]
    for call in [
        lambda: fx.gather(times, [9], bounds="drop", fill=np.datetime64("2020")),
        lambda: fx.gather(times, [0], out=np.zeros(1, "M8[us]")),
        lambda: fx.scatter(np.zeros(3, "M8[us]"), [0, 1, 2], times),
        lambda: fx.windows(times, 2),
        lambda: fx.view(times, [0]),
        lambda: fx.Accumulator("min").update(times),
    ]:
        with pytest.raises(ValueError, match="time zone Asia/Tokyo"):
            call()


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_bins_of_times_need_edges_in_their_zone(library):
    times, days = in_tokyo(library), pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo")
    for edges in (days, list(days), list(days.to_pydatetime())):
        by = fx.bins(times, edges)
        assert by.codes.tolist() == [1, 0, -1] and texts(by.edges) == texts(days)
    assert texts(fx.histogram(times, 2, (days[0], days[2]))[1]) == texts(days)
    for edges in (days.tz_localize(None), days.tz_convert("UTC"), ["2020-01-01", "2020-01-03"]):
        with pytest.raises(ValueError, match="but x has the time zone Asia/Tokyo"):
            fx.bins(times, edges)
    with pytest.raises(ValueError, match="but x has no time zone"):
        fx.bins(np.zeros(1, "M8[s]"), days)


def test_one_time_with_a_zone_does_not_go_into_numpys():
    times = np.zeros(1, "M8[s]")
    for time in (in_tokyo("pandas")[0], datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)):
        for call in [
            lambda time: fx.scatter(times, [0], time),
            lambda time: fx.scatter(times, [0], [time]),
            lambda time: fx.gather(times, [5], bounds="drop", fill=time),
        ]:
            with pytest.raises(ValueError, match="time zone"):
                call(time)


def test_windows_by_times_with_a_zone():
    on = pd.date_range("2020-10-25 02:00", periods=3, freq="h", tz="UTC").tz_convert("Europe/Oslo")
    found = fx.rolling([1, 2, 4], np.timedelta64(2, "h"), "sum", on=on, align="trailing")
    assert found.tolist() == [1, 3, 6]


def test_a_table_for_labels_is_indexed_by_their_keys():
    by = fx.factorize(["b", "a"])
    for table in (pd.Series([1, 2]), pd.Series({"a": 1, "b": 2})):
        assert fx.gather(table, by).tolist() == [2, 1]
    with pytest.raises(ValueError, match="not the keys of the labels"):
        fx.gather(pd.Series({"b": 2, "a": 1}), by)


def test_the_indexes_of_tables_must_agree_along_both_axes():
    table = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})
    weights = pd.Series({"a": 1.0, "b": 10})
    assert fx.sum(table, 1, weights=weights).tolist() == [31, 42]
    assert fx.matmul(table, table.T).tolist() == [[10, 14], [14, 20]]
    assert fx.sum(table["a"], weights=pd.Series([1, 10], np.arange(2))) == 21
    assert fx.vecdot(table, table["a"], axis=0).tolist() == [5, 11]
    assert fx.scatter(np.zeros((2, 2)), pd.Series([1, 0]), table).tolist() == [[2, 4], [1, 3]]
    assert fx.gather(table, pd.Series([1, 1], [7, 8])).tolist() == [[2, 4], [2, 4]]
    for call in [
        lambda: fx.sum(table, 1, weights=weights[::-1]),
        lambda: fx.matmul(table, table.T[::-1]),
        lambda: fx.gather_matmul(table, np.ones((1, 2, 2)), pd.Series([0, 0])[::-1]),
        lambda: fx.gather_along(table, pd.DataFrame([0, 0])[::-1], 1),
        lambda: fx.segment_reduce([1], pd.Series([0, 0]), stops=pd.Series([1, 1])[::-1]),
        lambda: fx.scatter(np.zeros((2, 2)), pd.Series([1, 0])[::-1], table),
        lambda: fx.sum([table["a"], table["b"][::-1]], 0),
        lambda: fx.group_reduce(np.ones(2), pd.Series([0, 1]), weights=table["a"][::-1]),
        lambda: fx.group_reduce(1, (fx.factorize(table["a"]), fx.bins(table["b"][::-1]))),
    ]:
        with pytest.raises(ValueError, match=r"different indexes.*reindex_like"):
            call()


@each_place
@pytest.mark.parametrize(
    "wrap",
    [
        Variable,
        lambda a: Variable(np.ma.array(a)),
        pd.Series,
        pd.Index,
        lambda a: pd.Series(a, dtype="Float64"),
    ],
    ids=["variable", "variable with nothing masked", "series", "index", "nullable"],
)
def test_a_wrapper_that_adds_nothing_gives_the_plain_result(call, wrap):
    plain = np.array([1.0, 2.5, 3])
    assert_array_equal(call(wrap(plain)), call(plain), strict=True)


@each_place
@pytest.mark.parametrize("dtype", ["Int64", "UInt64", "category"])
def test_integers_beside_a_missing_value_are_not_rounded(call, dtype):
    column = pd.Series(pd.array([2**60 + 1, None, 3], "Int64")).astype(dtype)
    with pytest.raises(TypeError, match=r"would be rounded|type object"):
        call(column)


def test_nullable_integers_are_exact_where_they_can_be():
    with pytest.raises(TypeError, match=r"rounded.*Fill or drop"):
        fx.group_reduce(pd.array([2**60 + 1, None], "Int64"), [0, 0], "nanfirst")
    with pytest.raises(TypeError, match="rounded"):
        fx.max(pd.DataFrame({"id": [2**60 + 1], "x": [0.5]}), 0)
    whole = pd.Series([2**60 + 1, 0], dtype="Int64")
    assert fx.group_reduce(whole, [0, 0], "nanfirst").tolist() == [2**60 + 1]
    small = pd.Series([None, 7], dtype="Int64")
    assert fx.group_reduce(small, [0, 0], "nanfirst").tolist() == [7]


@pytest.mark.parametrize("dtype", ["M8[ns]", "M8[D]", "m8[s]"])
def test_the_missing_time_of_pandas_is_that_of_numpy(dtype):
    times = np.array([5, 6]).astype(dtype)
    assert np.isnat(fx.gather(times, [0, -1], bounds="drop", fill=pd.NaT)).tolist() == [False, True]
    assert np.isnat(fx.scatter(times, [0], pd.NaT)).tolist() == [True, False]
    assert np.isnat(fx.scatter(times, [1], [pd.NaT])).all()


def test_a_timestamp_keeps_its_nanoseconds_or_is_refused():
    times, stamp = np.zeros(1, "M8[ns]"), pd.Timestamp(123_456_789)
    assert fx.gather(times, [-1], bounds="drop", fill=stamp).astype(int).tolist() == [123_456_789]
    assert fx.scatter(times, [0], stamp).astype(int).tolist() == [123_456_789]
    with pytest.raises(ValueError, match="cannot hold fill"):
        fx.gather(times.astype("M8[s]"), [-1], bounds="drop", fill=stamp)


WEIGHTED = {
    "groups": lambda x, w: fx.group_reduce(x, np.arange(len(x)), weights=w),
    "plan": lambda x, w: fx.group_reduce(x, fx.plan(np.arange(len(x)), len(x)), weights=w),
    "segments": lambda x, w: fx.segment_reduce(x, np.arange(len(x) + 1), weights=w),
    "scatter": lambda x, w: fx.scatter(0 * x, np.arange(len(x)), x, "sum", weights=w),
}


@pytest.mark.parametrize("call", WEIGHTED.values(), ids=WEIGHTED)
def test_weights_that_look_like_those_of_the_rows(call):
    weights = np.array([1, 10])
    for _ in range(3):  # also once the call is cached
        with pytest.raises(ValueError, match=r"ambiguous.*w\[:, None\]"):
            call(np.ones((2, 2)), weights)
    with pytest.raises(ValueError, match=r"does not broadcast.*w\[:, None\]"):
        call(np.ones((4, 2)), np.ones(4))
    assert call(np.ones((2, 2)), weights[:, None]).tolist() == [[1, 1], [10, 10]]
    assert call(np.ones((2, 2)), weights[None]).tolist() == [[1, 10], [1, 10]]
    assert call(np.ones((3, 2)), weights).tolist() == [[1, 10]] * 3


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "f4", "f8"])
@pytest.mark.parametrize(
    "maker", ["pandas.Series", "polars.Series", "pyarrow.array"], ids=lambda name: name[:-6]
)
def test_a_plain_column_takes_the_short_way(maker, dtype, monkeypatch):
    module, name = maker.split(".")
    column = getattr(needs(module), name)
    values, labels = np.arange(9, dtype=dtype), np.arange(9) % 2
    calls = [
        lambda x, k: fx.sum(x),
        lambda x, k: fx.gather(x, k),
        lambda x, k: fx.group_reduce(x, k, "max", size=2),
        lambda x, k: fx.scan(x, "max", by=k),
        lambda x, k: fx.rolling(x, 2, "median"),
    ]
    expected = [call(values[2:], labels[2:]) for call in calls]
    monkeypatch.setattr("fastidx._engine.dispatch._route", None)
    for call, own in zip(calls, expected, strict=True):
        assert_array_equal(call(column(values)[2:], column(labels)[2:]), own, strict=True)
    assert fx.gather(column(values)[2:], column(labels == 1)[2:]).tolist() == [3, 5, 7]

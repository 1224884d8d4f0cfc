"""What is refused on Dask arrays, when, and whether the advice works."""

import numpy as np
import pytest
from lazy import (
    computed,
    da,
    dask,
    nothing_is_computed_unasked,  # noqa: F401
    xr,
)
from machine import run_python
from numpy.testing import assert_array_equal

import fastidx as fx


def test_what_dask_cannot_do_is_named():
    x, index = da.ones(3), da.arange(3)
    for error, message, call in [
        (ValueError, "size must be given", lambda: fx.group_reduce(x, index)),
        (TypeError, "no Dask form", lambda: fx.segment_reduce(x, [0, 3])),
        (TypeError, "no Dask form", lambda: fx.view(x, [0])),
        (TypeError, "no Dask form, so compute a Dask array first", lambda: fx.plan(index, 3)),
        (TypeError, "no Dask form", lambda: fx.view(np.ones(3), index)),
        (TypeError, "no Dask form", lambda: fx.gather_along(x, [0])),
        (TypeError, "no Dask form", lambda: fx.windows(x, 2)),
        (TypeError, "mask must be in memory", lambda: fx.gather(x, x > 0)),
        (TypeError, "would have to be computed", lambda: fx.sum(x, initial=x[0])),
        (TypeError, "array to write must be one too", lambda: fx.scatter(np.ones(3), index, 1)),
        (TypeError, "out must be None", lambda: fx.sum(x, out=x[0])),
        (TypeError, "would be computed", lambda: fx.sum([x, x])),
        (TypeError, "plain NumPy or CuPy array", lambda: fx.sum(da.ma.masked_less(x, 0))),
        (
            ValueError,
            "was dropped",
            lambda: fx.vecdot(x, fx.view([1], [0, 1, 0], bounds="drop")),
        ),
        (TypeError, "would be computed", lambda: fx.sum(x, weights=xr.DataArray(x))),
        (TypeError, "would be computed", lambda: fx.gather(x, xr.DataArray(index))),
        (ValueError, "unknown chunks", lambda: fx.sum(x[x > 0])),
        (TypeError, "losing the fraction", lambda: fx.scatter(index, index, x)),
        (IndexError, r"one chunk: index\[2\] is 3", lambda: computed(fx.gather(x, index + 1))),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_the_advice_for_a_data_array_works():
    a, labels = np.arange(6.0), np.arange(6) // 2
    cube, groups = (xr.DataArray(x, dims="time").chunk(2) for x in (a, labels))
    for call, array in [
        (fx.mean, cube),
        (lambda x: fx.rolling(x, 3), cube),
        (lambda x: fx.group_reduce(x, labels), cube),
        (lambda x: fx.group_reduce(a, x, size=3), groups),
        (lambda x: fx.gather(a, x), groups),
        (lambda x: fx.sum(a, weights=x), cube),
    ]:
        with pytest.raises(TypeError, match=r"for a DataArray that is its \.data"):
            call(array)
        assert_array_equal(computed(call(array.data)), call(array.data.compute(scheduler="sync")))


def test_a_list_that_holds_a_dask_array_is_refused():
    x, a = da.arange(2), np.arange(2)
    for items in ([a, x], (a, x), [[0, 1], [1, x[0]]]):
        for call in (
            lambda v: fx.sum(v, 0),
            lambda v: fx.sum(np.ones((2, 2)), weights=v),
            lambda v: fx.rolling(v, 2, axis=0),
            lambda v: fx.gather(a, list(v) if isinstance(v, tuple) else v),
            lambda v: fx.scatter(da.zeros((2, 2)), a, v),
        ):
            with pytest.raises(TypeError, match=r"would be computed.*dask\.array\.stack"):
                call(items)
            stacked = da.stack(items)
            results = call(stacked), call(computed(stacked))
            assert_array_equal(*dask.compute(*results, scheduler="sync"))


BAD_CALLS = [
    lambda x: fx.sum(x, 2),
    lambda x: fx.sum(x, (0, 0)),
    lambda x: fx.sum(x, dtype=int),
    lambda x: fx.sum(x, where=np.ones(3)),
    lambda x: fx.sum(x, weights=np.ones(4)),
    lambda x: fx.sum(x, initial=[1, 2]),
    lambda x: fx.sum(x.astype("U3")),
    lambda x: fx.var(x, ddof="1"),
    lambda x: fx.min(x[:0]),
    lambda x: fx.min(x, where=x > 0),
    lambda x: fx.argmax(x + 1j),
    lambda x: fx.vecdot(x, np.ones(2)),
    lambda x: fx.gather(x, [4]),
    lambda x: fx.gather(x, [0.5]),
    lambda x: fx.gather(x, x),
    lambda x: fx.gather(x, [12], None),
    lambda x: fx.gather(x, ([0, 1], [0, 1, 2])),
    lambda x: fx.gather(x, [True, False]),
    lambda x: fx.gather(x, [0], bounds="skip"),
    lambda x: fx.gather(x, [0], fill="a"),
    lambda x: fx.gather(x.astype(object), [0]),
    lambda x: fx.scatter(x, [-5], 1),
    lambda x: fx.scatter(x, [0], np.ones(2)),
    lambda x: fx.scatter(x, [0], 1j),
    lambda x: fx.scatter(x, [0], 1, "mean"),
    lambda x: fx.scatter(x, [0], 1, "xor"),
    lambda x: fx.scatter(x, [0], 1, "prod", method="atomic"),
    lambda x: fx.scatter(x, fx.plan([0], 9), 1),
    lambda x: fx.at(x)[:, [3]].get(),
    lambda x: fx.at(x)[0, 0, 0].get(),
    lambda x: fx.at(x)[::0].set(1),
    lambda x: fx.at(x > 0)[0].subtract(True),
    lambda x: fx.group_reduce(x, [0, 1]),
    lambda x: fx.group_reduce(x, [0, 1, 2, -1]),
    lambda x: fx.group_reduce(x, [0, 1, 2, 3], size=3),
    lambda x: fx.group_reduce(x, [0] * 4, "middle"),
    lambda x: fx.group_reduce(x, [0] * 4, "max", weights=2),
    lambda x: fx.group_reduce(x, [0] * 4, "count", fill=0.5),
    lambda x: fx.group_reduce(x, [0] * 4, bounds="wrap"),
    lambda x: fx.rolling(x, 5, axis=0),
    lambda x: fx.rolling(x, 2, axis=0, align="center", pad=1),
    lambda x: fx.rolling(x, 2, axis=0, min_count=-1),
]


@pytest.mark.parametrize("call", BAD_CALLS)
def test_a_bad_call_gets_the_error_of_numpy_arrays_at_once(call):
    with pytest.raises((TypeError, ValueError, IndexError)) as eager:
        call(np.ones((4, 3)))
    with pytest.raises(eager.type) as lazy:
        call(da.ones((4, 3), chunks=2))
    assert str(lazy.value) == str(eager.value)


def test_errors_that_need_values_come_when_the_work_runs():
    result = fx.nanargmax(da.full(4, np.nan, chunks=2))
    with pytest.raises(ValueError, match=r"nanargmax: .*All-NaN slice"):
        computed(result)
    with pytest.raises(IndexError, match=r"gather: index\[0\]\[1\] is 5"):  # that one is at hand
        fx.gather(da.ones((2, 2)), ([0, 5], da.arange(2)))


@pytest.mark.parametrize(
    "spoil", [lambda c: c[:1], lambda c: c + 0.5, lambda c: np.ma.masked_less(c, 1)]
)
def test_chunks_that_belie_their_array_are_refused(spoil):
    x = da.arange(4, chunks=2).map_blocks(spoil, meta=np.empty(0, int))
    for result in (fx.sum(x), fx.rolling(x, 2), fx.group_reduce(x, x, size=4), fx.gather(x, [1])):
        with pytest.raises((TypeError, ValueError), match="a chunk"):
            computed(result)


def test_chunks_of_a_wider_type_than_they_declare():
    x = da.from_array(np.array([1, 300]), 1).map_blocks(lambda chunk: chunk, dtype="i1")
    with pytest.raises(ValueError, match="declares"):
        computed(fx.sum(x))


def test_query_planning_is_refused_by_name():
    code = """
    import dask.array as da
    try:
        fx.sum(da.ones(3))
    except TypeError as error:
        print(error)
    """
    assert "array.query-planning" in run_python(code, DASK_ARRAY__QUERY_PLANNING="True")


def test_a_date_that_the_unit_of_out_cannot_hold():
    out, far = da.from_array(np.zeros(2, "M8[ns]")), da.from_array(np.array(["3000"], "M8[D]"))
    for op in ("set", "max"):
        with pytest.raises(ValueError, match=r"scatter: .*cannot hold"):
            computed(fx.scatter(out, [0], far, op))

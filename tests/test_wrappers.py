"""An array in a wrapper gives the result of a plain one, or an error that says what would be lost.

test_libraries.py has the same for the wrappers of astropy, pint, netCDF4 and xarray.
"""

import warnings

import numpy as np
import pandas as pd
import pytest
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
def test_a_mask_is_never_ignored(call, wrap):
    with pytest.raises(TypeError, match=r"masked array.*where="):
        call(wrap(np.ma.array([1.0, 1000, 3], mask=[0, 1, 0])))


def test_nor_is_that_of_an_index_or_a_number():
    index = np.ma.array([0, 1], mask=[0, 1])
    for call in [
        lambda: fx.gather(np.ones(2), Variable(index)),
        lambda: fx.group_reduce(np.ones(2), Variable(index)),
        lambda: fx.plan(Variable(index), 2),
        lambda: fx.sum(np.ones(2), where=Variable(index.astype(bool))),
        lambda: fx.sum([1.0, np.ma.masked]),
        lambda: fx.sum(np.ones(2), initial=np.ma.masked),
        lambda: fx.gather(np.ones(2), [5], bounds="drop", fill=np.ma.masked),
    ]:
        with pytest.raises(TypeError, match="masked array"):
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
        with pytest.warns(UserWarning, match=r"w\[:, None\]") as caught:
            assert call(np.ones((2, 2)), weights).tolist() == [[1, 10], [1, 10]]
        assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(ValueError, match=r"does not broadcast.*w\[:, None\]"):
        call(np.ones((4, 2)), np.ones(4))
    with warnings.catch_warnings(action="error"):
        assert call(np.ones((2, 2)), weights[:, None]).tolist() == [[1, 1], [10, 10]]
        assert call(np.ones((2, 2)), weights[None]).tolist() == [[1, 10], [1, 10]]
        assert call(np.ones((3, 2)), weights).tolist() == [[1, 10]] * 3

"""Medians and quantiles over axes. They never change their input, and copy little of it."""

from typing import Any

from .._core.dispatch import dispatch
from .._primitives.order import RANK_AXES
from .reduce import Axis


def median(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The middle value, or the mean of the middle two. NaN wins.

    A median of integers is a float64, unless `dtype` asks for an integer, rounded half to even.

    >>> fx.median([[1, 9, 2], [4, 4, 8]], axis=1)
    array([2., 4.])
    """
    options = (axis, dtype, keepdims, None, None, "linear")
    return dispatch(RANK_AXES["median"], (out, a, None, None, where), options)


def nanmedian(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`median`, skipping NaN and NaT.

    >>> fx.nanmedian([1, np.nan, 2])
    np.float64(1.5)
    """
    options = (axis, dtype, keepdims, None, None, "linear")
    return dispatch(RANK_AXES["nanmedian"], (out, a, None, None, where), options)


def quantile(
    a: Any,
    q: Any,
    axis: Axis = None,
    *,
    method: str = "linear",
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The value that a share `q` of the others are below, by any of NumPy's methods. NaN wins.

    An array `q` adds a first axis. The methods that pick one of the values keep their type.

    >>> fx.quantile([10, 20, 30, 40, 50], [0.1, 0.5])
    array([14., 30.])
    >>> fx.quantile([10, 20, 30, 40, 50], 0.1, method="higher")
    np.int64(20)
    """
    options = (axis, dtype, keepdims, None, q, method)
    return dispatch(RANK_AXES["quantile"], (out, a, None, None, where), options)


def nanquantile(
    a: Any,
    q: Any,
    axis: Axis = None,
    *,
    method: str = "linear",
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`quantile`, skipping NaN and NaT.

    >>> fx.nanquantile([[0, np.nan], [4, 7]], 0.25, axis=0)
    array([1., 7.])
    """
    options = (axis, dtype, keepdims, None, q, method)
    return dispatch(RANK_AXES["nanquantile"], (out, a, None, None, where), options)

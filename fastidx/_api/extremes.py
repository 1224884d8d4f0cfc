"""The least and the greatest values over axes, and their positions."""

from typing import Any

from .._engine.dispatch import dispatch
from .._families.reduce.axes import BY_NAME
from . import results
from .parameters import documented
from .reduce import Axis


@results.over_axes
@documented
def min(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
) -> Any:
    """The least value. It is NaN if any value is, and -0 counts as less than +0.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $initial_extreme

    Returns
    -------
    array or scalar
        Of the type of `a`.

    Examples
    --------
    >>> fx.min([[3, 1], [2, 4]], axis=0)
    array([2, 1])
    """
    options = ("min", axis, dtype, keepdims, initial)
    return dispatch(BY_NAME["min"], (out, a, None, None, where), options)


@results.over_axes
@documented
def max(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
) -> Any:
    """The greatest value. It is NaN if any value is, and +0 counts as greater than -0.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $initial_extreme

    Returns
    -------
    array or scalar
        Of the type of `a`.

    Examples
    --------
    >>> fx.max([[3, 1], [2, 4]], axis=0, initial=4)
    array([4, 4])
    """
    options = ("max", axis, dtype, keepdims, initial)
    return dispatch(BY_NAME["max"], (out, a, None, None, where), options)


@results.over_axes
@documented
def argmin(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
) -> Any:
    """The first position of the least value, or of a NaN if there is one.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where

    Returns
    -------
    array or scalar
        Of type int64. With several axes, a position counts through them in C order.

    Examples
    --------
    >>> fx.argmin([[3, 1], [1, 4]], axis=(0, 1))
    np.int64(1)
    """
    options = ("argmin", axis, dtype, keepdims)
    return dispatch(BY_NAME["argmin"], (out, a, None, None, where), options)


@results.over_axes
@documented
def argmax(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
) -> Any:
    """The first position of the greatest value, or of a NaN if there is one.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where

    Returns
    -------
    array or scalar
        Of type int64. With several axes, a position counts through them in C order.

    Examples
    --------
    >>> fx.argmax([[1, 7, 7], [1, np.nan, 7]], axis=1)
    array([1, 1])
    """
    options = ("argmax", axis, dtype, keepdims)
    return dispatch(BY_NAME["argmax"], (out, a, None, None, where), options)


@results.over_axes
@documented
def nanmin(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
) -> Any:
    """The least value that is not NaN or NaT.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $initial_extreme

    Returns
    -------
    array or scalar
        Of the type of `a`. It is NaN where no value is left.

    Examples
    --------
    >>> fx.nanmin([3, np.nan, 2])
    np.float64(2.0)
    """
    options = ("nanmin", axis, dtype, keepdims, initial)
    return dispatch(BY_NAME["nanmin"], (out, a, None, None, where), options)


@results.over_axes
@documented
def nanmax(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
) -> Any:
    """The greatest value that is not NaN or NaT.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $initial_extreme

    Returns
    -------
    array or scalar
        Of the type of `a`. It is NaN where no value is left.

    Examples
    --------
    >>> fx.nanmax([3, np.nan, 2])
    np.float64(3.0)
    """
    options = ("nanmax", axis, dtype, keepdims, initial)
    return dispatch(BY_NAME["nanmax"], (out, a, None, None, where), options)


@results.over_axes
@documented
def nanargmin(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
) -> Any:
    """The first position of the least value that is not NaN.

    As in NumPy, a slice without such a value is a ValueError.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where

    Returns
    -------
    array or scalar
        Of type int64. With several axes, a position counts through them in C order.

    Examples
    --------
    >>> fx.nanargmin([np.nan, np.inf])
    np.int64(1)
    """
    options = ("nanargmin", axis, dtype, keepdims)
    return dispatch(BY_NAME["nanargmin"], (out, a, None, None, where), options)


@results.over_axes
@documented
def nanargmax(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
) -> Any:
    """The first position of the greatest value that is not NaN.

    As in NumPy, a slice without such a value is a ValueError.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where

    Returns
    -------
    array or scalar
        Of type int64. With several axes, a position counts through them in C order.

    Examples
    --------
    >>> fx.nanargmax([np.nan, 1, 5, 5])
    np.int64(2)
    """
    options = ("nanargmax", axis, dtype, keepdims)
    return dispatch(BY_NAME["nanargmax"], (out, a, None, None, where), options)

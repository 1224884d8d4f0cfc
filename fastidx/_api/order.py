"""Medians and quantiles over axes. They never change their input, and copy little of it."""

from typing import Any

from .._engine.dispatch import dispatch
from .._families.reduce.axes import BY_NAME
from . import results
from .parameters import documented
from .reduce import Axis


@results.over_axes
@documented
def median(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    weights: object = None,
) -> Any:
    """The middle value, or the mean of the middle two. It is NaN if any value is.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $order_weights

    Returns
    -------
    array or scalar
        Floats and dates keep their type. Integers give float64, unless `dtype` asks for an
        integer, which is then rounded half to even.

    Examples
    --------
    >>> fx.median([[1, 9, 2], [4, 4, 8]], axis=1)
    array([2., 4.])
    """
    options = ("median", axis, dtype, keepdims)
    return dispatch(BY_NAME["median"], (out, a, weights, None, where), options)


@results.over_axes
@documented
def nanmedian(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    weights: object = None,
) -> Any:
    """The median of the values that are not NaN or NaT.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $order_weights

    Returns
    -------
    array or scalar
        Of the type that `fx.median` gives. It is NaN where no value is left.

    Examples
    --------
    >>> fx.nanmedian([1, np.nan, 2])
    np.float64(1.5)
    """
    options = ("nanmedian", axis, dtype, keepdims)
    return dispatch(BY_NAME["nanmedian"], (out, a, weights, None, where), options)


@results.over_axes_by_argument
@documented
def quantile(
    a: object,
    q: object,
    axis: Axis = None,
    *,
    method: str = "linear",
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    weights: object = None,
) -> Any:
    """The value below which a share `q` of the values lie. It is NaN if any value is.

    Parameters
    ----------
    $a $quantiles $axes $quantile_method $dtype $out $keepdims $where $order_weights

    Returns
    -------
    array or scalar
        Of the type that `fx.median` gives. The methods that pick one of the values, such as
        "lower", keep the type of `a`.

    Examples
    --------
    >>> fx.quantile([10, 20, 30, 40, 50], [0.1, 0.5])
    array([14., 30.])
    >>> fx.quantile([10, 20, 30, 40, 50], 0.1, method="higher")
    np.int64(20)
    """
    options = ("quantile", axis, dtype, keepdims, None, False, "deterministic", 0, None, q, method)
    return dispatch(BY_NAME["quantile"], (out, a, weights, None, where), options)


@results.over_axes_by_argument
@documented
def nanquantile(
    a: object,
    q: object,
    axis: Axis = None,
    *,
    method: str = "linear",
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    weights: object = None,
) -> Any:
    """A quantile of the values that are not NaN or NaT.

    Parameters
    ----------
    $a $quantiles $axes $quantile_method $dtype $out $keepdims $where $order_weights

    Returns
    -------
    array or scalar
        Of the type that `fx.quantile` gives. It is NaN where no value is left.

    Examples
    --------
    >>> fx.nanquantile([[0, np.nan], [4, 7]], 0.25, axis=0)
    array([1., 7.])
    """
    options = (
        "nanquantile",
        axis,
        dtype,
        keepdims,
        None,
        False,
        "deterministic",
        0,
        None,
        q,
        method,
    )
    return dispatch(BY_NAME["nanquantile"], (out, a, weights, None, where), options)

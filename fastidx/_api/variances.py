"""Variances and standard deviations over axes."""

from typing import Any

from .._engine.dispatch import dispatch
from .._families.reduce.axes import BY_NAME
from .._model.reduce_options import AxesOptions
from . import results
from .parameters import documented
from .reduce import Axis, with_spread_keywords


@results.over_axes
@documented
def var(
    a: object,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    ddof: float = 0,
    weights: object = None,
    mean: object = None,
    correction: float | None = None,
) -> Any:
    """The variance, in one pass over memory, and accurate however large the mean is.

    With weights it is `sum(weights * (a - mean)**2) / (sum(weights) - ddof)`.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $ddof $weights $mean $correction

    Returns
    -------
    array or scalar
        Real floats of the values' precision. Integers give float64.

    Examples
    --------
    >>> fx.var([1e15, 1e15 + 2])
    np.float64(1.0)
    """
    if weights is None and mean is None and correction is None:
        options = ("var", axis, dtype, keepdims, None, False, "deterministic", ddof)
        return dispatch(BY_NAME["var"], (out, a, None, None, where), options)
    own = AxesOptions("var", axis, dtype, keepdims, ddof=ddof)
    return dispatch(
        *with_spread_keywords("var", (out, a, weights, None, where), own, mean, correction)
    )


@results.over_axes
@documented
def std(
    a: object,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    ddof: float = 0,
    weights: object = None,
    mean: object = None,
    correction: float | None = None,
) -> Any:
    """The standard deviation: the square root of `fx.var`.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $ddof $weights $mean $correction

    Returns
    -------
    array or scalar
        Real floats of the values' precision. Integers give float64.

    Examples
    --------
    >>> fx.std([1, 3, 5], ddof=1)
    np.float64(2.0)
    """
    if weights is None and mean is None and correction is None:
        options = ("std", axis, dtype, keepdims, None, False, "deterministic", ddof)
        return dispatch(BY_NAME["std"], (out, a, None, None, where), options)
    own = AxesOptions("std", axis, dtype, keepdims, ddof=ddof)
    return dispatch(
        *with_spread_keywords("std", (out, a, weights, None, where), own, mean, correction)
    )


@results.over_axes
@documented
def nanvar(
    a: object,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    ddof: float = 0,
    weights: object = None,
    mean: object = None,
    correction: float | None = None,
) -> Any:
    """The variance of the values that are not NaN.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $ddof $weights $mean $correction

    Returns
    -------
    array or scalar
        Of the type that `fx.var` gives. It is NaN unless more than `ddof` values are left.

    Examples
    --------
    >>> fx.nanvar([1, np.nan, 5])
    np.float64(4.0)
    """
    if weights is None and mean is None and correction is None:
        options = ("nanvar", axis, dtype, keepdims, None, False, "deterministic", ddof)
        return dispatch(BY_NAME["nanvar"], (out, a, None, None, where), options)
    own = AxesOptions("nanvar", axis, dtype, keepdims, ddof=ddof)
    return dispatch(
        *with_spread_keywords("nanvar", (out, a, weights, None, where), own, mean, correction)
    )


@results.over_axes
@documented
def nanstd(
    a: object,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    ddof: float = 0,
    weights: object = None,
    mean: object = None,
    correction: float | None = None,
) -> Any:
    """The standard deviation of the values that are not NaN.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $ddof $weights $mean $correction

    Returns
    -------
    array or scalar
        Of the type that `fx.std` gives. It is NaN unless more than `ddof` values are left.

    Examples
    --------
    >>> fx.nanstd([1, np.nan, 5])
    np.float64(2.0)
    """
    if weights is None and mean is None and correction is None:
        options = ("nanstd", axis, dtype, keepdims, None, False, "deterministic", ddof)
        return dispatch(BY_NAME["nanstd"], (out, a, None, None, where), options)
    own = AxesOptions("nanstd", axis, dtype, keepdims, ddof=ddof)
    return dispatch(
        *with_spread_keywords("nanstd", (out, a, weights, None, where), own, mean, correction)
    )

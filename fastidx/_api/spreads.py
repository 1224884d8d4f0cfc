"""Variances and standard deviations over axes."""

from typing import Any

from .._arrays.operands import Operands
from .._core.dispatch import dispatch
from .._inputs.kinds import PYTHON_SCALARS
from .._primitives.reduce import REDUCE, REDUCE_ABOUT
from . import results
from .parameters import documented
from .reduce import Axis, as_ddof


def _spread(
    name: str,
    operands: Operands,
    axis: Axis,
    dtype: Any,
    keepdims: bool,
    ddof: Any,
    mean: Any,
    correction: Any,
) -> Any:
    """A variance or a standard deviation with any of the rarer keywords."""
    out, a, weights, _, where = operands
    if mean is not None and weights is not None:
        raise ValueError(f"{name}: give mean or weights, not both")
    primitive, second = (REDUCE[name], weights) if mean is None else (REDUCE_ABOUT[name], mean)
    options = (
        axis,
        dtype,
        keepdims,
        as_ddof(name, ddof, correction),
        None,
        type(second) in PYTHON_SCALARS,
    )
    return dispatch(primitive, (out, a, second, None, where), options)


@results.over_axes
@documented
def var(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
    weights: Any = None,
    mean: Any = None,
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
    if weights is not None or mean is not None or correction is not None:
        return _spread(
            "var", (out, a, weights, None, where), axis, dtype, keepdims, ddof, mean, correction
        )
    options = (axis, dtype, keepdims, ddof, None, False)
    return dispatch(REDUCE["var"], (out, a, None, None, where), options)


@results.over_axes
@documented
def std(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
    weights: Any = None,
    mean: Any = None,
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
    if weights is not None or mean is not None or correction is not None:
        return _spread(
            "std", (out, a, weights, None, where), axis, dtype, keepdims, ddof, mean, correction
        )
    options = (axis, dtype, keepdims, ddof, None, False)
    return dispatch(REDUCE["std"], (out, a, None, None, where), options)


@results.over_axes
@documented
def nanvar(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
    weights: Any = None,
    mean: Any = None,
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
    if weights is not None or mean is not None or correction is not None:
        return _spread(
            "nanvar", (out, a, weights, None, where), axis, dtype, keepdims, ddof, mean, correction
        )
    options = (axis, dtype, keepdims, ddof, None, False)
    return dispatch(REDUCE["nanvar"], (out, a, None, None, where), options)


@results.over_axes
@documented
def nanstd(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    ddof: float = 0,
    weights: Any = None,
    mean: Any = None,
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
    if weights is not None or mean is not None or correction is not None:
        return _spread(
            "nanstd", (out, a, weights, None, where), axis, dtype, keepdims, ddof, mean, correction
        )
    options = (axis, dtype, keepdims, ddof, None, False)
    return dispatch(REDUCE["nanstd"], (out, a, None, None, where), options)

"""Sums, products, means and counts over axes."""

from typing import Any

from .._engine.dispatch import dispatch
from .._families.reduce.axes import BY_NAME
from .._inputs.kinds import PYTHON_SCALARS
from . import results
from .parameters import documented
from .reduce import Axis


@results.over_axes
@documented
def sum(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
    weights: object = None,
    method: str = "deterministic",
) -> Any:
    """The sum, accumulated in 64-bit integers or in double precision, without a copy.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $initial $weights $sum_method

    Returns
    -------
    array or scalar
        As in NumPy, floats keep their type, and integers give int64, or uint64 if unsigned.
        A sum that does not fit is an OverflowError, unless `dtype` or `out` names the type.

    Examples
    --------
    >>> fx.sum(np.full((2, 1000), 255, np.uint8), axis=1)
    array([255000, 255000], dtype=uint64)
    >>> fx.sum([1e100, 1.0, -1e100], method="exact")
    np.float64(1.0)
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = ("sum", axis, dtype, keepdims, initial, weak, method)
    return dispatch(BY_NAME["sum"], (out, a, weights, None, where), options)


@results.over_axes
@documented
def prod(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
) -> Any:
    """The product. A product of floats overflows or underflows only if its result does.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $initial

    Returns
    -------
    array or scalar
        Of the type that `fx.sum` gives.

    Examples
    --------
    >>> fx.prod([2.0**1000, 2.0**1000, 2.0**-1000, 2.0**-999])
    np.float64(2.0)
    """
    options = ("prod", axis, dtype, keepdims, initial)
    return dispatch(BY_NAME["prod"], (out, a, None, None, where), options)


@results.over_axes
@documented
def mean(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    weights: object = None,
    method: str = "deterministic",
) -> Any:
    """The mean, or with weights `sum(weights * a) / sum(weights)`. Integers never wrap.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $weights $sum_method

    Returns
    -------
    array or scalar
        Floats keep their type. Integers give float64, unless `dtype` asks for an integer, which is
        then the exact mean rounded half to even.

    Examples
    --------
    >>> fx.mean(np.array([200, 200], np.uint8))
    np.float64(200.0)
    >>> fx.mean([1, 5], weights=[3, 1])
    np.float64(2.0)
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = ("mean", axis, dtype, keepdims, None, weak, method)
    return dispatch(BY_NAME["mean"], (out, a, weights, None, where), options)


@results.over_axes
@documented
def any(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
) -> Any:
    """Whether any value is not zero.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where

    Returns
    -------
    array or scalar
        Booleans, which are False where there are no values.

    Examples
    --------
    >>> fx.any([[0, 0], [0, 2]], axis=1)
    array([False,  True])
    """
    options = ("any", axis, dtype, keepdims)
    return dispatch(BY_NAME["any"], (out, a, None, None, where), options)


@results.over_axes
@documented
def all(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
) -> Any:
    """Whether no value is zero.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where

    Returns
    -------
    array or scalar
        Booleans, which are True where there are no values.

    Examples
    --------
    >>> fx.all([[1, 0], [1, 2]], axis=1)
    array([False,  True])
    """
    options = ("all", axis, dtype, keepdims)
    return dispatch(BY_NAME["all"], (out, a, None, None, where), options)


@results.over_axes
@documented
def count_nonzero(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
) -> Any:
    """The number of values that are not zero. NaN counts as one of them.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where

    Returns
    -------
    array or scalar
        Of type int64.

    Examples
    --------
    >>> fx.count_nonzero([0.0, -0.0, 2.0, np.nan])
    np.int64(2)
    """
    options = ("count_nonzero", axis, dtype, keepdims)
    return dispatch(BY_NAME["count_nonzero"], (out, a, None, None, where), options)


@results.over_axes
@documented
def logsumexp(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
) -> Any:
    """`log(sum(exp(a)))` of real values, in one pass and without overflow.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where

    Returns
    -------
    array or scalar
        Floats keep their type, and integers give float64. It is `-inf` where there are no values.

    Examples
    --------
    >>> fx.logsumexp([1000.0, -np.inf])
    np.float64(1000.0)
    """
    options = ("logsumexp", axis, dtype, keepdims)
    return dispatch(BY_NAME["logsumexp"], (out, a, None, None, where), options)


@results.over_axes
@documented
def nansum(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
    weights: object = None,
    method: str = "deterministic",
) -> Any:
    """The sum of the values that are not NaN. With weights, it skips the products that are NaN.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $initial $weights $sum_method

    Returns
    -------
    array or scalar
        Of the type that `fx.sum` gives. It is 0 where no value is left.

    Examples
    --------
    >>> fx.nansum([1, np.nan, 2], weights=[10, 10, 1])
    np.float64(12.0)
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = ("nansum", axis, dtype, keepdims, initial, weak, method)
    return dispatch(BY_NAME["nansum"], (out, a, weights, None, where), options)


@results.over_axes
@documented
def nanprod(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
) -> Any:
    """The product of the values that are not NaN.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $initial

    Returns
    -------
    array or scalar
        Of the type that `fx.sum` gives. It is 1 where no value is left.

    Examples
    --------
    >>> fx.nanprod([3, np.nan, 2])
    np.float64(6.0)
    """
    options = ("nanprod", axis, dtype, keepdims, initial)
    return dispatch(BY_NAME["nanprod"], (out, a, None, None, where), options)


@results.over_axes
@documented
def nanmean(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    weights: object = None,
    method: str = "deterministic",
) -> Any:
    """The mean of the values that are not NaN. A weight that is NaN skips its value too.

    Parameters
    ----------
    $a $axes $dtype $out $keepdims $where $weights $sum_method

    Returns
    -------
    array or scalar
        Of the type that `fx.mean` gives. It is NaN where no value is left.

    Examples
    --------
    >>> fx.nanmean([1, np.nan, 2])
    np.float64(1.5)
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = ("nanmean", axis, dtype, keepdims, None, weak, method)
    return dispatch(BY_NAME["nanmean"], (out, a, weights, None, where), options)

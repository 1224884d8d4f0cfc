"""Reductions over axes.

They share NumPy's keywords: `axis` (a number, a tuple or None), `dtype`, which names the result's
type and never narrows the accumulator, `out`, `keepdims` and `where`.
"""

from typing import Any, TypeAlias

from .._arrays.operands import Operands
from .._core.conversion import PYTHON_SCALARS
from .._core.dispatch import dispatch
from .._primitives.order import RANK_AXES
from .._primitives.reduce import REDUCE, REDUCE_ABOUT
from .._primitives.several import reduce_each

Axis: TypeAlias = int | tuple[int, ...] | None
_BY_NAME = REDUCE | RANK_AXES


def _degrees(who: str, ddof: Any, correction: Any) -> Any:
    if correction is not None and not (type(ddof) in (int, float) and ddof == 0):
        raise ValueError(f"{who}: correction is another name for ddof, so give only one")
    return ddof if correction is None else correction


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
        _degrees(name, ddof, correction),
        None,
        type(second) in PYTHON_SCALARS,
    )
    return dispatch(primitive, (out, a, second, None, where), options)


def reduce(
    a: Any,
    op: str | tuple[str, ...],
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
    weights: Any = None,
    ddof: float = 0,
    mean: Any = None,
    correction: float | None = None,
    q: Any = None,
    interpolation: str = "linear",
    method: str = "deterministic",
) -> Any:
    """Any op by its name, with the keywords of `sum`, `var` and their kin.

    A tuple of ops gives a tuple of results, from one pass over memory, and `out` is then a tuple
    too. Each keyword goes to the ops that take it, and each result has the bits that its op gives
    alone. `q` and `interpolation` are the `q` and `method` of `quantile`.

    >>> fx.reduce([[1.0, 5.0], [3.0, 9.0]], ("min", "mean", "argmax"), axis=0)
    (array([1., 5.]), array([2., 7.]), array([1, 1]))
    """
    named = {"axis": axis, "dtype": dtype, "keepdims": keepdims, "initial": initial}
    named |= {"q": q, "interpolation": interpolation, "method": method}
    named["ddof"] = _degrees("reduce", ddof, correction)
    if mean is None:
        return reduce_each("reduce", _BY_NAME, op, (out, a, weights, None, where), named)
    if weights is not None:
        raise ValueError("reduce: give mean or weights, not both")
    return reduce_each(
        "reduce", _BY_NAME | REDUCE_ABOUT, op, (out, a, mean, None, where), named, REDUCE_ABOUT
    )


def sum(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
    weights: Any = None,
    method: str = "deterministic",
) -> Any:
    """The sum, accumulated in 64-bit integers or in double precision, without a copy.

    `weights` broadcast against `a` and multiply it inside the kernel.

    >>> fx.sum(np.full((2, 1000), 255, np.uint8), axis=1)
    array([255000, 255000], dtype=uint64)
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (axis, dtype, keepdims, 0, initial, weak, method)
    return dispatch(REDUCE["sum"], (out, a, weights, None, where), options)


def prod(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """The product. A float product overflows or underflows only if its result does.

    >>> fx.prod([2.0**1000, 2.0**1000, 2.0**-1000, 2.0**-999])
    np.float64(2.0)
    """
    options = (axis, dtype, keepdims, 0, initial, False)
    return dispatch(REDUCE["prod"], (out, a, None, None, where), options)


def mean(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    method: str = "deterministic",
) -> Any:
    """The mean, accumulated as `sum` is; integers never wrap.

    With `weights`, which broadcast against `a`, it is `sum(weights * a) / sum(weights)`.

    >>> fx.mean(np.array([200, 200], np.uint8))
    np.float64(200.0)
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (axis, dtype, keepdims, 0, None, weak, method)
    return dispatch(REDUCE["mean"], (out, a, weights, None, where), options)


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

    With `weights` it is `sum(weights * (a - mean)**2) / (sum(weights) - ddof)`. As in NumPy,
    `correction` is another name for `ddof`, and `mean` is a centre to measure from, which
    broadcasts against `a`.

    >>> fx.var([1e15, 1e15 + 2])
    np.float64(1.0)
    """
    if weights is not None or mean is not None or correction is not None:
        return _spread(
            "var", (out, a, weights, None, where), axis, dtype, keepdims, ddof, mean, correction
        )
    options = (axis, dtype, keepdims, ddof, None, False)
    return dispatch(REDUCE["var"], (out, a, None, None, where), options)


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
    """The standard deviation: the root of `var`.

    >>> fx.std([1, 3, 5], ddof=1)
    np.float64(2.0)
    """
    if weights is not None or mean is not None or correction is not None:
        return _spread(
            "std", (out, a, weights, None, where), axis, dtype, keepdims, ddof, mean, correction
        )
    options = (axis, dtype, keepdims, ddof, None, False)
    return dispatch(REDUCE["std"], (out, a, None, None, where), options)


def min(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """The least value. NaN wins, and -0 is below +0.

    >>> fx.min([[3, 1], [2, 4]], axis=0)
    array([2, 1])
    """
    options = (axis, dtype, keepdims, 0, initial, False)
    return dispatch(REDUCE["min"], (out, a, None, None, where), options)


def max(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """The greatest value. NaN wins, and +0 is above -0.

    >>> fx.max([[3, 1], [2, 4]], axis=0, initial=4)
    array([4, 4])
    """
    options = (axis, dtype, keepdims, 0, initial, False)
    return dispatch(REDUCE["max"], (out, a, None, None, where), options)


def argmin(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The first position of the least value, flat in C order within the reduced axes.

    >>> fx.argmin([[3, 1], [1, 4]], axis=(0, 1))
    np.int64(1)
    """
    options = (axis, dtype, keepdims, 0, None, False)
    return dispatch(REDUCE["argmin"], (out, a, None, None, where), options)


def argmax(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The first position of the greatest value, flat in C order within the reduced axes.

    >>> fx.argmax([1, np.nan, 7])
    np.int64(1)
    """
    options = (axis, dtype, keepdims, 0, None, False)
    return dispatch(REDUCE["argmax"], (out, a, None, None, where), options)


def any(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """Whether any value is not zero.

    >>> fx.any([[0, 0], [0, 2]], axis=1)
    array([False,  True])
    """
    options = (axis, dtype, keepdims, 0, None, False)
    return dispatch(REDUCE["any"], (out, a, None, None, where), options)


def all(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """Whether no value is zero.

    >>> fx.all([[1, 0], [1, 2]], axis=1)
    array([False,  True])
    """
    options = (axis, dtype, keepdims, 0, None, False)
    return dispatch(REDUCE["all"], (out, a, None, None, where), options)


def count_nonzero(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """The number of values that are not zero.

    >>> fx.count_nonzero([0.0, -0.0, 2.0, np.nan])
    np.int64(2)
    """
    options = (axis, dtype, keepdims, 0, None, False)
    return dispatch(REDUCE["count_nonzero"], (out, a, None, None, where), options)


def logsumexp(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`log(sum(exp(a)))`, without overflow, in one pass.

    >>> fx.logsumexp([1000.0, -np.inf])
    np.float64(1000.0)
    """
    options = (axis, dtype, keepdims, 0, None, False)
    return dispatch(REDUCE["logsumexp"], (out, a, None, None, where), options)


def nansum(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
    weights: Any = None,
    method: str = "deterministic",
) -> Any:
    """`sum`, skipping NaN; with `weights`, the products that are NaN.

    >>> fx.nansum([1, np.nan, 2], weights=[10, 10, 1])
    np.float64(12.0)
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (axis, dtype, keepdims, 0, initial, weak, method)
    return dispatch(REDUCE["nansum"], (out, a, weights, None, where), options)


def nanprod(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """`prod`, skipping NaN.

    >>> fx.nanprod([3, np.nan, 2])
    np.float64(6.0)
    """
    options = (axis, dtype, keepdims, 0, initial, False)
    return dispatch(REDUCE["nanprod"], (out, a, None, None, where), options)


def nanmean(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    method: str = "deterministic",
) -> Any:
    """`mean`, skipping NaN; NaN if nothing is left.

    >>> fx.nanmean([1, np.nan, 2])
    np.float64(1.5)
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (axis, dtype, keepdims, 0, None, weak, method)
    return dispatch(REDUCE["nanmean"], (out, a, weights, None, where), options)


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
    """`var`, skipping NaN; NaN unless more than `ddof` values are left.

    >>> fx.nanvar([1, np.nan, 5])
    np.float64(4.0)
    """
    if weights is not None or mean is not None or correction is not None:
        return _spread(
            "nanvar", (out, a, weights, None, where), axis, dtype, keepdims, ddof, mean, correction
        )
    options = (axis, dtype, keepdims, ddof, None, False)
    return dispatch(REDUCE["nanvar"], (out, a, None, None, where), options)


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
    """`std`, skipping NaN; NaN unless more than `ddof` values are left.

    >>> fx.nanstd([1, np.nan, 5])
    np.float64(2.0)
    """
    if weights is not None or mean is not None or correction is not None:
        return _spread(
            "nanstd", (out, a, weights, None, where), axis, dtype, keepdims, ddof, mean, correction
        )
    options = (axis, dtype, keepdims, ddof, None, False)
    return dispatch(REDUCE["nanstd"], (out, a, None, None, where), options)


def nanmin(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """`min`, skipping NaN; NaN if nothing is left.

    >>> fx.nanmin([3, np.nan, 2])
    np.float64(2.0)
    """
    options = (axis, dtype, keepdims, 0, initial, False)
    return dispatch(REDUCE["nanmin"], (out, a, None, None, where), options)


def nanmax(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
    initial: Any = None,
) -> Any:
    """`max`, skipping NaN; NaN if nothing is left.

    >>> fx.nanmax([3, np.nan, 2])
    np.float64(3.0)
    """
    options = (axis, dtype, keepdims, 0, initial, False)
    return dispatch(REDUCE["nanmax"], (out, a, None, None, where), options)


def nanargmin(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`argmin`, skipping NaN; a ValueError if nothing is left.

    >>> fx.nanargmin([np.nan, np.inf])
    np.int64(1)
    """
    options = (axis, dtype, keepdims, 0, None, False)
    return dispatch(REDUCE["nanargmin"], (out, a, None, None, where), options)


def nanargmax(
    a: Any,
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    where: Any = True,
) -> Any:
    """`argmax`, skipping NaN; a ValueError if nothing is left.

    >>> fx.nanargmax([np.nan, 1, 5, 5])
    np.int64(2)
    """
    options = (axis, dtype, keepdims, 0, None, False)
    return dispatch(REDUCE["nanargmax"], (out, a, None, None, where), options)

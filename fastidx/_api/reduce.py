"""`reduce`: any op over axes, by its name."""

from typing import Any, TypeAlias

from .._engine.dispatch import dispatch
from .._engine.primitive import Primitive
from .._engine.request import Request
from .._families.reduce.axes import REDUCE, REDUCE_ABOUT, REDUCE_TWO
from .._inputs.kinds import PYTHON_SCALARS
from .._model.operands import Operands
from .._model.reduce_options import AxesOptions
from .._model.specs import WEIGHTS
from . import results
from .parameters import documented

Axis: TypeAlias = int | tuple[int, ...] | None


def with_spread_keywords(
    who: str, operands: Operands, options: AxesOptions, mean: object, correction: float | None
) -> Request:
    """A reduction with the rarer keywords of a variance."""
    if correction is not None:
        if not (type(options.ddof) in (int, float) and options.ddof == 0):
            raise ValueError(f"{who}: correction is another name for ddof, so give only one")
        options = options._replace(ddof=correction)
    request = Request(REDUCE.named(who), operands, options)
    if mean is not None:
        if operands[WEIGHTS] is not None:
            raise ValueError(f"{who}: give mean or weights, not both")
        request = Request(REDUCE_ABOUT.named(who), operands, options._replace(about_mean=True))
        request = request.with_operand(WEIGHTS, mean)
    return request.with_options(weak=type(request.operands[WEIGHTS]) in PYTHON_SCALARS)


def with_other(
    primitive: Primitive[Any], operands: Operands, options: tuple[object, ...], other: object
) -> Request:
    """A reduction of two arrays, for a primitive whose WEIGHTS operand is `other`."""
    if operands[WEIGHTS] is not None:
        raise ValueError(f"{primitive.who}: give other or weights, not both")
    request = Request(primitive, operands, primitive.parse(options)).with_operand(WEIGHTS, other)
    return request.with_options(second_is_other=True, weak=type(other) in PYTHON_SCALARS)


@results.over_axes_by_argument
@documented
def reduce(
    a: object,
    op: str | tuple[str, ...],
    axis: Axis = None,
    *,
    dtype: Any = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    initial: object = None,
    fill: object = None,
    weights: object = None,
    other: object = None,
    ddof: float = 0,
    mean: object = None,
    correction: float | None = None,
    q: Any = None,
    interpolation: str = "linear",
    method: str = "deterministic",
) -> Any:
    """Reduce along axes by the name of an op, or by several ops in one pass over memory.

    Each result has the bits that its op gives alone. A keyword such as `q` or `ddof` goes to the
    ops that it belongs to, and one that an op would have to ignore is an error.

    Parameters
    ----------
    $a
    op : str or tuple of str
        One of "sum", "prod", "mean", "var", "std", "skew", "kurtosis", "cov", "corr", "slope",
        "min", "max", "argmin", "argmax", "count", "first", "last", "median" and "quantile", each of
        which has a form that skips NaN, such as "nanmean". Or one of "any", "all", "and", "or",
        "xor", "count_nonzero", "logsumexp", "mode" and "nunique". A tuple of ops gives a tuple of
        results.
    $axes $dtype $outs $keepdims $where $initial $empty_fill $weights $other $ddof $mean
    $correction $q $interpolation $sum_method

    Returns
    -------
    array, scalar or tuple of them
        What the function of the same name gives, such as `fx.sum` for "sum". A count is int64, and
        "first", "last", "mode" and the bitwise ops keep the type of `a`.

    Examples
    --------
    >>> fx.reduce([[1.0, 5.0], [3.0, 9.0]], ("min", "mean", "argmax"), axis=0)
    (array([1., 5.]), array([2., 7.]), array([1, 1]))
    >>> fx.reduce([1.0, 3.0, 5.0], "slope", other=[2000, 2001, 2002])
    np.float64(2.0)
    """
    operands = (out, a, weights, None, where)
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (op, axis, dtype, keepdims, initial, weak, method, ddof, fill, q, interpolation)
    if mean is None and correction is None and other is None:
        return dispatch(REDUCE, operands, options)
    request = with_spread_keywords("reduce", operands, AxesOptions(*options), mean, correction)
    if other is None:
        return dispatch(*request)
    if mean is not None:
        raise ValueError("reduce: give other or mean, not both")
    return dispatch(*with_other(REDUCE_TWO, operands, request.options, other))

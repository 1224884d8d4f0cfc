"""`reduce`: any op over axes, by its name."""

import sys
from typing import Any, TypeAlias

from .._primitives.order import RANK_AXES
from .._primitives.reduce import REDUCE, REDUCE_ABOUT
from .._primitives.several import reduce_each
from . import results
from .parameters import documented

Axis: TypeAlias = int | tuple[int, ...] | None
_BY_NAME = {op: primitive.named("reduce") for op, primitive in (REDUCE | RANK_AXES).items()}
_ABOUT_MEAN = {op: primitive.named("reduce") for op, primitive in REDUCE_ABOUT.items()}


def as_ddof(who: str, ddof: Any, correction: Any) -> Any:
    if correction is not None and not (type(ddof) in (int, float) and ddof == 0):
        raise ValueError(f"{who}: correction is another name for ddof, so give only one")
    return ddof if correction is None else correction


@results.over_axes_by_argument
@documented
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
    fill: Any = None,
    weights: Any = None,
    ddof: float = 0,
    mean: Any = None,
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
        One of "sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "count",
        "first", "last", "median" and "quantile", each of which has a form that skips NaN, such as
        "nanmean". Or one of "any", "all", "and", "or", "xor", "count_nonzero", "logsumexp", "mode"
        and "nunique". A tuple of ops gives a tuple of results.
    $axes $dtype $outs $keepdims $where $initial $empty_fill $weights $ddof $mean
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
    """
    named = {"axis": axis, "dtype": dtype, "keepdims": keepdims, "initial": initial}
    named |= {"fill": fill, "q": q, "interpolation": interpolation, "method": method}
    named["ddof"] = as_ddof("reduce", ddof, correction)
    if mean is None:
        return reduce_each("reduce", _BY_NAME, op, (out, a, weights, None, where), named)
    if weights is not None:
        raise ValueError("reduce: give mean or weights, not both")
    return reduce_each(
        "reduce", _BY_NAME | _ABOUT_MEAN, op, (out, a, mean, None, where), named, _ABOUT_MEAN
    )


def __getattr__(name: str) -> Any:
    """Older pickles of `sum` and its kin name this module."""
    package = sys.modules["fastidx"]
    if name not in package.__all__:
        raise AttributeError(name)
    return getattr(package, name)

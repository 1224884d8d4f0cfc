"""Scans: running sums, extremes, means and fills."""

import math
from typing import Any

from .._arrays.operands import SortedLabels, unwrap, with_codes
from .._core.dispatch import dispatch
from .._primitives.scan import SCAN
from .labels import Labels


def as_by(who: str, by: Any, plain: bool = False) -> tuple[Any, int | None]:
    """The index that `by` stands for, and its size if it brings one. With `plain`, no plan."""
    if type(by) is Labels:
        return with_codes(by._index), by._size
    if type(plan := unwrap(by)) is SortedLabels:
        return (by._twin or plan).labels if plain else by, math.prod(plan.sizes)
    if type(by) is tuple and any(hasattr(x, "__len__") or type(x) is Labels for x in by):
        raise TypeError(f"{who}: by must be one array of labels; fx.factorize makes one of a tuple")
    return list(by) if type(by) is tuple else by, None


def scan(
    a: Any,
    op: str = "sum",
    *,
    axis: int = 0,
    by: Any = None,
    reverse: bool = False,
    alpha: float | None = None,
    ddof: float = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Place k of the result is `op` of places 0 to k, or with `reverse` of the last down to k.

    `op` is "sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "count", "first",
    "last", "ewm", their "nan" forms, "any", "all" or "logsumexp". "nanlast" is a forward fill, and
    "ewm" the mean with the weights `(1 - alpha)**age`. `out` may be `a`.

    `by` labels the axis with integers, a `Labels` or a `Plan`, in any order; only the places with
    k's label then take part. A place with nothing yet, or without a label, holds what an empty
    group holds.

    >>> fx.scan([1, 2, 3, 4], by=[0, 1, 0, 1])
    array([1, 2, 4, 6])
    >>> fx.scan([np.nan, 2, np.nan, 5], "nanlast")
    array([nan,  2.,  2.,  5.])
    """
    index, groups = (None, None) if by is None else as_by("scan", by)
    return dispatch(
        SCAN, (out, a, None, index, None), (op, axis, reverse, alpha, ddof, dtype, groups)
    )

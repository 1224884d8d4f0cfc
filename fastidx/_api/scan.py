"""Scans: running sums, extremes, means and fills."""

import math
from typing import Any

from .._engine.dispatch import dispatch
from .._families.scan.scan import SCAN
from .._model.operands import SortedLabels, unwrap
from . import results
from .labels import Labels, require_aligned_labels
from .parameters import documented


def as_by(who: str, by: Any, plain: bool = False) -> tuple[Any, int | None]:
    """The index that `by` stands for, and its number of groups if it brings one.

    With `plain`, a plan is replaced by its array of labels.
    """
    if type(by) is Labels:
        return by._index, by._size
    if type(plan := unwrap(by)) is SortedLabels:
        return (by._framework_plan or plan).labels if plain else by, math.prod(plan.sizes)
    if type(by) is tuple and any(hasattr(x, "__len__") or type(x) is Labels for x in by):
        raise TypeError(f"{who}: by must be one array of labels; fx.factorize makes one of a tuple")
    return list(by) if type(by) is tuple else by, None


@results.array
@documented
def scan(
    a: object,
    op: str = "sum",
    *,
    axis: int = 0,
    by: object = None,
    reverse: bool = False,
    alpha: float | None = None,
    fill: object = None,
    ddof: float = 0,
    dtype: object = None,
    out: object = None,
) -> Any:
    """A running sum, or any other running statistic: place k is `op` of the places 0 to k.

    This is `np.cumsum`, `np.maximum.accumulate`, and pandas' `expanding`, `ffill` and `ewm`.

    Parameters
    ----------
    a : array_like
        The values.
    op : str, default "sum"
        One of "sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "count",
        "first", "last", "ewm", "any", "all" and "logsumexp". All but the last three have a form
        that skips NaN. "nanlast" fills gaps forward, and "ewm" is the exponentially weighted mean.
    axis : int, default 0
        The axis to run along.
    by : 1-D array_like of ints, Labels or Plan, optional
        A group for each place of the axis, in any order. Each group then runs on its own, and the
        result stays in the order of the input.
    reverse : bool, default False
        Run from the last place to the first.
    alpha : float, optional
        For "ewm": a value that is `age` places old has the weight `(1 - alpha)**age`. It must be
        above 0 and at most 1.
    fill : scalar, optional
        The result at a place that has had no value yet, or that has no label. Where the result's
        type has no NaN, a place that needs it is otherwise a ValueError.
    $ddof $dtype
    out : array, optional
        An array of the result's shape, which is then written and returned. It may be `a`.

    Returns
    -------
    array
        Of the shape of `a`. Without `fill`, a place that has had no value yet holds what an empty
        group holds in `fx.group_reduce`, and a place that has no label holds NaN.

    Examples
    --------
    >>> fx.scan([1, 2, 3, 4], by=[0, 1, 0, 1])
    array([1, 2, 4, 6])
    >>> fx.scan([np.nan, 2, np.nan, 5], "nanlast")
    array([nan,  2.,  2.,  5.])
    """
    if type(by) is Labels:
        require_aligned_labels(SCAN, (None, a, None, by, None), axis)
    index, groups = (None, None) if by is None else as_by("scan", by)
    options = (op, axis, reverse, alpha, ddof, dtype, groups, fill)
    return dispatch(SCAN, (out, a, None, index, None), options)

"""Scans: running sums, extremes, means and fills."""

from typing import Any

from .._engine.dispatch import dispatch
from .._families.scan.scan import SCAN
from . import results
from .labels import require_aligned_labels
from .lines import aligned_by, as_by, as_times
from .parameters import documented


@results.array
@documented
def scan(
    a: object,
    op: str = "sum",
    *,
    axis: int = 0,
    by: object = None,
    reverse: bool = False,
    other: object = None,
    where: object = True,
    alpha: float | None = None,
    halflife: object = None,
    on: object = None,
    limit: int | None = None,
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
        One of "sum", "prod", "mean", "var", "std", "skew", "kurtosis", "cov", "corr", "slope",
        "min", "max", "argmin", "argmax", "count", "first", "last", "ewm", "any", "all" and
        "logsumexp". All but the last three have a form that skips NaN. "nanlast" fills gaps
        forward, and "ewm" is the exponentially weighted mean.
    axis : int, default 0
        The axis to run along.
    by : 1-D array_like of ints, Labels or Plan, optional
        A group for each place of the axis, in any order. Each group then runs on its own, and the
        result stays in the order of the input.
    reverse : bool, default False
        Run from the last place to the first.
    $other $kept_where
    alpha : float, optional
        For "ewm": a value that is `age` places old has the weight `(1 - alpha)**age`. It must be
        above 0 and at most 1.
    halflife : float or timedelta, optional
        For "ewm", in place of `alpha`: the age at which a value has half its weight. It is a number
        of places, or with `on` a length or a duration.
    on : 1-D array_like of numbers or dates, optional
        For "ewm": a time for each place of the axis, which must not decrease within a group.
    limit : int, optional
        For "nanlast": the most places after a value that it fills.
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
    >>> fx.scan([1, np.nan, np.nan], "nanlast", limit=1)
    array([ 1.,  1., nan])
    >>> fx.scan([0, 5], "ewm", halflife=10, on=[0, 20])
    array([0., 4.])
    """
    has_nat = False
    if on is None:
        index, groups = aligned_by(SCAN, (None, a, other, by, where), axis)
    else:
        require_aligned_labels(SCAN, (None, a, other, (by, on), where), axis)
        labels, groups = (None, None) if by is None else as_by("scan", by, plain=True)
        if halflife is not None:
            on, halflife, has_nat = as_times("scan", on, "halflife", halflife)
        index = (on,) if by is None else (labels, on)
        halflife = float(halflife) if has_nat else halflife  # type: ignore[arg-type]
    options = (op, axis, reverse, alpha, ddof, dtype, groups, fill, limit, halflife, has_nat)
    return dispatch(SCAN, (out, a, other, index, where), options)

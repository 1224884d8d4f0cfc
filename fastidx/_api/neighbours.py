"""Ranks, the top few and shifts, along an axis or within its groups."""

from typing import Any

from .._engine.dispatch import dispatch, invoke
from .._families.labels.sorting import inferred_size
from .._families.neighbours.rank import RANK
from .._families.neighbours.shift import SHIFT
from .._families.neighbours.top import TOP_PLACES, TOP_VALUES, PlaceOptions
from . import results
from .lines import aligned_by
from .parameters import documented


@results.array
@documented
def rank(
    a: object,
    *,
    axis: int = 0,
    by: object = None,
    method: str = "average",
    descending: bool = False,
    dtype: object = None,
    out: object = None,
) -> Any:
    """The rank of each value, counted from 1, as SciPy's `rankdata` or pandas' `rank` gives it.

    Parameters
    ----------
    a : array_like
        Real numbers, dates or durations. NaN and NaT have the rank NaN, and do not count.
    $line_axis $by
    method : {"average", "min", "max", "dense", "ordinal"}, default "average"
        What equal values get: the mean, the least or the greatest of their ranks; one rank, with
        no gap after it; or their ranks in the order of their places.
    descending : bool, default False
        Whether the greatest value has the rank 1.
    dtype : dtype, optional
        The type of the result, by default float64. It may be an integer type, unless the method is
        "average" or some rank is NaN.
    $out

    Returns
    -------
    array
        Of the shape of `a`. A place that `by` gives no label holds NaN.

    Examples
    --------
    >>> fx.rank([30, 10, np.nan, 30])
    array([2.5, 1. , nan, 2.5])
    >>> fx.rank([5, 7, 6, 1], by=[0, 0, 1, 1], descending=True)
    array([2., 1., 1., 2.])
    """
    index, groups = aligned_by(RANK, (None, a, None, by, None), axis)
    return dispatch(RANK, (out, a, None, index, None), (axis, groups, method, descending, dtype))


@results.values_and_positions
@documented
def top_k(
    a: object,
    k: int,
    *,
    axis: int = 0,
    by: object = None,
    largest: bool = True,
    fill: object = None,
) -> Any:
    """The k greatest or least values, and where they are. NaN and NaT are skipped.

    Parameters
    ----------
    a : array_like
        Real numbers, dates or durations.
    k : int
        How many to find.
    $line_axis $by
    largest : bool, default True
        Whether to find the greatest values, or else the least.
    fill : scalar, optional
        The value where there are fewer than k. By default it is NaN or NaT; for a type that has
        neither, such a place is a ValueError.

    Returns
    -------
    values : array
        With k places instead of the axis, or with `by` the two axes (groups, k). The best comes
        first, and among equals the earlier.
    positions : array of int64
        The place of each along the axis. Where there are fewer than k, it is the axis' length.

    Examples
    --------
    >>> fx.top_k([3, 9, 4, 9], 3)
    (array([9, 9, 4]), array([1, 3, 2]))
    >>> fx.top_k([3.0, 9.0, 4.0], 2, by=[0, 1, 0])[0]
    array([[ 4.,  3.],
           [ 9., nan]])
    """
    index, groups = aligned_by(TOP_PLACES, (None, a, None, by, None), axis)
    size = groups
    if index is not None and groups is None:
        size = (inferred_size("top_k", index, "raise") or (None,))[0]
    options = PlaceOptions(axis, groups, k, largest, size)
    positions = invoke(TOP_PLACES, options, data=a, index=index)
    return dispatch(TOP_VALUES, (None, a, None, positions, None), (axis, fill)), positions


@results.same_type
@documented
def shift(
    a: object,
    n: int = 1,
    *,
    axis: int = 0,
    by: object = None,
    fill: object = None,
    out: object = None,
) -> Any:
    """Give each place the value that is n places earlier, as pandas' `shift` or SQL's `LAG` does.

    Parameters
    ----------
    a : array_like
        Values of any type that `fx.gather` takes.
    n : int, default 1
        How many places to look back. A negative number looks ahead.
    $line_axis $by
    fill : scalar, optional
        The result where there is no such value, or no label. By default it is NaN or NaT; for a
        type that has neither, such a place is a ValueError.
    $out

    Returns
    -------
    array
        Of the type and shape of `a`.

    Examples
    --------
    >>> fx.shift([1.0, 2.0, 3.0, 4.0], by=[0, 1, 0, 1])
    array([nan, nan,  1.,  2.])
    >>> fx.shift([1, 2, 3], -1, fill=0)
    array([2, 3, 0])
    """
    index, groups = aligned_by(SHIFT, (None, a, None, by, None), axis)
    return dispatch(SHIFT, (out, a, None, index, None), (axis, groups, n, fill))

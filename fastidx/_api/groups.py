"""Reductions and softmax by group and by segment."""

from typing import Any

from numpy import ndarray

from .._engine.dispatch import dispatch
from .._families.labels.sorting import inferred_size
from .._families.reduce.groups import GROUP_REDUCE, GROUP_REDUCE_TWO
from .._families.reduce.segments import (
    SEGMENT_RANGES,
    SEGMENT_RANGES_TWO,
    SEGMENT_REDUCE,
    SEGMENT_REDUCE_TWO,
)
from .._families.softmax.softmax import GROUP_SOFTMAX, SEGMENT_SOFTMAX
from .._inputs.kinds import PYTHON_SCALARS
from . import results
from .labels import as_groups, has_labels, require_aligned_labels
from .parameters import documented
from .reduce import with_other


@results.array_per_op
@documented
def group_reduce(
    values: object,
    index: object,
    op: str | tuple[str, ...] = "sum",
    *,
    size: object = None,
    axis: int = 0,
    weights: object = None,
    other: object = None,
    where: object = True,
    fill: object = None,
    ddof: float = 0,
    dtype: object = None,
    out: object = None,
    bounds: str = "raise",
    method: str = "deterministic",
    q: object = None,
    interpolation: str = "linear",
) -> Any:
    """Reduce the values that share a label, as SQL's `GROUP BY` or pandas' `groupby` does.

    With `values` of shape (N, D) and `index` of shape (N,), the result has shape (size, D). To
    group by strings, dates or ranges of values, make the labels with `fx.factorize` or `fx.bins`.

    Parameters
    ----------
    values : array_like or IndexedView
        The values. A scalar stands for every row, which is a way to count the labels.
    $labels $group_op $size $label_axis $group_weights $other $kept_where $empty_fill $ddof
    $dtype $outs $label_bounds
    method : {"deterministic", "exact", "atomic"}, default "deterministic"
        As in `fx.scatter`. "exact" gives the true sum or mean, rounded once, so the order of the
        rows does not matter.
    $q $interpolation

    Returns
    -------
    array or tuple of arrays
        Of the shape of `values`, except that `size` replaces the labelled axes. "argmin" and
        "argmax" give positions along those axes, counted in C order if there are several.

    Examples
    --------
    >>> fx.group_reduce([1.0, 2.0, 6.0], [0, 2, 2], "mean")
    array([ 1., nan,  4.])
    >>> fx.group_reduce(1, ([0, 1, 1], [1, 0, 0]), "count", size=(2, 2))
    array([[0, 1],
           [2, 0]])
    """
    if type(index) is not ndarray and has_labels(index):
        primitive, second = (GROUP_REDUCE, weights) if other is None else (GROUP_REDUCE_TWO, other)
        require_aligned_labels(primitive, (None, values, second, index, where), axis)
        index, size, bounds = as_groups("group_reduce", index, size, bounds)
    elif size is None:
        size = inferred_size("group_reduce", index, bounds)
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (op, size, axis, fill, ddof, dtype, bounds, method, weak, q, interpolation)
    operands = (out, values, weights, index, where)
    if other is None:
        return dispatch(GROUP_REDUCE, operands, options)
    return dispatch(*with_other(GROUP_REDUCE_TWO, operands, options, other))


@results.array_per_op
@documented
def segment_reduce(
    values: object,
    offsets: object,
    op: str | tuple[str, ...] = "sum",
    *,
    axis: int = 0,
    weights: object = None,
    other: object = None,
    where: object = True,
    fill: object = None,
    ddof: float = 0,
    dtype: object = None,
    out: object = None,
    stops: object = None,
    q: object = None,
    interpolation: str = "linear",
    method: str = "deterministic",
) -> Any:
    """Reduce each run of neighbouring rows, given the offsets at which the runs start and end.

    Parameters
    ----------
    $values $offsets $group_op $segment_axis $group_weights $other $kept_where $empty_fill $ddof
    $dtype $outs
    stops : 1-D array_like of ints, optional
        With these, segment k is `offsets[k]:stops[k]`, and segments may overlap and come in any
        order. If neither array decreases, the time is linear in the input plus the output. They
        cannot be combined with `method="exact"`.
    $q $interpolation $sum_method

    Returns
    -------
    array or tuple of arrays
        Of the shape of `values`, but with one place along `axis` for each segment. "argmin" and
        "argmax" count from the start of the axis, not of the segment.

    Examples
    --------
    >>> fx.segment_reduce([4, 5, 6], [0, 2, 2, 3])
    array([9, 0, 6])
    >>> fx.segment_reduce([4, 5, 6], [0, 1], "median", stops=[3, 3])
    array([5. , 5.5])
    """
    weak = weights is not None and type(weights) in PYTHON_SCALARS
    options = (op, axis, fill, ddof, dtype, weak, method, q, interpolation)
    primitive, of_two = SEGMENT_REDUCE, SEGMENT_REDUCE_TWO
    if stops is not None:
        primitive, of_two = SEGMENT_RANGES, SEGMENT_RANGES_TWO
        offsets = tuple([list(x) if type(x) is tuple else x for x in (offsets, stops)])
    operands = (out, values, weights, offsets, where)
    if other is None:
        return dispatch(primitive, operands, options)
    return dispatch(*with_other(of_two, operands, options, other))


@results.array
@documented
def group_softmax(
    values: object,
    index: object,
    *,
    size: object = None,
    axis: int = 0,
    out: object = None,
    bounds: str = "raise",
) -> Any:
    """Turn the values of each group into shares that add up to 1: `exp(x) / sum(exp(x))`.

    Parameters
    ----------
    $values $labels $size $label_axis $out $label_bounds

    Returns
    -------
    array
        Floats, of the shape of `values`. Dropped entries get 0, and so does a group that is all
        `-inf`. A group that holds NaN or `+inf` gets NaN.

    Examples
    --------
    >>> fx.group_softmax([1e9, 5.0, 1e9], [0, 1, 0])
    array([0.5, 1. , 0.5])
    """
    if type(index) is not ndarray and has_labels(index):
        require_aligned_labels(GROUP_SOFTMAX, (None, values, None, index, None), axis)
        index, size, bounds = as_groups("group_softmax", index, size, bounds)
    elif size is None:
        size = inferred_size("group_softmax", index, bounds)
    return dispatch(GROUP_SOFTMAX, (out, values, None, index, None), (size, axis, bounds))


@results.array
@documented
def segment_softmax(values: object, offsets: object, *, axis: int = 0, out: object = None) -> Any:
    """Turn the values of each segment into shares that add up to 1: `exp(x) / sum(exp(x))`.

    Parameters
    ----------
    $values $offsets $segment_axis $out

    Returns
    -------
    array
        Floats, of the shape of `values`. Entries outside all segments get 0.

    Examples
    --------
    >>> fx.segment_softmax([3.0, 3.0, 7.0, 1.0], [0, 2, 3])
    array([0.5, 0.5, 1. , 0. ])
    """
    return dispatch(SEGMENT_SOFTMAX, (out, values, None, offsets, None), (axis,))

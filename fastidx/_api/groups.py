"""Reductions and softmax by group and by segment."""

import math
from typing import Any, NamedTuple

import numpy as np

from .. import _cpu
from .._core.arrays import allocate, as_array, as_axis, as_data, converted, hand_over, to_host
from .._core.backend import backend, is_cupy
from .._core.dtypes import COMPLEX128, FLOAT64, INT64
from .._core.indices import raise_bad_index
from .._core.labels import as_labels
from .._core.ops import OPS, check_atomic, check_choice, default_type, describe, empty_result
from .._core.reducing import Prepared, chosen_type, optional_out, prepare, result_array
from .._core.routing import routed
from .._core.work import Array, Data, DType, Groups, Indexing, Reduction, Rows, Shape, Values
from .plan import Plan
from .view import QUICK

_SOFTMAX = Reduction("softmax", FLOAT64, fill=np.zeros((), COMPLEX128))


class _Grouping(NamedTuple):
    indexing: Indexing  # its shape is that of the values
    shape: Shape  # of the result


def _labelled(who: str, data: Data, labels: Shape, axis: Any) -> tuple[Shape, int, int]:
    """The shape of the values, and where in it the axes of labels of this shape start and end."""
    shape = data.shape if data.ndim else labels
    start = as_axis(who, axis, max(len(shape), 1))
    end = start + len(labels)
    if shape[start:end] != labels:
        raise ValueError(
            f"{who}: the index has shape {labels}, but values, of shape {shape}, "
            f"has {shape[start:end]} from axis {start} on"
        )
    return shape, start, end


def _grouping(who: str, data: Data, labels: Indexing, sizes: Shape, axis: Any) -> _Grouping:
    shape, start, end = _labelled(who, data, labels.shape, axis)
    return _Grouping(labels._replace(shape=shape, axis=start), shape[:start] + sizes + shape[end:])


def _labels(
    who: str,
    data: Data,
    index: Any,
    size: Any,
    axis: Any,
    bounds: str,
    out: Array | None,
    atomic: bool = False,
) -> tuple[Indexing, Shape]:
    if not isinstance(index, Plan):
        return as_labels(who, index, size, bounds, out)
    index._check(who, size, bounds)
    shape, _, end = _labelled(who, data, index.shape, axis)
    return index._indexing(shape[end:], atomic), index._sizes


def _with_fill(who: str, op: str, work: Prepared, fill: Any) -> Reduction:
    return work.reduction._replace(fill=empty_result(who, op, work.result.dtype, fill))


@_cpu.Recipes
def _plain_recipe(op: str, dtype: DType) -> tuple[Reduction, DType] | None:
    """How to reduce groups with the default keywords, or None if the call needs a closer look."""
    if op not in OPS or op.endswith("count"):
        return None
    try:
        result = default_type(op, dtype)
        return describe(op, op, dtype, result)._replace(fill=empty_result(op, op, result)), result
    except TypeError:
        return None


def _quickly(values: Any, index: Any, op: str, size: Any, axis: Any, ddof: Any) -> Array | None:
    plain = type(values) in QUICK and type(axis) is type(ddof) is int and axis == ddof == 0
    return _cpu.quick_groups(values, index, op, size, _plain_recipe) if plain else None


def _reduce_atomically(op: str, work: Prepared, indexing: Indexing, reduction: Reduction) -> None:
    """Start each group that has values from one of them or from the identity, then add them all."""
    result, kernels, adds = work.result, backend(work.result), op in ("sum", "xor")
    assert reduction.fill is not None
    kernels.copy(result, reduction.fill)
    if not adds or any(reduction.fill.tobytes()):
        kernels.assign(result, indexing, np.zeros((), result.dtype) if adds else work.values.data)
    kernels.scatter_atomic(result, indexing, work.values, reduction)


def group_reduce(
    values: Any,
    index: Any,
    op: str = "sum",
    *,
    size: Any = None,
    axis: int = 0,
    weights: Any = None,
    fill: Any = None,
    ddof: float = 0,
    dtype: Any = None,
    out: Any = None,
    bounds: str = "raise",
    method: str = "deterministic",
) -> Any:
    """Reduce the values that share a label.

    `index` labels as many axes of `values` as it has, from `axis` on, and one axis of length `size`
    (by default the largest label plus one) replaces them. A tuple of label arrays, with a tuple
    `size`, gives an axis each. A `Plan` may stand in for the index. Scalar `values` broadcast. A
    negative label is an error, unless `bounds="drop"` skips it.

    `op` is any but "set". An empty group holds `fill`: by default the op's identity, -1 for the
    arg ops, and otherwise NaN (0 in an integer result). The arg ops give flat C-order positions
    within the labelled axes.

    >>> fx.group_reduce([1.0, 2.0, 6.0], [0, 2, 2], "mean")
    array([ 1., nan,  4.])
    >>> fx.group_reduce(1, ([0, 1, 1], [1, 0, 0]), "count", size=(2, 2))
    array([[0, 1],
           [2, 0]])
    """
    plain = weights is fill is dtype is out is None and size is not None
    if plain and (bounds, method) == ("raise", "deterministic"):
        result = _quickly(values, index, op, size, axis, ddof)
        if result is not None:
            return result
    return _group_reduce(
        values, index, op, size, axis, weights, fill, ddof, dtype, out, bounds, method
    )


@routed("values weights out", "index")
def _group_reduce(
    values: Any,
    index: Any,
    op: str,
    size: Any,
    axis: int,
    weights: Any,
    fill: Any,
    ddof: float,
    dtype: Any,
    out: Any,
    bounds: str,
    method: str,
) -> Any:
    who = "group_reduce"
    check_choice(who, "op", op, OPS)
    atomic = check_atomic(who, op, method)
    target = optional_out(who, out)
    data = as_data(who, "values", values, target)
    indexing, shape = _grouping(
        who, data, *_labels(who, data, index, size, axis, bounds, target, atomic), axis
    )
    work = prepare(
        who, op, data, indexing.shape, shape, dtype, target, weights, ddof, private=atomic
    )
    reduction = _with_fill(who, op, work, fill)
    try:
        if atomic:
            _reduce_atomically(op, work, indexing, reduction)
        else:
            backend(work.result).scatter(
                work.result, indexing, work.values, reduction, "overwritten"
            )
    except _cpu.BadIndex:
        raise_bad_index(who, "size", shape, indexing)
    return hand_over(work.result, target, out)


def _segments(who: str, data: Data, offsets: Any, axis: Any) -> tuple[Array, int, Shape]:
    """A checked copy of the offsets, the axis, and the shape of the result."""
    axis = as_axis(who, axis, data.ndim)
    given = as_array(who, "offsets", offsets)
    if given.ndim != 1 or given.size == 0:
        raise ValueError(
            f"{who}: offsets has shape {given.shape}, but needs one axis and at least one entry"
        )
    if given.dtype.kind not in "iu":
        raise TypeError(
            f"{who}: offsets has type {given.dtype}, but must hold 64-bit integers at most"
        )
    ends, length = converted(given, INT64), data.shape[axis]
    falls = ends[1:] < ends[:-1]
    if (ends[0] < 0) | (ends[-1] > length) | falls.any():
        given, ends, falls = map(to_host, (given, ends, falls))
        outside = (ends < 0) | (ends > length)
        k = int(outside.argmax() if outside.any() else falls.argmax() + 1)
        reason = (
            f"axis {axis} of values has length {length}"
            if outside[k]
            else f"offsets[{k - 1}] is {ends[k - 1]}, and offsets cannot decrease"
        )
        raise ValueError(f"{who}: offsets[{k}] is {given[k]}, but {reason}")
    return ends, axis, (*data.shape[:axis], len(ends) - 1, *data.shape[axis + 1 :])


def segment_reduce(
    values: Any,
    offsets: Any,
    op: str = "sum",
    *,
    axis: int = 0,
    weights: Any = None,
    fill: Any = None,
    ddof: float = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Reduce each stretch `offsets[k]:offsets[k + 1]` of an axis.

    The ops and `fill` are those of `group_reduce`. Arg positions count from the start of the axis.

    >>> fx.segment_reduce([4, 5, 6], [0, 2, 2, 3])
    array([9, 0, 6])
    """
    if weights is fill is dtype is out is None:
        result = _quickly(values, offsets, op, None, axis, ddof)
        if result is not None:
            return result
    return _segment_reduce(values, offsets, op, axis, weights, fill, ddof, dtype, out)


@routed("values weights out", "offsets")
def _segment_reduce(
    values: Any,
    offsets: Any,
    op: str,
    axis: int,
    weights: Any,
    fill: Any,
    ddof: float,
    dtype: Any,
    out: Any,
) -> Any:
    who = "segment_reduce"
    check_choice(who, "op", op, OPS)
    target = optional_out(who, out)
    data = as_data(who, "values", values, target)
    ends, axis, shape = _segments(who, data, offsets, axis)
    work = prepare(who, op, data, data.shape, shape, dtype, target, weights, ddof)
    backend(work.result).reduce_segments(
        work.result, data.shape, axis, ends, work.values, _with_fill(who, op, work, fill)
    )
    return hand_over(work.result, target, out)


def _softmax_result(who: str, data: Data, shape: Shape, target: Array | None) -> Array:
    dtype = chosen_type(None, target, default_type("logsumexp", data.dtype))
    describe(who, "logsumexp", data.dtype, dtype)  # which takes and gives the same types
    return result_array(who, shape, dtype, target, data)


@routed("values out", "index")
def group_softmax(
    values: Any,
    index: Any,
    *,
    size: Any = None,
    axis: int = 0,
    out: Any = None,
    bounds: str = "raise",
) -> Any:
    """Softmax among the values that share a label; the result has the shape of `values`.

    The labels are those of `group_reduce`. Dropped entries get 0, and so does a group that is all
    `-inf`.

    >>> fx.group_softmax([1e9, 5.0, 1e9], [0, 1, 0])
    array([0.5, 1. , 0.5])
    """
    who = "group_softmax"
    target = optional_out(who, out)
    data = as_data(who, "values", values, target)
    labels, sizes = _labels(who, data, index, size, axis, bounds, target)
    entries: Indexing | None = labels
    if not labels.terms or math.prod(sizes) > 2 * math.prod(labels.shape):
        # Only the labels that occur get a scale.
        known = index if isinstance(index, Plan) else Plan._of(who, labels, sizes, bounds)
        unique, offsets, order = known._groups
        sizes = (len(unique),)
        home = data.array if isinstance(data, Rows) else data
        # A label per entry is faster, and a plan that is used again keeps them.
        by_groups = known is not index and not is_cupy(home) and not is_cupy(order)
        slots: Any = None if by_groups else backend(unique).xp.arange(len(unique), dtype=INT64)
        labels = known._indexing(None)._replace(axes=1, groups=Groups(slots, offsets, order))
        entries = None if by_groups else labels._replace(terms=(known._inverse,), groups=None)
        del known, unique  # which frees the labels of a plan that was made here
    indexing, shape = _grouping(who, data, labels, sizes, axis)
    result = _softmax_result(who, data, indexing.shape, target)
    scales = allocate(who, shape, COMPLEX128, result)
    try:
        backend(result).scatter(scales, indexing, Values(data), _SOFTMAX, "overwritten")
        if entries is None:
            axes = indexing.axis, indexing.entry_dims
            _cpu.softmax_groups(result, data, scales, *axes, offsets, order)
        else:
            backend(result).softmax(
                result, data, scales, entries._replace(shape=indexing.shape, axis=indexing.axis)
            )
    except _cpu.BadIndex:
        raise_bad_index(who, "size", shape, indexing)
    return hand_over(result, target, out)


@routed("values out", "offsets")
def segment_softmax(values: Any, offsets: Any, *, axis: int = 0, out: Any = None) -> Any:
    """Softmax within each stretch `offsets[k]:offsets[k + 1]`; entries outside all of them get 0.

    >>> fx.segment_softmax([3.0, 3.0, 7.0, 1.0], [0, 2, 3])
    array([0.5, 0.5, 1. , 0. ])
    """
    who = "segment_softmax"
    target = optional_out(who, out)
    data = as_data(who, "values", values, target)
    ends, axis, shape = _segments(who, data, offsets, axis)
    result = _softmax_result(who, data, data.shape, target)
    scales = allocate(who, shape, COMPLEX128, result)
    kernels = backend(result)
    kernels.reduce_segments(scales, data.shape, axis, ends, Values(data), _SOFTMAX)
    if isinstance(result, np.ndarray):
        _cpu.softmax_groups(result, data, scales, axis, 1, ends, None)
    else:
        labels = kernels.segment_labels(ends, data.shape[axis])
        kernels.softmax(result, data, scales, Indexing(data.shape, axis, 1, 1, (labels,), "drop"))
    return hand_over(result, target, out)

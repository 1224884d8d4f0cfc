"""Reductions by group and by segment."""

from typing import Any, NoReturn

import numpy as np

from .._core.backends import Backend, Kernel, backend_of
from .._core.bad_index import explain_offsets
from .._core.exact import in_two_passes
from .._core.primitive import Index, Primitive
from .._model.arguments import as_axis
from .._model.calls import Call, OutMode, Scatter, SegmentLabels, SegmentReduce
from .._model.dtypes import INT64, INTEGER, is_time, native, numeric_kind
from .._model.indexing import Bounds, Form, group_sizes, grouping_of, indexing_of
from .._model.lengths import surely
from .._model.methods import WITHOUT_ATOMICS, check_method
from .._model.ops import EXTREMES, OPS, SET, State, as_op, reduction_for
from .._model.reducing import check_reducing
from .._model.specs import DATA, WEIGHTS, Array, DType, Shape, ShapeDtype, Specs


def check_groups(
    who: str,
    x: Specs,
    endless: bool,
    op: Any,
    size: Any,
    axis: Any,
    fill: Any,
    ddof: Any,
    dtype: Any,
    bounds: Any,
    method: Any,
    weak: bool,
) -> Call[Scatter]:
    op = as_op(who, op)
    check_method(who, op, method)
    indexing = grouping_of(
        who, x.data.shape, x.index, group_sizes(who, x.index, size, bounds), axis, bounds
    )
    shapes, atomic = (indexing.shape, indexing.entry_axes, indexing.table), method == "atomic"
    found = check_reducing(who, op, x, *shapes, dtype, ddof, weak, method, watches=not atomic)
    result = found.result
    if op.state in EXTREMES and numeric_kind(result.dtype) is INTEGER:
        # An atomic would narrow the values before it compares them.
        atomic = atomic and np.can_cast(x.data.dtype, result.dtype)
    atomic = atomic and not is_time(x.data.dtype)  # no atomic knows that NaT must spread
    if atomic:  # it writes the fill before it has checked the labels, so it must not write `out`
        result = result._replace(dtype=result.dtype if x.out is None else native(result.dtype))
        own = reduction_for(who, op, result.dtype, result.dtype)
        own = own._replace(overflow=found.reduction.overflow)
        found = found._replace(reduction=own, result=result, in_place=False)
    atomic = atomic and result.dtype.isnative
    work = Scatter(indexing, op, found.with_fill(op, fill), OutMode.OVERWRITTEN, atomic)
    return found.call(work, endless)


def _atomically(work: Scatter, out: Array, values: Any, weights: Any, index: Any, _: None) -> None:
    """Reduce by group with atomics, which need a value to start from.

    `out` first gets the fill. Each group that has values is then set to 0 for a sum or xor, or else
    to one of its own values, which the other ops may take in twice.
    """
    assert work.reduction is not None and work.reduction.fill is not None
    backend = backend_of(out)
    fill = work.reduction.fill
    adds = work.op.state in (State.SUM, State.XOR)
    backend.copy(out, fill.array())
    if not adds or any(fill.data):
        first = np.zeros((), out.dtype) if adds else values
        backend.assign(
            Scatter(work.indexing, SET, None, OutMode.EXCLUDED), out, first, None, index, None
        )
    backend.scatter_atomic(work, out, values, weights, index, None)


def select_groups(work: Scatter, backend: Backend) -> Kernel:
    return _atomically if work.atomic else in_two_passes(backend.scatter, work.reduction)


def _check_lines(who: str, x: Specs, size: int) -> Call[Scatter]:
    """A sum by group for each line along the last axis, which has labels of its own."""
    op, table = OPS["sum"], (*x.index.shape[:-1], size)
    indexing = indexing_of(who, "size", table, x.index, Form.ALONG, -1, Bounds.DROP)
    found = check_reducing(who, op, x, indexing.shape, range(0), table, None)
    reduction = found.with_fill(op)
    return found.call(Scatter(indexing, op, reduction, OutMode.OVERWRITTEN))


def require_offset_type(who: str, name: str, dtype: DType) -> None:
    if dtype.kind not in "iu":
        raise TypeError(f"{who}: {name} has type {dtype}, but must hold 64-bit integers at most")


def check_offsets(who: str, x: Specs, axis: Any) -> tuple[int, Shape]:
    """The axis, and the shape with a place on it for each segment."""
    shape, offsets = x.data.shape, x.index
    axis = as_axis(who, axis, len(shape))
    if len(offsets.shape) != 1 or surely(offsets.shape[0] == 0):
        raise ValueError(
            f"{who}: offsets has shape {offsets.shape}, but needs one axis and at least one entry"
        )
    require_offset_type(who, "offsets", offsets.dtype)
    return axis, (*shape[:axis], offsets.shape[0] - 1, *shape[axis + 1 :])


def _check_segments(
    who: str,
    x: Specs,
    op: Any,
    axis: Any,
    fill: Any,
    ddof: Any,
    dtype: Any,
    weak: bool,
    method: Any = "deterministic",
) -> Call[SegmentReduce]:
    op, shape = as_op(who, op), x.data.shape
    check_method(who, op, method, WITHOUT_ATOMICS)
    axis, table = check_offsets(who, x, axis)
    found = check_reducing(
        who, op, x, shape, [axis], table, dtype, ddof, weak, method, watches=True
    )
    reduction = found.with_fill(op, fill)
    return found.call(SegmentReduce(shape, axis, op, reduction))


def raise_bad_offsets(who: str, work: SegmentReduce, offsets: Array) -> NoReturn:
    explain_offsets(who, work.axis, work.shape[work.axis], offsets)


def _check_labels(who: str, x: Specs, length: int) -> Call[SegmentLabels]:
    return Call(who, ShapeDtype((length,), INT64), SegmentLabels(length))


def _label(
    work: SegmentLabels, out: Array, data: None, weights: None, offsets: Array, _: None
) -> None:
    backend = backend_of(out)
    backend.copy(
        out, backend.segment_labels(backend.checked_offsets(offsets, work.length), work.length)
    )


GROUP_REDUCE = Primitive(
    "group_reduce",
    "out? values weights? index -",
    check_groups,
    select_groups,
    fixed=(False,),
    lengths="size",
    views=(DATA, WEIGHTS),
    index=Index.TUPLE | Index.PLAN,
    labels=True,
    streams=True,
)
# It takes the number of bins.
HISTOGRAM_ALONG = Primitive("histogram.along", "- weights - x -", _check_lines, select_groups)
SEGMENT_REDUCE = Primitive(
    "segment_reduce",
    "out? values weights? offsets -",
    _check_segments,
    lambda work, backend: in_two_passes(backend.reduce_segments, work.reduction),
    views=(DATA, WEIGHTS),
    explain=raise_bad_offsets,
)
SEGMENT_LABELS = Primitive(
    "segment_reduce.labels",
    "- - - offsets -",
    _check_labels,
    lambda *_: _label,
    lengths="length",
    explain=lambda who, work, offsets: explain_offsets(who, 0, work.length, offsets),
)

"""Reductions over axes and segments."""

from .._model.calls import Reduce, SegmentReduce
from .._model.ops import POSITIONAL
from . import layout
from .buffers import Buffer
from .operands import Sink, Source, values_for
from .reduction_tree import ReductionTree, Segments, reduce_along
from .schedule import Schedule, scheduled
from .segments import trusted_offsets
from .states import resumable


@scheduled
@resumable
def reduce(
    schedule: Schedule,
    work: Reduce,
    out: Buffer,
    a: Buffer,
    weights: Buffer | None,
    index: None,
    where: Buffer | None,
    first_position: int,
) -> None:
    if not out.size:
        return
    shape, reduction, a = work.shape, work.reduction, values_for(schedule, work.reduction, a)
    if weights and work.moved_axis is not None:
        a, weights = a.moved_last(work.moved_axis), weights.moved_last(work.moved_axis)
    source = Source(shape, a, weights, where, reduction.cast_to, work.conjugate)
    sink = Sink(schedule, out, reduction, source.typed, first_position=first_position)
    kept = [d for d in range(len(shape)) if d not in work.axes]
    strides = out.strides if out.ndim < len(shape) else [out.strides[d] for d in kept]
    axes = layout.axes(shape, **source.strides)
    lanes = [axes[d].with_strides(out=stride) for d, stride in zip(kept, strides, strict=True)]
    entries = [axes[d] for d in sorted(work.axes)] or [layout.axis(1)]
    tree, n = ReductionTree(schedule, lanes, entries, [], source, sink), layout.size(entries)
    tree = tree if reduction.state in POSITIONAL else tree.in_memory_order()
    tree.run(Segments(1, n, first=n))


@scheduled
@resumable
def reduce_segments(
    schedule: Schedule,
    work: SegmentReduce,
    out: Buffer,
    values: Buffer,
    weights: Buffer | None,
    offsets: Buffer,
    where: None,
    first_position: int,
) -> None:
    reduction, length = work.reduction, work.shape[work.axis]
    segments = Segments(offsets.size - 1, length, trusted_offsets(schedule, offsets, length))
    if out.size:
        values = values_for(schedule, reduction, values)
        source = Source(work.shape, values, weights, None, reduction.cast_to)
        sink = Sink(schedule, out, reduction, source.typed, first_position=first_position)
        reduce_along(schedule, work.axis, source, sink, segments)

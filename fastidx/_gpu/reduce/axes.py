"""Reductions over axes."""

import numpy as np

from ..._model.calls import Reduce
from ..._model.ops import POSITIONAL, Reduction
from .. import layout, tuning
from ..buffers import WIDEST_LOAD, Buffer, dense_strides
from ..layout import Axis
from ..operands import Sink, Source, values_for
from ..schedule import Schedule, scheduled
from ..sources import WARP
from .states import resumable
from .tree import Periods, ReductionTree, lanes_at_once


def _are_few_columns(lanes: list[Axis], entries: list[Axis], source: Source, sink: Sink) -> bool:
    """Whether the values are many dense rows that are too short, or too odd, for wide loads."""
    if len(entries) > 1 or not source.typed or source.sparse or source.weights:
        return False
    row, item = lanes[-1].length, source.itemsize
    is_dense = (lanes[-1].stride("values"), entries[0].stride("values")) == (item, row * item)
    is_odd = row * item % WIDEST_LOAD != 0 and 1 < row < tuning.few_columns
    is_long = entries[0].length >= tuning.folded_rows * WARP * WIDEST_LOAD // item
    return is_dense and is_odd and is_long and lanes_at_once(source, sink.op) > 1


def _reduce_few_columns(
    schedule: Schedule, lanes: list[Axis], rows: Axis, source: Source, sink: Sink, how: Reduction
) -> None:
    """Take many rows side by side as one long row, and then merge the states of each column."""
    *outer, columns = lanes
    side_by_side, size = WARP * WIDEST_LOAD // source.itemsize, sink.op.state
    shape = (*(each.length for each in outer), side_by_side, columns.length)
    states, strides = schedule.empty(shape, np.dtype(f"V{size}")), dense_strides(shape, size)
    # The stride of `index` keeps the long row apart from the outer axes.
    own = [
        each.with_strides(out=stride, index=1)
        for each, stride in zip(outer, strides[:-2], strict=True)
    ]
    own.append(layout.axis(side_by_side * columns.length, values=source.itemsize, out=size))
    long_rows, longer = rows.in_steps_of(side_by_side), rows.length % side_by_side * columns.length
    values = Source(source.shape, source.data, cast_to=how.cast_to, unit=side_by_side)
    to_states = Sink(
        schedule, states, how._replace(to_states=False), True, wide=how.to_states, to_states=True
    )
    tree = ReductionTree(schedule, own, [long_rows], values, to_states, longer=longer)
    tree.run(Periods(1, long_rows.length, first=long_rows.length))

    *of_outer, of_rows, of_columns = (
        layout.axis(n, values=s) for n, s in zip(shape, strides, strict=True)
    )
    results = [
        x.with_strides(out=y.stride("out"))
        for x, y in zip([*of_outer, of_columns], lanes, strict=True)
    ]
    tree = ReductionTree(schedule, results, [of_rows], Source(shape, states, of_states=True), sink)
    tree.run(Periods(1, side_by_side, first=side_by_side))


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
    lanes, n = source.outer_first(lanes), layout.size(entries)
    entries = (
        layout.merged(entries) if reduction.state in POSITIONAL else source.outer_first(entries)
    )
    if _are_few_columns(lanes, entries, source, sink):
        _reduce_few_columns(schedule, lanes, entries[0], source, sink, reduction)
    else:
        ReductionTree(schedule, lanes, entries, source, sink).run(Periods(1, n, first=n))

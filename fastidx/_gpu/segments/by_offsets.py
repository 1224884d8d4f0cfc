"""Reductions of the segments that offsets mark."""

from ..._model.calls import SegmentReduce
from .. import layout
from ..buffers import Buffer
from ..groups.offsets import trusted_offsets
from ..operands import Sink, Source, values_for
from ..reduce.states import resumable
from ..schedule import Schedule, scheduled
from .tiles import Ends, Segments, reduce_tiles


@scheduled
@resumable
def reduce_segments(
    schedule: Schedule,
    work: SegmentReduce,
    out: Buffer,
    values: Buffer,
    weights: Buffer | None,
    offsets: Buffer,
    where: Buffer | None,
    first_position: int,
) -> None:
    reduction, axis, length = work.reduction, work.axis, work.shape[work.axis]
    segments = Segments(trusted_offsets(schedule, offsets, length), length)
    if not out.size:
        return
    values = values_for(schedule, reduction, values)
    source = Source(work.shape, values, weights, where, reduction.cast_to)
    sink = Sink(schedule, out, reduction, source.typed, first_position=first_position)
    lanes = layout.axes(out.shape, out=out.strides, **source.strides)
    entries = lanes.pop(axis).with_strides(out=0)._replace(length=length)
    slots = layout.axis(out.shape[axis], out=out.strides[axis])
    reduce_tiles(schedule, lanes, [entries], segments, source, Ends.of(sink, [slots]))

"""Scans, and reductions over ranges that may overlap."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays.operands import Ranges
from ..._model.calls import RangeReduce, Scan
from ..._model.dtypes import INT64
from ..._model.ops import Reduction
from ..._model.ranges import Origin
from ..._model.specs import Array, Shape
from .. import layout, sources
from ..buffers import Buffer
from ..gather.move import add_copy, add_fill
from ..layout import axes_struct, nearest_last
from ..operands import Sink, Source, values_for
from ..schedule import Schedule, Struct, divide_up, kernel, scheduled
from ..sources import BLOCK
from .windows import add_counted_windows

_FAN_OUT = 1 << sources.constant("ranges/ranges.cu", "kFanOutBits")


class _Reading(NamedTuple):
    """The fields of RangeSpec that say how ranges are read."""

    run: int = 1
    reverse: bool = False
    origin: Origin = Origin.AXIS
    before: int = 0
    min_count: int = 1
    factor: float = 1.0


def _reduce(
    schedule: Schedule,
    out: Buffer,
    source: Source,
    shape: Shape,
    axis: int,
    reduction: Reduction,
    ranges: Struct,
    count: int,
    reading: _Reading,
) -> None:
    """Grow the tree over the values of this shape, and reduce `count` ranges with it."""
    order = ranges[2]
    length = shape[axis] if order is None else order.size
    sink = Sink(schedule, out, reduction, source.typed, wide=True)
    levels, nodes = [], length
    while (nodes := nodes // _FAN_OUT) > 0:
        levels.append(nodes)
    tree = schedule.empty(
        (*shape[:axis], sum(levels), *shape[axis + 1 :]), np.dtype(f"V{sink.op.state}")
    )
    lanes = layout.axes(out.shape, out=out.strides, index=tree.strides, **source.strides)
    own = lanes[axis]

    def launch(count: int, reading: _Reading, complete: int, grows: bool) -> None:
        runs = layout.axis(divide_up(count, reading.run), cell=1)
        threads = [runs if each is own else each for each in nearest_last(lanes, "values", "out")]
        schedule.launch(
            kernel("ranges/ranges.cu", "reduce_ranges", sink.op.name, source.traits, sink.type),
            divide_up(layout.size(threads), BLOCK),
            *(axes_struct(threads), ranges, (count, length, *reading, own.strides)),
            *((tree, complete, grows), source.struct, sink.struct),
        )

    for complete, nodes in enumerate(levels):
        launch(nodes, reading._replace(run=1), complete, True)
    launch(count, reading, len(levels), False)


@scheduled
def _reduce_ranges(
    schedule: Schedule,
    work: RangeReduce,
    out: Buffer,
    values: Buffer,
    weights: Buffer | None,
    ranges: Struct,
) -> None:
    how, reach = work.how, work.reach
    assert isinstance(how, Reduction)
    source = Source(work.shape, values_for(schedule, how, values), weights, cast_to=how.cast_to)
    reading = _Reading(origin=reach.origin, before=reach.before, min_count=work.min_count)
    _reduce(schedule, out, source, work.shape, work.axis, how, ranges, ranges[0].size, reading)


def reduce_ranges(
    work: RangeReduce, out: Array, values: Any, weights: Any, ranges: Ranges, _: None
) -> None:
    if out.size:
        _reduce_ranges(work, out, values, weights, tuple(ranges))


@scheduled
def _scan(
    schedule: Schedule, work: Scan, out: Buffer, a: Buffer, groups: Any, in_place: bool
) -> None:
    """A scan is a reduction over the ranges that end at each place.

    It can work in place, since a thread takes the places of one node of the first level, and finds
    all earlier values in the tree. A group may start within a node, whose values another thread
    then overwrites. So a scan by group first copies values that are in place.
    """
    how, count = work.reduction, work.shape[work.axis]
    ranges: Struct = (None,) * 4
    if groups is not None:
        offsets, order = groups
        starts, ends = (schedule.empty(order.shape, INT64) for _ in range(2))
        add_counted_windows(schedule, starts, ends, offsets, count, count)
        if in_place:
            a, given = schedule.empty(a.shape, a.dtype), a
            add_copy(schedule, a, given)
        if order.size < count:
            assert how.fill is not None
            add_fill(schedule, out, how.fill)
        count, ranges = order.size, (ends if work.reverse else starts, None, order, order)
    source = Source(work.shape, values_for(schedule, how, a), cast_to=how.cast_to)
    reading = _Reading(_FAN_OUT, work.reverse, min_count=work.min_count, factor=1 - work.alpha)
    _reduce(schedule, out, source, work.shape, work.axis, how, ranges, count, reading)


def scan(work: Scan, out: Any, a: Any, _: None, groups: Any, where: None) -> None:
    if out.size:
        in_place = not isinstance(a, np.ndarray) and out.data.ptr == a.data.ptr
        _scan(work, out, a, groups, in_place)

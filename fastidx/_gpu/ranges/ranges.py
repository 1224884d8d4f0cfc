"""Reductions over ranges that may overlap."""

import numpy as np

from ..._model.calls import RangeReduce
from ..._model.operands import Data, Ranges
from ..._model.ops import Reduction
from ..._model.ranges import RangeSource
from ..._model.specs import Array
from ..._model.windows import WindowSpec
from .. import layout, sources, tuning
from ..buffers import Buffer
from ..layout import axes_struct, nearest_last
from ..lines import Groups
from ..operands import Sink, Source, is_typed, values_for
from ..schedule import Declined, Schedule, Struct, divide_up, kernel, scheduled, unless_declined
from ..sources import BLOCK
from ..windows.along import along_lines, along_times
from .windows import measure_ranges

_FAN_OUT = 1 << sources.constant("ranges/ranges.cu", "kFanOutBits")
_RUN = 8  # windows that share a core


def _by_tree(
    schedule: Schedule, work: RangeReduce, source: Source, sink: Sink, ranges: Struct
) -> None:
    (starts, _, order, _), shape, axis, range_spec = ranges, work.shape, work.axis, work.range_spec
    length, state = shape[axis] if order is None else order.size, sink.op.state
    # No node is longer than a window of a known size.
    longest = min(range_spec.size, length) if range_spec.source is RangeSource.COUNTED else length
    levels = [length // _FAN_OUT**k for k in range(1, int((longest.bit_length() + 2) // 3))]
    tree = schedule.empty((*shape[:axis], sum(levels), *shape[axis + 1 :]), np.dtype(f"V{state}"))
    lanes = layout.axes(sink.out.shape, out=sink.out.strides, index=tree.strides, **source.strides)
    own, types = lanes[axis], (sink.op.name, source.traits, sink.type)
    spec = length, range_spec.origin, range_spec.before, work.min_count, own.strides

    def launch(count: int, run: int, complete: int, grows: bool) -> None:
        runs = layout.axis(divide_up(count, run), cell=1)
        threads = [runs if each is own else each for each in nearest_last(lanes, "values", "out")]
        schedule.launch(
            kernel("ranges/ranges.cu", "reduce_ranges", *types, run),
            divide_up(layout.size(threads), BLOCK),
            *(axes_struct(threads), ranges, (count, *spec)),
            *((tree, complete, grows), source.struct, sink.struct),
            shared=BLOCK * run * state if run > 1 else 0,
        )

    for complete, nodes in enumerate(levels):
        launch(nodes, 1, complete, True)
    are_windows = source.typed and range_spec.source in (RangeSource.COUNTED, RangeSource.TIMED)
    run = min(_RUN, tuning.least_shared_bytes // (BLOCK * state)) if are_windows else 1
    launch(starts.size, run, len(levels), False)


@scheduled
def _reduce_ranges(
    schedule: Schedule,
    work: RangeReduce,
    out: Buffer,
    values: Buffer,
    weights: Buffer | None,
    ranges: Struct,
    where: Buffer | None,
) -> None:
    how = work.how
    assert isinstance(how, Reduction)
    source = Source(work.shape, values_for(schedule, how, values), weights, where, how.cast_to)
    _by_tree(schedule, work, source, Sink(schedule, out, how, source.typed), ranges)


def reduce_ranges(
    work: RangeReduce, out: Array, values: Data, weights: Data | None, ranges: Ranges, where: object
) -> None:
    if out.size:
        _reduce_ranges(work, out, values, weights, tuple(ranges), where)


@unless_declined
@scheduled
def _roll_groups(
    schedule: Schedule,
    work: RangeReduce,
    out: Buffer,
    a: Buffer,
    other: Buffer | None,
    listing: Struct,
    size: int,
) -> None:
    how, range_spec, (offsets, order, starts) = work.how, work.range_spec, listing
    assert isinstance(how, Reduction)
    # Each group is given room for one more window, which must not outweigh its own places.
    if order is not None and not 0 < (offsets.size - 1) * size <= 2 * order.size:
        raise Declined
    source = Source(work.shape, values_for(schedule, how, a), other, cast_to=how.cast_to)
    ends = source, Sink(schedule, out, how, source.typed), order and Groups(offsets, order)
    if starts is not None:
        is_done = along_times(schedule, work, starts, size, *ends)
    else:
        spec = WindowSpec(work.axis, size, 1, 1, range_spec.before, work.shape[work.axis])
        is_done = along_lines(schedule, spec, range_spec.border, how, work.min_count, *ends)
    if not is_done:
        raise Declined


def roll_groups(
    work: RangeReduce,
    out: Array,
    a: Array,
    other: object,
    offsets: Array,
    order: object,
    starts: object,
) -> bool:
    if not (out.size and is_typed(work.shape)):
        return False
    size = work.range_spec.size if starts is None else measure_ranges(Ranges(starts))[0]
    return _roll_groups(work, out, a, other, (offsets, order, starts), size)

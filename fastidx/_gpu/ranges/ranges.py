"""Reductions over ranges that may overlap."""

from typing import Any

import numpy as np

from ..._arrays.operands import Ranges
from ..._model.calls import RangeReduce
from ..._model.ops import Reduction
from ..._model.ranges import Marks
from ..._model.specs import Array
from ..._model.windows import WindowSpec
from .. import layout, sources, tuning
from ..buffers import Buffer
from ..layout import axes_struct, nearest_last
from ..lines import Groups
from ..operands import Sink, Source, values_for
from ..schedule import Declined, Schedule, Struct, divide_up, kernel, scheduled, unless_declined
from ..sources import BLOCK
from ..windows.along import along_lines

_FAN_OUT = 1 << sources.constant("ranges/ranges.cu", "kFanOutBits")
_RUN = 8  # windows that share a core


def _by_tree(
    schedule: Schedule, work: RangeReduce, source: Source, sink: Sink, ranges: Struct
) -> None:
    (starts, _, order, _), shape, axis, reach = ranges, work.shape, work.axis, work.reach
    length, state = shape[axis] if order is None else order.size, sink.op.state
    # No node is longer than a window of a known size.
    longest = min(reach.size, length) if reach.marks is Marks.COUNTED else length
    levels = [length // _FAN_OUT**k for k in range(1, int((longest.bit_length() + 2) // 3))]
    tree = schedule.empty((*shape[:axis], sum(levels), *shape[axis + 1 :]), np.dtype(f"V{state}"))
    lanes = layout.axes(sink.out.shape, out=sink.out.strides, index=tree.strides, **source.strides)
    own = lanes[axis]

    def launch(count: int, run: int, complete: int, grows: bool) -> None:
        runs = layout.axis(divide_up(count, run), cell=1)
        threads = [runs if each is own else each for each in nearest_last(lanes, "values", "out")]
        schedule.launch(
            kernel(
                "ranges/ranges.cu", "reduce_ranges", sink.op.name, source.traits, sink.type, run
            ),
            divide_up(layout.size(threads), BLOCK),
            *(
                axes_struct(threads),
                ranges,
                (count, length, reach.origin, reach.before, work.min_count, own.strides),
            ),
            *((tree, complete, grows), source.struct, sink.struct),
            shared=BLOCK * run * state if run > 1 else 0,
        )

    for complete, nodes in enumerate(levels):
        launch(nodes, 1, complete, True)
    are_windows = source.typed and reach.marks in (Marks.COUNTED, Marks.MEASURED)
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
) -> None:
    how = work.how
    assert isinstance(how, Reduction)
    source = Source(work.shape, values_for(schedule, how, values), weights, cast_to=how.cast_to)
    _by_tree(schedule, work, source, Sink(schedule, out, how, source.typed), ranges)


def reduce_ranges(
    work: RangeReduce, out: Array, values: Any, weights: Any, ranges: Ranges, _: None
) -> None:
    if out.size:
        _reduce_ranges(work, out, values, weights, tuple(ranges))


@unless_declined
@scheduled
def roll_groups(
    schedule: Schedule, work: RangeReduce, out: Buffer, a: Buffer, offsets: Buffer, order: Buffer
) -> None:
    how, reach = work.how, work.reach
    assert isinstance(how, Reduction)
    # Each group is given room for one more window, which must not outweigh its own places.
    if not 0 < (offsets.size - 1) * reach.size <= 2 * order.size:
        raise Declined
    source = Source(work.shape, values_for(schedule, how, a), cast_to=how.cast_to)
    spec = WindowSpec(work.axis, reach.size, 1, 1, reach.before, work.shape[work.axis])
    sink, groups = Sink(schedule, out, how, source.typed), Groups(offsets, order)
    if not along_lines(schedule, spec, reach.border, how, work.min_count, source, sink, groups):
        raise Declined

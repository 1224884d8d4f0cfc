"""Planning the launches of tree.cu and short.cu."""

from typing import NamedTuple

import numpy as np

from ..._model.dtypes import BOOL
from .. import layout, sources, tuning
from ..buffers import WIDEST_LOAD, Buffer, alignment
from ..layout import Axis, axes_struct, axis_struct, merged
from ..operands import FAR, Sink, Source, TypedOp
from ..schedule import Schedule, Struct, divide_up, kernel
from ..sources import BATCH, BLOCK, WARP

BYTE = np.dtype(np.uint8)
_LEVELS = sources.constant("reduce/tree.cu", "kLevels")
# The most values for one thread: its three nested sums then have at most 64, 64 and 32 terms.
_MOST_IN_SERIES = sources.constant("reduce/tree.cu", "kRun") ** 3 // 2


class Periods(NamedTuple):
    """The struct Periods of tree.cu; `number` is its `count`."""

    number: int
    entries: int
    origin: int = 0
    period: int = 0
    first: int = 0
    second: int = 0


class _ThreadGroup(NamedTuple):
    """The threads that share a task, as powers of two."""

    along_lanes: int
    along_entries: int


def _log(n: int) -> int:
    """The base-2 logarithm, rounded down, and 0 for anything below 1."""
    return int(max(n, 1).bit_length()) - 1


def lanes_at_once(source: Source, op: TypedOp) -> int:
    """How many neighbouring lanes a thread can take with one load."""
    widest = WIDEST_LOAD // source.itemsize
    is_plain = not (source.weights or source.sparse) and source.cast_to in (None, BOOL)
    if widest == WIDEST_LOAD and op.adds and is_plain:  # a sum of bytes takes one register
        return widest
    states = tuning.register_bytes // (op.partial_size * (1 if op.associative else 3))
    return min(widest, 1 << _log(states))


class ReductionTree:
    """Reduces `entries` for each of the `lanes`.

    The results of neighbouring segments are `slot_stride` bytes apart. In each row of lanes, the
    first `longer` ones have one more entry.
    """

    def __init__(
        self,
        schedule: Schedule,
        lanes: list[Axis],
        entries: list[Axis],
        source: Source,
        sink: Sink,
        slot_stride: int = 0,
        longer: int = 0,
    ) -> None:
        self.schedule, self.source, self.sink = schedule, source, sink
        self.entries, self.slot_stride, self.longer = merged(entries), slot_stride, longer
        # A tree without entries only serves `merge`, whose lanes keep the order of the partials.
        self.lanes = source.outer_first(lanes) if entries else merged(lanes)
        self.step, self.pack, self.across, self.tasks_inside = layout.axis(1), 1, False, False

    def _is_dense(self, axis: Axis) -> bool:
        indexed = axis.stride("value_rows") or axis.stride("weight_rows")
        return axis.stride("values") == self.source.data.dtype.itemsize and not indexed

    def _choose_packs(self, whole: bool) -> None:
        """Choose how many values one load takes, and along which axis.

        The choice shapes the order of a float sum, so it must not depend on an array's address.
        """
        source, entry, lane = self.source, self.entries[-1], self.lanes[-1]
        if source.of_states or not source.typed:
            return
        if whole and self._is_dense(entry):
            widest = WIDEST_LOAD // source.itemsize
            pack = widest if len(self.entries) == 1 else min(widest, alignment(entry.length))
            if pack > 1 and entry.length >= pack:
                self.step, self.pack = entry, pack
        elif self._is_dense(lane):
            pack = lanes_at_once(source, self.sink.op)
            if source.sparse or lane.length < tuning.shifted_row * pack:
                pack = min(pack, alignment(lane.length))
            if pack > 1:
                self.step, self.pack, self.across = lane.with_strides(cell=1), int(pack), True
                packs = self.step.in_steps_of(self.pack)
                self.lanes[-1] = packs._replace(length=divide_up(lane.length, self.pack))
        if self.pack > 1 and not self._is_aligned():
            source.allow_shifts()

    def _is_aligned(self) -> bool:
        """Whether every pack starts at a multiple of its size."""
        if self.across and self.step.length % self.pack:
            return False
        others = [x for x in (*self.lanes, *self.entries) if x is not self.step and x.length > 1]
        return all(
            alignment(a.misalignment, *(x.stride(name) for x in others))
            >= self.pack * a.dtype.itemsize
            for name, a in (("values", self.source.data), ("weights", self.source.weights))
            if a and self.step.stride(name)
        )

    def _packs(self) -> Struct:
        return self.step.strides, self.step.length, self.longer

    def _group(self, tasks: int, loads: int, width: int, item: int) -> _ThreadGroup:
        """Choose the threads that share each task.

        A task takes `loads` loads of `item` bytes in each lane, and `width` lanes lie side by side.
        """
        along_lanes = min(_log(2 * width - 1), _log(WARP))
        # Enough for whole cache lines, then a warp for a long task, then enough to fill the device.
        in_a_line = tuning.cache_line // (item << along_lanes)
        along = min(_log(in_a_line), _log(loads // 2), _log(WARP) - along_lanes)
        while along + along_lanes < _log(WARP if self.sink.op.is_large else BLOCK) and (
            (along + along_lanes < _log(WARP) and loads >> along > BATCH << tuning.serial_shift)
            or (
                layout.size(self.lanes) * tasks << along < tuning.threads and loads >> along > BATCH
            )
        ):
            along += 1
        return _ThreadGroup(along_lanes if along else 0, along)

    def _row_bytes(self) -> int:
        """The size of one tile's partials, of which each lane has one."""
        lanes = layout.size(self.lanes) * (self.pack if self.across else 1)
        return lanes * self.sink.op.partial_size

    def _merging_group(self, tasks: int, tiles: int) -> _ThreadGroup:
        width = min(layout.size(self.lanes), tuning.merged_lanes)
        return self._group(tasks, tiles, width, self.sink.op.partial_size)

    def _plan_whole(
        self, entries: int, width: int, item: int
    ) -> tuple[list[int], list[_ThreadGroup]]:
        """For one segment: the shift of each level of tiles, and each launch's thread group."""
        depth = 1 if self.across else self.pack
        group = self._group(1, entries // depth, width, item)
        each = entries // depth >> group.along_entries
        share = each * (layout.size(self.lanes) << group.along_entries) // (2 * tuning.threads)
        share = min(max(_log(share), tuning.serial_shift), _log(_MOST_IN_SERIES // depth))
        if each < 2 << share:
            return [], [group]
        shifts, groups = [share + group.along_entries + _log(depth)], [group]
        while True:
            tiles = divide_up(entries, 1 << shifts[-1])
            groups.append(self._merging_group(1, tiles))
            step = groups[-1].along_entries + tuning.serial_shift
            if tiles <= 1 << step or len(shifts) == _LEVELS:
                return shifts, groups
            shifts.append(shifts[-1] + step)

    def _plan_segments(
        self, segments: Periods, width: int, item: int
    ) -> tuple[list[int], list[_ThreadGroup]]:
        """As `_plan_whole`, for several segments."""
        longest = max(segments.first, segments.second) or segments.entries
        last = self._group(
            segments.number, min(segments.entries // segments.number, longest), width, item
        )
        step = last.along_entries + tuning.serial_shift + tuning.segment_shift
        step = max(step, divide_up(_log(longest), _LEVELS))
        # Wide rows get long tiles, so that the partials stay small.
        lowest = max(step, _log(2 * self._row_bytes() // tuning.partial_bytes))
        shifts = list(range(lowest, _log(longest // 2) + 1, step))
        groups = [
            self._merging_group(segments.entries >> shift, 1 << step)
            if k
            else self._group(segments.entries >> shift, 1 << shift, width, item)
            for k, shift in enumerate(shifts)
        ]
        return shifts, [*groups, last]

    def _as_short(self, width: int, item: int) -> bool:
        """Launch short.cu, if each lane has few entries and the lanes can keep the device busy."""
        entries, lanes = self.entries[0], layout.size(self.lanes)
        loads = entries.length // (1 if self.across else self.pack)
        is_short = len(self.entries) == 1 and 0 < entries.length <= tuning.short_row
        if self.longer or not (self.source.typed and is_short):
            return False
        along = 0
        if width == 1 and not self.across:  # half a cache line at a time, or a few loads a thread
            along = min(_log(tuning.cache_line // (2 * item)), _log(loads // 2), _log(WARP))
        if loads >> along > BATCH and lanes << along < tuning.threads // 2:
            return False
        self.schedule.launch(
            kernel("reduce/short.cu", "reduce_short", *self._types()),
            divide_up(lanes << along, BLOCK),
            *(axes_struct(self.lanes), axis_struct(entries), self._packs(), along),
            *(self.source.struct, self.sink.struct),
        )
        return True

    def _types(self) -> tuple[str | int, ...]:
        return self.sink.op.name, self.source.traits, self.sink.type, self.pack, self.across

    def run(self, segments: Periods) -> None:
        if not segments.number:
            return
        whole = segments.number == 1 and segments.origin == 0 and segments.first == segments.entries
        self._choose_packs(whole)
        distance = self.source.distance
        inner = distance(self.entries[-1]) if self.entries[-1].length > 1 else FAR
        # The lanes that lie closer together in memory than two entries do.
        width = layout.size(x for x in self.lanes if distance(x) <= inner * self.pack**self.across)
        item, self.tasks_inside = self.source.itemsize * self.pack, width == 1
        if whole and self._as_short(width, item):
            return
        if whole:
            shifts, groups = self._plan_whole(segments.entries, width, item)
        else:
            shifts, groups = self._plan_segments(segments, width, item)
        tiles = [divide_up(segments.entries, 1 << shift) for shift in shifts]
        levels = [
            (self.schedule.empty((n * self._row_bytes(),), BYTE), shift)
            for n, shift in zip(tiles, shifts, strict=True)
        ]
        for ready, group in enumerate(groups):
            self._launch(segments, levels, ready, tiles[ready] if ready < len(tiles) else 0, group)

    def merge(self, partials: Buffer, rows: int) -> None:
        """Finish each lane from rows of partials that another kernel has made."""
        self._launch(
            Periods(1, rows, first=rows), [(partials, 0)], 1, 0, self._merging_group(1, rows)
        )

    def _launch(
        self,
        segments: Periods,
        levels: list[tuple[Buffer, int]],
        ready: int,
        tiles: int,
        group: _ThreadGroup,
    ) -> None:
        op, tasks = self.sink.op, tiles or segments.number
        lane_sets = divide_up(layout.size(self.lanes), 1 << group.along_lanes)
        inner = layout.axis(tasks if self.tasks_inside else lane_sets, cell=1)
        tree: Struct = (ready, tiles, *levels, bytes(16 * (_LEVELS - len(levels))))
        self.schedule.launch(
            kernel("reduce/tree.cu", "reduce", *self._types()),
            divide_up(tasks * lane_sets << sum(group), BLOCK),
            *map(axes_struct, (self.lanes, self.entries)),
            *(self._packs(), self.slot_stride, segments, tree),
            *((*group, self.tasks_inside, axis_struct(inner)),),
            *(self.source.struct, self.sink.struct),
            shared=BLOCK * op.partial_size if 1 << sum(group) > WARP else 0,
        )


def reduce_along(
    schedule: Schedule, axis: int, source: Source, sink: Sink, segments: Periods
) -> None:
    """Reduce the segments of one axis, each into its place along that axis of the result."""
    out = sink.out
    lanes = layout.axes(out.shape, out=out.strides, **source.strides)
    entries = lanes.pop(axis).with_strides(out=0)._replace(length=segments.entries)
    ReductionTree(schedule, lanes, [entries], source, sink, out.strides[axis]).run(segments)

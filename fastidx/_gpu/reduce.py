"""Reductions over axes and segments, and the planning of the kernel that all reductions share."""

from typing import NamedTuple

import numpy as np

from .._core.work import Array, Reduction, Rows, Shape, Values
from . import layout, sources, tuning
from .gather import copy
from .launch import Struct, divide_up, kernel, launch
from .layout import Axis, axes_struct, axis_struct, merged
from .memory import empty, on_device
from .operands import Sink, Source, recipe_for
from .sources import BATCH, BLOCK, WARP

_LEVELS = sources.constant("reduce.cu", "kLevels")
# The most values for one thread: its three nested sums then have at most 64, 64 and 32 terms.
_MOST_IN_SERIES = sources.constant("reduce.cu", "kRun") ** 3 // 2
_FAR = 1 << 62


class Segments(NamedTuple):
    """The struct of this name in reduce.cu."""

    number: int
    entries: int
    offsets: Array | None = None
    unique: Array | None = None
    order: Array | None = None
    long_order: bool = False
    origin: int = 0
    period: int = 0
    first: int = 0
    second: int = 0


class _Team(NamedTuple):
    """Its threads, as powers of two."""

    along_lanes: int
    along_entries: int


def _log(n: int) -> int:
    """Rounded down, and 0 for anything below 1."""
    return max(n, 1).bit_length() - 1


class Reducer:
    """Reduces `entries` for each of the `lanes`; `slots` says where each segment's results go."""

    def __init__(
        self, lanes: list[Axis], entries: list[Axis], slots: list[Axis], source: Source, sink: Sink
    ) -> None:
        self.slots, self.source, self.sink, self.entries = slots, source, sink, merged(entries)
        self.lanes = merged(lanes if not entries else sorted(lanes, key=self._outer_first))
        self.step, self.pack, self.across = layout.axis(1), 1, False
        self.tasks_inside = False

    def _distance(self, axis: Axis) -> int:
        """How far apart neighbours along this axis are in memory, as far as that is known."""
        parts = ((self.source.data, "value_rows"), (self.source.weights, "weight_rows"))
        rows = [abs(x.stride) for x, name in parts if isinstance(x, Rows) and axis.stride(name)]
        return max(rows, default=0) or abs(axis.stride("values") or axis.stride("weights")) or _FAR

    def _outer_first(self, axis: Axis) -> tuple[int, int]:
        return -self._distance(axis), -abs(axis.stride("out"))

    def in_memory_order(self) -> "Reducer":
        """Take the entries in any order, for an op that does not report positions."""
        self.entries = merged(sorted(self.entries, key=self._outer_first))
        return self

    def _is_dense(self, axis: Axis) -> bool:
        indexed = axis.stride("value_rows") or axis.stride("weight_rows")
        return axis.stride("values") == self.source.data.dtype.itemsize and not indexed

    def _choose_packs(self, whole: bool) -> None:
        """Several values to a load. Alignment has no say in it, since the bits depend on it."""
        widest = 16 // self.source.itemsize if self.source.typed else 1
        if self.source.of_states:
            return
        entry, lane, recipe = self.entries[-1], self.lanes[-1], self.sink.recipe
        if whole and self._is_dense(entry):
            pack = widest if len(self.entries) == 1 else min(widest, entry.length & -entry.length)
            if pack > 1 and entry.length >= pack:
                self.step, self.pack = entry, pack
        elif self._is_dense(lane):
            states = 256 // (recipe.tally * (1 if recipe.exact else 3))  # that registers hold
            pack = min(widest, lane.length & -lane.length, 1 << _log(states))
            if pack > 1:
                self.step, self.pack, self.across = lane, pack, True
                self.lanes[-1] = lane.in_steps_of(pack)

    def _team(self, tasks: int, loads: int, width: int, item: int) -> _Team:
        """For tasks of this many loads, where `width` lanes of `item` bytes lie side by side."""
        along_lanes = min(_log(2 * width - 1), _log(WARP))
        # Enough for whole cache lines, then a warp for a long task, then enough to fill the device.
        along = min(_log(128 // (item << along_lanes)), _log(loads // 2), _log(WARP) - along_lanes)
        while along + along_lanes < _log(BLOCK) and (
            (along + along_lanes < _log(WARP) and loads >> along > BATCH << tuning.serial_shift)
            or (
                layout.size(self.lanes) * tasks << along < tuning.threads and loads >> along > BATCH
            )
        ):
            along += 1
        return _Team(along_lanes if along else 0, along)

    def _merging_team(self, tasks: int, tiles: int) -> _Team:
        return self._team(tasks, tiles, min(layout.size(self.lanes), 8), self.sink.recipe.tally)

    def _plan_whole(self, entries: int, width: int, item: int) -> tuple[list[int], list[_Team]]:
        """The shift of each level of tiles, and the team of each launch, for a single segment."""
        depth = 1 if self.across else self.pack
        team = self._team(1, entries // depth, width, item)
        each = entries // depth >> team.along_entries
        share = each * (layout.size(self.lanes) << team.along_entries) // (2 * tuning.threads)
        share = min(max(_log(share), tuning.serial_shift), _log(_MOST_IN_SERIES // depth))
        if each < 2 << share:
            return [], [team]
        shifts, teams = [share + team.along_entries + _log(depth)], [team]
        while True:
            tiles = divide_up(entries, 1 << shifts[-1])
            teams.append(self._merging_team(1, tiles))
            step = teams[-1].along_entries + tuning.serial_shift
            if tiles <= 1 << step or len(shifts) == _LEVELS:
                return shifts, teams
            shifts.append(shifts[-1] + step)

    def _plan_segments(
        self, segments: Segments, width: int, item: int
    ) -> tuple[list[int], list[_Team]]:
        """The same for segments, of which any may be far longer than the average."""
        longest = max(segments.first, segments.second) or segments.entries
        last = self._team(
            segments.number, min(segments.entries // segments.number, longest), width, item
        )
        step = max(last.along_entries + tuning.serial_shift + 2, divide_up(_log(longest), _LEVELS))
        # Wide rows get long tiles, so that the tallies take at most 16 bytes for each entry.
        row = layout.size(self.lanes) * self.pack * self.sink.recipe.tally
        shifts = list(range(max(step, _log(row // 8)), _log(longest // 2) + 1, step))
        teams = [
            self._merging_team(segments.entries >> shift, 1 << step)
            if k
            else self._team(segments.entries >> shift, 1 << shift, width, item)
            for k, shift in enumerate(shifts)
        ]
        return shifts, [*teams, last]

    def run(self, segments: Segments, blank: Array | None = None) -> None:
        """`blank` is written to all of `out` first, once nothing can fail for want of memory."""
        whole = segments.number == 1 and segments.offsets is None and segments.origin == 0
        whole = whole and segments.first == segments.entries
        self._choose_packs(whole)
        inner = self._distance(self.entries[-1]) if self.entries[-1].length > 1 else _FAR
        width = layout.size(
            lane for lane in self.lanes if self._distance(lane) <= inner * self.pack**self.across
        )
        item, self.tasks_inside = self.source.itemsize * self.pack, width == 1
        shifts, teams = (
            self._plan_whole(segments.entries, width, item)
            if whole
            else self._plan_segments(segments, width, item)
            if segments.number
            else ([], [])
        )
        row = layout.size(self.lanes) * (self.pack if self.across else 1) * self.sink.recipe.tally
        tiles = [divide_up(segments.entries, 1 << shift) for shift in shifts]
        levels = [
            (empty((n * row,), np.dtype(np.uint8)), shift)
            for n, shift in zip(tiles, shifts, strict=True)
        ]
        if blank is not None:
            copy(self.sink.out, blank)
        for ready, team in enumerate(teams):
            self._launch(segments, levels, ready, tiles[ready] if ready < len(tiles) else 0, team)

    def merge(self, tallies: Array, rows: int) -> None:
        """Finish each lane from rows of tallies that another kernel has made."""
        self._launch(
            Segments(1, rows, first=rows), [(tallies, 0)], 1, 0, self._merging_team(1, rows)
        )

    def _launch(
        self,
        segments: Segments,
        levels: list[tuple[Array, int]],
        ready: int,
        tiles: int,
        team: _Team,
    ) -> None:
        recipe, tasks = self.sink.recipe, tiles or segments.number
        groups = divide_up(layout.size(self.lanes), 1 << team.along_lanes)
        inner = layout.axis(tasks if self.tasks_inside else groups, cell=1)
        tree: Struct = (ready, tiles, *levels, bytes(16 * (_LEVELS - len(levels))))
        launch(
            kernel(
                "reduce.cu",
                "reduce",
                *(recipe.name, self.source.form, self.sink.type, self.pack, self.across),
            ),
            divide_up(tasks * groups << sum(team), BLOCK),
            *map(axes_struct, (self.lanes, self.entries, self.slots)),
            *(self.step.strides, segments, tree, (*team, self.tasks_inside, axis_struct(inner))),
            *(self.source.struct, self.sink.struct),
            shared=BLOCK * recipe.tally if 1 << sum(team) > WARP else 0,
        )


def _prepare(out: Array, shape: Shape, values: Values, reduction: Reduction) -> tuple[Source, Sink]:
    source = Source(values, shape, reduction.via)
    recipe = recipe_for(reduction, source.data.dtype, source.typed)
    return source, Sink(out, reduction, recipe, source.typed)


def reduce(out: Array, shape: Shape, axes: Shape, values: Values, reduction: Reduction) -> None:
    if not out.size:
        return
    source, sink = _prepare(out, shape, values, reduction)
    kept = [d for d in range(len(shape)) if d not in axes]
    strides = dict(
        zip(kept if out.ndim < len(shape) else range(out.ndim), out.strides, strict=True)
    )
    work = layout.axes(shape, **source.strides)
    lanes = [work[d].with_strides(out=strides[d]) for d in kept]
    entries = [work[d] for d in sorted(axes)] or [layout.axis(1)]
    reducer, n = Reducer(lanes, entries, [], source, sink), layout.size(entries)
    (reducer if "arg" in reduction.kernel else reducer.in_memory_order()).run(
        Segments(1, n, first=n)
    )


def reduce_segments(
    out: Array, shape: Shape, axis: int, offsets: Array, values: Values, reduction: Reduction
) -> None:
    if not out.size:
        return
    source, sink = _prepare(out, shape, values, reduction)
    lanes = layout.axes(shape, out=out.strides, **source.strides)
    entries = lanes.pop(axis).with_strides(out=0)
    slots = layout.axis(out.shape[axis], out=out.strides[axis])
    Reducer(lanes, [entries], [slots], source, sink).run(
        Segments(out.shape[axis], shape[axis], on_device(offsets))
    )

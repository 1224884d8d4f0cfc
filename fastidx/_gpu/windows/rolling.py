"""Rolling windows: in one launch where along.py or filter.py can, and otherwise axis by axis.

Windows that are too long for those are cut down in two ways, in turn. At a step of 1 or 2, runs of
windows share a core, and the cores are windows with a longer step. At a longer step, the axis is
reduced to pieces that end wherever a window starts or ends, and the windows of those pieces have a
step of 1 or 2.
"""

import math
from typing import NamedTuple

import numpy as np

from ... import _cpu
from ..._model.calls import Rolling
from ..._model.dtypes import INT64
from ..._model.specs import Shape
from ..._model.windows import WindowSpec, footprint_array, runs_of
from .. import layout, sources, tuning
from ..buffers import Buffer, dense_strides
from ..layout import axes_struct, nearest_last
from ..operands import Sink, Source, is_typed, values_for
from ..reduce.tree import Periods, reduce_along
from ..schedule import Schedule, Struct, blocks_for, divide_up, kernel, raw_scalar, scheduled
from ..sources import BLOCK
from .along import along_lines
from .filter import by_filter

_RUN = sources.constant("windows/rolling.cu", "kWindowRun")


class _Line(NamedTuple):
    """What one step of rolling reads or writes."""

    array: Buffer
    states: bool  # it holds states, and not values or results
    unit: int = 0  # what a place adds to a position; 0 for states that hold their whole position
    other: Buffer | None = None  # this and `where` are only for a line of values
    where: Buffer | None = None


class _Rolling:
    """The windows along one axis."""

    def __init__(self, schedule: Schedule, work: Rolling, axis: int) -> None:
        self.schedule, self.reduction, self.border = schedule, work.reduction, work.border
        self.axis, self.min_count = axis, work.min_count

    def states(self, like: Buffer, length: int) -> _Line:
        """Room for states, with the axes in the same order in memory as those of `like`."""
        shape = (*like.shape[: self.axis], length, *like.shape[self.axis + 1 :])
        order = sorted(range(like.ndim), key=lambda d: -abs(like.strides[d]))
        room = self.schedule.empty(shape, np.dtype(f"V{_cpu.state_size(self.reduction)}"))
        dense = dense_strides([shape[d] for d in order], room.dtype.itemsize)
        strides = tuple(dense[order.index(d)] for d in range(like.ndim))
        return _Line(room._replace(strides=strides), True)

    def _source_and_sink(self, to: _Line, line: _Line) -> tuple[Source, Sink]:
        a, cast_to = line.array, self.reduction.cast_to
        source = Source(
            a.shape, a, line.other, line.where, cast_to, unit=line.unit, of_states=line.states
        )
        wide = line.states or to.states
        sink = Sink(
            self.schedule, to.array, self.reduction, source.typed, wide=wide, to_states=to.states
        )
        return source, sink

    def _pieces(self, line: _Line, spec: WindowSpec) -> tuple[_Line, WindowSpec]:
        """The states of the pieces, and the same windows over those."""
        whole, rest = spec.size // spec.step, spec.size % spec.step
        each = 2 if whole and rest else 1
        size = each * whole + (rest > 0)
        pieces = self.states(line.array, (spec.windows - 1) * each + size)
        segments = Periods(
            pieces.array.shape[self.axis],
            line.array.shape[self.axis],
            origin=-spec.before,
            period=spec.step,
            first=rest or spec.step,
            second=spec.step - rest if each == 2 else 0,
        )
        reduce_along(self.schedule, self.axis, *self._source_and_sink(pieces, line), segments)
        return pieces, spec._replace(size=size, step=each, before=0)

    def _with_border(self, a: Buffer, spec: WindowSpec) -> Buffer:
        """A view of the places that the windows cover, those in the pads too."""
        places, axis = self.schedule.empty((spec.places,), INT64), self.axis
        chosen = kernel("windows/rolling.cu", "list_places", "i64")
        geometry = places.size, -spec.before, a.shape[axis], self.border
        self.schedule.launch(chosen, blocks_for(places.size, 1), places, *geometry)

        def along(own: int, others: Shape) -> Shape:
            return (*others[:axis], own, *others[axis + 1 :])

        rows = places._replace(
            shape=along(places.size, (1,) * a.ndim), strides=along(INT64.itemsize, (0,) * a.ndim)
        )
        stride = a.strides[axis] if a.shape[axis] > 1 else 0
        return a._replace(
            shape=along(places.size, a.shape),
            strides=along(0, a.strides),
            rows=rows,
            row_stride=stride,
        )

    def run(self, to: _Line, line: _Line, spec: WindowSpec) -> None:
        if not to.array.size:
            return
        how = self.border, self.reduction, self.min_count
        if along_lines(self.schedule, spec, *how, *self._source_and_sink(to, line)):
            return
        if self.border:
            line = line._replace(array=self._with_border(line.array, spec))
            spec = spec._replace(before=0)
        self._roll(to, line, spec, -spec.before * line.unit, spec.step * line.unit)

    def _roll(
        self, to: _Line, line: _Line, spec: WindowSpec, origin: int = 0, pitch: int = 0
    ) -> None:
        a, out, axis = line.array, to.array, self.axis
        spec = spec.without_spare_pads(a.shape[axis])
        size, step, before = spec.size, spec.step, spec.before
        if step > 2 and size > max(tuning.short_window // tuning.stepped_ratio, 2):
            return self._roll(to, *self._pieces(line, spec), origin, pitch)

        source, sink = self._source_and_sink(to, line)
        longest = 2 if sink.op.is_wide else _RUN
        run = longest if step <= 2 and size >= longest * step else 1
        runs, cores, shared = divide_up(spec.windows, run), None, (run - 1) * step
        if run > 1 and size > tuning.short_window:
            cores = self.states(a, runs).array
            core = WindowSpec(axis, size - shared, run * step, 1, before - shared, runs)
            self._roll(_Line(cores, True), line, core)

        strides = {"index": cores.strides} if cores is not None else {}
        lanes = layout.axes(out.shape, out=out.strides, **source.strides, **strides)
        own = lanes[axis]
        marked = layout.axis(runs, cell=1, index=own.stride("index"))
        threads = [marked if x is own else x for x in nearest_last(lanes, "values", "out")]
        geometry = a.shape[axis], spec.windows, size, step, before, own.strides
        self.schedule.launch(
            kernel("windows/rolling.cu", "roll", sink.op.name, source.traits, sink.type, run),
            divide_up(layout.size(threads), BLOCK),
            *(axes_struct(threads), (*geometry, origin, pitch, float(self.min_count))),
            *(source.struct, cores, sink.struct),
        )
        return None


def _by_footprint(schedule: Schedule, work: Rolling, out: Buffer, line: _Line) -> None:
    """Roll along the rows once for each length of a run, and merge those states for each window."""
    specs = tuple(WindowSpec(*map(int, spec)) for spec in work.windows)
    last, runs = specs[-1], runs_of(footprint_array(work.footprint, specs))
    along = _Rolling(schedule, work, last.axis)
    states = along.states(line.array, line.array.shape[last.axis]).array
    totals = schedule.empty(out.shape, states.dtype) if len(runs) > 1 else None
    sink = Sink(schedule, out, work.reduction, is_typed(work.shape), wide=True)
    strides, apart = list(states.strides), [int(states.strides[spec.axis]) for spec in specs]
    for spec in specs:
        strides[spec.axis] *= spec.step
    own = {"index": totals.strides} if totals else {}
    windows = nearest_last(layout.axes(out.shape, out=out.strides, values=strides, **own), "values")
    for k, (size, positions) in enumerate(runs.items()):
        rows = WindowSpec(last.axis, size, 1, 1, 0, work.shape[last.axis] - size + 1)
        shape = (*states.shape[: last.axis], rows.windows, *states.shape[last.axis + 1 :])
        along.run(_Line(states._replace(shape=shape), True), line._replace(unit=1), rows)
        corners = np.unravel_index(positions, [spec.size for spec in specs])
        listed = np.stack([np.dot(apart, corners), positions], axis=1).astype(INT64)
        some: Struct = schedule.constant(raw_scalar(listed.tobytes())), len(listed)
        some = *some, k == 0, k == len(runs) - 1, float(work.min_count)
        schedule.launch(
            kernel("windows/rolling.cu", "merge_runs", sink.op.name, sink.type),
            *(divide_up(out.size, BLOCK), axes_struct(windows), states, some, totals, sink.struct),
        )


@scheduled
def roll(
    schedule: Schedule,
    work: Rolling,
    out: Buffer,
    a: Buffer,
    other: Buffer | None,
    index: None,
    where: Buffer | None,
) -> None:
    """Work has a border only if it `is_plain`, and with a footprint it has no pads at all."""
    if not out.size:
        return
    a, windows = values_for(schedule, work.reduction, a), work.windows
    line = _Line(a, False, other=other, where=where)
    if work.footprint:
        _by_footprint(schedule, work, out, line)
        return
    # With each axis, its unit: what a place along it counts in a position.
    specs = [(s, math.prod(x.size for x in windows[k + 1 :])) for k, s in enumerate(windows)]
    working = [(s, unit) for s, unit in specs if s != (s.axis, 1, 1, 1, 0, a.shape[s.axis])]
    specs, source = working or specs[:1], Source(a.shape, a, cast_to=work.reduction.cast_to)
    if a.size and by_filter(schedule, work, specs, out, source):
        return
    for k, (spec, unit) in enumerate(specs):
        along = _Rolling(schedule, work, spec.axis)
        to = _Line(out, False) if k == len(specs) - 1 else along.states(line.array, spec.windows)
        along.run(to, line._replace(unit=unit), spec)
        line = to

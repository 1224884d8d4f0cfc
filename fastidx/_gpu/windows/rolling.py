"""Rolling windows along one axis.

Long windows are cut down in two ways, in turn. At a step of 1 or 2, runs of windows share a core,
and the cores are windows with a longer step. At a longer step, the axis is reduced to pieces that
end wherever a window starts or ends, and the windows of those pieces have a step of 1 or 2.
"""

from typing import NamedTuple

import numpy as np

from ... import _cpu
from ..._model.calls import Rolling
from ..._model.windows import WindowSpec
from .. import layout, sources, tuning
from ..buffers import Buffer, dense_strides
from ..layout import axes_struct, nearest_last
from ..operands import Sink, Source, values_for
from ..reduce.tree import Periods, reduce_along
from ..schedule import Schedule, divide_up, kernel, scheduled
from ..sources import BLOCK

_RUN = sources.constant("windows/rolling.cu", "kWindowRun")


class _Line(NamedTuple):
    """What one step of rolling reads or writes."""

    array: Buffer
    states: bool  # it holds states, and not values or results
    unit: int = 0  # what a place adds to a position; 0 for states that hold their whole position


class _Rolling:
    def __init__(self, schedule: Schedule, work: Rolling) -> None:
        self.schedule, self.reduction = schedule, work.reduction
        self.axis, self.min_count = work.windows[0].axis, float(work.min_count)

    def _states(self, like: Buffer, length: int) -> _Line:
        """Room for states, with the axes in the same order in memory as those of `like`."""
        shape = (*like.shape[: self.axis], length, *like.shape[self.axis + 1 :])
        order = sorted(range(like.ndim), key=lambda d: -abs(like.strides[d]))
        room = self.schedule.empty(shape, np.dtype(f"V{_cpu.state_size(self.reduction)}"))
        dense = dense_strides([shape[d] for d in order], room.dtype.itemsize)
        strides = tuple(dense[order.index(d)] for d in range(like.ndim))
        return _Line(room._replace(strides=strides), True)

    def _ends(self, to: _Line, line: _Line) -> tuple[Source, Sink]:
        a, cast_to = line.array, self.reduction.cast_to
        source = Source(a.shape, a, cast_to=cast_to, unit=line.unit, of_states=line.states)
        sink = Sink(
            self.schedule, to.array, self.reduction, source.typed, wide=True, to_states=to.states
        )
        return source, sink

    def _pieces(self, line: _Line, spec: WindowSpec) -> tuple[_Line, WindowSpec]:
        """The states of the pieces, and the same windows over those."""
        whole, rest = spec.size // spec.step, spec.size % spec.step
        each = 2 if whole and rest else 1
        size = each * whole + (rest > 0)
        pieces = self._states(line.array, (spec.windows - 1) * each + size)
        segments = Periods(
            pieces.array.shape[self.axis],
            line.array.shape[self.axis],
            origin=-spec.before,
            period=spec.step,
            first=rest or spec.step,
            second=spec.step - rest if each == 2 else 0,
        )
        reduce_along(self.schedule, self.axis, *self._ends(pieces, line), segments)
        return pieces, spec._replace(size=size, step=each, before=0)

    def roll(
        self, to: _Line, line: _Line, spec: WindowSpec, origin: int = 0, pitch: int = 0
    ) -> None:
        a, out, axis = line.array, to.array, self.axis
        spec = spec.without_spare_pads(a.shape[axis])
        size, step, before = spec.size, spec.step, spec.before
        if step > 2 and size > max(tuning.short_window // tuning.stepped_ratio, 2):
            return self.roll(to, *self._pieces(line, spec), origin, pitch)

        run = _RUN if step <= 2 and size >= _RUN * step else 1
        runs, cores, shared = divide_up(spec.windows, run), None, (run - 1) * step
        if run > 1 and size > tuning.short_window:
            cores = self._states(a, runs).array
            core = WindowSpec(axis, size - shared, run * step, 1, before - shared, runs)
            self.roll(_Line(cores, True), line, core)

        source, sink = self._ends(to, line)
        strides = {"weights": cores.strides} if cores is not None else {}
        lanes = layout.axes(out.shape, out=out.strides, **source.strides, **strides)
        own = lanes[axis]
        # In the order of the threads. A block stages one line, so its axis has to come last.
        lanes = [x for x in nearest_last(lanes, "values", "out") if x.length > 1 or x is own]
        staged = (
            (run, step, line.states, to.states) == (_RUN, 1, False, False)
            and spec.windows >= tuning.staged_from
            and sink.op.accumulator.itemsize == 8
            and lanes[-1] is own
            and a.shape[axis] > 0  # for a pad, staging reads the nearest value
        )
        marked = own._replace(length=divide_up(runs, BLOCK) * BLOCK if staged else runs)
        threads = [marked.with_strides(values=0, out=0, cell=1) if x is own else x for x in lanes]
        span = BLOCK * run + (size if cores is None else BLOCK * run)
        geometry = (a.shape[axis], spec.windows, size, step, before)
        self.schedule.launch(
            kernel(
                "windows/rolling.cu", "roll", sink.op.name, source.traits, sink.type, run, staged
            ),
            divide_up(layout.size(threads), BLOCK),
            axes_struct(threads),
            (*geometry, own.stride("values"), own.stride("out"), origin, pitch, self.min_count),
            *(source.struct, cores, sink.struct),
            shared=(span + span // run) * 8 if staged else 0,
        )
        return None


@scheduled
def roll(schedule: Schedule, work: Rolling, out: Buffer, a: Buffer, *unused: None) -> None:
    if out.size:
        (spec,), unit = work.windows, work.unit
        a = a if work.from_states else values_for(schedule, work.reduction, a)
        to, line = _Line(out, work.to_states), _Line(a, work.from_states, unit)
        _Rolling(schedule, work).roll(to, line, spec, -spec.before * unit, spec.step * unit)

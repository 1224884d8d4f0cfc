"""Rolling windows along one axis.

Long windows are cut down in two ways, in turn. At a step of 1 or 2, runs of windows share a core,
and the cores are windows with a longer step. At a longer step, the axis is reduced to pieces that
end wherever a window starts or ends, and the windows of those pieces have a step of 1 or 2.
"""

from typing import NamedTuple

import numpy as np

from .._core.work import Array, Reduction, RollingPass, Slide, Values
from . import layout, sources, tuning
from .launch import divide_up, kernel, launch
from .layout import axes_struct, dense_strides, nearest_last
from .memory import empty, on_device, restride
from .operands import Sink, Source, recipe_for
from .reduce import Reducer, Segments
from .sources import BLOCK

_RUN = sources.constant("rolling.cu", "kWindowRun")


class _Line(NamedTuple):
    """Values, or states; and what a place counts in a position, 0 if the states know their own."""

    array: Array
    states: bool
    unit: int = 0


class _Rolling:
    def __init__(self, reduction: Reduction, axis: int, min_count: float) -> None:
        self.reduction, self.axis, self.min_count = reduction, axis, float(min_count)
        self.recipe = recipe_for(reduction, None)

    def _states(self, like: Array, length: int) -> _Line:
        """Room for states, with the axes in the same order in memory as those of `like`."""
        shape = (*like.shape[: self.axis], length, *like.shape[self.axis + 1 :])
        order = sorted(range(like.ndim), key=lambda d: -abs(like.strides[d]))
        room = empty(shape, np.dtype(f"V{self.recipe.state}"))
        dense = dense_strides([shape[d] for d in order], room.itemsize)
        strides = tuple(dense[order.index(d)] for d in range(like.ndim))
        return _Line(restride(room, shape, strides, 0, True), True)

    def _ends(self, to: _Line, line: _Line) -> tuple[Source, Sink]:
        a = line.array
        source = Source(Values(a), a.shape, self.reduction.via, line.unit, line.states)
        return source, Sink(
            to.array, self.reduction, self.recipe, source.typed, to_states=to.states
        )

    def _pieces(self, line: _Line, slide: Slide) -> tuple[_Line, Slide]:
        """The states of the pieces, and the same windows over those."""
        whole, rest = divmod(slide.size, slide.step)
        each = 2 if whole and rest else 1
        size = each * whole + (rest > 0)
        pieces = self._states(line.array, (slide.windows - 1) * each + size)
        a, out = line.array, pieces.array
        source, sink = self._ends(pieces, line)
        lanes = layout.axes(a.shape, out=out.strides, **source.strides)
        entries = lanes.pop(self.axis).with_strides(out=0)
        slots = layout.axis(out.shape[self.axis], out=out.strides[self.axis])
        Reducer(lanes, [entries], [slots], source, sink).run(
            Segments(
                slots.length,
                entries.length,
                origin=-slide.before,
                period=slide.step,
                first=rest or slide.step,
                second=slide.step - rest if each == 2 else 0,
            )
        )
        return pieces, slide._replace(size=size, step=each, before=0)

    def roll(self, to: _Line, line: _Line, slide: Slide, origin: int = 0, pitch: int = 0) -> None:
        a, out, axis = line.array, to.array, self.axis
        # Places that are padding in every window need no visit.
        before = min(slide.before, (slide.windows - 1) * slide.step)
        size = max(min(slide.size - slide.before + before, a.shape[axis] + before), 0)
        step = slide.step if slide.windows > 1 else max(size, 1)
        slide = slide._replace(size=size, step=step, before=before)
        if step > 2 and size > max(tuning.short_window // 4, 2):
            return self.roll(to, *self._pieces(line, slide), origin, pitch)

        run = _RUN if step <= 2 and size >= _RUN * step else 1
        runs, cores, shared = divide_up(slide.windows, run), None, (run - 1) * step
        if run > 1 and size > tuning.short_window:
            cores = self._states(a, runs).array
            core = Slide(axis, size - shared, run * step, 1, before - shared, runs)
            self.roll(_Line(cores, True), line, core)

        source, sink = self._ends(to, line)
        strides = {"weights": cores.strides} if cores is not None else {}
        lanes = layout.axes(out.shape, out=out.strides, **source.strides, **strides)
        own = lanes[axis]
        staged = (
            (run, step, line.states, to.states) == (_RUN, 1, False, False)
            and slide.windows >= tuning.staged_from
            and self.recipe.accumulator.itemsize == 8
            and nearest_last((x for x in lanes if x.length > 1 or x is own), "values")[-1] is own
        )
        marked = own._replace(length=divide_up(runs, BLOCK) * BLOCK if staged else runs)
        threads = [
            marked.with_strides(values=0, out=0, cell=1) if each is own else each
            for each in nearest_last(lanes, "values", "out")
            if each.length > 1 or each is own
        ]
        span = BLOCK * run + (size if cores is None else BLOCK * run)
        geometry = (a.shape[axis], slide.windows, size, step, before)
        launch(
            kernel("rolling.cu", "roll", self.recipe.name, source.form, sink.type, run, staged),
            divide_up(layout.size(threads), BLOCK),
            axes_struct(threads),
            (*geometry, own.stride("values"), own.stride("out"), origin, pitch, self.min_count),
            *(source.struct, cores, sink.struct),
            shared=(span + span // run) * 8 if staged else 0,
        )
        return None


def roll(
    out: Array, a: Array, slide: Slide, rolling_pass: RollingPass, reduction: Reduction
) -> None:
    of_states, to_states, unit, min_count = rolling_pass
    if out.size:
        _Rolling(reduction, slide.axis, min_count).roll(
            _Line(out, to_states),
            _Line(on_device(a), of_states, unit),
            slide,
            -slide.before * unit,
            slide.step * unit,
        )

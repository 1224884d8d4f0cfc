"""Rolling a slab at a time, where the CPU has no kernel that does it at once.

Several axes take a pass each, with states between. A slab that reaches into a border is copied.
"""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from ..._engine.backends import CPU
from ..._engine.memory import allocate
from ..._engine.steps import write_in_steps
from ..._model.calls import Rolling
from ..._model.specs import Array, Shape
from ..._model.windows import Border, WindowSpec, part_of
from .padding import broadcast_like, with_border

# A slab's part of the result, its box in the input, and the windows of each of its passes.
_Slab: TypeAlias = tuple[Array, tuple[slice, ...], list[WindowSpec]]


def _boxes(
    shape: Shape, lengths: Shape, specs: dict[int, WindowSpec], states: float, border: Border
) -> Iterator[tuple[slice, ...]]:
    """Cut a result of `shape` into boxes that each need about this many `states`.

    Along a windowed axis a box spans at least twice the size of a window, so that little of the
    input is read twice.
    """
    box = list(shape)

    def held(axis: int) -> int:  # places that the states between two passes have along this axis
        spec = specs.get(axis)
        if spec is None or (axis == min(specs) and not border):
            return box[axis]
        places = spec._replace(windows=box[axis]).places
        return places if border else min(lengths[axis], places)

    for axis in range(len(shape)):
        excess = math.prod(map(held, range(len(shape)))) / states
        if excess > 1:
            least = -(-2 * specs[axis].size // specs[axis].step) if axis in specs else 1
            box[axis] = min(box[axis], max(least, int(box[axis] / excess)))
    for corner in np.ndindex(*(-(-n // m) for n, m in zip(shape, box, strict=True))):
        yield tuple(
            slice(k * m, min(n, (k + 1) * m)) for k, m, n in zip(corner, box, shape, strict=True)
        )


def _slabs(work: Rolling, out: Array, a: Array, states: float) -> Iterator[_Slab]:
    specs = {spec.axis: spec for spec in sorted(work.windows)}
    for box in _boxes(out.shape, a.shape, specs, states, work.border):
        source, passes = list(box), []
        for axis, spec in specs.items():
            first, end, length = box[axis].start, box[axis].stop, a.shape[axis]
            source[axis], own = part_of(spec, first, end, length)
            if work.border and source[axis].stop - source[axis].start < own.places:
                source[axis] = slice(None)
                own = own._replace(before=spec.before - first * spec.step)
            passes.append(own)
        yield out[box], tuple(source), passes


def roll_in_slabs(
    work: Rolling, out: Array, a: Array, other: Array | None, where: Array | None
) -> None:
    backend, windows, inputs = CPU, work.windows, [a, *broadcast_like(a, other, where)]
    units = {
        s.axis: math.prod(later.size for later in windows[k + 1 :]) for k, s in enumerate(windows)
    }
    state = np.dtype(f"V{backend.state_size(work.reduction)}")
    slabs = list(_slabs(work, out, a, backend.threshold("slab_bytes") / state.itemsize))

    def held(to: Array, passes: list[WindowSpec]) -> int:
        """The most states between two passes, or with a border the most places, of a slab."""
        lengths = list(to.shape)
        for spec in passes[0 if work.border else 1 :]:
            places = spec.places if work.border else min(spec.places, a.shape[spec.axis])
            lengths[spec.axis] = max(spec.windows, places)
        return math.prod(lengths)

    most = max(held(to, passes) for to, _, passes in slabs)
    buffers = [allocate("rolling", (most,), state, backend) for _ in windows[1:3]]

    def roll(slab: _Slab) -> None:
        to, box, passes = slab
        parts: list[Any] = [x if x is None else x[box] for x in inputs]
        if work.border:
            parts = [with_border(x, tuple(passes), work.border) for x in parts]
            passes = [spec._replace(before=0) for spec in passes]
        part, second, mask = parts
        for k, spec in enumerate(passes):
            shape = (*part.shape[: spec.axis], spec.windows, *part.shape[spec.axis + 1 :])
            last = k == len(passes) - 1
            target = to if last else buffers[k % 2][: math.prod(shape)].reshape(shape)
            one = Rolling(
                part.shape,
                (spec,),
                work.op,
                work.reduction,
                work.min_count,
                from_states=k > 0,
                to_states=not last,
                unit=units[spec.axis],
            )
            backend.roll(one, target, part, second, None, mask)
            part, second, mask = target, None, None

    scratch = 4 * state.itemsize * max(spec.size for spec in windows)
    if work.border:  # two copies of the values, and the arrays that make a list of places
        scratch += most * (2 * sum(x.itemsize for x in inputs if x is not None) + 32)
    write_in_steps(backend, slabs, roll, scratch)

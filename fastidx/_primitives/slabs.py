"""Rolling along several axes: a pass for each, with states between, a slab at a time."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from .._core.backends import backend_of
from .._core.memory import allocate, write_in_steps
from .._model.calls import Rolling
from .._model.specs import Array, Shape
from .._model.windows import WindowSpec, part_of

_Slab: TypeAlias = tuple[Array, Array, list[WindowSpec]]  # its part of the result and of the input


def _boxes(
    shape: Shape, lengths: Shape, specs: dict[int, WindowSpec], states: float
) -> Iterator[tuple[slice, ...]]:
    """Boxes that cover a result of `shape`, each a few windows deep along its windowed axes.

    Each needs about this many `states`.
    """
    box = list(shape)

    def held(axis: int) -> int:  # places that the states between two passes have along this axis
        spec = specs.get(axis)
        if spec is None or axis == min(specs):
            return box[axis]
        return min(lengths[axis], (box[axis] - 1) * spec.step + spec.size)

    for axis in range(len(shape)):
        excess = math.prod(map(held, range(len(shape)))) / states
        if excess > 1:
            least = -(-2 * specs[axis].size // specs[axis].step) if axis in specs else 1
            box[axis] = min(box[axis], max(least, int(box[axis] / excess)))
    for corner in np.ndindex(*(-(-n // m) for n, m in zip(shape, box, strict=True))):
        yield tuple(
            slice(k * m, min(n, (k + 1) * m)) for k, m, n in zip(corner, box, shape, strict=True)
        )


def _slabs(out: Array, a: Array, windows: tuple[WindowSpec, ...], states: float) -> Iterator[_Slab]:
    specs = {spec.axis: spec for spec in sorted(windows)}
    for box in _boxes(out.shape, a.shape, specs, states):
        source, passes = list(box), []
        for axis, spec in specs.items():
            source[axis], own = part_of(spec, box[axis].start, box[axis].stop, a.shape[axis])
            passes.append(own)
        yield out[box], a[tuple(source)], passes


def roll_in_slabs(work: Rolling, out: Array, a: Array) -> None:
    backend, windows = backend_of(out), work.windows
    units = {
        s.axis: math.prod(later.size for later in windows[k + 1 :]) for k, s in enumerate(windows)
    }
    state = np.dtype(f"V{backend.state_size(work.reduction)}")
    slabs = list(_slabs(out, a, windows, backend.threshold("slab_bytes") / state.itemsize))
    lead = min(units)  # every pass's states have their final length along this axis
    most = max(
        math.prod(n if d == lead else max(n, part.shape[d]) for d, n in enumerate(to.shape))
        for to, part, _ in slabs
    )
    buffers = [allocate("rolling", (most,), state, backend) for _ in windows[1:3]]

    def roll(slab: _Slab) -> None:
        to, part, passes = slab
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
                None,
                k > 0,
                not last,
                units[spec.axis],
            )
            backend.roll(one, target, part, None, None, None)
            part = target

    write_in_steps(backend, slabs, roll, 4 * state.itemsize * max(spec.size for spec in windows))

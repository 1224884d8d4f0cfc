"""Running an order statistic over windows."""

import numpy as np

from ... import _cpu
from ..._engine.backends import backend_of
from ..._engine.memory import allocate
from ..._model.calls import OrderAxes, OrderWindows
from ..._model.dtypes import BOOL
from ..._model.specs import Array
from ..._model.windows import WindowSpec, counted_shape, covered_places
from ..indexing.gather import gather_places
from .check import stacked


def order_windows(work: OrderWindows, out: Array, *operands: object) -> None:
    _cpu.order_windows(work, stacked(out, work.order_spec), *operands)


def order_windows_on_gpu(work: OrderWindows, out: Array, a: Array, *unused: None) -> None:
    """Windows that a GPU has no kernel for are slices of a strided view."""
    backend, specs, inside = backend_of(out), work.windows, None
    if not out.size or (a.size and backend.order_windows(work, stacked(out, work.order_spec), a)):
        return
    if work.border:
        for spec in specs:
            places = covered_places(spec, a.shape[spec.axis], work.border)
            a = gather_places(a, places, spec.axis)
    else:
        specs = tuple(spec.without_spare_pads(a.shape[spec.axis]) for spec in specs)
        if any(s.before or s.places > a.shape[s.axis] for s in specs):
            a, inside = _padded(a, specs)

    def windows_of(x: Array) -> Array:
        strides = list(x.strides)
        for spec in specs:
            strides[spec.axis] *= spec.step
        within = (x.strides[spec.axis] for spec in specs)
        return backend.restride(x, shape, (*strides, *within), 0, False)

    shape = (*counted_shape(work.shape, specs), *(spec.size for spec in specs))
    slices = OrderAxes(shape, tuple(range(a.ndim, len(shape))), work.op, work.order_spec)
    where = None if inside is None else windows_of(inside)
    backend.order_axes(slices, stacked(out, work.order_spec), windows_of(a), None, None, where)


def _padded(a: Array, specs: tuple[WindowSpec, ...]) -> tuple[Array, Array]:
    """A copy with room for the pads, and a mask of its places that hold values."""
    backend, shape, own = backend_of(a), list(a.shape), [slice(None)] * a.ndim
    for spec in specs:
        stop = spec.before + a.shape[spec.axis]
        shape[spec.axis], own[spec.axis] = max(spec.places, stop), slice(spec.before, stop)
    padded, inside = (allocate("rolling", tuple(shape), t, backend) for t in (a.dtype, BOOL))
    backend.copy(padded, np.zeros((), a.dtype))
    backend.copy(padded[tuple(own)], a)
    inside[...] = False
    inside[tuple(own)] = True
    return padded, inside

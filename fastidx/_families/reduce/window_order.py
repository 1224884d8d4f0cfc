"""Running an order statistic over windows."""

import numpy as np

from ... import _cpu
from ..._engine.backends import backend_of
from ..._engine.memory import to_backend
from ..._model.calls import OrderAxes, OrderWindows
from ..._model.operands import Data, View
from ..._model.specs import Array
from ..._model.windows import counted_shape, footprint_array
from .check import stacked
from .padding import without_pads


def order_windows(work: OrderWindows, out: Array, *operands: object) -> None:
    _cpu.order_windows(work, stacked(out, work.order_spec), *operands)


def _trimmed(work: OrderWindows) -> OrderWindows:
    """The work without the pads that all windows have, of which there may be very many."""
    if work.border or work.footprint:
        return work
    specs = tuple(spec.without_spare_pads(work.shape[spec.axis]) for spec in work.windows)
    cuts = (old.before - new.before for old, new in zip(work.windows, specs, strict=True))
    own = tuple(place - cut for place, cut in zip(work.own, cuts, strict=False))
    return work._replace(windows=specs, own=own)


def order_windows_on_gpu(
    work: OrderWindows, out: Array, a: Array, _: None, index: None, where: Array | None
) -> None:
    """Windows that a GPU has no kernel for are slices of a strided view."""
    backend, out, work = backend_of(out), stacked(out, work.order_spec), _trimmed(work)
    if not out.size or backend.order_windows(work, out, a, where):
        return
    specs, (a, _, where) = without_pads(work.windows, work.border, a, None, where)

    def windows_of(x: Array) -> Array:
        strides = list(x.strides)
        for spec in specs:
            strides[spec.axis] *= spec.step
        within = (x.strides[spec.axis] for spec in specs)
        return backend.restride(x, shape, (*strides, *within), 0, False)

    shape = (*counted_shape(work.shape, specs), *(spec.size for spec in specs))
    values: Data = windows_of(a)
    if work.footprint:  # a view that drops the places outside it
        mask = footprint_array(work.footprint, specs)
        places = np.where(mask, np.arange(mask.size).reshape(mask.shape), -1)
        values = View(values, to_backend(places, backend), a.ndim, mask.ndim, True)
    if where is not None:
        where = windows_of(to_backend(where, backend))
    axes = tuple(range(a.ndim, len(shape)))
    slices = OrderAxes(shape, axes, work.op, work.order_spec, work.own)
    backend.order_axes(slices, out, values, None, None, where)

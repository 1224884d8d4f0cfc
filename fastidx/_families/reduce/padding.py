"""Copies of a window's operands with their pads written out, for kernels that take no pads."""

from typing import Any

import numpy as np

from ..._engine.backends import backend_of
from ..._engine.memory import allocate
from ..._model.dtypes import BOOL
from ..._model.specs import Array
from ..._model.windows import Border, WindowSpec, covered_places
from ..indexing.gather import gather_places


def with_border(a: Any, specs: tuple[WindowSpec, ...], border: Border) -> Any:
    """Just the places that the windows cover, those in the pads too. None stays None."""
    if a is None:
        return None
    padded = [s for s in specs if s.before or s.places != a.shape[s.axis]]
    for spec in sorted(padded, key=lambda s: s.places / a.shape[s.axis]):
        a = gather_places(a, covered_places(spec, a.shape[spec.axis], border), spec.axis)
    return a


def _with_room(a: Array, specs: tuple[WindowSpec, ...], like: Array) -> Array:
    """A copy with zeros in the pads. `a` broadcasts to `like`."""
    backend, shape, own = backend_of(like), list(like.shape), [slice(None)] * like.ndim
    for spec in specs:
        stop = spec.before + like.shape[spec.axis]
        shape[spec.axis], own[spec.axis] = max(spec.places, stop), slice(spec.before, stop)
    padded = allocate("rolling", tuple(shape), a.dtype, backend)
    backend.copy(padded, np.zeros((), a.dtype))
    backend.copy(padded[tuple(own)], a)
    return padded


def broadcast_like(a: Array, *others: Array | None) -> list[Any]:
    """The others in the shape of `a`, where None stays None."""
    own = (x if x is None else x[(0,) * (x.ndim - a.ndim) + (...,)] for x in others)
    return [x if x is None else np.broadcast_to(x, a.shape) for x in own]


def without_pads(
    specs: tuple[WindowSpec, ...], border: Border, a: Array, other: Any, where: Any
) -> tuple[tuple[WindowSpec, ...], list[Any]]:
    """The same windows without pads, and the values, `other` and `where` that they slide over."""
    inner = tuple(spec._replace(before=0) for spec in specs)
    arrays = [a, *broadcast_like(a, other, where)]
    if border:
        return inner, [with_border(x, specs, border) for x in arrays]
    if not any(s.before or s.places > a.shape[s.axis] for s in specs):
        return inner, arrays
    arrays[2] = np.ones((), BOOL) if where is None else arrays[2]
    return inner, [x if x is None else _with_room(x, specs, a) for x in arrays]

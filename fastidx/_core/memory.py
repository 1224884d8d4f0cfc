"""Making and copying arrays on either backend, and keeping a call's inputs safe from its output."""

import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from .. import _cpu
from .._arrays.layout import is_writeable, overlap, overlaps_itself, unbroadcast
from .._arrays.operands import Operands, SortedLabels, View, map_leaves
from .._model.calls import Reduce
from .._model.dtypes import BOOL, INT64
from .._model.ops import OPS, reduction_for
from .._model.specs import OUT, Array, DType, Shape
from .backends import Backend, backend_of, device_of

Step = TypeVar("Step")


def allocate(who: str, shape: Shape, dtype: DType, backend: Backend) -> Array:
    if math.prod(n for n in shape if n) * max(dtype.itemsize, 1) > sys.maxsize:
        raise MemoryError(f"{who}: a result of shape {shape} and type {dtype} is too large")
    return backend.empty(shape, dtype)


def dense_copy(a: Array, dtype: DType | None = None) -> Array:
    backend = backend_of(a)
    with device_of(a):
        copy = backend.empty(a.shape, a.dtype if dtype is None else dtype)
        backend.copy(copy, a)
    return copy


def converted(a: Array, dtype: DType) -> Array:
    """A copy in this type, which stays broadcast where `a` is."""
    return np.broadcast_to(dense_copy(unbroadcast(a), dtype), a.shape)


def to_host(a: Any) -> Array:
    """For the few values that an error or a decision needs."""
    if isinstance(a, np.ndarray):
        return a
    dense: Any = a if a.flags.c_contiguous else dense_copy(a)  # CuPy's own copy is choosier
    return cast(Array, dense.get())


def reduced_to_number(name: str, a: Array, dtype: DType) -> int:
    """An op of all of an array of integers, which for a GPU means waiting for it."""
    backend, op = backend_of(a), OPS[name]
    with device_of(a):
        result = backend.empty((), dtype)
        work = Reduce(a.shape, tuple(range(a.ndim)), op, reduction_for(name, op, a.dtype, dtype))
        backend.reduce(work, result, a, None, None, None)
        return int(result)


def count_selected(mask: Array) -> int:
    assert mask.dtype == BOOL
    return reduced_to_number("count_nonzero", mask, INT64)


def require_writable(who: str, name: str, out: Array) -> None:
    if overlaps_itself(out):
        raise ValueError(f"{who}: elements of {name} overlap each other, so it cannot be written")
    if not is_writeable(out):
        raise ValueError(f"{who}: {name} is read-only")


def copy_overlapping(who: str, name: str, operands: Operands) -> Operands:
    """Check that `out` can be written, and copy every input that writing it could change."""
    out = operands[OUT]
    if type(out) is View:
        out, name = out.array, "the array under this view"
    require_writable(who, name, out)

    def copy_if_overlaps(a: Array) -> Array:
        return converted(a, a.dtype) if overlap(out, a) else a

    return tuple(
        x if role == OUT or type(x) is SortedLabels else map_leaves(copy_if_overlaps, role, x)
        for role, x in enumerate(operands)
    )


class Reserve:
    """Keeps a call that writes `out` in several steps from running out of memory between them.

    Before the first write it sets aside as much as any step needs on one thread. If a step fails,
    that is freed, and the step is taken again. So a step must write nothing if it fails, or write
    the same when it is repeated.
    """

    def __init__(self, backend: Backend, size: int) -> None:
        self._block = backend.reserve(size)

    def take(self, steps: Iterable[Step], function: Callable[[Step], Any]) -> None:
        for step in steps:
            if self._block is not None:
                try:
                    function(step)
                    continue
                except MemoryError:
                    self._block = None
            threads = _cpu.swap_local_threads(1)  # new ones would take the freed memory
            try:
                function(step)
            finally:
                _cpu.swap_local_threads(threads)

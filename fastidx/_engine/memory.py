"""Making and copying arrays on either backend, and keeping a call's inputs safe from its output."""

import math
import sys
from functools import lru_cache
from typing import Any, cast

import numpy as np

from .. import _cpu
from .._model.calls import Reduce
from .._model.dtypes import BOOL, FLOAT64, INT64, is_time, native
from .._model.layout import address, is_writeable, overlap, overlaps_itself, unbroadcast
from .._model.operands import Binned, Operands, SortedLabels, View, map_leaves
from .._model.ops import OPS, Reduction, reduction_for
from .._model.specs import DATA, OUT, Array, DType, Scalar, Shape
from .backends import CPU, Backend, backend_of, device_of

_SMALL = 1 << 14  # elements, which one plain loop reads before a kernel has started
_SPARSE_KEYS = ". If the labels are sparse keys, such as ids, pass fx.factorize(keys) as the index"


def allocate(who: str, shape: Shape, dtype: DType, backend: Backend) -> Array:
    try:
        if math.prod(n for n in shape if n) * max(dtype.itemsize, 1) > sys.maxsize:
            raise MemoryError
        return backend.empty(shape, dtype)
    except MemoryError as error:
        advice = _SPARSE_KEYS if who in ("group_reduce", "Accumulator") else ""
        raise MemoryError(
            f"{who}: a result of shape {shape} and type {dtype} is too large{advice}"
        ) from error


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
    """A NumPy array of the same values. It is meant for errors and for small arrays."""
    if isinstance(a, np.ndarray):
        return a
    dense: Any = a if a.flags.c_contiguous else dense_copy(a)  # CuPy's own copy is choosier
    return cast(Array, dense.get())


def to_backend(a: Array, backend: Backend) -> Array:
    """An array of any type as one of this backend's. Only one from the host is copied."""
    if backend_of(a) is backend:
        return a
    copy = backend.empty(a.shape, a.dtype)
    backend.copy(copy, a)
    return copy


@lru_cache  # since the CPU backend knows a Reduction by its identity
def plain_reduction(name: str, source: DType, dtype: DType) -> Reduction:
    """The op `name` for fastidx's own use, which gives 0 for no values."""
    return reduction_for(name, OPS[name], source, dtype)._replace(fill=Scalar.zero(dtype))


def _reduced(names: tuple[str, ...], a: Any, dtype: DType) -> list[Any]:
    """A whole array or View reduced by each of these ops, on the host. This waits for a GPU."""
    device_like = a.array if type(a) is View else a
    backend, found = backend_of(device_like), []
    joint = {"joint": _cpu.JointPass()} if backend is CPU and len(names) > 1 else {}
    with device_of(device_like):
        for name in names:
            found.append(backend.empty((), dtype))
            work = Reduce(
                a.shape, tuple(range(a.ndim)), OPS[name], plain_reduction(name, a.dtype, dtype)
            )
            backend.reduce(work, found[-1], a, None, None, None, **joint)
        if joint:
            joint["joint"].run()
        return [to_host(x) for x in found]


def reduced_to_number(name: str, a: Array, dtype: DType) -> int:
    """Reduce a whole array by the op `name`, to a Python int; a time gives its count of units."""
    (result,) = _reduced((name,), a, dtype)
    return int(result.view(INT64) if is_time(dtype) else result)


def is_small_index(a: Any) -> bool:
    return type(a) is np.ndarray and a.size <= _SMALL and a.dtype == INT64 and a.flags.carray


def largest_label(labels: Array) -> int:
    """The largest of some integers, or -1 if any is negative."""
    if is_small_index(labels):
        least, most = _cpu.extremes_of(labels)
        return most if least >= 0 else -1
    # As unsigned numbers the negative ones are the largest, so one pass finds both.
    unsigned = np.dtype(labels.dtype.str.replace("i", "u"))
    most = reduced_to_number("max", labels.view(unsigned), native(unsigned))
    return -1 if labels.dtype.kind == "i" and most > np.iinfo(labels.dtype).max else most


def extremes_of(a: Any) -> tuple[Any, Any]:
    """Bounds of the real numbers in an array or a View, NaN aside, as Python's numbers."""
    if is_small_index(a):
        return _cpu.extremes_of(a)
    least, most = _reduced(("nanmin", "nanmax"), a, native(a.dtype))
    return least.item(), most.item()


def has_nan(a: Any) -> bool:
    """Whether an array or a View of real numbers holds a NaN."""
    return a.dtype.kind not in "biu" and math.isnan(_reduced(("max",), a, FLOAT64)[0])


def count_selected(mask: Array) -> int:
    assert mask.dtype == BOOL
    return reduced_to_number("count_nonzero", mask, INT64)


def require_writable(who: str, name: str, out: Array) -> None:
    if overlaps_itself(out):
        raise ValueError(f"{who}: elements of {name} overlap each other, so it cannot be written")
    if not is_writeable(out):
        raise ValueError(f"{who}: {name} is read-only")


def _is_same_memory(a: object, b: object) -> bool:
    if not type(a) is type(b) is np.ndarray:
        return False
    is_alike = (a.shape, a.strides, a.itemsize) == (b.shape, b.strides, b.itemsize)
    return is_alike and address(a) == address(b)


def copy_overlapping(who: str, name: str, operands: Operands, replaces: bool = False) -> Operands:
    """Check that `out` can be written, and copy every input that writing it could change.

    With `replaces`, the CPU's kernel reads each element of the data before it writes that place.
    """
    out = operands[OUT]
    if type(out) is View:
        out, name = out.array, "the array under this view"
    require_writable(who, name, out)

    def copy_if_overlaps(a: Any) -> object:
        if type(a) is Binned:
            return a.of(copy_if_overlaps(a.values))
        return converted(a, a.dtype) if overlap(out, a) else a

    kept = (OUT, DATA) if replaces and _is_same_memory(out, operands[DATA]) else (OUT,)
    return tuple(
        x if role in kept or type(x) is SortedLabels else map_leaves(copy_if_overlaps, role, x)
        for role, x in enumerate(operands)
    )

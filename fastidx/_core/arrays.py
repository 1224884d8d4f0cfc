"""Taking arrays in and handing results out: kinds, axes, shapes and overlap."""

import math
import operator
import sys
from abc import abstractmethod
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from .backend import backend, device_of, is_cupy
from .dtypes import from_python, native, rank, require_castable, require_movable
from .frameworks import refuse_hidden_compute
from .routing import Resident
from .work import Array, Data, DType, Rows, Shape


class Deferred(Resident):
    """Data that kernels can read without its being an array: an indexed view."""

    @abstractmethod
    def _as_rows(self, out: Array | None) -> Rows:
        """How to read it, such that writing `out` changes nothing."""

    @property
    @abstractmethod
    def dtype(self) -> DType: ...

    @abstractmethod
    def _as_array(self) -> Array: ...


def as_array(who: str, name: str, value: Any) -> Array:
    """`value` as a plain array, sharing its memory where it has any."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, Deferred):
        return value._as_array()
    if is_cupy(value):
        return cast(Array, value)
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        raise TypeError(f"{who}: {name} is a masked array, whose mask would be ignored")
    if hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{who}: {name} is on a GPU; pass it as cupy.asarray({name})")
    refuse_hidden_compute(who, name, value)
    return np.asarray(value)


def as_data(who: str, name: str, value: Any, out: Array | None = None) -> Data:
    """An array, or an indexed view as rows. It is a copy if writing `out` could change it."""
    if isinstance(value, Deferred):
        return value._as_rows(out)
    return apart_from(out, as_array(who, name, value))


def is_python(value: Any) -> bool:
    """Whether this is a scalar or list that has no type of its own yet."""
    return (
        not isinstance(value, np.generic)
        and not hasattr(value, "__array__")
        and not isinstance(value, memoryview)
    )


def as_values(who: str, name: str, value: Any, target: DType, out: Array | None) -> Data:
    """Data that is to end up in an array of type `target`."""
    if is_python(value):
        refuse_hidden_compute(who, name, value)
        value = from_python(who, name, value, target)
    return as_data(who, name, value, out)


def as_out(who: str, out: Any, shape: Shape | None = None, name: str = "out") -> Array:
    """Check that `out` can be written, element by element."""
    if not (isinstance(out, np.ndarray) or is_cupy(out)):
        raise TypeError(
            f"{who}: {name} must be an array, not {type(out).__name__}: "
            "the update would go to a copy that is then discarded"
        )
    array = as_array(who, name, out)
    require_movable(who, name, array.dtype)
    if shape is not None and array.shape != shape:
        raise ValueError(f"{who}: {name} has shape {array.shape}, but the result has shape {shape}")
    if overlaps_itself(array):
        raise ValueError(f"{who}: elements of {name} overlap each other, so it cannot be written")
    if not is_writeable(array):
        raise ValueError(f"{who}: {name} is read-only")
    return array


def is_writeable(a: Array) -> bool:
    return not isinstance(a, np.ndarray) or a.flags.writeable


def address(a: Any) -> int:
    return int(a.ctypes.data if isinstance(a, np.ndarray) else a.data.ptr)


def _outline(a: Array) -> Array:
    """`a`, or a NumPy array at the same addresses, whose elements must never be read."""
    if isinstance(a, np.ndarray):
        return a
    layout = {"shape": a.shape, "strides": a.strides, "typestr": f"|V{a.itemsize}", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=layout | {"data": (address(a), True)}))


def is_aligned(a: Array) -> bool:
    if isinstance(a, np.ndarray):
        return a.flags.aligned
    steps = (stride for n, stride in zip(a.shape, a.strides, strict=True) if n > 1)
    return not a.size or math.gcd(address(a), *steps) % a.dtype.alignment == 0


def to_host(a: Any) -> Array:
    """For the few values that an error or a decision needs."""
    if isinstance(a, np.ndarray):
        return a
    dense: Any = a if a.flags.c_contiguous else converted(a, a.dtype)  # CuPy's copy is choosier
    return cast(Array, dense.get())


def allocate(who: str, shape: Shape, dtype: DType, like: Data) -> Array:
    """A new array on the device of `like`."""
    if math.prod(n for n in shape if n) * max(dtype.itemsize, 1) > sys.maxsize:
        raise MemoryError(f"{who}: a result of shape {shape} and type {dtype} is too large")
    return backend(like.array if isinstance(like, Rows) else like).empty(shape, dtype)


def converted(a: Array, dtype: DType) -> Array:
    """A dense copy."""
    with device_of(a):
        copy = backend(a).empty(a.shape, dtype)
        backend(a).copy(copy, a)
    return copy


def hand_over(result: Array, target: Array | None, out: Any) -> Any:
    """What a function returns: the caller's `out`, whose array is `target`, or else the result."""
    if target is None:
        return result if result.ndim else result[()]
    if target is not result:
        backend(target).copy(target, result)
    return out


def overlap(a: Array, b: Array) -> bool:
    """Whether the two share a byte; True also where that is too hard to tell."""
    if not (a.size and b.size) or isinstance(a, np.ndarray) != isinstance(b, np.ndarray):
        return False
    try:
        return np.shares_memory(_outline(a), _outline(b), max_work=10_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlaps_itself(a: Array) -> bool:
    if a.flags.forc or a.size == 0 or a.itemsize == 0:
        return False
    reach = a.itemsize
    for stride, length in sorted(
        (abs(s), n) for s, n in zip(a.strides, a.shape, strict=True) if n > 1
    ):
        if stride < reach:
            break
        reach += stride * (length - 1)
    else:
        return False
    # Two elements that overlap can be shifted until one leads the first axis that they differ in.
    while a.ndim:
        if overlap(a[:1], a[1:]):
            return True
        a = a[0, ...]
    return False


def span(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    """The first byte of an array and the one after its last, counted from its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + itemsize


def move_last(data: Data, axis: int) -> Data:
    if isinstance(data, Rows):
        return data._replace(
            array=np.moveaxis(data.array, axis, -1), rows=np.moveaxis(data.rows, axis, -1)
        )
    return np.moveaxis(data, axis, -1)


def distinct(a: Array) -> Array:
    """`a` with its broadcast axes cut to length 1."""
    if all(a.strides):
        return a
    return a[(*(slice(None) if stride else slice(1) for stride in a.strides), ...)]


def apart_from(out: Array | None, a: Array) -> Array:
    if out is None or not overlap(out, a):
        return a
    return np.broadcast_to(converted(distinct(a), a.dtype), a.shape)


def as_integer(who: str, name: str, value: Any) -> int:
    if type(value) is int:
        return value
    try:
        if not isinstance(value, bool | np.bool_):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{who}: {name} must be an integer, not {value!r}")


def as_integers(who: str, name: str, value: Any) -> tuple[int, ...]:
    if type(value) is int:
        return (value,)
    many = (
        isinstance(value, Iterable)
        and getattr(value, "ndim", None) != 0
        and not isinstance(value, str)
    )
    return tuple(as_integer(who, name, item) for item in (value if many else (value,)))


def as_axis(who: str, axis: Any, ndim: int) -> int:
    number = as_integer(who, "axis", axis)
    if not -ndim <= number < ndim:
        raise np.exceptions.AxisError(number, ndim, who)
    return number % ndim


def as_axes(who: str, axis: Any, ndim: int, repeats: bool = False) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    axes = tuple(as_axis(who, item, ndim) for item in as_integers(who, "axis", axis))
    if not repeats and len(set(axes)) < len(axes):
        raise ValueError(f"{who}: axis={axis} names an axis twice")
    return axes


def broadcastable(who: str, name: str, data: Any, shape: Shape) -> Any:
    """Check that `data` broadcasts to `shape`, after losing spare leading axes of length 1."""
    own = data.shape
    if own == shape:
        return data
    spare = max(len(own) - len(shape), 0)
    if any(n != 1 for n in own[:spare]) or any(
        n not in (1, m) for n, m in zip(own[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"{who}: {name} has shape {own}, which does not broadcast to {shape}")
    if not spare:
        return data
    first: Any = (0,) * spare + (...,)
    if isinstance(data, Rows):
        return data._replace(array=data.array[first], rows=data.rows[first])
    return data[first]


def common_shape(who: str, what: str, *shapes: Shape, error: type[Exception] = ValueError) -> Shape:
    ndim = max(map(len, shapes))
    lengths = [
        {*column} - {1}
        for column in zip(*((1,) * (ndim - len(s)) + s for s in shapes), strict=True)
    ]
    if any(len(found) > 1 for found in lengths):
        raise error(
            f"{who}: {what} have shapes {', '.join(map(str, shapes))}, which do not broadcast"
        )
    return tuple(found.pop() if found else 1 for found in lengths)


def for_moving(who: str, name: str, source: Data, target: Array) -> tuple[Data, Array]:
    """Both arrays, in types that the kernels can copy between."""
    if source.dtype == target.dtype:
        return source, target
    require_movable(who, name, source.dtype)
    if rank(source.dtype) is not None and rank(target.dtype) is not None:
        require_castable(who, name, source.dtype, target.dtype)
        return source, target
    if isinstance(source, Rows) or not np.can_cast(source.dtype, target.dtype, "same_kind"):
        raise TypeError(f"{who}: cannot convert {name} from {source.dtype} to {target.dtype}")
    if target.dtype.kind in "mM" and native(source.dtype) == native(target.dtype):
        return source.view(source.dtype.byteorder + "i8"), target.view(
            target.dtype.byteorder + "i8"
        )
    # Only NumPy knows how to convert between units, string lengths and records.
    return np.broadcast_to(converted(distinct(source), target.dtype), source.shape), target

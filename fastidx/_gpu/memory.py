"""Device memory, from CuPy's current allocator."""

import math
from typing import Any, TypeAlias, cast

import cupy
import numpy as np

from .._model.specs import Array, DType, Shape
from . import compiler
from .sources import BLOCK, constant

Pointer: TypeAlias = Any  # CuPy's MemoryPointer, which keeps its allocation alive
_ARGUMENT = np.dtype(f"V{constant('memory.cu', 'kArgumentBytes')}")  # the struct Bytes
_PUT = compiler.Specialisation("memory.cu", "fx::put<u8>")


def reserve(size: int) -> Pointer:
    return cupy.cuda.alloc(size)


def filled(size: int, byte: int) -> Pointer:
    memory = reserve(size)
    memory.memset_async(byte, size)
    return memory


def uploaded(data: bytes) -> Pointer:
    """A copy of the bytes on the device.

    A few travel as a kernel's argument, which needs no staging buffer on the host. While a CUDA
    graph is captured, more travel that way too, in pieces, since a graph keeps its arguments.
    """
    most = _ARGUMENT.itemsize
    if len(data) > most and not cupy.cuda.get_current_stream().is_capturing():
        return cupy.asarray(np.frombuffer(data, np.uint8)).data
    memory = reserve(len(data))
    for start in range(0, len(data), most):
        piece, put = data[start : start + most], compiler.load(_PUT, 0)
        argument = np.frombuffer(piece.ljust(most), _ARGUMENT)
        put((1,), (BLOCK,), (argument, np.int64(len(piece)), memory + start))
    return memory


def empty(shape: Shape, dtype: DType) -> Array:
    # Given its memory, a CuPy array holds any type, also those that CuPy cannot compute with.
    return cast(Array, cupy.ndarray(shape, dtype, reserve(math.prod(shape) * dtype.itemsize)))


def full_of(byte: int, shape: Shape, dtype: DType) -> Any:
    return cupy.ndarray(shape, dtype, filled(math.prod(shape) * dtype.itemsize, byte))


def restride(a: Any, shape: Shape, strides: Shape, offset: int, writeable: bool) -> Array:
    """CuPy has no read-only arrays, so `writeable` changes nothing."""
    return cast(Array, cupy.ndarray(shape, a.dtype, a.data + (offset if a.size else 0), strides))

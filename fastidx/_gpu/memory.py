"""Device memory, from CuPy's pool."""

import math
from typing import Any, TypeAlias, cast

import cupy
import numpy as np

from .._model.specs import Array, DType, Shape
from . import compiler
from .sources import BLOCK

Pointer: TypeAlias = Any  # CuPy's MemoryPointer, which keeps its allocation alive
_ARGUMENT = np.dtype(f"V{BLOCK}")  # the struct Bytes of memory.cu


def reserve(size: int) -> Pointer:
    return cupy.cuda.alloc(size)


def filled(size: int, byte: int) -> Pointer:
    memory = reserve(size)
    memory.memset_async(byte, size)
    return memory


def uploaded(data: bytes) -> Pointer:
    """A few bytes travel as a kernel's argument, which needs no staging buffer on the host."""
    if len(data) > BLOCK:
        return cupy.asarray(np.frombuffer(data, np.uint8)).data
    memory = reserve(len(data))
    if data:
        argument = np.frombuffer(data.ljust(BLOCK), _ARGUMENT)
        put = compiler.load("memory.cu", "fx::put<u8>", 0)
        put((1,), (BLOCK,), (argument, np.int64(len(data)), memory))
    return memory


def empty(shape: Shape, dtype: DType) -> Array:
    # Given its memory, a CuPy array holds any type, also those that CuPy cannot compute with.
    return cast(Array, cupy.ndarray(shape, dtype, reserve(math.prod(shape) * dtype.itemsize)))


def restride(a: Any, shape: Shape, strides: Shape, offset: int, writeable: bool) -> Array:
    """CuPy has no read-only arrays, so `writeable` changes nothing."""
    return cast(Array, cupy.ndarray(shape, a.dtype, a.data + (offset if a.size else 0), strides))

"""Device arrays, from CuPy's memory pool."""

import math
from typing import Any, cast

import cupy
import numpy as np

from .._core.arrays import distinct
from .._core.work import Array, DType, Shape


def empty(shape: Shape, dtype: DType) -> Array:
    # Given its memory, a CuPy array holds any type, also those that CuPy cannot compute with.
    memory = cupy.cuda.alloc(math.prod(shape) * dtype.itemsize)
    return cast(Array, cupy.ndarray(shape, dtype, memory))


def filled(shape: Shape, dtype: DType, byte: int) -> Array:
    array: Any = empty(shape, dtype)
    array.data.memset_async(byte, array.nbytes)
    return cast(Array, array)


def restride(a: Any, shape: Shape, strides: Shape, offset: int, writeable: bool) -> Array:
    """CuPy has no read-only arrays, so `writeable` changes nothing."""
    return cast(Array, cupy.ndarray(shape, a.dtype, a.data + (offset if a.size else 0), strides))


def on_device(a: Array) -> Array:
    """`a`, or a copy of it if it is on the host, as an index or a scalar may be."""
    if not isinstance(a, np.ndarray):
        return a
    own = distinct(a)
    memory = cupy.asarray(np.frombuffer(own.tobytes(), np.uint8)).data
    return cast(Array, cupy.broadcast_to(cupy.ndarray(own.shape, a.dtype, memory), a.shape))

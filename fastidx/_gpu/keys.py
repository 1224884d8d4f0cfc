"""Values as keys that ascend as they do: the struct Keying of keys.cuh."""

from typing import NamedTuple

import numpy as np

from .._model.dtypes import INT64, REAL, is_time, numeric_kind
from .._model.specs import DType
from .buffers import Buffer


class Keying(NamedTuple):
    bias: int
    bits: int
    has_gaps: bool


class Keys(NamedTuple):
    read_as: str  # the type A of the kernels
    dtype: DType
    keying: Keying


def keys_for(dtype: DType) -> Keys:
    size = max(dtype.itemsize, 4)
    own, bits = np.dtype(f"u{size}"), 8 * dtype.itemsize
    if numeric_kind(dtype) is REAL:
        return Keys("float" if size == 4 else "double", own, Keying(0, 8 * size, True))
    # NaT is the least integer, and so wraps around to the greatest key.
    bias = (1 << bits - 1) * (dtype.kind in "imM") - is_time(dtype)
    return Keys(f"u{8 * size}", own, Keying(bias, bits, is_time(dtype)))


def as_numbers(a: Buffer) -> Buffer:
    """Dates and durations as the integers that they are stored as."""
    return a._replace(dtype=INT64.newbyteorder(a.dtype.byteorder)) if is_time(a.dtype) else a

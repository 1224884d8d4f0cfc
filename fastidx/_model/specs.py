"""What a check knows of a call's arrays: their shapes and types, never their values."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[tuple[int, ...], np.dtype[Any]]  # or a CuPy array
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
# What a caller may pass as an option. The checks also take NumPy's integers and arrays for these.
AxisLike: TypeAlias = int | Sequence[int] | None
Lengths: TypeAlias = int | Sequence[int]
Pads: TypeAlias = int | Sequence[int | Sequence[int]]
OpNames: TypeAlias = str | Sequence[str]
Quantiles: TypeAlias = float | Sequence[float] | None

# Every call has five operands, in this order; those that it does not use are None. WEIGHTS is also
# the second factor of a product, and INDEX also holds labels or offsets.
OUT, DATA, WEIGHTS, INDEX, WHERE = range(5)


class ShapeDtype(NamedTuple):
    shape: Shape
    dtype: DType


class ArraySpec(NamedTuple):
    shape: Shape
    dtype: DType
    is_view: bool = False  # an indexed view
    drops: bool = False  # a view that may have dropped entries
    selected: int = 0  # of a mask that serves as an index: how many entries are true


class PlanSpec(NamedTuple):
    shape: Shape  # of the labels
    sizes: Shape
    bounds: str


class Specs(NamedTuple):
    """A spec for each of the five operands."""

    out: ArraySpec | None
    data: ArraySpec
    weights: ArraySpec | None
    index: Any  # an ArraySpec, a tuple of them, or a PlanSpec
    where: ArraySpec | None


class Scalar(NamedTuple):
    """A typed constant, such as a fill. Unlike a NumPy scalar it keeps its byte order and NaN."""

    dtype: DType
    data: bytes

    @classmethod
    def of(cls, array: Array) -> "Scalar":
        return cls(array.dtype, array.tobytes())

    @classmethod
    def zero(cls, dtype: DType) -> "Scalar":
        return cls(dtype, bytes(dtype.itemsize))

    def array(self) -> Array:
        return np.ndarray((), self.dtype, self.data)

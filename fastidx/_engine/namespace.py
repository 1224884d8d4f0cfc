"""The elementwise operations that views and gradient rules need, for one kind of array."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .._inputs.kinds import is_cupy
from .._model.any_array import AnyArray
from .._model.dtypes import BOOL, FLOAT32, INT64, INTEGER, native, numeric_kind
from .._model.layout import is_aligned
from .._model.specs import DType, Shape
from . import adapters
from .backends import backend_of
from .memory import dense_copy


class ArrayNamespace:
    """As it stands it serves NumPy and CuPy. The adapters of JAX and PyTorch derive their own."""

    integer: Any = INT64
    boolean: Any = BOOL
    is_transposed = False  # a framework will transpose the steps, for forward mode
    where: Callable[[AnyArray, AnyArray | float, AnyArray | float], AnyArray]
    exp: Callable[[AnyArray], AnyArray]
    moveaxis: Callable[[AnyArray, int, int], AnyArray]
    broadcast_to: Callable[[AnyArray, Shape], AnyArray]

    def __init__(self, xp: Any) -> None:
        self.xp = xp
        self.where, self.exp, self.moveaxis = xp.where, xp.exp, xp.moveaxis
        self.broadcast_to = xp.broadcast_to

    def full(self, shape: Shape, value: Any, dtype: object) -> AnyArray:
        own = value[()] if isinstance(value, np.ndarray) else value
        return cast(AnyArray, self.xp.full(shape, own, dtype))

    def numbers(self, shape: Shape) -> AnyArray:
        """Each element's flat position."""
        flat: AnyArray = self.xp.arange(math.prod(shape), dtype=self.integer)
        return flat.reshape(shape)

    def cast(self, x: Any, dtype: Any) -> AnyArray:
        """`x` in this type. A scalar on the host becomes an array of this namespace."""
        if not hasattr(x, "dtype") or (isinstance(x, np.generic | np.ndarray) and not x.ndim):
            return self.full((), x, dtype)
        if is_cupy(x) and not (x.dtype.isnative and is_aligned(x)):  # which CuPy would misread
            return cast(AnyArray, dense_copy(x, dtype))
        return cast(AnyArray, x if x.dtype == dtype else x.astype(dtype))

    def device_like(self, array: object) -> Any:
        """An operand that makes a result go where this array is, or None if any place will do."""
        return array if is_cupy(array) else None

    def as_index(self, index: object, like: object) -> Any:
        """An array that can be the places of a View of `like`."""
        return index

    def occurring(self, places: object, rows: int) -> tuple[Any, Any] | None:
        """For a sparse gradient: the rows that are named, and a plan that numbers those.

        None where there is no such gradient.
        """
        return None

    def sparse(self, rows: object, values: object, shape: Shape) -> AnyArray:
        raise NotImplementedError

    def numpy_type(self, dtype: Any) -> DType:
        own: DType = np.dtype(dtype)
        return own

    def own_type(self, dtype: DType) -> Any:
        return dtype

    def working_type(self, dtype: object) -> Any:
        """What the gradient of a result of this type is computed in: 32 bits or more."""
        own = self.numpy_type(dtype)
        is_narrow = own.itemsize < 4 or numeric_kind(own) is INTEGER
        return self.own_type(FLOAT32) if is_narrow else dtype if own.isnative else native(own)


def namespace_of(array: Any) -> ArrayNamespace:
    adapter = adapters.adapter_of(array)
    if adapter is None:
        return ArrayNamespace(backend_of(array).xp)
    found: ArrayNamespace = adapter.namespace(array)
    return found

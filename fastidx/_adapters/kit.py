"""The elementwise operations that gradient rules need, for one kind of array."""

import math
from typing import Any

import numpy as np

from .._core.dtypes import FLOAT32, INT64, INTEGER, rank
from .._core.work import DType, Shape


class Kit:
    """This one serves NumPy, CuPy and JAX, whose modules `xp` agree on all that it uses."""

    integer: Any = INT64

    def __init__(self, xp: Any) -> None:
        self.xp = xp
        self.where, self.exp, self.moveaxis = xp.where, xp.exp, xp.moveaxis
        self.broadcast_to = xp.broadcast_to

    def full(self, shape: Shape, value: Any, dtype: Any) -> Any:
        return self.xp.full(shape, value[()] if isinstance(value, np.ndarray) else value, dtype)

    def numbers(self, shape: Shape) -> Any:
        """Each element's flat position."""
        return self.xp.arange(math.prod(shape), dtype=self.integer).reshape(shape)

    def cast(self, x: Any, dtype: Any) -> Any:
        if not hasattr(x, "dtype") or (isinstance(x, np.generic | np.ndarray) and not x.ndim):
            return self.full((), x, dtype)
        return x if x.dtype == dtype else x.astype(dtype)

    def numpy_type(self, dtype: Any) -> DType:
        own: DType = np.dtype(dtype)
        return own

    def own_type(self, dtype: DType) -> Any:
        return dtype

    def working_type(self, dtype: Any) -> Any:
        """What the gradient of a result of this type is computed in: 32 bits or more."""
        own = self.numpy_type(dtype)
        return self.own_type(FLOAT32) if own.itemsize < 4 or rank(own) == INTEGER else dtype

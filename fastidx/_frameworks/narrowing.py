"""Checking that a result fits the narrower type in which a framework holds it.

PyTorch gets unsigned totals as int64, and JAX has 32 bits unless its 64-bit mode is on.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .. import _cpu
from .._model import calls
from .._model.calls import Call, how_of
from .._model.dtypes import INT64
from .._model.operands import Operands
from .._model.ops import ResultKind, State
from .._model.overflow import limits_of, magnitude_of, most_values
from .._model.specs import DATA, WEIGHTS, Array, DType, Scalar

_PRODUCTS = (calls.Matmul, calls.GatherMatmul)


def _largest_of(dtype: DType | None) -> float:
    """The greatest magnitude in a type. Without an array, the factor is 1."""
    if dtype is None:
        return 1
    return magnitude_of(dtype) if dtype.kind in "biu" else math.inf


@lru_cache(maxsize=1024)
def _largest_result(work: Any, data: DType | None, weights: DType | None, inner: int) -> float:
    """A bound on the magnitude of an integer result. `inner` is the length of the data's rows."""
    term = _largest_of(data) * _largest_of(weights)
    if type(work) in _PRODUCTS:
        return term * max(inner, 1)
    if type(work) is calls.Resolve:
        return math.prod(work.indexing.lengths)
    if not hasattr(work, "op"):
        return math.inf
    if work.op.result_kind in (ResultKind.COUNT, ResultKind.POSITION):
        term = 1
    elif work.op.state is not State.SUM:
        return math.inf
    # A fill or an initial value may be among the results too.
    fields = (*work, *(how_of(work) or ()))
    constants = sum(abs(x.array().item()) for x in fields if type(x) is Scalar)
    return term * max(most_values(work), 1) + constants


def cannot_overflow(call: Call[object], operands: Operands, dtype: DType) -> bool:
    """Whether the types and lengths alone show that the integer type `dtype` holds the result."""
    data, weights = operands[DATA], operands[WEIGHTS]
    largest = _largest_result(
        call.work,
        None if data is None else data.dtype,
        None if weights is None else weights.dtype,
        data.shape[-1] if type(call.work) in _PRODUCTS else 0,
    )
    return largest <= limits_of(dtype)[1]


def integer_beyond(array: Array, dtype: DType) -> int | None:
    """One of the array's integers that `dtype` cannot hold, or None. On a GPU this waits."""
    if not array.size:
        return None
    if type(array) is np.ndarray and array.dtype == INT64 and array.flags.carray:
        low, high = _cpu.extremes_of(array)
    else:
        low, high = 0 if array.dtype.kind == "u" else int(array.min()), int(array.max())
    least, most = limits_of(dtype)
    return high if high > most else low if low < least else None

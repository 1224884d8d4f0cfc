"""`first` and `last` of types that the kernels can only move, such as strings and records.

Each item is viewed as a row of a few unsigned integers, its words. The op picks the same entry in
every column of words, so the words of a result make up one of the items again.
"""

import math
from typing import Any

import numpy as np

from .._core.backends import backend_of, device_of
from .._core.dispatch import dispatch
from .._core.memory import require_writable
from .._core.unfilled import refuse
from .._inputs.conversion import as_array, as_out
from .._inputs.kinds import is_cupy
from .._model.arguments import as_axes, is_several
from .._model.dtypes import fill_value, is_time, numeric_kind, require_movable
from .._model.fills import no_values
from .._model.ops import OPS, Op, State
from .._model.specs import DATA, OUT, WHERE
from .requests import Request

ENDS = frozenset(op.name for op in OPS.values() if op.state in (State.FIRST, State.LAST))


def moves_words(op: Op, dtype: Any) -> bool:
    """Whether this op must take values of this type as words."""
    is_opaque = isinstance(dtype, np.dtype) and numeric_kind(dtype) is None and not is_time(dtype)
    return is_opaque and op.name in ENDS


def as_words(who: str, request: Request) -> Request:
    """The same call on the words of the values, with the fill 0, and without `out` or `dtype`."""
    _, a, _, _, where = request.operands
    axis, dtype = request.option("axis"), request.option("dtype")
    require_movable(who, "values", a.dtype)
    if dtype is not None and np.dtype(dtype) != a.dtype:
        raise TypeError(f"{who}: the first or last of values of type {a.dtype} keeps that type")
    axes = as_axes(who, axis, a.ndim)
    request = request.with_options(
        axis=axes if axis is None or is_several(axis) else axes[0], fill=0, dtype=None
    )
    if where is not None and where is not True:
        where = where if hasattr(where, "ndim") else as_array(who, "where", where)
        request = request.with_operand(WHERE, where[..., None])
    words = a[..., None].view(f"u{math.gcd(a.dtype.itemsize, 8)}")
    return request.with_operand(OUT, None).with_operand(DATA, words)


def from_words(words: Any, dtype: Any) -> Any:
    return words.view(dtype)[..., 0]


def ends_of(who: str, op: Op, request: Request, count: Request) -> Any:
    """The first or last items. `out` is checked, but left for the caller to write.

    `count` is the same call with the op "count", which shows where the fill goes.
    """
    out, dtype, fill = request.operands[OUT], request.operands[DATA].dtype, request.option("fill")
    counts = dispatch(*count)  # which also checks the arguments against the array as it is
    result = from_words(dispatch(*as_words(who, request)), dtype)
    if fill is None and (empty := counts == 0).any():
        refuse(no_values(who, op, dtype), empty)
    if fill is not None and is_cupy(result):
        with device_of(result):
            backend_of(result).copy(result, fill_value(who, fill, dtype).array(), counts == 0)
    elif fill is not None:
        result = np.where(counts == 0, fill_value(who, fill, dtype).array(), result)
    if out is not None:
        if (as_out(who, "out", out).shape, out.dtype) != (result.shape, dtype):
            raise ValueError(f"{who}: out must have shape {result.shape} and type {dtype}")
        require_writable(who, "out", out)
    return result[()] if type(result) is np.ndarray else result

"""`first` and `last` of types that the kernels can only move, such as strings and records.

Each item is viewed as a row of a few unsigned integers, its words. The op picks the same entry in
every column of words, so the words of a result make up one of the items again.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._inputs.conversion import as_array, as_out
from .._inputs.kinds import framework_of, is_cupy
from .._model.arguments import as_axes, is_several
from .._model.dtypes import fill_value, require_movable
from .._model.fills import no_values
from .._model.ops import OPS
from .._model.specs import DATA, OUT, WHERE
from .backends import backend_of, device_of
from .memory import require_writable
from .request import Request
from .unfilled import refuse


def as_words(request: Request) -> Request:
    """The same call on the words of the values, with the fill 0, and without `out` or `dtype`."""
    who, (_, a, _, _, where) = request.primitive.who, request.operands
    axis, dtype = request.options.axis, request.options.dtype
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


def from_words(words: Any, dtype: object) -> Any:
    return words.view(dtype)[..., 0]


def first_or_last(request: Request, dispatch: Callable[..., Any]) -> object:
    """Run a call whose check has raised NotNumbers."""
    who, (out, data, *_) = request.primitive.who, request.operands
    if not framework_of(data):
        request = request.with_operand(DATA, data := as_array(who, "values", data))
    op, dtype, fill = OPS[request.options.op], data.dtype, request.options.fill
    # The counts show where the fill goes, and their call checks the array as it is.
    counting = request.with_options(op="count", fill=None, dtype=None)
    counts = dispatch(*counting.with_operand(OUT, None))
    result = from_words(dispatch(*as_words(request)), dtype)
    if fill is None and (empty := counts == 0).any():
        refuse(no_values(who, op, dtype), empty)
    if fill is not None and is_cupy(result):
        with device_of(result):
            backend_of(result).copy(result, fill_value(who, fill, dtype).array(), counts == 0)
    elif fill is not None:
        result = np.where(counts == 0, fill_value(who, fill, dtype).array(), result)
    if out is None:
        return result[()] if type(result) is np.ndarray else result
    if ((array := as_out(who, "out", out)).shape, array.dtype) != (result.shape, dtype):
        raise ValueError(f"{who}: out must have shape {result.shape} and type {dtype}")
    require_writable(who, "out", array)
    with device_of(array):
        backend_of(array).copy(array, result)
    return out

"""Bringing arrays into JAX's types, which have at most 32 bits unless its 64-bit mode is on."""

import jax
import numpy as np

from ..._engine.backends import CPU
from ..._model.dtypes import native
from ..._model.operands import Operands
from ..._model.specs import Array, DType
from ..narrowing import cannot_overflow, integer_beyond
from ..staging import Staged

# Fewer elements than this are searched and copied faster than a kernel starts or a bound is found.
_FEW = 4096


def canonical(dtype: DType) -> DType:
    """The type that JAX uses for this one."""
    own: DType = np.dtype(jax.dtypes.canonicalize_dtype(native(dtype)))
    return own


def _overflow(who: str, name: str, value: object, dtype: DType) -> OverflowError:
    return OverflowError(
        f"{who}: {name} holds {value}, which is beyond JAX's {dtype}. Turn its 64-bit types on "
        'with jax.config.update("jax_enable_x64", True)'
    )


def _copy(out: Array, array: Array) -> Array:
    if array.size < _FEW:
        out[...] = array
    else:
        CPU.copy(out, array)
    return out


def copy_narrowed(who: str, name: str, out: Array, array: Array) -> Array:
    """Write `array` to `out`. A float may be rounded, but no value may leave the range."""
    if out.dtype.kind in "iu":
        if (value := integer_beyond(array, out.dtype)) is not None:
            raise _overflow(who, name, value, out.dtype)
        return _copy(out, array)
    try:
        with np.errstate(all="ignore", over="raise"):
            out[...] = array
    except FloatingPointError:
        finite = array[np.isfinite(array)]
        raise _overflow(who, name, finite[abs(finite).argmax()], out.dtype) from None
    return out


def copy_result(staged: Staged, operands: Operands, out: Array, result: Array) -> Array:
    """Write the result of a call on these NumPy operands to `out`, which has JAX's type."""
    if out.dtype == result.dtype:
        return _copy(out, result)
    if result.size >= _FEW and out.dtype.kind in "iu":
        call = staged.primitive.executor.check(operands, staged.options)
        if cannot_overflow(call, operands, out.dtype):
            return _copy(out, result)
    return copy_narrowed(staged.primitive.who, "the result", out, result)

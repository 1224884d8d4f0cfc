"""Tensors as NumPy or CuPy arrays on the same memory, and back."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._engine import blas
from ..._inputs.kinds import is_cupy
from ..._model.calls import Call
from ..._model.dtypes import INT64, UINT64, native
from ..._model.layout import laid_out_as
from ..._model.operands import Operands
from ..._model.specs import Array, DType
from ..dlpack import Borrower
from ..narrowing import cannot_overflow, integer_beyond
from .internals import is_legacy_batched

PLAIN = frozenset({Tensor, torch.nn.Parameter})
_BITS = {1: (torch.int8, np.int8), 2: (torch.int16, np.int16)}
_DUMMY_START = 1 << 12  # any address but null
# The common types, which both libraries know. A result of type uint64 may become signed.
FROM_NUMPY = frozenset(map(np.dtype, "?bhilBHIefdFD"))
_BORROWER = Borrower(torch)
borrowed, all_borrowed = _BORROWER.array, _BORROWER.arrays


@cache
def numpy_type(dtype: Any) -> DType:
    """NumPy's type for a type of either library."""
    if not isinstance(dtype, torch.dtype):
        return np.dtype(dtype)  # type: ignore[no-any-return]
    name = str(dtype).removeprefix("torch.")
    if name.startswith(("bfloat16", "float8")):
        import ml_dtypes  # noqa: F401  (it teaches NumPy these names)
    try:
        return np.dtype(name)
    except TypeError:
        raise TypeError(f"fastidx does not know the type {dtype}") from None


@cache
def torch_type(dtype: DType) -> Any:
    found = getattr(torch, dtype.name, None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"PyTorch has no type like {dtype}")
    return found


def result_type(call: Call[object], dtype: DType) -> DType:
    """As in PyTorch, which has few operations on them, unsigned totals are int64."""
    return INT64 if call.widened and dtype == UINT64 else dtype


@cache
def cuda() -> Any:
    """The module `cuda`, loaded on first use since it imports CuPy."""
    return import_module(".cuda", __package__)


def _is_extension(dtype: DType) -> bool:
    """PyTorch hands these types to NumPy only as integers."""
    return dtype.isbuiltin == 2


def shared(tensor: Any) -> Any:
    """A NumPy or CuPy array on a tensor's memory. Anything else stays as it is.

    The array must not outlive the call, since the tensor may be resized afterwards.
    """
    if not isinstance(tensor, Tensor):
        return tensor
    dtype = numpy_type(tensor.dtype)
    if is_legacy_batched(tensor):
        raise TypeError(
            "fastidx has no rule for is_grads_batched or vectorize; use torch.func.jacrev"
        )
    if tensor.is_nested:
        raise TypeError("fastidx takes no nested tensors; use their values, with segment_reduce")
    if tensor.layout != torch.strided:
        raise TypeError(f"fastidx takes dense tensors, not {tensor.layout}; use .to_dense()")
    if not (tensor.is_cpu or tensor.is_cuda):
        raise TypeError(f"fastidx has no kernels for tensors on {tensor.device}")
    if as_bits := _is_extension(dtype):
        tensor = tensor.resolve_neg().view(_BITS[dtype.itemsize][0])
    array = borrowed(tensor)
    if array is None:  # it is a lazy conjugate, negative or zero, which this call copies
        array = tensor.numpy(force=True) if tensor.is_cpu else borrowed(tensor.detach().clone())
    return array.view(dtype) if as_bits else array


def adopted(array: Array) -> Tensor:
    """A tensor on the memory of a dense array of fastidx's own."""
    if type(array) is np.ndarray and array.dtype in FROM_NUMPY:
        return torch.from_numpy(array)
    wrap = torch.from_numpy if isinstance(array, np.ndarray) else cuda().as_tensor
    dtype = torch_type(array.dtype)
    if array.dtype in FROM_NUMPY:
        return wrap(array)
    if _is_extension(array.dtype):
        return wrap(array.view(_BITS[array.itemsize][1])).view(dtype)
    return wrap(array.astype(native(array.dtype), copy=False).view(array.dtype.name))


def as_result(array: Array, call: Call[Any], operands: Operands) -> Tensor:
    """The result of a call on these NumPy or CuPy operands, as a tensor."""
    dtype = result_type(call, array.dtype)
    if dtype is array.dtype:
        return adopted(array)
    if not cannot_overflow(call, operands, dtype) and (value := integer_beyond(array, dtype)):
        raise OverflowError(
            f"{call.who}: the result holds {value}, which is beyond the int64 that a tensor has "
            "for unsigned totals. Pass an out of type torch.uint64, or convert the values to floats"
        )
    return adopted(array.view(dtype))


def copied(array: object) -> Tensor:
    """A tensor that nobody can change before the backward pass reads it."""
    if is_cupy(array):
        return adopted(cuda().dense_copy(array))
    array = np.asarray(array)
    if not array.ndim and array.dtype in FROM_NUMPY:  # so that a traced program needs no constant
        return torch.full((), array.item(), dtype=torch_type(array.dtype), device="cpu")
    return adopted(np.array(array, np.dtype(native(array.dtype).name), order="C"))


def on_stream(tensors: list[Tensor], function: Callable[..., Any], *args: object) -> Any:
    """Call a function, while CuPy works on PyTorch's current stream and with its memory."""
    for tensor in tensors:
        if tensor.is_cuda:
            return cuda().run_on(tensor.get_device(), function, *args)
    return with_own_blas(function, *args)


def in_turn(arguments: tuple[object, ...]) -> Any:
    """A context like `on_stream`, for plans, labels and states, which stay in CuPy's pool."""
    for argument in arguments:
        for part in argument if type(argument) is tuple else (argument,):
            if isinstance(part, Tensor) and part.is_cuda:
                return cuda().in_turn(part.get_device())
    return nullcontext()


def _matmul(a: Array, b: Array, out: Array) -> Array:
    arrays = a, b, out
    if out.dtype.char not in "fd" or not all(
        x.flags.writeable and min(x.strides) > 0 for x in arrays
    ):
        return np.matmul(a, b, out=out)
    first, second, result = map(torch.from_numpy, arrays)
    torch.mm(first, second, out=result)
    return out


def with_own_blas(function: Callable[..., Any], *args: object) -> Any:
    """Call a function, while its matrix products go to PyTorch's BLAS in place of NumPy's."""
    token = blas.BLAS_OVERRIDE.set(_matmul)
    try:
        return function(*args)
    finally:
        blas.BLAS_OVERRIDE.reset(token)


def restrided(who: str, tensor: Tensor, function: Callable[[Array], Array | None]) -> Tensor | None:
    """`function` gets an array that is laid out as the tensor is, and must not be read.

    The result is the same view of the tensor; None if there is none, or it runs backwards.
    """
    size = tensor.element_size()
    strides = tuple(int(s) * size for s in tensor.stride())
    layout_dummy = laid_out_as(tuple(map(int, tensor.shape)), strides, size, _DUMMY_START)
    view = function(layout_dummy)
    if view is None:
        return None
    start = view.ctypes.data - _DUMMY_START
    steps = [stride if n > 1 else 0 for n, stride in zip(view.shape, view.strides, strict=True)]
    if any(step % size for step in (start, *steps)):
        raise ValueError(
            f"{who}: a tensor's strides and offset are whole elements, of {size} bytes"
        )
    if min(steps, default=0) < 0:
        return None
    offset = tensor.storage_offset() + start // size
    return tensor.as_strided(view.shape, [step // size for step in steps], offset)

"""CuPy on PyTorch's streams and memory. Only a CUDA tensor or a CuPy array leads to this import."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache, partial
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np
import torch
from torch import Tensor

from .internals import is_traced, stream_handle, unwatched

_TO_TORCH = {dtype: getattr(torch, dtype.name) for dtype in map(np.dtype, "?bhilBHILefdFD")}
_current_device, _current_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream


class _Allocation(cupy.cuda.UnownedMemory):
    """Memory from PyTorch's allocator, which `record_stream` and PyTorch's CUDA graphs know."""

    storage: torch.UntypedStorage


@cache
def _torch_device(device: int) -> torch.device:
    return torch.device("cuda", device)


def _allocate(device: int, size: int) -> object:
    storage = torch.UntypedStorage(size, device=_torch_device(device))
    memory = _Allocation(storage.data_ptr(), size, storage, device)
    memory.storage = storage
    return cupy.cuda.MemoryPointer(memory, 0)


@lru_cache
def _stream(device: int, handle: int) -> Any:
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def _stream_of(device: int) -> Any:
    return _stream(device, stream_handle(device))


def _with_allocator(device: int, function: Callable[..., Any], args: tuple[object, ...]) -> Any:
    with cupy.cuda.using_allocator(partial(_allocate, device)):
        return function(*args)


def run_on(device: int, function: Callable[..., Any], *args: object) -> Any:
    """CuPy works on PyTorch's current stream, and takes results and scratch from its allocator."""
    if device != _current_device() or stream_handle(device) != _current_stream().ptr:
        with cupy.cuda.Device(device), _stream_of(device):
            return _with_allocator(device, function, args)
    return _with_allocator(device, function, args)


@contextmanager
def in_turn(device: int) -> Iterator[None]:
    """CuPy works on PyTorch's current stream, in order with the work on its own stream.

    This is for arrays that CuPy also uses outside the block, and so keeps in its own pool.
    """
    with cupy.cuda.Device(device):
        own, stream = cupy.cuda.get_current_stream(), _stream_of(device)
        stream.wait_event(own.record())
        try:
            with stream:
                yield
        finally:
            own.wait_event(stream.record())


def dense_copy(array: Any) -> Any:
    """A dense copy of a CuPy array, in memory from PyTorch's allocator."""
    with in_turn(array.device.id):
        return run_on(array.device.id, array.copy)


def as_tensor(array: Any) -> Tensor:
    """A tensor on the array's memory. DLPack would hide from PyTorch that the memory is its own."""
    memory, size = array.data.mem, array.dtype.itemsize
    if not isinstance(memory, _Allocation):
        return torch.from_dlpack(array)
    offset, strides = (array.data.ptr - memory.ptr) // size, [s // size for s in array.strides]
    with unwatched() if is_traced() else nullcontext():
        tensor = torch.empty(0, dtype=_TO_TORCH[array.dtype], device=memory.storage.device)
        return tensor.set_(memory.storage, offset, array.shape, strides)

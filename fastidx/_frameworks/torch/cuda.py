"""CuPy on PyTorch's streams and memory. Only a CUDA tensor or a CuPy array leads to this import."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

import cupy
import torch
from torch import Tensor

from .internals import is_traced, unwatched


class _Allocation(cupy.cuda.UnownedMemory):
    """Memory from PyTorch's allocator, which `record_stream` and PyTorch's CUDA graphs know."""

    storage: torch.UntypedStorage


def _allocate(device: int, size: int) -> object:
    storage = torch.UntypedStorage(size, device=torch.device("cuda", device))
    memory = _Allocation(storage.data_ptr(), size, storage, device)
    memory.storage = storage
    return cupy.cuda.MemoryPointer(memory, 0)


def _stream_of(device: int) -> Any:
    handle = torch.cuda.current_stream(device).cuda_stream
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


@contextmanager
def as_pytorch(device: int) -> Iterator[None]:
    """CuPy works on PyTorch's current stream, and takes results and scratch from its allocator."""
    allocator = cupy.cuda.using_allocator(partial(_allocate, device))
    with cupy.cuda.Device(device), _stream_of(device), allocator:
        yield


@contextmanager
def in_turn(device: int) -> Iterator[None]:
    """CuPy works on PyTorch's current stream, after what its own has and before what that gets.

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
    """In PyTorch's memory."""
    with in_turn(array.device.id), as_pytorch(array.device.id):
        return array.copy()


def as_tensor(array: Any) -> Tensor:
    """On the array's memory. By way of DLPack, PyTorch would not know its own allocation again."""
    memory, size = array.data.mem, array.dtype.itemsize
    if not isinstance(memory, _Allocation):
        return torch.from_dlpack(array)
    offset, strides = (array.data.ptr - memory.ptr) // size, [s // size for s in array.strides]
    with unwatched() if is_traced() else nullcontext():
        tensor = torch.empty(
            0, dtype=getattr(torch, array.dtype.name), device=memory.storage.device
        )
        return tensor.set_(memory.storage, offset, array.shape, strides)

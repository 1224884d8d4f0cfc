"""Passing arguments to a kernel."""

import struct
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import compiler, tuning
from .sources import BATCH, BLOCK

# A C++ struct of 64-bit fields: integers, floats, arrays or None for pointers, structs within it,
# and bytes that are packed already. Holding it keeps its arrays alive until the launch.
Struct: TypeAlias = tuple[Any, ...]


class Kernel(NamedTuple):
    file: str
    name: str  # with its template arguments


class AxesStruct(NamedTuple):
    """The struct Axes, and how many inner axes it has."""

    fields: Struct
    inner: int


def kernel(file: str, name: str, *arguments: str | int | bool) -> Kernel:
    spelled = ", ".join(str(x).lower() if isinstance(x, bool) else str(x) for x in arguments)
    return Kernel(file, f"fx::{name}<{spelled}>")


def words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}Q", *[n & 0xFFFFFFFFFFFFFFFF for n in numbers])


def _packed(field: Any) -> bytes:
    if isinstance(field, bytes):
        return field
    if isinstance(field, AxesStruct):
        return _packed(field.fields)
    if isinstance(field, tuple):
        return b"".join(map(_packed, field))
    if isinstance(field, float):
        return struct.pack("=d", field)
    return words(field if isinstance(field, int) else 0 if field is None else field.data.ptr)


def _argument(value: Any) -> Any:
    if isinstance(value, tuple):
        packed = _packed(value)
        return np.frombuffer(packed, f"V{len(packed)}")  # CuPy passes one NumPy item by value
    return np.int64(value) if isinstance(value, int) else value


def _inner_axes(value: Any) -> int:
    if isinstance(value, AxesStruct):
        return value.inner
    return max(map(_inner_axes, value), default=0) if type(value) is tuple else 0


def launch(
    kernel: Kernel, blocks: int, *arguments: Any, shared: int = 0, block: int = BLOCK
) -> None:
    if blocks >= 1 << 31:
        raise MemoryError(f"the work needs {blocks} blocks of threads, more than a GPU can start")
    if blocks:  # CuPy would run one block
        inner = 2 if "Dynamic" in kernel.name else min(_inner_axes(arguments), 2)
        packed = tuple(map(_argument, arguments))
        compiler.load(*kernel, inner)((blocks,), (block,), packed, shared_mem=shared)


def divide_up(n: int, m: int) -> int:
    return -(-n // m)


def blocks_for(elements: int, each: int = BATCH) -> int:
    """For a kernel that loops over the elements, `each` of them to a thread at a time."""
    return min(divide_up(elements, BLOCK * each), tuning.grid)

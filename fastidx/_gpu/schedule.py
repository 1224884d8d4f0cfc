"""The scratch and the launches of a call, worked out once and then run with any addresses.

A function under `@scheduled` launches nothing itself: it gets a Buffer for each array, and adds to
a Schedule. Its arguments are the key of the cache, so it cannot depend on anything that a later
call with that key would change.
"""

import math
import struct
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any, NamedTuple, TypeAlias

import cupy
import numpy as np

from .._cpu import BadIndex
from .._model.specs import Array, DType, Scalar, Shape
from . import compiler, tuning
from .buffers import Buffer, dense_strides, described
from .memory import Pointer, filled, reserve, uploaded
from .sources import BATCH, BLOCK

# A C++ struct of 64-bit fields: integers, floats, a Buffer or None for each pointer, structs within
# it, and bytes that are packed already.
Struct: TypeAlias = tuple[Any, ...]
FLAG = np.dtype(np.uint32)


class Kernel(NamedTuple):
    file: str
    name: str  # with its template arguments


class AxesStruct(NamedTuple):
    """The struct Axes."""

    near: bytes
    far: bytes  # what its last field points to
    inner: int  # how many inner axes it has


class _Argument(NamedTuple):
    """A struct or a pointer among a schedule's bytes. CuPy passes one NumPy item by value."""

    dtype: DType
    offset: int


class _Launch(NamedTuple):
    function: Any
    grid: Shape
    block: Shape
    arguments: tuple[Any, ...]
    shared: int


def kernel(file: str, name: str, *arguments: str | int | bool) -> Kernel:
    spelled = ", ".join(str(x).lower() if isinstance(x, bool) else str(x) for x in arguments)
    return Kernel(file, f"fx::{name}<{spelled}>")


def words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}Q", *[n & 0xFFFFFFFFFFFFFFFF for n in numbers])


def divide_up(n: int, m: int) -> int:
    return -(-n // m)


def blocks_for(elements: int, each: int = BATCH) -> int:
    """For a kernel that loops over the elements, `each` of them to a thread at a time."""
    return min(divide_up(elements, BLOCK * each), tuning.grid)


class Schedule:
    """All of its memory is allocated before its first launch, so running out writes nothing."""

    def __init__(self, operands: int) -> None:
        self._operands = operands  # their pointers come first, and then those of the scratch
        self._host_checks: list[tuple[int, Callable[[Array], object]]] = []
        self._allocations: list[Callable[[], Pointer]] = []
        self._steps: list[_Launch | int] = []  # a number is that of a flag to wait for
        self._bytes = bytearray()  # of all the arguments
        self._pointers: list[tuple[int, int]] = []  # the word of those, and the Buffer's number
        self._inner_axes = 0
        self._idle: list[tuple[Array, Array, Array, list[_Launch | int]]] = []

    def _scratch(self, shape: Shape, dtype: DType, allocate: Callable[[], Pointer]) -> Buffer:
        number = self._operands + len(self._allocations)
        self._allocations.append(allocate)
        return Buffer(number, shape, dense_strides(shape, dtype.itemsize), dtype)

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        return self._scratch(shape, dtype, partial(reserve, math.prod(shape) * dtype.itemsize))

    def filled(self, shape: Shape, dtype: DType, byte: int) -> Buffer:
        return self._scratch(shape, dtype, partial(filled, math.prod(shape) * dtype.itemsize, byte))

    def constant(self, scalar: Scalar) -> Buffer:
        return self._scratch((), scalar.dtype, partial(uploaded, scalar.data))

    def check_on_host(self, buffer: Buffer, check: Callable[[Array], object]) -> None:
        """Have an operand that came from the host checked there, before anything else."""
        self._host_checks.append((buffer.number, check))

    def raise_if_set(self, flag: Buffer) -> None:
        """Wait for the launches so far, and raise BadIndex if one has set this FLAG."""
        self._steps.append(flag.number)

    def _pack(self, field: Any) -> None:
        if isinstance(field, int):
            self._bytes += words(field)
        elif isinstance(field, bytes):
            self._bytes += field
        elif isinstance(field, float):
            self._bytes += struct.pack("=d", field)
        elif field is None:
            self._bytes += bytes(8)
        elif isinstance(field, Buffer):
            self._pointers.append((len(self._bytes) // 8, field.number))
            self._bytes += bytes(8)
        elif isinstance(field, AxesStruct):
            near, far, inner = field
            self._inner_axes = max(self._inner_axes, inner)
            self._pack((near, self.constant(Scalar(_item(len(far)), far)) if far else None))
        else:
            for part in field:
                self._pack(part)

    def _argument(self, value: Any) -> Any:
        if not isinstance(value, tuple):
            return None if value is None else np.int64(value)
        offset = len(self._bytes)
        self._pack(value)
        if isinstance(value, Buffer):  # the emulator holds the metadata against the parameter
            return _Argument(np.dtype(np.uintp, metadata={"points_to": value}), offset)
        return _Argument(_item(len(self._bytes) - offset), offset)

    def launch(
        self, kernel: Kernel, blocks: int, *arguments: Any, shared: int = 0, block: int = BLOCK
    ) -> None:
        if blocks >= 1 << 31:
            raise MemoryError(f"the work needs {blocks} blocks of threads, more than a GPU starts")
        if blocks:  # CuPy would run one block
            self._inner_axes = 2 if "Dynamic" in kernel.name else 0
            packed = tuple(map(self._argument, arguments))
            function = compiler.load(*kernel, min(self._inner_axes, 2))
            self._steps.append(_Launch(function, (blocks,), (block,), packed, shared))

    def _bind(self) -> tuple[Array, Array, Array, list[_Launch | int]]:
        """The arguments as words, which of them take which pointers, and steps that view them."""
        own, steps = np.frombuffer(self._bytes, np.uintp).copy(), self._steps.copy()
        for k, step in enumerate(steps):
            if isinstance(step, _Launch):
                views = (
                    np.ndarray(1, x.dtype, own, x.offset) if type(x) is _Argument else x
                    for x in step.arguments
                )
                steps[k] = step._replace(arguments=tuple(views))
        places, numbers = np.array(self._pointers, np.intp).reshape(-1, 2).T.copy()
        return own, places, numbers, steps

    def run(self, operands: list[Any]) -> None:
        for number, check in self._host_checks:
            check(operands[number])
        memory = [uploaded(x.tobytes()) if type(x) is np.ndarray else x for x in operands]
        memory += [allocate() for allocate in self._allocations]
        # A launch copies its arguments, so they can be used again; but not by two threads at once.
        try:
            bound = self._idle.pop()
        except IndexError:
            bound = self._bind()
        own, places, numbers, steps = bound
        own[places] = np.array([x.ptr for x in memory], np.uintp)[numbers]
        for step in steps:
            if not isinstance(step, int):
                function, grid, block, arguments, shared = step
                function(grid, block, arguments, shared_mem=shared)
            elif int(cupy.ndarray((), FLAG, memory[step])):
                raise BadIndex
        self._idle.append(bound)


@lru_cache(maxsize=64)
def _item(size: int) -> DType:
    return np.dtype(f"V{size}")


@lru_cache(maxsize=tuning.schedules)
def _schedule_of(
    function: Callable[..., None], device: int, operands: int, /, *arguments: Any, **named: Any
) -> Schedule:
    schedule = Schedule(operands)
    function(schedule, *arguments, **named)
    return schedule


def scheduled(function: Callable[..., None]) -> Callable[..., None]:
    """Turn `function(schedule, ...)` of Buffers into a function of arrays that runs the kernels."""

    @wraps(function)
    def run(*arguments: Any, **named: Any) -> None:
        memory: list[Any] = []
        key = [x if x is None else described(x, memory) for x in arguments]
        if named:
            named = {name: described(x, memory) for name, x in named.items()}
        device = cupy.cuda.runtime.getDevice()
        _schedule_of(function, device, len(memory), *key, **named).run(memory)

    return run


forget_schedules = _schedule_of.cache_clear


def threshold(name: str) -> int:
    return int(getattr(tuning, name))


def swap_threshold(name: str, value: int) -> int:
    """Set a threshold of tuning.py, for tests, and return the old value."""
    old = threshold(name)
    setattr(tuning, name, value)
    forget_schedules()
    return old

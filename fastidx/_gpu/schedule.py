"""The scratch and the launches of a call, worked out once and then run with any addresses.

A function under `@scheduled` launches nothing itself: it gets a Buffer for each array, and adds to
a Schedule. Its arguments are the key of the cache, so it cannot depend on anything that a later
call with that key would change.

Once the integers in that key change from call to call, the function gets the symbols of
templates.py for them. Those stay general under arithmetic and comparisons. Anything else, such as
hashing or `range`, is still right, but makes a schedule that serves only one value.
"""

import math
import struct
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, wraps
from typing import Any, NamedTuple, TypeAlias

import cupy
import numpy as np

from .._cpu import BadIndex, NeedsSlowPass
from .._model.specs import Array, DType, Scalar, Shape
from .._model.symbols import Symbol, traced_value
from . import compiler, tuning
from .buffers import Buffer, dense_strides, describe
from .compiler import Specialisation
from .flags import FLAG, take_flag
from .memory import Pointer, filled, reserve, uploaded
from .sources import BATCH, BLOCK
from .templates import Formula, FormulaTrace, split, with_integers

# A C++ struct of 64-bit fields: integers, floats, a Buffer or None for each pointer, structs within
# it, and bytes that are packed already.
Struct: TypeAlias = tuple[Any, ...]
_WORD = (1 << 64) - 1


class AxesStruct(NamedTuple):
    """The struct Axes."""

    near: Struct
    far: Shape  # what its last field points to
    inner: int  # how many inner axes it has


class Argument(NamedTuple):
    """Where a kernel's argument is among a schedule's words."""

    start: int
    stop: int
    kind: type  # int, float, tuple for a struct, or Buffer for a pointer
    points_to: Buffer | None


class _ArgumentPointer(cupy.cuda.function.CPointer):  # type: ignore[misc]
    """CuPy hands this to the driver as it is; converting an array takes ten times as long."""

    argument: Argument  # which the emulator holds against the kernel's parameter


class _Launch(NamedTuple):
    function: Any
    blocks: int  # this and `shared` are places among a schedule's numbers
    block: Shape
    arguments: tuple[Any, ...]
    shared: int


class _Wait(NamedTuple):
    flag: int  # the number of its Buffer
    error: type[Exception]  # is raised if it is set


_Step: TypeAlias = _Launch | _Wait


def spelled(template: str, *arguments: str | int | bool) -> str:
    each = (str(x).lower() if isinstance(x, bool) else str(x) for x in arguments)
    return f"{template}<{', '.join(each)}>"


def kernel(
    file: str, name: str, *arguments: str | int | bool, threads: int = BLOCK, resident: int = 0
) -> Specialisation:
    return Specialisation(file, spelled(f"fx::{name}", *arguments), threads, resident)


def words(*numbers: int) -> bytes:
    """The numbers packed as 64-bit fields, in two's complement."""
    return struct.pack(f"={len(numbers)}Q", *[n & _WORD for n in numbers])


def raw_scalar(data: bytes) -> Scalar:
    """These bytes as a single item."""
    return Scalar(np.dtype(f"V{len(data)}"), data)


def divide_up(n: int, m: int) -> int:
    return -(-n // m)


def blocks_for(elements: int, each: int = BATCH) -> int:
    """For a kernel that loops over the elements, `each` of them to a thread at a time."""
    return min(divide_up(elements, BLOCK * each), tuning.grid)


class Schedule:
    """All of its memory is allocated before its first launch, so running out writes nothing."""

    def __init__(self, operands: int) -> None:
        # Every size, grid and argument that may depend on a length. `run` is given these, or
        # those that a template has computed for other lengths.
        self.numbers: list[int] = []
        self._operands = operands  # their pointers come first, and then those of the scratch
        self._host_checks: list[tuple[Callable[[int, Array], object], int, int]] = []
        self._allocations: list[tuple[Callable[[int], Pointer], int]] = []
        self._steps: list[_Step] = []
        self._words = array("Q")  # of all the arguments
        self._pointers: list[tuple[int, int]] = []  # a word, and the number of its Buffer
        self._variables: list[tuple[int, int]] = []  # a word, and its place among the numbers
        self._inner_axes = 0  # the most of any struct Axes in the launch that is being packed
        self._flags: list[int] = []  # the numbers of their Buffers
        self._doubt: Buffer | None = None
        self._idle: list[tuple[array[int], list[_Step]]] = []  # from `_bind`, and not in use

    def _place(self, number: Any) -> int:
        self.numbers.append(number)
        return len(self.numbers) - 1

    def _scratch(self, shape: Shape, dtype: DType, allocate: Callable[[int], Pointer]) -> Buffer:
        number = self._operands + len(self._allocations)
        self._allocations.append((allocate, self._place(math.prod(shape) * dtype.itemsize)))
        return Buffer(number, shape, dense_strides(shape, dtype.itemsize), dtype)

    def empty(self, shape: Shape, dtype: DType) -> Buffer:
        return self._scratch(shape, dtype, reserve)

    def filled(self, shape: Shape, dtype: DType, byte: int) -> Buffer:
        return self._scratch(shape, dtype, partial(filled, byte=byte))

    def constant(self, scalar: Scalar) -> Buffer:
        return self._scratch((), scalar.dtype, lambda size: uploaded(scalar.data))

    def check_on_host(
        self, check: Callable[[int, Array], object], length: int, buffer: Buffer
    ) -> None:
        """Have an operand that came from the host checked there, before anything else."""
        self._host_checks.append((check, self._place(length), buffer.number))

    def flag(self) -> Buffer:
        """A FLAG that starts as 0. It must be waited for after the last launch that may set it."""
        flag = self._scratch((), FLAG, lambda size: take_flag())
        self._flags.append(flag.number)
        return flag

    def raise_if_set(self, flag: Buffer) -> None:
        """Wait for the launches so far, and raise BadIndex if one has set this flag."""
        self._steps.append(_Wait(flag.number, BadIndex))

    def doubt_flag(self) -> Buffer:
        """A flag that is read after the last launch, and raises NeedsSlowPass if it is set."""
        self._doubt = self._doubt or self.flag()
        return self._doubt

    def _pack(self, fields: Struct) -> None:
        packed = self._words
        for field in fields:
            if isinstance(field, int):
                packed.append(field & _WORD)
            elif type(field) is bytes:
                packed.frombytes(field)
            elif field is None:
                packed.append(0)
            elif type(field) is Buffer:
                self._pointers.append((len(packed), field.number))
                packed.append(0)
            elif type(field) is Symbol:
                self._variables.append((len(packed), self._place(field & _WORD)))
                packed.append(0)
            elif type(field) is float:
                packed.frombytes(struct.pack("=d", field))
            elif type(field) is AxesStruct:
                self._inner_axes = max(self._inner_axes, field.inner)
                far = words(*field.far)
                there = self.constant(raw_scalar(far)) if far else None
                self._pack((*field.near, there))
            else:
                self._pack(field)

    def _argument(self, value: object) -> Argument:
        start = len(self._words)
        self._pack((value,))
        if value is None or type(value) is Buffer:
            return Argument(start, start + 1, Buffer, value and _as_traced(value))
        kind = tuple if isinstance(value, tuple) else float if type(value) is float else int
        return Argument(start, len(self._words), kind, None)

    def launch(
        self,
        kernel: Specialisation,
        blocks: int,
        *arguments: object,
        shared: int = 0,
        block: int = 0,
    ) -> None:
        """A block has as many threads as the kernel is compiled for, unless `block` is fewer."""
        if blocks >= 1 << 31:
            raise MemoryError(f"the work needs {blocks} blocks of threads, more than a GPU starts")
        if blocks:  # for an empty grid, CuPy would run one block
            self._inner_axes = 2 if "Dynamic" in kernel.name else 0
            packed = tuple(map(self._argument, arguments))
            function = compiler.load(kernel, min(self._inner_axes, 2))
            threads = (int(block or kernel.threads),)
            step = _Launch(function, self._place(blocks), threads, packed, self._place(shared))
            self._steps.append(step)

    def _bind(self) -> tuple["array[int]", list[_Step]]:
        """A copy of the words, and steps whose arguments point into it."""
        own = self._words[:]

        def pointer(argument: Argument) -> _ArgumentPointer:
            made = _ArgumentPointer(own.buffer_info()[0] + own.itemsize * argument.start)
            made.argument = argument
            return made

        steps = [
            x if isinstance(x, _Wait) else x._replace(arguments=tuple(map(pointer, x.arguments)))
            for x in self._steps
        ]
        return own, [*steps, _Wait(self._doubt.number, NeedsSlowPass)] if self._doubt else steps

    def run(self, memory: list[Any], numbers: Sequence[int]) -> None:
        """`memory` is that of the operands, as `describe` lists it. The scratch is added."""
        for check, length, number in self._host_checks:
            check(numbers[length], memory[number])
        for number, operand in enumerate(memory):
            if type(operand) is np.ndarray:
                memory[number] = uploaded(operand.tobytes())
        for allocate, size in self._allocations:
            memory.append(allocate(numbers[size]))
        # A launch copies its arguments, so they can be used again; but not by two threads at once.
        try:
            bound = self._idle.pop()
        except IndexError:
            bound = self._bind()
        own, steps = bound
        for word, number in self._pointers:
            own[word] = memory[number].ptr
        for word, place in self._variables:
            own[word] = numbers[place]
        error = None
        for step in steps:
            if not isinstance(step, _Wait):
                function, blocks, block, arguments, shared = step
                function((numbers[blocks],), block, arguments, numbers[shared])
            elif memory[step.flag].is_set(step.error is BadIndex):
                error = step.error
                break
        self._idle.append(bound)
        for number in self._flags:
            memory[number].give_back()
        if error:
            raise error


def _as_traced(buffer: Buffer) -> Buffer:
    """The Buffer with plain integers, since a symbol would keep its whole trace alive."""
    shape, strides = (tuple(map(traced_value, each)) for each in (buffer.shape, buffer.strides))
    return Buffer(buffer.number, shape, strides, buffer.dtype)


class _Templates:
    """The schedules for calls that differ only in their integers."""

    def __init__(self, function: Callable[..., None], operands: int) -> None:
        self._function, self._operands = function, operands
        self._known: list[tuple[Schedule, Formula]] = []
        self._first: list[int] | None = None  # the integers of the first call
        self._varying: set[int] = set()  # the places where later ones have differed from those
        self._misses = 0  # calls since the last trace that no known template has served

    def _schedule(
        self, arguments: tuple[object, ...], named: tuple[tuple[str, object], ...]
    ) -> Schedule:
        schedule = Schedule(self._operands)
        self._function(schedule, *arguments, **dict(named))
        return schedule

    def find(self, key: tuple[Any, Any], integers: list[int]) -> tuple[Schedule, Sequence[int]]:
        for schedule, formula in self._known:
            if (numbers := formula(integers)) is not None:
                return schedule, numbers
        first = self._first = self._first or integers
        self._varying = self._varying | {k for k, n in enumerate(integers) if n != first[k]}
        self._misses += 1
        # A trace takes as long as several plain schedules. So the more templates there are, the
        # more misses it takes to make another.
        if not self._varying or self._misses <= len(self._known) // 2:
            schedule = self._schedule(*key)
            return schedule, schedule.numbers
        trace = FormulaTrace(integers, self._varying)
        schedule = self._schedule(*with_integers(key, iter(trace.inputs)))
        formula = trace.formula(schedule.numbers)
        schedule.numbers = list(map(traced_value, schedule.numbers))
        self._known, self._misses = [(schedule, formula), *self._known[: tuning.templates - 1]], 0
        return schedule, schedule.numbers


@lru_cache(maxsize=tuning.signatures)
def _templates_for(
    function: Callable[..., None], device: int, operands: int, signature: tuple[object, ...]
) -> _Templates:
    return _Templates(function, operands)


@lru_cache(maxsize=tuning.schedules)
def _find(
    function: Callable[..., None], device: int, operands: int, key: tuple[object, object]
) -> tuple[Schedule, Sequence[int]]:
    signature: list[Any] = []
    integers: list[int] = []
    split(key, signature, integers)
    return _templates_for(function, device, operands, tuple(signature)).find(key, integers)


def scheduled(function: Callable[..., None]) -> Callable[..., None]:
    """Turn `function(schedule, ...)` of Buffers into a function of arrays that runs the kernels."""

    @wraps(function)
    def run(*arguments: object, **named: object) -> None:
        memory: list[Any] = []
        key = describe(arguments, memory), describe(named.items(), memory) if named else ()
        schedule, numbers = _find(function, cupy.cuda.runtime.getDevice(), len(memory), key)
        schedule.run(memory, numbers)

    return run


class Declined(Exception):
    """A function under `@scheduled` has no kernel for its work."""


def unless_declined(run: Callable[..., None]) -> Callable[..., bool]:
    """Have such a function return whether it did the work."""

    @wraps(run)
    def attempt(*arguments: object) -> bool:
        try:
            run(*arguments)
        except Declined:
            return False
        return True

    return attempt


def forget_schedules() -> None:
    _find.cache_clear()
    _templates_for.cache_clear()


def threshold(name: str) -> int:
    return int(getattr(tuning, name))


def swap_threshold(name: str, value: int) -> int:
    """Set a threshold of tuning.py, for tests, and return the old value."""
    old = threshold(name)
    setattr(tuning, name, value)
    forget_schedules()
    return old

"""Checking a call for all lengths at once.

A check is run on symbols, which act as the lengths of one call and note what is done with them. The
result is a template: a short program whose guards tell whether the check would take the same course
for other lengths, and which computes the lengths in its Call if so. executor.pyx runs it.
"""

import operator
from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

from .._model.lengths import SymbolicLength


class Opcode(IntEnum):
    """An instruction is an opcode and two registers. Each but a guard fills the next register."""

    CONSTANT = 0  # its first operand is the value itself
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    FLOOR_DIVIDE = 4
    GUARD_EQUAL = 5
    GUARD_UNEQUAL = 6
    GUARD_LESS = 7
    GUARD_AT_MOST = 8


class Trace:
    """The program that is recorded while a check runs. Its first registers hold the lengths."""

    def __init__(self, lengths: list[int]) -> None:
        self.inputs = [Symbol(self, register, n) for register, n in enumerate(lengths)]
        self.registers = len(lengths)
        self.program: dict[tuple[int, int, int], int] = {}  # each instruction, and what it fills

    def _register(self, value: "Symbol | int") -> int:
        if isinstance(value, Symbol):
            return value.register
        return self._add(Opcode.CONSTANT, value, 0)

    def _add(self, opcode: Opcode, first: int, second: int) -> int:
        if (opcode, first, second) not in self.program:
            self.program[opcode, first, second] = self.registers
            self.registers += opcode < Opcode.GUARD_EQUAL
        return self.program[opcode, first, second]

    def note(self, opcode: Opcode, first: "Symbol | int", second: "Symbol | int") -> int:
        return self._add(opcode, self._register(first), self._register(second))


def _value(length: "Symbol | int") -> int:
    return length.value if isinstance(length, Symbol) else length


def _arithmetic(opcode: Opcode, compute: Callable[[int, int], int], swap: bool = False) -> Any:
    def method(self: "Symbol", other: Any) -> Any:
        if not isinstance(other, int | Symbol):
            return NotImplemented
        a, b = (other, self) if swap else (self, other)
        value = compute(_value(a), _value(b))
        return Symbol(self.trace, self.trace.note(opcode, a, b), value)

    return method


def _comparison(compare: Callable[[int, int], bool]) -> Any:
    """A method of Symbol that compares, and records a guard that the outcome stays the same.

    What `compare` says of 0 and 1 tells which of the six comparisons it is.
    """

    def method(self: "Symbol", other: Any) -> Any:
        if not isinstance(other, int | Symbol):
            return NotImplemented
        a, b = self.value, _value(other)
        holds = compare(a, b)
        if compare(0, 1) == compare(1, 0):
            self.trace.note(Opcode.GUARD_EQUAL if a == b else Opcode.GUARD_UNEQUAL, self, other)
        else:
            low, high = (self, other) if holds == compare(0, 1) else (other, self)
            strict = holds != compare(0, 0)
            self.trace.note(Opcode.GUARD_LESS if strict else Opcode.GUARD_AT_MOST, low, high)
        return holds

    return method


class Symbol(SymbolicLength):
    def __init__(self, trace: Trace, register: int, value: int) -> None:
        self.trace, self.register, self.value = trace, register, value

    __add__ = __radd__ = _arithmetic(Opcode.ADD, operator.add)
    __mul__ = __rmul__ = _arithmetic(Opcode.MULTIPLY, operator.mul)
    __sub__ = _arithmetic(Opcode.SUBTRACT, operator.sub)
    __rsub__ = _arithmetic(Opcode.SUBTRACT, operator.sub, swap=True)
    __floordiv__ = _arithmetic(Opcode.FLOOR_DIVIDE, operator.floordiv)
    __rfloordiv__ = _arithmetic(Opcode.FLOOR_DIVIDE, operator.floordiv, swap=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Any:
        return 0 - self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        """Whatever reads the value makes the template hold for this value alone."""
        self.trace.note(Opcode.GUARD_EQUAL, self, self.value)
        return self.value

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return repr(self.__index__())


# How to rebuild a value for other lengths: a register, or a tuple with the places in it to rebuild.
Blueprint: TypeAlias = int | tuple[tuple[Any, ...], tuple[tuple[int, "Blueprint"], ...]]


def blueprint_of(value: Any) -> Blueprint | None:
    """Where the symbols lie in a value made of nested tuples; None if it holds none."""
    if type(value) is Symbol:
        return value.register
    if not isinstance(value, tuple):
        return None
    found = ((place, blueprint_of(item)) for place, item in enumerate(value))
    holes = tuple((place, part) for place, part in found if part is not None)
    return (value, holes) if holes else None

"""Checking a call for all lengths at once.

A check is run on symbols. The result is a template: a short program whose guards tell whether the
check would take the same course for other lengths, and which computes the lengths in its Call if
so. executor.pyx runs it.
"""

from enum import IntEnum
from typing import Any, TypeAlias

from .._model.symbols import Length, Symbol, Trace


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


_ARITHMETIC = {
    "+": Opcode.ADD,
    "-": Opcode.SUBTRACT,
    "*": Opcode.MULTIPLY,
    "//": Opcode.FLOOR_DIVIDE,
}
_GUARDS = {"==": Opcode.GUARD_EQUAL, "!=": Opcode.GUARD_UNEQUAL}
_GUARDS |= {"<": Opcode.GUARD_LESS, "<=": Opcode.GUARD_AT_MOST}


class CheckTrace(Trace):
    """The program that is recorded while a check runs. Its first registers hold the lengths."""

    def __init__(self, lengths: list[int]) -> None:
        self.inputs = [Symbol(self, register, n) for register, n in enumerate(lengths)]
        self.registers = len(lengths)
        self.program: dict[tuple[int, int, int], int] = {}  # each instruction, and what it fills

    def _register(self, value: Length) -> int:
        if isinstance(value, Symbol):
            return value.register
        return self._add(Opcode.CONSTANT, value, 0)

    def _add(self, opcode: Opcode, first: int, second: int) -> int:
        if (opcode, first, second) not in self.program:
            self.program[opcode, first, second] = self.registers
            self.registers += opcode < Opcode.GUARD_EQUAL
        return self.program[opcode, first, second]

    def compute(self, sign: str, a: Length, b: Length, value: int) -> Symbol:
        return Symbol(self, self._add(_ARITHMETIC[sign], *map(self._register, (a, b))), value)

    def require(self, sign: str, a: Length, b: Length) -> None:
        sign, a, b = (sign.replace(">", "<"), b, a) if ">" in sign else (sign, a, b)
        self._add(_GUARDS[sign], self._register(a), self._register(b))


# How to rebuild a value for other lengths: a register, or a tuple with the places in it to rebuild.
Blueprint: TypeAlias = int | tuple[tuple[Any, ...], tuple[tuple[int, "Blueprint"], ...]]


def blueprint_of(value: object) -> Blueprint | None:
    """Where the symbols lie in a value made of nested tuples; None if it holds none."""
    if type(value) is Symbol:
        return value.register
    if not isinstance(value, tuple):
        return None
    found = ((place, blueprint_of(item)) for place, item in enumerate(value))
    holes = tuple((place, part) for place, part in found if part is not None)
    return (value, holes) if holes else None

"""Running code for many lengths at once.

A Symbol acts as one length of a call, and tells its Trace what is done with it. From those notes a
trace makes a program, which tells whether the code would take the same course for other lengths,
and what it would then compute. The cache of calls and the GPU's schedules each have their own.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from .lengths import SymbolicLength

Length: TypeAlias = "Symbol | int"
_OPPOSITES = {"==": "!=", "<": ">=", "<=": ">"}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}


class Trace(ABC):
    @abstractmethod
    def compute(self, sign: str, a: Length, b: Length, value: int) -> Length:
        """Note `a sign b`, which is `value` in this call. The sign "bits" is `a.bit_length()`."""

    @abstractmethod
    def require(self, sign: str, a: Length, b: Length) -> None:
        """Note that the comparison `a sign b` holds."""


def traced_value(n: Length) -> int:
    """What a symbol stands for in the traced call. Unlike `int`, this notes nothing."""
    return n.value if isinstance(n, Symbol) else int(n)


def _arithmetic(sign: str, compute: Callable[[int, int], int], neutral: int | None) -> Any:
    """The operator, and its reflected form. A `neutral` number on the right changes nothing."""

    def apply(trace: Trace, a: object, b: object) -> object:
        if not (isinstance(a, int | Symbol) and isinstance(b, int | Symbol)):
            return NotImplemented
        if sign in "+*" and isinstance(b, Symbol):
            a, b = b, a
        if not isinstance(b, Symbol) and (b == neutral or (sign, b) == ("*", 0)):
            return a if b == neutral else 0
        return trace.compute(sign, a, b, compute(traced_value(a), traced_value(b)))

    return lambda a, b: apply(a.trace, a, b), lambda b, a: apply(b.trace, a, b)


def _comparison(sign: str, compare: Callable[[int, int], bool]) -> Any:
    def method(self: "Symbol", other: object) -> Any:
        if not isinstance(other, int | Symbol):
            return NotImplemented
        holds = compare(self.value, traced_value(other))
        self.trace.require(sign if holds else _OPPOSITES[sign], self, other)
        return holds

    return method


class Symbol(SymbolicLength):
    def __init__(self, trace: Trace, register: int, value: int) -> None:
        self.trace, self.register, self.value = trace, register, value

    __add__, __radd__ = _arithmetic("+", operator.add, 0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, 0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, 1)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv, 1)
    __mod__, __rmod__ = _arithmetic("%", operator.mod, None)
    __lshift__, __rlshift__ = _arithmetic("<<", operator.lshift, 0)
    __rshift__, __rrshift__ = _arithmetic(">>", operator.rshift, 0)
    __and__, __rand__ = _arithmetic("&", operator.and_, -1)
    __or__, __ror__ = _arithmetic("|", operator.or_, 0)
    __eq__, __ne__ = _comparison("==", operator.eq), _comparison("!=", operator.ne)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def bit_length(self) -> Length:
        return self.trace.compute("bits", self, 0, self.value.bit_length())

    def __index__(self) -> int:
        """Whatever reads the value makes the program hold for this value alone."""
        self.trace.require("==", self, self.value)
        return self.value

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return repr(self.__index__())

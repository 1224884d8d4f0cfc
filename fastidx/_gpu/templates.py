"""Scheduling a call for many lengths at once.

The launch code is run with symbols for the integers that change from call to call. They note what
is done with them, as the lines of a Python function. For other integers that function tells whether
the launch code would take the same course, and if so computes the numbers that it would arrive at.

_core/tracing.py does the same for checks, which need no operations on bits.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from .._model.lengths import SymbolicLength
from .._model.ops import Op, Reduction
from .._model.specs import Scalar

# Takes a call's integers, and gives the numbers of its schedule, or None if they need another.
Formula: TypeAlias = Callable[[Sequence[int]], Sequence[int] | None]
_WITHOUT_LENGTHS = frozenset({Op, Reduction, Scalar})


def split(values: tuple[Any, ...], signature: list[Any], integers: list[int]) -> None:
    """List the integers in nested tuples, and apart from them everything else."""
    for value in values:
        kind = type(value)
        if kind is int:
            integers.append(value)
            signature.append(int)
        elif kind in _WITHOUT_LENGTHS or not isinstance(value, tuple):
            signature.append(value)
        else:
            signature += kind, len(value)
            split(value, signature, integers)


def with_integers(value: Any, integers: Iterator[Any]) -> Any:
    """`value`, with these in the places of those that `split` lists."""
    kind = type(value)
    if kind is int:
        return next(integers)
    if kind in _WITHOUT_LENGTHS or not isinstance(value, tuple):
        return value
    return tuple.__new__(kind, [with_integers(part, integers) for part in value])


class Trace:
    def __init__(self, integers: Sequence[int], varying: set[int]) -> None:
        """The integers at the `varying` places become symbols: one for each distinct value."""
        self._names: dict[str, str] = {}  # of the expressions so far; "" for a condition
        self._lines = ["".join(f"n{k}, " for k in range(len(integers))) + "= integers"]
        symbols: dict[int, Symbol] = {}
        self.inputs = [
            symbols.setdefault(n, Symbol(self, f"n{k}", n)) if k in varying else n
            for k, n in enumerate(integers)
        ]
        for k, known in enumerate(self.inputs):
            if _spelled(known) != f"n{k}":
                self.require(f"n{k} == {_spelled(known)}")

    def compute(self, expression: str, value: int) -> "Symbol":
        if expression not in self._names:
            self._names[expression] = name = f"v{len(self._lines)}"
            self._lines.append(f"{name} = {expression}")
        return Symbol(self, self._names[expression], value)

    def require(self, condition: str) -> None:
        if condition not in self._names:
            self._names[condition] = ""
            self._lines.append(f"if not ({condition}): return None")

    def formula(self, numbers: Sequence[Any]) -> Formula:
        result = "return (" + "".join(f"{_spelled(n)}, " for n in numbers) + ")"
        source = "\n ".join(["def formula(integers):", *self._lines, result])
        defined: dict[str, Formula] = {}
        exec(source, {}, defined)  # which holds nothing but integers, and the names made above
        return defined["formula"]


def traced_value(n: Any) -> int:
    """What a symbol stands for in the traced call. Unlike `int`, this adds no condition."""
    return int(n.value if type(n) is Symbol else n)


def _spelled(n: Any) -> str:
    return n.name if type(n) is Symbol else f"({int(n)})"


def _arithmetic(sign: str, compute: Callable[[int, int], int], neutral: int | None) -> Any:
    """The operator, and its reflected form. A `neutral` number on the right changes nothing."""

    def apply(trace: Trace, a: Any, b: Any) -> Any:
        if not (isinstance(a, int | Symbol) and isinstance(b, int | Symbol)):
            return NotImplemented
        if sign in "+*" and type(b) is Symbol:
            a, b = b, a
        if type(b) is not Symbol and (b == neutral or (sign, b) == ("*", 0)):
            return a if b == neutral else 0
        value = compute(traced_value(a), traced_value(b))
        return trace.compute(f"{_spelled(a)} {sign} {_spelled(b)}", value)

    return lambda a, b: apply(a.trace, a, b), lambda b, a: apply(b.trace, a, b)


def _comparison(sign: str, compare: Callable[[int, int], bool]) -> Any:
    def method(self: "Symbol", other: Any) -> Any:
        if not isinstance(other, int | Symbol):
            return NotImplemented
        holds = compare(self.value, traced_value(other))
        self.trace.require(f"{'' if holds else 'not '}{self.name} {sign} {_spelled(other)}")
        return holds

    return method


class Symbol(SymbolicLength):
    def __init__(self, trace: Trace, name: str, value: int) -> None:
        self.trace, self.name, self.value = trace, name, value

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

    def bit_length(self) -> "Symbol":
        return self.trace.compute(f"{self.name}.bit_length()", self.value.bit_length())

    def __index__(self) -> int:
        """Whatever reads the value makes the formula hold for this value alone."""
        self.trace.require(f"{self.name} == {_spelled(self.value)}")
        return self.value

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return repr(self.__index__())

"""Scheduling a call for many lengths at once.

The launch code is run with symbols for the integers that change from call to call. What it does
with them becomes the lines of a Python function.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from .._model.ops import Op, Reduction
from .._model.specs import Scalar
from .._model.symbols import Length, Symbol, Trace

# Takes a call's integers, and gives the numbers of its schedule, or None if they need another.
Formula: TypeAlias = Callable[[Sequence[int]], Sequence[int] | None]
_WITHOUT_LENGTHS = frozenset({Op, Reduction, Scalar})


def split(values: tuple[Any, ...], signature: list[object], integers: list[int]) -> None:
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


def with_integers(value: Any, integers: Iterator[object]) -> Any:
    """`value`, with these in the places of those that `split` lists."""
    kind = type(value)
    if kind is int:
        return next(integers)
    if kind in _WITHOUT_LENGTHS or not isinstance(value, tuple):
        return value
    return tuple.__new__(kind, [with_integers(part, integers) for part in value])


class FormulaTrace(Trace):
    def __init__(self, integers: Sequence[int], varying: set[int]) -> None:
        """The integers at the `varying` places become symbols: one for each distinct value."""
        self._registers = len(integers)
        self._noted: dict[str, int] = {}  # the expressions and conditions so far, with registers
        self._lines = ["".join(f"n{k}, " for k in range(len(integers))) + "= integers"]
        symbols: dict[int, Symbol] = {}
        self.inputs: list[Length] = [
            symbols.setdefault(n, Symbol(self, k, n)) if k in varying else n
            for k, n in enumerate(integers)
        ]
        for k, known in enumerate(self.inputs):
            if _spelled(known) != f"n{k}":
                self.require("==", Symbol(self, k, integers[k]), known)

    def compute(self, sign: str, a: Length, b: Length, value: int) -> Symbol:
        rest = ".bit_length()" if sign == "bits" else f" {sign} {_spelled(b)}"
        if (expression := _spelled(a) + rest) not in self._noted:
            self._lines.append(f"n{self._registers} = {expression}")
            self._noted[expression], self._registers = self._registers, self._registers + 1
        return Symbol(self, self._noted[expression], value)

    def require(self, sign: str, a: Length, b: Length) -> None:
        if (condition := f"{_spelled(a)} {sign} {_spelled(b)}") not in self._noted:
            self._noted[condition] = -1
            self._lines.append(f"if not {condition}: return None")

    def formula(self, numbers: Sequence[Length]) -> Formula:
        result = "return (" + "".join(f"{_spelled(n)}, " for n in numbers) + ")"
        source = "\n ".join(["def formula(integers):", *self._lines, result])
        defined: dict[str, Formula] = {}
        exec(source, {}, defined)  # which holds nothing but integers, and the names made above
        return defined["formula"]


def _spelled(n: Length) -> str:
    return f"n{n.register}" if isinstance(n, Symbol) else f"({int(n)})"

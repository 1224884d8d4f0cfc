"""The table of ops: which kernel computes each, on what types, with what result."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .dtypes import (
    BOOL,
    COMPLEX,
    DOMAINS,
    FLOAT64,
    INT64,
    INTEGER,
    REAL,
    UINT64,
    fill_value,
    native,
    rank,
    require_castable,
    require_number,
)
from .work import Array, DType, Reduction


class Op(NamedTuple):
    kernel: str
    # The result's type: "total" (NumPy's sum), "mean", "spread" (a real mean), "same" as the
    # values, "position", "count" or "truth".
    gives: str
    takes: int  # the highest rank of values
    empty: float | None  # the result of an empty group; None for NaN, or 0 in an integer type
    families: str  # Scatter, Atomic, Windows (rolling); groups take every op
    has_nan_form: bool = True


_PLAIN = {
    "sum": Op("sum", "total", COMPLEX, 0, "SAW"),
    "prod": Op("prod", "total", COMPLEX, 1, "SW"),
    "mean": Op("mean", "mean", COMPLEX, None, "SW"),
    "var": Op("var", "spread", COMPLEX, None, "W"),
    "std": Op("var", "spread", COMPLEX, None, "W"),
    "min": Op("min", "same", REAL, None, "SAW"),
    "max": Op("max", "same", REAL, None, "SAW"),
    "argmin": Op("argmin", "position", REAL, -1, "W"),
    "argmax": Op("argmax", "position", REAL, -1, "W"),
    "first": Op("first", "same", COMPLEX, None, ""),
    "last": Op("last", "same", COMPLEX, None, ""),
    "count": Op("count", "count", COMPLEX, 0, "W"),
    "count_nonzero": Op("sum", "count", COMPLEX, 0, "", False),
    "any": Op("any", "truth", COMPLEX, 0, "W", False),
    "all": Op("all", "truth", COMPLEX, 1, "W", False),
    "and": Op("and", "same", INTEGER, -1, "SA", False),
    "or": Op("or", "same", INTEGER, 0, "SA", False),
    "xor": Op("xor", "same", INTEGER, 0, "SA", False),
    "logsumexp": Op("logsumexp", "mean", REAL, -np.inf, "", False),
}
OPS = _PLAIN | {
    "nan" + name: op._replace(kernel="nan" + op.kernel, families=op.families.replace("A", ""))
    for name, op in _PLAIN.items()
    if op.has_nan_form
}
KERNELS = sorted({op.kernel for op in OPS.values()} | {"softmax", "peaksum"})
_ON_BOOLEANS = {"min": "all", "and": "all", "max": "any", "or": "any"}


def family(letter: str) -> tuple[str, ...]:
    return tuple(name for name, op in OPS.items() if letter in op.families)


def check_choice(who: str, name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{who}: {name} is {value!r}, but must be one of: {', '.join(choices)}")


def check_weighted(who: str, op: str) -> None:
    if op not in ("sum", "nansum"):
        raise ValueError(f'{who}: weights go with "sum" and "nansum" only, not with "{op}"')


def check_atomic(who: str, op: str, method: Any) -> bool:
    check_choice(who, "method", method, ("deterministic", "atomic"))
    if method == "atomic":
        check_choice(who, 'with method="atomic", op', op, family("A"))
    return bool(method == "atomic")


@lru_cache(maxsize=1024)
def default_type(name: str, dtype: DType) -> DType:
    """The type of an op's result, as NumPy has it."""
    gives, dtype = OPS[name].gives, native(dtype)
    if gives in ("position", "count", "truth"):
        return BOOL if gives == "truth" else INT64
    if gives == "same":
        return dtype
    if rank(dtype) == INTEGER:
        return FLOAT64 if gives != "total" else UINT64 if dtype.kind == "u" else INT64
    return np.dtype(dtype.char.lower()) if gives == "spread" and dtype.kind == "c" else dtype


@lru_cache(maxsize=1024)
def describe(who: str, name: str, source: DType, target: DType) -> Reduction:
    """How to compute an op on `source` values for a result of type `target`."""
    op = OPS[name]
    level = require_number(who, "the data", source)
    own = default_type(name, source)
    require_castable(who, f'the result of "{name}"', own, target)
    via = None
    if op.gives == "same":
        via, level = native(target), require_number(who, "the result", target)
    elif (
        op.gives == "truth" or name.startswith("count") or (op.gives == "total" and target == BOOL)
    ):
        via, level = BOOL, INTEGER
    elif op.gives in ("total", "mean") and op.takes == COMPLEX:
        level = require_number(who, "the result", target)
    elif op.gives in ("mean", "spread"):
        level = max(level, REAL)
    if level > op.takes:
        needs = "integers or booleans" if op.takes == INTEGER else "real numbers"
        raise TypeError(f'{who}: "{name}" needs {needs}, not {source if via is None else via}')
    kernel = op.kernel.removeprefix("nan") if level == INTEGER else op.kernel
    if via is not None and via == BOOL:
        kernel = _ON_BOOLEANS.get(kernel, kernel)
    return Reduction(kernel, DOMAINS[level], via, name.endswith("std"))


def empty_result(who: str, name: str, dtype: DType, fill: Any = None) -> Array:
    """What an empty group holds: `fill`, or the op's default."""
    if fill is not None:
        return fill_value(who, fill, dtype)
    value = OPS[name].empty
    if value is None:
        value = 0 if rank(dtype) == INTEGER else np.nan
    return np.asarray(value).astype(native(dtype)).astype(dtype)


def keeps_old(include_self: Any) -> bool:
    """Whether the old value of a slot takes part in a scatter."""
    return include_self is None or bool(include_self)

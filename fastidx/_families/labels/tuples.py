"""Factorizing tuples: the keys of an entry are packed, as digits, into one number."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine import host
from ..._engine.memory import extremes_of
from ..._inputs.columns import column_of, taken
from ..._inputs.kinds import is_cupy
from ..._model.dtypes import INT64, UINT64
from ..._model.key_columns import Column, Layout
from ..._model.specs import Array
from .factorize import factorize_column, factorize_numbers, factorize_on_gpu

_WHO = "factorize"
_WIDEST = 2**31  # integers of a wider range are factorized first, which makes their digit smaller


class Coded(NamedTuple):
    """Labels as a column of keys, which sort as their codes do."""

    codes: Any  # a NumPy or CuPy array, with -1 where there is no label
    size: int
    keys: Sequence[Any]  # arrays, each with an item for each code


class _Digit(NamedTuple):
    """What the values 0 to `base - 1` of one digit stand for."""

    base: int
    arrays: int  # of keys; only Labels have several
    keys_at: Callable[[Array], list[Any]]


class _Values(NamedTuple):
    """The entries' values of a digit, or of several that have been packed."""

    array: Any
    low: int  # what stands for 0; anything less is a missing key
    base: int
    is_own: bool  # it is dense int64, and may be overwritten


class Combinations(Sequence[Any]):
    """The arrays of keys of a tuple's labels. They are made when they are first read."""

    def __init__(self, numbers: Array, digits: list[_Digit]) -> None:
        self._numbers, self._digits = numbers, digits

    @cached_property
    def _arrays(self) -> tuple[Any, ...]:
        numbers, arrays = self._numbers, list[Any]()
        for digit in reversed(self._digits):
            rest = numbers // digit.base
            arrays[:0], numbers = digit.keys_at(numbers - rest * digit.base), rest
        return tuple(arrays)

    def __len__(self) -> int:
        return sum(digit.arrays for digit in self._digits)

    def __getitem__(self, k: Any) -> Any:
        return self._arrays[k]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._arrays,)


def _by_codes(coded: Coded, is_own: bool) -> tuple[_Values, _Digit]:
    base, keys = max(coded.size, 1), coded.keys
    digit = _Digit(base, len(keys), lambda codes: [taken(x, codes) for x in keys])
    return _Values(coded.codes, 0, base, is_own), digit


def _by_values(column: Column) -> tuple[_Values, _Digit] | None:
    """A plain array of integers in a narrow range is a digit as it is."""
    if column.dtype.kind not in "biu" or not (column.categories is column.source is None):
        return None
    chunks, dtype = list(column.chunks()), column.dtype
    if len(chunks) != 1 or chunks[0].layout is not Layout.NUMBERS or chunks[0].valid is not None:
        return None
    if chunks[0].size == 0:
        return None
    low, high = map(int, extremes_of(chunks[0].items))
    if high - low >= _WIDEST:
        return None
    start = np.uint64(low % 2**64)
    digit = _Digit(high - low + 1, 1, lambda x: [(x.astype(UINT64) + start).astype(dtype)])
    return _Values(chunks[0].items, int(start.view(INT64)), digit.base, False), digit


def _alone(part: object, sort: bool) -> Coded:
    """The labels of one item of a tuple."""
    if type(part) is not Coded:
        on_gpu = is_cupy(part)
        codes, keys = factorize_on_gpu(part, sort) if on_gpu else factorize_column(part, sort)
        return Coded(codes, len(keys), (keys,))
    values, digit = _by_codes(part, False)
    return _numbered([values], [digit], sort)


def _as_digit(part: object, sort: bool) -> tuple[_Values, _Digit]:
    if type(part) is Coded and not is_cupy(part.codes):
        return _by_codes(part, False)
    if type(part) is not Coded and not is_cupy(part):
        part = column_of(_WHO, part)
        if found := _by_values(part):
            return found
    return _by_codes(_alone(part, sort), True)


def _packed(parts: list[_Values]) -> _Values:
    own = [part.array for part in parts if part.is_own]
    numbers = own[0] if own else _cpu.empty(parts[0].array.shape, INT64)
    _cpu.pack_digits(numbers, [part[:3] for part in parts])
    return _Values(numbers, 0, math.prod(part.base for part in parts), True)


def _numbered(parts: list[_Values], digits: list[_Digit], sort: bool) -> Coded:
    if is_cupy(parts[0].array):
        second = [x for part in parts[1:] for x in (part.array, part.base)]
        codes, numbers = factorize_on_gpu(parts[0].array, sort, True, *second)
    else:
        is_packed = len(parts) == 1 and parts[0].is_own
        codes, numbers = factorize_numbers((parts[0] if is_packed else _packed(parts)).array, sort)
    return Coded(codes, len(numbers), Combinations(numbers.astype(INT64, copy=False), digits))


def _require_alike(first: Any, later: Any) -> None:
    if later.shape != first.shape:
        raise ValueError(f"{_WHO}: the arrays of keys have shapes {first.shape} and {later.shape}")
    if host.gpu_name(later) != host.gpu_name(first):
        raise TypeError(f"{_WHO}: the arrays of keys are on different devices")


def factorize_columns(columns: tuple[object, ...], sort: bool) -> Coded:
    """Label the combinations that occur.

    If a number has no room for another digit, its codes take its place. A GPU packs two at most.
    """
    if not columns:
        raise ValueError(f"{_WHO}: keys is an empty tuple")
    if len(columns) == 1:
        return _alone(columns[0], sort)
    parts: list[_Values] = []
    digits: list[_Digit] = []
    for column in columns:
        values, digit = _as_digit(column, sort)
        on_gpu = is_cupy(values.array)
        if parts:
            _require_alike(parts[0].array, values.array)
        if math.prod(x.base for x in (*digits, digit)) >= 2**63 or (on_gpu and len(parts) == 2):
            so_far, first = _by_codes(_numbered(parts, digits, sort), True)
            parts, digits = [so_far], [first]
            if first.base * digit.base >= 2**63:
                raise OverflowError(f"{_WHO}: keys has more combinations than 64 bits can number")
        parts, digits = [*parts, values], [*digits, digit]
        if values.is_own and len(parts) > 1 and not on_gpu:
            parts = [_packed(parts)]  # so that no more than two arrays of codes are held
        del values
    return _numbered(parts, digits, sort)

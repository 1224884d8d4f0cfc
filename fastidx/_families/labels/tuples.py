"""Factorizing tuples: the keys of an entry are packed, as digits, into one number."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._engine import host
from ..._engine.memory import extremes_of
from ..._inputs.columns import column_of, taken
from ..._inputs.kinds import is_cupy
from ..._model.dtypes import INT64, UINT64
from ..._model.key_columns import Column, Digit, Layout
from ..._model.specs import Array
from .coded import Coded, LazyKeys
from .factorize import factorize_column, factorize_digits, factorize_on_gpu

_WHO = "factorize"
_WIDEST = 2**31  # integers of a wider range are factorized first, which makes their digit smaller


class _Meaning(NamedTuple):
    """What the values 0 to `base - 1` of one digit stand for."""

    base: int
    arrays: int  # how many arrays `keys_at` gives; several only for the Labels of a tuple
    keys_at: Callable[[Array], list[Any]]


def _unpacked(numbers: Array, meanings: list[_Meaning]) -> list[Any]:
    arrays = list[Any]()
    for meaning in reversed(meanings):
        rest = numbers // meaning.base
        arrays[:0], numbers = meaning.keys_at(numbers - rest * meaning.base), rest
    return arrays


def _by_codes(coded: Coded) -> tuple[Digit, _Meaning]:
    base, keys = max(coded.size, 1), coded.keys
    meaning = _Meaning(base, len(keys), lambda codes: [taken(x, codes) for x in keys])
    return Digit(coded.codes, 0, base), meaning


def _by_values(column: Column) -> tuple[Digit, _Meaning] | None:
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
    meaning = _Meaning(high - low + 1, 1, lambda x: [(x.astype(UINT64) + start).astype(dtype)])
    return Digit(chunks[0].items, int(start.view(INT64)), meaning.base), meaning


def _alone(part: object, sort: bool) -> Coded:
    """The labels of one item of a tuple."""
    if type(part) is Coded:
        return _numbered([_by_codes(part)], sort)
    return factorize_on_gpu(part, sort) if is_cupy(part) else factorize_column(part, sort)


def _as_digit(part: object, sort: bool) -> tuple[Digit, _Meaning]:
    if type(part) is Coded and not is_cupy(part.codes):
        return _by_codes(part)
    if type(part) is not Coded and not is_cupy(part):
        part = column_of(_WHO, part)
        if found := _by_values(part):
            return found
    return _by_codes(_alone(part, sort))


def _numbered(parts: list[tuple[Digit, _Meaning]], sort: bool) -> Coded:
    digits, meanings = [digit for digit, _ in parts], [meaning for _, meaning in parts]
    if is_cupy(digits[0].values):
        second = [x for digit in digits[1:] for x in (digit.values, digit.base)]
        found = factorize_on_gpu(digits[0].values, sort, True, *second)
    else:
        found = factorize_digits(digits, sort)
    unpack = partial(_unpacked, found.keys[0].astype(INT64, copy=False), meanings)
    return found._replace(keys=LazyKeys(sum(x.arrays for x in meanings), unpack))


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
    parts: list[tuple[Digit, _Meaning]] = []
    for column in columns:
        digit, meaning = _as_digit(column, sort)
        if parts:
            _require_alike(parts[0][0].values, digit.values)
        is_full = math.prod(own.base for own, _ in parts) * digit.base >= 2**63
        if is_full or (is_cupy(digit.values) and len(parts) == 2):
            parts = [_by_codes(_numbered(parts, sort))]
            if parts[0][0].base * digit.base >= 2**63:
                raise OverflowError(f"{_WHO}: keys has more combinations than 64 bits can number")
        parts.append((digit, meaning))
    return _numbered(parts, sort)

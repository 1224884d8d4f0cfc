"""What factorizing gives: codes, and keys that are made only when they are first read."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._engine.backends import backend_of, device_of
from ..._engine.memory import to_backend
from ..._model.dtypes import INT64
from ..._model.specs import Array, DType
from ..indexing.gather import gather_places


class Coded(NamedTuple):
    """Labels as a column of keys, which sort as their codes do."""

    codes: Any  # a NumPy or CuPy array of any signed integers, with -1 where there is no label
    size: int
    keys: Sequence[Any]  # arrays, each with an item for each code


class LazyKeys(Sequence[Any]):
    """Arrays of keys, made when they are first read.

    Making them can take longer than finding the codes, since only one thread can make strings.
    """

    def __init__(self, count: int, make: Callable[[], Sequence[Any]]) -> None:
        self._count, self._make = count, make

    @cached_property
    def _arrays(self) -> tuple[Any, ...]:
        arrays = tuple(self._make())
        self._make = lambda: arrays  # which lets go of what they were made from
        return arrays

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, k: Any) -> Any:
        return self._arrays[k]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._arrays,)


def code_type(size: int) -> DType:
    """The narrowest type for the codes of so many labels, which is the quickest to read."""
    return np.min_scalar_type(-max(size, 1))


def renumbered(codes: Any, numbers: Array, size: int, out: Array | None = None) -> Any:
    """`numbers[codes]`, where -1 stays. The numbers are on the host, and below `size`."""
    with device_of(codes):
        backend, is_host = backend_of(codes), isinstance(codes, np.ndarray)
        table = to_backend(numbers.astype(code_type(size) if is_host else INT64), backend)
        out = backend.empty(codes.shape, table.dtype) if out is None else out
        return gather_places(table, codes, 0, "drop", -1, out)

"""The short way to read a column that is a NumPy array of numbers in all but name."""

from collections.abc import Callable
from typing import Any

import numpy as np

_POLARS_NUMBERS = frozenset(
    {"Float32", "Float64", *(f"{u}Int{bits}" for u in ("", "U") for bits in (8, 16, 32, 64))}
)
_ARROW_NUMBERS = {"Float", "Double"} | {name for name in _POLARS_NUMBERS if "Int" in name}
# Booleans are stored as bits. The general way unpacks more than this many faster than `to_numpy`.
_SHORT_MASK = 1 << 16


def _of_pandas(column: Any) -> Any:
    dtype = column.dtype
    return column.to_numpy() if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None


def _of_polars(column: Any) -> Any:
    name = type(column.dtype).__name__
    is_number = name in _POLARS_NUMBERS or (name == "Boolean" and len(column) <= _SHORT_MASK)
    is_plain = is_number and not column.null_count() and column.n_chunks() == 1
    return column.to_numpy() if is_plain else None


def _of_arrow(column: Any) -> Any:
    return None if column.null_count else column.to_numpy(zero_copy_only=False)


def _of_arrow_mask(column: Any) -> Any:
    return _of_arrow(column) if len(column) <= _SHORT_MASK else None


# By the package and the name of the class itself, since a subclass may mean more than its values.
_READERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("pandas", "Series"): _of_pandas,
    ("polars", "Series"): _of_polars,
    ("pyarrow", "BooleanArray"): _of_arrow_mask,
    **{("pyarrow", f"{name}Array"): _of_arrow for name in _ARROW_NUMBERS},
}


def plain_column(value: Any) -> Any:
    """The array that a column of numbers without nulls holds; None for any other value."""
    kind = type(value)
    reader = _READERS.get((kind.__module__.partition(".")[0], kind.__name__))
    return None if reader is None else reader(value)

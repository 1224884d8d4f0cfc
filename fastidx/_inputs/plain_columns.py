"""The short way to read a column that is a NumPy array of numbers in all but name."""

from collections.abc import Callable
from typing import Any

import numpy as np

_POLARS_NUMBERS = frozenset(
    {"Float32", "Float64", *(f"{u}Int{bits}" for u in ("", "U") for bits in (8, 16, 32, 64))}
)
_ARROW_NUMBERS = {"Float", "Double"} | {name for name in _POLARS_NUMBERS if "Int" in name}


def _of_pandas(column: Any) -> bool:
    dtype = column.dtype
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _of_polars(column: Any) -> bool:
    is_number = type(column.dtype).__name__ in _POLARS_NUMBERS
    return is_number and not column.null_count() and column.n_chunks() == 1


def _of_arrow(column: Any) -> bool:
    return not column.null_count


# By the package and the name of the class itself, since a subclass may mean more than its values.
_IS_PLAIN: dict[tuple[str, str], Callable[[Any], bool]] = {
    ("pandas", "Series"): _of_pandas,
    ("polars", "Series"): _of_polars,
    **{("pyarrow", f"{name}Array"): _of_arrow for name in _ARROW_NUMBERS},
}


def plain_column(value: Any) -> Any:
    """The array that a column of numbers without nulls holds; None for any other value."""
    kind = type(value)
    is_plain = _IS_PLAIN.get((kind.__module__.partition(".")[0], kind.__name__))
    return value.to_numpy() if is_plain is not None and is_plain(value) else None

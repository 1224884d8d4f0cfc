"""The columns and tables of pandas, read without importing it."""

from typing import Any

import numpy as np

from .arrow import arrow_contents
from .contents import Contents, of_categories, side_by_side, with_gaps
from .zones import Zone


def held_array(column: object) -> Any:
    """The extension array in a Series or an Index."""
    return column if hasattr(column, "levels") else getattr(column, "array", column)


def is_arrow_backed(held: Any) -> bool:
    return str(getattr(held.dtype, "storage", "")).startswith("pyarrow")


def _of_sparse(held: Any) -> Contents:
    """pandas' own conversion of a sparse array makes floats of integers beside a NaN."""
    gaps, stored = np.asarray(held.isna()), held.sp_values
    if stored.dtype.kind not in "biu" or not gaps.any():
        return Contents(np.asarray(held, stored.dtype))
    values = np.zeros(len(held), stored.dtype)
    values[held.sp_index.to_int_index().indices] = stored
    return Contents(values, gaps)


def _of_column(who: str, name: str, column: Any) -> Contents:
    if isinstance(column.dtype, np.dtype):
        return Contents(np.asarray(column))
    held = held_array(column)
    dtype = held.dtype
    if is_arrow_backed(held):
        return arrow_contents(who, name, held.__arrow_array__(), "pandas")
    if hasattr(dtype, "categories"):
        codes, categories = held.codes, _of_column(who, name, dtype.categories)
        return of_categories(with_gaps(codes, codes < 0), categories, bool(dtype.ordered))
    if getattr(dtype, "tz", None) is not None:
        return Contents(np.asarray(held.tz_convert(None)), zone=Zone(dtype.tz, "pandas"))
    if hasattr(held, "sp_values"):
        return _of_sparse(held)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        own = dtype.numpy_dtype
        if not isinstance(dtype.na_value, float) and (gaps := np.asarray(held.isna())).any():
            return Contents(held.to_numpy(own, na_value=own.type(0)), gaps)
        return Contents(np.asarray(held, own))
    return Contents(np.asarray(held))


def pandas_contents(who: str, name: str, value: Any) -> Contents:
    if not hasattr(type(value), "columns"):
        return _of_column(who, name, value)
    types = set(value.dtypes)
    if len(types) < 2 and all(isinstance(dtype, np.dtype) for dtype in types):
        return Contents(np.asarray(value))
    return side_by_side(who, name, [_of_column(who, name, x) for _, x in value.items()])

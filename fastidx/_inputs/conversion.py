"""Turning arguments into plain arrays and numbers, or refusing them if meaning would be lost."""

import sys
from typing import Any, cast

import numpy as np

from .._arrays.operands import HoldsArrays
from .._model.dtypes import INT64, from_python
from .._model.specs import Array, DType
from .kinds import PYTHON_SCALARS, is_cupy

_BARE = PYTHON_SCALARS | {str, bytes, np.ndarray, *np.sctypeDict.values()}
_EXACT_INTEGERS = 2.0**53  # a float64 holds every integer below this


def _is_masked(value: Any) -> bool:
    """NumPy's masked arrays, and astropy's."""
    masked = sys.modules.get("numpy.ma")
    return bool(masked and isinstance(value, masked.MaskedArray)) or hasattr(
        type(value), "unmasked"
    )


def _unit(value: Any) -> str:
    """The unit of an astropy, unyt or pint quantity. A netCDF variable's is only metadata."""
    is_array = isinstance(value, np.ndarray) and value.dtype.names is None
    if not (is_array or hasattr(type(value), "magnitude")):
        return ""
    unit = getattr(value, "unit", None)
    unit = getattr(value, "units", None) if unit is None else unit
    return "" if unit is None or str(unit) == "dimensionless" else str(unit)


def refuse_lost_meaning(who: str, name: str, value: Any) -> None:
    """Raise for anything that `np.asarray` would compute or strip."""
    if type(value) in _BARE:
        return
    if _is_masked(value):
        raise TypeError(
            f"{who}: {name} is a masked array, whose mask would be ignored. Fill it with NaN and "
            "use a nan op, or pass its data and use where="
        )
    elif unit := _unit(value):
        raise TypeError(
            f"{who}: {name} has the unit {unit}, which would be ignored. Pass its bare values, "
            "in the same unit as the call's other arrays"
        )
    elif hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None:
        raise TypeError(
            f"{who}: {name} is backed by Dask, and would be computed. Pass a Dask array itself: "
            "for a DataArray that is its .data, and for a list, dask.array.stack makes one"
        )
    elif hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{who}: {name} is on a GPU; pass it as cupy.asarray({name})")
    elif hasattr(type(value), "dims") and hasattr(type(value), "data"):  # xarray wraps any array
        refuse_lost_meaning(who, name, value.data)


def _column_types(value: Any) -> list[str]:
    """The names of the types that a pandas, polars or Arrow column or table has, if it is one."""
    if hasattr(value, "column_names"):
        types = value.schema.types
    elif hasattr(value, "columns"):
        types = getattr(value, "dtypes", [])
    else:
        types = [getattr(value, "dtype", getattr(value, "type", None))]
    return [str(getattr(getattr(t, "categories", None), "dtype", t)).lower() for t in types]


def _refuse_rounded_integers(who: str, name: str, value: Any, array: Array) -> None:
    """A table makes floats of integers beside a missing value, or beside a column of floats."""
    types = _column_types(value)
    columns = array.T if array.ndim == 2 and array.shape[1] == len(types) else [array]
    for declared, column in zip(types, columns, strict=False):
        if "int64" in declared and (abs(column) >= _EXACT_INTEGERS).any():
            raise TypeError(
                f"{who}: {name} holds integers that would be rounded to floats, since it also has "
                "missing values or floats. Fill or drop those first, or convert it yourself"
            )


def _without_wrappers(who: str, name: str, value: Any) -> Any:
    """The value with each wrapper in its lists checked and made an array.

    NumPy would strip a mask or a unit from the items of a list without a word.
    """
    if not isinstance(value, list | tuple):
        refuse_lost_meaning(who, name, value)
        return value
    if _BARE.issuperset(map(type, value)):
        return value
    items = (_without_wrappers(who, name, item) for item in value)
    bare = [item if is_python(item) else as_array(who, name, item) for item in items]
    return tuple(bare) if isinstance(value, tuple) else bare  # a tuple may be a record


def as_read(who: str, name: str, array: Any) -> Array:
    """What a wrapper or a file has given, as a plain array.

    A masked array is accepted if nothing is masked, since netCDF gives those by default.
    """
    whole = _is_masked(array) and not np.any(array.mask)
    refuse_lost_meaning(who, name, None if whole else array)
    return np.asarray(array)


def as_array(who: str, name: str, value: Any) -> Array:
    """`value` as a plain NumPy or CuPy array, sharing its memory where it has any."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, HoldsArrays):
        return as_array(who, name, value._as_array())
    if is_cupy(value):
        return cast(Array, value)
    array: Array = np.asanyarray(_without_wrappers(who, name, value))
    if type(array) is not np.ndarray:
        return as_read(who, name, array)
    if array.dtype == np.float64 and hasattr(value, "to_numpy"):
        _refuse_rounded_integers(who, name, value, array)
    return array


def is_python(value: Any) -> bool:
    """Whether this is a scalar or list that has no type of its own yet."""
    if type(value) in PYTHON_SCALARS:
        return True
    return not (isinstance(value, np.generic | memoryview) or hasattr(value, "__array__"))


def as_values(who: str, name: str, value: Any, target: DType) -> Array:
    """Data as an array, to be combined with one of type `target`, which Python's numbers adopt."""
    if not is_python(value):
        return as_array(who, name, value)
    return from_python(who, name, _without_wrappers(who, name, value), target)


def as_index(who: str, name: str, value: Any) -> Array:
    """An index as an array. Lists of integers stay integers, or objects if they exceed int64.

    NumPy would make floats of an empty list, and of integers that no one type holds.
    """
    array = as_array(who, name, value)
    if array.dtype.kind in "iub" or not is_python(value):
        return array
    items = np.asarray(value, dtype=object)
    if not all(isinstance(item, int | np.integer) for item in items.flat):
        return array
    return items.astype(INT64) if all(-(2**63) <= n < 2**63 for n in items.flat) else items


def as_out(who: str, name: str, value: Any) -> Array:
    if not (isinstance(value, np.ndarray) or is_cupy(value)):
        raise TypeError(
            f"{who}: {name} must be an array, not {type(value).__name__}: "
            "the update would go to a copy that is then discarded"
        )
    return as_array(who, name, value)


def require_aligned_names(who: str, name: str, value: Any, data: Any, start: int | None) -> None:
    """fastidx matches axes by position: those of `value` from `start` on, or else the last ones.

    If both arrays name their axes, as xarray's do, the names must not say otherwise.
    """
    own, all_names = getattr(value, "dims", None), getattr(data, "dims", None)
    if type(own) is not tuple or type(all_names) is not tuple:
        return
    first = len(all_names) - len(own) if start is None else start % max(len(all_names), 1)
    for position, dim in enumerate(own, first):
        if dim in all_names and all_names.index(dim) != position:
            raise ValueError(
                f"{who}: {name} has the dimensions {own}, which do not line up with {all_names}. "
                "fastidx matches axes by position, so transpose it, or broadcast it with "
                ".broadcast_like()"
            )

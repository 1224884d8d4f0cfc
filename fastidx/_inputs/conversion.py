"""Turning any argument into a plain array, with its meaning kept, or refusing it."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from .._model.dtypes import INT64, from_python
from .._model.specs import Array, DType
from .axes import axes_of, require_same_axes
from .contents import POSITIONS, VALUES, Contents, Reading, filled
from .disk import Stored
from .kinds import NUMPY_SCALARS, PYTHON_SCALARS, is_cupy, is_on_disk, kind_of
from .wrappers import contents_of, refuse_lost_meaning
from .zones import Zone, refuse_zone, zone_of_time

_BARE = PYTHON_SCALARS | NUMPY_SCALARS | {str, bytes, type(None), np.ndarray}


def is_python(value: object) -> bool:
    """Whether this is a scalar or list that has no type of its own yet."""
    if type(value) in PYTHON_SCALARS:
        return True
    if isinstance(value, memoryview) or hasattr(type(value), "__array__"):
        return False
    return kind_of(value) in ("python", "other")


def _is_bare(items: Iterable[Any]) -> bool:
    """Whether a list, or a list of lists, holds no wrapper."""
    types = set(map(type, items))
    return _BARE.issuperset(map(type, chain.from_iterable(items)) if types == {list} else types)


def _of_python(who: str, name: str, value: Any) -> Contents:
    """A scalar or a list, with each wrapper in it read. Its `values` are not an array yet.

    NumPy would strip a mask, a unit or a zone from the items of a list without a word.
    """
    if type(value) in _BARE:
        return Contents(value)
    if not isinstance(value, list | tuple):
        if is_python(value):
            refuse_zone(who, name, zone_of_time(value))
            refuse_lost_meaning(who, name, value, "other")
            return Contents(value)
        refuse_lost_meaning(who, name, value, kind_of(value))
        found = read(who, name, value)
        refuse_zone(who, name, found.zone)
        return found
    if _is_bare(value):
        return Contents(value)  # type: ignore[arg-type]
    require_same_axes(who, [(f"an item of {name}", axes_of(item), 0) for item in value])
    items, gaps = [_of_python(who, name, item) for item in value], None
    if any(item.gaps is not None for item in items):
        gaps = np.array(
            [np.zeros(np.shape(x.values), bool) if x.gaps is None else x.gaps for x in items]
        )
    bare: Any = [item.values for item in items]
    bare = tuple(bare) if isinstance(value, tuple) else bare  # a tuple may be a record
    return Contents(bare, gaps, None, any(item.own_order for item in items))


def read(who: str, name: str, value: Any) -> Contents:
    """All that an argument holds, if it is no array of a framework."""
    if type(value) is Contents:
        return value
    kind = kind_of(value)
    if kind == "python" or (kind == "other" and is_python(value)):
        found = _of_python(who, name, value)
        return found._replace(values=np.asarray(found.values))
    if kind == "fastidx":
        return read(who, name, value._as_array(who))
    if kind == "cupy":
        return Contents(value)
    if kind == "file":
        return (value if type(value) is Stored else Stored(who, name, value)).whole()
    return contents_of(who, name, value)


def as_zoned(
    who: str, name: str, value: object, reading: Reading = VALUES
) -> tuple[Array, Zone | None]:
    """As `as_array`, for a caller that deals with a time zone. Times with one are in UTC."""
    if type(value) in (np.ndarray, Stored):
        return np.asarray(value), None
    found = read(who, name, value)
    return filled(who, name, found, reading), found.zone


def as_array(who: str, name: str, value: object, reading: Reading = VALUES) -> Array:
    """`value` as a plain NumPy or CuPy array, sharing its memory where it can."""
    if type(value) is np.ndarray:
        return value
    array, zone = as_zoned(who, name, value, reading)
    refuse_zone(who, name, zone)
    return array


def as_stored(who: str, name: str, value: object, reading: Reading = VALUES) -> object:
    """An array on disk as one that is read in slabs. Any other value stays as it is."""
    if type(value) is Stored or not is_on_disk(value):
        return value
    return Stored(who, name, value, reading)


def as_values(who: str, name: str, value: object, target: DType) -> Array:
    """Data as an array, to be combined with one of type `target`, which Python's numbers adopt."""
    if not is_python(value):
        return as_array(who, name, value)
    found = _of_python(who, name, value)
    if found.gaps is None:
        return from_python(who, name, found.values, target)
    return filled(who, name, found._replace(values=np.asarray(found.values)), VALUES)


def as_index(who: str, name: str, value: object) -> Array:
    """An index as an array. Lists of integers stay integers, or objects if they exceed int64.

    NumPy would make floats of an empty list, and of integers that no one type holds.
    """
    array = as_array(who, name, value, POSITIONS)
    if array.dtype.kind in "iub" or not is_python(value):
        return array
    items = np.asarray(value, dtype=object)
    if not all(isinstance(item, int | np.integer) for item in items.flat):
        return array
    return items.astype(INT64) if all(-(2**63) <= n < 2**63 for n in items.flat) else items


def as_out(who: str, name: str, value: object) -> Array:
    if not (isinstance(value, np.ndarray) or is_cupy(value)):
        raise TypeError(
            f"{who}: {name} must be an array, not {type(value).__name__}: "
            "the update would go to a copy that is then discarded"
        )
    if kind_of(value) == "masked":
        raise TypeError(
            f"{who}: {name} is a masked array, whose mask would not be updated. Pass a plain "
            "array, such as its .filled(np.nan)"
        )
    return as_array(who, name, value)

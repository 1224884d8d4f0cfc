"""The accessor's arguments, checked against the dimensions and coordinates of the data."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from ..._model.arguments import as_integers

Dims: TypeAlias = tuple[Hashable, ...]
_OPERANDS = ("weights", "other", "where", "mean")  # the keywords that take a DataArray


def as_dims(who: str, data: Any, dim: object) -> Dims:
    if dim is None or dim is ...:
        return tuple(data.dims)
    dims = tuple(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else (dim,)
    for each in dims:
        if each not in data.dims:
            raise ValueError(f"{who}: there is no dimension {each!r}, only {tuple(data.dims)}")
    return dims


def as_steps(who: str, step: object, dims: Dims) -> dict[Hashable, int]:
    """The step of the windows along each dimension."""
    steps = as_integers(who, "step", step)
    if len(steps) not in (1, len(dims)):
        raise ValueError(
            f"{who}: step is {steps}, but must be one number, or one for each of {dims}"
        )
    return dict(zip(dims, steps * len(dims) if len(steps) == 1 else steps, strict=True))


def _same_coordinate(own: Any, other: Any) -> bool:
    if own.chunks or other.chunks:  # comparing them would compute them
        return True
    zones = (str(getattr(x.dtype, "tz", None)) for x in (own, other))
    return next(zones) == next(zones) and bool(own.broadcast_equals(other))


def _require_aligned(who: str, name: str, data: Any, given: Any) -> None:
    """xarray's arithmetic would keep only the labels that both have, and so drop data."""
    for dim, length in given.sizes.items():
        if dim not in data.dims:
            raise ValueError(
                f"{who}: {name} has the dimension {dim!r}, but the data has only "
                f"{tuple(data.dims)}. Rename it, or add it to the data with .broadcast_like()"
            )
        if length != data.sizes[dim]:
            raise ValueError(
                f"{who}: {name} has {length} places along {dim!r}, but the data has "
                f"{data.sizes[dim]}. To align them, select the same places of both with .sel()"
            )
    for key, coordinate in given.coords.variables.items():
        own = data.coords.variables.get(key)
        if (
            own is not None
            and own.ndim
            and coordinate.ndim
            and not _same_coordinate(own, coordinate)
        ):
            raise ValueError(
                f"{who}: {name} and the data differ in their coordinate {key!r}. To align them, "
                f"use {name}.reindex_like(data) for another order, or {name}.assign_coords() if "
                "the places are the same but for rounding or a time zone"
            )


def split_operands(who: str, data: object, keywords: dict[str, Any]) -> dict[str, Any]:
    """Take the DataArrays out of `keywords`, and return them as Variables."""
    for name in ("axis", "out", "keepdims"):
        if name in keywords:
            raise TypeError(f"{who}: the accessor goes by names, and takes no {name}")
    operands = {}
    for name in _OPERANDS:
        if isinstance(keywords.get(name), xr.DataArray):
            _require_aligned(who, name, data, keywords[name])
            operands[name] = keywords.pop(name).variable
        elif np.ndim(keywords.get(name, 0)):
            raise TypeError(f"{who}: {name} must be a DataArray, so that its dimensions have names")
    return operands


def as_keys(who: str, name: str, data: Any, given: object) -> Any:
    """A DataArray over some of the dimensions, from itself or its name."""
    found = data[given] if isinstance(given, str) else given
    if not isinstance(found, xr.DataArray) or not found.ndim:
        raise TypeError(f"{who}: {name} must be a DataArray with dimensions, or the name of one")
    _require_aligned(who, name, data, found)
    return found


def as_line(who: str, name: str, data: object, given: object, dims: Dims) -> object:
    """The array of such a DataArray, which must lie along the one dimension in `dims`."""
    found = as_keys(who, name, data, given)
    if found.dims != dims:
        raise ValueError(
            f"{who}: {name} has the dimensions {found.dims}, but must have just one of {dims}"
        )
    return found.data

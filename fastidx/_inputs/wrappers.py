"""Reading any kind of array in memory, or refusing it if its meaning would be lost."""

from typing import Any

import numpy as np

from .contents import Contents, with_gaps
from .kinds import Kind, kind_of
from .packing import packing_of


def _unit(value: object) -> str:
    """The unit of an astropy, unyt or pint quantity. A netCDF variable's is only metadata."""
    is_array = isinstance(value, np.ndarray) and value.dtype.names is None
    if not (is_array or hasattr(type(value), "magnitude") or hasattr(type(value), "uncertainty")):
        return ""
    unit = getattr(value, "unit", None)
    unit = getattr(value, "units", None) if unit is None else unit
    return "" if unit is None or str(unit) == "dimensionless" else str(unit)


def refuse_lost_meaning(who: str, name: str, value: Any, kind: Kind) -> None:
    """Raise for anything that `np.asarray` would compute or strip, and that no reader keeps."""
    if kind == "sparse":
        raise TypeError(
            f"{who}: {name} is a SciPy sparse array, which fastidx does not take. To reduce the "
            "stored values of each row, use m = m.tocsr() and fx.segment_reduce(m.data, m.indptr, "
            "op). Otherwise pass its .toarray()"
        )
    if kind == "proxy":
        raise TypeError(
            f"{who}: {name} is a proxy of torch.fx, whose symbolic_trace cannot follow fastidx. "
            "Use torch.compile or torch.export, or make the call in a function under torch.fx.wrap"
        )
    if unit := _unit(value):
        raise TypeError(
            f"{who}: {name} has the unit {unit}, which would be ignored. Pass its bare values, "
            "in the same unit as the call's other arrays"
        )
    if hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None:
        raise TypeError(
            f"{who}: {name} is backed by Dask, and would be computed. Pass a Dask array itself: "
            "for a DataArray that is its .data, and for a list, dask.array.stack makes one"
        )
    if kind in ("other", "cupy", "torch", "jax") and hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{who}: {name} is on a GPU; pass it as cupy.asarray({name})")


def _of_masked(value: Any) -> Contents:
    """NumPy's masked arrays, and astropy's. A record is a gap if any of its fields is."""
    values, mask = np.asarray(getattr(value, "unmasked", value)), np.asarray(value.mask)
    if mask.dtype.names:
        mask = np.asarray(mask.copy()[..., None].view(bool).any(-1))
    return with_gaps(values, np.broadcast_to(mask, values.shape) if mask.any() else None)


def _of_xarray(who: str, name: str, value: Any) -> Contents:
    """A DataArray wraps any other array, and keeps a file's packing unless xarray decoded it."""
    found = contents_of(who, name, value.data)
    packing = packing_of(who, name, value.attrs, found.values.dtype)
    if packing is None or found.gaps is not None:
        return found
    if packing.scales and found.values.dtype.kind in "iu":
        raise TypeError(
            f"{who}: the attributes of {name} say that it is packed. Decode it with "
            "xarray.decode_cf, or pass its .data for the stored numbers"
        )
    return with_gaps(found.values, packing.gaps_in(found.values))


def contents_of(who: str, name: str, value: object) -> Contents:
    """What an array on the host holds, whatever its kind. Memory is shared where it can be."""
    kind = kind_of(value)
    if kind == "numpy":
        return Contents(np.asarray(value))
    refuse_lost_meaning(who, name, value, kind)
    if kind == "masked":
        return _of_masked(value)
    if kind == "xarray":
        return _of_xarray(who, name, value)
    # Few programs need these two modules, and they are slow to import.
    if kind == "pandas":
        from .pandas import pandas_contents

        return pandas_contents(who, name, value)
    if kind in ("polars", "arrow"):
        from .arrow import arrow_contents

        return arrow_contents(who, name, value, kind)
    array = np.asanyarray(value)
    if type(array) is np.ndarray or array is value:
        return Contents(np.asarray(array))
    return contents_of(who, name, array)

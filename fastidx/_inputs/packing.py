"""Packed numbers, as the CF conventions' attributes describe them in netCDF, HDF5 and zarr."""

import binascii
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._model.dtypes import FLOAT32, FLOAT64, native
from .._model.specs import Array, DType
from .contents import Contents, with_gaps

SCALE_ATTRIBUTES = ("scale_factor", "add_offset", "_Unsigned")
_GAP_ATTRIBUTES = ("_FillValue", "missing_value")
ATTRIBUTES = SCALE_ATTRIBUTES + _GAP_ATTRIBUTES


class Packing(NamedTuple):
    """A stored number stands for `number * scale + offset`, or for a gap."""

    scale: Any
    offset: Any
    missing: tuple[Any, ...]  # the stored numbers that mark a gap
    unsigned: bool  # signed integers stand for unsigned ones

    @property
    def scales(self) -> bool:
        return bool(self.scale != 1 or self.offset != 0 or self.unsigned)

    def gaps_in(self, stored: Array) -> Array | None:
        gaps = None
        for number in self.missing:
            gaps = stored == number if gaps is None else gaps | (stored == number)
        return gaps if gaps is None else np.asarray(gaps)

    def unpacked(self, stored: Array) -> Contents:
        gaps, values = self.gaps_in(stored), stored
        if self.unsigned:
            values = stored.view(stored.dtype.str.replace("i", "u"))
        if self.scale != 1 or self.offset != 0:
            is_single = np.result_type(values, self.scale, self.offset) == FLOAT32
            values = values.astype(FLOAT32 if is_single else FLOAT64)
            values *= self.scale
            values += self.offset
        return with_gaps(values, gaps)


def _numbers(who: str, name: str, key: str, given: Any) -> Array:
    numbers = np.ravel(given)
    try:
        if key == "_FillValue" and isinstance(given, str) and given.endswith("="):
            return np.frombuffer(binascii.a2b_base64(given), "<f8")  # as xarray writes it to zarr
        numbers = numbers if numbers.dtype.kind in "biuf" else numbers.astype(FLOAT64)
        if len(numbers) == 1 or key == "missing_value":
            return numbers
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"{who}: {name} has the attribute {key}={given!r}, which is no number, so it cannot be "
        "decoded. Read its values and decode them yourself"
    )


def packing_of(
    who: str, name: str, attributes: Mapping[str, object], dtype: DType
) -> Packing | None:
    """None if the stored numbers are the values."""
    given = {key: attributes[key] for key in ATTRIBUTES if key in attributes}
    if not given or dtype.kind not in "iuf":
        return None
    unsigned = dtype.kind == "i" and given.pop("_Unsigned", "") in ("true", "True", b"true")
    found = {key: _numbers(who, name, key, x) for key, x in given.items() if key != "_Unsigned"}
    missing = [x for key in _GAP_ATTRIBUTES for x in found.get(key, ()) if x == x]
    if dtype.kind == "f":  # the attribute may have more digits than the stored numbers
        with np.errstate(over="ignore"):
            missing = [native(dtype).type(x) for x in missing]
    scale, offset = found.get("scale_factor", [1])[0], found.get("add_offset", [0])[0]
    packing = Packing(scale, offset, tuple(missing), unsigned)
    return packing if packing.scales or missing else None

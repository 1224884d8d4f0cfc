"""Time zones. NumPy has none, so times with one are computed in UTC, and get it back afterwards."""

import datetime
import sys
from typing import Any, NamedTuple

import numpy as np

from .._model.specs import Array
from .kinds import Kind


class Zone(NamedTuple):
    tz: Any  # as the library has it
    kind: Kind  # of the column that had it

    @property
    def name(self) -> str:
        name = str(self.tz)
        return name[3:] if name.startswith(("UTC+", "UTC-")) else name  # as Arrow spells it


def zone_of_time(value: Any) -> Zone | None:
    """The zone of one datetime of Python or pandas."""
    has_zone = isinstance(value, datetime.datetime) and value.tzinfo is not None
    return Zone(value.tzinfo, "python") if has_zone else None


def in_utc(time: Any) -> np.datetime64:
    """One datetime with a zone, as NumPy's."""
    if hasattr(time, "to_datetime64"):  # pandas', which may have nanoseconds
        return time.to_datetime64()  # type: ignore[no-any-return]
    return np.datetime64(time.astimezone(datetime.UTC).replace(tzinfo=None))


def _described(zone: Zone | None) -> str:
    return "no time zone" if zone is None else f"the time zone {zone.name}"


def require_same_zone(who: str, name: str, own: Zone | None, other: str, zone: Zone | None) -> None:
    if _described(own) != _described(zone):
        raise ValueError(
            f"{who}: {name} has {_described(own)}, but {other} has {_described(zone)}. Give both "
            "the same zone, or remove it, as pandas' tz_convert and tz_localize do"
        )


def refuse_zone(who: str, name: str, zone: Zone | None) -> None:
    """Refuse times with a zone, where they would meet NumPy's or end in an array of NumPy's."""
    if zone is not None:
        raise ValueError(
            f"{who}: {name} has {_described(zone)}, which would be lost here. Remove it first: "
            "pandas' tz_convert(None) gives UTC, and tz_localize(None) the local times"
        )


def _column(times: Array, zone: Zone) -> Any:
    """The times as a column of the library that the zone came from, which is thus imported."""
    if zone.kind == "pandas":
        return sys.modules["pandas"].DatetimeIndex(times).tz_localize("UTC").tz_convert(zone.tz)
    if zone.kind == "polars":
        column = sys.modules["polars"].Series(times)
        return column.dt.replace_time_zone("UTC").dt.convert_time_zone(zone.tz)
    arrow = sys.modules["pyarrow"]
    return arrow.array(times).cast(arrow.timestamp(np.datetime_data(times.dtype)[0], zone.tz))


def with_zone(result: object, zone: Zone | None) -> object:
    """Times in UTC as a column with the zone, or as its items if they have not just one axis.

    A result that holds no times, such as a count, stays as it is.
    """
    if zone is None or not isinstance(result, np.ndarray | np.datetime64):
        return result
    if result.dtype.kind != "M":
        return result
    column = _column(np.ravel(result), zone)
    if result.ndim == 1:
        return column
    return np.fromiter(column, object, result.size).reshape(result.shape)[()]

"""Windows and scans with gaps. As in xarray, a gap is NaN, for which integers become floats.

A gap is a window with too few values, a position among no values, or a place without a key.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..._api.factorize import factorize
from ..._api.labels import Labels
from ..._api.neighbours import shift
from ..._api.scan import scan
from ..._api.windows import rolling
from ..._model.dtypes import FLOAT64, INT64, INTEGER, is_time, numeric_kind
from ..._model.fills import gap_of
from ..._model.ops import INTEGRAL, Op, ResultKind, State
from .variables import as_variables

_OF_VALUES = ("q", "interpolation", "ddof", "dtype", "other")  # not for the counts beside them


class Keyed(NamedTuple):
    """The labels of `by`, in which each place without a key is a group of its own."""

    labels: Labels | None = None
    has_key: Any = None  # a Variable, or None if all places have one


def keyed(keys: object, dim: Hashable) -> Keyed:
    labels = factorize(keys)
    missing = labels.codes < 0
    if not missing.any():
        return Keyed(labels)
    codes = np.where(missing, labels.size + missing.cumsum(), labels.codes)
    return Keyed(factorize(codes), xr.Variable(dim, ~missing))


def with_gaps(y: Any, keep: object, fill: object) -> Any:
    if keep is None:
        return y
    return y.where(keep) if fill is None else y.where(keep, fill)


def _without_nan(x: Any, op: Op) -> Any:
    """For a position, NaN loses to any number, so that each window has one to give."""
    if (
        op.result_kind is not ResultKind.POSITION
        or not op.skips_nan
        or numeric_kind(x.dtype) is INTEGER
    ):
        return x
    if is_time(x.dtype):
        ticks, limits = xr.Variable(x.dims, x.data.astype(INT64)), np.iinfo(np.int64)
        return ticks.where(x.notnull(), limits.max if op.state is State.ARGMIN else limits.min)
    return x.fillna(np.inf if op.state is State.ARGMIN else -np.inf)


def rolled(
    x: Any, ops: tuple[Op, ...], by: Keyed, needed: int, is_whole: bool, keywords: dict[str, Any]
) -> list[object]:
    """A Variable for each op, from windows that hold the `needed` number of values.

    `is_whole` says that each window has that many places.
    """
    fill, has_nan = keywords.get("fill"), numeric_kind(x.dtype) is not INTEGER
    is_masked = keywords.get("where", True) is not True

    def may_lack(op: Op) -> bool:
        skips = op.skips_nan and (has_nan or op.state is State.COMOMENTS)
        return (needed > 1 and not is_whole) or (needed > 0 and (skips or is_masked))

    def roll(x: Any, names: tuple[str, ...], named: dict[str, Any]) -> list[Any]:
        return as_variables(rolling(x.data, op=names, by=by.labels, **named), x.dims)

    results: dict[Op, Any] = {}
    of_values = [op for op in ops if op.result_kind not in INTEGRAL]
    if of_values:
        counts = needed == 0 or any(map(may_lack, of_values))
        named = keywords | ({"min_count": needed} if counts else {})
        results.update(
            zip(of_values, roll(x, tuple(op.name for op in of_values), named), strict=True)
        )
    geometry = {k: v for k, v in keywords.items() if k != "fill" and k not in _OF_VALUES}
    named = geometry if of_values else {k: v for k, v in keywords.items() if k != "fill"}
    for op in ops:
        if op.result_kind in INTEGRAL:
            blank = {"fill": 0} if is_masked and op.result_kind is ResultKind.POSITION else {}
            (results[op],) = roll(_without_nan(x, op), (op.name,), named | blank)
            if may_lack(op):
                (count,) = roll(x, ("nancount" if op.skips_nan else "count",), geometry)
                results[op] = with_gaps(results[op], count >= needed, fill)
    return [with_gaps(results[op], by.has_key, fill) for op in ops]


def scanned(x: Any, op: Op, dim: Hashable, by: Keyed, keywords: dict[str, Any]) -> Any:
    along = {"axis": x.get_axis_num(dim), "by": by.labels}
    numbers, fill, where = _without_nan(x, op), keywords.get("fill"), keywords.get("where", True)
    is_position = op.result_kind is ResultKind.POSITION
    if where is not True and is_position:
        keywords = keywords | {"fill": 0}
    elif where is not True and op.result_kind is ResultKind.SAME and fill is None:
        keywords = ({"dtype": FLOAT64} if numeric_kind(x.dtype) is INTEGER else {}) | keywords
    found = xr.Variable(x.dims, scan(numbers.data, op.name, **along, **keywords))
    if numbers is not x or (where is not True and is_position):
        name, reverse = "nancount" if op.skips_nan else "count", keywords.get("reverse", False)
        count = scan(x.data, name, **along, reverse=reverse, where=where)
        found = with_gaps(found, xr.Variable(x.dims, count > 0), fill)
    return with_gaps(found, by.has_key, fill)


def shifted(x: Any, n: int, dim: Hashable, by: Keyed, fill: object) -> Any:
    axis = x.get_axis_num(dim)
    if fill is None and gap_of(x.dtype) is None:  # xarray knows which type can hold a gap
        dtype = x[(slice(0),) * x.ndim].where(False).dtype
        if dtype.kind == "O":
            places = shift(np.arange(x.shape[axis]), n, by=by.labels, fill=-1)
            moved = x.isel({dim: places}).where(xr.Variable(dim, places >= 0))
            return with_gaps(moved, by.has_key, None)
        x = x.astype(dtype)
    found = xr.Variable(x.dims, shift(x.data, n, axis=axis, by=by.labels, fill=fill))
    return with_gaps(found, by.has_key, fill)

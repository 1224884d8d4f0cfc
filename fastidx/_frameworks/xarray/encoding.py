"""Text and dates as numbers and back, for the ops that xarray has on them and the kernels lack."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from ..._api.factorize import factorize
from ..._model.ops import POSITIONAL, Op, ResultKind, State

Decoder: TypeAlias = Callable[[Any], Any]  # of a Variable of results that are values
_ARITHMETIC = (ResultKind.TOTAL, ResultKind.MEAN, ResultKind.SPREAD)
_BY_ORDER = frozenset({State.MIN, State.MAX, State.COUNT, State.ORDER, *POSITIONAL})
_ON_ANY_BYTES = (State.FIRST, State.LAST, State.COUNT)


def _first_cftime(x: Any) -> object:
    """The first value if it is a date of one of cftime's calendars, and else None."""
    if not isinstance(x.dtype, np.dtype) or x.dtype.kind != "O" or not x.size:
        return None
    first = x[(0,) * x.ndim].values.item()
    return first if hasattr(first, "calendar") else None


def is_text(x: Any) -> bool:
    """Strings, categories, and objects other than dates."""
    return x.dtype.kind in "OSTU" and _first_cftime(x) is None


def is_arithmetic(op: Op) -> bool:
    return op.result_kind in _ARITHMETIC


def _as_codes(x: Any) -> tuple[object, Decoder]:
    by = factorize(x.data)
    keys = np.append(np.asarray(by.keys, object), np.nan)

    def decode(y: Any) -> Any:
        return xr.Variable(y.dims, keys[y.fillna(-1).values.astype(int), ...])

    return xr.Variable(x.dims, np.where(by.codes < 0, np.nan, by.codes)), decode


def _since_1970(x: Any) -> tuple[object, Decoder]:
    def decode(y: Any) -> Any:
        return xr.Variable(y.dims, y.data.astype(x.dtype))

    return xr.Variable(x.dims, x.data.astype(x.dtype.str.replace("M", "m"))), decode


def _since(first: Any, x: Any) -> tuple[object, Decoder]:
    def decode(y: Any) -> Any:
        return xr.Variable(y.dims, y.data.astype(object) + np.array(first))

    durations = (x.data[None] - np.array(first)).astype("m8[us]")  # an array even without axes
    return xr.Variable(x.dims, durations[0]), decode


def encoded(x: Any, ops: Sequence[Op]) -> tuple[object, Decoder | None]:
    """A Variable that the kernels take for these ops, and the way back if it is not `x` itself."""
    if any(op.result_kind is ResultKind.TOTAL for op in ops):
        return x, None
    is_date = isinstance(x.dtype, np.dtype) and x.dtype.kind == "M"
    if is_date and any(op.state is State.MEAN for op in ops):
        return _since_1970(x)
    if (first := _first_cftime(x)) is not None:
        return _since(first, x)
    only_compares = all(op.state in _BY_ORDER and not is_arithmetic(op) for op in ops)
    only_moves = x.dtype.kind in "SU" and all(op.state in _ON_ANY_BYTES for op in ops)
    return _as_codes(x) if is_text(x) and only_compares and not only_moves else (x, None)

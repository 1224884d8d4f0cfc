"""How the older values of an exponentially weighted mean lose weight: by places, or by time."""

import math
from typing import Any

import numpy as np

from ..._engine.backends import Backend
from ..._engine.memory import dense_copy, to_backend
from ..._engine.unfilled import any_refused, refuse_entry
from ..._model.arguments import require_real
from ..._model.calls import Scan, Shift
from ..._model.dtypes import FLOAT64, INT64, REAL, UINT64, numeric_kind
from ..._model.ops import DECAYING, Op
from ..._model.overflow import limits_of
from ..._model.ranges import require_numbers_along
from ..._model.specs import Array, ArraySpec, Scalar
from ..neighbours.shift import shift


def by_and_on(index: Any) -> tuple[Any, Any]:
    """The labels and the times in a scan's index, each of which may be None."""
    if type(index) is not tuple:
        return index, None
    return index[0] if len(index) > 1 else None, index[-1]


def check_decay(
    who: str, op: Op, alpha: Any, halflife: Any, on: ArraySpec | None
) -> tuple[float, float]:
    """The fields `alpha` and `halflife` of a Scan, of which at most one is not 0."""
    given = {"alpha": alpha, "halflife": halflife, "on": on}
    if op.state not in DECAYING:
        for name in (name for name, value in given.items() if value is not None):
            raise ValueError(f'{who}: {name} goes with "ewm" and "nanewm" only')
        return 0.0, 0.0
    if on is not None and halflife is None:
        raise ValueError(f"{who}: on needs a halflife, in place of alpha")
    if (alpha is None) == (halflife is None):
        raise ValueError(f'{who}: "{op.name}" needs alpha or halflife, and takes only one of them')
    if alpha is not None:
        require_real(who, "alpha", alpha)
        if not 0 < alpha <= 1:
            raise ValueError(f"{who}: alpha is {alpha}, but must be more than 0 and at most 1")
        return float(alpha), 0.0
    if on is not None:
        require_numbers_along(who, "halflife", halflife, on.dtype)
    require_real(who, "halflife", halflife)
    if not 0 < halflife < math.inf:
        raise ValueError(f"{who}: halflife is {halflife}, but must be finite and more than 0")
    return (-math.expm1(-math.log(2) / halflife), 0.0) if on is None else (0.0, float(halflife))


def log_decays(work: Scan, on: Array, by: object, backend: Backend) -> Array:
    """For each place, the log of the factor by which the time since the one before ages values."""
    is_real = numeric_kind(on.dtype) is REAL
    dtype = FLOAT64 if is_real else UINT64 if on.dtype.kind == "u" else INT64
    times: Any = dense_copy(to_backend(on, backend), dtype)
    ends = (-np.inf, np.inf) if is_real else limits_of(dtype)
    if is_real or work.has_nat:
        missing = ~(abs(times) < np.inf) if is_real else times == ends[0]
        if any_refused(missing):
            what = "not finite" if is_real else "NaT"
            refuse_entry(f"scan: on[{{place}}] is {what}, but every place needs a time", missing)
    # A group's first place has nothing to age, so any time beyond all others does for it.
    neighbours, fill = backend.empty(times.shape, dtype), np.array(ends[work.reverse], dtype)
    by_one = Shift(times.shape, 0, work.groups, -1 if work.reverse else 1, Scalar.of(fill), False)
    shift(by_one, neighbours, times, None, by, None, "scan")
    earlier, later = (times, neighbours) if work.reverse else (neighbours, times)
    if any_refused(falls := later < earlier):
        within = " within a group" * (by is not None)
        refuse_entry(
            f"scan: on[{{place}}] is out of order, but on cannot decrease{within}; sort the rows "
            "by it first",
            falls,
        )
    with np.errstate(over="ignore"):
        gaps = later - earlier if is_real else later.view(UINT64) - earlier.view(UINT64)
        logs: Array = gaps / work.halflife * -math.log(2)
    return logs[(..., *[None] * (len(work.shape) - 1 - work.axis))]

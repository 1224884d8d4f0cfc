"""What every reducing function checks of its values, weights, `dtype`, `ddof` and `out`."""

from typing import Any, NamedTuple

import numpy as np

from .arguments import broadcasts, require_broadcast, require_out_shape, require_real
from .calls import Call, Work
from .dtypes import BOOL, COMPLEX64, INTEGER, is_time, native, numeric_kind, promote, require_number
from .lengths import differ, surely
from .methods import made_exact
from .ops import (
    EXTREMES,
    PAIRED,
    Gives,
    Op,
    Reduction,
    default_type,
    empty_result,
    paired_reduction,
    reduction_for,
    require_weighted,
    rounded_mean,
)
from .specs import ArraySpec, DType, Shape, ShapeDtype, Specs


def chosen_type(dtype: Any, out: ArraySpec | None, default: DType) -> DType:
    return np.dtype(dtype) if dtype is not None else default if out is None else out.dtype


def fit_result(who: str, shape: Shape, dtype: DType, out: ArraySpec | None) -> tuple[DType, bool]:
    """Check `out`; return the type that the kernels write, and whether they write `out` itself."""
    if out is None:
        return dtype, True
    require_out_shape(who, out.shape, shape)
    if is_time(dtype) and native(out.dtype) == native(dtype):
        return out.dtype, True
    if is_time(dtype) or require_number(who, "out", out.dtype) < require_number(
        who, "the result", dtype
    ):
        raise TypeError(
            f"{who}: out has type {out.dtype}, which cannot hold a result of type {dtype}"
        )
    return (out.dtype, True) if native(out.dtype) == native(dtype) else (dtype, False)


def check_weights(who: str, own: Shape, shape: Shape, entries: range) -> str:
    """Check that weights broadcast to `shape`, whose axes `entries` are the ones that are reduced.

    Weights that have the shape of just those axes were likely meant for them, but broadcasting puts
    them on the last axes. Returns a warning if that went unnoticed.
    """
    after = len(shape) - entries.stop
    if not own or not after or len(own) != len(entries):
        require_broadcast(who, "weights", own, shape)
        return ""
    advice = ""
    if not differ(own, shape[entries.start : entries.stop]):
        key = ", ".join([":"] * len(own) + ["None"] * after)
        advice = f"; for a weight for each entry of axis {entries.start}, pass w[{key}]"
    require_broadcast(who, "weights", own, shape, advice)
    if not advice or broadcasts(own, ()) or any(surely(n == 0) for n in own):
        return ""
    return f"{who}: weights apply to the last axes of the values, as in broadcasting{advice}"


def weighted_type(who: str, values: DType, weights: DType, weak: bool) -> DType:
    """As in NumPy, a `weak` Python scalar takes the values' type if it is of their kind."""
    kind, own = require_number(who, "weights", weights), require_number(who, "the data", values)
    if weak and kind <= own and values != BOOL:
        return values
    return promote(values, COMPLEX64 if weak and kind > own > INTEGER else weights)


def bounded(reduction: Reduction, dtype: DType) -> tuple[Reduction, DType | None]:
    """Adapt an extreme of integers to one more value, of type `dtype`: `initial`, or an old one.

    If the type that the data is compared in cannot hold that value, they are compared in the 64-bit
    type of the value's sign instead. The second result is then that type, to whose range the data
    must first be clipped. Otherwise it is None.
    """
    compared = reduction.cast_to
    if reduction.state not in EXTREMES or compared is None or numeric_kind(dtype) is not INTEGER:
        return reduction, None
    if numeric_kind(compared) is not INTEGER or np.can_cast(dtype, compared):
        return reduction, None
    widest = np.dtype(f"{dtype.kind}8")
    return reduction._replace(cast_to=widest), widest


class Reducing(NamedTuple):
    """The parts of a Call that do not depend on the grouping."""

    who: str
    reduction: Reduction
    result: ShapeDtype
    in_place: bool
    widened: bool
    warning: str

    def with_fill(self, op: Op, fill: Any = None) -> Reduction:
        """The reduction, set to give `fill`, or else the op's default, for no values."""
        return self.reduction._replace(fill=empty_result(self.who, op, self.result.dtype, fill))

    def call(self, work: Work) -> Call[Work]:
        return Call(self.who, self.result, work, self.in_place, self.widened, self.warning)


def check_reducing(
    who: str,
    op: Op,
    x: Specs,
    shape: Shape,
    entries: range,
    result: Shape,
    dtype: Any,
    ddof: Any = 0,
    weak_weights: bool = False,
    method: str = "deterministic",
) -> Reducing:
    """Check the weights, `dtype`, `ddof` and `out`, and choose how to compute the op.

    The elements have this `shape`, and the result has the shape `result`. `entries` are the reduced
    axes, which only serve to notice weights that were meant for them; it may be empty.
    """
    source, warning = x.data.dtype, ""
    if x.weights is not None:
        require_weighted(who, op)
        source = weighted_type(who, source, x.weights.dtype, weak_weights)
        warning = check_weights(who, x.weights.shape, shape, entries)
    computed = chosen_type(dtype, x.out, default_type(op, source))
    if x.weights is not None and op.state in PAIRED:
        reduction = paired_reduction(who, op, source, computed)
    else:
        # Only `dtype` asks for rounding: an `out` of integers alone may well be a mistake.
        rounded = None if dtype is None else rounded_mean(op, source, computed)
        reduction = rounded or reduction_for(who, op, source, computed)
    written, in_place = fit_result(who, result, computed, x.out)
    if method == "exact":
        reduction = made_exact(who, reduction, x, computed)
        # Its second pass may run out of memory after the first has written some results.
        in_place = in_place and (x.out is None or not reduction.exact)
    if op.gives is Gives.SPREAD:
        require_real(who, "ddof", ddof)
        reduction = reduction._replace(ddof=float(ddof))
    widened = op.gives is Gives.TOTAL and dtype is None and x.out is None
    return Reducing(who, reduction, ShapeDtype(result, written), in_place, widened, warning)

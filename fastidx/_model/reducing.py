"""What every reducing function checks of its values, weights, `dtype`, `ddof` and `out`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .arguments import require_broadcast, require_out_shape, require_real
from .calls import Call, Work, how_of, with_how
from .dtypes import (
    BOOL,
    COMPLEX64,
    INTEGER,
    is_time,
    may_not_hold,
    native,
    numeric_kind,
    promote,
    require_number,
)
from .fills import fill_of
from .lengths import differ
from .methods import made_exact
from .ops import (
    EXTREMES,
    PAIRED,
    Op,
    Reduction,
    ResultKind,
    State,
    default_type,
    paired_reduction,
    reduction_for,
    related_reduction,
    require_weighted,
    rounded_mean,
)
from .overflow import for_count, most_values, overflow_of
from .specs import ArraySpec, DType, Shape, ShapeDtype, Specs


def chosen_type(dtype: DTypeLike | None, out: ArraySpec | None, default: DType) -> DType:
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


def check_weights(
    who: str, own: Shape, shape: Shape, reduced: Sequence[int], name: str = "weights"
) -> None:
    """Check that weights, or `other`, broadcast to `shape`, whose axes `reduced` are reduced.

    Weights that have the shape of just those axes may have been meant for them, but broadcasting
    puts them on the last axes. Where the two differ, they are refused.
    """
    axes, last = sorted(reduced), list(range(len(shape) - len(own), len(shape)))
    if len(own) != len(axes) or axes == last or differ(own, tuple(shape[d] for d in axes)):
        require_broadcast(who, name, own, shape)
        return

    def key(chosen: list[int]) -> str:
        return ", ".join(":" if d in chosen else "None" for d in range(len(shape)))

    named = f"axis {axes[0]}" if len(axes) == 1 else f"axes {tuple(axes)}"
    item, array, verb = ("weight", "w", "are") if name == "weights" else ("value", name, "is")
    advice = f"; for a {item} for each entry of {named}, pass {array}[{key(axes)}]"
    require_broadcast(who, name, own, shape, advice)
    # A comparison of a framework's symbolic lengths is not `True`; the call is checked again.
    fits = all((n == shape[d]) is True and (n > 0) is True for n, d in zip(own, axes, strict=True))
    if fits and any((n > 1) is True for n in own):
        raise ValueError(
            f"{who}: {name} of shape {own} {verb} ambiguous beside values of shape {shape}, since "
            f"broadcasting goes by the last axes{advice}, and for the last, {array}[{key(last)}]"
        )


def check_where(who: str, x: Specs, shape: Shape) -> None:
    if x.where is not None:
        if x.where.dtype.kind != "b":
            raise TypeError(f"{who}: where has type {x.where.dtype}, but must hold booleans")
        require_broadcast(who, "where", x.where.shape, shape)


def weighted_type(
    who: str, values: DType, weights: DType, weak: bool, name: str = "weights"
) -> DType:
    """As in NumPy, a `weak` Python scalar takes the values' type if it is of their kind."""
    kind, own = require_number(who, name, weights), require_number(who, "the data", values)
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


def kept_type(source: DType, dtype: DTypeLike | None, out: ArraySpec | None) -> DType:
    """The type in which to compute a result that is one of the values, if `out` may not hold it."""
    if dtype is not None or out is None or not may_not_hold(out.dtype, source):
        return chosen_type(dtype, out, native(source))
    if numeric_kind(source) is None or numeric_kind(out.dtype) is None:
        return native(source)
    common = promote(source, out.dtype)  # which also holds any initial value or fill that out does
    return common if numeric_kind(common) is numeric_kind(out.dtype) else native(source)


class Reducing(NamedTuple):
    """The parts of a Call that do not depend on the grouping."""

    who: str
    reduction: Reduction
    result: ShapeDtype
    has_out: bool
    in_place: bool
    widened: bool
    narrows: bool

    def with_fill(self, op: Op, fill: object = None, **details: Any) -> Reduction:
        """The reduction, with the result of no values; `details` are those of `fill_of`."""
        found = fill_of(self.who, op, self.result.dtype, fill, **details)
        return self.reduction._replace(**found._asdict())

    def call(self, work: Work, endless: bool = False) -> Call[Work]:
        """With `endless`, the results go on to take in the values of later calls."""
        how = how_of(work)
        if how is not None and how.overflow is not None:
            unwatched = how.overflow._replace(watched=False)
            overflow = unwatched if endless else for_count(how.overflow, most_values(work))
            work = with_how(work, overflow=overflow)
        # A result without values is found after the kernel has run, and must not reach `out`.
        in_place = self.in_place and not (self.has_out and how is not None and how.unfilled)
        return Call(self.who, self.result, work, in_place, self.widened, self.narrows)


def check_reducing(
    who: str,
    op: Op,
    x: Specs,
    shape: Shape,
    entries: Sequence[int],
    result: Shape,
    dtype: DTypeLike | None,
    ddof: Any = 0,
    weak_weights: bool = False,
    method: str = "deterministic",
    watches: bool = False,
) -> Reducing:
    """Check the operands beside the data, `dtype` and `ddof`, and choose how to compute the op.

    The elements have this `shape`, and the result has the shape `result`. `entries` are the reduced
    axes, which only serve to notice weights that were meant for them; it may be empty. `watches`
    says that the grouping's kernel can look at the values of a sum, as `Overflow` describes.
    """
    source, relates = x.data.dtype, op.state is State.COMOMENTS
    check_where(who, x, shape)
    if x.weights is not None:
        name = "other" if relates else "weights"
        if not relates:
            require_weighted(who, op)
        source = weighted_type(who, source, x.weights.dtype, weak_weights, name)
        check_weights(who, x.weights.shape, shape, entries, name)
    computed = chosen_type(dtype, x.out, default_type(op, source))
    narrows = False
    if op.state in EXTREMES and x.out is not None:
        computed = kept_type(source, dtype, x.out)
        narrows = may_not_hold(x.out.dtype, computed)
    if x.weights is not None and relates:
        reduction = related_reduction(who, op, x.data.dtype, x.weights.dtype, computed)
    elif x.weights is not None and op.state in PAIRED:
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
    if op.result_kind is ResultKind.SPREAD:
        require_real(who, "ddof", ddof)
        if op.state is State.POWERS and ddof not in (0, 1):
            raise ValueError(f'{who}: ddof is {ddof}, but "{op.name}" takes only 0 or 1')
        reduction = reduction._replace(ddof=float(ddof))
    widened = op.result_kind is ResultKind.TOTAL and dtype is None and x.out is None
    factors = [spec.dtype for spec in (x.data, x.weights) if spec is not None]
    if widened and (overflow := overflow_of(who, op.state, computed, factors)):
        is_plain = op.state is State.SUM and len(factors) == 1 and source.kind in "iu"
        watched = watches and is_plain and source.itemsize == 8 and bool(x.data.shape)
        reduction = reduction._replace(overflow=overflow._replace(watched=watched))
    has_out = x.out is not None
    return Reducing(
        who, reduction, ShapeDtype(result, written), has_out, in_place, widened, narrows
    )

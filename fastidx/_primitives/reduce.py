"""Reductions over axes, and dot products."""

import math
from typing import Any

import numpy as np

from .._core.backends import Backend, Kernel, backend_of
from .._core.exact import in_two_passes
from .._core.primitive import Primitive
from .._inputs.conversion import as_values
from .._model.arguments import as_axes, as_axis, common_shape, require_broadcast
from .._model.calls import Call, Reduce
from .._model.dtypes import (
    BOOL,
    FLOAT64,
    fill_value,
    is_time,
    native,
    promote,
    require_castable,
    require_number,
)
from .._model.fills import PASS_FILL
from .._model.lengths import surely
from .._model.methods import WITHOUT_ATOMICS, check_method
from .._model.ops import (
    ABOUT_MEAN,
    EXTREMES,
    OPS,
    Gives,
    Op,
    Overflow,
    Reduction,
    State,
    reduction_for,
)
from .._model.overflow import product_overflow, product_type
from .._model.reducing import bounded, check_reducing, chosen_type, fit_result
from .._model.specs import DATA, WEIGHTS, Array, DType, Scalar, Shape, ShapeDtype, Specs
from .comparing import compare_exactly


def _beside_initial(reduction: Reduction, initial: Scalar) -> Overflow | None:
    """The check of a total that also takes in this value."""
    overflow = reduction.overflow
    if overflow is None:
        return None
    is_small = reduction.state is State.SUM and abs(initial.array().astype(FLOAT64)) < 2.0**61
    safe = overflow.safe_count // 2 if is_small else -1
    return overflow._replace(safe_count=safe, watched=False)


def _with_initial(
    who: str, reduction: Reduction, initial: Any, dtype: DType
) -> tuple[Reduction, DType | None]:
    value = as_values(who, "initial", initial, dtype)
    if value.ndim:
        raise ValueError(f"{who}: initial must be a scalar, but has shape {value.shape}")
    if is_time(dtype):
        if not np.can_cast(value.dtype, dtype, "same_kind") or not is_time(value.dtype):
            raise TypeError(f"{who}: initial has type {value.dtype}, but the result has {dtype}")
        held = fill_value(who, value[()], native(dtype))
        overflow = None if np.isnat(value) else _beside_initial(reduction, held)
        return reduction._replace(initial=held, overflow=overflow), None
    require_castable(who, "initial", value.dtype, dtype)
    reduction, limit = bounded(reduction, value.dtype)
    with np.errstate(over="ignore"):
        value = value.astype(value.dtype if reduction.cast_to is None else reduction.cast_to)
    held = Scalar.of(value)
    return reduction._replace(initial=held, overflow=_beside_initial(reduction, held)), limit


def _require_values(who: str, op: Op, x: Specs, count: int) -> None:
    """Refuse an extreme or its position if a slice, which has `count` values, may be empty."""
    hint = "; pass initial=" if op.gives is Gives.SAME else ""
    if surely(count == 0):
        raise ValueError(f"{who}: the reduced axes of a, of shape {x.data.shape}, are empty{hint}")
    if hint and x.where is not None:
        raise ValueError(f"{who}: where may leave a slice empty{hint}")


def check_axes(who: str, shape: Shape, axis: Any, keepdims: Any) -> tuple[Shape, Shape]:
    """The reduced axes, and the shape of the result."""
    # As in NumPy, a scalar has an axis 0 or -1 to reduce.
    axes = (
        ()
        if not shape and type(axis) is int and axis in (0, -1)
        else as_axes(who, axis, len(shape))
    )
    return axes, tuple(
        1 if d in axes else n for d, n in enumerate(shape) if keepdims or d not in axes
    )


def check_where(who: str, x: Specs) -> None:
    if x.where is not None:
        if x.where.dtype.kind != "b":
            raise TypeError(f"{who}: where has type {x.where.dtype}, but must hold booleans")
        require_broadcast(who, "where", x.where.shape, x.data.shape)


def may_lack_values(x: Specs, count: int) -> bool:
    """Whether a slice of so many places may have no values, NaN aside."""
    return x.where is not None or x.data.drops or surely(count == 0)


def fill_advice(who: str, op: Op) -> str:
    return PASS_FILL if who == "reduce" else f'Call fx.reduce(a, "{op.name}", fill=...) for that'


def _check(
    who: str,
    x: Specs,
    op: Op,
    axis: Any,
    dtype: Any,
    keepdims: Any,
    ddof: Any,
    initial: Any,
    weak: bool,
    method: Any = "deterministic",
    fill: Any = None,
) -> Call[Reduce]:
    check_method(who, op, method, WITHOUT_ATOMICS)
    shape, masked = x.data.shape, x.where is not None
    axes, kept = check_axes(who, shape, axis, keepdims)
    is_about = op.state is State.VARABOUT
    if is_about and x.weights is not None:
        require_number(who, "mean", x.weights.dtype)
        require_broadcast(who, "mean", x.weights.shape, shape)
    weighted = () if is_about else axes  # a given mean broadcasts as in NumPy
    found = check_reducing(who, op, x, shape, weighted, kept, dtype, ddof, weak, method, True)
    check_where(who, x)

    count, limit = math.prod(shape[d] for d in axes), None
    lacks_values = may_lack_values(x, count) or found.reduction.skips_nan
    advice = fill_advice(who, op)
    reduction = found.with_fill(
        op, fill, may_be_empty=lacks_values and initial is None, advice=advice
    )
    if initial is not None:
        if not op.takes_initial:
            raise ValueError(f'{who}: "{op.name}" takes no initial value')
        if fill is not None:
            raise ValueError(f"{who}: with initial every result has a value, so give no fill")
        reduction, limit = _with_initial(who, reduction, initial, found.result.dtype)
    elif fill is None and not x.data.drops and (op.state in EXTREMES or op.gives is Gives.POSITION):
        _require_values(who, op, x, count)
    # The states of sums and extremes do not show whether `where` has left them any value.
    fills = masked and initial is None and (op.state in EXTREMES or fill is not None)
    return found.call(Reduce(shape, axes, op, reduction, False, None, fills, limit))


def _check_vecdot(who: str, x: Specs, axis: Any, dtype: Any) -> Call[Reduce]:
    assert x.weights is not None
    a, b = x.data.shape, x.weights.shape
    first, second = as_axis(who, axis, len(a)), as_axis(who, axis, len(b))
    if surely(a[first] != b[second]):
        raise ValueError(f"{who}: along axis {axis}, a has length {a[first]} but b has {b[second]}")
    moved = ((*s[:d], *s[d + 1 :], s[d]) for s, d in ((a, first), (b, second)))
    *kept, length = common_shape(who, f"with axis {axis} moved last, a and b", *moved)
    require_number(who, "a", x.data.dtype)
    require_number(who, "b", x.weights.dtype)
    product = promote(x.data.dtype, x.weights.dtype)
    computed = chosen_type(dtype, x.out, product_type(x.data.dtype, x.weights.dtype))
    reduction = reduction_for(who, OPS["sum"], product, computed)
    if widened := dtype is None and x.out is None:
        overflow = product_overflow(who, x.data.dtype, x.weights.dtype, length)
        reduction = reduction._replace(overflow=overflow)
    written, in_place = fit_result(who, tuple(kept), computed, x.out)
    # Broadcasting lines the two up as they are if as many axes follow this one in each.
    lined_up = len(a) - first == len(b) - second
    place = len(kept) + 1 - len(a) + first if lined_up else len(kept)
    shape = (*kept[:place], length, *kept[place:])
    work = Reduce(shape, (place,), OPS["sum"], reduction, True, None if lined_up else first)
    return Call(who, ShapeDtype(tuple(kept), written), work, in_place, widened)


def _fill_unmasked(work: Reduce, out: Array, a: Any, weights: Any, _: None, where: Array) -> None:
    """Reduce, and then write the fill wherever `where` has left a slice without values."""
    assert work.reduction.fill is not None
    backend, count = backend_of(out), OPS["count"]
    found = backend.empty(out.shape, BOOL)
    counting = work._replace(op=count, reduction=reduction_for("", count, BOOL, BOOL))
    backend.reduce(counting, found, a, None, None, where)
    missing = ~found
    in_two_passes(backend.reduce, work.reduction)(work, out, a, weights, None, where)
    backend.copy(out, work.reduction.fill.array(), missing)


def _compare_with_initial(work: Reduce, out: Array, *operands: Any) -> None:
    kernel = backend_of(out).reduce
    compare_exactly(kernel, kernel, work, out, *operands)


def _select(work: Reduce, backend: Backend) -> Kernel:
    if work.bounded_by is not None:
        return _compare_with_initial
    return _fill_unmasked if work.fills_unmasked else in_two_passes(backend.reduce, work.reduction)


_VIEWS = (DATA, WEIGHTS)


def _primitive(key: str, second: str, op: Op) -> Primitive:
    traits: dict[str, Any] = {"views": _VIEWS, "streams": True}
    return Primitive(key, f"out? a {second} - where?", _check, _select, fixed=(op,), **traits)


REDUCE = {name: _primitive(name, "weights?", op) for name, op in OPS.items()}
REDUCE_ABOUT = {name: _primitive(f"{name}.about", "mean", op) for name, op in ABOUT_MEAN.items()}
VECDOT = Primitive("vecdot", "out? a b - -", _check_vecdot, _select, views=_VIEWS, is_product=True)

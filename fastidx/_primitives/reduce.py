"""Reductions over axes, and dot products."""

import math
from typing import Any

import numpy as np

from .._core.backends import Backend, Kernel, backend_of
from .._core.exact import in_two_passes
from .._core.memory import reduced_to_number
from .._core.primitive import Primitive
from .._inputs.conversion import as_values
from .._model.arguments import as_axes, as_axis, common_shape, require_broadcast
from .._model.calls import Call, Reduce
from .._model.dtypes import (
    BOOL,
    INT64,
    fill_value,
    is_time,
    native,
    promote,
    require_castable,
    require_number,
)
from .._model.lengths import surely
from .._model.methods import WITHOUT_ATOMICS, check_method
from .._model.ops import (
    ABOUT_MEAN,
    EXTREMES,
    OPS,
    Gives,
    Op,
    Reduction,
    State,
    empty_result,
    reduction_for,
)
from .._model.reducing import bounded, check_reducing, chosen_type, fit_result
from .._model.specs import DATA, WEIGHTS, Array, DType, Scalar, Shape, ShapeDtype, Specs
from .comparing import compare_exactly


def _with_initial(
    who: str, reduction: Reduction, initial: Any, dtype: DType
) -> tuple[Reduction, DType | None]:
    value = as_values(who, "initial", initial, dtype)
    if value.ndim:
        raise ValueError(f"{who}: initial must be a scalar, but has shape {value.shape}")
    if is_time(dtype):
        if not np.can_cast(value.dtype, dtype, "same_kind") or not is_time(value.dtype):
            raise TypeError(f"{who}: initial has type {value.dtype}, but the result has {dtype}")
        return reduction._replace(initial=fill_value(who, value[()], native(dtype))), None
    require_castable(who, "initial", value.dtype, dtype)
    reduction, limit = bounded(reduction, value.dtype)
    with np.errstate(over="ignore"):
        value = value.astype(value.dtype if reduction.cast_to is None else reduction.cast_to)
    return reduction._replace(initial=Scalar.of(value)), limit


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
) -> Call[Reduce]:
    check_method(who, op, method, WITHOUT_ATOMICS)
    shape, masked = x.data.shape, x.where is not None
    axes, kept = check_axes(who, shape, axis, keepdims)
    entries = range(axes[0], axes[0] + 1) if len(axes) == 1 else range(0)
    if op.state is State.VARABOUT and x.weights is not None:
        require_number(who, "mean", x.weights.dtype)
        require_broadcast(who, "mean", x.weights.shape, shape)
    found = check_reducing(who, op, x, shape, entries, kept, dtype, ddof, weak, method)
    check_where(who, x)

    reduction, limit, no_position = found.reduction, None, ""
    if initial is not None:
        if not op.takes_initial:
            raise ValueError(f'{who}: "{op.name}" takes no initial value')
        reduction, limit = _with_initial(who, reduction, initial, found.result.dtype)
    elif (op.state in EXTREMES or op.gives is Gives.POSITION) and not x.data.drops:
        _require_values(who, op, x, math.prod(shape[d] for d in axes))
    # For these, the state of no values does not finish to the result that is wanted.
    if op.gives is Gives.SAME or is_time(found.result.dtype):
        reduction = reduction._replace(fill=empty_result(who, op, found.result.dtype))
    if op.gives is Gives.POSITION and not x.data.drops and (op.skips_nan or masked):
        no_position = f"{who}: " + (
            "a slice has no values" if masked else "All-NaN slice encountered"
        )
    # `_require_values` has refused this, unless the data is a view with dropped entries.
    fills = op.state in EXTREMES and masked and initial is None
    return found.call(Reduce(shape, axes, op, reduction, False, None, no_position, fills, limit))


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
    computed = chosen_type(dtype, x.out, product)
    reduction = reduction_for(who, OPS["sum"], product, computed)
    written, in_place = fit_result(who, tuple(kept), computed, x.out)
    # Broadcasting lines the two up as they are if as many axes follow this one in each.
    lined_up = len(a) - first == len(b) - second
    place = len(kept) + 1 - len(a) + first if lined_up else len(kept)
    shape = (*kept[:place], length, *kept[place:])
    work = Reduce(shape, (place,), OPS["sum"], reduction, True, None if lined_up else first)
    return Call(who, ShapeDtype(tuple(kept), written), work, in_place)


def require_positions(work: Reduce, positions: Array) -> None:
    if positions.size and reduced_to_number("min", positions, INT64) < 0:
        raise ValueError(work.no_position)


def _find_positions(work: Reduce, out: Array, *operands: Any) -> None:
    backend = backend_of(out)
    positions = backend.empty(out.shape, INT64)
    backend.reduce(work, positions, *operands)
    require_positions(work, positions)
    backend.copy(out, positions)


def _fill_unmasked(work: Reduce, out: Array, *operands: Any) -> None:
    """Reduce, and then write the fill wherever `where` has left a slice without values."""
    assert work.reduction.fill is not None
    backend, count = backend_of(out), OPS["count"]
    found = backend.empty(out.shape, BOOL)
    backend.reduce(
        work._replace(op=count, reduction=reduction_for("", count, BOOL, BOOL)), found, *operands
    )
    missing = ~found
    backend.reduce(work, out, *operands)
    backend.copy(out, work.reduction.fill.array(), missing)


def _compare_with_initial(work: Reduce, out: Array, *operands: Any) -> None:
    kernel = backend_of(out).reduce
    compare_exactly(kernel, kernel, work, out, *operands)


def _select(work: Reduce, backend: Backend) -> Kernel:
    if work.no_position:
        return _find_positions
    if work.bounded_by is not None:
        return _compare_with_initial
    return _fill_unmasked if work.fills_unmasked else in_two_passes(backend.reduce, work.reduction)


_VIEWS = (DATA, WEIGHTS)


def _primitive(key: str, second: str, op: Op) -> Primitive:
    """Weights broadcast here as `where` does, so no warning is needed that they do."""
    traits: dict[str, Any] = {"views": _VIEWS, "warns": False, "broadcasts": True, "streams": True}
    return Primitive(key, f"out? a {second} - where?", _check, _select, fixed=(op,), **traits)


REDUCE = {name: _primitive(name, "weights?", op) for name, op in OPS.items()}
REDUCE_ABOUT = {name: _primitive(f"{name}.about", "mean", op) for name, op in ABOUT_MEAN.items()}
VECDOT = Primitive(
    "vecdot", "out? a b - -", _check_vecdot, _select, views=_VIEWS, broadcasts=True, is_product=True
)

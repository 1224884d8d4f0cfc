"""Reductions over axes."""

import math

import numpy as np

from ..._engine.backends import Backend, Kernel, backend_of
from ..._engine.masks import needs_filling, reducer
from ..._engine.primitive import Primitive
from ..._inputs.conversion import as_values
from ..._model.arguments import as_axes, require_broadcast
from ..._model.calls import Call, OrderAxes, Reduce
from ..._model.dtypes import (
    FLOAT64,
    fill_value,
    is_time,
    native,
    require_castable,
    require_number,
)
from ..._model.fills import PASS_FILL
from ..._model.lengths import known_true
from ..._model.operands import Data
from ..._model.ops import (
    ABOUT_MEAN,
    EXTREMES,
    OPS,
    ORDER_OPS,
    Op,
    Overflow,
    Reduction,
    ResultKind,
    State,
)
from ..._model.reduce_options import AxesOptions
from ..._model.reducing import bounded
from ..._model.specs import DATA, WEIGHTS, Array, DType, Scalar, Shape, Specs
from .check import check_order, check_state, order_call, reducing, require_weights, stacked
from .comparing import compare_exactly


def _beside_initial(reduction: Reduction, initial: Scalar) -> Overflow | None:
    """The overflow check of a total that also takes in `initial`."""
    overflow = reduction.overflow
    if overflow is None:
        return None
    is_small = reduction.state is State.SUM and abs(initial.array().astype(FLOAT64)) < 2.0**61
    safe = overflow.safe_count // 2 if is_small else -1
    return overflow._replace(safe_count=safe, watched=False)


def _with_initial(
    who: str, reduction: Reduction, initial: object, dtype: DType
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
    hint = "; pass initial=" if op.result_kind is ResultKind.SAME else ""
    if known_true(count == 0):
        raise ValueError(f"{who}: the reduced axes of a, of shape {x.data.shape}, are empty{hint}")
    if hint and x.where is not None:
        raise ValueError(f"{who}: where may leave a slice empty{hint}")


def _check_axes(who: str, shape: Shape, axis: object, keepdims: object) -> tuple[Shape, Shape]:
    """The reduced axes, and the shape of the result."""
    # As in NumPy, a scalar has an axis 0 or -1 to reduce.
    is_scalar_axis = not shape and type(axis) is int and axis in (0, -1)
    axes = () if is_scalar_axis else as_axes(who, axis, len(shape))
    return axes, tuple(
        1 if d in axes else n for d, n in enumerate(shape) if keepdims or d not in axes
    )


def _may_lack_values(x: Specs, count: int) -> bool:
    """Whether a slice of so many places may have no values, NaN aside."""
    return x.where is not None or x.data.drops or known_true(count == 0)


def _fill_advice(who: str, op: Op) -> str:
    return PASS_FILL if who == "reduce" else f'Call fx.reduce(a, "{op.name}", fill=...) for that'


def _lower(who: str, x: Specs, op: Op, options: AxesOptions) -> Call[Reduce] | Call[OrderAxes]:
    shape, initial, fill = x.data.shape, options.initial, options.fill
    axes, kept = _check_axes(who, shape, options.axis, options.keepdims)
    count, advice = math.prod(shape[d] for d in axes), _fill_advice(who, op)
    if initial is not None and not op.takes_initial:
        raise ValueError(f'{who}: "{op.name}" takes no initial value')
    if op.state is State.ORDER:
        lacks = _may_lack_values(x, count) or x.weights is not None
        how = check_order(
            who,
            x,
            op,
            options,
            (shape, axes),
            may_be_empty=lacks,
            advice=advice,
            keyword="the method",
        )
        return order_call(who, x, kept, how, OrderAxes(shape, axes, op, how))

    if options.about_mean and x.weights is not None:
        op = ABOUT_MEAN[op.name]
        require_number(who, "mean", x.weights.dtype)
        require_broadcast(who, "mean", x.weights.shape, shape)
    weighted = () if options.about_mean else axes  # a given mean broadcasts as in NumPy
    found = check_state(who, x, op, options, (shape, weighted, kept), watches=True)
    lacks_values = _may_lack_values(x, count) or found.reduction.skips_nan
    reduction = found.with_fill(
        op, fill, may_be_empty=lacks_values and initial is None, advice=advice
    )
    limit = None
    if initial is not None:
        if fill is not None:
            raise ValueError(f"{who}: with initial every result has a value, so give no fill")
        reduction, limit = _with_initial(who, reduction, initial, found.result.dtype)
    elif (
        fill is None
        and not x.data.drops
        and (op.state in EXTREMES or op.result_kind is ResultKind.POSITION)
    ):
        _require_values(who, op, x, count)
    fills = initial is None and needs_filling(x, op, fill)
    return found.call(Reduce(shape, axes, op, reduction, fills_unmasked=fills, bounded_by=limit))


def _compare_with_initial(work: Reduce, out: Array, *operands: object) -> None:
    kernel = backend_of(out).reduce
    compare_exactly(kernel, kernel, work, out, *operands)


def order_axes(work: OrderAxes, out: Array, a: Data, weights: Data | None, *others: object) -> None:
    require_weights(work.order_spec, weights)
    backend_of(out).order_axes(work, stacked(out, work.order_spec), a, weights, *others)


def select_axes(work: Reduce | OrderAxes, backend: Backend) -> Kernel:
    if isinstance(work, OrderAxes):
        return order_axes
    if work.bounded_by is not None:
        return _compare_with_initial
    return reducer(backend.reduce, work)


REDUCE, REDUCE_ABOUT = (
    Primitive(
        key,
        f"out? a {second}? - where?",
        AxesOptions,
        reducing(_lower),
        select_axes,
        reduces=True,
        views=(DATA, WEIGHTS),
        streams=True,
    )
    for key, second in (("reduce", "weights"), ("reduce.about", "mean"))
)
REDUCE_TWO = REDUCE.with_second("other")
# For the function that has an op's name.
BY_NAME = {name: REDUCE.named(name) for name in (*OPS, *ORDER_OPS)}

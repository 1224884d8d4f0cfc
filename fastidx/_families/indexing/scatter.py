"""Scatter: updates of the rows or elements that an index names."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..._engine.backends import CPU, Backend, Kernel, backend_of, is_captured
from ..._engine.dispatch import invoke
from ..._engine.exact import in_two_passes
from ..._engine.indices import direct_index, direct_table, leading_mask
from ..._engine.memory import converted
from ..._engine.narrowing import known_to_hold, lost_in, refuse_lost
from ..._engine.primitive import Index, Primitive
from ..._engine.unfilled import any_refused
from ..._model.arguments import require_broadcast
from ..._model.calls import Call, OutMode, Scatter
from ..._model.dtypes import (
    INTEGER,
    is_time,
    kernels_convert,
    may_not_hold,
    native,
    numeric_kind,
    require_castable,
)
from ..._model.fills import fill_of
from ..._model.indexing import Bounds, Indexing, IndexKind, indexing_of
from ..._model.layout import is_aligned, unbroadcast
from ..._model.methods import check_method, made_exact
from ..._model.operands import Data, KernelIndex, View
from ..._model.ops import (
    EXTREMES,
    PAIRED,
    SET,
    Op,
    State,
    Use,
    as_op,
    paired_reduction,
    reduction_for,
    require_weighted,
)
from ..._model.reducing import bounded, check_weights
from ..._model.specs import DATA, WEIGHTS, Array, DType, Shape, ShapeDtype, Specs
from ..reduce.comparing import compare_exactly
from .gather import materialize


def _check_operands(who: str, x: Specs, shape: Shape, reduced: range, op: Op, dtype: DType) -> None:
    require_broadcast(who, "values", x.data.shape, shape)
    if x.weights is not None:
        require_weighted(who, op)
        require_castable(who, "weights", x.weights.dtype, dtype)
        check_weights(who, x.weights.shape, shape, reduced)


def _out_mode(who: str, op: Op, dtype: DType, include_self: object) -> OutMode:
    if op.state is State.MEAN and numeric_kind(dtype) is INTEGER:
        raise TypeError(f'{who}: "{op.name}" needs a float out, not {dtype}')
    if op.state is State.MEAN and include_self is None:
        raise ValueError(
            f'{who}: for "{op.name}", say whether the old value of a slot counts: '
            "pass include_self=True or include_self=False"
        )
    return OutMode.INCLUDED if include_self is None or include_self else OutMode.EXCLUDED


def _on_times(
    who: str,
    indexing: Indexing,
    op: Op,
    source: DType,
    dtype: DType,
    include_self: object,
    atomic: bool,
) -> Scatter:
    if atomic:
        raise TypeError(f'{who}: method="atomic" cannot take dates or durations, only set them')
    if source.kind != dtype.kind or not np.can_cast(source, dtype):
        raise TypeError(f"{who}: cannot convert values from {source} to {dtype} without loss")
    mode, same = _out_mode(who, op, dtype, include_self), native(source) == native(dtype)
    return Scatter(indexing, op, reduction_for(who, op, dtype, dtype), mode, kernels_convert=same)


class ScatterOptions(NamedTuple):
    """The first three are an IndexSpec."""

    kind: IndexKind
    axis: Any
    bounds: str | Bounds
    op: str = "set"
    include_self: bool | None = None
    method: str = "deterministic"


def _check(who: str, x: Specs, options: ScatterOptions) -> Call[Scatter]:
    kind, axis, bounds, name, include_self, method = options
    assert x.out is not None
    is_at = kind is IndexKind.KEY  # `fx.at`, which passes weights only in order to subtract
    if is_at and x.weights is not None and x.out.dtype.kind == "b":
        raise TypeError(f"{who}: booleans cannot be subtracted")
    if is_at and x.weights is not None and x.out.dtype.kind == "m":
        raise TypeError(f"{who}: subtract takes no durations; add their negatives")
    indexing = indexing_of(who, "a" if is_at else "out", x.out.shape, x.index, kind, axis, bounds)
    op, source, dtype = as_op(who, name, Use.SCATTER), x.data.dtype, x.out.dtype
    check_method(who, op, method)
    atomic, result = method == "atomic", ShapeDtype(x.out.shape, dtype)
    _check_operands(who, x, indexing.shape, indexing.entry_axes, op, dtype)
    stores = op is SET or op.state in EXTREMES or is_time(dtype)
    narrows = who if stores and may_not_hold(dtype, source) else ""
    if op is SET:
        converts = kernels_convert(who, "values", source, dtype)
        work = Scatter(indexing, op, None, OutMode.EXCLUDED, False, converts, narrows=narrows)
        return Call(who, result, work)
    if is_time(dtype):
        work = _on_times(who, indexing, op, source, dtype, include_self, atomic)
        return Call(who, result, work._replace(narrows=narrows))
    require_castable(who, "values", source, dtype)
    mode = _out_mode(who, op, dtype, include_self)
    reduction, limit = reduction_for(who, op, dtype, dtype), None
    if x.weights is not None and op.state in PAIRED:
        reduction = paired_reduction(who, op, dtype, dtype)
    if method == "exact":
        reduction = made_exact(who, reduction, x, dtype)
    if atomic and mode is OutMode.EXCLUDED:
        raise ValueError(f'{who}: method="atomic" cannot leave the old value out')
    if op.state in EXTREMES and numeric_kind(dtype) is INTEGER and not np.can_cast(source, dtype):
        if atomic:
            limit = dtype
        else:
            reduction = reduction_for(who, op, source, dtype)
            if mode is OutMode.INCLUDED:
                reduction, limit = bounded(reduction, dtype)
    work = Scatter(indexing, op, reduction, mode, atomic, bounded_by=limit, narrows=narrows)
    return Call(who, result, work)


class NewTableOptions(NamedTuple):
    """For a scatter into a new table, which is the adjoint of a gather."""

    kind: IndexKind
    axis: Any
    bounds: str | Bounds
    table: Shape
    op: str
    fill: object
    dtype: DTypeLike


def _check_new(who: str, x: Specs, options: NewTableOptions) -> Call[Scatter]:
    kind, axis, bounds, table, op, fill, dtype = options
    indexing = indexing_of(who, "out", tuple(table), x.index, kind, axis, bounds)
    known, dtype = as_op(who, op), np.dtype(dtype)
    _check_operands(who, x, indexing.shape, range(0), known, dtype)
    reduction = reduction_for(who, known, dtype, dtype)
    reduction = reduction._replace(**fill_of(who, known, dtype, fill)._asdict())
    work = Scatter(indexing, known, reduction, OutMode.OVERWRITTEN)
    return Call(who, ShapeDtype(indexing.whole, dtype), work)


def _atomically(work: Scatter, out: Array, *operands: object) -> None:
    if not (is_aligned(out) and out.dtype.isnative):
        raise ValueError(
            'scatter: method="atomic" needs an out that is aligned and in native byte order'
        )
    backend_of(out).scatter_atomic(work, out, *operands)


def _kernel(work: Scatter, backend: Backend) -> Kernel:
    if work.op is SET:
        return backend.assign
    return _atomically if work.atomic else in_two_passes(backend.scatter, work.reduction)


def _values_alone(work: Scatter, out: Array, *operands: object) -> None:
    """The scatter without the old contents of `out`."""
    backend_of(out).scatter(work._replace(mode=OutMode.OVERWRITTEN, atomic=False), out, *operands)


def _require_storable(work: Scatter, out: Array, values: Any, index: KernelIndex) -> None:
    """Raise if the scatter would store a value that `out` cannot hold."""
    backend, array = backend_of(out), values.array if type(values) is View else values
    if known_to_hold(out.dtype, array):
        return
    lost = lost_in(out.dtype, unbroadcast(array))
    if not is_captured(lost) and not lost.any():
        return
    if work.op is not SET and is_time(out.dtype):
        if any_refused(lost):
            refuse_lost(work.narrows, out.dtype, unbroadcast(array), lost)
        return
    # Such a value does no harm if it is dropped, or if another wins its slot.
    dtype = native(array.dtype)
    winners, alone = backend.empty(out.shape, dtype), work._replace(atomic=False)
    backend.copy(winners, np.zeros((), dtype))
    if work.op is not SET:
        reduction = reduction_for("", work.op, dtype, dtype)
        alone = alone._replace(reduction=reduction, mode=OutMode.EXCLUDED)
    _kernel(alone, backend)(alone, winners, values, None, index, None)
    lost = lost_in(out.dtype, winners)
    if work.mode is OutMode.INCLUDED:  # the old value wins over one that is beyond the other end
        lost = lost & (winners < 0 if work.op.state is State.MIN else winners > 0)
    if any_refused(lost):
        refuse_lost(work.narrows, out.dtype, winners, lost)


def _set_masked(work: Scatter, out: Array, values: Any, index: KernelIndex) -> bool:
    """Set the rows under a mask without listing their positions, if the backend can."""
    mask, count = leading_mask(work.indexing, index), work.indexing.entries
    if mask is None or type(values) is View:
        return False
    return backend_of(out).move_masked(values, out, mask, count[0], False)


def _prepared(
    work: Scatter, out: Array, values: Data, weights: Data | None, index: KernelIndex, _: None
) -> None:
    """A scatter whose table, index or values must first be brought into the kernels' form."""
    indexing, backend = work.indexing, backend_of(out)
    if work.mode is OutMode.OVERWRITTEN and indexing.subscript is not None:
        assert work.reduction is not None and work.reduction.fill is not None
        backend.copy(out, work.reduction.fill.array())  # also what the slices leave out
    out = direct_table(indexing, out)
    if work.op is SET and backend is not CPU and _set_masked(work, out, values, index):
        return
    index = direct_index(indexing, index)
    if work.narrows:
        _require_storable(work, out, values, index)
    if not work.kernels_convert and type(values) is View and values.drops:
        values = values._replace(array=converted(values.array, out.dtype))
    elif not work.kernels_convert:
        values = converted(materialize(values), out.dtype)
    operands = (out, values, weights, index, None)
    if work.bounded_by is None:
        _kernel(work, backend)(work, *operands)
    else:
        compare_exactly(_kernel(work, backend), _values_alone, work, *operands)


def _select(work: Scatter, backend: Backend) -> Kernel:
    is_ready = work.indexing.is_direct and work.kernels_convert and work.bounded_by is None
    return _kernel(work, backend) if is_ready and not work.narrows else _prepared


def _updating(
    key: str, index: Index, names: str = "out values weights? index -", lengths: str = ""
) -> Primitive[ScatterOptions]:
    traits: dict[str, Any] = {"views": (DATA, WEIGHTS), "index": index, "lengths": lengths}
    return Primitive(key, names, ScatterOptions, _check, _select, updates=True, **traits)


_ARRAYS = Index.TUPLE | Index.MASK
SCATTER = _updating("scatter", _ARRAYS | Index.PLAN)
SCATTER_ALONG = _updating("scatter_along", Index.ARRAY)
AT_UPDATE = _updating("at.update", _ARRAYS, "a values weights? key -", lengths="axis")
VIEW_UPDATE = SCATTER.named("view")
SCATTER_NEW, SCATTER_NEW_BY_LABELS = (
    Primitive(
        key,
        "- values weights? index -",
        NewTableOptions,
        _check_new,
        _select,
        lengths="axis table",
        views=(DATA, WEIGHTS),
        index=index,
    )
    for key, index in (
        ("scatter.new", _ARRAYS | Index.PLAN),
        ("scatter.new_by_labels", Index.TUPLE),
    )
)


def scatter_rows(
    out: object, index: object, values: object, op: str = "set", bounds: str = "raise"
) -> Any:
    return invoke(
        SCATTER, ScatterOptions(IndexKind.AXIS, 0, bounds, op), out=out, data=values, index=index
    )


def scatter_places(out: object, places: object, values: object, axis: int) -> None:
    """Set these places of an axis."""
    options = ScatterOptions(IndexKind.AXIS, axis, "raise", "set")
    invoke(SCATTER, options, out=out, data=values, index=places)

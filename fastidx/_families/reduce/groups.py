"""Reductions by group."""

import math
from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, Backend, Kernel, backend_of
from ..._engine.masks import needs_filling, reducer
from ..._engine.primitive import Index, Primitive
from ..._model.calls import Call, OrderGroups, OutMode, Scatter
from ..._model.dtypes import INTEGER, is_time, native, numeric_kind
from ..._model.indexing import Bounds, IndexKind, group_sizes, grouping_of, indexing_of
from ..._model.methods import METHODS
from ..._model.operands import Data, KernelIndex, Ranges, SortedLabels
from ..._model.ops import EXTREMES, OPS, SET, Op, State, reduction_for
from ..._model.reduce_options import GroupOptions
from ..._model.reducing import check_reducing
from ..._model.specs import DATA, WEIGHTS, Array, Specs
from ..labels.sorting import sorted_groups
from .check import check_order, check_state, order_call, reducing, require_weights, stacked


def lower_groups(
    who: str, x: Specs, op: Op, options: GroupOptions, endless: bool = False
) -> Call[Scatter] | Call[OrderGroups]:
    sizes = group_sizes(who, x.index, options.size, options.bounds)
    indexing = grouping_of(who, x.data.shape, x.index, sizes, options.axis, options.bounds)
    if op.state is State.ORDER:
        how = check_order(who, x, op, options, (indexing.shape, indexing.entry_axes))
        return order_call(who, x, indexing.table, how, OrderGroups(indexing, op, how))
    shapes = indexing.shape, indexing.entry_axes, indexing.table
    atomic = options.method == "atomic" and x.where is None
    found = check_state(who, x, op, options, shapes, watches=not atomic)
    result = found.result
    if op.state in EXTREMES and numeric_kind(result.dtype) is INTEGER:
        # An atomic would narrow the values before it compares them.
        atomic = atomic and np.can_cast(x.data.dtype, result.dtype)
    atomic = atomic and not is_time(x.data.dtype)  # no atomic knows that NaT must spread
    if atomic:  # it writes the fill before it has checked the labels, so it must not write `out`
        result = result._replace(dtype=result.dtype if x.out is None else native(result.dtype))
        own = reduction_for(who, op, result.dtype, result.dtype)
        own = own._replace(overflow=found.reduction.overflow)
        found = found._replace(reduction=own, result=result, in_place=False)
    atomic = atomic and result.dtype.isnative
    reduction, fills = found.with_fill(op, options.fill), needs_filling(x, op, options.fill)
    work = Scatter(indexing, op, reduction, OutMode.OVERWRITTEN, atomic, fills_unmasked=fills)
    return found.call(work, endless)


def _atomically(
    work: Scatter, out: Array, values: Data, weights: Data | None, index: KernelIndex, _: None
) -> None:
    """Reduce by group with atomics, which need a value to start from.

    `out` first gets the fill. Each group that has values is then set to 0 for a sum or xor, or else
    to one of its own values, which the other ops may take in twice.
    """
    assert work.reduction is not None and work.reduction.fill is not None
    backend = backend_of(out)
    fill = work.reduction.fill
    adds = work.op.state in (State.SUM, State.XOR)
    backend.copy(out, fill.array())
    if not adds or any(fill.data):
        first = np.zeros((), out.dtype) if adds else values
        backend.assign(
            Scatter(work.indexing, SET, None, OutMode.EXCLUDED), out, first, None, index, None
        )
    backend.scatter_atomic(work, out, values, weights, index, None)


def order_groups(
    work: OrderGroups,
    out: Array,
    values: Any,
    weights: Data | None,
    index: KernelIndex,
    where: Array | None,
) -> None:
    require_weights(work.order_spec, weights)
    backend, indexing = backend_of(out), work.indexing
    is_plain = backend is CPU and type(values) is np.ndarray and weights is None and where is None
    is_one_line = is_plain and values.ndim == indexing.entry_dims
    if is_one_line and values.shape == indexing.shape and type(index) is not SortedLabels:
        # To sort the values themselves is faster than to read them in the order of their labels.
        unique, offsets, listed = _cpu.sort_labels(indexing, index, values)
        order = None
        if listed is not None:  # the values in the order of their labels
            values = listed
        if values.shape != indexing.shape:
            work = work._replace(indexing=indexing._replace(shape=values.shape, entry_dims=1))
    else:
        unique, offsets, order = sorted_groups(indexing, index, out)
    if len(unique) < math.prod(indexing.lengths):
        backend.copy(out, work.order_spec.fill.array())
    ranges = Ranges(offsets[:-1], offsets[1:], order, unique)
    backend.order_groups(work, stacked(out, work.order_spec), values, weights, ranges, where)


def select_groups(work: Scatter | OrderGroups, backend: Backend) -> Kernel:
    if isinstance(work, OrderGroups):
        return order_groups
    return _atomically if work.atomic else reducer(backend.scatter, work)


class LineOptions(NamedTuple):
    size: int


def _check_lines(who: str, x: Specs, options: LineOptions) -> Call[Scatter]:
    """A sum by group for each line along the last axis, which has labels of its own."""
    op, table = OPS["sum"], (*x.index.shape[:-1], options.size)
    indexing = indexing_of(who, "size", table, x.index, IndexKind.ALONG, -1, Bounds.DROP)
    found = check_reducing(who, op, x, indexing.shape, range(0), table, None)
    reduction = found.with_fill(op)
    return found.call(Scatter(indexing, op, reduction, OutMode.OVERWRITTEN))


GROUP_REDUCE = Primitive(
    "group_reduce",
    "out? values weights? index where?",
    GroupOptions,
    reducing(lower_groups, METHODS),
    select_groups,
    reduces=True,
    lengths="size",
    views=(DATA, WEIGHTS),
    index=Index.TUPLE | Index.PLAN,
    labels=True,
    streams=True,
)
GROUP_REDUCE_TWO = GROUP_REDUCE.with_second("other")
HISTOGRAM_ALONG = Primitive(
    "histogram.along", "- weights - x -", LineOptions, _check_lines, select_groups
)

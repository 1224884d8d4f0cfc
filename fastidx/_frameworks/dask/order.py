"""Order statistics and overlapping ranges.

They have no state to merge, so each slice, group or range must lie within one chunk.
"""

import math
from typing import Any

import dask.array as da
import numpy as np

from ..._engine.backends import CPU
from ..._engine.guards import guarded
from ..._engine.unfilled import refuse
from ..._families.reduce.axes import order_axes
from ..._families.reduce.check import stacked
from ..._families.reduce.listing import ranges_of
from ..._families.reduce.ranges import run_ranges
from ..._model.calls import Call, OrderAxes, OrderGroups, RangeReduce
from ..._model.indexing import Bounds, Indexing, grouping_of
from ..._model.operands import Ranges
from ..._model.order import OrderSpec
from ..._model.specs import Array, ArraySpec, Shape, ShapeDtype
from .graph import (
    Graph,
    Grid,
    aligned,
    common_grid,
    is_dask,
    item_at,
    places,
    quantile_axis,
    split,
)
from .slots import Slots, chunks_of, known_slots, put, terms_of


def _rechunk(axes: Any) -> str:
    return f".rechunk({dict.fromkeys(axes, -1)})"


def _one_chunk_along(who: str, what: str, shape: Shape, axes: Shape, *arrays: object) -> Grid:
    grid = common_grid(tuple((n,) for n in shape), *arrays)
    if cut := [d for d in axes if np.count_nonzero(grid[d]) > 1]:
        raise ValueError(
            f"{who}: {what} all of axis {cut[0]} in one chunk, but it has {len(grid[cut[0]])}; "
            f"use the array's {_rechunk(cut)}"
        )
    return tuple((n,) if d in axes else grid[d] for d, n in enumerate(shape))


def _rank_slices(work: OrderAxes, result: ShapeDtype, a: Array, where: object) -> Array:
    out = np.empty(*result)
    guarded(order_axes, work)(work, out, np.broadcast_to(a, work.shape), None, None, where)
    return out


@split.register
def _axes(
    work: OrderAxes,
    call: Call[OrderAxes],
    out: None,
    a: object,
    _: None,
    index: None,
    where: object,
) -> da.Array:
    grid = _one_chunk_along(call.who, f'"{work.op.name}" needs', work.shape, work.axes, a)
    first, inputs = quantile_axis(work.order_spec), (aligned(a, grid), aligned(where, grid))
    keeps = len(call.result.shape) == len(first) + len(grid)
    kept = [d for d in range(len(grid)) if keeps or d not in work.axes]
    graph = Graph(call, (*first, *((1,) if d in work.axes else grid[d] for d in kept)), *inputs)
    for place in places(grid):
        own, target = item_at(grid, place), (*[0] * len(first), *(place[d] for d in kept))
        chunks = (graph.chunk(x, place) for x in inputs)
        task = work._replace(shape=own), graph.result_at(target), *chunks
        graph.add(_rank_slices, *task, place=target)
    return graph.array()


def _require_apart(who: str, work: OrderGroups, groups: list[Array]) -> None:
    """Raise if a group lies in several chunks. `groups` has the distinct slots of each chunk."""
    named = np.concatenate(groups)
    if len(np.unique(named)) < len(named):
        raise ValueError(
            f'{who}: "{work.op.name}" needs each group within one chunk; sort the values by group '
            f"and cut the chunks between groups, or use their {_rechunk(work.indexing.entry_axes)}"
        )


def _rank_chunk(
    work: OrderGroups, shape: Shape, values: Array, slots: Array
) -> tuple[Array, Array]:
    """The slots that a chunk names, and their results."""
    how, whole = work.order_spec, work.indexing

    def into(count: int) -> Indexing:
        spec = ArraySpec(slots.shape, slots.dtype)
        return grouping_of("", shape, spec, (count,), whole.axis, Bounds.DROP)

    unique, offsets, order = CPU.sort_labels(into(math.prod(whole.lengths)), slots)
    own = work._replace(indexing=into(len(unique)))
    out = np.empty((len(how.q), *own.indexing.table), how.dtype)
    ranges = Ranges(offsets[:-1], offsets[1:], order)
    CPU.order_groups(own, out, np.broadcast_to(values, shape), None, ranges, None)
    return unique, out


def _join(who: str, work: OrderGroups, result: ShapeDtype, *parts: tuple[Array, Array]) -> Array:
    _require_apart(who, work, [slots for slots, _ in parts])
    out, indexing = np.empty(*result), work.indexing
    if work.order_spec.unfilled:
        empty = np.ones(result.shape, bool)
        for slots, _ in parts:
            put(
                stacked(empty, work.order_spec),
                slots,
                np.asarray(False),
                1 + indexing.axis,
                indexing.axes,
            )
        if empty.any():
            refuse(work.order_spec.unfilled, empty)
    CPU.copy(out, work.order_spec.fill.array())
    for slots, rows in parts:
        put(stacked(out, work.order_spec), slots, rows, 1 + indexing.axis, indexing.axes)
    return out


@split.register
def _groups(
    work: OrderGroups,
    call: Call[OrderGroups],
    out: None,
    values: object,
    _: None,
    index: object,
    where: None,
) -> da.Array:
    who, indexing, first = call.who, work.indexing, quantile_axis(work.order_spec)
    terms, axis, end = terms_of(who, indexing, index), indexing.axis, indexing.entry_axes.stop
    known = known_slots(who, indexing, terms)
    grid: list[Shape] = [(n,) for n in indexing.shape]
    grid[axis:end] = common_grid(tuple(grid[axis:end]), *terms)
    chunks = common_grid(tuple(grid), values)
    before, entries, after = chunks[:axis], chunks[axis:end], chunks[end:]
    if known is not None:
        _require_apart(who, work, [np.unique(own) for _, own in chunks_of(known, entries)])
    table = tuple((n,) for n in indexing.lengths)
    slots = Slots(who, indexing, terms, known, entries, table).array
    values = aligned(values, chunks)
    graph = Graph(call, first + before + table + after, values, slots)
    for i in places(before):
        for j in places(after):
            parts = [
                graph.add(
                    *(_rank_chunk, work, item_at(chunks, i + own + j)),
                    *(graph.chunk(values, i + own + j), graph.chunk(slots, own)),
                )
                for own in places(entries)
            ]
            place = (0,) * len(first) + i + (0,) * len(table) + j
            graph.add(_join, who, work, graph.result_at(place), *parts, place=place)
    return graph.array()


def _find_ranges(work: RangeReduce, is_tuple: bool, *parts: Array) -> Ranges:
    return ranges_of(work, parts if is_tuple else parts[0], parts[0])


def _reduce_ranges(work: RangeReduce, result: ShapeDtype, *operands: object) -> Array:
    out = np.empty(*result)
    guarded(run_ranges, work)(work, out, *operands)
    return out


@split.register
def _ranges(
    work: RangeReduce,
    call: Call[RangeReduce],
    out: None,
    values: object,
    weights: object,
    index: Any,
    where: None,
) -> da.Array:
    axis, is_tuple = work.axis, type(index) is tuple
    grid = _one_chunk_along(call.who, "it needs", work.shape, (axis,), values, weights)
    first = quantile_axis(work.how) if isinstance(work.how, OrderSpec) else ()
    given = index if is_tuple else (index,)
    parts = [aligned(part, (part.shape,)) for part in given]
    inputs = aligned(values, grid), aligned(weights, grid)
    count = call.result.shape[len(first) + axis]
    graph = Graph(call, (*first, *grid[:axis], (count,), *grid[axis + 1 :]), *inputs, *parts)
    if not any(map(is_dask, given)):
        _find_ranges(work, is_tuple, *given)  # so that a bad index raises now
    ranges = graph.add(_find_ranges, work, is_tuple, *(graph.chunk(x, (0,)) for x in parts))
    for place in places(grid):
        own, target = work._replace(shape=item_at(grid, place)), (0,) * len(first) + place
        chunks = (graph.chunk(x, place) for x in inputs)
        graph.add(_reduce_ranges, own, graph.result_at(target), *chunks, ranges, place=target)
    return graph.array()

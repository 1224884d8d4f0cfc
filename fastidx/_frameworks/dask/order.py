"""Order statistics: they have no state to merge, so each slice or group is put in one chunk."""

import math
from operator import getitem
from typing import Any, TypeAlias

import dask.array as da
import numpy as np

from ..._engine.backends import CPU
from ..._engine.memory import to_host
from ..._engine.unfilled import flipped, refuse
from ..._families.reduce.axes import order_axes
from ..._families.reduce.check import require_weights, stacked
from ..._model.calls import Call, OrderAxes, OrderGroups, with_fills
from ..._model.indexing import Bounds, Indexing, grouping_of
from ..._model.operands import Ranges
from ..._model.specs import Array, ArraySpec, Shape, ShapeDtype
from .graph import (
    Graph,
    Grid,
    aligned,
    backend_for,
    common_grid,
    edges_of,
    is_cut,
    item_at,
    on_gpu,
    one_chunk,
    places,
    quantile_axis,
    room_of,
    run_kernel,
    split,
    whole_along,
)
from .selection import in_passes
from .slots import Slots, chunks_of, known_slots, put, row_size, take, terms_of

# The slots that a chunk names, their results, and a mask of those that have no values.
_GroupResults: TypeAlias = tuple[Array, Array, Array]


def _order_slices(
    work: OrderAxes, result: ShapeDtype, a: Array, weights: object, where: object
) -> Array:
    backend, a = backend_for(a), np.broadcast_to(a, work.shape)
    return run_kernel(order_axes, backend, work, result, a, weights, None, where)


@split.register
def _axes(
    work: OrderAxes,
    call: Call[OrderAxes],
    out: None,
    a: object,
    weights: object,
    index: None,
    where: object,
) -> da.Array:
    grid, axes = common_grid(one_chunk(work.shape), a, weights), work.axes
    is_huge = is_cut(grid, axes) and math.prod(work.shape[d] for d in axes) > room_of(a)
    is_huge = is_huge and weights is None  # the passes only count values
    if is_huge:
        grid = tuple(own if d in axes else (1,) * sum(own) for d, own in enumerate(grid))
    else:
        grid = whole_along(grid, axes, room_of(a))
    first, inputs = quantile_axis(work.order_spec), [aligned(x, grid) for x in (a, weights, where)]
    keeps = len(call.result.shape) == len(first) + len(grid)
    kept = [d for d in range(len(grid)) if keeps or d not in axes]
    result = (*first, *((1,) if d in axes else grid[d] for d in kept))
    targets = {
        place: (*[0] * len(first), *(0 if d in axes else place[d] for d in kept))
        for place in places(grid)
    }
    if is_huge:
        return in_passes(call, grid, (inputs[0], inputs[2]), result, targets)
    graph = Graph(call, result, *inputs)
    for place, target in targets.items():
        chunks = (graph.chunk(x, place) for x in inputs)
        task = work._replace(shape=item_at(grid, place)), graph.result_at(target), *chunks
        graph.add(_order_slices, *task, place=target)
    return graph.array()


def _between_groups(slots: Array | None, entries: Grid) -> Grid | None:
    """Chunks like `entries` that cut no group, if the slots are known and that moves little."""
    if slots is None:
        return None
    named = np.concatenate([np.unique(own) for _, own in chunks_of(slots, entries)])
    groups = len(np.unique(named))
    if groups == len(named):
        return entries
    if slots.ndim > 1:
        return None
    (labelled,) = np.nonzero(slots >= 0)
    starts = labelled[np.diff(slots[labelled], prepend=-1) != 0]
    if len(starts) > groups:  # some group is in several runs
        return None
    starts = np.append(starts, len(slots))
    edges = np.union1d(0, starts[starts.searchsorted(edges_of(entries[0])[1:])])
    return (tuple(np.diff(edges).tolist()),)


def _partition(
    indexing: Indexing, shape: Shape, partitions: int, slots: Array, *arrays: Any
) -> list[Any]:
    """A chunk's slots, values, weights and mask, with one axis of entries, partitioned by slot."""
    axis, end = indexing.axis, indexing.entry_axes.stop
    line = np.broadcast_to(to_host(slots), shape[axis:end]).ravel()
    flat, backend = (*shape[:axis], len(line), *shape[end:]), backend_for(*arrays)
    arrays = tuple(x if x is None or backend is CPU else on_gpu(x) for x in arrays)
    rows = [x if x is None else np.broadcast_to(x, shape).reshape(flat) for x in arrays]
    targets = np.where(line < 0, -1, line % partitions)
    ends = np.bincount(targets + 1, minlength=partitions + 1).cumsum()
    picks = np.split(targets.argsort(), ends)[1:-1]  # the first piece has the dropped entries
    return [
        (line[own], *(x if x is None else take(x, own, axis, 1) for x in rows)) for own in picks
    ]


def _order_partition(work: OrderGroups, *pieces: tuple[Any, ...]) -> _GroupResults:
    slots, *rows = zip(*pieces, strict=True)
    arrays: Any = [None if x[0] is None else np.concatenate(x, work.indexing.axis) for x in rows]
    return _order_chunk(work, arrays[0].shape, np.concatenate(slots), *arrays)


def _order_chunk(
    work: OrderGroups, shape: Shape, slots: Array, values: Array, weights: Any, where: object
) -> _GroupResults:
    how, whole = work.order_spec, work.indexing
    require_weights(how, weights)

    def into(count: int) -> Indexing:
        spec = ArraySpec(slots.shape, slots.dtype)
        return grouping_of("", shape, spec, (count,), whole.axis, Bounds.DROP)

    backend = backend_for(values, slots)
    unique, offsets, order = backend.sort_labels(into(math.prod(whole.lengths)), slots)
    own = work._replace(indexing=into(len(unique)))
    out = backend.empty((len(how.q), *own.indexing.table), how.dtype)
    ranges = Ranges(offsets[:-1], offsets[1:], order)
    operands = np.broadcast_to(values, shape), weights, ranges, where
    backend.order_groups(own, out, *operands)
    found, lacking = to_host(out), np.asarray(False)
    if how.unfilled and (weights is not None or where is not None):
        # As in `require_values`, but `_join` raises, since only it knows a group's place.
        again = backend.empty(out.shape, out.dtype)
        backend.order_groups(with_fills(own, flipped), again, *operands)
        lacking = found != to_host(again)
    return to_host(unique), found, lacking


def _join(work: OrderGroups, result: ShapeDtype, *parts: _GroupResults) -> Array:
    out, indexing = np.empty(*result), work.indexing
    if work.order_spec.unfilled:
        empty = np.ones(result.shape, bool)
        for slots, _, lacking in parts:
            put(stacked(empty, work.order_spec), slots, lacking, 1 + indexing.axis, indexing.axes)
        if empty.any():
            refuse(work.order_spec.unfilled, empty)
    CPU.copy(out, work.order_spec.fill.array())
    for slots, rows, _ in parts:
        put(stacked(out, work.order_spec), slots, rows, 1 + indexing.axis, indexing.axes)
    return out


@split.register
def _groups(
    work: OrderGroups,
    call: Call[OrderGroups],
    out: None,
    values: object,
    weights: object,
    index: object,
    where: object,
) -> da.Array:
    who, indexing, first = call.who, work.indexing, quantile_axis(work.order_spec)
    terms, axis, end = terms_of(who, indexing, index), indexing.axis, indexing.entry_axes.stop
    known = known_slots(who, indexing, terms)
    grid = list(one_chunk(indexing.shape))
    grid[axis:end] = common_grid(tuple(grid[axis:end]), *terms)
    chunks = common_grid(tuple(grid), values, weights, where)
    room, partitions = room_of(values), 0
    if (apart := _between_groups(known, chunks[axis:end])) is not None:
        chunks = (*chunks[:axis], *apart, *chunks[end:])
    elif math.prod(indexing.entries) <= room or not is_cut(chunks, indexing.entry_axes):
        chunks = whole_along(chunks, indexing.entry_axes, room)
    else:  # a shuffle: each partition gets all the entries of some groups
        partitions = -(-math.prod(indexing.entries) * row_size(chunks[:axis], chunks[end:]) // room)
    before, entries, after = chunks[:axis], chunks[axis:end], chunks[end:]
    table = one_chunk(indexing.lengths)
    slots = Slots(who, indexing, terms, known, entries, table).array
    inputs = [aligned(x, chunks) for x in (values, weights, where)]
    graph = Graph(call, first + before + table + after, *inputs, slots, layout=partitions)
    for i in places(before):
        for j in places(after):
            parts = []
            for own in places(entries):
                shape, at = item_at(chunks, i + own + j), i + own + j
                shuffle = _partition, indexing, shape, partitions
                task = shuffle if partitions else (_order_chunk, work, shape)
                arrays = (graph.chunk(x, at) for x in inputs)
                parts.append(graph.add(*task, graph.chunk(slots, own), *arrays))
            if partitions:
                shares = [[graph.add(getitem, x, k) for x in parts] for k in range(partitions)]
                parts = [graph.add(_order_partition, work, *share) for share in shares]
            place = (0,) * len(first) + i + (0,) * len(table) + j
            graph.add(_join, work, graph.result_at(place), *parts, place=place)
    return graph.array()

"""Scatter, and reductions by group: each chunk of values ends in states for the slots it names."""

import math
from collections import Counter
from functools import partial
from itertools import pairwise, product
from typing import Any

import dask.array as da
import numpy as np

from ..._engine.backends import CPU
from ..._engine.guards import guarded
from ..._engine.indices import direct_table
from ..._engine.masks import reducer
from ..._engine.memory import converted, to_backend, to_host
from ..._engine.narrowing import require_held
from ..._engine.states import Region, renumbered
from ..._engine.unfilled import refuse
from ..._model.calls import Call, OutMode, Scatter
from ..._model.indexing import Indexing
from ..._model.operands import numbered_groups
from ..._model.ops import POSITIONAL, Reduction
from ..._model.specs import Array, DType, Shape, ShapeDtype
from .graph import (
    Graph,
    Grid,
    Place,
    aligned,
    auto_grid,
    backend_for,
    common_grid,
    is_dask,
    item_at,
    one_chunk,
    places,
    regions_of,
    room_of,
    split,
)
from .partials import Partial, chunk_reduction, finish, merged, states_of
from .slots import Slots, chunks_of, known_slots, put, row_size, split_grid, take, terms_of

# With up to this many slots for each entry, a chunk ends in a state for each slot, without a sort.
_DENSE_RATIO = 4


def _reduce_chunk(
    work: Scatter,
    shape: Shape,
    region: Region,
    slots: Array,
    values: Array,
    weights: object,
    where: object,
) -> Partial:
    """For elements of this shape, which the values, the weights and `where` broadcast to."""
    whole, axis = work.indexing, work.indexing.axis
    table = (*shape[:axis], *whole.lengths, *shape[whole.entry_axes.stop :])
    indexing = whole._replace(table=table, shape=shape).with_slots(math.prod(whole.lengths))
    index: Any = slots
    if work.reduction is not None and math.prod(indexing.table) <= _DENSE_RATIO * slots.size:
        present: Any = range(indexing.table[axis])
    else:
        present, offsets, order = backend_for(slots, values, weights).sort_labels(indexing, slots)
        present = to_host(present)
        indexing = indexing.with_slots(len(present))
        index = numbered_groups(offsets, order, indexing.lengths)
        if work.reduction is None:
            last = to_host(order[offsets[1:] - 1])
            rows = to_host(take(np.broadcast_to(values, shape), last, axis, indexing.entry_dims))
            region.renumber(last)
            return Partial(present, np.moveaxis(rows, axis, 0), last)
    own = work._replace(indexing=indexing)
    states = states_of("scatter", own, indexing.table, values, weights, index, where)
    return Partial(present, np.moveaxis(renumbered(states, work.reduction, region), axis, 0))


def _reduce_between(ends: tuple[int, int], *given: Any) -> Partial:
    """Two steps in one task. If Dask fused them, it would order them again at every run."""
    return _reduce_chunk(*given).between(*ends)


def _reduce_whole_groups(
    work: Scatter,
    shape: Shape,
    result: ShapeDtype,
    first: int,
    slots: Array,
    values: Array,
    weights: object,
    where: object,
) -> Array:
    """A chunk of the result, from slot `first` on, whose groups all lie in this chunk of values."""
    axis, axes = work.indexing.axis, work.indexing.axes
    count = math.prod(result.shape[axis : axis + axes])
    indexing = work.indexing._replace(table=result.shape, shape=shape).with_slots(count)
    backend = backend_for(slots, values, weights)
    out, own = backend.empty(*result), work._replace(indexing=indexing, atomic=False)
    kernel = guarded(reducer(backend.scatter, own), own, backend)
    kernel(own, out.reshape(indexing.table), values, weights, slots - first, where)
    return out


def _sole_sources(work: Scatter, slots: Slots) -> dict[Place, Place]:
    """Pair each chunk of entries with a chunk of the result, where each has only the other.

    Such a chunk is reduced straight to results, without states. That is not done for ops whose
    positions must be renumbered.
    """
    if (
        work.mode is not OutMode.OVERWRITTEN
        or work.reduction is None
        or work.reduction.state in POSITIONAL
    ):
        return {}
    sources = Counter(k for named in slots.named.values() for k in named)
    return {
        own: named[0]
        for own, named in slots.named.items()
        if len(named) == 1 and sources[named[0]] == 1
    }


def _listed(slots: Array | range) -> Array:
    return np.arange(len(slots)) if isinstance(slots, range) else slots


def _require_values(work: Scatter, shape: Shape, total: Partial | None) -> None:
    assert work.reduction is not None
    empty, axis = np.ones(shape, bool), work.indexing.axis
    if total is not None:
        put(
            empty,
            _listed(total.slots),
            np.moveaxis(total.rows[..., -1] < 0, 0, axis),
            axis,
            work.indexing.axes,
        )
    if empty.any():
        refuse(work.reduction.unfilled, empty)


def _in_unit(who: str, dtype: DType, times: Array) -> Array:
    require_held(who, dtype, times)
    return converted(times, dtype)


def _finish(
    work: Scatter, reduction: Reduction | None, result: ShapeDtype, old: Any, total: Partial | None
) -> Array:
    """A chunk of the result: a copy of `old`, or else of the fill, with the partial's results."""
    backend = backend_for(old)
    out, axis, axes = backend.empty(*result), work.indexing.axis, work.indexing.axes
    if old is None:
        assert work.reduction is not None and work.reduction.fill is not None
        if work.reduction.unfilled:
            _require_values(work, result.shape, total)
        old = work.reduction.fill.array()
    backend.copy(out, old)
    if total is None:
        return out
    rows, slots = np.moveaxis(total.rows, 0, axis), _listed(total.slots)
    if reduction is not None:
        states, rows = rows, to_host(take(out, slots, axis, axes))
        finish(work, reduction, rows, states, work.mode)
    put(out, slots, to_backend(rows, backend), axis, axes, narrows=work.narrows)
    return out


def _group_grid(sizes: Shape, state_bytes: int, known: Array | None, entries: Grid) -> Grid:
    """The chunks of a result by group, along its groups. Only the first axis of those is cut.

    With sorted labels, a chunk of the result ends where a chunk of the values does, so that it is
    finished after a few of those have been read. No chunk has more bytes of states than Dask
    prefers for a chunk.
    """
    unit, cuts, reached = math.prod(sizes[1:]), {0, sizes[0]}, -1
    named = () if known is None else (own for _, own in chunks_of(known, entries))
    for low, high in sorted((own.min() // unit, own.max() // unit) for own in named if own.size):
        if low >= reached >= 0 and high > reached:
            cuts.add(int(low))
        reached = max(reached, high)
    spans = (auto_grid((b - a,), state_bytes * unit)[0] for a, b in pairwise(sorted(cuts)))
    return (tuple(n for span in spans for n in span) or (0,), *one_chunk(sizes[1:]))


def _joined(lengths: Shape, most: int) -> Shape:
    """Neighbouring chunks are joined up to this length.

    Each ends in states for up to all the slots, which would otherwise cost more than its values.
    """
    joined = [lengths[0]]
    for n in lengths[1:]:
        if joined[-1] + n <= most:
            joined[-1] += n
        else:
            joined.append(n)
    return tuple(joined)


def _written_back(whole: da.Array, indexing: Indexing, table: da.Array) -> da.Array:
    """`whole`, with a new table in place of its `direct_table`."""
    if indexing.subscript is None:
        return table
    indexed, basic = indexing.subscript.indexed, indexing.subscript.basic
    table = da.moveaxis(table, range(indexing.axis, indexing.axis + len(indexed)), indexed)
    table = table[tuple(0 if item is None else slice(None) for item in basic)]
    slices = tuple(slice(*item) for item in basic if item is not None)
    if all(item == slice(None) for item in slices):
        return table
    result = whole.copy()
    if table.size:
        result[slices] = table
    return result


@split.register
def _split(
    work: Scatter,
    call: Call[Scatter],
    out: Any,
    values: Any,
    weights: object,
    index: object,
    where: object,
) -> da.Array:
    who, indexing = call.who, work.indexing
    terms, axis, end = terms_of(who, indexing, index), indexing.axis, indexing.entry_axes.stop
    known = known_slots(who, indexing, terms)
    if work.reduction is not None and not work.kernels_convert:
        convert, dtype = partial(_in_unit, who, call.result.dtype), call.result.dtype
        values = values.map_blocks(convert, dtype=dtype) if is_dask(values) else convert(values)
        work = work._replace(narrows="")
    reduction = None if work.reduction is None else chunk_reduction(work, values.dtype)

    # The axes that are not indexed have the chunks of the table, if there is one already.
    table: Any = None if out is None else direct_table(indexing, out)
    grid = common_grid(one_chunk(indexing.shape), values, weights, where)
    before, indexed, after = (
        (grid[:axis], (), grid[end:]) if out is None else split_grid(table.chunks, indexing)
    )
    row_bytes = max(row_size(before, after) * call.result.dtype.itemsize, 8)
    entries = common_grid(auto_grid(indexing.entries, row_bytes), *terms)
    entries = common_grid(before + entries + after, values, weights, where)[axis:end]
    if known is None and reduction is not None and len(entries) == 1 and before == after == ():
        room = min(room_of(x) for x in (values, *terms) if is_dask(x)) if is_dask(terms[0]) else 0
        entries = (_joined(entries[0], min(_DENSE_RATIO * math.prod(indexing.lengths), room)),)
    grid = before + entries + after
    if table is None:
        assert reduction is not None
        state_bytes = row_size(before, after) * CPU.stored_state_size(reduction)
        indexed = _group_grid(indexing.lengths, state_bytes, known, entries)

    slots = Slots(who, indexing, terms, known, entries, indexed)
    data = [aligned(x, grid) for x in (values, weights, where)]
    graph = Graph(call, before + indexed + after, table, *data, slots.array)
    on_chunk = work._replace(reduction=reduction, mode=OutMode.OVERWRITTEN, atomic=False)
    regions, sole = regions_of(entries), _sole_sources(work, slots)
    for i, j in product(places(before), places(after)):
        parts: dict[Any, list[Any]] = {k: [] for k in slots.ranges}
        for own, region in regions.items():
            place = i + own + j
            chunks = (graph.chunk(slots.array, own), *(graph.chunk(x, place) for x in data))
            if own in sole:
                target, first = i + sole[own] + j, slots.ranges[sole[own]][0]
                shapes = item_at(grid, place), graph.result_at(target)
                graph.add(_reduce_whole_groups, work, *shapes, first, *chunks, place=target)
                del parts[sole[own]]
                continue
            given, named = (on_chunk, item_at(grid, place), region, *chunks), slots.named[own]
            if len(named) == 1 < len(slots.ranges):
                parts[named[0]].append(graph.add(_reduce_between, slots.ranges[named[0]], *given))
                continue
            part = graph.add(_reduce_chunk, *given)
            for k in named:
                share = (Partial.between, part, *slots.ranges[k])
                parts[k].append(graph.add(*share) if len(slots.ranges) > 1 else part)
        for k, found in parts.items():
            place, total = i + k + j, merged(graph, reduction, found) if found else None
            old = graph.chunk(table, place)
            graph.add(_finish, work, reduction, graph.result_at(place), old, total, place=place)
    return _written_back(out, indexing, graph.array())

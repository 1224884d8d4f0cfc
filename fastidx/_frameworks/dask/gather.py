"""Gather: each chunk of the result is assembled from the chunks of the table that it names."""

from itertools import product
from typing import Any

import dask.array as da

from ..._engine.indices import direct_table
from ..._model.calls import Call, Gather
from ..._model.specs import Array, ShapeDtype
from .graph import (
    Graph,
    auto_grid,
    backend_for,
    common_grid,
    is_dask,
    places,
    split,
)
from .slots import Slots, known_slots, put, row_size, split_grid, take, terms_of


def _pick(work: Gather, low: int, high: int, chunk: Array, slots: Array) -> tuple[Array, Array]:
    """The entries whose slots are in this chunk, and their rows."""
    flat = slots.reshape(-1)
    (entries,) = ((flat >= low) & (flat < high)).nonzero()
    return entries, take(chunk, flat[entries] - low, work.indexing.axis, work.indexing.axes)


def _assemble(work: Gather, result: ShapeDtype, *pieces: tuple[Array, Array]) -> Array:
    backend = backend_for(*(rows for _, rows in pieces))
    out = backend.empty(*result)
    backend.copy(out, work.fill.array())
    for entries, rows in pieces:
        put(out, entries, rows, work.indexing.axis, work.indexing.entry_dims)
    return out


@split.register
def _split(
    work: Gather, call: Call[Gather], out: None, a: Any, _: None, index: object, where: None
) -> da.Array:
    who, indexing = call.who, work.indexing
    terms = terms_of(who, indexing, index)
    a = a if is_dask(a) else da.from_array(a, auto_grid(a.shape, a.itemsize))
    table: Any = direct_table(indexing, a)
    before, indexed, after = split_grid(table.chunks, indexing)
    row_bytes = max(row_size(before, after) * table.itemsize, 8)  # a slot takes 8
    entries = common_grid(auto_grid(indexing.entries, row_bytes), *terms)
    slots = Slots(who, indexing, terms, known_slots(who, indexing, terms), entries, indexed)
    graph = Graph(call, before + entries + after, table, slots.array)
    for i, own, j in product(places(before), places(entries), places(after)):
        own_slots, place = graph.chunk(slots.array, own), i + own + j
        pieces = [
            graph.add(_pick, work, *slots.ranges[k], graph.chunk(table, i + k + j), own_slots)
            for k in slots.named[own]
        ]
        graph.add(_assemble, work, graph.result_at(place), *pieces, place=place)
    return graph.array()

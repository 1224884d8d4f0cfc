"""An index of any form as slots, numbered so that each chunk of the table holds a range of them.

The chunks follow each other in C order, and so do the slots within a chunk. A dropped entry is -1.
"""

import math
from collections.abc import Iterator
from typing import Any, cast

import dask.array as da
import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, backend_of
from ..._engine.bad_index import explain_index
from ..._engine.dispatch import invoke
from ..._engine.indices import direct_index
from ..._engine.memory import to_host
from ..._families.indexing.gather import GATHER, GatherOptions
from ..._families.indexing.scatter import VIEW_UPDATE, ScatterOptions
from ..._model.calls import Call, Resolve
from ..._model.dtypes import INT64
from ..._model.indexing import Bounds, Indexing, IndexKind
from ..._model.layout import unbroadcast, unravel
from ..._model.ops import SET, Op
from ..._model.specs import Array, Shape, ShapeDtype
from .graph import (
    Graph,
    Grid,
    Place,
    aligned,
    backend_for,
    common_grid,
    edges_of,
    is_dask,
    item_at,
    no_dask_form,
    one_chunk,
    places,
    regions_of,
    split,
)

_FEW_ENTRIES = 1 << 20  # an index in memory is expanded to this many slots, however small it is


def take(a: Array, slots: Array, axis: int, axes: int) -> Array:
    """Gather by flat positions within `axes` axes, from `axis` on."""
    options = GatherOptions(IndexKind.FLAT, (axis, axes), Bounds.RAISE)
    return cast(Array, invoke(GATHER, options, data=a, index=slots))


def put(
    out: Array, slots: Array, rows: Array, axis: int, axes: int, op: Op = SET, narrows: str = ""
) -> None:
    """Update what `take` would read. `narrows` is as in a Scatter: without it, integers wrap."""
    options = ScatterOptions(IndexKind.FLAT, (axis, axes), Bounds.RAISE, op.name)
    operands = (out, rows, None, slots, None)
    work = VIEW_UPDATE.executor.check(operands, options).work
    work = work._replace(narrows=work.narrows and narrows)
    VIEW_UPDATE.select(work, backend_of(out))(work, *operands)


def terms_of(who: str, indexing: Indexing, index: object) -> tuple[Any, ...]:
    """The index as arrays of integers, which broadcast to its entries."""
    if indexing.index_spec.kind is IndexKind.ALONG:
        no_dask_form(who)
    terms = direct_index(indexing, index)
    return terms if type(terms) is tuple else (terms,)


def _resolve(who: str, indexing: Indexing, shape: Shape, *terms: Array) -> Array:
    """Slots in C order, for entries of this shape."""
    backend = backend_for(*terms)
    slots, direct = backend.empty(shape, INT64), indexing._replace(selected=None)
    try:
        backend.resolve_index(slots, direct, terms)
    except _cpu.BadIndex:
        explain_index(who, direct, terms)
    return slots


def _by_chunk(table: Grid, slots: Array) -> Array:
    """Renumber slots from C order to that of the table's chunks."""
    lengths = tuple(map(sum, table))
    if all(len(own) == 1 for own in table[1:]) or not math.prod(lengths):
        return slots
    slots = to_host(slots)
    first, inside, size = 0, 0, 1  # the chunk's first slot, the slot within it, and its size
    for d, place in enumerate(unravel(np.maximum(slots, 0), lengths)):
        edges = np.asarray(edges_of(table[d]))
        k = edges.searchsorted(place, "right") - 1
        start, length = edges[k], edges[k + 1] - edges[k]
        first = first + size * start * math.prod(lengths[d + 1 :])
        inside, size = inside * length + place - start, size * length
    return np.where(slots < 0, -1, first + inside)


def _slots(who: str, indexing: Indexing, table: Grid, shape: Shape, *terms: Array) -> Array:
    return _by_chunk(table, _resolve(f"{who}, in one chunk", indexing, shape, *terms))


def known_slots(who: str, indexing: Indexing, terms: tuple[Any, ...]) -> Array | None:
    """The slots, unless the index is lazy, or broadcasts to far more entries than it holds.

    Either way, an entry in memory that is out of range raises now.
    """
    terms = tuple(term if is_dask(term) else to_host(term) for term in terms)
    held = tuple(np.empty(0, INT64) if is_dask(term) else unbroadcast(term) for term in terms)
    count, most = math.prod(indexing.entries), max(sum(x.size for x in held), _FEW_ENTRIES)
    if count <= most and not any(map(is_dask, terms)):
        return _resolve(who, indexing, indexing.entries, *terms)
    lengths = indexing.lengths if len(terms) == indexing.axes else (math.prod(indexing.lengths),)
    pairs = zip(held, lengths, strict=True)
    if count and any(CPU.find_bad_index(*pair, indexing.bounds) >= 0 for pair in pairs):
        explain_index(who, indexing._replace(selected=None), held)
    return None


def chunks_of(slots: Array, entries: Grid) -> Iterator[tuple[Place, Array]]:
    """The slots that each chunk of the entries names, as one line."""
    for place, (start, shape, _) in regions_of(entries).items():
        own = slots[tuple(slice(k, k + n) for k, n in zip(start, shape, strict=True))]
        yield place, own[own >= 0]


class Slots:
    """An index with the chunks `entries`, into axes with the chunks `table`.

    `array` is a Dask array of each entry's slot, and `ranges` has the first and the end slot of
    each chunk of the table.
    """

    def __init__(
        self,
        who: str,
        indexing: Indexing,
        terms: tuple[object, ...],
        known: Array | None,
        entries: Grid,
        table: Grid,
    ) -> None:
        chunks = list(places(table))
        edges = edges_of(tuple(math.prod(item_at(table, place)) for place in chunks))
        self.ranges = {place: (edges[k], edges[k + 1]) for k, place in enumerate(chunks)}
        # The chunks of the table that each chunk of entries may name. No other is computed for it.
        self.named = dict.fromkeys(places(entries), chunks)
        if known is not None:
            known = _by_chunk(table, known)
            self.array = aligned(known, entries)
            for place, own in chunks_of(known, entries) if len(chunks) > 1 else ():
                numbers = np.unique(np.searchsorted(edges, own, "right") - 1)
                self.named[place] = [chunks[k] for k in numbers]
            return
        call = Call(who, ShapeDtype(indexing.entries, INT64), Resolve(indexing))
        inputs = [aligned(term, entries) for term in terms]
        graph = Graph(call, entries, *inputs, layout=table)
        for place in places(entries):
            parts = (graph.chunk(x, place) for x in inputs)
            graph.add(_slots, who, indexing, table, item_at(entries, place), *parts, place=place)
        self.array = graph.array()


def split_grid(grid: Grid, indexing: Indexing) -> tuple[Grid, Grid, Grid]:
    """The chunks of a table's axes before the indexed ones, of those, and of the axes after."""
    start, end = indexing.axis, indexing.axis + indexing.axes
    return grid[:start], grid[start:end], grid[end:]


def row_size(*grids: Grid) -> int:
    """The most elements that a chunk has along these axes."""
    return math.prod(max(lengths) for grid in grids for lengths in grid)


@split.register
def _split(
    work: Resolve,
    call: Call[Resolve],
    _: None,
    device_like: None,
    weights: None,
    index: object,
    where: None,
) -> da.Array:
    indexing = work.indexing
    terms = terms_of(call.who, indexing, index)
    entries = common_grid(one_chunk(indexing.entries), *terms)
    return Slots(call.who, indexing, terms, None, entries, one_chunk(indexing.lengths)).array

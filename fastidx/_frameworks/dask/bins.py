"""Work on each element alone: its bin, or its slot."""

import dask.array as da
import numpy as np

from ..._engine.backends import backend_of
from ..._families.labels.bins import BIN
from ..._model.calls import Bin, Call, Edges, Resolve
from ..._model.dtypes import INT64
from ..._model.specs import Array
from .graph import Graph, common_grid, places, split
from .slots import Slots, terms_of


def _bin_chunk(work: Bin, x: Array) -> Array:
    backend = backend_of(x)
    codes = backend.empty(x.shape, INT64)
    BIN.select(work, backend)(work, codes, x)
    return codes


@split.register
def _split_bins(work: Bin, call: Call[Bin], _: None, x: da.Array, *unused: None) -> da.Array:
    graph = Graph(call, x.chunks, x)
    for place in places(x.chunks):
        graph.add(_bin_chunk, work, graph.chunk(x, place), place=place)
    return graph.array()


@split.register
def _split_edges(work: Edges, call: Call[Edges], *unused: object) -> Array:
    """They need no values, so they are not lazy."""
    return np.frombuffer(work.data, call.result.dtype).copy()


@split.register
def _split_slots(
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
    entries = common_grid(tuple((n,) for n in indexing.entries), *terms)
    return Slots(
        call.who, indexing, terms, None, entries, tuple((n,) for n in indexing.lengths)
    ).array

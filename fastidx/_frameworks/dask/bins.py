"""Bins and histograms, for which each chunk needs no other."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from ..._engine.backends import backend_of
from ..._families.labels.bins import BIN
from ..._model.calls import Bin, Call, Edges
from ..._model.dtypes import INT64
from ..._model.specs import Array, DType, Shape, ShapeDtype
from .graph import Graph, aligned, common_grid, one_chunk, places, split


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


def count_chunks(
    count: Callable[..., Array], arrays: tuple[Any, ...], axes: Shape, bins: Shape, dtype: DType
) -> da.Array:
    """A histogram of each line in each chunk, which `count` makes of the arrays' chunks.

    The result has one place along `axes` for each chunk, and then the axes of the bins.
    """
    grid = common_grid(arrays[0].chunks, *arrays)
    inputs = [aligned(x, grid) for x in arrays]
    own = tuple((1,) * len(lengths) if d in axes else lengths for d, lengths in enumerate(grid))
    result = ShapeDtype((*map(sum, own), *bins), dtype)
    graph = Graph(Call("histogram", result, axes), (*own, *one_chunk(bins)), *inputs)
    for place in places(grid):
        chunks = (graph.chunk(x, place) for x in inputs)
        graph.add(_count_chunk, count, axes, *chunks, place=place + (0,) * len(bins))
    return graph.array()


def _count_chunk(count: Callable[..., Array], axes: Shape, *chunks: Array) -> Array:
    counts = count(*chunks)
    return counts[tuple(None if d in axes else slice(None) for d in range(chunks[0].ndim))]

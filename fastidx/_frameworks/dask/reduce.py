"""Reductions over axes: each chunk ends in states, which merge into a chunk of the result."""

from typing import Any

import dask.array as da
import numpy as np

from ..._engine.states import Region, renumbered
from ..._model.arguments import with_ones
from ..._model.calls import Call, OutMode, Reduce
from ..._model.dtypes import INT64
from ..._model.ops import Reduction
from ..._model.specs import Array, ShapeDtype
from .graph import (
    Graph,
    aligned,
    common_grid,
    item_at,
    one_chunk,
    places,
    regions_of,
    split,
)
from .partials import Partial, chunk_reduction, finish, merged, states_of


def _reduce_chunk(
    work: Reduce, region: Region, a: Array, weights: object, where: object
) -> Partial:
    kept = with_ones(work.shape, work.axes)
    states = states_of("reduce", work, kept, a, weights, None, where)
    return Partial(np.zeros(1, INT64), renumbered(states, work.reduction, region)[None])


def _finish(work: Reduce, reduction: Reduction, result: ShapeDtype, total: Partial) -> object:
    states = total.rows.reshape(*result.shape, total.rows.shape[-1])
    out = np.empty(*result)
    finish(work, reduction, out, states, OutMode.OVERWRITTEN)
    return out[()]


@split.register
def _split(
    work: Reduce, call: Call[Reduce], out: None, a: Any, weights: Any, _: None, where: object
) -> da.Array:
    if work.moved_axis is not None:
        a, weights = (np.moveaxis(x, work.moved_axis, -1) for x in (a, weights))
    grid = common_grid(one_chunk(work.shape), a, weights, where)
    inputs = [aligned(x, grid) for x in (a, weights, where)]
    axes, shape = sorted(work.axes), call.result.shape
    kept = tuple((1,) if d in axes else lengths for d, lengths in enumerate(grid))
    shown = [d for d in range(len(grid)) if len(shape) == len(grid) or d not in axes]
    graph = Graph(call, tuple(kept[d] for d in shown), *inputs)
    reduction, regions = chunk_reduction(work, a.dtype), regions_of(tuple(grid[d] for d in axes))
    for outer in places(kept):
        parts = []
        for inner, region in regions.items():
            along = dict(zip(axes, inner, strict=True))
            place = tuple(along.get(d, k) for d, k in enumerate(outer))
            own = work._replace(shape=item_at(grid, place), reduction=reduction, moved_axis=None)
            parts.append(
                graph.add(_reduce_chunk, own, region, *(graph.chunk(x, place) for x in inputs))
            )
        place, total = tuple(outer[d] for d in shown), merged(graph, reduction, parts)
        graph.add(_finish, work, reduction, graph.result_at(place), total, place=place)
    return graph.array()

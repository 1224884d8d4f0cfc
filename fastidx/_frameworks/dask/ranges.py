"""Ranges that may overlap: each line is brought into one chunk, and all share the ranges."""

from typing import Any

import dask.array as da

from ..._families.reduce.listing import ranges_of
from ..._families.reduce.ranges import run_ranges
from ..._model.calls import Call, RangeReduce
from ..._model.dtypes import INT64
from ..._model.operands import Ranges
from ..._model.order import OrderSpec
from ..._model.specs import Array, ShapeDtype
from .graph import (
    Graph,
    aligned,
    backend_for,
    common_grid,
    is_dask,
    item_at,
    one_chunk,
    places,
    quantile_axis,
    room_of,
    run_kernel,
    split,
    whole_along,
)


def _find_ranges(work: RangeReduce, like: Array, is_tuple: bool, *parts: Array) -> Ranges:
    return ranges_of(work, parts if is_tuple else parts[0], like)


def _reduce_ranges(work: RangeReduce, result: ShapeDtype, *operands: object) -> Array:
    return run_kernel(run_ranges, backend_for(*operands), work, result, *operands)


@split.register
def _split(
    work: RangeReduce,
    call: Call[RangeReduce],
    out: None,
    values: object,
    weights: object,
    index: Any,
    where: object,
) -> da.Array:
    axis, is_tuple = work.axis, type(index) is tuple
    grid = common_grid(one_chunk(work.shape), values, weights, where)
    grid = whole_along(grid, (axis,), room_of(values))
    first = quantile_axis(work.how) if isinstance(work.how, OrderSpec) else ()
    given = index if is_tuple else (index,)
    parts = [aligned(part, (part.shape,)) for part in given]
    inputs = [aligned(x, grid) for x in (values, weights, where)]
    count = call.result.shape[len(first) + axis]
    graph = Graph(call, (*first, *grid[:axis], (count,), *grid[axis + 1 :]), *inputs, *parts)
    found = work, graph.backend.empty((0,), INT64), is_tuple
    if not any(map(is_dask, given)):
        _find_ranges(*found, *given)  # so that a bad index raises now
    ranges = graph.add(_find_ranges, *found, *(graph.chunk(x, (0,)) for x in parts))
    for place in places(grid):
        own, target = work._replace(shape=item_at(grid, place)), (0,) * len(first) + place
        chunks = (graph.chunk(x, place) for x in inputs)
        graph.add(_reduce_ranges, own, graph.result_at(target), *chunks, ranges, place=target)
    return graph.array()

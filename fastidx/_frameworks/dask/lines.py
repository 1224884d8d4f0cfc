"""Work that needs whole lines along its axis: ranks, the top few, shifts by key, and some scans."""

from typing import Any

import dask.array as da
import numpy as np

from ..._engine.backends import Kernel
from ..._families.neighbours.rank import rank
from ..._families.neighbours.shift import shift
from ..._families.neighbours.top import top_places, top_values
from ..._model.calls import Call, Rank, Shift, TopPlaces, TopValues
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
    room_of,
    run_kernel,
    split,
    whole_along,
)


def _run(
    kernel: Kernel, work: Any, result: ShapeDtype, is_tuple: bool, a: Array, *others: Any
) -> Array:
    second, where, *parts = others
    backend, index = backend_for(a, second, where), tuple(parts) if is_tuple else parts[0]
    a = np.broadcast_to(a, work.shape)
    return run_kernel(kernel, backend, work, result, a, second, index, where)


def _line(array: Any) -> da.Array:
    """Labels or times as one chunk that has their whole length."""
    if array is None:
        return None
    return aligned(array, (array.shape,)) if is_dask(array) else da.from_array(array, -1)


def by_whole_lines(
    kernel: Kernel, call: Call[Any], a: Any, second: object, index: Any, where: object
) -> da.Array:
    """Run a kernel on chunks that are whole along the work's axis.

    In the result of `top_k`, and so in the index of TopValues, the groups and k replace that axis.
    """
    work, shape = call.work, call.result.shape
    axis, is_tuple = work.axis, type(index) is tuple
    grid = common_grid(one_chunk(work.shape), a, second, where)
    grid = whole_along(grid, (axis,), room_of(a))
    own = one_chunk(shape[axis : len(shape) - len(grid) + axis + 1])
    results = (*grid[:axis], *own, *grid[axis + 1 :])
    inputs = [aligned(x, grid) for x in (a, second, where)]
    if type(work) is TopValues:
        parts = [aligned(index, results)]
    else:
        parts = [_line(part) for part in (index if is_tuple else (index,))]
    graph = Graph(call, results, *inputs, *parts)
    for place in places(grid):
        target = (*place[:axis], *[0] * len(own), *place[axis + 1 :])
        chunks = *(graph.chunk(x, place) for x in inputs), *(graph.chunk(x, target) for x in parts)
        task = kernel, work._replace(shape=item_at(grid, place)), graph.result_at(target), is_tuple
        graph.add(_run, *task, *chunks, place=target)
    return graph.array()


@split.register(Rank)
@split.register(TopPlaces)
@split.register(TopValues)
def _split(work: object, call: Call[Any], out: None, *operands: Any) -> da.Array:
    kernels: dict[type, Kernel] = {Rank: rank, TopPlaces: top_places, TopValues: top_values}
    return by_whole_lines(kernels[type(work)], call, *operands)


@split.register
def _shift(
    work: Shift, call: Call[Shift], out: None, a: Any, _: None, by: object, where: None
) -> Any:
    """Without groups, each chunk of the result needs only the one or two that it comes from."""
    length, before = work.shape[work.axis], (slice(None),) * work.axis
    n = min(abs(work.n), length)
    if by is not None or n == length or not a.size:
        return by_whole_lines(shift, call, a, None, by, None)
    if not n:
        return a.copy()
    blank = a[(*before, slice(n))].rechunk({work.axis: -1})
    own = call._replace(
        work=work._replace(shape=blank.shape), result=ShapeDtype(blank.shape, a.dtype)
    )
    gap = by_whole_lines(shift, own, blank, None, None, None)
    kept = a[(*before, slice(length - n) if work.n > 0 else slice(n, None))]
    return da.concatenate([gap, kept] if work.n > 0 else [kept, gap], work.axis).rechunk(a.chunks)

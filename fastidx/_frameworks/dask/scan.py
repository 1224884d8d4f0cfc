"""Scans: each chunk starts from the states that the chunks before it leave.

The GPU's scan starts from none, so there each line is first brought into one chunk.
"""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ... import _cpu
from ..._engine.backends import gpu_backend
from ..._engine.overflow import as_doubles, in_doubles, require_near
from ..._engine.unfilled import require_values
from ..._families.labels.by import dense_labels, label_count
from ..._families.reduce.windows import counting
from ..._families.scan.scan import SCAN, require_labels
from ..._inputs.kinds import is_cupy
from ..._model.calls import Call, Scan
from ..._model.dtypes import FLOAT64, INT64, is_time
from ..._model.specs import Array, DType, Shape, ShapeDtype
from .graph import (
    Graph,
    aligned,
    chunk_like,
    common_grid,
    is_dask,
    item_at,
    places,
    room_of,
    split,
    whole_along,
)


def _advance(
    work: Scan,
    out: Any,
    groups: int,
    position: int,
    earlier: Any,
    shape: Shape,
    a: Array,
    labels: Any,
) -> Array:
    """The states after a chunk that is `position` places into the scan."""
    a = np.broadcast_to(a, shape)
    labels = None if labels is None else np.broadcast_to(labels, shape[work.axis])
    lines = math.prod(n for d, n in enumerate(a.shape) if d != work.axis)
    size = lines * groups * _cpu.scan_state_size(work.reduction)
    states = np.empty(size, np.uint8) if earlier is None else earlier.copy()
    own, length = work._replace(shape=a.shape, groups=groups), work.shape[work.axis]
    _cpu.scan(own, out, a, None, labels, None, states, position, length)
    return states


def _carry(work: Scan, *chunk: Any) -> Array:
    return _advance(work, None, *chunk)


def _scan(work: Scan, result: ShapeDtype, *chunk: Any) -> Array:
    out = np.empty(*result)
    if work.needs_labels:
        require_labels(chunk[-1], result.dtype)
    _advance(work, out, *chunk)
    if work.reduction.unfilled:
        require_values(_cpu.scan, work, out)
    return out


def _greatest(*counts: int) -> int:
    return max(counts)


def _scan_lines(work: Scan, result: ShapeDtype, a: Array, by: object) -> Array:
    backend = gpu_backend()
    out = backend.empty(*result)
    SCAN.select(work, backend)(work, out, np.broadcast_to(a, work.shape), None, by, None)
    return out


def _on_gpu(work: Scan, call: Call[Scan], a: Any, by: Any) -> da.Array:
    grid = whole_along(common_grid(tuple((n,) for n in work.shape), a), (work.axis,), room_of(a))
    a, by = aligned(a, grid), aligned(by, (grid[work.axis],))
    graph = Graph(call, grid, a, by)
    for place in places(grid):
        own, chunks = graph.result_at(place), (graph.chunk(a, place), graph.chunk(by, (0,)))
        graph.add(_scan_lines, work._replace(shape=own.shape), own, *chunks, place=place)
    return graph.array()


@split.register
def _split(
    work: Scan, call: Call[Scan], out: None, a: Any, _: None, by: object, where: None
) -> object:
    if is_cupy(chunk_like(a)):
        return _on_gpu(work, call, a, by)

    def scanned(work: Scan, dtype: DType, a: object) -> Any:
        return _scanned(work, call._replace(work=work, result=ShapeDtype(work.shape, dtype)), a, by)

    dtype = call.result.dtype
    result = scanned(work, dtype, a)
    if work.reduction.overflow is not None:
        values = da.asarray(a).map_blocks(as_doubles, dtype=FLOAT64) if is_time(dtype) else a
        estimates = scanned(in_doubles(work), FLOAT64, values).rechunk(result.chunks)
        result = da.map_blocks(partial(require_near, work), result, estimates, meta=result._meta)
    if work.blank is not None:
        counts = scanned(work._replace(needs_labels=False, **counting(a.dtype)), INT64, a)
        result = da.where(counts == 0, work.blank.array(), result)
    return result


def _scanned(work: Scan, call: Call[Scan], a: object, by: Any) -> Any:
    axis, groups = work.axis, 1 if by is None else work.groups
    default = [(n,) for n in work.shape]
    if is_dask(by):
        default[axis] = by.chunks[0]
    elif by is not None:
        if work.needs_labels:
            require_labels(by, call.result.dtype)
        by, groups = dense_labels(call.who, by, groups)
    grid = common_grid(tuple(default), a)
    a, lengths = aligned(a, grid), grid[axis]
    labels: da.Array = aligned(by, (lengths,))
    graph = Graph(call, grid, a, labels)
    if groups is None:
        who, chunks = f"{call.who}, in one chunk", range(len(lengths))
        counts = [graph.add(label_count, who, graph.chunk(labels, (k,)), None) for k in chunks]
        groups = graph.add(_greatest, *counts)
    for line in places((*grid[:axis], (1,), *grid[axis + 1 :])):
        states, position = None, 0
        for k in range(len(lengths))[:: -1 if work.reverse else 1]:
            place = (*line[:axis], k, *line[axis + 1 :])
            operands = graph.chunk(a, place), graph.chunk(labels, (k,))
            chunk = groups, position, states, item_at(grid, place), *operands
            graph.add(_scan, work, graph.result_at(place), *chunk, place=place)
            if lengths[k] and position + lengths[k] < work.shape[axis]:
                states = graph.add(_carry, work, *chunk)
            position += lengths[k]
    return graph.array()

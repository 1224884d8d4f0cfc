"""Scans: each chunk starts from the states that the chunks before it leave.

Where that will not do, as for the GPU's scan, each line is first brought into one chunk.
"""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, gpu_backend
from ..._engine.masks import counting
from ..._engine.overflow import as_doubles, in_doubles, require_near
from ..._engine.unfilled import require_values
from ..._families.labels.by import dense_labels, label_count, require_labels
from ..._families.scan.scan import select_scan
from ..._inputs.kinds import is_cupy
from ..._model.calls import Call, Scan
from ..._model.dtypes import FLOAT64, is_time
from ..._model.specs import Array, DType, Scalar, Shape, ShapeDtype
from .graph import (
    Graph,
    aligned,
    chunk_like,
    common_grid,
    is_dask,
    item_at,
    one_chunk,
    places,
    split,
)
from .lines import by_whole_lines


def _advance(
    work: Scan,
    out: Any,
    groups: int,
    position: int,
    earlier: Any,
    shape: Shape,
    a: Array,
    second: object,
    where: object,
    labels: Any,
) -> Array:
    """The states after a chunk that is `position` places into the scan."""
    a = np.broadcast_to(a, shape)
    labels = None if labels is None else np.broadcast_to(labels, shape[work.axis])
    lines = math.prod(n for d, n in enumerate(a.shape) if d != work.axis)
    size = lines * groups * _cpu.scan_state_size(work.reduction)
    states = np.empty(size, np.uint8) if earlier is None else earlier.copy()
    own, length = work._replace(shape=a.shape, groups=groups), work.shape[work.axis]
    _cpu.scan(own, out, a, second, labels, where, states, position, length)
    return states


def _carry(work: Scan, *chunk: Any) -> Array:
    return _advance(work, None, *chunk)


def _scan(work: Scan, result: ShapeDtype, *chunk: Any) -> Array:
    out = np.empty(*result)
    if work.needs_labels:
        require_labels("scan", chunk[-1], result.dtype)
    _advance(work, out, *chunk)
    if work.reduction.unfilled:
        require_values(_cpu.scan, work, out)
    return out


def _greatest(*counts: int) -> int:
    return max(counts)


def _with_blanks(blank: Scalar, results: Array, counts: Array) -> Array:
    return np.where(counts == 0, blank.array(), results)


def _needs_whole_lines(work: Scan, where: object) -> bool:
    """Whether the decays or the blanks of a chunk depend on others, in a way that no state has."""
    is_refused = where is not None and bool(work.reduction.unfilled)
    return bool(work.halflife) or (
        work.blank is not None and (work.limit is not None or is_refused)
    )


@split.register
def _split(
    work: Scan, call: Call[Scan], out: None, a: Any, other: object, by: object, where: object
) -> object:
    is_on_gpu = is_cupy(chunk_like(a))
    if is_on_gpu or _needs_whole_lines(work, where):
        kernel = select_scan(work, gpu_backend() if is_on_gpu else CPU)
        return by_whole_lines(kernel, call, a, other, by, where)

    def scanned(work: Scan, dtype: DType, a: object, second: object = None) -> Any:
        own = call._replace(work=work, result=ShapeDtype(work.shape, dtype))
        return _scanned(work, own, (a, second, where), by)

    dtype = call.result.dtype
    result = scanned(work, dtype, a, other)
    if work.reduction.overflow is not None:
        values = da.asarray(a).map_blocks(as_doubles, dtype=FLOAT64) if is_time(dtype) else a
        estimates = scanned(in_doubles(work), FLOAT64, values).rechunk(result.chunks)
        result = da.map_blocks(partial(require_near, work), result, estimates, meta=result._meta)
    if work.blank is not None:
        own, counted, pairs = counting(work._replace(needs_labels=False), a.dtype)
        counts = scanned(own, counted, a, other if pairs else None)
        both = result, counts.rechunk(result.chunks)
        result = da.map_blocks(partial(_with_blanks, work.blank), *both, meta=result._meta)
    return result


def _scanned(work: Scan, call: Call[Scan], arrays: tuple[object, ...], by: Any) -> Any:
    axis, groups = work.axis, 1 if by is None else work.groups
    default = list(one_chunk(work.shape))
    if is_dask(by):
        default[axis] = by.chunks[0]
    elif by is not None:
        if work.needs_labels:
            require_labels("scan", by, call.result.dtype)
        by, groups = dense_labels(call.who, by, groups, math.prod(work.shape))
    grid = common_grid(tuple(default), *arrays)
    inputs, lengths = [aligned(x, grid) for x in arrays], grid[axis]
    labels: da.Array = aligned(by, (lengths,))
    graph = Graph(call, grid, *inputs, labels)
    if groups is None:
        who, chunks = f"{call.who}, in one chunk", range(len(lengths))
        counts = [graph.add(label_count, who, graph.chunk(labels, (k,)), None) for k in chunks]
        groups = graph.add(_greatest, *counts)
    for line in places((*grid[:axis], (1,), *grid[axis + 1 :])):
        states, position = None, 0
        for k in range(len(lengths))[:: -1 if work.reverse else 1]:
            place = (*line[:axis], k, *line[axis + 1 :])
            operands = *(graph.chunk(x, place) for x in inputs), graph.chunk(labels, (k,))
            chunk = groups, position, states, item_at(grid, place), *operands
            graph.add(_scan, work, graph.result_at(place), *chunk, place=place)
            if lengths[k] and position + lengths[k] < work.shape[axis]:
                states = graph.add(_carry, work, *chunk)
            position += lengths[k]
    return graph.array()

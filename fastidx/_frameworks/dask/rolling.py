"""Rolling reductions: each chunk of the result reads just what its windows cover."""

from bisect import bisect_left, bisect_right
from itertools import pairwise, product
from typing import Any

import dask.array as da

from ..._engine.backends import CPU, gpu_backend
from ..._families.indexing.gather import gather_places
from ..._families.reduce.window_order import order_windows, order_windows_on_gpu
from ..._families.reduce.windows import roll
from ..._inputs.kinds import is_cupy
from ..._model.calls import Call, OrderWindows, Rolling
from ..._model.specs import Array, DType, Shape, ShapeDtype
from ..._model.windows import Border, WindowSpec, border_places, part_of
from .graph import (
    Graph,
    Grid,
    aligned,
    backend_for,
    chunk_like,
    common_grid,
    cut,
    edges_of,
    is_dask,
    on_gpu,
    one_chunk,
    places,
    quantile_axis,
    run_kernel,
    split,
)


def _empty(on_device: bool, shape: Shape, dtype: DType) -> Array:
    """What windows read that lie wholly in the pads."""
    return (gpu_backend() if on_device else CPU).empty(shape, dtype)


def _joined(shape: Shape, boxes: Any, *pieces: Array) -> Array:
    """The pieces put together, each in its box."""
    if len(pieces) == 1:
        return pieces[0]
    backend = backend_for(*pieces)
    whole = backend.empty(shape, pieces[0].dtype)
    for box, piece in zip(boxes, pieces, strict=True):
        backend.copy(whole[box], piece)
    return whole


def _roll(
    work: Rolling | OrderWindows, result: ShapeDtype, a: Array, other: object, where: object
) -> Array:
    backend = backend_for(a)
    in_order = order_windows if backend is CPU else order_windows_on_gpu
    kernel = roll if isinstance(work, Rolling) else in_order
    return run_kernel(kernel, backend, work, result, a, other, None, where)


def _in_full(array: Any, grid: Grid, on_device: bool) -> Any:
    """An operand, broadcast to the whole of a grid."""
    if array is None:
        return None
    own = aligned(array if is_dask(array) or not on_device else on_gpu(array), grid)
    return da.broadcast_to(own, tuple(map(sum, grid)), grid)


def _first_windows(spec: WindowSpec, edges: list[int]) -> list[int]:
    """The edges of the result's chunks, which are the input's if every place has a window."""
    inner = {-(-edge // spec.step) for edge in edges[1:-1]}
    return [0, *sorted(k for k in inner if 0 < k < spec.windows), spec.windows]


def _overlaps(edges: list[int], span: slice) -> list[tuple[object, ...]]:
    """Each chunk that a span of an axis meets, and their overlap in the chunk and in the span."""
    found = []
    for k in range(bisect_right(edges, span.start) - 1, bisect_left(edges, span.stop)):
        low, high = max(edges[k], span.start), min(edges[k + 1], span.stop)
        found.append((k, *(slice(low - start, high - start) for start in (edges[k], span.start))))
    return found


def _with_border(a: da.Array, spec: WindowSpec, border: Border) -> da.Array:
    """The array between its pads, which are chunks of their own."""
    length = a.shape[spec.axis]
    ends = (-spec.before, 0), (length, spec.places - spec.before)
    head, tail = (gather_places(a, border_places(i, j, length, border), spec.axis) for i, j in ends)
    parts = [part for part in (head, a, tail) if part.shape[spec.axis]]
    padded: da.Array = da.concatenate(parts, spec.axis)
    return padded


@split.register(Rolling)
@split.register(OrderWindows)
def _split(
    work: Rolling | OrderWindows,
    call: Call[object],
    out: None,
    a: Any,
    other: object,
    _: None,
    where: object,
) -> da.Array:
    chunks = common_grid(one_chunk(work.shape), a, other, where)
    on_device = is_cupy(chunk_like(a))
    a = a if is_dask(a) else _in_full(a, chunks, on_device)
    inputs = [a, *(_in_full(x, chunks, on_device) for x in (other, where))]
    specs, edges = {spec.axis: spec for spec in work.windows}, list(map(edges_of, a.chunks))
    firsts = [_first_windows(specs[d], own) if d in specs else own for d, own in enumerate(edges)]
    if work.border and all(call.result.shape):
        for spec in work.windows:
            inputs = [x if x is None else _with_border(x, spec, work.border) for x in inputs]
        a = inputs[0]
        inputs = [x if x is None else x.rechunk(a.chunks) for x in inputs]
        specs = {d: spec._replace(before=0) for d, spec in specs.items()}
        edges = list(map(edges_of, a.chunks))
    grid = tuple(tuple(y - x for x, y in pairwise(own)) for own in firsts)
    first = quantile_axis(work.order_spec) if isinstance(work, OrderWindows) else ()
    graph = Graph(call, first + grid, *inputs)
    for place in places(grid):
        spans, windows = [slice(*own[k : k + 2]) for own, k in zip(firsts, place, strict=True)], []
        for d, spec in specs.items():
            spans[d], part = part_of(spec, spans[d].start, spans[d].stop, a.shape[d])
            windows.append(part)
        met = [tuple(zip(*each, strict=True)) for each in product(*map(_overlaps, edges, spans))]
        shape = tuple(x.stop - x.start for x in spans)
        own = work._replace(shape=shape, windows=tuple(windows), border=Border.NONE)
        boxes, target = [box for *_, box in met], (0,) * len(first) + place
        parts = []
        for x in inputs:
            if x is None or not met:
                parts.append(x if x is None else graph.add(_empty, on_device, shape, x.dtype))
                continue
            pieces = [graph.add(cut, graph.chunk(x, chunk), box) for chunk, box, _ in met]
            parts.append(graph.add(_joined, shape, boxes, *pieces))
        graph.add(_roll, own, graph.result_at(target), *parts, place=target)
    return graph.array()

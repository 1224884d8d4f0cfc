"""Rolling reductions: a window belongs to the chunk it starts in, and reads on into the next."""

from bisect import bisect_left, bisect_right
from itertools import pairwise, product
from typing import Any, TypeAlias

import dask.array as da

from ..._core.backends import backend_of
from ..._model.calls import Rolling
from ..._model.specs import Array, DType
from ..._model.windows import WindowSpec, counted_shape, part_of
from ..._primitives.rolling import roll
from .graph import Context, Graph, edges_of, places, split

_Box: TypeAlias = tuple[slice, ...]


def _cut(chunk: Array, box: _Box) -> Array:
    """A copy if it is a small part, which can then be sent or kept without the rest."""
    piece = chunk[box]
    return piece.copy() if 2 * piece.size < chunk.size else piece


def _roll(work: Rolling, like: Array, source: DType, boxes: list[_Box], *pieces: Array) -> Array:
    """For the array of `work.shape` that the pieces make up."""
    backend = backend_of(like)
    a = pieces[0] if len(pieces) == 1 else backend.empty(work.shape, source)
    for box, piece in zip(boxes, pieces, strict=True) if len(pieces) > 1 else ():
        a[box] = piece
    out = backend.empty(counted_shape(work.shape, work.windows), like.dtype)
    roll(work, out, a)
    return out


def _first_windows(spec: WindowSpec, edges: list[int]) -> list[int]:
    """The edges of the result's chunks, for those of the input's."""
    inner = {-(-(edge + spec.before) // spec.step) for edge in edges[1:-1]}
    return [0, *sorted(k for k in inner if 0 < k < spec.windows), spec.windows]


def _overlaps(edges: list[int], span: slice) -> list[tuple[int, slice, slice]]:
    """The chunks that a span of an axis meets, each with the common part: in it, and in the span."""
    found = []
    for k in range(bisect_right(edges, span.start) - 1, bisect_left(edges, span.stop)):
        low, high = max(edges[k], span.start), min(edges[k + 1], span.stop)
        found.append((k, *(slice(low - start, high - start) for start in (edges[k], span.start))))
    return found


@split.register
def _split(work: Rolling, context: Context, out: None, a: da.Array, *unused: Any) -> da.Array:
    specs, edges = {spec.axis: spec for spec in work.windows}, list(map(edges_of, a.chunks))
    firsts = [_first_windows(specs[d], own) if d in specs else own for d, own in enumerate(edges)]
    graph = Graph(context, tuple(tuple(y - x for x, y in pairwise(own)) for own in firsts), a)
    for place in places(graph.grid):
        spans, windows = [slice(*own[k : k + 2]) for own, k in zip(firsts, place, strict=True)], []
        for d, spec in specs.items():
            spans[d], part = part_of(spec, spans[d].start, spans[d].stop, a.shape[d])
            windows.append(part)
        met = [tuple(zip(*each, strict=True)) for each in product(*map(_overlaps, edges, spans))]
        pieces = [graph.add(_cut, graph.chunk(a, chunk), box) for chunk, box, _ in met]
        own = work._replace(shape=tuple(x.stop - x.start for x in spans), windows=tuple(windows))
        graph.add(_roll, own, graph.meta, a.dtype, [box for *_, box in met], *pieces, place=place)
    return graph.array()

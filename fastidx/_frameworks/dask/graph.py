"""What every graph is made of: grids of chunks, operands cut to fit a grid, and named tasks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import singledispatch
from itertools import accumulate, product
from typing import Any, NoReturn, TypeAlias, cast

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.utils import parse_bytes

from ..._engine.backends import CPU, Backend, Kernel, backend_of, gpu_backend
from ..._engine.guards import guarded
from ..._engine.memory import converted, dense_copy, to_backend
from ..._engine.narrowing import lost_in
from ..._engine.states import Region
from ..._inputs.conversion import as_array
from ..._inputs.kinds import is_cupy
from ..._model.calls import Call
from ..._model.dtypes import may_not_hold
from ..._model.layout import unbroadcast
from ..._model.order import OrderSpec
from ..._model.specs import Array, DType, Shape, ShapeDtype

Grid: TypeAlias = tuple[Shape, ...]  # for each axis, the lengths of its chunks
Place: TypeAlias = tuple[int, ...]  # of a chunk in a grid
_FAN_IN = 8  # partial results that one task merges


def no_dask_form(who: str) -> NoReturn:
    raise TypeError(
        f"{who}: it has no Dask form. The reductions, vecdot, gather, scatter, at, "
        "group_reduce, bins, rolling, scan, rank, top_k and shift have; for the others, use "
        "map_blocks or compute the array"
    )


@singledispatch
def split(work: object, call: Call[object], *operands: object) -> da.Array:
    """The lazy result of a call's work on its five operands, which may be in memory or lazy."""
    no_dask_form(call.who)


def is_dask(value: object) -> bool:
    return isinstance(value, da.Array)


def chunk_like(array: Any) -> Any:
    """An array of the same kind as the chunks."""
    return array._meta if is_dask(array) else array


def backend_for(*arrays: Any) -> Backend:
    """The GPU's if any of the arrays is there. The others are then scalars or an index."""
    return next((backend_of(x) for x in arrays if is_cupy(x)), CPU)


def on_gpu(array: Any) -> Array:
    """A copy on the current device, unless the array is there."""
    return array if is_cupy(array) else to_backend(np.asarray(array), gpu_backend())


def places(grid: Grid) -> Iterator[Place]:
    return product(*(range(len(lengths)) for lengths in grid))


def item_at(lines: Sequence[Sequence[int]], place: Place) -> Shape:
    """From each line, the item that `place` names. For a grid, that is the shape of a chunk."""
    return tuple(line[k] for line, k in zip(lines, place, strict=True))


def edges_of(lengths: Shape) -> list[int]:
    return list(accumulate(lengths, initial=0))


def regions_of(grid: Grid) -> dict[Place, Region]:
    starts, whole = list(map(edges_of, grid)), tuple(map(sum, grid))
    return {p: Region(item_at(starts, p), item_at(grid, p), whole) for p in places(grid)}


def one_chunk(shape: Shape) -> Grid:
    return tuple((n,) for n in shape)


def _chunk_bytes() -> int:
    return int(parse_bytes(dask.config.get("array.chunk-size")))


def auto_grid(shape: Shape, item_bytes: int) -> Grid:
    """Chunks of the size that Dask is configured to prefer."""
    item_bytes = min(max(item_bytes, 1), 2**30)
    if math.prod(shape) * item_bytes <= _chunk_bytes():
        return one_chunk(shape)
    return tuple(da.core.normalize_chunks("auto", shape, dtype=f"V{item_bytes}"))


def common_grid(default: Grid, *arrays: Any) -> Grid:
    """Each axis has the chunks of the first lazy array that is not broadcast along it, if any."""
    grid = list(default)
    for array in filter(is_dask, reversed(arrays)):
        for d in range(-min(array.ndim, len(grid)), 0):
            grid[d] = array.chunks[d] if array.shape[d] == sum(grid[d]) else grid[d]
    return tuple(grid)


def room_of(array: Any) -> int:
    """How many of the array's elements a task may hold: a chunk of Dask's size, or of its own."""
    own = math.prod(array.chunksize) if is_dask(array) else 0
    return max(_chunk_bytes() // array.dtype.itemsize, own, 1)


def is_cut(grid: Grid, axes: Iterable[int]) -> bool:
    """Whether the array has elements, and they lie in several chunks along any of these axes."""
    return any(np.count_nonzero(grid[d]) > 1 for d in axes) and all(map(sum, grid))


def whole_along(grid: Grid, axes: Sequence[int], room: int) -> Grid:
    """One chunk along these axes. If that joins any, the others shrink until a chunk fits."""
    whole = tuple((sum(own),) if d in axes else own for d, own in enumerate(grid))
    if not is_cut(grid, axes) or math.prod(map(max, whole)) <= room:
        return whole
    wanted = tuple(-1 if d in axes else "auto" for d in range(len(grid)))
    return tuple(
        da.core.normalize_chunks(wanted, tuple(map(sum, grid)), room, np.dtype("u1"), grid)
    )


def quantile_axis(order_spec: OrderSpec) -> Grid:
    """The chunks of the first axis that several quantiles add to a result."""
    return ((len(order_spec.q),),) if order_spec.stacks else ()


def cut(chunk: Array, box: Any) -> Array:
    """`chunk[box]`, copied if it is small, so that it can be sent or kept without the rest."""
    piece: Array = chunk[box]
    if 2 * piece.size >= chunk.size:
        return piece
    return dense_copy(piece) if is_cupy(piece) else piece.copy()


def aligned(array: Any, grid: Grid) -> da.Array:
    """An array that broadcasts to a grid, as a Dask array whose chunks broadcast to its chunks."""
    if array is None:
        return None
    if array.ndim > len(grid):
        array = array[(0,) * (array.ndim - len(grid)) + (...,)]
    if array.size and not is_dask(array):
        array = unbroadcast(array)
    pairs = zip(array.shape, grid[len(grid) - array.ndim :], strict=True)
    own = tuple(lengths if n == sum(lengths) else (1,) for n, lengths in pairs)
    if not array.size:  # which Dask does not rechunk
        empty = backend_for(chunk_like(array)).empty(array.shape, array.dtype)
        return da.from_array(empty, own)
    # Unlike `tokenize`, `from_array` tells an array from its transpose: it names a C-order copy.
    return array.rechunk(own) if is_dask(array) else da.from_array(array, own)


def run_kernel(
    kernel: Kernel, backend: Backend, work: object, result: ShapeDtype, *operands: object
) -> Array:
    """A new chunk of the result, with the checks of its values that the executor would make."""
    out = backend.empty(*result)
    guarded(kernel, work, backend)(work, out, *operands)
    return out


def _as_declared(who: str, shape: Shape, dtype: DType, chunk: object) -> Array:
    """A chunk, checked against the shape and type that its Dask array declares.

    The kernels trust those, and Dask does not enforce them.
    """
    array = as_array(who, "a chunk", chunk)
    if is_cupy(array) and cast(Any, array).device.id != gpu_backend().xp.cuda.Device().id:
        raise TypeError(f"{who}: a chunk is on another GPU than the current one of its worker")
    is_alike = array.shape == shape and np.can_cast(array.dtype, dtype, "same_kind")
    if not is_alike or (may_not_hold(dtype, array.dtype) and lost_in(dtype, array).any()):
        raise ValueError(
            f"{who}: a chunk has shape {array.shape} and type {array.dtype}, but its Dask array "
            f"declares {shape} and {dtype}; correct the chunks= or dtype= that it was made with"
        )
    return array if array.dtype == dtype else converted(array, dtype)


class Graph:
    """The tasks that make one array, with chunks `grid`, from aligned `inputs`.

    Dask takes tasks of the same name to be the same. So the call, the grid, the inputs and
    `layout`, which holds any other choice of chunks, must decide all that the tasks do.
    """

    def __init__(self, call: Call[Any], grid: Grid, *inputs: Any, layout: object = None) -> None:
        self.call, self.grid, self.inputs = call, grid, [x for x in inputs if x is not None]
        named = [x if x is None else (x.name, x.chunks) for x in inputs]
        self.name = f"fastidx_{call.who}-{tokenize(repr(call), grid, named, layout)}"
        # The steps' token must differ from the name's, or Dask gives a fused task a step's key.
        self.token = tokenize(self.name)
        self.tasks: dict[Any, Task] = {}
        self.backend = backend_for(*map(chunk_like, self.inputs))  # of the result's chunks

    def chunk(self, array: da.Array, place: Place) -> Task:
        """An argument for a task: the chunk of an input that broadcasts to this place."""
        if array is None:
            return None
        pairs = zip(place[len(place) - array.ndim :], array.numblocks, strict=True)
        own = tuple(k if count > 1 else 0 for k, count in pairs)
        declared = (item_at(array.chunks, own), array.dtype)
        return Task(None, _as_declared, self.call.who, *declared, TaskRef((array.name, *own)))

    def add(
        self, function: Callable[..., Any], *args: object, place: Place | None = None
    ) -> TaskRef:
        """With `place`, the task makes that chunk of the result."""
        step = f"{function.__name__.strip('_')}-{self.token}"
        key = (step, len(self.tasks)) if place is None else (self.name, *place)
        if place is not None and self.backend is not CPU:
            function, args = on_gpu, (Task(None, function, *args),)
        self.tasks[key] = Task(key, function, *args)
        return TaskRef(key)

    def result_at(self, place: Place) -> ShapeDtype:
        return ShapeDtype(item_at(self.grid, place), self.call.result.dtype)

    def array(self) -> da.Array:
        graph = HighLevelGraph.from_collections(self.name, self.tasks, dependencies=self.inputs)
        meta = np.zeros((0,) * len(self.grid), self.call.result.dtype)
        meta = meta if self.backend is CPU else on_gpu(meta)
        return da.Array(graph, self.name, self.grid, meta=meta)


def tree(graph: Graph, parts: list[Any], merge: Callable[..., Any], *first: object) -> Any:
    """Add the tasks `merge(*first, *some_parts)` that merge all the parts, and return the last.

    The tree depends only on the number of parts, so the scheduler cannot change the result's bits.
    """
    while len(parts) > 1:
        groups = (parts[k : k + _FAN_IN] for k in range(0, len(parts), _FAN_IN))
        parts = [graph.add(merge, *first, *group) for group in groups]
    return parts[0]

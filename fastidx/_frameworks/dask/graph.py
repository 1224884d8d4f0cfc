"""What every graph is made of: grids of chunks, operands cut to fit a grid, and named tasks."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import singledispatch
from importlib import import_module
from itertools import accumulate, product
from typing import Any, NamedTuple, NoReturn, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from ..._core.conversion import as_array
from ..._core.memory import converted, dense_copy
from ..._model.calls import Call
from ..._model.specs import Array, DType, Shape

Grid: TypeAlias = tuple[Shape, ...]  # for each axis, the lengths of its chunks
Place: TypeAlias = tuple[int, ...]  # of a chunk in a grid


class Context(NamedTuple):
    call: Call[Any]
    on_gpu: bool  # the chunks are CuPy arrays


def no_dask_form(who: str) -> NoReturn:
    raise TypeError(
        f"{who}: it has no Dask form. The reductions, vecdot, gather, scatter, at, "
        "group_reduce and rolling have; for the others, use map_blocks or compute the array"
    )


@singledispatch
def split(work: Any, context: Context, *operands: Any) -> da.Array:
    """The lazy result of a call's work on its five operands, which may be in memory or lazy."""
    no_dask_form(context.call.who)


def is_dask(value: Any) -> bool:
    return isinstance(value, da.Array)


def places(grid: Grid) -> Iterator[Place]:
    return product(*(range(len(lengths)) for lengths in grid))


def item_at(lines: Sequence[Sequence[int]], place: Place) -> Shape:
    """Of a grid, this is the shape of a chunk."""
    return tuple(line[k] for line, k in zip(lines, place, strict=True))


def edges_of(lengths: Shape) -> list[int]:
    return list(accumulate(lengths, initial=0))


def auto_grid(shape: Shape, item_bytes: int) -> Grid:
    """Chunks of the size that Dask is configured to prefer."""
    wanted = "auto" if math.prod(shape) else -1
    return tuple(da.core.normalize_chunks(wanted, shape, dtype=f"V{np.clip(item_bytes, 1, 2**30)}"))


def common_grid(default: Grid, *arrays: Any) -> Grid:
    """Each axis has the chunks of the first lazy array that is not broadcast along it, if any."""
    grid = list(default)
    for array in filter(is_dask, reversed(arrays)):
        for d in range(-min(array.ndim, len(grid)), 0):
            grid[d] = array.chunks[d] if array.shape[d] == sum(grid[d]) else grid[d]
    return tuple(grid)


def as_lazy(array: Any) -> da.Array:
    return array if is_dask(array) else aligned(array, auto_grid(array.shape, array.itemsize))


def aligned(array: Any, grid: Grid) -> da.Array:
    """An array that broadcasts to a grid, as a Dask array whose chunks broadcast to its chunks."""
    if array is None:
        return None
    if array.ndim > len(grid):
        array = array[(0,) * (array.ndim - len(grid)) + (...,)]
    pairs = zip(array.shape, grid[len(grid) - array.ndim :], strict=True)
    own = tuple(lengths if n == sum(lengths) else (1,) for n, lengths in pairs)
    if not array.size:  # which Dask does not rechunk
        return da.empty(array.shape, dtype=array.dtype, chunks=own)
    if is_dask(array):
        return array.rechunk(own)
    # Dask names an array after its bytes as they lie in memory, which its transpose shares.
    return da.from_array(dense_copy(array), own, asarray=False)


def _array_module(on_gpu: bool) -> Any:
    return import_module("cupy") if on_gpu else np


def _as_declared(who: str, on_gpu: bool, shape: Shape, dtype: DType, chunk: Any) -> Array:
    """The kernels trust the checked call, but nothing makes a Dask array's chunks match it."""
    array: Array = _array_module(on_gpu).asarray(as_array(who, "a chunk", chunk))
    if array.shape != shape or not np.can_cast(array.dtype, dtype, "same_kind"):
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

    def __init__(self, context: Context, grid: Grid, *inputs: Any, layout: Any = None) -> None:
        self.context, self.grid = context, grid
        self.inputs = [x for x in inputs if x is not None]
        named = [x if x is None else (x.name, x.chunks) for x in inputs]
        self.name = f"fastidx_{context.call.who}-{tokenize(repr(context), grid, named, layout)}"
        self.token = tokenize(self.name)  # another, or Dask names a fused task like one of these
        self.meta = _array_module(context.on_gpu).empty((0,) * len(grid), context.call.result.dtype)
        self.tasks: dict[Any, Task] = {}

    def chunk(self, array: da.Array, place: Place) -> Task:
        """An argument for a task: the chunk of an input that broadcasts to this place."""
        if array is None:
            return None
        pairs = zip(place[len(place) - array.ndim :], array.numblocks, strict=True)
        own = tuple(k if count > 1 else 0 for k, count in pairs)
        fixed = (self.context.call.who, self.context.on_gpu, item_at(array.chunks, own))
        return Task(None, _as_declared, *fixed, array.dtype, TaskRef((array.name, *own)))

    def add(self, function: Callable[..., Any], *args: Any, place: Place | None = None) -> TaskRef:
        """With `place`, the task makes that chunk of the result."""
        step = f"{function.__name__.strip('_')}-{self.token}"
        key = (step, len(self.tasks)) if place is None else (self.name, *place)
        self.tasks[key] = Task(key, function, *args)
        return TaskRef(key)

    def array(self) -> da.Array:
        graph = HighLevelGraph.from_collections(self.name, self.tasks, dependencies=self.inputs)
        return da.Array(graph, self.name, self.grid, meta=self.meta)

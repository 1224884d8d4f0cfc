"""Dask: graphs of tasks on chunks. The chunking alone fixes the order of every sum."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from .._api.at import split
from .._api.plan import Plan
from .._api.rolling import rolling_slides
from .._api.view import IndexedView
from .._core.arrays import as_axis, as_values, broadcastable, common_shape
from .._core.dtypes import fill_value, promote
from .._core.indices import BOUNDS
from .._core.labels import as_size
from .._core.ops import check_choice, empty_result, keeps_old
from .._core.routing import ENTRIES, Given
from .._core.work import DType, Shape
from . import calls, chunks, partials, results
from .partials import Job, Partial, Region

Chunks: TypeAlias = tuple[Shape, ...]
_FAN_IN = 8  # partial results that one task merges


def is_lazy(array: Any) -> bool:
    return True


class _Graph:
    """The tasks of one result."""

    def __init__(self, who: str, *arguments: Any) -> None:
        self.name = f"fastidx_{who}-{tokenize(who, *arguments)}"
        self.token = tokenize(self.name)  # another, or Dask names a fused task like one of these
        self.tasks: dict[Any, Task] = {}
        self.inputs: list[Any] = []

    def add(self, function: Callable[..., Any], *args: Any, place: Shape | None = None) -> TaskRef:
        """With `place`, the task makes that chunk of the result."""
        step = f"{function.__name__}-{self.token}"
        key = (step, len(self.tasks)) if place is None else (self.name, *place)
        self.tasks[key] = Task(key, function, *args)
        return TaskRef(key)

    def chunks_of(self, x: Any, wanted: Chunks) -> Callable[[Shape], Any]:
        """How to get the part of `x` that broadcasts to each chunk of an array."""
        if not isinstance(x, da.Array) and not np.ndim(x):
            return lambda place: x
        array = da.asarray(x, chunks=-1) if isinstance(x, np.ndarray) else x
        own = wanted[len(wanted) - array.ndim :]
        follows = [n == sum(c) for n, c in zip(array.shape, own, strict=True)]
        grid = tuple(c if f else (1,) for c, f in zip(own, follows, strict=True))

        def at(place: Shape) -> Shape:
            return tuple(
                k * f for k, f in zip(place[len(place) - len(grid) :], follows, strict=True)
            )

        if not array.size:  # which Dask does not rechunk
            return lambda place: np.empty(_shape_at(grid, at(place)), array.dtype)
        array = array.rechunk(grid)
        self.inputs.append(array)
        return lambda place: TaskRef((array.name, *at(place)))

    def merged(self, job: Job, parts: list[TaskRef]) -> TaskRef:
        while len(parts) > 1:
            groups = (parts[k : k + _FAN_IN] for k in range(0, len(parts), _FAN_IN))
            parts = [self.add(partials.merge, job, *group) for group in groups]
        return parts[0]

    def array(self, result: Chunks, dtype: DType) -> Any:
        graph = HighLevelGraph.from_collections(self.name, self.tasks, dependencies=self.inputs)
        return da.Array(graph, self.name, result, meta=np.empty((0,) * len(result), dtype))


def _places(grid: Sequence[Shape]) -> Iterator[Shape]:
    return product(*(range(len(lengths)) for lengths in grid))


def _shape_at(grid: Sequence[Shape], place: Shape) -> Shape:
    return tuple(lengths[k] for lengths, k in zip(grid, place, strict=True))


def _edges(lengths: Shape) -> list[int]:
    return list(accumulate(lengths, initial=0))


def _regions(grid: Sequence[Shape]) -> dict[Shape, Region]:
    starts, whole = [tuple(_edges(lengths)) for lengths in grid], tuple(map(sum, grid))
    return {p: Region(_shape_at(starts, p), _shape_at(grid, p), whole) for p in _places(grid)}


def _check(key: str, given: Given, **examples: Any) -> Any:
    """Raise what the call would for its types and keywords, by making it on tiny arrays."""
    entry = ENTRIES[key]
    tiny = {
        name: np.zeros((1,) * x.ndim, x.dtype)
        for name in entry.data
        if isinstance(x := given[name], da.Array | np.ndarray)
        and (x.ndim or isinstance(x, da.Array))
    }
    return entry.function(**given | tiny | examples)


def _reduce(who: str, given: Given) -> Any:
    a = da.asarray(given["a"])
    example = np.zeros([min(n, 1) for n in a.shape], a.dtype)
    others = {
        name: broadcastable(who, name, given[name], a.shape)
        for name in ("where", "weights")
        if np.ndim(given[name])
    }
    tiny = {name: np.ones((), x.dtype) for name, x in others.items()}
    tiny |= {
        name: np.ones((), given[name].dtype)
        for name in ("where", "weights")
        if hasattr(given[name], "dtype")
    }
    dtype = _check("reduce", given, a=example, **tiny).dtype
    job, axes = (
        Job(who, dtype, given["ddof"]),
        sorted(results.reduced_axes(who, given["axis"], a.ndim)),
    )
    graph = _Graph(who, given)
    operands = [
        graph.chunks_of(x, a.chunks)
        for x in (a, *((given | others)[n] for n in ("weights", "where")))
    ]
    kept = tuple((1,) if d in axes else c for d, c in enumerate(a.chunks))
    shown = [d for d in range(a.ndim) if given["keepdims"] or d not in axes]
    regions = _regions([a.chunks[d] for d in axes])
    for place in _places(kept):
        parts = []
        for inner, region in regions.items():
            moved = dict(zip(axes, inner, strict=True))
            own = tuple(moved.get(d, k) for d, k in enumerate(place))
            parts.append(
                graph.add(partials.over_axes, job, tuple(axes), region, *(x(own) for x in operands))
            )
        shape = tuple(kept[d][place[d]] for d in shown)
        total = graph.merged(job, parts)
        graph.add(
            chunks.reduced,
            job,
            shape,
            given["initial"],
            total,
            place=tuple(place[d] for d in shown),
        )
    return graph.array(tuple(kept[d] for d in shown), dtype)


def _vecdot(who: str, given: Given) -> Any:
    a, b = (
        da.moveaxis(x, as_axis(who, given["axis"], x.ndim), -1)
        for x in map(da.asarray, (given["a"], given["b"]))
    )
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(
            f"{who}: a has length {a.shape[-1]} along the axis, but b has {b.shape[-1]}"
        )
    a, b = da.broadcast_arrays(a.conj() if a.dtype.kind == "c" else a, b)
    dtype = promote(a.dtype, b.dtype) if given["dtype"] is None else given["dtype"]
    keywords = {"keepdims": False, "where": True, "initial": None, "ddof": 0, "out": None}
    return _reduce(
        "sum", keywords | {"op": "sum", "a": a, "axis": -1, "dtype": dtype, "weights": b}
    )


class _Index:
    """Index arrays, or a plan, for axes of the lengths that `shape` starts with."""

    def __init__(self, who: str, name: str, index: Any, shape: Shape, bounds: str) -> None:
        """With the name "size" they are labels."""
        check_choice(who, "bounds", bounds, BOUNDS)
        self.who, self.name = who, name
        self.bounds = "labels" if name == "size" and bounds == "raise" else bounds
        if isinstance(index, Plan):
            self.terms, self.axes, self.bounds = [index._labels], len(index._sizes), "drop"
            index._check(who, shape[: self.axes], bounds)
        else:
            self.terms = []
            for part in index if isinstance(index, tuple) else (index,):
                self._add(part, shape[len(self.terms) :])
            self.axes = len(self.terms)
        if not 0 < self.axes <= len(shape):
            raise IndexError(f"{who}: the index takes {self.axes} axes, but there are {len(shape)}")
        self.lengths = shape[: self.axes]
        self.shape = common_shape(
            who, "the index arrays", *(x.shape for x in self.terms), error=IndexError
        )

    def _add(self, part: Any, shape: Shape) -> None:
        if part.dtype.kind in ("iub" if self.name == "size" else "iu"):
            self.terms.append(part)
        elif part.dtype.kind != "b":
            raise IndexError(f"{self.who}: the index has type {part.dtype}, but must hold integers")
        elif isinstance(part, da.Array):
            raise TypeError(f"{self.who}: a mask must be in memory, since it decides the shapes")
        elif not part.ndim:
            raise TypeError(f"{self.who}: on Dask arrays, a mask must have at least one axis")
        elif part.shape != shape[: part.ndim]:
            raise IndexError(
                f"{self.who}: the mask has shape {part.shape}, but covers {shape[: part.ndim]}"
            )
        else:
            self.terms += np.nonzero(part)

    def natural_chunks(self, row_bytes: int) -> Chunks:
        """Those of a lazy index, or else such that a chunk of rows has Dask's usual size."""
        for term in self.terms:
            if isinstance(term, da.Array) and term.shape == self.shape:
                return tuple(term.chunks)
        return tuple(
            da.core.normalize_chunks(
                "auto", self.shape, dtype=f"V{min(max(row_bytes, 8), 1 << 30)}"
            )
        )

    def slots(self, graph: _Graph, grid: Chunks) -> dict[Shape, TaskRef]:
        terms = [graph.chunks_of(term, grid) for term in self.terms]
        fixed = (self.who, self.name, self.lengths, self.bounds)
        return {
            place: graph.add(
                chunks.flat_slots, *fixed, _shape_at(grid, place), *(x(place) for x in terms)
            )
            for place in _places(grid)
        }


def _table(a: Any, axis: int, axes: int) -> tuple[Any, list[int], Chunks]:
    """`a` in chunks that are ranges of flat slots, their edges, and its other axes' chunks."""
    whole = dict.fromkeys(range(axis + 1, axis + axes), -1)
    a = a.rechunk(whole) if a.size else da.empty(a.shape, dtype=a.dtype, chunks=-1)
    unit = math.prod(a.shape[axis + 1 : axis + axes])
    return (
        a,
        [edge * unit for edge in _edges(a.chunks[axis])],
        a.chunks[:axis] + a.chunks[axis + axes :],
    )


def _reshaped(a: Any, shape: Shape) -> Any:
    """Dask cannot reshape an empty array."""
    return a.reshape(shape) if a.size else da.empty(shape, dtype=a.dtype, chunks=-1)


def _row_bytes(others: Chunks, dtype: DType) -> int:
    return math.prod(map(max, others)) * dtype.itemsize


def _gather(who: str, given: Given) -> Any:
    a, axis = da.asarray(given["a"]), given["axis"]
    a, axis = (_reshaped(a, (a.size,)), 0) if axis is None else (a, as_axis(who, axis, a.ndim))
    index = _Index(who, "a", given["index"], a.shape[axis:], given["bounds"])
    fill = (
        np.zeros((), a.dtype) if given["fill"] is None else fill_value(who, given["fill"], a.dtype)
    )
    a, edges, others = _table(a, axis, index.axes)
    grid, graph = index.natural_chunks(_row_bytes(others, a.dtype)), _Graph(who, given)
    source, result = graph.chunks_of(a, a.chunks), others[:axis] + grid + others[axis:]
    known = None
    if not any(isinstance(term, da.Array) for term in index.terms):
        known = chunks.flat_slots(who, "a", index.lengths, index.bounds, index.shape, *index.terms)
    regions = _regions(grid)
    for entries, slots in index.slots(graph, grid).items():
        used: Any = range(len(edges) - 1)
        if known is not None:  # then chunks that it does not name are not computed
            start, lengths, _ = regions[entries]
            own = known[tuple(slice(k, k + n) for k, n in zip(start, lengths, strict=True))]
            used = np.unique(np.searchsorted(edges, own[own >= 0], "right") - 1).tolist()
        for rest in _places(others):
            before, after, zeros = rest[:axis], rest[axis:], (0,) * (index.axes - 1)
            pieces = [
                graph.add(
                    chunks.pick,
                    axis,
                    index.axes,
                    edges[k],
                    source((*before, k, *zeros, *after)),
                    slots,
                )
                for k in used
            ]
            place = before + entries + after
            graph.add(
                chunks.assemble,
                axis,
                len(grid),
                _shape_at(result, place),
                fill,
                *pieces,
                place=place,
            )
    return graph.array(result, a.dtype)


def _update(
    graph: _Graph, job: Job, out: Any, axis: int, index: _Index, given: Given, keeps: bool
) -> Any:
    """`out` with the results of the values, for a scatter or for groups."""
    out, edges, others = _table(out, axis, index.axes)
    shape = out.shape[:axis] + index.shape + out.shape[axis + index.axes :]
    values, weights = (
        broadcastable(index.who, name, x, shape) if np.ndim(x := given[name]) else x
        for name in ("values", "weights")
    )
    grid = index.natural_chunks(_row_bytes(others, out.dtype))
    if isinstance(values, da.Array) and values.shape == shape:
        grid = values.chunks[axis : axis + len(grid)]
    work, regions = others[:axis] + grid + others[axis:], _regions(grid)
    operands = [graph.chunks_of(x, work) for x in (values, weights)]
    old, slots = graph.chunks_of(out, out.chunks), index.slots(graph, grid)
    for rest in _places(others):
        before, after, parts = rest[:axis], rest[axis:], []
        for entries, region in regions.items():
            place = before + entries + after
            fixed = (job, axis, edges[-1], region, _shape_at(work, place), slots[entries])
            parts.append(graph.add(partials.by_slot, *fixed, *(x(place) for x in operands)))
        for k, span in enumerate(pairwise(edges)):
            own = (
                parts if len(edges) == 2 else [graph.add(Partial.between, x, *span) for x in parts]
            )
            place = (*before, k, *(0,) * (index.axes - 1), *after)
            total = graph.merged(job, own)
            graph.add(chunks.updated, job, axis, index.axes, keeps, old(place), total, place=place)
    return graph.array(out.chunks, out.dtype)


def _scatter(who: str, given: Given) -> Any:
    whole, op = given["out"], given["op"]
    out, axis = (
        (_reshaped(whole, (whole.size,)), 0)
        if given["axis"] is None
        else (whole, as_axis(who, given["axis"], whole.ndim))
    )
    index = _Index(who, "out", given["index"], out.shape[axis:], given["bounds"])
    _check("scatter", given, out=np.zeros(1, out.dtype), index=0, axis=0, bounds="raise")
    values = given["values"]
    if not hasattr(values, "dtype"):
        given = given | {"values": as_values(who, "values", values, out.dtype, None)}
    keeps = op != "set" and keeps_old(given["include_self"])
    result = _update(_Graph(who, given), Job(op, out.dtype), out, axis, index, given, keeps)
    return result if result.shape == whole.shape else _reshaped(result, whole.shape)


def _group_reduce(who: str, given: Given) -> Any:
    labels, values, size = given["index"], given["values"], given["size"]
    terms = labels if isinstance(labels, tuple) else (labels,)
    if size is None and any(isinstance(term, da.Array) for term in terms):
        raise ValueError(f"{who}: the labels are lazy, so size must be given")
    if size is None and given["bounds"] in ("wrap", "clip"):
        raise ValueError(f'{who}: bounds="{given["bounds"]}" needs a size')
    sizes = results.group_sizes(who, labels, None) if size is None else as_size(who, size)
    index = _Index(who, "size", labels, sizes, given["bounds"])
    shape = np.shape(values) or index.shape
    axis = as_axis(who, given["axis"], max(len(shape), 1))
    end = axis + len(index.shape)
    if shape[axis:end] != index.shape or index.axes != len(sizes):
        raise ValueError(
            f"{who}: {index.axes} label arrays of shape {index.shape} do not go with values of "
            f"shape {shape}, axis {axis} and size {sizes}"
        )
    example = {"values": np.zeros((1,) * len(shape), results.outline(values).dtype)}
    dtype = _check("group_reduce", given, index=0, size=1, axis=0, bounds="raise", **example).dtype
    grid = values.chunks if isinstance(values, da.Array) and values.ndim else [(n,) for n in shape]
    fill = empty_result(who, given["op"], dtype, given["fill"])
    whole = (*grid[:axis], *((n,) for n in sizes), *grid[end:])
    blank = da.full(tuple(map(sum, whole)), fill[()], chunks=whole, dtype=dtype)
    job = Job(given["op"], dtype, given["ddof"])
    return _update(_Graph(who, given), job, blank, axis, index, given, False)


def _at(who: str, given: Given) -> Any:
    a = given["a"] if "a" in given else given["target"]
    basic, parts, indexed, axis, _ = split(a.shape, given["key"], lambda part: part)
    moved = tuple(range(axis, axis + len(indexed)))
    view = da.moveaxis(da.asarray(a)[basic], indexed, moved) if parts else a[basic][None]
    own = given | {"index": tuple(parts) or np.zeros((), int), "axis": axis}
    if "a" in given:
        return _gather(who, own | {"a": view})
    if given["negate"] and a.dtype.kind == "b":
        raise TypeError("at: booleans cannot be subtracted")
    own = {name: own[name] for name in ("index", "values", "op", "axis", "bounds", "method")}
    weights = np.int8(-1) if given["negate"] else None
    new = _scatter(who, own | {"out": view, "weights": weights, "include_self": None})
    new = da.moveaxis(new, moved, indexed) if parts else new[0]
    new = new[tuple(slice(None) if item is not None else 0 for item in basic[:-1])]
    slices = tuple(item for item in basic[:-1] if item is not None)
    if all(item == slice(None) for item in slices):
        return new
    result = a.copy()
    if new.size:
        result[slices] = new
    return result


def _rolling(who: str, given: Given) -> Any:
    a = given["a"]
    geometry = (given[name] for name in ("size", "step", "axis", "align", "pad"))
    slides = {s.axis: s for s in rolling_slides(a.shape, *geometry)}
    dtype = _check("rolling", given, size=1, step=1, axis=0, align="valid", pad=0).dtype
    edges = list(map(_edges, a.chunks))
    # A window belongs to the chunk that it starts in.
    firsts = [
        sorted({0, s.windows, *(min(-(-(e + s.before) // s.step), s.windows) for e in own[1:-1])})
        if (s := slides.get(d))
        else own
        for d, own in enumerate(edges)
    ]
    result, graph = (
        tuple(tuple(b - a for a, b in pairwise(own)) for own in firsts),
        _Graph(who, given),
    )
    source = graph.chunks_of(a, a.chunks)
    keywords = {name: given[name] for name in ("op", "min_count", "ddof", "dtype")}
    keywords |= {"axis": tuple(slides), "size": tuple(s.size for s in slides.values())}
    keywords["step"] = tuple(s.step for s in slides.values())
    for place in _places(result):
        cuts, shape, pads = [], [], {}
        for d, k in enumerate(place):
            low, high = firsts[d][k : k + 2]
            if s := slides.get(d):
                start, end = low * s.step - s.before, (high - 1) * s.step - s.before + s.size
                low, high = (min(max(x, 0), a.shape[d]) for x in (start, end))
                before = min(max(-start, 0), end - start)
                pads[d] = (before, end - start - before - (high - low))
            own = edges[d]
            spans = [
                (j, max(own[j], low), min(own[j + 1], high))
                for j in range(bisect_right(own, low) - 1, bisect_left(own, high))
            ]
            cuts.append(
                [(j, slice(x - own[j], y - own[j]), slice(x - low, y - low)) for j, x, y in spans]
            )
            shape.append(high - low)
        blocks = [tuple(zip(*each, strict=True)) for each in product(*cuts)]
        pieces = [graph.add(chunks.cut, source(chunk), part) for chunk, part, _ in blocks]
        fixed = (tuple(shape), a.dtype, [to for *_, to in blocks])
        graph.add(
            chunks.rolled,
            *fixed,
            keywords | {"pad": [pads[d] for d in slides]},
            *pieces,
            place=place,
        )
    return graph.array(result, dtype)


_FORMS = {
    "reduce": _reduce,
    "vecdot": _vecdot,
    "gather": _gather,
    "scatter": _scatter,
    "group_reduce": _group_reduce,
    "rolling": _rolling,
    "at_get": _at,
    "at_update": _at,
}


def call(key: str, given: Given) -> Any:
    entry = ENTRIES[key]
    who = entry.who(given)
    if key not in _FORMS:
        raise TypeError(
            f"{who}: it has no Dask form. The reductions, vecdot, gather, scatter, at, "
            "group_reduce and rolling have; for the others, use map_blocks or compute the array"
        )
    if not entry.updates and given.get("out") is not None:
        raise TypeError(f"{who}: a Dask array cannot be written, so out must be None")
    for name, value in given.items():
        for array in (x for x in calls.leaves(value) if isinstance(x, da.Array)):
            if name not in entry.data + entry.indices:
                raise TypeError(f"{who}: {name} is a Dask array, which would have to be computed")
            if any(map(math.isnan, array.shape)):
                raise ValueError(f"{who}: {name} has unknown chunks; use its compute_chunk_sizes()")
            if not isinstance(array._meta, np.ndarray) or isinstance(
                array._meta, np.ma.MaskedArray
            ):
                raise TypeError(f"{who}: the chunks of {name} must be plain NumPy arrays")
    plain = {
        n: calls.plain(x.copy() if isinstance(x, IndexedView) else x) for n, x in given.items()
    }
    return _FORMS[key](who, calls.enriched(calls.with_host_arrays(key, plain, lambda a: a.dtype)))

"""What each task of a Dask graph does with its chunks. Nothing here imports Dask."""

import math
from typing import Any

import numpy as np

from .. import _cpu
from .._api.gather import gather
from .._api.rolling import rolling
from .._api.scatter import scatter
from .._core.backend import backend
from .._core.dtypes import INT64
from .._core.indices import raise_bad_index
from .._core.work import Array, Indexing, Shape
from .partials import Job, Partial, Region, by_slot, finish, merge, over_axes


def flat_slots(
    who: str, name: str, lengths: Shape, bounds: str, shape: Shape, *terms: Any
) -> Array:
    """Each entry's flat slot among axes of these lengths, or -1."""
    indexing = Indexing(shape, 0, len(lengths), len(shape), tuple(map(np.asarray, terms)), bounds)
    slots = np.empty(shape, INT64)
    try:
        backend(slots).resolve_index(slots, lengths, indexing)
    except _cpu.BadIndex:
        raise_bad_index(f"{who}, in one chunk", name, lengths, indexing)
    return slots


def reduced(job: Job, shape: Shape, initial: Any, partial: Partial) -> Array:
    if initial is not None:
        start = np.broadcast_to(initial, partial.fields["count"].shape[1:])
        partial = merge(job, partial, over_axes(job, (), Region((), (), ()), start, None, True))
    result, empty = finish(job, partial), partial.fields["count"] == 0
    if job.base.startswith("arg") and empty.any():
        raise ValueError(f"{job.op}: a slice has no values, or only NaN")
    if job.base in ("min", "max") and empty.any():
        result[empty] = np.nan
    return result.reshape(shape)[()]


def updated(job: Job, axis: int, axes: int, keeps: bool, old: Any, partial: Partial) -> Array:
    """A copy of the chunk `old`, with the partial's results. With `keeps`, its values take part."""
    out = np.array(old, order="C")
    slots = math.prod(out.shape[axis : axis + axes])
    table = np.moveaxis(out.reshape(*out.shape[:axis], slots, *out.shape[axis + axes :]), axis, 0)
    rows, named = gather(table, partial.slots), partial.fields["count"] > 0
    if keeps:
        numbers, region = np.arange(len(rows)), Region((), (), ())
        own = by_slot(job, 0, len(rows), region, rows.shape, numbers, rows, None)
        partial = merge(job, partial, own._replace(slots=partial.slots))
    np.copyto(rows, finish(job, partial), where=named)
    scatter(table, partial.slots, rows)
    return out


def pick(axis: int, axes: int, low: int, chunk: Any, slots: Array) -> tuple[Array, Array]:
    """The entries whose slots are in this chunk, which starts at `low`, and their rows."""
    lengths = chunk.shape[axis : axis + axes]
    flat = slots.reshape(-1)
    entries = np.flatnonzero((flat >= low) & (flat < low + math.prod(lengths)))
    index = np.unravel_index(flat[entries] - low, lengths) if entries.size else (entries,) * axes
    return entries, gather(chunk, index, axis)


def assemble(
    axis: int, ndim: int, shape: Shape, fill: Array, *pieces: tuple[Array, Array]
) -> Array:
    out = np.full(shape, fill)
    rows = out.reshape(*shape[:axis], math.prod(shape[axis : axis + ndim]), *shape[axis + ndim :])
    for entries, values in pieces:
        scatter(rows, entries, values, axis=axis)
    return out


def cut(chunk: Any, part: tuple[slice, ...]) -> Array:
    """A copy if it is a small part, which can then be sent or kept without the rest."""
    piece = np.asarray(chunk)[part]
    return piece.copy() if 2 * piece.size < chunk.size else piece


def rolled(
    shape: Shape,
    dtype: Any,
    places: list[tuple[slice, ...]],
    keywords: dict[str, Any],
    *pieces: Array,
) -> Array:
    """Rolling windows over an array of this shape, which the pieces make up."""
    whole = pieces[0] if len(pieces) == 1 else np.empty(shape, dtype)
    for place, piece in zip(places, pieces, strict=True) if len(pieces) > 1 else ():
        whole[place] = piece
    return np.asarray(rolling(whole, **keywords))

"""Reducing an array a chunk at a time: partial results, which stay wide until the last merge."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._api.gather import gather, gather_along
from .._api.groups import group_reduce
from .._api.plan import Plan
from .._core.backend import backend
from .._core.dtypes import BOOL, DOMAINS, FLOAT64, INT64, INTEGER, native, rank, require_number
from .._core.ops import OPS, empty_result
from .._core.reducing import prepare
from .._core.work import Array, DType, Shape

# reduce(x, op, **keywords) gives an array whose first axis is the slots.
Reduce = Callable[..., Array]
_MERGED_BY = {"mean": "sum", "count": "sum", "count_nonzero": "sum"}
_ON_BOOLEANS = {"sum": "any", "prod": "all"}


class Job(NamedTuple):
    op: str
    dtype: DType  # of the result
    ddof: float = 0

    @property
    def base(self) -> str:
        return self.op.removeprefix("nan")

    def form(self, op: str) -> str:
        """Another op, which skips NaN if this one does."""
        return op if self.op == self.base else "nan" + op

    @property
    def chooses(self) -> bool:
        """Whether the result is that of one element, which has to be told by its position."""
        return self.base in ("set", "first", "last", "argmin", "argmax")

    @property
    def wide(self) -> DType:
        gives = OPS[self.op].gives
        if gives in ("same", "truth") or (gives == "total" and self.dtype == BOOL):
            return BOOL if gives == "truth" else native(self.dtype)
        return INT64 if gives == "count" else DOMAINS[require_number(self.op, "out", self.dtype)]


class Region(NamedTuple):
    """Where a chunk's entries lie among those of the whole array."""

    start: Shape
    shape: Shape
    whole: Shape

    def positions(self, own: Array) -> Array:
        """Flat positions in the whole, from those in the chunk; -1 stays."""
        if not math.prod(self.shape) or not self.shape:
            return own
        places = np.unravel_index(np.maximum(own, 0), self.shape)
        moved = tuple(place + start for place, start in zip(places, self.start, strict=True))
        return np.where(own < 0, -1, np.ravel_multi_index(moved, self.whole))


class Partial(NamedTuple):
    slots: Array  # ascending; the first axis of each field
    fields: dict[str, Array]  # "count", and what the op needs

    def between(self, low: int, high: int) -> "Partial":
        """Its slots in this range, counted from the start of the range."""
        part = slice(*np.searchsorted(self.slots, (low, high)))
        return Partial(self.slots[part] - low, {k: x[part].copy() for k, x in self.fields.items()})


def _neutral(op: str, dtype: DType) -> Any:
    """What loses to every value in this extreme."""
    low = op.endswith("max")
    if rank(dtype) != INTEGER:
        return -np.inf if low else np.inf
    return not low if dtype == BOOL else np.iinfo(dtype).min if low else np.iinfo(dtype).max


def _moments(job: Job, x: Array, count: Array, reduce: Reduce, spread: Any) -> dict[str, Array]:
    wide = np.result_type(DOMAINS[rank(x.dtype) or 0], FLOAT64)
    mean = np.where(count > 0, reduce(x, job.form("mean"), dtype=wide), 0)
    squares = np.where(count > 0, reduce(x, job.form("var"), dtype=FLOAT64) * count, 0)
    # What rounding took from the mean matters only beside values that are as precise as it is.
    precise = x.dtype.itemsize == wide.itemsize
    rest = reduce(np.asarray(x - spread(mean)), job.form("sum")) if precise else np.zeros_like(mean)
    return {"mean": mean, "rest": rest, "squares": squares}


def _fields(
    job: Job, x: Array, weights: Any, reduce: Reduce, spread: Any, region: Region, numbers: Array
) -> dict[str, Array]:
    """`numbers` are the elements' positions in the chunk, in a shape that broadcasts to `x`."""
    base = job.base
    terms = np.asarray(x * weights) if weights is not None and job.op != base else x
    count = reduce(terms, job.form("count"))
    if base in ("var", "std"):
        return {"count": count} | _moments(job, x, count, reduce, spread)
    if base in ("first", "last"):
        side, nothing = ("min", numbers.size) if base == "first" else ("max", -1)
        marked = np.where(x == x, numbers, nothing) if job.op != base else numbers
        own = np.where(count > 0, reduce(np.broadcast_to(marked, x.shape), side), -1)
        value = reduce(x, job.op, dtype=job.wide)
        return {"count": count, "value": value, "position": region.positions(own)}
    if job.chooses:
        extreme = job.form(base.removeprefix("arg"))
        value = reduce(x, extreme, fill=_neutral(extreme, x.dtype))
        return {"count": count, "value": value, "position": region.positions(reduce(x, job.op))}
    if base == "count":
        return {"count": count, "value": count}
    fill = _neutral(base, job.wide) if base in ("min", "max") else None
    op = job.form("sum") if base == "mean" else job.op
    return {"count": count, "value": reduce(x, op, dtype=job.wide, weights=weights, fill=fill)}


def over_axes(job: Job, axes: Shape, region: Region, x: Any, weights: Any, where: Any) -> Partial:
    """A partial with one slot, whose fields keep the reduced axes."""
    x = np.asarray(x)
    kept = tuple(1 if d in axes else n for d, n in enumerate(x.shape))
    mask = None if where is True else np.asarray(where)

    def reduce(
        x: Array, op: str, dtype: Any = None, weights: Any = None, fill: Any = None
    ) -> Array:
        if mask is None and (op == "count" or (op == "nancount" and rank(x.dtype) == INTEGER)):
            return np.full((1, *kept), math.prod(region.shape))
        # Not the public function, which refuses a slice that this chunk leaves empty.
        values, reduction, result = prepare(op, op, x, x.shape, kept, dtype, None, weights)
        blank = None if fill is None else empty_result(op, op, result.dtype, fill)
        backend(x).reduce(
            result, x.shape, axes, values._replace(mask=mask), reduction._replace(fill=blank)
        )
        return result[None]

    with np.errstate(all="ignore"):
        fields = _fields(job, x, weights, reduce, lambda y: y[0], region, np.zeros((), INT64))
    return Partial(np.zeros(1, INT64), fields)


def by_slot(
    job: Job, axis: int, size: int, region: Region, shape: Shape, slots: Array, x: Any, weights: Any
) -> Partial:
    """Of values that broadcast to `shape`; `slots` has the slot of each entry, or -1."""
    x = np.broadcast_to(x, shape)
    present: Array = np.arange(size if size <= slots.size else 0)
    if not slots.ndim:  # a single entry, which is given an axis
        slots, x, shape = slots[None], np.expand_dims(x, axis), (*shape[:axis], 1, *shape[axis:])
        if weights is not None:
            weights = np.expand_dims(np.broadcast_to(weights, np.delete(shape, axis)), axis)
    if job.op == "set" or size > slots.size:
        plan = Plan(slots, size, bounds="drop")
        present, offsets, order = plan._groups
        if job.op == "set":
            last = order[offsets[1:] - 1]
            rows = x.reshape(*shape[:axis], slots.size, *shape[axis + slots.ndim :])
            value = np.moveaxis(gather(rows, last, axis), axis, 0)
            position = region.positions(last).reshape(-1, *[1] * (value.ndim - 1))
            fields = {"count": np.ones_like(position), "value": value, "position": position}
            return Partial(present, fields)
        slots = plan._inverse

    def reduce(x: Array, op: str, **keywords: Any) -> Array:
        keywords |= {"size": len(present), "axis": axis, "bounds": "drop"}
        return np.moveaxis(np.asarray(group_reduce(x, slots, op, **keywords)), axis, 0)

    def spread(y: Array) -> Array:
        return np.asarray(gather(np.moveaxis(y, 0, axis), slots, axis, bounds="drop"))

    numbers = np.arange(slots.size if job.chooses else 0)
    if job.chooses:
        numbers = numbers.reshape(slots.shape + (1,) * (x.ndim - axis - slots.ndim))
    with np.errstate(all="ignore"):
        return Partial(present, _fields(job, x, weights, reduce, spread, region, numbers))


def merge(job: Job, *partials: Partial) -> Partial:
    slots, labels = np.unique(np.concatenate([p.slots for p in partials]), return_inverse=True)
    own = {name: np.concatenate([p.fields[name] for p in partials]) for name in partials[0].fields}

    def total(x: Array, op: str = "sum", dtype: Any = None) -> Array:
        return np.asarray(group_reduce(x, labels, op, size=len(slots), dtype=dtype))

    base, counts = job.base, own["count"]
    fields = {"count": total(counts)}
    with np.errstate(all="ignore"):
        if base in ("var", "std"):
            # Deviations from a centre that is near the mean are exact, however huge that is.
            shares = counts / np.maximum(fields["count"], 1)[labels]
            centre = total(own["mean"] * shares)
            rests = own["rest"] + np.where(counts > 0, (own["mean"] - centre[labels]) * counts, 0)
            rest = total(rests)
            gaps = rests / np.maximum(counts, 1) - (rest / np.maximum(fields["count"], 1))[labels]
            squares = total(own["squares"] + np.where(counts > 0, counts * abs(gaps) ** 2, 0))
            return Partial(slots, fields | {"mean": centre, "rest": rest, "squares": squares})
        if job.chooses:
            value, able = own["value"], counts > 0
            if base.startswith("arg"):
                best = total(value, base.removeprefix("arg"))[labels]
                able &= (value == best) | (value != value)
            ranks = own["position"] if base in ("set", "last") else -own["position"]
            winners = total(np.where(able, ranks, np.iinfo(INT64).min), "argmax")
            chosen = {name: gather_along(own[name], winners, 0) for name in ("value", "position")}
            return Partial(slots, fields | chosen)
    op = _MERGED_BY.get(base, base)
    op = _ON_BOOLEANS.get(op, op) if job.wide == BOOL else op
    return Partial(slots, fields | {"value": total(own["value"], op, job.wide)})


def finish(job: Job, partial: Partial) -> Array:
    """The results, rounded once. Where the count is 0 they are the op's own for no values."""
    fields, count = partial.fields, partial.fields["count"]
    with np.errstate(all="ignore"):
        if job.base in ("var", "std"):
            wide = fields["squares"] / np.maximum(count - job.ddof, 0)
            wide = wide if job.op == job.base else np.where(count > job.ddof, wide, np.nan)
            wide = np.sqrt(wide) if job.base == "std" else wide
        elif job.base == "mean":  # part by part, or one that is infinite would spoil the other
            parts = np.ascontiguousarray(fields["value"])[..., None].view(FLOAT64)
            wide = (parts / count[..., None]).view(job.wide)[..., 0]
        else:
            wide = fields["position" if job.base.startswith("arg") else "value"]
    return np.asarray(gather(wide[None], 0, out=np.empty(wide.shape, job.dtype)))

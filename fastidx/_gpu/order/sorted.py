"""Modes, ranks, top places and weighted quantiles, by sorting a slab of slices at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..._model.calls import Rank, TopPlaces
from ..._model.dtypes import FLOAT64, INT64
from ..._model.operands import Ranges
from ..._model.order import Interpolation, OrderSpec, Statistic, Ties
from ..._model.specs import Array, Scalar, Shape
from .. import sources, tuning
from ..buffers import Buffer
from ..gather.move import add_copy
from ..groups.sort import sort_pairs
from ..operands import ANY_SOURCE
from ..schedule import Schedule, Struct, blocks_for, kernel, scheduled
from ..sources import BLOCK, WARP
from .spec import NO_RANGES, Ranked, RankedOperands, Slices

_FILE = "order/sorted.cu"
_KINDS = sources.constant(_FILE, "kKinds")
_RUNS = np.dtype("V24")  # the struct Runs
_ZERO = Scalar.zero(FLOAT64)
# Ranks and top places use only the keys and the target of the struct OrderSpec.
_NO_STATISTIC = OrderSpec(
    Statistic.RANK, (0.0,), False, Interpolation.LINEAR, True, False, 1, _ZERO, "", _ZERO
)


class _Slab(NamedTuple):
    """The numbers of the struct Slab."""

    first_line: int
    lines: int
    first_range: int
    ranges: int
    skipped: int
    length: int


class _Sorted:
    """A slab's values, by slice and then by key. `places` has where each was listed."""

    def __init__(
        self, ranked: Ranked, cuts: Struct, ends: Buffer | None, numbers: _Slab, descending: bool
    ) -> None:
        self.ranked, self.slab = ranked, (ends, *numbers)
        self.slices = Slices.of(ranked, *cuts).struct
        self.size, self.count = numbers.lines * numbers.length, numbers.lines * numbers.ranges
        schedule, keying = ranked.schedule, ranked.keys.keying
        keys, tags, self.keys, self.tags, self.places = (
            schedule.empty((self.size,), INT64) for _ in range(5)
        )
        self.weights = schedule.empty((self.size,), FLOAT64) if ranked.weighted.weights else None
        if not self.size:
            return
        types = ranked.keys.read_as, ANY_SOURCE if self.weights else ranked.source.traits
        listed = keys, tags, self.weights, self.slab, self.slices
        how = ranked.weighted.struct, keying, descending
        self.launch("list_tagged", types, self.size, *listed, *how)
        add_copy(schedule, self.keys, keys)
        _, places = sort_pairs(schedule, self.keys, None, keying.bits)
        self.launch("take_listed", ["i64"], self.size, self.tags, tags, places, self.size)
        bits = int((_KINDS * self.count - 1).bit_length())
        self.tags, self.places = sort_pairs(schedule, self.tags, places, bits)
        self.keys = tags  # whose room is free again
        self.launch("take_listed", ["i64"], self.size, self.keys, keys, self.places, self.size)

    @property
    def struct(self) -> Struct:
        return self.keys, self.tags, self.places, self.slab

    def launch(self, name: str, types: Sequence[str], threads: int, *arguments: object) -> None:
        self.ranked.schedule.launch(kernel(_FILE, name, *types), blocks_for(threads, 1), *arguments)

    def running_totals(self) -> Buffer:
        """Within each slice, the running sum of the weights, or else the count of distinct keys."""
        schedule = self.ranked.schedule
        totals = schedule.empty((self.size,), FLOAT64)
        threads = WARP if self.size <= self.count * tuning.warp_slice else BLOCK
        schedule.launch(
            kernel(_FILE, "add_up", threads, threads=threads),
            min(self.count, tuning.grid) * (self.size > 0),
            *(totals, self.weights, self.struct),
            shared=16 * threads,
        )
        return totals


def _store_statistic(found: _Sorted) -> None:
    ranked, read_as = found.ranked, found.ranked.keys.read_as
    if found.weights:
        ends = found.running_totals(), found.struct, found.slices, ranked.struct
        found.launch("store_weighted", [read_as], found.count, *ends)
        return
    runs = ranked.schedule.filled((found.count,), _RUNS, 0)
    for second in range(1 + (ranked.how.statistic is Statistic.MODE)):
        found.launch("count_runs", ["i64"], found.size, runs, found.struct, second)
    found.launch(
        "store_runs", [read_as], found.count, runs, found.struct, found.slices, ranked.struct
    )


@scheduled
def _sort_slab(
    schedule: Schedule,
    work: OrderSpec | Rank | TopPlaces,
    operands: RankedOperands,
    cuts: Struct,
    ends: Buffer | None,
    numbers: _Slab,
) -> None:
    if isinstance(work, OrderSpec):
        _store_statistic(_Sorted(Ranked(schedule, work, *operands), cuts, ends, numbers, False))
        return
    ranked = Ranked(schedule, _NO_STATISTIC, *operands)
    descending = work.descending if isinstance(work, Rank) else work.largest
    found = _Sorted(ranked, cuts, ends, numbers, descending)
    own = found.struct, found.slices, ranked.struct
    if isinstance(work, Rank):
        dense = found.running_totals() if work.ties is Ties.DENSE else None
        found.launch("store_ranks", ["i64"], found.size, dense, work.ties, *own)
    else:
        found.launch("store_top", ["i64"], found.count * work.k, work.k, *own)


def _slabs(lines: int, length: int, ends: Any) -> Iterator[_Slab]:
    """Cut lines of `length` listed values each into slabs, without splitting any range."""
    limit = tuning.sorted_at_once
    if length <= limit or ends is None:
        step, ranges = max(limit // max(length, 1), 1), 1 if ends is None else len(ends)
        for first in range(0, lines, step):
            yield _Slab(first, min(step, lines - first), 0, ranges, 0, length)
        return
    ends, first, skipped = ends.get(), 0, 0
    while first < len(ends):
        last = max(int(np.searchsorted(ends, skipped + limit, "right")) - 1, first)
        for line in range(lines):
            yield _Slab(line, 1, first, last + 1 - first, skipped, int(ends[last]) - skipped)
        first, skipped = last + 1, int(ends[last])


def by_sorting(
    work: OrderSpec | Rank | TopPlaces,
    operands: RankedOperands,
    entry_axes: Shape,
    slot_axes: Shape,
    ranges: Ranges | None,
) -> None:
    shape = operands[1]
    lines = math.prod(n for d, n in enumerate(shape) if d not in entry_axes)
    ends, length, arrays = None, math.prod(shape[d] for d in entry_axes), NO_RANGES
    if ranges is not None:
        ends = cupy.cumsum(ranges.stops - ranges.starts)
        length, arrays = int(ends[-1]), tuple(ranges)
    for numbers in _slabs(lines, length, ends):
        _sort_slab(work, operands, (entry_axes, slot_axes, arrays), ends, numbers)


def sort_lines(work: Rank | TopPlaces, out: Array, a: Array, groups: Any) -> None:
    """The backend's `rank` and `top_places`."""
    ranges = None
    if groups is not None:
        unique, offsets, order = groups
        ranges = Ranges(offsets[:-1], offsets[1:], order, unique)
    if not (out.size and (ranges is None or len(ranges.starts))):
        return
    # `out` needs a first axis, as for quantiles. Axes of length 1 go, so that it has not too many.
    kept = [d for d, n in enumerate(work.shape) if n != 1 or d == work.axis]
    key = tuple(slice(None) if d in kept else 0 for d in range(a.ndim))
    axes = (kept.index(work.axis),)
    by_sorting(work, (out[key][None], a[key].shape, a[key]), axes, axes, ranges)

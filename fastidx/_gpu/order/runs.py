"""The mode and the number of distinct values, by sorting one slab of slices at a time."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..._model.dtypes import INT64
from ..._model.operands import Ranges
from ..._model.order import OrderSpec, Statistic
from ..._model.specs import Array, Shape
from .. import tuning
from ..buffers import Buffer
from ..groups.sort import sort_pairs
from ..schedule import Schedule, Struct, blocks_for, kernel, scheduled
from .spec import NO_RANGES, Ranked, Slices

_FILE = "order/runs.cu"
_RUNS = np.dtype("V24")  # the struct Runs


class _Slab(NamedTuple):
    """The numbers of the struct Slab."""

    first_line: int
    lines: int
    first_range: int
    ranges: int
    skipped: int
    length: int


@scheduled
def _count_slab(
    schedule: Schedule,
    how: OrderSpec,
    operands: tuple[Buffer, Shape, Buffer, Buffer | None],
    cuts: tuple[Shape, Shape, Struct],
    ends: Buffer | None,
    numbers: _Slab,
) -> None:
    ranked, slab = Ranked(schedule, how, *operands), (ends, *numbers)
    slices, (read_as, _, keying) = Slices.of(ranked, *cuts).struct, ranked.keys
    size, count = numbers.lines * numbers.length, numbers.lines * numbers.ranges
    keys, tags = (schedule.empty((size,), INT64) for _ in range(2))
    runs = schedule.filled((count,), _RUNS, 0)
    if size:
        listing = kernel(_FILE, "list_tagged", *ranked.types[:2])
        source = ranked.source.struct
        schedule.launch(listing, blocks_for(size, 1), keys, tags, slab, slices, source, keying)
        keys, tags = sort_pairs(schedule, keys, tags, keying.bits)
        tags, keys = sort_pairs(schedule, tags, keys, int((2 * count - 1).bit_length()))
    for second in range(1 + (how.statistic is Statistic.MODE)):
        counting = kernel(_FILE, "count_runs", "i64")
        schedule.launch(counting, blocks_for(size, 1), runs, keys, tags, slab, second)
    storing = kernel(_FILE, "store_runs", read_as)
    schedule.launch(storing, blocks_for(count, 1), runs, keys, slab, slices, ranked.struct)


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


def count_runs(
    how: OrderSpec,
    operands: tuple[Array, Shape, object, object],
    entry_axes: Shape,
    slot_axes: Shape,
    ranges: Ranges | None,
) -> None:
    """`operands` are those of `Ranked`."""
    shape = operands[1]
    lines = math.prod(n for d, n in enumerate(shape) if d not in entry_axes)
    ends, length, arrays = None, math.prod(shape[d] for d in entry_axes), NO_RANGES
    if ranges is not None:
        ends = cupy.cumsum(ranges.stops - ranges.starts)
        length, arrays = int(ends[-1]), tuple(ranges)
    for numbers in _slabs(lines, length, ends):
        _count_slab(how, operands, (entry_axes, slot_axes, arrays), ends, numbers)

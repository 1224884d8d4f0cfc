"""Order statistics, by way of CuPy's sort. It takes one slab of slices at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..._arrays.operands import Ranges
from ..._model.calls import RangeReduce, RankAxes, RankGroups
from ..._model.dtypes import FLOAT64, INT64, UINT64, native
from ..._model.order import Ranking, Statistic
from ..._model.specs import Array, DType, Shape
from .. import layout, tuning
from ..buffers import Buffer
from ..layout import axes_struct
from ..memory import empty
from ..operands import ANY_SOURCE, Source, optional_struct, spelling, target_struct
from ..schedule import Schedule, Struct, blocks_for, kernel, raw_scalar, scheduled

_RUNS = np.dtype("V24")  # the struct Runs


class _Slab(NamedTuple):
    """The numbers of the struct Slab."""

    first_line: int
    lines: int
    first_range: int
    ranges: int
    skipped: int
    length: int


def _compared_as(dtype: DType) -> str:
    """A type that holds every value of this one."""
    if dtype.kind == "f" or dtype.itemsize < 8:
        return spelling(FLOAT64)
    return spelling(UINT64 if native(dtype) == UINT64 else INT64)


def _split(group: Sequence[layout.Axis], axes: Shape) -> tuple[Struct, Struct]:
    """The struct Axes for the axes that are not listed, and for those that are."""
    others = [each for d, each in enumerate(group) if d not in axes]
    return axes_struct(others), axes_struct([group[d] for d in axes])


@scheduled
def _list_keys(
    schedule: Schedule,
    keys: Buffer,
    tags: Buffer,
    slab: Struct,
    ranges: Struct,
    shape: Shape,
    entry_axes: Shape,
    values: Buffer,
    where: Buffer | None,
    has_nat: bool,
) -> None:
    source = Source(shape, values, mask=where)
    schedule.launch(
        kernel("order/order.cu", "list_keys", _compared_as(values.dtype), ANY_SOURCE),
        blocks_for(keys.size, 1),
        *(keys, tags, slab, ranges, *_split(layout.axes(shape, **source.strides), entry_axes)),
        *(source.struct, has_nat),
    )


@scheduled
def _pick(
    schedule: Schedule,
    out: Buffer,
    keys: Buffer,
    tags: Buffer,
    slab: Struct,
    ranges: Struct,
    slot_axes: Shape,
    compared_as: str,
    how: Ranking,
) -> None:
    numbers, runs = _Slab(*slab[1:]), None
    slices = numbers.lines * numbers.ranges
    if how.statistic in (Statistic.MODE, Statistic.NUNIQUE):
        runs, count = (
            schedule.filled((slices,), _RUNS, 0),
            kernel("order/order.cu", "count_runs", "u64"),
        )
        for second in range(1 + (how.statistic is Statistic.MODE)):
            schedule.launch(count, blocks_for(keys.size, 1), runs, keys, tags, slab, second)
    q = schedule.constant(raw_scalar(np.array(how.q, FLOAT64).tobytes()))
    blanks = optional_struct(how.fill.data), optional_struct(how.nan.data)
    rules = how.statistic, how.method, how.skips_nan, how.min_count
    schedule.launch(
        kernel("order/order.cu", "pick", compared_as),
        blocks_for(slices * out.shape[0], 1),
        *(target_struct(out), keys, tags, runs, slab, ranges),
        *_split(layout.axes(out.shape[1:], out=out.strides[1:]), slot_axes),
        (q, out.shape[0], out.strides[0], *rules, *blanks),
    )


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


def _rank(
    how: Ranking,
    out: Array,
    slot_axes: Shape,
    values: Any,
    shape: Shape,
    entry_axes: Shape,
    ranges: Ranges | None = None,
    where: Any = None,
) -> None:
    """`out` has a first axis for the quantiles, which `slot_axes` does not count."""
    if not out.size or (ranges is not None and not len(ranges.starts)):
        return
    lines = math.prod(n for d, n in enumerate(shape) if d not in entry_axes)
    ends, length, arrays = None, math.prod(shape[d] for d in entry_axes), (None,) * 4
    if ranges is not None:
        stops = cupy.arange(1, len(ranges.starts) + 1) if ranges.stops is None else ranges.stops
        ends = cupy.cumsum(stops - ranges.starts)
        length, arrays = int(ends[-1]), tuple(ranges)
    for numbers in _slabs(lines, length, ends):
        slab, size = (ends, *numbers), (numbers.lines * numbers.length,)
        keys, tags = empty(size, UINT64), empty(size, INT64)
        _list_keys(keys, tags, slab, arrays, shape, entry_axes, values, where, how.has_nat)
        order = cupy.argsort(keys)
        order = order[cupy.argsort(tags[order])]  # CuPy's sort is stable
        # With both as int64, CuPy compiles one kernel for the two gathers.
        keys, tags = keys.view(INT64)[order].view(UINT64), tags[order]
        _pick(out, keys, tags, slab, arrays, slot_axes, _compared_as(values.dtype), how)


def rank_axes(work: RankAxes, out: Array, a: Any, _: None, index: None, where: Any) -> None:
    slots = work.axes if out.ndim > len(work.shape) else ()  # those that keepdims has kept
    _rank(work.ranking, out, slots, a, work.shape, work.axes, where=where)


def rank_groups(
    work: RankGroups, out: Array, values: Any, _: None, ranges: Ranges, where: None
) -> None:
    indexing = work.indexing
    slots = tuple(range(indexing.axis, indexing.axis + indexing.axes))
    _rank(work.ranking, out, slots, values, indexing.shape, tuple(indexing.entry_axes), ranges)


def rank_ranges(
    work: RangeReduce, out: Array, values: Any, _: None, ranges: Ranges, where: None
) -> None:
    assert isinstance(work.how, Ranking)
    _rank(work.how, out, (work.axis,), values, work.shape, (work.axis,), ranges)

"""Order statistics: which kernels take the slices, the ranges or the windows of a call."""

import math
from typing import Any

from ..._model.calls import OrderAxes, OrderGroups, OrderWindows, RangeReduce
from ..._model.operands import Data, Ranges
from ..._model.order import OrderSpec, Statistic
from ..._model.ranges import RangeSource
from ..._model.specs import Array, Shape
from .. import tuning
from ..buffers import Buffer
from ..ranges.windows import measure_ranges
from ..schedule import Declined, Schedule, Struct, scheduled, unless_declined
from .slices import rank_own, rank_slices
from .sorted import by_sorting
from .spec import NO_RANGES, Ranked, RankedOperands, Slices
from .tiles import by_tiles
from .wavelet import rank_long_windows, rank_overlapping


def _needs_sort(how: OrderSpec) -> bool:
    return bool(how.bad_weights) or how.statistic in (Statistic.MODE, Statistic.NUNIQUE)


@scheduled
def _rank_slices(
    schedule: Schedule,
    how: OrderSpec,
    operands: RankedOperands,
    cuts: Struct,
    longest: int,
    total: int,
) -> None:
    ranked = Ranked(schedule, how, *operands)
    rank_slices(ranked, Slices.of(ranked, *cuts), longest, total)


def _order_slices(
    how: OrderSpec,
    operands: RankedOperands,
    entry_axes: Shape,
    slot_axes: Shape,
    ranges: Ranges | None = None,
    lengths: tuple[int, int] | None = None,
) -> None:
    """`lengths` are those of the longest range and of all, unless no two ranges overlap."""
    out, shape = operands[:2]
    if not out.size or (ranges is not None and not len(ranges.starts)):
        return
    if _needs_sort(how):
        by_sorting(how, operands, entry_axes, slot_axes, ranges)
        return
    entries = math.prod(shape[d] for d in entry_axes)
    cuts = entry_axes, slot_axes, NO_RANGES if ranges is None else tuple(ranges)
    _rank_slices(how, operands, cuts, *(lengths or (entries, entries)))


@scheduled
def _rank_own(schedule: Schedule, work: OrderAxes, operands: RankedOperands) -> None:
    rank_own(Ranked(schedule, work.order_spec, *operands), work.axes, work.own)


def order_axes(
    work: OrderAxes, out: Array, a: Data, weights: Data | None, index: None, where: Array | None
) -> None:
    slots = work.axes if out.ndim > len(work.shape) else ()  # those that keepdims has kept
    if work.own:
        _rank_own(work, (out, work.shape, a, where))
    else:
        _order_slices(work.order_spec, (out, work.shape, a, where, weights), work.axes, slots)


def order_groups(
    work: OrderGroups, out: Array, values: Data, weights: Data | None, ranges: Ranges, where: object
) -> None:
    indexing = work.indexing
    slots = tuple(range(indexing.axis, indexing.axis + indexing.axes))
    operands = out, indexing.shape, values, where, weights
    _order_slices(work.order_spec, operands, tuple(indexing.entry_axes), slots, ranges)


@scheduled
def _rank_overlapping(
    schedule: Schedule, how: OrderSpec, operands: RankedOperands, *ranges: Any
) -> None:
    rank_overlapping(Ranked(schedule, how, *operands), *ranges)


def order_ranges(
    work: RangeReduce, out: Array, values: Data, weights: Data | None, ranges: Ranges, where: object
) -> None:
    how, range_spec, count, lengths = work.how, work.range_spec, len(ranges.starts), None
    operands, length = (out, work.shape, values, where, weights), work.shape[work.axis]
    assert isinstance(how, OrderSpec)
    if out.size and count and range_spec.source is not RangeSource.OFFSETS and not _needs_sort(how):
        size = range_spec.size
        is_known = range_spec.source is RangeSource.COUNTED and size <= tuning.tiled_window
        longest, total = lengths = (size, size * count) if is_known else measure_ranges(ranges)
        overlaps = 8 * longest > tuning.network_bytes and total > tuning.overlap * (length + count)
        if overlaps or how.statistic is Statistic.RANK:
            most = None if range_spec.source is RangeSource.STOPS else longest
            own = range_spec.before if range_spec.border else -1
            _rank_overlapping(how, operands, work.axis, tuple(ranges), most, own)
            return
    _order_slices(how, operands, (work.axis,), (work.axis,), ranges, lengths)


@unless_declined
@scheduled
def order_windows(
    schedule: Schedule, work: OrderWindows, out: Buffer, a: Buffer, where: Buffer | None
) -> None:
    if work.footprint or not (a.size and all(spec.size for spec in work.windows)):
        raise Declined
    ranked = Ranked(schedule, work.order_spec, out, a.shape, a, where)
    if not (where or work.own) and by_tiles(ranked, work):
        return
    spec, *others = work.windows
    if others or spec.size * spec.windows <= tuning.overlap * spec.places:
        raise Declined
    rank_long_windows(ranked, spec, work.border, sum(work.own))

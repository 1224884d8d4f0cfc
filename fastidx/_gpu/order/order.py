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
from .runs import count_runs
from .slices import rank_slices
from .spec import NO_RANGES, Ranked, Slices
from .tiles import by_tiles
from .wavelet import rank_long_windows, rank_overlapping

_Operands = tuple[Any, Shape, Any, Any]  # those of Ranked


def _sorts(how: OrderSpec) -> bool:
    return how.statistic in (Statistic.MODE, Statistic.NUNIQUE)


@scheduled
def _select(
    schedule: Schedule, how: OrderSpec, operands: _Operands, cuts: Struct, longest: int, total: int
) -> None:
    ranked = Ranked(schedule, how, *operands)
    rank_slices(ranked, Slices.of(ranked, *cuts), longest, total)


def _rank(
    how: OrderSpec,
    operands: _Operands,
    entry_axes: Shape,
    slot_axes: Shape,
    ranges: Ranges | None = None,
    lengths: tuple[int, int] | None = None,
) -> None:
    """`lengths` are those of the longest range and of all, unless no two ranges overlap."""
    out, shape = operands[:2]
    if not out.size or (ranges is not None and not len(ranges.starts)):
        return
    if _sorts(how):
        count_runs(how, operands, entry_axes, slot_axes, ranges)
        return
    entries = math.prod(shape[d] for d in entry_axes)
    cuts = entry_axes, slot_axes, NO_RANGES if ranges is None else tuple(ranges)
    _select(how, operands, cuts, *(lengths or (entries, entries)))


def order_axes(
    work: OrderAxes, out: Array, a: Data, _: None, index: None, where: Array | None
) -> None:
    slots = work.axes if out.ndim > len(work.shape) else ()  # those that keepdims has kept
    _rank(work.order_spec, (out, work.shape, a, where), work.axes, slots)


def order_groups(
    work: OrderGroups, out: Array, values: Data, _: None, ranges: Ranges, where: None
) -> None:
    indexing = work.indexing
    slots = tuple(range(indexing.axis, indexing.axis + indexing.axes))
    operands = out, indexing.shape, values, None
    _rank(work.order_spec, operands, tuple(indexing.entry_axes), slots, ranges)


@scheduled
def _descend(
    schedule: Schedule, how: OrderSpec, operands: _Operands, axis: int, ranges: Struct, longest: Any
) -> None:
    rank_overlapping(Ranked(schedule, how, *operands), axis, ranges, longest)


def order_ranges(
    work: RangeReduce, out: Array, values: Data, _: None, ranges: Ranges, where: None
) -> None:
    how, source, count, lengths = work.how, work.range_spec.source, len(ranges.starts), None
    operands, length = (out, work.shape, values, None), work.shape[work.axis]
    assert isinstance(how, OrderSpec)
    if out.size and count and source is not RangeSource.OFFSETS and not _sorts(how):
        size = work.range_spec.size
        is_known = source is RangeSource.COUNTED and size <= tuning.tiled_window
        longest, total = lengths = (size, size * count) if is_known else measure_ranges(ranges)
        if 8 * longest > tuning.network_bytes and total > tuning.overlap * (length + count):
            _descend(
                how,
                operands,
                work.axis,
                tuple(ranges),
                None if source is RangeSource.STOPS else longest,
            )
            return
    _rank(how, operands, (work.axis,), (work.axis,), ranges, lengths)


@unless_declined
@scheduled
def order_windows(schedule: Schedule, work: OrderWindows, out: Buffer, a: Buffer) -> None:
    ranked = Ranked(schedule, work.order_spec, out, a.shape, a)
    if by_tiles(ranked, work):
        return
    spec, *others = work.windows
    if not work.border:
        spec = spec.without_spare_pads(a.shape[spec.axis])
    if others or spec.size * spec.windows <= tuning.overlap * spec.places:
        raise Declined
    rank_long_windows(ranked, spec, work.border)

"""Where the windows by key or by time start and stop."""

from typing import Any

from ..._model.dtypes import FLOAT64, INT64, UINT64, native
from ..._model.operands import Ranges
from ..._model.ranges import RangeSpec
from ..._model.specs import Array, Scalar
from .. import tuning
from ..buffers import Buffer
from ..keys import as_numbers
from ..memory import empty, full_of
from ..operands import data_struct, element_type, is_typed, spelling
from ..schedule import Schedule, Struct, blocks_for, kernel, scheduled


@scheduled
def _count_windows(
    schedule: Schedule,
    starts: Buffer,
    stops: Buffer | None,
    offsets: Buffer,
    before: int,
    after: int,
) -> None:
    """The window at each place reaches this far to either side, but stays within its group."""
    schedule.launch(
        kernel("ranges/windows.cu", "count_windows", "i64"),
        blocks_for(starts.size, 1),
        *(starts, stops, offsets, offsets.size - 1, starts.size, before, after),
    )


def count_windows(offsets: Array, size: int, before: int) -> tuple[Array, Array | None]:
    shape, after = (int(offsets[-1]),), size - 1 - before
    starts, stops = empty(shape, INT64), empty(shape, INT64) if after else None
    _count_windows(starts, stops, offsets, before, after)
    return starts, stops


@scheduled
def _measure(
    schedule: Schedule,
    starts: Buffer,
    offsets: Buffer,
    order: Buffer | None,
    on: Buffer,
    length: Scalar,
    has_nat: bool,
) -> None:
    whole = UINT64 if native(on.dtype) == UINT64 else INT64
    compared, bad = FLOAT64 if length.dtype == FLOAT64 else whole, schedule.flag()
    own = element_type(as_numbers(on), is_typed(on.shape))
    times = data_struct(on), on.strides[0], has_nat, length.data
    schedule.launch(
        kernel("ranges/windows.cu", "measure_windows", own, spelling(compared)),
        blocks_for(starts.size, 1),
        *(starts, offsets, offsets.size - 1, order, starts.size, times, bad),
    )
    schedule.raise_if_set(bad)


def measure_windows(offsets: Array, order: Any, on: Array, range_spec: RangeSpec) -> Array:
    starts = empty((on if order is None else order).shape, INT64)
    _measure(starts, offsets, order, on, range_spec.length, range_spec.has_nat)
    return starts


@scheduled
def _measure_ranges(schedule: Schedule, lengths: Buffer, ranges: Struct) -> None:
    count, chosen = ranges[0].size, kernel("ranges/windows.cu", "measure_ranges", "u64")
    schedule.launch(chosen, min(blocks_for(count), tuning.blocks), lengths, ranges, count)


def measure_ranges(ranges: Ranges) -> tuple[int, int]:
    """The length of the longest range, and that of all. It waits for the device."""
    lengths = full_of(0, (2,), UINT64)
    _measure_ranges(lengths, tuple(ranges))
    longest, total = lengths.get().tolist()
    return longest, total

"""Finding the ranges that an index marks, and checking its values."""

import sys
from typing import Any, NoReturn

import numpy as np

from ... import _cpu
from ..._engine.backends import backend_of
from ..._engine.bad_index import explain_offsets
from ..._engine.memory import to_host
from ..._model.calls import RangeReduce
from ..._model.dtypes import INT64
from ..._model.operands import Ranges
from ..._model.ranges import RangeSource, RangeSpec
from ..._model.specs import Array
from ..._model.windows import folded_places
from ..labels.by import sorted_by


def _own_copy(a: Any, like: Array) -> Array:
    """A copy as int64 on the device of `like`, which no thread can change once it is checked."""
    backend = backend_of(like)
    copy = backend.empty(a.shape, INT64)
    backend.copy(copy, a)
    return copy


def _explain_stops(length: int, axis: int, offsets: Array, stops: Array) -> NoReturn:
    who, given = "segment_reduce", {"offsets": to_host(offsets), "stops": to_host(stops)}
    for name, ends in given.items():
        if (outside := (ends < 0) | (ends > length)).any():
            k = outside.argmax()
            raise ValueError(
                f"{who}: {name}[{k}] is {ends[k]}, but axis {axis} of values has length {length}"
            )
    k = (given["stops"] < given["offsets"]).argmax()
    raise ValueError(
        f"{who}: stops[{k}] is {given['stops'][k]}, but offsets[{k}] is {given['offsets'][k]}, "
        "and a segment cannot stop before it starts"
    )


def _explain_times(range_spec: RangeSpec, on: Array, offsets: Array, order: object) -> NoReturn:
    places = np.arange(len(on)) if order is None else to_host(order)
    times = to_host(on)[places]
    missing: Array = times == np.iinfo(np.int64).min if range_spec.has_nat else np.isnan(times)
    if missing.any():
        what = "NaT" if range_spec.has_nat else "NaN"
        raise ValueError(
            f"rolling: on[{places[missing.argmax()]}] is {what}, but every place needs a time"
        ) from None
    falls = times[1:] < times[:-1]
    falls[to_host(offsets)[1:-1] - 1] = False
    if not falls.any():
        raise ValueError("rolling: on changed during the call") from None
    k, within = falls.argmax(), " within a group" * range_spec.grouped
    raise ValueError(
        f"rolling: on[{places[k + 1]}] is less than on[{places[k]}], but on cannot "
        f"decrease{within}; sort the rows by it first"
    ) from None


def _with_borders(range_spec: RangeSpec, offsets: Array, order: Array) -> Ranges:
    """Windows with a border, by group: each group's places are listed with its own pads around."""
    backend, extra, n = backend_of(order), range_spec.size - 1, len(order)
    if extra * len(offsets) > sys.maxsize // 16:
        raise MemoryError(
            f"rolling: the borders of windows of {range_spec.size} places are too large"
        )
    padded = offsets + backend.xp.arange(len(offsets)) * extra
    places = backend.xp.arange(n + (len(offsets) - 1) * extra)
    group = backend.segment_labels(padded, len(places))
    lengths = (offsets[1:] - offsets[:-1])[group]
    listed = offsets[group] + folded_places(
        places - padded[group] - range_spec.before, lengths, range_spec.border
    )
    starts = places[:n] + _own_copy(backend.segment_labels(offsets, n), order) * extra
    return Ranges(starts, starts + range_spec.size, order[listed], order)


def groups_of(work: RangeReduce, index: object, like: Array) -> tuple[Array, Any]:
    """`offsets` and `order` of the groups that windows stay within. Without `by` there is one."""
    if not work.range_spec.grouped:
        return _own_copy(np.array([0, work.shape[work.axis]]), like), None
    by = index[0] if type(index) is tuple else index
    return sorted_by("rolling", by, work.range_spec.groups, like)[1:]


def windows_of(range_spec: RangeSpec, index: object, offsets: Array, order: Any) -> Ranges:
    """The checked Ranges of the windows by key or by time, within these groups."""
    backend, parts = backend_of(offsets), index if type(index) is tuple else (index,)
    if range_spec.source is RangeSource.TIMED:
        try:
            return Ranges(
                backend.measure_windows(offsets, order, parts[-1], range_spec), None, order, order
            )
        except _cpu.BadIndex:
            _explain_times(range_spec, parts[-1], offsets, order)
    if range_spec.border:
        assert order is not None
        return _with_borders(range_spec, offsets, order)
    return Ranges(*backend.count_windows(offsets, range_spec.size, range_spec.before), order, order)


def ranges_of(work: RangeReduce, index: Any, like: Array) -> Ranges:
    """The checked Ranges that the index marks, on the device of `like`."""
    range_spec, length = work.range_spec, work.shape[work.axis]
    if range_spec.grouped or range_spec.source is RangeSource.TIMED:
        return windows_of(range_spec, index, *groups_of(work, index, like))
    if range_spec.source is RangeSource.OFFSETS:
        try:
            offsets = _own_copy(backend_of(like).checked_offsets(index, length), like)
        except _cpu.BadIndex:
            explain_offsets("segment_reduce", work.axis, length, index)
        return Ranges(offsets[:-1], offsets[1:])
    starts, stops = (_own_copy(x, like) for x in index)
    if bool(((starts < 0) | (stops < starts) | (stops > length)).any()):
        _explain_stops(length, work.axis, *index)
    return Ranges(starts, stops)

"""Two ways to roll within groups on the CPU, which list few of the windows as ranges."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU
from ..._engine.memory import allocate
from ..._model.calls import OrderWindows, RangeReduce, Rolling
from ..._model.operands import Ranges
from ..._model.order import OrderSpec
from ..._model.specs import Array
from ..._model.windows import Border, WindowSpec
from ..indexing.gather import gather_places
from ..indexing.scatter import scatter_places
from .listing import windows_of
from .window_order import order_windows
from .windows import kernels_give, roll

# The values, the second array and the mask.
Inputs: TypeAlias = tuple[Array, Array | None, Array | None]
RunRanges: TypeAlias = Callable[[RangeReduce, Array, Inputs, Ranges], None]


def _of_listed(
    run: RunRanges, work: RangeReduce, out: Array, inputs: Inputs, offsets: Array, order: Array
) -> None:
    """Write the results of these groups, in the order in which their places are listed."""
    run(work, out, inputs, windows_of(work.range_spec, None, offsets, order)._replace(targets=None))


def _room_for(places: int, work: RangeReduce, out: Array) -> tuple[Array, int]:
    """An array for the results of so many places, and its axis of those."""
    axis = work.axis + out.ndim - len(work.shape)  # quantiles may come first
    shape = (*out.shape[:axis], places, *out.shape[axis + 1 :])
    return allocate("rolling", shape, out.dtype, CPU), axis


def has_large_borders(work: RangeReduce, offsets: Array) -> bool:
    pads = (work.range_spec.size - 1) * (len(offsets) - 1)
    return bool(work.range_spec.border) and pads > max(offsets[-1] // 2, _most_listed())


def _most_listed() -> int:
    return 2 * _cpu.threshold("tile")


def roll_in_batches(
    run: RunRanges, work: RangeReduce, out: Array, inputs: Inputs, offsets: Array, order: Array
) -> None:
    """Each group is listed with its own pads, so a few small ones are taken at a time."""
    results, axis = _room_for(len(order), work, out)
    listed = offsets + np.arange(len(offsets)) * float(work.range_spec.size - 1)
    _, cuts = np.unique(listed[:-1] // _most_listed(), return_index=True)
    for first, end in pairwise([*cuts, len(offsets) - 1]):
        own, part = offsets[first : end + 1], slice(offsets[first], offsets[end])
        place = (*[slice(None)] * axis, part)
        _of_listed(run, work, results[place], inputs, own - own[0], order[part])
    scatter_places(out, order, results, axis)


def _are_contiguous(offsets: Array, order: Array | None) -> bool:
    """No `order` stands for all the places in turn."""
    return order is None or np.array_equal(
        order[offsets[1:] - 1] - order[offsets[:-1]] + 1, np.diff(offsets)
    )


def suits_plain_rolling(work: RangeReduce, offsets: Array, order: Array | None) -> bool:
    """Whether few windows reach the end of a group, and no more than one line is to be copied."""
    size, places = work.range_spec.size, int(offsets[-1])
    if places < _cpu.threshold("sorted_entries") or 8 * size * (len(offsets) - 1) > places:
        return False
    is_one_line = np.prod(work.shape) == work.shape[work.axis]
    return work.min_count <= size and (is_one_line or _are_contiguous(offsets, order))


def _roll_across_groups(work: RangeReduce, out: Array, inputs: Inputs) -> None:
    """The same windows without `by`. Those that reach beyond an end of the axis may be wrong."""
    (a, other, where), how, spec = inputs, work.how, work.range_spec
    windows = (WindowSpec(work.axis, spec.size, 1, 1, spec.before, work.shape[work.axis]),)
    if isinstance(how, OrderSpec):
        own = (spec.before,) * work.op.name.endswith("rank")
        plain = OrderWindows(work.shape, windows, work.op, how, Border.NONE, own=own)
        order_windows(plain, out, a, None, None, where)
        return
    assert how.fill is not None
    is_given = kernels_give(work.op, how.fill) if how.skips_nan else where is None
    rolling = Rolling(work.shape, windows, work.op, how, work.min_count)
    rolling = rolling._replace(blank=None if is_given else how.fill)
    roll(rolling._replace(is_plain=other is None and where is None), out, a, other, None, where)


def _ends_of(offsets: Array, reach: int) -> tuple[Array, Array, Array]:
    """Groups of only the first and the last `reach` places of each.

    Returns their offsets, where each of their places is listed, and its number within its group.
    """
    lengths = np.diff(offsets)
    kept = np.minimum(lengths, 2 * reach)
    own = np.concatenate([[0], np.cumsum(kept)])
    group = np.repeat(np.arange(len(kept)), kept)
    within = np.arange(own[-1]) - own[group]
    return own, offsets[group] + within + (within >= reach) * (lengths - kept)[group], within


def roll_plainly(
    run: RunRanges, work: RangeReduce, out: Array, inputs: Inputs, offsets: Array, order: Any
) -> None:
    """Roll across the groups, and then replace the windows that reach the end of one."""
    size, before = work.range_spec.size, work.range_spec.before
    own, listed, within = _ends_of(offsets, size)
    ends, axis = _room_for(len(listed), work, out)
    places = listed if order is None else order[listed]
    _of_listed(run, work, ends, inputs, own, places)
    reaches = (within < before) | (within > np.repeat(np.diff(own), np.diff(own)) - size + before)
    kept = np.flatnonzero(reaches)
    if _are_contiguous(offsets, order):
        # Places that ascend are set without scratch, so nothing fails once `out` has been written.
        kept = kept[np.argsort(places[kept])]
        ends, places = gather_places(ends, kept, axis), places[kept]
        _roll_across_groups(work, out, inputs)
        scatter_places(out, places, ends, axis)
        return
    shape = tuple(len(order) if d == work.axis else 1 for d in range(len(work.shape)))
    lined_up: Any = [
        x if x is None else gather_places(np.broadcast_to(x, work.shape), order, work.axis)
        for x in inputs
    ]
    results, _ = _room_for(len(order), work, out)
    _roll_across_groups(work._replace(shape=shape), results, lined_up)
    del lined_up
    scatter_places(results, listed[kept], gather_places(ends, kept, axis), axis)
    scatter_places(out, order, results, axis)

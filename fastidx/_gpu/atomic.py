"""Scatter by atomics on `out` itself."""

from typing import Any

import numpy as np

from .._model.calls import OutMode, Scatter
from .._model.dtypes import BOOL, INT64, UINT64
from .._model.ops import EXTREMES, Reduction, State
from . import layout, sources, tuning
from .buffers import Buffer
from .cells import Table
from .indices import Labels
from .layout import axes_struct, nearest_last
from .operands import Source, element_type, spelling, target_struct
from .schedule import Schedule, blocks_for, kernel, scheduled

_ON_BOOLEANS = {State.ALL: State.MIN, State.ANY: State.MAX, State.SUM: State.MAX}
_IN_ANY_ORDER = EXTREMES | {State.AND, State.OR, State.XOR, State.ANY, State.ALL}


def suits_atomics(out: Buffer, reduction: Reduction, mode: OutMode) -> bool:
    """Whether atomics on `out` give the very bits that any other way does."""
    state, integers = reduction.state, reduction.domain == INT64 and out.dtype.kind in "iu"
    if element_type(out, True) == "Dynamic" or reduction.skips_nan:
        return False
    if mode is OutMode.OVERWRITTEN:
        zero = reduction.fill is not None and not any(reduction.fill.data)
        return integers and zero and state in (State.SUM, State.OR, State.XOR)
    # An atomic narrows a value to the type of `out` before it compares it.
    in_any_order = state in _IN_ANY_ORDER and reduction.cast_to == out.dtype
    return mode is OutMode.INCLUDED and (in_any_order or (integers and state is State.SUM))


def update_atomically(
    work: Scatter, out: Buffer, values: Buffer, weights: Buffer | None, labels: Labels
) -> None:
    """It writes `out` at once, so the caller must have verified the labels."""
    shape, reduction = work.indexing.shape, work.reduction
    assert reduction is not None
    if 0 in shape or not out.size:
        return
    state, stored = reduction.state, out.dtype
    state = _ON_BOOLEANS.get(state, state) if stored == BOOL else state
    if stored.kind == "i" and state not in EXTREMES:  # other ops give the same bits unsigned
        stored = np.dtype(f"u{stored.itemsize}")
    cast_to = out.dtype if reduction.cast_to is None else reduction.cast_to
    source, table = Source(shape, values, weights, None, cast_to), Table(out.strides, work.indexing)
    bins, steps, unit = table.cells(range(len(shape)))
    axes = layout.axes(shape, out=table.strides, index=labels.strides, cell=steps, **source.strides)

    # Bins must leave room for several blocks at once, and have enough blocks to fill the device.
    room, unbinned = out.size * max(stored.itemsize, 4), blocks_for(layout.size(axes))
    blocks = min(layout.size(axes) // (tuning.entries_per_bin * out.size), tuning.blocks, unbinned)
    binned = room <= tuning.bin_bytes // tuning.binned_blocks
    binned = binned and blocks * tuning.binned_grid_ratio >= min(unbinned, tuning.blocks)
    types = spelling(stored), spelling(UINT64 if reduction.domain == INT64 else reduction.domain)
    labels.schedule.launch(
        kernel(
            "atomic.cu",
            "scatter_atomic",
            *(sources.OPS[Reduction(state, reduction.domain).kernel_name], *types, source.traits),
            *(element_type(labels.index, source.typed), binned),
        ),
        blocks if binned else unbinned,
        *(axes_struct(nearest_last(axes, "values", "index", "out")), labels.struct()),
        *(axes_struct(table.slots("out")), source.struct, axes_struct(bins), unit),
        target_struct(out),
        shared=room if binned else 0,
    )


@scheduled
def scatter_atomic(
    schedule: Schedule,
    work: Scatter,
    out: Buffer,
    values: Buffer,
    weights: Buffer | None,
    index: Any,
    where: None,
) -> None:
    labels = Labels(schedule, work.indexing, index)
    labels.verify()
    update_atomically(work, out, values, weights, labels)

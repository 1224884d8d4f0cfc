"""Deterministic scatter with a reducing op, and so also reductions by group."""

import math
from typing import Any

from .._arrays.operands import SortedLabels
from .._model.calls import OutMode, Scatter
from .._model.specs import Shape
from . import layout, tuning
from .atomic import suits_atomics, update_atomically
from .buffers import Buffer
from .cells import Cells, Table
from .gather import add_fill
from .indices import Labels
from .layout import axes_struct
from .operands import Sink, Source, blank_for, element_type, values_for
from .reduction_tree import BYTE, ReductionTree, Segments
from .schedule import Schedule, divide_up, kernel, scheduled
from .sort import sort
from .sources import BATCH, BLOCK, WARP
from .states import resumable
from .tables import by_table, cell_kind


def _by_bins(shape: Shape, labels: Labels, table: Table, source: Source, sink: Sink) -> bool:
    """Scatter by way of bins in shared memory, if there are few enough."""
    schedule, cells, partial_size = labels.schedule, sink.out.size, sink.op.partial_size
    warps = min(tuning.bin_bytes // (cells * partial_size), BLOCK // WARP)
    width = math.prod(shape[table.entry_dims.stop :])
    elements = math.prod(shape)
    if (
        warps < tuning.fewest_warps
        or sink.op.is_large
        or width > tuning.binned_width
        or elements < tuning.entries_per_bin * cells
    ):
        return False
    bins, axes, unit = Cells.of(shape, table, labels, source)
    each = warps * max(tuning.entries_per_bin * cells // 2, WARP * BATCH)
    blocks = min(divide_up(elements, each), tuning.blocks)
    partials = schedule.empty((blocks * cells * partial_size,), BYTE)
    index_type = element_type(labels.index, source.typed)
    schedule.launch(
        kernel("scatter.cu", "fill_bins", sink.op.name, source.traits, index_type),
        blocks,
        *(axes_struct(axes), labels.struct(checks=True), source.struct, unit, cells, partials),
        shared=warps * cells * partial_size,
        block=warps * WARP,
    )
    labels.verify()
    ReductionTree(schedule, bins, [], [], source, sink).merge(partials, blocks)
    return True


@scheduled
@resumable
def scatter(
    schedule: Schedule,
    work: Scatter,
    out: Buffer,
    values: Buffer,
    weights: Buffer | None,
    index: Any,
    where: None,
    first_position: int,
) -> None:
    shape, reduction = work.indexing.shape, work.reduction
    assert reduction is not None
    values = values_for(schedule, reduction, values)
    labels = None if type(index) is SortedLabels else Labels(schedule, work.indexing, index)

    def write_blank() -> None:
        if work.mode is OutMode.OVERWRITTEN and (blank := blank_for(reduction)):
            add_fill(schedule, out, blank)

    idle = 0 in shape or not out.size
    if labels and (idle or suits_atomics(out, reduction, work.mode)):
        labels.verify()
        write_blank()
        return update_atomically(work, out, values, weights, labels)
    if idle:
        return write_blank()

    source = Source(shape, values, weights, None, reduction.cast_to)
    sink = Sink(schedule, out, reduction, source.typed, work.mode, first_position)
    table = Table(out.strides, work.indexing)
    if labels and _by_bins(shape, labels, table, source, sink):
        return None
    varies = labels.strides if labels else (0,) * len(shape)
    spread = table.spread(varies)
    width = math.prod(n for d, n in enumerate(shape) if d not in spread)
    is_narrow = width <= tuning.table_width and math.prod(shape) < tuning.narrow_below
    if labels and is_narrow and (kind := cell_kind(reduction)):
        every = Cells.of(shape, table, labels, source)
        return by_table(kind, every, labels, source, sink, write_blank)
    cells, steps, unit = table.cells(spread)
    axes = layout.axes(shape, out=table.strides, **source.strides)
    lanes = [each for d, each in enumerate(axes) if d not in spread]
    entries = [each.with_strides(out=0) for d, each in enumerate(axes) if d in spread]

    if labels:
        keys = [layout.axis(shape[d], index=varies[d], cell=steps[d]) for d in sorted(spread)]
        found = sort(keys, labels, unit, layout.size(cells))
        unique, offsets = found.runs() if found.cells > found.order.size else (None, found.starts())
        order = found.order
        labels.verify()
    else:
        unique, offsets, order = index.unique, index.offsets, index.order
    if unique and unique.size < layout.size(cells):
        write_blank()
    segments = Segments(
        offsets.size - 1, order.size, offsets, unique, order, order.dtype.itemsize == 8
    )
    return ReductionTree(schedule, lanes, entries, cells, source, sink).run(segments)

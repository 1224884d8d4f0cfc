"""Scatter with "set": unless all entries are alike, find each cell's last one and copy that."""

from typing import Any

from ..._model.calls import Scatter
from ..._model.dtypes import INT64
from ..._model.indexing import Bounds
from ..._model.operands import SortedLabels
from ..._model.specs import Shape
from .. import layout, tuning
from ..buffers import Buffer, dense_strides
from ..gather.move import add_copy, move
from ..indices.cells import Table, cell_table
from ..indices.labels import Labels, index_struct, label_type
from ..layout import Axis, axes_struct, broadcast_strides, nearest_last
from ..operands import Source, data_struct, is_typed, spelling, target_struct
from ..schedule import Schedule, blocks_for, kernel, scheduled


def _claim(
    entries: list[Axis], labels: Labels, source: Source, unit: int, cells: int
) -> tuple[Buffer, Buffer | None]:
    """Find the last entry of each cell, or -1 if it has none.

    Returns those, and the cell that each belongs to, which is None if the k-th belongs to cell k.
    """
    schedule, n = labels.schedule, layout.size(entries)
    winners, named, bits = cell_table(schedule, cells, n, label_type(n), 0xFF)
    types = labels.type(source.typed), spelling(winners.dtype)
    schedule.launch(
        kernel("scatter/assign.cu", "claim", *types),
        blocks_for(n),
        *(axes_struct(entries), labels.struct(checks=True), unit, data_struct(source.data)),
        *(winners, named, bits),
    )
    labels.verify()
    return winners, named


def _last_of_groups(schedule: Schedule, plan: SortedLabels) -> tuple[Buffer, Buffer | None]:
    """What `_claim` returns, read from a plan."""
    winners = schedule.empty(plan.unique.shape, INT64)
    chosen, n = kernel("scatter/assign.cu", "last_of_groups", "i64"), winners.size
    schedule.launch(chosen, blocks_for(n, 1), plan.offsets, plan.order, n, winners)
    return winners, plan.unique


def _write_all(out: Buffer, values: Buffer, table: Table, labels: Labels, shape: Shape) -> None:
    """Have every entry write its row, where all entries have the same one."""
    schedule, slots = labels.schedule, table.slots("out")
    if values.dtype != out.dtype:
        given, values = values.unbroadcast(), schedule.empty(values.unbroadcast().shape, out.dtype)
        add_copy(schedule, values, given)
    strides = broadcast_strides(values, len(shape))
    elements = layout.axes(shape, out=table.strides, index=labels.strides, values=strides)
    offsets = out.misalignment, values.misalignment, 8  # wider stores cannot be volatile
    elements, word = layout.in_words(
        nearest_last(elements, "index"), out.dtype.itemsize, slots, offsets
    )
    labels.verify()
    schedule.launch(
        kernel("scatter/assign.cu", "write_all", word, labels.type(is_typed(shape))),
        blocks_for(layout.size(elements)),
        *(axes_struct(elements), labels.struct(), axes_struct(slots)),
        *(data_struct(values), target_struct(out)),
    )


@scheduled
def assign(
    schedule: Schedule, work: Scatter, out: Buffer, values: Buffer, _: None, index: Any, where: None
) -> None:
    shape = work.indexing.shape
    # A plan knows the last entry of each slot, but a view of the values may drop that entry.
    by_plan = type(index) is SortedLabels and not values.drops
    labels = None if by_plan else Labels(schedule, work.indexing, index)
    if 0 in shape or not out.nbytes:
        return labels.verify() if labels else None
    source, table = Source(shape, values), Table(out.strides, work.indexing)
    varies = labels.strides if labels else (0,) * len(shape)
    drops = source.strides["value_rows"] if values.drops else varies
    spread = table.spread(varies, drops)  # along these axes each place has winners of its own
    cells, steps, unit = table.cells(spread)
    axes = layout.axes(shape, out=table.strides, index=varies, cell=steps, **source.strides)
    entries, lanes = layout.split_axes(axes, spread)

    are_alike = not (values.rows or any(axes[d].stride("values") for d in table.entry_dims))
    has_few_repeats = layout.size(entries) <= 2 * layout.size(cells)
    if labels and are_alike and (layout.size(lanes) <= tuning.narrow_row or has_few_repeats):
        return _write_all(out, values, table, labels, shape)
    if labels:
        winners, named = _claim(entries, labels, source, unit, layout.size(cells))
    else:
        winners, named = _last_of_groups(schedule, index)
    sources = [each.with_strides(out=0, index=0, cell=0) for each in entries]
    struct = index_struct(winners, Bounds.DROP, layout.size(entries)), spelling(winners.dtype)
    if named is None:
        strides = dense_strides([each.length for each in cells], winners.dtype.itemsize)
        cells = [each.with_strides(index=s) for each, s in zip(cells, strides, strict=True)]
        return move(schedule, out, nearest_last(cells + lanes, "out"), source, struct, sources)
    listed = layout.axis(named.size, index=winners.dtype.itemsize, cell=1)
    elements = [listed, *nearest_last(lanes, "out")]
    return move(schedule, out, elements, source, struct, sources, (named, cells))

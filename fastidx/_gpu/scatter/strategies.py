"""The choice of a way for a deterministic scatter with a reducing op."""

import math
from typing import Any

from ..._model.calls import OutMode, Scatter
from ..._model.operands import Data, KernelIndex, SortedLabels
from ..._model.specs import Array
from .. import layout, tuning
from ..buffers import Buffer, ComposedPlan
from ..gather.move import add_fill
from ..indices.cells import Cells, Table
from ..indices.labels import Labels
from ..operands import Sink, Source, blank_for, values_for
from ..reduce.states import resumable
from ..schedule import Schedule, scheduled
from ..segments.by_index import segments_of_labels, segments_of_plan, with_composed_rows
from ..segments.tiles import Ends, reduce_tiles
from .atomic import suits_atomics, update_atomically
from .bins import by_bins
from .elements import Elements
from .extremes import by_extremes, has_extremes
from .totals import by_totals, has_totals


@scheduled
@resumable
def _scatter(
    schedule: Schedule,
    work: Scatter,
    out: Buffer,
    values: Buffer,
    weights: Buffer | None,
    index: Any,
    where: Buffer | None,
    first_position: int,
) -> None:
    shape, reduction = work.indexing.shape, work.reduction
    assert reduction is not None
    values = values_for(schedule, reduction, values)
    is_plan = type(index) in (SortedLabels, ComposedPlan)
    labels = None if is_plan else Labels(schedule, work.indexing, index)

    def write_blank() -> None:
        if work.mode is OutMode.OVERWRITTEN and (blank := blank_for(reduction)):
            add_fill(schedule, out, blank)

    if 0 in shape or not out.size:
        if labels:
            labels.verify()
        return write_blank()

    source = Source(shape, values, weights, where, reduction.cast_to)
    sink = Sink(schedule, out, reduction, source.typed, work.mode, first_position)
    table = Table(out.strides, work.indexing)
    varies = labels.strides if labels else (0,) * len(shape)
    spread = table.spread(varies)
    axes = layout.axes(shape, out=table.strides, **source.strides)
    entries, lanes = layout.split_axes(axes, spread)
    cells, steps, unit = table.cells(spread)

    if labels:
        n, is_narrow = math.prod(shape), layout.size(lanes) <= tuning.narrow_row
        elements = Elements(Cells.of(shape, table, labels, source), labels, source)
        if has_totals(reduction) and by_totals(elements, spread, reduction, sink):
            return None
        is_atomic = not where and suits_atomics(out, reduction, work.mode)
        if is_atomic and (is_narrow or n <= tuning.atomic_rows):
            labels.verify()
            write_blank()
            return update_atomically(work, out, values, weights, labels)
        if is_narrow and by_bins(elements, sink):
            return None
        if is_narrow and has_extremes(reduction) and n < tuning.narrow_below:
            return by_extremes(elements, reduction, sink, write_blank)
        keys = [layout.axis(shape[d], index=varies[d], cell=steps[d]) for d in sorted(spread)]
        segments = segments_of_labels(labels, keys, unit, layout.size(cells))
    else:
        segments = segments_of_plan(index)
    if segments.unique and segments.unique.size < layout.size(cells):
        write_blank()
    entries = [each.with_strides(out=0) for each in entries]
    return reduce_tiles(schedule, lanes, entries, segments, source, Ends.of(sink, cells))


def scatter(
    work: Scatter,
    out: Array,
    values: Data,
    weights: Data | None,
    index: KernelIndex,
    *rest: object,
    **named: object,
) -> None:
    assert work.reduction is not None
    if not work.reduction.ones:
        index = with_composed_rows(work.indexing, index, values, weights)
    _scatter(work, out, values, weights, index, *rest, **named)

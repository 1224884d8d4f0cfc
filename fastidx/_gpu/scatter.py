"""Deterministic scatter with a reducing op, and so also reductions by group."""

import math

import numpy as np

from .._core.dtypes import INT64
from .._core.work import Array, Indexing, Reduction, Values
from . import layout, tuning
from .atomic import update_atomically
from .gather import copy
from .indices import Labels, Table
from .launch import divide_up, kernel, launch
from .layout import axes_struct, dense_strides
from .memory import empty, on_device
from .operands import Sink, Source, element_type, recipe_for
from .reduce import Reducer, Segments
from .sort import sort
from .sources import BATCH, BLOCK, WARP


def _suits_atomics(out: Array, reduction: Reduction, old: str) -> bool:
    """Whether atomics on `out` give the very bits that any other way does."""
    op, integers = reduction.kernel, reduction.domain == INT64 and out.dtype.kind in "iu"
    if element_type(out, True) == "Dynamic":
        return False
    if old == "overwritten":
        zero = reduction.fill is not None and not reduction.fill
        return integers and zero and op in ("sum", "or", "xor")
    return old == "included" and (
        op in ("min", "max", "and", "or", "xor", "any", "all") or (integers and op == "sum")
    )


def _by_bins(indexing: Indexing, labels: Labels, table: Table, source: Source, sink: Sink) -> bool:
    """Scatter by way of bins in shared memory, if there are few enough."""
    shape, cells, tally = indexing.shape, sink.out.size, sink.recipe.tally
    warps = min(tuning.bin_bytes // (cells * tally), BLOCK // WARP)
    width = math.prod(shape[table.entry_dims.stop :])
    elements = math.prod(shape)
    if warps < 2 or width > tuning.binned_width or elements < tuning.entries_per_bin * cells:
        return False
    bins, steps, unit = table.cells(range(len(shape)))
    lengths = [n if d in table.entry_dims else 1 for d, n in enumerate(shape)]
    positions = [s * (n > 1) for n, s in zip(lengths, dense_strides(lengths), strict=True)]
    work = layout.axes(
        shape, index=labels.strides, cell=steps, position=positions, **source.strides
    )
    each = warps * max(tuning.entries_per_bin * cells // 2, WARP * BATCH)
    blocks = min(divide_up(elements, each), tuning.blocks)
    tallies = empty((blocks * cells * tally,), np.dtype(np.uint8))
    index_type = element_type(labels.index, source.typed)
    launch(
        kernel("scatter.cu", "fill_bins", sink.recipe.name, source.form, index_type),
        blocks,
        *(axes_struct(work), labels.struct(checks=True), source.struct, unit, cells, tallies),
        shared=warps * cells * tally,
        block=warps * WARP,
    )
    labels.verify()
    Reducer(bins, [], [], source, sink).merge(tallies, blocks)
    return True


def scatter(out: Array, indexing: Indexing, values: Values, reduction: Reduction, old: str) -> None:
    shape, plan = indexing.shape, indexing.groups
    labels = Labels(out.shape, indexing) if indexing.terms else None
    blank = reduction.fill if old == "overwritten" else None
    idle = 0 in shape or not out.size
    if idle or (labels and _suits_atomics(out, reduction, old)):
        if labels:
            labels.verify()
        if blank is not None:
            copy(out, blank)
        if labels and not idle:
            update_atomically(out, indexing, labels, values, reduction)
        return

    source, table = Source(values, shape, reduction.via), Table(out.shape, out.strides, indexing)
    recipe = recipe_for(reduction, source.data.dtype, source.typed)
    sink = Sink(out, reduction, recipe, source.typed, old)
    if labels and _by_bins(indexing, labels, table, source, sink):
        return
    index = labels.strides if labels else (0,) * len(shape)
    spread = {d for d in range(len(shape)) if index[d]} | {*table.entry_dims}
    cells, steps, unit = table.cells(spread)
    work = layout.axes(shape, out=table.strides, **source.strides)
    lanes = [each for d, each in enumerate(work) if d not in spread]
    entries = [each.with_strides(out=0) for d, each in enumerate(work) if d in spread]

    unique: Array | None
    if plan:
        unique, offsets, order = map(on_device, plan)
    else:
        assert labels is not None
        keys = [layout.axis(shape[d], index=index[d], cell=steps[d]) for d in sorted(spread)]
        found = sort(keys, labels, unit, layout.size(cells), source.typed)
        order = found.order
        unique, offsets = found.runs() if found.cells > len(order) else (None, found.starts())
        labels.verify()
    segments = Segments(len(offsets) - 1, len(order), offsets, unique, order, order.itemsize == 8)
    covers_all = unique is None or (plan is not None and len(unique) == layout.size(cells))
    Reducer(lanes, entries, cells, source, sink).run(segments, None if covers_all else blank)

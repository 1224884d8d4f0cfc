"""Scatter with "set": find each cell's last entry, then copy only those."""

import numpy as np

from .._core.dtypes import INT64
from .._core.work import Array, Data, Indexing, Rows, Values
from . import layout, tuning
from .gather import move
from .indices import Labels, Table, index_struct
from .launch import blocks_for, kernel, launch
from .layout import Axis, axes_struct, dense_strides, nearest_last
from .memory import filled, on_device
from .operands import Source, data_struct, element_type, spelling


def _claim(
    entries: list[Axis], labels: Labels, source: Source, unit: int, cells: int
) -> tuple[Array, Array | None]:
    """The last entry of each cell, or -1; and which cells those are, unless all in order."""
    n = layout.size(entries)
    bits = (2 * n - 1).bit_length() if cells > tuning.table_ratio * n else 0
    dtype = np.dtype(np.int32) if n < tuning.narrow_below else INT64
    winners = filled((1 << bits if bits else cells,), dtype, 0xFF)
    named = filled(winners.shape, INT64, 0xFF) if bits else None
    launch(
        kernel("assign.cu", "claim", element_type(labels.index, source.typed), spelling(dtype)),
        blocks_for(n),
        *(axes_struct(entries), labels.struct(checks=True), unit, data_struct(source.data)),
        *(winners, named, bits),
    )
    labels.verify()
    return winners, named


def assign(out: Array, indexing: Indexing, values: Data) -> None:
    shape, plan = indexing.shape, indexing.groups
    labels = None if plan else Labels(out.shape, indexing)
    if 0 in shape or not out.nbytes:
        return labels.verify() if labels else None
    source, table = Source(Values(values), shape), Table(out.shape, out.strides, indexing)
    index = labels.strides if labels else (0,) * len(shape)
    drops = source.strides["value_rows"] if isinstance(values, Rows) and values.drops else index
    # Along these axes each place has winners of its own.
    spread = {d for d in range(len(shape)) if index[d] or drops[d]} | {*table.entry_dims}
    cells, steps, unit = table.cells(spread)
    work = layout.axes(shape, out=table.strides, index=index, cell=steps, **source.strides)
    entries = [each for d, each in enumerate(work) if d in spread]
    lanes = [each for d, each in enumerate(work) if d not in spread]

    if labels:
        winners, named = _claim(entries, labels, source, unit, layout.size(cells))
    else:
        assert plan is not None
        named, offsets, order = map(on_device, plan)
        if not len(named):
            return None
        winners = order[offsets[1:] - 1]
    sources = [each.with_strides(out=0, index=0, cell=0) for each in entries]
    struct = index_struct(winners, "drop", layout.size(entries)), spelling(winners.dtype)
    if named is None:
        strides = dense_strides([each.length for each in cells], winners.itemsize)
        cells = [each.with_strides(index=s) for each, s in zip(cells, strides, strict=True)]
        return move(out, nearest_last(cells + lanes, "out"), source, struct, sources)
    listed = layout.axis(len(named), index=winners.itemsize, cell=1)
    return move(out, [listed, *nearest_last(lanes, "out")], source, struct, sources, (named, cells))

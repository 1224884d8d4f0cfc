"""The second half of a softmax: scaling each value by its group's peak and factor."""

import math

from ..._model.indexing import Bounds, Indexing, IndexKind, IndexSpec
from .. import layout
from ..buffers import Buffer
from ..indices.cells import Table
from ..indices.labels import Labels, label_type
from ..layout import axes_struct, nearest_last
from ..operands import Source, element_type, target_struct
from ..schedule import Schedule, blocks_for, kernel, scheduled
from .offsets import add_labels


def _scale(
    schedule: Schedule, out: Buffer, data: Buffer, scales: Buffer, indexing: Indexing, index: object
) -> None:
    if not out.size:
        return
    if indexing.bounds is Bounds.LABELS:  # they were checked while the scales were found
        indexing = indexing._replace(bounds=Bounds.DROP)
    labels, source = Labels(schedule, indexing, index), Source(out.shape, data)
    table = Table([s // scales.dtype.itemsize for s in scales.strides], indexing)
    elements = layout.axes(
        out.shape, out=out.strides, cell=table.strides, index=labels.strides, **source.strides
    )
    types = (element_type(array, source.typed) for array in (out, labels.index))
    schedule.launch(
        kernel("groups/softmax.cu", "softmax", source.traits, *types),
        blocks_for(out.size),
        *(axes_struct(nearest_last(elements, "out")), labels.struct()),
        *(axes_struct(table.slots("cell")), source.struct, scales, target_struct(out)),
    )


softmax = scheduled(_scale)


@scheduled
def softmax_groups(
    schedule: Schedule,
    out: Buffer,
    data: Buffer,
    scales: Buffer,
    axis: int,
    entry_dims: int,
    offsets: Buffer,
    order: Buffer | None,
) -> None:
    entries, dtype = out.shape[axis : axis + entry_dims], label_type(offsets.size)
    drops = order and order.size < math.prod(entries)
    labels = schedule.filled(entries, dtype, 0xFF) if drops else schedule.empty(entries, dtype)
    add_labels(schedule, labels, offsets, order)
    index_spec = IndexSpec(IndexKind.FLAT, (axis, 1), Bounds.DROP)
    indexing = Indexing(
        "size", scales.shape, out.shape, axis, 1, entry_dims, Bounds.DROP, index_spec
    )
    _scale(schedule, out, data, scales, indexing, labels)

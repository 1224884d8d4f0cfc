"""Gather: the choice between the kernel for narrow, dense rows and the one for any layout."""

from ..._model.calls import Gather
from ..._model.indexing import Bounds
from ..._model.layout import span
from .. import layout, sources, tuning
from ..buffers import Buffer, alignment
from ..indices.cells import Table
from ..indices.labels import Labels
from ..layout import divisor_struct, merged, nearest_last
from ..operands import Source, is_typed
from ..schedule import Schedule, Struct, divide_up, kernel, scheduled
from .move import add_fill, move

_TILE = sources.BLOCK * sources.constant("gather/rows.cu", "kRowsBatch")


def _take_rows(
    out: Buffer, a: Buffer, table: Table, labels: Labels, index: tuple[Struct, str], zeros: bool
) -> bool:
    """Returns False, having done nothing, unless the layout is the one that rows.cu takes."""
    if a.dtype != out.dtype or index[1] == "Dynamic" or not a.size:
        return False
    item, dims = a.dtype.itemsize, table.entry_dims
    axes = layout.axes(out.shape, values=table.strides, index=labels.strides)
    tables, entries, rows = (
        merged(x) for x in (axes[: dims.start], axes[dims.start : dims.stop], axes[dims.stop :])
    )
    slots, row = merged(table.slots("values")), layout.size(rows)
    is_dense = (
        merged(layout.axes(out.shape, out=out.strides)) == [layout.axis(out.size, out=item)]
        and entries == [layout.axis(layout.size(entries), index=labels.index.dtype.itemsize)]
        and (row == 1 or rows == [layout.axis(row, values=item)])
        and len(tables) == len(slots) == 1
        and not tables[0].stride("index")
    )
    if not is_dense or row * item > tuning.gathered_row:
        return False
    strides = tables[0].stride("values"), slots[0].stride("values")
    word = alignment(row * item, a.misalignment, out.misalignment, *strides)
    begin, end = span(a.shape, a.strides, item)
    if begin or max(out.nbytes // word, end // word, labels.extent) >= tuning.narrow_below:
        return False
    divisors = divisor_struct(entries[0].length), divisor_struct(row * item // word)
    labels.schedule.launch(
        kernel("gather/rows.cu", "take_rows", f"Word<{word}>", index[1], tables[0].length > 1),
        divide_up(out.nbytes // word, _TILE),
        *((out.nbytes // word, *divisors, *(n // word for n in strides), zeros), index[0], a, out),
    )
    return True


@scheduled
def gather(
    schedule: Schedule, work: Gather, out: Buffer, a: Buffer, _: None, index: object, where: None
) -> None:
    labels, checks = Labels(schedule, work.indexing, index), work.fresh and out.nbytes > 0
    if not checks:
        labels.verify()
    if not out.nbytes:
        return
    table, zeros = Table(a.strides, work.indexing), not any(work.fill.data)
    if work.indexing.bounds is Bounds.DROP and not zeros:
        add_fill(schedule, out, work.fill)
    index = labels.struct(checks), labels.type(is_typed(out.shape))
    if not _take_rows(out, a, table, labels, index, zeros):
        elements = layout.axes(
            out.shape, out=out.strides, values=table.strides, index=labels.strides
        )
        elements, source = nearest_last(elements, "out"), Source(a.shape, a)
        move(schedule, out, elements, source, index, table.slots("values"), zeros=zeros)
    if checks:
        labels.verify()

"""Sums over the links between the rows of two tables."""

from typing import Any

from ..._model.calls import Link, Links
from ..._model.dtypes import COMPLEX128, FLOAT64
from ..._model.operands import KernelIndex, SortedLabels, View
from ..._model.specs import Array, Scalar
from .. import layout
from ..buffers import Buffer, ComposedPlan
from ..gather.move import add_fill
from ..indices.labels import Labels
from ..layout import axes_struct, broadcast_strides
from ..operands import Source, TypedOp, element_type, spelling, target_struct
from ..schedule import Schedule, scheduled
from .by_index import segments_of_labels, segments_of_plan, with_composed_rows
from .tiles import Ends, reduce_tiles

_STATE_BYTES = 24  # of a LinkSum


@scheduled
def _sum_links(
    schedule: Schedule,
    work: Links,
    out: Buffer,
    terms: Buffer,
    others: Buffer,
    index: Any,
    own: Buffer,
) -> None:
    indexing, shares = work.indexing, work.what is Link.SHARES
    shape, dims = indexing.shape, indexing.entry_dims
    if 0 in shape:
        return add_fill(schedule, out, Scalar.zero(out.dtype))
    source = Source(shape, others, None if shares else terms)
    own_terms = terms if shares else own
    strides = {"out": out, "index": own, "mask": own_terms}
    table = layout.axes(
        out.shape, **{k: broadcast_strides(a, out.ndim) for k, a in strides.items()}
    )
    slots, linked = table[: indexing.axes], layout.axes(shape, **source.strides)
    lanes = [
        x.with_strides(**{name: y.stride(name) for name in strides})
        for x, y in zip(linked[dims:], table[indexing.axes :], strict=True)
    ]
    if type(index) in (SortedLabels, ComposedPlan):
        segments = segments_of_plan(index)
    else:
        labels = Labels(schedule, indexing, index)
        keys = layout.axes(shape, index=labels.strides)[:dims]
        segments = segments_of_labels(labels, keys, 1, labels.extent)
    if segments.unique and segments.unique.size < layout.size(slots):  # some rows have no links
        add_fill(schedule, out, Scalar.zero(out.dtype))

    what, accumulator = f"Link::{work.what.name.lower()}", FLOAT64 if shares else COMPLEX128
    name = f"TypedOp<LinkSum<{what}>, {spelling(accumulator)}, {_STATE_BYTES}>"
    types = {element_type(a, source.typed) for a in strides.values()}
    ends = Ends(
        TypedOp(name, accumulator, _STATE_BYTES, False),
        f"Linking<{what}, {types.pop() if len(types) == 1 else 'Dynamic'}>",
        (axes_struct(slots), *map(target_struct, strides.values()), work.nan_as),
    )
    return reduce_tiles(schedule, lanes, linked[:dims], segments, source, ends)


def sum_links(
    work: Links, out: Array, terms: object, others: View, index: KernelIndex, own: Array
) -> None:
    if out.size:
        _sum_links(
            work, out, terms, others, with_composed_rows(work.indexing, index, others, terms), own
        )

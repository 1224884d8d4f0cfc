"""Copies of any layout, perhaps through an index or to another type."""

from collections.abc import Sequence

from ..._model.dtypes import numeric_kind
from ..._model.indexing import Bounds
from ..._model.specs import Scalar
from .. import layout
from ..buffers import Buffer
from ..indices.labels import index_struct
from ..layout import Axis, axes_struct, nearest_last
from ..operands import Source, element_type, is_typed, target_struct
from ..schedule import Schedule, Struct, blocks_for, kernel, scheduled


def as_moved(
    elements: list[Axis], others: Sequence[Axis], data: Buffer, out: Buffer
) -> tuple[list[Axis], str, str]:
    """The axes of a copy from `data` to `out`, and the two element types that it needs.

    `others` are any further axes that lead to its elements.
    """
    if data.dtype == out.dtype:
        offsets = out.misalignment, data.misalignment, data.row_stride
        group, word = layout.in_words(elements, out.dtype.itemsize, others, offsets)
        return group, word, word
    if None in (numeric_kind(data.dtype), numeric_kind(out.dtype)):
        raise TypeError(f"{data.dtype} cannot be converted to {out.dtype} on a GPU")
    typed = is_typed((layout.size(elements),))
    types = element_type(data, typed), element_type(out, typed)
    return (elements, "Dynamic", "Dynamic") if "Dynamic" in types else (elements, *types)


def move(
    schedule: Schedule,
    out: Buffer,
    elements: list[Axis],
    source: Source,
    index: tuple[Struct, str] | None = None,
    slots: Sequence[Axis] = (),
    destinations: tuple[Buffer | None, Sequence[Axis]] = (None, ()),
    zeros: bool = False,
) -> None:
    """Launch the kernel `move`; `index` is a struct and its element type."""
    places, cells = destinations
    elements, *types = as_moved(elements, [*slots, *cells], source.data, out)
    struct, index_type = index or (index_struct(None, Bounds.DROP, 0), "void")
    schedule.launch(
        kernel("gather/move.cu", "move", *types, index_type, source.sparse or places is not None),
        blocks_for(layout.size(elements)),
        *(axes_struct(elements), struct, axes_struct(slots), source.struct),
        *((places, axes_struct(cells)), target_struct(out), zeros),
    )


def add_copy(schedule: Schedule, out: Buffer, data: Buffer, where: Buffer | bool = True) -> None:
    if out.nbytes and where:
        source = Source(out.shape, data, mask=None if isinstance(where, bool) else where)
        elements = layout.axes(out.shape, out=out.strides, **source.strides)
        move(schedule, out, nearest_last(elements, "out"), source)


def add_fill(schedule: Schedule, out: Buffer, value: Scalar) -> None:
    add_copy(schedule, out, schedule.constant(value))


copy = scheduled(add_copy)

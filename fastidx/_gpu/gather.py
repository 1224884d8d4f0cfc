"""Copies through an index, and softmax."""

from collections.abc import Sequence

from .._core.arrays import address
from .._core.dtypes import COMPLEX128, rank
from .._core.work import Array, Data, Indexing, Rows, Values
from . import layout
from .indices import Labels, Table, index_struct
from .launch import Struct, blocks_for, kernel, launch
from .layout import Axis, axes_struct, nearest_last
from .operands import Source, element_type, is_typed, target_struct


def as_moved(
    elements: list[Axis], others: Sequence[Axis], data: Data, out: Array
) -> tuple[list[Axis], str, str]:
    """The axes of a copy from `data` to `out`, and the two element types that it needs.

    `others` are any further axes that lead to its elements.
    """
    if data.dtype == out.dtype:
        starts = (address(data.array), data.stride) if isinstance(data, Rows) else (address(data),)
        group, word = layout.in_words(elements, out.itemsize, others, (address(out), *starts))
        return group, word, word
    if None in (rank(data.dtype), rank(out.dtype)):
        raise TypeError(f"{data.dtype} cannot be converted to {out.dtype} on a GPU")
    typed = is_typed((layout.size(elements),))
    types = element_type(data, typed), element_type(out, typed)
    return (elements, "Dynamic", "Dynamic") if "Dynamic" in types else (elements, *types)


def move(
    out: Array,
    elements: list[Axis],
    source: Source,
    index: tuple[Struct, str] | None = None,
    slots: Sequence[Axis] = (),
    destinations: tuple[Array | None, Sequence[Axis]] = (None, ()),
    zeros: bool = False,
) -> None:
    """Launch the kernel `move`; `index` is a struct and its element type."""
    places, cells = destinations
    elements, *types = as_moved(elements, [*slots, *cells], source.data, out)
    struct, index_type = index or (index_struct(None, "drop", 0), "void")
    launch(
        kernel("gather.cu", "move", *types, index_type, source.sparse or places is not None),
        blocks_for(layout.size(elements)),
        *(axes_struct(elements), struct, axes_struct(slots), source.struct),
        *((places, axes_struct(cells)), target_struct(out), zeros),
    )


def copy(out: Array, source: Array, where: Array | bool = True) -> None:
    if out.nbytes:
        given = Source(Values(source, mask=None if isinstance(where, bool) else where), out.shape)
        elements = layout.axes(out.shape, out=out.strides, **given.strides)
        move(out, nearest_last(elements, "out"), given)


def gather(out: Array, a: Array, indexing: Indexing, fill: Array, fresh: bool) -> None:
    labels = Labels(a.shape, indexing)
    if not (fresh and out.nbytes):
        labels.verify()
    if not out.nbytes:
        return
    table = Table(a.shape, a.strides, indexing)
    elements = layout.axes(out.shape, out=out.strides, values=table.strides, index=labels.strides)
    zeros = not any(fill.tobytes())
    if indexing.bounds == "drop" and not zeros:
        copy(out, fill)
    index = labels.struct(checks=fresh), element_type(labels.index, is_typed(out.shape))
    source = Source(Values(a), a.shape)
    move(out, nearest_last(elements, "out"), source, index, table.slots("values"), zeros=zeros)
    if fresh:
        labels.verify()


def softmax(out: Array, values: Data, scales: Array, indexing: Indexing) -> None:
    if not out.size:
        return
    # The labels were checked while the scales were found.
    checked = indexing._replace(bounds="drop") if indexing.bounds == "labels" else indexing
    labels, source = Labels(scales.shape, checked), Source(Values(values), out.shape)
    table = Table(scales.shape, [s // COMPLEX128.itemsize for s in scales.strides], indexing)
    elements = layout.axes(
        out.shape, out=out.strides, cell=table.strides, index=labels.strides, **source.strides
    )
    types = (element_type(array, source.typed) for array in (out, labels.index))
    launch(
        kernel("gather.cu", "softmax", source.form, *types),
        blocks_for(out.size),
        *(axes_struct(nearest_last(elements, "out")), labels.struct()),
        *(axes_struct(table.slots("cell")), source.struct, scales, target_struct(out)),
    )

"""The rules for group labels, which differ from those for indices."""

from typing import Any

from .arrays import as_integers, common_shape, distinct
from .backend import backend
from .dtypes import native
from .indices import BOUNDS, as_index
from .ops import check_choice, describe
from .work import Array, Indexing, Shape, Values


def as_size(who: str, size: Any) -> Shape:
    sizes = as_integers(who, "size", size)
    if not sizes or min(sizes) < 0:
        raise ValueError(f"{who}: size is {size}, but must be 0 or more")
    return sizes


def _size_to_hold(who: str, labels: Array) -> int:
    if labels.size == 0:
        return 0
    labels, kernels = distinct(labels), backend(labels)
    largest = kernels.empty((), native(labels.dtype))
    reduction = describe(who, "max", labels.dtype, labels.dtype)
    kernels.reduce(largest, labels.shape, tuple(range(labels.ndim)), Values(labels), reduction)
    return max(int(largest) + 1, 0)


def as_labels(
    who: str, index: Any, size: Any, bounds: str, out: Array | None
) -> tuple[Indexing, Shape]:
    """The labels as an index into an array of just their sizes, and those sizes."""
    check_choice(who, "bounds", bounds, BOUNDS)
    parts = tuple(
        as_index(who, part, out) for part in (index if isinstance(index, tuple) else (index,))
    )
    if not parts:
        raise IndexError(f"{who}: the index is an empty tuple")
    shape = common_shape(who, "the label arrays", *(part.shape for part in parts))
    if size is not None:
        sizes = as_size(who, size)
    elif bounds in ("wrap", "clip"):
        raise ValueError(f'{who}: bounds="{bounds}" needs a size')
    else:
        sizes = tuple(_size_to_hold(who, part) for part in parts)
    if len(sizes) != len(parts):
        raise ValueError(
            f"{who}: size is {size}, but needs one number for each of {len(parts)} label arrays"
        )
    return Indexing(
        shape, 0, len(parts), len(shape), parts, "labels" if bounds == "raise" else bounds
    ), sizes

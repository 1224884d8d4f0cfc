"""The table and the index as the kernels take them, where an Indexing is not direct."""

from typing import Any, cast

import numpy as np

from .._inputs.kinds import is_cupy
from .._model.dtypes import INT64
from .._model.indexing import Indexing
from .._model.layout import address, laid_out_as, unravel
from .._model.specs import Array
from .backends import backend_of


def true_positions(mask: Array, count: int) -> Array:
    """The flat positions at which a mask is true."""
    backend = backend_of(mask)
    positions = backend.empty((count,), INT64)
    backend.list_nonzero(positions, mask)
    return positions


def subscripted(a: Array, key: tuple[Any, ...]) -> Array:
    """`a[key]` for a key without arrays, by NumPy's rules: CuPy refuses a slice's huge bounds."""
    if not is_cupy(a):
        return cast(Array, a[key])
    layout_dummy = laid_out_as(a.shape, a.strides, a.dtype.itemsize, address(a) or 1)
    part = layout_dummy[key]
    offset = address(part) - address(layout_dummy) if part.size else 0
    return backend_of(a).restride(a, part.shape, part.strides, offset, True)


def direct_table(indexing: Indexing, a: Array) -> Array:
    if indexing.subscript is None:
        return a
    indexed, axis = indexing.subscript.indexed, indexing.axis
    view = subscripted(a, indexing.subscript.slices)
    moved = tuple(range(axis, axis + len(indexed)))
    return view if indexed == moved else np.moveaxis(view, indexed, moved)


def leading_mask(indexing: Indexing, index: Any) -> Any:
    """The index if it is a mask alone, of the table's first axes; and otherwise None."""
    if indexing.axis or len(indexing.selected or ()) != 1:
        return None
    mask = index[0] if type(index) is tuple else index
    return mask if mask.dtype.kind == "b" and 0 < mask.ndim == indexing.axes else None


def direct_index(indexing: Indexing, index: object) -> Any:
    """An array of integers for each indexed axis, or one of flat positions in all of them."""
    if indexing.spread_axis is not None:
        axis, table = indexing.spread_axis, indexing.table
        places = np.indices((*table[:axis], 1, *table[axis + 1 :]), sparse=True)
        return (*places[:axis], index, *places[axis + 1 :])
    if indexing.selected is None:
        return np.zeros((), INT64) if type(index) is tuple and not index else index
    parts, terms = index if type(index) is tuple else (index,), []
    for part, count in zip(parts, indexing.selected, strict=True):
        if part.dtype.kind != "b":
            terms.append(part)
        elif len(parts) == 1 or part.ndim <= 1:
            terms.append(true_positions(part, count))
        else:
            terms += unravel(true_positions(part, count), part.shape)
    return tuple(terms)

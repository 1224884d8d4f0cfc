"""Turning what users pass as an index into an Indexing, and a bad index into a clear error."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from .arrays import apart_from, as_array, as_axis, common_shape, distinct, is_python, to_host
from .backend import backend
from .dtypes import INT64
from .ops import check_choice, describe
from .work import Array, Indexing, Shape, Values

BOUNDS = ("raise", "wrap", "clip", "drop")


def as_index(who: str, index: Any, out: Array | None = None, name: str = "index") -> Array:
    """An array of integers or booleans that writing `out` cannot change."""
    array = as_array(who, name, index)
    if array.dtype.kind in "iub":
        return apart_from(out, array)
    if is_python(index):
        items = np.asarray(index, dtype=object)
        if all(isinstance(item, int | np.integer) for item in items.flat):
            try:
                return items.astype(INT64)
            except OverflowError:
                raise IndexError(
                    f"{who}: {name} holds an integer that does not fit in 64 bits"
                ) from None
    raise IndexError(f"{who}: {name} has type {array.dtype}, but must hold integers or booleans")


def true_positions(who: str, mask: Array) -> Array:
    """The flat positions at which a mask is true."""
    kernels = backend(mask)
    count = kernels.empty((), INT64)
    reduction = describe(who, "count_nonzero", mask.dtype, INT64)
    kernels.reduce(count, mask.shape, tuple(range(mask.ndim)), Values(mask), reduction)
    positions = kernels.empty((int(count),), INT64)
    kernels.list_nonzero(positions, mask)
    return positions


def unravel(positions: Array, lengths: Shape) -> list[Array]:
    """`np.unravel_index`, without its check, for which CuPy would wait for the device."""
    places = []
    for length in lengths[:0:-1]:
        places.append(positions % max(length, 1))
        positions = positions // max(length, 1)
    return [positions, *places[::-1]]


def axes_taken(index: Array) -> int:
    return index.ndim if index.dtype.kind == "b" else 1


def replacing(who: str, shape: Shape, parts: Sequence[Array], axis: int, bounds: str) -> Indexing:
    """Index arrays and masks, broadcast together, that replace the axes from `axis` on."""
    check_choice(who, "bounds", bounds, BOUNDS)
    end = axis + sum(map(axes_taken, parts))
    if end > len(shape):
        raise IndexError(
            f"{who}: the index takes {end - axis} axes from axis {axis} on, "
            f"but the array has shape {shape}"
        )
    terms: list[Array] = []
    for part in parts:
        if part.dtype.kind != "b":
            terms.append(part)
            continue
        covered = shape[axis + len(terms) :][: part.ndim]
        if part.shape != covered:
            raise IndexError(
                f"{who}: the mask has shape {part.shape}, "
                f"but the axes it covers have shape {covered}"
            )
        positions = true_positions(who, part)
        if len(parts) == 1 or part.ndim == 1:
            terms.append(positions)
        elif part.ndim == 0:
            raise IndexError(f"{who}: a single boolean cannot be one of several index arrays")
        else:
            terms.extend(unravel(positions, covered))
    entries = terms[0].shape
    if len(terms) > 1:
        entries = common_shape(who, "the index arrays", *(t.shape for t in terms), error=IndexError)
    return Indexing(
        shape[:axis] + entries + shape[end:], axis, end - axis, len(entries), tuple(terms), bounds
    )


def at_axis(
    who: str, shape: Shape, index: Any, axis: Any, bounds: str, out: Array | None
) -> Indexing:
    """The index of `gather` and `scatter`: an array, a mask or a tuple of them."""
    parts = [as_index(who, part, out) for part in (index if isinstance(index, tuple) else (index,))]
    if not parts:
        raise IndexError(f"{who}: the index is an empty tuple")
    if axis is not None:
        return replacing(who, shape, parts, as_axis(who, axis, len(shape)), bounds)
    return replacing(who, (math.prod(shape),), parts, 0, bounds)._replace(axes=len(shape))


def along_axis(
    who: str, shape: Shape, index: Any, axis: Any, bounds: str, out: Array | None
) -> Indexing:
    """The index of the `_along` functions. The array may have to be broadcast to meet it."""
    array = as_index(who, index, out)
    if array.dtype.kind == "b":
        raise IndexError(f"{who}: the index must hold integers, not booleans")
    if array.ndim != (1 if axis is None else len(shape)):
        raise ValueError(
            f"{who}: the index has shape {array.shape}, but needs "
            + (
                "one axis when axis is None"
                if axis is None
                else f"as many axes as the array, of shape {shape}"
            )
        )
    if axis is None:
        return at_axis(who, shape, array, None, bounds, None)
    check_choice(who, "bounds", bounds, BOUNDS)
    axis = as_axis(who, axis, len(shape))
    others = (*shape[:axis], 1, *shape[axis + 1 :])
    whole = common_shape(
        who,
        f"apart from axis {axis}, the array and the index",
        others,
        array.shape,
        error=IndexError,
    )
    if all(whole[d] == n for d, n in enumerate(shape) if d != axis):
        return Indexing(whole, axis, 1, 1, (array,), bounds, along=True)
    # Where the array has length 1 and the index more, every entry names that one place.
    places = np.indices(others, sparse=True)
    return Indexing(
        whole, 0, len(shape), len(shape), (*places[:axis], array, *places[axis + 1 :]), bounds
    )


def raise_bad_index(
    who: str, name: str, shape: Shape, indexing: Indexing, axis_numbers: Sequence[int] | None = None
) -> NoReturn:
    """Find the first entry that a kernel refused, and say what is wrong with it."""
    axis, bounds = indexing.axis, indexing.bounds
    flat = len(indexing.terms) != indexing.axes
    for k, index in enumerate(indexing.terms):
        length = math.prod(shape[axis : axis + indexing.axes]) if flat else shape[axis + k]
        index = distinct(index)
        position = backend(index).find_bad_index(index, length, bounds)
        if position < 0:
            continue
        place = tuple(map(int, np.unravel_index(position, index.shape)))
        key: Any = (*place, ...)
        value = int(to_host(index[key]))
        entry = "index" + (f"[{k}]" if len(indexing.terms) > 1 else "")
        entry += f"[{', '.join(map(str, place))}]" if place else ""
        if name == "size":
            limit = "labels cannot be negative" if value < 0 else f"size is {length}"
        elif flat:
            limit = f"{name} has {length} elements"
        else:
            number = axis_numbers[k] if axis_numbers else axis + k
            limit = f"axis {number} of {name} has length {length}"
        raise IndexError(
            f"{who}: {entry} is {value}, but {limit}. Nothing was written.\n"
            'To skip such entries, pass bounds="drop".'
        ) from None
    raise IndexError(f"{who}: the index changed during the call, and was out of range") from None

"""The shape and type of a call's result, for a framework that needs them before the values.

Lengths may be PyTorch's symbolic integers, so they are only added, multiplied and compared. A call
that is wrong may get past this; it raises when it runs.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._api.at import split
from .._api.plan import Plan
from .._api.rolling import rolling_slides, rolling_type
from .._core.arrays import as_axes, as_axis, as_integers
from .._core.dtypes import INT64, native, promote
from .._core.ops import OPS, check_choice, default_type
from .._core.reducing import weighted_type
from .._core.routing import ENTRIES, Given
from .._core.sliding import sliding
from .._core.work import DType, Shape


@dataclass(frozen=True)
class Outline:
    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Unknown(TypeError):
    """The result's shape depends on values that are not at hand."""


def outline(value: Any) -> Outline:
    array = value if hasattr(value, "dtype") else np.asarray(value)
    return Outline(tuple(array.shape), array.dtype)


def broadcast(*shapes: Shape) -> Shape:
    ndim = max(map(len, shapes))
    columns = zip(*((1,) * (ndim - len(shape)) + tuple(shape) for shape in shapes), strict=True)
    return tuple(next((n for n in column if n != 1), 1) for column in columns)


def _tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _entries(who: str, index: Any) -> tuple[Shape, int]:
    """The shape of an index's entries, and how many axes it takes."""
    shapes, axes = [], 0
    for part in _tuple(index):
        mask = part.dtype.kind == "b"
        if mask and not isinstance(part, np.ndarray):
            raise Unknown(
                f"{who}: the result's shape depends on the values of a mask, which are not at "
                'hand; use an index of integers, with bounds="drop" to skip some'
            )
        shapes.append((int(np.count_nonzero(part)),) if mask else part.shape)
        axes += part.ndim if mask else 1
    return broadcast(*shapes), axes


def _gathered(who: str, shape: Shape, index: Any, axis: Any) -> Shape:
    entries, axes = _entries(who, index)
    if axis is None:
        return entries
    axis = as_axis(who, axis, len(shape))
    return shape[:axis] + entries + shape[axis + axes :]


def _sliced(item: slice, n: int) -> int:
    """`len(range(n)[item])`."""
    step = 1 if item.step is None else item.step
    low, high = (0, n) if step > 0 else (-1, n - 1)
    start, stop = (
        default if x is None else min(max(x + n if x < 0 else x, low), high)
        for x, default in zip(
            (item.start, item.stop), (low, high)[:: 1 if step > 0 else -1], strict=True
        )
    )
    return max(-((start - stop) // step), 0)


def _picked(shape: Shape, key: Any) -> Shape:
    basic, parts, indexed, axis, _ = split(shape, key, lambda part: part)
    lengths = iter(shape)
    own = [1 if item is None else _sliced(item, next(lengths)) for item in basic[:-1]]
    rest = tuple(n for d, n in enumerate((*own, *lengths)) if d not in indexed)
    return rest[:axis] + _entries("at", parts)[0] + rest[axis:] if parts else rest


def group_sizes(who: str, index: Any, size: Any) -> Shape:
    if isinstance(index, Plan):
        return index._sizes
    if size is not None:
        return _tuple(size)
    if not all(isinstance(part, np.ndarray) for part in _tuple(index)):
        raise Unknown(f"{who}: the labels are not at hand, so size must be given")
    return tuple(max(int(part.max()) + 1, 0) if part.size else 0 for part in _tuple(index))


def label_shape(index: Any) -> Shape:
    return index.shape if isinstance(index, Plan) else broadcast(*(x.shape for x in _tuple(index)))


def reduced_axes(who: str, axis: Any, ndim: int) -> Shape:
    return () if not ndim and axis in (0, -1) else as_axes(who, axis, ndim)


def _without(who: str, shape: Shape, axis: Any) -> Shape:
    axis = as_axis(who, axis, len(shape))
    return shape[:axis] + shape[axis + 1 :]


def _shape(key: str, who: str, given: Given, shape: Shape) -> Shape:
    """`shape` is that of the first array."""
    index, axis = given.get("index"), given.get("axis")
    match key:
        case "gather":
            return _gathered(who, shape, index, axis)
        case "gather_along" if axis is not None:
            axis = as_axis(who, axis, len(shape))
            return broadcast((*shape[:axis], 1, *shape[axis + 1 :]), outline(index).shape)
        case "gather_along":
            return outline(index).shape
        case "at_get":
            return _picked(shape, given["key"])
        case "reduce":
            axes = reduced_axes(who, axis, len(shape))
            kept = (d for d in range(len(shape)) if given["keepdims"] or d not in axes)
            return tuple(1 if d in axes else shape[d] for d in kept)
        case "vecdot":
            return broadcast(*(_without(who, outline(given[name]).shape, axis) for name in "ab"))
        case "group_reduce":
            labelled = label_shape(index)
            shape = shape or labelled
            axis = as_axis(who, axis, max(len(shape), 1))
            sizes = group_sizes(who, index, given["size"])
            return shape[:axis] + sizes + shape[axis + len(labelled) :]
        case "group_softmax":
            return shape or label_shape(index)
        case "segment_reduce":
            axis = as_axis(who, axis, len(shape))
            return (*shape[:axis], math.prod(given["offsets"].shape) - 1, *shape[axis + 1 :])
        case "rolling" | "peak_sums" | "windows":
            if key == "windows":
                slides = sliding(
                    who, shape, given["size"], given["step"], given["dilation"], axis, repeats=True
                )
            else:
                slides = given.get("slides") or rolling_slides(
                    shape, given["size"], given["step"], axis, given["align"], given["pad"]
                )
            counts = {slide[0]: slide[-1] for slide in slides}
            sizes = tuple(slide[1] for slide in slides) if key == "windows" else ()
            return tuple(counts.get(d, n) for d, n in enumerate(shape)) + sizes
        case "fold":
            whole = given["shape"]
            return as_integers(who, "shape", whole) if hasattr(whole, "ndim") else _tuple(whole)
        case "matmul":
            return (*shape[:1], *outline(given["b"]).shape[1:])
        case "gather_matmul":
            return (*shape[:1], *outline(given["weights"]).shape[2:])
    return shape


def _type(key: str, who: str, given: Given, dtype: DType) -> DType:
    """`dtype` is that of the first array."""
    op = given.get("op")
    if key == "rolling":
        chosen = rolling_type(given["op"], dtype, given["dtype"], None, given["min_count"])
        given = given | {"dtype": chosen}
    if given.get("dtype") is not None:
        return np.dtype(given["dtype"])
    if key in ("vecdot", "matmul", "gather_matmul"):
        return native(promote(dtype, outline(given[ENTRIES[key].data[1]]).dtype))
    if key.endswith("softmax"):
        return default_type("logsumexp", dtype)
    if op is None or op == "set" or ENTRIES[key].updates:
        return dtype
    check_choice(who, "op", op, OPS)
    weights = given.get("weights")
    return default_type(op, dtype if weights is None else weighted_type(who, weights, dtype))


def result_of(key: str, given: Given) -> Outline:
    """Arrays may be given as Outlines, and a host index as itself."""
    entry = ENTRIES[key]
    who = entry.who(given)
    if key == "view_places":
        return Outline(_entries(who, given["index"])[0], INT64)
    if key == "segment_labels":
        return Outline((given["length"],), INT64)
    first = outline(given[entry.data[0]])
    return Outline(_shape(key, who, given, first.shape), _type(key, who, given, first.dtype))

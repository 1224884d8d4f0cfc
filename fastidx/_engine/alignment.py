"""Which axes of a call's arrays are matched with each other, and so must have the same labels."""

from typing import Any

import numpy as np

from .._inputs.axes import Axes, Axis, axes_of, common_axes, require_same_axes
from .._model.indexing import ARRAY, IndexKind
from .._model.operands import Operands
from .._model.specs import DATA, INDEX, OUT, WEIGHTS, WHERE
from .primitive import Primitive

_ANY = Axis(None, None, 1)


def _axis_in(primitive: Primitive[Any], options: tuple[object, ...]) -> object:
    """The `axis` of a call. For `fx.at` it is that of the key's first array.

    It is `...` for a key whose arrays lie apart, or that has None or an ellipsis.
    """
    named = primitive.parse(options)._asdict()
    if named.get("kind") is not IndexKind.KEY:
        return named.get("axis")
    key = named["axis"]
    arrays = [d for d, item in enumerate(key) if item == ARRAY]
    is_simple = all(item == ARRAY or type(item) is tuple for item in key)
    return arrays[0] if is_simple and arrays and arrays[-1] - arrays[0] < len(arrays) else ...


def _ndim(value: Any) -> int:
    return len(value.shape) if hasattr(value, "shape") else int(np.ndim(value))


def _is_mask(part: object) -> bool:
    return getattr(getattr(part, "dtype", None), "kind", "") == "b"


def _moved_last(axes: Axes, axis: int) -> Axes:
    d = axis % max(len(axes), 1)
    return (*axes[:d], *axes[d + 1 :], *axes[d : d + 1])


def _index_start(
    primitive: Primitive[Any], operands: Operands, count: int, axis: object
) -> int | None:
    """Where the `count` axes of the index lie among the data's, counted from the end.

    None if its entries are not matched with the data's, as those of a gather are not.
    """
    index = operands[INDEX]
    parts = index if type(index) is tuple else (index,)
    has_mask = primitive.masks and any(map(_is_mask, parts))
    if primitive.key == "scatter_along" or (primitive.updates and axis is None and not has_mask):
        return -count
    if not (axis is None or isinstance(axis, int | np.integer)):
        return None
    first = int(axis or 0)
    if primitive.updates and not has_mask:
        ndim = _ndim(operands[OUT])
        return -count - (ndim - first % max(ndim, 1) - len(parts))
    if primitive.labels or (has_mask and len(parts) == 1 and not primitive.updates):
        ndim = _ndim(operands[DATA])
        return -count if not ndim else first % ndim - ndim
    return None


def require_aligned(
    primitive: Primitive[Any],
    operands: Operands,
    options: tuple[object, ...] = (),
    axis: Any = None,
) -> None:
    """Refuse arguments whose indexes, coordinates or dimensions differ where their axes meet.

    A caller that has not put its `options` together yet passes the `axis` instead.
    """
    _, data, weights, index, where = operands
    own, second, mask = axes_of(data), axes_of(weights), axes_of(where)
    if not (own or second or mask or type(index) is tuple):
        return
    who, names, key = primitive.who, primitive.names, primitive.key
    parts = index if type(index) is tuple else (index,)
    if primitive.masks and len(parts) > 1:  # masks in a tuple select, each along its own axes
        parts = tuple([part for part in parts if not _is_mask(part)])
    entries = common_axes(who, names[INDEX], parts)
    if not (own or second or mask):
        return
    axis = _axis_in(primitive, options) if options else axis
    start = _index_start(primitive, operands, len(entries), axis) if entries else None
    is_axis = isinstance(axis, int | np.integer)
    if key == "vecdot" and is_axis:
        own, second = _moved_last(own, axis), _moved_last(second, axis)
    elif key == "matmul":
        own, second = own[-1:], second[:1]
    elif key == "gather_matmul":
        second, start = second[1:2], -2
    elif key == "gather_along" and is_axis and entries:
        entries = tuple([_ANY if d == axis % len(entries) else x for d, x in enumerate(entries)])
        start = -len(entries)
    arrays = [
        (names[role], x, -len(x)) for role, x in ((DATA, own), (WEIGHTS, second), (WHERE, mask))
    ]
    require_same_axes(who, arrays if start is None else [*arrays, (names[INDEX], entries, start)])

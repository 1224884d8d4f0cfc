"""`at`: any NumPy index expression, as a way into gather and scatter."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import as_array, as_out, hand_over
from .._core.indices import BOUNDS, as_index, axes_taken, replacing
from .._core.ops import check_choice
from .._core.routing import routed
from .._core.work import Array, Indexing, Shape
from .gather import take
from .scatter import update


class _Selection(NamedTuple):
    array: Array  # a view with the slices applied and the indexed axes side by side
    indexing: Indexing
    axis_numbers: list[int]  # of the indexed axes, in the caller's array


def _is_basic(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


class Split(NamedTuple):
    """An index expression as two steps: `a[basic]`, then arrays on some axes of that."""

    basic: tuple[Any, ...]
    parts: list[Any]  # the arrays; none if there is no second step
    indexed: list[int]  # the axes of `a[basic]` that they take
    axis: int  # where those are to be moved, side by side
    numbers: list[int]  # of those axes in `a`


def split(shape: Shape, key: Any, as_part: Callable[[Any], Any]) -> Split:
    items = [
        item if _is_basic(item) else as_part(item)
        for item in (key if isinstance(key, tuple) else (key,))
    ]
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("at: an index can have only one ellipsis")
    used = sum(isinstance(item, slice) if _is_basic(item) else axes_taken(item) for item in items)
    if used > len(shape):
        raise IndexError(f"at: the index takes {used} axes, but the array has shape {shape}")

    basic: list[Any] = []  # one item per axis of the view
    parts, places, indexed, numbers = [], [], [], []
    for place, item in enumerate(items):
        if _is_basic(item):
            basic += [slice(None)] * (len(shape) - used) if item is Ellipsis else [item]
            continue
        places.append(place)
        taken = axes_taken(item)
        # A single boolean masks a new axis of length 1.
        parts.append(item if taken else item[None])
        for _ in range(max(taken, 1)):
            numbers.append(sum(earlier is not None for earlier in basic))
            indexed.append(len(basic))
            basic.append(slice(None) if taken else None)
    # NumPy puts the index's axes first if anything stands between its arrays.
    axis = indexed[0] if parts and places[-1] - places[0] < len(places) else 0
    return Split((*basic, ...), parts, indexed, axis, numbers)


def select(a: Array, key: Any, bounds: str, out: Array | None) -> _Selection:
    basic, parts, indexed, axis, numbers = split(a.shape, key, lambda x: as_index("at", x, out))
    view = a[basic]
    if not parts:
        view, parts, numbers = view[None], [np.zeros((), int)], [0]
    view = np.moveaxis(view, indexed, range(axis, axis + len(indexed)))
    return _Selection(view, replacing("at", view.shape, parts, axis, bounds), numbers)


def pick(a: Array, key: Any, bounds: str = "raise", fill: Any = None) -> Array:
    """A copy of `a[key]`."""
    view, indexing, numbers = select(a, key, bounds, None)
    return take("at", view, indexing, fill, None, numbers)


@routed("a", "key", "at")
def _at_get(a: Any, key: Any, bounds: str, fill: Any) -> Any:
    return hand_over(pick(as_array("at", "a", a), key, bounds, fill), None, None)


@routed("target values", "key", "at")
def _at_update(
    target: Any, key: Any, values: Any, op: str, negate: bool, bounds: str, method: str
) -> Any:
    array = as_out("at", target, name="a")
    if negate and array.dtype.kind == "b":
        raise TypeError("at: booleans cannot be subtracted")
    view, indexing, numbers = select(array, key, bounds, array)
    update("at", view, indexing, values, op, np.int8(-1) if negate else None, None, method, numbers)
    return target


class Location:
    """The elements that `fx.at(a)[key]` names. The updates work in place and return `a`."""

    def __init__(self, a: Any, key: Any, bounds: str, method: str) -> None:
        self._a, self._key, self._bounds, self._method = a, key, bounds, method

    def get(self, fill: Any = None) -> Any:
        """A copy of `a[key]`, with `fill` where an index was dropped."""
        return _at_get(self._a, self._key, self._bounds, fill)

    def _update(self, op: str, values: Any, negate: bool = False) -> Any:
        return _at_update(self._a, self._key, values, op, negate, self._bounds, self._method)

    def set(self, values: Any) -> Any:
        """`a[key] = values`, where the last duplicate wins."""
        return self._update("set", values)

    def add(self, values: Any) -> Any:
        """`np.add.at(a, key, values)`."""
        return self._update("sum", values)

    def subtract(self, values: Any) -> Any:
        """`np.subtract.at(a, key, values)`."""
        return self._update("sum", values, negate=True)

    def multiply(self, values: Any) -> Any:
        """`np.multiply.at(a, key, values)`."""
        return self._update("prod", values)

    def min(self, values: Any) -> Any:
        """`np.minimum.at(a, key, values)`."""
        return self._update("min", values)

    def max(self, values: Any) -> Any:
        """`np.maximum.at(a, key, values)`."""
        return self._update("max", values)


class Locator:
    """What `fx.at(a)` returns: index it to name some elements."""

    __iter__ = None  # or Python would iterate over [0], [1], ... without end

    def __init__(self, a: Any, bounds: str, method: str) -> None:
        self._a, self._bounds, self._method = a, bounds, method

    def __getitem__(self, key: Any) -> Location:
        return Location(self._a, key, self._bounds, self._method)


def at(a: Any, *, bounds: str = "raise", method: str = "deterministic") -> Locator:
    """Gather or scatter with any NumPy index expression.

    `fx.at(a)[key]` has `get(fill=None)`, which copies, and `set`, `add`, `subtract`, `multiply`,
    `min` and `max`, which update `a` in place and return it. `bounds` concerns the integers in the
    key, not its slices; `method` is that of `scatter`.

    >>> a = np.zeros((2, 3), int)
    >>> fx.at(a)[:, [0, 0, 2]].add(1)
    array([[2, 0, 1],
           [2, 0, 1]])
    >>> fx.at(a)[a > 0].get()
    array([2, 1, 2, 1])
    """
    check_choice("at", "bounds", bounds, BOUNDS)
    check_choice("at", "method", method, ("deterministic", "atomic"))
    return Locator(a, bounds, method)

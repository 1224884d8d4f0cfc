"""`at`: any NumPy index expression, as a way into gather and scatter."""

from typing import Any

import numpy as np

from .._core.dispatch import dispatch
from .._model.arguments import check_choice
from .._model.indexing import BOUNDS, split_key
from .._model.methods import METHODS
from .._primitives.gather import AT_GET
from .._primitives.scatter import AT_UPDATE

_MINUS_ONE = np.array(-1, np.int8)


class Location:
    """The elements that `fx.at(a)[key]` names. The updates work in place and return `a`."""

    def __init__(self, a: Any, key: Any, bounds: str, method: str) -> None:
        self._a, self._bounds, self._method = a, bounds, method
        self._key, self._index = split_key(key)

    def get(self, fill: Any = None) -> Any:
        """A copy of `a[key]`, with `fill` where an index was dropped."""
        operands = (None, self._a, None, self._index, None)
        return dispatch(AT_GET, operands, (self._key, self._bounds, fill))

    def _update(self, op: str, values: Any, weights: Any = None) -> Any:
        operands = (self._a, values, weights, self._index, None)
        return dispatch(AT_UPDATE, operands, (self._key, self._bounds, op, self._method))

    def set(self, values: Any) -> Any:
        """`a[key] = values`, where the last duplicate wins."""
        return self._update("set", values)

    def add(self, values: Any) -> Any:
        """`np.add.at(a, key, values)`."""
        return self._update("sum", values)

    def subtract(self, values: Any) -> Any:
        """`np.subtract.at(a, key, values)`."""
        return self._update("sum", values, _MINUS_ONE)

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
    check_choice("at", "method", method, METHODS)
    return Locator(a, bounds, method)

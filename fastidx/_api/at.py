"""`at`: any NumPy index expression, as a way into gather and scatter."""

from typing import Any

import numpy as np

from .._engine.dispatch import dispatch
from .._families.indexing.gather import AT_GET
from .._families.indexing.scatter import AT_UPDATE
from .._model.arguments import check_choice
from .._model.indexing import BOUNDS, KEY, split_key
from .._model.methods import METHODS
from .parameters import documented

_MINUS_ONE = np.array(-1, np.int8)


class Location:
    """The elements that `fx.at(a)[key]` names, ready to be read or updated.

    The updates change `a` in place. A JAX or Dask array cannot change, so for those they return a
    new array.

    Examples
    --------
    >>> a = np.zeros(3, int)
    >>> ends = fx.at(a)[[0, -1]]
    >>> ends.add(5)
    array([5, 0, 5])
    >>> ends.get()
    array([5, 5])
    """

    def __init__(self, a: object, key: object, bounds: str, method: str) -> None:
        self._a, self._bounds, self._method = a, bounds, method
        self._key, self._index = split_key(key)

    @documented
    def get(self, fill: object = None) -> Any:
        """Copy the elements, as `a[key]` does.

        Parameters
        ----------
        $dropped_fill

        Returns
        -------
        array
            A copy of `a[key]`.

        Examples
        --------
        >>> fx.at(np.array([10, 20]), bounds="drop")[[1, 7]].get(fill=-1)
        array([20, -1])
        """
        operands = (None, self._a, None, self._index, None)
        return dispatch(AT_GET, operands, (KEY, self._key, self._bounds, fill))

    def _update(self, op: str, values: object, weights: object = None) -> Any:
        operands = (self._a, values, weights, self._index, None)
        return dispatch(AT_UPDATE, operands, (KEY, self._key, self._bounds, op, None, self._method))

    @documented
    def set(self, values: object) -> Any:
        """Assign to the elements, as `a[key] = values` does. The last duplicate wins.

        Parameters
        ----------
        $update

        Returns
        -------
        array
            `a`, updated.

        Examples
        --------
        >>> fx.at(np.zeros(3))[[1, 1]].set([3, 4])
        array([0., 4., 0.])
        """
        return self._update("set", values)

    @documented
    def add(self, values: object) -> Any:
        """Add to the elements, as `np.add.at` does. Every duplicate counts.

        Parameters
        ----------
        $update

        Returns
        -------
        array
            `a`, updated.

        Examples
        --------
        >>> fx.at(np.zeros(3))[[1, 1]].add([3, 4])
        array([0., 7., 0.])
        """
        return self._update("sum", values)

    @documented
    def subtract(self, values: object) -> Any:
        """Subtract from the elements, as `np.subtract.at` does. Every duplicate counts.

        Parameters
        ----------
        $update

        Returns
        -------
        array
            `a`, updated.

        Examples
        --------
        >>> fx.at(np.full(3, 9))[[1, 1]].subtract([3, 4])
        array([9, 2, 9])
        """
        return self._update("sum", values, _MINUS_ONE)

    @documented
    def multiply(self, values: object) -> Any:
        """Multiply the elements, as `np.multiply.at` does. Every duplicate counts.

        Parameters
        ----------
        $update

        Returns
        -------
        array
            `a`, updated.

        Examples
        --------
        >>> fx.at(np.ones(3, int))[[1, 1]].multiply([3, 4])
        array([ 1, 12,  1])
        """
        return self._update("prod", values)

    @documented
    def min(self, values: object) -> Any:
        """Lower the elements to the values, as `np.minimum.at` does. Every duplicate counts.

        Parameters
        ----------
        $update

        Returns
        -------
        array
            `a`, updated.

        Examples
        --------
        >>> fx.at(np.full(3, 9))[[1, 1]].min([3, 4])
        array([9, 3, 9])
        """
        return self._update("min", values)

    @documented
    def max(self, values: object) -> Any:
        """Raise the elements to the values, as `np.maximum.at` does. Every duplicate counts.

        Parameters
        ----------
        $update

        Returns
        -------
        array
            `a`, updated.

        Examples
        --------
        >>> fx.at(np.zeros(3))[[1, 1]].max([3, 4])
        array([0., 4., 0.])
        """
        return self._update("max", values)


class Locator:
    """What `fx.at(a)` returns: index it to name some elements."""

    __iter__ = None  # or Python would iterate over [0], [1], ... without end

    def __init__(self, a: object, bounds: str, method: str) -> None:
        self._a, self._bounds, self._method = a, bounds, method

    def __getitem__(self, key: object) -> Location:
        return Location(self._a, key, self._bounds, self._method)


@documented
def at(a: object, *, bounds: str = "raise", method: str = "deterministic") -> Locator:
    """Gather or scatter with any NumPy index expression.

    Write `fx.at(a)[key]`, and then call `get`, `set`, `add`, `subtract`, `multiply`, `min` or
    `max`. The key may hold integers, arrays, masks, slices, `None` and `...`. `bounds` concerns its
    integers, not its slices.

    Parameters
    ----------
    a : array
        The array to read, or to update in place.
    $bounds $scatter_method

    Returns
    -------
    Locator
        Index it to get a `Location`, which has the methods above.

    Examples
    --------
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

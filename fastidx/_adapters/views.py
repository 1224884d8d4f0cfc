"""Indexed views of a framework's arrays."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._api.at import at
from .._api.gather import gather
from .._api.scatter import scatter
from .._api.view import IndexedView, is_basic
from .._core.arrays import as_axis
from .._core.dtypes import INT64
from .._core.frameworks import adapter, framework_of
from .._core.work import Array, Rows
from .primitives import view_copy, view_places


class ForeignView(IndexedView):
    """`_a` and `_index` are the framework's arrays, so that it sees every use of them."""

    _a: Any
    _index: Any
    __array_ufunc__ = None  # type: ignore[assignment]

    def __init__(self, a: Any, index: Any, axis: int, axes: int, drops: bool) -> None:
        self._a, self._index, self._axis, self._axes, self._drops = a, index, axis, axes, drops
        self._shape = (*a.shape[:axis], *index.shape, *a.shape[axis + axes :])

    @classmethod
    def _of(cls, a: Any, index: Any, axis: int, axes: int, drops: bool) -> "ForeignView":
        return cls(a, index, axis, axes, drops)

    @property
    def _adapter(self) -> Any:
        return adapter(framework_of(self._a))

    def copy(self) -> Any:
        return view_copy(self)

    def _on_host(self) -> IndexedView:
        index = np.asarray(self._index, INT64)
        return IndexedView._of(np.asarray(self._a), index, self._axis, self._axes, self._drops)

    def _as_rows(self, out: Array | None) -> Rows:
        return self._on_host()._as_rows(out)

    def _apart_from(self, out: Array | None) -> IndexedView:
        return self._on_host()._apart_from(out)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._on_host().__array__(dtype, copy)

    @property
    def strided(self) -> Any:
        return self._adapter.strided(self)

    def _update(self, values: Any, op: str) -> None:
        self._adapter.require_writable("view")
        lengths = self._a.shape[self._axis : self._axis + self._axes]
        steps = [math.prod(lengths[k + 1 :]) for k in range(self._axes)]
        # A dropped entry, -1, stays negative along the first of the axes.
        first, *rest = (self._index // max(step, 1) for step in steps or [1])
        index = (first, *(place % max(n, 1) for place, n in zip(rest, lengths[1:], strict=True)))
        target = self._a if steps else self._a[(slice(None),) * self._axis + (None,)]
        scatter(target, index, values, op, axis=self._axis, bounds="drop")

    def _elements(self, key: Any) -> IndexedView:
        if self._axis == 0 and self._index.ndim and np.ndim(key) == 1 and type(key) is not tuple:
            return self._of(self._a, at(self._index)[key].get(), 0, self._axes, self._drops)
        numbers = self._adapter.kit(self._a).numbers(self._a.shape) + 1
        places = self._of(numbers, self._index, self._axis, self._axes, self._drops).copy() - 1
        return self._of(self._a, at(places)[key].get(), 0, self._a.ndim, self._drops)

    def _selection(self, key: Any) -> IndexedView:
        items = key if isinstance(key, tuple) else (key,)
        return self._part(items) if all(map(is_basic, items)) else self._elements(key)

    def __getitem__(self, key: Any) -> Any:
        part = self._selection(key)
        if not all(map(is_basic, key if isinstance(key, tuple) else (key,))):
            return part.copy()
        if part._index.ndim:
            return part
        row = part.strided
        return part.copy() if row is None else row

    def __setitem__(self, key: Any, values: Any) -> None:
        self._selection(key)._update(values, "set")

    def __repr__(self) -> str:
        return (
            f"IndexedView(shape={self.shape}, dtype={self.dtype}, of a {framework_of(self._a)} "
            f"array of shape {tuple(self._a.shape)}, axis={self._axis})"
        )


def _add_operator(name: str, function: Callable[..., Any], binary: bool) -> None:
    """It gathers first, and one that works in place then writes through."""

    def forwards(*operands: Any) -> Any:
        return function(*(x.copy() if isinstance(x, ForeignView) else x for x in operands))

    def in_place(self: ForeignView, other: Any) -> ForeignView:
        self[...] = forwards(self, other)
        return self

    setattr(ForeignView, f"__{name}__", forwards)
    if binary:
        setattr(ForeignView, f"__r{name}__", lambda self, other: forwards(other, self))
        setattr(ForeignView, f"__i{name}__", in_place)


for _names, _binary in (
    ("add sub mul matmul truediv floordiv mod pow lshift rshift and xor or", True),
    ("lt le eq ne gt ge neg pos abs invert", False),
):
    for _name in _names.split():
        _add_operator(_name, getattr(operator, f"__{_name}__"), _binary)


def make_view(own: Any, a: Any, index: Any, axis: Any, bounds: str) -> ForeignView:
    """`own` is the adapter of the framework."""
    inner = a if isinstance(a, IndexedView) else None
    array = own.as_array(a if inner is None else inner._a)
    parts = tuple(own.as_index(x, array) for x in (index if isinstance(index, tuple) else (index,)))
    shape = tuple(array.shape) if inner is None else inner.shape
    places = view_places(shape, parts, axis, bounds)
    first = 0 if axis is None else as_axis("view", axis, len(shape))
    axes = len(shape) if axis is None else sum(x.ndim if own.is_mask(x) else 1 for x in parts)
    if inner is None:
        return ForeignView(array, places, first, axes, bounds == "drop")
    within = first - inner._axis
    if not 0 <= within <= inner._index.ndim - axes:
        return ForeignView(own.as_array(inner.copy()), places, first, axes, bounds == "drop")
    # A view of the index's axes of another view is a view of the same array.
    rows = own.as_index(inner._index, array)
    places = gather(rows, parts, None if axis is None else within, bounds=bounds, fill=-1)
    return ForeignView(array, places, inner._axis, inner._axes, inner._drops or bounds == "drop")

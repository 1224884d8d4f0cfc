"""Indexed views: `a[index]` without the copy."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .. import _cpu
from .._core.arrays import (
    Deferred,
    allocate,
    apart_from,
    as_array,
    as_out,
    common_shape,
    distinct,
    hand_over,
    to_host,
)
from .._core.backend import backend, is_cupy
from .._core.dtypes import INT64, require_movable
from .._core.indices import at_axis, raise_bad_index, unravel
from .._core.routing import at_home, routed
from .._core.work import Array, DType, Indexing, Rows, Shape
from .at import pick
from .gather import take
from .scatter import plain_recipe, update
from .windows import strided_view


def is_basic(item: Any) -> bool:
    return (
        item is None
        or item is Ellipsis
        or (isinstance(item, slice | int | np.integer) and not isinstance(item, bool))
    )


class IndexedView(Deferred, NDArrayOperatorsMixin):
    """Stands for `gather(a, index, axis)` and copies none of `a`; made by `fx.view`.

    NumPy's operators and ufuncs gather first. Assignment writes through to `a`.
    """

    _a: Array
    _index: Array  # int64 flat positions within the indexed axes, -1 where dropped
    _axis: int
    _axes: int
    _shape: Shape
    _drops: bool  # on a GPU: whether any may be, since looking would wait for the device
    # `_a` and `_index`, for the quick functions of _cpu.pyx, where it picks whole rows of numbers.
    _quick: tuple[Array, Array] | None = None

    def __init__(self, a: Any, index: Any, axis: int = 0, *, bounds: str = "raise") -> None:
        plain = type(axis) is int and axis == 0 and type(bounds) is str and bounds == "raise"
        rows = _cpu.quick_rows(a, index) if plain else None
        if rows is None:
            self._resolve("view", "a", a, index, axis, bounds)
        else:
            self._a, self._index = self._quick = a.view(), rows
            self._axis, self._axes, self._drops, self._shape = 0, 1, False, rows.shape + a.shape[1:]

    @classmethod
    def _checked(cls, who: str, name: str, a: Array, index: Array) -> "IndexedView":
        view = cls.__new__(cls)
        view._resolve(who, name, a, index, 0, "raise")
        return view

    @routed("a", "index", "view", adapted=False)
    def _resolve(self, who: str, name: str, a: Any, index: Any, axis: int, bounds: str) -> None:
        # A view of the index's axes of another view is a view of the same array.
        inner = a if isinstance(a, IndexedView) else None
        array = as_array(who, name, a) if inner is None else inner._a
        require_movable(who, name, array.dtype)
        shape = array.shape if inner is None else inner.shape
        indexing = at_axis(who, shape, index, axis, bounds, None)
        if inner is not None and not (
            0 <= indexing.axis - inner._axis <= inner._index.ndim - indexing.axes
        ):
            array, inner = inner.copy(), None
        entries = indexing.shape[indexing.axis :][: indexing.entry_dims]
        terms = tuple(map(distinct, indexing.terms))
        places = allocate(
            who, common_shape(who, "the index arrays", *(t.shape for t in terms)), INT64, array
        )
        own = indexing._replace(shape=places.shape, axis=0, terms=terms)
        try:
            drops = backend(array).resolve_index(
                places, shape[indexing.axis :][: indexing.axes], own
            )
        except _cpu.BadIndex:
            raise_bad_index(who, name, shape, indexing)
        places = np.broadcast_to(places, entries)
        if inner is None:
            self._adopt(array.view(), places, indexing.axis, indexing.axes, drops)
        else:
            outer = IndexedView._of(
                inner._index, places, indexing.axis - inner._axis, indexing.axes, drops
            )
            places = take(who, inner._index, outer._indexing(), -1, None)
            self._adopt(array, places, inner._axis, inner._axes, drops or inner._drops)

    def _adopt(self, a: Array, index: Array, axis: int, axes: int, drops: bool) -> None:
        self._a, self._index, self._axis, self._axes = a, index, axis, axes
        self._shape = a.shape[:axis] + index.shape + a.shape[axis + axes :]
        self._drops = bool(drops and index.size and (is_cupy(index) or distinct(index).min() < 0))

    @classmethod
    def _of(cls, a: Array, index: Array, axis: int, axes: int, drops: bool) -> "IndexedView":
        view = cls.__new__(cls)
        view._adopt(a, index, axis, axes, drops)
        return view

    @property
    def _home(self) -> Any:
        return getattr(self, "_a", None)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._a.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _indexing(self) -> Indexing:
        bounds = "drop" if self._drops or is_cupy(self._a) else "raise"
        return Indexing(
            self.shape, self._axis, self._axes, self._index.ndim, (self._index,), bounds
        )

    @at_home
    def copy(self) -> Array:
        """The gathered data, as a new array; dropped entries hold 0."""
        return take("view", self._a, self._indexing(), None, None)

    def _as_array(self) -> Array:
        """It shares the memory of `a` if it can tell at no cost that it may."""
        return self.copy() if is_cupy(self._a) else np.asarray(self)

    def _copy_to(self, out: Array) -> None:
        take("view", self._a, self._indexing(), None, out)

    def _update(self, values: Any, op: str) -> None:
        plain = self._axis == 0 and self._axes == 1 and not self._drops
        if not (plain and _cpu.quick_scatter(self._a, self._index, values, op, plain_recipe)):
            update("view", self._a, self._indexing(), values, op)

    def _apart_from(self, out: Array | None) -> "IndexedView":
        a = apart_from(out, self._a)
        return (
            self if a is self._a else self._of(a, self._index, self._axis, self._axes, self._drops)
        )

    def _row_numbers(self, a: Array) -> tuple[Array, int, int]:
        """Each entry lies at `start + rows * stride` bytes; returns rows, stride and start."""
        lengths, strides = (t[self._axis :][: self._axes] for t in (a.shape, a.strides))
        index = distinct(self._index)
        if self._axes == 0 or all(
            strides[k] == strides[k + 1] * lengths[k + 1] for k in range(self._axes - 1)
        ):
            return index, strides[-1] if strides else 0, 0
        start = sum(min(0, (n - 1) * stride) for n, stride in zip(lengths, strides, strict=True))
        places = unravel(np.maximum(index, 0), lengths)
        offsets = sum(place * stride for place, stride in zip(places, strides, strict=True)) - start
        return np.where(index < 0, -1, offsets), 1, start

    def _spread(self, a: Array, steps: Shape) -> Shape:
        """The strides of `a`, with `steps` for the index's axes."""
        return a.strides[: self._axis] + steps + a.strides[self._axis + self._axes :]

    def _as_rows(self, out: Array | None) -> Rows:
        a = apart_from(out, self._a)
        if a.size == 0:  # kernels may read row 0 for a dropped entry
            a = np.broadcast_to(backend(a).empty((), a.dtype), [max(n, 1) for n in a.shape])
        rows, stride, start = self._row_numbers(a)
        first = backend(a).restride(a, self.shape, self._spread(a, (0,) * rows.ndim), start, False)
        after = self.ndim - self._axis - rows.ndim
        return Rows(
            first, rows[(None,) * self._axis + (...,) + (None,) * after], stride, self._drops
        )

    @cached_property
    @at_home
    def _even_spacing(self) -> tuple[Shape, int] | None:
        if self._drops and distinct(self._index).min() < 0:
            return None
        if self.size == 0:
            return (0,) * self._index.ndim, 0
        rows, stride, start = self._row_numbers(self._a)
        steps = []
        for axis in range(rows.ndim):
            gaps = np.diff(rows, axis=axis)
            steps.append(int(gaps[(0,) * rows.ndim]) if gaps.size else 0)
            if (gaps != steps[-1]).any():
                return None
        return tuple(step * stride for step in steps), start + int(rows[(0,) * rows.ndim]) * stride

    @property
    def strided(self) -> Array | None:
        """The same data as an ordinary view of `a` if the index is evenly spaced, or else None.

        It is read-only if it overlaps itself.
        """
        if self._even_spacing is None:
            return None
        steps, start = self._even_spacing
        return strided_view(self._a, self.shape, self._spread(self._a, steps), start)

    def _part(self, key: tuple[Any, ...]) -> "IndexedView":
        """The view that a key of integers, slices, None and ... selects."""
        np.broadcast_to(False, self.shape)[key]  # for NumPy's errors
        spare = [slice(None)] * (
            self.ndim - sum(item is not None and item is not ... for item in key)
        )
        items = [item for given in key for item in (spare if given is ... else [given])]
        parts: tuple[list[Any], ...] = ([], [], [])  # before, within and after the index's axes
        axis = 0
        for item in items if any(item is ... for item in key) else items + spare:
            parts[(axis >= self._axis) + (axis >= self._axis + self._index.ndim)].append(item)
            axis += item is not None
        before, within, after = parts
        a = self._a[(*before, *[slice(None)] * self._axes, *after, ...)]
        axis = sum(item is None or isinstance(item, slice) for item in before)
        return self._of(a, self._index[(*within, ...)], axis, self._axes, self._drops)

    def _elements(self, key: Any) -> "IndexedView":
        """The view that any other key selects."""
        if (
            self._axis == 0
            and self._index.ndim
            and not isinstance(key, tuple)
            and np.ndim(key) == 1
        ):
            return self._of(self._a, pick(self._index, key), 0, self._axes, self._drops)
        # Each element is named by its flat position in `a`, which is a sum of one term per axis.
        end = self._axis + self._axes
        steps = [math.prod(self._a.shape[axis + 1 :]) for axis in range(self._a.ndim)]
        after = (...,) + (None,) * (self._a.ndim - end)
        rows = pick(np.broadcast_to(self._index[after], self.shape), key)
        places = rows * math.prod(self._a.shape[end:])
        own = self._axis + self._index.ndim
        for axis, step in (*enumerate(steps[: self._axis]), *enumerate(steps[end:], own)):
            along = backend(rows).xp.arange(self.shape[axis])[
                (...,) + (None,) * (self.ndim - axis - 1)
            ]
            places = places + pick(np.broadcast_to(along, self.shape), key) * step
        return self._of(self._a, np.where(rows < 0, -1, places), 0, self._a.ndim, self._drops)

    @routed("self", "key", "view", adapted=False)
    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if not all(map(is_basic, items)):
            return hand_over(self._elements(key).copy(), None, None)
        part = self._part(items)
        if part._index.ndim:
            return part
        row = part.strided
        return hand_over(part.copy() if row is None else row, None, None)

    @routed("self values", "key", "view", adapted=False)
    def __setitem__(self, key: Any, values: Any) -> None:
        as_out("view", self._a, name="the array under this view")
        items = key if isinstance(key, tuple) else (key,)
        part = self._part(items) if all(map(is_basic, items)) else self._elements(key)
        part._update(values, "set")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a view without axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                "the truth of a view is ambiguous unless it has one element; use fx.any or fx.all"
            )
        return bool(self.copy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if is_cupy(self._a):
            raise TypeError(
                "view: it is on a GPU, and NumPy cannot hold it; use .copy() or .strided"
            )
        shared = None if copy else self.strided
        if shared is not None:
            return np.asarray(shared, dtype, copy=copy)
        if copy is False:
            raise ValueError("view: the index is not evenly spaced, so an array of it needs a copy")
        return np.asarray(self.copy(), dtype)

    @at_home
    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if method == "at" and isinstance(inputs[0], IndexedView):
            raise TypeError("view: ufunc.at would update a copy; use fx.at on the array itself")
        outs = kwargs.get("out", ())
        for out in outs:
            if isinstance(out, IndexedView):
                as_out("view", out._a, name="the array under this view")
        if outs:
            kwargs["out"] = tuple(
                out.copy() if isinstance(out, IndexedView) else out for out in outs
            )
        if isinstance(kwargs.get("where"), IndexedView):
            kwargs["where"] = kwargs["where"]._as_array()
        results = getattr(ufunc, method)(
            *(x._as_array() if isinstance(x, IndexedView) else x for x in inputs), **kwargs
        )
        if not outs:
            return results
        for out, written in zip(outs, kwargs["out"], strict=True):
            if isinstance(out, IndexedView):
                out[...] = written
        if len(outs) == 1:
            return outs[0]
        return tuple(
            result if out is None else out for out, result in zip(outs, results, strict=True)
        )

    @at_home
    def __repr__(self) -> str:
        index = np.array2string(to_host(self._index), threshold=12, separator=", ").replace(
            "\n", ""
        )
        return (
            f"IndexedView(shape={self.shape}, dtype={self.dtype}, of an array of shape "
            f"{self._a.shape}, axis={self._axis}, index={index})"
        )


IndexedView.__module__ = "fastidx"
_cpu.set_view_type(IndexedView)
QUICK = (np.ndarray, IndexedView)  # the types of data that the quick functions may take


def view(a: Any, index: Any, axis: int = 0, *, bounds: str = "raise") -> IndexedView:
    """`gather(a, index, axis)` as a view: it copies none of `a`, and sees later changes to it.

    The view keeps its own checked copy of the index. Reductions, `vecdot`, `scatter`, groups,
    segments and `matmul` read through it, and skip the entries that `bounds="drop"` dropped.

    >>> table = np.arange(8).reshape(4, 2)
    >>> v = fx.view(table, [[0, 3], [1, 1]])
    >>> fx.sum(v, axis=1)
    array([[6, 8],
           [4, 6]])
    >>> v[0, 1] = -1
    >>> table[3]
    array([-1, -1])
    """
    if type(a) is type(index) is np.ndarray:
        return IndexedView(a, index, axis, bounds=bounds)
    return _view(a, index, axis, bounds)


@routed("a", "index")
def _view(a: Any, index: Any, axis: int, bounds: str) -> IndexedView:
    return IndexedView(a, index, axis, bounds=bounds)

"""Indexed views: `a[index]` without the copy."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._engine import adapters
from .._engine.adapters import adapter_of, framework_of
from .._engine.alignment import require_aligned
from .._engine.backends import device_of
from .._engine.dispatch import DIRECT
from .._engine.host import trusted, unbatched
from .._engine.memory import require_writable, to_host
from .._families.indexing.gather import array_of_view, copy_view, require_first_axis, require_tensor
from .._families.indexing.views import (
    RESOLVE,
    as_strided_view,
    basic_part,
    even_spacing,
    is_basic,
    make_view,
    picked_part,
    update_view,
)
from .._inputs.conversion import as_array
from .._inputs.kinds import is_cupy
from .._model.operands import HoldsArrays, View, map_leaves
from .._model.specs import DATA, Array, DType, Shape
from .labels import as_index_of, has_labels
from .parameters import documented

_PICKLED = ("_a", "_index", "_axis", "_axes", "_drops")  # a pickle's names for a View's fields


def _require_writable(view: View) -> None:
    require_writable("view", "the array under this view", view.array)


class IndexedView(HoldsArrays, NDArrayOperatorsMixin):
    """Stands for `a[index]` without copying the rows. `fx.view` makes it.

    fastidx's functions read the rows where they lie. NumPy's operators and ufuncs copy them first.
    Indexing and iteration work as for an array, and assignment writes through to `a`.

    Examples
    --------
    >>> a = np.array([10, 20, 30])
    >>> v = fx.view(a, [2, 0])
    >>> v.shape, v + 1
    ((2,), array([31, 11]))
    >>> v[0] = -1
    >>> a
    array([10, 20, -1])
    """

    _operand: View

    def __init__(self, a: object, index: object, axis: int = 0, *, bounds: str = "raise") -> None:
        require_aligned(RESOLVE, (None, a, None, index, None), axis=axis)
        array = a if type(a) is IndexedView else as_array("view", "a", a)
        if has_labels(index):
            index, bounds = as_index_of("view", array, index, axis, bounds)
        self._operand = make_view(array, index, axis, bounds)

    @classmethod
    def _of(cls, view: View) -> "IndexedView":
        made = object.__new__(cls)
        made._operand = view
        return made

    @property
    def shape(self) -> Shape:
        """The shape that `a[index]` would have."""
        return self._operand.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, which is that of `a`."""
        return self._operand.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._operand.ndim

    @property
    def size(self) -> int:
        """The number of elements, those of dropped entries included."""
        return math.prod(self.shape)

    def copy(self, fill: object = None) -> Array:
        """Copy the rows into a new array.

        Parameters
        ----------
        fill : scalar, optional
            What a dropped entry holds. By default it is NaN or NaT; for a type that has neither,
            a dropped entry is a ValueError.

        Returns
        -------
        array
            Of the view's shape and type.

        Examples
        --------
        >>> fx.view(np.array([10.0, 20.0]), [1, -1], bounds="drop").copy()
        array([20., nan])
        """
        return cast(Array, array_of_view(self._operand, fill))

    def _as_array(self, who: str = "view") -> Array:
        """A strided view if the entries are evenly spaced, and else as `array_of_view`.

        On a GPU it is always a copy, since looking at the spacing would wait for the device.
        """
        shared = self.strided if type(self._operand.array) is np.ndarray else None
        return array_of_view(self._operand, caller=who) if shared is None else shared

    @cached_property
    def _spacing(self) -> tuple[Shape, int] | None:
        return even_spacing(self._operand)

    @property
    def strided(self) -> Array | None:
        """The same data as an ordinary view of `a` if the index is evenly spaced, or else None.

        It is read-only if it overlaps itself.
        """
        return as_strided_view(self._operand, self._spacing)

    def __getitem__(self, key: object) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if is_basic(items):
            part = self._of(basic_part(self._operand, items))
            if part._operand.places.ndim:
                return part
            row = part.strided
            found = part.copy() if row is None else row
        else:
            found = array_of_view(picked_part(self._operand, key))
        return found[()] if type(found) is np.ndarray and not found.ndim else found

    def _update(self, part: View, values: object, op: str) -> None:
        _require_writable(part)
        update_view(part, values, op)

    def __setitem__(self, key: object, values: object) -> None:
        items, whole = key if isinstance(key, tuple) else (key,), self._operand
        self._update(
            basic_part(whole, items) if is_basic(items) else picked_part(whole, key), values, "set"
        )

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
        if is_cupy(self._operand.array):
            raise TypeError(
                "view: it is on a GPU, and NumPy cannot hold it; use .copy() or .strided"
            )
        shared = None if copy else self.strided
        if shared is None and copy is False:
            raise ValueError("view: the index is not evenly spaced, so an array of it needs a copy")
        array = (
            np.asarray(self.copy(), dtype)
            if shared is None
            else np.asarray(shared, dtype, copy=copy)
        )
        # Unless a copy was asked for it is read-only, since a write would reach `a` only for an
        # evenly spaced index.
        array.flags.writeable = bool(copy)
        return array

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: object, **kwargs: Any) -> Any:
        if method == "at" and isinstance(inputs[0], IndexedView):
            raise TypeError("view: ufunc.at would update a copy; use fx.at on the array itself")
        outs = kwargs.get("out", ())
        for out in outs:
            if isinstance(out, IndexedView):
                _require_writable(out._operand)
        # What is computed for the dropped entries of a view that is written is thrown away.
        written = {id(x): copy_view(x._operand) for x in outs if isinstance(x, IndexedView)}
        if outs:
            kwargs["out"] = tuple(written.get(id(x), x) for x in outs)

        def plain(x: object) -> Any:
            if not isinstance(x, IndexedView):
                return x
            return written[id(x)] if id(x) in written else x._as_array("copy")

        if "where" in kwargs:
            kwargs["where"] = plain(kwargs["where"])
        with device_of(self._operand.array):
            results = getattr(ufunc, method)(*map(plain, inputs), **kwargs)
        if not outs:
            return results
        for out in outs:
            if isinstance(out, IndexedView):
                out[...] = written[id(out)]
        if len(outs) == 1:
            return outs[0]
        return tuple(
            result if out is None else out for out, result in zip(outs, results, strict=True)
        )

    def __repr__(self) -> str:
        a, places, axis = self._operand[:3]
        index = np.array2string(to_host(places), threshold=12, separator=", ").replace("\n", "")
        return (
            f"IndexedView(shape={self.shape}, dtype={self.dtype}, of an array of shape "
            f"{a.shape}, axis={axis}, index={index})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return dict(zip(_PICKLED, self._operand, strict=False))

    def __setstate__(self, state: dict[str, Any]) -> None:
        view = View(*(state[key] for key in _PICKLED))
        self._operand = view if framework_of(view.array) else trusted(view)


IndexedView.__module__ = "fastidx"
DIRECT[IndexedView] = None


def _gathered(value: object) -> Any:
    if isinstance(value, list | tuple) and _has_view(value):
        items = [_gathered(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value.copy() if isinstance(value, IndexedView) else value


def _has_view(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_view, value))
    return isinstance(value, IndexedView)


def _framework_strided(view: View) -> Any:
    adapter = adapter_of(view.array)

    def restride(layout_dummy: Array) -> Array | None:
        places = unbatched("view", "index", view.places)
        if places is None:
            return None
        own = trusted(view._replace(array=layout_dummy, places=to_host(places)))
        return as_strided_view(own, even_spacing(own))

    return adapter.restrided("view", view.array, restride)


class FrameworkView(IndexedView):
    """A view of a tensor or of a JAX array. The framework sees every use of it.

    Pickles name this class by its module, so it must stay in this file.
    """

    __array_ufunc__ = None  # type: ignore[assignment]

    def __init__(self, view: View) -> None:
        self._operand = view

    @classmethod
    def _of(cls, view: View) -> IndexedView:
        return cls(view)

    __jax_array__ = IndexedView.copy  # for jnp.asarray; JAX's other functions take it as a pytree

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Array:
        on_host = trusted(map_leaves(np.asarray, DATA, self._operand))
        return IndexedView._of(on_host).__array__(dtype, copy)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        """PyTorch's functions gather first, so those that would write the copy are refused."""
        kwargs = kwargs or {}
        in_place = kwargs.get("inplace") or adapters.torch.writes_first(function)
        written = (*args[:1], kwargs.get("tensor"), kwargs.get("input")) if in_place else ()
        if _has_view((*written, kwargs.get("out"))):
            raise TypeError(
                f"view: {function.__name__} would write to a copy; assign to the view instead"
            )
        return function(*_gathered(tuple(args)), **{k: _gathered(x) for k, x in kwargs.items()})

    @property
    def strided(self) -> Any:
        return adapter_of(self._operand.array).untraced(_framework_strided)(self._operand)

    def _update(self, part: View, values: object, op: str) -> None:
        adapter_of(part.array).require_writable("view")
        update_view(part, values, op)

    def __repr__(self) -> str:
        a, _, axis = self._operand[:3]
        return (
            f"IndexedView(shape={self.shape}, dtype={self.dtype}, of a {adapter_of(a).NAME} "
            f"array of shape {tuple(a.shape)}, axis={axis})"
        )


def _add_operator(name: str, function: Callable[..., Any], binary: bool) -> None:
    """Give FrameworkView an operator that gathers first. Its in-place form writes through."""

    def forwards(*operands: object) -> Any:
        return function(*_gathered(operands))

    def in_place(self: FrameworkView, other: object) -> FrameworkView:
        self[...] = forwards(copy_view(self._operand), other)
        return self

    setattr(FrameworkView, f"__{name}__", forwards)
    if binary:
        setattr(FrameworkView, f"__r{name}__", lambda self, other: forwards(other, self))
        setattr(FrameworkView, f"__i{name}__", in_place)


for _names, _binary in (
    ("add sub mul matmul truediv floordiv mod pow lshift rshift and xor or", True),
    ("lt le eq ne gt ge neg pos abs invert", False),
):
    for _name in _names.split():
        _add_operator(_name, getattr(operator, f"__{_name}__"), _binary)


@documented
def view(
    a: object, index: object, axis: int = 0, *, bounds: str = "raise", sparse_grad: bool = False
) -> IndexedView:
    """Stand for `a[index]` without copying the rows.

    Reductions, `vecdot`, scatters, groups, segments and matrix products read through the view, and
    skip the entries that it dropped; other functions refuse those. It sees later changes to `a`,
    but keeps its own checked copy of the index.

    Parameters
    ----------
    $table
    index : array_like of ints or bools, tuple of them, Labels or Plan
        What to pick, as in `fx.gather`. A `Plan` saves the gradient from sorting the index.
    axis : int, default 0
        The axis that the index points into, or the first of them for a tuple or a mask.
    $bounds $sparse_grad

    Returns
    -------
    IndexedView
        Of the shape and type that `fx.gather(a, index, axis)` would have.

    Examples
    --------
    >>> table = np.arange(8).reshape(4, 2)
    >>> v = fx.view(table, [[0, 3], [1, 1]])
    >>> fx.sum(v, axis=1)
    array([[6, 8],
           [4, 6]])
    >>> v[0, 1] = -1
    >>> table[3]
    array([-1, -1])
    """
    if type(index) is not np.ndarray:
        require_aligned(RESOLVE, (None, a, None, index, None), axis=axis)
        if has_labels(index):
            index, bounds = as_index_of("view", a, index, axis, bounds)
    made = make_view(a, index, axis, bounds)
    if sparse_grad:
        require_tensor("view", a)
        require_first_axis("view", made.axis, made.axes)
        made = made._replace(sparse_grad=True)
    is_plain = type(made.array) is np.ndarray or framework_of(made.array) is None
    return IndexedView._of(made) if is_plain else FrameworkView(made)

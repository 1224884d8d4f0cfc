"""A call as plain data, so that a framework can hold its arrays apart from the rest of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._api.plan import Plan
from .._api.view import IndexedView
from .._core.arrays import as_array, as_values, converted, is_python
from .._core.backend import backend, is_cupy
from .._core.dtypes import INT64
from .._core.frameworks import framework_of
from .._core.indices import as_index
from .._core.routing import ENTRIES, Given, run_on_device
from .._core.work import Array, DType, Groups, Indexing
from .views import ForeignView

# In these a tuple is one array, as a list is; in the others it holds an index for each axis.
_ONE_INDEX = ("gather_along", "scatter_along", "segment_reduce", "segment_softmax", "gather_matmul")


def plain(value: Any, plan_arrays: Callable[[Plan], Any] | None = None) -> Any:
    """An argument made of tuples and dicts. A plan stays whole unless its arrays are asked for."""
    if isinstance(value, IndexedView):
        return {"view": (value._a, value._index, value._axis, value._axes, value._drops)}
    if isinstance(value, Plan) and plan_arrays is not None:
        return {"plan": (plan_arrays(value), value._sizes, value._bounds)}
    if isinstance(value, slice):
        return {"slice": (value.start, value.stop, value.step)}
    if isinstance(value, tuple):
        return tuple(plain(part, plan_arrays) for part in value)
    return {"ellipsis": ()} if value is Ellipsis else value


def _view(a: Any, index: Any, axis: int, axes: int, drops: bool) -> IndexedView:
    if not (isinstance(a, np.ndarray) or is_cupy(a)):
        return ForeignView._of(a, index, axis, axes, drops)
    # The kernels trust a view's index, and a framework can resize the array under it.
    checked = backend(a).empty(index.shape, INT64)
    indexing = Indexing(index.shape, 0, axes, index.ndim, (index,), "drop")
    backend(a).resolve_index(checked, a.shape[axis : axis + axes], indexing)
    return IndexedView._of(a, checked, axis, axes, drops or not is_cupy(a))


def _plan(arrays: tuple[Any, ...], sizes: tuple[int, ...], bounds: str) -> Plan:
    plan = Plan.__new__(Plan)
    labels, *groups = arrays
    plan._sizes, plan._bounds, plan._shape = sizes, bounds, tuple(labels.shape)
    plan._groups, plan._labels = Groups(*groups), labels
    plan._foreign = arrays
    return plan


_MAKERS: dict[str, Callable[..., Any]] = {
    "view": _view,
    "plan": _plan,
    "slice": slice,
    "ellipsis": lambda: ...,
}


def rich(value: Any) -> Any:
    """The inverse of `plain`."""
    if isinstance(value, dict):
        ((tag, fields),) = value.items()
        return _MAKERS[tag](*fields)
    return tuple(map(rich, value)) if isinstance(value, tuple) else value


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """A plain value, with the function applied to each of its leaves in order."""
    if isinstance(value, dict):
        return {key: mapped(function, part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(mapped(function, part) for part in value)
    return function(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def enriched(given: Given) -> Given:
    return {name: rich(value) for name, value in given.items()}


def with_host_arrays(key: str, given: Given, dtype_of: Callable[[Any], DType]) -> Given:
    """Plain arguments, in which lists and the like have become NumPy arrays, as they would inside.

    A framework's 0-d array that stands for a number, such as `size`, becomes that number.
    """
    entry, result = ENTRIES[key], dict(given)
    who = entry.who(given)
    for name, value in given.items():

        def index(part: Any) -> Any:
            kept = part is None or isinstance(part, dict | Plan) or framework_of(part)
            return part if kept else as_index(who, part)

        def number(part: Any, name: str = name) -> Any:
            if framework_of(part) is None:
                return tuple(part) if isinstance(part, range) else part
            if part.ndim or getattr(part, "requires_grad", False):
                raise TypeError(f"{who}: {name} must be a plain number, without a gradient")
            return part.item()

        if name in entry.indices:
            several = isinstance(value, tuple) and key not in _ONE_INDEX
            result[name] = tuple(map(index, value)) if several else index(value)
        elif name not in entry.data:
            result[name] = mapped(number, value)
        elif isinstance(value, list | tuple) and entry.updates:
            result[name] = as_values(who, name, value, dtype_of(given[entry.data[0]]), None)
        elif isinstance(value, list | tuple) or not (is_python(value) or framework_of(value)):
            result[name] = value if isinstance(value, np.generic) else as_array(who, name, value)
    return result


def evaluate(key: str, given: Given) -> Array:
    """The result of a call on NumPy or CuPy arrays, which changes none and shares nothing."""
    entry = ENTRIES[key]
    if entry.updates:
        target = given[entry.data[0]]
        given = given | {entry.data[0]: converted(target, target.dtype)}
    result = run_on_device(entry, given)
    if key == "windows":
        return converted(result, result.dtype)
    return result if is_cupy(result) else np.asarray(result)

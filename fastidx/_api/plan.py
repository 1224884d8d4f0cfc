"""Plans: labels that are checked and sorted once, to be used many times."""

import math
from functools import cached_property
from typing import Any, NoReturn, cast

import numpy as np

from .._engine import adapters
from .._engine.backends import backend_of, device_of
from .._engine.host import concrete_plan, unbatched
from .._engine.memory import dense_copy
from .._engine.options import plain_option
from .._engine.plans import checked_groups
from .._families.labels.sorting import (
    inferred_size,
    inverse_of,
    is_in_order,
    label_type,
    per_entry,
    sort_labels,
)
from .._inputs.axes import Axis, Origin
from .._inputs.conversion import as_array
from .._model.arguments import as_integers, as_size
from .._model.operands import HoldsArrays, SortedLabels
from .._model.specs import Array, Shape
from . import pytrees
from .labels import as_groups, has_labels, keys_in, origin_of, read_only_view, unshared
from .parameters import documented

_FORMAT = 2  # of a pickle; docs/formats.md describes it
_STORED = ("unique", "offsets", "order")


class Plan(HoldsArrays):
    """Labels that have been checked and sorted, ready for many calls. `fx.plan` makes it.

    Its arrays are of the kind of its index. NumPy's are int64 and read-only, and the other kinds
    are copies. It can be pickled, and is a pytree in PyTorch and JAX.

    Examples
    --------
    >>> p = fx.plan([7, 2, 7, -1], 10, bounds="drop")
    >>> p.unique, p.order, p.offsets, p.inverse
    (array([2, 7]), array([1, 0, 2]), array([0, 1, 3]), array([ 1,  0,  1, -1]))
    """

    _operand: SortedLabels
    _framework: str | None = None  # that of the index, whose kind of array the properties give
    _origin = Origin()
    _keys: Any = None

    def __init__(self, index: object, size: object = None, *, bounds: str = "raise") -> None:
        self._origin, self._of_labels = origin_of("plan", index), has_labels(index)
        self._keys = keys_in(index)
        if self._of_labels:
            index, size, bounds = as_groups("plan", index, size, bounds)
        parts = []
        for part in index if isinstance(index, tuple) else (index,):
            labels = unbatched("plan", "index", part)
            if labels is None:
                raise TypeError(
                    "plan: it needs the values of the index, so make the plan outside jit and "
                    "vmap. It has no Dask form, so compute a Dask array first"
                )
            parts.append(labels)
            self._framework = adapters.framework_of(part) or self._framework
        size = (
            inferred_size("plan", tuple(parts), bounds)
            if size is None
            else plain_option("plan", "size", size)
        )
        self._operand = sort_labels(tuple(parts), size, bounds)
        if self._framework is not None:
            self._framework_plan = getattr(adapters, self._framework).framework_plan(self._operand)
        pytrees.register(Plan)

    def _as_array(self, who: str = "view") -> NoReturn:
        raise TypeError(
            f"{who}: a Plan is no array, and cannot be used here; pass the labels that it was "
            "made from"
        )

    def _shown(self, array: Array) -> Array:
        """One of its arrays, read-only or copied, since the kernels trust the original."""
        if not self._operand.checked:
            return array
        if self._framework is not None:
            return cast(Array, getattr(adapters, self._framework).from_host(array, "plan"))
        if not isinstance(array, np.ndarray):
            return dense_copy(array)
        return read_only_view(array)

    @property
    def size(self) -> int | tuple[int, ...]:
        """The number of slots; a tuple for a tuple of label arrays."""
        sizes = self._operand.sizes
        return sizes[0] if len(sizes) == 1 else sizes

    @property
    def bounds(self) -> str:
        """The `bounds` that it was made with, which hold wherever it is used."""
        return self._operand.bounds

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the index."""
        return cast(Shape, self._operand.labels.shape)

    @property
    def keys(self) -> Any:
        """The `keys` of the Labels that it was made from; for a tuple of them, those of each."""
        if self._keys is None:
            raise AttributeError("only a plan that was made from the Labels of keys has keys")
        return unshared(self._keys)

    @property
    def unique(self) -> Array:
        """The labels present, ascending; flat C-order positions if `size` is a tuple."""
        return self._shown(self._operand.unique)

    @property
    def order(self) -> Array:
        """The flat positions of the entries that were not dropped, stably sorted by label."""
        return self._shown(self._operand.order)

    @property
    def offsets(self) -> Array:
        """Where each label of `unique` starts in `order`, and then the end."""
        return self._shown(self._operand.offsets)

    @property
    def inverse(self) -> Array:
        """Each entry's place in `unique`, or -1 if it was dropped; of the index's shape."""
        return self._shown(self._inverse)

    @cached_property
    def _inverse(self) -> Array:
        return inverse_of(self._concrete())

    def _concrete(self) -> SortedLabels:
        return self._operand if self._operand.checked else concrete_plan("Plan", self._operand)

    def __repr__(self) -> str:
        return f"Plan(shape={self.shape}, size={self.size}, bounds={self.bounds!r})"

    def __getstate__(self) -> dict[str, Any]:
        own = self._concrete()
        head = {"format": _FORMAT, "size": own.sizes, "bounds": own.bounds, "shape": self.shape}
        head |= {"of_labels": self._of_labels, "keys": None if self._keys is None else self.keys}
        head["axes"] = tuple(map(tuple, self._origin.axes))
        if self._keys is None:  # or else those tell the groups
            head["groups"] = tuple(x and (x[0], unshared(tuple(x[1]))) for x in self._origin.groups)
        arrays = (getattr(own, name) for name in _STORED)
        return head | {
            name: self._shown(x) if self._framework is None else x.copy()
            for name, x in zip(_STORED, arrays, strict=True)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") not in (1, _FORMAT):
            raise ValueError(
                f"this plan has format {state.get('format')}; upgrade fastidx to load it"
            )
        try:
            self._operand = _restored(state)
            self._of_labels = state["format"] > 1 and bool(state["of_labels"])
            self._keys = state.get("keys")
            self._origin = _restored_origin(state, self._operand)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError("this pickled plan is damaged") from error
        pytrees.register(Plan)


def _key_arrays(keys: object) -> tuple[object, ...]:
    return sum(map(_key_arrays, keys), ()) if type(keys) is tuple else (keys,)


def _restored_origin(state: dict[str, Any], plan: SortedLabels) -> Origin:
    axes, keys = tuple(Axis(*axis) for axis in state.get("axes", ())), state.get("keys")
    if len(axes) > plan.labels.ndim:
        raise ValueError("its axes do not fit its shape")
    if keys is None:
        return Origin(axes, tuple(state.get("groups", ())))
    each = keys if len(plan.sizes) > 1 else (keys,)
    return Origin(axes, tuple(("keys", _key_arrays(own)) for own in each))


def _restored(state: dict[str, Any]) -> SortedLabels:
    """The plan in a pickle, or an error unless sorting some labels would give just these arrays."""
    stored = [as_array("Plan", name, state[name]) for name in _STORED]
    sizes, shape = as_size("Plan", state["size"]), as_integers("Plan", "shape", state["shape"])
    bounds = state["bounds"]
    unique, offsets, order = checked_groups(stored, math.prod(shape), sizes, bounds)
    with device_of(order):
        labels = per_entry(
            backend_of(order).empty(shape, label_type(sizes)), offsets, order, unique
        )
        rises = order[1:] > order[:-1]
        rises[offsets[1:-1] - 1] = True  # from one group to the next
        if not rises.all() or int((labels >= 0).sum()) != len(order):
            raise ValueError("its order names an entry twice, or is not stable")
    return SortedLabels(labels, unique, offsets, order, sizes, bounds, is_in_order(order))


# Pickles name the class by its public path, which stays the same from release to release.
Plan.__module__ = "fastidx"


@documented
def plan(index: object, size: object = None, *, bounds: str = "raise") -> Plan:
    """Check and sort labels once, for an index that is used many times, such as a graph's edges.

    Its time and memory depend on the length of the index, however large `size` is.

    Parameters
    ----------
    index : array_like of ints, tuple of them, or Labels
        The labels, as `fx.group_reduce` takes them.
    $size $label_bounds

    Returns
    -------
    Plan
        Pass it as the index to `scatter`, `gather`, `view`, `group_reduce`, `group_softmax` or
        `Accumulator.update`, or as any function's `by`. Its own `size` and `bounds` hold there.

    Examples
    --------
    >>> p = fx.plan([2, 0, 2])
    >>> fx.group_reduce([1, 2, 3], p), fx.group_reduce([1.0, 2.0, 3.0], p, "max")
    (array([2, 0, 4]), array([ 2., nan,  3.]))
    """
    return cast(Plan, adapters.untraced(_plan, index)(index, size, bounds))


def _plan(index: object, size: object, bounds: str) -> Plan:
    """`untraced` takes a function, and not a class."""
    return Plan(index, size, bounds=bounds)

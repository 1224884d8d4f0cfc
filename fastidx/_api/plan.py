"""Plans: labels that are checked and sorted once, to be used many times."""

import math
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np

from .. import _cpu
from .._core.arrays import as_array, converted
from .._core.backend import backend, is_cupy
from .._core.dtypes import INT64
from .._core.indices import BOUNDS, raise_bad_index
from .._core.labels import as_labels, as_size
from .._core.ops import check_choice
from .._core.routing import Resident, at_home, routed
from .._core.work import Array, DType, Groups, Indexing, Shape

_FORMAT = 1  # of a pickle; docs/groups.md describes it


def _frozen(array: Array) -> Array:
    """A view that cannot be made writable: the kernels trust these arrays."""
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    return array.view()


class Plan(Resident):
    """Sorted labels, as `fx.plan` returns them.

    All its arrays are int64, and read-only; on a GPU, where none can be, they are copies.
    """

    # For a framework's adapter: the arrays as its own kind, and how to make such an array.
    _foreign: Any = None
    _export: Callable[[Array], Any] | None = None

    @routed("", "index", "plan", adapted=False)
    def __init__(self, index: Any, size: Any, *, bounds: str = "raise") -> None:
        self._sort("plan", *as_labels("plan", index, size, bounds, None), bounds)

    @classmethod
    def _of(cls, who: str, labels: Indexing, sizes: Shape, bounds: str) -> "Plan":
        made = cls.__new__(cls)
        made._sort(who, labels, sizes, bounds)
        return made

    def _sort(self, who: str, labels: Indexing, sizes: Shape, bounds: str) -> None:
        if math.prod(max(n, 1) for n in sizes) > sys.maxsize:
            raise ValueError(f"{who}: size {sizes} is more slots than 64 bits can number")
        try:
            home = next(filter(is_cupy, labels.terms), labels.terms[0])
            groups = backend(home).sort_labels(sizes, labels)
        except _cpu.BadIndex:
            raise_bad_index(who, "size", sizes, labels)
        self._adopt(sizes, bounds, labels.shape, groups)

    def _adopt(self, sizes: Shape, bounds: str, shape: Shape, groups: Any) -> None:
        self._sizes, self._bounds, self._shape = sizes, bounds, shape
        self._groups = Groups(*map(_frozen, groups))

    @property
    def _home(self) -> Any:
        return self._groups.offsets if hasattr(self, "_groups") else None

    def _shown(self, array: Array) -> Array:
        if self._export is not None:
            return cast(Array, self._export(converted(array, INT64)))
        return array.view() if isinstance(array, np.ndarray) else converted(array, INT64)

    @property
    def size(self) -> int | tuple[int, ...]:
        """The number of slots; a tuple for a tuple of label arrays."""
        return self._sizes[0] if len(self._sizes) == 1 else self._sizes

    @property
    def bounds(self) -> str:
        return self._bounds

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the index."""
        return self._shape

    @property
    def unique(self) -> Array:
        """The labels present, ascending; flat C-order positions if `size` is a tuple."""
        return self._shown(self._groups.unique)

    @property
    def order(self) -> Array:
        """The flat positions of the entries that were not dropped, stably sorted by label."""
        return self._shown(self._groups.order)

    @property
    def offsets(self) -> Array:
        """Where each label of `unique` starts in `order`, and then the end."""
        return self._shown(self._groups.offsets)

    @property
    def inverse(self) -> Array:
        """Each entry's place in `unique`, or -1 if it was dropped; of the index's shape."""
        return self._shown(self._inverse)

    @cached_property
    def _inverse(self) -> Array:
        return _frozen(self._per_entry(None, INT64))

    @at_home
    def _per_entry(self, per_group: Array | None, dtype: DType) -> Array:
        """For each entry its group's value, or the group's number; -1 if it was dropped."""
        _, offsets, order = self._groups
        kernels = backend(order)
        groups = kernels.segment_labels(offsets, len(order))
        spread: Array = kernels.xp.full(self._shape, -1, dtype)
        spread.reshape(-1)[order] = groups if per_group is None else per_group[groups]
        return spread

    def _check(self, who: str, size: Any, bounds: str) -> None:
        check_choice(who, "bounds", bounds, BOUNDS)
        if bounds not in ("raise", self._bounds):
            raise ValueError(
                f'{who}: bounds is "{bounds}", but the plan was made with "{self._bounds}"'
            )
        wanted = self._sizes if size is None else as_size(who, size)
        if wanted != self._sizes:
            raise ValueError(
                f"{who}: the plan has size {self.size}, "
                f"but this call needs {wanted[0] if len(wanted) == 1 else wanted}"
            )

    @cached_property
    def _labels(self) -> Array:
        narrow = math.prod(self._sizes) < 2**31
        return self._per_entry(self._groups.unique, np.dtype(np.int32) if narrow else INT64)

    @cached_property
    def _suits_a_table(self) -> bool:
        order = self._groups.order
        few_slots = math.prod(self._sizes) <= 8 * len(order)
        return few_slots and (is_cupy(order) or not (order[1:] > order[:-1]).all())

    def _indexing(self, row: Shape | None, labels_only: bool = False) -> Indexing:
        """Its own axes alone, for values whose later axes have the shape `row`.

        Narrow rows may be faster to read in order, so for those the kernels get the labels too.
        """
        by_label = labels_only or (
            row is not None and math.prod(row) <= _cpu.TABLE_ROW and self._suits_a_table
        )
        terms, groups = (self._labels,) if by_label else (), None if labels_only else self._groups
        return Indexing(
            self._shape, 0, len(self._sizes), len(self._shape), terms, "drop", groups=groups
        )

    def __repr__(self) -> str:
        return f"Plan(shape={self._shape}, size={self.size}, bounds={self._bounds!r})"

    def __getstate__(self) -> dict[str, Any]:
        head = {
            "format": _FORMAT,
            "size": self._sizes,
            "bounds": self._bounds,
            "shape": self._shape,
        }
        return head | self._groups._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != _FORMAT:
            raise ValueError(
                f"this plan has format {state.get('format')}; upgrade fastidx to load it"
            )
        stored = (state[name] for name in Groups._fields)
        unique, offsets, order = (converted(as_array("Plan", "state", x), INT64) for x in stored)
        sizes, shape = as_size("Plan", state["size"]), tuple(state["shape"])
        sound = (
            unique.ndim == order.ndim == 1
            and offsets.shape == (len(unique) + 1,)
            and (int(offsets[0]), int(offsets[-1])) == (0, len(order))
            and (offsets[1:] > offsets[:-1]).all()
            and (unique[1:] > unique[:-1]).all()
            and ((unique >= 0) & (unique < math.prod(sizes))).all()
            and ((order >= 0) & (order < math.prod(shape))).all()
        )
        if not sound:
            raise ValueError("this pickled plan is damaged")
        self._adopt(sizes, state["bounds"], shape, (unique, offsets, order))


# Pickles name the class by its public path, which stays the same from release to release.
Plan.__module__ = "fastidx"


@routed("", "index")
def plan(index: Any, size: Any, *, bounds: str = "raise") -> Plan:
    """Check and sort labels once, for an index that is used many times.

    The plan stands in for the index in `scatter`, `group_reduce` and `group_softmax`, where its own
    `size` and `bounds` govern. Labels follow the rules of `group_reduce`. It costs what its index
    costs, however large `size` is, and can be pickled.

    >>> p = fx.plan([7, 2, 7, -1], 10, bounds="drop")
    >>> p.unique, p.order, p.offsets, p.inverse
    (array([2, 7]), array([1, 0, 2]), array([0, 1, 3]), array([ 1,  0,  1, -1]))
    >>> fx.group_reduce([1, 2, 3, 4], p)
    array([0, 0, 2, 0, 0, 0, 0, 4, 0, 0])
    """
    return Plan(index, size, bounds=bounds)

"""Labels: measuring how many groups they need, and sorting them."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine import adapters, host
from ..._engine.backends import backend_of, device_of
from ..._engine.dispatch import dispatch
from ..._engine.memory import dense_copy, is_small_index, largest_label
from ..._engine.primitive import Index, Primitive
from ..._inputs.contents import POSITIONS
from ..._inputs.disk import Stored
from ..._inputs.kinds import is_on_disk
from ..._model.calls import Call, Sort
from ..._model.dtypes import INT32, INT64
from ..._model.indexing import Bounds, Indexing, group_sizes, grouping_of
from ..._model.layout import unbroadcast
from ..._model.operands import KernelIndex, SortedLabels, unwrap
from ..._model.specs import Array, DType, Lengths, Shape, ShapeDtype, Specs
from ..reduce.axes import BY_NAME


def _size_to_hold(labels: Any) -> int:
    if 0 in labels.shape or labels.dtype.kind not in "iub":  # a wrong type is for the check to name
        return 0
    if is_small_index(labels) and (most := largest_label(labels)) >= 0:
        return most + 1
    data = labels if type(labels) is Stored else unbroadcast(labels)
    largest = dispatch(BY_NAME["max"], (None, data, None, None, None), ("max",))
    return max(int(largest) + 1, 0)


def inferred_size(who: str, index: object, bounds: object) -> Shape | None:
    """The default `size`: the largest label of each array, plus one.

    It is None for a plan, for bounds that need a given size, and for lazy or traced labels.
    """
    if type(bounds) is str and bounds in ("wrap", "clip"):
        return None
    if type(index) is np.ndarray:
        return (_size_to_hold(index),)
    if type(unwrap(index)) is SortedLabels:
        return None
    return adapters.untraced(_sizes_to_hold, index)(who, index)  # type: ignore[no-any-return]


def _sizes_to_hold(who: str, index: object) -> Shape | None:
    sizes = []
    for part in index if isinstance(index, tuple) else (index,):
        labels = (
            Stored(who, "index", part, POSITIONS)
            if is_on_disk(part)
            else host.concrete(who, "index", part)
        )
        if labels is None:
            return None
        sizes.append(_size_to_hold(labels))
    return tuple(sizes)


def require_numbered(who: str, sizes: Shape) -> None:
    slots = sizes[0] if len(sizes) == 1 else math.prod(max(n, 1) for n in sizes)
    if slots > sys.maxsize:
        raise ValueError(f"{who}: size {sizes} is more slots than 64 bits can number")


class SortOptions(NamedTuple):
    size: Lengths | None
    bounds: str | Bounds


def _check(who: str, x: Specs, options: SortOptions) -> Call[Sort]:
    size, bounds = options
    sizes = group_sizes(who, x.index, size, bounds)
    require_numbered(who, sizes)
    indexing = grouping_of(who, (), x.index, sizes, 0, bounds)
    return Call(who, ShapeDtype(indexing.shape, INT64), Sort(indexing))


def labels_in(index: Any) -> Any:
    """The labels of a plan. Any other index is returned as it is."""
    return index.labels if type(index) is SortedLabels else index


def sorted_groups(
    indexing: Indexing | None, index: object, like: Array
) -> tuple[Array, Array, Array]:
    """`unique`, `offsets` and `order` of the groups that occur, on the device of `like`.

    A plan has them already, and needs no `indexing`.
    """
    if type(index) is SortedLabels:
        return index.unique, index.offsets, index.order
    assert indexing is not None
    return backend_of(like).sort_labels(indexing, index)


def label_type(sizes: Shape) -> DType:
    return INT32 if math.prod(sizes) < 2**31 else INT64


def per_entry(out: Array, offsets: Array, order: Array, per_group: Array | None = None) -> Array:
    """Give each entry its group's value, or else the group's number; -1 if it was dropped."""
    groups = backend_of(order).segment_labels(offsets, len(order))
    out[...] = -1
    out.reshape(-1)[order] = groups if per_group is None else per_group[groups]
    return out


def is_in_order(order: Array) -> bool:
    """Whether the labels were sorted already. False on a GPU, where looking would mean waiting."""
    return isinstance(order, np.ndarray) and _cpu.rises(order)


def _sort(work: Sort, _: None, data: None, weights: None, index: object, where: None) -> object:
    parts, indexing = index if type(index) is tuple else (index,), work.indexing
    like = next((part for part in parts if type(part) is not np.ndarray), parts[0])
    backend, groups = backend_of(like), sorted_groups(indexing, index, like)
    labels = backend.empty(indexing.shape, INT64)
    backend.resolve_index(labels, indexing, index)
    dtype = label_type(indexing.table)
    return labels if dtype == INT64 else dense_copy(labels, dtype), *groups


def sort_labels(index: object, size: object, bounds: str) -> SortedLabels:
    """Check and sort NumPy or CuPy labels, which makes the operand of a plan."""
    operands = host.as_operands(SORT, (None, None, None, index, None))
    labels, unique, offsets, order = host.run(SORT, operands, (size, bounds))
    sizes = SORT.executor.check(operands, (size, bounds)).work.indexing.table
    return SortedLabels(labels, unique, offsets, order, sizes, bounds, is_in_order(order))


def inverse_of(plan: SortedLabels) -> Array:
    with device_of(plan.order):
        return per_entry(backend_of(plan.order).empty(plan.labels.shape, INT64), *plan[2:4])


def _number(
    work: Sort, out: Array, data: None, weights: None, index: KernelIndex, where: None
) -> None:
    per_entry(out, *sorted_groups(work.indexing, index, out)[1:])


_NAMES = "- - - index -"
SORT = Primitive(
    "plan",
    _NAMES,
    SortOptions,
    _check,
    lambda *_: _sort,
    lengths="size",
    index=Index.TUPLE,
    allocates=False,
)
# Each entry's place among the labels that occur, or -1.
INVERSE = Primitive(
    "plan.inverse",
    _NAMES,
    SortOptions,
    _check,
    lambda *_: _number,
    lengths="size",
    index=Index.TUPLE | Index.PLAN,
)

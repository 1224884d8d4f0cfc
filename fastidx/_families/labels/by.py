"""The labels of an axis that `by` gives to scans, rolling windows, ranks and shifts."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..._engine.backends import backend_of
from ..._engine.memory import extremes_of, to_host
from ..._engine.unfilled import refuse_entry
from ..._model.dtypes import INT64
from ..._model.fills import no_label
from ..._model.indexing import Bounds, Indexing, grouping_of
from ..._model.operands import SortedLabels
from ..._model.specs import Array, ArraySpec, DType, Shape
from .sorting import per_entry

_MOST_LABELS = 2**63 - 1
# Only the labels that occur get a state if there are more than _SPARSE_RATIO for each place, or if
# _MANY_LINES share the cost of sorting them. A table of up to _FEW_STATES is never worth that.
_SPARSE_RATIO, _MANY_LINES, _FEW_STATES = 2, 64, 1024


def label_count(who: str, labels: Array, groups: int | None) -> int:
    """`groups`, or else the largest label plus one. It raises for a negative label."""
    if groups is not None or not labels.size:
        return groups or 0
    least, most = extremes_of(labels)
    if least >= 0 and most < _MOST_LABELS:
        return int(most) + 1
    own = to_host(labels)
    k = int(np.argmax((own < 0) | (own >= _MOST_LABELS)))
    raise IndexError(
        f"{who}: by[{k}] is {own[k]}, but labels must be from 0 to 2**63 - 2. Nothing was "
        "written.\nFor other keys, or to leave places out, pass fx.factorize(keys)."
    )


@lru_cache(maxsize=64)  # making one takes longer than sorting a few hundred labels
def _one_axis_of(shape: Shape, count: int) -> Indexing:
    return grouping_of("", (), ArraySpec(shape, INT64), (count,), 0, Bounds.DROP)


def groups_by(who: str, by: Any, groups: int | None, like: Array) -> tuple[Array, Array, Array]:
    """`unique`, `offsets` and `order` of the groups that occur, on the device of `like`."""
    if type(by) is SortedLabels:
        return by.unique, by.offsets, by.order
    indexing = _one_axis_of(by.shape, label_count(who, by, groups))
    return backend_of(like).sort_labels(indexing, by)


def sorted_by(who: str, by: object, groups: int | None, like: Array) -> tuple[Array, Array]:
    """As `groups_by`, without `unique`."""
    return groups_by(who, by, groups, like)[1:]


def require_labels(who: str, by: Any, dtype: DType) -> None:
    """Refuse a place without a label, since a result of this type has nothing to put there."""
    labels = by.labels if type(by) is SortedLabels else by
    if extremes_of(labels)[0] < 0:
        refuse_entry(no_label(who, dtype), labels < 0)


def dense_labels(who: str, by: Any, groups: int | None, size: int) -> tuple[Array, int]:
    """Labels on the host that can index a table of states, and the length of that table.

    `size` is the number of values. Labels that would leave much of it unused are renumbered from 0.
    """
    labels = by.labels if type(by) is SortedLabels else by
    count = label_count(who, labels, groups)
    lines = size // max(len(labels), 1)
    is_dense = count <= _SPARSE_RATIO * len(labels) and lines < _MANY_LINES
    if is_dense or count * max(lines, 1) <= _FEW_STATES:
        return labels, count
    offsets, order = sorted_by(who, by, count, labels)
    return per_entry(np.empty(len(labels), np.int64), offsets, order), len(offsets) - 1

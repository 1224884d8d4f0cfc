"""The labels of an axis that `by` gives to scans, rolling windows, ranks and shifts."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..._engine.memory import extremes_of, largest_label, to_host
from ..._engine.unfilled import refuse_entry
from ..._model.dtypes import INT64
from ..._model.fills import no_label
from ..._model.indexing import Bounds, Indexing, grouping_of
from ..._model.operands import SortedLabels
from ..._model.specs import Array, ArraySpec, DType, Shape
from .sorting import labels_in, per_entry, sorted_groups

_MOST_LABELS = 2**63 - 1
# Only the labels that occur get a state if there are more than _SPARSE_RATIO for each place, or if
# _MANY_LINES share the cost of sorting them. A table of up to _FEW_STATES is never worth that.
_SPARSE_RATIO, _MANY_LINES, _FEW_STATES = 2, 64, 1024


def label_count(who: str, labels: Array, groups: int | None) -> int:
    """`groups`, or else the largest label plus one. It raises for a negative label."""
    if groups is not None or not labels.size:
        return groups or 0
    if 0 <= (most := largest_label(labels)) < _MOST_LABELS:
        return most + 1
    own = to_host(labels)
    k = int(np.argmax((own < 0) | (own >= _MOST_LABELS)))
    raise IndexError(
        f"{who}: by[{k}] is {own[k]}, but labels must be from 0 to 2**63 - 2. Nothing was "
        "written.\nFor other keys, or to leave places out, pass fx.factorize(keys)."
    )


@lru_cache(maxsize=64)  # making one takes longer than sorting a few hundred labels
def _one_axis_of(shape: Shape, count: int) -> Indexing:
    return grouping_of("", (), ArraySpec(shape, INT64), (count,), 0, Bounds.DROP)


def sorted_by(who: str, by: Any, groups: int | None, like: Array) -> tuple[Array, Array, Array]:
    """`sorted_groups` for the labels of one axis, of which the number may be unknown."""
    is_plan = type(by) is SortedLabels
    indexing = None if is_plan else _one_axis_of(by.shape, label_count(who, by, groups))
    return sorted_groups(indexing, by, like)


def require_labels(who: str, by: Any, dtype: DType) -> None:
    """Refuse a place without a label, since a result of this type has nothing to put there."""
    labels = labels_in(by)
    if extremes_of(labels)[0] < 0:
        refuse_entry(no_label(who, dtype), labels < 0)


def dense_labels(who: str, by: Any, groups: int | None, size: int) -> tuple[Array, int]:
    """Labels on the host that can index a table of states, and the length of that table.

    `size` is the number of values. Labels that would leave the table sparse are renumbered from 0.
    """
    labels = labels_in(by)
    count = label_count(who, labels, groups)
    lines = size // max(len(labels), 1)
    is_dense = count <= _SPARSE_RATIO * len(labels) and lines < _MANY_LINES
    if is_dense or count * max(lines, 1) <= _FEW_STATES:
        return labels, count
    _, offsets, order = sorted_by(who, by, count, labels)
    return per_entry(np.empty(len(labels), np.int64), offsets, order), len(offsets) - 1

"""The groups of an index or a plan, as segments."""

import threading
import weakref
from typing import Any

import cupy

from ..._model.dtypes import INT32
from ..._model.indexing import Indexing
from ..._model.operands import SortedLabels, View
from ..._model.specs import Array
from .. import layout, tuning
from ..buffers import Buffer, ComposedPlan
from ..groups.sort import sort
from ..indices.labels import Labels
from ..layout import Axis
from ..memory import empty
from ..schedule import Schedule, blocks_for, kernel, scheduled
from .tiles import Segments


def segments_of_plan(plan: SortedLabels | ComposedPlan) -> Segments:
    own, rows, follow = plan if isinstance(plan, ComposedPlan) else ComposedPlan(plan, None, False)
    return Segments(own.offsets, own.order.size, own.unique, own.order, rows, follow)


def segments_of_labels(labels: Labels, keys: list[Axis], unit: int, cells: int) -> Segments:
    """Sort the entries, as `sort` does, and verify the labels."""
    found = sort(keys, labels, unit, cells)
    unique, offsets = found.runs() if cells > found.order.size else (None, found.starts())
    labels.verify()
    return Segments(offsets, layout.size(keys), unique, found.order)


@scheduled
def _compose(schedule: Schedule, rows: Buffer, places: Buffer, order: Buffer) -> None:
    chosen, n = kernel("segments/join.cu", "compose", "i32"), order.size
    schedule.launch(chosen, blocks_for(n, 1), order, n, places, places.strides[0], rows)


# For each view and plan that have met on a stream, for as long as both live: weak references to
# them, and from their second meeting on, the view's rows in the plan's order. Neither can change.
_met: dict[tuple[int, ...], tuple[tuple[Any, ...], Array | None]] = {}


def _composed_rows(places: object, order: Any) -> Array | None:
    stream = cupy.cuda.get_current_stream()
    if stream.is_capturing():  # a kernel would not run now
        return None
    key = id(places), id(order), stream.ptr, threading.get_ident()
    references, rows = _met.get(key, ((), None))
    if not references:
        references = tuple(weakref.ref(x, lambda _: _met.pop(key, None)) for x in (places, order))
    elif rows is None:
        rows = empty(order.shape, INT32)
        _compose(rows, places, order)
    _met[key] = references, rows
    return rows


def with_composed_rows(indexing: Indexing, index: object, values: object, weights: Any) -> Any:
    """The index; or if a view meets a plan again, a ComposedPlan, which saves a random read."""
    if type(index) is not SortedLabels or type(values) is not View:
        return index
    places = values.places
    is_list = (
        values.axes == places.ndim == indexing.entry_dims == 1 and values.axis == indexing.axis
    )
    is_large = (
        tuning.typed_from <= places.size and values.array.shape[values.axis] < tuning.narrow_below
    )
    if not (is_list and is_large and values.shape == indexing.shape):
        return index
    rows = _composed_rows(places, index.order)
    follow = type(weights) is View and weights.places is places
    follow = follow and (weights.axis, weights.axes, weights.ndim) == (values.axis, 1, values.ndim)
    return index if rows is None else ComposedPlan(index, rows, follow)

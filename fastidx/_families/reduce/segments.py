"""Reductions by segment: between neighbouring offsets, or from offsets to stops."""

from typing import NamedTuple, NoReturn

from ..._engine.backends import Backend, Kernel, backend_of
from ..._engine.bad_index import explain_offsets
from ..._engine.masks import needs_filling, reducer
from ..._engine.primitive import Index, Primitive
from ..._model.arguments import as_axis
from ..._model.calls import Call, RangeReduce, SegmentLabels, SegmentReduce
from ..._model.dtypes import INT64
from ..._model.lengths import differ, known_true
from ..._model.ops import Op, State
from ..._model.ranges import RangeSource, RangeSpec
from ..._model.reduce_options import SegmentOptions
from ..._model.specs import DATA, WEIGHTS, Array, DType, Shape, ShapeDtype, Specs
from .check import check_order, check_state, order_call, reducing
from .ranges import reduce_ranges


def _require_offset_type(who: str, name: str, dtype: DType) -> None:
    if dtype.kind not in "iu":
        raise TypeError(f"{who}: {name} has type {dtype}, but must hold 64-bit integers at most")


def check_offsets(who: str, x: Specs, axis: object) -> tuple[int, Shape]:
    """The axis, and the shape with a place on it for each segment."""
    shape, offsets = x.data.shape, x.index
    axis = as_axis(who, axis, len(shape))
    if len(offsets.shape) != 1 or known_true(offsets.shape[0] == 0):
        raise ValueError(
            f"{who}: offsets has shape {offsets.shape}, but needs one axis and at least one entry"
        )
    _require_offset_type(who, "offsets", offsets.dtype)
    return axis, (*shape[:axis], offsets.shape[0] - 1, *shape[axis + 1 :])


def _check_stops(who: str, x: Specs, axis: object) -> tuple[int, Shape]:
    shape, (starts, stops) = x.data.shape, x.index
    axis = as_axis(who, axis, len(shape))
    _require_offset_type(who, "offsets", starts.dtype)
    _require_offset_type(who, "stops", stops.dtype)
    if len(starts.shape) != 1 or differ(starts.shape, stops.shape):
        raise ValueError(
            f"{who}: offsets has shape {starts.shape} and stops {stops.shape}, but both need "
            "one axis, with an entry for each segment"
        )
    return axis, (*shape[:axis], *starts.shape, *shape[axis + 1 :])


def _lower(
    who: str, x: Specs, op: Op, options: SegmentOptions
) -> Call[SegmentReduce] | Call[RangeReduce]:
    shape, has_stops = x.data.shape, type(x.index) is tuple
    if has_stops and options.method == "exact":
        raise ValueError(
            f'{who}: method="exact" takes no stops; sum an indexed view that lists '
            "the entries of each segment"
        )
    axis, table = (_check_stops if has_stops else check_offsets)(who, x, options.axis)
    range_spec = RangeSpec(RangeSource.STOPS if has_stops else RangeSource.OFFSETS)
    if op.state is State.ORDER:
        how = check_order(who, x, op, options, (shape, [axis]))
        return order_call(who, x, table, how, RangeReduce(shape, axis, range_spec, op, how))
    if has_stops and (x.data.drops or (x.weights is not None and x.weights.drops)):
        raise TypeError(
            f"{who}: with stops, a view's dropped entries cannot be skipped; pass its "
            ".copy(), in which they are NaN, and use a nan op"
        )
    found = check_state(who, x, op, options, (shape, [axis], table), watches=not has_stops)
    reduction = found.with_fill(op, options.fill)
    if has_stops:
        return found.call(RangeReduce(shape, axis, range_spec, op, reduction))
    return found.call(SegmentReduce(shape, axis, op, reduction, needs_filling(x, op, options.fill)))


def _select(work: SegmentReduce | RangeReduce, backend: Backend) -> Kernel:
    if isinstance(work, RangeReduce):
        return reduce_ranges
    return reducer(backend.reduce_segments, work)


def raise_bad_offsets(who: str, work: SegmentReduce, offsets: Array) -> NoReturn:
    explain_offsets(who, work.axis, work.shape[work.axis], offsets)


class LabelOptions(NamedTuple):
    length: int


def _check_labels(who: str, x: Specs, options: LabelOptions) -> Call[SegmentLabels]:
    return Call(who, ShapeDtype((options.length,), INT64), SegmentLabels(options.length))


def _label(
    work: SegmentLabels, out: Array, data: None, weights: None, offsets: Array, _: None
) -> None:
    backend = backend_of(out)
    backend.copy(
        out, backend.segment_labels(backend.checked_offsets(offsets, work.length), work.length)
    )


# The index of SEGMENT_RANGES is a tuple of the offsets and the stops.
SEGMENT_REDUCE, SEGMENT_RANGES = (
    Primitive(
        key,
        "out? values weights? offsets where?",
        SegmentOptions,
        reducing(_lower),
        _select,
        reduces=True,
        views=(DATA, WEIGHTS),
        index=index,
        explain=raise_bad_offsets,
    )
    for key, index in (("segment_reduce", Index.ARRAY), ("segment_reduce.ranges", Index.TUPLE))
)
SEGMENT_REDUCE_TWO, SEGMENT_RANGES_TWO = (
    x.with_second("other") for x in (SEGMENT_REDUCE, SEGMENT_RANGES)
)
SEGMENT_LABELS = Primitive(
    "segment_reduce.labels",
    "- - - offsets -",
    LabelOptions,
    _check_labels,
    lambda *_: _label,
    lengths="length",
    explain=lambda who, work, offsets: explain_offsets(who, 0, work.length, offsets),
)

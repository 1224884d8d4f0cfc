"""Softmax by group and by segment: a reduction finds each group's scales, then they are applied."""

import math
from typing import NamedTuple

from ..._engine.backends import backend_of
from ..._engine.bad_index import explain_index
from ..._engine.memory import allocate
from ..._engine.primitive import Index, Primitive
from ..._model.calls import Call, OutMode, Scatter, SegmentReduce, Softmax
from ..._model.dtypes import COMPLEX128, FLOAT64
from ..._model.indexing import group_sizes, grouping_of, index_parts
from ..._model.lengths import known_true
from ..._model.operands import Data, KernelIndex, numbered_groups
from ..._model.ops import OPS, Reduction, State
from ..._model.reducing import check_reducing
from ..._model.specs import DATA, Array, Lengths, PlanSpec, Scalar, Shape, Specs
from ..labels.sorting import labels_in, require_numbered, sorted_groups
from ..reduce.segments import check_offsets, raise_bad_offsets

_OP = OPS["logsumexp"]._replace(name="softmax")  # whose types softmax shares
_SCALES = Reduction(State.SOFTMAX, FLOAT64, fill=Scalar.zero(COMPLEX128))


def _call(who: str, x: Specs, shape: Shape, work: Softmax) -> Call[Softmax]:
    return check_reducing(who, _OP, x, shape, range(0), shape, None).call(work)


class GroupSoftmaxOptions(NamedTuple):
    size: Lengths | None
    axis: int
    bounds: str


def _check_groups(who: str, x: Specs, options: GroupSoftmaxOptions) -> Call[Softmax]:
    size, axis, bounds = options
    if size is None and type(x.index) is not PlanSpec and bounds in ("raise", "drop"):
        # The labels are traced. The result's shape does not depend on the size, so it is huge.
        count = len(index_parts(who, x.index))
        size = (2 ** (62 // count),) * count
    sizes = group_sizes(who, x.index, size, bounds)
    indexing = grouping_of(who, x.data.shape, x.index, sizes, axis, bounds)
    sorts = known_true(math.prod(sizes) > 2 * math.prod(indexing.entries))
    if sorts:
        require_numbered(who, sizes)
    scales = Scatter(indexing, _OP, _SCALES, OutMode.OVERWRITTEN)
    return _call(who, x, indexing.shape, Softmax(scales, indexing.table, sorts))


def _by_labels(
    work: Softmax, out: Array, values: Data, _: None, index: KernelIndex, where: None
) -> None:
    assert type(work.scales) is Scatter
    backend = backend_of(out)
    scales = allocate("group_softmax", work.table, COMPLEX128, backend)
    backend.scatter(work.scales, scales, values, None, index, None)
    backend.softmax(out, values, scales, work.scales.indexing, labels_in(index))


def _by_sorting(
    work: Softmax, out: Array, values: Data, _: None, index: KernelIndex, where: None
) -> None:
    """For far more groups than entries: only the groups that occur get scales."""
    assert type(work.scales) is Scatter
    backend, indexing = backend_of(out), work.scales.indexing
    offsets, order = sorted_groups(indexing, index, out)[1:]
    indexing = indexing.with_slots(len(offsets) - 1)
    groups = numbered_groups(offsets, order, indexing.lengths)
    scales = allocate("group_softmax", indexing.table, COMPLEX128, backend)
    backend.scatter(work.scales._replace(indexing=indexing), scales, values, None, groups, None)
    backend.softmax_groups(out, values, scales, indexing.axis, indexing.entry_dims, offsets, order)


class SegmentSoftmaxOptions(NamedTuple):
    axis: int


def _check_segments(who: str, x: Specs, options: SegmentSoftmaxOptions) -> Call[Softmax]:
    axis, table = check_offsets(who, x, options.axis)
    scales = SegmentReduce(x.data.shape, axis, _OP, _SCALES)
    return _call(who, x, x.data.shape, Softmax(scales, table))


def _by_segments(
    work: Softmax, out: Array, values: Data, _: None, offsets: Array, where: None
) -> None:
    assert type(work.scales) is SegmentReduce
    backend, axis = backend_of(out), work.scales.axis
    offsets = backend.checked_offsets(offsets, work.scales.shape[axis])
    scales = allocate("segment_softmax", work.table, COMPLEX128, backend)
    backend.reduce_segments(work.scales, scales, values, None, offsets, None)
    backend.softmax_groups(out, values, scales, axis, 1, offsets, None)


GROUP_SOFTMAX = Primitive(
    "group_softmax",
    "out? values - index -",
    GroupSoftmaxOptions,
    _check_groups,
    lambda work, backend: _by_sorting if work.sorts else _by_labels,
    lengths="size",
    views=(DATA,),
    index=Index.TUPLE | Index.PLAN,
    labels=True,
    explain=lambda who, work, index: explain_index(who, work.scales.indexing, index),
)
SEGMENT_SOFTMAX = Primitive(
    "segment_softmax",
    "out? values - offsets -",
    SegmentSoftmaxOptions,
    _check_segments,
    lambda *_: _by_segments,
    views=(DATA,),
    explain=lambda who, work, offsets: raise_bad_offsets(who, work.scales, offsets),
)

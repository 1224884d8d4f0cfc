"""Batches: reductions that start from the states that the batches before have left."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, backend_of
from ..._engine.exact import reduction_of
from ..._engine.overflow import require_room_for_part
from ..._engine.primitive import Index, Primitive
from ..._engine.request import Request
from ..._engine.states import as_records
from ..._model.arguments import as_axis
from ..._model.calls import Call, Reduce, Scatter
from ..._model.operands import numbered_groups
from ..._model.ops import Op
from ..._model.reduce_options import GroupOptions
from ..._model.specs import DATA, INDEX, WEIGHTS, Array, Specs
from ..labels.sorting import sorted_groups
from .check import check_state, reducing
from .groups import lower_groups, select_groups

_FEW_ENTRIES = 16  # with more than this many slots for each of its entries, a batch makes a Patch


def _lower_axis(who: str, x: Specs, op: Op, options: GroupOptions) -> Call[Reduce]:
    """A batch without labels. Unlike in `fx.min`, an empty axis is no error."""
    shape = x.data.shape
    axis = as_axis(who, options.axis, len(shape))
    found = check_state(who, x, op, options, (shape, [axis], shape[:axis] + shape[axis + 1 :]))
    return found.call(Reduce(shape, (axis,), op, found.with_fill(op, options.fill)), endless=True)


def entries_of(work: Reduce | Scatter) -> int:
    """How many positions a batch takes."""
    if isinstance(work, Reduce):
        return work.shape[work.axes[0]]
    return math.prod(work.indexing.entries)


def _to_states(work: Any, states: Array) -> object:
    return work._replace(reduction=reduction_of(states, work.reduction)._replace(to_states=True))


def take_in(
    calls: list[Call[Any]],
    requests: list[Request],
    old: list[Array],
    new: list[Array],
    position: int,
) -> None:
    """Write to `new` the states of `old` with the batch taken in. The two may be the same arrays.

    `position` is the number of entries in the batches before this one.
    """
    backend = backend_of(new[0])
    joint = {"joint": _cpu.JointPass()} if backend is CPU and len(calls) > 1 else {}
    try:
        for call, (_, operands, _), start, end in zip(calls, requests, old, new, strict=True):
            kernel = backend.reduce if isinstance(call.work, Reduce) else backend.scatter
            overflow = call.work.reduction.overflow
            if overflow is not None and position + entries_of(call.work) > overflow.safe_count:
                require_room_for_part(kernel, call.work, start.shape[:-1], start, *operands[DATA:])
            kernel(
                _to_states(call.work, start),
                as_records(end),
                *operands[DATA:],
                start=as_records(start),
                first_position=position,
                **joint,
            )
        if joint:
            joint["joint"].run()
    except _cpu.BadIndex:
        requests[0].primitive.explain(call.who, call.work, operands[INDEX])


class Patch(NamedTuple):
    """New states for some slots. Applying it twice does no harm."""

    axis: int
    slots: tuple[Array, ...]  # their places along each axis of the groups
    rows: list[Array]

    def _key(self) -> Any:
        return (slice(None),) * self.axis + self.slots

    def apply(self, states: list[Array]) -> None:
        for table, rows in zip(states, self.rows, strict=True):
            table[self._key()] = rows


def patch_for(
    calls: list[Call[Any]], requests: list[Request], old: list[Array], position: int
) -> Patch | None:
    """The new states of just the groups that a batch names; None unless those are few.

    This keeps a small batch from costing time for every group.
    """
    if isinstance(calls[0].work, Reduce) or backend_of(old[0]) is not CPU:
        return None
    indexing, index = calls[0].work.indexing, requests[0].operands[INDEX]
    if math.prod(indexing.entries) * _FEW_ENTRIES >= math.prod(indexing.lengths):
        return None
    try:
        unique, offsets, order = sorted_groups(indexing, index, old[0])
    except _cpu.BadIndex:
        requests[0].primitive.explain(calls[0].who, calls[0].work, index)
    patch = Patch(indexing.axis, np.unravel_index(unique, indexing.lengths), [])
    patch.rows.extend(np.ascontiguousarray(table[patch._key()]) for table in old)
    few = indexing.with_slots(len(unique))
    plan = numbered_groups(offsets, order, indexing.lengths)
    calls = [call._replace(work=call.work._replace(indexing=few)) for call in calls]
    requests = [request.with_operand(INDEX, plan) for request in requests]
    take_in(calls, requests, patch.rows, patch.rows, position)
    return patch


BATCH_AXIS = Primitive(
    "Accumulator.axis",
    "- values weights? - -",
    GroupOptions,
    reducing(_lower_axis),
    lambda work, backend: backend.reduce,
    reduces=True,
    views=(DATA, WEIGHTS),
)
BATCH_GROUPS = Primitive(
    "Accumulator.groups",
    "- values weights? index -",
    GroupOptions,
    reducing(partial(lower_groups, endless=True)),
    select_groups,
    reduces=True,
    views=(DATA, WEIGHTS),
    index=Index.TUPLE | Index.PLAN,
    labels=True,
)
BATCH_AXIS_TWO, BATCH_GROUPS_TWO = (x.with_second("other") for x in (BATCH_AXIS, BATCH_GROUPS))

"""Stored states: merging them, finishing them, and starting a reduction from them."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ..._model.calls import OutMode
from ..._model.ops import Reduction
from .. import layout
from ..buffers import Buffer
from ..layout import axes_struct, nearest_last
from ..operands import Sink, is_typed
from ..schedule import Schedule, blocks_for, kernel, scheduled


def _combine(
    schedule: Schedule, sink: Sink, earlier: Buffer, later: Buffer | None, by_position: bool = False
) -> None:
    out = sink.out
    places = layout.axes(
        out.shape, out=out.strides, values=earlier.strides, weights=(later or earlier).strides
    )
    schedule.launch(
        kernel("reduce/states.cu", "combine", sink.op.name, sink.type),
        blocks_for(out.size, 1),
        *(axes_struct(nearest_last(places, "values")), (earlier, later, by_position), sink.struct),
    )


@scheduled
def merge_states(schedule: Schedule, states: Buffer, later: Buffer, reduction: Reduction) -> None:
    sink = Sink(schedule, states, reduction._replace(to_states=True), False)
    _combine(schedule, sink, states, later, True)


@scheduled
def finish_states(
    schedule: Schedule, out: Buffer, states: Buffer, reduction: Reduction, mode: OutMode
) -> None:
    reduction = reduction._replace(to_states=False)
    sink = Sink(schedule, out, reduction, is_typed(out.shape), mode, wide=True)
    _combine(schedule, sink, states, None)


def resumable(reduce: Callable[..., None]) -> Callable[..., None]:
    """Give a reduction the argument `start`: it ends in states of its own, to be merged."""

    @wraps(reduce)
    def resume(
        schedule: Schedule,
        work: Any,
        out: Buffer,
        data: Buffer,
        weights: Buffer | None,
        index: object,
        where: Buffer | None,
        start: Buffer | None = None,
        first_position: int = 0,
    ) -> None:
        if start is None:
            reduce(schedule, work, out, data, weights, index, where, first_position)
            return
        own = schedule.empty(out.shape, start.dtype)
        to_states = work._replace(reduction=work.reduction._replace(to_states=True))
        reduce(schedule, to_states, own, data, weights, index, where, first_position)
        sink = Sink(schedule, out, work.reduction, is_typed(out.shape), wide=True)
        _combine(schedule, sink, start, own)

    return resume

"""Fold: a thread for each place of the result."""

import math

from ..._model.calls import Fold
from ..._model.specs import Shape
from .. import layout
from ..buffers import Buffer, dense_strides
from ..gather.move import add_fill, as_moved
from ..layout import axes_struct, broadcast_strides, nearest_last
from ..operands import Sink, Source, data_struct, target_struct
from ..schedule import Schedule, Struct, blocks_for, kernel, scheduled


def _windowed(work: Fold, out: Buffer, strides: Shape) -> Struct:
    """The windowed axes of an array with these strides, in the C order of the windows."""
    structs = []
    for s, tap in sorted(zip(work.windows, strides[out.ndim :], strict=True)):
        geometry = out.shape[s.axis], s.windows, s.size, s.step, s.dilation, s.before
        structs.append((*geometry, math.gcd(s.step, s.dilation), strides[s.axis], tap))
    return tuple(structs) or (1, 1, 1, 1, 1, 0, 1, 0, 0)


@scheduled
def fold(
    schedule: Schedule,
    work: Fold,
    out: Buffer,
    windows: Buffer,
    weights: Buffer | None,
    *unused: None,
) -> None:
    if not out.nbytes:
        return
    factors = broadcast_strides(weights, windows.ndim) if weights else (0,) * windows.ndim
    strides = {"values": windows.strides[: out.ndim], "weights": factors[: out.ndim]}
    places, others = layout.axes(out.shape, out=out.strides, **strides), []
    taps = sorted(zip(work.windows, windows.strides[out.ndim :], strict=True))
    cells = dense_strides([out.shape[s.axis] for s, _ in taps])
    for (s, tap), cell in zip(taps, cells, strict=True):
        others += [
            layout.axis(s.windows, values=windows.strides[s.axis]),
            layout.axis(s.size, values=tap),
        ]
        places[s.axis] = places[s.axis].with_strides(values=0, weights=0, cell=cell)
    places, count = nearest_last(places, "out"), max(len(taps), 1)

    ends: Struct
    if work.reduction is None:
        places, *types = as_moved(places, others, windows, out)
        chosen = kernel("windows/fold.cu", "fold_last", *types, count)
        zeros = not any(work.fill.data)
        if not zeros:
            add_fill(schedule, out, work.fill)
        ends = data_struct(windows), target_struct(out), zeros
    else:
        source = Source(windows.shape, windows, weights, cast_to=work.reduction.cast_to)
        sink = Sink(schedule, out, work.reduction, source.typed)
        chosen = kernel("windows/fold.cu", "fold", sink.op.name, source.traits, sink.type, count)
        ends = _windowed(work, out, factors), source.struct, sink.struct
    blocks, windowed = blocks_for(layout.size(places), 1), _windowed(work, out, windows.strides)
    schedule.launch(chosen, blocks, axes_struct(places), windowed, *ends)

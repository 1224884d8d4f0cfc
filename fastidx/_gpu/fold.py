"""Fold: a thread for each place of the result."""

import math

from .._model.calls import Fold
from . import layout
from .buffers import Buffer, dense_strides
from .gather import as_moved
from .layout import axes_struct, nearest_last
from .operands import Sink, Source, data_struct, target_struct
from .schedule import Schedule, blocks_for, kernel, scheduled


@scheduled
def fold(schedule: Schedule, work: Fold, out: Buffer, windows: Buffer, *unused: None) -> None:
    if not out.nbytes:
        return
    places = layout.axes(out.shape, out=out.strides, values=windows.strides[: out.ndim])
    # In the order of the axes, which is the C order of the windows.
    taps = sorted(zip(work.windows, windows.strides[out.ndim :], strict=True))
    structs, others = [], []
    for (s, tap), cell in zip(
        taps, dense_strides([out.shape[s.axis] for s, _ in taps]), strict=True
    ):
        stride, common = windows.strides[s.axis], math.gcd(s.step, s.dilation)
        geometry = out.shape[s.axis], s.windows, s.size, s.step, s.dilation, s.before
        structs.append((*geometry, common, stride, tap))
        others += [layout.axis(s.windows, values=stride), layout.axis(s.size, values=tap)]
        places[s.axis] = places[s.axis].with_strides(values=0, cell=cell)
    windowed = tuple(structs) or (1, 1, 1, 1, 1, 0, 1, 0, 0)
    places, count = nearest_last(places, "out"), max(len(taps), 1)

    if work.reduction is None:
        places, *types = as_moved(places, others, windows, out)
        chosen = kernel("fold.cu", "fold_last", *types, count)
        ends = data_struct(windows), target_struct(out)
    else:
        source = Source(windows.shape, windows, cast_to=work.reduction.cast_to)
        sink = Sink(out, work.reduction, source.typed)
        chosen = kernel("fold.cu", "fold", sink.op.name, source.traits, sink.type, count)
        ends = source.struct, sink.struct
    schedule.launch(
        chosen, blocks_for(layout.size(places), 1), axes_struct(places), windowed, *ends
    )

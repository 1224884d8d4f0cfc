"""Fold: a thread for each place of the result."""

import math

from .._core.work import Array, Reduction, Slide, Values
from . import layout
from .gather import as_moved
from .launch import blocks_for, kernel, launch
from .layout import axes_struct, dense_strides, nearest_last
from .operands import Sink, Source, data_struct, recipe_for, target_struct


def fold(
    out: Array, windows: Array, slides: list[Slide], reduction: Reduction | None, zero: Array
) -> None:
    if not out.nbytes:
        return
    places = layout.axes(out.shape, out=out.strides, values=windows.strides[: out.ndim])
    # In the order of the axes, which is the C order of the windows.
    taps = sorted(zip(slides, windows.strides[out.ndim :], strict=True))
    structs, others = [], []
    for (s, tap), cell in zip(
        taps, dense_strides([out.shape[s.axis] for s, _ in taps]), strict=True
    ):
        stride, common = windows.strides[s.axis], math.gcd(s.step, s.dilation)
        structs.append(
            (
                out.shape[s.axis],
                s.windows,
                s.size,
                s.step,
                s.dilation,
                s.before,
                common,
                stride,
                tap,
            )
        )
        others += [layout.axis(s.windows, values=stride), layout.axis(s.size, values=tap)]
        places[s.axis] = places[s.axis].with_strides(values=0, cell=cell)
    windowed = tuple(structs) or (1, 1, 1, 1, 1, 0, 1, 0, 0)
    places, count = nearest_last(places, "out"), max(len(slides), 1)

    if reduction is None:
        places, *types = as_moved(places, others, windows, out)
        chosen = kernel("fold.cu", "fold_last", *types, count)
        ends = data_struct(windows), target_struct(out)
    else:
        source = Source(Values(windows), windows.shape, reduction.via)
        sink = Sink(
            out, reduction, recipe_for(reduction, windows.dtype, source.typed), source.typed
        )
        chosen = kernel("fold.cu", "fold", sink.recipe.name, source.form, sink.type, count)
        ends = source.struct, sink.struct
    launch(chosen, blocks_for(layout.size(places), 1), axes_struct(places), windowed, *ends)

"""Rolling reductions, at a cost that does not grow with the window."""

import math
import operator
import sys
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from .. import _cpu
from .._core.arrays import allocate, apart_from, as_array, as_integer, hand_over
from .._core.backend import backend
from .._core.dtypes import FLOAT64, INTEGER, rank
from .._core.ops import OPS, check_choice, default_type, empty_result, family
from .._core.reducing import optional_out, prepare
from .._core.routing import routed
from .._core.sliding import as_pads, sliding, window_sizes
from .._core.work import Array, DType, Reduction, RollingPass, Rows, Shape, Slide

_ALIGNMENTS = ("valid", "trailing", "leading", "center")
# Windows over several axes are taken a slab at a time, with about this many bytes of states.
_SLAB_BYTES = 4 << 20


def _aligned(align: str, size: int) -> tuple[int, int]:
    before = {"trailing": size - 1, "leading": 0, "center": size // 2}[align]
    return before, size - 1 - before


def _slabs(
    shape: Shape, lengths: Shape, slides: dict[int, Slide], states: float
) -> Iterator[tuple[slice, ...]]:
    """Boxes that cover a result of `shape`, each a few windows deep along its windowed axes.

    Each needs about this many `states`.
    """
    box = list(shape)

    def held(axis: int) -> int:  # places that the states between two passes have along this axis
        slide = slides.get(axis)
        return (
            min(lengths[axis], (box[axis] - 1) * slide.step + slide.size)
            if slide and axis > min(slides)
            else box[axis]
        )

    for axis in range(len(shape)):
        excess = math.prod(map(held, range(len(shape)))) / states
        if excess > 1:
            least = -(-2 * slides[axis].size // slides[axis].step) if axis in slides else 1
            box[axis] = min(box[axis], max(least, int(box[axis] / excess)))
    for corner in np.ndindex(*(-(-n // m) for n, m in zip(shape, box, strict=True))):
        yield tuple(
            slice(k * m, min(n, (k + 1) * m)) for k, m, n in zip(corner, box, shape, strict=True)
        )


def roll(
    result: Array, a: Array, slides: list[Slide], reduction: Reduction, min_count: int
) -> None:
    kernels = backend(result)
    if len(slides) == 1:
        kernels.roll(result, a, slides[0], RollingPass(False, False, 1, min_count), reduction)
        return
    units = {
        s.axis: math.prod(later.size for later in slides[k + 1 :]) for k, s in enumerate(slides)
    }
    by_axis = {s.axis: s for s in sorted(slides)}
    state = np.dtype(f"V{_cpu.state_size(reduction)}")
    work = []
    for box in _slabs(
        result.shape, a.shape, by_axis, _SLAB_BYTES * kernels.tile_scale / state.itemsize
    ):
        source, passes = list(box), []
        for axis, s in by_axis.items():
            first = box[axis].start * s.step - s.before
            start, end = max(first, 0), (box[axis].stop - 1) * s.step - s.before + s.size
            source[axis] = slice(start, max(start, end))
            passes.append(
                s._replace(before=start - first, windows=box[axis].stop - box[axis].start)
            )
        work.append((result[box], a[tuple(source)], passes))
    lead = min(by_axis)  # every pass's states have their final length along this axis
    most = max(
        math.prod(n if d == lead else max(n, part.shape[d]) for d, n in enumerate(to.shape))
        for to, part, _ in work
    )
    buffers = [allocate("rolling", (most,), state, result) for _ in range(min(2, len(slides) - 1))]
    for to, part, passes in work:
        for k, s in enumerate(passes):
            shape, last = (
                (*part.shape[: s.axis], s.windows, *part.shape[s.axis + 1 :]),
                k == len(passes) - 1,
            )
            target = to if last else buffers[k % 2][: math.prod(shape)].reshape(shape)
            kernels.roll(
                target, part, s, RollingPass(k > 0, not last, units[s.axis], min_count), reduction
            )
            part = target


def _short_windows(shape: Shape, slides: list[Slide], least: int, xp: Any) -> list[tuple[Any, Any]]:
    """Parts of the result, with masks, whose windows have fewer than `least` places inside."""
    if len(slides) == 1:
        (s,), n = slides, shape[slides[0].axis]
        first = max(0, -((s.size - s.before - least) // s.step))
        end = max(0, (n + s.before - least) // s.step + 1) if least <= min(n, s.size) else 0
        edges = [slice(first)] * (first > 0) + [slice(end, None)] * (end < s.windows)
        return [((slice(None),) * s.axis + (edge,), True) for edge in edges]
    counts = []
    for s in slides:
        starts = np.arange(s.windows) * s.step - s.before
        inside = np.maximum(np.minimum(starts + s.size, shape[s.axis]) - np.maximum(starts, 0), 0)
        counts.append(inside.reshape(-1, *[1] * (len(shape) - s.axis - 1)))
    if math.prod(int(count.min()) for count in counts) >= least:
        return []
    counts = list(map(xp.asarray, counts))
    others = reduce(operator.mul, counts[1:])
    # Dividing, not multiplying, keeps all but the mask itself smaller than the result.
    return [
        (..., counts[0] < xp.where(others > 0, -(-least // xp.maximum(others, 1)), sys.maxsize))
    ]


def rolling_slides(
    shape: Shape, size: Any, step: Any, axis: Any, align: str, pad: Any
) -> list[Slide]:
    who = "rolling"
    check_choice(who, "align", align, _ALIGNMENTS)
    axes, sizes = window_sizes(who, len(shape), size, axis)
    if not axes:
        raise ValueError(f"{who}: there must be an axis to slide along")
    if align != "valid":
        if any(map(any, as_pads(who, pad, len(axes)))):
            raise ValueError(f"{who}: give align or pad, not both")
        pad = [_aligned(align, n) for n in sizes]
    return sliding(who, shape, sizes, step, 1, axes, pad)


def rolling_type(op: str, source: DType, dtype: Any, target: Array | None, min_count: Any) -> Any:
    """`dtype`, or float64 where `min_count` may put NaN into a result of integers."""
    check_choice("rolling", "op", op, family("W"))
    if min_count is None or OPS[op].gives in ("count", "truth", "position"):
        return dtype
    asked = np.dtype(dtype) if dtype is not None else None if target is None else target.dtype
    if asked is not None and rank(asked) == INTEGER:
        raise TypeError(f"rolling: with min_count the result may hold NaN, which {asked} cannot")
    return FLOAT64 if asked is None and rank(default_type(op, source)) == INTEGER else dtype


@routed("a out")
def rolling(
    a: Any,
    size: Any,
    op: str = "mean",
    *,
    step: Any = 1,
    axis: Any = None,
    align: str = "valid",
    pad: Any = 0,
    min_count: int | None = None,
    ddof: float = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    """Reduce each of `windows(a, size, step=step, axis=axis)`, in time linear in input and output.

    `op` is "sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax" (the position in
    the window), "count", their "nan" forms, "any" or "all". No value outside a window affects its
    result.

    `pad`, in the forms of `np.pad`, adds places that hold nothing. `align` instead names the pads
    that keep the length at step 1, as in pandas: "trailing", "leading" or "center". A window with
    fewer than `min_count` values (by default 1) gives NaN, and -1 in the arg ops; passing
    `min_count` makes other integer results float64.

    >>> fx.rolling([1e17, 1, 1, 1], 2, "sum")
    array([1.e+17, 2.e+00, 2.e+00])
    >>> fx.rolling([1, 2, 3, 4], 2, "nanmean", align="trailing", min_count=2)
    array([nan, 1.5, 2.5, 3.5])
    """
    who = "rolling"
    check_choice(who, "op", op, family("W"))
    target = optional_out(who, out)
    array = apart_from(target, as_array(who, "a", a))
    slides = rolling_slides(array.shape, size, step, axis, align, pad)
    counts = {s.axis: s.windows for s in slides}
    shape = tuple(counts.get(d, n) for d, n in enumerate(array.shape))

    least = 1 if min_count is None else as_integer(who, "min_count", min_count)
    if least < 0:
        raise ValueError(f"{who}: min_count is {least}, but must be 0 or more")
    least = min(least, math.prod(s.size for s in slides) + 1)
    gives = OPS[op].gives
    if gives in ("count", "truth"):
        least = 0
    dtype = rolling_type(op, array.dtype, dtype, target, min_count)
    if gives in ("same", "position"):
        least = max(least, 1)  # nothing has no extreme
    values, reduction, result = prepare(
        who, op, array, array.shape, shape, dtype, target, None, ddof
    )
    if gives == "position" and array.dtype.kind == "u":
        reduction = reduction._replace(via=array.dtype)
    if result.size:
        assert not isinstance(values.data, Rows)
        # The nan ops count their values as they go; for the others the geometry tells.
        counted = not least or reduction.kernel.startswith("nan")
        kernels = backend(result)
        short = [] if counted else _short_windows(array.shape, slides, least, kernels.xp)
        blank = allocate(who, (), result.dtype, result)  # while nothing has been written
        if short:
            kernels.copy(
                blank, empty_result(who, op if gives == "position" else "min", blank.dtype)
            )
        roll(result, values.data, slides, reduction, least)
        for part, mask in short:
            kernels.copy(result[part], blank, mask)
    return hand_over(result, target, out)

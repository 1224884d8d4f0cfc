"""Rolling reductions, at a cost that does not grow with the window."""

import math
import operator
import sys
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ... import _cpu
from ..._engine.backends import CPU, Backend, Kernel, backend_of
from ..._engine.masks import counting
from ..._engine.memory import allocate
from ..._engine.primitive import Primitive
from ..._model.arguments import as_integer, check_choice
from ..._model.calls import Call, OrderWindows, Rolling
from ..._model.dtypes import FLOAT64, INTEGER, numeric_kind
from ..._model.fills import Fill, fill_of, gap_of, identity_of, no_position
from ..._model.lengths import known_true
from ..._model.ops import Op, ResultKind, State, Use, default_type
from ..._model.reduce_options import WindowOptions
from ..._model.specs import Array, DType, Scalar, Shape, Specs
from ..._model.windows import (
    Border,
    WindowSpec,
    as_border,
    as_footprint,
    as_pads,
    counted_shape,
    footprint_array,
    window_sizes,
    window_specs,
)
from .check import check_order, check_state, order_call, reducing
from .padding import without_pads
from .slabs import roll_in_slabs
from .window_order import order_windows, order_windows_on_gpu

ALIGNMENTS = ("valid", "trailing", "leading", "center")
_NEVER_SHORT = (ResultKind.COUNT, ResultKind.TRUTH)  # these have a result for no values too


def _pads(who: str, sizes: Shape, align: Any, pad: object) -> list[Shape] | None:
    """None if the caller asked for no padding at all."""
    align = "valid" if align is None else align
    check_choice(who, "align", align, ALIGNMENTS)
    pads = as_pads(who, pad, len(sizes))
    if align == "valid":
        return pads if any(map(any, pads)) else None
    if any(map(any, pads)):
        raise ValueError(f"{who}: give align or pad, not both")
    befores = ({"trailing": n - 1, "leading": 0, "center": n // 2}[align] for n in sizes)
    return [(before, n - 1 - before) for before, n in zip(befores, sizes, strict=True)]


def _border(
    who: str, name: object, shape: Shape, specs: tuple[WindowSpec, ...], pads: list[Shape] | None
) -> Border:
    border = as_border(who, name)
    if pads is None and border and any(known_true(spec.size > 1) for spec in specs):
        raise ValueError(
            f'{who}: border fills the places beyond the ends, which no "valid" window reaches; '
            'pass an align such as "center", or a pad'
        )
    if pads is None:
        return Border.NONE
    for spec in specs if border else ():
        if known_true(shape[spec.axis] == 0) and known_true(spec.windows > 0):
            raise ValueError(f"{who}: axis {spec.axis} is empty, so it has no border to pad with")
    return border


def check_windows(
    who: str, shape: Shape, options: WindowOptions
) -> tuple[tuple[WindowSpec, ...], list[Shape] | None, Border]:
    axes, sizes = window_sizes(who, len(shape), options.size, options.axis)
    if not axes:
        raise ValueError(f"{who}: there must be an axis to slide along")
    pads = _pads(who, sizes, options.align, options.pad)
    specs = window_specs(who, shape, axes, sizes, options.step, 1, pads)
    return specs, pads, _border(who, options.border, shape, specs, pads)


def _type_with_nan(who: str, op: Op, x: Specs, dtype: DTypeLike | None) -> Any:
    """`dtype`, or float64 where `min_count` may put NaN into a result of integers."""
    asked = np.dtype(dtype) if dtype is not None else None if x.out is None else x.out.dtype
    if asked is None:
        return FLOAT64 if numeric_kind(default_type(op, x.data.dtype)) is INTEGER else None
    if numeric_kind(asked) is INTEGER:
        raise TypeError(
            f"{who}: with min_count the result may hold NaN, which {asked} cannot; pass fill="
        )
    return dtype


def check_min_count(
    who: str, x: Specs, op: Op, options: WindowOptions, most: int
) -> tuple[int, WindowOptions]:
    """Check `min_count`, for windows that hold up to `most` values.

    Returns the fewest values that give a result, and the options with the `dtype` to use, which
    must hold NaN unless there is a `fill`.
    """
    min_count = options.min_count
    least = 1 if min_count is None else as_integer(who, "min_count", min_count)
    if least < 0:
        raise ValueError(f"{who}: min_count is {least}, but must be 0 or more")
    if op.result_kind in _NEVER_SHORT:
        return 0, options
    if min_count is not None and options.fill is None and op.result_kind is not ResultKind.POSITION:
        options = options._replace(dtype=_type_with_nan(who, op, x, options.dtype))
    least = min(least, most + 1)
    needs_a_value = op.result_kind in (ResultKind.SAME, ResultKind.POSITION)
    return max(least, 1) if needs_a_value else least, options


def short_result(who: str, op: Op, dtype: DType, fill: object, may_be_short: bool) -> Fill:
    """The result of a window with too few values. Without `fill`, it is NaN even for a sum."""
    if fill is None and op.empty is not None:  # an integer total here has no values at all
        return Fill(gap_of(dtype) or identity_of(op, dtype))
    return fill_of(who, op, dtype, fill, may_be_short)


def kernels_give(op: Op, result: Scalar) -> bool:
    """Whether a nan op's kernel gives this result by itself, to windows with too few values."""
    is_position = op.result_kind is ResultKind.POSITION
    return result == (no_position(result.dtype) if is_position else gap_of(result.dtype))


def _fewest_inside(
    specs: tuple[WindowSpec, ...], pads: list[Shape] | None, border: Border, footprint: bytes
) -> int:
    """A lower bound on the places of a window that hold values."""
    left_out = footprint.count(0)
    if pads is None or border:
        return math.prod(spec.size for spec in specs) - left_out
    inside = math.prod(max(s.size - sum(pair), 0) for s, pair in zip(specs, pads, strict=True))
    return max(inside - left_out, 0) if footprint else inside


def _own_place(
    who: str, op: Op, align: object, specs: tuple[WindowSpec, ...], footprint: bytes
) -> Shape:
    """For a rank, the place within a window that it is aligned with."""
    if not op.name.endswith("rank"):
        return ()
    if align in (None, "valid"):
        raise ValueError(
            f'{who}: "{op.name}" ranks the place that a window is aligned with, so align must be '
            '"trailing", "center" or "leading"'
        )
    own = tuple(spec.before for spec in specs)
    if footprint and not footprint_array(footprint, specs)[tuple(map(int, own))]:
        raise ValueError(f'{who}: "{op.name}" needs a footprint that is true at its place {own}')
    return own


def _lower(
    who: str, x: Specs, op: Op, options: WindowOptions
) -> Call[Rolling] | Call[OrderWindows]:
    shape, fill = x.data.shape, options.fill
    specs, pads, border = check_windows(who, shape, options)
    footprint = as_footprint(who, options.footprint, specs)
    least, options = check_min_count(who, x, op, options, math.prod(spec.size for spec in specs))
    result = counted_shape(shape, specs)
    fewest = _fewest_inside(specs, pads, border, footprint) if x.where is None else 0
    if op.state is State.ORDER:
        own, is_short = _own_place(who, op, options.align, specs, footprint), fewest < max(least, 1)
        how = check_order(who, x, op, options, (shape, ()), min_count=least, may_be_empty=is_short)
        work = OrderWindows(shape, specs, op, how, border, footprint, own)
        return order_call(who, x, result, how, work)
    found = check_state(who, x, op, options, (shape, [spec.axis for spec in specs], result))
    # The nan ops count their values as they go. For the others, a window has too few only if too
    # much of it lies in the pads, or is left out.
    reduction, blank = found.reduction, None
    is_short = least > 0 and (reduction.skips_nan or fewest < least)
    short = short_result(who, op, found.result.dtype, fill, is_short)
    if is_short and not (reduction.skips_nan and kernels_give(op, short.fill)):
        blank = short.fill
    if short.unfilled:
        reduction = reduction._replace(**short._asdict())
    is_plain = not footprint and x.weights is None and x.where is None
    rolling = Rolling(shape, specs, op, reduction, least, blank, border=border)
    return found.call(rolling._replace(footprint=footprint, is_plain=is_plain))


def _short_windows(work: Rolling, xp: Any) -> list[tuple[Any, Any]]:
    """Where the windows have fewer than `min_count` places inside the array.

    Each item is a key into the result, and a mask for that part of it.
    """
    shape, least = work.shape, work.min_count
    if work.border:  # all are equally full
        return [(..., True)]
    if len(work.windows) == 1:
        (s,) = work.windows
        n, first = shape[s.axis], max(0, -((s.size - s.before - least) // s.step))
        end = max(0, (n + s.before - least) // s.step + 1) if least <= min(n, s.size) else 0
        edges = [slice(first)] * (first > 0) + [slice(end, None)] * (end < s.windows)
        return [((slice(None),) * s.axis + (edge,), True) for edge in edges]
    counts = []
    for s in work.windows:
        starts = np.arange(s.windows) * s.step - s.before
        inside = np.maximum(np.minimum(starts + s.size, shape[s.axis]) - np.maximum(starts, 0), 0)
        counts.append(inside.reshape(-1, *[1] * (len(shape) - s.axis - 1)))
    if math.prod(int(count.min()) for count in counts) >= least:
        return []
    counts = list(map(xp.asarray, counts))
    others = reduce(operator.mul, counts[1:])
    # Dividing, not multiplying, keeps all but the mask itself smaller than the result.
    needed = xp.where(others > 0, -(-least // xp.maximum(others, 1)), sys.maxsize)
    return [(..., counts[0] < needed)]


def _is_one_kernel(work: Rolling, backend: Backend) -> bool:
    if backend is CPU:
        return len(work.windows) == 1 and not (work.border or work.footprint)
    return work.is_plain or not (work.border or work.footprint)


def _roll(work: Rolling, out: Array, a: Array, other: Array | None, where: Array | None) -> None:
    backend = backend_of(out)
    if _is_one_kernel(work, backend):
        backend.roll(work, out, a, other, None, where)
    elif backend is not CPU:
        specs, (a, other, where) = without_pads(work.windows, work.border, a, other, where)
        own = work._replace(shape=a.shape, windows=specs, border=Border.NONE)
        backend.roll(own, out, a, other, None, where)
    elif work.footprint:
        _cpu.roll_footprint(work, out, a, other, None, where)
    elif not (work.is_plain and _cpu.roll_at_once(work, out, a)):
        roll_in_slabs(work, out, a, other, where)


def roll(
    work: Rolling,
    out: Array,
    a: Array,
    other: Array | None = None,
    index: None = None,
    where: Array | None = None,
) -> None:
    if not out.size:
        return
    backend, short = backend_of(out), []
    if work.blank is not None and (work.reduction.skips_nan or work.footprint or where is not None):
        own, dtype, pairs = counting(work._replace(min_count=0), a.dtype)
        counts = allocate("rolling", out.shape, dtype, backend)
        _roll(own, counts, a, other if pairs else None, where)
        short = [(..., counts < work.min_count)]
    elif work.blank is not None:
        short = _short_windows(work, backend.xp)
    if short:
        assert work.blank is not None
        blank = backend.empty((), out.dtype)  # allocated before anything is written
        backend.copy(blank, work.blank.array())
    _roll(work, out, a, other, where)
    for part, mask in short:
        backend.copy(out[part], blank, mask)


def _select(work: Rolling | OrderWindows, backend: Backend) -> Kernel:
    if isinstance(work, OrderWindows):
        return order_windows if backend is CPU else order_windows_on_gpu
    return backend.roll if work.blank is None and _is_one_kernel(work, backend) else roll


ROLLING = Primitive(
    "rolling",
    "out? a other? - where?",
    WindowOptions,
    reducing(_lower, use=Use.ROLLING),
    _select,
    reduces=True,
    lengths="size pad min_count",
)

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
from ..._engine.memory import allocate, plain_reduction
from ..._engine.primitive import Primitive
from ..._model.arguments import as_integer, check_choice
from ..._model.calls import Call, OrderWindows, Rolling
from ..._model.dtypes import FLOAT64, INT64, INTEGER, numeric_kind
from ..._model.fills import Fill, fill_of, gap_of, identity_of, no_position
from ..._model.lengths import known_true
from ..._model.ops import OPS, Op, ResultKind, State, Use, default_type
from ..._model.reduce_options import WindowOptions
from ..._model.specs import Array, DType, Scalar, Shape, Specs
from ..._model.windows import (
    Border,
    WindowSpec,
    as_border,
    as_pads,
    counted_shape,
    window_sizes,
    window_specs,
)
from .check import check_order, check_state, order_call, reducing
from .slabs import roll_in_slabs
from .window_order import order_windows, order_windows_on_gpu

_ALIGNMENTS = ("valid", "trailing", "leading", "center")
NEVER_SHORT = (ResultKind.COUNT, ResultKind.TRUTH)  # these have a result for no values too


def _pads(who: str, sizes: Shape, align: Any, pad: object) -> list[Shape] | None:
    """None if the caller asked for no padding at all."""
    check_choice(who, "align", align, _ALIGNMENTS)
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
    _, size, step, axis, align, pad, *_ = options
    axes, sizes = window_sizes(who, len(shape), size, axis)
    if not axes:
        raise ValueError(f"{who}: there must be an axis to slide along")
    pads = _pads(who, sizes, align, pad)
    specs = window_specs(who, shape, axes, sizes, step, 1, pads)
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
    if op.result_kind in NEVER_SHORT:
        return 0, options
    if min_count is not None and options.fill is None and op.result_kind is not ResultKind.POSITION:
        options = options._replace(dtype=_type_with_nan(who, op, x, options.dtype))
    least = min(least, most + 1)
    return max(least, 1) if op.result_kind in (
        ResultKind.SAME,
        ResultKind.POSITION,
    ) else least, options


def short_result(who: str, op: Op, dtype: DType, fill: object, may_be_short: bool) -> Fill:
    """The result of a window with too few values. Without `fill`, it is NaN even for a sum."""
    if fill is None and op.empty is not None:  # an integer total here has no values at all
        return Fill(gap_of(dtype) or identity_of(op, dtype))
    return fill_of(who, op, dtype, fill, may_be_short)


def kernels_give(op: Op, result: Scalar) -> bool:
    """Whether a nan op's kernel gives this result by itself, to windows with too few values."""
    return result == (no_position if op.result_kind is ResultKind.POSITION else gap_of)(
        result.dtype
    )


def counting(dtype: DType) -> dict[str, Any]:
    """The fields that make a Rolling or a Scan count the values that are not NaN."""
    reduction = plain_reduction("nancount", dtype, INT64)
    return {"op": OPS["nancount"], "reduction": reduction, "blank": None}


def fewest_inside(specs: tuple[WindowSpec, ...], pads: list[Shape] | None, border: Border) -> int:
    """A lower bound on the places of a window that hold values."""
    if pads is None or border:
        return math.prod(spec.size for spec in specs)
    return math.prod(max(s.size - sum(pair), 0) for s, pair in zip(specs, pads, strict=True))


def _lower(
    who: str, x: Specs, op: Op, options: WindowOptions
) -> Call[Rolling] | Call[OrderWindows]:
    shape, fill = x.data.shape, options.fill
    specs, pads, border = check_windows(who, shape, options)
    least, options = check_min_count(who, x, op, options, math.prod(spec.size for spec in specs))
    result = counted_shape(shape, specs)
    if op.state is State.ORDER:
        is_short = fewest_inside(specs, pads, border) < max(least, 1)
        how = check_order(who, x, op, options, min_count=least, may_be_empty=is_short)
        return order_call(who, x, result, how, OrderWindows(shape, specs, op, how, border))
    found = check_state(who, x, op, options, (shape, range(0), result))
    # The nan ops count their values as they go. For the others, a window has too few only if too
    # much of it lies in the pads.
    reduction, blank = found.reduction, None
    is_short = least > 0 and (reduction.skips_nan or fewest_inside(specs, pads, border) < least)
    short = short_result(who, op, found.result.dtype, fill, is_short)
    if is_short and not (reduction.skips_nan and kernels_give(op, short.fill)):
        blank = short.fill
    if short.unfilled:
        reduction = reduction._replace(**short._asdict())
    return found.call(Rolling(shape, specs, op, reduction, least, blank, border=border))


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
    return backend is not CPU or (len(work.windows) == 1 and not work.border)


def roll(work: Rolling, out: Array, a: Array, *unused: None) -> None:
    if not out.size:
        return
    backend = backend_of(out)
    short = []
    if work.blank is not None and work.reduction.skips_nan:
        counts = allocate("rolling", out.shape, INT64, backend)
        roll(work._replace(min_count=0, **counting(a.dtype)), counts, a)
        short = [(..., counts < work.min_count)]
    elif work.blank is not None:
        short = _short_windows(work, backend.xp)
    if short:
        assert work.blank is not None
        blank = backend.empty((), out.dtype)  # allocated before anything is written
        backend.copy(blank, work.blank.array())
    if _is_one_kernel(work, backend):
        backend.roll(work, out, a, None, None, None)
    elif not _cpu.roll_at_once(work, out, a):
        roll_in_slabs(work, out, a)
    for part, mask in short:
        backend.copy(out[part], blank, mask)


def _select(work: Rolling | OrderWindows, backend: Backend) -> Kernel:
    if isinstance(work, OrderWindows):
        return order_windows if backend is CPU else order_windows_on_gpu
    return backend.roll if work.blank is None and _is_one_kernel(work, backend) else roll


ROLLING = Primitive(
    "rolling",
    "out? a - - -",
    WindowOptions,
    reducing(_lower, use=Use.ROLLING),
    _select,
    reduces=True,
    lengths="size pad min_count",
)

"""Rolling reductions, at a cost that does not grow with the window."""

import math
import operator
import sys
from functools import reduce
from typing import Any

import numpy as np

from .. import _cpu
from .._core.backends import CPU, Backend, Kernel, backend_of
from .._core.memory import allocate, plain_reduction
from .._core.primitive import Primitive
from .._model.arguments import as_integer, check_choice
from .._model.calls import Call, PeakSums, Rolling
from .._model.dtypes import COMPLEX128, FLOAT64, INT64, INTEGER, numeric_kind
from .._model.fills import Fill, fill_of, gap_of, identity_of, no_position
from .._model.lengths import surely
from .._model.ops import OPS, Gives, Op, Reduction, State, Use, as_op, default_type
from .._model.reducing import check_reducing
from .._model.specs import Array, DType, Scalar, Shape, ShapeDtype, Specs
from .._model.windows import (
    Border,
    WindowSpec,
    as_border,
    as_pads,
    counted_shape,
    window_sizes,
    window_specs,
)
from .slabs import roll_in_slabs

_ALIGNMENTS = ("valid", "trailing", "leading", "center")
NEVER_SHORT = (Gives.COUNT, Gives.TRUTH)  # these have a result for no values too


def _pads(who: str, sizes: Shape, align: Any, pad: Any) -> list[Shape] | None:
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
    who: str, name: Any, shape: Shape, specs: tuple[WindowSpec, ...], pads: list[Shape] | None
) -> Border:
    border = as_border(who, name)
    if pads is None and border and any(surely(spec.size > 1) for spec in specs):
        raise ValueError(
            f'{who}: border fills the places beyond the ends, which no "valid" window reaches; '
            'pass an align such as "center", or a pad'
        )
    if pads is None:
        return Border.NONE
    for spec in specs if border else ():
        if surely(shape[spec.axis] == 0) and surely(spec.windows > 0):
            raise ValueError(f"{who}: axis {spec.axis} is empty, so it has no border to pad with")
    return border


def check_windows(
    who: str, shape: Shape, size: Any, step: Any, axis: Any, align: Any, pad: Any, border: Any
) -> tuple[tuple[WindowSpec, ...], list[Shape] | None, Border]:
    axes, sizes = window_sizes(who, len(shape), size, axis)
    if not axes:
        raise ValueError(f"{who}: there must be an axis to slide along")
    pads = _pads(who, sizes, align, pad)
    specs = window_specs(who, shape, axes, sizes, step, 1, pads)
    return specs, pads, _border(who, border, shape, specs, pads)


def _type_with_nan(who: str, op: Op, x: Specs, dtype: Any) -> Any:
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
    who: str, op: Op, x: Specs, most: int, min_count: Any, dtype: Any, fill: Any
) -> tuple[int, Any]:
    """Check `min_count`, for windows that hold up to `most` values.

    Returns the fewest values that give a result, and the `dtype` to use, which must hold NaN unless
    there is a `fill`.
    """
    least = 1 if min_count is None else as_integer(who, "min_count", min_count)
    if least < 0:
        raise ValueError(f"{who}: min_count is {least}, but must be 0 or more")
    if op.gives in NEVER_SHORT:
        return 0, dtype
    if min_count is not None and fill is None and op.gives is not Gives.POSITION:
        dtype = _type_with_nan(who, op, x, dtype)
    least = min(least, most + 1)
    return max(least, 1) if op.gives in (Gives.SAME, Gives.POSITION) else least, dtype


def short_result(who: str, op: Op, dtype: DType, fill: Any, may_be_short: bool) -> Fill:
    """The result of a window with too few values. Without `fill`, it is NaN even for a sum."""
    if fill is None and op.empty is not None:  # an integer total here has no values at all
        return Fill(gap_of(dtype) or identity_of(op, dtype))
    return fill_of(who, op, dtype, fill, may_be_short)


def kernels_give(op: Op, result: Scalar) -> bool:
    """Whether a nan op's kernel gives this result by itself, to windows with too few values."""
    return result == (no_position if op.gives is Gives.POSITION else gap_of)(result.dtype)


def counting(dtype: DType) -> dict[str, Any]:
    """The fields that make a Rolling or a Scan count the values that are not NaN."""
    reduction = plain_reduction("nancount", dtype, INT64)
    return {"op": OPS["nancount"], "reduction": reduction, "blank": None}


def fewest_inside(specs: tuple[WindowSpec, ...], pads: list[Shape] | None, border: Border) -> int:
    """A lower bound on the places of a window that hold values."""
    if pads is None or border:
        return math.prod(spec.size for spec in specs)
    return math.prod(max(s.size - sum(pair), 0) for s, pair in zip(specs, pads, strict=True))


def _check(
    who: str,
    x: Specs,
    size: Any,
    op: Any,
    step: Any,
    axis: Any,
    align: Any,
    pad: Any,
    min_count: Any,
    ddof: Any,
    dtype: Any,
    border: Any = None,  # programs that were exported without these two still run
    fill: Any = None,
) -> Call[Rolling]:
    op, shape = as_op(who, op, Use.ROLLING), x.data.shape
    specs, pads, border = check_windows(who, shape, size, step, axis, align, pad, border)
    sizes = tuple(spec.size for spec in specs)
    least, dtype = check_min_count(who, op, x, math.prod(sizes), min_count, dtype, fill)
    found = check_reducing(who, op, x, shape, range(0), counted_shape(shape, specs), dtype, ddof)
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


def _select(work: Rolling, backend: Backend) -> Kernel:
    return backend.roll if work.blank is None and _is_one_kernel(work, backend) else roll


def _check_peaks(who: str, x: Specs, windows: Any) -> Call[PeakSums]:
    """`windows` has the fields of a WindowSpec for each axis. No key may be NaN."""
    shape = x.data.shape
    specs = tuple(WindowSpec(operator.index(axis), *rest) for axis, *rest in windows)
    rolling = Rolling(shape, specs, OPS["sum"], Reduction(State.PEAKSUM, COMPLEX128), 0)
    return Call(who, ShapeDtype(counted_shape(shape, specs), x.data.dtype), PeakSums(rolling))


def _sum_at_peaks(work: PeakSums, out: Array, terms: Array, keys: Array, *unused: None) -> None:
    """The kernel takes a key and a term as the parts of a complex number."""
    backend = backend_of(out)
    pairs, sums = (allocate("rolling", (*x.shape, 2), FLOAT64, backend) for x in (terms, out))
    backend.copy(pairs[..., 0], keys)
    backend.copy(pairs[..., 1], terms)
    if out.size:
        roll(work.rolling, sums.view(COMPLEX128)[..., 0], pairs.view(COMPLEX128)[..., 0])
        backend.copy(out, sums[..., 1])


ROLLING = Primitive("rolling", "out? a - - -", _check, _select, lengths="size pad min_count")
PEAK_SUMS = Primitive(
    "rolling.peak_sums",
    "- terms keys - -",
    _check_peaks,
    lambda *_: _sum_at_peaks,
    lengths="windows",
)

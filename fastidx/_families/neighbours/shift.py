"""Each place gets the value that is some places earlier or later."""

from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, backend_of
from ..._engine.memory import dense_copy
from ..._model.arguments import as_integer, require_out_shape
from ..._model.calls import Call, Shift
from ..._model.dtypes import INT64, kernels_convert, may_not_hold, require_movable
from ..._model.fills import PASS_FILL, given_or_gap
from ..._model.lengths import known_true
from ..._model.specs import Array, Scalar, ShapeDtype, Specs
from ..indexing.gather import gather_places
from ..labels.by import dense_labels, require_labels, sorted_by
from ..labels.sorting import per_entry
from .lines import along_lines, check_lines

_FARTHEST = 2**62  # beyond any axis
_RING_RATIO = 2  # the most places in the groups' rings, for each place of the axis


class ShiftOptions(NamedTuple):
    axis: int = 0
    groups: int | None = None  # how many there are, if `by` is Labels or a Plan
    n: int = 1
    fill: object = None


def _check(who: str, x: Specs, options: ShiftOptions) -> Call[Shift]:
    shape, axis, dtype = x.data.shape, check_lines(who, x, options.axis), x.data.dtype
    n, in_place = max(min(as_integer(who, "n", options.n), _FARTHEST), -_FARTHEST), False
    require_movable(who, "a", dtype)
    if x.out is not None:
        require_out_shape(who, x.out.shape, shape)
        in_place = kernels_convert(who, "a", dtype, x.out.dtype)
        dtype = x.out.dtype if in_place else dtype
    fill = given_or_gap(who, options.fill, dtype)
    if fill is None and n and not any(known_true(length == 0) for length in shape):
        raise ValueError(
            f"{who}: a shift leaves places without a value, and {dtype} cannot be NaN.\n"
            f"{PASS_FILL}."
        )
    needs_labels = fill is None and options.groups is not None
    work = Shift(shape, axis, options.groups, n, fill or Scalar.zero(dtype), needs_labels)
    narrows = x.out is not None and not in_place and may_not_hold(x.out.dtype, dtype)
    return Call(who, ShapeDtype(shape, dtype), work, in_place, narrows=narrows)


def _long_groups(who: str, work: Shift, by: object, like: Array) -> tuple[Array, int]:
    """Labels for just the groups that have more than n places, and how many those are."""
    _, offsets, order = sorted_by(who, by, work.groups, like)
    is_long = np.diff(offsets) > abs(work.n)
    numbers = np.where(is_long, is_long.cumsum() - 1, -1)
    labels = per_entry(np.empty(work.shape[work.axis], INT64), offsets, order, numbers)
    return labels, int(is_long.sum())


def _on_cpu(who: str, work: Shift, out: Array, a: Array, by: object) -> None:
    """Each group has a ring of its last n places, which all the lines share."""
    length = work.shape[work.axis]
    labels, groups = (None, 0) if by is None else dense_labels(who, by, work.groups, length)
    if groups * abs(work.n) > _RING_RATIO * length:
        labels, groups = _long_groups(who, work, by, out)
    if labels is not None and not groups:
        CPU.copy(out, work.fill.array())
    else:
        _cpu.shift(
            work, out, a if a.dtype == out.dtype else dense_copy(a, out.dtype), labels, groups
        )


def _whole_axis(work: Shift, out: Array, a: Array) -> None:
    backend, length, before = backend_of(out), work.shape[work.axis], (slice(None),) * work.axis
    n = min(abs(work.n), length)
    kept, source, gap = slice(n, None), slice(length - n), slice(n)
    if work.n < 0:
        kept, source, gap = source, kept, slice(length - n, None)
    backend.copy(out[(*before, kept)], a[(*before, source)])
    backend.copy(out[(*before, gap)], work.fill.array())


def shift(
    work: Shift, out: Array, a: Array, _: None, by: Any, where: None, who: str = "shift"
) -> None:
    backend = backend_of(out)
    if work.needs_labels and out.size:
        require_labels(who, by, out.dtype)
    if backend is CPU:
        _on_cpu(who, work, out, a, by)
    elif by is None:
        _whole_axis(work, out, a)
    else:
        groups = sorted_by(who, by, work.groups, out)[1:]
        places = backend.shifted_places(*groups, work.shape[work.axis], work.n)
        gather_places(a, places, work.axis, "drop", work.fill.array()[()], out)


SHIFT = along_lines("shift", ShiftOptions, _check, shift, compares=False)

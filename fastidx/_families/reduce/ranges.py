"""Reductions over ranges that may overlap: windows by key or by time, and segments with stops."""

import sys
from typing import Any

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, Backend, Kernel, backend_of
from ..._engine.memory import allocate, plain_reduction
from ..._engine.primitive import Index, Primitive
from ..._engine.unfilled import refuse_entry
from ..._model.arguments import as_axes, as_integers
from ..._model.calls import Call, RangeReduce
from ..._model.dtypes import BOOL, INT64
from ..._model.fills import Fill, given_or_gap, identity_of, no_label
from ..._model.operands import Data, KernelIndex, Ranges
from ..._model.ops import OPS, Op, State, Use
from ..._model.order import OrderSpec
from ..._model.ranges import RangeSource, RangeSpec, as_length, check_by, check_line
from ..._model.reduce_options import WindowOptions
from ..._model.specs import Array, Shape, Specs
from ..._model.windows import as_border, as_pads
from .check import check_order, check_state, order_call, reducing, require_weights, stacked
from .grouped_windows import has_large_borders, roll_in_batches, roll_plainly, suits_plain_rolling
from .listing import groups_of, ranges_of, windows_of
from .windows import check_min_count, check_windows, short_result


def _rolled_axis(who: str, shape: Shape, options: WindowOptions) -> int:
    name, align = "on" if options.timed else "by", options.align
    axes = as_axes(who, options.axis, len(shape))
    if len(axes) != 1:
        raise ValueError(f"{who}: {name} goes with one axis, but there are {len(axes)}; pass axis=")
    if as_integers(who, "step", options.step) != (1,) or any(as_pads(who, options.pad, 1)[0]):
        raise ValueError(
            f"{who}: {name} keeps the length of the axis, so it takes no step and no pad"
        )
    if options.footprint is not None:
        raise ValueError(f"{who}: a footprint cannot go with {name}")
    if name == "on" and align != "trailing":
        raise ValueError(f'{who}: on needs align="trailing", not {align!r}')
    if align == "valid":
        raise ValueError(
            f'{who}: by keeps the length of the axis, so align must be "trailing", "center" '
            'or "leading"'
        )
    return axes[0]


def _lower(who: str, x: Specs, op: Op, options: WindowOptions) -> Call[RangeReduce]:
    shape, fill, grouped, groups = x.data.shape, options.fill, options.grouped, options.groups
    options = options._replace(align="trailing") if options.align is None else options
    axis, timed = _rolled_axis(who, shape, options), options.timed
    if grouped:
        check_by(who, x.index[0] if timed else x.index, axis, shape[axis])
    if timed:
        if as_border(who, options.border):
            raise ValueError(f"{who}: a window by on has no pads, so it takes no border")
        length = as_length(who, options.size, x.index[-1].dtype)
        check_line(who, "on", x.index[-1], axis, shape[axis])
        range_spec = RangeSpec(
            RangeSource.TIMED, length, grouped=grouped, groups=groups, has_nat=options.has_nat
        )
    else:
        (spec,), _, border = check_windows(who, shape, options._replace(step=1, axis=axis, pad=0))
        range_spec = RangeSpec(RangeSource.COUNTED, spec.size, spec.before, border, grouped, groups)
    least, options = check_min_count(who, x, op, options, sys.maxsize // 2)
    may_be_short = least > 1 or x.where is not None
    if op.state is State.ORDER:
        details = {"min_count": least, "may_be_empty": may_be_short}
        order_spec = check_order(who, x, op, options, (shape, ()), **details)
        unlabelled = given_or_gap(who, fill, order_spec.dtype)
        work = RangeReduce(shape, axis, range_spec, op, order_spec, unlabelled=unlabelled)
        return order_call(who, x, shape, order_spec, work)
    found = check_state(who, x, op, options, (shape, [axis], shape))
    written = found.result.dtype
    short = short_result(who, op, written, fill, may_be_short or found.reduction.skips_nan)
    if not least and op.empty is not None:
        short = Fill(identity_of(op, written))
    reduction = found.reduction._replace(**short._asdict())
    unlabelled = given_or_gap(who, fill, written)
    return found.call(
        RangeReduce(shape, axis, range_spec, op, reduction, max(least, 1), unlabelled)
    )


def _unlabelled(work: RangeReduce, out: Array, targets: Array | None) -> Array | None:
    """A mask of the places of `out` that are none of the `targets`; None if there is none."""
    axis = work.axis - len(work.shape)
    if targets is None or len(targets) == out.shape[axis]:
        return None
    mask = backend_of(out).empty((out.shape[axis],), BOOL)
    mask[...] = True
    mask[targets] = False
    if work.unlabelled is None:
        refuse_entry(no_label("rolling", out.dtype), mask)
    return mask[(..., *[None] * (-1 - axis))]


def _fill(work: RangeReduce, out: Array, unlabelled: Array) -> None:
    """Fill the places without a label; last, so that a kernel that lacks memory writes nothing."""
    assert work.unlabelled is not None
    backend_of(out).copy(out, work.unlabelled.array(), unlabelled)


def _short_ranges(work: RangeReduce, out: Array, values: Data, ranges: Ranges, where: Array) -> Any:
    """A mask of the results that `where` leaves with too few values."""
    backend = backend_of(out)
    counts = allocate("rolling", out.shape, INT64, backend)
    count = plain_reduction("count", BOOL, INT64)
    if ranges.targets is not None:
        backend.copy(counts, np.zeros((), INT64))
    own = work._replace(op=OPS["count"], how=count, min_count=1)
    backend.reduce_ranges(own, counts, values, None, ranges, where)
    return counts < work.min_count


def _run_kernel(work: RangeReduce, out: Array, inputs: Any, ranges: Ranges) -> None:
    backend, how, (values, weights, where) = backend_of(out), work.how, inputs
    if isinstance(how, OrderSpec):
        require_weights(how, weights)
        backend.order_ranges(work, stacked(out, how), values, weights, ranges, where)
    elif where is None or how.skips_nan:  # the nan ops count their values as they go
        backend.reduce_ranges(work, out, values, weights, ranges, where)
    else:
        assert how.fill is not None
        short = _short_ranges(work, out, values, ranges, where)
        backend.reduce_ranges(work, out, values, weights, ranges, where)
        backend.copy(out, how.fill.array(), short)


def run_ranges(
    work: RangeReduce,
    out: Array,
    values: Data,
    weights: Data | None,
    where: Array | None,
    ranges: Ranges,
) -> None:
    unlabelled = _unlabelled(work, out, ranges.targets)
    _run_kernel(work, out, (values, weights, where), ranges)
    if unlabelled is not None:
        _fill(work, out, unlabelled)


def reduce_ranges(
    work: RangeReduce,
    out: Array,
    values: Data,
    weights: Data | None,
    index: KernelIndex,
    where: Array | None,
) -> None:
    run_ranges(work, out, values, weights, where, ranges_of(work, index, out))


def _roll_groups_on_cpu(
    work: RangeReduce, out: Array, a: Any, other: Any, index: KernelIndex, where: Array | None
) -> None:
    inputs, groups = (a, other, where), work.range_spec.groups
    if type(index) is np.ndarray and out.size:
        offsets = _cpu.ascending_offsets(index, sys.maxsize if groups is None else groups)
        if offsets is not None and suits_plain_rolling(work, offsets, None):
            roll_plainly(_run_kernel, work, out, inputs, offsets, None)
            return
    offsets, order = groups_of(work, index, out)
    unlabelled = _unlabelled(work, out, order)
    if out.size and suits_plain_rolling(work, offsets, order):
        roll_plainly(_run_kernel, work, out, inputs, offsets, order)
    elif out.size and has_large_borders(work, offsets):
        roll_in_batches(_run_kernel, work, out, inputs, offsets, order)
    else:
        _run_kernel(work, out, inputs, windows_of(work.range_spec, index, offsets, order))
    if unlabelled is not None:
        _fill(work, out, unlabelled)


def _roll_on_gpu(
    work: RangeReduce, out: Array, a: Any, other: Any, index: KernelIndex, where: Array | None
) -> None:
    """In one launch if the windows are short, and otherwise as any other ranges."""
    if where is not None:
        reduce_ranges(work, out, a, other, index, where)
        return
    range_spec, (offsets, order) = work.range_spec, groups_of(work, index, out)
    timed = (
        windows_of(range_spec, index, offsets, order)
        if range_spec.source is RangeSource.TIMED
        else None
    )
    unlabelled = _unlabelled(work, out, order)
    starts = timed and timed.starts
    if not backend_of(out).roll_groups(work, out, a, other, offsets, order, starts):
        run_ranges(
            work, out, a, other, None, timed or windows_of(range_spec, index, offsets, order)
        )
    elif unlabelled is not None:
        _fill(work, out, unlabelled)


def _select(work: RangeReduce, backend: Backend) -> Kernel:
    if backend is CPU:
        return reduce_ranges if work.range_spec.source is RangeSource.TIMED else _roll_groups_on_cpu
    return reduce_ranges if type(work.how) is OrderSpec else _roll_on_gpu


ROLLING_RANGES = Primitive(
    "rolling.ranges",
    "out? a other? by where?",
    WindowOptions,
    reducing(_lower, use=Use.ROLLING),
    _select,
    reduces=True,
    lengths="groups",
    index=Index.TUPLE | Index.PLAN,
    labels=True,
)

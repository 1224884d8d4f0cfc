"""Reductions over ranges that may overlap: segments with stops, and windows by key or by time."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._arrays.operands import Ranges
from .._core.backends import CPU, backend_of
from .._core.primitive import Index, Primitive
from .._core.unfilled import refuse_entry
from .._model.arguments import as_axes, as_axis, as_integers
from .._model.calls import Call, RangeReduce
from .._model.dtypes import BOOL
from .._model.fills import Fill, given_or_gap, identity_of, no_label
from .._model.lengths import differ
from .._model.ops import State, Use, as_op
from .._model.order import Ranking, check_ranking
from .._model.ranges import Marks, Reach, as_length, check_by, check_line
from .._model.reducing import check_reducing
from .._model.specs import DATA, WEIGHTS, Array, Shape, Specs
from .._model.windows import as_border, as_pads
from .groups import check_offsets, require_offset_type
from .order import ranking_call, stacked
from .ranges import groups_of, ranges_of, windows_of
from .rolling import check_min_count, check_windows, short_result


def _check_stops(who: str, x: Specs, axis: Any) -> tuple[int, Shape]:
    shape, (starts, stops) = x.data.shape, x.index
    axis = as_axis(who, axis, len(shape))
    require_offset_type(who, "offsets", starts.dtype)
    require_offset_type(who, "stops", stops.dtype)
    if len(starts.shape) != 1 or differ(starts.shape, stops.shape):
        raise ValueError(
            f"{who}: offsets has shape {starts.shape} and stops {stops.shape}, but both need "
            "one axis, with an entry for each segment"
        )
    return axis, (*shape[:axis], *starts.shape, *shape[axis + 1 :])


def _check_segments(
    who: str,
    x: Specs,
    op: Any,
    axis: Any,
    fill: Any,
    ddof: Any,
    dtype: Any,
    weak: bool,
    q: Any,
    interpolation: Any,
    part: Any = None,
) -> Call[RangeReduce]:
    op, shape, has_stops = as_op(who, op), x.data.shape, type(x.index) is tuple
    axis, table = (_check_stops if has_stops else check_offsets)(who, x, axis)
    reach = Reach(Marks.STOPS if has_stops else Marks.OFFSETS)
    if op.state is State.ORDER:
        ranking = check_ranking(who, op, x, q, interpolation, dtype, fill, part)
        return ranking_call(who, x, table, ranking, RangeReduce(shape, axis, reach, op, ranking))
    if x.data.drops or (x.weights is not None and x.weights.drops):
        raise TypeError(
            f"{who}: with stops, a view's dropped entries cannot be skipped; pass its "
            ".copy(), in which they are NaN, and use a nan op"
        )
    found = check_reducing(who, op, x, shape, [axis], table, dtype, ddof, weak)
    reduction = found.with_fill(op, fill)
    return found.call(RangeReduce(shape, axis, reach, op, reduction))


def _rolled_axis(
    who: str, name: str, shape: Shape, step: Any, axis: Any, align: Any, pad: Any
) -> int:
    axes = as_axes(who, axis, len(shape))
    if len(axes) != 1:
        raise ValueError(f"{who}: {name} goes with one axis, but there are {len(axes)}; pass axis=")
    if as_integers(who, "step", step) != (1,) or any(as_pads(who, pad, 1)[0]):
        raise ValueError(
            f"{who}: {name} keeps the length of the axis, so it takes no step and no pad"
        )
    if name == "on" and align != "trailing":
        raise ValueError(f'{who}: on needs align="trailing", not {align!r}')
    if align == "valid":
        raise ValueError(
            f'{who}: by keeps the length of the axis, so align must be "trailing", "center" '
            'or "leading"'
        )
    return axes[0]


def _check_windows(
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
    border: Any,
    q: Any,
    interpolation: Any,
    grouped: bool,
    groups: Any,
    measured: bool,
    has_nat: bool,
    fill: Any = None,
) -> Call[RangeReduce]:
    op, shape = as_op(who, op, Use.ROLLING), x.data.shape
    axis = _rolled_axis(who, "on" if measured else "by", shape, step, axis, align, pad)
    if grouped:
        check_by(who, x.index[0] if measured else x.index, axis, shape[axis])
    if measured:
        if as_border(who, border):
            raise ValueError(f"{who}: a window by on has no pads, so it takes no border")
        length = as_length(who, size, x.index[-1].dtype)
        check_line(who, "on", x.index[-1], axis, shape[axis])
        reach = Reach(Marks.MEASURED, length, grouped=grouped, groups=groups, has_nat=has_nat)
    else:
        (spec,), _, border = check_windows(who, shape, size, 1, axis, align, 0, border)
        reach = Reach(Marks.COUNTED, spec.size, spec.before, border, grouped, groups)
    least, dtype = check_min_count(who, op, x, sys.maxsize // 2, min_count, dtype, fill)
    if op.state is State.ORDER:
        ranking = check_ranking(
            who, op, x, q, interpolation, dtype, fill, min_count=least, may_be_empty=least > 1
        )
        unlabelled = given_or_gap(who, fill, ranking.dtype)
        work = RangeReduce(shape, axis, reach, op, ranking, unlabelled=unlabelled)
        return ranking_call(who, x, shape, ranking, work)
    found = check_reducing(who, op, x, shape, range(0), shape, dtype, ddof)
    written = found.result.dtype
    short = short_result(who, op, written, fill, least > 1 or found.reduction.skips_nan)
    if not least and op.empty is not None:
        short = Fill(identity_of(op, written))
    reduction, unlabelled = (
        found.reduction._replace(**short._asdict()),
        given_or_gap(who, fill, written),
    )
    return found.call(RangeReduce(shape, axis, reach, op, reduction, max(least, 1), unlabelled))


@contextmanager
def _filling_unlabelled(
    work: RangeReduce, out: Array, count: int, targets: Array
) -> Iterator[None]:
    """For a block that writes `count` places of the axis. The others get their fill after it."""
    backend, axis = backend_of(out), work.axis - len(work.shape)
    unlabelled = None
    if count < out.shape[axis]:
        unlabelled = backend.empty((out.shape[axis],), BOOL)
        unlabelled[...] = True
        unlabelled[targets] = False
        if work.unlabelled is None:
            refuse_entry(no_label("rolling", out.dtype), unlabelled)
    yield
    if unlabelled is not None:  # last, so that nothing is written if the kernel lacks memory
        assert work.unlabelled is not None
        backend.copy(out, work.unlabelled.array(), unlabelled[(..., *[None] * (-1 - axis))])


def run_ranges(work: RangeReduce, out: Array, values: Any, weights: Any, ranges: Ranges) -> None:
    backend, how = backend_of(out), work.how
    with _filling_unlabelled(work, out, len(ranges.starts), ranges.targets):
        if isinstance(how, Ranking):
            backend.rank_ranges(work, stacked(out, how), values, weights, ranges, None)
        else:
            backend.reduce_ranges(work, out, values, weights, ranges, None)


def reduce_ranges(
    work: RangeReduce, out: Array, values: Any, weights: Any, index: Any, _: None
) -> None:
    backend, reach = backend_of(out), work.reach
    are_windows = reach.marks in (Marks.COUNTED, Marks.MEASURED)
    if backend is CPU or not are_windows or isinstance(work.how, Ranking):
        run_ranges(work, out, values, weights, ranges_of(work, index, out))
        return
    offsets, order = groups_of(work, index, out)
    timed = windows_of(reach, index, offsets, order) if reach.marks is Marks.MEASURED else None
    count = work.shape[work.axis] if order is None else len(order)
    with _filling_unlabelled(work, out, count, order):
        if not backend.roll_groups(work, out, values, offsets, order, timed and timed.starts):
            ranges = timed or windows_of(reach, index, offsets, order)
            backend.reduce_ranges(work, out, values, None, ranges, None)


RANGE_REDUCE = Primitive(
    "segment_reduce.ranges",
    "out? values weights? offsets -",
    _check_segments,
    lambda *_: reduce_ranges,
    views=(DATA, WEIGHTS),
    index=Index.TUPLE,
)
ROLLING_RANGES = Primitive(
    "rolling.ranges",
    "out? a - by -",
    _check_windows,
    lambda *_: reduce_ranges,
    lengths="groups",
    index=Index.TUPLE | Index.PLAN,
    labels=True,
)

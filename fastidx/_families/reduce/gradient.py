"""The gradients of reductions. By group they are those of a scatter."""

import operator

from ..._engine.dispatch import invoke
from ..._model import calls
from ..._model.any_array import AnyArray
from ..._model.arguments import with_ones
from ..._model.indexing import Bounds, Indexing, IndexKind, indexing_of
from ..._model.lengths import require_known
from ..._model.operands import SortedLabels
from ..._model.ops import State
from ..._model.order import OrderSpec
from ..._model.ranges import RangeSource
from ..._model.reduce_options import AxesOptions, GroupOptions, SegmentOptions
from ..._model.specs import DATA, INDEX, WEIGHTS, Array, Shape, ShapeDtype
from ..._model.windows import Border, WindowSpec, covered_places
from ..gradients.backward import Backward, Gradients, fitted, reads_values, rule
from ..gradients.derivatives import Members
from ..gradients.groupings import Alone, Indexed, OverAxes
from ..gradients.sliding import Rolled
from ..indexing.gather import materialize
from .axes import BY_NAME
from .groups import GROUP_REDUCE
from .order_gradient import as_quantile, order_gradient
from .segments import SEGMENT_LABELS, SEGMENT_REDUCE, LabelOptions


@rule.register
def _reduce(work: calls.Reduce, step: Backward) -> Gradients:
    xp, axis = step.xp, work.moved_axis
    if axis is not None:
        factors = (xp.moveaxis(materialize(x), axis, -1) for x in step.operands[DATA:INDEX])
        moved = step._replace(operands=(None, *factors, None, None))
        found: Gradients = {}
        for role, d in _reduce(work._replace(moved_axis=None), moved).items():
            found |= step.share(role, step.operands[role].shape, xp.moveaxis(d, -1, axis))
        return found
    kept = with_ones(work.shape, work.axes)
    step, initial, others = step._replace(g=step.g.reshape(kept)), work.reduction.initial, None
    if initial is not None and work.op.state is not State.SUM:
        members = Members(Alone(xp, ()), step.wide(xp.cast(initial.array(), step.g.dtype)), None)
        others = lambda values: members  # noqa: E731
    return step.of_reduction(OverAxes(xp, work.shape, work.axes), None, others)[0]


def _by_slots(step: Backward, table: Shape, axis: int, slots: AnyArray | Array) -> Indexed:
    """`slots` gives each entry's place along an axis of the table, or -1."""
    indexing: Indexing = indexing_of(
        step.call.who,
        "",
        table,
        ShapeDtype(tuple(slots.shape), slots.dtype),
        IndexKind.FLAT,
        (axis, 1),
        Bounds.DROP,
    )
    return Indexed(step.xp, indexing, slots)


def by_segments(
    work: calls.SegmentReduce | calls.RangeReduce, table: Shape, step: Backward
) -> Indexed:
    labels = invoke(SEGMENT_LABELS, LabelOptions(work.shape[work.axis]), index=step.operands[INDEX])
    return _by_slots(step, table, work.axis, labels)


@rule.register
def _segment_reduce(work: calls.SegmentReduce, step: Backward) -> Gradients:
    return step.of_reduction(by_segments(work, step.call.result.shape, step))[0]


@rule.register
def _order_axes(work: calls.OrderAxes, step: Backward) -> Gradients:
    kept = with_ones(work.shape, work.axes)
    op = as_quantile(work.order_spec)
    forward = BY_NAME[op], AxesOptions(op, work.axes, keepdims=True)
    grouping = OverAxes(step.xp, work.shape, work.axes)
    return order_gradient(step, work.order_spec, grouping, kept, forward)


@rule.register
def _order_groups(work: calls.OrderGroups, step: Backward) -> Gradients:
    indexing, index = work.indexing, step.operands[INDEX]
    is_checked = type(index) is SortedLabels or indexing.bounds is Bounds.LABELS
    bounds = "raise" if is_checked else indexing.bounds.name.lower()
    options = GroupOptions(
        as_quantile(work.order_spec), indexing.lengths, indexing.axis, bounds=bounds
    )
    grouping = Indexed(step.xp, indexing, index)
    return order_gradient(step, work.order_spec, grouping, indexing.table, (GROUP_REDUCE, options))


@rule.register
def _order_windows(work: calls.OrderWindows, step: Backward) -> Gradients:
    raise TypeError(
        f'{step.call.who}: "{work.op.name}" has no gradient here, but has one over fx.windows'
    )


@rule.register
def _range_reduce(work: calls.RangeReduce, step: Backward) -> Gradients:
    order_spec = work.how
    if work.range_spec.source is not RangeSource.OFFSETS or not isinstance(order_spec, OrderSpec):
        raise TypeError(f"{step.call.who}: it has no gradient with by, on or stops")
    table = step.call.result.shape[order_spec.stacks :]
    forward = SEGMENT_REDUCE, SegmentOptions(as_quantile(order_spec), work.axis)
    return order_gradient(step, order_spec, by_segments(work, table, step), table, forward)


@rule.register
def _rolling(work: calls.Rolling, step: Backward) -> Gradients:
    if work.border and all(step.call.result.shape):
        return _rolling_with_border(work, step)
    return step.of_reduction(Rolled(step.xp, work), min_count=work.min_count)[0]


def _rolling_with_border(work: calls.Rolling, step: Backward) -> Gradients:
    """The same as gathering the padded array, and rolling over that."""
    require_known("the gradient of a border", work.shape)
    xp, x, gathers, where = step.xp, step.operands[DATA], [], step.kept()
    where = None if where is None else xp.broadcast_to(fitted(where, work.shape), work.shape)
    padded = ShapeDtype(work.shape, xp.working_type(step.g.dtype))
    for spec in work.windows:
        # The places are listed, which fixes any symbolic length of this axis.
        fixed = WindowSpec(*map(operator.index, spec))
        places = covered_places(fixed, operator.index(work.shape[spec.axis]), work.border)
        gathers.append(_by_slots(step, padded.shape, spec.axis, places))
        padded = padded._replace(shape=gathers[-1].shape)
        x = gathers[-1].spread(x) if reads_values(work.op) else padded
        where = None if where is None else gathers[-1].spread(where)
    windows = tuple(spec._replace(before=0) for spec in work.windows)
    inner = work._replace(shape=padded.shape, windows=windows, border=Border.NONE)
    operands = (None, step.wide(x) if reads_values(work.op) else x, None, None, where)
    g = _rolling(inner, step._replace(operands=operands))[DATA]
    for gather in reversed(gathers):
        g = gather.total(g)
    return step.share(DATA, work.shape, g)


@rule.register
def _peak_sums(work: calls.PeakSums, step: Backward) -> Gradients:
    """For second derivatives. The sums are linear in the terms, and only jump with the keys."""
    keys, grouping = step.operands[WEIGHTS], Rolled(step.xp, work.rolling)
    return {DATA: grouping.to_ties(keys, grouping.peaks(keys), step.g)}

"""The gradient rule of each kind of work, and what it needs to be kept from the forward pass."""

import math
import operator
from functools import singledispatch
from typing import Any

from .._arrays.operands import Operands, SortedLabels, View
from .._core.dispatch import invoke
from .._model import calls
from .._model.arguments import with_ones
from .._model.calls import Link, OutMode
from .._model.indexing import Bounds, Form, Indexing, indexing_of
from .._model.lengths import require_known
from .._model.ops import DECAYING, PAIRED, SET, Gives, State
from .._model.order import Ranking, Statistic
from .._model.ranges import Marks
from .._model.reduce_options import AxesOptions, GroupOptions, SegmentOptions
from .._model.specs import DATA, INDEX, OUT, WEIGHTS, WHERE, ShapeDtype
from .._model.windows import Border, WindowSpec, covered_places
from .._primitives.gather import dense
from .._primitives.gather_matmul import GATHER_MATMUL, OUTER_SUMS, NoOptions, OuterOptions
from .._primitives.labels import INVERSE, SortOptions
from .._primitives.matmul import MATMUL, MatmulOptions
from .._primitives.reduce.axes import BY_NAME
from .._primitives.reduce.groups import GROUP_REDUCE
from .._primitives.reduce.segments import SEGMENT_LABELS, SEGMENT_REDUCE, LabelOptions
from .backward import Backward, Gradients, fitted, reads_values
from .derivatives import RULES, Derivative, Members, both
from .groupings import HIGHEST_RANK, Alone, End, Indexed, OverAxes, present
from .linked import Linked
from .order import as_quantile, of_ranking
from .scans import of_scan
from .sliding import Folded, Rolled

RESULT = -1  # beside the roles, in what `needs` returns
_FACTORS = frozenset({DATA, WEIGHTS})


def _is_constant(work: Any) -> bool:
    """Whether the result has no gradient, because it holds counts, truths, positions or bins."""
    if type(work) in (calls.Bin, calls.Edges):
        return True
    if not hasattr(work, "op"):
        return False
    if work.op.state is State.ORDER:  # the parts of a quantile are only compared
        ranking: Any = work.how if type(work) is calls.RangeReduce else work.ranking
        return ranking.statistic not in (Statistic.QUANTILE, Statistic.MODE)
    return work.op.gives is Gives.COUNT or not (work.op.state in RULES or work.op.state in DECAYING)


def needs(work: Any, operands: Operands) -> frozenset[int]:
    """Which of OUT, DATA, WEIGHTS and RESULT the gradient reads. It may read any index or mask."""
    if type(work) is calls.Softmax:
        return frozenset({RESULT})
    factors = frozenset() if operands[WEIGHTS] is None else _FACTORS
    if not hasattr(work, "op") or _is_constant(work):
        return factors
    if work.op.state is State.ORDER:
        return frozenset({DATA, RESULT})
    if work.op.state in DECAYING:
        return frozenset([DATA] * work.op.skips_nan)
    if not reads_values(work.op) and not (factors and work.op.state in PAIRED):
        return factors
    reads_result = RULES[work.op.state].reads_result or work.op.take_sqrt
    return factors | {OUT, DATA, *[RESULT] * reads_result}


def gradients(step: Backward) -> Gradients:
    """The gradients of a call's operands, by role. A role is missing if its gradient is 0."""
    for x in (step.g, *step.operands[:INDEX]):
        if x is not None and step.xp.numpy_type(x.dtype).kind == "c":
            raise TypeError(f"{step.call.who}: gradients are for real floats, not complex numbers")
    work = step.call.work
    return {} if not step.wanted or _is_constant(work) else _rule(work, step)


@singledispatch
def _rule(work: Any, step: Backward) -> Gradients:
    raise TypeError(f"{step.call.who}: it has no gradient")


@_rule.register
def _gather(work: calls.Gather, step: Backward) -> Gradients:
    grouping = Indexed(step.xp, work.indexing, step.operands[INDEX])
    if not work.sparse_grad:
        return step.share(DATA, work.indexing.whole, grouping.total(step.g))
    view = View(step.operands[DATA], grouping.places(step.g), 0, 1, True, sparse_grad=True)
    return step._replace(operands=(None, view, None, None, None)).share(DATA, view.shape, step.g)


def _assignment(grouping: Indexed, step: Backward) -> Gradients:
    """The gradient of "set": the last value for a slot gets its cotangent, or else the old one."""
    xp, live = step.xp, fitted(present(step.operands[DATA]), grouping.shape)
    rows = grouping.per_row() if live is None else grouping
    # Equal ranks show which slots were written, and need no count of a mask's entries.
    ranks = rows.ranks() if DATA in step.wanted else xp.full((), 0, xp.integer)
    ranks = ranks if live is None else xp.where(live, ranks, -1)
    last = rows.total(ranks, HIGHEST_RANK)
    found = {OUT: xp.where(last < 0, step.g, 0)} if OUT in step.wanted else {}
    if DATA not in step.wanted:
        return found
    wins = both(live, ranks == rows.spread(last))
    return found | step.share(DATA, grouping.shape, xp.where(wins, grouping.spread(step.g), 0))


@_rule.register
def _scatter(work: calls.Scatter, step: Backward) -> Gradients:
    xp, op, g = step.xp, work.op, step.g
    grouping = Indexed(xp, work.indexing, step.operands[INDEX])
    includes = work.mode is OutMode.INCLUDED
    if op is SET:
        return _assignment(grouping, step)
    if work.mode is OutMode.OVERWRITTEN:
        return step.of_reduction(grouping)[0]
    if op.state is State.SUM and includes and not op.skips_nan:
        return step.of_sum(grouping, g) | {OUT: g}
    named: list[Any] = []  # the slots that got a value

    def old_contents(values: Derivative) -> Members:
        x = step.wide(step.operands[OUT]) if OUT in needs(work, step.operands) else None
        named.append(values.count() > 0)
        live = named[0] if includes else xp.full((), False, xp.boolean)
        return Members(Alone(xp, g.shape), x, live & (x == x) if op.skips_nan else live)

    found, (own,) = step.of_reduction(grouping, others=old_contents)
    return found | {OUT: xp.cast(xp.where(named[0], own, step.wide(g)), g.dtype)}


@_rule.register
def _reduce(work: calls.Reduce, step: Backward) -> Gradients:
    xp, axis = step.xp, work.moved_axis
    if axis is not None:
        factors = (xp.moveaxis(dense(x), axis, -1) for x in step.operands[DATA:INDEX])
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
    live = None if step.operands[WHERE] is None else xp.cast(step.operands[WHERE], xp.boolean)
    return step.of_reduction(OverAxes(xp, work.shape, work.axes), live, others)[0]


def _by_slots(step: Backward, table: Any, axis: int, slots: Any) -> Indexed:
    """`slots` gives each entry's place along an axis of the table, or -1."""
    indexing: Indexing = indexing_of(
        step.call.who,
        "",
        table,
        ShapeDtype(tuple(slots.shape), slots.dtype),
        Form.FLAT,
        (axis, 1),
        Bounds.DROP,
    )
    return Indexed(step.xp, indexing, slots)


def _segments(work: calls.SegmentReduce | calls.RangeReduce, table: Any, step: Backward) -> Indexed:
    labels = invoke(SEGMENT_LABELS, LabelOptions(work.shape[work.axis]), index=step.operands[INDEX])
    return _by_slots(step, table, work.axis, labels)


@_rule.register
def _segment_reduce(work: calls.SegmentReduce, step: Backward) -> Gradients:
    return step.of_reduction(_segments(work, step.call.result.shape, step))[0]


@_rule.register
def _rank_axes(work: calls.RankAxes, step: Backward) -> Gradients:
    xp, where = step.xp, step.operands[WHERE]
    kept = with_ones(work.shape, work.axes)
    op = as_quantile(work.ranking)
    forward = BY_NAME[op], AxesOptions(op, work.axes, keepdims=True)
    live = None if where is None else xp.cast(where, xp.boolean)
    return of_ranking(step, work.ranking, OverAxes(xp, work.shape, work.axes), kept, forward, live)


@_rule.register
def _rank_groups(work: calls.RankGroups, step: Backward) -> Gradients:
    indexing, index = work.indexing, step.operands[INDEX]
    is_checked = type(index) is SortedLabels or indexing.bounds is Bounds.LABELS
    bounds = "raise" if is_checked else indexing.bounds.name.lower()
    options = GroupOptions(
        as_quantile(work.ranking), indexing.lengths, indexing.axis, bounds=bounds
    )
    grouping = Indexed(step.xp, indexing, index)
    return of_ranking(step, work.ranking, grouping, indexing.table, (GROUP_REDUCE, options))


@_rule.register
def _rank_windows(work: calls.RankWindows, step: Backward) -> Gradients:
    raise TypeError(
        f'{step.call.who}: "{work.op.name}" has no gradient here, but has one over fx.windows'
    )


@_rule.register
def _range_reduce(work: calls.RangeReduce, step: Backward) -> Gradients:
    ranking = work.how
    if work.reach.marks is not Marks.OFFSETS or not isinstance(ranking, Ranking):
        raise TypeError(f"{step.call.who}: it has no gradient with by, on or stops")
    table = step.call.result.shape[ranking.stacks :]
    forward = SEGMENT_REDUCE, SegmentOptions(as_quantile(ranking), work.axis)
    return of_ranking(step, ranking, _segments(work, table, step), table, forward)


_rule.register(calls.Scan, of_scan)


@_rule.register
def _softmax(work: calls.Softmax, step: Backward) -> Gradients:
    scales, index = work.scales, step.operands[INDEX]
    if isinstance(scales, calls.SegmentReduce):
        grouping = _segments(scales, work.table, step)
    elif work.sorts:
        indexing = scales.indexing
        bounds = Bounds.RAISE if type(index) is SortedLabels else indexing.bounds
        slots = invoke(INVERSE, SortOptions(indexing.lengths, bounds), index=index)
        grouping = Indexed(step.xp, indexing.with_slots(math.prod(indexing.entries)), slots)
    else:
        grouping = Indexed(step.xp, scales.indexing, index)
    y = step.wide(step.result)
    g = step.wide(step.g)
    data = step.operands[DATA]
    shape = grouping.shape
    means = grouping.total(g, weights=y)
    if type(data) is not View or data.dtype != y.dtype or DATA not in step.wanted:
        return step.share(DATA, shape, y * (g - grouping.spread(means)))
    first, second = (
        step.share(DATA, shape, z, y)[DATA] for z in (g, grouping.spread_lazily(means))
    )
    return {DATA: first - second}


@_rule.register
def _links(work: calls.Links, step: Backward) -> Gradients:
    """For second derivatives. The sums are linear in the terms, and ties only jump with values."""
    (terms, others, index, own), g = step.operands[DATA:], step.g
    rows, what, sign = End.of(others), work.what, (work.nan_as > 0) - (work.nan_as < 0)
    slots = Indexed(step.xp, work.indexing, index).slots_of(others, True)
    assert slots is not None
    by = Linked(step.xp, rows, slots)
    if what is Link.SHARES:
        return {DATA: by.sums(what, own, others.array, g, sign)}
    back = by.reversed().sums(what, others.array, own, g, sign)
    if what is Link.TIES:
        return {DATA: back}
    return {DATA: -back, WEIGHTS: -terms.array * by.spread(g), WHERE: g * by.total(terms.array)}


@_rule.register
def _windows(work: calls.Windows, step: Backward) -> Gradients:
    g, windows = step.g, work.windows
    if len({w.axis for w in windows}) == len(windows):
        return step.share(DATA, work.shape, Folded(step.xp, g.shape, work.shape, windows).total(g))
    for w in reversed(windows):  # an axis is named twice, and then its step is 1
        covered = list(g.shape[:-1])
        covered[w.axis] += (w.size - 1) * w.dilation
        covered[w.axis] = covered[w.axis] if w.step == 1 else work.shape[w.axis]
        g = Folded(step.xp, g.shape, tuple(covered), (w,)).total(g)
    return step.share(DATA, work.shape, g)


@_rule.register
def _fold(work: calls.Fold, step: Backward) -> Gradients:
    return step.of_reduction(Folded(step.xp, work.shape, step.call.result.shape, work.windows))[0]


@_rule.register
def _rolling(work: calls.Rolling, step: Backward) -> Gradients:
    if work.border and all(step.call.result.shape):
        return _rolling_with_border(work, step)
    grouping = Rolled(step.xp, work.shape, work.shape, work.windows)
    return step.of_reduction(grouping, min_count=work.min_count)[0]


def _rolling_with_border(work: calls.Rolling, step: Backward) -> Gradients:
    """The same as gathering the padded array, and rolling over that."""
    require_known("the gradient of a border", work.shape)
    xp, x, gathers = step.xp, step.operands[DATA], []
    padded = ShapeDtype(work.shape, xp.working_type(step.g.dtype))
    for spec in work.windows:
        # The places are listed, which fixes any symbolic length of this axis.
        fixed = WindowSpec(*map(operator.index, spec))
        places = covered_places(fixed, operator.index(work.shape[spec.axis]), work.border)
        gathers.append(_by_slots(step, padded.shape, spec.axis, places))
        padded = padded._replace(shape=gathers[-1].shape)
        x = gathers[-1].spread(x) if reads_values(work.op) else padded
    windows = tuple(spec._replace(before=0) for spec in work.windows)
    inner = work._replace(shape=padded.shape, windows=windows, border=Border.NONE)
    operands = (None, step.wide(x) if reads_values(work.op) else x, None, None, None)
    g = _rolling(inner, step._replace(operands=operands))[DATA]
    for gather in reversed(gathers):
        g = gather.total(g)
    return step.share(DATA, work.shape, g)


@_rule.register
def _peak_sums(work: calls.PeakSums, step: Backward) -> Gradients:
    """For second derivatives. The sums are linear in the terms, and only jump with the keys."""
    shape, keys = work.rolling.shape, step.operands[WEIGHTS]
    grouping = Rolled(step.xp, shape, shape, work.rolling.windows)
    return {DATA: grouping.to_ties(keys, grouping.peaks(keys), step.g)}


@_rule.register
def _matmul(work: calls.Matmul, step: Backward) -> Gradients:
    (a, b), g = step.operands[DATA:INDEX], step.g
    found = {OUT: g} if work.adds else {}
    if DATA in step.wanted:
        back = invoke(MATMUL, MatmulOptions(), data=g, weights=dense(b).T)
        found |= step.share(DATA, a.shape, back)
    if WEIGHTS in step.wanted:
        back = invoke(MATMUL, MatmulOptions(), data=dense(a).T, weights=g)
        found |= step.share(WEIGHTS, b.shape, back)
    return found


@_rule.register
def _gather_matmul(work: calls.GatherMatmul, step: Backward) -> Gradients:
    x, table, index = step.operands[DATA:WHERE]
    found: Gradients = {}
    if DATA in step.wanted:
        turned = step.xp.moveaxis(table, 1, 2)
        back = invoke(GATHER_MATMUL, NoOptions(), data=step.g, weights=turned, index=index)
        found |= step.share(DATA, x.shape, back)
    if WEIGHTS in step.wanted:
        outer = invoke(
            OUTER_SUMS, OuterOptions(table.shape[0]), data=x, weights=step.g, index=index
        )
        found |= step.share(WEIGHTS, table.shape, outer)
    return found


@_rule.register
def _outer_sums(work: calls.OuterSums, step: Backward) -> Gradients:
    x, y, index = step.operands[DATA:WHERE]
    found: Gradients = {}
    for role, rows, table in ((DATA, y, step.xp.moveaxis(step.g, 1, 2)), (WEIGHTS, x, step.g)):
        if role in step.wanted:
            back = invoke(GATHER_MATMUL, NoOptions(), data=rows, weights=table, index=index)
            found |= step.share(role, step.operands[role].shape, back)
    return found

"""The gradients of gather, scatter and the sums over links."""

from ..._model import calls
from ..._model.any_array import AnyArray
from ..._model.calls import Link, OutMode
from ..._model.operands import View
from ..._model.ops import SET, State
from ..._model.specs import DATA, INDEX, OUT, WEIGHTS, WHERE
from ..gradients.backward import Backward, Gradients, fitted, rule
from ..gradients.derivatives import Derivative, Members
from ..gradients.groupings import HIGHEST_RANK, Alone, End, Indexed, present
from ..gradients.linked import Linked
from ..gradients.needs import needs


@rule.register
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
    wins = ranks == rows.spread(last)
    wins = wins if live is None else live & wins
    return found | step.share(DATA, grouping.shape, xp.where(wins, grouping.spread(step.g), 0))


@rule.register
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
    named: list[AnyArray] = []  # the slots that got a value

    def old_contents(values: Derivative) -> Members:
        x = step.wide(step.operands[OUT]) if OUT in needs(work, step.operands) else None
        named.append(values.count() > 0)
        live = named[0] if includes else xp.full((), False, xp.boolean)
        return Members(Alone(xp, g.shape), x, live & (x == x) if op.skips_nan else live)

    found, (own,) = step.of_reduction(grouping, others=old_contents)
    return found | {OUT: xp.cast(xp.where(named[0], own, step.wide(g)), g.dtype)}


@rule.register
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

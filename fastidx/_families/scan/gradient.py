"""The gradients of scans, which are scans in the other direction."""

import math

from ..._engine.dispatch import invoke
from ..._engine.namespace import ArrayNamespace
from ..._model.any_array import AnyArray
from ..._model.calls import Scan
from ..._model.dtypes import FLOAT32
from ..._model.ops import State
from ..._model.specs import DATA, INDEX, WHERE
from ..gradients.backward import Backward, Gradients, fitted, rule
from ..gradients.derivatives import Derivative, Members, both
from ..gradients.groupings import SUM, Grouping, Total
from ..labels.sorting import labels_in
from .decay import by_and_on
from .scan import DECAYED_SUMS, SCAN, ScanOptions

# By op, the result of a place without a label. For the other ops it is 0.
_UNLABELLED = {"prod": 1, "argmax": -1, "max": -1}


def _scan(
    x: AnyArray, op: str, axis: int, reverse: bool, labels: object, groups: int | None
) -> AnyArray:
    options = ScanOptions(op, axis, reverse, groups=groups, fill=_UNLABELLED.get(op, 0))
    return invoke(SCAN, options, data=x, index=labels)


class Scanned(Grouping):
    """An element is in the result at its own place, and in all later ones of its group."""

    overlaps = True

    def __init__(self, xp: ArrayNamespace, work: Scan, index: object) -> None:
        super().__init__(xp, work.shape)
        by, self.on = by_and_on(index)
        self.work, self.labels = work, labels_in(by)

    def _along(self, x: AnyArray, op: str, backwards: bool = False) -> AnyArray:
        work, whole = self.work, self.xp.broadcast_to(x, self.shape)
        return _scan(whole, op, work.axis, work.reverse != backwards, self.labels, work.groups)

    def decayed(self, x: AnyArray, backwards: bool = False) -> AnyArray:
        work, whole = self.work, self.xp.broadcast_to(x, self.shape)
        own = work.axis, work.reverse != backwards
        options = ScanOptions("decayedsum", *own, groups=work.groups, fill=0)
        if self.on is None:
            return invoke(
                DECAYED_SUMS, options._replace(alpha=work.alpha), data=whole, index=self.labels
            )
        options = options._replace(halflife=work.halflife, has_nat=work.has_nat)
        index = (self.on,) if self.labels is None else (self.labels, self.on)
        return invoke(DECAYED_SUMS, options, data=whole, index=index)

    def recent(self, live: AnyArray) -> AnyArray:
        """Which places are within the limit after one that is live."""
        work, one = self.work, self.xp.full((), 1, self.xp.own_type(FLOAT32))
        own = ScanOptions("nanlast", work.axis, work.reverse, groups=work.groups, limit=work.limit)
        ones = self.xp.broadcast_to(one, self.shape)
        return invoke(SCAN, own, data=ones, index=self.labels, where=live) > 0

    def labelled(self) -> AnyArray | None:
        """Which places are in a group; None for all."""
        if self.labels is None or self.work.groups is None:
            return None
        return self._along(self.xp.full((), True, self.xp.boolean), "any")

    def total(self, x: AnyArray, op: Total = SUM) -> AnyArray:
        return self._along(x, op.name)

    def spread(self, y: AnyArray) -> AnyArray:
        return self._along(y, "sum", backwards=True)

    def ranks(self) -> AnyArray:
        rising = super().ranks()
        return math.prod(self.shape) - 1 - rising if self.work.reverse else rising

    def _within_plateaus(self, x: AnyArray, terms: AnyArray, backwards: bool) -> AnyArray:
        """Running sums that start again wherever `x` reaches a new peak."""
        xp, axis, shape = self.xp, self.work.axis, self.shape
        inner, found = shape[axis + 1 :], self._along(x, "argmax")
        places = xp.numbers((shape[axis], *[1] * len(inner)))
        peaks = xp.where(found < 0, -1, super().ranks() + (found - places) * math.prod(inner))
        size, reverse = math.prod(shape), self.work.reverse != backwards
        flat = xp.broadcast_to(terms, shape).reshape((size,))
        return _scan(flat, "sum", 0, reverse, peaks.reshape((size,)), size).reshape(shape)

    def ties(self, x: AnyArray, peak: AnyArray, ones: AnyArray) -> AnyArray:
        return self._within_plateaus(x, self.xp.where(x == peak, ones, 0), backwards=False)

    def to_ties(self, x: AnyArray, peak: AnyArray, y: AnyArray) -> AnyArray:
        return self.xp.where(x == peak, self._within_plateaus(x, y, backwards=True), 0)


def _of_ewm(step: Backward, grouping: Scanned, live: AnyArray | None) -> AnyArray:
    xp, g = step.xp, step.wide(step.g)
    if grouping.work.op.skips_nan:
        x = step.wide(step.operands[DATA])
        live = both(live, x == x)
    if grouping.work.op.skips_nan or step.operands[WHERE] is not None:
        # In a gap the mean stays as it was at the last value, where the weights are at least 1.
        (g,) = Derivative(xp, [Members(grouping, None, live)], g).chosen(last=True)
    one = xp.full((), 1, g.dtype)
    if live is None:
        return grouping.decayed(g / grouping.decayed(one), backwards=True)
    weights = xp.where(live, grouping.decayed(xp.where(live, one, 0)), 1)
    return xp.where(live, grouping.decayed(g / weights, backwards=True), 0)


@rule.register
def _of_scan(work: Scan, step: Backward) -> Gradients:
    grouping, state = Scanned(step.xp, work, step.operands[INDEX]), work.op.state
    if state is State.LOGSUMEXP:
        raise TypeError(f'{step.call.who}: "logsumexp" has no gradient as a scan')
    if state is State.DECAYEDSUM:
        return step.share(DATA, work.shape, grouping.decayed(step.g, backwards=True))
    if state is State.EWM:
        live = fitted(both(grouping.labelled(), step.kept()), work.shape)
        return step.share(DATA, work.shape, _of_ewm(step, grouping, live))
    if work.limit is not None:
        x = step.operands[DATA]
        recent = grouping.recent(x == x if step.kept() is None else (x == x) & step.kept())
        step = step._replace(g=step.xp.where(recent, step.g, 0))
    is_sum = state is State.SUM and not work.op.skips_nan  # whose adjoint is 0 without a label
    return step.of_reduction(grouping, None if is_sum else grouping.labelled())[0]

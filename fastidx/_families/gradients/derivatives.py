"""The derivative of each op, for any grouping of its elements."""

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, NamedTuple, cast

from ..._engine.namespace import ArrayNamespace
from ..._model.any_array import AnyArray
from ..._model.ops import Moment, State
from .groupings import HIGHEST_RANK, PRODUCT, SUM, Grouping, Total


class Members(NamedTuple):
    """Elements that take part in the results. A scatter has two sets: values, and old contents."""

    grouping: Grouping
    x: Any  # None if the op's derivative does not depend on it
    live: AnyArray | None  # which of them take part; None for all
    second: AnyArray | None = None  # for the ops of pairs: their weights, the given mean or `other`


def _added(terms: Iterable[AnyArray]) -> AnyArray:
    return cast(AnyArray, sum(terms))


def both(a: AnyArray | None, b: AnyArray | None) -> AnyArray | None:
    """The conjunction of two masks, where None stands for all true."""
    return b if a is None else a if b is None else a & b


def freedom_of(xp: ArrayNamespace, weight: AnyArray, ddof: float) -> AnyArray:
    """A variance's divisor, or 0 where `ddof` uses up a total weight of either sign."""
    left = weight - ddof
    return xp.where(xp.where(weight < 0, -left, left) > 0, left, 0)


class Derivative:
    """The derivatives of the ops, for the cotangent `g` of their results.

    The method of each op returns a list, with the gradient of each set of members.
    """

    def __init__(self, xp: ArrayNamespace, members: list[Members], g: AnyArray) -> None:
        self.xp, self.members, self.g = xp, members, g
        self.result: Any = None
        self.ddof, self.moment = 0.0, Moment.COUNT

    def _masked(self, m: Members, x: AnyArray, others: float) -> AnyArray:
        return x if m.live is None else self.xp.where(m.live, x, others)

    def _total(self, term: Callable[[AnyArray], AnyArray], op: Total = SUM) -> AnyArray:
        totals = (m.grouping.total(self._masked(m, term(m.x), op.empty), op) for m in self.members)
        return reduce(lambda a, b: a * b if op is PRODUCT else a + b, totals)

    def _each(self, gradient: Callable[[Grouping, Any], AnyArray]) -> list[AnyArray]:
        # What takes no part is replaced first, or its NaN would reach a second derivative.
        return [
            self._masked(
                m, gradient(m.grouping, m.x if m.x is None else self._masked(m, m.x, 1)), 0
            )
            for m in self.members
        ]

    def _ones(self, x: AnyArray | None = None) -> AnyArray:
        return self.xp.full((), 1, self.g.dtype)

    def count(self) -> AnyArray:
        return self._total(self._ones)

    def _at_least_one(self, count: AnyArray) -> AnyArray:
        return self.xp.where(count > 0, count, 1)

    def _freedom(self, count: AnyArray) -> AnyArray:
        return freedom_of(self.xp, count, self.ddof)

    def per_element(self) -> AnyArray:
        """The cotangent of a mean, turned into that of the sum which it divides."""
        return self.g / self._at_least_one(self.count())

    def sum(self, g: AnyArray | None = None) -> list[AnyArray]:
        return self._each(lambda grouping, x: grouping.spread(self.g if g is None else g))

    def mean(self) -> list[AnyArray]:
        return self.sum(self.per_element())

    def prod(self) -> list[AnyArray]:
        """Each element gets the product of the others, with cases for one and for two zeros."""
        where = self.xp.where
        others = self.g * self._total(lambda x: where(x == 0, 1, x), PRODUCT)
        zeros = self._total(lambda x: where(x == 0, self._ones(), 0))
        # This is 0, but its own derivative is not, which the second derivative needs.
        nought = self._total(lambda x: where(x == 0, x, 0))
        none, one, two = (where(zeros == k, others, 0) for k in range(3))

        def gradient(grouping: Grouping, x: AnyArray) -> AnyArray:
            at_zero = grouping.spread(one + two * nought) - x * grouping.spread(two)
            return where(
                x == 0, at_zero, grouping.spread(none + one * nought) / where(x == 0, 1, x)
            )

        return self._each(gradient)

    def var(self) -> list[AnyArray]:
        where, count = self.xp.where, self.count()
        mean = self._total(lambda x: x) / self._at_least_one(count)
        freedom = where(count > 0, self._freedom(count), 1)
        factor = 2 * self.g / freedom
        return self._each(lambda grouping, x: grouping.deviations(x, mean, factor))

    def _centred(self, m: Members, x: AnyArray, count: AnyArray) -> AnyArray:
        """Each element's deviation from its mean. The second round makes up for a rounded mean."""
        for _ in range(2):
            x = self._masked(m, x, 0)
            x = x - m.grouping.spread(m.grouping.total(x) / self._at_least_one(count))
        return self._masked(m, x, 0)

    def _quotient(self, y: AnyArray, divisor: AnyArray, is_void: AnyArray) -> AnyArray:
        """`y / divisor`, or 0 where `is_void`, with no NaN for a second derivative to meet."""
        return self.xp.where(is_void, 0, y / self.xp.where(is_void, 1, divisor))

    def powers(self) -> list[AnyArray]:
        """For the skew and the kurtosis, in terms of the standardised values z."""
        (m,), count, is_skew = self.members, self.count(), self.moment is Moment.SKEW
        by, n = m.grouping, self._at_least_one(count)
        d = self._centred(m, m.x, count)
        variance = by.total(d * d) / n
        is_void = (variance == 0) | (count < (3 if is_skew else 4) * self.ddof)
        scale = self._quotient(self._ones(), self.xp.where(is_void, 1, variance) ** 0.5, is_void)
        z, g = d * by.spread(scale), self.g * scale / n
        skew = by.spread(by.total(z * z * z) / n)
        if is_skew:
            own = 3 * (z * z - 1 - skew * z)
            if self.ddof:
                g = self._quotient(g * self._at_least_one(n * (n - 1)) ** 0.5, n - 2, is_void)
        else:
            own = 4 * (z * z * z - skew - by.spread(by.total(z * z * z * z) / n) * z)
            if self.ddof:
                g = self._quotient(g * (n * n - 1), (n - 2) * (n - 3), is_void)
        return [self._masked(m, own * by.spread(g), 0)]

    def before_sqrt(self) -> AnyArray:
        """The cotangent of a standard deviation, turned into that of the variance."""
        where, is_flat = self.xp.where, (self.result == 0) | (self.count() == 0)
        return where(is_flat, 0, self.g / (2 * where(is_flat, 1, self.result)))

    def logsumexp(self) -> list[AnyArray]:
        where = self.xp.where
        void = (self.result == -math.inf) | (self.count() == 0)
        g, shift = where(void, 0, self.g), where(void, 0, self.result)
        return self._each(lambda by, x: self.xp.exp(x - by.spread(shift)) * by.spread(g))

    def extreme(self, sign: int) -> list[AnyArray]:
        """Elements that tie for the extreme share evenly. NaN wins, so it counts as infinite."""
        if len(self.members) == 1:
            (m,) = self.members  # in a grouping with `to_extremes`, `live` masks only NaN
            found = m.grouping.to_extremes(m.x, self.result, self.g, sign * (m.live is None))
            if found is not None:
                return [found]

        def height(x: AnyArray) -> AnyArray:
            return self.xp.where(x != x, math.inf, x * sign)

        peak = height(self.result)
        heights = [self._masked(m, height(m.x), -math.inf) for m in self.members]
        pairs = list(zip(self.members, heights, strict=True))
        ties = _added(m.grouping.ties(x, peak, self._masked(m, self._ones(), 0)) for m, x in pairs)
        share = self.g / self._at_least_one(ties)
        return [self._masked(m, m.grouping.to_ties(x, peak, share), 0) for m, x in pairs]

    def chosen(self, last: bool) -> list[AnyArray]:
        """Only the first or the last element of a result gets its cotangent."""
        (m,) = self.members
        rising = m.grouping.ranks()
        ranks = self._masked(m, rising if last else math.prod(m.grouping.shape) - rising, -1)
        highest = m.grouping.total(ranks, HIGHEST_RANK)
        return [self._masked(m, m.grouping.to_ties(ranks, highest, self.g), 0)]


class PairDerivative(Derivative):
    """For the ops that take a second number with each value: a weight, a mean, or `other`.

    Each gradient is a pair: that of the values, and that of the second numbers.
    """

    def _pairs(self) -> list[tuple[Members, AnyArray, AnyArray]]:
        """Each set of members, with its values and second numbers, both 0 where they are masked.

        The old contents of `out` have no second numbers, and get the weight 1.
        """
        seconds = (self._ones() if m.second is None else m.second for m in self.members)
        return [
            (m, self._masked(m, m.x, 0), self._masked(m, y, 0))
            for m, y in zip(self.members, seconds, strict=True)
        ]

    def _weight_and_mean(self) -> tuple[AnyArray, AnyArray]:
        pairs = self._pairs()
        weight = _added(m.grouping.total(w) for m, _, w in pairs)
        total = _added(m.grouping.total(w * x) for m, x, w in pairs)
        return weight, total / self.xp.where(weight == 0, 1, weight)

    def _divided(self, divisor: AnyArray, is_void: AnyArray) -> AnyArray:
        return self._quotient(self.g, divisor, is_void)

    def _masked_pair(
        self, m: Members, first: AnyArray, second: AnyArray
    ) -> tuple[AnyArray, AnyArray]:
        return self._masked(m, first, 0), self._masked(m, second, 0)

    def mean(self) -> list[Any]:
        weight, mean = self._weight_and_mean()
        g = self._divided(weight, weight == 0)
        return [
            self._masked_pair(m, w * m.grouping.spread(g), m.grouping.deviations(x, mean, g))
            for m, x, w in self._pairs()
        ]

    def var(self) -> list[Any]:
        ((m, x, w),), (weight, mean) = self._pairs(), self._weight_and_mean()
        by, freedom = m.grouping, self._freedom(weight)
        deviations, g = x - by.spread(mean), by.spread(self._divided(freedom, weight == 0))
        variance = by.total(w * deviations * deviations) / self.xp.where(weight == 0, 1, freedom)
        return [
            self._masked_pair(
                m, 2 * w * deviations * g, (deviations * deviations - by.spread(variance)) * g
            )
        ]

    def var_about(self) -> list[Any]:
        ((m, x, centre),), count = self._pairs(), self.count()
        own = 2 * (x - centre) * m.grouping.spread(self._divided(self._freedom(count), count == 0))
        return [self._masked_pair(m, own, -own)]

    def comoments(self) -> list[Any]:
        ((m, x, y),), count = self._pairs(), self.count()
        by, dx, dy = m.grouping, self._centred(m, x, count), self._centred(m, y, count)
        if self.moment is Moment.COV:
            g = by.spread(self._divided(self._freedom(count), count == 0))
            return [self._masked_pair(m, dy * g, dx * g)]
        xy, yy = by.total(dx * dy), by.total(dy * dy)
        on_y = by.spread(self._quotient(xy, yy, yy == 0))  # the slope
        if self.moment is Moment.SLOPE:
            g = by.spread(self._divided(yy, yy == 0))
            return [self._masked_pair(m, dy * g, (dx - 2 * on_y * dy) * g)]
        xx = by.total(dx * dx)
        on_x, is_flat = by.spread(self._quotient(xy, xx, xx == 0)), (xx == 0) | (yy == 0)
        roots = [self.xp.where(is_flat, 1, squares) ** 0.5 for squares in (xx, yy)]
        g = by.spread(self._divided(roots[0] * roots[1], is_flat))
        return [self._masked_pair(m, (dy - on_x * dx) * g, (dx - on_y * dy) * g)]

    def before_sqrt(self) -> AnyArray:
        """A group without any weight holds the fill, so a NaN there must not spread."""
        is_empty = (self._weight_and_mean()[0] == 0) & (self.result != self.result)
        self.result = self.xp.where(is_empty, 0, self.result)
        return super().before_sqrt()


class Rule(NamedTuple):
    derivative: Callable[[Any], list[AnyArray]]
    reads_values: bool = True
    reads_result: bool = False


RULES = {
    State.SUM: Rule(Derivative.sum, reads_values=False),
    State.MEAN: Rule(Derivative.mean, reads_values=False),
    State.FIRST: Rule(partial(Derivative.chosen, last=False), reads_values=False),
    State.LAST: Rule(partial(Derivative.chosen, last=True), reads_values=False),
    State.PROD: Rule(Derivative.prod),
    State.VAR: Rule(Derivative.var),
    State.POWERS: Rule(Derivative.powers),
    State.COMOMENTS: Rule(PairDerivative.comoments),
    State.WEIGHTEDMEAN: Rule(PairDerivative.mean),
    State.WEIGHTEDVAR: Rule(PairDerivative.var),
    State.VARABOUT: Rule(PairDerivative.var_about),
    State.MIN: Rule(partial(Derivative.extreme, sign=-1), reads_result=True),
    State.MAX: Rule(partial(Derivative.extreme, sign=1), reads_result=True),
    State.LOGSUMEXP: Rule(Derivative.logsumexp, reads_result=True),
}

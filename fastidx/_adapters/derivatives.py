"""The derivative of each op, for any grouping of its elements.

All of it is fastidx's own operations and elementwise arithmetic, without a branch on any value. So
a framework can trace it, and differentiate it again.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from .groupings import NOTHING, Grouping
from .kit import Kit


class Members(NamedTuple):
    """Elements that take part in the results. A scatter has two sets: values, and old contents."""

    grouping: Grouping
    x: Any  # None if the op's derivative does not depend on it
    live: Any  # which of them take part; None for all


def both(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a & b


class Derivative:
    """Given the cotangent `g` of the results, each method returns those of the sets of members."""

    def __init__(self, kit: Kit, members: list[Members], g: Any, ddof: float = 0) -> None:
        self.kit, self.members, self.g, self.ddof = kit, members, g, ddof

    def _masked(self, m: Members, x: Any, others: float) -> Any:
        return x if m.live is None else self.kit.where(m.live, x, others)

    def _total(self, term: Callable[[Any], Any], op: str = "sum") -> Any:
        totals = (
            m.grouping.total(self._masked(m, term(m.x), NOTHING[op]), op) for m in self.members
        )
        return reduce(lambda a, b: a * b if op == "prod" else a + b, totals)

    def _each(self, gradient: Callable[[Grouping, Any], Any]) -> list[Any]:
        # What takes no part is replaced first, or its NaN would reach a second derivative.
        return [
            self._masked(
                m, gradient(m.grouping, m.x if m.x is None else self._masked(m, m.x, 1)), 0
            )
            for m in self.members
        ]

    def _ones(self, x: Any = None) -> Any:
        return self.kit.full((), 1, self.g.dtype)

    def count(self) -> Any:
        return self._total(self._ones)

    def _at_least_one(self, count: Any) -> Any:
        return self.kit.where(count > 0, count, 1)

    def per_element(self) -> Any:
        """The cotangent of a mean, as that of a sum."""
        return self.g / self._at_least_one(self.count())

    def sum(self, g: Any = None) -> list[Any]:
        return self._each(lambda grouping, x: grouping.spread(self.g if g is None else g))

    def mean(self) -> list[Any]:
        return self.sum(self.per_element())

    def prod(self) -> list[Any]:
        where = self.kit.where
        others = self.g * self._total(lambda x: where(x == 0, 1, x), "prod")
        zeros = self._total(lambda x: where(x == 0, self._ones(), 0))
        # This is 0, but its own derivative is not, which the second derivative needs.
        nought = self._total(lambda x: where(x == 0, x, 0))
        none, one, two = (where(zeros == k, others, 0) for k in range(3))

        def gradient(grouping: Grouping, x: Any) -> Any:
            at_zero = grouping.spread(one + two * nought) - x * grouping.spread(two)
            return where(
                x == 0, at_zero, grouping.spread(none + one * nought) / where(x == 0, 1, x)
            )

        return self._each(gradient)

    def var(self, g: Any = None) -> list[Any]:
        where, count = self.kit.where, self.count()
        mean = self._total(lambda x: x) / self._at_least_one(count)
        freedom = where(count > 0, where(count > self.ddof, count - self.ddof, 0), 1)
        factor = 2 * (self.g if g is None else g) / freedom
        return self._each(lambda grouping, x: grouping.deviations(x, mean, factor))

    def std(self, result: Any) -> list[Any]:
        where, flat = self.kit.where, (result == 0) | (self.count() == 0)
        return self.var(where(flat, 0, self.g / (2 * where(flat, 1, result))))

    def logsumexp(self, result: Any) -> list[Any]:
        where = self.kit.where
        void = (result == -math.inf) | (self.count() == 0)
        g, shift = where(void, 0, self.g), where(void, 0, result)
        return self._each(lambda by, x: self.kit.exp(x - by.spread(shift)) * by.spread(g))

    def extreme(self, result: Any, sign: int) -> list[Any]:
        """Ties share evenly. NaN wins, so it counts as infinite."""

        def height(x: Any) -> Any:
            return self.kit.where(x != x, math.inf, x * sign)

        peak = height(result)
        heights = [self._masked(m, height(m.x), -math.inf) for m in self.members]
        pairs = list(zip(self.members, heights, strict=True))
        ties = sum(m.grouping.ties(x, peak, self._masked(m, self._ones(), 0)) for m, x in pairs)
        share = self.g / self._at_least_one(ties)
        return [self._masked(m, m.grouping.to_ties(x, peak, share), 0) for m, x in pairs]

    def chosen(self, last: bool) -> list[Any]:
        """Only the first or the last element of a result gets its cotangent."""
        (m,) = self.members
        numbers = m.grouping.numbers()
        ranks = self._masked(m, numbers if last else math.prod(m.grouping.shape) - numbers, -1)
        wins = ranks == m.grouping.spread(m.grouping.total(ranks, "max"))
        return [self.kit.where(both(m.live, wins), m.grouping.spread(self.g), 0)]

    def of(self, op: str, result: Any) -> list[Any]:
        match op:
            case "min" | "max":
                return self.extreme(result, 1 if op == "max" else -1)
            case "std" | "logsumexp":
                return getattr(self, op)(result)  # type: ignore[no-any-return]
            case "set" | "last" | "first":
                return self.chosen(op != "first")
        return getattr(self, op)()  # type: ignore[no-any-return]

"""Gradients through an indexed view that build no row for each of its entries.

The elements are the rows of the table under the view. Each entry links one of them to a result, so
an element takes part in many results, as it does in rolling windows.
"""

import math

from ..._engine.dispatch import invoke
from ..._engine.namespace import ArrayNamespace
from ..._model.any_array import AnyArray
from ..._model.calls import Link
from ..._model.dtypes import FLOAT64
from ..._model.indexing import Bounds, IndexKind, IndexSpec
from ..._model.lengths import differ, known_true
from ..._model.operands import View
from ..._model.ops import Op, State
from ..indexing.links import LINKS, LinkOptions
from .derivatives import freedom_of
from .groupings import SUM, End, Grouping, Total, scatter_new, total_over_axes


class Linked(Grouping):
    """The elements are rows of a table, and each entry links one of `rows` to one of `slots`."""

    def __init__(self, xp: ArrayNamespace, rows: End, slots: End) -> None:
        super().__init__(xp, rows.table)
        self.rows, self.slots = rows, slots

    def reversed(self) -> "Linked":
        return Linked(self.xp, self.slots, self.rows)

    def total(self, x: AnyArray, op: Total = SUM, weights: AnyArray | None = None) -> AnyArray:
        """If `x` is a scalar, the result has a single column, which broadcasts."""
        rows, slots = self.rows, self.slots
        columns = tuple(x.shape[rows.axes :]) or (1,) * (len(rows.table) - rows.axes)
        view = rows.view(self.xp.broadcast_to(x, rows.table[: rows.axes] + columns))
        table = slots.table[: slots.axes] + columns
        index_spec = IndexSpec(IndexKind.FLAT, (0, slots.axes), Bounds.DROP)
        return scatter_new(self.xp, table, index_spec, slots.index, view, op, weights)

    def spread(self, y: AnyArray, weights: AnyArray | None = None) -> AnyArray:
        return self.reversed().total(y, weights=weights)

    def sums(
        self, what: Link, own: AnyArray, others: object, terms: AnyArray, sign: int = 0
    ) -> AnyArray:
        """For each result, the sum of `what` over its links.

        `own` has a row for each result, and `others` one for each element.
        """
        data = (
            terms
            if what is Link.SHARES
            else self.rows.view(self.xp.broadcast_to(terms, self.shape))
        )
        options, rows = LinkOptions(what.name, self.slots.axes, sign), self.rows.view(others)
        return invoke(LINKS, options, data=data, weights=rows, index=self.slots.index, where=own)

    def deviations(self, x: AnyArray, mean: AnyArray, y: AnyArray) -> AnyArray:
        return self.reversed().sums(Link.DEVIATIONS, x, mean, y)

    def ties(self, x: AnyArray, peak: AnyArray, ones: AnyArray) -> AnyArray:
        return self.sums(Link.TIES, peak, x, ones)

    def to_ties(self, x: AnyArray, peak: AnyArray, y: AnyArray) -> AnyArray:
        return self.reversed().sums(Link.TIES, x, peak, y)

    def to_extremes(self, x: AnyArray, peak: AnyArray, y: AnyArray, sign: int) -> AnyArray:
        shares = self.sums(Link.SHARES, peak, x, y, sign)
        return self.reversed().sums(Link.TIES, x, peak, shares, sign)

    def dots(self, x: AnyArray, y: AnyArray) -> AnyArray:
        """For each entry, the dot product of its row of `x` and its result's row of `y`."""
        first, second = self.rows.view(self.xp.broadcast_to(x, self.shape)), self.slots.view(y)
        return total_over_axes(
            first, tuple(range(self.rows.places.ndim, first.ndim)), weights=second
        )


def linked(xp: ArrayNamespace, grouping: Grouping, view: object, checked: bool) -> Linked | None:
    """The grouping of a view's elements, restated for the rows of the table under the view.

    It is None unless the view picks rows of several values along its first axes, and those are
    grouped whole. Without `checked` the labels may be unchecked, and so only `Linked.sums` and the
    methods built on it may be used.
    """
    if (
        type(view) is not View
        or view.axis
        or view.sparse_grad
        or differ(view.shape, grouping.shape)
    ):
        return None
    if not view.places.ndim or known_true(math.prod(view.array.shape[view.axes :]) == 1):
        return None
    slots = grouping.slots_of(view, checked)
    return None if slots is None else Linked(xp, End.of(view), slots)


def of_weighted(
    by: Linked, op: Op, ddof: float, x: AnyArray, w: AnyArray, g: AnyArray
) -> tuple[AnyArray, AnyArray]:
    """The gradients of the table and of a weight for each entry, in a mean or a variance.

    These are the formulas of `PairDerivative`, with their products multiplied out. Each term is
    then a sum over links or a dot product of two rows, and needs no row for each entry.
    """
    xp, where = by.xp, by.xp.where
    if op.state is State.VAR:  # its terms nearly cancel below, so it needs double precision
        x, w, g = (xp.cast(z, xp.own_type(FLOAT64)) for z in (x, w, g))
    live, counted = xp.full((), 1, g.dtype), w == w if op.skips_nan else None
    if counted is not None:
        live, x, w = where(x == x, live, 0), where(x == x, x, 0), where(counted, w, 0)
    weight = by.total(live, weights=w)
    empty, weight = weight == 0, where(weight == 0, 1, weight)
    if op.state is State.MEAN:
        g = where(empty, 0, g / weight)
        mean = by.total(x, weights=w) / weight
        of_x, of_w = by.spread(g, w), by.dots(x, g) - by.dots(live, mean * g)
    else:
        # Subtracting each column's mean changes no variance, and makes the terms cancel less.
        finite, axes = (x < math.inf) & (x > -math.inf), tuple(range(by.rows.axes))
        count = total_over_axes(where(finite, live, 0), axes)
        x = (x - total_over_axes(where(finite, x, 0), axes) / where(count > 0, count, 1)) * live
        mean = by.total(x, weights=w) / weight
        freedom = where(empty, 1, freedom_of(xp, weight, ddof))
        squares = by.total(x * x, weights=w)
        variance = (squares - mean * mean * weight) / freedom
        if op.take_sqrt:
            flat = empty | (variance * freedom <= squares * 2.0**-48)
            g = where(flat, 0, g / (2 * where(flat, 1, variance) ** 0.5))
        g = where(empty, 0, g / freedom)
        of_x = 2 * (x * by.spread(g, w) - by.spread(mean * g, w))
        of_w = (
            by.dots(x * x, g)
            - 2 * by.dots(x, mean * g)
            + by.dots(live, (mean * mean - variance) * g)
        )
    return (of_x, of_w) if counted is None else (of_x * live, where(counted, of_w, 0))

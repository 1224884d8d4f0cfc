"""The steps of a backward pass that the families share."""

from collections.abc import Callable, Collection
from functools import singledispatch
from typing import Any, NamedTuple, TypeAlias

from ..._engine.namespace import ArrayNamespace
from ..._model.any_array import AnyArray
from ..._model.calls import Call
from ..._model.lengths import differ, known_true
from ..._model.operands import Operands, View
from ..._model.ops import EXTREMES, PAIRED, Op, State
from ..._model.specs import DATA, WEIGHTS, WHERE, Shape
from ..indexing.gather import materialize
from .derivatives import RULES, Derivative, Members, PairDerivative, both
from .groupings import Grouping, present, scatter_new, total_over_axes
from .linked import Linked, linked, of_weighted

Gradients: TypeAlias = dict[int, Any]  # by role; a View's is that of its array
_LINKED = (State.SUM, State.MEAN, State.VAR, *EXTREMES)  # the ops that take a Linked grouping


def reads_values(op: Op) -> bool:
    return RULES[op.state].reads_values or op.skips_nan


def _is_one_per_entry(weights: Any, view: View) -> bool:
    entries = tuple(view.places.shape)
    return type(weights) is not View and not differ(
        weights.shape, entries + (1,) * (view.ndim - len(entries))
    )


def fitted(x: Any, shape: Shape) -> Any:
    """`x` without any leading axes of length 1 that it has beyond the axes of `shape`."""
    extra = 0 if x is None else len(x.shape) - len(shape)
    return x.reshape(x.shape[extra:]) if extra > 0 else x


class Backward(NamedTuple):
    """The backward pass of one call.

    An operand that `needs` does not name may be a stand-in, with only a `shape` and a `dtype`.
    """

    xp: ArrayNamespace
    call: Call[Any]
    operands: Operands
    result: Any  # None, unless `needs` names it
    g: AnyArray  # the cotangent of the result
    wanted: Collection[int]  # the roles whose gradients are asked for

    def wide(self, x: AnyArray) -> AnyArray:
        """An array or a View as an array of the type that the gradient is computed in."""
        return self.xp.cast(materialize(x), self.xp.working_type(self.g.dtype))

    def kept(self) -> AnyArray | None:
        """The mask `where`, or None."""
        where = self.operands[WHERE]
        return None if where is None else self.xp.cast(where, self.xp.boolean)

    def share(self, role: int, shape: Shape, g: Any, factor: AnyArray | None = None) -> Gradients:
        """An operand's gradient, given that of its elements when broadcast to `shape`.

        That is `g * factor`, and either may be a View, which is read in place. It is summed over
        the axes that the operand was broadcast along, and for a View, onto the array under it. The
        result is empty if this role is not wanted.
        """
        if role not in self.wanted:
            return {}
        x, xp = self.operands[role], self.xp
        own, is_view = tuple(x.shape), type(x) is View
        are_arrays = not is_view and factor is None and type(g) is not View
        if are_arrays and not differ(g.shape, own) and not differ(own, shape):
            return {role: xp.cast(g, x.dtype)}
        padded = (1,) * (len(shape) - len(own)) + own[max(len(own) - len(shape), 0) :]
        axes = tuple(
            d for d, n in enumerate(shape) if known_true(padded[d] == 1) and not known_true(n == 1)
        )
        if type(g) is not View and (axes or not is_view):
            g = xp.broadcast_to(g, shape)
        if axes or (factor is not None and not is_view):
            g, factor = total_over_axes(g, axes, weights=factor).reshape(own), None
        if not is_view:
            return {role: xp.cast(materialize(g), x.dtype).reshape(own)}
        return {role: self._onto_table(x, g, factor)}

    def _onto_table(self, view: View, g: AnyArray, factor: Any) -> AnyArray:
        """The gradient of the array under a view: each row gets the sum of its entries'."""
        xp, table = self.xp, tuple(view.array.shape)
        # For a sparse gradient, the sums are of only the rows that the view names.
        named = xp.occurring(view.places, table[0]) if view.sparse_grad else None
        rows, index = named or (None, view.sorted_places)
        shape = table if rows is None else (len(rows), *table[1:])
        sums = scatter_new(xp, shape, view.index_spec, index, g, weights=factor, dtype=view.dtype)
        return sums if rows is None else xp.sparse(rows, sums, table)

    def _on_table(self) -> "Backward":
        """This pass as if the data were the array under its view."""
        out, view, *others = self.operands
        return self._replace(operands=(out, view.array, *others))

    def _of_weighted_rows(self, by: Linked) -> Gradients:
        table, w = self._on_table(), self.operands[WEIGHTS]
        work, x = self.call.work, self.wide(table.operands[DATA])
        of_x, of_w = of_weighted(
            by, work.op, work.reduction.ddof, x, self.wide(w), self.wide(self.g)
        )
        return table.share(DATA, by.shape, of_x) | self.share(WEIGHTS, tuple(w.shape), of_w)

    def of_sum(self, grouping: Grouping, g: AnyArray) -> Gradients:
        """The gradients of a sum. Views skip what was dropped, so this needs no mask."""
        data, weights, shape = self.operands[DATA], self.operands[WEIGHTS], grouping.shape
        if DATA not in self.wanted and WEIGHTS not in self.wanted:
            return {}
        if weights is None and type(data) is not View and not differ(data.shape, shape):
            return self.share(DATA, shape, grouping.spread(g))
        spread = grouping.spread_lazily(g)
        return self.share(DATA, shape, spread, weights) | self.share(WEIGHTS, shape, spread, data)

    def _of_pairs(
        self,
        grouping: Grouping,
        live: AnyArray | None,
        others: Callable[[Derivative], Members] | None,
    ) -> tuple[Gradients, list[AnyArray]]:
        """`of_reduction` for an op with weights, a given mean or `other`."""
        xp, g, shape, work = self.xp, self.g, grouping.shape, self.call.work
        operands = self.operands[DATA], self.operands[WEIGHTS]
        live = fitted(both(live, both(*map(present, operands))), shape)
        x, second = (xp.broadcast_to(fitted(self.wide(y), shape), shape) for y in operands)
        if work.op.skips_nan:
            live = both(live, (x == x) & (second == second))
        if grouping.discards:
            live = both(live, grouping.in_a_result(g.shape))
        derivative = PairDerivative(xp, [Members(grouping, x, live, second)], self.wide(g))
        derivative.ddof, derivative.moment = work.reduction.ddof, work.op.moment
        if others is not None:
            derivative.members.append(others(derivative))
        if work.op.take_sqrt:
            derivative.result = self.wide(self.result).reshape(g.shape)
            derivative.g = derivative.before_sqrt()
        own, *rest = RULES[work.reduction.state].derivative(derivative)
        found = self.share(DATA, shape, own[0]) | self.share(WEIGHTS, shape, own[1])
        return found, [pair[0] for pair in rest]

    def of_reduction(
        self,
        grouping: Grouping,
        live: AnyArray | None = None,
        others: Callable[[Derivative], Members] | None = None,
        min_count: int = 0,
    ) -> tuple[Gradients, list[AnyArray]]:
        """The gradients of the data and the weights, and a list with that of the other members.

        `live` masks the elements that take part, as `where` does. `others` is for values that take
        part beside the data, such as `initial` or the old contents of `out`. It gets the Derivative
        of the data alone, and returns those values as Members.
        """
        xp, g, shape = self.xp, self.g, grouping.shape
        op, reduction = self.call.work.op, self.call.work.reduction
        data, weights, live = self.operands[DATA], self.operands[WEIGHTS], both(live, self.kept())
        if op.moment and grouping.overlaps:
            raise TypeError(
                f'{self.call.who}: "{op.name}" has no gradient here, but has one along axes, by '
                "group and by segment"
            )
        if weights is not None and op.state in PAIRED:
            by = (
                linked(xp, grouping, data, checked=True)
                if live is None and others is None
                else None
            )
            if by is not None and op.state in _LINKED and _is_one_per_entry(weights, data):
                return self._of_weighted_rows(by), []
            return self._of_pairs(grouping, live, others)
        takes_all = live is None and others is None and min_count <= 1 and not op.skips_nan
        if takes_all and op.state is State.SUM:
            return self.of_sum(grouping, g), []
        if (
            live is None
            and weights is None
            and op.state in _LINKED
            and not (takes_all and op.state is State.MEAN)
        ):
            needs_checks = others is not None or op.state not in EXTREMES
            if (by := linked(xp, grouping, data, needs_checks)) is not None:
                return self._on_table().of_reduction(by, None, others)
        live = fitted(both(live, both(present(data), present(weights))), shape)
        if takes_all and op.state is State.MEAN:
            counted = Derivative(
                xp,
                [Members(grouping.per_row() if live is None else grouping, None, live)],
                self.wide(g),
            )
            return self.of_sum(grouping, counted.per_element()), []

        factors = [] if weights is None else [fitted(self.wide(y), shape) for y in (data, weights)]
        x = None
        if reads_values(op):
            x = factors[0] * factors[1] if factors else fitted(materialize(data), shape)
            if op.state in EXTREMES:  # which are compared with the result, so rounded as it was
                x = xp.cast(xp.cast(x, xp.own_type(self.call.result.dtype)), g.dtype)
            x = xp.broadcast_to(self.wide(x), shape)
            live = both(live, x == x) if op.skips_nan else live
        if grouping.discards and (x is not None or factors):
            live = both(live, grouping.in_a_result(g.shape))
        derivative = Derivative(xp, [Members(grouping, x, live)], self.wide(g))
        derivative.ddof, derivative.moment = 0 if reduction is None else reduction.ddof, op.moment
        if self.result is not None:
            derivative.result = self.wide(self.result).reshape(g.shape)
        if others is not None:
            derivative.members.append(others(derivative))
        if min_count > 1:
            derivative.g = xp.where(derivative.count() >= min_count, derivative.g, 0)
        if op.take_sqrt:
            derivative.g = derivative.before_sqrt()
        own, *rest = RULES[op.state].derivative(derivative)
        if not factors:
            return self.share(DATA, shape, own), rest
        data, weights = (y if live is None else xp.where(live, y, 0) for y in factors)
        return self.share(DATA, shape, own * weights) | self.share(WEIGHTS, shape, own * data), rest


@singledispatch
def rule(work: object, step: Backward) -> Gradients:
    """The gradients of a call's operands. Each family registers its kinds of work."""
    raise TypeError(f"{step.call.who}: it has no gradient")

"""The gradients of order statistics.

A quantile lies between two sorted values, which share its cotangent by their nearness. Elements
that tie with one of those share its part evenly, as for an extreme.
"""

from typing import Any

from ..._engine.dispatch import invoke
from ..._engine.primitive import Primitive
from ..._model.any_array import AnyArray
from ..._model.order import OrderSpec, Statistic
from ..._model.reduce_options import ReduceOptions
from ..._model.specs import DATA, INDEX, WEIGHTS, Shape
from ..gradients.backward import Backward, Gradients, fitted
from ..gradients.derivatives import Derivative, Members, both
from ..gradients.groupings import Grouping, present
from ..indexing.gather import materialize


def as_quantile(order_spec: OrderSpec) -> str:
    """The op that gives any quantile of the same values."""
    return "nanquantile" if order_spec.skips_nan else "quantile"


def order_gradient(
    step: Backward,
    order_spec: OrderSpec,
    grouping: Grouping,
    table: Shape,
    forward: tuple[Primitive[Any], ReduceOptions],
) -> Gradients:
    """`table` is the shape of one quantile's results, as `grouping` has them.

    `forward` is a primitive that makes those, with the options of its grouping.
    """
    xp, shape, data, count = step.xp, grouping.shape, step.operands[DATA], len(order_spec.q)
    weights = step.operands[WEIGHTS]  # which only make a quantile jump, and so get no gradient

    def stacked(y: AnyArray) -> AnyArray:
        return step.wide(y).reshape((count, *table))

    def part(name: str) -> AnyArray:
        primitive, options = forward
        own = options._replace(
            q=order_spec.q, interpolation=order_spec.method.name.lower(), part=name
        )
        index, where = step.operands[INDEX:]
        return stacked(invoke(primitive, own, data=data, weights=weights, index=index, where=where))

    x = xp.broadcast_to(fitted(step.wide(data), shape), shape)
    live = fitted(both(step.kept(), present(data)), shape)
    live = live if weights is None else both(live, fitted(materialize(weights) > 0, shape))
    live = both(live, x == x) if order_spec.skips_nan else live
    if grouping.discards:
        live = both(live, grouping.in_a_result(table))
    g = stacked(step.g)
    if order_spec.statistic is Statistic.MODE:
        neighbours = [(stacked(step.result), g)]
    else:
        share = part("SHARE")
        share = xp.where(share == share, share, 0)
        neighbours = [(part("LOW"), g * (1 - share)), (part("HIGH"), g * share)]
    total = xp.full((), 0, g.dtype)
    for values, cotangents in neighbours:
        for k in range(count):
            derivative = Derivative(xp, [Members(grouping, x, live)], cotangents[k])
            derivative.result = values[k]
            total = total + derivative.extreme(1)[0]
    return step.share(DATA, shape, xp.broadcast_to(total, shape))

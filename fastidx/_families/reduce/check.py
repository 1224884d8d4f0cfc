"""The one check of every reduction. A grouping gives the shapes, and each op its types."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..._engine.memory import extremes_of, has_nan
from ..._model.calls import Call, SeveralOps, Work
from ..._model.fills import gap_of
from ..._model.layout import unbroadcast
from ..._model.methods import WITHOUT_ATOMICS, check_method
from ..._model.operands import Data, View
from ..._model.ops import NotNumbers, Op, Use, as_op, picks_non_numeric, require_other
from ..._model.order import OrderSpec, check_order_spec
from ..._model.reduce_options import Options, ReduceOptions, for_each_op, refuse_outs, require_used
from ..._model.reducing import Reducing, check_reducing, check_weights, check_where, fit_result
from ..._model.specs import Array, Shape, ShapeDtype, Specs

# Lowers one op over a grouping to the work that the backends read.
Lower: TypeAlias = Callable[[str, Specs, Op, Options], Call[Any]]


def reducing(
    lower: Lower[Options], methods: tuple[str, ...] = WITHOUT_ATOMICS, use: Use | None = None
) -> Callable[[str, Specs, Options], Call[Any]]:
    """The check of an op, or of a tuple of ops, over the grouping that `lower` knows."""

    def check_one(who: str, x: Specs, options: Options) -> Call[object]:
        op = as_op(who, options.op, use)
        require_used(who, (op,), options)
        has_second, is_other = x.weights is not None, options.second_is_other
        require_other(who, op, has_second and is_other, has_second)
        check_method(who, op, options.method, methods)
        if picks_non_numeric(op, x.data.dtype):
            raise NotNumbers(f'{who}: "{op.name}" cannot take values of type {x.data.dtype} here')
        return lower(who, x, op, options)

    def check(who: str, x: Specs, options: Options) -> Call[Any]:
        if not isinstance(options.op, tuple | list):
            return check_one(who, x, options)
        each = for_each_op(who, options, x.weights is not None)
        if x.out is not None:  # a single array: a tuple of outs is taken apart before the check
            refuse_outs(who, len(each))
        calls = [
            check_one(who, x if takes else x._replace(weights=None), own) for own, takes in each
        ]
        return Call(who, calls[0].result, SeveralOps(tuple(calls), tuple([t for _, t in each])))

    return check


def check_state(
    who: str,
    x: Specs,
    op: Op,
    options: ReduceOptions,
    shapes: tuple[Shape, Sequence[int], Shape],
    watches: bool = False,
) -> Reducing:
    """The types of an op with a state. `shapes` and `watches` are as for `check_reducing`."""
    dtype, ddof, weak, method = options.dtype, options.ddof, options.weak, options.method
    return check_reducing(who, op, x, *shapes, dtype, ddof, weak, method, watches)


def check_order(
    who: str,
    x: Specs,
    op: Op,
    options: ReduceOptions,
    shapes: tuple[Shape, Sequence[int]],
    **details: Any,
) -> OrderSpec:
    """The types of an order statistic. `details` are those of `check_order_spec`.

    `shapes` has the shape of the elements, and the axes that are reduced.
    """
    check_where(who, x, shapes[0])
    own = options.q, options.interpolation, options.dtype, options.fill, options.part
    order_spec = check_order_spec(who, op, x, *own, **details)
    if x.weights is not None:
        check_weights(who, x.weights.shape, *shapes)
    return order_spec


def require_weights(order_spec: OrderSpec, weights: Data | None) -> None:
    """Refuse weights that give the sorted values no distribution."""
    if weights is None or 0 in weights.shape:
        return
    own = weights if isinstance(weights, View) else unbroadcast(weights)
    least, most = extremes_of(own)
    if least < 0 or most == math.inf:
        raise ValueError(f"{order_spec.bad_weights}, but one is {least if least < 0 else most}")
    if not order_spec.skips_nan and gap_of(order_spec.dtype) is None and has_nan(own):
        raise ValueError(
            f"{order_spec.bad_weights}. One is NaN, which a result in {order_spec.dtype} cannot be"
        )


def order_call(who: str, x: Specs, shape: Shape, order_spec: OrderSpec, work: Work) -> Call[Work]:
    """The Call of an order statistic, where `shape` is that of one quantile's results.

    The kernels never write `out` itself, since they may run out of memory after they have begun.
    """
    if len(shape) >= 64:  # see `stacked`
        raise ValueError(f"{who}: the result of an order statistic can have up to 63 axes")
    shape = (len(order_spec.q), *shape) if order_spec.stacks else shape
    fit_result(who, shape, order_spec.dtype, x.out)
    return Call(who, ShapeDtype(shape, order_spec.dtype), work, x.out is None)


def stacked(out: Array, order_spec: OrderSpec) -> Array:
    """`out` with a first axis for the quantiles, which the kernels expect even for a single one."""
    return out if order_spec.stacks else out[None]

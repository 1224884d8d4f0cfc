"""The one check of every reduction. A grouping gives the shapes, and each op its types."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ..._model.calls import Call, SeveralOps, Work
from ..._model.methods import WITHOUT_ATOMICS, check_method
from ..._model.ops import NotNumbers, Op, Use, as_op, picks_non_numeric
from ..._model.order import OrderSpec, check_order_spec
from ..._model.reduce_options import Options, ReduceOptions, for_each_op, refuse_outs, require_used
from ..._model.reducing import Reducing, check_reducing, fit_result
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
        check_method(who, op, options.method, methods)
        if picks_non_numeric(op, x.data.dtype):
            raise NotNumbers(f'{who}: "{op.name}" cannot take values of type {x.data.dtype} here')
        return lower(who, x, op, options)

    def check(who: str, x: Specs, options: Options) -> Call[Any]:
        if not isinstance(options.op, tuple | list):
            return check_one(who, x, options)
        each = for_each_op(who, options, x.weights is not None)
        if x.out is not None:  # a tuple of them is taken apart before the check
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


def check_order(who: str, x: Specs, op: Op, options: ReduceOptions, **details: Any) -> OrderSpec:
    """The types of an order statistic. `details` are those of `check_order_spec`."""
    own = options.q, options.interpolation, options.dtype, options.fill, options.part
    return check_order_spec(who, op, x, *own, **details)


def order_call(who: str, x: Specs, shape: Shape, order_spec: OrderSpec, work: Work) -> Call[Work]:
    """The Call of an order statistic, where `shape` is that of one quantile's results.

    The kernels never write `out` itself, since they may run out of memory after they have begun.
    """
    shape = (len(order_spec.q), *shape) if order_spec.stacks else shape
    fit_result(who, shape, order_spec.dtype, x.out)
    return Call(who, ShapeDtype(shape, order_spec.dtype), work, x.out is None)


def stacked(out: Array, order_spec: OrderSpec) -> Array:
    """`out` with a first axis for the quantiles, which the kernels expect even for a single one."""
    return out if order_spec.stacks else out[None]

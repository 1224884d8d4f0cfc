"""A call for each of several ops, with the arguments that this op takes."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

from .._arrays.operands import Operands
from .._core.host import as_operands
from .._core.primitive import Primitive
from .._inputs.conversion import as_out
from .._inputs.kinds import PYTHON_SCALARS
from .._model.dtypes import FLOAT64, fill_value
from .._model.methods import WITHOUT_ATOMICS, check_method
from .._model.ops import (
    EXTREMES,
    INTEGRAL,
    ORDER_OPS,
    POSITIONAL,
    QUANTILES,
    SPREADS,
    Gives,
    Op,
    State,
    Use,
    as_op,
    default_type,
    require_weighted,
    with_nan_forms,
)
from .._model.specs import DATA, INDEX, WEIGHTS, WHERE

Primitives: TypeAlias = Primitive | Mapping[str, Primitive]  # for all ops, or by the op's name
# What an option is if the public function does not pass it. Any that is not listed is None.
_DEFAULTS = {"ddof": 0, "keepdims": False, "method": "deterministic", "interpolation": "linear"}
_INTERPOLATED = QUANTILES | with_nan_forms("median")
# Weights could not change these, so they may stand beside an op that takes some.
_UNWEIGHTED = frozenset(
    {*EXTREMES, *POSITIONAL, State.COUNT, State.ANY, State.ALL, State.AND, State.OR}
)


class Request(NamedTuple):
    """The arguments of `dispatch`."""

    primitive: Primitive
    operands: Operands
    options: tuple[Any, ...]

    def with_operand(self, role: int, operand: Any) -> "Request":
        return self._replace(operands=(*self.operands[:role], operand, *self.operands[role + 1 :]))

    def with_options(self, **changed: Any) -> "Request":
        named = zip(self.primitive.options, self.options, strict=True)
        return self._replace(options=tuple(changed.get(name, value) for name, value in named))

    def option(self, name: str) -> Any:
        """None if its primitive has no such option."""
        return dict(zip(self.primitive.options, self.options, strict=True)).get(name)


def as_ops(who: str, names: Any) -> tuple[Op, ...]:
    if not isinstance(names, tuple | list):
        return (as_op(who, names),)
    if not names:
        raise ValueError(f"{who}: op is an empty tuple")
    return tuple([as_op(who, name) for name in names])


def needs_requests(op: Any, ddof: Any, q: Any, interpolation: Any) -> bool:
    """False for a call of one op with a state, and with no keyword that belongs to other ops."""
    if type(op) is not str or op in ORDER_OPS or q is not None or interpolation != "linear":
        return True
    return op not in SPREADS and ddof != 0


def require_used(who: str, ops: tuple[Op, ...], options: Mapping[str, Any]) -> None:
    """Refuse a keyword that none of the ops would use."""
    names = {op.name for op in ops}
    if options.get("q") is not None and not names & QUANTILES:
        raise ValueError(f'{who}: q goes with "quantile" and "nanquantile" only')
    if options.get("interpolation", "linear") != "linear" and not names & _INTERPOLATED:
        raise ValueError(f"{who}: interpolation goes with quantiles and medians only")
    if not names & SPREADS and options.get("ddof", 0) != 0:
        raise ValueError(f'{who}: ddof goes with "var", "std" and their nan forms only')
    if options.get("min_count"):
        truths = [op for op in ops if op.gives is Gives.TRUTH]
        if truths or all(op.gives is Gives.COUNT for op in ops):
            raise ValueError(
                f'{who}: "{(truths or ops)[0].name}" has a result however few values there are, '
                "so it takes no min_count"
            )


def _takes_fill(op: Op, fill: Any, dtype: Any) -> bool:
    """False for a count or the like that cannot hold `fill`, which is then for the other ops."""
    if fill is None or op.gives not in INTEGRAL or dtype is not None:
        return True
    try:
        fill_value("", fill, default_type(op, FLOAT64))
    except ValueError:
        return False
    return True


def _shared(value: Any, takers: list[bool]) -> list[Any]:
    """The value for each op that takes it, and None for the others.

    If no op takes it, all get it, so that the check of the first raises the error.
    """
    return [value if takes or not any(takers) else None for takes in takers]


def requests_for(
    who: str,
    primitives: Primitives,
    ops: tuple[Op, ...],
    operands: Operands,
    options: dict[str, Any],
    centred: Collection[str] = (),
) -> list[Request]:
    """A Request for each op, without `out`.

    If `centred` names any ops, the weights operand is a given mean, and goes only to those.
    """
    takers = [op.name in centred if centred else Use.WEIGHTS in op.uses for op in ops]
    if centred and not any(takers):
        raise ValueError(f"{who}: mean goes with {', '.join(centred)} only")
    for op in ops if operands[WEIGHTS] is not None and not centred else ():
        if op.state not in _UNWEIGHTED and op.gives is not Gives.COUNT:
            require_weighted(who, op)
    weights, fill = _shared(operands[WEIGHTS], takers), options.get("fill")
    # Among several ops, a narrow type that suits the values could wrap a count or a position.
    keeps_int64 = (Gives.COUNT, Gives.POSITION) if len(ops) > 1 else ()
    dtypes = [None if op.gives in keeps_int64 else options.get("dtype") for op in ops]
    fills = _shared(fill, [_takes_fill(op, fill, dtypes[k]) for k, op in enumerate(ops)])
    requests = []
    for k, op in enumerate(ops):
        primitive = primitives if isinstance(primitives, Primitive) else primitives[op.name]
        if "method" not in primitive.options:  # or else its check says the same
            check_method(who, op, options.get("method", "deterministic"), WITHOUT_ATOMICS)
        own = {"op": op.name, "fill": fills[k], "dtype": dtypes[k]}
        named = {**_DEFAULTS, **options, **own, "weak": type(weights[k]) in PYTHON_SCALARS}
        arrays = (None, operands[DATA], weights[k], operands[INDEX], operands[WHERE])
        requests.append(
            Request(primitive, arrays, tuple([named.get(x) for x in primitive.options]))
        )
    return requests


def on_host(requests: list[Request]) -> list[Request]:
    """The requests with NumPy, CuPy or stored arrays. A shared operand is converted only once."""
    lead = max(requests, key=lambda request: request.operands[WEIGHTS] is not None)
    shared = as_operands(lead[0], (None, *lead.operands[DATA:]), streams=lead[0].streams)
    if whole := next((x.primitive for x in requests if not x.primitive.streams), None):
        shared = as_operands(whole, shared)
    converted = []
    for primitive, (out, _, weights, *_), options in requests:
        out = None if out is None else as_out(primitive.who, "out", out)
        weights = None if weights is None else shared[WEIGHTS]
        converted.append(Request(primitive, (out, shared[DATA], weights, *shared[INDEX:]), options))
    return converted

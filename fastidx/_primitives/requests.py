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
from .._model.ops import INTEGRAL, Op, Use, as_op, default_type
from .._model.specs import DATA, INDEX, WEIGHTS, WHERE

Primitives: TypeAlias = Primitive | Mapping[str, Primitive]  # for all ops, or by the op's name
# What an option is if the public function does not pass it. Any that is not listed is None.
_DEFAULTS = {"ddof": 0, "keepdims": False, "method": "deterministic", "interpolation": "linear"}
_TAKE_Q = ("quantile", "nanquantile")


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
    weights = _shared(operands[WEIGHTS], takers)
    fill = options.get("fill")
    dtype = options.get("dtype")
    fills = _shared(fill, [_takes_fill(op, fill, dtype) for op in ops])
    initials = _shared(options.get("initial"), [op.takes_initial for op in ops])
    if options.get("q") is not None and not any(op.name in _TAKE_Q for op in ops):
        raise ValueError(f'{who}: q goes with "quantile" and "nanquantile" only')
    requests = []
    for k, op in enumerate(ops):
        primitive = primitives if isinstance(primitives, Primitive) else primitives[op.name]
        if "method" not in primitive.options:  # or else its check says the same
            check_method(who, op, options.get("method", "deterministic"), WITHOUT_ATOMICS)
        own = {"op": op.name, "fill": fills[k], "initial": initials[k]}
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

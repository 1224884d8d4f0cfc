"""What every public function calls: finding where a call's arrays live, and running it there."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .._arrays.operands import HoldsArrays, Operands, SortedLabels, View, leaves_of, with_codes
from .._inputs.disk import TypeChanged
from .._inputs.kinds import WRAPPERS, kind_of
from .._inputs.zones import with_zone
from .._model.specs import DATA, INDEX, OUT, WHERE
from . import adapters, host
from .adapters import framework_of
from .alignment import require_aligned
from .primitive import Primitive
from .readings import Request, with_plain_data, without_zone
from .streaming import reduce_stored, stored_arrays

# The types of data that the executor may take as they are. The indexed view adds its own.
# It is no set, since torch.compile would guard on a set's order, which that addition changes.
DIRECT: dict[type, None] = dict.fromkeys((ndarray, View))
_SCALARS = frozenset({int, float, type(None)})


class Intercept(NamedTuple):
    """Given as an argument, it makes the function return its primitive, operands and options."""

    value: Any


def dispatch(primitive: Primitive, operands: Operands, options: tuple[Any, ...]) -> Any:
    """Run a call. The common kinds of operands take a short way, and all others `_route`."""
    # The tests of types keep torch.compile, which cannot follow the executor, away from it.
    out, data, weights, index, _ = operands
    main = data if out is None else out
    kind = type(main)
    if kind is ndarray or kind in DIRECT or (kind in _SCALARS and type(index) is ndarray):
        if weights is None or type(weights) in DIRECT or type(weights) is float:
            result = primitive.executor.execute(operands, options)
            if result is not NotImplemented:
                return result
    elif kind.__name__ == "ndarray":
        result = host.run_cupy_arrays(primitive, operands, options, main)
        if result is not NotImplemented:
            return result
    adapter = adapters.under(index if main is None else main)
    result = NotImplemented if adapter is None else adapter.direct(primitive, operands, options)
    return _route(primitive, operands, options) if result is NotImplemented else result


def dispatch_array(primitive: Primitive, operands: Operands, options: tuple[Any, ...]) -> Any:
    """As `dispatch`, but a result without axes stays an array, and does not become a scalar."""
    result = dispatch(primitive, operands, options)
    return np.asarray(result) if isinstance(result, np.generic) else result


def unwrapped(primitive: Primitive, role: int, value: Any) -> Any:
    """The operand behind an indexed view or a plan, or an array if the primitive takes neither."""
    if role == INDEX and isinstance(value, tuple) and type(value) is not SortedLabels:
        if not primitive.tuples:
            return list(value)  # which is one array
        return tuple(x._as_array(primitive.who) if isinstance(x, HoldsArrays) else x for x in value)
    if not isinstance(value, HoldsArrays):
        return None if value is True and role == WHERE else value
    operand = value._operand
    if type(operand) is SortedLabels:
        taken = role == INDEX and primitive.plans
    else:
        taken = role in primitive.views
    return operand if taken else value if role == OUT else value._as_array(primitive.who)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, list | tuple) and not getattr(value, "ndim", 0)


def adapter_for(primitive: Primitive, operands: Operands) -> Any:
    """The adapter that takes this call, or None if it runs on NumPy or CuPy arrays."""
    found = []
    for role, operand in enumerate(operands):
        for leaf in leaves_of(role, operand):
            framework = framework_of(leaf)
            if framework is not None:
                found.append((role, leaf, getattr(adapters, framework)))
    if not found:
        return None
    who, names = primitive.who, primitive.names
    first, _, adapter = found[0]
    for role, _, other in found:
        if other is not adapter:
            raise TypeError(
                f"{who}: {names[first]} is a {adapter.NAME} array, "
                f"but {names[role]} is a {other.NAME} array"
            )
    writes_host = operands[OUT] is not None and first != OUT
    if not writes_host and any(role != INDEX for role, _, _ in found):
        return adapter
    lazy = [role for role, leaf, _ in found if adapter.is_lazy(leaf)]
    if writes_host and lazy:
        raise TypeError(
            f"{who}: {names[lazy[0]]} is a {adapter.NAME} array whose values are not at hand, "
            "so the array to write must be one too"
        )
    # Otherwise the framework's arrays are read as NumPy's, which loses nothing.
    scalars = all(_is_scalar(x) for role, x in enumerate(operands) if role != INDEX)
    return adapter if not writes_host and (lazy or scalars) else None


def reduce_on_disk(requests: Sequence[Request]) -> list[Any]:
    """Run calls that differ only in their ops, on operands of which some are stored arrays."""
    while True:
        calls = [primitive.executor.check(*arguments) for primitive, *arguments in requests]
        with suppress(TypeChanged):  # which each stored array raises once at most
            return reduce_stored(calls, [operands for _, operands, _ in requests])


def _route(primitive: Primitive, given: Operands, options: tuple[Any, ...]) -> Any:
    if type(given[DATA]) is Intercept or type(given[OUT]) is Intercept:
        return primitive, tuple(x.value if type(x) is Intercept else x for x in given), options
    require_aligned(primitive, given, options)
    operands = tuple([unwrapped(primitive, role, x) for role, x in enumerate(given)])
    adapter = adapter_for(primitive, operands)
    if adapter is not None:
        if kind_of(operands[DATA]) in WRAPPERS:
            operands = without_zone((primitive, operands, options))
        twin = given[INDEX]._twin if isinstance(given[INDEX], HoldsArrays) else None
        if twin is not None and primitive.plans and adapters.adapter_of(twin.order) is adapter:
            operands = (*operands[:INDEX], twin, operands[WHERE])
        operands = (*operands[:INDEX], with_codes(operands[INDEX]), operands[WHERE])
        result = adapter.call(primitive, operands, options)
        return given[OUT] if given[OUT] is not None and result is None else result
    ((_, operands, options),), zone = with_plain_data([(primitive, operands, options)])
    operands = host.as_operands(primitive, operands, streams=primitive.streams)
    if primitive.streams and stored_arrays(operands):
        (result,) = reduce_on_disk([(primitive, operands, options)])
    else:
        result = host.run(primitive, operands, options)
    if given[OUT] is not None:
        return given[OUT]
    is_scalar = type(result) is ndarray and not result.ndim and primitive.allocates
    return with_zone(result[()] if is_scalar else result, zone)

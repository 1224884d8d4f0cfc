"""What every public function calls: finding where a call's arrays live, and running it there."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy import ndarray

from .._inputs.conversion import as_out
from .._inputs.disk import TypeChanged
from .._inputs.kinds import WRAPPERS, kind_of, may_be_cupy
from .._inputs.plain_columns import plain_column
from .._inputs.zones import with_zone
from .._model.any_array import AnyArray
from .._model.operands import HoldsArrays, Operands, SortedLabels, View, leaves_of, with_codes
from .._model.ops import NotNumbers
from .._model.specs import DATA, INDEX, OUT, WHERE, Array
from . import adapters, host
from .adapters import framework_of
from .alignment import require_aligned
from .backends import CPU, backend_of, device_of
from .first_last import first_or_last
from .joint import in_one_pass
from .memory import allocate, require_writable
from .narrowing import require_held
from .primitive import Options, Primitive
from .readings import as_arrays, without_zone
from .request import Request
from .streaming import reduce_stored, stored_arrays

# The types of data that the executor may take as they are. The indexed view adds its own.
# It is no set, since torch.compile would guard on a set's order, which that addition changes.
DIRECT: dict[type, None] = dict.fromkeys((ndarray, View))
_SCALARS = frozenset({int, float, type(None)})


def dispatch(primitive: Primitive[Any], operands: Operands, options: tuple[object, ...]) -> Any:
    """Run a call. The common kinds of operands take a short way, and all others `_route`."""
    # torch.compile cannot follow the executor, so the tests of types keep tensors away from it.
    out, data, weights, index, _ = operands
    main = data if out is None else out
    kind = type(main)
    try:
        if kind is ndarray or kind in DIRECT or (kind in _SCALARS and type(index) is ndarray):
            if weights is None or type(weights) in DIRECT or type(weights) is float:
                result = primitive.executor.execute(operands, options)
                if result is not NotImplemented:
                    return result
        elif may_be_cupy(kind):
            result = host.run_cupy_arrays(primitive, operands, options)
            if result is not NotImplemented:
                return result
        adapter = adapters.under(index if main is None else main)
        short_way = _on_columns if adapter is None else adapter.direct
        result = short_way(primitive, operands, options)
        return _route(primitive, operands, options) if result is NotImplemented else result
    except NotNumbers:
        pass
    request = Request(primitive, operands, primitive.parse(options))
    if primitive.has_several_ops(options):
        return _one_by_one(request.for_each_op(), dispatch)
    return first_or_last(request, dispatch)


def _on_columns(primitive: Primitive[Any], given: Operands, options: tuple[object, ...]) -> Any:
    """Run a call on plain columns and NumPy arrays; return NotImplemented for any other."""
    operands, columns = list(given), 0
    for role, x in enumerate(given):
        if x is None or x is True or type(x) is ndarray:
            continue
        if role == OUT or (array := plain_column(x)) is None:
            return NotImplemented
        operands[role], columns = array, columns + 1
    if columns > 1:
        require_aligned(primitive, given, options)
    return primitive.executor.execute(tuple(operands), options) if columns else NotImplemented


def invoke(
    primitive: Primitive[Options],
    options: Options,
    *,
    out: object = None,
    data: object = None,
    weights: object = None,
    index: object = None,
    where: object = None,
) -> AnyArray:
    """`dispatch` by keywords, for fastidx's own use. A result without axes stays an array."""
    result: AnyArray = dispatch(primitive, (out, data, weights, index, where), tuple(options))
    return np.asarray(result) if isinstance(result, np.generic) else result


def unwrapped(primitive: Primitive[Any], role: int, value: object) -> Any:
    """The operand behind an indexed view or a plan, or an array if the primitive takes neither."""
    if role == INDEX and isinstance(value, tuple) and type(value) is not SortedLabels:
        if not primitive.tuples:
            return list(value)  # a tuple of numbers, which is one array here
        return tuple(x._as_array(primitive.who) if isinstance(x, HoldsArrays) else x for x in value)
    if not isinstance(value, HoldsArrays):
        return None if value is True and role == WHERE else value
    operand = value._operand
    if type(operand) is SortedLabels:
        taken = role == INDEX and primitive.plans
    else:
        taken = role in primitive.views
    return operand if taken else value if role == OUT else value._as_array(primitive.who)


def _is_scalar(value: object) -> bool:
    return not isinstance(value, list | tuple) and not getattr(value, "ndim", 0)


def adapter_for(primitive: Primitive[Any], operands: Operands) -> object:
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
            f"{who}: {names[lazy[0]]} is a {adapter.NAME} array whose values NumPy cannot "
            "read as they are, so the array to write must be one too"
        )
    # Otherwise the framework's arrays are read as NumPy's, which loses nothing.
    scalars = all(_is_scalar(x) for role, x in enumerate(operands) if role != INDEX)
    return adapter if not writes_host and (lazy or scalars) else None


def _on_disk(requests: list[Request]) -> list[Array]:
    """Run calls that differ only in their ops, on operands of which some are stored arrays."""
    while True:
        calls = [request.check() for request in requests]
        with suppress(TypeChanged):  # which each stored array raises once at most
            return reduce_stored(calls, [request.operands for request in requests])


def _scratch_like(who: str, out: Any) -> object:
    """A new array like `out`, if that can be written; any other is left for the check to refuse."""
    if out is None or framework_of(out) not in (None, "torch"):
        return out
    if framework_of(out):
        return adapters.torch.namespace(out).full(tuple(out.shape), 0, out.dtype)
    require_writable(who, "out", out := as_out(who, "out", out))
    with device_of(out):
        return backend_of(out).empty(out.shape, out.dtype)


def _written(out: Any, result: Any) -> Any:
    """What the caller gets: `out` with the result in it, if there is one."""
    if out is None or out is result:
        return result
    if framework_of(out):
        out[...] = result
    else:
        with device_of(array := as_out("", "out", out)):
            backend_of(array).copy(array, result)
    return out


def _one_by_one(requests: list[Request], run: Callable[..., Any]) -> tuple[Any, ...]:
    """Make each call on its own. No `out` is written until all have their results."""
    outs, who = [request.operands[OUT] for request in requests], requests[0].primitive.who
    apart = [x.with_operand(OUT, _scratch_like(who, x.operands[OUT])) for x in requests]
    results = [run(*request) for request in apart]
    return tuple([_written(out, result) for out, result in zip(outs, results, strict=True)])


def _together(requests: list[Request]) -> Sequence[Array]:
    """Several ops on NumPy or CuPy arrays. Each may have an `out`, or its own form of the data."""
    primitive, outs = requests[0].primitive, [request.operands[OUT] for request in requests]
    device_likes = [host.gpu_array(primitive, request.operands) for request in requests]
    calls = [request.check() for request in requests]
    if device_likes[0] is not None:
        return _one_by_one(requests, host.run)
    written = [k for k, out in enumerate(outs) if out is not None]
    for k in written:
        require_writable(primitive.who, "out", outs[k])
    kernels = [primitive.select(x.work, CPU) for x in calls]
    results = [allocate(x.who, *x.result, CPU) for x in calls]
    in_one_pass(primitive.explain, calls, kernels, results, [x.operands[DATA:] for x in requests])
    for k in written:
        if calls[k].narrows:
            require_held(primitive.who, outs[k].dtype, results[k])
    return list(map(_written, outs, results))


def _in_framework(adapter: Any, request: Request, given: Operands) -> object:
    primitive, operands, options = request
    if kind_of(operands[DATA]) in WRAPPERS:
        operands = without_zone(request)
    index = operands[INDEX]
    plan = given[INDEX]._framework_plan if isinstance(given[INDEX], HoldsArrays) else None
    if plan is not None and primitive.plans and adapters.adapter_of(plan.order) is adapter:
        index = plan
    result = adapter.call(
        primitive, (*operands[:INDEX], with_codes(index), operands[WHERE]), options
    )
    return given[OUT] if given[OUT] is not None and result is None else result


def _route(primitive: Primitive[Any], given: Operands, options: tuple[object, ...]) -> Any:
    """The general way, for lists, wrappers, files, and any mixture of kinds."""
    require_aligned(primitive, given, options)
    several, parsed = primitive.has_several_ops(options), primitive.parse(options)
    operands = tuple([unwrapped(primitive, role, x) for role, x in enumerate(given)])
    requests = Request(primitive, operands, parsed).for_each_op()
    for request in requests:
        adapter = adapter_for(primitive, request.operands)
        if adapter is not None and several:  # each op has a gradient of its own
            return _one_by_one(Request(primitive, given, parsed).for_each_op(), dispatch)
        if adapter is not None:
            return _in_framework(adapter, request, given)
    outs = [request.operands[OUT] for request in requests] if several else [given[OUT]]
    requests, zone = as_arrays(requests)
    results: Sequence[Any]
    if primitive.streams and any(stored_arrays(x.operands) for x in requests):
        results = _on_disk(requests)
    else:
        results = _together(requests) if several else [host.run(*requests[0])]
    returned = []
    for out, result in zip(outs, results, strict=True):
        is_scalar = type(result) is ndarray and not result.ndim and primitive.allocates
        returned.append(
            with_zone(result[()] if is_scalar else result, zone) if out is None else out
        )
    return tuple(returned) if several else returned[0]

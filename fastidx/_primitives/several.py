"""Several ops over the same values: which arguments each gets, and one pass for all of them."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _cpu
from .._arrays.layout import is_cupy
from .._arrays.operands import Operands, unwrap
from .._core import adapters, host
from .._core.backends import CPU, backend_of, device_of
from .._core.conversion import PYTHON_SCALARS, as_array, as_out
from .._core.dispatch import Intercept, adapter_for, dispatch, host_operands, unwrapped
from .._core.memory import allocate, require_writable
from .._core.namespace import namespace_of
from .._core.primitive import Primitive
from .._core.streaming import reduce_stored, stored_arrays
from .._model.calls import Call
from .._model.dtypes import fill_value, is_time, numeric_kind, require_movable
from .._model.ops import INTEGRAL, Op, State, Use, as_op, default_type
from .._model.specs import DATA, INDEX, OUT, WEIGHTS, WHERE

ENDS = frozenset({"first", "last", "nanfirst", "nanlast"})  # the ops that only move their values
_DEFAULTS = {"ddof": 0, "keepdims": False, "method": "deterministic"}  # for the others it is None
_JOINT_KERNELS = (CPU.reduce, CPU.reduce_segments, CPU.scatter)


class Request(NamedTuple):
    """The arguments of `dispatch`."""

    primitive: Primitive
    operands: Operands
    options: tuple[Any, ...]


def as_ops(who: str, names: Any) -> tuple[Op, ...]:
    if not isinstance(names, tuple | list):
        return (as_op(who, names),)
    if not names:
        raise ValueError(f"{who}: op is an empty tuple")
    return tuple([as_op(who, name) for name in names])


def _holds(op: Op, fill: Any, dtype: Any) -> bool:
    """A fill such as NaN is meant for the statistics, not for a count beside them."""
    if op.gives not in INTEGRAL or dtype is not None:
        return True
    try:
        fill_value("", fill, default_type(op, np.dtype(float)))
    except ValueError:
        return False
    return True


def _sharing(value: Any, takers: list[bool]) -> list[Any]:
    """If no op takes it, all get it, so that the first says why it cannot."""
    return [value if takes or not any(takers) else None for takes in takers]


def requests_for(
    primitive: Primitive | Mapping[str, Primitive],
    ops: tuple[Op, ...],
    operands: Operands,
    options: dict[str, Any],
    centred: Collection[str] = (),
) -> list[Request]:
    """One for each op, without `out`. A mapping has a primitive for each op's name.

    If any ops are `centred`, the weights are their mean, and so for them alone.
    """
    fill, dtype = options.get("fill"), options.get("dtype")
    takers = [op.name in centred if centred else Use.WEIGHTS in op.uses for op in ops]
    if centred and not any(takers):
        raise ValueError(f"reduce: mean goes with {', '.join(centred)} only")
    weights = _sharing(operands[WEIGHTS], takers)
    fills = _sharing(fill, [fill is None or _holds(op, fill, dtype) for op in ops])
    initials = _sharing(options.get("initial"), [op.takes_initial for op in ops])
    requests = []
    for k, op in enumerate(ops):
        own = primitive if isinstance(primitive, Primitive) else primitive[op.name]
        weak = type(weights[k]) in PYTHON_SCALARS
        given = {
            **_DEFAULTS,
            **options,
            "op": op.name,
            "fill": fills[k],
            "initial": initials[k],
            "weak": weak,
        }
        arrays = (None, operands[DATA], weights[k], operands[INDEX], operands[WHERE])
        requests.append(Request(own, arrays, tuple([given.get(name) for name in own.options])))
    return requests


def _with(request: Request, role: int, operand: Any) -> Request:
    operands = request.operands
    return request._replace(operands=(*operands[:role], operand, *operands[role + 1 :]))


def _option(request: Request, name: str) -> Any:
    names = request.primitive.options
    return request.options[names.index(name)] if name in names else None


def _with_options(request: Request, **changed: Any) -> Request:
    named = zip(request.primitive.options, request.options, strict=True)
    return request._replace(options=tuple(changed.get(name, value) for name, value in named))


def in_one_pass(calls: list[Call[Any]], requests: list[Request]) -> list[Any]:
    """For NumPy arrays. The results are new, so a bad index may be found at any time."""
    joint, results = _cpu.JointPass(), []
    try:
        for call, (primitive, operands, _) in zip(calls, requests, strict=True):
            kernel, result = primitive.select(call.work, CPU), allocate(call.who, *call.result, CPU)
            extra = {"joint": joint} if kernel in _JOINT_KERNELS else {}
            kernel(call.work, result, *operands[DATA:], **extra)
            results.append(result)
        joint.run()
    except _cpu.BadIndex:
        primitive.explain(call.who, call.work, operands[INDEX])
    return results


def _on_host(requests: list[Request]) -> list[Any]:
    """Converts each operand once, checks all the calls, and only then runs any."""
    lead = max(requests, key=lambda request: request.operands[WEIGHTS] is not None)
    shared = host_operands(lead.primitive, (None, *lead.operands[DATA:]), lead.options)
    ready = []
    for primitive, (out, _, weights, *_), options in requests:
        out = None if out is None else as_out(primitive.who, "out", out)
        arrays = (out, shared[DATA], None if weights is None else shared[WEIGHTS], *shared[INDEX:])
        ready.append(Request(primitive, arrays, options))
    home = [host.gpu_array(primitive, operands) for primitive, operands, _ in ready][0]  # noqa: RUF015
    calls = [primitive.executor.check(operands, options) for primitive, operands, options in ready]
    for call, request in zip(calls, ready, strict=True):
        if request.operands[OUT] is not None:
            require_writable(call.who, "out", request.operands[OUT])
    if stored_arrays(shared):
        return reduce_stored(calls, [request.operands for request in ready])
    if home is None:
        for call in calls:
            if call.warning:
                lead.primitive.warn(call)
        results = in_one_pass(calls, ready)
    else:
        with device_of(home):
            spares = [
                _with(
                    x,
                    OUT,
                    None
                    if x.operands[OUT] is None
                    else backend_of(home).empty(x.operands[OUT].shape, x.operands[OUT].dtype),
                )
                for x in ready
            ]
        results = [host.run(*request) for request in spares]
    for request, result in zip(ready, results, strict=True):
        if (out := request.operands[OUT]) is not None:
            with device_of(out):
                backend_of(out).copy(out, result)
    return results


def _in_framework(requests: list[Request]) -> list[Any]:
    """Each op is a call of its own, with its own gradient. No `out` is written before the last."""
    outs = [request.operands[OUT] for request in requests]
    results = []
    for request, out in zip(requests, outs, strict=True):
        if adapters.framework_of(out) == "torch":
            request = _with(request, OUT, namespace_of(out).full(tuple(out.shape), 0, out.dtype))
        results.append(dispatch(*request))
    for out, result in zip(outs, results, strict=True):
        if out is not None and out is not result:
            out[...] = result
    return results


def run_requests(requests: list[Request]) -> list[Any]:
    if type(requests[0].operands[DATA]) is Intercept:
        return [dispatch(*request) for request in requests]
    plain = [
        request._replace(
            operands=tuple(
                [unwrapped(request.primitive, role, x) for role, x in enumerate(request.operands)]
            )
        )
        for request in requests
    ]
    if any(adapter_for(primitive, operands) is not None for primitive, operands, _ in plain):
        return _in_framework(requests)
    results = _on_host(plain)
    return [
        request.operands[OUT]
        if request.operands[OUT] is not None
        else x[()]
        if type(x) is np.ndarray and not x.ndim
        else x
        for request, x in zip(requests, results, strict=True)
    ]


def is_opaque(dtype: Any) -> bool:
    """Whether the kernels can only move items of this type, as they do strings and records."""
    return isinstance(dtype, np.dtype) and numeric_kind(dtype) is None and not is_time(dtype)


def as_words(who: str, a: Any) -> Any:
    """A view with a further axis, along which each item is a few integers."""
    require_movable(who, "values", a.dtype)
    return a[..., None].view(f"u{math.gcd(a.dtype.itemsize, 8)}")


def from_words(words: Any, dtype: Any) -> Any:
    return words.view(dtype)[..., 0]


def _ends_of_opaque(who: str, request: Request, count: Request) -> Any:
    """Each word of the items has the same first entry, so the op can take them as columns."""
    out, a, _, _, where = request.operands
    axis, fill, dtype = (_option(request, name) for name in ("axis", "fill", "dtype"))
    if dtype is not None and np.dtype(dtype) != a.dtype:
        raise TypeError(f"{who}: the first or last of values of type {a.dtype} keeps that type")
    counts = dispatch(*count)  # which also checks the arguments against the array as it is
    if isinstance(axis, tuple | list) or axis is None:
        axis = tuple(d % a.ndim for d in (range(a.ndim) if axis is None else axis))
    else:
        axis = axis % a.ndim if a.ndim else axis
    where = where if where is None or where is True else np.asanyarray(where)[..., None]
    operands = (None, as_words(who, a), None, request.operands[INDEX], where)
    options = _with_options(request, axis=axis, fill=None, dtype=None).options
    result = from_words(dispatch(request.primitive, operands, options), a.dtype)
    if fill is not None and is_cupy(result):
        with device_of(result):
            backend_of(result).copy(result, fill_value(who, fill, a.dtype).array(), counts == 0)
    elif fill is not None:
        result = np.where(counts == 0, fill_value(who, fill, a.dtype).array(), result)
    if out is not None and (as_out(who, "out", out).shape, out.dtype) != (result.shape, a.dtype):
        raise ValueError(f"{who}: out must have shape {result.shape} and type {a.dtype}")
    if out is not None:
        require_writable(who, "out", out)
    return result[()] if type(result) is np.ndarray else result


def reduce_each(
    who: str,
    primitive: Primitive | Mapping[str, Primitive],
    names: Any,
    operands: Operands,
    options: dict[str, Any],
    centred: Collection[str] = (),
) -> Any:
    """Call a reducing primitive for an op or a tuple of them, with its options by name."""
    several, ops, outs = isinstance(names, tuple | list), as_ops(who, names), operands[OUT]
    if outs is None or not several:
        outs = (outs,) * len(ops)
    elif not isinstance(outs, tuple | list) or len(outs) != len(ops):
        raise ValueError(f"{who}: with {len(ops)} ops, out must be a tuple of {len(ops)} arrays")
    data = operands[DATA]
    moves = [op.state in (State.FIRST, State.LAST) for op in ops]
    if any(moves) and (type(data) in (list, tuple) or is_opaque(getattr(data, "dtype", None))):
        data = data if adapters.framework_of(data) else as_array(who, "values", data)
        operands = (None, data, *operands[WEIGHTS:])
    requests = [
        _with(x, OUT, out)
        for x, out in zip(
            requests_for(primitive, ops, operands, options, centred), outs, strict=True
        )
    ]
    if not (any(moves) and is_opaque(getattr(unwrap(data), "dtype", None))):
        results = run_requests(requests) if several else [dispatch(*requests[0])]
        return tuple(results) if several else results[0]
    (count,) = requests_for(
        primitive,
        as_ops(who, "count"),
        (None, data, None, *operands[INDEX:]),
        {**options, "fill": None, "dtype": None},
    )
    ends = [
        _ends_of_opaque(who, x, count) if move else None
        for x, move in zip(requests, moves, strict=True)
    ]
    others = [x for x, move in zip(requests, moves, strict=True) if not move]
    rest = iter(run_requests(others) if others else ())
    results = [found if move else next(rest) for found, move in zip(ends, moves, strict=True)]
    for k, out in enumerate(outs):
        if moves[k] and out is not None:
            out[...], results[k] = results[k], out
    return tuple(results) if several else results[0]

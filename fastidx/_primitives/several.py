"""Running several ops over the same values. No `out` is written until all have their results."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .. import _cpu
from .._arrays.operands import Operands
from .._core import adapters, host
from .._core.alignment import require_aligned
from .._core.backends import CPU, backend_of, device_of
from .._core.dispatch import Intercept, adapter_for, dispatch, reduce_on_disk, unwrapped
from .._core.guards import Guarded
from .._core.memory import allocate, require_writable
from .._core.namespace import namespace_of
from .._core.narrowing import require_held
from .._core.readings import is_wrapped, with_plain_data
from .._core.streaming import stored_arrays
from .._inputs.contents import Contents
from .._inputs.conversion import as_array, read
from .._inputs.disk import Stored
from .._inputs.zones import Zone, with_zone
from .._model.calls import Call
from .._model.ops import Op
from .._model.specs import DATA, INDEX, OUT, WEIGHTS
from .opaque import ENDS, ends_of, moves_words
from .requests import Primitives, Request, as_ops, on_host, requests_for, require_used

_JOINT_KERNELS = (CPU.reduce, CPU.reduce_segments, CPU.scatter)


def _in_one_pass(calls: list[Call[Any]], requests: list[Request], shares: bool = True) -> list[Any]:
    """Run the calls on NumPy arrays in one pass over memory; without `shares`, guarded ones apart.

    The results are new arrays, so it does no harm if a bad index is found after some are written.
    """
    joint, results, unverified = _cpu.JointPass(), [], []
    try:
        for call, (primitive, operands, _) in zip(calls, requests, strict=True):
            kernel, result = primitive.select(call.work, CPU), allocate(call.who, *call.result, CPU)
            arguments = (call.work, result, *operands[DATA:])
            if isinstance(kernel, Guarded) and kernel.kernel in _JOINT_KERNELS and shares:
                unverified.append((kernel, arguments))
                kernel = kernel.kernel
            kernel(*arguments, **({"joint": joint} if kernel in _JOINT_KERNELS else {}))
            results.append(result)
        joint.run()
        for guard, arguments in unverified:
            guard.verify(*arguments)
    except _cpu.BadIndex:
        primitive.explain(call.who, call.work, operands[INDEX])
    except _cpu.Doubt:
        return _in_one_pass(calls, requests, shares=False)
    for call, request, result in zip(calls, requests, results, strict=True):
        if call.narrows:
            require_held(call.who, request.operands[OUT].dtype, result)
    return results


def _on_gpu(request: Request) -> Any:
    if (out := request.operands[OUT]) is not None:
        with device_of(out):
            request = request.with_operand(OUT, backend_of(out).empty(out.shape, out.dtype))
    return host.run(*request)


def _on_arrays(requests: list[Request]) -> list[Any]:
    homes = [host.gpu_array(primitive, operands) for primitive, operands, _ in requests]
    calls = [
        primitive.executor.check(operands, options) for primitive, operands, options in requests
    ]
    outs = [request.operands[OUT] for request in requests]
    for call, out in zip(calls, outs, strict=True):
        if out is not None:
            require_writable(call.who, "out", out)
    if any(stored_arrays(request.operands) for request in requests):
        return reduce_on_disk(requests)
    results = _in_one_pass(calls, requests) if homes[0] is None else list(map(_on_gpu, requests))
    for out, result in zip(outs, results, strict=True):
        if out is not None:
            with device_of(out):
                backend_of(out).copy(out, result)
    return results


def _in_framework(requests: list[Request]) -> list[Any]:
    """Each op is a call of its own, with its own gradient."""
    outs, results = [request.operands[OUT] for request in requests], []
    for request, out in zip(requests, outs, strict=True):
        if adapters.framework_of(out) == "torch":  # the only framework whose arrays can be written
            request = request.with_operand(
                OUT, namespace_of(out).full(tuple(out.shape), 0, out.dtype)
            )
        results.append(dispatch(*request))
    for out, result in zip(outs, results, strict=True):
        if out is not None and out is not result:
            out[...] = result
    return results


def _unwrapped(request: Request) -> Request:
    operands = [unwrapped(request.primitive, role, x) for role, x in enumerate(request.operands)]
    return request._replace(operands=tuple(operands))


def as_arrays(requests: list[Request]) -> tuple[list[Request], Zone | None]:
    """The requests with NumPy, CuPy or stored arrays, and the time zone of their data."""
    if not is_wrapped(requests[0].primitive, requests[0].operands[DATA]):
        return on_host(requests), None
    found, zone = with_plain_data(requests)
    converted = on_host([Request(*request) for request in found])
    for k, (_, (_, data, *_), _) in enumerate(found):
        # Where the data has gaps, ops may differ in what they put there.
        shared = converted[k].operands[DATA]
        if data is not shared and type(data) in (np.ndarray, Stored):
            own = data if type(shared) is Stored else np.asarray(data)
            converted[k] = converted[k].with_operand(DATA, own)
    return converted, zone


def _require_aligned(requests: list[Request]) -> None:
    require_aligned(*max(requests, key=lambda request: request.operands[WEIGHTS] is not None))


def _run(requests: list[Request]) -> list[Any]:
    if not requests or type(requests[0].operands[DATA]) is Intercept:
        return [dispatch(*request) for request in requests]
    plain = [_unwrapped(request) for request in requests]
    if any(adapter_for(primitive, operands) is not None for primitive, operands, _ in plain):
        results = _in_framework(requests)
    else:
        _require_aligned(requests)
        plain, zone = as_arrays(plain)
        results = [
            with_zone(x[()] if type(x) is np.ndarray and not x.ndim else x, zone)
            for x in _on_arrays(plain)
        ]
    outs = [request.operands[OUT] for request in requests]
    return [x if out is None else out for x, out in zip(results, outs, strict=True)]


def _run_with_words(
    who: str, ops: tuple[Op, ...], requests: list[Request], moves: list[bool], count: Request
) -> list[Any]:
    """As `_run`, but the ops that `moves` flags take the values as words; see opaque.py."""
    found = {k: ends_of(who, ops[k], x, count) for k, x in enumerate(requests) if moves[k]}
    others = iter(_run([x for k, x in enumerate(requests) if not moves[k]]))
    for k in found:
        if (out := requests[k].operands[OUT]) is not None:
            with device_of(out):
                backend_of(out).copy(out, found[k])
            found[k] = out
    return [found[k] if k in found else next(others) for k in range(len(requests))]


def reduce_each(
    who: str,
    primitives: Primitives,
    names: Any,
    operands: Operands,
    options: dict[str, Any],
    centred: Collection[str] = (),
) -> Any:
    """Call a reducing primitive for an op or a tuple of them, with its options by name."""
    several, ops, outs = isinstance(names, tuple | list), as_ops(who, names), operands[OUT]
    require_used(who, ops, options)
    if outs is None or not several:
        outs = (outs,) * len(ops)
    elif not isinstance(outs, tuple | list) or len(outs) != len(ops):
        raise ValueError(f"{who}: with {len(ops)} ops, out must be a tuple of {len(ops)} arrays")
    data = operands[DATA]
    dtype = getattr(data, "dtype", None)
    if type(data) in (list, tuple) and any(op.name in ENDS for op in ops):
        data = read(who, "values", data)
        dtype = data.values.dtype
    moves = [moves_words(op, dtype) for op in ops]
    if any(moves) and not adapters.framework_of(data):
        _require_aligned(requests_for(who, primitives, ops, operands, options, centred))
        data = as_array(who, "values", data)
    elif type(data) is Contents and data.gaps is None:
        data = data.values
    else:
        data = operands[DATA]
    requests = requests_for(
        who, primitives, ops, (None, data, *operands[WEIGHTS:]), options, centred
    )
    requests = [request.with_operand(OUT, outs[k]) for k, request in enumerate(requests)]
    if any(moves):
        counted = (None, data, None, *operands[INDEX:])
        (count,) = requests_for(
            who,
            primitives,
            as_ops(who, "count"),
            counted,
            options | {"fill": None, "dtype": None},
        )
        results = _run_with_words(who, ops, requests, moves, count)
    else:
        results = _run(requests) if several else [dispatch(*requests[0])]
    return tuple(results) if several else results[0]

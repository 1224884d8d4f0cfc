"""Reading a call's data from a wrapper, in the way that its op needs."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._inputs.contents import VALUES, Contents, Reading, filled, simplest
from .._inputs.conversion import is_python, read
from .._inputs.disk import Stored
from .._inputs.kinds import WRAPPERS, kind_of
from .._inputs.zones import Zone, in_utc, refuse_zone, require_same_zone, zone_of_time
from .._model.operands import Operands
from .._model.ops import ALL_OPS, EXTREMES, Op, ResultKind, State
from .._model.reduce_options import WindowOptions
from .._model.specs import DATA, OUT, WEIGHTS
from .host import as_operands
from .primitive import Primitive
from .request import Request

_IDENTITIES = {State.SUM: 0, State.PROD: 1}


def _window_length(options: WindowOptions) -> int | None:
    sizes = options.size if isinstance(options.size, tuple | list) else (options.size,)
    is_counted = not options.timed and all(isinstance(n, int | np.integer) for n in sizes)
    return math.prod(map(int, sizes)) if is_counted else None


def _op_of(request: Request) -> Op | None:
    """None for a call without an op, and for a wrong name, which the check will refuse."""
    name = getattr(request.options, "op", None)
    return ALL_OPS.get(name) if isinstance(name, str) else None


def _reading(request: Request) -> Reading:
    op, (primitive, operands, options) = _op_of(request), request
    if op is None:
        return Reading(compares=primitive.compares)
    if op.result_kind is ResultKind.TRUTH or op.name == "count_nonzero":
        return Reading(stand_in=0)  # NaN would be true
    if op.state is State.COUNT:
        return Reading(counts=True)
    if op.result_kind is not ResultKind.TOTAL:
        ranks = op.state is State.ORDER and op.name != "nunique"
        return Reading(
            compares=ranks or op.state in EXTREMES or op.result_kind is ResultKind.POSITION
        )
    total = op.state.name.lower()
    if type(options) is WindowOptions:
        return Reading(total=total, terms=_window_length(options))
    # A gap can become the identity, which keeps integers exact, unless the call tells them apart.
    named = options._asdict()
    tells_apart = named.get("fill") is not None or named.get("include_self") is False
    skips = op.skips_nan and not tells_apart and operands[WEIGHTS] is None
    return Reading(stand_in=_IDENTITIES[op.state] if skips else None, total=total)


def _in_zone(request: Request, zone: Zone) -> Request:
    """A call on times with a zone, with its options in UTC. A time there must have that zone."""
    primitive, operands, options = request
    who, name = primitive.who, primitive.names[DATA]
    written = getattr(getattr(operands[OUT], "dtype", None), "kind", "")
    if written == "M" or not primitive.allocates:
        refuse_zone(who, name, zone)
    for key in ("fill", "initial"):
        value = getattr(options, key, None)
        if isinstance(value, datetime.date | np.datetime64 | str) and str(value) != "NaT":
            require_same_zone(who, key, zone_of_time(value), name, zone)
            request = request.with_options(**{key: in_utc(value)})
    return request


def _is_wrapped(primitive: Primitive[Any], data: object) -> bool:
    """Whether the data may have gaps or a zone. A list may hold wrappers."""
    if type(data) in (np.ndarray, Stored):
        return False
    if type(data) in (list, tuple):
        return not primitive.updates  # in an update, its numbers take the type of `out`
    kind = kind_of(data)
    return kind in WRAPPERS or type(data) is Contents or (kind == "other" and not is_python(data))


def with_plain_data(requests: Sequence[Request]) -> tuple[list[Request], Zone | None]:
    """Calls on the same data, each with it as a plain or a stored array; and the data's zone.

    The wrapper is read once, and calls share an array where their ops allow it.
    """
    primitive, data = requests[0].primitive, requests[0].operands[DATA]
    if not _is_wrapped(primitive, data):
        return list(requests), None
    who, name = primitive.who, primitive.names[DATA]
    source = Stored(who, name, data) if kind_of(data) == "file" else read(who, name, data)
    zone = None if isinstance(source, Stored) else source.zone
    arrays: dict[Reading, Any] = {}
    done: list[Request] = []
    for request in requests:
        if isinstance(source, Stored):
            reading = simplest(_reading(request), source.dtype)
            if reading not in arrays:
                arrays[reading] = source.read_as(reading)
        else:
            reading = VALUES
            if source.gaps is not None or source.own_order:
                reading = simplest(_reading(request), source.values.dtype, source.own_order)
            if reading not in arrays:
                arrays[reading] = filled(who, name, source, reading)
        own = request if zone is None else _in_zone(request, zone)
        done.append(own.with_operand(DATA, arrays[reading]))
    return done, zone


def without_zone(request: Request) -> Operands:
    """The operands with plain data, for a caller that cannot give a result a zone."""
    ((primitive, operands, _),), zone = with_plain_data([request])
    refuse_zone(primitive.who, primitive.names[DATA], zone)
    return operands


def as_arrays(requests: Sequence[Request]) -> tuple[list[Request], Zone | None]:
    """Calls on the same data, with NumPy, CuPy or stored arrays; and the data's zone."""
    found, zone = with_plain_data(requests)
    primitive, lead, _ = max(found, key=lambda request: request.operands[WEIGHTS] is not None)
    ops = map(_op_of, found)
    streams = primitive.streams and not any(op and op.state is State.ORDER for op in ops)
    shared = as_operands(primitive, lead, streams=streams)
    for k, request in enumerate(found):
        own = shared
        if request.operands is not lead:  # what it shares with the lead is not converted again
            pairs = zip(request.operands, lead, shared, strict=True)
            own = tuple([done if x is given else x for x, given, done in pairs])
            own = as_operands(primitive, own, streams=streams)
        found[k] = request._replace(operands=own)
    return found, zone

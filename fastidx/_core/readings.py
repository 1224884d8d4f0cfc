"""Reading a call's data from a wrapper, in the way that its op needs."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.operands import Operands
from .._inputs.contents import VALUES, Contents, Reading, filled, simplest
from .._inputs.conversion import is_python, read
from .._inputs.disk import Stored
from .._inputs.kinds import WRAPPERS, kind_of
from .._inputs.zones import Zone, in_utc, refuse_zone, require_same_zone, zone_of_time
from .._model.ops import EXTREMES, OPS, ORDER_OPS, Gives, Op, State
from .._model.specs import DATA, OUT, WEIGHTS
from .primitive import Primitive

# A primitive, its operands and its options.
Request = tuple[Primitive, Operands, tuple[Any, ...]]
_IDENTITIES = {State.SUM: 0, State.PROD: 1}


def _op_of(primitive: Primitive, named: dict[str, Any]) -> Op | None:
    """None for an op that does not reduce, and for a wrong name, which the check will refuse."""
    name = named.get("op", primitive.key)
    return (OPS.get(name) or ORDER_OPS.get(name)) if isinstance(name, str) else None


def _window_length(named: dict[str, Any]) -> int | None:
    size = named["size"]
    sizes = size if isinstance(size, tuple | list) else (size,)
    is_counted = not named.get("measured") and all(isinstance(n, int | np.integer) for n in sizes)
    return math.prod(map(int, sizes)) if is_counted else None


def _reading(primitive: Primitive, operands: Operands, options: tuple[Any, ...]) -> Reading:
    named = dict(zip(primitive.options, options, strict=False))
    op = _op_of(primitive, named)
    if op is None:
        return VALUES
    if op.gives is Gives.TRUTH or op.name == "count_nonzero":
        return Reading(stand_in=0)  # NaN would be true
    if op.state is State.COUNT:
        return Reading(counts=True)
    if op.gives is not Gives.TOTAL:
        ranks = op.state is State.ORDER and op.name != "nunique"
        return Reading(compares=ranks or op.state in EXTREMES or op.gives is Gives.POSITION)
    total = op.state.name.lower()
    if "min_count" in named:
        return Reading(total=total, terms=_window_length(named))
    # The identity does for a gap, and keeps integers exact, unless the call tells the two apart.
    tells_apart = named.get("fill") is not None or named.get("include_self") is False
    skips = op.skips_nan and not tells_apart and operands[WEIGHTS] is None
    return Reading(stand_in=_IDENTITIES[op.state] if skips else None, total=total)


def _in_zone(request: Request, zone: Zone) -> tuple[Any, ...]:
    """The options of a call on times with a zone. A time among them must have the same."""
    primitive, operands, options = request
    who, name = primitive.who, primitive.names[DATA]
    written = getattr(getattr(operands[OUT], "dtype", None), "kind", "")
    if written == "M" or not primitive.allocates:
        refuse_zone(who, name, zone)
    changed = list(options)
    for k, (key, value) in enumerate(zip(primitive.options, options, strict=False)):
        is_time = isinstance(value, datetime.date | np.datetime64 | str)
        if key in ("fill", "initial") and is_time and str(value) != "NaT":
            require_same_zone(who, key, zone_of_time(value), name, zone)
            changed[k] = in_utc(value)
    return tuple(changed)


def is_wrapped(primitive: Primitive, data: Any) -> bool:
    """Whether the data may have gaps or a zone. A list may hold wrappers."""
    if type(data) in (np.ndarray, Stored):
        return False
    if type(data) in (list, tuple):
        return not primitive.updates  # there, its numbers are to take the type of `out`
    kind = kind_of(data)
    return kind in WRAPPERS or type(data) is Contents or (kind == "other" and not is_python(data))


def with_plain_data(requests: Sequence[Request]) -> tuple[list[Request], Zone | None]:
    """Calls on the same data, each with it as a plain or a stored array; and the data's zone.

    The wrapper is read once, and calls share an array where their ops allow it.
    """
    primitive, data = requests[0][0], requests[0][1][DATA]
    if not is_wrapped(primitive, data):
        return list(requests), None
    who, name = primitive.who, primitive.names[DATA]
    source = Stored(who, name, data) if kind_of(data) == "file" else read(who, name, data)
    zone = None if isinstance(source, Stored) else source.zone
    arrays: dict[Reading, Any] = {}
    done: list[Request] = []
    for request in requests:
        primitive, operands, options = request
        if isinstance(source, Stored):
            reading = simplest(_reading(*request), source.dtype)
            if reading not in arrays:
                arrays[reading] = source.read_as(reading)
        else:
            reading = VALUES
            if source.gaps is not None or source.own_order:
                reading = simplest(_reading(*request), source.values.dtype, source.own_order)
            if reading not in arrays:
                arrays[reading] = filled(who, name, source, reading)
        options = options if zone is None else _in_zone(request, zone)
        done.append((primitive, (operands[OUT], arrays[reading], *operands[WEIGHTS:]), options))
    return done, zone


def without_zone(request: Request) -> Operands:
    """The operands with plain data, for a caller that cannot give a result a zone."""
    ((primitive, operands, _),), zone = with_plain_data([request])
    refuse_zone(primitive.who, primitive.names[DATA], zone)
    return operands

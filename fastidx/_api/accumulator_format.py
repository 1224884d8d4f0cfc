"""The format in which an Accumulator is pickled."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._engine.exact import in_fixed_point
from .._engine.memory import to_host
from .._engine.states import words_of
from .._inputs.axes import Axis, Origin
from .._model.calls import Call
from .._model.dtypes import INT64
from .._model.ops import WITH_DDOF
from .accumulator_state import BatchForm, Progress, Settings

_FORMAT = 3  # of a pickle; docs/formats.md describes it


def _checksum(state: dict[str, Any]) -> int:
    """A CRC of all but `fill`, `axes` and `groups`, whose text may differ between versions."""
    names = ("op", "size", "axis", "ddof", "dtype", "method", "entries", "framework")
    texts = [str(x) for x in (*(state[name] for name in names), *(state["form"] or ()))]
    total = zlib.crc32(" ".join(texts).encode())
    for data in state["states"]:
        total = zlib.crc32(data, total)
    return total


def pickled(settings: Settings, now: Progress | None) -> dict[str, Any]:
    """The state of a pickle. `now` is None before the first batch, and has no pending patch."""
    state = {"format": _FORMAT, **settings._asdict(), "form": now and tuple(now.form)}
    state |= {"entries": now.entries if now else 0, "framework": now and now.framework}
    state["states"] = (
        [to_host(x).astype("<i8", copy=False).tobytes() for x in now.states] if now else []
    )
    axes, groups = now.origin if now else Origin()
    state |= {"axes": tuple(map(tuple, axes)), "groups": groups}
    return state | {"checksum": _checksum(state)}


def require_known_format(state: object) -> None:
    version = state.get("format") if isinstance(state, dict) else None
    if type(version) is int and version > _FORMAT:
        raise ValueError(f"this accumulator has format {version}; upgrade fastidx to load it")


def unpickled_settings(state: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the accumulator, once the checksum has shown the state to be intact."""
    if state["format"] not in (2, _FORMAT) or state["checksum"] != _checksum(state):
        raise ValueError("its checksum is wrong")
    settings = {name: state[name] for name in Settings._fields}
    if WITH_DDOF.isdisjoint([state["op"]] if isinstance(state["op"], str) else state["op"]):
        settings["ddof"] = 0  # format 2 may hold one that no op uses
    return settings


def unpickled_progress(
    state: dict[str, Any], calls_for: Callable[[BatchForm], list[Call[Any]]]
) -> Progress | None:
    """`calls_for` gives each op's call on an empty batch, which has the shape of its states."""
    if state["form"] is None:
        return None
    form, states = BatchForm(*state["form"]), []
    for call, data in zip(calls_for(form), state["states"], strict=True):
        shape, words = call.result.shape, words_of(call.work.reduction)
        if len(data) != 8 * words * math.prod(shape):  # an exact sum that went on in fixed point
            words = words_of(in_fixed_point(call.work.reduction))
        states.append(np.frombuffer(data, "<i8").astype(INT64).reshape(*shape, words))
    origin = _unpickled_origin(state) if state["format"] > 2 else Origin()
    return Progress(form, state["entries"], states, framework=state["framework"], origin=origin)


def _unpickled_origin(state: dict[str, Any]) -> Origin:
    groups = tuple(state["groups"])
    for group, size in zip(groups, state["size"] or (), strict=False):
        if group and any(len(line) != size + (group[0] == "edges") for line in group[1]):
            raise ValueError("its keys or edges do not fit its size")
    return Origin(tuple(Axis(*axis) for axis in state["axes"]), groups)

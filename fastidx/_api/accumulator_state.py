"""What an Accumulator holds, and the format in which that is pickled."""

import math
import zlib
from collections.abc import Callable
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from .._engine.exact import in_fixed_point
from .._engine.memory import to_host
from .._engine.states import words_of
from .._families.reduce.batches import Patch
from .._inputs.axes import Axis, Origin, require_same_axes
from .._model.calls import Call
from .._model.dtypes import INT64
from .._model.ops import WITH_DDOF
from .._model.specs import Array, DType, Shape

_FORMAT = 3  # of a pickle; docs/batches.md describes it


class Settings(NamedTuple):
    """The arguments that the accumulator was made with."""

    op: str | tuple[str, ...]
    size: Shape | None
    axis: int
    ddof: float
    fill: Any
    dtype: DType | None
    method: str


class BatchForm(NamedTuple):
    """What all batches must have in common."""

    before: Shape  # the lengths of the axes before those that are reduced
    after: Shape
    dtype: DType
    weights: DType | None  # the type that they and the values are multiplied in
    gaps: bool = False  # they are integers with gaps, which some op takes as floats
    other: DType | None = None  # the type of the second array

    def __str__(self) -> str:
        shape = ", ".join(map(str, (*self.before, "n", *self.after)))
        weights = "no weights" if self.weights is None else f"weights that make it {self.weights}"
        weights = weights if self.other is None else f"other of type {self.other}"
        return f"shape ({shape}), type {self.dtype}{' with gaps' * self.gaps} and {weights}"


class Progress(NamedTuple):
    """All that the batches so far have left.

    An update replaces it in one assignment, so that no error or interrupt leaves half of one.
    """

    form: BatchForm
    entries: int
    states: list[Array]  # for each op
    patch: Patch | None = None  # new rows that may not have been written to the states yet
    spare: list[Array] | None = None  # room for the next states
    framework: str | None = None  # whose kind of array the results are
    origin: Origin = Origin()  # the axes that are not reduced, and what the groups stand for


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


def _are_equal(first: Any, second: object) -> bool:
    """For two arrays of keys or edges, each of NumPy or of a library of tables."""
    if first is second:
        return True
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    types = [(type(x), getattr(x, "dtype", getattr(x, "type", None))) for x in (first, second)]
    return types[0][0] is types[1][0] and types[0] == types[1] and bool(first.equals(second))


def joined_origin(who: str, own: Origin, new: Origin, name: str) -> Origin:
    """All that the two know of the results' axes and groups, in which they must not differ."""
    require_same_axes(who, [("what came before", own.axes, 0), (name, new.axes, 0)])
    groups = []
    for before, now in zip_longest(own.groups, new.groups):
        is_same = not (before and now) or (
            (before[0], len(before[1])) == (now[0], len(now[1]))
            and all(map(_are_equal, before[1], now[1]))
        )
        if not is_same:
            raise ValueError(
                f"{who}: the labels of {name} have other {now[0]} than those before, so their "
                "groups are not the same. Give fx.factorize the same categories= for each batch, "
                "or use fx.bins with fixed edges"
            )
        groups.append(before or now)
    return Origin(own.axes or new.axes, tuple(groups))

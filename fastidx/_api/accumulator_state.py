"""What an Accumulator holds, and the format in which that is pickled."""

import math
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.exact import in_fixed_point
from .._core.memory import to_host
from .._core.states import words_of
from .._model.calls import Call
from .._model.dtypes import INT64
from .._model.specs import Array, DType, Shape
from .._primitives.batches import Patch

_FORMAT = 2  # of a pickle; docs/batches.md describes it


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

    def __str__(self) -> str:
        shape = ", ".join(map(str, (*self.before, "n", *self.after)))
        weights = "no weights" if self.weights is None else f"weights that make it {self.weights}"
        return f"shape ({shape}), type {self.dtype} and {weights}"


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


def _checksum(state: dict[str, Any]) -> int:
    """A CRC of all but `fill`, whose text may differ between versions of NumPy."""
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
    return state | {"checksum": _checksum(state)}


def require_known_format(state: Any) -> None:
    version = state.get("format") if isinstance(state, dict) else None
    if type(version) is int and version > _FORMAT:
        raise ValueError(f"this accumulator has format {version}; upgrade fastidx to load it")


def unpickled_settings(state: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the accumulator, once the checksum has shown the state to be intact."""
    if state["format"] not in (1, _FORMAT) or state["checksum"] != _checksum(state):
        raise ValueError("its checksum is wrong")
    return {name: state[name] for name in Settings._fields}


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
    return Progress(form, state["entries"], states, framework=state["framework"])

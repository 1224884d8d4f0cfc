"""Arrays of stored states, in which a reduction that is done in parts keeps its place.

One is kept as int64 words along a last axis, so that it can be indexed and pickled as any other.
The last word is the state's position, which is -1 while it is empty.
"""

from typing import Any, NamedTuple

import numpy as np

from .._model.dtypes import INT64
from .._model.layout import unravel
from .._model.ops import POSITIONAL, Reduction
from .._model.specs import Array, Shape
from .backends import CPU, Backend
from .memory import allocate


class Region(NamedTuple):
    """Where a part lies within the axes that are reduced."""

    start: Shape
    shape: Shape
    whole: Shape

    def renumber(self, positions: Array) -> None:
        """Turn flat positions in the part into those in the whole, in place; -1 stays."""
        flat: Any = 0
        coordinates = unravel(positions, self.shape)
        for own, start, n in zip(coordinates, self.start, self.whole, strict=False):
            flat = flat * n + own + start
        np.copyto(positions, flat, where=positions >= 0)


def as_records(states: Array) -> Array:
    """The states with one item of raw bytes for each, which is how the kernels take them."""
    return states.view(f"V{states.shape[-1] * 8}")[..., 0]


def words_of(reduction: Reduction) -> int:
    return CPU.stored_state_size(reduction) // 8


def new_states(shape: Shape, reduction: Reduction, backend: Backend = CPU) -> Array:
    return backend.empty((*shape, words_of(reduction)), INT64)


def empty_states(who: str, shape: Shape, reduction: Reduction, backend: Backend = CPU) -> Array:
    states = allocate(who, (*shape, words_of(reduction)), INT64, backend)
    backend.copy(states, np.asarray(-1))
    return states


def renumbered(states: Array, reduction: Reduction, region: Region) -> Array:
    """The states of a part, with any positions in them changed in place to those in the whole."""
    if reduction.state in POSITIONAL:
        region.renumber(states[..., -1])
    return states

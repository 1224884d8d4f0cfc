"""Partial results: what a chunk reduces to, and how those merge and finish."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..._engine.backends import CPU, Kernel
from ..._engine.exact import finish_states, run_passes, until_certain
from ..._engine.memory import to_host
from ..._engine.overflow import require_mergeable, require_room_for_part, unwatched
from ..._engine.states import as_records, empty_states, new_states
from ..._families.indexing.gather import gather_places
from ..._families.indexing.scatter import scatter_places
from ..._families.labels.factorize import factorize_column
from ..._model.calls import OutMode, Reduce, Scatter
from ..._model.dtypes import native
from ..._model.operands import SortedLabels
from ..._model.ops import SET, Reduction, reduction_for
from ..._model.specs import INDEX, Array, DType, Shape
from .graph import Graph, backend_for, cut, edges_of, tree
from .slots import put


class Partial(NamedTuple):
    """A row of stored states for each of some slots. A reduction over axes has only slot 0.

    A `range` stands for all the slots of the table.
    """

    slots: Array | range  # ascending
    rows: Array  # for "set", the last values in place of states
    positions: Array | None = None  # for "set": which entry each row came from

    def between(self, low: int, high: int) -> "Partial":
        """Its slots in this range, counted from the start of the range."""
        if isinstance(self.slots, range):
            return Partial(range(high - low), cut(self.rows, slice(low, high)))
        part = slice(*self.slots.searchsorted([low, high]))
        positions = None if self.positions is None else cut(self.positions, part)
        return Partial(self.slots[part] - low, cut(self.rows, part), positions)


def _ends_in_scatter(work: Reduce | Scatter) -> bool:
    """Whether the values of an extreme may not fit the type of `initial` or `out`; see `finish`."""
    return work.bounded_by is not None or (type(work) is Scatter and bool(work.narrows))


def chunk_reduction(work: Reduce | Scatter, source: DType) -> Reduction:
    """What chunks of this type are reduced by, to end in states."""
    assert work.reduction is not None
    if not _ends_in_scatter(work):
        return work.reduction._replace(to_states=True)
    return reduction_for("", work.op, source, native(source))._replace(to_states=True)


def states_of(kernel_name: str, work: Any, shape: Shape, *operands: object) -> Array:
    """The stored states, of this shape and on the host, that a chunk's work ends in."""
    index = operands[INDEX - 1]  # these operands lack `out`
    backend = backend_for(*operands, index.order if type(index) is SortedLabels else None)
    kernel: Kernel = getattr(backend, kernel_name)
    work = work if backend is CPU else unwatched(work)

    def attempt(reduction: Reduction, _: Iterable[Array]) -> Array:
        states = new_states(shape, reduction, backend)
        kernel(work._replace(reduction=reduction), as_records(states), *operands)
        return to_host(states)

    def checked() -> Array:
        require_room_for_part(kernel, work, shape, None, *operands)
        return until_certain(attempt, unwatched(work).reduction)

    overflow = work.reduction.overflow
    if overflow is None or not overflow.watched:
        return checked()
    return run_passes(lambda: attempt(work.reduction, ()), checked)


def _united(parts: tuple[Any, ...]) -> tuple[Array | range, list[Array | None]]:
    """All their slots, and the places of each part's own among those; None if it has them all."""
    for part in parts:
        if isinstance(part.slots, range):
            return part.slots, [None if isinstance(x.slots, range) else x.slots for x in parts]
    codes, size, (slots,) = factorize_column(np.concatenate([x.slots for x in parts]), True)
    places = np.split(codes, edges_of(tuple(len(x.slots) for x in parts))[1:-1])
    return slots, [None if len(own) == size else own for own in places]


def _merge(reduction: Reduction | None, *parts: Partial) -> Partial:
    """Without a reduction this is "set", where the last entry of a slot wins."""
    (slots, places), like = _united(parts), parts[0].rows
    if reduction is None:
        rows, latest = np.empty((len(slots), *like.shape[1:]), like.dtype), np.full(len(slots), -1)
        for part, own in zip(parts, places, strict=True):
            assert part.positions is not None
            at = np.arange(len(slots)) if own is None else own
            wins = part.positions > latest[at]
            latest[at[wins]], rows[at[wins]] = part.positions[wins], part.rows[wins]
        return Partial(slots, rows, latest)

    def attempt(reduction: Reduction, all_rows: Iterable[Array]) -> Partial:
        rows = empty_states("", (len(slots), *like.shape[1:-1]), reduction)
        for own, later in zip(places, all_rows, strict=True):
            states = rows if own is None else gather_places(rows, own)
            require_mergeable(states, later, reduction)
            CPU.merge_states(as_records(states), as_records(later), reduction)
            if own is not None:
                scatter_places(rows, own, states, 0)
        return Partial(slots, rows)

    return until_certain(attempt, reduction, *(part.rows for part in parts))


def merged(graph: Graph, reduction: Reduction | None, parts: list[object]) -> Any:
    return tree(graph, parts, _merge, reduction)


def finish(
    work: Reduce | Scatter, reduction: Reduction, out: Array, states: Array, mode: OutMode
) -> None:
    """Write the results of states that `reduction` made."""
    assert work.reduction is not None
    if not _ends_in_scatter(work):
        finish_states(out, states, work.reduction, mode)
        return
    # No one type may hold both an extreme and `initial` or `out`. A scatter compares those.
    found, initial = np.empty(out.shape, reduction.cast_to), work.reduction.initial
    alone = reduction._replace(to_states=False)
    CPU.finish_states(found, as_records(states), alone, OutMode.OVERWRITTEN)
    old = (out if initial is None else np.broadcast_to(initial.array(), out.shape)).flatten()
    present = np.flatnonzero(states[..., -1] >= 0)
    op = SET if mode is OutMode.EXCLUDED else work.op
    narrows = work.narrows if type(work) is Scatter else ""
    put(old, present, found.ravel()[present], 0, 1, op, narrows)
    CPU.copy(out, old.reshape(out.shape))

"""Reductions over axes and by group, of operands that are read from disk a slab at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _cpu
from .._inputs.disk import Box, Stored, boxes, slab_shape
from .._model.calls import Call, OutMode, Reduce, Scatter
from .._model.dtypes import INT64
from .._model.operands import Binned, Operands, SortedLabels, View, leaves_of, map_leaves
from .._model.ops import POSITIONAL, Reduction
from .._model.specs import DATA, INDEX, OUT, WEIGHTS, WHERE, Array, Shape
from .backends import CPU
from .bad_index import explain_index
from .exact import run_passes, work_in_fixed_point
from .memory import allocate, require_writable
from .narrowing import require_held
from .overflow import require_room_for_initial, require_room_for_part, unwatched
from .states import Region, as_records, empty_states, new_states, renumbered
from .unfilled import refuse

# The most bytes of one slab of all the operands, and of the states of its results. The library
# that reads a slab may hold it twice, and an arg op has two sets of states.
SLAB_BYTES, STATE_BYTES = 32 << 20, 24 << 20


def stored_arrays(operands: Operands) -> list[Stored]:
    leaves = (x for role, operand in enumerate(operands) for x in leaves_of(role, operand))
    sources = (x.values if type(x) is Binned else x for x in leaves)
    return [x for x in sources if type(x) is Stored]


def _read(operand: Any, box: Box) -> object:
    """The part of an operand that broadcasts to a box."""
    if type(operand) is Binned:
        return operand.of(_read(operand.values, box))
    own = ((slice(0, 1),) * operand.ndim + box)[len(box) :]
    parts = tuple(
        slice(0, 1) if n == 1 else part for n, part in zip(operand.shape, own, strict=True)
    )
    return operand[parts] if type(operand) is Stored else operand[(*parts, ...)]


def _along(axes: Shape, lengths: Shape) -> Shape:
    return tuple(lengths[d] for d in axes)


def _shape_of(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


class _Layout(NamedTuple):
    """The axes of a reduction, in a form that suits those over axes and those by group.

    Its table of results has the axes that are not `reduced`, with `groups` inserted at `first`.
    """

    shape: Shape
    reduced: Shape
    groups: Shape
    first: int  # the axis of the groups

    @classmethod
    def of(cls, work: Reduce | Scatter) -> "_Layout":
        if isinstance(work, Reduce):
            return cls(work.shape, tuple(sorted(work.axes)), (), 0)
        indexing = work.indexing
        return cls(indexing.shape, tuple(indexing.entry_axes), indexing.lengths, indexing.axis)

    @property
    def kept(self) -> Shape:
        return tuple(d for d in range(len(self.shape)) if d not in self.reduced)

    def table(self, kept: tuple[object, ...], groups: tuple[object, ...]) -> tuple[Any, ...]:
        return kept[: self.first] + groups + kept[self.first :]


def _take_in(
    work: Any, states: Array, slab: Operands, region: Region, shape: Shape, joint: object
) -> None:
    """Merge a slab of this shape into the states."""
    reduction: Reduction = work.reduction._replace(to_states=True)
    if isinstance(work, Reduce):
        kernel, own = CPU.reduce, work._replace(shape=shape, reduction=reduction)
    else:
        indexing = work.indexing._replace(shape=shape, table=states.shape[:-1])
        kernel = CPU.scatter
        own = work._replace(indexing=indexing, reduction=reduction, atomic=False)
    records, own = as_records(states), unwatched(own)
    require_room_for_part(kernel, own, states.shape[:-1], states, *slab[DATA:])
    if reduction.state not in POSITIONAL:
        kernel(own, records, *slab[DATA:], start=records, joint=joint)
        return
    found = new_states(states.shape[:-1], reduction)
    kernel(own, as_records(found), *slab[DATA:])
    CPU.merge_states(records, as_records(renumbered(found, reduction, region)), reduction)


def _chunks_in(layout: _Layout, stored: list[Stored]) -> Shape:
    lead = max(stored, key=lambda x: x.ndim)
    chunks = lead.chunks if lead.shape == layout.shape else (1,) * len(layout.shape)
    return tuple(max(min(pair), 1) for pair in zip(chunks, layout.shape, strict=True))


def _most_states(calls: list[Call[Any]]) -> int:
    return STATE_BYTES // sum(CPU.stored_state_size(call.work.reduction) for call in calls)


def _slab_for(calls: list[Call[Any]], layout: _Layout, stored: list[Stored]) -> Shape:
    most = SLAB_BYTES // sum(max(x.dtype.itemsize, 1) for x in stored)
    if layout.groups:  # a scatter may take 16 bytes of scratch for each entry
        most = min(most, SLAB_BYTES // 16 * math.prod(layout.shape[d] for d in layout.kept) or 1)
    most_kept = max(_most_states(calls) // max(math.prod(layout.groups), 1), 1)
    return slab_shape(layout.shape, _chunks_in(layout, stored), most, layout.kept, most_kept)


class _Sweep(NamedTuple):
    """One pass over the kept axes, for some of the groups."""

    calls: list[Call[Any]]
    op_operands: list[Operands]  # those of each call
    layout: _Layout
    groups: Box
    slab: Shape
    entries: Callable[[], Iterable[Box]]  # the boxes of the reduced axes that it reads


def _slabs_with(wanted: Array, chunk: int, longest: int) -> list[Box]:
    """Runs of the chunks of a line that have a wanted entry, in pieces of up to `longest`."""
    is_read = np.logical_or.reduceat(wanted, np.arange(0, len(wanted), chunk))
    ends = np.flatnonzero(np.diff(is_read, prepend=False, append=False)) * chunk
    runs = np.minimum(ends, len(wanted)).reshape(-1, 2).tolist()
    return [(slice(k, min(k + longest, end)),) for at, end in runs for k in range(at, end, longest)]


def _sweeps_by_group(whole: _Sweep, stored: list[Stored]) -> Iterator[_Sweep]:
    """A sweep for each few groups, if that decodes a chunk less often than `whole` would.

    That is so for large chunks with few labels each, such as daily maps by the day of the year. A
    slab with the states of all the groups would hold a small part of such a chunk.
    """
    calls, op_operands, layout, _, slab, _ = whole
    index, chunks = op_operands[0][INDEX], _chunks_in(layout, stored)
    index = index.labels if type(index) is SortedLabels else index
    repeats = math.prod(-(-chunks[d] // slab[d]) for d in layout.kept)
    is_line = len(layout.groups) == len(layout.reduced) == 1 and type(index) is np.ndarray
    if repeats <= 2 or not is_line or not 0 < layout.shape[layout.first] <= SLAB_BYTES // 32:
        yield whole
        return
    indexing, chunk = calls[0].work.indexing, chunks[layout.first]
    slots = np.empty(indexing.entries, INT64)
    try:
        CPU.resolve_index(slots, indexing, index)
    except _cpu.BadIndex:
        explain_index(calls[0].who, indexing, index)
    each = max(_most_states(calls) // math.prod(chunks[d] for d in layout.kept), 1)
    reads = np.unique(np.stack([np.arange(len(slots)) // chunk, slots // each]), axis=1).shape[1]
    if reads >= repeats * -(-len(slots) // chunk):
        yield whole
        return
    for first in range(0, layout.groups[0], each):
        count = min(each, layout.groups[0] - first)
        wanted, own = (slots >= first) & (slots < first + count), layout._replace(groups=(count,))
        slab, labels = _slab_for(calls, own, stored), np.where(wanted, slots - first, -1)
        yield _Sweep(
            [x._replace(work=x.work._replace(indexing=indexing.with_slots(count))) for x in calls],
            [(*x[:INDEX], labels, *x[INDEX + 1 :]) for x in op_operands],
            own,
            (slice(first, first + count),),
            slab,
            partial(_slabs_with, wanted, chunk, slab[layout.first]),
        )


def _read_all(op_operands: list[Operands], box: Box, entries: Box) -> list[Operands]:
    """Each op's operands, cut to one slab. An operand is read once, however many ops have it."""
    slabs: dict[tuple[int, bool], Any] = {}

    def read(role: int, operand: object) -> Any:
        key = (id(operand), role == INDEX)
        if operand is not None and key not in slabs:
            plain = operand.labels if type(operand) is SortedLabels else operand
            slabs[key] = map_leaves(
                lambda x: _read(x, entries if role == INDEX else box), role, plain
            )
        return slabs.get(key)

    return [
        (None, *(read(role, own[role]) for role in (DATA, WEIGHTS, INDEX, WHERE)))
        for own in op_operands
    ]


def _reduce_tile(sweep: _Sweep, tile: Box) -> list[Array]:
    """Read the slabs at one box of the kept axes, and return the states of each call."""
    calls, op_operands, layout = sweep[:3]
    table = layout.table(_shape_of(tile), layout.groups)
    states = [empty_states(call.who, table, call.work.reduction) for call in calls]
    whole = _along(layout.reduced, layout.shape)
    for entries in sweep.entries():
        parts = dict(zip(layout.kept + layout.reduced, tile + entries, strict=True))
        box = tuple(parts[d] for d in range(len(parts)))
        region = Region(tuple(part.start for part in entries), _shape_of(entries), whole)
        slabs = _read_all(op_operands, box, entries)
        joint = _cpu.JointPass() if len(calls) > 1 else None
        try:
            for call, own, operands in zip(calls, states, slabs, strict=True):
                _take_in(call.work, own, operands, region, _shape_of(box), joint)
            if joint is not None:
                joint.run()
        except _cpu.BadIndex:
            who, index = calls[0].who, op_operands[0][INDEX]
            if stored_arrays((None, None, None, index, None)):
                who, index = f"{who}, in the slab from {region.start}", slabs[0][INDEX]
            explain_index(who, calls[0].work.indexing, index)
        del slabs, operands, joint  # before the next slab is read
    return states


def _results(calls: list[Call[Any]], op_operands: list[Operands]) -> list[Array]:
    who, layout = calls[0].who, _Layout.of(calls[0].work)
    stored = [x for own in op_operands for x in stored_arrays(own)]
    slab, kept = _slab_for(calls, layout, stored), _along(layout.kept, layout.shape)
    entries = partial(boxes, _along(layout.reduced, layout.shape), _along(layout.reduced, slab))
    whole = _Sweep(calls, op_operands, layout, (slice(None),) * len(layout.groups), slab, entries)
    results = [allocate(who, *call.result, CPU) for call in calls]
    sweeps = _sweeps_by_group(whole, stored)
    for sweep, tile in (
        (x, box) for x in sweeps for box in boxes(kept, _along(layout.kept, x.slab))
    ):
        place, found = (*layout.table(tile, sweep.groups), ...), _reduce_tile(sweep, tile)
        for call, result, states in zip(calls, results, found, strict=True):
            table, reduction = layout.table(kept, layout.groups), call.work.reduction
            if reduction.unfilled and (states[..., -1] < 0).any():
                empty = np.zeros(table, bool)
                empty[place] = states[..., -1] < 0
                refuse(reduction.unfilled, empty.reshape(result.shape))
            require_room_for_initial(states, reduction)
            out = result.reshape(table)[place]
            CPU.finish_states(out, as_records(states), reduction, OutMode.OVERWRITTEN)
        del found, states
    return results


def reduce_stored(calls: list[Call[Any]], op_operands: list[Operands]) -> list[Any]:
    """Run calls that differ only in their ops. No `out` is written until all has been read."""
    who = calls[0].who
    for call, operands in zip(calls, op_operands, strict=True):
        if operands[OUT] is not None:
            require_writable(who, "out", operands[OUT])
        if any(type(x) is View for x in operands):
            raise TypeError(
                f"{who}: an indexed view cannot go with an array on disk; pass its .copy()"
            )
        if call.work.bounded_by is not None:
            raise TypeError(f"{who}: for an array on disk, initial must fit the array's type")
    results = run_passes(  # the slow pass of an exact sum reads the file again
        lambda: _results(calls, op_operands),
        lambda: _results(
            [x._replace(work=work_in_fixed_point(x.work)) for x in calls], op_operands
        ),
    )
    for call, operands, result in zip(calls, op_operands, results, strict=True):
        if call.narrows:
            require_held(who, operands[OUT].dtype, result)
    for operands, result in zip(op_operands, results, strict=True):
        if operands[OUT] is not None:
            CPU.copy(operands[OUT], result)
    return [
        x if own[OUT] is None else own[OUT] for own, x in zip(op_operands, results, strict=True)
    ]

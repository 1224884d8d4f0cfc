"""Indices on the device: checking them, and combining several into one."""

import math
from functools import partial
from typing import Any

import numpy as np

from ... import _cpu
from ..._model.arguments import common_shape
from ..._model.dtypes import INT64, UINT64
from ..._model.indexing import Bounds, Indexing
from ..._model.operands import SortedLabels
from ..._model.specs import Array, Shape
from .. import layout, sources, tuning
from ..bins import guess_type
from ..buffers import Bins, Buffer
from ..keys import as_numbers
from ..layout import axes_struct, broadcast_strides
from ..memory import empty
from ..operands import element_type, is_typed, spelling, type_struct
from ..schedule import Schedule, Struct, blocks_for, kernel, scheduled, spelled

_COORDINATES = sources.constant("bins.cuh", "kCoordinates")


def _binning_struct(bins: Bins | None) -> Struct:
    if bins is None:
        return (bytes(8 * (3 * _COORDINATES - 2)),)
    spare = _COORDINATES - len(bins.tables)
    others = *bins.others, *[(None, 0)] * spare
    return *bins.tables, *[None] * spare, *zip(*others, strict=True)


def index_struct(
    index: Buffer | None, bounds: Bounds, extent: int, bad: Buffer | None = None
) -> Struct:
    binning = _binning_struct(index.bins if index else None)
    return index, type_struct(index.dtype if index else INT64), bounds, extent, binning, bad


def index_type(index: Buffer, typed: bool) -> str:
    """The type I of index.cuh."""
    own = element_type(as_numbers(index), typed)
    if index.bins is None:
        return own
    types = map(spelling, (index.bins.compared_as, guess_type(index.dtype)))
    return spelled("BinOf", own, *types, len(index.bins.tables))


def _as_coordinates(terms: list[Buffer], lengths: Shape) -> list[Buffer]:
    """The bins of a few arrays that are laid out alike, as one term. Other terms stay apart."""
    first, *others = terms
    if not (first.bins and 1 < len(terms) <= _COORDINATES):
        return terms
    form = first.shape, first.strides, first.dtype, index_type(first, True)
    if any((x.shape, x.strides, x.dtype, index_type(x, True)) != form for x in others):
        return terms
    tables = tuple(x.bins.tables[0] for x in terms if x.bins)
    later = tuple(zip(others, lengths[1:], strict=True))
    return [first._replace(bins=first.bins._replace(tables=tables, others=later))]


def _read(schedule: Schedule, name: str, shape: Shape, index: Struct, *others: object) -> None:
    """Launch a kernel that reads an index, as it broadcasts to `shape`."""
    entries = layout.axes(shape, index=broadcast_strides(index[0], len(shape)))
    chosen = kernel("indices/labels.cu", name, index_type(index[0], is_typed(shape)))
    schedule.launch(chosen, blocks_for(math.prod(shape)), axes_struct(entries), index, *others)


@scheduled
def _find_bad(
    schedule: Schedule, first: Buffer, index: Buffer, extent: int, bounds: Bounds
) -> None:
    _read(schedule, "find_bad", index.shape, index_struct(index, bounds, extent), first)


def find_bad_index(index: Array, extent: int, bounds: Bounds) -> int:
    first: Any = empty((), UINT64)
    first.data.memset_async(0xFF, first.nbytes)
    _find_bad(first, index, extent, bounds)
    position = int(first)
    return position if position < index.size else -1


def _require_in_range(bounds: Bounds, extent: int, index: Array) -> None:
    if _cpu.find_bad_index(index, extent, bounds) >= 0:
        raise _cpu.BadIndex


class Labels:
    """An index, or a plan's labels, as one array of flat slots.

    Nothing may be written before `verify`, which waits for the device at most once.
    """

    def __init__(
        self, schedule: Schedule, indexing: Indexing, index: object, into: Buffer | None = None
    ) -> None:
        """With `into`, the slots are written there, -1 where dropped."""
        index = index.labels if type(index) is SortedLabels else index
        terms = [term.unbroadcast() for term in (index if type(index) is tuple else (index,))]
        terms = _as_coordinates(terms, indexing.lengths)
        self.schedule, self.index, self.bounds = schedule, terms[0], indexing.bounds
        self.extent = math.prod(indexing.lengths)
        extents = indexing.lengths if len(terms) > 1 else (self.extent,)
        pairs = list(zip(terms, extents, strict=True))
        self._unread = [self._struct(*pair) for pair in pairs if self._needs_check(*pair)]
        self._bad = schedule.flag() if self._unread else None
        if len(terms) > 1 or into:
            shape = common_shape("", "", *(term.shape for term in terms))
            self.index = into or schedule.empty(shape, INT64)
            for k, pair in enumerate(pairs):
                term = (*self._struct(*pair), self._bad)
                _read(schedule, "resolve", self.index.shape, term, self.index, k > 0)
            self.bounds, self._unread = Bounds.DROP, [] if self.index.size else self._unread
        end = None if indexing.along else indexing.axis + indexing.entry_dims
        self.strides = broadcast_strides(self.index, len(indexing.shape), end)

    def _struct(self, term: Buffer, extent: int) -> Struct:
        """The struct Index for this term, without its last field, the flag `bad`."""
        return index_struct(term, self.bounds, extent)[:-1]

    def _needs_check(self, term: Buffer, extent: int) -> bool:
        """Whether a kernel must check this term. One from the host is checked there instead."""
        if not term.size or self.bounds is Bounds.DROP:
            return False
        if self.bounds in (Bounds.WRAP, Bounds.CLIP):
            if not extent:
                raise _cpu.BadIndex
            return False
        if term.from_host:
            self.schedule.check_on_host(partial(_require_in_range, self.bounds), extent, term)
        return not term.from_host

    def type(self, typed: bool) -> str:
        return index_type(self.index, typed)

    def struct(self, checks: bool = False) -> Struct:
        """The struct Index, for a kernel.

        With `checks` that kernel must read every entry. It then flags a bad one itself, so that
        `verify` needs no launch of its own.
        """
        if checks:
            self._unread = []
        return index_struct(self.index, self.bounds, self.extent, self._bad if checks else None)

    def verify(self) -> None:
        """Check the terms that no kernel has read, and raise BadIndex if any entry was bad."""
        for term in self._unread:
            _read(self.schedule, "find_bad", term[0].shape, (*term, self._bad), None)
        if self._bad:
            self.schedule.raise_if_set(self._bad)


@scheduled
def resolve_index(schedule: Schedule, out: Buffer, indexing: Indexing, index: object) -> None:
    Labels(schedule, indexing, index, out).verify()


def label_type(count: int) -> np.dtype[Any]:
    """A type that holds -1 and the numbers below `count`."""
    return np.dtype(np.int32) if count < tuning.narrow_below else INT64

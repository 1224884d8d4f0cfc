"""Quantiles of slices. By its length, a slice gets a thread, a warp, a block or many blocks."""

import numpy as np

from ..._model.dtypes import INT64, UINT64
from ..._model.specs import Shape
from .. import layout, sources, tuning
from ..schedule import Struct, blocks_for, divide_up, kernel
from ..sources import BLOCK, WARP
from .spec import NO_RANGES, Ranked, Slices

_SHORT, _SELECT = "order/short.cu", "order/select.cu"
_SHORT_BLOCK = sources.constant(_SHORT, "kShortBlock")
_BINS, _HELD = (sources.constant(_SELECT, name) for name in ("kBinsPerThread", "kHeldKeys"))
_DIGIT_BITS = (_BINS * BLOCK).bit_length() - 1
_ALL = None, None  # the struct List of every range
_LONGEST_PIECE = 1 << 30  # so that a block counts in 32 bits


def _search_bytes(q: int) -> int:
    """The size of the struct Search, for q quantiles."""
    return 24 * q + 16


def _selection_bytes(q: int, threads: int) -> int:
    """The size of the struct Selection."""
    return 4 * q * _BINS * threads + divide_up(_search_bytes(q), 16) * 16 + 8 * BLOCK // WARP


def _by_threads(ranked: Ranked, slices: Slices, length: int) -> None:
    """A thread takes each slice that has up to this length."""
    source, lines, key = ranked.source, layout.size(slices.lines), ranked.keys.dtype.itemsize
    flags: list[str | bool] = [slices.is_ranged]
    name, shared = "rank_up_to", 0
    if not (slices.is_ranged or source.sparse):
        staged = source.distance(slices.entries[-1]) < source.distance(slices.lines[-1])
        both = layout.merged(x.with_strides(out=0) for x in (*slices.lines, *slices.entries))
        is_dense = both == [layout.axis(lines * length, values=source.itemsize)]
        is_dense = is_dense and "Dynamic" not in source.traits
        way = "directly" if not staged else "densely" if is_dense else "staged"
        name, flags = "rank_short", [f"Read::{way}", ranked.is_median_of(length)]
        shared = 8 * (_SHORT_BLOCK + length) + staged * _SHORT_BLOCK * (length | 1) * key
    ranked.schedule.launch(
        kernel(_SHORT, name, *ranked.types, length, *flags, threads=_SHORT_BLOCK),
        divide_up(lines * slices.per_line, _SHORT_BLOCK),
        *(slices.struct, source.struct, ranked.struct),
        shared=shared,
    )


def _by_blocks(
    ranked: Ranked, slices: Slices, threads: int, held: bool, count: int, listed: Struct = _ALL
) -> None:
    """A block takes each of up to `count` slices. If `held`, one fits in its registers."""
    q = 1 if held else min(len(ranked.how.q), tuning.shared_quantiles)
    types = *ranked.types, threads, q, held, slices.is_ranged
    ranked.schedule.launch(
        kernel(_SELECT, "select", *types, threads=threads),
        min(count, tuning.grid if listed is _ALL else divide_up(tuning.threads, threads)),
        *(slices.struct, listed, ranked.source.struct, ranked.struct),
        shared=_selection_bytes(q, threads),
    )


def _in_pieces(ranked: Ranked, slices: Slices, huge: int, count: int, pieces: Struct) -> None:
    """Many blocks share each of up to `huge` ranges, which have up to `count` pieces in all."""
    q, lines = min(len(ranked.how.q), tuning.shared_quantiles), layout.size(slices.lines)
    size = 8 * q * _BINS * BLOCK + divide_up(_search_bytes(q) + 4, 16) * 16  # of the struct Shared
    of_slices = ranked.schedule.filled((huge * lines,), np.dtype(f"V{size}"), 0)
    for first in range(0, len(ranked.how.q), q):
        for digit in range(divide_up(ranked.keys.keying.bits, _DIGIT_BITS)):
            ranked.schedule.launch(
                kernel(_SELECT, "select_pass", *ranked.types, q, slices.is_ranged),
                count * lines,
                *(slices.struct, pieces, of_slices, first, digit),
                *(ranked.source.struct, ranked.struct),
                shared=_selection_bytes(q, BLOCK),
            )


def _by_length(ranked: Ranked, slices: Slices, longest: int, total: int, limits: Struct) -> None:
    """List the ranges by their length, on the device, and give each list to its kernel."""
    schedule, lines, (*limits_below, piece) = ranked.schedule, layout.size(slices.lines), limits
    # How many ranges can be longer than each limit.
    warps, blocks, huge = (
        min(slices.per_line, total // (limit + 1)) if longest > limit else 0
        for limit in limits_below
    )
    count = total // piece + huge if huge else 0
    of_warps, of_blocks, of_pieces = (
        (schedule.filled((), UINT64, 0), schedule.empty((n,), INT64)) if n else _ALL
        for n in (warps, blocks, 3 * count)
    )
    pieces = of_pieces, schedule.filled((), UINT64, 0) if huge else None, piece
    schedule.launch(
        kernel(_SELECT, "list_ranges", "i64"),
        blocks_for(slices.per_line, 1),
        *(slices.ranges, slices.per_line, tuple(limits_below), of_warps, of_blocks, pieces),
    )
    _by_blocks(ranked, slices, WARP, True, warps * lines, of_warps)
    _by_blocks(ranked, slices, BLOCK, False, blocks * lines, of_blocks)
    if huge:
        _in_pieces(ranked, slices, huge, count, pieces)


def rank_own(ranked: Ranked, axes: Shape, own: Shape) -> None:
    """In each slice over these axes, the rank of the entry at the place `own`."""
    slices = Slices.of(ranked, axes, (), NO_RANGES)
    steps = (
        [n * stride for stride in ranked.axes[d].strides] for d, n in zip(axes, own, strict=True)
    )
    offsets = tuple(map(sum, zip(*steps, strict=True)))
    ranked.schedule.launch(
        kernel(_SHORT, "rank_own", *ranked.types),
        divide_up(layout.size(slices.lines), BLOCK),
        *(slices.struct, offsets, ranked.source.struct, ranked.struct),
    )


def rank_slices(ranked: Ranked, slices: Slices, longest: int, total: int) -> None:
    """No range has more than `longest` entries, and together they have at most `total`."""
    lines, is_plain = layout.size(slices.lines), not (slices.is_ranged or ranked.source.sparse)
    # The longest slices that one thread, one warp and one block take.
    of_thread = tuning.network_bytes // (ranked.keys.dtype.itemsize if is_plain else 8)
    of_warp = max(min(tuning.warp_slice, WARP * _HELD), of_thread)
    piece = min(max(divide_up(total * lines, tuning.blocks), tuning.shortest_piece), _LONGEST_PIECE)
    piece = divide_up(piece, tuning.shortest_piece) * tuning.shortest_piece
    of_block = max(min(tuning.pieces_from * piece, _LONGEST_PIECE), of_warp)
    if not ranked.source.typed:
        is_short = total <= of_warp * slices.per_line
        _by_blocks(ranked, slices, WARP if is_short else BLOCK, False, lines * slices.per_line)
    elif slices.is_ranged:
        length = min(1 << max(longest - 1, 1).bit_length(), of_thread)
        _by_threads(ranked, slices, length)
        if longest > length:
            _by_length(ranked, slices, longest, total, (length, of_warp, of_block, piece))
    elif 0 < longest <= of_thread:
        _by_threads(ranked, slices, longest)
    elif longest <= of_block:
        threads = WARP if longest <= of_warp else BLOCK
        _by_blocks(ranked, slices, threads, longest <= threads * _HELD, lines)
    else:
        _in_pieces(ranked, slices, 1, divide_up(longest, piece), (_ALL, None, piece))

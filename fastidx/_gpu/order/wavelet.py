"""Quantiles of long windows, and of other ranges that overlap, by a wavelet matrix."""

from typing import NamedTuple

from ..._model.dtypes import UINT64
from ..._model.windows import Border, WindowSpec
from .. import layout, sources, tuning
from ..buffers import dense_strides
from ..layout import axes_struct
from ..operands import spelling
from ..schedule import Struct, blocks_for, divide_up, kernel
from ..sources import WARP
from .spec import NO_RANGES, Ranked

_FILE = "order/wavelet.cu"
_THREADS, _TILE_BYTES, _WORD = (
    sources.constant(_FILE, name) for name in ("kWaveletBlock", "kTileBytes", "kWordPlaces")
)


class Listing(NamedTuple):
    places: int  # of all the lines
    results: int
    struct: Struct

    @classmethod
    def of(
        cls, ranked: Ranked, axis: int, line: int, count: int, ranges: Struct, windows: Struct
    ) -> "Listing":
        lines = ranked.lines((axis,), (axis,))
        firsts = dense_strides([each.length for each in lines], line)
        lines = [each.with_strides(position=n) for each, n in zip(lines, firsts, strict=True)]
        places, results = ([*lines, layout.axis(n, cell=1)] for n in (line, count))
        along = ranked.axes[axis].with_strides(out=ranked.out_axes[axis].stride("out"))
        geometry = along.strides, line, count, ranges, along.length, *windows
        struct = axes_struct(places), axes_struct(results), *geometry
        return cls(layout.size(places), layout.size(results), struct)


def _in_tiles(ranked: Ranked, listing: Listing, longest: int, tile: int) -> None:
    levels = 2 + ranked.keys.keying.bits
    ranked.schedule.launch(
        kernel(_FILE, "rank_in_tiles", *ranked.types, threads=_THREADS),
        divide_up(listing.places, tile + 1 - longest),
        *(listing.struct, longest, ranked.source.struct, ranked.struct),
        shared=_TILE_BYTES + 4 * (WARP + levels * (tile // _WORD + 1)),
    )


def _in_one_matrix(ranked: Ranked, listing: Listing, tile: int) -> None:
    schedule, (read_as, dtype, keying) = ranked.schedule, ranked.keys
    n = divide_up(listing.places, tile) * tile
    keys, others = (schedule.empty((n,), dtype) for _ in range(2))
    matrix = schedule.empty((2 + keying.bits, n // _WORD + 1), UINT64), n // _WORD + 1
    span = divide_up(n, tuning.blocks * tile) * tile
    counts = schedule.empty((divide_up(n, span),), UINT64)
    schedule.launch(
        kernel(_FILE, "list_keys", *ranked.types[:2]),
        blocks_for(n, 1),
        *(keys, others, n, listing.struct, ranked.source.struct, keying),
    )
    # The first two levels flag the places that are present and inside, and move no keys.
    masks = -1, -1, *(1 << bit for bit in reversed(range(keying.bits)))
    for number, mask in enumerate(masks):
        level, moves = ((n, span, mask), others if number == 1 else keys, counts), number > 1
        for name, rest in (
            ("count_level", ()),
            ("split_level", (others if moves else None, matrix, number)),
        ):
            chosen = kernel(_FILE, name, spelling(dtype), threads=_THREADS)
            schedule.launch(chosen, counts.size, *level, *rest, shared=8 * WARP)
        if moves:
            keys, others = others, keys
    schedule.launch(
        kernel(_FILE, "rank_in_matrix", read_as, ranked.types[2]),
        blocks_for(listing.results, 1),
        *(listing.struct, matrix, ranked.struct),
    )


def _by_wavelets(ranked: Ranked, listing: Listing, longest: int | None) -> None:
    tile = _TILE_BYTES // ranked.keys.dtype.itemsize
    if longest is not None and longest <= min(tile * 3 // 4, tuning.tiled_window):
        _in_tiles(ranked, listing, max(longest, 1), tile)
    else:
        _in_one_matrix(ranked, listing, tile)


def rank_long_windows(ranked: Ranked, spec: WindowSpec, border: Border, own: int) -> None:
    windows = spec.size, spec.step, spec.before, border, own
    listing = Listing.of(ranked, spec.axis, spec.places, spec.windows, NO_RANGES, windows)
    _by_wavelets(ranked, listing, spec.size)


def rank_overlapping(
    ranked: Ranked, axis: int, ranges: Struct, longest: int | None, own: int
) -> None:
    """`longest` is None unless the starts ascend, and each is before the end of the listing."""
    starts, _, order, _ = ranges
    line = ranked.axes[axis].length if order is None else order.size
    no_windows = 0, 1, 0, 0, own  # the last fields of the struct Listing
    _by_wavelets(ranked, Listing.of(ranked, axis, line, starts.size, ranges, no_windows), longest)

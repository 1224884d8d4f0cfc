"""Quantiles of small windows, in one launch."""

import math

from ..._model.calls import OrderWindows
from ..._model.windows import WindowSpec
from .. import layout, tuning
from ..layout import axes_struct
from ..schedule import divide_up, kernel, spelled
from ..sources import BLOCK
from ..windows.slide import has_pads, slide_struct
from .spec import Ranked

_ROW = 64  # threads along x, if the windows also reach along another axis
_CHANNELS = 8  # up to so many lanes have exactly a thread each
_SHARING = 25  # places of the largest window for which a thread takes a run


def by_tiles(ranked: Ranked, work: OrderWindows) -> bool:
    """Returns False, having done nothing, unless the windows are small."""
    specs, key = work.windows, ranked.keys.dtype.itemsize
    size, source = math.prod(s.size for s in specs), ranked.source
    if not (source.typed and len(specs) <= 3 and size * key <= tuning.network_bytes):
        return False
    # The three axes of a tile are those of the windows, and the nearest lanes.
    axes, count = tuple(s.axis for s in specs), 3 - len(specs)
    lanes = [layout.axis(1)] * count + ranked.lines(axes, axes)
    lanes, near = lanes[: len(lanes) - count], lanes[len(lanes) - count :]
    sides = [(each, each.length, WindowSpec(0, 1, 1, 1, 0, each.length)) for each in near]
    for s in specs:
        both = ranked.axes[s.axis].with_strides(out=ranked.out_axes[s.axis].stride("out"))
        sides.append((both._replace(length=s.windows), both.length, s))
    sides.sort(key=lambda side: source.distance(side[0]))

    sliding = [k for k, (_, _, s) in enumerate(sides) if s.size > 1 and s.step == 1]
    shares = sliding and size * key <= 4 * _SHARING
    tiles, names, places, left = [], [], [], BLOCK
    for k, ((axis, _, s), first) in enumerate(
        zip(sides, ("cell", "position", "index"), strict=True)
    ):
        # Along x, an odd run keeps neighbouring threads on different banks.
        run = (4 if k else 3) if shares and k == sliding[-1] else 1
        threads = 1 << (divide_up(s.windows, run) - 1).bit_length()
        if s.size == 1 and s.windows <= _CHANNELS:
            threads = s.windows
        if any(later.size > 1 for _, _, later in sides[k + 1 :]):
            threads = min(threads, max(_ROW * left // BLOCK, 2))
        threads = int(min(threads, left))
        left //= threads
        tiles.append(axis.with_strides(values=0, **{first: 1}).in_tiles_of(threads * run))
        names.append(spelled("Side", s.size, s.step, threads, run))
        places.append((threads * run - 1) * s.step + s.size)
    shared = 8 * (sum(places) + 1) + math.prod(places) * key
    if shared > tuning.least_shared_bytes:
        return False
    tiles = [*lanes, *reversed(tiles)]
    slides = [slide_struct(s, length, axis) for axis, length, s in sides]
    pads = any(has_pads(s, length, work.border) for _, length, s in sides)
    span = sum(n * abs(side[0].stride("values")) for n, side in zip(places, sides, strict=True))
    is_near = span < tuning.narrow_below
    ranked.schedule.launch(
        kernel(
            "order/tiles.cu", "rank_tiles", *ranked.types, *names[::-1], ranked.is_median_of(size)
        ),
        layout.size(tiles),
        *((axes_struct(tiles), *slides, work.border, pads, is_near), source.struct, ranked.struct),
        shared=shared,
    )
    return True

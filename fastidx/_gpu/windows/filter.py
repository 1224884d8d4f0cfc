"""Small windows over two or three axes, in one launch."""

from ..._model.calls import Rolling
from ..._model.windows import WindowSpec
from .. import layout, sources, tuning
from ..buffers import Buffer
from ..layout import axes_struct
from ..operands import Sink, Source
from ..schedule import Schedule, kernel, spelled
from ..sources import BLOCK
from .along import sliding_state
from .slide import NO_SLIDE, has_pads, slide_struct

_FILE = "windows/filter.cu"
_PLACES, _PITCH = (sources.constant(_FILE, name) for name in ("kFilterPlaces", "kFilterPitch"))
_MOST_CHANNELS, _MOST_STEP = 8, 4


def by_filter(
    schedule: Schedule,
    work: Rolling,
    specs: list[tuple[WindowSpec, int]],
    out: Buffer,
    source: Source,
) -> bool:
    """Returns False, having done nothing, unless the windows are small. Each has its unit."""
    if not (source.typed and work.is_plain and len(specs) in (2, 3)):
        return False
    axes = layout.axes(out.shape, out=out.strides, **source.strides)
    *deep, (y, _), (x, _) = specs = sorted(
        specs, key=lambda pair: -source.distance(axes[pair[0].axis])
    )
    sink = Sink(schedule, out, work.reduction, True)
    if sink.op.is_wide:
        return False
    state = sliding_state(sink.op, work.reduction)
    item = max(state, out.dtype.itemsize)
    rows = min(16 if max(x.step, y.step) == 1 else 8, 1 << (128 // item).bit_length() - 1)
    lanes = source.outer_first(
        each for d, each in enumerate(axes) if all(d != s.axis for s, _ in specs)
    )
    if source.distance(lanes[-1]) > source.distance(axes[x.axis]):
        lanes.append(layout.axis(1))
    channels = int(min(lanes[-1].length, _MOST_CHANNELS))
    across = min((BLOCK // channels - x.size) // x.step + 1, BLOCK // (rows * channels) * rows)
    largest = tuning.filter_size if state <= 8 else tuning.filter_size // 2
    depth = deep[0][0].size if deep else 0
    if (
        max(x.size, y.size, 2 * depth) > largest
        or max(x.step, y.step) > _MOST_STEP
        or 2 * x.size * channels > BLOCK
    ):
        return False
    if (rows - 1) * y.step + y.size + depth > _PLACES:
        return False
    across = int(across // 8 * 8 if channels == 1 else across)  # whole sectors of memory

    tiles = [
        *lanes[:-1],
        *(axes[s.axis].with_strides(values=0, index=1) for s, _ in deep),
        axes[y.axis].with_strides(values=0, position=1).in_tiles_of(rows),
        axes[x.axis].with_strides(values=0, cell=1).in_tiles_of(across),
        lanes[-1].with_strides(mask=1).in_tiles_of(channels),
    ]
    slides = [slide_struct(s, source.shape[s.axis], axes[s.axis], unit) for s, unit in specs[::-1]]
    slides += [NO_SLIDE] * (3 - len(specs))
    rest = lanes[-1].strides, lanes[-1].length, work.border, float(work.min_count)
    shape = spelled("Shape", y.size, x.size, y.step, x.step, rows, across, channels, bool(deep))
    pads = any(has_pads(s, source.shape[s.axis], work.border) for s, _ in specs)
    schedule.launch(
        kernel(_FILE, "filter", sink.op.name, source.traits, sink.type, shape, pads),
        layout.size(tiles),
        *((axes_struct(tiles), *slides, *rest), source.struct, sink.struct),
        shared=8 * _PLACES + (rows + 1) * _PITCH * item,
    )
    return True

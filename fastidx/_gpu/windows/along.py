"""Windows at a step of 1 along one axis, or along each group of it, in one launch."""

from ..._model.calls import RangeReduce
from ..._model.ops import Reduction, State
from ..._model.windows import Border, WindowSpec
from .. import tuning
from ..buffers import Buffer
from ..lines import Groups, Lines, Tiling
from ..operands import Sink, Source, TypedOp
from ..schedule import Schedule, divide_up, kernel
from .slide import has_pads


def sliding_state(op: TypedOp, reduction: Reduction) -> int:
    """The bytes of the State of sliding.cuh, for a source of values."""
    is_mean = reduction.state is State.MEAN
    is_single = is_mean or reduction.state in (State.MIN, State.MAX)
    return op.accumulator.itemsize if is_single and not reduction.skips_nan else op.state


def _tiling(lines: Lines, size: int, longest: int, item: int, room: int) -> Tiling | None:
    """The widest bundles for which a block's results outnumber the places of a window.

    A thread has a run of at most `longest`, and `room` more bytes of shared memory.
    """
    longest = min(longest, tuning.longest_run)
    for times in (4, 2):
        width = lines.widest
        while width >= min(lines.widest, 4):
            tiling = Tiling.of(width, item, min(longest, 8) if lines.groups else longest)
            fits = tiling.shared_bytes + tiling.threads * room <= tuning.least_shared_bytes
            if fits and times * size <= tiling.runs * tiling.length:
                return tiling
            width //= 2
    return None


def along_lines(
    schedule: Schedule,
    spec: WindowSpec,
    border: Border,
    reduction: Reduction,
    min_count: int,
    source: Source,
    sink: Sink,
    groups: Groups | None = None,
) -> bool:
    """Returns False, having done nothing, unless the windows fit in a block."""
    if not source.typed or spec.step != 1 or source.mask or not source.data.size:
        return False
    lines = Lines(source, sink.out, spec.axis, groups)
    state = sink.op.state if source.of_states else sliding_state(sink.op, reduction)
    item = max(source.itemsize, sink.out.dtype.itemsize)
    longest = 16 if state <= 8 else 8 if state <= 32 else 2 if sink.op.is_wide else 4
    tiling = _tiling(lines, spec.size, longest, item, state)
    if tiling is None:
        return False
    name, runs, struct = lines.cut(tiling, spec.size - 1, spec.before, border)
    is_long, pads = spec.size >= 2 * tiling.length, has_pads(spec, lines.length, border)
    rest = int(spec.size % tiling.length if is_long else spec.size)
    each = tiling.runs - divide_up(spec.size - 1, tiling.length)
    types = sink.op.name, source.traits, sink.type, name, rest, is_long, pads
    schedule.launch(
        kernel("windows/along.cu", "roll_lines", *types, threads=tiling.threads),
        divide_up(runs, each),
        *(struct, (spec.size, each, float(min_count)), source.struct, sink.struct),
        shared=tiling.shared_bytes + tiling.threads * state * is_long,
    )
    return True


def along_times(
    schedule: Schedule,
    work: RangeReduce,
    starts: Buffer,
    size: int,
    source: Source,
    sink: Sink,
    groups: Groups | None,
) -> bool:
    """As `along_lines`, for windows by time, none of which has more than `size` places."""
    lines, state = Lines(source, sink.out, work.axis, groups), sink.op.state
    longest = 8 if state <= 8 else 4 if state <= 24 else 2
    item = max(source.itemsize, sink.out.dtype.itemsize)
    tiling = _tiling(lines, size, longest, item, (longest + 1) * state)
    if tiling is None:
        return False
    name, runs, struct = lines.cut(tiling, size - 1, size - 1)
    each = tiling.runs - divide_up(size - 1, tiling.length)
    types = sink.op.name, source.traits, sink.type, name
    schedule.launch(
        kernel("windows/along.cu", "roll_by_time", *types, threads=tiling.threads),
        divide_up(runs, each),
        *(struct, (size, each, float(work.min_count)), starts, source.struct, sink.struct),
        shared=tiling.shared_bytes + tiling.threads * (tiling.length + 1) * state,
    )
    return True

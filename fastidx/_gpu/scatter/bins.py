"""A scatter into a few cells, by way of bins in shared memory for each warp."""

from .. import tuning
from ..operands import Sink
from ..reduce.tree import BYTE, ReductionTree
from ..schedule import divide_up, kernel
from ..sources import BATCH, BLOCK, WARP
from .elements import Elements


def by_bins(elements: Elements, sink: Sink) -> bool:
    """Returns False, having done nothing, if there are too many cells."""
    schedule, cells, partial_size = elements.labels.schedule, sink.out.size, sink.op.partial_size
    warps = min(tuning.bin_bytes // (cells * partial_size), BLOCK // WARP)
    if (
        warps < tuning.fewest_warps
        or sink.op.is_large
        or elements.size < tuning.entries_per_bin * cells
    ):
        return False
    each = warps * max(tuning.entries_per_bin * cells // 2, WARP * BATCH)
    blocks = min(divide_up(elements.size, each), tuning.blocks)
    partials = schedule.empty((blocks * cells * partial_size,), BYTE)
    types = sink.op.name, elements.source.traits, elements.index_type
    schedule.launch(
        kernel("scatter/bins.cu", "fill_bins", *types),
        blocks,
        *(elements.struct(True, elements.cells.elements), cells, partials),
        shared=warps * cells * partial_size,
        block=warps * WARP,
    )
    elements.labels.verify()
    ReductionTree(schedule, elements.cells.axes, [], elements.source, sink).merge(partials, blocks)
    return True

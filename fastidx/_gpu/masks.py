"""Listing the true entries of a mask, by running sums that the sort uses too."""

from functools import partial

from .._model.dtypes import INT64
from . import layout, tuning
from .buffers import Buffer
from .layout import axes_struct
from .operands import element_type
from .schedule import Schedule, divide_up, kernel, scheduled
from .sources import BLOCK, WARP


def accumulate(schedule: Schedule, counts: Buffer, totals: Buffer | None) -> None:
    """Replace each count by the sum of those before it in its row."""
    rows, width = counts.shape
    chosen = kernel("masks.cu", "accumulate", element_type(counts, True))
    schedule.launch(chosen, rows, counts, width, totals, shared=WARP * 8)


def scan_mask(
    schedule: Schedule, mask: Buffer, out: Buffer | None = None, total: Buffer | None = None
) -> None:
    """List the flat positions of the true entries in `out`, and count them in `total`."""
    span = divide_up(mask.size, tuning.blocks * BLOCK) * BLOCK
    counts = schedule.empty((1, divide_up(mask.size, span)), INT64)
    entries = axes_struct(layout.axes(mask.shape, mask=mask.strides))
    launch = partial(schedule.launch, kernel("masks.cu", "nonzero", "i64"), counts.size, entries)
    launch(mask, span, counts, None, 0, shared=WARP * 8)
    accumulate(schedule, counts, total)
    if out:
        launch(mask, span, counts, out, out.size, shared=WARP * 8)


@scheduled
def list_nonzero(schedule: Schedule, out: Buffer, mask: Buffer) -> None:
    if out.size:
        scan_mask(schedule, mask, out)

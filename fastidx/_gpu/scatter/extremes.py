"""Extremes and their positions by index: integer atomics on a table with a place for each cell."""

from collections.abc import Callable

import numpy as np

from ..._model.ops import EXTREMES, Reduction, State
from ..indices.cells import cell_table
from ..layout import axes_struct
from ..operands import Sink
from ..schedule import blocks_for, kernel
from .elements import Elements

_CELL = np.dtype("V16")  # the struct Extremes
_PASSES = dict.fromkeys((*EXTREMES, State.ANY, State.ALL), 1) | {State.ARGMIN: 2, State.ARGMAX: 2}


def has_extremes(reduction: Reduction) -> bool:
    """Whether `by_extremes` takes the op. It has no count for the stored state of a nan form."""
    return reduction.state in _PASSES and not (reduction.skips_nan and reduction.to_states)


def by_extremes(
    elements: Elements, reduction: Reduction, sink: Sink, blank: Callable[[], None]
) -> None:
    """A hash table writes only the cells that occur, so `blank` is called first to fill `out`."""
    schedule, n, file = elements.labels.schedule, elements.size, "scatter/extremes.cu"
    table = cell_table(schedule, sink.out.size, n, _CELL, 0)
    chosen = kernel(file, "fill_table", sink.op.name, elements.source.traits, elements.index_type)
    for number in range(_PASSES[reduction.state]):
        schedule.launch(chosen, blocks_for(n), elements.struct(True), table, number)
    elements.labels.verify()
    if table.named:
        blank()
    schedule.launch(
        kernel(file, "finish_table", sink.op.name, sink.type, _CELL.itemsize),
        blocks_for(table.places.size, 1),
        *(axes_struct(elements.cells.axes), table, sink.struct),
    )

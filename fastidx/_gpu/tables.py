"""Deterministic scatter without a sort: integer atomics on a table with a place for each cell."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._model.dtypes import COMPLEX128, INT64
from .._model.ops import EXTREMES, Reduction, State
from . import layout
from .cells import Cells, cell_table
from .indices import Labels
from .layout import axes_struct, nearest_last
from .operands import Sink, Source, element_type
from .schedule import blocks_for, kernel


class CellKind(NamedTuple):
    """A struct of tables.cu."""

    name: str
    size: int
    passes: int


def cell_kind(reduction: Reduction) -> CellKind | None:
    """None for an op whose state integer atomics cannot make."""
    state = reduction.state
    if reduction.exact:
        return None
    if state in (*EXTREMES, State.ANY, State.ALL):
        return CellKind("Extremes", 16, 1)
    if state in (State.ARGMIN, State.ARGMAX):
        return CellKind("Extremes", 16, 2)
    if state is State.COUNT or (state is State.SUM and reduction.domain == INT64):
        return CellKind("IntegerSums", 16, 1)
    if state in (State.SUM, State.MEAN, State.WEIGHTEDMEAN):
        return CellKind("FloatSums", 48 if reduction.domain == COMPLEX128 else 24, 2)
    return None


def by_table(
    kind: CellKind,
    cells: Cells,
    labels: Labels,
    source: Source,
    sink: Sink,
    blank: Callable[[], None],
) -> None:
    """Scatter by way of a table of this kind of cell.

    A hash table writes only the cells that occur, so `blank` is called first to fill `out`.
    """
    schedule, n = labels.schedule, layout.size(cells.elements)
    table = cell_table(schedule, sink.out.size, n, np.dtype(f"V{kind.size}"), 0)
    index_type = element_type(labels.index, source.typed)
    elements = axes_struct(nearest_last(cells.elements, "values", "index"))
    for number in range(kind.passes):
        schedule.launch(
            kernel("tables.cu", "fill_table", kind.name, sink.op.name, source.traits, index_type),
            blocks_for(n),
            *(elements, labels.struct(checks=True), source.struct, cells.unit, table, number),
        )
    labels.verify()
    if table.named:
        blank()
    schedule.launch(
        kernel("tables.cu", "finish_table", kind.name, sink.op.name, sink.type, kind.size),
        blocks_for(table.places.size, 1),
        *(axes_struct(cells.axes), table, sink.struct),
    )

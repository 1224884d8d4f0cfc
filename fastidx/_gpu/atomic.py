"""Scatter by atomics on `out` itself."""

import numpy as np

from .._core.dtypes import BOOL, INT64, UINT64
from .._core.work import Array, DType, Indexing, Reduction, Values
from . import layout, sources, tuning
from .indices import Labels, Table
from .launch import blocks_for, kernel, launch
from .layout import axes_struct, nearest_last
from .operands import Source, element_type, spelling, target_struct

_ON_BOOLEANS = {"all": "min", "any": "max", "sum": "max"}


def _stored_type(op: str, dtype: DType) -> DType:
    """Only an extreme cares about the sign of an integer."""
    return (
        np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" and op not in ("min", "max") else dtype
    )


def update_atomically(
    out: Array, indexing: Indexing, labels: Labels, values: Values, reduction: Reduction
) -> None:
    """For work that is not empty, and labels that have been verified."""
    shape, op = indexing.shape, reduction.kernel
    op = _ON_BOOLEANS.get(op, op) if out.dtype == BOOL else op
    source = Source(values, shape, out.dtype if reduction.via is None else reduction.via)
    table = Table(out.shape, out.strides, indexing)
    stored = _stored_type(op, out.dtype)
    domain = UINT64 if reduction.domain == INT64 else reduction.domain
    bins, steps, unit = table.cells(range(len(shape)))
    work = layout.axes(shape, out=table.strides, index=labels.strides, cell=steps, **source.strides)

    # Bins must leave room for several blocks at once, and have enough blocks to fill the device.
    room, plain = out.size * max(out.itemsize, 4), blocks_for(layout.size(work))
    blocks = min(layout.size(work) // (tuning.entries_per_bin * out.size), tuning.blocks, plain)
    binned = room <= tuning.bin_bytes // 2 and 8 * blocks >= min(plain, tuning.blocks)
    types = spelling(stored), spelling(domain)
    launch(
        kernel(
            "atomic.cu",
            "scatter_atomic",
            *(sources.OPS[op], *types, source.form),
            *(element_type(labels.index, source.typed), binned),
        ),
        blocks if binned else plain,
        *(axes_struct(nearest_last(work, "values", "index", "out")), labels.struct()),
        *(axes_struct(table.slots("out")), source.struct, axes_struct(bins), unit),
        target_struct(out),
        shared=room if binned else 0,
    )


def scatter_atomic(out: Array, indexing: Indexing, values: Values, reduction: Reduction) -> None:
    labels = Labels(out.shape, indexing)
    labels.verify()
    if out.size and 0 not in indexing.shape:
        update_atomically(out, indexing, labels, values, reduction)

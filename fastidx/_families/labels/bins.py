"""Bins: their range, their edges, and the code of each value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine import streaming
from ..._engine.backends import backend_of, device_of
from ..._engine.dispatch import invoke
from ..._engine.memory import to_host
from ..._engine.primitive import Primitive
from ..._inputs.disk import Stored, TypeChanged, boxes, slab_shape
from ..._inputs.kinds import is_cupy
from ..._model.bins import edges_of, require_binnable, thresholds_of
from ..._model.calls import Bin, Call, Edges
from ..._model.dtypes import FLOAT32, INT64, is_time, native
from ..._model.indexing import Bounds, IndexKind, indexing_of
from ..._model.operands import Binned
from ..._model.reduce_options import AxesOptions, GroupOptions
from ..._model.specs import Array, ArraySpec, ShapeDtype, Specs
from ..indexing.gather import gather_places
from ..reduce.axes import REDUCE
from ..reduce.groups import GROUP_REDUCE
from .coded import code_type


def binned(values: object, thresholds: Array) -> Binned:
    """The index that bins these values, which are on the host, on disk or on a GPU."""
    return Binned(values, thresholds, None if is_cupy(values) else _cpu.Bins(thresholds), codes_of)


def _write_codes(out: Array, index: Binned) -> None:
    table, spec = (len(index.thresholds) - 1,), ArraySpec(out.shape, INT64)
    indexing = indexing_of("bins", "", table, spec, IndexKind.AXIS, 0, Bounds.DROP)
    backend_of(out).resolve_index(out, indexing, index)


def codes_of(index: Binned) -> Array:
    index = index.concrete()
    with device_of(index.values):
        codes = backend_of(index.values).empty(index.shape, INT64)
        _write_codes(codes, index)
    return codes


def narrow_codes(index: Binned) -> Array:
    """The codes in the narrowest type that holds them, which is the quickest to write and read.

    Values on disk are read a slab at a time. The codes of those on a GPU are int64.
    """
    count, x = len(index.thresholds) - 1, index.values
    if count >= 2**31 or is_cupy(x):
        return codes_of(index)
    numbers = np.arange(count, dtype=code_type(count))
    if type(x) is not Stored:
        return gather_places(numbers, index, bounds="drop", fill=-1)  # type: ignore[no-any-return]
    codes = np.empty(x.shape, numbers.dtype)
    for box in boxes(x.shape, slab_shape(x.shape, x.chunks, streaming.SLAB_BYTES // 8, (), 1)):
        try:
            slab = x[box]
        except TypeChanged:  # `x` now has its new type, and the codes so far are still right
            slab = x[box]
        codes[box] = gather_places(numbers, index.of(slab), bounds="drop", fill=-1)
    return codes


def _bin(work: Bin, out: Array, x: Array, *unused: None) -> None:
    _write_codes(out, binned(x, np.frombuffer(work.thresholds, work.dtype)))


class BinOptions(NamedTuple):
    bins: int | Sequence[Any]
    span: Sequence[Any] | None  # the caller's `range`
    several: bool  # the edges are those of np.histogramdd


def _check_codes(who: str, x: Specs, options: BinOptions) -> Call[Bin]:
    thresholds = thresholds_of(who, edges_of(who, x.data.dtype, *options), x.data.dtype)
    return Call(who, ShapeDtype(x.data.shape, INT64), Bin(thresholds.tobytes(), thresholds.dtype))


def _check_edges(who: str, x: Specs, options: BinOptions) -> Call[Edges]:
    edges = edges_of(who, x.data.dtype, *options)
    return Call(who, ShapeDtype(edges.shape, edges.dtype), Edges(edges.tobytes()))


def _write_edges(work: Edges, out: Array, *unused: object) -> None:
    backend_of(out).copy(out, np.frombuffer(work.data, out.dtype))


def finite_range(who: str, x: Any) -> tuple[object, object]:
    """The least and the greatest finite value, or 0 and 1 if there is none.

    `x` may be on the host, on disk or on a GPU.
    """
    require_binnable(who, x.dtype)
    dtype = FLOAT32 if x.dtype.kind == "V" else None
    ops, ends = ("nanmin", "nanmax"), np.array([np.nan])
    if 0 not in x.shape:
        found = invoke(REDUCE.named(who), AxesOptions(ops, dtype=dtype), data=x)
        ends = np.array([to_host(np.asarray(y) if np.isscalar(y) else y) for y in found])
    if np.isinf(ends).any():
        most = np.finfo(np.float64).max
        index = binned(x, np.array([-most, most]))
        options = GroupOptions(ops, size=1, bounds="drop", dtype=dtype)
        found = invoke(GROUP_REDUCE.named(who), options, data=x, index=index)
        ends = np.concatenate([to_host(y) for y in found])
    if np.isfinite(ends).all():
        return ends[0], ends[1]
    return tuple(np.array([0, 1]).astype(native(x.dtype))) if is_time(x.dtype) else (0, 1)


BIN = Primitive("bins", "- x - - -", BinOptions, _check_codes, lambda *_: _bin)
EDGES = Primitive("bins.edges", "- x - - -", BinOptions, _check_edges, lambda *_: _write_edges)

"""Types, values, ops and results as the structs and template arguments of the .cuh files."""

import math
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from .. import _cpu
from .._model.calls import OutMode
from .._model.dtypes import BOOL, FLOAT32, INT32, INT64, UINT64, is_time, native, numeric_kind
from .._model.layout import span
from .._model.ops import EXTREMES, ONLY_SCANNED, Reduction, State
from .._model.specs import DType, Scalar, Shape
from . import sources, tuning
from .buffers import Buffer, alignment
from .layout import Axis, broadcast_strides, merged
from .schedule import Schedule, Struct, raw_scalar, words

_KINDS = {name: code for code, name in enumerate(sources.TYPES)}
_RAW = len(_KINDS)
ANY_SOURCE = "SourceTraits<Dynamic, void, Dynamic, true>"
FAR = 1 << 62  # the distance along an axis on which the values do not move
_ORDERING = EXTREMES | {State.ARGMIN, State.ARGMAX, State.TIMEMAX, State.TIMEARGMAX}
# The states for which the sign of an integer matters. It also does for any op that skips NaT.
_SIGNED = _ORDERING | {State.VAR, State.POWERS, State.ROUNDEDMEAN, State.TIMESUM, State.TIMEMEAN}
_IN_DOUBLES = frozenset({State.VAR, State.POWERS, State.RECENT})  # even for integers


def is_typed(shape: Shape) -> bool:
    """Whether work of this shape repays kernels that are compiled for its types."""
    return math.prod(shape) >= tuning.typed_from


def _part_size(dtype: DType) -> int:
    return dtype.itemsize // (2 if dtype.kind == "c" else 1)


@lru_cache
def type_struct(dtype: DType) -> bytes:
    if is_time(dtype):
        return type_struct(INT64.newbyteorder(dtype.byteorder))
    if numeric_kind(dtype) is None:
        return words(_RAW, dtype.itemsize, 0)
    return words(_KINDS[dtype.name], dtype.itemsize, 0 if dtype.isnative else _part_size(dtype) - 1)


@cache
def spelling(dtype: DType) -> str:
    return sources.TYPES[dtype.name]


def element_type(a: Buffer, typed: bool) -> str:
    """The C++ type of aligned, native numbers if `typed`, and "Dynamic" in every other case."""
    if not (typed and a.dtype.isnative) or numeric_kind(a.dtype) is None:
        return "Dynamic"
    spacing = alignment(a.misalignment, a.row_stride, *broadcast_strides(a, a.ndim))
    return "Dynamic" if spacing % _part_size(a.dtype) else spelling(a.dtype)


def data_struct(a: Buffer | None) -> Struct:
    if a is None:
        return None, type_struct(INT64), None, 0
    return a, type_struct(a.dtype), a.rows, a.row_stride


def target_struct(out: Buffer) -> Struct:
    return out, type_struct(out.dtype)


def values_for(schedule: Schedule, reduction: Reduction, data: Buffer) -> Buffer:
    """`data`, or True in its place if the op only counts. A view that drops keeps its rows."""
    if not reduction.ones:
        return data
    true, rows = schedule.filled((), BOOL, 1), data.rows if data.drops else None
    return true._replace(shape=data.shape, strides=(0,) * data.ndim, rows=rows, drops=data.drops)


class Source:
    """What an op takes in, for work of this shape: the struct Source, and its SourceTraits.

    With `of_states`, `data` holds states of the op from an earlier launch, and not values.
    """

    def __init__(
        self,
        shape: Shape,
        data: Buffer,
        weights: Buffer | None = None,
        mask: Buffer | None = None,
        cast_to: DType | None = None,
        conjugate: bool = False,
        unit: int = 1,
        of_states: bool = False,
    ) -> None:
        self.shape, self.data, self.weights, self.mask = shape, data, weights, mask
        self.of_states = of_states
        self.typed = typed = is_typed(shape)
        if weights or (cast_to is not None and cast_to == native(data.dtype)):
            cast_to = None
        sparse = {"mask": mask, "value_rows": data.rows, "weight_rows": weights and weights.rows}
        arrays = {"values": data, "weights": weights, **sparse}
        self.strides = {name: broadcast_strides(a, len(shape)) for name, a in arrays.items() if a}
        self.sparse = any(sparse.values())
        self.itemsize = max(data.dtype.itemsize, weights.dtype.itemsize if weights else 0)

        if of_states:
            self.traits = f"SourceTraits<States, void, void, {str(self.sparse).lower()}>"
        elif typed:
            cast = "void" if cast_to is None else spelling(cast_to)
            factors = element_type(weights, typed) if weights else "void"
            flag = str(self.sparse).lower()
            self.traits = f"SourceTraits<{element_type(data, typed)}, {cast}, {factors}, {flag}>"
        else:
            self.traits = ANY_SOURCE
        kind = _RAW if cast_to is None else _KINDS[cast_to.name]
        self.cast_to, self._rest = cast_to, (mask, kind, conjugate, unit)
        self.struct: Struct = data_struct(data), data_struct(weights), bytes(32), *self._rest

    def allow_shifts(self) -> None:
        """Have packs that are not aligned put together from aligned ones. It changes no result."""
        if self.typed and not (self.sparse or self.of_states):
            spans = [
                span(x.shape, x.strides, x.dtype.itemsize) if x else (0, 0)
                for x in (self.data, self.weights)
            ]
            self.struct = *self.struct[:2], *spans, *self._rest
            self.traits = self.traits.replace("false>", "false, true>")

    def distance(self, axis: Axis) -> int:
        """How far apart neighbours along this axis are in memory, as far as that is known."""
        parts = ((self.data, "value_rows"), (self.weights, "weight_rows"))
        rows = [abs(x.row_stride) for x, name in parts if x and axis.stride(name)]
        return max(rows, default=0) or abs(axis.stride("values") or axis.stride("weights")) or FAR

    def outer_first(self, axes: Iterable[Axis]) -> list[Axis]:
        """The axes in the order of the values in memory, and as few of them as can be."""
        return merged(sorted(axes, key=lambda x: (-self.distance(x), -abs(x.stride("out")))))


class TypedOp(NamedTuple):
    name: str
    accumulator: DType
    state: int  # bytes, at most
    associative: bool  # the order of the values cannot matter
    adds: bool = False  # it only needs the sum and the number of its real values

    @property
    def partial_size(self) -> int:
        return self.state + 8

    @property
    def is_wide(self) -> bool:
        """Whether a thread can keep only a few such states, as of the higher moments."""
        return self.state > 48

    @property
    def is_large(self) -> bool:
        """Whether shared memory lacks room for a state for each thread, as of a FixedPoint."""
        return self.partial_size * sources.BLOCK > sources.SHARED_BYTES


@lru_cache
def _typed_op(reduction: Reduction, narrow: bool) -> TypedOp:
    """With `narrow`, an extreme of 32 bits or less is kept in 32."""
    state, accumulator = reduction.state, reduction.domain
    element = accumulator if reduction.cast_to is None else reduction.cast_to
    integers = accumulator == INT64
    if narrow and state in EXTREMES and element.itemsize <= 4:
        accumulator = FLOAT32 if not integers else element if element.itemsize == 4 else INT32
    elif integers and (element == UINT64 or not (state in _SIGNED or reduction.skips_nan)):
        accumulator = UINT64  # which also wraps around without undefined behaviour
    size = (_cpu.scan_state_size if state in ONLY_SCANNED else _cpu.state_size)(reduction)
    a = spelling(accumulator)
    name = f"TypedOp<{sources.OPS[reduction.kernel_name]}<{a}>, {a}, {size}>"
    associative = state in _ORDERING or (integers and state not in _IN_DOUBLES)
    associative = associative or bool(reduction.exact and reduction.exact.fixed_point)
    adds = state in (State.SUM, State.MEAN) and not (reduction.skips_nan or reduction.exact)
    return TypedOp(name, accumulator, size, associative, adds and accumulator.kind != "c")


def optional_struct(data: bytes | None) -> Struct:
    """The struct Optional."""
    return data is not None, (data or b"").ljust(16, b"\0")


class Sink:
    """Where an op's results go: the struct Sink, the op's TypedOp and the element type of `out`.

    With `wide` the op keeps its 64-bit accumulator, as it must to share states with other launches.
    With `to_states`, `out` gets bare states for a later launch. Those lack the position that the
    stored states of `reduction.to_states` have.
    """

    def __init__(
        self,
        schedule: Schedule,
        out: Buffer,
        reduction: Reduction,
        typed: bool,
        mode: OutMode = OutMode.OVERWRITTEN,
        first_position: int = 0,
        wide: bool = False,
        to_states: bool = False,
    ) -> None:
        self.out, exact = out, reduction.exact
        self.op = _typed_op(reduction, typed and not (wide or reduction.to_states))
        if to_states:
            self.type = "States"
        else:
            self.type = "Records" if reduction.to_states else element_type(out, typed)
        initial, fill = None, reduction.fill and reduction.fill.data
        if reduction.initial:
            with np.errstate(all="ignore"):
                initial = reduction.initial.array().astype(self.op.accumulator).tobytes()
        finish = mode, float(reduction.ddof), reduction.take_sqrt, reduction.moment
        self.struct = (
            target_struct(out),
            finish,
            optional_struct(initial),
            optional_struct(fill),
            first_position,
            (exact.narrow, exact.dry_run) if exact else (False, False),
            schedule.doubt_flag() if exact and not exact.fixed_point else None,
        )


def blank_for(reduction: Reduction) -> Scalar | None:
    """What a slot without values holds. Any stored state whose position is -1 is empty."""
    if not reduction.to_states:
        return reduction.fill
    return raw_scalar(b"\xff" * _cpu.stored_state_size(reduction))

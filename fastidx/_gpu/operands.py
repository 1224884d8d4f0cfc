"""Types, values, ops and results as the structs and template arguments of the .cuh files."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .. import _cpu
from .._core.arrays import address
from .._core.dtypes import COMPLEX128, FLOAT32, FLOAT64, INT64, UINT64, native, rank
from .._core.work import Array, Data, DType, Reduction, Rows, Shape, Values
from . import sources, tuning
from .launch import Struct, words
from .layout import broadcast_strides
from .memory import on_device

_KINDS = {name: code for code, name in enumerate(sources.TYPES)}
_RAW = len(_KINDS)
_OLD = sources.enumeration("sink.cuh", "Old")


def is_typed(shape: Shape) -> bool:
    """Whether work of this shape repays kernels that are compiled for its types."""
    return math.prod(shape) >= tuning.typed_from


def _part_size(dtype: DType) -> int:
    return dtype.itemsize // (2 if dtype.kind == "c" else 1)


@cache
def type_struct(dtype: DType) -> bytes:
    if rank(dtype) is None:
        return words(_RAW, dtype.itemsize, 0)
    return words(_KINDS[dtype.name], dtype.itemsize, 0 if dtype.isnative else _part_size(dtype) - 1)


@cache
def spelling(dtype: DType) -> str:
    return sources.TYPES[dtype.name]


def element_type(data: Data, typed: bool) -> str:
    array, stride = (data.array, data.stride) if isinstance(data, Rows) else (data, 0)
    if not (typed and array.dtype.isnative) or rank(array.dtype) is None:
        return "Dynamic"
    spacing = math.gcd(address(array), stride, *broadcast_strides(array, array.ndim))
    return "Dynamic" if spacing % _part_size(array.dtype) else spelling(array.dtype)


def data_on_device(data: Data) -> Data:
    return data._replace(array=on_device(data.array)) if isinstance(data, Rows) else on_device(data)


def data_struct(data: Data | None) -> Struct:
    if data is None:
        return None, type_struct(INT64), None, 0
    if isinstance(data, Rows):
        return data.array, type_struct(data.dtype), data.rows, data.stride
    return data, type_struct(data.dtype), None, 0


def target_struct(out: Array) -> Struct:
    return out, type_struct(out.dtype)


class Source:
    """What an op takes in, for work of this shape. `of_states`: the values are the op's states."""

    def __init__(
        self,
        values: Values,
        shape: Shape,
        via: DType | None = None,
        unit: int = 1,
        of_states: bool = False,
    ) -> None:
        self.typed = typed = is_typed(shape)
        self.of_states = of_states
        self.data = data = data_on_device(values.data)
        self.weights = weights = None if values.weights is None else data_on_device(values.weights)
        mask = None if values.mask is None else on_device(values.mask)
        if weights is not None or (via is not None and via == native(data.dtype)):
            via = None

        arrays = {"mask": mask}
        for name, part in (("value", data), ("weight", weights)):
            arrays[name + "s"], arrays[name + "_rows"] = (
                (part.array, part.rows) if isinstance(part, Rows) else (part, None)
            )
        self.strides = {
            name: broadcast_strides(a, len(shape)) for name, a in arrays.items() if a is not None
        }
        self.sparse = not {"mask", "value_rows", "weight_rows"}.isdisjoint(self.strides)
        self.itemsize = max(data.dtype.itemsize, 0 if weights is None else weights.dtype.itemsize)

        if of_states:
            self.form = "Form<States, void, void, false>"
        elif typed:
            cast = "void" if via is None else spelling(via)
            factors = "void" if weights is None else element_type(weights, typed)
            sparse = str(self.sparse).lower()
            self.form = f"Form<{element_type(data, typed)}, {cast}, {factors}, {sparse}>"
        else:
            self.form = "Form<Dynamic, void, Dynamic, true>"
        self.struct = (
            data_struct(data),
            data_struct(weights),
            mask,
            _RAW if via is None else _KINDS[via.name],
            values.conjugate,
            unit,
        )


class Recipe(NamedTuple):
    name: str
    accumulator: DType
    state: int  # bytes, at most
    exact: bool  # the order of the values cannot matter

    @property
    def tally(self) -> int:
        return self.state + 8


def recipe_for(reduction: Reduction, dtype: DType | None, narrow: bool = False) -> Recipe:
    """For values of type `dtype`. With `narrow`, an extreme of 32 bits or less is kept in 32."""
    kernel = reduction.kernel
    element = native(next(t for t in (reduction.via, dtype, reduction.domain) if t is not None))
    ordered = kernel.removeprefix("nan").removeprefix("arg") in ("min", "max")
    narrow = narrow and ordered and "arg" not in kernel and element.itemsize <= 4
    accumulator: DType
    if reduction.domain != INT64:
        accumulator = FLOAT32 if narrow else COMPLEX128 if reduction.domain.kind == "c" else FLOAT64
    elif narrow:
        accumulator = element if element.itemsize == 4 else np.dtype(np.int32)
    else:
        accumulator = INT64 if ordered and element != UINT64 else UINT64
    state, a = _cpu.state_size(reduction), spelling(accumulator)
    return Recipe(
        f"Recipe<{sources.OPS[kernel]}<{a}>, {a}, {state}>",
        accumulator,
        state,
        ordered or reduction.domain == INT64,
    )


def _optional(scalar: Any) -> Struct:
    return scalar is not None, (b"" if scalar is None else scalar.tobytes()).ljust(16, b"\0")


class Sink:
    """Where an op's results go. `to_states`: they stay states."""

    def __init__(
        self,
        out: Array,
        reduction: Reduction,
        recipe: Recipe,
        typed: bool,
        old: str = "overwritten",
        to_states: bool = False,
    ) -> None:
        initial = reduction.initial
        if initial is not None:
            with np.errstate(all="ignore"):
                initial = initial.astype(recipe.accumulator)
        self.out, self.recipe = out, recipe
        self.type = "States" if to_states else element_type(out, typed)
        self.struct = (
            target_struct(out),
            _OLD[old],
            float(reduction.ddof),
            reduction.root,
            _optional(initial),
            _optional(reduction.fill),
        )

"""The Dask adapter: it checks a call as any other is checked, and builds a graph of tasks for it.

`graph` has what all graphs share, and `slots` what those with an index do. `partials` merges the
results of chunks, and `selection` finds the order statistics of huge slices. The other modules
register kinds of work with `split`.

With CuPy chunks, a kernel runs on the device wherever it reads values. Partial results, and the
bookkeeping of which chunk needs which, are on the host.
"""

import math
from types import SimpleNamespace
from typing import Any, NoReturn

import dask.array as da
import numpy as np

from ..._engine import host
from ..._engine.memory import count_selected
from ..._engine.primitive import Primitive, specs_of
from ..._families.indexing.gather import array_of_view
from ..._families.labels.sorting import labels_in
from ..._inputs.kinds import is_cupy
from ..._model.lengths import NotConcrete
from ..._model.operands import Operands, View, leaves_of
from ..._model.specs import INDEX, OUT

# Importing these registers their kinds of work.
from . import bins, gather, lines, order, ranges, reduce, rolling, scan, scatter  # noqa: F401
from .bins import count_chunks as count_chunks
from .graph import chunk_like, is_dask, no_dask_form, split

NAME = "Dask"
# Tells `host.as_operands` which arrays to leave as they are.
_KEEPS = SimpleNamespace(owns=is_dask, numpy_type=np.dtype)


def is_lazy(array: object) -> bool:
    return True


def values(array: object) -> None:
    return None


def as_option(who: str, name: str, array: object) -> NoReturn:
    raise TypeError(f"{who}: {name} is a Dask array, which would have to be computed")


def direct(primitive: Primitive[Any], given: Operands, options: tuple[object, ...]) -> Any:
    return NotImplemented


def untraced(function: object) -> Any:
    return function


def from_host(array: object, who: str = "view") -> NoReturn:
    """Making an indexed view asks for this first, and Dask has no such views."""
    no_dask_form(who)


def _require_usable(primitive: Primitive[Any], role: int, array: Any) -> None:
    who, name = primitive.who, primitive.names[role]
    if type(chunk_like(array)) is not np.ndarray and not is_cupy(chunk_like(array)):
        raise TypeError(
            f"{who}: {name} must be a plain NumPy or CuPy array, or have those as its chunks"
        )
    if any(map(math.isnan, array.shape)):
        raise ValueError(f"{who}: {name} has unknown chunks; use its compute_chunk_sizes()")
    if role == INDEX and primitive.masks and array.dtype == bool and is_dask(array):
        raise NotConcrete(f"{who}: a mask must be in memory, since it decides the shapes")


def _device_name(array: Any) -> str | None:
    return "a GPU" if is_cupy(chunk_like(array)) else None


def _as_arrays(who: str, operand: object) -> object:
    """A view as a copy, and a plan as its labels, since only plain arrays can be cut in chunks."""
    return array_of_view(operand, caller=who) if type(operand) is View else labels_in(operand)


def call(primitive: Primitive[Any], operands: Operands, options: tuple[object, ...]) -> da.Array:
    who = primitive.who
    if da.array_expr_enabled():
        raise TypeError(
            f"{who}: it cannot build graphs under Dask's setting array.query-planning; turn that "
            "off before dask.array is imported"
        )
    if operands[OUT] is not None and not primitive.updates:
        raise TypeError(f"{who}: a Dask array cannot be written, so out must be None")
    operands = host.as_operands(primitive, operands, _KEEPS)
    for role, operand in enumerate(operands):
        for array in leaves_of(role, operand):
            _require_usable(primitive, role, array)
    host.gpu_array(primitive, operands, _device_name)
    specs = specs_of(operands, count_selected if primitive.masks else None)
    checked = primitive.check(specs, primitive.plain_options(options))
    arrays = (_as_arrays(who, operand) for operand in operands)
    return split(checked.work, checked, *arrays)

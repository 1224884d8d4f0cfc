"""Running programs that were exported in format 0.

Their JSON is a function's name and its arguments by name. That function is called again, which
gives its gradient, its shapes and its batching.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from ..._api import gather, groups, products, scatter, windows
from ..._api.at import Location
from ..._api.view import FrameworkView
from ..._engine.dispatch import invoke
from ..._families.indexing.views import RESOLVE, ResolveOptions
from ..._families.reduce.axes import BY_NAME
from ..._families.reduce.peak_sums import PEAK_SUMS, PeakOptions
from ..._families.reduce.segments import SEGMENT_LABELS, LabelOptions
from ..._inputs.kinds import PYTHON_SCALARS
from ..._model.indexing import IndexKind
from ..._model.operands import SortedLabels, View
from ..._model.reduce_options import AxesOptions


def _reduce(op: str, a: object, out: object, weights: object, where: object, **rest: Any) -> object:
    names = ("axis", "dtype", "keepdims", "ddof", "initial")
    options = AxesOptions(
        op, weak=type(weights) in PYTHON_SCALARS, **{name: rest[name] for name in names}
    )
    return invoke(BY_NAME[op], options, out=out, data=a, weights=weights, where=where)


def _at_update(
    target: object, key: object, values: object, op: str, negate: bool, **rest: Any
) -> object:
    location = Location(target, key, **rest)
    return location.subtract(values) if negate else location._update(op, values)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "gather": gather.gather,
    "gather_along": gather.gather_along,
    "scatter": scatter.scatter,
    "scatter_along": scatter.scatter_along,
    "group_reduce": groups.group_reduce,
    "group_softmax": groups.group_softmax,
    "segment_reduce": groups.segment_reduce,
    "segment_softmax": groups.segment_softmax,
    "vecdot": products.vecdot,
    "matmul": products.matmul,
    "gather_matmul": products.gather_matmul,
    "rolling": windows.rolling,
    "fold": windows.fold,
    "reduce": _reduce,
    "at_update": _at_update,
    "at_get": lambda a, key, bounds, fill: Location(a, key, bounds, "deterministic").get(fill),
    "view_copy": lambda a: a.copy(0),
    "view_places": lambda shape, index, axis, bounds: invoke(
        RESOLVE, ResolveOptions(IndexKind.AXIS, axis, bounds, shape), index=index
    ),
    "segment_labels": lambda offsets, length: invoke(
        SEGMENT_LABELS, LabelOptions(length), index=offsets
    ),
    "peak_sums": lambda weights, keys, slides: invoke(
        PEAK_SUMS, PeakOptions(slides), data=weights, weights=keys
    ),
}
_OBJECTS: dict[str, Callable[..., Any]] = {
    "view": lambda *fields: FrameworkView(View(*fields)),
    "plan": lambda arrays, sizes, bounds: SortedLabels._make((*arrays, sizes, bounds, False, True)),
    "slice": slice,
    "ellipsis": lambda: ...,
}


def _decode(
    tensors: list[Tensor], numbers: list[int], spec: str
) -> tuple[Any, dict[str, Any], str]:
    """The function, its arguments, and the name of the one that it would write."""

    def decoded(value: object) -> Any:
        match value:
            case list():
                return tuple(map(decoded, value))
            case {"tensor": place}:
                return tensors[place]
            case {"number": place}:
                return numbers[place]
            case {"scalar": [dtype, number]}:
                return np.asarray(decoded(number), dtype)
            case {"complex": parts}:
                return complex(*parts)
            case {"dict": [[kind, fields]]}:
                return _OBJECTS[kind](*decoded(fields))
        return value

    key, arguments = json.loads(spec)
    given = {name: decoded(value) for name, value in arguments["dict"]}
    return _FUNCTIONS[key], given, "target" if "target" in given else "out"


def run(tensors: list[Tensor], numbers: list[int], spec: str) -> Any:
    function, given, written = _decode(tensors, numbers, spec)
    if given.get(written) is not None:
        given[written] = given[written].clone()
    return function(**given)


def run_in_place(out: Tensor, tensors: list[Tensor], numbers: list[int], spec: str) -> None:
    function, given, written = _decode(tensors, numbers, spec)
    function(**given | {written: out})

"""The operators of format 0, so that programs that were exported with them still load and run.

Their JSON is a function's name and its arguments by name. They call that function again, and so get
its gradient, its shapes and its batching. Nothing else uses them.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._api import gather, groups, products, scatter, windows
from ..._api.at import Location
from ..._api.view import FrameworkView
from ..._arrays.operands import SortedLabels, View
from ..._core.dispatch import dispatch
from ..._inputs.kinds import PYTHON_SCALARS
from ..._model.indexing import Form
from ..._primitives.groups import SEGMENT_LABELS
from ..._primitives.reduce import REDUCE
from ..._primitives.rolling import PEAK_SUMS
from ..._primitives.views import RESOLVE


def _reduce(op: str, a: Any, out: Any, weights: Any, where: Any, **rest: Any) -> Any:
    options = [rest[name] for name in ("axis", "dtype", "keepdims", "ddof", "initial")]
    weak = type(weights) in PYTHON_SCALARS
    return dispatch(REDUCE[op], (out, a, weights, None, where), (*options, weak))


def _at_update(target: Any, key: Any, values: Any, op: str, negate: bool, **rest: Any) -> Any:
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
    "view_places": lambda shape, index, axis, bounds: dispatch(
        RESOLVE, (None, None, None, index, None), (Form.AXIS, axis, bounds, shape)
    ),
    "segment_labels": lambda offsets, length: dispatch(
        SEGMENT_LABELS, (None, None, None, offsets, None), (length,)
    ),
    "peak_sums": lambda weights, keys, slides: dispatch(
        PEAK_SUMS, (None, weights, keys, None, None), (slides,)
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

    def decoded(value: Any) -> Any:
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


def _call(tensors: list[Tensor], numbers: list[int], spec: str) -> Any:
    function, given, written = _decode(tensors, numbers, spec)
    if given.get(written) is not None:
        given[written] = given[written].clone()
    return function(**given)


def _call_in_place(out: Tensor, tensors: list[Tensor], numbers: list[int], spec: str) -> None:
    function, given, written = _decode(tensors, numbers, spec)
    function(**given | {written: out})


_LIBRARY = torch.library.Library("fastidx", "FRAGMENT")
_LIBRARY.define("call(Tensor[] tensors, SymInt[] numbers, str spec) -> Tensor")
_LIBRARY.define("call_(Tensor(a0!) out, Tensor[] tensors, SymInt[] numbers, str spec) -> ()")
_LIBRARY.impl("call", _call, "CompositeImplicitAutograd")
_LIBRARY.impl("call_", _call_in_place, "CompositeImplicitAutograd")

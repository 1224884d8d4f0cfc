"""The top few, in two calls: one finds their places, and one copies the values from there."""

import math
from typing import NamedTuple

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU, backend_of
from ..._engine.dispatch import invoke
from ..._engine.primitive import Primitive
from ..._engine.unfilled import any_refused, refuse
from ..._model.arguments import as_axis, as_integer
from ..._model.calls import Call, TopPlaces, TopValues
from ..._model.dtypes import INT64
from ..._model.fills import PASS_FILL, given_or_gap
from ..._model.indexing import IndexKind
from ..._model.lengths import NotConcrete
from ..._model.order import require_ordered
from ..._model.specs import Array, Scalar, Shape, ShapeDtype, Specs
from ..indexing.gather import GATHER_ALONG, GatherOptions
from ..labels.by import label_count, sorted_by
from .lines import along_lines, check_lines


class PlaceOptions(NamedTuple):
    axis: int
    groups: int | None  # how many there are, if `by` is Labels or a Plan
    k: int
    largest: bool
    size: int | None  # `groups`, or else the largest label plus one; None without `by`


class ValueOptions(NamedTuple):
    axis: int
    fill: object


def _check_places(who: str, x: Specs, options: PlaceOptions) -> Call[TopPlaces]:
    shape, axis, size = x.data.shape, check_lines(who, x, options.axis), options.size
    require_ordered(who, "it", x.data.dtype)
    if (k := as_integer(who, "k", options.k)) < 0:
        raise ValueError(f"{who}: k is {k}, but must be 0 or more")
    if x.index is not None and size is None:
        raise NotConcrete(
            f"{who}: by is lazy or traced, so the number of its groups is not known; pass Labels "
            "or a Plan"
        )
    found = (k,) if size is None else (size, k)
    work = TopPlaces(shape, axis, options.groups, k, bool(options.largest), size)
    return Call(who, ShapeDtype((*shape[:axis], *found, *shape[axis + 1 :]), INT64), work)


def in_one_axis(work: TopPlaces | TopValues, results: Shape) -> Shape:
    """The shape of the results, with their groups and their k as one axis."""
    shape, axis = work.shape, work.axis
    own = results[axis : len(results) - len(shape) + axis + 1]
    return (*shape[:axis], math.prod(own), *shape[axis + 1 :])


def _require_size(work: TopPlaces, labels: int) -> None:
    if work.size is None or labels > work.size:
        raise ValueError("top_k: by changed during the call")


def top_places(work: TopPlaces, out: Array, a: Array, _: None, by: object, where: None) -> None:
    backend, groups, flat = backend_of(out), None, out.reshape(in_one_axis(work, out.shape))
    if by is not None:
        assert work.size is not None
        if backend is CPU and type(by) is np.ndarray:
            _require_size(work, label_count("top_k", by, work.groups))
            if _cpu.top_places_by_table(work, flat, a, by):
                return
        groups = sorted_by("top_k", by, work.groups, out)
        if work.groups is None and len(groups[0]):
            _require_size(work, int(groups[0][-1]) + 1)
        if len(groups[0]) < work.size:
            backend.copy(out, np.asarray(work.shape[work.axis]))
    backend.top_places(work, flat, a, groups)


def _check_values(who: str, x: Specs, options: ValueOptions) -> Call[TopValues]:
    shape, dtype, unfilled = x.data.shape, x.data.dtype, ""
    if (fill := given_or_gap(who, options.fill, dtype)) is None:
        fill = Scalar.zero(dtype)
        unfilled = (
            f"{who}: there are fewer than k values for {{place}}, and {dtype} cannot be NaN.\n"
            f"{PASS_FILL}."
        )
    work = TopValues(shape, as_axis(who, options.axis, len(shape)), fill, unfilled)
    return Call(who, ShapeDtype(x.index.shape, dtype), work)


def top_values(work: TopValues, out: Array, a: Array, _: None, places: Array, where: None) -> None:
    if work.unfilled and any_refused(missing := places == work.shape[work.axis]):
        refuse(work.unfilled, missing)
    flat = in_one_axis(work, out.shape)
    options = GatherOptions(IndexKind.ALONG, work.axis, "drop", work.fill.array()[()])
    invoke(GATHER_ALONG, options, out=out.reshape(flat), data=a, index=places.reshape(flat))


TOP_PLACES = along_lines("top_k", PlaceOptions, _check_places, top_places)
TOP_VALUES = Primitive(
    "top_k.values", "- a - positions -", ValueOptions, _check_values, lambda *_: top_values
)

"""Sums over the links between the rows of two tables, which gradients through a view are made of.

Each entry links a row of the `own` table, which `index` names, with a row of the other table, which
the places of the View `others` name. The result has the shape of `own`, and `Link` says what is
summed. `terms` is a View with the same places as `others`, or for Link.SHARES an array like `own`.
On the host, the places of the views need not have been checked.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ... import _cpu
from ..._engine.backends import CPU
from ..._engine.primitive import Index, Primitive
from ..._model.calls import Call, Link, Links
from ..._model.dtypes import FLOAT32, FLOAT64
from ..._model.indexing import Bounds, IndexKind, indexing_of
from ..._model.lengths import differ
from ..._model.operands import KernelIndex, View
from ..._model.specs import DATA, WEIGHTS, Array, ShapeDtype, Specs


class LinkOptions(NamedTuple):
    what: str  # the name of a Link
    axes: int
    sign: int  # NaN is compared as the infinity of this sign; with 0, it equals nothing


def _check(who: str, x: Specs, options: LinkOptions) -> Call[Links]:
    what, axes, sign = options
    assert x.where is not None and x.weights is not None
    link, own, dtype = Link[what], x.where.shape, x.where.dtype
    indexing = indexing_of(who, "own", own, x.index, IndexKind.FLAT, (0, axes), Bounds.DROP)
    terms = own if link is Link.SHARES else indexing.shape
    if differ(x.weights.shape, indexing.shape) or differ(x.data.shape, terms):
        raise ValueError(f"{who}: its tables do not have the same columns")
    if dtype not in (FLOAT32, FLOAT64) or not x.data.dtype == x.weights.dtype == dtype:
        raise TypeError(f"{who}: it needs float32 or float64 throughout, not {dtype}")
    return Call(who, ShapeDtype(own, dtype), Links(indexing, link, sign * math.inf))


def _rows(a: Array, width: int) -> Array:
    return np.ascontiguousarray(a).reshape(-1, width)


def _on_cpu(
    work: Links, out: Array, terms: Any, others: View, index: KernelIndex, own: Array
) -> None:
    if not out.size:
        return
    width = math.prod(own.shape[work.indexing.axes :])
    if work.what is Link.SHARES and not any(terms.strides):  # as the gradient of a sum is
        terms = np.array(terms.flat[0])
    else:
        terms = _rows(terms.array if type(terms) is View else terms, width)
    tables = _rows(own, width), _rows(others.array, width), terms
    _cpu.sum_links(work, out, *tables, index, np.require(others.places, requirements=["C", "A"]))


LINKS = Primitive(
    "gradient.links",
    "- terms others index own",
    LinkOptions,
    _check,
    lambda work, backend: _on_cpu if backend is CPU else backend.sum_links,
    views=(DATA, WEIGHTS),
    index=Index.PLAN,
)

"""Finding the entry of an index, or of offsets, that a kernel refused, and wording the error."""

import math
from typing import Any, NoReturn

import numpy as np

from .._model.dtypes import INT64
from .._model.indexing import Indexing
from .._model.layout import unbroadcast
from .._model.operands import Binned, SortedLabels
from .._model.specs import Array
from .backends import backend_of
from .indices import direct_index
from .memory import to_host


def explain_index(who: str, indexing: Indexing, index: object) -> NoReturn:
    index = direct_index(indexing, index.labels if type(index) is SortedLabels else index)
    terms = index if type(index) is tuple else (index,)
    flat = len(terms) != indexing.axes
    for k, term in enumerate(terms):
        if type(term) is Binned:  # which is never out of range
            continue
        term = unbroadcast(term)
        length = math.prod(indexing.lengths) if flat else indexing.lengths[k]
        position = backend_of(term).find_bad_index(term, length, indexing.bounds)
        if position < 0:
            continue
        place = tuple(map(int, np.unravel_index(position, term.shape)))
        if indexing.refusal:
            named = str(place[0] if len(place) == 1 else list(place))
            raise ValueError(indexing.refusal.replace("{place}", named)) from None
        key: Any = (*place, ...)
        value = int(to_host(term[key]))
        entry = "index" + (f"[{k}]" if len(terms) > 1 else "")
        entry += f"[{', '.join(map(str, place))}]" if place else ""
        if indexing.name == "size":
            limit = "labels cannot be negative" if value < 0 else f"size is {length}"
        elif flat:
            limit = f"{indexing.name} has {length} elements"
        else:
            axis = indexing.subscript.numbers[k] if indexing.subscript else indexing.axis + k
            limit = f"axis {axis} of {indexing.name} has length {length}"
        raise IndexError(
            f"{who}: {entry} is {value}, but {limit}. Nothing was written.\n"
            'To skip such entries, pass bounds="drop".'
        ) from None
    raise IndexError(f"{who}: the index changed during the call, and was out of range") from None


def raise_bad_index(who: str, work: Any, index: object) -> NoReturn:
    explain_index(who, work.indexing, index)


def explain_offsets(who: str, axis: int, length: int, offsets: Array) -> NoReturn:
    given = to_host(offsets)
    ends = given.astype(INT64)
    outside, falls = (ends < 0) | (ends > length), ends[1:] < ends[:-1]
    if outside.any():
        k, reason = int(outside.argmax()), f"axis {axis} of values has length {length}"
    elif falls.any():
        k = int(falls.argmax()) + 1
        reason = f"offsets[{k - 1}] is {ends[k - 1]}, and offsets cannot decrease"
    else:
        raise ValueError(f"{who}: the offsets changed during the call") from None
    raise ValueError(f"{who}: offsets[{k}] is {given[k]}, but {reason}") from None

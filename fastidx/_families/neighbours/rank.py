"""The rank of each value."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..._engine.backends import backend_of
from ..._engine.memory import allocate, extremes_of
from ..._engine.unfilled import any_refused, refuse
from ..._model.arguments import check_choice
from ..._model.calls import Call, Rank
from ..._model.dtypes import FLOAT64, INT64, INTEGER, may_not_hold, numeric_kind, require_number
from ..._model.order import Ties, require_ordered
from ..._model.overflow import limits_of
from ..._model.reducing import chosen_type, fit_result
from ..._model.specs import Array, ShapeDtype, Specs
from ..labels.by import sorted_by
from .lines import along_lines, check_lines

_METHODS = {ties.name.lower(): ties for ties in Ties}


class RankOptions(NamedTuple):
    axis: int = 0
    groups: int | None = None  # how many there are, if `by` is Labels or a Plan
    method: str = "average"
    descending: bool = False
    dtype: DTypeLike | None = None


def _check(who: str, x: Specs, options: RankOptions) -> Call[Rank]:
    shape, axis = x.data.shape, check_lines(who, x, options.axis)
    require_ordered(who, "a rank", x.data.dtype)
    check_choice(who, "method", options.method, _METHODS)
    dtype, ties = chosen_type(options.dtype, x.out, FLOAT64), _METHODS[options.method]
    if require_number(who, "the result", dtype) is INTEGER and ties is Ties.AVERAGE:
        raise TypeError(f"{who}: an average rank may be a half, which {dtype} cannot hold")
    if dtype.kind == "b":
        raise TypeError(f"{who}: bool cannot hold a rank")
    fit_result(who, shape, dtype, x.out)
    work = Rank(shape, axis, options.groups, ties, bool(options.descending))
    # The kernels never write `out` itself, since they may run out of memory after they have begun.
    narrows = x.out is not None and may_not_hold(x.out.dtype, dtype)
    return Call(who, ShapeDtype(shape, dtype), work, x.out is None, narrows=narrows)


def rank(work: Rank, out: Array, a: Array, _: None, by: object, where: None) -> None:
    backend, is_whole = backend_of(out), numeric_kind(out.dtype) is INTEGER
    groups = None if by is None else sorted_by("rank", by, work.groups, out)
    ranks = allocate("rank", out.shape, FLOAT64, backend) if is_whole else out
    if groups is not None and len(groups[2]) < work.shape[work.axis]:
        backend.copy(ranks, np.asarray(np.nan))
    backend.rank(work, ranks, a, groups)
    if is_whole and out.size:
        if any_refused(gaps := ranks != ranks):
            refuse(f"rank: {{place}} has no rank, and {out.dtype} cannot be NaN", gaps)
        if (most := extremes_of(ranks)[1]) > limits_of(out.dtype)[1]:
            raise OverflowError(f"rank: {out.dtype} cannot hold the rank {most:.0f}")
        backend.copy(out, ranks.astype(INT64))


RANK = along_lines("rank", RankOptions, _check, rank)

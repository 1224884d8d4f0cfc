"""Order statistics over axes, groups and windows."""

import math
from typing import Any

import numpy as np

from .. import _cpu
from .._arrays.operands import Ranges, SortedLabels
from .._core.backends import CPU, Backend, Kernel, backend_of
from .._core.memory import allocate
from .._core.primitive import Index, Primitive
from .._model.calls import Call, RankAxes, RankGroups, RankWindows, Work
from .._model.dtypes import BOOL
from .._model.indexing import group_sizes, grouping_of
from .._model.methods import check_method
from .._model.ops import ORDER_OPS, Op, Use, as_op
from .._model.order import Ranking, check_ranking
from .._model.reducing import fit_result
from .._model.specs import DATA, Array, Shape, ShapeDtype, Specs
from .._model.windows import WindowSpec, counted_shape, covered_places
from .gather import gather_places
from .labels import sorted_groups
from .reduce import check_axes, check_where, fill_advice, may_lack_values
from .rolling import check_min_count, check_windows, fewest_inside


def ranking_call(who: str, x: Specs, shape: Shape, ranking: Ranking, work: Work) -> Call[Work]:
    """The Call of an order statistic, where `shape` is that of one quantile's results.

    The kernels never write `out` itself, since they may run out of memory after they have begun.
    """
    shape = (len(ranking.q), *shape) if ranking.stacks else shape
    fit_result(who, shape, ranking.dtype, x.out)
    return Call(who, ShapeDtype(shape, ranking.dtype), work, x.out is None)


def stacked(out: Array, ranking: Ranking) -> Array:
    """`out` with a first axis for the quantiles, which the kernels expect even for a single one."""
    return out if ranking.stacks else out[None]


def _check_axes(
    who: str,
    x: Specs,
    op: Op,
    axis: Any,
    dtype: Any,
    keepdims: Any,
    initial: Any,
    q: Any,
    interpolation: Any,
    part: Any = None,
    fill: Any = None,
) -> Call[RankAxes]:
    axes, kept = check_axes(who, x.data.shape, axis, keepdims)
    check_where(who, x)
    if initial is not None:
        raise ValueError(f'{who}: "{op.name}" takes no initial value')
    lacks_values = may_lack_values(x, math.prod(x.data.shape[d] for d in axes))
    details: dict[str, Any] = {
        "may_be_empty": lacks_values,
        "advice": fill_advice(who, op),
        "keyword": "the method",
    }
    ranking = check_ranking(who, op, x, q, interpolation, dtype, fill, part, **details)
    return ranking_call(who, x, kept, ranking, RankAxes(x.data.shape, axes, op, ranking))


def rank_axes(work: RankAxes, out: Array, *operands: Any) -> None:
    backend_of(out).rank_axes(work, stacked(out, work.ranking), *operands)


def _check_groups(
    who: str,
    x: Specs,
    op: Any,
    size: Any,
    axis: Any,
    fill: Any,
    dtype: Any,
    bounds: Any,
    method: Any,
    q: Any,
    interpolation: Any,
    part: Any = None,
) -> Call[RankGroups]:
    op = as_op(who, op)
    check_method(who, op, method)
    sizes = group_sizes(who, x.index, size, bounds)
    indexing = grouping_of(who, x.data.shape, x.index, sizes, axis, bounds)
    ranking = check_ranking(who, op, x, q, interpolation, dtype, fill, part)
    return ranking_call(who, x, indexing.table, ranking, RankGroups(indexing, op, ranking))


def rank_groups(
    work: RankGroups, out: Array, values: Any, _: None, index: Any, where: None
) -> None:
    backend, indexing = backend_of(out), work.indexing
    has_one_line = type(values) is np.ndarray and values.shape == indexing.entries == indexing.shape
    if backend is CPU and has_one_line and type(index) is not SortedLabels:
        # To sort the values themselves is faster than to read them in the order of their labels.
        unique, offsets, listed = _cpu.sort_labels(indexing, index, values)
        order = None
        if listed is not None:
            values = listed
            work = work._replace(indexing=indexing._replace(shape=listed.shape, entry_dims=1))
    else:
        unique, offsets, order = sorted_groups(indexing, index, out)
    if len(unique) < math.prod(indexing.lengths):
        backend.copy(out, work.ranking.fill.array())
    ranges = Ranges(offsets[:-1], offsets[1:], order, unique)
    backend.rank_groups(work, stacked(out, work.ranking), values, None, ranges, None)


def _check_windows(
    who: str,
    x: Specs,
    size: Any,
    op: Any,
    step: Any,
    axis: Any,
    align: Any,
    pad: Any,
    min_count: Any,
    dtype: Any,
    border: Any,
    q: Any,
    interpolation: Any,
    fill: Any = None,
) -> Call[RankWindows]:
    op, shape = as_op(who, op, Use.ROLLING), x.data.shape
    specs, pads, border = check_windows(who, shape, size, step, axis, align, pad, border)
    least, dtype = check_min_count(
        who, op, x, math.prod(spec.size for spec in specs), min_count, dtype, fill
    )
    is_short = fewest_inside(specs, pads, border) < max(least, 1)
    ranking = check_ranking(
        who, op, x, q, interpolation, dtype, fill, min_count=least, may_be_empty=is_short
    )
    work = RankWindows(shape, specs, op, ranking, border)
    return ranking_call(who, x, counted_shape(shape, specs), ranking, work)


def rank_windows(work: RankWindows, out: Array, *operands: Any) -> None:
    _cpu.rank_windows(work, stacked(out, work.ranking), *operands)


def _rank_windows_on_gpu(work: RankWindows, out: Array, a: Array, *unused: None) -> None:
    """Windows that a GPU has no kernel for are slices of a strided view."""
    backend, specs, inside = backend_of(out), work.windows, None
    if not out.size or (a.size and backend.rank_windows(work, stacked(out, work.ranking), a)):
        return
    if work.border:
        for spec in specs:
            places = covered_places(spec, a.shape[spec.axis], work.border)
            a = gather_places(a, places, spec.axis)
    else:
        specs = tuple(spec.without_spare_pads(a.shape[spec.axis]) for spec in specs)
        if any(s.before or s.places > a.shape[s.axis] for s in specs):
            a, inside = _padded(a, specs)

    def windows_of(x: Array) -> Array:
        strides = list(x.strides)
        for spec in specs:
            strides[spec.axis] *= spec.step
        within = (x.strides[spec.axis] for spec in specs)
        return backend.restride(x, shape, (*strides, *within), 0, False)

    shape = (*counted_shape(work.shape, specs), *(spec.size for spec in specs))
    slices = RankAxes(shape, tuple(range(a.ndim, len(shape))), work.op, work.ranking)
    rank_axes(
        slices, out, windows_of(a), None, None, None if inside is None else windows_of(inside)
    )


def _padded(a: Array, specs: tuple[WindowSpec, ...]) -> tuple[Array, Array]:
    """A copy with room for the pads, and a mask of its places that hold values."""
    backend, shape, own = backend_of(a), list(a.shape), [slice(None)] * a.ndim
    for spec in specs:
        stop = spec.before + a.shape[spec.axis]
        shape[spec.axis], own[spec.axis] = max(spec.places, stop), slice(spec.before, stop)
    padded, inside = (allocate("rolling", tuple(shape), t, backend) for t in (a.dtype, BOOL))
    backend.copy(padded, np.zeros((), a.dtype))
    backend.copy(padded[tuple(own)], a)
    inside[...] = False
    inside[tuple(own)] = True
    return padded, inside


def _select_for_windows(work: RankWindows, backend: Backend) -> Kernel:
    return rank_windows if backend is CPU else _rank_windows_on_gpu


RANK_AXES = {
    name: Primitive(
        name,
        "out? a weights? - where?",
        _check_axes,
        lambda *_: rank_axes,
        fixed=(op,),
        views=(DATA,),
    )
    for name, op in ORDER_OPS.items()
}
RANK_GROUPS = Primitive(
    "group_reduce.order",
    "out? values weights? index -",
    _check_groups,
    lambda *_: rank_groups,
    lengths="size",
    views=(DATA,),
    index=Index.TUPLE | Index.PLAN,
    labels=True,
)
RANK_WINDOWS = Primitive(
    "rolling.order", "out? a - - -", _check_windows, _select_for_windows, lengths="size pad"
)

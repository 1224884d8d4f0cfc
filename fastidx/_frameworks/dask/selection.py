"""Order statistics of slices that are larger than a chunk, without moving the chunks.

A quantile takes two passes. The first samples each chunk at known ranks, which brackets the wanted
values. The second keeps only what lies within the brackets. `mode` and `nunique` merge the counts
of each chunk's values. Either way the kernel ends the work, on the few values that decide it.
"""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.graph_manipulation import bind
from dask.task_spec import TaskRef

from ... import _cpu
from ..._engine.backends import CPU
from ..._engine.memory import dense_copy, to_host
from ..._families.reduce.axes import order_axes
from ..._model.calls import Call, OrderAxes
from ..._model.dtypes import native
from ..._model.order import Interpolation, OrderSpec, Statistic
from ..._model.specs import Array, Shape, ShapeDtype
from .graph import Graph, Grid, Place, item_at, places, run_kernel, tree
from .slots import take

_FEW_QUANTILES = 4  # for more, sorting a chunk is faster than comparing it with each bracket


class _Sample(NamedTuple):
    values: Array
    weights: Array  # each stands for this many sorted values of its chunk, itself the first
    slack: int  # by how much the weights up to any value may exceed the count up to it
    gap: Array  # a NaN or NaT, if there was any


class _Bracket(NamedTuple):
    """The values of ranks `low` and `high` are at least `least` and at most `most`."""

    low: int
    high: int
    share: float
    least: Any
    most: Any


class _Search(NamedTuple):
    """What the first pass over a slice tells the second."""

    total: int  # of its values
    gap: Array
    brackets: list[_Bracket]  # none if there are no values, or a gap is the result


def _line_of(shape: Shape, chunk: Array, where: Array | None) -> tuple[Array, Array]:
    """The values that take part, as a line; and one of their gaps, if any."""
    a = np.broadcast_to(chunk, shape)
    line = a.ravel() if where is None else a[np.broadcast_to(where, shape)]
    line = line if a.dtype.isnative else dense_copy(line, native(a.dtype))
    gaps = line != line
    if not gaps.any():
        return line, np.empty(0, line.dtype)
    return line[~gaps], to_host(line[gaps])[:1].copy()


def _of_line(work: OrderAxes, how: OrderSpec, line: Array) -> Array:
    own = OrderAxes(line.shape, (0,), work.op, how._replace(stacks=True))
    result = ShapeDtype((len(how.q),), how.dtype)
    return run_kernel(order_axes, CPU, own, result, line, None, None, None)


def _sample(*chunk: Any) -> _Sample:
    line, gap = _line_of(*chunk)
    step = math.isqrt(len(line) // 2) + 1  # so that the sample and a bracket are of like size
    ranks = np.arange(0, len(line), step)
    weights = np.minimum(step, len(line) - ranks)
    if len(line):  # the greatest value closes the last bracket
        ranks, weights = np.append(ranks, len(line) - 1), np.append(weights, 0)
    return _Sample(to_host(take(np.sort(line), ranks, 0, 1)), weights, step - 1, gap)


def _bracket(how: OrderSpec, *samples: _Sample) -> _Search:
    values, weights, slacks, gaps = zip(*samples, strict=True)
    pooled, gap = np.concatenate(values), np.concatenate(gaps)[:1]
    order = pooled.argsort()
    up_to = np.concatenate(weights)[order].cumsum()
    if not len(pooled) or (len(gap) and not how.skips_nan):
        return _Search(0, gap, [])
    brackets, total, slack = [], int(up_to[-1]), sum(slacks)
    for q in how.q:
        low, share = _cpu.rank_of(total, q, how.method)
        high = low + (share > 0)
        ends = np.minimum(up_to.searchsorted([low, high + slack], "right"), len(order) - 1)
        brackets.append(_Bracket(low, high, share, *pooled[order[ends]]))
    return _Search(total, gap, brackets)


def _within(search: _Search, *chunk: Any) -> tuple[int, list[tuple[list[int], Array]]]:
    """The second pass over a chunk: how many values it has, and a pair for each bracket.

    A pair has the numbers of values below `least`, up to `least` and up to `most`; and the values
    that lie strictly between the two.
    """
    line, found = _line_of(*chunk)[0], []
    if is_sorted := len(search.brackets) > _FEW_QUANTILES and type(line) is np.ndarray:
        line = np.sort(line)
    for *_, least, most in search.brackets:
        if is_sorted:
            below, inside = int(line.searchsorted(least)), line[: line.searchsorted(most, "right")]
            inside = inside[below:]
        else:
            reaches = line >= least
            below = len(line) - int(np.count_nonzero(reaches))
            inside = line[reaches & (line <= most)]
        counts = [below, below + int(np.count_nonzero(inside == least)), below + len(inside)]
        found.append((counts, to_host(inside[(inside > least) & (inside < most)])))
    return len(line), found


def _select(who: str, work: OrderAxes, shape: Shape, search: _Search, *parts: Any) -> Array:
    how, results = work.order_spec, []
    if not search.brackets:
        return _of_line(work, how, search.gap).reshape(shape)
    for k, (low, high, share, least, most) in enumerate(search.brackets):
        counts, kept = zip(*(found[k] for _, found in parts), strict=True)
        below, up_to_least, up_to_most = np.sum(counts, axis=0)
        if below > low or up_to_most <= high or sum(count for count, _ in parts) != search.total:
            raise ValueError(
                f"{who}: the array's values changed between two passes over it; persist() it first"
            )
        line = np.concatenate([[least], np.sort(np.concatenate(kept)), [most]])
        pair = line[np.clip(np.array([low, high]) - up_to_least + 1, 0, len(line) - 1)]
        results.append(_of_line(work, how._replace(q=(share,), method=Interpolation.LINEAR), pair))
    return np.array(results, how.dtype).reshape(shape)


def _counted(*chunk: Any) -> tuple[Array, Array]:
    values, counts = np.unique(_line_of(*chunk)[0], return_counts=True)
    return to_host(values), to_host(counts)


def _merge_counts(*parts: tuple[Array, Array]) -> tuple[Array, Array]:
    values, counts = map(np.concatenate, zip(*parts, strict=True))
    distinct, slots = np.unique(values, return_inverse=True)
    return distinct, np.bincount(slots, counts, len(distinct)).astype(np.int64)


def _of_counts(work: OrderAxes, shape: Shape, counted: tuple[Array, Array]) -> Array:
    values, counts = counted
    if work.order_spec.statistic is Statistic.MODE:
        values = values[counts == counts.max(initial=0)]
    return _of_line(work, work.order_spec, values).reshape(shape)


def in_passes(
    call: Call[OrderAxes], grid: Grid, inputs: Any, result: Grid, targets: dict[Place, Place]
) -> da.Array:
    """Each chunk of `grid` holds part of one slice, whose result is at its place in `targets`."""
    work, slices = call.work, defaultdict(list)
    for place in places(grid):
        slices[targets[place]].append(place)

    def each(graph: Graph, arrays: Any, target: Place, *task: Any) -> list[Any]:
        return [
            graph.add(*task, item_at(grid, place), *(graph.chunk(x, place) for x in arrays))
            for place in slices[target]
        ]

    graph = Graph(call, result, *inputs, layout=grid)
    if work.order_spec.statistic in (Statistic.MODE, Statistic.NUNIQUE):
        for target in slices:
            counted = tree(graph, each(graph, inputs, target, _counted), _merge_counts)
            graph.add(_of_counts, work, item_at(result, target), counted, place=target)
        return graph.array()
    graph.backend = CPU  # since these chunks are no arrays
    for target in slices:
        graph.add(_bracket, work.order_spec, *each(graph, inputs, target, _sample), place=target)
    searches = graph.array()
    # Without this, Dask would keep every chunk in memory from the first pass to the second.
    again = [x if x is None else bind(x, searches, seed=searches.name) for x in inputs]
    graph = Graph(call, result, searches, *again)
    for target in slices:
        search = TaskRef((searches.name, *target))
        parts = each(graph, again, target, _within, search)
        graph.add(_select, call.who, work, item_at(result, target), search, *parts, place=target)
    return graph.array()

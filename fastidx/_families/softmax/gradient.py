"""The gradients of softmax."""

import math

from ..._engine.dispatch import invoke
from ..._model import calls
from ..._model.indexing import Bounds
from ..._model.operands import SortedLabels, View
from ..._model.specs import DATA, INDEX
from ..gradients.backward import Backward, Gradients, rule
from ..gradients.groupings import Indexed
from ..labels.sorting import INVERSE, SortOptions
from ..reduce.gradient import by_segments


@rule.register
def _softmax(work: calls.Softmax, step: Backward) -> Gradients:
    scales, index = work.scales, step.operands[INDEX]
    if isinstance(scales, calls.SegmentReduce):
        grouping = by_segments(scales, work.table, step)
    elif work.sorts:
        indexing = scales.indexing
        bounds = Bounds.RAISE if type(index) is SortedLabels else indexing.bounds
        slots = invoke(INVERSE, SortOptions(indexing.lengths, bounds), index=index)
        grouping = Indexed(step.xp, indexing.with_slots(math.prod(indexing.entries)), slots)
    else:
        grouping = Indexed(step.xp, scales.indexing, index)
    y = step.wide(step.result)
    g = step.wide(step.g)
    data = step.operands[DATA]
    shape = grouping.shape
    means = grouping.total(g, weights=y)
    if type(data) is not View or data.dtype != y.dtype or DATA not in step.wanted:
        return step.share(DATA, shape, y * (g - grouping.spread(means)))
    # Two sums onto the table under the view, so that no row is stored for each entry.
    first, second = (
        step.share(DATA, shape, z, y)[DATA] for z in (g, grouping.spread_lazily(means))
    )
    return {DATA: first - second}

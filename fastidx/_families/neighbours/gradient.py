"""The gradients of shifts and of the top few, whose results are copies of values."""

from ..._engine.dispatch import invoke
from ..._model.calls import Shift, TopValues
from ..._model.indexing import Bounds, IndexKind, IndexSpec
from ..._model.specs import DATA, INDEX
from ..gradients.backward import Backward, Gradients, rule
from ..gradients.groupings import scatter_new
from .shift import SHIFT, ShiftOptions
from .top import in_one_axis


@rule.register
def _shift(work: Shift, step: Backward) -> Gradients:
    back = ShiftOptions(work.axis, work.groups, -work.n, 0)
    g = invoke(SHIFT, back, data=step.g, index=step.operands[INDEX])
    return step.share(DATA, work.shape, g)


@rule.register
def _top_values(work: TopValues, step: Backward) -> Gradients:
    flat = in_one_axis(work, tuple(step.g.shape))
    along = IndexSpec(IndexKind.ALONG, work.axis, Bounds.DROP)
    places, g = step.operands[INDEX].reshape(flat), step.g.reshape(flat)
    return step.share(DATA, work.shape, scatter_new(step.xp, work.shape, along, places, g))

"""The gradients of matrix products."""

from ..._engine.dispatch import invoke
from ..._model import calls
from ..._model.specs import DATA, INDEX, OUT, WEIGHTS, WHERE
from ..gradients.backward import Backward, Gradients, rule
from ..indexing.gather import materialize
from .gather_matmul import GATHER_MATMUL, OUTER_SUMS, NoOptions, OuterOptions
from .matmul import MATMUL, MatmulOptions


@rule.register
def _matmul(work: calls.Matmul, step: Backward) -> Gradients:
    (a, b), g = step.operands[DATA:INDEX], step.g
    found = {OUT: g} if work.adds else {}
    if DATA in step.wanted:
        back = invoke(MATMUL, MatmulOptions(), data=g, weights=materialize(b).T)
        found |= step.share(DATA, a.shape, back)
    if WEIGHTS in step.wanted:
        back = invoke(MATMUL, MatmulOptions(), data=materialize(a).T, weights=g)
        found |= step.share(WEIGHTS, b.shape, back)
    return found


@rule.register
def _gather_matmul(work: calls.GatherMatmul, step: Backward) -> Gradients:
    x, table, index = step.operands[DATA:WHERE]
    found: Gradients = {}
    if DATA in step.wanted:
        turned = step.xp.moveaxis(table, 1, 2)
        back = invoke(GATHER_MATMUL, NoOptions(), data=step.g, weights=turned, index=index)
        found |= step.share(DATA, x.shape, back)
    if WEIGHTS in step.wanted:
        outer = invoke(
            OUTER_SUMS, OuterOptions(table.shape[0]), data=x, weights=step.g, index=index
        )
        found |= step.share(WEIGHTS, table.shape, outer)
    return found


@rule.register
def _outer_sums(work: calls.OuterSums, step: Backward) -> Gradients:
    x, y, index = step.operands[DATA:WHERE]
    found: Gradients = {}
    for role, rows, table in ((DATA, y, step.xp.moveaxis(step.g, 1, 2)), (WEIGHTS, x, step.g)):
        if role in step.wanted:
            back = invoke(GATHER_MATMUL, NoOptions(), data=rows, weights=table, index=index)
            found |= step.share(role, step.operands[role].shape, back)
    return found

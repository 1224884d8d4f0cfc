"""The gradients of windows and fold."""

from ..._model import calls
from ..._model.specs import DATA
from ..gradients.backward import Backward, Gradients, rule
from ..gradients.sliding import Folded


@rule.register
def _windows(work: calls.Windows, step: Backward) -> Gradients:
    g, windows = step.g, work.windows
    if len({w.axis for w in windows}) == len(windows):
        return step.share(DATA, work.shape, Folded(step.xp, g.shape, work.shape, windows).total(g))
    for w in reversed(windows):  # an axis is named twice, and then its step is 1
        covered = list(g.shape[:-1])
        covered[w.axis] += (w.size - 1) * w.dilation
        covered[w.axis] = covered[w.axis] if w.step == 1 else work.shape[w.axis]
        g = Folded(step.xp, g.shape, tuple(covered), (w,)).total(g)
    return step.share(DATA, work.shape, g)


@rule.register
def _fold(work: calls.Fold, step: Backward) -> Gradients:
    return step.of_reduction(Folded(step.xp, work.shape, step.call.result.shape, work.windows))[0]

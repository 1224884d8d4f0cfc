"""The way into the families' gradient rules."""

from ..._model.specs import INDEX

# Importing these registers their rules.
from ..fold import gradient as _fold  # noqa: F401
from ..indexing import gradient as _indexing  # noqa: F401
from ..neighbours import gradient as _neighbours  # noqa: F401
from ..products import gradient as _products  # noqa: F401
from ..reduce import gradient as _reduce  # noqa: F401
from ..scan import gradient as _scan  # noqa: F401
from ..softmax import gradient as _softmax  # noqa: F401
from .backward import Backward, Gradients, rule
from .needs import is_constant


def gradients(step: Backward) -> Gradients:
    """The gradients of a call's operands, by role. A role is missing if its gradient is 0."""
    for x in (step.g, *step.operands[:INDEX]):
        if x is not None and step.xp.numpy_type(x.dtype).kind == "c":
            raise TypeError(f"{step.call.who}: gradients are for real floats, not complex numbers")
    work = step.call.work
    return {} if not step.wanted or is_constant(work) else rule(work, step)

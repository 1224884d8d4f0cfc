"""How a result depends on its operands, and so what its gradient rule needs to be kept."""

from collections.abc import Set
from typing import Any

from ..._model import calls
from ..._model.operands import Operands
from ..._model.ops import DECAYING, PAIRED, SET, ResultKind, State
from ..._model.order import Statistic
from ..._model.specs import DATA, OUT, WEIGHTS
from .backward import reads_values
from .derivatives import RULES

RESULT = -1  # beside the roles, in what `needs` returns
_FACTORS = frozenset({DATA, WEIGHTS})
_LINEAR = frozenset({State.SUM, State.MEAN, State.FIRST, State.LAST, *DECAYING})


def is_constant(work: Any) -> bool:
    """Whether the result has no gradient, because it holds counts, positions, ranks or the like."""
    if type(work) in (calls.Bin, calls.Edges, calls.Rank, calls.TopPlaces):
        return True
    if not hasattr(work, "op"):
        return False
    if work.op.state is State.ORDER:  # a gradient only compares with the LOW and HIGH of a quantile
        return calls.how_of(work).statistic not in (Statistic.QUANTILE, Statistic.MODE)
    return work.op.result_kind is ResultKind.COUNT or not (
        work.op.state in RULES or work.op.state in DECAYING
    )


def is_linear(work: Any, roles: Set[int | None]) -> bool:
    """Whether the result is linear in these operands together, but for a fill or `initial`."""
    if roles >= _FACTORS or not roles <= {OUT, *_FACTORS} or is_constant(work):
        return False
    if type(work) in (calls.Links, calls.PeakSums):
        return roles == {DATA}
    if not hasattr(work, "op"):
        return type(work) is not calls.Softmax
    if work.op is SET:
        return True
    states = {State.SUM} if WEIGHTS in roles else _LINEAR
    return work.op.state in states and not work.op.skips_nan


def needs(work: object, operands: Operands) -> frozenset[int]:
    """Which of OUT, DATA, WEIGHTS and RESULT the gradient reads. It may read any index or mask."""
    if type(work) is calls.Softmax:
        return frozenset({RESULT})
    factors = frozenset() if operands[WEIGHTS] is None else _FACTORS
    if not hasattr(work, "op") or is_constant(work):
        return factors
    if work.op.state is State.ORDER:
        return factors | {DATA, RESULT}
    if work.op.state in DECAYING:
        return frozenset([DATA] * work.op.skips_nan)
    if not reads_values(work.op) and not (factors and work.op.state in PAIRED):
        return factors
    reads_result = RULES[work.op.state].reads_result or work.op.take_sqrt
    return factors | {OUT, DATA, *[RESULT] * reads_result}

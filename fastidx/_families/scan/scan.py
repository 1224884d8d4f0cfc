"""Scans: an op over each prefix of an axis."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from ..._engine.backends import CPU, Backend, Kernel, backend_of
from ..._engine.memory import allocate, extremes_of
from ..._engine.primitive import Index, Primitive
from ..._engine.unfilled import refuse_entry
from ..._model.arguments import as_axis, require_real
from ..._model.calls import Call, Scan
from ..._model.dtypes import FLOAT64, INT64
from ..._model.fills import fill_of, given_or_gap, no_label
from ..._model.operands import SortedLabels
from ..._model.ops import DECAYING, OPS, Op, State, Use, as_op, reduction_for
from ..._model.ranges import check_by
from ..._model.reduce_options import require_ddof_used
from ..._model.reducing import check_reducing
from ..._model.specs import Array, DType, Specs
from ..labels.by import dense_labels, sorted_by
from ..reduce.windows import counting, kernels_give

# The gradient of "ewm" is made of these sums.
_DECAYED_SUM = OPS["logsumexp"]._replace(name="decayedsum", state=State.DECAYEDSUM, empty=0)


def _as_alpha(who: str, op: Op, alpha: Any) -> float:
    if op.state not in DECAYING:
        if alpha is not None:
            raise ValueError(f'{who}: alpha goes with "ewm" and "nanewm" only')
        return 0.0
    if alpha is None:
        raise ValueError(f'{who}: "{op.name}" needs alpha')
    require_real(who, "alpha", alpha)
    if not 0 < alpha <= 1:
        raise ValueError(f"{who}: alpha is {alpha}, but must be more than 0 and at most 1")
    return float(alpha)


class ScanOptions(NamedTuple):
    op: str
    axis: int = 0
    reverse: bool = False
    alpha: float | None = None
    ddof: float = 0
    dtype: DTypeLike | None = None
    groups: int | None = None  # how many, if `by` tells
    fill: object = None


def _check_op(who: str, x: Specs, op: Op, options: ScanOptions) -> Call[Scan]:
    _, axis, reverse, alpha, ddof, dtype, groups, fill = options
    require_ddof_used(who, (op,), ddof)
    shape = x.data.shape
    axis, alpha = as_axis(who, axis, len(shape)), _as_alpha(who, op, alpha)
    if x.index is not None:
        check_by(who, x.index, axis, shape[axis])
    found = check_reducing(who, op, x, shape, range(0), shape, dtype, ddof)
    reduction, written = found.reduction, found.result.dtype
    if op.state is State.EWM and alpha == 1:  # older values have no weight, even infinite ones
        reduction = reduction_for(who, OPS[op.name.replace("ewm", "last")], FLOAT64, FLOAT64)
    # The kernels give the reduction's fill to the places that have no label.
    unlabelled = given_or_gap(who, fill, written)
    empty = fill_of(who, op, written, fill, reduction.skips_nan)
    reduction = reduction._replace(fill=unlabelled or empty.fill, unfilled=empty.unfilled)
    is_given = (
        kernels_give(op, empty.fill) if op.empty is None else empty == fill_of(who, op, written)
    )
    blank = empty.fill if reduction.skips_nan and not is_given else None
    needs_labels = unlabelled is None and groups is not None
    work = Scan(shape, axis, op, reduction, bool(reverse), alpha, groups, blank, needs_labels)
    return found.call(work)


def _by_table(work: Scan, out: Array, a: Array, _: None, by: object, where: None) -> None:
    if by is not None:
        by, groups = dense_labels("scan", by, work.groups)
        work = work._replace(groups=groups)
    CPU.scan(work, out, a, None, by, None)


def _by_sorting(work: Scan, out: Array, a: Array, _: None, by: object, where: None) -> None:
    groups = None if by is None else sorted_by("scan", by, work.groups, out)
    backend_of(out).scan(work, out, a, None, groups, None)


def require_labels(labels: Array, dtype: DType) -> None:
    if extremes_of(labels)[0] < 0:
        refuse_entry(no_label("scan", dtype), labels < 0)


def _kernel(backend: Backend) -> Kernel:
    return _by_table if backend is CPU else _by_sorting


def _with_gaps(work: Scan, out: Array, a: Array, _: None, by: Any, where: None) -> None:
    """A scan that refuses places without a label, or fills those that have had no values."""
    backend = backend_of(out)
    if work.needs_labels:
        require_labels(by.labels if type(by) is SortedLabels else by, out.dtype)
    if work.blank is None:
        _kernel(backend)(work, out, a, None, by, None)
        return
    counts = allocate("scan", out.shape, INT64, backend)
    _kernel(backend)(work._replace(**counting(a.dtype)), counts, a, None, by, None)
    empty = counts == 0
    _kernel(backend)(work, out, a, None, by, None)
    backend.copy(out, work.blank.array(), empty)


def _select(work: Scan, backend: Backend) -> Kernel:
    return _with_gaps if work.needs_labels or work.blank is not None else _kernel(backend)


def _primitive(key: str, op_of: Callable[[str, str], Op]) -> Primitive[ScanOptions]:
    return Primitive(
        key,
        "out? a - by? -",
        ScanOptions,
        lambda who, x, options: _check_op(who, x, op_of(who, options.op), options),
        _select,
        lengths="groups",
        index=Index.PLAN,
        labels=True,
        replaces=True,
    )


SCAN = _primitive("scan", partial(as_op, use=Use.SCAN))
DECAYED_SUMS = _primitive("scan.decayed", lambda *_: _DECAYED_SUM)

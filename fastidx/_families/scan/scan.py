"""Scans: an op over each prefix of an axis."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from ..._engine.backends import CPU, Backend, Kernel, backend_of
from ..._engine.dispatch import invoke
from ..._engine.masks import counting
from ..._engine.memory import allocate
from ..._engine.primitive import Index, Primitive
from ..._model.arguments import as_axis, as_integer
from ..._model.calls import Call, Scan
from ..._model.dtypes import COMPLEX128, FLOAT64
from ..._model.fills import fill_of, given_or_gap
from ..._model.ops import (
    DECAYING,
    OPS,
    Op,
    Reduction,
    State,
    Use,
    as_op,
    reduction_for,
    require_other,
)
from ..._model.ranges import check_by, check_line
from ..._model.reduce_options import AxesOptions, require_ddof_used
from ..._model.reducing import check_reducing
from ..._model.specs import Array, Scalar, Specs
from ..labels.by import dense_labels, require_labels, sorted_by
from ..reduce.axes import BY_NAME
from ..reduce.windows import kernels_give
from .decay import by_and_on, check_decay, log_decays

# The gradient of "ewm" is made of these sums.
_DECAYED_SUM = OPS["logsumexp"]._replace(name="decayedsum", state=State.DECAYEDSUM, empty=0)


class ScanOptions(NamedTuple):
    op: str
    axis: int = 0
    reverse: bool = False
    alpha: float | None = None
    ddof: float = 0
    dtype: DTypeLike | None = None
    groups: int | None = None  # how many there are, if `by` is Labels or a Plan
    fill: object = None
    limit: int | None = None
    halflife: float | None = None
    has_nat: bool = False  # `on` was of dates or durations


def _as_limit(who: str, op: Op, limit: object) -> int | None:
    if limit is None:
        return None
    if op.name != "nanlast":
        raise ValueError(f'{who}: limit goes with "nanlast" only')
    if (places := as_integer(who, "limit", limit)) < 0:
        raise ValueError(f"{who}: limit is {places}, but must be 0 or more")
    return min(places, sys.maxsize)


def _recent(reduction: Reduction, limit: int) -> Reduction:
    """A forward fill of up to `limit` places, which the kernels read from the field `ddof`."""
    return reduction._replace(state=State.RECENT, skips_nan=True, ddof=float(limit))


def _check_op(who: str, x: Specs, op: Op, options: ScanOptions) -> Call[Scan]:
    ddof, groups, fill = options.ddof, options.groups, options.fill
    require_ddof_used(who, (op,), ddof)
    require_other(who, op, x.weights is not None, False)
    shape, (by, on), masked = x.data.shape, by_and_on(x.index), x.where is not None
    axis, limit = as_axis(who, options.axis, len(shape)), _as_limit(who, op, options.limit)
    alpha, halflife = check_decay(who, op, options.alpha, options.halflife, on)
    if by is not None:
        check_by(who, by, axis, shape[axis])
    if on is not None:
        check_line(who, "on", on, axis, shape[axis])
    found = check_reducing(who, op, x, shape, [axis], shape, options.dtype, ddof)
    reduction, written = found.reduction, found.result.dtype
    if halflife:
        reduction = reduction._replace(state=DECAYING[op.state], domain=COMPLEX128)
    elif op.state is State.EWM and alpha == 1:  # older values have no weight, even infinite ones
        reduction = reduction_for(who, OPS[op.name.replace("ewm", "last")], FLOAT64, FLOAT64)
    # The kernels give the reduction's fill to the places that have no label.
    unlabelled, may_lack = given_or_gap(who, fill, written), reduction.skips_nan or masked
    empty = fill_of(who, op, written, fill, may_lack)
    reduction = reduction._replace(fill=unlabelled or empty.fill, unfilled=empty.unfilled)
    if op.empty is None:
        kernel_gives_it = reduction.skips_nan and kernels_give(op, empty.fill)
    else:
        kernel_gives_it = empty == fill_of(who, op, written)
    if limit is not None and reduction.skips_nan:
        reduction = _recent(reduction, limit)
    blank = empty.fill if may_lack and not kernel_gives_it else None
    needs_labels = unlabelled is None and groups is not None
    own = bool(options.reverse), alpha, groups, blank, needs_labels
    return found.call(Scan(shape, axis, op, reduction, *own, halflife, options.has_nat, limit))


def _by_table(work: Scan, out: Array, a: Array, second: object, by: object, where: object) -> None:
    if by is not None:
        by, groups = dense_labels("scan", by, work.groups, out.size)
        work = work._replace(groups=groups)
    CPU.scan(work, out, a, second, by, where)


def _by_sorting(
    work: Scan, out: Array, a: Array, second: object, by: object, where: object
) -> None:
    groups = None if by is None else sorted_by("scan", by, work.groups, out)[1:]
    backend_of(out).scan(work, out, a, second, groups, where)


def _kernel(backend: Backend) -> Kernel:
    return _by_table if backend is CPU else _by_sorting


def _without_values(work: Scan, out: Array, a: Array, second: object, *rest: object) -> Array:
    """A mask of the places that have had no value, or with a limit, none that is recent enough."""
    own, dtype, pairs = counting(work, a.dtype)
    if work.limit is not None:  # 1 where the last place that `where` has kept is recent, or NaN
        ones = Reduction(State.RECENT, FLOAT64, ones=True, fill=Scalar.zero(FLOAT64))
        own, dtype = own._replace(reduction=_recent(ones, work.limit)), FLOAT64
    backend = backend_of(out)
    counts = allocate("scan", out.shape, dtype, backend)
    _kernel(backend)(own, counts, a, second if pairs else None, *rest)
    return ~(counts > 0)


def _gaps_in(out: Array) -> Any:
    return invoke(BY_NAME["nancount"], AxesOptions("nancount", ()), data=out) == 0


def _in_steps(work: Scan, out: Array, a: Array, second: object, index: Any, where: object) -> None:
    """A scan that goes by times, refuses places without a label, or fills those without values."""
    backend, (by, on) = backend_of(out), by_and_on(index)
    if work.needs_labels:
        require_labels("scan", by, out.dtype)
    if on is not None:
        second = log_decays(work, on, by, backend)
    is_recent, empty = work.reduction.state is State.RECENT, None
    if work.blank is not None and not is_recent:
        empty = _without_values(work, out, a, second, by, where)
    _kernel(backend)(work, out, a, second, by, where)
    if work.blank is not None:
        backend.copy(out, work.blank.array(), _gaps_in(out) if empty is None else empty)


def select_scan(work: Scan, backend: Backend) -> Kernel:
    has_steps = work.needs_labels or work.blank is not None or work.halflife
    return _in_steps if has_steps else _kernel(backend)


def _primitive(key: str, op_of: Callable[[str, str], Op]) -> Primitive[ScanOptions]:
    return Primitive(
        key,
        "out? a other? by? where?",
        ScanOptions,
        lambda who, x, options: _check_op(who, x, op_of(who, options.op), options),
        select_scan,
        lengths="groups",
        index=Index.PLAN | Index.TUPLE,
        labels=True,
        replaces=True,
    )


# With `on`, the index is a tuple of any labels and of the times.
SCAN = _primitive("scan", partial(as_op, use=Use.SCAN))
DECAYED_SUMS = _primitive("scan.decayed", lambda *_: _DECAYED_SUM)

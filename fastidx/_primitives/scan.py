"""Scans: an op over each prefix of an axis."""

from typing import Any

from .._core.backends import CPU, Backend, Kernel, backend_of
from .._core.primitive import Index, Primitive
from .._model.arguments import as_axis, require_real
from .._model.calls import Call, Scan
from .._model.ops import DECAYING, OPS, Op, State, Use, as_op
from .._model.ranges import check_by
from .._model.reducing import check_reducing
from .._model.specs import Array, Specs
from .by import dense_labels, sorted_by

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


def _check_op(
    who: str,
    x: Specs,
    op: Op,
    axis: Any,
    reverse: Any,
    alpha: Any,
    ddof: Any,
    dtype: Any,
    groups: Any,
) -> Call[Scan]:
    shape = x.data.shape
    axis, alpha = as_axis(who, axis, len(shape)), _as_alpha(who, op, alpha)
    if x.index is not None:
        check_by(who, x.index, axis, shape[axis])
    found = check_reducing(who, op, x, shape, range(0), shape, dtype, ddof)
    reduction = found.with_fill(op)
    return found.call(Scan(shape, axis, op, reduction, bool(reverse), alpha, groups))


def _check(
    who: str,
    x: Specs,
    op: Any,
    axis: Any,
    reverse: Any,
    alpha: Any,
    ddof: Any,
    dtype: Any,
    groups: Any,
) -> Call[Scan]:
    return _check_op(who, x, as_op(who, op, Use.SCAN), axis, reverse, alpha, ddof, dtype, groups)


def _by_table(work: Scan, out: Array, a: Array, _: None, by: Any, where: None) -> None:
    if by is not None:
        by, groups = dense_labels("scan", by, work.groups)
        work = work._replace(groups=groups)
    CPU.scan(work, out, a, None, by, None)


def _by_sorting(work: Scan, out: Array, a: Array, _: None, by: Any, where: None) -> None:
    groups = None if by is None else sorted_by("scan", by, work.groups, out)
    backend_of(out).scan(work, out, a, None, groups, None)


def _select(work: Scan, backend: Backend) -> Kernel:
    return _by_table if backend is CPU else _by_sorting


_TRAITS: dict[str, Any] = {
    "lengths": "groups",
    "index": Index.PLAN,
    "labels": True,
    "replaces": True,
}
SCAN = Primitive("scan", "out? a - by? -", _check, _select, **_TRAITS)
DECAYED_SUMS = Primitive(
    "scan.decayed", "out? a - by? -", _check_op, _select, fixed=(_DECAYED_SUM,), **_TRAITS
)

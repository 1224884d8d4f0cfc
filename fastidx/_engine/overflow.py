"""Refusing a sum or a product of integers that has left its type.

The kernels wrap, so a total is right exactly if the true one fits. Mostly the greatest value and
the count show that it does. Otherwise the same work is done in doubles: a total that has wrapped is
a multiple of 2^64 away from that estimate, which is far more than the estimate's error.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._model.calls import OutMode, how_of, with_fills, with_how
from .._model.dtypes import FLOAT64, INT64, as_ticks, is_time
from .._model.fills import identity_of
from .._model.layout import unbroadcast
from .._model.operands import View
from .._model.ops import OPS, Op, Overflow, Reduction, State
from .._model.overflow import limits_of, magnitude_of, most_values, safe_count
from .._model.specs import Array, Scalar, Shape
from .backends import Kernel, backend_of, is_captured
from .memory import dense_copy, extremes_of, reduced_to_number
from .states import as_records
from .unfilled import any_refused, first_place

_NAT = -(2**63)
_TOO_FAR = 2.0**62  # a total that is further than this from its estimate has wrapped
# While the magnitudes of a sum's terms add up to less than this, its estimate is near enough.
_ESTIMATED_BELOW = 2**100
# How to name the result's type, in the functions that do not take both `dtype` and `out`.
_TYPE_NAMED_BY = {
    "matmul": "out=",
    "gather_matmul": "out=",
    "Accumulator": "dtype=",
    "histogram": "",
}


def _array_of(x: object) -> Any:
    return x.array if type(x) is View else x


def _mapped(x: object, change: Callable[[Any], Any]) -> Any:
    """An array or a View, with a function applied to its elements."""
    array = _array_of(x)
    new = np.broadcast_to(change(unbroadcast(array)), array.shape)
    return x._replace(array=new) if type(x) is View else new


def as_doubles(a: Any) -> Any:
    """A copy as float64, with NaN for NaT."""
    copy = dense_copy(as_ticks(a), FLOAT64)
    if is_time(a.dtype):
        backend_of(copy).copy(copy, np.asarray(np.nan), dense_copy(as_ticks(a), INT64) == _NAT)
    return copy


def _scalar_double(value: Scalar) -> Scalar:
    return Scalar.of(as_doubles(value.array()))


def _magnitude(x: Any) -> tuple[int, bool]:
    """The greatest magnitude among the values of an array or a View, and whether any is NaT."""
    # A view's whole table is quicker to read, unless the view is smaller.
    is_part = type(x) is View and math.prod(x.shape) < x.array.size
    values = x._replace(array=as_ticks(x.array)) if is_part else as_ticks(unbroadcast(_array_of(x)))
    low, high = extremes_of(values)
    has_nat = is_time(x.dtype) and low == _NAT
    if has_nat:
        low = reduced_to_number("nanmin", _array_of(x), x.dtype.newbyteorder("="))
    return max(0 if has_nat and low == _NAT else -low, high), has_nat


def _refuse(overflow: Overflow, state: State, wrapped: Any) -> None:
    if any_refused(wrapped):
        place = first_place(wrapped)
        total = "product" if state is State.PROD else "sum"
        wider = "a coarser unit" if is_time(overflow.dtype) else "floats"
        named_by = _TYPE_NAMED_BY.get(overflow.who, "dtype= or out=")
        raise OverflowError(
            f"{overflow.who}: the {total}{f' at {list(place)}' if place else ''} does not fit in "
            f"{overflow.dtype}. Convert the values to {wider}"
            + (named_by and f", or to let it wrap, name that type by {named_by}")
        )


def _compare(overflow: Overflow, state: State, totals: Any, estimates: object) -> None:
    """Refuse totals that are far from their estimates. NaT is right only where that is NaN."""
    with np.errstate(all="ignore"):
        apart = estimates - as_ticks(totals)
        wrapped = (apart > _TOO_FAR) | (apart < -_TOO_FAR)
    if is_time(totals.dtype):
        wrapped = wrapped | ((as_ticks(totals) == _NAT) & (estimates == estimates))
    _refuse(overflow, state, wrapped)


class Terms:
    """The values that go into totals, and their weights or None."""

    def __init__(self, overflow: Overflow, state: State, count: int, *factors: Any) -> None:
        """`count` is the most terms in one total."""
        self.overflow, self.state, self.count, self.factors = overflow, state, count, factors
        self.magnitudes = [1 if x is None else magnitude_of(x.dtype) for x in factors]
        self.has_nat = False

    def surely_fit(self, earlier: int | None = None) -> bool:
        """Whether the extremes of the factors show that no total can overflow.

        `earlier` is the greatest magnitude of what the totals hold already, if anything. It reads
        only as many of the factors as it needs to, from the smallest on.
        """
        room = limits_of(self.overflow.dtype)[1]
        if earlier is not None:
            room = room // max(earlier, 1) if self.state is State.PROD else room - earlier
        given = [k for k, x in enumerate(self.factors) if x is not None]
        if any(is_captured(_array_of(self.factors[k])) for k in given):
            self.has_nat = is_time(self.factors[0].dtype)
            return False
        for k in sorted(given, key=lambda k: _array_of(self.factors[k]).size):
            self.magnitudes[k], has_nat = _magnitude(self.factors[k])
            self.has_nat |= has_nat
            if self.count <= safe_count(self.state, math.prod(self.magnitudes), room):
                return True
        return False

    def require_fit(self, totals: Array, estimate: Callable[..., None]) -> None:
        """Refuse totals that have wrapped. `surely_fit` must have run first.

        `estimate(out, *factors)` finds the same totals in doubles.
        """
        estimates, factors = backend_of(totals).empty(totals.shape, FLOAT64), self.factors
        if self.has_nat:
            factors = (_mapped(factors[0], as_doubles), *factors[1:])
        estimate(estimates, *factors)
        _compare(self.overflow, self.state, totals, estimates)
        if factors[1] is not None and math.prod(self.magnitudes) * self.count >= _ESTIMATED_BELOW:
            # Terms that are far beyond the type could hide an overflow as they cancel.
            estimate(estimates, *(_mapped(x, lambda a: abs(as_doubles(a))) for x in factors))
            _refuse(self.overflow, self.state, estimates >= float(_ESTIMATED_BELOW))


def unwatched(work: object) -> Any:
    """The work with a sum that wraps, and never raises NeedsSlowPass."""
    overflow = how_of(work).overflow
    if overflow is None or not overflow.watched:
        return work
    return with_how(work, overflow=overflow._replace(watched=False))


def in_doubles(work: Any) -> Any:
    """The work that estimates the same totals."""
    how = how_of(work)
    own = Reduction(work.op.state, FLOAT64, how.skips_nan, fill=how.fill)
    own = own._replace(initial=how.initial and _scalar_double(how.initial))
    return with_fills(with_how(work, **own._asdict()), _scalar_double)


def _estimator(kernel: Kernel, work: object, others: Sequence[object]) -> Callable[..., None]:
    return lambda out, *factors: kernel(in_doubles(work), out, *factors, *others)


def require_totals(
    kernel: Kernel, work: Any, totals: Array, values: object, weights: object, *others: object
) -> None:
    """Refuse wrapped totals, which the kernel made of a work whose Reduction has an Overflow."""
    how = how_of(work)
    terms = Terms(how.overflow, work.op.state, most_values(work), values, weights)
    if not terms.surely_fit(how.initial and _magnitude(how.initial.array())[0]):
        terms.require_fit(totals, _estimator(kernel, work, others))


def require_near(work: Any, totals: Array, estimates: Array) -> Array:
    """The totals, after a comparison with the results of `in_doubles(work)`."""
    _compare(how_of(work).overflow, work.op.state, totals, estimates)
    return totals


# A reduction that is done in parts must fit after each part.


def _op_of(reduction: Reduction) -> Op:
    return OPS["prod" if reduction.state is State.PROD else "sum"]


def _bare(reduction: Reduction) -> Reduction:
    """The reduction that gives the plain totals, wrapped, and the identity for no values."""
    assert reduction.overflow is not None
    fill = identity_of(_op_of(reduction), reduction.overflow.dtype)
    return reduction._replace(initial=None, fill=fill, to_states=False, overflow=None)


def _totals_of(states: Array, reduction: Reduction) -> Array:
    assert reduction.overflow is not None
    backend = backend_of(states)
    totals = backend.empty(states.shape[:-1], reduction.overflow.dtype)
    backend.finish_states(totals, as_records(states), _bare(reduction), OutMode.OVERWRITTEN)
    return totals


def _require_together(reduction: Reduction, first: Any, second: object) -> None:
    """Refuse two arrays of totals whose sum or product would overflow."""
    assert reduction.overflow is not None
    state = _op_of(reduction).state
    combine = operator.mul if state is State.PROD else operator.add
    if combine(_magnitude(first)[0], _magnitude(second)[0]) > limits_of(first.dtype)[1]:
        with np.errstate(all="ignore"):
            estimates = combine(as_doubles(first), as_doubles(second))
            totals = combine(as_ticks(first), as_ticks(second))
        _compare(reduction.overflow, state, totals[...].view(first.dtype), estimates)


def require_mergeable(states: Array, later: Array, reduction: Reduction) -> None:
    if reduction.overflow is not None:
        _require_together(reduction, _totals_of(states, reduction), _totals_of(later, reduction))


def require_room_for_initial(states: Array, reduction: Reduction) -> None:
    if reduction.overflow is not None and reduction.initial is not None:
        totals = _totals_of(states, reduction)
        _require_together(reduction, totals, dense_copy(reduction.initial.array(), totals.dtype))


def require_room_for_part(
    kernel: Kernel, work: Any, shape: Shape, start: Array | None, *operands: Any
) -> None:
    """Refuse values that would overflow the stored states `start`, or new ones of this shape."""
    reduction, (values, weights, *others) = work.reduction, operands
    if reduction.overflow is None:
        return
    earlier = None if start is None else _totals_of(start, reduction)
    terms = Terms(reduction.overflow, work.op.state, most_values(work), values, weights)
    if terms.surely_fit(None if earlier is None else _magnitude(earlier)[0]):
        return
    alone = work._replace(reduction=_bare(reduction))
    totals = backend_of(values if start is None else start).empty(shape, reduction.overflow.dtype)
    kernel(alone, totals, *operands)
    terms.require_fit(totals, _estimator(kernel, alone, others))
    if earlier is not None:
        _require_together(reduction, earlier, totals)

"""The two passes of an exact sum.

The fast one keeps an estimate of each sum. Where that cannot tell a result, or is to be stored but
has lost something, the kernel raises NeedsSlowPass. The slow one then starts again, in fixed point.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, TypeVar

from .._cpu import NeedsSlowPass
from .._model.calls import OutMode, Reduce, Scatter
from .._model.dtypes import COMPLEX128, FLOAT64
from .._model.ops import OPS, Exact, Reduction, State
from .._model.specs import Array
from .backends import Kernel, backend_of
from .memory import dense_copy
from .overflow import require_mergeable, require_room_for_initial
from .states import as_records, new_states, words_of
from .unfilled import refuse

T = TypeVar("T")
_ESTIMATE_WORDS = 3  # a high part, a low part and the slack
_PLAIN_TOTAL = Reduction(State.SUM, FLOAT64, to_states=True, exact=Exact(False, fixed_point=True))


def run_passes(fast: Callable[[], T], slow: Callable[[], T]) -> T:
    """The result of `fast`, or if that raises NeedsSlowPass, of `slow`."""
    # In an `except` block, the traceback would keep the fast pass's memory.
    with suppress(NeedsSlowPass):
        return fast()
    return slow()


@lru_cache  # since the CPU backend knows a Reduction by its identity
def in_fixed_point(reduction: Reduction) -> Reduction:
    """An exact sum or mean in the form for its slow pass. Any other reduction is unchanged."""
    exact = reduction.exact
    return (
        reduction if exact is None else reduction._replace(exact=exact._replace(fixed_point=True))
    )


def work_in_fixed_point(work: Any) -> object:
    return work._replace(reduction=in_fixed_point(work.reduction))


def reduction_of(states: Array, reduction: Reduction) -> Reduction:
    """The form of the reduction that these stored states belong to."""
    return reduction if states.shape[-1] == words_of(reduction) else in_fixed_point(reduction)


def fixed_point_states(states: Array, reduction: Reduction) -> Array:
    """Convert stored estimates to states for `in_fixed_point(reduction)`; others are unchanged.

    The high and the low double of each estimate are summed in fixed point. A stored estimate has
    lost nothing, so that is its exact total.
    """
    fixed, backend = in_fixed_point(reduction), backend_of(states)
    if fixed.exact is None or states.shape[-1] == words_of(fixed):
        return states
    shape, words = states.shape[:-1], words_of(_PLAIN_TOTAL) - 1
    result = new_states(shape, fixed, backend)
    work = Reduce((*shape, 2), (len(shape),), OPS["sum"], _PLAIN_TOTAL)
    totals = 2 if fixed.domain == COMPLEX128 and not fixed.exact.splits else 1
    for k in range(totals):  # each write ends in a position, which the next one overwrites
        terms = states[..., k * _ESTIMATE_WORDS :][..., :2].view(FLOAT64)
        records = as_records(result[..., k * words :][..., : words + 1])
        backend.reduce(work, records, terms, None, None, None)
    backend.copy(result[..., totals * words :], states[..., totals * _ESTIMATE_WORDS :])
    return result


def until_certain(
    attempt: Callable[[Reduction, Iterable[Array]], T], reduction: Reduction, *states: Array
) -> T:
    """Call `attempt` with a reduction and its stored states, again in fixed point if need be.

    An attempt that raises NeedsSlowPass must not have changed the states.
    """

    def slow() -> T:
        converted = (fixed_point_states(x, reduction) for x in states)
        return attempt(in_fixed_point(reduction), converted)

    if any(x.shape[-1] != words_of(reduction) for x in states):  # some are in fixed point already
        return slow()
    return run_passes(lambda: attempt(reduction, states), slow)


def merged_states(states: Array, later: Array, reduction: Reduction) -> Array:
    """Each state merged with the later one at its place. It may overwrite and return `states`."""
    require_mergeable(states, later, reduction)

    def attempt(own: Reduction, both: Iterable[Array]) -> Array:
        first, second = both
        first = dense_copy(first) if own.exact and not own.exact.fixed_point else first
        backend_of(first).merge_states(as_records(first), as_records(second), own)
        return first

    return until_certain(attempt, reduction, states, later)


def finish_states(out: Array, states: Array, reduction: Reduction, mode: OutMode) -> None:
    backend = backend_of(states)
    if reduction.unfilled and (empty := states[..., -1] < 0).any():
        refuse(reduction.unfilled, empty)
    require_room_for_initial(states, reduction)

    def attempt(own: Reduction, given: Iterable[Array]) -> None:
        trial = dense_copy(out) if own.exact and mode is OutMode.INCLUDED else out
        (records,) = map(as_records, given)
        backend.finish_states(trial, records, own, mode)
        if trial is not out:
            backend.copy(out, trial)

    until_certain(attempt, reduction, states)


def _update(kernel: Kernel, work: Scatter, out: Array, *operands: object) -> None:
    """The fast pass of a scatter, which must leave `out` as it was if it raises."""
    assert work.reduction is not None and work.reduction.exact is not None
    if out.size <= math.prod(work.indexing.shape):
        trial = dense_copy(out)
        kernel(work, trial, *operands)
        backend_of(out).copy(out, trial)
    else:  # it is cheaper to add everything twice, which gives the same estimates
        dry_run = work.reduction._replace(exact=work.reduction.exact._replace(dry_run=True))
        kernel(work._replace(reduction=dry_run), out, *operands)
        kernel(work, out, *operands)


def in_two_passes(kernel: Kernel, reduction: Reduction | None) -> Kernel:
    """Wrap a kernel so that it runs again in fixed point if an exact sum is in doubt.

    The kernel must end in results, not in states. For any other reduction it is returned as it is.
    """
    if reduction is None or reduction.exact is None:
        return kernel

    def run(work: object, out: Array, *operands: object) -> None:
        updates = type(work) is Scatter and work.mode is not OutMode.OVERWRITTEN
        fast: Kernel = partial(_update, kernel) if updates else kernel
        run_passes(
            lambda: fast(work, out, *operands),
            lambda: kernel(work_in_fixed_point(work), out, *operands),
        )

    return run

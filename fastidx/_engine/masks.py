"""Results that `where` leaves without values, in ops whose states do not show that."""

from typing import Any

from .._model.calls import how_of
from .._model.dtypes import BOOL, FLOAT64, INT64
from .._model.ops import EXTREMES, OPS, Moment, Op, State
from .._model.specs import Array, DType, Scalar, Specs
from .backends import Kernel, backend_of
from .exact import in_two_passes
from .memory import plain_reduction


def needs_filling(x: Specs, op: Op, fill: object) -> bool:
    """Whether results that `where` empties need the fill written afterwards, in a second step."""
    return x.where is not None and (op.state in EXTREMES or fill is not None)


def reducer(kernel: Kernel, work: Any) -> Kernel:
    """A kernel that reduces axes, groups or segments, with the passes that `work` needs."""
    main = in_two_passes(kernel, work.reduction)
    if not work.fills_unmasked:
        return main

    def run(
        work: Any, out: Array, a: object, weights: object, index: object, where: object
    ) -> None:
        backend = backend_of(out)
        found, count = backend.empty(out.shape, BOOL), plain_reduction("count", BOOL, BOOL)
        kernel(work._replace(op=OPS["count"], reduction=count), found, a, None, index, where)
        missing = ~found
        main(work, out, a, weights, index, where)
        backend.copy(out, work.reduction.fill.array(), missing)

    return run


def counting(work: Any, dtype: DType) -> tuple[Any, DType, bool]:
    """A Rolling or a Scan that counts the values of this type that `work` takes.

    Also returns the type of the counts, and whether they need the second array.
    """
    how, op = how_of(work), OPS["nancount"]
    if how.state is State.COMOMENTS and how.skips_nan:
        pairs = how._replace(moment=Moment.COUNT, fill=Scalar.zero(FLOAT64), unfilled="")
        return work._replace(op=op, reduction=pairs, blank=None), FLOAT64, True
    own = plain_reduction("nancount" if how.skips_nan else "count", dtype, INT64)
    return work._replace(op=op, reduction=own, blank=None), INT64, False

"""Integer extremes whose values do not fit the type in which the kernel has to compare them.

That happens in an atomic update, which compares in the type of `out`, and where int64 meets uint64.
"""

from typing import Any

import numpy as np

from ..._engine.backends import Kernel, backend_of, is_captured
from ..._engine.memory import dense_copy, reduced_to_number
from ..._model.calls import Reduce, Scatter
from ..._model.dtypes import native
from ..._model.layout import unbroadcast
from ..._model.operands import View
from ..._model.ops import State, reduction_for
from ..._model.overflow import limits_of
from ..._model.specs import Array, Scalar


def compare_exactly(
    kernel: Kernel, alone: Kernel, work: Scatter | Reduce, out: Array, data: Any, *others: object
) -> None:
    """Run `kernel` on values clipped to the range of `work.bounded_by`.

    That is wrong only where a clipped value wins. `alone` finds those winners: it reduces the
    values in their own type, without the old contents of `out` or an initial value.
    """
    assert work.bounded_by is not None
    array, backend = data.array if type(data) is View else data, backend_of(out)
    dtype, (low, high) = native(array.dtype), limits_of(work.bounded_by)
    values = unbroadcast(array)
    least, most = own_low, own_high = limits_of(dtype)
    if not is_captured(values):
        least, most = (
            reduced_to_number(op, values, dtype) if values.size else 0 for op in ("min", "max")
        )
    if low <= least and most <= high:
        kernel(work, out, data, *others)
        return
    winners, is_min = None, work.op.state is State.MIN
    if least < low if is_min else most > high:
        reduction = reduction_for("", work.op, dtype, dtype)._replace(fill=Scalar.zero(dtype))
        winners = backend.empty(out.shape, dtype)
        alone(work._replace(reduction=reduction), winners, data, *others)
        outside = winners < low if is_min else winners > high
    clipped = dense_copy(values, dtype)
    clipped.clip(max(low, own_low), min(high, own_high), out=clipped)
    clipped = np.broadcast_to(clipped, array.shape)
    kernel(work, out, data._replace(array=clipped) if type(data) is View else clipped, *others)
    if winners is not None:
        backend.copy(out, winners, outside)

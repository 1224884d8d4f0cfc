"""Checking the arrays of a plan that has come from outside, since the kernels trust them."""

import math

from .._model.dtypes import INT64
from .._model.indexing import BOUNDS
from .._model.operands import SortedLabels
from .._model.specs import Array, Shape
from .backends import device_of
from .memory import dense_copy


def checked_groups(arrays: list[Array], entries: int, sizes: Shape, bounds: str) -> list[Array]:
    """Copies of `unique`, `offsets` and `order`, or a ValueError if one leads outside an array."""
    if any(x.ndim != 1 or (x.size and x.dtype.kind not in "iu") for x in arrays):
        raise ValueError("this plan is damaged: its arrays are not lines of integers")
    unique, offsets, order = (dense_copy(x, INT64) for x in arrays)
    with device_of(order):
        fits = (
            bounds in BOUNDS
            and (len(order) == entries or (bounds == "drop" and len(order) < entries))
            and len(offsets) == len(unique) + 1
            and (int(offsets[0]), int(offsets[-1])) == (0, len(order))
            and (offsets[1:] > offsets[:-1]).all()
            and (unique[1:] > unique[:-1]).all()
            and ((unique >= 0) & (unique < math.prod(sizes))).all()
            and ((order >= 0) & (order < entries)).all()
        )
    if not fits:
        raise ValueError("this plan is damaged: its arrays do not fit each other")
    return [unique, offsets, order]


def trusted_plan(plan: SortedLabels) -> SortedLabels:
    """The plan, checked if it has not been yet. Its arrays must be NumPy's or CuPy's.

    The values of its labels need no check, since the kernels treat them as they do any index.
    """
    if plan.checked:
        return plan
    if plan.labels.dtype.kind not in "iu":
        raise ValueError("this plan is damaged: its labels are not integers")
    groups = checked_groups(list(plan[1:4]), plan.labels.size, plan.sizes, plan.bounds)
    return SortedLabels._make((plan.labels, *groups, plan.sizes, plan.bounds, False, True))

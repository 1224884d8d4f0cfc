"""The arguments `by` and `on`, which label or time the places of one axis."""

import math
from typing import Any

from .._engine.adapters import framework_of
from .._engine.primitive import Primitive
from .._inputs.conversion import as_zoned
from .._model.dtypes import as_ticks, is_time
from .._model.operands import Operands, SortedLabels, unwrap
from .._model.ranges import ticks_of
from .._model.specs import INDEX
from .labels import Labels, require_aligned_labels


def as_by(who: str, by: Any, plain: bool = False) -> tuple[Any, int | None]:
    """The index that `by` stands for, and its number of groups if it brings one.

    With `plain`, a plan is replaced by its array of labels.
    """
    if type(by) is Labels:
        return by._index, by._size
    if type(plan := unwrap(by)) is SortedLabels:
        return (by._framework_plan or plan).labels if plain else by, math.prod(plan.sizes)
    if type(by) is tuple and any(hasattr(x, "__len__") or type(x) is Labels for x in by):
        raise TypeError(f"{who}: by must be one array of labels; fx.factorize makes one of a tuple")
    return list(by) if type(by) is tuple else by, None


def aligned_by(
    primitive: Primitive[Any], operands: Operands, axis: object
) -> tuple[Any, int | None]:
    """`as_by` for operands whose index is `by`, after the check of their labelled axes."""
    by = operands[INDEX]
    if by is None:
        return None, None
    if type(by) is Labels:
        require_aligned_labels(primitive, operands, axis)
    return as_by(primitive.who, by)


def as_times(who: str, on: object, name: str, length: object) -> tuple[object, Any, bool]:
    """`on` and a length along it as numbers, and whether `on` held dates or durations.

    A duration becomes a Fraction: its length in the unit of `on`.
    """
    if not framework_of(on):
        on, _ = as_zoned(who, "on", on)  # a duration is the same in any zone
        if is_time(on.dtype):
            return as_ticks(on), ticks_of(who, name, length, on.dtype), True
    return on, length, False

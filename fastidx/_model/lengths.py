"""Lengths that are not plain integers.

A check may be given symbolic lengths: PyTorch's under `torch.compile`, or the cache's own. So it
only adds, multiplies, divides and compares them, and never hashes one or hands it to NumPy.
"""

from abc import ABC
from functools import singledispatch
from typing import Any

from .specs import Shape


class SymbolicLength(ABC):  # noqa: B024
    """The classes that stand for a length derive from this one, or are registered with it."""


class _Unknown(SymbolicLength):
    """Nothing can be said of it: every comparison is false."""

    def _compare(self, other: object) -> bool:
        return False

    def _compute(self, other: object) -> "_Unknown":
        return self

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare
    __add__ = __radd__ = __mul__ = __rmul__ = _compute

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "?"


# How many entries a mask selects, where a framework does not have its values yet.
UNKNOWN: Any = _Unknown()


@singledispatch
def decide(condition: object) -> bool:
    """The truth of a comparison of symbolic lengths. Each framework registers its own way."""
    return bool(condition)


def known_true(condition: object) -> bool:
    """Whether a comparison of lengths holds; False also if nobody can tell yet.

    A check that raises only where something is surely wrong lets a traced call pass. The call is
    checked again when it runs.
    """
    return condition if type(condition) is bool else decide(condition)


def differ(first: Shape, second: Shape) -> bool:
    """Whether two shapes surely differ."""
    if len(first) != len(second):
        return True
    for k, n in enumerate(first):  # a generator would take three times as long
        if (unequal := n != second[k]) is not False and known_true(unequal):
            return True
    return False


class NotConcrete(TypeError, ValueError):
    """The result's shape depends on values that a framework does not have yet."""


def require_known(who: str, shape: Shape) -> None:
    if any(n is UNKNOWN for n in shape):
        raise NotConcrete(
            f"{who}: the result's shape depends on the values of a mask, which is lazy or "
            'traced; use an index of integers, with bounds="drop" to skip some'
        )

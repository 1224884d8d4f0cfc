"""The axes of a piece of work, with each operand's strides along them: the structs of axes.cuh."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .._model.specs import Shape
from . import sources
from .buffers import Buffer, alignment
from .schedule import AxesStruct, divide_up, words

OPERANDS = sources.enumeration("axes.cuh", "Operand")
_NEAR_AXES = sources.constant("axes.cuh", "kNearAxes")


class Axis(NamedTuple):
    length: int
    strides: Shape  # for each operand

    def stride(self, operand: str) -> int:
        return self.strides[OPERANDS[operand]]

    def with_strides(self, **strides: int) -> "Axis":
        return Axis(
            self.length, tuple(strides.get(o, self.strides[k]) for o, k in OPERANDS.items())
        )

    def in_steps_of(self, n: int) -> "Axis":
        return Axis(self.length // n, tuple(n * stride for stride in self.strides))

    def in_tiles_of(self, n: int) -> "Axis":
        """As `in_steps_of`, but the last step may be cut short."""
        return self.in_steps_of(n)._replace(length=divide_up(self.length, n))


def axis(length: int, **strides: int) -> Axis:
    return Axis(length, tuple(strides.get(operand, 0) for operand in OPERANDS))


def axes(shape: Shape, **strides: Sequence[int]) -> list[Axis]:
    none = (0,) * len(shape)
    columns = zip(*(strides.get(operand, none) for operand in OPERANDS), strict=True)
    return [Axis(length, own) for length, own in zip(shape, columns, strict=True)]


def broadcast_strides(a: Buffer, ndim: int, end: int | None = None) -> Shape:
    """The strides of `a` when it is broadcast to `ndim` axes, with its last axis at `end - 1`.

    Any leading axes that do not fit must have length 1, and are left out.
    """
    end = ndim if end is None else end
    own = tuple(stride if n > 1 else 0 for n, stride in zip(a.shape, a.strides, strict=True))
    return ((0,) * end + own)[a.ndim :] + (0,) * (ndim - end)


def size(group: Iterable[Axis]) -> int:
    return math.prod(each.length for each in group)


def split_axes(group: Sequence[Axis], chosen: Collection[int]) -> tuple[list[Axis], list[Axis]]:
    """The axes that have these numbers, and the others."""
    return (
        [each for d, each in enumerate(group) if d in chosen],
        [each for d, each in enumerate(group) if d not in chosen],
    )


def nearest_last(group: Iterable[Axis], *operands: str) -> list[Axis]:
    """In an order that gives neighbouring threads neighbouring elements of the first operand."""
    return sorted(group, key=lambda each: [-abs(each.stride(operand)) for operand in operands])


def merged(group: Iterable[Axis]) -> list[Axis]:
    """The same elements in the same order, on as few axes as can be, but at least one."""
    result: list[Axis] = []
    for each in group:
        if each.length == 1:
            continue
        if result and result[-1].strides == tuple(s * each.length for s in each.strides):
            each = Axis(result.pop().length * each.length, each.strides)
        result.append(each)
    return result or [axis(1)]


def axis_struct(each: Axis) -> Shape:
    """The struct Axis, with the multiplier and shift that divide a 63-bit number by its length."""
    length = max(each.length, 1)
    shift = (length - 1).bit_length()
    return length, (((1 << shift) - length) << 64) // length + 1, shift, *each.strides


def divisor_struct(n: int) -> Shape:
    """The struct Divisor."""
    shift = (n - 1).bit_length()
    return n, (((1 << shift) - n) << 32) // n + 1, shift


_UNUSED_AXIS = words(*axis_struct(axis(1)))


def axes_struct(group: Sequence[Axis]) -> AxesStruct:
    outermost, *inner = merged(group)
    structs = [axis_struct(each) for each in reversed(inner)]
    padding = _UNUSED_AXIS * (_NEAR_AXES - len(inner))
    near = size(group), len(inner), outermost.strides, *structs[:_NEAR_AXES], padding
    return AxesStruct(near, sum(structs[_NEAR_AXES:], ()), len(inner))


def in_words(
    group: list[Axis], itemsize: int, others: Iterable[Axis], offsets: Iterable[int]
) -> tuple[list[Axis], str]:
    """Lay out a copy from `values` to `out` in the widest words that its alignment allows.

    `others` and `offsets` are whatever else goes into the addresses. Returns the axes and the word.
    """
    *outer, inner = merged([*group, axis(itemsize, values=1, out=1)])
    if inner != axis(inner.length, values=1, out=1):
        return [*outer, inner], "Word<1>"
    strides = [
        each.stride(operand)
        for each in (*outer, *others)
        for operand in ("values", "out")
        if each.length > 1
    ]
    word = alignment(inner.length, *strides, *offsets)
    return [*outer, inner.in_steps_of(word)], f"Word<{word}>"

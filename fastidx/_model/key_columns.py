"""A column of keys, in the forms in which the kernel reads one."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from .specs import Array, DType, Shape


class Layout(IntEnum):
    """As `KeyChunk::Layout` in _kernels/keys/reader.h, which describes each."""

    NUMBERS = 0
    TIMES = 1
    DIGITS = 2
    PADDED = 3
    OFFSETS = 4
    VIEWS = 5


class Digit(NamedTuple):
    """Integers as one digit of the numbers that stand for tuples of keys."""

    values: Any
    low: int  # what stands for 0; anything less is a missing key
    base: int


class Chunk(NamedTuple):
    layout: Layout
    items: Array
    valid: Array | None = None  # a bit for each key, from the lowest of each byte on
    first_bit: int = 0
    buffers: tuple[Array, ...] = ()
    digits: Sequence[Digit] = ()

    @property
    def size(self) -> int:
        return self.items.size - (self.layout is Layout.OFFSETS)


class Column(NamedTuple):
    chunks: Callable[[], Iterable[Chunk]]  # some are made as they are asked for
    shape: Shape
    dtype: DType  # of the keys
    text: bool = False  # strings of any length are `str`, not `bytes`
    pads: bool = False  # their keys get a type of NumPy's, if that changes none
    # For a categorical column, whose chunks hold positions in another: that column, and which of
    # its keys belong to each chunk.
    categories: Any = None
    category_spans: Sequence[slice] = ()
    ordered: bool = False  # the keys sort as the categories are listed
    # Where NumPy has no type for the keys, such as times with a zone: the column to take them from.
    source: Any = None

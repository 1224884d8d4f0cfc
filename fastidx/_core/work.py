"""Plain descriptions of checked work: all that the front end tells a backend."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[tuple[int, ...], np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]


class Rows(NamedTuple):
    """An indexed view: an element lies `rows * stride` bytes beyond where `array` has it."""

    array: Array  # of the view's shape, showing row 0 everywhere
    rows: Array  # int64, -1 where dropped; broadcasts to `array`
    stride: int
    drops: bool

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def ndim(self) -> int:
        return self.array.ndim


Data: TypeAlias = Array | Rows


class Values(NamedTuple):
    """What an op takes in. Each part broadcasts to the shape of the work."""

    data: Data
    weights: Data | None = None
    mask: Array | None = None
    conjugate: bool = False


class Groups(NamedTuple):
    """Entries `order[offsets[k]:offsets[k + 1]]` go to slot `unique[k]`. All dense int64."""

    unique: Array  # a reduction on the CPU also takes None, for slots 0, 1, ...
    offsets: Array
    order: Array


class Indexing(NamedTuple):
    """`axes` axes of an array, from `axis` on, give way to `entry_dims` axes, making `shape`."""

    shape: Shape
    axis: int
    axes: int
    entry_dims: int
    # One array per indexed axis, or one of flat positions in all of them.
    terms: tuple[Array, ...]
    bounds: str  # a public mode, or "labels": raise, on negative entries too
    along: bool = False  # the index broadcasts to all of `shape`, not just the entry axes
    groups: Groups | None = None  # the same index, sorted; `terms` may then be empty


class Reduction(NamedTuple):
    kernel: str  # a name in _kernels/ops/ops.h
    domain: DType  # what it computes in: int64 for any integers, float64 or complex128
    via: DType | None = None  # what values are cast to first
    root: bool = False
    ddof: float = 0
    initial: Array | None = None  # takes part in every result
    fill: Array | None = None  # the result of no values, in the result's type
    # Stored states, which only the CPU has; _kernels/kernels.h describes them.
    to_states: bool = False
    start: Array | None = None
    first_position: int = 0


class Slide(NamedTuple):
    """Windows along one axis: window k takes places `k * step + j * dilation - before`."""

    axis: int
    size: int
    step: int
    dilation: int
    before: int
    windows: int


class RollingPass(NamedTuple):
    """Windows over several axes take a pass each, which hands the op's states on to the next."""

    of_states: bool
    to_states: bool
    unit: int  # what a place along this axis counts in an arg position
    min_count: float  # for the ops that count their values

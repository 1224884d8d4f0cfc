"""A checked call: all that a backend, a gradient rule or a framework needs to know of it.

Each is a frozen, hashable value. Its `work` says what is computed, with a class for each family.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar, cast

from .indexing import Indexing
from .ops import Op, Overflow, Reduction
from .order import OrderSpec, Ties
from .ranges import RangeSpec
from .specs import DType, Scalar, Shape, ShapeDtype
from .windows import Border, WindowSpec

Work = TypeVar("Work")


class Call(NamedTuple, Generic[Work]):
    who: str  # the function, as errors name it
    result: ShapeDtype  # before it is converted to the type of `out`, if that differs
    work: Work
    in_place: bool = True  # the kernels write `out` itself, if there is one
    widened: bool = False  # the result is a total, in the wide type that its op chose
    narrows: bool = False  # `out` may be unable to hold the result, which is then an error


class SeveralOps(NamedTuple):
    """The work of a tuple of ops: a Call for each, over the same data and the same grouping."""

    calls: tuple[Call[Any], ...]
    weighted: tuple[bool, ...]  # which of them get the weights


class OutMode(IntEnum):
    """What becomes of the old contents of `out`; as `OutMode` in _kernels/ops/kinds.h."""

    OVERWRITTEN = 0  # slots without values get the fill
    INCLUDED = 1  # slots without values keep their bits; in the others the old value takes part
    EXCLUDED = 2  # as INCLUDED, but the old value takes no part


class Gather(NamedTuple):
    indexing: Indexing
    fill: Scalar
    fresh: bool  # nobody else sees the result, so a bad index may be found after the first write
    planned: bool = False  # the index is a plan
    sparse_grad: bool = False


class Resolve(NamedTuple):
    """The flat slot of each entry of an index, or -1."""

    indexing: Indexing


class Sort(NamedTuple):
    """The entries of an index, in the order of their slots."""

    indexing: Indexing


class Scatter(NamedTuple):
    """Any op over the groups that an index makes: a scatter, or a reduction by group."""

    indexing: Indexing
    op: Op
    reduction: Reduction | None  # None for "set"
    mode: OutMode
    atomic: bool = False
    kernels_convert: bool = True  # for "set": from the type of the values to that of `out`
    bounded_by: DType | None = None  # integers must be brought into this type's range first
    narrows: str = ""  # the function's name, if it must refuse values that `out` cannot hold
    fills_unmasked: bool = False  # as in Reduce


class Reduce(NamedTuple):
    """Any op over axes."""

    shape: Shape  # that the data, the weights and `where` broadcast to
    axes: Shape
    op: Op
    reduction: Reduction
    conjugate: bool = False  # the data is conjugated first, as in vecdot
    moved_axis: int | None = None  # this axis of the data and of the weights is first moved last
    fills_unmasked: bool = False  # slices that `where` empties need the fill written afterwards
    bounded_by: DType | None = None  # as in Scatter


class SegmentReduce(NamedTuple):
    """Any op over the stretches of an axis that offsets mark."""

    shape: Shape
    axis: int
    op: Op
    reduction: Reduction
    fills_unmasked: bool = False  # as in Reduce


class SegmentLabels(NamedTuple):
    """The segment of each place of an axis, or -1."""

    length: int


class Softmax(NamedTuple):
    """Softmax in two steps: a reduction finds each group's scales, which are then applied.

    A group's scales are its greatest value, and the factor that makes its shares add up to 1.
    """

    scales: Scatter | SegmentReduce
    table: Shape  # of the scales, with a row for every group
    sorts: bool = False  # there may be far more groups than entries, so only those that occur count


class Windows(NamedTuple):
    """A view of sliding windows."""

    shape: Shape  # that they slide over
    windows: tuple[WindowSpec, ...]


class Restride(NamedTuple):
    """A view with any strides. Whether it stays inside the array is seen when it is made."""

    shape: Shape
    strides: Shape
    offset: int
    writeable: bool


class Rolling(NamedTuple):
    """Any op over sliding windows.

    Windows over several axes may take a pass along each, which hands states on to the next. One
    such pass is a Rolling too, with `from_states` or `to_states` set.
    """

    shape: Shape
    windows: tuple[WindowSpec, ...]
    op: Op
    reduction: Reduction
    min_count: int
    # The result of windows with under min_count values, where the kernel does not give it itself.
    blank: Scalar | None = None
    from_states: bool = False
    to_states: bool = False
    unit: int = 1  # how much an arg op's position grows with each place along this axis
    border: Border = Border.NONE
    footprint: bytes = b""  # if given, a boolean for each place of a window, in C order
    is_plain: bool = True  # there is no footprint, no `other` and no `where`


class PeakSums(NamedTuple):
    """For each window, the sum of the terms at the places where the key is greatest.

    The gradient of a rolling extreme counts and shares its ties with this.
    """

    rolling: Rolling


class OrderAxes(NamedTuple):
    """An order statistic over axes."""

    shape: Shape
    axes: Shape
    op: Op
    order_spec: OrderSpec
    own: Shape = ()  # for the ranks of windows that have become slices: as in OrderWindows


class OrderGroups(NamedTuple):
    """An order statistic over the groups that labels make."""

    indexing: Indexing
    op: Op
    order_spec: OrderSpec


class OrderWindows(NamedTuple):
    """An order statistic over sliding windows."""

    shape: Shape
    windows: tuple[WindowSpec, ...]
    op: Op
    order_spec: OrderSpec
    border: Border
    footprint: bytes = b""  # as in Rolling
    own: Shape = ()  # for a rank: the place within a window that is ranked


class RangeReduce(NamedTuple):
    """Any op over ranges of an axis, which may overlap."""

    shape: Shape
    axis: int
    range_spec: RangeSpec
    op: Op
    how: Reduction | OrderSpec
    min_count: int = 1  # for a Reduction: with fewer values, a range gets its fill
    unlabelled: Scalar | None = None  # the result of a place without a label; None refuses one


class Scan(NamedTuple):
    """Any op over the prefixes of an axis, or of each group along it."""

    shape: Shape
    axis: int
    op: Op
    reduction: Reduction
    reverse: bool
    alpha: float
    groups: int | None  # as in RangeSpec
    blank: Scalar | None = None  # as in Rolling, for the places that have had no values
    needs_labels: bool = False  # a place without one is refused, and does not get the fill
    halflife: float = 0  # if given, the index is a tuple that ends in times, which this measures
    has_nat: bool = False  # as in RangeSpec
    limit: int | None = None  # the most places after a value that it fills

    @property
    def min_count(self) -> int:
        """1 if a place that has had no values must get the fill, and 0 if its state gives that."""
        return int(self.op.empty is None)


class Rank(NamedTuple):
    """The rank of each value along an axis, or within its group."""

    shape: Shape
    axis: int
    groups: int | None  # as in RangeSpec
    ties: Ties
    descending: bool


class TopPlaces(NamedTuple):
    """The places of the k best values along an axis, or of each group."""

    shape: Shape
    axis: int
    groups: int | None  # as in RangeSpec
    k: int
    largest: bool
    size: int | None  # with `by`, the groups that the result has


class TopValues(NamedTuple):
    """The values at such places, which are its index."""

    shape: Shape
    axis: int
    fill: Scalar
    unfilled: str  # as in Reduction


class Shift(NamedTuple):
    """The value that is n places earlier along an axis, or within the group."""

    shape: Shape
    axis: int
    groups: int | None  # as in RangeSpec
    n: int
    fill: Scalar
    needs_labels: bool  # as in Scan


class Fold(NamedTuple):
    """Any op over the elements of the windows that cover each place."""

    shape: Shape  # of the array of windows
    windows: tuple[WindowSpec, ...]
    op: Op
    reduction: Reduction | None  # None for "set"
    fill: Scalar  # for the places that no window covers
    kernels_convert: bool = True  # as in Scatter


class Bin(NamedTuple):
    """The bin of each value, or -1."""

    thresholds: bytes  # as `thresholds_of` gives them
    dtype: DType  # of the thresholds


class Edges(NamedTuple):
    """The edges of bins, which follow from the type of the values alone."""

    data: bytes


class Matmul(NamedTuple):
    product: DType
    adds: bool  # to what `out` holds
    overflow: Overflow | None = None


class GatherMatmul(NamedTuple):
    product: DType
    indexing: Indexing  # of each row's matrix
    as_sum: Reduce  # the same, as a weighted sum through a view


class OuterSums(NamedTuple):
    """For each label, the sum of the outer products of the rows of two matrices that have it."""

    product: DType
    as_sum: Scatter  # the same, as a weighted sum by group


class Link(IntEnum):
    """What is summed over a row's links, column by column; as `Link` in _kernels/ops/links.h."""

    SHARES = 0  # the ties are counted, and the row's own term is divided by that; 0 if none
    TIES = 1  # the terms of the other rows, where the values are equal
    DEVIATIONS = 2  # those terms, times the own value less the other


class Links(NamedTuple):
    """Each entry links a row of one table, which the index names, with a row of another."""

    indexing: Indexing
    what: Link
    nan_as: float  # what NaN is compared as


def _how_field(work: Any) -> str:
    return next((x for x in ("reduction", "order_spec", "how") if x in work._fields), "")


def how_of(work: object) -> Any:
    """The Reduction or the OrderSpec of a work, or None."""
    return getattr(work, _how_field(work), None)


def with_how(work: Work, **changed: object) -> Work:
    """The work with these fields of its Reduction or OrderSpec replaced."""
    name, own = _how_field(work), cast(Any, work)
    return cast(Work, own._replace(**{name: getattr(own, name)._replace(**changed)}))


def with_fills(work: Work, change: Callable[[Scalar], Scalar]) -> Work:
    """The work with `change` applied to all that it writes for results without values."""
    fill, own = how_of(work).fill, cast(Any, work)
    others = {x: getattr(work, x, None) for x in ("fill", "blank", "unlabelled")}
    own = own._replace(**{name: change(x) for name, x in others.items() if x is not None})
    return cast(Work, with_how(own, fill=fill and change(fill)))

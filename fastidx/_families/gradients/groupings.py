"""The ways in which elements meet in a result. Each op's gradient is written once, over these."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, cast

from numpy.typing import DTypeLike

from ..._engine.dispatch import invoke
from ..._engine.namespace import ArrayNamespace
from ..._model.any_array import AnyArray
from ..._model.arguments import with_ones
from ..._model.indexing import Bounds, Indexing, IndexKind, IndexSpec
from ..._model.lengths import require_known
from ..._model.operands import SortedLabels, View
from ..._model.reduce_options import AxesOptions
from ..._model.specs import Shape
from ..indexing.gather import GATHER, GATHER_BY_LABELS, GatherOptions
from ..indexing.scatter import SCATTER_NEW, SCATTER_NEW_BY_LABELS, NewTableOptions
from ..indexing.views import RESOLVE, RESOLVE_LABELS, ResolveOptions, view_of
from ..reduce.axes import BY_NAME


class Total(NamedTuple):
    """An op that the rules themselves take over a grouping."""

    name: str
    empty: int  # what it gives for no elements


SUM, PRODUCT, HIGHEST_RANK = Total("sum", 0), Total("prod", 1), Total("max", -1)


def total_over_axes(
    x: AnyArray | View, axes: Shape, op: Total = SUM, weights: AnyArray | View | None = None
) -> AnyArray:
    """The reduced axes are kept."""
    options = AxesOptions(op.name, axes, keepdims=True, initial=op.empty)
    return invoke(BY_NAME[op.name], options, data=x, weights=weights)


class End(NamedTuple):
    """One end of a set of links: the row of a table that each entry names, in `axes` first axes."""

    table: Shape
    axes: int
    places: AnyArray
    index: Any  # the places, or their plan
    drops: bool

    @classmethod
    def of(cls, view: View) -> "End":
        return cls(tuple(view.array.shape), view.axes, view.places, view.sorted_places, view.drops)

    def view(self, array: object) -> View:
        return view_of(array, self.places, 0, self.axes, self.drops)


class Grouping(ABC):
    """Which elements go into which results."""

    discards = False  # whether an element may belong to no result
    overlaps = False  # whether it may belong to several

    def __init__(self, xp: ArrayNamespace, shape: Shape) -> None:
        self.xp, self.shape = xp, shape  # of the elements

    @abstractmethod
    def total(self, x: AnyArray, op: Total = SUM) -> AnyArray:
        """Reduce `x`, which broadcasts to the elements, to a value for each result."""

    @abstractmethod
    def spread(self, y: AnyArray) -> AnyArray:
        """For each element, the sum of `y` over its results; it broadcasts to the elements."""

    def spread_lazily(self, y: AnyArray) -> AnyArray | View:
        """As `spread`, but it may return a View in place of a copy."""
        return self.spread(y)

    def in_a_result(self, results: Shape) -> AnyArray:
        """A mask of the elements that are not discarded, given the shape of the results."""
        return self.spread(self.xp.full(results, True, self.xp.boolean))

    def per_row(self) -> "Grouping":
        """A grouping that gives the same counts and ranks, if possible from fewer elements."""
        return self

    def slots_of(self, view: View, checked: bool) -> "End | None":
        """The row of the results that each entry of a view goes to, if the elements are that view.

        It is None unless the entries are grouped as whole rows. Without `checked`, the places may
        be the caller's unchecked labels, so no kernel may read through a View of them.
        """
        return None

    def to_extremes(self, x: AnyArray, peak: AnyArray, y: AnyArray, sign: int) -> AnyArray | None:
        """Share `y` evenly among each result's ties in one step, or return None.

        NaN is compared as the infinity of this `sign`. With 0, it equals nothing.
        """
        return None

    def ranks(self) -> AnyArray:
        """Integers that rise in the order in which a result takes in its elements."""
        require_known("a gradient", self.shape)
        return self.xp.numbers(self.shape)

    def deviations(self, x: AnyArray, mean: AnyArray, y: AnyArray) -> AnyArray:
        """For each element, the sum over its results of `y * (x - mean)`."""
        if self.overlaps:  # an element then has no single mean to subtract first
            return x * self.spread(y) - self.spread(mean * y)
        return (x - self.spread(mean)) * self.spread(y)

    def ties(self, x: AnyArray, peak: AnyArray, ones: AnyArray) -> AnyArray:
        """For each result, the sum of `ones` over the elements that are at its `peak`."""
        return self.total(self.xp.where(x == self.spread(peak), ones, 0))

    def to_ties(self, x: AnyArray, peak: AnyArray, y: AnyArray) -> AnyArray:
        """For each element, the sum of `y` over the results at whose `peak` it is."""
        return self.xp.where(x == self.spread(peak), self.spread(y), 0)


class Alone(Grouping):
    """Each element has a result of its own."""

    def total(self, x: AnyArray, op: Total = SUM) -> AnyArray:
        return x

    def spread(self, y: AnyArray) -> AnyArray:
        return y


class OverAxes(Grouping):
    """The results keep their reduced axes."""

    def __init__(self, xp: ArrayNamespace, shape: Shape, axes: Shape) -> None:
        super().__init__(xp, shape)
        self.axes = axes

    def total(self, x: AnyArray, op: Total = SUM) -> AnyArray:
        return total_over_axes(self.xp.broadcast_to(x, self.shape), self.axes, op)

    def spread(self, y: AnyArray) -> AnyArray:
        if not self.xp.is_transposed:
            return y
        # A broadcast would become the framework's own sum, which is neither wide nor repeatable.
        ones = self.xp.broadcast_to(self.xp.full((), 1, y.dtype), self.shape)
        options = AxesOptions("sum", (), self.xp.numpy_type(y.dtype))
        return invoke(BY_NAME["sum"], options, data=ones, weights=y)

    def slots_of(self, view: View, checked: bool) -> End | None:
        entries = tuple(view.places.shape)
        if any(d >= len(entries) for d in self.axes):
            return None
        table = with_ones(self.shape, self.axes)
        places = self.xp.broadcast_to(self.xp.numbers(table[: len(entries)]), entries)
        return End(table, len(entries), places, places, False)


def scatter_new(
    xp: ArrayNamespace,
    table: Shape,
    index_spec: IndexSpec,
    index: object,
    x: AnyArray | View,
    op: tuple[str, float] = SUM,
    weights: AnyArray | None = None,
    dtype: DTypeLike | None = None,
) -> AnyArray:
    """A new table. `op` is an op's name, and what the slots hold that nothing goes to."""
    primitive = SCATTER_NEW_BY_LABELS if index_spec.kind is IndexKind.LABELS else SCATTER_NEW
    options = NewTableOptions(
        *index_spec, table, *op, xp.numpy_type(x.dtype if dtype is None else dtype)
    )
    return invoke(primitive, options, data=x, weights=weights, index=index)


class Indexed(Grouping):
    """Elements go to the slots of a table."""

    def __init__(self, xp: ArrayNamespace, indexing: Indexing, index: Any) -> None:
        self.xp, self.shape, self.indexing = xp, indexing.shape, indexing
        is_plan = type(index) is SortedLabels
        self.index, self.sorted_index = index.labels if is_plan else index, index
        self.discards = index.drops if is_plan else indexing.bounds is Bounds.DROP
        self.by_labels = indexing.index_spec.kind is IndexKind.LABELS

    @property
    def takes_rows(self) -> bool:
        """Whether each entry stands for a whole row: all of the table's other axes, unsliced."""
        return self.indexing.index_spec.kind not in (IndexKind.ALONG, IndexKind.KEY)

    def total(self, x: AnyArray, op: Total = SUM, weights: AnyArray | None = None) -> AnyArray:
        indexing = self.indexing
        return scatter_new(
            self.xp, indexing.whole, indexing.index_spec, self.sorted_index, x, op, weights
        )

    def spread(self, y: AnyArray) -> AnyArray:
        primitive = GATHER_BY_LABELS if self.by_labels else GATHER
        return invoke(primitive, GatherOptions(*self.indexing.index_spec), data=y, index=self.index)

    def places(self, like: AnyArray) -> AnyArray:
        """Each entry's flat slot, or -1, on the device of `like`."""
        options = ResolveOptions(*self.indexing.index_spec, self.indexing.table)
        primitive = RESOLVE_LABELS if self.by_labels else RESOLVE
        places = invoke(primitive, options, data=self.xp.device_like(like), index=self.index)
        return cast(AnyArray, self.xp.as_index(places, like))

    def spread_lazily(self, y: AnyArray) -> AnyArray | View:
        if not self.takes_rows:
            return self.spread(y)
        return view_of(y, self.places(y), self.indexing.axis, self.indexing.axes, self.discards)

    def slots_of(self, view: View, checked: bool) -> End | None:
        indexing, index = self.indexing, self.index
        if (
            not (self.takes_rows and indexing.is_direct)
            or indexing.axis
            or indexing.entry_dims != view.places.ndim
        ):
            return None
        is_flat = (
            indexing.bounds is Bounds.LABELS
            and type(index) is type(view.places)
            and index.dtype == view.places.dtype
        )
        places = (
            index
            if is_flat and not checked and self.xp.device_like(view.array) is None
            else self.places(view.array)
        )
        is_plan = type(self.sorted_index) is SortedLabels
        return End(
            indexing.table,
            indexing.axes,
            places,
            self.sorted_index if is_plan else places,
            self.discards,
        )

    def per_row(self) -> "Indexed":
        """The same grouping with one element for each entry of the index, if it takes rows."""
        if not self.takes_rows:
            return self
        indexing = self.indexing
        before = (1,) * indexing.axis
        after = (1,) * (len(indexing.table) - indexing.axis - indexing.axes)
        table, shape = before + indexing.lengths + after, before + indexing.entries + after
        return Indexed(self.xp, indexing._replace(table=table, shape=shape), self.sorted_index)


def present(x: object) -> AnyArray | None:
    """Which elements a View has not dropped; None for all."""
    if type(x) is not View or not x.drops:
        return None
    after = len(x.array.shape) - x.axis - x.axes
    places: AnyArray = x.places
    return (places >= 0)[(None,) * x.axis + (...,) + (None,) * after]

"""The ways in which elements meet in a result. Each op's gradient is written once, over these."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from .._api import reduce as reductions
from .._api.at import at
from .._api.fold import fold
from .._api.gather import gather, gather_along
from .._api.plan import Plan
from .._api.rolling import rolling
from .._api.scatter import scatter, scatter_along
from .._api.view import IndexedView, view
from .._api.windows import windows
from .._core.work import Shape, Slide
from .kit import Kit
from .primitives import peak_sums

# What an op gives where it has nothing to take in. "max" is only ever taken of positions.
NOTHING = {"sum": 0, "prod": 1, "max": -1}


def dense(x: Any) -> Any:
    return x.copy() if isinstance(x, IndexedView) else x


class Grouping(ABC):
    kit: Kit
    shape: Shape  # of the elements
    discards = False  # whether an element may belong to no result

    @abstractmethod
    def total(self, x: Any, op: str = "sum") -> Any:
        """Reduce what broadcasts to the elements, by an op of NOTHING."""

    @abstractmethod
    def spread(self, y: Any) -> Any:
        """For each element, the sum of `y` over its results; it broadcasts to the elements."""

    def spread_lazily(self, y: Any) -> Any:
        """The same, but perhaps as an indexed view."""
        return self.spread(y)

    def numbers(self) -> Any:
        """Integers that rise in the order in which a result takes in its elements."""
        return self.kit.numbers(self.shape)

    def deviations(self, x: Any, mean: Any, y: Any) -> Any:
        """For each element, the sum over its results of `y * (x - mean)`."""
        return (x - self.spread(mean)) * self.spread(y)

    def ties(self, x: Any, peak: Any, ones: Any) -> Any:
        """For each result, the sum of `ones` over the elements that are at its `peak`."""
        return self.total(self.kit.where(x == self.spread(peak), ones, 0))

    def to_ties(self, x: Any, peak: Any, y: Any) -> Any:
        """For each element, the sum of `y` over the results at whose `peak` it is."""
        return self.kit.where(x == self.spread(peak), self.spread(y), 0)


class Alone(Grouping):
    """Each element has a result of its own."""

    def __init__(self, kit: Kit, shape: Shape) -> None:
        self.kit, self.shape = kit, shape

    def total(self, x: Any, op: str = "sum") -> Any:
        return x

    def spread(self, y: Any) -> Any:
        return y


class OverAxes(Grouping):
    """The results keep their reduced axes."""

    def __init__(self, kit: Kit, shape: Shape, axes: Shape) -> None:
        self.kit, self.shape, self.axes = kit, shape, axes

    def total(self, x: Any, op: str = "sum") -> Any:
        whole = self.kit.broadcast_to(x, self.shape)
        return getattr(reductions, op)(whole, self.axes, keepdims=True, initial=NOTHING[op])

    def spread(self, y: Any) -> Any:
        return y


class Addressed(Grouping):
    """Elements go to the slots of a table."""

    def __init__(self, kit: Kit, table: Shape, bounds: str) -> None:
        self.kit, self.table, self.bounds, self.discards = kit, table, bounds, bounds == "drop"

    def blank(self, like: Any, op: str) -> Any:
        return self.kit.full(self.table, NOTHING[op], like.dtype)

    @cached_property
    def shape(self) -> Shape:  # type: ignore[override]
        nothing = self.kit.broadcast_to(self.kit.full((), False, bool), self.table)
        return tuple(self.spread_lazily(nothing).shape)


class Indexed(Addressed):
    """By the index of `gather`; with `flat`, by flat positions in that many axes."""

    def __init__(
        self, kit: Kit, table: Shape, index: Any, axis: int | None, bounds: str, flat: int = 1
    ) -> None:
        if isinstance(index, Plan):
            index, flat, bounds = index._labels, len(index._sizes), "drop"
        axis, flat = (0, len(table)) if axis is None else (axis % max(len(table), 1), flat)
        self.whole, self.index, self.axis = table, index, axis
        merged = (*table[:axis], math.prod(table[axis : axis + flat]), *table[axis + flat :])
        super().__init__(kit, merged, bounds)

    @classmethod
    def of_view(cls, kit: Kit, v: IndexedView) -> "Indexed":
        grouping = cls(kit, (*v._a.shape, 1), v._index, v._axis, "drop", v._axes)
        grouping.whole, grouping.table = grouping.whole[:-1], grouping.table[:-1]
        return grouping

    def total(self, x: Any, op: str = "sum", weights: Any = None, dtype: Any = None) -> Any:
        blank = self.kit.full(self.table, NOTHING[op], x.dtype if dtype is None else dtype)
        keywords = {"axis": self.axis, "bounds": self.bounds, "weights": weights}
        return scatter(blank, self.index, x, op, **keywords).reshape(self.whole)

    def _as_table(self, y: Any) -> Any:
        return y if tuple(y.shape) == self.table else y.reshape(self.table)

    def spread(self, y: Any) -> Any:
        return gather(self._as_table(y), self.index, self.axis, bounds=self.bounds)

    def spread_lazily(self, y: Any) -> Any:
        return view(self._as_table(y), self.index, self.axis, bounds=self.bounds)

    def per_row(self) -> "Indexed":
        """The same grouping with one element for each entry of the index."""
        after = len(self.table) - self.axis - 1
        if isinstance(self.index, tuple) or self.kit.numpy_type(self.index.dtype).kind == "b":
            return self
        table = (*[1] * self.axis, self.table[self.axis], *[1] * after)
        narrow = Indexed(self.kit, table, self.index, self.axis, self.bounds)
        return narrow if self.table == self.whole else self


class Along(Addressed):
    def __init__(self, kit: Kit, table: Shape, index: Any, axis: int | None, bounds: str) -> None:
        super().__init__(kit, table, bounds)
        self.index, self.axis = index, axis

    def total(self, x: Any, op: str = "sum") -> Any:
        return scatter_along(
            self.blank(x, op), self.index, x, op, axis=self.axis, bounds=self.bounds
        )

    def spread(self, y: Any) -> Any:
        return gather_along(y, self.index, self.axis, bounds=self.bounds)


class Keyed(Addressed):
    """By any index expression."""

    def __init__(self, kit: Kit, table: Shape, key: Any, bounds: str) -> None:
        super().__init__(kit, table, bounds)
        self.key = key

    def total(self, x: Any, op: str = "sum") -> Any:
        place = at(self.blank(x, op), bounds=self.bounds)[self.key]
        return {"sum": place.add, "prod": place.multiply, "max": place.max}[op](x)

    def spread(self, y: Any) -> Any:
        return at(y, bounds=self.bounds)[self.key].get()


class _Sliding(Grouping):
    def __init__(self, kit: Kit, shape: Shape, line: Shape, slides: list[Slide]) -> None:
        """`line` is the shape that the windows slide over."""
        self.kit, self.shape, self.line, self.slides = kit, shape, line, slides
        self.axes, self.sizes, self.steps, self.dilations = (
            tuple(slide[k] for slide in slides) for k in range(4)
        )
        reach = [(s.windows - 1) * s.step + (s.size - 1) * s.dilation + 1 for s in slides]
        self.pads = tuple(
            (s.before, max(int(n - s.before - line[s.axis]), 0))
            for s, n in zip(slides, reach, strict=True)
        )
        padded, inside = list(line), [slice(None)] * len(line)
        for axis, (before, after) in zip(self.axes, self.pads, strict=True):
            padded[axis], inside[axis] = (
                before + line[axis] + after,
                slice(before, before + line[axis]),
            )
        self.padded, self.inside = tuple(padded), tuple(inside)


class Folded(_Sliding):
    """The elements are windows, and the results the places that they cover."""

    discards = True

    def total(self, x: Any, op: str = "sum") -> Any:
        whole = self.kit.broadcast_to(x, self.shape)
        keywords = {"step": self.steps, "dilation": self.dilations, "axis": self.axes}
        return fold(whole, self.line, op, pad=self.pads or 0, **keywords)

    def spread(self, y: Any) -> Any:
        if self.padded != self.line:
            y = at(self.kit.full(self.padded, 0, y.dtype))[self.inside].set(y)
        return windows(y, self.sizes, step=self.steps, dilation=self.dilations, axis=self.axes)


class Rolled(_Sliding):
    """An element is in many windows. All of this takes linear time, as rolling does."""

    def total(self, x: Any, op: str = "sum") -> Any:
        whole = self.kit.broadcast_to(x, self.shape)
        keywords: dict[str, Any] = {"step": self.steps, "axis": self.axes, "pad": self.pads}
        return rolling(whole, self.sizes, op, min_count=0, **keywords)

    def _at_ends(self, y: Any, others: float) -> Any:
        """On the padded axes, with each window's value at the window's last place."""
        ends = [slice(None)] * len(self.line)
        for s in self.slides:
            ends[s.axis] = slice(s.size - 1, s.size + (s.windows - 1) * s.step, s.step)
        return at(self.kit.full(self.padded, others, y.dtype))[tuple(ends)].set(y)

    def _backwards(self, y: Any, op: str, others: float) -> Any:
        keywords: dict[str, Any] = {"axis": self.axes, "align": "leading"}
        return rolling(self._at_ends(y, others), self.sizes, op, **keywords)[self.inside]

    def spread(self, y: Any) -> Any:
        return self._backwards(y, "sum", 0)

    def deviations(self, x: Any, mean: Any, y: Any) -> Any:
        return x * self.spread(y) - self.spread(mean * y)

    def ties(self, x: Any, peak: Any, ones: Any) -> Any:
        return peak_sums(self.kit.broadcast_to(ones, self.shape), x, tuple(map(tuple, self.slides)))

    def to_ties(self, x: Any, peak: Any, y: Any) -> Any:
        # No window's peak is below its elements, so one can only be at the lowest of its windows'.
        slides = tuple((s.axis, s.size, 1, 1, 0, self.padded[s.axis]) for s in self.slides)
        sums = peak_sums(self._at_ends(y, 0), self._at_ends(-peak, -math.inf), slides)
        return self.kit.where(x == self._backwards(peak, "min", math.inf), sums[self.inside], 0)

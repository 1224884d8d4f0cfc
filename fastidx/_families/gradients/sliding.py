"""The groupings of sliding windows, for the gradients of `windows`, `fold` and `rolling`."""

import math
from typing import Any

import numpy as np

from ..._engine.dispatch import invoke
from ..._engine.namespace import ArrayNamespace
from ..._model.any_array import AnyArray
from ..._model.calls import Rolling
from ..._model.indexing import Bounds, IndexKind, IndexSpec
from ..._model.reduce_options import WindowOptions
from ..._model.specs import Shape
from ..._model.windows import WindowSpec, footprint_array
from ..fold.fold import FOLD, FoldOptions
from ..fold.strided import WINDOWS, WindowViewOptions
from ..reduce.peak_sums import PEAK_SUMS, PeakOptions
from ..reduce.windows import ROLLING
from .groupings import SUM, Grouping, Total, scatter_new


class _Sliding(Grouping):
    def __init__(
        self, xp: ArrayNamespace, shape: Shape, covered: Shape, windows: tuple[WindowSpec, ...]
    ) -> None:
        """`covered` is the shape that the windows slide over."""
        super().__init__(xp, shape)
        self.covered, self.windows = covered, windows
        self.axes, self.sizes = tuple(w.axis for w in windows), tuple(w.size for w in windows)
        self.steps = tuple(w.step for w in windows)
        self.dilations = tuple(w.dilation for w in windows)
        pads, padded, inside = [], list(covered), [slice(None)] * len(covered)
        for w in windows:
            end = w.before + covered[w.axis]
            pads.append((w.before, max(int(w.places - end), 0)))
            padded[w.axis], inside[w.axis] = end + pads[-1][1], slice(w.before, end)
        self.pads, self.padded, self.inside = tuple(pads), tuple(padded), tuple(inside)

    def _placed(self, y: AnyArray, where: Any, others: float) -> AnyArray:
        """An array of the padded shape, with `y` at these slices."""
        index_spec = IndexSpec(
            IndexKind.KEY, tuple((s.start, s.stop, s.step) for s in where), Bounds.RAISE
        )
        return scatter_new(self.xp, self.padded, index_spec, (), y, ("last", others))


class Folded(_Sliding):
    """The elements are windows, and the results the places that they cover."""

    discards = True

    def total(self, x: AnyArray, op: Total = SUM) -> AnyArray:
        geometry = (self.steps, self.dilations, self.axes, self.pads or 0)
        options = FoldOptions(self.covered, op.name, *geometry, fill=0)
        return invoke(FOLD, options, data=self.xp.broadcast_to(x, self.shape))

    def spread(self, y: AnyArray) -> AnyArray:
        y = y if self.padded == self.covered else self._placed(y, self.inside, 0)
        options = WindowViewOptions(self.sizes, self.steps, self.dilations, self.axes)
        return invoke(WINDOWS, options, data=y)


class Rolled(_Sliding):
    """The results are windows, so an element is in many. Every step takes linear time."""

    overlaps = True

    def __init__(self, xp: ArrayNamespace, work: Rolling) -> None:
        super().__init__(xp, work.shape, work.shape, work.windows)
        self.footprint = self.mirrored = None
        if work.footprint:
            mask = footprint_array(work.footprint, work.windows)
            self.footprint, self.mirrored = mask.tolist(), np.flip(mask).tolist()

    def _roll(self, x: AnyArray, name: str) -> AnyArray:
        geometry = self.sizes, self.steps, self.axes, "valid", self.pads
        options = WindowOptions(name, *geometry, min_count=0, footprint=self.footprint)
        return invoke(ROLLING, options, data=x)

    def total(self, x: AnyArray, op: Total = SUM) -> AnyArray:
        return self._roll(self.xp.broadcast_to(x, self.shape), op.name)

    def peaks(self, x: AnyArray) -> AnyArray:
        """The greatest value of each window; infinity for one that lies wholly in the padding."""
        found = self._roll(x, "max")
        return self.xp.where(found == found, found, math.inf)

    def _at_ends(self, y: AnyArray, others: float) -> AnyArray:
        """A padded array with each window's `y` at its last place, and `others` elsewhere."""
        ends = [slice(None)] * len(self.covered)
        for w in self.windows:
            ends[w.axis] = slice(w.size - 1, w.size + (w.windows - 1) * w.step, w.step)
        return self._placed(y, ends, others)

    def _backwards(self, y: AnyArray, name: str, others: float) -> AnyArray:
        """For each element, the op `name` of `y` over the windows that hold the element."""
        geometry = self.sizes, 1, self.axes, "leading"
        options = WindowOptions(name, *geometry, min_count=0, footprint=self.mirrored)
        return invoke(ROLLING, options, data=self._at_ends(y, others))[self.inside]

    def spread(self, y: AnyArray) -> AnyArray:
        return self._backwards(y, "sum", 0)

    def ties(self, x: AnyArray, peak: AnyArray, ones: AnyArray) -> AnyArray:
        options = PeakOptions(tuple(map(tuple, self.windows)), self.footprint)
        return invoke(PEAK_SUMS, options, data=self.xp.broadcast_to(ones, self.shape), weights=x)

    def to_ties(self, x: AnyArray, peak: AnyArray, y: AnyArray) -> AnyArray:
        # No window's peak is below its elements. So an element can only tie in those of its
        # windows that have the lowest peak, and the sum is taken over these.
        leading = tuple((w.axis, w.size, 1, 1, 0, self.padded[w.axis]) for w in self.windows)
        terms, keys = self._at_ends(y, 0), self._at_ends(-peak, -math.inf)
        sums = invoke(PEAK_SUMS, PeakOptions(leading, self.mirrored), data=terms, weights=keys)
        return self.xp.where(x == self._backwards(peak, "min", math.inf), sums[self.inside], 0)

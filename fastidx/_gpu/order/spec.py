"""What is ranked, and where the results go: the structs of spec.cuh and slices.cuh."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._model.dtypes import FLOAT64
from ..._model.order import Interpolation, OrderSpec, Statistic
from ..._model.specs import Shape
from .. import layout
from ..buffers import Buffer
from ..keys import as_numbers, keys_for
from ..layout import Axis, axes_struct
from ..operands import Source, element_type, optional_struct, target_struct
from ..schedule import Schedule, Struct, raw_scalar

NO_RANGES = (None,) * 4
# The arguments of Ranked from `out` on, as arrays or as Buffers.
RankedOperands: TypeAlias = tuple[Any, ...]


class Ranked:
    """What an order statistic reads and writes. `out` has a first axis for the quantiles."""

    def __init__(
        self,
        schedule: Schedule,
        how: OrderSpec,
        out: Buffer,
        shape: Shape,
        values: Buffer,
        where: Buffer | None = None,
        weights: Buffer | None = None,
    ) -> None:
        self.schedule, self.how, self.keys = schedule, how, keys_for(values.dtype)
        self.source, out = Source(shape, as_numbers(values), mask=where), as_numbers(out)
        # A second Source locates the weights, since one that has them multiplies its values.
        self.weighted = (
            Source(shape, as_numbers(values), weights, where) if weights else self.source
        )
        self.axes = layout.axes(shape, **self.weighted.strides)
        self.out_axes = layout.axes(out.shape[1:], out=out.strides[1:])
        self.types = self.keys.read_as, self.source.traits, element_type(out, self.source.typed)
        q = None
        if len(how.q) > 1:
            q = schedule.constant(raw_scalar(np.array(how.q, FLOAT64).tobytes()))
        self.struct = (
            *(self.keys.keying, target_struct(out), how.q[0], q, len(how.q), out.strides[0]),
            *(how.statistic, how.method, how.skips_nan, how.min_count),
            *(optional_struct(how.fill.data), optional_struct(how.nan.data)),
        )

    def is_median_of(self, count: int) -> bool:
        """Whether so many values give their median."""
        how = self.how
        is_plain = how.statistic is Statistic.QUANTILE and how.method is Interpolation.LINEAR
        return is_plain and how.q == (0.5,) and count >= how.min_count

    def lines(self, entry_axes: Shape, slot_axes: Shape) -> list[Axis]:
        """The other axes, which the values and `out` share, in their order in memory."""
        own = [each for d, each in enumerate(self.axes) if d not in entry_axes]
        of_out = [each.stride("out") for d, each in enumerate(self.out_axes) if d not in slot_axes]
        both = [each.with_strides(out=stride) for each, stride in zip(own, of_out, strict=True)]
        return self.source.outer_first(both)


class Slices(NamedTuple):
    lines: list[Axis]
    entries: list[Axis]
    slots: list[Axis]
    ranges: Struct

    @classmethod
    def of(cls, ranked: Ranked, entry_axes: Shape, slot_axes: Shape, ranges: Struct) -> "Slices":
        entries = [ranked.axes[d] for d in entry_axes]
        if ranges[0] is None:  # then their order does not matter
            entries = ranked.source.outer_first(entries)
        slots = [ranked.out_axes[d] for d in slot_axes]
        return cls(ranked.lines(entry_axes, slot_axes), entries, slots, ranges)

    @property
    def is_ranged(self) -> bool:
        return self.ranges[0] is not None

    @property
    def per_line(self) -> int:
        return self.ranges[0].size if self.is_ranged else 1

    @property
    def struct(self) -> Struct:
        return *map(axes_struct, self[:3]), self.ranges, self.per_line

"""Sums over the places of each window at which a key is greatest, for the gradients of extremes."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from ..._engine.backends import backend_of
from ..._engine.memory import allocate
from ..._engine.primitive import Primitive
from ..._model.calls import Call, PeakSums, Rolling
from ..._model.dtypes import COMPLEX128, FLOAT64
from ..._model.ops import OPS, Reduction, State
from ..._model.specs import Array, Shape, ShapeDtype, Specs
from ..._model.windows import WindowSpec, as_footprint, counted_shape
from .windows import roll


class PeakOptions(NamedTuple):
    windows: Sequence[Shape]  # the fields of a WindowSpec, for each axis
    footprint: object = None


def _check_peaks(who: str, x: Specs, options: PeakOptions) -> Call[PeakSums]:
    shape = x.data.shape
    specs = tuple(WindowSpec(operator.index(axis), *rest) for axis, *rest in options.windows)
    rolling = Rolling(shape, specs, OPS["sum"], Reduction(State.PEAKSUM, COMPLEX128), 0)
    footprint = as_footprint(who, options.footprint, specs)
    rolling = rolling._replace(footprint=footprint, is_plain=not footprint)
    return Call(who, ShapeDtype(counted_shape(shape, specs), x.data.dtype), PeakSums(rolling))


def _sum_at_peaks(work: PeakSums, out: Array, terms: Array, keys: Array, *unused: None) -> None:
    """The kernel takes a key and a term as the parts of a complex number. No key may be NaN."""
    backend = backend_of(out)
    pairs, sums = (allocate("rolling", (*x.shape, 2), FLOAT64, backend) for x in (terms, out))
    backend.copy(pairs[..., 0], keys)
    backend.copy(pairs[..., 1], terms)
    if out.size:
        roll(work.rolling, sums.view(COMPLEX128)[..., 0], pairs.view(COMPLEX128)[..., 0])
        backend.copy(out, sums[..., 1])


PEAK_SUMS = Primitive(
    "rolling.peak_sums",
    "- terms keys - -",
    PeakOptions,
    _check_peaks,
    lambda *_: _sum_at_peaks,
    lengths="windows",
)

"""The windows along one axis of a tile: the struct Slide."""

from ..._model.windows import Border, WindowSpec
from ..layout import Axis
from ..schedule import Struct

NO_SLIDE = (0,) * 8


def has_pads(spec: WindowSpec, length: int, border: Border) -> bool:
    """Whether some window has a place that holds no value."""
    return not border and bool(spec.before or spec.places > length)


def slide_struct(spec: WindowSpec, length: int, axis: Axis, unit: int = 0) -> Struct:
    strides = axis.stride("values"), axis.stride("out")
    return length, spec.windows, spec.size, spec.step, spec.before, unit, *strides

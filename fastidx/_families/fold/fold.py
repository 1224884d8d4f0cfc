"""Fold: putting windows back where they came from, which is the adjoint of taking them."""

from typing import NamedTuple

from numpy.typing import DTypeLike

from ..._engine.backends import backend_of
from ..._engine.memory import converted
from ..._engine.primitive import Primitive
from ..._model.arguments import as_axes, as_integers, require_out_shape
from ..._model.calls import Call, Fold
from ..._model.dtypes import fill_value, kernels_convert, may_not_hold, require_movable
from ..._model.lengths import differ, known_true
from ..._model.ops import SET, Use, as_op, require_weighted
from ..._model.reducing import check_reducing, fit_result, kept_type
from ..._model.specs import Array, AxisLike, Lengths, Pads, Scalar, Shape, ShapeDtype, Specs
from ..._model.windows import WindowSpec, counted_shape, window_sizes, window_specs


def _covers(shape: Shape, specs: tuple[WindowSpec, ...]) -> bool:
    """Whether the windows surely reach every place."""
    return all(
        known_true(s.windows > 0)
        and known_true(s.dilation == 1)
        and known_true(s.step <= s.size)
        and known_true(s.places - s.before >= shape[s.axis])
        for s in specs
    )


class FoldOptions(NamedTuple):
    shape: Lengths
    op: str
    step: Lengths
    dilation: Lengths
    axis: AxisLike
    pad: Pads
    dtype: DTypeLike | None = None
    fill: object = None
    weak: bool = False


def _check_fold(who: str, x: Specs, options: FoldOptions) -> Call[Fold]:
    shape, name, step, dilation, axis, pad, dtype, fill, weak = options
    op, shape, given = as_op(who, name, Use.FOLD), as_integers(who, "shape", shape), x.data.shape
    if any(known_true(n < 0) for n in shape):
        raise ValueError(f"{who}: shape is {shape}, but lengths cannot be negative")
    axes = as_axes(who, axis, len(shape))
    if len(given) != len(shape) + len(axes):
        raise ValueError(
            f"{who}: windows has shape {given}, but needs {len(shape) + len(axes)} axes: "
            f"one for each of shape {shape}, and {len(axes)} for the windows"
        )
    sizes = window_sizes(who, len(shape), given[len(shape) :], axes)[1]
    specs = window_specs(who, shape, axes, sizes, step, dilation, pad)
    expected = counted_shape(shape, specs) + sizes
    if differ(given, expected):
        raise ValueError(
            f"{who}: windows has shape {given}, but those of shape {shape} have {expected}"
        )
    if x.weights is not None:
        require_weighted(who, op)

    if op is not SET:
        found = check_reducing(who, op, x, given, range(0), shape, dtype, weak_weights=weak)
        reduction = found.with_fill(op, fill, may_be_empty=not _covers(shape, specs))
        assert reduction.fill is not None
        return found.call(Fold(given, specs, op, reduction, reduction.fill))
    written, in_place = kept_type(x.data.dtype, dtype, x.out), True
    if dtype is None and x.out is None:
        written = x.data.dtype  # in its own byte order
    narrows = x.out is not None and may_not_hold(x.out.dtype, written)
    require_movable(who, "the result", written)
    if x.out is not None and (x.out.dtype == written or narrows):
        require_out_shape(who, x.out.shape, shape)
        kernels_convert(who, "the result", written, x.out.dtype)
        in_place = not narrows
    else:
        written, in_place = fit_result(who, shape, written, x.out)
    converts = kernels_convert(who, "windows", x.data.dtype, written)
    blank = Scalar.zero(written) if fill is None else fill_value(who, fill, written)
    work = Fold(given, specs, op, None, blank, converts)
    return Call(who, ShapeDtype(shape, written), work, in_place, narrows=narrows)


def _convert_and_fold(work: Fold, out: Array, windows: Array, *unused: None) -> None:
    backend_of(out).fold(work, out, converted(windows, out.dtype), *unused)


FOLD = Primitive(
    "fold",
    "out? windows weights? - -",
    FoldOptions,
    _check_fold,
    lambda work, backend: backend.fold if work.kernels_convert else _convert_and_fold,
    lengths="shape",
)

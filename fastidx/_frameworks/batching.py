"""A batch of calls as one call, where the batch is only another axis of the data."""

from collections.abc import Callable, Sequence
from typing import Any

from .._model import calls
from .._model.calls import Call
from .._model.indexing import ARRAY, Indexing, IndexKind
from .._model.operands import View
from .._model.specs import DATA, INDEX, OUT, WEIGHTS, WHERE, Shape
from .._model.structure import data_roles, flatten
from .staging import Staged

_ALONG_ONE_AXIS = (
    calls.SegmentReduce,
    calls.RangeReduce,
    calls.Scan,
    calls.Rank,
    calls.TopPlaces,
    calls.Shift,
)
_INDEXED = (calls.Gather, calls.Scatter, calls.OrderGroups)


def _moved_place(indexing: Indexing, options: dict[str, object]) -> object:
    """Where the index applies after a new first axis; None if that axis would not stay first."""
    kind, place, _ = indexing.index_spec
    if place is None or "axis" not in options:
        return None
    if kind is IndexKind.KEY:
        arrays = [k for k, item in enumerate(place) if item == ARRAY]
        return None if arrays and arrays[-1] - arrays[0] >= len(arrays) else ((None,) * 3, *place)
    if kind is IndexKind.ALONG:
        return place + (place >= 0)
    axis = indexing.axis + 1
    return (axis, indexing.axes) if options.get("kind") is IndexKind.FLAT else axis


def _moved(
    call: Call[Any], options: dict[str, object], size: int
) -> tuple[Shape, dict[str, object]] | None:
    """The shape that the data broadcasts to, and the options that a new first axis changes."""
    work: Any = call.work.scales if type(call.work) is calls.Softmax else call.work
    if type(work) in (calls.Reduce, calls.OrderAxes):
        if getattr(work, "moved_axis", None) is not None:
            return None
        axes = tuple(d - len(work.shape) for d in work.axes)  # from the end, as broadcasting counts
        return work.shape, {"axis": axes[0] if len(axes) == 1 else axes}
    if type(work) in _ALONG_ONE_AXIS:
        return work.shape, {"axis": work.axis + 1}
    if type(work) in (calls.Rolling, calls.OrderWindows, calls.Fold):
        axes = tuple(spec.axis + 1 for spec in work.windows)
        return work.shape, {"axis": axes, "shape": (size, *call.result.shape)}
    if type(work) not in _INDEXED or getattr(work, "sparse_grad", False):
        return None
    indexing = work.indexing
    if (place := _moved_place(indexing, options)) is None:
        return None
    shape = indexing.whole if type(work) is calls.Gather else indexing.shape
    return shape, {"axis": place, "table": (size, *indexing.whole)}


def as_one_call(
    staged: Staged,
    call: Call[Any],
    leaves: Sequence[Any],
    batched: Sequence[bool],
    broadcast_to: Callable[[Any, Shape], Any],
) -> tuple[Staged, list[object], int] | None:
    """The call on the whole batch, its leaves, and the batch's axis in its result; or None.

    `call` is that of one example. The leaves that are `batched` have the batch as their first axis.
    """
    primitive, roles = staged.primitive, data_roles(staged.structure)
    size = next(x.shape[0] for x, own in zip(leaves, batched, strict=True) if own)
    varying = {role for role, own in zip(roles, batched, strict=True) if own}
    options = primitive.parse(staged.options)._asdict()
    operands = list(staged.operands(leaves))
    moved = _moved(call, options, size)
    if moved is None or None in varying or (operands[OUT] is not None and not primitive.updates):
        return None
    shape, changes = moved
    for role in (OUT, DATA, WEIGHTS, WHERE):
        x = operands[role]
        if x is None or (role not in varying and role > DATA):
            continue
        array = x.array if type(x) is View else x
        array = array if role in varying else broadcast_to(array, (size, *array.shape))
        missing = 0 if role == OUT else len(shape) - (x.ndim - (role in varying))
        if missing < 0 or (missing and type(x) is View):
            return None
        if type(x) is View:
            operands[role] = View(array, x.places, x.axis + 1, x.axes, x.drops)
        else:
            array = array[(slice(None), *[None] * missing)]
            operands[role] = broadcast_to(array, (size, *shape)) if role == DATA else array
    if type(call.work) in _INDEXED and call.work.indexing.index_spec.kind is IndexKind.ALONG:
        operands[INDEX] = operands[INDEX][None]
    whole, structure = flatten(tuple(operands))
    stacks = getattr(calls.how_of(call.work), "stacks", False)  # quantiles come before the batch
    own = tuple(changes.get(name, value) for name, value in options.items())
    return Staged(primitive, structure, own), whole, int(stacks)

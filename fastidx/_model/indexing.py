"""How an index, a mask, labels or a plan pick the slots of a table."""

import math
from enum import IntEnum, auto
from typing import Any, NamedTuple, TypeAlias

from .arguments import as_axis, as_integer, as_size, check_choice, common_shape
from .lengths import NotConcrete, differ, known_true
from .specs import ArraySpec, PlanSpec, Shape


class Bounds(IntEnum):
    """What becomes of an entry outside its axis; as `Bounds` in _kernels/ops/kinds.h."""

    RAISE = 0
    WRAP = 1
    CLIP = 2
    DROP = 3
    LABELS = 4  # raise, for a negative entry too


BOUNDS = {mode.name.lower(): mode for mode in Bounds if mode is not Bounds.LABELS}


def as_bounds(who: str, bounds: Any) -> Bounds:
    if type(bounds) is Bounds:
        return bounds
    check_choice(who, "bounds", bounds, BOUNDS)
    return BOUNDS[bounds]


class IndexKind(IntEnum):
    """The kinds of index. Each comes with a `place`, which says where in the table it applies."""

    AXIS = auto()  # as in `gather`; the place is an axis, or None
    ALONG = auto()  # as in `gather_along`; the place is an axis, or None
    KEY = auto()  # as in `at`; the place is a Key
    LABELS = auto()  # booleans are 0 and 1, and -1 is not the last; the place is an axis
    FLAT = auto()  # flat positions within several axes; the place is (the first, how many)


# An index expression without its arrays. Each item is None, a slice as (start, stop, step),
# ELLIPSIS, or ARRAY for the next array of the index.
Key: TypeAlias = tuple[Any, ...]
ELLIPSIS, ARRAY = "...", "array"
# A global is found faster than the member of an enum, which counts in a small call.
AXIS, ALONG, KEY = IndexKind.AXIS, IndexKind.ALONG, IndexKind.KEY


class IndexSpec(NamedTuple):
    """How to read an index. A gradient passes it on, to pick the same slots of another table."""

    kind: IndexKind
    axis: Any  # an axis or None; for FLAT the first axis and their number; for KEY the Key
    bounds: Bounds


class Subscript(NamedTuple):
    """The view of an array that the arrays of an index expression apply to."""

    whole: Shape  # of the caller's array
    basic: Key  # a slice or None for each axis of the view
    indexed: Shape  # the axes of the view that the arrays index; they are moved side by side
    numbers: Shape  # those axes in the caller's array

    @property
    def slices(self) -> tuple[object, ...]:
        return (*(None if item is None else slice(*item) for item in self.basic), ...)


class Indexing(NamedTuple):
    """A checked index into an array of shape `table`.

    It picks from `axes` axes, starting at `axis`, and puts `entry_dims` axes of its own in their
    place, which gives `shape`. For `a[:, i]` with `a` of shape (5, 6, 7) and `i` of shape (2, 3),
    `axis` and `axes` are 1, `entry_dims` is 2, and `shape` is (5, 2, 3, 7).
    """

    name: str  # of the table in an error; "size" for groups
    table: Shape
    shape: Shape  # of the elements: a gather's result, or a scatter's values
    axis: int
    axes: int
    entry_dims: int
    bounds: Bounds
    index_spec: IndexSpec
    along: bool = False  # the index broadcasts to all of `shape`, not just to the entry axes
    # What has to happen before a kernel can take the table and the index:
    subscript: Subscript | None = None  # this view of the caller's array is the table
    selected: Shape | None = None  # masks become positions: how many each part of the index has
    spread_axis: int | None = None  # an index along this axis gains one for each other axis
    refusal: str = ""  # the error for an entry that is out of range, in place of an IndexError

    @property
    def is_direct(self) -> bool:
        """Whether a kernel can take the caller's array and index as they are."""
        return self.subscript is None and self.selected is None and self.spread_axis is None

    @property
    def whole(self) -> Shape:
        """The shape of the caller's array."""
        return self.table if self.subscript is None else self.subscript.whole

    @property
    def entries(self) -> Shape:
        return self.shape[self.axis : self.axis + self.entry_dims]

    @property
    def entry_axes(self) -> range:
        return range(self.axis, self.axis + self.entry_dims)

    @property
    def lengths(self) -> Shape:
        """The lengths of the table's indexed axes."""
        return self.table[self.axis : self.axis + self.axes]

    def with_slots(self, slots: int) -> "Indexing":
        """The same entries, when the indexed axes are replaced by one with this many slots.

        The index must then hold a slot for each entry, or -1 to drop it.
        """
        axis, index_spec = self.axis, IndexSpec(IndexKind.FLAT, (self.axis, 1), Bounds.DROP)
        table = (*self.table[:axis], slots, *self.table[axis + self.axes :])
        return Indexing(
            self.name, table, self.shape, axis, 1, self.entry_dims, Bounds.DROP, index_spec
        )


def split_key(key: object) -> tuple[Key, tuple[Any, ...]]:
    """An index expression as a Key, and its arrays and integers."""
    pattern: list[Any] = []
    arrays = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, slice):
            pattern.append((item.start, item.stop, item.step))
        elif item is None or item is Ellipsis:
            pattern.append(None if item is None else ELLIPSIS)
        else:
            pattern.append(ARRAY)
            arrays.append(item)
    return tuple(pattern), tuple(arrays)


def index_parts(who: str, index: object) -> tuple[ArraySpec, ...]:
    parts: tuple[ArraySpec, ...] = index if type(index) is tuple else (index,)
    if not parts:
        raise IndexError(f"{who}: the index is an empty tuple")
    for part in parts:
        if part.dtype.kind not in "iub":
            limit = ", each of which must fit in 64 bits" if part.dtype.hasobject else ""
            raise IndexError(
                f"{who}: index has type {part.dtype}, but must hold integers or booleans{limit}. "
                "fx.factorize and fx.bins make labels of any other keys"
            )
    return parts


def single_index(who: str, index: ArraySpec) -> ArraySpec:
    if index_parts(who, index)[0].dtype.kind == "b":
        raise IndexError(f"{who}: the index must hold integers, not booleans")
    return index


def _axes_taken(part: ArraySpec) -> int:
    return len(part.shape) if part.dtype.kind == "b" else 1


def require_axes(who: str, table: Shape, axis: int, count: int) -> None:
    if axis + count > len(table):
        raise IndexError(
            f"{who}: the index takes {count} axes from axis {axis} on, "
            f"but the array has shape {table}"
        )


def _replacing(
    who: str,
    name: str,
    table: Shape,
    parts: tuple[ArraySpec, ...],
    axis: int,
    index_spec: IndexSpec,
) -> Indexing:
    """Index arrays and masks, broadcast together, that replace the axes from `axis` on."""
    end = axis + sum(map(_axes_taken, parts))
    require_axes(who, table, axis, end - axis)
    shapes, first, selected = [], axis, None
    for part in parts:
        if part.dtype.kind == "b":
            covered = table[first : first + len(part.shape)]
            if differ(part.shape, covered):
                raise IndexError(
                    f"{who}: the mask has shape {part.shape}, "
                    f"but the axes it covers have shape {covered}"
                )
            if not part.shape and len(parts) > 1:
                raise IndexError(f"{who}: a single boolean cannot be one of several index arrays")
            selected = tuple(each.selected for each in parts)
        shapes.append((part.selected,) if part.dtype.kind == "b" else part.shape)
        first += _axes_taken(part)
    entries = common_shape(who, "the index arrays", *shapes, error=IndexError)
    shape = table[:axis] + entries + table[end:]
    return Indexing(
        name,
        table,
        shape,
        axis,
        end - axis,
        len(entries),
        index_spec.bounds,
        index_spec,
        selected=selected,
    )


def _at_axis(who: str, name: str, table: Shape, index: object, index_spec: IndexSpec) -> Indexing:
    parts, axis = index_parts(who, index), index_spec.axis
    if axis is not None:
        return _replacing(who, name, table, parts, as_axis(who, axis, len(table)), index_spec)
    flat = _replacing(who, name, (math.prod(table),), parts, 0, index_spec)
    return flat._replace(table=table, axes=len(table))


def _along_axis(who: str, name: str, table: Shape, index: Any, index_spec: IndexSpec) -> Indexing:
    own, (_, axis, bounds) = single_index(who, index).shape, index_spec
    if len(own) != (1 if axis is None else len(table)):
        needed = f"as many axes as the array, of shape {table}"
        raise ValueError(
            f"{who}: the index has shape {own}, but needs "
            + ("one axis when axis is None" if axis is None else needed)
        )
    if axis is None:
        return _at_axis(who, name, table, index, index_spec)
    axis = as_axis(who, axis, len(table))
    what = f"apart from axis {axis}, the array and the index"
    shape = common_shape(who, what, (*table[:axis], 1, *table[axis + 1 :]), own, error=IndexError)
    if not any(known_true(shape[d] != n) for d, n in enumerate(table) if d != axis):
        return Indexing(name, table, shape, axis, 1, 1, bounds, index_spec, along=True)
    # Where the array has length 1 and the index more, every entry names that one place.
    ndim = len(table)
    return Indexing(name, table, shape, 0, ndim, ndim, bounds, index_spec, spread_axis=axis)


def _sliced_length(who: str, item: tuple[object, ...], n: int) -> int:
    """`len(range(n)[slice(*item)])`."""
    start, stop, step = (
        x if x is None else as_integer(who, "a slice's bound", int(x) if type(x) is bool else x)
        for x in item
    )
    if start is None and stop is None and step is None:
        return n
    step = 1 if step is None else step
    if step == 0:
        raise ValueError(f"{who}: a slice's step cannot be zero")
    low, high = (0, n) if step > 0 else (-1, n - 1)
    start, stop = (
        default if x is None else min(max(x + n if x < 0 else x, low), high)
        for x, default in zip((start, stop), (low, high) if step > 0 else (high, low), strict=True)
    )
    return max(-((start - stop) // step), 0)


def _by_key(who: str, name: str, whole: Shape, index: object, index_spec: IndexSpec) -> Indexing:
    """For a NumPy index expression, whose slices and new axes become a Subscript."""
    key, every = index_spec.axis, (None, None, None)
    arrays = iter(index_parts(who, index) if index else ())
    items = [next(arrays) if item == ARRAY else item for item in key]
    if key.count(ELLIPSIS) > 1:
        raise IndexError(f"{who}: an index can have only one ellipsis")
    used = sum(_axes_taken(x) if type(x) is ArraySpec else type(x) is tuple for x in items)
    if used > len(whole):
        raise IndexError(f"{who}: the index takes {used} axes, but the array has shape {whole}")

    basic: list[Any] = []
    parts, places, indexed, numbers = [], [], [], []
    for place, item in enumerate(items if ELLIPSIS in key else [*items, ELLIPSIS]):
        if type(item) is not ArraySpec:
            basic += [every] * (len(whole) - used) if item == ELLIPSIS else [item]
            continue
        places.append(place)
        taken = _axes_taken(item)
        # A single boolean masks a new axis of length 1.
        parts.append(item if taken else item._replace(shape=(1,)))
        for _ in range(max(taken, 1)):
            numbers.append(sum(earlier is not None for earlier in basic))
            indexed.append(len(basic))
            basic.append(every if taken else None)
    lengths = iter(whole)
    sliced = [1 if item is None else _sliced_length(who, item, next(lengths)) for item in basic]
    # NumPy puts the index's axes first if anything stands between its arrays.
    axis = indexed[0] if parts and places[-1] - places[0] < len(places) else 0
    others = tuple(n for d, n in enumerate(sliced) if d not in indexed)
    table = others[:axis] + tuple(sliced[d] for d in indexed) + others[axis:]
    subscript = Subscript(whole, tuple(basic), tuple(indexed), tuple(numbers))
    if not parts:
        return Indexing(
            name, table, table, 0, 0, 0, index_spec.bounds, index_spec, subscript=subscript
        )
    found = _replacing(who, name, table, tuple(parts), axis, index_spec)
    # A key of arrays alone, on the first axes, needs no view of the array.
    if None in basic or any(item != ARRAY for item in key):
        return found._replace(subscript=subscript)
    return found


def _label_shape(who: str, index: object) -> Shape:
    if type(index) is PlanSpec:
        return index.shape
    return common_shape(who, "the label arrays", *(x.shape for x in index_parts(who, index)))


def _flat(who: str, name: str, table: Shape, index: Any, index_spec: IndexSpec) -> Indexing:
    (axis, axes), entries = index_spec.axis, index.shape
    shape = table[:axis] + entries + table[axis + axes :]
    return Indexing(name, table, shape, axis, axes, len(entries), index_spec.bounds, index_spec)


def _labelled(who: str, name: str, table: Shape, index: object, index_spec: IndexSpec) -> Indexing:
    axis, entries, axes = index_spec.axis, _label_shape(who, index), len(index_parts(who, index))
    shape = table[:axis] + entries + table[axis + axes :]
    return Indexing("size", table, shape, axis, axes, len(entries), index_spec.bounds, index_spec)


_FORMS = {
    IndexKind.AXIS: _at_axis,
    IndexKind.ALONG: _along_axis,
    IndexKind.KEY: _by_key,
    IndexKind.LABELS: _labelled,
    IndexKind.FLAT: _flat,
}


def _require_plan(who: str, plan: PlanSpec, sizes: Shape, bounds: object) -> None:
    if as_bounds(who, bounds) not in (Bounds.RAISE, BOUNDS[plan.bounds]):
        raise ValueError(f'{who}: bounds is "{bounds}", but the plan was made with "{plan.bounds}"')
    if differ(sizes, plan.sizes):
        own, wanted = (x[0] if len(x) == 1 else x for x in (plan.sizes, sizes))
        raise ValueError(f"{who}: the plan has size {own}, but this call needs {wanted}")


def indexing_of(
    who: str, name: str, table: Shape, index: object, kind: IndexKind, place: Any, bounds: object
) -> Indexing:
    """Check an index, given by its specs, into a table that errors call `name`."""
    if type(index) is PlanSpec:
        is_flat = kind is IndexKind.FLAT  # as in a gradient, whose bounds are not the caller's
        axis, axes = place if is_flat else (as_axis(who, place, len(table)), len(index.sizes))
        _require_plan(who, index, table[axis : axis + axes], "raise" if is_flat else bounds)
        kind, place, bounds = IndexKind.FLAT, (axis, axes), Bounds.DROP
    return _FORMS[kind](who, name, table, index, IndexSpec(kind, place, as_bounds(who, bounds)))


def require_size_for_each(who: str, size: object, numbers: int, arrays: int) -> None:
    if numbers != arrays:
        raise ValueError(
            f"{who}: size is {size}, but needs one number for each of {arrays} label arrays"
        )


def group_sizes(who: str, index: object, size: object, bounds: object) -> Shape:
    """The length of the result along the axis of each array of labels."""
    if type(index) is PlanSpec:
        sizes = index.sizes if size is None else as_size(who, size)
        _require_plan(who, index, sizes, bounds)
        return index.sizes
    mode, count = as_bounds(who, bounds), len(index_parts(who, index))
    if size is None and mode in (Bounds.WRAP, Bounds.CLIP):
        raise ValueError(f'{who}: bounds="{bounds}" needs a size')
    if size is None:  # the caller has looked for the largest label, and could not
        raise NotConcrete(f"{who}: the labels are lazy or traced, so size must be given")
    sizes = as_size(who, size)
    require_size_for_each(who, size, len(sizes), count)
    return sizes


def grouping_of(
    who: str, values: Shape, index: object, sizes: Shape, axis: object, bounds: object
) -> Indexing:
    """Labels of the axes of `values` from `axis` on, as an index into the table of results."""
    labels = _label_shape(who, index)
    shape = values or labels  # a scalar broadcasts
    start = as_axis(who, axis, max(len(shape), 1))
    end = start + len(labels)
    if differ(shape[start:end], labels):
        raise ValueError(
            f"{who}: the index has shape {labels}, but values, of shape {shape}, "
            f"has {shape[start:end]} from axis {start} on"
        )
    table, mode = shape[:start] + sizes + shape[end:], as_bounds(who, bounds)
    index_spec = IndexSpec(IndexKind.LABELS, start, Bounds.LABELS if mode is Bounds.RAISE else mode)
    if type(index) is PlanSpec:
        index_spec = IndexSpec(IndexKind.FLAT, (start, len(sizes)), Bounds.DROP)
    return Indexing(
        "size", table, shape, start, len(sizes), len(labels), index_spec.bounds, index_spec
    )

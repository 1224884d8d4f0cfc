"""`Labels`, and the plain index that stands for them in a call."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._engine import host
from .._engine.alignment import require_aligned
from .._engine.dispatch import invoke
from .._engine.memory import dense_copy, reduced_to_number
from .._engine.options import plain_option
from .._engine.primitive import Primitive
from .._families.indexing.views import RESOLVE, RESOLVE_LABELS, ResolveOptions
from .._families.labels.sorting import inferred_size
from .._inputs.axes import Axes, Axis, Origin, axes_of, common_axes, require_keys_as_labels
from .._inputs.conversion import read
from .._model.arguments import as_axis, as_size
from .._model.dtypes import INT64
from .._model.indexing import Bounds, IndexKind, as_bounds, require_axes, require_size_for_each
from .._model.lengths import NotConcrete, differ
from .._model.operands import Operands
from .._model.specs import Array

_FORMAT = 2  # of a pickle; docs/formats.md describes it


class Keys(NamedTuple):
    """The keys of Labels."""

    arrays: Sequence[Any]
    is_tuple: bool  # `Labels.keys` gives a tuple, or else the only array


def as_int64(codes: Any) -> Any:
    return codes if codes.dtype == INT64 else dense_copy(codes, INT64)


class Labels:
    """The group of each entry of an array. `fx.factorize` and `fx.bins` make it.

    Pass it as the index, alone or in a tuple, to `group_reduce`, `group_softmax`, `scatter`,
    `gather`, `view`, `plan` or `Accumulator.update`, or as any function's `by`. It brings its own
    size, and entries without a label are dropped. It never changes, and can be pickled.

    Examples
    --------
    >>> by = fx.factorize(["pear", "fig", "pear"])
    >>> by.size, by.codes, by.keys.tolist()
    (2, array([1, 0, 1]), ['fig', 'pear'])
    >>> fx.bins([0.5, 2.0], 2, (0, 2)).edges
    array([0., 1., 2.])
    """

    _origin = Origin()  # `axes_of` looks for this on the class

    def __init__(
        self, index: Any, size: int, keys: Keys | None = None, edges: object = None, axes: Axes = ()
    ) -> None:
        # `index` has the codes, in any type of signed integers. The arrays must be the labels' own.
        self._index, self._size, self._keys, self._edges = index, size, keys, edges
        self._codes: Any = None
        group = ("edges", (edges,)) if keys is None else ("keys", keys.arrays)
        self._origin = Origin(axes, (group,))

    @property
    def codes(self) -> Any:
        """Each entry's label, from 0 to `size - 1`, or -1 if it has none."""
        if not isinstance(self._index, np.ndarray):
            return unshared(self._index)
        if self._codes is None:
            self._codes = unshared(as_int64(self._index))
        return self._codes.view()

    @property
    def size(self) -> int:
        """The number of labels."""
        return self._size

    @property
    def keys(self) -> Any:
        """From `factorize`: the key of each label, as an array or a tuple of them."""
        if self._keys is None:
            raise AttributeError("the labels of bins have edges, not keys")
        return unshared(self._keys)

    @property
    def edges(self) -> Any:
        """From `bins`: the `size + 1` edges."""
        if self._edges is None:
            raise AttributeError("the labels of keys have keys, not edges")
        return unshared(self._edges)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError('a Labels is no array; pass its codes, as an index with bounds="drop"')

    def __repr__(self) -> str:
        return f"Labels(shape={tuple(self._index.shape)}, size={self._size})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "codes": self.codes,
            "size": self._size,
            "keys": None if self._keys is None else self.keys,
            "edges": None if self._edges is None else self.edges,
            "axes": tuple(map(tuple, self._origin.axes)),
        }

    def __setstate__(self, state: dict[str, object]) -> None:
        if state.get("format") not in (1, _FORMAT):
            raise ValueError(
                f"these labels have format {state.get('format')}; upgrade fastidx to load them"
            )
        try:
            self.__dict__ = _restored(state).__dict__
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ValueError("these pickled labels are damaged") from error


def _copied(array: object) -> Any:
    """A copy of an array of any library. Arrow's cannot be written, and stay as they are."""
    if type(array) is tuple:
        return tuple(map(_copied, array))
    if hasattr(array, "clone"):
        return array.clone()
    return array.copy() if hasattr(array, "copy") else array


def read_only_view(array: Array) -> Array:
    """A view of dense int64 that cannot be made writeable, though the array itself stays so."""
    return np.frombuffer(array.reshape(-1).data.toreadonly(), INT64).reshape(array.shape)


def unshared(array: Any) -> object:
    """An array through which the labels cannot be changed: read-only, or else a copy."""
    if type(array) is Keys:
        return unshared(tuple(array.arrays) if array.is_tuple else array.arrays[0])
    if type(array) is tuple:
        return tuple(map(unshared, array))
    if not isinstance(array, np.ndarray):
        return _copied(array)
    if array.dtype == INT64 and array.flags.c_contiguous:  # codes, which frameworks want writeable
        return read_only_view(array)
    owner: Any = array
    while isinstance(owner, np.ndarray):  # a view can be made writeable again if its base is
        owner.flags.writeable, owner = False, owner.base
    return array.view()


def _restored(state: dict[str, Any]) -> Labels:
    codes, size, keys, edges = (_copied(state[x]) for x in ("codes", "size", "keys", "edges"))
    axes = tuple(Axis(*axis) for axis in (state["axes"] if state["format"] > 1 else ()))
    lines = [edges[1:]] if keys is None else keys if type(keys) is tuple else [keys]
    if type(size) is not int or any(len(line) != size for line in lines):
        raise ValueError("its keys or edges do not fit its size")
    if axes and tuple(axis.length for axis in axes) != tuple(codes.shape):
        raise ValueError("its axes do not fit its codes")
    values = host.concrete("Labels", "codes", codes) if hasattr(codes, "shape") else np.array(None)
    if values is not None:  # as those of Dask are not
        if values.dtype.kind != "i":
            raise ValueError("its codes are no signed integers")
        ends = [reduced_to_number(op, values, INT64) for op in ("min", "max") if values.size]
        if ends and not -1 <= ends[0] <= ends[1] < size:
            raise ValueError("a code is beyond its size")
    own = None if keys is None else Keys(tuple(lines), type(keys) is tuple)
    return Labels(codes, size, own, edges, axes)


# Pickles name the class by its public path, which stays the same from release to release.
Labels.__module__ = "fastidx"


def has_labels(index: object) -> bool:
    if type(index) is tuple:
        return any(type(part) is Labels for part in index)
    return type(index) is Labels


def keys_in(index: Any) -> object:
    """The keys of Labels, or those of each in a tuple. None unless there are keys throughout."""
    if type(index) is not tuple:
        return index._keys if type(index) is Labels else None
    each = tuple(map(keys_in, index))
    return None if any(keys is None for keys in each) or not each else each


def require_aligned_labels(primitive: Primitive[Any], operands: Operands, axis: object) -> None:
    """`require_aligned`, to call before Labels are replaced by their codes, which have no axes.

    It skips the commonest call, in which there is nothing to compare the index's axes with.
    """
    _, data, weights, index, where = operands
    has_more = weights is not None or not (where is None or where is True)
    if type(data) is not np.ndarray or has_more or type(index) is tuple:
        require_aligned(primitive, operands, axis=axis)


def origin_of(who: str, index: object) -> Origin:
    """The labelled axes of an index, and the keys or edges of any Labels in it."""
    parts = index if type(index) is tuple else (index,)
    origins = [getattr(part, "_origin", None) for part in parts]
    groups = [x.groups if type(x) is Origin and x.groups else (None,) for x in origins]
    return Origin(common_axes(who, "index", parts), sum(groups, ()))


def _as_codes(who: str, index: object, sizes: Any, bounds: Any, grouping: bool) -> object:
    """An index with Labels in it, as a plain one for bounds="drop".

    Any plain array beside the Labels is first resolved with the caller's `bounds`: as labels if
    `grouping`, and else as an index, which may count from the end.
    """
    as_bounds(who, bounds)  # for its errors, even if there are only Labels
    parts, codes = index if type(index) is tuple else (index,), []
    if len(parts) > 1:
        common_axes(who, "index", parts)  # for its errors
    for part, size in zip(parts, sizes, strict=True):
        if type(part) is Labels:
            if differ((size,), (part._size,)):
                raise ValueError(
                    f"{who}: the labels have size {part._size}, but this call needs {size}"
                )
            codes.append(part._index)
        elif as_bounds(who, bounds) is Bounds.DROP:
            codes.append(part)
        elif grouping:
            mode = Bounds.LABELS if bounds == "raise" else bounds
            options = ResolveOptions(IndexKind.LABELS, 0, mode, (size,))
            codes.append(invoke(RESOLVE_LABELS, options, index=part))
        else:
            codes.append(
                invoke(RESOLVE, ResolveOptions(IndexKind.AXIS, 0, bounds, (size,)), index=part)
            )
    return tuple(codes) if type(index) is tuple else codes[0]


def as_groups(who: str, index: object, size: object, bounds: object) -> tuple[Any, Any, str]:
    """The plain `index`, `size` and `bounds` that stand for an index with Labels in it."""
    parts = index if type(index) is tuple else (index,)
    sizes = [] if size is None else list(as_size(who, plain_option(who, "size", size)))
    for part in parts if size is None else ():
        found = (part._size,) if type(part) is Labels else inferred_size(who, part, bounds)
        if found is None:
            raise NotConcrete(f"{who}: size must be given for the plain arrays among the labels")
        sizes.append(found[0])
    require_size_for_each(who, size, len(sizes), len(parts))
    return _as_codes(who, index, sizes, bounds, True), tuple(sizes), "drop"


def as_index_of(
    who: str, table: object, index: object, axis: object, bounds: object
) -> tuple[Any, str]:
    """The plain `index` and `bounds` for Labels that index a table, which has a slot for each."""
    shape = tuple((table if hasattr(table, "shape") else read(who, "a", table).values).shape)
    parts = index if type(index) is tuple else (index,)
    if axis is None:
        raise ValueError(f"{who}: labels index an axis, so axis cannot be None")
    start = as_axis(who, axis, len(shape))
    require_axes(who, shape, start, len(parts))
    for part, own in zip(parts, axes_of(table)[start:], strict=False):
        if type(part) is Labels and part._keys is not None and not part._keys.is_tuple:
            require_keys_as_labels(who, own, part._keys.arrays[0])
    return _as_codes(who, index, shape[start : start + len(parts)], bounds, False), "drop"

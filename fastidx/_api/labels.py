"""Labels from raw columns: by their keys, or by bins."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._engine import adapters, host
from .._engine.alignment import require_aligned
from .._engine.dispatch import invoke
from .._engine.memory import dense_copy, reduced_to_number
from .._engine.options import plain_option
from .._engine.primitive import Primitive
from .._families.indexing.views import RESOLVE, RESOLVE_LABELS, ResolveOptions
from .._families.labels.bins import BIN, EDGES, BinOptions, binned, finite_range, narrow_codes
from .._families.labels.categories import by_categories
from .._families.labels.coded import Coded
from .._families.labels.sorting import inferred_size
from .._families.labels.tuples import factorize_columns
from .._inputs.axes import Axes, Axis, Origin, axes_of, common_axes, require_keys_as_labels
from .._inputs.contents import EXACT_INTEGERS, POSITIONS
from .._inputs.conversion import as_zoned, is_python, read
from .._inputs.disk import Stored
from .._inputs.kinds import PYTHON_SCALARS, is_cupy, is_on_disk, kind_of
from .._inputs.wrappers import refuse_lost_meaning
from .._inputs.zones import Zone, in_utc, require_same_zone, with_zone, zone_of_time
from .._model.arguments import as_axis, as_size, is_several
from .._model.bins import bin_count, edges_of, thresholds_of
from .._model.dtypes import FLOAT64, INT64
from .._model.indexing import Bounds, IndexKind, as_bounds, require_axes, require_size_for_each
from .._model.lengths import NotConcrete, differ
from .._model.operands import Binned, HoldsArrays, Operands
from .parameters import documented

_BIN, _EDGES = ({"bins": x, "histogram": x.named("histogram")} for x in (BIN, EDGES))
_FORMAT = 2  # of a pickle; docs/labels.md describes it


class Keys(NamedTuple):
    """The keys of Labels."""

    arrays: Sequence[Any]
    is_tuple: bool  # whether they are shown as one, or else as the only array


def _as_int64(codes: Any) -> Any:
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

    _origin = Origin()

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
            self._codes = unshared(_as_int64(self._index))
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
    """Arrow's arrays cannot be written, and have no way to copy them."""
    if type(array) is tuple:
        return tuple(map(_copied, array))
    if hasattr(array, "clone"):
        return array.clone()
    return array.copy() if hasattr(array, "copy") else array


def unshared(array: Any) -> object:
    """An array through which the labels cannot be changed: read-only, or else a copy."""
    if type(array) is Keys:
        return unshared(tuple(array.arrays) if array.is_tuple else array.arrays[0])
    if type(array) is tuple:
        return tuple(map(unshared, array))
    if not isinstance(array, np.ndarray):
        return _copied(array)
    if array.dtype == INT64 and array.flags.c_contiguous:  # codes, which frameworks want writeable
        return np.frombuffer(array.reshape(-1).data.toreadonly(), INT64).reshape(array.shape)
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
    """The check of labelled axes, for a function to make before it replaces Labels by codes."""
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
    as_bounds(who, bounds)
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
    count = len(index) if type(index) is tuple else 1
    if axis is None:
        raise ValueError(f"{who}: labels index an axis, so axis cannot be None")
    start = as_axis(who, axis, len(shape))
    require_axes(who, shape, start, count)
    for part, own in zip(
        index if type(index) is tuple else (index,), axes_of(table)[start:], strict=False
    ):
        if type(part) is Labels and part._keys is not None and not part._keys.is_tuple:
            require_keys_as_labels(who, own, part._keys.arrays[0])
    return _as_codes(who, index, shape[start : start + count], bounds, False), "drop"


def factorize(keys: object, *, sort: bool = True, categories: object = None) -> Labels:
    """Turn keys, such as strings, dates or large ids, into labels that count from 0.

    Parameters
    ----------
    keys : array_like, column or tuple of them
        An array, or a column of pandas, polars or Arrow. NaN, NaT, `None`, nulls and masked values
        get no label. For a tuple, each combination that occurs gets a label. It may hold `Labels`.
    sort : bool, default True
        Whether to number the keys in ascending order, or else in order of first appearance.
        Ordered categories ascend in their own order.
    categories : array_like, column, tuple of them, or Labels, optional
        The keys to label by, in their order, and without repeats. Any other key gets no label. So a
        second table, or the next batch, can share the labels of the first.

    Returns
    -------
    Labels
        Its `codes` hold the label of each entry, and its `keys` the key of each label.

    Examples
    --------
    >>> by = fx.factorize(["pear", "fig", None, "pear"])
    >>> by.keys, by.codes
    (array(['fig', 'pear'], dtype=object), array([ 1,  0, -1,  1]))
    >>> fx.group_reduce([1.0, 2.0, 4.0, 8.0], by)
    array([2., 9.])
    >>> fx.factorize(["kiwi", "pear"], categories=by).codes
    array([-1,  1])
    """
    parts = keys if isinstance(keys, tuple) else (keys,)
    arrays = [part._index if type(part) is Labels else part for part in parts]
    return adapters.untraced(_factorize, tuple(arrays))(keys, bool(sort), categories)  # type: ignore[no-any-return]


def _values_of(who: str, name: str, array: Any, advice: str) -> object:
    """A framework's array as a NumPy or CuPy array."""
    values = host.concrete(who, name, array)
    if values is None or values.shape != tuple(array.shape):
        raise NotConcrete(f"{who}: {name} is lazy or traced, so {advice}")
    return values


def _keys_of(labels: Labels) -> Sequence[object]:
    """The arrays of keys that Labels give a tuple of keys. A bin's key is its lower edge."""
    name, lines = labels._origin.groups[0]
    return lines if name == "keys" else (on_host("factorize", "edges", lines[0])[:-1],)


def _as_categories(categories: object) -> tuple[object, ...]:
    """An array on the host for each array of keys."""
    lines: list[object] = []
    for part in categories if isinstance(categories, tuple) else (categories,):
        if np.isscalar(part):
            raise TypeError("factorize: categories must be an array, a list or a tuple of those")
        if type(part) is Labels and part._keys is None:
            raise TypeError("factorize: the labels of bins have no keys to serve as categories")
        lines += (
            _keys_of(part) if type(part) is Labels else [on_host("factorize", "categories", part)]
        )
    return tuple(lines)


def _factorize(keys: object, sort: bool, categories: object) -> Labels:
    parts = keys if isinstance(keys, tuple) else (keys,)
    if isinstance(keys, tuple) and any(np.isscalar(part) for part in parts):
        raise TypeError("factorize: a tuple must hold arrays of keys; pass single keys as a list")
    axes, columns, adapter = common_axes("factorize", "keys", parts), [], None
    for part in parts:
        column = part._index if type(part) is Labels else part
        if own := adapters.adapter_of(column):
            advice = "compute it first, or factorize it outside jit and vmap"
            column, adapter = _values_of("factorize", "keys", column, advice), own
        columns.append(
            Coded(column, part._size, _keys_of(part)) if type(part) is Labels else column
        )
    if categories is None:
        codes, size, found = factorize_columns(tuple(columns), sort)
    else:
        codes, size, found = by_categories(tuple(columns), _as_categories(categories))
    return Labels(
        codes if adapter is None else adapter.from_host(_as_int64(codes)),
        size,
        keys=Keys(found, isinstance(keys, tuple) or len(found) > 1),
        axes=axes,
    )


@documented
def bins(x: object, bins: object = 10, range: object = None) -> Labels:
    """Label each value by the bin that it falls in, as `np.histogram` would count it.

    The bin of each value is stored, so later changes to `x` do not affect the result. To count the
    values in each bin, `fx.histogram` needs no such memory.

    Parameters
    ----------
    x : array_like
        Numbers, dates or durations. NaN, nulls and values outside the bins get no label.
    $bins $range

    Returns
    -------
    Labels
        Its `codes` hold the bin of each value, and its `edges` the edges of the bins.

    Examples
    --------
    >>> by = fx.bins([0.5, 2.0, 7.0, 1.0], 2, (0, 2))
    >>> by.edges, by.codes
    (array([0., 1., 2.]), array([ 0,  1, -1,  1]))
    """
    index, size, edges = make_bins("bins", x, bins, range)
    codes = narrow_codes(index) if type(index) is Binned else index
    return Labels(codes, size, edges=edges, axes=axes_of(x))


def _range_of(who: str, x: object) -> tuple[Any, Any]:
    return finite_range(who, _values_of(who, "x", x, "range or the edges must be given"))


def on_host(who: str, name: str, value: Any) -> Any:
    """The array of a framework or of CuPy as NumPy's. Any other value stays as it is."""
    if adapter := adapters.adapter_of(value):
        return adapter.as_option(who, name, value)
    return value.get() if is_cupy(value) else value


def _without_zone(who: str, name: str, value: object, zone: Zone | None) -> Any:
    """Edges or a range as NumPy's array, or as a list. They must have the time zone of x."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, list | tuple):
        if zone is None and PYTHON_SCALARS.issuperset(map(type, value)):
            return value
        for item in value:
            require_same_zone(who, name, zone_of_time(item), "x", zone)
            if kind_of(item) not in ("python", "numpy"):
                refuse_lost_meaning(who, name, item, kind_of(item))
        return value if zone is None else [in_utc(item) for item in value]
    value = on_host(who, name, value)
    if is_python(value):
        return value
    array, own = as_zoned(who, name, value)
    if array.ndim:  # or else it is a number of bins
        require_same_zone(who, name, own, "x", zone)
    return array


def _listed(who: str, name: str, value: object) -> Any:
    """Edges or a range as an option of a primitive. NumPy's numbers keep their type."""
    if isinstance(value, list | tuple):
        return tuple(value)
    if not is_several(value):
        return value
    return adapters.untraced(_items, value)(who, name, value)


def _items(who: str, name: str, value: object) -> tuple[Any, ...]:
    return tuple(_without_zone(who, name, value, None))


def _bins_on_host(
    who: str, x: object, bins: object, span: object, several: bool
) -> tuple[Any, int, Any]:
    x, zone = (Stored(who, "x", x), None) if is_on_disk(x) else as_zoned(who, "x", x)
    bins, span = _without_zone(who, "bins", bins, zone), _without_zone(who, "range", span, zone)
    size = bin_count(who, bins)
    span = finite_range(who, x) if span is None and not is_several(bins) else span
    edges = edges_of(who, x.dtype, bins, span, several)
    thresholds = thresholds_of(who, edges, x.dtype)
    if type(x) is Stored and x.dtype.kind in "iu" and thresholds.dtype.kind != "f":
        # A gap would turn the file's integers into floats, which these thresholds do not suit.
        if max(-int(edges[0]), int(edges[-1])) < EXACT_INTEGERS:
            thresholds = edges.astype(FLOAT64)
        else:
            x = x.read_as(POSITIONS)
    return binned(x, thresholds), size, with_zone(edges, zone)


def make_bins(
    who: str, x: Any, bins: object, span: object, several: bool = False
) -> tuple[Any, int, Any]:
    """The index that bins `x`, the number of bins, and their edges.

    The index is a Binned, unless `x` is a framework's. With `several`, even edges are those of
    `np.histogramdd`.
    """
    x = x._as_array(who) if isinstance(x, HoldsArrays) else x
    if adapters.framework_of(x) is None and not is_cupy(x):
        return _bins_on_host(who, x, bins, span, several)
    bins, span = _listed(who, "bins", bins), _listed(who, "range", span)
    size = bin_count(who, bins)
    if span is None and not is_several(bins):
        span = adapters.untraced(_range_of, x)(who, x)
    options = BinOptions(bins, span, several)
    edges = invoke(_EDGES[who], options, data=x)
    if is_cupy(x):
        thresholds = thresholds_of(who, edges_of(who, x.dtype, *options), x.dtype)
        return binned(x, thresholds), size, edges
    return invoke(_BIN[who], options, data=x), size, edges

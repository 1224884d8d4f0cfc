"""Labels from raw columns: by their keys, or by bins."""

from typing import Any, NoReturn

import numpy as np

from .._arrays.operands import with_codes
from .._core import adapters, host
from .._core.dispatch import Intercept, dispatch_array
from .._core.options import plain_option
from .._inputs.conversion import as_array
from .._inputs.disk import Stored
from .._inputs.kinds import is_cupy, is_on_disk
from .._model.arguments import as_axis, as_size, is_several
from .._model.bins import bin_count, edges_of, thresholds_of
from .._model.indexing import Bounds, Form, as_bounds, require_axes, require_size_for_each
from .._model.lengths import NotAtHand, differ
from .._primitives.bins import BIN, EDGES, binned, finite_range
from .._primitives.keys import factorize_one, factorize_several
from .._primitives.labels import measured
from .._primitives.views import RESOLVE, RESOLVE_LABELS
from .parameters import documented

_FORMAT = 1  # of a pickle; docs/labels.md describes it


class Labels:
    """The group of each entry of an array. `fx.factorize` and `fx.bins` make it.

    Pass it as the index, alone or in a tuple, to `group_reduce`, `group_softmax`, `scatter`,
    `gather`, `view`, `plan` or `Accumulator.update`, or as `by` to `scan` or `rolling`. It brings
    its own size, and entries without a label are dropped. It can be pickled.

    Examples
    --------
    >>> by = fx.factorize(["pear", "fig", "pear"])
    >>> by.size, by.codes, by.keys.tolist()
    (2, array([1, 0, 1]), ['fig', 'pear'])
    >>> fx.bins([0.5, 2.0], 2, (0, 2)).edges
    array([0., 1., 2.])
    """

    def __init__(self, index: Any, size: int, keys: Any = None, edges: Any = None) -> None:
        self._index, self._size, self._keys, self._edges = index, size, keys, edges

    @property
    def codes(self) -> Any:
        """Each entry's label, from 0 to `size - 1`, or -1 if it has none."""
        self._index = with_codes(self._index)
        return self._index

    @property
    def size(self) -> int:
        """The number of labels."""
        return self._size

    @property
    def keys(self) -> Any:
        """From `factorize`: the key of each label, as a NumPy array or a tuple of them."""
        if self._keys is None:
            raise AttributeError("the labels of bins have edges, not keys")
        return self._keys

    @property
    def edges(self) -> Any:
        """From `bins`: the `size + 1` edges."""
        if self._edges is None:
            raise AttributeError("the labels of keys have keys, not edges")
        return self._edges

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError('a Labels is no array; pass its codes, as an index with bounds="drop"')

    def __repr__(self) -> str:
        return f"Labels(shape={tuple(self._index.shape)}, size={self._size})"

    def __getstate__(self) -> dict[str, Any]:
        codes = with_codes(self._index)
        return {
            "format": _FORMAT,
            "codes": codes,
            "size": self._size,
            "keys": self._keys,
            "edges": self._edges,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != _FORMAT:
            raise ValueError(
                f"these labels have format {state.get('format')}; upgrade fastidx to load them"
            )
        try:
            codes, size, keys, edges = (state[name] for name in ("codes", "size", "keys", "edges"))
            lines = [edges[1:]] if keys is None else keys if type(keys) is tuple else [keys]
            if (
                type(size) is not int
                or any(len(line) != size for line in lines)
                or not hasattr(codes, "shape")
            ):
                raise ValueError("its parts do not fit each other")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError("these pickled labels are damaged") from error
        self._index, self._size, self._keys, self._edges = codes, size, keys, edges


# Pickles name the class by its public path, which stays the same from release to release.
Labels.__module__ = "fastidx"


def has_labels(index: Any) -> bool:
    if type(index) is tuple:
        return any(type(part) is Labels for part in index)
    return type(index) is Labels


def _as_codes(who: str, index: Any, sizes: Any, bounds: Any, grouping: bool) -> Any:
    """An index with Labels in it, as a plain one for bounds="drop".

    Any plain array beside the Labels is first resolved with the caller's `bounds`: as labels if
    `grouping`, and else as an index, which may count from the end.
    """
    parts, codes = index if type(index) is tuple else (index,), []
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
            operands = (None, None, None, part, None)
            codes.append(dispatch_array(RESOLVE_LABELS, operands, (Form.LABELS, 0, mode, (size,))))
        else:
            operands = (None, None, None, part, None)
            codes.append(dispatch_array(RESOLVE, operands, (Form.AXIS, 0, bounds, (size,))))
    as_bounds(who, bounds)
    return tuple(codes) if type(index) is tuple else codes[0]


def as_groups(
    who: str, index: Any, size: Any, bounds: Any, stored: bool = False
) -> tuple[Any, Any, str]:
    """The plain `index`, `size` and `bounds` that stand for an index with Labels in it.

    With `stored`, bins become an array of their codes, for a kernel that cannot find them itself.
    """
    parts = index if type(index) is tuple else (index,)
    sizes = [] if size is None else list(as_size(who, plain_option(who, "size", size)))
    for part in parts if size is None else ():
        found = (part._size,) if type(part) is Labels else measured(who, part, bounds)
        if found is None:
            raise NotAtHand(f"{who}: size must be given for the plain arrays among the labels")
        sizes.append(found[0])
    require_size_for_each(who, size, len(sizes), len(parts))
    codes = _as_codes(who, index, sizes, bounds, True)
    return with_codes(codes) if stored else codes, tuple(sizes), "drop"


def as_index_of(who: str, table: Any, index: Any, axis: Any, bounds: Any) -> tuple[Any, str]:
    """The plain `index` and `bounds` for Labels that index a table, which has a slot for each."""
    table = table.value if type(table) is Intercept else table
    shape = tuple(table.shape if hasattr(table, "shape") else np.shape(table))
    count = len(index) if type(index) is tuple else 1
    if axis is None:
        raise ValueError(f"{who}: labels index an axis, so axis cannot be None")
    start = as_axis(who, axis, len(shape))
    require_axes(who, shape, start, count)
    return _as_codes(who, index, shape[start : start + count], bounds, False), "drop"


def factorize(keys: Any, *, sort: bool = True) -> Labels:
    """Turn keys, such as strings, dates or large ids, into labels that count from 0.

    Parameters
    ----------
    keys : array_like, column or tuple of them
        An array, or a column of pandas, polars or Arrow. NaN, NaT, `None` and nulls get no label.
        For a tuple, each combination that occurs gets a label.
    sort : bool, default True
        Whether to number the keys in ascending order, or else in order of first appearance.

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
    """
    return adapters.untraced(_factorize, keys)(keys, bool(sort))  # type: ignore[no-any-return]


def _values_of(who: str, name: str, array: Any, advice: str) -> Any:
    """A framework's array as a NumPy or CuPy array."""
    values = host.at_hand(who, name, array)
    if values is None or values.shape != tuple(array.shape):
        raise NotAtHand(f"{who}: {name} is lazy or traced, so {advice}")
    return values


def _factorize(keys: Any, sort: bool) -> Labels:
    columns, adapter = [], None
    for column in keys if isinstance(keys, tuple) else (keys,):
        if own := adapters.adapter_of(column):
            advice = "compute it first, or factorize it outside jit and vmap"
            column, adapter = _values_of("factorize", "keys", column, advice), own
        columns.append(column)
    if isinstance(keys, tuple):
        if any(np.isscalar(column) for column in columns):
            raise TypeError(
                "factorize: a tuple must hold arrays of keys; pass single keys as a list"
            )
        codes, found = factorize_several(tuple(columns), sort)
    else:
        codes, found = factorize_one(columns[0], sort)
    size = len(found[0] if type(found) is tuple else found)
    return Labels(codes if adapter is None else adapter.from_host(codes), size, keys=found)


@documented
def bins(x: Any, bins: Any = 10, range: Any = None) -> Labels:
    """Label each value by the bin that it falls in, as `np.histogram` would count it.

    For a NumPy array, nothing is stored for each value: later calls find the bins as they read
    `x`. So the result sees changes to `x`, until you ask for its `codes`.

    Parameters
    ----------
    x : array_like
        Numbers, dates or durations. NaN and values outside the bins get no label.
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
    return make_bins("bins", x, bins, range)


def _range_of(who: str, x: Any) -> tuple[Any, Any]:
    return finite_range(who, _values_of(who, "x", x, "range or the edges must be given"))


def _listed(who: str, name: str, value: Any) -> Any:
    """Edges or a range as an option of a primitive. NumPy's numbers keep their type."""
    if isinstance(value, list | tuple):
        return tuple(value)
    if not is_several(value):
        return value
    return adapters.untraced(_items, value)(who, name, value)


def _items(who: str, name: str, value: Any) -> tuple[Any, ...]:
    return tuple(_on_host(who, name, value))


def _on_host(who: str, name: str, value: Any) -> Any:
    """Edges or a range of any kind of array, as NumPy's."""
    if adapter := adapters.adapter_of(value):
        return adapter.as_option(who, name, value)
    if is_cupy(value):
        return value.get()
    return as_array(who, name, value) if hasattr(value, "__array__") else value


def make_bins(who: str, x: Any, bins: Any, span: Any, several: bool = False) -> Labels:
    """The Labels of `fx.bins`. With `several`, even edges are those of `np.histogramdd`."""
    framework = adapters.framework_of(x)
    if framework is None:
        x = Stored(who, "x", x) if is_on_disk(x) else as_array(who, "x", x)
    if framework is None and not is_cupy(x):
        bins, span = _on_host(who, "bins", bins), _on_host(who, "range", span)
        size = bin_count(who, bins)
        span = finite_range(who, x) if span is None and not is_several(bins) else span
        edges = edges_of(who, x.dtype, bins, span, several)
        x = x.view() if type(x) is np.ndarray else x  # whose shape nobody can change
        return Labels(binned(x, thresholds_of(who, edges, x.dtype)), size, edges=edges)
    bins, span = _listed(who, "bins", bins), _listed(who, "range", span)
    size = bin_count(who, bins)
    if span is None and not is_several(bins):
        span = adapters.untraced(_range_of, x)(who, x)
    operands, options = (None, x, None, None, None), (bins, span, several)
    edges = dispatch_array(EDGES, operands, options)
    return Labels(dispatch_array(BIN, operands, options), size, edges=edges)

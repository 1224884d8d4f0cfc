"""`factorize`: labels from keys of any kind."""

from collections.abc import Sequence

import numpy as np

from .._engine import adapters, host
from .._families.labels.categories import by_categories
from .._families.labels.coded import Coded
from .._families.labels.tuples import factorize_columns
from .._inputs.axes import common_axes
from .._model.lengths import NotConcrete
from .labels import Keys, Labels, as_int64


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


def _keys_of(labels: Labels) -> Sequence[object]:
    """The arrays of keys that Labels give a tuple of keys. A bin's key is its lower edge."""
    name, lines = labels._origin.groups[0]
    return lines if name == "keys" else (host.on_host("factorize", "edges", lines[0])[:-1],)


def _as_categories(categories: object) -> tuple[object, ...]:
    """An array on the host for each array of keys."""
    lines: list[object] = []
    for part in categories if isinstance(categories, tuple) else (categories,):
        if np.isscalar(part):
            raise TypeError("factorize: categories must be an array, a list or a tuple of those")
        if type(part) is Labels and part._keys is None:
            raise TypeError("factorize: the labels of bins have no keys to serve as categories")
        lines += (
            _keys_of(part)
            if type(part) is Labels
            else [host.on_host("factorize", "categories", part)]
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
            column, adapter = host.unbatched("factorize", "keys", column), own
            if column is None:
                raise NotConcrete(
                    "factorize: keys is lazy or traced, so compute it first, or factorize it "
                    "outside jit and vmap"
                )
        columns.append(
            Coded(column, part._size, _keys_of(part)) if type(part) is Labels else column
        )
    if categories is None:
        codes, size, found = factorize_columns(tuple(columns), sort)
    else:
        codes, size, found = by_categories(tuple(columns), _as_categories(categories))
    return Labels(
        codes if adapter is None else adapter.from_host(as_int64(codes)),
        size,
        keys=Keys(found, isinstance(keys, tuple) or len(found) > 1),
        axes=axes,
    )

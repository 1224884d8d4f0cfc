"""The groups of the accessor: keys, lists of them, or xarray's groupers.

Only the combinations of keys that occur are reduced. Their results are then spread over a dimension
for each group, or back over the data's places.
"""

import math
from collections.abc import Hashable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from xarray.groupers import Grouper

from ..._api.factorize import factorize
from ..._api.gather import gather
from ..._api.labels import Labels
from .arguments import Dims, as_keys
from .gaps import with_gaps

OCCURRING = "__fastidx_group__"  # the dimension of the combinations that occur


class Groups(NamedTuple):
    labels: Labels  # the combination of each place
    dims: Dims  # of those places
    coords: dict[Hashable, Any]  # for each group, its keys as a Variable
    grid: Any  # a Variable with each combination's label, or -1


def _by_keys(keys: Any) -> tuple[Labels, Any]:
    """The labels, and their coordinate."""
    labels = factorize(keys.data)
    return labels, xr.Variable(
        ("group" if keys.name is None else keys.name,), labels.keys, keys.attrs
    )


def _coded(who: str, data: Any, group: object, grouper: object) -> tuple[Any, Any]:
    """A Variable of codes, which are -1 where there is no key, and their coordinate."""
    keys = as_keys(who, "group", data, group)
    if grouper is None:
        labels, coordinate = _by_keys(keys)
        return xr.Variable(keys.dims, labels.codes), coordinate
    if not isinstance(grouper, Grouper):
        raise TypeError(f"{who}: {group!r} has {grouper!r}, but needs one of xarray.groupers")
    if keys.chunks is not None:
        raise TypeError(f"{who}: the keys {group!r} are lazy; compute them first")
    found = deepcopy(grouper).factorize(keys)  # which may change the grouper
    named = found.unique_coord
    return found.codes.variable, xr.Variable(named.dims, found.full_index, named.attrs)


def as_groups(who: str, data: Any, group: Any) -> Groups:
    if not isinstance(group, Mapping | list | tuple):
        keys = as_keys(who, "group", data, group)
        labels, own = _by_keys(keys)
        grid = xr.Variable(own.dims, np.arange(labels.size))
        return Groups(labels, keys.dims, {own.dims[0]: own}, grid)
    pairs = group.items() if isinstance(group, Mapping) else [(each, None) for each in group]
    coded = [_coded(who, data, *pair) for pair in pairs]
    coords = {own.dims[0]: own for _, own in coded}
    if not coded or len(coords) < len(coded):
        raise ValueError(f"{who}: it needs one group or more, each with a name of its own")
    sizes = {d: n for codes, _ in coded for d, n in codes.sizes.items()}
    parts = np.array([codes.set_dims(sizes).data for codes, _ in coded])
    shape = tuple(own.size for own in coords.values())
    grid = np.full(math.prod(shape), -1)
    flat = np.ravel_multi_index(parts, np.maximum(shape, 1), mode="clip")
    labels = factorize(np.ma.masked_array(flat, (parts < 0).any(axis=0)))
    grid[labels.keys] = np.arange(labels.size)
    return Groups(labels, tuple(sizes), coords, xr.Variable(tuple(coords), grid.reshape(shape)))


def spread(y: Any, labels: Any, fill: object) -> Any:
    """A Variable of results, with the dimensions of `labels` for OCCURRING. -1 gives a gap."""
    axis, codes = y.get_axis_num(OCCURRING), labels.data
    dims, values = (*y.dims[:axis], *labels.dims, *y.dims[axis + 1 :]), y.data
    if not y.shape[axis]:
        values = np.zeros((*y.shape[:axis], 1, *y.shape[axis + 1 :]), y.dtype)
    if y.dtype.hasobject:  # text and cftime's dates, which no kernel moves
        values = np.take(values, codes, axis)
    elif not np.array_equal(codes, np.arange(y.shape[axis])):
        values = gather(values, codes, axis)
    found = xr.Variable(dims, values, y.attrs)
    return with_gaps(found, labels >= 0 if codes.min(initial=0) < 0 else None, fill)

"""Arrays on disk, such as those of h5py and zarr, and the slabs in which they are read."""

import copy
import math
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from .._model.specs import Array, DType, Shape
from .contents import (
    VALUES,
    Contents,
    Reading,
    filled,
    require_exact_total,
    total_bound,
    type_with_gaps,
)
from .packing import ATTRIBUTES, SCALE_ATTRIBUTES, Packing, packing_of
from .wrappers import contents_of, refuse_lost_meaning

Box: TypeAlias = tuple[slice, ...]


class TypeChanged(Exception):
    """A file of integers has turned out to have gaps, so the call must start again on floats."""


def _chunks_of(source: object, ndim: int) -> Shape:
    try:
        chunks = getattr(source, "chunks", None) or getattr(source, "chunking", tuple)()
    except NotImplementedError:  # zarr's, for an irregular grid
        chunks = None
    is_even = isinstance(chunks, tuple | list) and len(chunks) == ndim
    if is_even and all(isinstance(n, int | np.integer) and n > 0 for n in chunks or ()):
        return tuple(map(int, chunks or ()))
    return (1,) * ndim


def _require_decoding(who: str, name: str, variable: Any) -> None:
    """netCDF4 unpacks and masks a variable as it reads it, unless that has been turned off."""
    attributes = {key: variable.getncattr(key) for key in variable.ncattrs() if key in ATTRIBUTES}
    packing = packing_of(who, name, attributes, variable.dtype)
    if packing and (
        (packing.scales and not variable.scale) or (packing.missing and not variable.mask)
    ):
        raise TypeError(
            f"{who}: the attributes of {name} say that it is packed or has gaps, but its decoding "
            "is turned off. Call its set_auto_maskandscale(True), or pass variable[...] for the "
            "stored numbers"
        )


def _packing(who: str, name: str, source: Any) -> Packing | None:
    """The decoding that the file's library leaves to us, as h5py and zarr do."""
    attributes = getattr(source, "attrs", None)
    if not isinstance(attributes, Mapping):
        return None
    own = {key: attributes[key] for key in ATTRIBUTES if key in attributes}
    # In zarr's format 2, xarray stores `_FillValue` as the fill of the array.
    metadata = getattr(source, "metadata", None)
    is_xarrays = "_ARRAY_DIMENSIONS" in attributes and getattr(metadata, "zarr_format", 0) == 2
    if is_xarrays and source.fill_value is not None:
        own.setdefault("_FillValue", source.fill_value)
    return packing_of(who, name, own, source.dtype)


class Stored:
    """An array on disk, whose reads are checked: the kernels trust the shape and the type.

    Whether it has gaps is known only when they are read. So integers stay integers until then.
    """

    def __init__(self, who: str, name: str, source: Any, reading: Reading = VALUES) -> None:
        refuse_lost_meaning(who, name, source, "file")
        self.who, self.name, self.source, self.reading = who, name, source, reading
        self.shape: Shape = tuple(map(int, source.shape))
        self.ndim, self.chunks = len(self.shape), _chunks_of(source, len(self.shape))
        self._read_type: DType = source.dtype
        if hasattr(source, "set_auto_maskandscale"):
            _require_decoding(who, name, source)
        if any(hasattr(source, key) for key in SCALE_ATTRIBUTES):
            # netCDF4 unpacks such a variable into another type than it declares.
            self._read_type = np.asarray(source[(slice(0, 1),) * self.ndim]).dtype
        self._packing = _packing(who, name, source)
        self._own_type = self._decoded(Contents(np.empty(0, self._read_type))).values.dtype
        self.dtype = self._own_type
        self._bounds: dict[tuple[int, ...], float] = {}  # of the total of each slab, by its corner
        self._last: list[tuple[Box, Contents]] = []  # the last slab; `read_as` shares this list

    def read_as(self, reading: Reading) -> "Stored":
        """The same array for another op. A slab that both ask for in turn is read once."""
        other = copy.copy(self)
        other.reading, other._bounds = reading, {}
        return other

    def _decoded(self, read: Contents) -> Contents:
        if self._packing is None:
            return read
        found = self._packing.unpacked(read.values)
        if read.gaps is None:
            return found
        return found._replace(gaps=read.gaps if found.gaps is None else read.gaps | found.gaps)

    def _contents(self, box: Box) -> Contents:
        if not self._last or self._last[0][0] != box:
            self._last.clear()  # before the next slab takes its memory
            self._last.append((box, self._read(box)))
        return self._last[0][1]

    def _read(self, box: Box) -> Contents:
        shape = tuple(len(range(n)[part]) for n, part in zip(self.shape, box, strict=True))
        read = contents_of(self.who, self.name, self.source[box])
        if not shape and read.gaps is not None:  # np.ma.masked, which has a type of its own
            read = read._replace(values=np.zeros((), self._read_type))
        slab = read.values
        if slab.shape != shape or not np.can_cast(slab.dtype, self._read_type, "equiv"):
            raise ValueError(
                f"{self.who}: a read of {self.name} gave shape {slab.shape} and type {slab.dtype}, "
                f"but should have given {shape} and {self._read_type}"
            )
        return self._decoded(read)

    def whole(self) -> Contents:
        return self._contents(tuple(slice(0, n) for n in self.shape))

    def __getitem__(self, box: Box) -> Array:
        found, wide = self._contents(box), type_with_gaps(self._own_type, self.reading)
        if found.gaps is not None and self.reading.takes_gaps and wide != self.dtype:
            self.dtype = wide
            raise TypeChanged
        if self.dtype != self._own_type:
            if found.gaps is None:
                found = found._replace(gaps=np.broadcast_to(False, found.values.shape))
            if self.reading.total:
                self._bounds[tuple(x.start for x in box)] = total_bound(found, self.reading)
                is_product, bounds = self.reading.total == "prod", self._bounds.values()
                bound = math.prod(bounds) if is_product else sum(bounds)
                require_exact_total(self.who, self.name, bound, is_product)
        return filled(self.who, self.name, found, self.reading._replace(total=""))

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return filled(self.who, self.name, self.whole(), self.reading)


def slab_shape(
    shape: Shape, chunks: Shape, most: int, kept: Collection[int], most_kept: int
) -> Shape:
    """Whole chunks, up to `most` elements in all and `most_kept` along the `kept` axes.

    A chunk that is beyond these limits by itself is read in parts.
    """
    slab = [max(min(pair), 1) for pair in zip(chunks, shape, strict=True)]

    def room(d: int) -> int:
        """The longest that this axis can be."""
        in_all = most // (math.prod(slab) // slab[d])
        others = math.prod(slab[k] for k in kept if k != d)
        return min(in_all, most_kept // others) if d in kept else in_all

    for d in kept:
        others = math.prod(slab[k] for k in kept if k != d)
        slab[d] = max(min(slab[d], most_kept // others), 1)
    for d in range(len(slab)):
        slab[d] = max(min(slab[d], room(d)), 1)
    for d in reversed(range(len(slab))):
        longest = room(d)
        slab[d] = max(shape[d] if longest >= shape[d] else longest // slab[d] * slab[d], slab[d])
    return tuple(slab)


def boxes(shape: Shape, slab: Shape) -> Iterator[Box]:
    """The boxes that cut an array into slabs of this shape, in C order."""
    lines = (
        [slice(k, min(k + step, n)) for k in range(0, n, step)]
        for n, step in zip(shape, slab, strict=True)
    )
    return product(*lines)

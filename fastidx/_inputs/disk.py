"""Arrays on disk, such as those of h5py and zarr, and the slabs in which they are read."""

import math
from collections.abc import Collection, Iterator
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from .._model.specs import Array, Shape
from .conversion import as_array, as_read, refuse_lost_meaning

Box: TypeAlias = tuple[slice, ...]


class Stored:
    """An array on disk, whose reads are checked: the kernels trust the shape and the type."""

    def __init__(self, who: str, name: str, source: Any) -> None:
        refuse_lost_meaning(who, name, source)
        self.who, self.name = who, name
        self.source: Any = source.source if type(source) is Stored else source
        self.shape: Shape = tuple(map(int, source.shape))
        self.ndim, self.dtype = len(self.shape), source.dtype
        if any(hasattr(source, name) for name in ("scale_factor", "add_offset", "_Unsigned")):
            # netCDF unpacks these as it reads them, into another type than it declares.
            self.dtype = np.asarray(source[(slice(0, 1),) * self.ndim]).dtype
        chunks = getattr(source, "chunks", None) or getattr(source, "chunking", tuple)()
        is_even = isinstance(chunks, tuple | list) and len(chunks) == self.ndim
        is_even = is_even and all(isinstance(n, int | np.integer) and n > 0 for n in chunks)
        self.chunks: Shape = tuple(map(int, chunks)) if is_even else (1,) * self.ndim

    def __getitem__(self, box: Box) -> Array:
        shape = tuple(len(range(n)[part]) for n, part in zip(self.shape, box, strict=True))
        read = self.source[box]
        slab = (as_read if isinstance(read, np.ndarray) else as_array)(self.who, self.name, read)
        if slab.shape != shape or not np.can_cast(slab.dtype, self.dtype, "equiv"):
            raise ValueError(
                f"{self.who}: a read of {self.name} gave shape {slab.shape} and type {slab.dtype}, "
                f"but should have given {shape} and {self.dtype}"
            )
        return slab

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self[tuple(slice(0, n) for n in self.shape)]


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
    """In C order."""
    lines = (
        [slice(k, min(k + step, n)) for k in range(0, n, step)]
        for n, step in zip(shape, slab, strict=True)
    )
    return product(*lines)

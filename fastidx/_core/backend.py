"""What a backend is, and which one an array belongs to."""

import sys
from contextlib import nullcontext
from importlib import import_module
from typing import Any, Protocol, cast

import numpy as np

from .. import _cpu
from .work import Array, Data, DType, Indexing, Reduction, RollingPass, Shape, Slide, Values


class Backend(Protocol):
    """The kernels of one kind of array. The front end has checked all but the values of an index.

    For one of those that is out of range a kernel raises `_cpu.BadIndex`, having written nothing.
    An index, offsets and scalars may be on the host whatever the backend.
    """

    xp: Any  # the module that makes this kind of array
    tile_scale: int  # how many times the CPU's size a tile or slab of work should have

    def empty(self, shape: Shape, dtype: DType, /) -> Array: ...

    def restride(
        self, a: Array, shape: Shape, strides: Shape, offset: int, writeable: bool, /
    ) -> Array: ...

    def copy(self, out: Array, source: Array, where: Array | bool = True, /) -> None:
        """Broadcast and convert."""

    def gather(self, out: Array, a: Array, indexing: Indexing, fill: Array, fresh: bool, /) -> None:
        """`fresh`: nobody else sees `out`, so a bad index may be found after the first write."""

    def assign(self, out: Array, indexing: Indexing, values: Data, /) -> None: ...

    def scatter(
        self, out: Array, indexing: Indexing, values: Values, reduction: Reduction, old: str, /
    ) -> None:
        """`old` says what becomes of `out`'s contents: "overwritten", "included" or "excluded"."""

    def scatter_atomic(
        self, out: Array, indexing: Indexing, values: Values, reduction: Reduction, /
    ) -> None: ...

    def reduce(
        self, out: Array, shape: Shape, axes: Shape, values: Values, reduction: Reduction, /
    ) -> None:
        """`out` has the axes that are kept, or all of them."""

    def reduce_segments(
        self,
        out: Array,
        shape: Shape,
        axis: int,
        offsets: Array,
        values: Values,
        reduction: Reduction,
        /,
    ) -> None: ...

    def softmax(self, out: Array, values: Data, scales: Array, indexing: Indexing, /) -> None:
        """`scales` holds the results of the op "softmax"."""

    def roll(
        self, out: Array, a: Array, slide: Slide, rolling_pass: RollingPass, reduction: Reduction, /
    ) -> None: ...

    def fold(
        self,
        out: Array,
        windows: Array,
        slides: list[Slide],
        reduction: Reduction | None,
        zero: Array,
        /,
    ) -> None:
        """Without a reduction the last window wins."""

    def sort_labels(self, sizes: Shape, indexing: Indexing, /) -> tuple[Array, Array, Array]:
        """The fields of `Groups`."""

    def resolve_index(self, out: Array, sizes: Shape, indexing: Indexing, /) -> bool:
        """Write each entry's flat slot, -1 where dropped, and say whether any may be."""

    def find_bad_index(self, index: Array, extent: int, bounds: str, /) -> int:
        """The flat position of the first entry that `bounds` does not allow, or -1."""

    def list_nonzero(self, out: Array, mask: Array, /) -> None:
        """The flat positions of the true entries, which the caller has counted."""

    def segment_labels(self, offsets: Array, length: int, /) -> Array:
        """The segment of each place of an axis, or -1."""


def is_cupy(value: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, getattr(cupy, "ndarray", ()))


def backend(a: Array) -> Backend:
    """Only a CuPy array leads to the import of the GPU backend."""
    if type(a) is np.ndarray or not is_cupy(a):
        return cast(Backend, _cpu)
    from .. import _gpu

    return _gpu


def device_of(a: Any) -> Any:
    """A context in which new arrays and kernels go to the device of `a`."""
    return a.device if is_cupy(a) else nullcontext()


def gpu_report() -> str:
    """The devices, or why there are none."""
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return "none (CuPy is not installed; the extras cuda12 and cuda13 bring it)"
        return f"none (CuPy cannot be imported: {' '.join(str(error).split())})"
    try:
        runtime = cupy.cuda.runtime
        devices = [runtime.getDeviceProperties(k) for k in range(runtime.getDeviceCount())]
        major, minor = cupy.cuda.nvrtc.getVersion()[:2]
    except (RuntimeError, OSError) as error:
        return f"none (CuPy {cupy.__version__} reports: {error})"
    names = [f"{each['name'].decode()} (sm_{each['major']}{each['minor']})" for each in devices]
    return f"{', '.join(names)}; CuPy {cupy.__version__}, NVRTC {major}.{minor}"

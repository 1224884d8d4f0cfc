"""What a backend is, and which one an array belongs to."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from .. import _cpu
from .._inputs.kinds import is_cupy
from .._model.calls import OrderWindows, OutMode, RangeReduce, Rank, TopPlaces
from .._model.indexing import Bounds, Indexing
from .._model.ops import Reduction
from .._model.ranges import RangeSpec
from .._model.specs import Array, DType, Shape

# kernel(work, out, data, weights, index, where): the work of a Call, and its five operands.
Kernel: TypeAlias = Callable[..., Any]


class Backend(Protocol):
    """The kernels of one kind of array.

    Everything has been checked but the values of an index. If one of those is out of range, a
    kernel raises `_cpu.BadIndex`, having written nothing. An index, offsets and scalars may be on
    the host, whatever the backend. The table and the index have been through `direct_table` and
    `direct_index`, if the `Indexing` needs that.
    """

    xp: Any  # the module that makes this kind of array

    gather: Kernel  # of Gather
    assign: Kernel  # of Scatter, for "set"
    scatter_atomic: Kernel
    # These three also take `start`, stored states of the shape of `out` to begin from, and
    # `first_position`, which is added to the positions of their values.
    scatter: Kernel
    reduce: Kernel
    reduce_segments: Kernel
    roll: Kernel  # of Rolling; the CPU's takes one axis, without a border or a footprint
    fold: Kernel
    sum_links: Kernel  # of Links; the CPU's takes dense tables instead
    scan: Kernel  # its index is labels below `work.groups`; on a GPU, their offsets and order
    # For these three, `out` has a first axis with a place for each quantile.
    order_axes: Kernel
    order_groups: Kernel  # its index is Ranges, of the flat entries
    order_ranges: Kernel  # of RangeReduce; its index is Ranges
    reduce_ranges: Kernel  # of RangeReduce too, with Ranges; its `out` has no axis for quantiles

    def roll_groups(
        self,
        work: RangeReduce,
        out: Array,
        a: Array,
        other: Array | None,
        offsets: Array,
        order: object,
        starts: object,
        /,
    ) -> bool:
        """Windows of a Reduction by key, or with `starts` by time. Only a GPU has this.

        It returns False, having done nothing, for windows that are too long for it.
        """

    def order_windows(self, work: OrderWindows, out: Array, a: Array, where: object, /) -> bool:
        """As `roll_groups`, for an order statistic of windows. The CPU's takes them all."""

    def rank(self, work: Rank, out: Array, a: Array, groups: object, /) -> None:
        """`groups` is None, or as `sort_labels` gives them. Other places are not written."""

    def top_places(self, work: TopPlaces, out: Array, a: Array, groups: object, /) -> None:
        """As `rank`. The axis of `out` has k places for each slot."""

    def shifted_places(self, offsets: Array, order: Array, length: int, n: int, /) -> Array:
        """For each place, the one that is n before it in its group, or -1. The CPU has `shift`."""

    def factorize(
        self, a: Array, sort: bool, are_codes: bool = False, minor: object = None, size: int = 0, /
    ) -> tuple[Array, Array]:
        """The codes of an array on a GPU, and its distinct keys. Among codes, -1 is a gap.

        With `minor`, dense codes below `size`, a key is `a * size + minor`.
        """

    def count_windows(self, offsets: Array, size: int, before: int, /) -> tuple[Array, object]:
        """`starts` and `stops` of Ranges: a window at each place, which ends with its segment."""

    def measure_windows(
        self, offsets: Array, order: object, on: Array, range_spec: RangeSpec, /
    ) -> Array:
        """`starts` of Ranges for windows by time, whose times are `on[order]`.

        It raises BadIndex if a time is missing, or if the times decrease within a segment.
        """

    def softmax(
        self, out: Array, data: object, scales: Array, indexing: Indexing, labels: object, /
    ) -> None:
        """Scale each value by the result of State.SOFTMAX in its label's row of `scales`."""

    def softmax_groups(
        self,
        out: Array,
        data: object,
        scales: Array,
        axis: int,
        entry_dims: int,
        offsets: Array,
        order: Array | None,
        /,
    ) -> None:
        """As `softmax`, with row k for `order[offsets[k]:offsets[k + 1]]`. Other entries get 0."""

    def state_size(self, reduction: Reduction, /) -> int:
        """The bytes of a state between two passes of `roll`."""

    def stored_state_size(self, reduction: Reduction, /) -> int: ...

    def merge_states(self, states: Array, later: Array, reduction: Reduction, /) -> None:
        """Let each stored state take in the later one at its place."""

    def finish_states(
        self, out: Array, states: Array, reduction: Reduction, mode: OutMode, /
    ) -> None: ...

    def sort_labels(self, indexing: Indexing, index: object, /) -> tuple[Array, Array, Array]:
        """`unique`, `offsets` and `order` of SortedLabels."""

    def resolve_index(self, out: Array, indexing: Indexing, index: object, /) -> None:
        """Write each entry's flat slot, or -1, to the dense `out`. The index broadcasts to it."""

    def find_bad_index(self, index: Array, extent: int, bounds: Bounds, /) -> int:
        """The flat position of the first entry that `bounds` does not allow, or -1."""

    def list_nonzero(self, out: Array, mask: Array, /) -> None:
        """The flat positions of the true entries, which the caller has counted."""

    def move_masked(
        self, listed: Array, a: Array, mask: Array, count: int, into_list: bool, /
    ) -> bool:
        """Copy the `count` rows of `a` under a mask of its first axes into `listed`, or out of it.

        It returns False, having done nothing, for rows that are better found by their positions.
        The CPU has `gather_masked` instead.
        """

    def multiply_rows(self, out: object, a: object, b: object, dtype: DType, adds: bool, /) -> bool:
        """A matrix product through views, in one kernel. The CPU has `thin_matmul` instead.

        It returns False, having done nothing, where copies around BLAS are needed or faster.
        """

    def checked_offsets(self, offsets: Array, length: int, /) -> Array:
        """A copy as int64; BadIndex if they decrease or leave an axis of this length."""

    def segment_labels(self, offsets: Array, length: int, /) -> Array:
        """The segment of each place of an axis, or -1, for checked offsets."""

    def empty(self, shape: Shape, dtype: DType, /) -> Array: ...

    def restride(
        self, a: Array, shape: Shape, strides: Shape, offset: int, writeable: bool, /
    ) -> Array: ...

    def copy(self, out: Array, source: Array, where: Array | bool = True, /) -> None:
        """Broadcast and convert."""

    def reserve(self, size: int, /) -> Any:
        """Hold this many bytes back from all other use, for as long as the result lives."""

    def is_capturing(self) -> bool:
        """Whether a CUDA graph is being captured. Only a GPU has this and `stop_if_set`."""

    def stop_if_set(self, byte: object, /) -> None: ...

    def threshold(self, name: str, /) -> int:
        """One of its tuning numbers, for the steps that both backends share."""


CPU = cast(Backend, _cpu)


def backend_of(a: Array) -> Backend:
    """Only a CuPy array leads to the import of the GPU backend."""
    if type(a) is np.ndarray or not is_cupy(a):
        return CPU
    return gpu_backend()


@cache
def gpu_backend() -> Backend:
    from .. import _gpu

    return cast(Backend, _gpu)


def is_captured(a: Array) -> bool:
    """Whether work on this array goes into a CUDA graph, so that its values cannot be read."""
    backend = backend_of(a)
    return backend is not CPU and backend.is_capturing()


def device_of(a: Any) -> Any:
    """A context in which new arrays and kernels go to the device of `a`."""
    return a.device if is_cupy(a) else nullcontext()

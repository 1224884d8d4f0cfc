"""What an operand can be besides an array: an indexed view, a plan, ranges or bins."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .dtypes import INT64
from .indexing import Bounds, IndexKind, IndexSpec
from .specs import INDEX, Array, DType, Shape

# One for each of OUT, DATA, WEIGHTS, INDEX and WHERE: None, an array of any kind or a View; the
# index may also be a tuple of arrays, or SortedLabels.
Operands: TypeAlias = tuple[Any, ...]
_FLAT, _RAISE, _DROP = IndexKind.FLAT, Bounds.RAISE, Bounds.DROP


class View(NamedTuple):
    """An indexed view of `array`, in which `places` picks from `axes` axes, from `axis` on."""

    array: Any
    places: Any  # int64 flat positions within those axes, -1 where dropped; the kernels trust them
    axis: int
    axes: int
    drops: bool  # some entry is dropped; on a GPU or in a framework, some entry may be
    # The number of slots that `places` was checked against, since a framework can resize `array`.
    extent: int = -1
    # These two are for the gradient alone.
    plan: Any = None  # the SortedLabels of `places`
    sparse_grad: bool = False

    @property
    def sorted_places(self) -> Any:
        """The index to scatter a gradient by: the plan if there is one, which saves a sort."""
        return self.places if self.plan is None else self.plan

    @property
    def shape(self) -> Shape:
        whole = self.array.shape
        return (*whole[: self.axis], *self.places.shape, *whole[self.axis + self.axes :])

    @property
    def ndim(self) -> int:
        return int(self.array.ndim - self.axes + self.places.ndim)

    @property
    def dtype(self) -> DType:
        return self.array.dtype  # type: ignore[no-any-return]

    @property
    def index_spec(self) -> IndexSpec:
        """How `places` picks from `array`. Bounds are checked only in NumPy, where that is free."""
        checked = type(self.array) is np.ndarray and not self.drops
        fields = _FLAT, (self.axis, self.axes), _RAISE if checked else _DROP
        return tuple.__new__(IndexSpec, fields)  # in half the time of the constructor


class SortedLabels(NamedTuple):
    """The operand behind a plan: entries `order[offsets[k]:offsets[k + 1]]` go to slot `unique[k]`.

    The kernels use these arrays without checking them.
    """

    labels: Any  # each entry's slot, -1 where dropped; of the index's shape
    unique: Any  # these three are dense int64; a reduction also takes None here, for 0, 1, ...
    offsets: Any
    order: Any
    sizes: Shape
    bounds: str
    in_order: bool  # the labels are known not to decrease
    checked: bool = True  # if not, a pytree has brought the arrays, and they may hold anything

    @property
    def drops(self) -> bool:
        return self.bounds == "drop" or not self.checked


def numbered_groups(offsets: object, order: object, sizes: Shape) -> SortedLabels:
    """A plan for a reduction alone, in which the k-th group that occurs goes to slot k."""
    return SortedLabels(None, None, offsets, order, sizes, "drop", False)


# What a kernel gets as its data or its weights, and as its index.
Data: TypeAlias = Array | View
KernelIndex: TypeAlias = "Array | tuple[Array, ...] | SortedLabels | Binned"


class Ranges(NamedTuple):
    """Range k has the entries `order[starts[k]:stops[k]]`, and its result goes to `targets[k]`.

    All are dense int64, which the kernels trust.
    """

    starts: Any
    stops: Any = None  # None where range k stops at k + 1
    order: Any = None  # these two are None for 0, 1, ...
    targets: Any = None


class Binned:
    """An index that holds the bins of `values`, without storing them.

    The kernels find each bin as they read, and drop a value that has none. For them it stands
    wherever an array of the index may. All other code must take its `codes()`. Only the CPU's
    kernels have a `search`.
    """

    dtype = INT64

    def __init__(
        self, values: Any, thresholds: Any, search: object, codes: Callable[..., Any]
    ) -> None:
        self.values, self.thresholds, self.search, self._codes = values, thresholds, search, codes
        self.shape, self.ndim = values.shape, values.ndim

    def of(self, values: object) -> "Binned":
        """The same bins of other values of the same type."""
        return Binned(values, self.thresholds, self.search, self._codes)

    def concrete(self) -> "Binned":
        """The same bins, with any values on disk read."""
        return self if self.search is None else self.of(np.asarray(self.values))

    def codes(self) -> Any:
        return self._codes(self)


def with_codes(index: object) -> object:
    """The index, with an array in place of each Binned."""
    if type(index) is tuple:
        return tuple([with_codes(part) for part in index])
    return index.codes() if type(index) is Binned else index


class HoldsArrays:
    """A public object that stands for an operand: an indexed view or a plan."""

    _operand: Any
    # For a plan that was made from tensors: its operand as tensors, for PyTorch's compiler.
    _framework_plan: Any = None
    _of_labels = False  # it is a plan that was made from Labels, so a dropped entry is a gap

    def _as_array(self, who: str = "view") -> Any:
        """What stands in for it where the function `who` takes only arrays."""
        raise NotImplementedError


def unwrap(value: object) -> Any:
    return value._operand if isinstance(value, HoldsArrays) else value


def leaves_of(role: int, operand: Any) -> tuple[Any, ...]:
    """The arrays that an operand is made of; the data comes first."""
    kind = type(operand)
    if kind is View or kind is SortedLabels:
        return tuple(operand[: 2 if kind is View else 4])
    if kind is tuple and role == INDEX:
        return tuple(operand)
    return () if operand is None else (operand,)


def map_leaves(function: Callable[[Any], Any], role: int, operand: Any) -> Any:
    kind = type(operand)
    if kind is View:
        return View(function(operand.array), function(operand.places), *operand[2:])
    if kind is SortedLabels:
        return SortedLabels(*map(function, operand[:4]), *operand[4:])
    if kind is tuple and role == INDEX:
        return tuple(map(function, operand))
    return None if operand is None else function(operand)

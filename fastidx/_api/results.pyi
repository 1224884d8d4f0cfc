# Each decorator stands for a set of overloads, which would otherwise repeat the function's whole
# signature. In every set, the first overload takes the kinds of data whose result is no NumPy
# array, and the last takes a call that passes even the data by keyword.

from collections.abc import Callable
from typing import (
    Any,
    Concatenate,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

import numpy as np
from numpy.typing import NDArray

# Each of these is known by an attribute that NumPy's arrays lack. If one overload took any
# object instead, mypy would find a call on an NDArray[Any] ambiguous, and give up.
class Tensor(Protocol):
    def detach(self) -> object: ...

class JaxArray(Protocol):
    @property
    def at(self) -> object: ...

class DaskArray(Protocol):
    def __dask_graph__(self) -> object: ...

class CupyArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> object: ...

class IndexedView(Protocol):
    @property
    def strided(self) -> object: ...

# A scalar takes the kind of its index.
Other: TypeAlias = Tensor | JaxArray | DaskArray | CupyArray | IndexedView | complex
Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = tuple[Array, ...]
Axes: TypeAlias = int | tuple[int, ...]
Ops: TypeAlias = tuple[str, ...]

P = ParamSpec("P")  # all the parameters after the data
Function: TypeAlias = Callable[Concatenate[Any, P], Any]
Result_co = TypeVar("Result_co", covariant=True)
Element = TypeVar("Element", bound=np.generic)

class Keywords(TypedDict, total=False):
    # Every keyword that some reduction over axes has.
    dtype: Any
    out: Any
    keepdims: bool
    where: Any
    initial: Any
    fill: Any
    weights: Any
    other: Any
    ddof: float
    mean: Any
    correction: float | None
    method: str
    q: Any
    interpolation: str

class Named(Protocol):
    __name__: str

class Gives(Named, Protocol[P, Result_co]):
    @overload
    def __call__(self, a: Other, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, a: Any, /, *args: P.args, **kwargs: P.kwargs) -> Result_co: ...
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...

class SameType(Named, Protocol[P]):
    @overload
    def __call__(self, a: Other, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(
        self, a: NDArray[Element], /, *args: P.args, **kwargs: P.kwargs
    ) -> NDArray[Element]: ...
    @overload
    def __call__(self, a: Any, /, *args: P.args, **kwargs: P.kwargs) -> Array: ...
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...

class ArrayPerOp(Named, Protocol[P]):
    @overload
    def __call__(self, a: Other, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, a: Any, grouping: Any, /, op: Ops, **kwargs: Any) -> Arrays: ...
    @overload
    def __call__(self, a: Any, /, *args: P.args, **kwargs: P.kwargs) -> Array: ...
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...

class OverAxes(Named, Protocol[P]):
    # Without an axis the result is a scalar, whose type depends on the op and the keywords.
    @overload
    def __call__(self, a: Other, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, a: Any, /, axis: Axes, **kwargs: Unpack[Keywords]) -> Array: ...
    @overload
    def __call__(self, a: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...

class OverAxesByArgument(Named, Protocol[P]):
    # The same, where the ops or the quantiles come before the axis.
    @overload
    def __call__(self, a: Other, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, a: Any, op: Ops, /, axis: Axes, **kwargs: Unpack[Keywords]) -> Arrays: ...
    @overload
    def __call__(self, a: Any, what: Any, /, axis: Axes, **kwargs: Unpack[Keywords]) -> Array: ...
    @overload
    def __call__(self, a: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...

def array(function: Function[P]) -> Gives[P, Array]: ...
def same_type(function: Function[P]) -> SameType[P]: ...
def counts_and_edges(function: Function[P]) -> Gives[P, tuple[Array, Any]]: ...
def values_and_positions(function: Function[P]) -> Gives[P, tuple[Array, Array]]: ...
def array_per_op(function: Function[P]) -> ArrayPerOp[P]: ...
def over_axes(function: Function[P]) -> OverAxes[P]: ...
def over_axes_by_argument(function: Function[P]) -> OverAxesByArgument[P]: ...

"""Finding the adapter of a framework's array, without importing the framework or any adapter.

`adapters.torch`, `adapters.jax` and `adapters.dask` load one on first use. They are attributes of
this module because `torch.compile` can follow that, but not an import. The adapters are built on
this layer, so it is the package's `__init__.py` that says how to load them.
"""

import sys
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from .._inputs.kinds import framework_of as framework_of
from .._model.operands import View, unwrap

_THIS = sys.modules[__name__]
LOADERS: dict[str, Callable[[], object]] = {}


class Adapter(Protocol):
    """What each package of `_frameworks` provides, as the functions of its module.

    An adapter knows its framework, and no family of functions.
    """

    NAME: str

    def call(self, primitive: object, operands: object, options: object) -> Any:
        """Make a call, some of whose operands are this framework's arrays."""

    def is_lazy(self, array: object) -> bool:
        """Whether reading it as a NumPy array would compute it, or lose its gradient."""

    def values(self, array: object) -> Any:
        """The array as a NumPy or CuPy array, or None if it is lazy or traced."""

    def as_option(self, who: str, name: str, array: object) -> Any:
        """The array as a NumPy array, where it stands for a number such as `size`."""

    def direct(self, primitive: object, given: object, options: object) -> Any:
        """Make a common call on the user's own arguments at once, or return NotImplemented."""

    def untraced(self, function: object) -> Any:
        """The function, which needs values, in a form that no compiler follows."""

    # The rest is for indexed views and plans, which only PyTorch and JAX have.

    def from_host(self, array: object, who: str = "fastidx") -> Any:
        """The array itself if it is this framework's, and else a copy that is; or an error."""

    def framework_plan(self, plan: object) -> object:
        """The SortedLabels in this framework's arrays, if its compiler needs that; or None."""

    def is_mask(self, index: object) -> bool: ...

    def namespace(self, like: object) -> Any:
        """Its ArrayNamespace, for the device of `like`."""

    def restrided(self, who: str, array: object, function: object) -> Any:
        """The view of `array` that `function` makes of a NumPy array of its layout, or None."""

    def require_writable(self, who: str) -> None: ...


def adapter_of(value: object) -> Any:
    """The adapter of a framework's array, and None for any other value."""
    framework = framework_of(value)
    return None if framework is None else getattr(_THIS, framework)


def under(operand: object) -> Any:
    """The adapter of an array, of the array under a view, or of the first of several."""
    framework = framework_of(operand)
    if framework is not None:
        return getattr(_THIS, framework)
    operand = unwrap(operand)
    return adapter_of(operand[0]) if type(operand) in (View, tuple) and operand else None


def untraced(function: object, index: object) -> Any:
    """A function that reads the values of this index, in a form that no compiler follows."""
    for part in index if isinstance(index, tuple) else (index,):
        if (adapter := adapter_of(part)) is not None:
            return adapter.untraced(function)
    return function


def for_view(array: object, index: tuple[object, ...]) -> Any:
    """The adapter that makes a view of this array: the array's, or else a lazy index's; or None."""
    adapter = adapter_of(array)
    for part in index:
        other = adapter_of(part)
        if other is not None and adapter is not None and other is not adapter:
            raise TypeError(f"view: a is a {adapter.NAME} array, but index is a {other.NAME} array")
        if other is not None and other.is_lazy(part):
            adapter = other
    return adapter


def refuse_torchscript() -> NoReturn:
    """The hook of a public function that TorchScript calls first, so that it fails with advice."""
    raise TypeError("TorchScript cannot compile fastidx; use torch.compile or torch.export")


def __getattr__(name: str) -> Any:
    if name not in LOADERS:
        raise AttributeError(name)
    adapter = globals()[name] = LOADERS[name]()
    return adapter

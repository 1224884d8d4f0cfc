"""Recognising the arrays of PyTorch, JAX and Dask without importing any of them."""

import sys
from typing import Any

_NO_ARRAYS = (int, float, complex, str, slice, range, list, tuple, type)


def framework_of(value: Any) -> str | None:
    if value is None or value is ... or isinstance(value, _NO_ARRAYS):
        return None
    if type(value).__name__ in ("dtype", "ndarray"):
        return None
    # By name, since torch.compile would guard on all of sys.modules if that were read.
    for kind in type(value).__mro__:
        package = kind.__module__.partition(".")[0]
        if package == "torch" and kind.__name__ == "Tensor":
            return "PyTorch"
        if package == "dask" and kind.__name__ == "Array":
            return "Dask"
        if package in ("jax", "jaxlib") and isinstance(value, sys.modules["jax"].Array):
            return "JAX"
    return None


def is_lazy(value: Any) -> bool:
    """Whether reading a framework's array as a NumPy one would compute it, or lose its gradient."""
    return bool(adapter(framework_of(value)).is_lazy(value))


def adapter(framework: str | None) -> Any:
    """Plain imports, which torch.compile can follow."""
    if framework == "PyTorch":
        from .._adapters import torch

        return torch
    if framework == "JAX":
        from .._adapters import jax

        return jax
    from .._adapters import dask

    return dask


def refuse_hidden_compute(who: str, name: str, value: Any) -> None:
    """A Dask collection would be computed by `np.asarray`, also from within a list."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None:
        raise TypeError(
            f"{who}: {name} is backed by Dask, and would be computed. Pass a Dask array itself; "
            f"for a DataArray, use its .reduce(fx.{who}, ...) or xarray.apply_ufunc"
        )

"""The table of the kinds of array. It imports none of their libraries."""

import sys
from typing import Literal, TypeAlias

import numpy as np

from .._model.operands import HoldsArrays

Kind: TypeAlias = Literal[
    "numpy",  # an array or a scalar, but no subclass
    "python",  # None, a number, a string, a list and the like
    "fastidx",  # an indexed view or a plan
    "cupy",
    "torch",
    "jax",
    "dask",
    "masked",
    "pandas",
    "polars",
    "arrow",
    "xarray",
    "file",  # an array on disk
    "sparse",
    "proxy",  # what torch.fx traces a function with
    "other",  # NumPy converts it
]

PYTHON_SCALARS = frozenset({bool, int, float, complex})
NUMPY_SCALARS = frozenset(np.sctypeDict.values())
_PYTHON = (int, float, complex, str, bytes, slice, range, list, tuple, type)
WRAPPERS = ("masked", "pandas", "polars", "arrow", "xarray", "file")
_FRAMEWORKS = ("torch", "jax", "dask")

# By the package and the name of a class, or of one that it derives from. Names are used because
# torch.compile would guard on all of sys.modules if a class were looked up there.
_BY_CLASS: dict[str, Kind] = {
    "torch.Tensor": "torch",
    "torch.Proxy": "proxy",
    "dask.Array": "dask",
    "numpy.MaskedArray": "masked",
    "astropy.Masked": "masked",
    "pandas.Series": "pandas",
    "pandas.Index": "pandas",
    "pandas.DataFrame": "pandas",
    "pandas.ExtensionArray": "pandas",
    "polars.Series": "polars",
    "polars.DataFrame": "polars",
    "xarray.DataArray": "xarray",
    "xarray.Variable": "xarray",
    "scipy._spbase": "sparse",
    "scipy.spmatrix": "sparse",
}
# An array in memory has one of these, and so does a wrapper of any kind of array.
_IN_MEMORY = (
    "__array_interface__",
    "__cuda_array_interface__",
    "__array_ufunc__",
    "__array_function__",
    "__dlpack__",
    "to_numpy",
    "toarray",
)


def _by_class(value: object) -> Kind | None:
    if value is None or value is ... or isinstance(value, _PYTHON):
        return "python"
    for base in type(value).__mro__:
        package = base.__module__.partition(".")[0]
        found = _BY_CLASS.get(package + "." + base.__name__)
        if found is not None:
            return found
        if package in ("jax", "jaxlib") and isinstance(value, sys.modules["jax"].Array):
            return "jax"
    return None


def _by_protocol(value: object) -> Kind:
    own = type(value)
    if hasattr(own, "__arrow_c_array__") or hasattr(own, "__arrow_c_stream__"):
        return "arrow"
    if not hasattr(own, "__getitem__") or any(hasattr(own, name) for name in _IN_MEMORY):
        return "other"
    has_type = isinstance(getattr(value, "dtype", None), np.dtype)
    return "file" if has_type and isinstance(getattr(value, "shape", None), tuple) else "other"


def is_cupy(value: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, getattr(cupy, "ndarray", ()))


def may_be_cupy(kind: type) -> bool:
    """For a type that is not NumPy's array. Unlike `is_cupy`, torch.compile can follow this."""
    return kind.__name__ == "ndarray"


def is_range_index(value: object) -> bool:
    return type(value).__name__ == "RangeIndex"


def is_missing_marker(value: object) -> bool:
    """None, or pandas' NA or NaT."""
    return type(value).__name__ in ("NoneType", "NAType", "NaTType")


def kind_of(value: object) -> Kind:
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return "numpy"
    if isinstance(value, HoldsArrays):
        return "fastidx"
    return _by_class(value) or ("cupy" if is_cupy(value) else _by_protocol(value))


def framework_of(value: object) -> str | None:
    """The kind, if it is one that has an adapter. torch.compile can follow this."""
    if value is None:
        return None
    name = type(value).__name__
    if name == "Tensor" and type(value).__module__ == "torch":  # the common case, found quickly
        return "torch"
    kind = None if name in ("dtype", "ndarray") else _by_class(value)
    return kind if kind in _FRAMEWORKS else None


def is_on_disk(value: object) -> bool:
    """Whether it has a shape, a type and slicing, but is no array in memory."""
    return kind_of(value) == "file"

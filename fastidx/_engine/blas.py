"""Whose BLAS multiplies the tiles of a product on the CPU.

It is NumPy's, unless a framework lends its own. Two libraries' threads would starve each other,
since each spins for a while after its work.
"""

from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

from .backends import CPU, Backend
from .steps import one_thread

# The framework's product, which is called as `np.matmul(a, b, out=out)` is.
BLAS_OVERRIDE: ContextVar[Callable[..., Any] | None] = ContextVar("blas_override", default=None)


def matmul_of(backend: Backend) -> Callable[..., Any]:
    return (backend is CPU and BLAS_OVERRIDE.get()) or backend.xp.matmul


def beside_blas() -> Any:
    """A context for the copies between products. Beside NumPy's BLAS, they run on this thread."""
    return nullcontext() if BLAS_OVERRIDE.get() else one_thread()

"""Thread control and the report of this installation."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .. import _cpu
from .._core.backends import gpu_report
from .._model.arguments import as_integer
from .._version import __version__


def _checked(who: str, n: int) -> int:
    n = as_integer(who, "the number of threads", n)
    if not 1 <= n <= _cpu.MAX_THREADS:
        raise ValueError(
            f"{who}: the number of threads is {n}, but must be from 1 to {_cpu.MAX_THREADS}"
        )
    return n


def get_num_threads() -> int:
    """The most threads that a call from this thread will use.

    Until it is set, it follows OMP_NUM_THREADS, threadpoolctl, the CPU affinity and a container's
    quota. It is 1 in a forked child and in a build without OpenMP.

    >>> fx.get_num_threads() >= 1
    True
    """
    return _cpu.get_threads()


def set_num_threads(n: int) -> None:
    """Set the number of threads for fastidx alone, in the whole process.

    Inside `with num_threads(...)` it lasts only to the end of that block. No result depends on it.

    >>> with fx.num_threads(2):
    ...     fx.set_num_threads(1)
    ...     fx.get_num_threads()
    1
    """
    _cpu.set_threads(_checked("set_num_threads", n))


@contextmanager
def num_threads(n: int) -> Iterator[None]:
    """Use `n` threads for the calls that this Python thread makes within the block.

    >>> with fx.num_threads(1):
    ...     fx.get_num_threads()
    1
    """
    outer = _cpu.swap_local_threads(_checked("num_threads", n))
    try:
        yield
    finally:
        _cpu.swap_local_threads(outer)


def show_config() -> None:
    """Print the version, instruction set, threads and GPU, as `python -m fastidx` does.

    >>> fx.show_config()  # doctest: +ELLIPSIS
    fastidx ...
    instruction set: ...
    threads: ...
    GPU: ...
    """
    print(f"fastidx {__version__} (Python {sys.version.split()[0]}, NumPy {np.__version__})")
    print(f"instruction set: {_cpu.get_isa()} (available: {', '.join(_cpu.instruction_sets())})")
    print(
        f"threads: {get_num_threads()} "
        f"({'OpenMP' if _cpu.has_openmp() else 'built without OpenMP'})"
    )
    print(f"GPU: {gpu_report()}")

"""Thread control and the report of this installation."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import numpy as np

from .. import _cpu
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
    """The most threads that a call from this Python thread will use.

    Until you set it, it follows `OMP_NUM_THREADS`, threadpoolctl, the CPU affinity and a
    container's quota.

    Returns
    -------
    int
        The number of threads.

    Examples
    --------
    >>> fx.get_num_threads() >= 1
    True
    """
    return _cpu.get_threads()


def set_num_threads(n: int) -> None:
    """Set the number of threads that fastidx uses, in the whole process.

    Other libraries are not affected. No result depends on it, unless `method="atomic"`. Inside
    `with fx.num_threads(n)`, the setting lasts only to the end of that block.

    Parameters
    ----------
    n : int
        The number of threads, from 1 to 1024.

    Examples
    --------
    >>> with fx.num_threads(2):
    ...     fx.set_num_threads(1)
    ...     fx.get_num_threads()
    1
    """
    _cpu.set_threads(_checked("set_num_threads", n))


@contextmanager
def num_threads(n: int) -> Iterator[None]:
    """Set the number of threads for the calls within a `with` block.

    It holds only for calls from this Python thread.

    Parameters
    ----------
    n : int
        The number of threads, from 1 to 1024.

    Returns
    -------
    context manager
        It restores the earlier setting at the end of the block.

    Examples
    --------
    >>> with fx.num_threads(1):
    ...     fx.get_num_threads()
    1
    """
    outer = _cpu.swap_local_threads(_checked("num_threads", n))
    try:
        yield
    finally:
        _cpu.swap_local_threads(outer)


def _gpu_report() -> str:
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


def show_config() -> None:
    """Print the version, instruction set, threads and GPU, as `python -m fastidx` does.

    Examples
    --------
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
    print(f"GPU: {_gpu_report()}")

"""A CUDA device, emulated on the CPU, behind a stand-in for the parts of CuPy that fastidx uses.

The kernels are the package's own .cu files, compiled by g++, and are launched by the package's own
code. Blocks and threads run in shuffled order. An access that is out of bounds, misaligned or in a
race, a barrier that not all threads reach, and an argument of the wrong type raise a Fault.
Between blocks, only a fence and an atomic on each side order two accesses.

It cannot tell speed, or a difference between CuPy and its stand-in.
"""

import sys

from . import cupy
from .device import Fault, machine

__all__ = ["Fault", "install", "machine"]


def install():
    assert "cupy" not in sys.modules, "CuPy has been imported already"
    sys.modules["cupy"] = cupy

"""Flags that a kernel sets. They are in the host's memory, which the host reads without a copy.

The host takes no part in a CUDA graph. There a flag is on the device, and an error stops the graph.
"""

from typing import Any, NamedTuple

import cupy
import numpy as np

from . import compiler
from .memory import Pointer, filled
from .sources import BLOCK

FLAG = np.dtype(np.uint32)
_PAGE = 128  # flags that are allocated together
_STOP = compiler.Specialisation("memory.cu", "fx::stop_if_set<u8>")


def is_capturing() -> bool:
    return bool(cupy.cuda.get_current_stream().is_capturing())


def stop_if_set(byte: Pointer) -> None:
    """Fail the stream, and so all that follows on it, if this byte on the device is not 0."""
    compiler.load(_STOP, 0)((1,), (BLOCK,), (byte,))


class GraphFlag(NamedTuple):
    ptr: int
    memory: Pointer

    def is_set(self, is_error: bool) -> bool:
        """No kernel has run yet. So the graph reports an error, and other flags count as set."""
        if is_error:
            stop_if_set(self.memory)
        return not is_error

    def give_back(self) -> None:
        pass


class Flag(NamedTuple):
    ptr: int  # pinned memory has the same address on every device
    word: Any  # an array of one FLAG

    def is_set(self, is_error: bool) -> bool:
        """Waits for the current stream, and then reads the flag."""
        cupy.cuda.get_current_stream().synchronize()
        return bool(self.word[0])

    def give_back(self) -> None:
        _unused.append(self)


# The pages are never freed. So if a call is interrupted, and leaves a kernel behind that may yet
# set its flag, that does no harm: the flag is not handed out again.
_pages: list[Any] = []
_unused: list[Flag] = []


def take_flag() -> Flag | GraphFlag:
    """A flag that is not set. Give it back once no kernel can set it any more."""
    if is_capturing():
        memory = filled(FLAG.itemsize, 0)
        return GraphFlag(memory.ptr, memory)
    try:
        flag = _unused.pop()
    except IndexError:
        page = cupy.cuda.alloc_pinned_memory(_PAGE * FLAG.itemsize)
        _pages.append(page)
        words = np.frombuffer(page, FLAG, _PAGE).reshape(_PAGE, 1)
        flag, *others = (Flag(word.ctypes.data, word) for word in words)
        _unused.extend(others)
    flag.word[0] = 0
    return flag

"""Flags in the host's memory, which a kernel sets and the host reads without a copy."""

from typing import Any, NamedTuple

import cupy
import numpy as np

FLAG = np.dtype(np.uint32)
_PAGE = 128  # flags that are allocated together


class Flag(NamedTuple):
    ptr: int  # pinned memory has the same address on every device
    word: Any  # an array of one FLAG

    def is_set(self) -> bool:
        """After waiting for the current stream."""
        cupy.cuda.get_current_stream().synchronize()
        return bool(self.word[0])


# The pages are never freed. So if a call is interrupted, and leaves a kernel behind that may yet
# set its flag, that does no harm: the flag is not handed out again.
_pages: list[Any] = []
_unused: list[Flag] = []


def take_flag() -> Flag:
    """A flag that is not set. Give it back once no kernel can set it any more."""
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


give_back = _unused.append

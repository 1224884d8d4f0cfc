"""What the current device offers. Only choices that cannot change a result may depend on it."""

from functools import cache
from typing import NamedTuple

import cupy

from . import tuning

_RESERVED_BYTES = 1 << 10  # of shared memory, which the system takes for each block


class Limits(NamedTuple):
    capability: int  # 90 for compute capability 9.0
    multiprocessors: int
    threads: int  # that a multiprocessor holds at once
    shared_bytes: int  # the most that a block can ask for

    def resident(self, threads: int, shared_bytes: int) -> int:
        """How many such blocks the device holds at once, if their registers allow it."""
        by_memory = (self.shared_bytes + _RESERVED_BYTES) // (shared_bytes + _RESERVED_BYTES)
        return self.multiprocessors * min(self.threads // threads, by_memory)

    def share(self, threads: int) -> int:
        """The most shared memory of such a block that lets a multiprocessor hold two, if it can."""
        blocks = min(self.threads // threads, 2)
        return max(self.shared_bytes // blocks - _RESERVED_BYTES, self.shared_bytes // 4)


@cache
def limits_of(number: int) -> Limits:
    device = cupy.cuda.Device(number)
    names = "MultiProcessorCount", "MaxThreadsPerMultiProcessor", "MaxSharedMemoryPerBlockOptin"
    attributes = device.attributes
    return Limits(int(device.compute_capability), *(attributes[name] for name in names))


def limits() -> Limits:
    own = limits_of(cupy.cuda.runtime.getDevice())
    return own._replace(shared_bytes=min(own.shared_bytes, tuning.shared_bytes))

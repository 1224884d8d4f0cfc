"""Writing `out` in several steps, so that a lack of memory cannot leave it half written."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from .. import _cpu
from .backends import Backend

Step = TypeVar("Step")


@contextmanager
def one_thread() -> Iterator[None]:
    threads = _cpu.swap_local_threads(1)
    try:
        yield
    finally:
        _cpu.swap_local_threads(threads)


def write_in_steps(
    backend: Backend,
    steps: list[Step],
    take: Callable[[Step], None],
    scratch: int,
    nested: bool = False,
) -> None:
    """Call `take` on each step, so that none runs out of memory once the first has written.

    It first sets aside the memory that a step needs on one thread: `scratch` bytes, and what any
    kernel may take. A `nested` step calls this function itself, and so needs the latter twice. If a
    step raises MemoryError, the reserve is freed, and that step and the rest run on one thread. So
    a step must be safe to repeat after it has failed.
    """
    reserve = None
    if len(steps) > 1:
        reserve = backend.reserve(scratch + (1 + nested) * backend.threshold("kernel_scratch"))
    for number, step in enumerate(steps):
        try:
            take(step)
        except MemoryError:
            if reserve is None:
                raise
            remaining = steps[number:]
            break
    else:
        return
    del reserve
    with one_thread():  # new threads would take the freed memory
        for step in remaining:
            take(step)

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
    """Write `out` in several steps, without running out of memory after the first.

    What a step needs on one thread is set aside first: this much `scratch`, and what any kernel may
    take, twice if the step is `nested`: it may call this function itself. If a step fails, that is
    freed and the step is taken again. So it must write nothing if it fails, or the same again.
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

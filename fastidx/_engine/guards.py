"""The errors that only a kernel's results can show: one without values, and a wrapped total."""

from .._cpu import NeedsSlowPass
from .._model.calls import how_of
from .._model.specs import Array
from .backends import CPU, Backend, Kernel
from .overflow import require_totals, unwatched
from .unfilled import require_values


class Guarded:
    """A kernel that verifies its results. It must write to a new array, since it may then raise."""

    def __init__(self, kernel: Kernel, watches: bool) -> None:
        """With `watches`, the kernel raises NeedsSlowPass unless its totals are surely right."""
        self.kernel, self.watches = kernel, watches

    def verify(self, work: object, out: Array, *operands: object) -> None:
        if not self.watches:
            require = require_values if how_of(work).unfilled else require_totals
            require(self.kernel, work, out, *operands)

    def __call__(self, work: object, out: Array, *operands: object) -> None:
        try:
            self.kernel(work, out, *operands)
        except NeedsSlowPass:
            pass  # in this block, the traceback would keep the first attempt's memory
        else:
            self.verify(work, out, *operands)
            return
        Guarded(self.kernel, False)(unwatched(work), out, *operands)


def guarded(kernel: Kernel, work: object, backend: Backend = CPU) -> Kernel:
    """The kernel, with any check that the results of this work need."""
    how = how_of(work)
    overflow = getattr(how, "overflow", None)
    if overflow is None and (how is None or not how.unfilled):
        return kernel
    return Guarded(kernel, backend is CPU and overflow is not None and overflow.watched)

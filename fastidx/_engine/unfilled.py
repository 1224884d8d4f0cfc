"""Refusing a result that has no values, where its type has no NaN and the call no `fill`.

The kernel runs with a marker as its fill. If some result equals the marker, which is rare, a
second run with another marker tells the empty results from the real ones.
"""

from typing import Any, NoReturn

import numpy as np

from .. import _cpu
from .._model.calls import Rolling, Scan, how_of, with_fills
from .._model.dtypes import INT64
from .._model.ops import ResultKind
from .._model.specs import Array, Scalar
from .backends import Kernel, backend_of, is_captured
from .memory import to_host


def first_place(mask: object) -> tuple[int, ...]:
    flags = to_host(mask) if hasattr(mask, "get") else np.asarray(mask)
    return tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))


def any_refused(mask: Any) -> bool:
    """Whether a mask flags an error. In a CUDA graph it says no, and a flag will stop the graph."""
    found = mask.any()
    if is_captured(found):
        backend_of(found).stop_if_set(found.data)
        return False
    return bool(found)


def refuse(message: str, mask: object) -> NoReturn:
    """Raise for the first result that the mask flags, which becomes the message's `{place}`."""
    place = first_place(mask)
    raise ValueError(message.replace("{place}", f"result{list(place)}" if place else "the result"))


def refuse_entry(message: str, mask: object) -> NoReturn:
    """As `refuse`, for a mask of one axis, whose `{place}` is the number of an entry."""
    raise ValueError(message.replace("{place}", str(*first_place(mask))))


def _words(a: Any) -> Any:
    return a.view(f"u{a.dtype.itemsize}")


def flipped(marker: Scalar) -> Scalar:
    """A second marker, which differs from the first in every byte."""
    return marker._replace(data=bytes(byte ^ 1 for byte in marker.data))


def require_values(kernel: Kernel, work: Any, out: Array, *operands: object) -> None:
    """Refuse results without values, in the dense `out` that the kernel has made of this work."""
    how = how_of(work)
    if type(out) is np.ndarray and not _cpu.holds(out, how.fill.data):
        return
    marked = _words(out) == _words(how.fill.array())[()]
    if not is_captured(out) and not marked.any():
        return
    # No position is -1, and the kernels of windows and scans have no other marker for one.
    is_position = work.op.result_kind is ResultKind.POSITION
    if not (is_position and (out.dtype == INT64 or type(work) in (Rolling, Scan))):
        again = backend_of(out).empty(out.shape, out.dtype)
        kernel(with_fills(work, flipped), again, *operands)
        marked = _words(out) != _words(again)
    if any_refused(marked):
        refuse(how.unfilled, marked)

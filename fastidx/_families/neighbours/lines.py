"""What rank, top_k and shift share: an axis, and perhaps labels for its places."""

from collections.abc import Callable
from typing import Any

from ..._engine.backends import Kernel
from ..._engine.primitive import Index, Options, Primitive
from ..._model.arguments import as_axis
from ..._model.calls import Call
from ..._model.ranges import check_by
from ..._model.specs import Specs


def check_lines(who: str, x: Specs, axis: object) -> int:
    own = as_axis(who, axis, len(x.data.shape))
    if x.index is not None:
        check_by(who, x.index, own, x.data.shape[own])
    return own


def along_lines(
    key: str,
    options: type[Options],
    check: Callable[[str, Specs, Options], Call[Any]],
    kernel: Kernel,
    compares: bool = True,
) -> Primitive[Options]:
    return Primitive(
        key,
        "out? a - by? -",
        options,
        check,
        lambda *_: kernel,
        lengths="groups size",
        index=Index.PLAN,
        labels=True,
        compares=compares,
    )

"""Reading programs that were exported in format 3 or 4, which hold a call's options by position."""

from itertools import count
from typing import Any

from .._engine.primitive import PRIMITIVES
from .._model.indexing import IndexKind
from .._model.ops import OPS, ORDER_OPS, as_op
from .._model.reduce_options import only_for
from .._model.specs import INDEX
from .._model.structure import Structure, unflatten

_AXES = "axis dtype keepdims ddof initial weak method fill"
_ORDER = "axis dtype keepdims initial q interpolation part fill"
_SCATTER = "axis bounds op include_self method"
_NEW_TABLE = "kind axis bounds table op fill dtype"
_OPTIONS = {
    "group_reduce.order": "op size axis fill dtype bounds method q interpolation part",
    "segment_reduce.ranges": "op axis fill ddof dtype weak q interpolation part",
    "rolling": "size op step axis align pad min_count ddof dtype border fill",
    "rolling.order": "size op step axis align pad min_count dtype border q interpolation fill",
    "rolling.ranges": "size op step axis align pad min_count ddof dtype border q interpolation "
    "grouped groups timed has_nat fill",
    "scan.decayed": "axis reverse alpha ddof dtype groups fill",
    **dict.fromkeys(("gather", "gather_along", "at.get"), "axis bounds fill"),
    **dict.fromkeys(("gather.by", "gather.by_labels", "gather.sparse"), "kind axis bounds fill"),
    "gather.gaps": "kind axis fill sparse_grad gaps",
    **dict.fromkeys(("scatter", "scatter_along"), _SCATTER),
    "at.update": "axis bounds op method",
    "view.update": f"kind {_SCATTER}",
    **dict.fromkeys(("scatter.new", "scatter.new_by_labels"), _NEW_TABLE),
    **dict.fromkeys(("view", "view.labels"), "kind axis bounds table"),
    **dict.fromkeys(("plan", "plan.inverse"), "size bounds"),
    **dict.fromkeys(("bins", "bins.edges"), "bins span several"),
    "group_reduce": "op size axis fill ddof dtype bounds method weak",
    "segment_reduce": "op axis fill ddof dtype weak method",
    "segment_reduce.labels": "length",
    "group_softmax": "size axis bounds",
    "segment_softmax": "axis",
    "rolling.peak_sums": "windows",
    "windows": "size step dilation axis",
    "fold": "shape op step dilation axis pad dtype fill weak",
    "scan": "op axis reverse alpha ddof dtype groups fill",
    "vecdot": "axis dtype",
    "matmul": "op",
    "gather_matmul": "",
    "gather_matmul.outer": "size",
    "gradient.links": "what axes sign",
}
# What a key said without an option.
_IMPLIED: dict[str, dict[str, object]] = {
    **{key: {"kind": IndexKind.AXIS} for key in ("gather", "scatter")},
    **{key: {"kind": IndexKind.ALONG} for key in ("gather_along", "scatter_along")},
    **{key: {"kind": IndexKind.KEY} for key in ("at.get", "at.update")},
    "gather.sparse": {"sparse_grad": True},
    "gather.gaps": {"bounds": "drop"},
    "scan.decayed": {"op": "decayedsum"},
}
_KEYS = {
    **dict.fromkeys(("gather.by", "gather.sparse", "gather.gaps"), "gather"),
    "view.update": "scatter",
    "group_reduce.order": "group_reduce",
    "rolling.order": "rolling",
}


def migrated(
    key: str, structure: Structure, options: tuple[object, ...]
) -> tuple[str, str, dict[str, Any]]:
    """Today's key, the function's name, and the options by name."""
    who, _, variant = key.partition(".")
    is_op = who in OPS or who in ORDER_OPS
    names = (_AXES if who in OPS else _ORDER) if is_op else _OPTIONS[key]
    named: dict[str, Any] = dict(zip(names.split(), options, strict=False)) | _IMPLIED.get(key, {})
    if is_op:
        key = "reduce.about" if variant else "reduce"
        named |= {"op": who, "about_mean": bool(variant)}
    elif key == "gather.gaps":
        named["gaps"] = named["gaps"] or "labels"
    elif key == "segment_reduce.ranges" and type(unflatten(count(), structure)[INDEX]) is not tuple:
        key = "segment_reduce"  # an order statistic without stops
    primitive = PRIMITIVES[_KEYS.get(key, key)]
    if primitive.reduces:  # each op of a tuple got the keywords of all
        named = only_for(as_op(who, named["op"]), primitive.options_type(**named))._asdict()
    return primitive.key, who, named

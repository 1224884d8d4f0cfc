"""Plans as pytrees, whose leaves are the labels, `unique`, `offsets` and `order`."""

import json
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from .._engine.adapters import framework_of
from .._model.operands import SortedLabels

_NAMES = ("labels", "unique", "offsets", "order")


def _flatten(plan: Any, copy: Callable[[Any], Any]) -> tuple[list[object], str]:
    """Its leaves and context. The kernels trust a checked plan's arrays, so those are copied."""
    own = plan._operand
    leaves = [copy(x) if own.checked and not framework_of(x) else x for x in own[:4]]
    return leaves, json.dumps([own.sizes, own.bounds, *["of labels"] * plan._of_labels])


def _unflatten(plan_type: type[Any], leaves: Iterable[object], context: str) -> object:
    """The leaves may be anything, so they are checked when a call uses them."""
    (sizes, bounds, *of_labels), plan = json.loads(context), object.__new__(plan_type)
    plan._of_labels = bool(of_labels)
    plan._operand = SortedLabels._make((*leaves, tuple(sizes), bounds, False, False))
    return plan


def _register_with_jax(plan_type: type) -> None:
    import jax

    jax.tree_util.register_pytree_node(
        plan_type,
        lambda plan: _flatten(plan, np.array),
        lambda context, leaves: _unflatten(plan_type, leaves, context),
    )


def _register_with_torch(plan_type: type) -> None:
    import torch
    from torch.utils import _pytree

    def flatten(plan: object) -> tuple[list[Any], str]:
        return _flatten(plan, lambda x: torch.from_dlpack(x.copy()))

    def with_keys(plan: object) -> tuple[list[Any], str]:
        leaves, context = flatten(plan)
        return list(zip(map(_pytree.GetAttrKey, _NAMES), leaves, strict=True)), context

    _pytree.register_pytree_node(
        plan_type,
        flatten,
        partial(_unflatten, plan_type),
        serialized_type_name="fastidx.Plan",
        flatten_with_keys_fn=with_keys,
    )


_PENDING = {"jax": _register_with_jax, "torch": _register_with_torch}


def register(plan_type: type) -> None:
    """Make plans known to each framework that has been imported, unless they are already."""
    for name in tuple(_PENDING):
        if sys.modules.get(name) is not None and (function := _PENDING.pop(name, None)):
            function(plan_type)

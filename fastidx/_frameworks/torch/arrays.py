"""PyTorch's namespace for the gradient rules and for indexed views."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._engine.backends import backend_of
from ..._engine.namespace import ArrayNamespace
from ..._families.labels.sorting import inverse_of, sort_labels
from ..._inputs import conversion
from ..._model.indexing import index_parts
from ..._model.operands import SortedLabels, map_leaves
from ..._model.specs import INDEX, Array, ArraySpec, DType, Shape
from .internals import is_traced
from .memory import adopted, copied, numpy_type, on_stream, shared, torch_type


def _numbered(places: Array, rows: int) -> tuple[Array, SortedLabels]:
    """The rows that occur, and a plan that sends each entry to its row's place among those."""
    plan = sort_labels(places, rows, "drop")
    count = len(plan.unique)
    arrays = inverse_of(plan), backend_of(plan.order).xp.arange(count), plan.offsets, plan.order
    return plan.unique, SortedLabels(*arrays, (count,), "drop", False)


class TorchNamespace(ArrayNamespace):
    xp, integer, boolean = torch, torch.int64, torch.bool
    where, exp = staticmethod(torch.where), staticmethod(torch.exp)
    moveaxis, broadcast_to = staticmethod(torch.moveaxis), staticmethod(torch.broadcast_to)

    def __init__(self, device: object) -> None:
        self.device = device

    def full(self, shape: Shape, value: object, dtype: object) -> Any:
        number = value.item() if isinstance(value, np.generic | np.ndarray) else value
        return torch.full(shape, number, dtype=dtype, device=self.device)

    def numbers(self, shape: Shape) -> Any:
        return torch.arange(math.prod(shape), device=self.device).reshape(shape)

    def cast(self, x: object, dtype: object) -> Any:
        if not isinstance(x, Tensor):
            return self.full((), x, dtype)
        return x if x.dtype is dtype and x.device == self.device else x.to(self.device, dtype)

    def device_like(self, array: Any) -> Any:
        return None if array.is_cpu else array.detach()

    def as_index(self, index: object, like: object) -> Any:
        return as_index(index, like)

    def occurring(self, places: Any, rows: int) -> tuple[Any, Any] | None:
        if type(places) is not Tensor or places.is_meta or is_traced():
            return None
        unique, plan = on_stream([places], _numbered, shared(places), rows)
        return adopted(unique), plan if places.is_cpu else map_leaves(adopted, INDEX, plan)

    def sparse(self, rows: Any, values: object, shape: Shape) -> Any:
        return torch.sparse_coo_tensor(
            rows[None], values, shape, is_coalesced=True, check_invariants=False
        )

    def numpy_type(self, dtype: object) -> DType:
        return numpy_type(dtype)

    def own_type(self, dtype: DType) -> Any:
        return torch_type(dtype)


@torch.compiler.allow_in_graph
def as_index(index: Any, like: Tensor) -> Tensor:
    if not isinstance(index, Tensor):
        index = conversion.as_index("view", "index", index)
        index_parts("view", ArraySpec(index.shape, index.dtype))
        index = copied(index)
    return index.to(like.device) if index.is_cpu and not like.is_cpu else index

"""A training step: the forward and the backward pass of one layer on a graph."""

from functools import partial
from typing import Any

import fastidx as fx

from .common import Work, data, indices, with_jax

WIDTH = 32


def _ours(op: str, source: Any, target: Any, x: Any, scores: Any) -> Any:
    rows, size = fx.view(x, source), len(x)
    if op == "attention":
        weights = fx.group_softmax(scores, target, size=size)
        return fx.group_reduce(rows, target, size=size, weights=weights[:, None])
    return fx.group_reduce(rows, target, op, size=size, fill=0)


def _in_torch(op: str, source: Any, target: Any, x: Any, scores: Any) -> Any:
    rows, zeros = x.index_select(0, source), x.new_zeros
    if op == "max":
        places = target[:, None].expand_as(rows)
        return zeros(x.shape).scatter_reduce_(0, places, rows, "amax", include_self=False)
    if op == "attention":
        peaks = zeros(len(x)).scatter_reduce_(0, target, scores.detach(), "amax")
        raised = (scores - peaks.index_select(0, target)).exp()
        totals = zeros(len(x)).index_add_(0, target, raised)
        rows = rows * (raised / totals.index_select(0, target))[:, None]
    return zeros(x.shape).index_add_(0, target, rows)


def _graph(n: int) -> tuple[Any, ...]:
    """It has n features on all its edges together, and ten edges for each node."""
    edges = max(n // WIDTH, 10)
    return *indices(edges // 10, (2, edges)), data((edges // 10, WIDTH)), data(edges)


def torch_step(n: int, op: str = "sum") -> Work:
    import torch

    source, target, *inputs = map(torch.from_numpy, _graph(n))
    leaves = [x.requires_grad_() for x in inputs]

    def step(layer: Any) -> Any:
        loss = layer(op, source, target, *leaves).square().sum()
        return torch.autograd.grad(loss, leaves, allow_unused=True)

    return Work(partial(step, _ours), 8 * n, {"PyTorch": lambda _: partial(step, _in_torch)})


def jax_step(n: int) -> Work:
    """Of a sum, with both sides under `jax.jit`."""
    import jax

    def in_jax(op: str, source: Any, target: Any, x: Any, scores: Any) -> Any:
        return jax.ops.segment_sum(x[source], target, len(x))

    def step(layer: Any) -> Any:
        gradient = jax.grad(lambda *arrays: (layer("sum", *arrays) ** 2).sum(), argnums=2)
        return with_jax(gradient, *_graph(n))

    return Work(step(_ours)(jax), 8 * n, {"JAX": step(in_jax)})

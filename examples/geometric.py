"""Trains PyTorch Geometric layers whose aggregation is fastidx, beside the library's own.

A layer that is given a sparse adjacency calls its `message_and_aggregate`, in place of building a
message for each edge. The library's own is then a sparse product. The two layers here override it,
with plans that are made once for the graph.
The graph is random: its nodes have four classes, and link mostly within their own.
"""

import time

import torch
from torch_geometric.nn import GraphConv, SAGEConv
from torch_geometric.utils import to_torch_csr_tensor

import fastidx as fx

NODES, EDGES, FEATURES, CLASSES, STEPS = 10_000, 150_000, 64, 4, 8


def aggregate(x, op):
    return fx.group_reduce(fx.view(x, by_source), by_target, op, fill=0)


class Sage(SAGEConv):
    def message_and_aggregate(self, adj_t, x):
        return aggregate(x[0], self.aggr)


class Conv(GraphConv):
    def message_and_aggregate(self, edge_index, x, edge_weight):
        return aggregate(x[0], self.aggr)


def train(first, second):
    """The loss at each step, and the least time of one."""
    torch.manual_seed(1)
    layers = torch.nn.ModuleList(
        [first(FEATURES, FEATURES, aggr="max"), second(FEATURES, CLASSES, aggr="mean")]
    )
    optimizer, losses, times = torch.optim.SGD(layers.parameters(), 0.05), [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        hidden = layers[0](features, adjacency).tanh()
        loss = torch.nn.functional.cross_entropy(layers[1](hidden, adjacency), classes)
        loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
        losses.append(loss.item())
    return torch.tensor(losses), min(times)


torch.manual_seed(0)
classes, (sources, targets) = torch.arange(NODES) % CLASSES, torch.randint(NODES, (2, EDGES))
targets = torch.where(
    torch.rand(EDGES) < 0.8, targets - classes[targets] + classes[sources], targets
)
targets, sources = edges = torch.stack([targets, sources]).unique(dim=1)
adjacency = to_torch_csr_tensor(edges, size=NODES)
by_source, by_target = fx.plan(sources, NODES), fx.plan(targets, NODES)
features = (
    torch.randn(NODES, FEATURES) + torch.randn(CLASSES, FEATURES)[classes] / 3
).requires_grad_()

ours, our_time = train(Sage, Conv)
theirs, their_time = train(SAGEConv, GraphConv)
torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)
assert ours[-1] < ours[0]
print(f"The loss falls from {ours[0]:.3f} to {ours[-1]:.3f}, checked against the library's layers")
print(f"A step takes {our_time * 1e3:.0f} ms with fastidx, and {their_time * 1e3:.0f} ms without")

"""Trains a graph attention network on Zachary's karate club, twice, to the same bits.

The graph (W. W. Zachary, 1977) comes with NetworkX. Only the two leaders' clubs are given, and the
network predicts which one each of the other 32 members joined. It needs PyTorch and NetworkX.
"""

import hashlib

import networkx as nx
import torch

import fastidx as fx


class Attention(torch.nn.Module):
    """Each node takes a weighted mean of its neighbours, and no tensor has a row for each edge."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = torch.nn.Linear(inputs, outputs, bias=False)
        self.score = torch.nn.Linear(outputs, 2, bias=False)

    def forward(self, x: torch.Tensor, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        h = self.project(x)
        sends, receives = self.score(h).unbind(1)
        scores = torch.nn.functional.leaky_relu(
            fx.gather(sends, source) + fx.gather(receives, target)
        )
        shares = fx.group_softmax(scores, target, size=len(x))
        return fx.group_reduce(fx.view(h, source), target, size=len(x), weights=shares[:, None])


def train(graph: nx.Graph) -> tuple[float, str]:
    """The share of members that it places rightly, and a digest of its weights."""
    torch.manual_seed(0)
    pairs = [*graph.to_directed().edges, *((node, node) for node in graph)]
    source, target = torch.tensor(pairs).T
    clubs = torch.tensor([graph.nodes[node]["club"] == "Officer" for node in graph]).long()
    features, leaders = torch.eye(len(graph)), [0, 33]
    layers = torch.nn.ModuleList([Attention(len(graph), 16), Attention(16, 2)])
    optimiser = torch.optim.Adam(layers.parameters(), 0.01, weight_decay=0.005)
    for _ in range(100):
        hidden = torch.nn.functional.elu(layers[0](features, source, target))
        logits = layers[1](hidden, source, target)
        loss = torch.nn.functional.cross_entropy(fx.gather(logits, leaders), clubs[leaders])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    weights = torch.nn.utils.parameters_to_vector(layers.parameters()).detach().numpy()
    right = (logits.argmax(1) == clubs).float().mean().item()
    return right, hashlib.sha256(weights.tobytes()).hexdigest()[:16]


if __name__ == "__main__":
    runs = []
    for threads in (1, 4):
        with fx.num_threads(threads):
            runs.append(train(nx.karate_club_graph()))
        print(f"{threads} threads: {runs[-1][0]:.0%} right, weights {runs[-1][1]}")
    assert runs[0] == runs[1] and runs[0][0] > 0.85
    print("checked: both runs end with the same bits")

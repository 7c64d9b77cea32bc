"""Heads that are fitted to fixed features, to measure what an encoder already knows."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Probe(nn.Module):
    """Standardises features by the training set's mean and deviation."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("deviation", torch.ones(dim))

    def standardize(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation

    def fit(self, features: Tensor, labels: Tensor) -> None:
        self.mean, self.deviation = features.mean(0), features.std(0).clamp(min=1e-6)


class LinearProbe(Probe):
    """Logistic regression: minimises the summed cross-entropy plus `penalty` |weights|^2 / 2."""

    def __init__(self, dim: int, classes: int, penalty: float) -> None:
        super().__init__(dim)
        self.penalty = penalty
        self.linear = nn.Linear(dim, classes)

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(self.standardize(features))

    def fit(self, features: Tensor, labels: Tensor) -> None:
        super().fit(features, labels)
        standardized = self.standardize(features)
        solver = torch.optim.LBFGS(
            self.linear.parameters(), max_iter=500, history_size=20, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            solver.zero_grad()
            decay = self.penalty / 2 * self.linear.weight.square().sum() / len(labels)
            loss = F.cross_entropy(self.linear(standardized), labels) + decay
            loss.backward()
            return loss.detach()

        for parameter in self.linear.parameters():
            nn.init.zeros_(parameter)
        solver.step(objective)


class NeighborProbe(Probe):
    """The `k` most cosine-similar training samples vote, each with weight exp(similarity / 0.07)."""

    bank: Tensor
    labels: Tensor

    def __init__(self, dim: int, classes: int, k: int, samples: int) -> None:
        super().__init__(dim)
        self.classes, self.k = classes, min(k, samples)
        self.register_buffer("bank", torch.zeros(samples, dim))
        self.register_buffer("labels", torch.zeros(samples, dtype=torch.int64))

    def forward(self, features: Tensor) -> Tensor:
        """The logarithm of each class's share of the votes."""
        similarity, nearest = (F.normalize(self.standardize(features)) @ self.bank.T).topk(self.k)
        ballots = F.one_hot(self.labels[nearest], self.classes) * (similarity / 0.07).softmax(1)[..., None]
        return ballots.sum(1).clamp(min=1e-12).log()

    def fit(self, features: Tensor, labels: Tensor) -> None:
        super().fit(features, labels)
        self.bank, self.labels = F.normalize(self.standardize(features)), labels

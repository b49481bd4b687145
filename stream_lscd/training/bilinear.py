"""The bilinear probe of Li, Nye and Andreas (2021)."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad


class _Standardizer:
    """Centers vectors like `sample`, scales them to a length of about 1, and appends a 1 for the bias."""

    def __init__(self, sample: Tensor) -> None:
        self.mean = sample.mean(0)
        self.scale = (sample - self.mean).square().sum(1).mean().sqrt().clamp_min(1e-3 * self.mean.norm())

    def __call__(self, vectors: Tensor) -> Tensor:
        return pad((vectors - self.mean) / self.scale, (0, 1), value=1)


class BilinearProbe:
    """Gives each answer y the logit h'W_y e + b_y, for a mention vector h and a proposition vector e."""

    def __init__(self, mentions: Tensor, propositions: Tensor, answer_count: int) -> None:
        """`mentions` and `propositions` are the training vectors, which determine the standardization."""
        self._mention_standardizer = _Standardizer(mentions)
        self._proposition_standardizer = _Standardizer(propositions)
        self._weights = torch.zeros(answer_count, mentions.shape[1] + 1, propositions.shape[1] + 1)

    @classmethod
    def from_examples(
        cls, mentions: Tensor, propositions: Tensor, examples: Tensor, answer_count: int, l2_penalty: float
    ) -> Self:
        """Fit a probe to `examples`, whose rows are (mention index, proposition index, answer index)."""
        probe = cls(mentions[examples[:, 0].unique()], propositions, answer_count)
        probe.fit_weights(
            lambda: cross_entropy(probe.compute_logits(mentions, propositions, examples), examples[:, 2]),
            l2_penalty / len(examples),
        )
        return probe

    def fit_weights(self, compute_loss: Callable[[], Tensor], l2_penalty: float, max_steps: int = 100) -> None:
        """The problem is convex, so L-BFGS needs no seed and no learning rate."""
        weights = self._weights.requires_grad_()
        optimizer = torch.optim.LBFGS([weights], max_iter=max_steps, history_size=20, line_search_fn="strong_wolfe")

        def evaluate_objective() -> Tensor:
            optimizer.zero_grad()
            objective = compute_loss() + l2_penalty / 2 * weights.square().sum()
            objective.backward()
            return objective.detach()

        optimizer.step(evaluate_objective)
        weights.requires_grad_(False)

    def compute_logits(self, mentions: Tensor, propositions: Tensor, pairs: Tensor) -> Tensor:
        """Return logits, (pairs, answers). Each row of `pairs` starts (mention index, proposition index)."""
        slopes, biases = (values.index_select(0, pairs[:, 1]) for values in self.compute_classifiers(propositions))
        return (slopes * mentions[pairs[:, 0], None]).sum(2) + biases

    def compute_classifiers(self, propositions: Tensor) -> tuple[Tensor, Tensor]:
        """Return a linear classifier per proposition: slopes, (propositions, answers, width), and biases."""
        weights = torch.einsum("yme,pe->pym", self._weights, self._proposition_standardizer(propositions))
        slopes = weights[..., :-1] / self._mention_standardizer.scale
        return slopes, weights[..., -1] - slopes @ self._mention_standardizer.mean

"""The expression that section 3.4 of the paper offers as a lower bound, and what it claims to bound."""

import math

import torch
from torch import Tensor

# Two medians in nats, and then the shares of rows where the expression is below 0 and above the gain.
FIGURES = ("expression", "information_gain", "expression_below_zero", "expression_above_gain")


def paper_bound(mean: Tensor, variance: Tensor, central_mean: Tensor, central_variance: Tensor) -> Tensor:
    """E[log T̄(s') − mean_k log T_k(s')] for each channel, exactly, with s' drawn from the members' mixture.

    `mean` and `variance` are the members', `[K, ...]`. The central ones are T̄'s: what the network with the
    mean of their parameters predicts.
    """
    centre = mean.mean(0)
    spread = ((mean - centre).square() + variance).mean(0)

    def surprise(mean: Tensor, variance: Tensor) -> Tensor:
        return (variance.log() + (spread + (centre - mean).square()) / variance).mean(0) / 2

    return surprise(mean, variance) - surprise(central_mean, central_variance)


def sampled_information(mean: Tensor, variance: Tensor, weights: Tensor, noise: Tensor) -> Tensor:
    """For each row of `[K, rows, D]`, the mutual information between the member and its prediction.

    With the members as the posterior, that is the expected information gain. It is the mean of
    log T_k(s') − log T(s') over s' drawn from T_k, by standard normal `noise` of `[draws, K, rows, D]`.
    """
    outcomes = torch.addcmul(mean, variance.sqrt(), noise)[:, :, None]
    # [draws, drawn from, judged by, rows]
    log_density = ((outcomes - mean).square_().div_(variance).add_(variance.log()) @ weights) / -2
    own = log_density.diagonal(dim1=1, dim2=2).mT
    return (own - log_density.logsumexp(2)).mean((0, 1)) + math.log(len(mean))


def compare(expression: Tensor, gain: Tensor) -> dict[str, Tensor]:
    shares = ((expression < 0).float().mean(), (expression > gain).float().mean())
    return dict(zip(FIGURES, (expression.median(), gain.median(), *shares), strict=True))

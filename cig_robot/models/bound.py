"""The expression that section 3.4 of the paper offers as a lower bound on the information gain."""

from torch import Tensor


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

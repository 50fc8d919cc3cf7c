"""The score in plain, differentiable PyTorch. In float64 it is the oracle for the kernels.

Like them, it rearranges the textbook formulas so that nothing small cancels.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from cig_robot.ops.interface import Score, check_arguments, check_types

_LOG_TWO_PI_E = math.log(2 * math.pi * math.e)


def score(
    mean: Tensor,
    log_var: Tensor,
    alpha: Tensor | float,
    estimator: str = "moment",
    *,
    resolution: float = 0.0,
    weights: Tensor | None = None,
    competence: Tensor | None = None,
    extra_novelty: Tensor | None = None,
) -> Score:
    """Computes what `cig_robot.ops.score` does, in the dtype of `mean`, on any device and for any K."""
    check_types(mean, log_var, weights, competence, extra_novelty)
    check_arguments(mean, log_var, alpha, estimator, resolution, weights, competence, extra_novelty)
    if weights is not None:
        # Multiplying by 0 would not remove a NaN, from the value or from its gradient.
        mean, log_var = mean.where(weights != 0, 0), log_var.where(weights != 0, 0)

    def sum_channels(terms: Tensor) -> Tensor:
        return (terms if weights is None else terms * weights.to(terms.dtype)).sum(-1)

    log_variance, log_ratio = _add_resolution(log_var, resolution)
    if estimator == "moment":
        novelty = sum_channels(_moment(mean, log_variance, log_ratio))
    else:
        novelty = _pairwise(_DISTANCES[estimator], mean, log_variance, log_ratio, sum_channels)
    entropy = sum_channels(log_variance.mean(0) + _LOG_TWO_PI_E) / 2
    gate = torch.sigmoid(alpha - entropy).to(mean.dtype)
    paid = novelty if extra_novelty is None else novelty + extra_novelty.to(mean.dtype)
    reward = paid * gate if competence is None else paid * gate * competence.to(mean.dtype)
    return Score(novelty, entropy, gate, reward)


def _add_resolution(log_var: Tensor, resolution: float) -> tuple[Tensor, Tensor]:
    """Returns log(variance), and the same less the members' lowest, without losing small differences."""
    if resolution == 0:
        return log_var, log_var - log_var.detach().amin(0)
    log_resolution = math.log(resolution)
    log_var = log_var.clamp(min=log_resolution - 50)  # Changes no value, and admits a variance of 0.
    log_variance = torch.logaddexp(log_var, log_var.new_full((), log_resolution))
    lowest = log_var.detach().amin(0)
    rise = log_var - lowest
    small_ratio = torch.log1p(torch.sigmoid(lowest - log_resolution) * torch.expm1(rise.clamp(max=1)))
    return log_variance, torch.where(rise < 1, small_ratio, log_variance - log_variance.detach().amin(0))


def _exp_remainder(x: Tensor) -> Tensor:
    """exp(x) - 1 - x, by its series where that would cancel."""
    near = x.clamp(-0.1, 0.1)
    series = torch.ones_like(near)
    for order in range(9, 2, -1):
        series = 1 + series * near / order
    return torch.where(x.abs() < 0.1, series * near.square() / 2, torch.expm1(x) - x)


def _moment(mean: Tensor, log_variance: Tensor, log_ratio: Tensor) -> Tensor:
    """[log(Var m + mean v) - mean log v] / 2, with both variances over their geometric mean."""
    offset = mean - mean[0]
    spread = (offset - offset.mean(0)).square().mean(0)
    inequality = _exp_remainder(log_ratio - log_ratio.mean(0)).mean(0)
    return torch.log1p(spread * torch.exp(-log_variance.mean(0)) + inequality) / 2


def _bhattacharyya(offset: Tensor, log_own: Tensor, log_other: Tensor, log_ratio: Tensor) -> Tensor:
    log_cosh = torch.log1p(2 * torch.sinh(log_ratio / 4).square())
    return offset.square() * torch.exp(-torch.logaddexp(log_own, log_other)) / 4 + log_cosh / 2


def _kl(offset: Tensor, log_own: Tensor, log_other: Tensor, log_ratio: Tensor) -> Tensor:
    return (offset.square() * torch.exp(-log_other) + _exp_remainder(log_ratio)) / 2


_DISTANCES = {"bhattacharyya": _bhattacharyya, "kl": _kl}


def _pairwise(
    distance: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor],
    mean: Tensor,
    log_variance: Tensor,
    log_ratio: Tensor,
    sum_channels: Callable[[Tensor], Tensor],
) -> Tensor:
    """-mean_i log mean_j exp(-distance_ij), one i at a time to keep memory linear in K."""
    log_overlaps = []
    for i in range(len(mean)):
        terms = distance(mean[i] - mean, log_variance[i], log_variance, log_ratio[i] - log_ratio)
        log_overlaps.append(torch.log1p(torch.expm1(-sum_channels(terms)).mean(0)))
    return 0 - torch.stack(log_overlaps).mean(0)

"""The peer: the score as one would write it in PyTorch for speed, with no care for cancellation."""

import math
from typing import Any

import torch
from torch import Tensor

# Of a pairwise temporary. A million rows at once would need tens of gigabytes.
MAX_ELEMENTS = 2**26


def score(
    mean: Tensor, log_var: Tensor, alpha: Tensor, estimator: str, *, resolution: float, weights: Tensor | None
) -> tuple[Tensor, ...]:
    def sum_channels(terms: Tensor) -> Tensor:
        return terms.sum(-1) if weights is None else (terms * weights).sum(-1)

    mean, log_var = mean.float(), log_var.float()
    variance = log_var.exp()
    if resolution:
        variance = variance + resolution
        log_var = variance.log()
    log_det = sum_channels(log_var)
    channels = mean.shape[-1] if weights is None else weights.sum()
    if estimator == "moment":
        spread = (mean - mean.mean(0)).square().mean(0)  # Tensor.var is far slower along this dimension.
        novelty = (sum_channels((spread + variance.mean(0)).log()) - log_det.mean(0)) / 2
    else:
        squares = (mean[:, None] - mean).square()
        if estimator == "kl":
            ratios = sum_channels((squares + variance[:, None]) / variance)
            distance = (ratios + log_det - log_det[:, None] - channels) / 2
        else:
            pooled = (variance[:, None] + variance) / 2
            distance = sum_channels(torch.add(pooled.log(), squares / pooled, alpha=0.25)) / 2
            distance = distance - (log_det[:, None] + log_det) / 4
        novelty = math.log(len(mean)) - (-distance).logsumexp(1).mean(0)
    entropy = (log_det.mean(0) + channels * math.log(2 * math.pi * math.e)) / 2
    gate = torch.sigmoid(alpha - entropy)
    return novelty, entropy, gate, novelty * gate


def score_in_slices(mean: Tensor, log_var: Tensor, *arguments: Any, **options: Any) -> tuple[Tensor, ...]:
    rows = slice_rows(mean.shape)
    slices = zip(mean.split(rows, 1), log_var.split(rows, 1), strict=True)
    found = [score(*inputs, *arguments, **options) for inputs in slices]
    return tuple(torch.cat(parts) for parts in zip(*found, strict=True))


def slice_rows(shape: torch.Size) -> int:
    members, _, channels = shape
    return max(1, MAX_ELEMENTS // (members**2 * channels))

"""From an ensemble's inputs to its score: one kernel on a Hopper card, and two steps elsewhere."""

import functools
import math
from typing import Any

import torch
from torch import Tensor, nn

from cig_robot.ops import native, selection
from cig_robot.ops.extension import kernels
from cig_robot.ops.interface import Score, check_arguments
from cig_robot.ops.library import score
from cig_robot.ops.perceptrons import Layout, perceptrons

MAX_LOG_VAR = 20


def gaussians(x: Tensor, members: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
    """The means and log-variances of perceptrons, whose weights are the rows of `members`."""
    mean, log_var = perceptrons(x, members, layout).chunk(2, -1)
    # A clamp, with a much cheaper gradient.
    return mean, nn.functional.hardtanh(log_var, -math.inf, MAX_LOG_VAR)


@torch.no_grad()
def score_ensemble(
    x: Tensor,
    members: Tensor,
    layout: Layout,
    alpha: Tensor | float,
    estimator: str = "moment",
    *,
    forecast: bool = False,
    **options: Any,
) -> tuple[Score, Tensor | None]:
    """`ops.score` of the `gaussians` for `[rows, inputs]`, and with `forecast` the members' mean.

    The kernel multiplies in float16 and sums in float32.
    """
    if not suits_kernel(x, members, layout):
        mean, log_var = gaussians(x, members, layout)
        return score(mean, log_var, alpha, estimator, **options), mean.mean(0) if forecast else None
    return _fused(x.contiguous(), members, layout, alpha, estimator, forecast, **options)


def suits_kernel(x: Tensor, members: Tensor, layout: Layout) -> bool:
    """The kernel trusts addresses, so a wrong shape takes the two steps, which say what is wrong."""
    return (
        not selection.is_traced()
        and selection.uses_hopper_kernel(x.device)
        and members.device == x.device
        and members.dtype == x.dtype == torch.float32
        and members.is_contiguous()
        and members.shape[1:] == (layout.size(),)
        and x.shape[1:] == layout.widths[:1]
        and x.numel() > 0
        and _scratch_bytes(layout.widths, len(members)) > 0
    )


@functools.cache
def _scratch_bytes(widths: tuple[int, ...], members: int) -> int:
    return kernels.ensemble_scratch_bytes(widths, members)


def _fused(
    x: Tensor,
    members: Tensor,
    layout: Layout,
    alpha: Tensor | float,
    estimator: str,
    forecast: bool,
    resolution: float = 0.0,
    weights: Tensor | None = None,
    competence: Tensor | None = None,
    extra_novelty: Tensor | None = None,
) -> tuple[Score, Tensor | None]:
    scratch = x.new_empty(_scratch_bytes(layout.widths, len(members)), dtype=torch.uint8)
    # The outputs never reach memory, so only their shape is real.
    outputs = x.as_strided((len(members), len(x), layout.widths[-1] // 2), (0, 0, 0))
    options = estimator, resolution, weights, competence, extra_novelty
    check_arguments(outputs, outputs, alpha, *options)
    mean = x.new_empty(outputs.shape[1:]) if forecast else None
    addresses = map(native.address, (x, members, scratch, mean))
    found = native.score_ensemble((layout.widths, MAX_LOG_VAR, *addresses), outputs, alpha, *options)
    return Score(*found.unbind()), mean

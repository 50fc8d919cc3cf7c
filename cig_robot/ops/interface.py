"""What the kernels and the reference have in common: their result, and the arguments they accept."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

ESTIMATORS = ("moment", "bhattacharyya", "kl")


class Score(NamedTuple):
    """One value for each row. Novelty and entropy are in nats."""

    novelty: Tensor
    entropy: Tensor
    gate: Tensor
    reward: Tensor


def check_types(
    mean: object, log_var: object, weights: object, competence: object, extra_novelty: object
) -> None:
    if not (isinstance(mean, Tensor) and isinstance(log_var, Tensor)):
        raise TypeError(
            f"mean and log_var must be tensors, not {type(mean).__name__} and {type(log_var).__name__}"
        )
    for name, option in (("weights", weights), ("competence", competence), ("extra_novelty", extra_novelty)):
        if not (option is None or isinstance(option, Tensor)):
            raise TypeError(f"{name} must be a tensor or None, not {type(option).__name__}")


def check_arguments(
    mean: Tensor,
    log_var: Tensor,
    alpha: Tensor | float | None,
    estimator: str,
    resolution: float,
    weights: Tensor | None,
    competence: Tensor | None,
    extra_novelty: Tensor | None,
) -> None:
    """Checks all that can be known without reading a tensor's values."""
    shape, device = mean.shape, mean.device
    if estimator not in ESTIMATORS:
        raise ValueError(f"estimator must be one of {', '.join(ESTIMATORS)}, not {estimator!r}")
    if not 0 <= resolution < math.inf:
        raise ValueError(f"resolution must be finite and not negative, not {resolution}")
    if len(shape) < 2 or shape[0] < 2 or shape[-1] < 1:
        raise ValueError(f"mean must have shape [K, ..., D] with K >= 2 and D >= 1, not {list(shape)}")
    if log_var.dtype != mean.dtype or not mean.dtype.is_floating_point:
        raise TypeError(
            f"mean and log_var must have one floating-point dtype, not {mean.dtype} and {log_var.dtype}"
        )
    _check_beside_mean("log_var", log_var, shape, device)
    if weights is not None:
        _check_beside_mean("weights", weights, shape[-1:], device)
    if competence is not None:
        _check_beside_mean("competence", competence, shape[1:-1], device)
    if extra_novelty is not None:
        _check_beside_mean("extra_novelty", extra_novelty, shape[1:-1], device)
    if isinstance(alpha, Tensor):
        if alpha.ndim != 0:
            raise ValueError(f"alpha must be a float or a 0-d tensor, but has shape {list(alpha.shape)}")
        if alpha.device != device and not alpha.is_cpu:
            raise ValueError(f"alpha is on device {alpha.device}, but mean is on {device}")


def _check_beside_mean(name: str, tensor: Tensor, shape: torch.Size, device: torch.device) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)} to match mean, not {list(tensor.shape)}")
    if tensor.device != device:
        raise ValueError(f"{name} is on device {tensor.device}, but mean is on {device}")

"""`score` as a torch.library operation, so that torch.compile and CUDA graphs can hold it."""

import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from cig_robot.ops import native, reference, selection
from cig_robot.ops.interface import Score, check_arguments, check_types

_SCHEMA = (
    "(Tensor mean, Tensor log_var, Tensor? alpha_tensor, float alpha, str estimator, float resolution,"
    " Tensor? weights, Tensor? competence, Tensor? extra_novelty) -> Tensor"
)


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
    """Scores an ensemble of K diagonal Gaussians in one pass. It has no gradient; `reference.score` does.

    Args:
        mean: [K, ..., D], float32 or bfloat16, or float16 on CUDA. K is from 2 to 32.
        log_var: the same shape and dtype. A member's variance is `exp(log_var) + resolution`.
        alpha: the gate's threshold, a float or a 0-d tensor.
        estimator: of the mixture's entropy: "moment", "bhattacharyya" or "kl".
        resolution: a variance below which differences stop mattering.
        weights: [D], not negative. Scales each channel's term in every sum; 0 removes the channel.
        competence: [...]. Scales the reward.
        extra_novelty: [...]. Novelty from another source, paid but not returned as `novelty`.

    Returns:
        float32 tensors of shape [...]: novelty, the members' mean entropy, `gate = sigmoid(alpha - entropy)`
        and `reward = (novelty + extra_novelty) * gate * competence`.
    """
    options = weights, competence, extra_novelty
    check_types(mean, log_var, *options)
    alphas = (alpha, 0.0) if isinstance(alpha, Tensor) else (None, alpha)
    operation = _choose_operation((mean, log_var, alphas[0], *options))
    return Score(*operation(mean, log_var, *alphas, estimator, resolution, *options).unbind())


def _choose_operation(tensors: tuple[Tensor | None, ...]) -> Callable[..., Tensor]:
    """The dispatcher costs more than a small batch's kernel, so a call that nothing intercepts skips it."""
    plain = not _is_intercepted()
    given = [tensor for tensor in tensors if tensor is not None]
    # Torch would take the missing forward derivative for zero.
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(tensor).tangent is not None for tensor in given
    ):
        _refuse_gradient()
    for tensor in given:
        if tensor.requires_grad and torch.is_grad_enabled():
            # Under torch.func the operation never reaches its backward pass.
            return _refuse_gradient if torch._C._are_functorch_transforms_active() else _score
        plain = plain and type(tensor) is Tensor and (tensor.is_cpu or tensor.is_cuda) and not tensor.is_neg()
    return _run if plain else _score_untracked


def _is_intercepted() -> bool:
    return (
        selection.is_traced()
        or torch._C._is_torch_function_mode_enabled()
        or torch.autograd._profiler_enabled()
    )


def _check(mean: Tensor, log_var: Tensor, alpha_tensor: Tensor | None, alpha: float, *options: Any) -> None:
    check_arguments(mean, log_var, alpha_tensor, *options)
    dtypes = native.CPU_DTYPES if mean.is_cpu else native.CUDA_DTYPES
    shape = mean.shape
    if mean.dtype not in dtypes:
        raise TypeError(
            f"ops.score takes dtype {' or '.join(map(str, dtypes))} on {mean.device.type}, not {mean.dtype};"
            " ops.reference.score takes any"
        )
    if shape[0] > native.MAX_MEMBERS or shape[-1] > native.MAX_CHANNELS:
        raise ValueError(
            f"ops.score takes [K, ..., D] with K <= {native.MAX_MEMBERS} and D <= {native.MAX_CHANNELS}, not"
            f" shape {list(shape)}; ops.reference.score takes any"
        )


def _run(mean: Tensor, log_var: Tensor, alpha_tensor: Tensor | None, alpha: float, *options: Any) -> Tensor:
    _check(mean, log_var, alpha_tensor, alpha, *options)
    has_kernel = mean.is_cpu or (mean.is_cuda and selection.uses_cuda_kernel(mean.get_device()))
    run = native.score if has_kernel else _run_reference
    return run(mean, log_var, alpha if alpha_tensor is None else alpha_tensor, *options)


def _run_reference(
    mean: Tensor,
    log_var: Tensor,
    alpha: Tensor | float,
    estimator: str,
    resolution: float,
    weights: Tensor | None,
    competence: Tensor | None,
    extra_novelty: Tensor | None,
) -> Tensor:
    warnings.warn(
        f"ops.score uses the much slower PyTorch reference on {mean.device}:"
        f" {selection.why_no_kernel(mean.device)}.",
        stacklevel=1,
    )
    found = reference.score(
        mean.float(),
        log_var.float(),
        alpha,
        estimator,
        resolution=resolution,
        weights=weights,
        competence=competence,
        extra_novelty=extra_novelty,
    )
    return torch.stack(found)


def _fake(mean: Tensor, *arguments: Any) -> Tensor:
    _check(mean, *arguments)
    return mean.new_empty((4, *mean.shape[1:-1]), dtype=torch.float32)


def _refuse_gradient(*_: Any) -> NoReturn:
    raise RuntimeError(
        "cig_robot.ops.score has no gradient. Use cig_robot.ops.reference.score to differentiate, or detach"
        " the inputs."
    )


def _define(name: str) -> Any:
    _library.define(name + _SCHEMA, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cig_robot::{name}", _fake, lib=_library)
    return getattr(torch.ops.cig_robot, name).default


# On a small batch, Python layers cost more than the kernel. So this avoids `torch.library.custom_op`, and
# calls that autograd does not track take a twin of the operation that has no autograd layer.
_library = torch.library.Library("cig_robot", "DEF")
_score, _score_untracked = _define("score"), _define("score_untracked")
torch.library.register_autograd(_score, _refuse_gradient, lib=_library)
_library.impl("score_untracked", torch.library.fallthrough_kernel, "Autograd")

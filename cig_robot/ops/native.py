"""Hands checked tensors to the native module."""

import math

import torch
from torch import Tensor

from cig_robot.ops import selection, threads
from cig_robot.ops.extension import kernels
from cig_robot.ops.interface import ESTIMATORS

MAX_MEMBERS: int = kernels.MAX_MEMBERS
MAX_CHANNELS = 2**30
# In the order of the native module's enumeration. The CPU kernels read the first two.
CUDA_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
CPU_DTYPES = CUDA_DTYPES[:2]


def score(
    mean: Tensor,
    log_var: Tensor,
    alpha_tensor: Tensor | None,
    alpha: float,
    estimator: str,
    resolution: float,
    weights: Tensor | None,
    competence: Tensor | None,
    extra_novelty: Tensor | None,
) -> Tensor:
    """Returns [4, ...]: novelty, entropy, gate and reward. `alpha_tensor`, if given, replaces `alpha`."""
    members, *batch, channels = mean.shape
    rows = math.prod(batch)
    out = mean.new_empty((4, *batch), dtype=torch.float32)
    if rows == 0:
        return out

    # Any copies stay bound to these names until the kernel has been run or queued.
    mean, log_var = _as_rows(mean, rows), _as_rows(log_var, rows)
    weights, competence, extra_novelty = map(_as_floats, (weights, competence, extra_novelty))
    alpha_addresses = (0, 0)
    if alpha_tensor is not None:
        if alpha_tensor.is_cpu and not mean.is_cpu:
            alpha = float(alpha_tensor.item())
        elif alpha_tensor.dtype == torch.float64:
            alpha_addresses = (0, alpha_tensor.data_ptr())
        else:
            alpha_tensor = alpha_tensor.float()
            alpha_addresses = (alpha_tensor.data_ptr(), 0)

    problem = (  # The fields of csrc/problem.h.
        *_locate(mean),
        *_locate(log_var),
        members,
        rows,
        channels,
        CUDA_DTYPES.index(mean.dtype),
        ESTIMATORS.index(estimator),
        alpha,
        *alpha_addresses,
        resolution,
        0 if weights is None else weights.data_ptr(),
        0 if competence is None else competence.data_ptr(),
        0 if extra_novelty is None else extra_novelty.data_ptr(),
        out.data_ptr(),
    )
    _launch(problem, mean.get_device())
    return out


def _launch(problem: tuple[float, ...], device_index: int) -> None:
    if device_index < 0:
        kernels.score_cpu(problem, selection.cpu_kernel(), *threads.available())
    else:
        # The call that torch.compile's own kernels use; `current_stream` builds an object each time.
        kernels.score_cuda(problem, device_index, torch._C._cuda_getCurrentRawStream(device_index))


def _as_rows(tensor: Tensor, rows: int) -> Tensor:
    """[K, rows, D] with adjacent channels: a view wherever the strides allow one."""
    if tensor.ndim != 3:
        tensor = tensor.reshape(tensor.shape[0], rows, tensor.shape[-1])
    return tensor if tensor.stride(2) == 1 or tensor.shape[2] == 1 else tensor.contiguous()


def _as_floats(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.float().contiguous()


def _locate(tensor: Tensor) -> tuple[int, int, int]:
    member_stride, row_stride, _ = tensor.stride()
    size = tensor.itemsize
    return tensor.data_ptr(), member_stride * size, row_stride * size

"""Hands checked tensors to the native module."""

import math
from typing import Any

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


def score(mean: Tensor, log_var: Tensor, alpha: Tensor | float, *options: Any) -> Tensor:
    """Returns [4, ...]: novelty, entropy, gate and reward."""
    batch = mean.shape[1:-1]
    out, rows = mean.new_empty((4, *batch), dtype=torch.float32), math.prod(batch)
    if rows:
        problem, _copies = _problem(_as_rows(mean, rows), _as_rows(log_var, rows), out, alpha, *options)
        _launch(problem, mean.get_device())
    return out


def score_ensemble(
    ensemble: tuple[Any, ...], outputs: Tensor, alpha: Tensor | float, *options: Any
) -> Tensor:
    """The same for the fields of csrc/hopper/ensemble.h. `outputs` gives only the shape of its means."""
    out = outputs.new_empty(4, outputs.shape[1])
    problem, _copies = _problem(outputs, outputs, out, alpha, *options)
    _launch_ensemble(ensemble, problem, outputs.get_device())
    return out


def address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _problem(
    mean: Tensor,
    log_var: Tensor,
    out: Tensor,
    alpha: Tensor | float,
    estimator: str,
    resolution: float,
    *optional: Tensor | None,
) -> tuple[tuple[float, ...], object]:
    """The fields of csrc/problem.h, and what the caller must hold until the kernel is run or queued."""
    floats = [None if tensor is None else tensor.float().contiguous() for tensor in optional]
    if not isinstance(alpha, Tensor) or (alpha.is_cpu and not mean.is_cpu):
        alphas = (float(alpha), 0, 0)
    elif alpha.dtype == torch.float64:
        alphas = (0.0, 0, alpha.data_ptr())
    else:
        alpha = alpha.float()
        alphas = (0.0, alpha.data_ptr(), 0)
    fields = (
        *_locate(mean),
        *_locate(log_var),
        *mean.shape,
        CUDA_DTYPES.index(mean.dtype),
        ESTIMATORS.index(estimator),
        *alphas,
        resolution,
        *map(address, floats),
        out.data_ptr(),
    )
    return fields, (mean, log_var, alpha, floats)


def _launch(problem: tuple[float, ...], device_index: int) -> None:
    if device_index < 0:
        kernels.score_cpu(problem, selection.cpu_kernel(), *threads.available())
    else:
        kernels.score_cuda(problem, device_index, _stream(device_index))


def _launch_ensemble(ensemble: tuple[Any, ...], problem: tuple[float, ...], device_index: int) -> None:
    kernels.score_ensemble(ensemble, problem, device_index, _stream(device_index))


def _stream(device_index: int) -> int:
    # The call that torch.compile's own kernels use; `current_stream` builds an object each time.
    return torch._C._cuda_getCurrentRawStream(device_index)


def _as_rows(tensor: Tensor, rows: int) -> Tensor:
    """[K, rows, D] with adjacent channels: a view wherever the strides allow one."""
    if tensor.ndim != 3:
        tensor = tensor.reshape(tensor.shape[0], rows, tensor.shape[-1])
    return tensor if tensor.stride(2) == 1 or tensor.shape[2] == 1 else tensor.contiguous()


def _locate(tensor: Tensor) -> tuple[int, int, int]:
    member_stride, row_stride, _ = tensor.stride()
    size = tensor.itemsize
    return tensor.data_ptr(), member_stride * size, row_stride * size

"""Which kernel each device gets, out of those that this install was built with."""

import functools
from typing import Any

import torch

from cig_robot.ops import threads
from cig_robot.ops.extension import kernels


def kernel_name(device: torch.device | str) -> str:
    """What `score` runs on a device: "cuda", "avx512", "avx2", "baseline" or "reference"."""
    device = torch.device(device)
    if device.type == "cpu":
        return cpu_kernel()
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise RuntimeError(f"device {device} was asked for, but torch finds no CUDA device")
        if uses_cuda_kernel(torch.cuda.current_device() if device.index is None else device.index):
            return "cuda"
    return "reference"


def build_info() -> dict[str, Any]:
    """What this install was built with, and what this processor can run."""
    return {
        "cpu_kernels_built": list(kernels.CPU_KERNELS),
        "cpu_kernels_usable": _usable_cpu_kernels(),
        "cpu_threads": threads.available()[0],
        "cuda_version": kernels.CUDA_VERSION,
        "cuda_architectures": kernels.CUDA_ARCHITECTURES.split(),
    }


@functools.cache
def cpu_kernel() -> str:
    return _usable_cpu_kernels()[0]


@functools.cache
def uses_cuda_kernel(device_index: int) -> bool:
    return kernels.CUDA_VERSION is not None and kernels.cuda_runs_on(device_index)


@functools.cache
def uses_hopper_kernel(device: torch.device) -> bool:
    """Whether the ensemble's forward pass is fused with its score."""
    return device.type == "cuda" and kernels.WITH_HOPPER and kernels.hopper_runs_on(device.index)


def is_traced() -> bool:
    """Whether a compiler, tracer, dispatch mode or transform is following torch's operations."""
    return (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
    )


def addressable(*tensors: torch.Tensor) -> bool:
    """Whether a float32 CPU kernel may take these by address, behind torch's back."""
    return not is_traced() and all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


def why_no_kernel(device: torch.device) -> str:
    """Why a device gets the reference, and what would change that."""
    if device.type != "cuda":
        return "there is no kernel for that kind of device"
    return "this install has no kernel for that card. Reinstall with an nvcc that its driver supports"


def _usable_cpu_kernels() -> list[str]:
    """Fastest first."""
    return [name for name, usable in kernels.CPU_KERNELS.items() if usable]

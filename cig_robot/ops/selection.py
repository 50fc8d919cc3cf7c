"""Which kernel each device gets, out of those that this install was built with."""

import functools
import os
from typing import Any

import torch

from cig_robot.ops import threads
from cig_robot.ops.extension import kernels

GRAPHS = "cuda-graphs"
# What has never run on its hardware. Taking a name out makes it the default.
UNPROVEN = ("cuda", GRAPHS)
OPT_IN = "CIG_UNPROVEN_KERNELS"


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
    """What this install was built with, what this processor can run, and what waits for an opt-in."""
    return {
        "cpu_kernels_built": list(kernels.CPU_KERNELS),
        "cpu_kernels_usable": _usable_cpu_kernels(),
        "cpu_threads": threads.available()[0],
        "cuda_version": kernels.CUDA_VERSION,
        "cuda_architectures": kernels.CUDA_ARCHITECTURES.split(),
        "kernels_off": list(switched_off()),
    }


def switched_off() -> tuple[str, ...]:
    choice = os.environ.get(OPT_IN) or "0"
    if choice not in ("0", "1"):
        raise ValueError(f"{OPT_IN} must be 0 or 1, not {choice!r}")
    return () if choice == "1" else UNPROVEN


@functools.cache
def cpu_kernel() -> str:
    return next(name for name in _usable_cpu_kernels() if name not in switched_off())


@functools.cache
def uses_cuda_kernel(device_index: int) -> bool:
    if kernels.CUDA_VERSION is None or "cuda" in switched_off():
        return False
    return kernels.cuda_runs_on(device_index)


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
    if kernels.CUDA_VERSION is not None and "cuda" in switched_off():
        return f"the CUDA kernel has not been tested on a card. Set {OPT_IN}=1 to use it"
    return "this install has no kernel for that card. Reinstall with an nvcc that its driver supports"


def _usable_cpu_kernels() -> list[str]:
    """Fastest first."""
    return [name for name, usable in kernels.CPU_KERNELS.items() if usable]

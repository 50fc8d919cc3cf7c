"""Which kernel a machine gets, on a stand-in for one with AVX-512 and a card."""

from types import SimpleNamespace

import pytest
import torch

from cig_robot import ops
from cig_robot.ops import selection


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    for name in ("cpu_kernel", "uses_cuda_kernel"):  # Past the cache, which holds this machine's choices.
        monkeypatch.setattr(selection, name, getattr(selection, name).__wrapped__)
    kernels = SimpleNamespace(
        CPU_KERNELS={"avx512": True, "avx2": True, "baseline": True},
        CUDA_VERSION="13.0",
        CUDA_ARCHITECTURES="sm_90",
        cuda_runs_on=lambda index: index == 0,
    )
    monkeypatch.setattr(selection, "kernels", kernels)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    return kernels


def names():
    return ops.kernel_name("cpu"), ops.kernel_name("cuda:0")


def test_the_fastest_kernels_are_the_default():
    assert names() == ("avx512", "cuda")


def test_a_missing_kernel_gives_way_to_the_next(machine):
    assert ops.kernel_name("cuda:1") == "reference"
    machine.CPU_KERNELS["avx512"], machine.CUDA_VERSION = False, None
    assert names() == ("avx2", "reference")
    assert "Reinstall" in selection.why_no_kernel(torch.device("cuda:0"))

"""Which kernel a machine gets, on a stand-in for one with AVX-512 and a card."""

from types import SimpleNamespace

import pytest
import torch

from cig_robot import ops
from cig_robot.ops import selection


@pytest.fixture(autouse=True)
def machine(monkeypatch, opted_in):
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


def test_kernels_that_have_never_run_are_off_by_default(monkeypatch):
    monkeypatch.delenv("CIG_UNPROVEN_KERNELS")
    assert names() == ("avx512", "reference")
    assert ops.build_info()["kernels_off"] == ["cuda", "cuda-graphs"]
    assert "CIG_UNPROVEN_KERNELS=1" in selection.why_no_kernel(torch.device("cuda:0"))


def test_the_opt_in_switches_them_on():
    assert names() == ("avx512", "cuda")
    assert ops.build_info()["kernels_off"] == []


def test_a_kernel_taken_off_the_list_is_the_default(monkeypatch):
    monkeypatch.setenv(selection.OPT_IN, "0")
    monkeypatch.setattr(selection, "UNPROVEN", ("avx512",))
    assert names() == ("avx2", "cuda")


def test_the_opt_in_cannot_supply_a_missing_kernel(machine):
    assert ops.kernel_name("cuda:1") == "reference"
    machine.CPU_KERNELS["avx512"], machine.CUDA_VERSION = False, None
    assert names() == ("avx2", "reference")
    assert "Reinstall" in selection.why_no_kernel(torch.device("cuda:0"))


def test_a_misspelt_opt_in_is_refused(monkeypatch):
    monkeypatch.setenv(selection.OPT_IN, "yes")
    with pytest.raises(ValueError, match="CIG_UNPROVEN_KERNELS must be 0 or 1, not 'yes'"):
        ops.kernel_name("cpu")

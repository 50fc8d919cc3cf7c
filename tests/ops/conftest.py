"""The `kernel` fixture runs `ops.score` on each back end in turn, real or emulated."""

import ctypes
import os
import shlex
import struct
import subprocess
from pathlib import Path

import pytest
import torch

from cig_robot import ops
from cig_robot.ops import ensemble, native, selection

HERE = Path(__file__).parent
EMULATIONS = {"16-lanes": "sixteen_lanes.cpp", "emulated-cuda": "emulate_cuda.cpp"}
PROBLEM_LAYOUT = "PqqPqqiqiiidPPdPPPP"  # struct Problem


@pytest.fixture(scope="session")
def emulation_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulation")

    def build(source):
        library = folder / f"{source}.so"
        if not library.exists():
            # A card faults on a misaligned load and x86 does not, so trap it.
            flags = "-std=c++17 -O0 -w -Wno-psabi -shared -fPIC -fsanitize=alignment"
            flags += " -fsanitize-undefined-trap-on-error"
            compiler = shlex.split(os.environ.get("CXX", "c++"))
            sources = ["-I", HERE.parents[1] / "csrc", HERE / source]
            subprocess.run([*compiler, *flags.split(), *sources, "-o", library], check=True)
        return library

    return build


class Kernel:
    """Takes and returns CPU tensors, wherever it runs."""

    def __init__(self, name):
        self.name = name
        self.device = "cuda" if name == "cuda" else "cpu"

    def place(self, value):
        """Moves a tensor with its strides and its offset, so that a view stays the same view."""
        if not isinstance(value, torch.Tensor) or self.device == "cpu":
            return value
        storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).to(self.device)
        return storage.as_strided(value.shape, value.stride(), value.storage_offset())

    def score(self, *arguments, **options):
        options = {name: self.place(value) for name, value in options.items()}
        return ops.Score(*(part.cpu() for part in ops.score(*map(self.place, arguments), **options)))

    def check(self, mean, log_var, alpha, estimator, **options):
        """Asserts that all four outputs agree with the float64 reference, and returns them."""
        found = self.score(mean, log_var, alpha, estimator, **options)
        expected = ops.reference.score(mean.double(), log_var.double(), alpha, estimator, **options)
        assert all(part.dtype == torch.float32 for part in found)
        torch.testing.assert_close(
            found._asdict(), expected._asdict(), rtol=1e-4, atol=1e-9, check_dtype=False
        )
        return found


@pytest.fixture(params=[*ops.build_info()["cpu_kernels_usable"], *EMULATIONS, "cuda"])
def kernel(request, monkeypatch, emulation_library):
    name = request.param
    if name == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
        assert ops.kernel_name("cuda") == "cuda", "there is a CUDA device, but no kernel was built for it"
    elif name in EMULATIONS:
        library = ctypes.CDLL(emulation_library(EMULATIONS[name]))
        library.score.restype = ctypes.c_bool

        def launch(problem, device_index):
            assert library.score(struct.pack(PROBLEM_LAYOUT, *problem)), "a warp's lanes fell out of step"

        monkeypatch.setattr(native, "_launch", launch)
        if name == "emulated-cuda":
            monkeypatch.setattr(native, "CPU_DTYPES", native.CUDA_DTYPES)
    else:
        monkeypatch.setattr(selection, "cpu_kernel", lambda: name)
    return Kernel(name)


@pytest.fixture(params=["emulated-hopper", "hopper"])
def fused_device(request, monkeypatch, emulation_library):
    """Where `score_ensemble` runs its one kernel: on a Hopper card, or emulated on the CPU."""
    if request.param == "hopper":
        if not (torch.cuda.is_available() and selection.uses_hopper_kernel(torch.device("cuda:0"))):
            pytest.skip("needs a Hopper card")
        return "cuda"
    library = ctypes.CDLL(emulation_library("emulate_hopper.cpp"))
    library.score.restype, library.scratch_bytes.restype = ctypes.c_bool, ctypes.c_int64

    def listed(widths):
        return struct.pack(f"{len(widths)}i", *widths), len(widths)

    def launch(fields, problem, device_index):
        widths, max_log_var, *addresses = fields
        packed = struct.pack("4P", *addresses), struct.pack(PROBLEM_LAYOUT, *problem)
        assert library.score(*listed(widths), max_log_var, *packed), "a block's threads fell out of step"

    monkeypatch.setattr(selection, "uses_hopper_kernel", lambda device: True)
    monkeypatch.setattr(
        ensemble, "_scratch_bytes", lambda widths, members: library.scratch_bytes(*listed(widths), members)
    )
    monkeypatch.setattr(native, "_launch_ensemble", launch)
    return "cpu"


@pytest.fixture(params=ops.ESTIMATORS)
def estimator(request):
    return request.param


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    # The reference's many small operations crawl when threads have to share cores.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)

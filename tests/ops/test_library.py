"""`ops.score` as a PyTorch operation: errors, tracing, threads and what it says of itself."""

import math
import subprocess
import sys

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from cig_robot import ops
from cig_robot.ops import library, selection


def arguments(**changes):
    return {"mean": torch.randn(5, 4, 3), "log_var": torch.randn(5, 4, 3), "alpha": 4.0} | changes


def both(tensor):
    return {"mean": tensor, "log_var": tensor}


BAD_EVERYWHERE = [
    ({"estimator": "momnet"}, ValueError, "moment, bhattacharyya, kl.*momnet"),
    ({"resolution": -1.0}, ValueError, "resolution"),
    ({"resolution": math.nan}, ValueError, "resolution"),
    ({"mean": [1.0]}, TypeError, "tensors, not list"),
    ({"weights": [1.0]}, TypeError, "weights"),
    ({"competence": 1.0}, TypeError, "competence"),
    ({"log_var": torch.zeros(5, 4, 2)}, ValueError, r"log_var must have shape \[5, 4, 3\]"),
    ({"log_var": torch.zeros(5, 4, 3).bfloat16()}, TypeError, "dtype.*bfloat16"),
    ({"log_var": torch.zeros(5, 4, 3, device="meta")}, ValueError, "log_var is on device meta"),
    ({"weights": torch.ones(4)}, ValueError, r"weights must have shape \[3\]"),
    ({"competence": torch.ones(4, 1)}, ValueError, r"competence must have shape \[4\]"),
    ({"extra_novelty": 1.0}, TypeError, "extra_novelty"),
    ({"extra_novelty": torch.ones(3)}, ValueError, r"extra_novelty must have shape \[4\]"),
    ({"alpha": torch.ones(4)}, ValueError, "alpha"),
    ({"alpha": torch.ones((), device="meta")}, ValueError, "alpha is on device meta"),
    (both(torch.zeros(5)), ValueError, "shape"),
    (both(torch.zeros(1, 4, 3)), ValueError, "K >= 2"),
    (both(torch.zeros(5, 4, 0)), ValueError, "D >= 1"),
    (both(torch.zeros(5, 4, 3).long()), TypeError, "int64"),
]
BAD_FOR_KERNELS = [
    (both(torch.zeros(33, 4, 3)), ValueError, "K <= 32.*reference"),
    (both(torch.zeros(5, 4, 3).double()), TypeError, "float64.*reference"),
    ({"weights": torch.tensor([1, -1.0, 1])}, ValueError, r"weights\[1\] is -1"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD_EVERYWHERE + BAD_FOR_KERNELS)
def test_bad_input_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        ops.score(**arguments(**changes))


@pytest.mark.parametrize(("changes", "error", "message"), BAD_EVERYWHERE)
def test_the_reference_names_it_too(changes, error, message):
    with pytest.raises(error, match=message):
        ops.reference.score(**arguments(**changes))


@pytest.mark.parametrize("name", ["mean", "log_var", "alpha"])
def test_a_gradient_is_refused(name):
    given = arguments(alpha=torch.tensor(4.0))
    given[name].requires_grad_()
    reward = ops.score(**given).reward
    with pytest.raises(RuntimeError, match=r"no gradient.*reference\.score"):
        reward.sum().backward()


def with_tangent(function):
    def call(value):
        with forward_ad.dual_level():
            return function(forward_ad.make_dual(value, torch.ones_like(value)))

    return call


@pytest.mark.parametrize("name", ["mean", "log_var", "alpha"])
@pytest.mark.parametrize("transform", [with_tangent, torch.func.jacfwd, torch.func.grad])
def test_a_gradient_is_refused_however_it_is_asked_for(transform, name):
    given = arguments(alpha=torch.tensor(4.0))
    with pytest.raises(RuntimeError, match=r"no gradient.*reference\.score"):
        transform(lambda value: ops.score(**given | {name: value}).reward.sum())(given[name])


@pytest.mark.parametrize("name", ["score", "score_untracked"])
def test_opcheck(name):
    mean, log_var = torch.randn(5, 2, 4, 6).chunk(2, -1)
    operation = getattr(torch.ops.cig_robot, name).default
    torch.library.opcheck(operation, (mean, log_var, None, 4.0, "moment", 0.0, None, None, None))
    options = ("kl", 0.5, torch.rand(3), torch.rand(2, 4), torch.rand(2, 4))
    torch.library.opcheck(operation, (mean, log_var, torch.tensor(4.0), 0.0, *options))


def test_compiles_as_one_graph():
    def reward(output, alpha, weights):
        return 2 * ops.score(*output.chunk(2, -1), alpha, "kl", resolution=0.5, weights=weights).reward

    compiled = torch.compile(reward, fullgraph=True, backend="aot_eager")
    for rows, alpha in [(4, 3.0), (7, 5.0), (9, torch.tensor(4.0))]:
        given = torch.randn(5, rows, 6), alpha, torch.rand(3)
        assert torch.equal(compiled(*given), reward(*given))


def test_tracers_and_the_profiler_see_the_operation():
    mean, log_var, alpha = arguments().values()

    def reward(mean, log_var):
        return ops.score(mean, log_var, alpha).reward

    for mode in ("real", "fake"):
        assert "cig_robot.score_untracked" in make_fx(reward, tracing_mode=mode)(mean, log_var).code
    with torch.autograd.profiler.profile() as profile:
        expected = reward(mean, log_var)
    assert "cig_robot::score_untracked" in {event.name for event in profile.function_events}
    assert torch.equal(torch.func.functionalize(reward)(mean, log_var), expected)
    assert torch.equal(reward(mean, torch._neg_view(-log_var)), expected)
    assert reward(mean.to("meta"), log_var.to("meta")).is_meta


def test_a_device_with_no_kernel_warns_and_agrees():
    mean, log_var, alpha = arguments().values()
    options = {"resolution": 0.5, "weights": torch.rand(3), "competence": torch.rand(4)}
    options["extra_novelty"] = torch.rand(4)
    with pytest.warns(UserWarning, match="slower PyTorch reference"):
        found = library._run_reference(mean, log_var, alpha, "kl", **options)
    torch.testing.assert_close(found, torch.stack(ops.score(mean, log_var, alpha, "kl", **options)))
    assert ops.kernel_name("mps") == "reference"


def test_reports_the_fastest_usable_kernel():
    info = ops.build_info()
    assert ops.kernel_name("cpu") == info["cpu_kernels_usable"][0]
    assert info["cpu_kernels_usable"][-1] == "baseline"
    assert (info["cuda_version"] is None) == (info["cuda_architectures"] == [])
    if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        assert ops.kernel_name("cpu") == torch.backends.cpu.get_cpu_capability().lower()


@pytest.mark.parametrize("name", ops.build_info()["cpu_kernels_built"])
def test_each_cpu_kernel_runs_or_is_refused(name, monkeypatch):
    monkeypatch.setattr(selection, "cpu_kernel", lambda: name)
    if name not in ops.build_info()["cpu_kernels_usable"]:
        with pytest.raises(ValueError, match=name):
            ops.score(**arguments())
        pytest.skip(f"no test ran the {name} kernel: this processor lacks it")
    assert ops.score(**arguments()).reward.isfinite().all()


def test_no_function_is_shared_between_instruction_sets(emulation_library):
    # The linker keeps one copy of a weak symbol, and it could be the one that needs AVX-512.
    command = ["nm", "--defined-only", "--demangle", emulation_library("sixteen_lanes.cpp")]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert any("score_rows_avx512" in symbol for symbol in symbols)
    assert [symbol for symbol in symbols if symbol.split()[1] == "W"] == []


IN_A_FRESH_PROCESS = """
import os, signal, sys, torch
from cig_robot import ops

assert not {"mujoco", "gymnasium"} & set(sys.modules)
torch.manual_seed(0)
torch.set_num_threads(1)
mean, log_var = torch.randn(2, 5, 3001, 48)

def score():
    return ops.score(mean, log_var, 68.0).reward.tolist()

def count_threads():
    return len(os.listdir("/proc/self/task"))

before = count_threads()
alone = score()
assert count_threads() == before

torch.set_num_threads(3)
mean.sum()
with_pool = count_threads()
assert ops.build_info()["cpu_threads"] == 3
assert score() == alone
assert count_threads() == with_pool

if os.fork() == 0:
    signal.alarm(30)
    os._exit(score() != alone)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="counts threads in /proc")
def test_imports_little_shares_torchs_threads_and_survives_a_fork():
    subprocess.run([sys.executable, "-c", IN_A_FRESH_PROCESS], check=True, timeout=120)

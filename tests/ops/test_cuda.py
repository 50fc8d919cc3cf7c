"""What only a card can show. The other files run their own cases on it too."""

import pytest
import torch

from cig_robot import ops
from cig_robot.ops import native, selection

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def draw(*shape, device="cuda"):
    return 0.3 * torch.randn(2, *shape, device=device)


def assert_matches_reference(found, mean, log_var, alpha, estimator="moment"):
    expected = ops.reference.score(mean.double(), log_var.double(), alpha, estimator)
    torch.testing.assert_close(tuple(found), tuple(expected), rtol=1e-4, atol=1e-9, check_dtype=False)


@pytest.mark.parametrize("members", [3, 5, 10, 16])
def test_a_batch_that_fills_the_card(estimator, members):
    mean, log_var = draw(members, 70_001, 48)
    assert_matches_reference(ops.score(mean, log_var, 68.0, estimator), mean, log_var, 68.0, estimator)


def test_more_elements_than_32_bits_count():
    rows = 2**31 // 96 + 3
    mean = draw(1000, 48).bfloat16().repeat(1, rows // 1000 + 1, 1)[:, :rows]
    found = ops.score(mean, mean, 68.0)
    assert_matches_reference([part[-5:] for part in found], mean[:, -5:], mean[:, -5:], 68.0)


def test_runs_on_the_callers_stream():
    source, inputs = draw(5, 1000, 48), torch.zeros(2, 5, 1000, 48, device="cuda")
    ops.score(*inputs, 68.0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # A kernel on any other stream would read zeros.
        found = ops.score(*inputs.copy_(source), 68.0)
    torch.cuda.synchronize()
    assert_matches_reference(found, *source, 68.0)


def test_a_graph_replays_with_new_inputs_and_alpha(estimator):
    inputs, alpha = draw(5, 1000, 48), torch.tensor(0.0, device="cuda")
    ops.score(*inputs, alpha, estimator)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # Capture fails on any synchronisation.
        found = ops.score(*inputs, alpha, estimator)
    inputs.copy_(draw(5, 1000, 48))
    alpha.fill_(68)
    graph.replay()
    assert_matches_reference(found, *inputs, 68.0, estimator)


def test_a_card_with_no_kernel_takes_the_reference(monkeypatch, recwarn):
    monkeypatch.setattr(selection, "uses_cuda_kernel", lambda index: False)
    monkeypatch.delattr(native, "_launch")
    inputs = draw(5, 10, 4)
    assert_matches_reference(ops.score(*inputs, 68.0), *inputs, 68.0)
    assert ops.kernel_name("cuda") == "reference"
    assert "Reinstall" in str(recwarn.pop(UserWarning).message)


def test_alpha_may_stay_on_the_cpu():
    inputs = draw(5, 10, 48)
    assert_matches_reference(ops.score(*inputs, torch.tensor(68.0)), *inputs, 68.0)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_another_device_leaves_the_current_one_alone():
    inputs = draw(5, 10, 48, device="cuda:1")
    assert_matches_reference(ops.score(*inputs, 68.0), *inputs, 68.0)
    assert torch.cuda.current_device() == 0

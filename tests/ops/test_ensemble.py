"""From an ensemble's inputs to its score. On a Hopper card that is one kernel."""

import random

import pytest
import torch

from cig_robot import CIG, ops
from cig_robot.ops import selection
from cig_robot.ops.ensemble import MAX_LOG_VAR, gaussians, score_ensemble, suits_kernel
from cig_robot.ops.perceptrons import Layout

# Members, and widths from the inputs to the outputs.
ENSEMBLES = [
    (3, (75, 64, 64, 126)),
    (5, (64, 256, 256, 96)),
    (5, (9, 128, 128, 10)),
    (2, (1, 1, 2)),
    (7, (130, 17, 100, 33, 5, 6)),
    (10, (31, 129, 64, 50)),
    (3, (200, 64, 64, 374)),
]


def draw(members, widths, rows, device):
    """Weights of −1, 0 and 1 on small whole numbers, so that float16 holds every activation exactly."""
    layout = Layout(widths, widths[-1])
    weights = torch.randint(-1, 2, (members, layout.size()), device=device).float()
    for weight, _ in layout.layers(weights):
        weight *= torch.rand_like(weight) < 4 / weight.shape[1]
    for last in layout.layers(weights)[-1]:
        last /= 32
    return torch.randint(-3, 4, (rows, widths[0]), device=device).float(), weights, layout


def check(x, weights, layout, alpha, estimator="moment", /, **options):
    mean, log_var = gaussians(x.double(), weights.double(), layout)
    expected = ops.reference.score(mean, log_var, alpha, estimator, **options)
    found = score_ensemble(x, weights, layout, alpha, estimator, forecast=True, **options)
    torch.testing.assert_close(found[0], expected, rtol=1e-4, atol=1e-9, check_dtype=False)
    torch.testing.assert_close(found[1], mean.mean(0), rtol=1e-5, atol=1e-6, check_dtype=False)


def test_the_two_steps(estimator):
    x, weights, layout = draw(3, (5, 8, 8, 6), 20, "cpu")
    check(x, weights, layout, 4.0, estimator, resolution=0.5, competence=torch.rand(20))
    assert score_ensemble(x, weights, layout, 4.0)[1] is None


@pytest.mark.parametrize(("members", "widths"), ENSEMBLES, ids=str)
def test_the_kernel_is_exact_where_float16_is(fused_device, members, widths):
    # The last is too many for blocks of 64 rows.
    batches = (1, 65, 9001) if fused_device == "cuda" else (1, 7, 130)
    for rows, estimator in zip(
        batches, random.Random(members + widths[0]).sample(ops.ESTIMATORS, 3), strict=True
    ):
        x, weights, layout = draw(members, widths, rows, fused_device)
        assert suits_kernel(x, weights, layout)
        channels = widths[-1] // 2
        sizes = {"weights": channels, "competence": rows, "extra_novelty": rows}
        options = {name: torch.rand(size, device=fused_device) for name, size in sizes.items()}
        alpha = torch.tensor(1.4 * channels, device=fused_device)
        check(x, weights, layout, alpha, estimator, **(options | {"resolution": 2.0} if rows > 1 else {}))


@pytest.mark.parametrize(
    ("members", "widths"), [(3, (8, 257, 4)), (11, (8, 8, 4)), (3, (8, 4)), (3, (8, 8, 2000))], ids=str
)
def test_what_does_not_fit_takes_the_two_steps(fused_device, members, widths):
    x, weights, layout = draw(members, widths, 70, fused_device)
    assert not suits_kernel(x, weights, layout)
    check(x, weights, layout, 0.0)


def test_extreme_values_stay_in_their_rows(fused_device):
    x, weights, layout = draw(3, (20, 64, 64, 14), 40, fused_device)
    layout.layers(weights)[-1][1][..., 8] = 5 * MAX_LOG_VAR
    layout.layers(weights)[-1][1][..., 9] = -50  # Takes the double-precision pass.
    check(x.T.contiguous().T, weights, layout, 0.0)
    before = score_ensemble(x, weights, layout, 1e9, resolution=1.0)[0].reward
    x[3], x[30] = torch.nan, 1e9
    after = score_ensemble(x, weights, layout, 1e9, resolution=1.0)[0].reward
    assert (~after.isfinite()).nonzero().tolist() == [[3]]
    assert after[4:30].equal(before[4:30])


def test_cig_pays_nearly_the_same_rewards(fused_device, monkeypatch):
    bonus = CIG((6,), (2,), fused_device, places=64, continuous_atlas_weight=0.0)
    obs, action = torch.randn(60, 6), torch.randn(60, 2)
    for _ in range(2):
        bonus.observe(obs, action, obs + action[:, :1])
        bonus.update()
    fused = bonus.score(obs, action, obs)
    monkeypatch.setattr(selection, "uses_hopper_kernel", lambda device: False)
    exact = bonus.score(obs, action, obs)
    assert not fused.equal(exact)
    torch.testing.assert_close(fused, exact, rtol=0.01, atol=0)


@pytest.mark.parametrize("fused_device", ["hopper"], indirect=True)
def test_a_graph_follows_the_weights(fused_device):
    x, weights, layout = draw(5, (20, 128, 128, 14), 300, fused_device)
    score_ensemble(x, weights, layout, 9.0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # Capture is on a side stream, and fails on any synchronisation.
        found, _ = score_ensemble(x, weights, layout, 9.0)
    weights.copy_(draw(5, layout.widths, 1, fused_device)[1])
    graph.replay()
    assert found.reward.equal(score_ensemble(x, weights, layout, 9.0)[0].reward)

"""The oracle itself, against torch.distributions, closed forms and sampling."""

import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from cig_robot.ops import reference


def draw(*shape):
    return torch.randn(shape, dtype=torch.float64)


def textbook_novelty(mean, variance, weights, estimator):
    if estimator == "moment":
        return ((mean.var(0, correction=0) + variance.mean(0)).log() - variance.log().mean(0)) @ weights / 2
    own, other = Normal(mean[:, None], variance[:, None].sqrt()), Normal(mean, variance.sqrt())
    total = own.variance + other.variance
    bhattacharyya = (own.mean - other.mean) ** 2 / total / 4 + (
        total / (2 * own.scale * other.scale)
    ).log() / 2
    distance = (kl_divergence(own, other) if estimator == "kl" else bhattacharyya) @ weights
    return -(-distance).exp().mean(1).log().mean(0)


@pytest.mark.parametrize("resolution", [0.0, 0.7])
def test_agrees_with_the_textbook(estimator, resolution):
    mean, log_var, weights, competence = draw(4, 9, 3), draw(4, 9, 3), draw(3).abs(), draw(9).abs()
    variance = log_var.exp() + resolution
    novelty = textbook_novelty(mean, variance, weights, estimator)
    entropy = Normal(mean, variance.sqrt()).entropy().mean(0) @ weights
    gate = torch.sigmoid(2 - entropy)
    extra = draw(9).abs()
    options = {"resolution": resolution, "weights": weights, "competence": competence, "extra_novelty": extra}
    found = reference.score(mean, log_var, 2.0, estimator, **options)
    expected = (novelty, entropy, gate, (novelty + extra) * gate * competence)
    torch.testing.assert_close(tuple(found), expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize(("dtype", "step"), [(torch.float64, 2.0**-30), (torch.float32, 2.0**-17)])
def test_keeps_tiny_differences(estimator, dtype, step):
    # Two members at distance B have novelty B / 2, and to second order B is a multiple of the Fisher metric.
    share = {"moment": 1 / 8, "bhattacharyya": 1 / 16, "kl": 1 / 4}[estimator]
    same, apart = torch.zeros(2, 1, dtype=dtype), torch.tensor([[0], [step]], dtype=dtype)
    for mean, log_var, resolution, fisher in [
        (apart + 8, same, 0, 1),
        (same, apart, 0, 1 / 2),
        (same, apart, 1, 1 / 8),
    ]:
        novelty = reference.score(mean, log_var, 0.0, estimator, resolution=resolution).novelty
        assert novelty.dtype == dtype
        assert novelty.item() == pytest.approx(share * fisher * step**2, rel=1e-4, abs=0)


@pytest.mark.parametrize("spread", [0.1, 0.5, 3.0])
def test_the_bounds_hold_the_sampled_truth(spread):
    members, samples = 5, 20_000
    mean, log_var = spread * draw(members, 6), 0.3 * spread * draw(members, 6)
    gaussians = Normal(mean, (log_var / 2).exp())
    log_density = gaussians.log_prob(gaussians.sample((samples,))[:, :, None]).sum(-1)  # [sample, source, k]
    terms = log_density.diagonal(dim1=1, dim2=2) - log_density.logsumexp(-1) + math.log(members)
    truth, error = terms.mean(), 4 * terms.std() / math.sqrt(terms.numel())
    moment, lower, upper = (
        reference.score(mean, log_var, 0.0, e).novelty for e in ("moment", "bhattacharyya", "kl")
    )
    assert lower - error <= truth <= min(upper, moment) + error
    assert lower <= upper <= math.log(members) + 1e-12


@pytest.mark.parametrize("resolution", [0.0, 0.7])
def test_gradients(estimator, resolution):
    def reward(mean, log_var, alpha):
        weights = torch.tensor([0.5, 0.0, 2.0])
        return reference.score(mean, log_var, alpha, estimator, resolution=resolution, weights=weights).reward

    inputs = [draw(3, 2, 3), draw(3, 2, 3), draw() + 4]
    assert torch.autograd.gradcheck(reward, [tensor.requires_grad_() for tensor in inputs])

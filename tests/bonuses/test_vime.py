import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close

from cig_robot.bonuses import VIME
from cig_robot.bonuses.base import GAMMA
from cig_robot.models.bayesian import BayesianNetwork


@pytest.fixture
def network():
    network = BayesianNetwork(3, (5, 4), 2).double().requires_grad_(False)
    network.spread += 0.2 * torch.rand_like(network.spread)
    return network


def test_the_gain_is_the_kl_of_a_newton_step_on_each_row_alone(network):
    inputs, targets = torch.randn(6, 3).double(), torch.randn(6, 2).double()
    draw, step = torch.randn_like(network.mean), 1e-3
    before = Normal(network.mean, network.std())
    gains = network.information_gain(inputs, targets, draw)
    for x, target, gain in zip(inputs, targets, gains, strict=True):
        mean, std = before.loc.clone().requires_grad_(), before.scale.clone().requires_grad_()
        loss = (network.activations(x[None], mean + std * draw)[-1] - target).square().sum() / 2
        by_mean, by_std = torch.autograd.grad(loss, [mean, std])
        after = Normal(mean - step * std**2 * by_mean, std - step * std**2 / 2 * by_std)
        assert_close(gain, kl_divergence(after, before).sum() / step**2, rtol=1e-3, atol=0)


def test_the_divergence_is_the_kl_to_the_prior(network):
    expected = kl_divergence(Normal(network.mean, network.std()), Normal(0, 0.5)).sum()
    assert_close(network.divergence(0.5), expected)


def test_an_unfamiliar_transition_pays_more(teach, rollout):
    bonus = teach(VIME(6, 2, hidden=(32, 32), passes=40), updates=10)
    assert bonus.score(*rollout(centre=3)).mean() > 3 * bonus.score(*rollout()).mean()


def test_the_median_divides_the_gain(teach, rollout):
    bonus = teach(VIME(6, 2, scale=1, median_updates=1), updates=3)
    raw_reward = bonus.update()["raw_reward"]
    median = bonus.score(*rollout()).median() * raw_reward / (1 - GAMMA)
    assert float(median) == pytest.approx(1, rel=0.3)

import pytest
import torch
from gymnasium import spaces

from cig_robot.models.actor_critic import Policy
from cig_robot.models.randomness import Randomness
from cig_robot.settings import PolicySettings

CPU, DRAWS = torch.device("cpu"), 40_000


def drawn(action_space, outputs, epsilon=0.0):
    """A policy whose actor gives `outputs`, and many samples from it."""
    policy = Policy(1, action_space, PolicySettings(hidden=(), initial_std=0.2), CPU, epsilon)
    policy.requires_grad_(False)
    policy.actor.last_layer()[1].copy_(outputs)
    return policy, policy.sample(torch.zeros(DRAWS, 1), Randomness(CPU))


@pytest.mark.parametrize("epsilon", [0.0, 0.1, 1.0])
def test_discrete_log_probabilities_are_those_of_the_actions_really_taken(epsilon):
    outputs = torch.tensor([2.0, 0, 1, -3, 0])
    policy, samples = drawn(spaces.MultiDiscrete([2, 3]), outputs, epsilon)
    outputs = policy.distribution.normalised(outputs)
    actions, counts = samples.unique(dim=0, return_counts=True)
    torch.testing.assert_close(policy.log_prob(outputs, actions).exp(), counts / DRAWS, atol=0.008, rtol=0)


@pytest.mark.parametrize("epsilon", [0.0, 0.1])
def test_continuous_log_probabilities_are_those_of_the_actions_really_taken(epsilon):
    outputs = torch.tensor([0.8])
    policy, samples = drawn(spaces.Box(-1, 1, (1,)), outputs, epsilon)
    centres = torch.linspace(-1.975, 1.975, 80)[:, None]
    shares = samples.histc(80, -2, 2) / DRAWS
    torch.testing.assert_close(policy.log_prob(outputs, centres).exp() * 0.05, shares, atol=0.004, rtol=0)
    assert (samples < -0.2).float().mean().item() == pytest.approx(0.4 * epsilon, abs=0.004)


@pytest.mark.parametrize("space", [spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 1, (5,))], ids=str)
def test_the_variance_of_q_matches_sampled_actions(space):
    outputs, slopes = torch.randn(2, 5)
    policy, samples = drawn(space, outputs)
    outputs = policy.distribution.normalised(outputs)
    advantages = policy.distribution.deviation(outputs, samples) @ slopes
    assert advantages.mean().item() == pytest.approx(0, abs=0.03)
    assert policy.distribution.variance_of(slopes, outputs).item() == pytest.approx(
        advantages.var().item(), rel=0.05
    )


def test_a_nan_observation_still_gets_a_legal_action():
    policy = Policy(2, spaces.Box(-1, 1, (3,)), PolicySettings(), CPU)
    assert policy(torch.tensor([[torch.nan, torch.inf]]), Randomness(CPU)).abs().max() <= 1

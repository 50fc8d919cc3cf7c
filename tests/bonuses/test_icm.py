import numpy as np
import pytest
import torch
from gymnasium import spaces

from cig_robot.bonuses import E3B, ICM


@pytest.mark.parametrize(("forward_weight", "moves"), [(0, True), (1, False)])
def test_only_the_inverse_loss_trains_the_encoder(teach, forward_weight, moves):
    bonus = ICM(6, 2, forward_weight=forward_weight)
    before = bonus.encoder.weights.clone()
    teach(bonus)
    assert torch.equal(bonus.encoder.weights, before) != moves


def test_a_transition_that_breaks_the_rules_pays_more(teach, rollout):
    bonus = teach(ICM(6, 2, hidden=(32, 32), passes=40), updates=10)
    obs, action, next_obs, done = rollout()
    usual = bonus.score(obs, action, next_obs, done).mean()
    assert bonus.score(obs, -action, next_obs, done).mean() > 5 * usual


@pytest.mark.parametrize("method", [ICM, E3B])
@pytest.mark.parametrize(
    "actions", [spaces.Box(-3, 3, (2,)), spaces.Discrete(3), spaces.MultiDiscrete([2, 3])], ids=str
)
def test_the_inverse_model_learns_to_name_the_action(method, actions):
    bonus = method(2, actions, hidden=(32, 32), passes=20)
    actions.seed(0)
    action = torch.from_numpy(np.array([[actions.sample() for _ in range(256)]]))
    obs = torch.randn(1, 256, 2)
    losses = []
    for _ in range(8):
        bonus.observe(obs, action, obs + action.view(1, 256, -1), torch.zeros(1, 256))
        losses.append(bonus.update()["loss"])
    assert losses[-1] < losses[0] / 5

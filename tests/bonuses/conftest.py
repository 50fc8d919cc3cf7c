import pytest
import torch


@pytest.fixture
def rollout():
    """Makes `obs, action, next_obs, done` of a world where 2 actions push the first 2 of 6 channels."""

    def make(steps=16, worlds=8, centre=0.0):
        obs = torch.randn(steps, worlds, 6) + centre
        action = torch.rand(steps, worlds, 2) * 2 - 1
        next_obs = obs + torch.nn.functional.pad(action, (0, 4))
        return obs, action, next_obs, torch.rand(steps, worlds) < 0.1

    return make


@pytest.fixture
def teach(rollout):
    """Lets a bonus observe and learn from that world, or from what `source` returns."""

    def run(bonus, updates=1, source=rollout):
        for _ in range(updates):
            bonus.observe(*source())
            bonus.update()
        return bonus

    return run

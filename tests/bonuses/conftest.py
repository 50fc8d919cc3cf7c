import pytest
import torch


@pytest.fixture
def rollout():
    """Makes `obs, action, next_obs, done`: 6 channels drift, and 2 actions push the first 2."""

    def make(steps=16, worlds=8, centre=0.0):
        obs = torch.randn(steps, worlds, 6) + centre
        action = torch.rand(steps, worlds, 2) * 2 - 1
        next_obs = obs + torch.nn.functional.pad(action, (0, 4)) + 0.1 * obs.roll(1, -1)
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

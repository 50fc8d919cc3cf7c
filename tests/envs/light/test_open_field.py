import pytest
import torch

from cig_envs.light.open_field import CELL, RESPONSE, REWARD_RADIUS, OpenField

CORNERS = torch.tensor([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
HEIGHTS = slice(7, 16)


def field(worlds=1, **settings):
    core = OpenField(worlds, **settings)
    core.reset(seed=100)
    return core


def test_the_corners_of_the_largest_field_are_in_reach_and_hold_the_agent():
    core = field(4, difficulty="hard")
    for _ in range(core.max_episode_steps):
        step = core.step(CORNERS)
    assert torch.equal(step.final_obs[:, :2], CORNERS)
    assert core.coverage.visits[[0, 0, -1, -1], [0, -1, 0, -1]].all()


def test_coverage_rows_and_columns_follow_the_two_thrusts():
    core = field()
    for _ in range(30):
        position = core.step(torch.tensor([[1.0, -0.5]])).obs[0, :2]
    row, column = ((position + 1) * core.half_width / CELL).long()
    assert row > 26 > column
    assert core.coverage.visits[row, column] > 0


def test_thrust_is_clipped_and_acts_gradually():
    velocity = field(3).step(torch.tensor([[0.0, 0], [1, 0], [50, 0]])).obs[:, 2:4]
    assert torch.equal(velocity[1], velocity[2])
    torch.testing.assert_close(velocity[1] - velocity[0], torch.tensor([RESPONSE, 0]))


def test_the_agent_feels_the_ground_around_it_and_rolls_downhill():
    core = field(200)
    core.rows().position.uniform_(-0.9, 0.9, generator=torch.Generator().manual_seed(0))
    idle = torch.zeros(200, 2)
    heights = core.step(idle).obs[:, HEIGHTS].view(-1, 3, 3)
    core.rows().velocity.zero_()
    velocity = core.step(idle).obs[:, 2:4]
    uphill = torch.stack([heights[:, 2, 1] - heights[:, 0, 1], heights[:, 1, 2] - heights[:, 1, 0]], 1)
    assert torch.cosine_similarity(velocity.flatten(), uphill.flatten(), dim=0) < -0.95


def test_a_reward_is_hidden_until_touched_and_pays_once_an_episode():
    core = field(2)
    for _ in range(2):
        offsets = torch.tensor([[0.9, 1.1], [0, 0]]) * REWARD_RADIUS / core.half_width
        core.rows().position.copy_(core.rewards[1] + offsets)
        first, second = (core.step(torch.zeros(2, 2)) for _ in range(2))
        assert (first.reward.tolist(), second.reward.tolist()) == ([1, 0], [0, 0])
        assert second.obs[:, 4:7].tolist() == [[0, 1, 0], [0, 0, 0]]
        assert not second.terminated.any()
        core.reset()


@pytest.mark.parametrize("bad", [[float("nan"), 0], [0, float("nan")]])
def test_a_nan_action_voids_its_own_world_alone(bad):
    step = field(2).step(torch.tensor([bad, [1, 0]]))
    assert (step.valid.tolist(), step.truncated.tolist()) == ([False, True], [True, False])
    assert step.obs.isfinite().all() and step.final_obs.isfinite().all()

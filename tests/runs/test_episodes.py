import torch

from cig_robot.runs.episodes import Episodes


def test_episodes_are_summed_across_rollouts_without_rows_that_are_not_valid():
    episodes = Episodes(worlds=2, window=2)
    reward = torch.tensor([[1.0, 10], [2, 20], [3, 99], [4, 40], [5, 50]])
    done = torch.tensor([[1, 0], [0, 0], [0, 0], [1, 0], [0, 1]]).bool()
    valid, success = reward != 99, (reward == 50) | (reward == 3)
    for rollout in zip(*(part.split([3, 2]) for part in (reward, success, done, valid, valid)), strict=True):
        episodes.add(*rollout)
    figures = {name: value.item() for name, value in episodes.figures().items()}
    assert figures == {"episode_return": (9 + 120) / 2, "episode_length": 3.5, "success_rate": 0.5}

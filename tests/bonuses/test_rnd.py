import copy

import torch
from torch.testing import assert_close

from cig_robot.bonuses import RND


def test_unseen_observations_pay_more_and_the_target_never_moves(teach, rollout):
    bonus = RND(6, 2, hidden=(32, 32), passes=20)
    target = copy.deepcopy(bonus.target.state_dict())
    teach(bonus, updates=10)
    assert bonus.score(*rollout(centre=3)).mean() > 5 * bonus.score(*rollout()).mean()
    assert_close(bonus.target.state_dict(), target, rtol=0, atol=0)


def test_only_the_observation_reached_counts_and_only_up_to_five_deviations(teach, rollout):
    bonus = teach(RND(6, 2))
    far, farther = rollout(), rollout()
    far[2][..., 0] = 20
    farther[2].copy_(far[2])[..., 0] = 2000
    reward = bonus.score(*far)
    assert reward.std() > 0
    assert torch.equal(bonus.score(*farther), reward)

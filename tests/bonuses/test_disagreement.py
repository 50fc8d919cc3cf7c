import torch

from cig_robot.bonuses import Disagreement


def test_the_reward_is_the_variance_of_the_members_whatever_happened(rollout):
    bonus = Disagreement(6, 2)
    obs, action, next_obs, done = rollout()
    means = bonus.ensemble(torch.cat([obs, action], -1).flatten(0, 1)).detach()
    reward, variance = bonus.score(obs, action, next_obs, done), means.var(0).sum(-1)
    torch.testing.assert_close(reward.flatten() / reward.mean(), variance / variance.mean())
    assert torch.equal(bonus.score(obs, action, -next_obs, done), reward)


def test_members_come_to_agree_about_a_random_outcome(teach, rollout):
    def coin(centre=0.0):
        obs, action, _, done = rollout(steps=64, centre=centre)
        return obs, action, obs + torch.randn_like(obs), done

    bonus = Disagreement(6, 2, hidden=(32, 32), passes=10)
    teach(bonus, updates=10, source=coin)
    # The members' error stays at the outcome's variance, which is 1.
    assert bonus.ensemble(torch.randn(256, 8)).var(0).mean() < 0.05
    assert bonus.score(*coin(centre=4)).mean() > 3 * bonus.score(*coin()).mean()

import math

import pytest
import torch

from cig_robot import CIG
from cig_robot.errors import InputError
from cig_robot.models.bound import paper_bound, sampled_information
from cig_robot.settings import PAPER

SMALL = {"hidden": (32, 32), "passes": 8, "places": 256}


def test_what_is_new_pays_more_than_what_is_known(teach, rollout):
    bonus = teach(CIG(6, 2, **SMALL), 20)
    assert bonus.score(*rollout(centre=3.0)).mean() > 3 * bonus.score(*rollout()).mean()


def test_the_atlas_keeps_new_places_novel_when_the_ensemble_can_guess_them(teach, rollout):
    def gain(**changes):
        bonus = teach(CIG(6, 2, **SMALL, **changes), 20, lambda: wandering(0, 5))
        return bonus.score(*wandering(5, 6)).mean() / bonus.score(*wandering(0, 5)).mean()

    def wandering(low, high):
        obs = torch.zeros(16, 8, 6)
        obs[..., 0] = torch.randint(low * 4, high * 4, (16, 8))
        return obs, rollout()[1], obs + torch.eye(6)[0], torch.zeros(16, 8, dtype=torch.bool)

    assert gain(progress_weight=0) > 1.5 * gain(progress_weight=0, continuous_atlas_weight=0)


def test_a_goal_drawn_for_each_episode_is_not_novel(teach, rollout):
    def with_goal(goal):
        obs, action, next_obs, done = data
        return torch.cat([obs, goal], -1), action, torch.cat([next_obs, goal], -1), done

    data = rollout()
    bonus = teach(CIG(8, 2, **SMALL), 5, lambda: with_goal(torch.rand(16, 8, 2)))
    usual, unheard_of = (bonus.score(*with_goal(torch.full((16, 8, 2), value))) for value in (0.5, 1.2))
    torch.testing.assert_close(unheard_of, usual)


@pytest.mark.parametrize("mixed", [False, True])
def test_the_noise_filter_makes_a_television_dull(teach, rollout, mixed):
    mixing = torch.linalg.qr(torch.randn(14, 14)).Q if mixed else torch.eye(14)

    def watching(share=0.2):
        obs, action, next_obs, done = rollout(64, 16)
        lit = torch.rand(64, 16, 1) < share
        obs, next_obs = (
            torch.cat([part, lit * torch.randn(64, 16, 8)], -1) @ mixing for part in (obs, next_obs)
        )
        return obs, action, next_obs, done

    def attraction(**changes):
        bonus = teach(CIG(14, 2, hidden=(32, 32), **changes), 12, watching)
        return bonus.score(*watching(1.0)).mean() / bonus.score(*watching(0.0)).mean()

    assert attraction() == pytest.approx(1, abs=0.1)
    assert attraction(noise_filter=False) > 1.3


def scrambled_where_positive(share=0.05):
    """The first channel marks a place where the other 119 jump at random, and stay where they land."""
    obs = torch.randn(64, 16, 120)
    place = torch.rand(64, 16, 1) < share
    obs[..., :1] = place.float()
    jump = 3 * torch.randn_like(obs) * place * (torch.arange(120) > 0)
    return obs, torch.zeros(64, 16, 1), obs + jump + 0.01, torch.zeros(64, 16, dtype=torch.bool)


def test_the_gate_closes_where_the_outcome_is_random(teach):
    gated = teach(CIG(120, 1, **SMALL), 12, scrambled_where_positive)
    ungated = CIG(120, 1, gate=False, **SMALL)
    ungated.load_state_dict(gated.state_dict())

    def passed(share):
        rows = scrambled_where_positive(share)
        return (gated.score(*rows) / ungated.score(*rows)).median()

    assert passed(0.0) > 0.99
    assert passed(1.0) < 0.01


@pytest.mark.parametrize("quantile", [0.3, 0.9])
def test_alpha_learns_its_quantile_of_the_entropy(teach, rollout, quantile):
    bonus = teach(CIG(6, 2, settings=PAPER, gate_quantile=quantile, learning_rate=1e-9), 1)
    # Spread the members' entropies far wider than the gate's own slope.
    weight, _ = bonus.ensemble.layers()[-1]
    weight.chunk(2, -1)[1].mul_(500)
    teach(bonus, 20)
    bonus.observe(*rollout(64, 16))
    assert bonus.update()["learnability"].item() == pytest.approx(quantile, abs=0.07)


@pytest.mark.parametrize("beta", [0.0, 2.0, -0.5])
def test_competence_scales_the_reward_by_the_variance_of_q(teach, rollout, beta):
    bonus, rows = teach(CIG(6, 2, beta=beta, progress_weight=0), 2), rollout()
    variance = torch.full((16, 8), 0.25)
    competence = math.exp(-beta * 0.25)
    torch.testing.assert_close(bonus.score(*rows, q_variance=variance), bonus.score(*rows) * competence)
    bonus.observe(*rows, q_variance=variance)
    assert bonus.update()["competence"].item() == pytest.approx(competence)


@pytest.mark.parametrize(
    "changes",
    [
        {"estimator": "bhattacharyya"},
        {"estimator": "kl"},
        {"mean_loss": "likelihood"},
        {"members": 2},
        {"members": 32},
        {"hidden": ()},
        {"replay_share": 1, "replay_size": 10},
        {"resolution": 1e-8},
    ],
    ids=str,
)
def test_each_option_gives_rewards(teach, rollout, changes):
    reward = teach(CIG(6, 2, **changes), 3).score(*rollout())
    assert reward.isfinite().all()
    assert reward.std() > 0


def test_the_papers_bound_is_the_expectation_that_it_states():
    normal = torch.distributions.Normal
    mean, std = torch.randn(4, 3, dtype=torch.float64), torch.rand(4, 3, dtype=torch.float64) + 0.7
    members, central = normal(mean[:3, None], std[:3, None]), normal(mean[3], std[3])
    draws = members.sample((20_000,)).reshape(-1, 3)
    sampled = (central.log_prob(draws) - members.log_prob(draws).mean(0)).mean(0)
    exact = paper_bound(mean[:3], std[:3] ** 2, mean[3:], std[3:] ** 2)
    torch.testing.assert_close(exact, sampled, atol=0.03, rtol=0.02)


def test_the_bound_passes_through_the_mean_of_the_weights(rollout):
    bonus = CIG(6, 2, settings=PAPER, novelty="bound")
    assert bonus.score(*rollout()).max() > 0
    bonus.ensemble.weights.data[1:] = bonus.ensemble.weights.data[:1]
    assert bonus.score(*rollout()).max() < 1e-6


@pytest.mark.parametrize(("gap", "nats"), [(0, 0), (2, 0.3368), (50, math.log(2))])
def test_the_sampled_information_is_that_of_two_unit_gaussians(gap, nats):
    # The middle value is the capacity of a binary channel at a signal-to-noise ratio of 1: 0.486 bits.
    mean = torch.tensor([[[0.0, 0]], [[gap, 9]]])
    noise = torch.randn(20_000, *mean.shape)
    found = sampled_information(mean, torch.ones_like(mean), torch.tensor([1.0, 0]), noise)
    assert found.item() == pytest.approx(nats, abs=0.01)


def test_the_bound_is_logged_beside_the_gain(rollout):
    def figures(**settings):
        bonus = CIG(6, 2, settings=PAPER, **settings)
        bonus.ensemble.weights.data[1:] = bonus.ensemble.weights.data[:1]
        bonus.observe(*rollout())
        return bonus.update()

    alike, apart = (figures(novelty="bound", learning_rate=rate) for rate in (1e-12, 0.02))
    assert [alike["expression"], alike["information_gain"]] == pytest.approx([0, 0], abs=1e-4)
    assert 0.01 < apart["information_gain"] <= math.log(PAPER.members) + 1e-5
    assert "expression" not in figures()


def test_without_novelty_the_new_pays_what_the_known_does(teach, rollout):
    bonus = teach(CIG(6, 2, **SMALL, novelty="none", progress_weight=0, gate=False), 3)
    assert (
        bonus.score(*rollout(centre=3.0)).unique().tolist()
        == bonus.score(*rollout()).unique().tolist()
        != [0]
    )


def test_a_trail_pays_for_carrying_what_is_selected_somewhere_else(teach, rollout):
    def moving(speed, channel=0):
        path = torch.randn(1, 8, 6).repeat(33, 1, 1)
        path[..., channel] += speed * torch.arange(33)[:, None]
        return path[:-1], rollout(32)[1], path[1:], (torch.arange(32) == 31)[:, None].expand(32, 8)

    bonus = teach(CIG(6, 2, select="0:2", trail=0.1, **SMALL), 20, lambda: moving(0.03 * torch.randn(8)))
    carried = bonus.score(*moving(0.03)).sum()
    assert carried > 3 * bonus.score(*moving(0)).sum()
    assert carried > 3 * bonus.score(*moving(0.03, channel=4)).sum()


def test_a_rollout_with_no_fresh_step_does_not_silence_the_next_ones(teach, rollout):
    def walking(stride=0.01):
        path = (stride * torch.randn(33, 8, 6)).cumsum(0)
        return path[:-1], rollout(32)[1], path[1:], (torch.arange(32) == 31)[:, None].expand(32, 8)

    bonus = teach(CIG(6, 2, trail=0.05, **SMALL), 10, walking)
    usual = bonus.observe(*walking()).mean()
    assert bonus.update()["freshness"] > 0.01
    bonus.observe(*walking(stride=1e-4))
    assert bonus.update()["freshness"] == 0
    assert teach(bonus, 2, walking).score(*walking()).mean() > usual / 10


def test_a_trail_that_could_pay_nothing_is_refused():
    with pytest.raises(InputError, match="atlas's weight"):
        CIG(6, 2, trail=0.1, continuous_atlas_weight=0)

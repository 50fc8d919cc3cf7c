"""What reaches the bonus and the learner, on environments small enough to work by hand."""

import contextlib
import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
import torch

from cig_robot.bonuses import BONUSES
from cig_robot.errors import TrainingError
from cig_robot.settings import Settings
from cig_robot.training.setup import open_env
from cig_robot.training.trainer import Trainer


class Counter(gym.Env):
    """Counts 0, 1, 2, ... up to `last`, and pays 1 a step."""

    observation_space = gym.spaces.Box(0, 100, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, last=2, terminates=False, broken_at=(), shown=1):
        self.last, self.terminates, self.broken_at, self.shown = last, terminates, broken_at, shown
        self.calls = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        self.calls += 1
        obs = np.float32([math.nan if self.calls in self.broken_at else self.count * self.shown])
        over = self.count == self.last
        return obs, 1.0, over and self.terminates, over and not self.terminates, {}


class Corridor(gym.Env):
    """A goal ten steps away pays 1 and ends the episode. A random walk behind the agent stays novel."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(2, np.float32)
        return self.state.copy(), {}

    def step(self, action):
        self.state += (1, 0) if action else (-(self.state[0] > 0).astype(int), self.np_random.normal())
        solved = bool(self.state[0] == 10)
        return self.state.copy(), float(solved), solved, False, {"success": solved}


@pytest.fixture
def make_trainer():
    with contextlib.ExitStack() as stack:

        def make(maker=None, **changes):
            settings = (
                Settings(device="cpu", num_envs=2).changed({"ppo": {"rollout_steps": 6}}).changed(changes)
            )
            return Trainer(settings, stack.enter_context(open_env(settings, maker)))

        yield make


def seen_by_bonus(trainer):
    """The (obs, action, next_obs) rows in the bonus's replay buffer."""
    replay = trainer.bonus.replay
    return replay.rows[: replay.held()]


def weights(module):
    return torch.cat([parameter.flatten() for parameter in module.parameters()])


def vector(mode):
    # A wrapper hides the single environments, so the adapter has to follow the mode.
    return lambda: gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([Counter] * 2, autoreset_mode=mode))


@pytest.mark.parametrize("maker", [Counter, *map(vector, gym.vector.AutoresetMode)])
def test_only_real_transitions_are_learnt_from_and_counted(make_trainer, maker):
    trainer = make_trainer(maker)
    figures = trainer.iterate()
    rows = seen_by_bonus(trainer)
    assert {(obs, next_obs) for obs, _, next_obs in rows.tolist()} == {(0, 1), (1, 2)}
    assert trainer.steps == len(rows) == trainer.policy.normaliser.moments.count
    assert trainer.policy.normaliser.moments.mean.item() == pytest.approx(0.5)
    assert (figures["episode_return"], figures["episode_length"], figures["faults"]) == (2, 2, 0)


def test_the_bonus_sees_the_clipped_action_and_the_log_probability_the_sample(make_trainer):
    trainer = make_trainer(Counter, policy={"initial_std": 0.01})
    trainer.policy.actor.last_layer()[1].fill_(5)
    trainer._collect()
    # The clipped action lies hundreds of deviations from the mean.
    assert trainer.ppo.appraise(trainer.rollout).log_prob.min() > -10
    trainer.iterate()
    assert seen_by_bonus(trainer)[:, 1].unique().tolist() == [1]
    assert trainer.rollout.sample.mean().item() == pytest.approx(5, abs=0.1)


def test_actions_stay_inside_a_float64_box(make_trainer):
    class Strict(Counter):
        action_space = gym.spaces.Box(-0.1, 0.1, (1,), np.float64)

        def step(self, action):
            taken.append(action.item())
            return super().step(action)

    taken = []
    trainer = make_trainer(Strict)
    trainer.policy.actor.last_layer()[1].fill_(5)
    trainer.iterate()
    assert set(taken) == {0.1}


@pytest.mark.parametrize("bonus", BONUSES)
def test_the_bonus_reaches_the_learner_in_the_first_update(make_trainer, bonus):
    def learnt(**changes):
        trainer = make_trainer(env="MazeWorld-v3", **changes)
        trainer.iterate()
        return weights(trainer.policy)

    plain = learnt(bonus="none")
    assert torch.equal(learnt(bonus=bonus, scale=0), plain)
    assert not torch.equal(learnt(bonus=bonus, scale=1), plain)


@pytest.mark.parametrize(("terminates", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_a_time_limit_is_not_the_end_of_the_world(make_trainer, terminates, value):
    ppo = {"rollout_steps": 10, "gamma": 0.9, "gae_lambda": 0.0, "learning_rate": 0.01, "epochs": 5}
    trainer = make_trainer(
        lambda: Counter(5, terminates, shown=0), bonus="none", ppo=ppo, policy={"hidden": [8]}
    )
    for _ in range(200):
        trainer.iterate()
    learnt = trainer.ppo.appraise(trainer.rollout).value[..., 0] * trainer.ppo.task_unit()
    assert learnt.mean().item() == pytest.approx(value, rel=0.03)


def test_the_bonus_is_valued_past_a_termination_and_the_task_is_not(make_trainer):
    trainer = make_trainer(lambda: Counter(terminates=True))
    trainer.iterate()
    seen, ended = trainer.ppo.appraise(trainer.rollout), 1
    assert seen.value[ended + 1].abs().min() > 0
    assert seen.next_value[ended, :, 0].tolist() == [0, 0]
    assert torch.equal(seen.next_value[ended, :, 1], seen.value[ended + 1, :, 1])


def test_explore_only_hides_the_task_and_still_reports_it(make_trainer):
    trainer = make_trainer(Counter, explore_only=True)
    assert trainer.iterate()["episode_return"] == 2
    assert not trainer.critic.network.last_layer()[0][:, 0].any()


def test_explore_only_keeps_the_penalties(make_trainer):
    trainer = make_trainer(env="MazeWorld-v3", explore_only=True)
    step = trainer.env.step
    trainer.env.step = lambda action: step(action)._replace(info={"penalty": torch.full((2,), -1.0)})
    trainer.iterate()
    assert trainer.critic.network.last_layer()[1][0] < 0


def test_worlds_do_not_reach_their_time_limits_together(make_trainer):
    trainer = make_trainer(env="MazeWorld-v3", env_kwargs={"max_episode_steps": 4})
    trainer.iterate()
    assert trainer.rollout.truncated.T.nonzero().tolist() == [[0, 3], [1, 1], [1, 5]]


@pytest.mark.parametrize(("target", "rate"), [(0, 1e-3), (10, 3e-3), (1e-12, 1e-5)])
def test_the_actors_rate_follows_the_target_kl(make_trainer, target, rate):
    trainer = make_trainer(Counter, bonus="none", ppo={"target_kl": target})
    for _ in range(15):
        figures = trainer.iterate()
    assert figures["ppo/learning_rate"] == pytest.approx(rate)


def test_a_last_minibatch_of_one_row_leaves_finite_weights(make_trainer):
    trainer = make_trainer(Counter, num_envs=1, ppo={"rollout_steps": 65, "minibatch_size": 64})
    before = weights(trainer.ppo)
    # The optimiser would skip a step whose loss is NaN, and the report would leave that figure out.
    assert "ppo/policy_loss" in trainer.iterate()
    assert weights(trainer.ppo).isfinite().all()
    assert not torch.equal(weights(trainer.ppo), before)


def test_one_nan_is_left_out_and_counted(make_trainer):
    trainer = make_trainer(lambda: Counter(5, broken_at={7}), num_envs=1, ppo={"rollout_steps": 100})
    assert trainer.iterate()["faults"] == 1
    assert trainer.steps == len(seen_by_bonus(trainer)) == 99
    assert trainer.iterate()["faults"] == 0
    state = trainer.state_dict()["modules"]
    # The search marks an empty slot as infinitely far.
    assert not state.pop("bonus.atlas.index.points").isnan().any()
    assert all(value.isfinite().all() for value in state.values())


def spoil(core, call, world, change):
    """The outcome of that `_advance`, counted from 1, becomes `change(outcome, mask of the world)`."""
    advance, calls = core._advance, itertools.count(1)
    mask = torch.arange(core.num_envs) == world
    core._advance = lambda action: change(advance(action), mask) if next(calls) == call else advance(action)


def test_a_nan_that_the_environment_lets_through_ends_that_episode(make_trainer):
    trainer = make_trainer(env="MazeWorld-v3", num_envs=3, env_kwargs={"max_episode_steps": 12})
    # The worlds are 0, 4 and 8 steps into their episodes, so the last one's ends in this rollout.
    for world in (0, 2):
        spoil(
            trainer.env,
            3,
            world,
            lambda out, mask: out._replace(reward=out.reward.masked_fill(mask, math.nan)),
        )
    assert trainer.iterate()["faults"] == 2
    assert trainer.rollout.valid.T.tolist() == [[1, 1, 0, 0, 0, 0], [1] * 6, [1, 1, 0, 0, 1, 1]]
    assert trainer.rollout.truncated[2].tolist() == [True, False, True]
    assert trainer.env.elapsed.tolist() == [0, 10, 2]
    assert trainer.rollout.obs[-1].equal(trainer.env.reset(torch.zeros(3, dtype=torch.bool)))
    assert trainer.episodes.running[:, 1].tolist() == [0, 6, 2]
    assert trainer.iterate()["faults"] == 0


@pytest.mark.parametrize("vector", [False, True])
def test_a_diverged_world_of_ours_behind_wrappers_is_not_learnt_from(make_trainer, vector):
    def make():
        env = gym.make_vec("MazeWorld-v3", 1) if vector else gym.make("MazeWorld-v3")
        spoil(env.unwrapped.core, 3, 0, lambda outcome, mask: outcome._replace(fault=mask))
        return (gym.wrappers.vector if vector else gym.wrappers).ClipReward(env, -1, 1)

    trainer = make_trainer(make, num_envs=1)
    figures = trainer.iterate()
    assert (figures["faults"], "faulty_step" in figures) == (1, False)
    assert not trainer.rollout.valid[2]
    assert len(seen_by_bonus(trainer)) == 5 - vector  # A vector environment spends a step on the restart.


def test_faults_that_keep_coming_stop_the_run(make_trainer):
    trainer = make_trainer(lambda: Counter(broken_at=range(1000)))
    with pytest.raises(TrainingError, match="NaN"):
        for _ in range(10):
            trainer.iterate()


@pytest.mark.parametrize("bonus", ["cig", "rnd", "none"])
def test_a_success_that_ends_the_episode_is_not_put_off(make_trainer, bonus):
    trainer = make_trainer(
        lambda: gym.wrappers.TimeLimit(Corridor(), 100), bonus=bonus, num_envs=8, ppo={"rollout_steps": 64}
    )
    learnt = [trainer.iterate() for _ in range(30)][14:]
    assert min(figures["success_rate"] for figures in learnt) == 1
    assert max(figures["episode_length"] for figures in learnt) < 13


@pytest.mark.parametrize(
    ("maker", "changes", "gamma"),
    [
        (Corridor, {}, 0.8),
        (Corridor, {"bonus": "rnd"}, 0.96),
        (Corridor, {"bonus": "cig-paper"}, 0.96),
        (Counter, {}, 0.95),
        (Counter, {"cig": {"trail": 0.1}}, 0.95**0.5),
    ],
)
def test_the_horizon_suits_the_bonus(make_trainer, maker, changes, gamma):
    assert make_trainer(maker, **changes).ppo.gammas.tolist() == pytest.approx([0.99, gamma])


def test_a_rollout_of_one_step_learns(make_trainer):
    trainer = make_trainer(Corridor, ppo={"rollout_steps": 1})
    assert [trainer.iterate()["ppo/task_weight"] for _ in range(3)] == [1, 1, 1]

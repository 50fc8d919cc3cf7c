import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cig_robot import CIG
from cig_robot.bonuses import BONUSES
from cig_robot.errors import InputError
from cig_robot.integrations.rsl_rl import add_bonus

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "rsl_rl_ppo.py"))
Worlds, make_runner = EXAMPLE["Worlds"], EXAMPLE["make_runner"]
TINY = {"hidden": (8,), "replay_size": 64}


class LikeIsaacLab(Worlds):
    """It has a time step, a second group and a log, and gives no last observation."""

    unwrapped = SimpleNamespace(step_dt=0.02)

    def get_observations(self):
        return super().get_observations().set("camera", torch.ones(self.num_envs, 2, 3))

    def step(self, actions):
        obs, reward, done, extras = super().step(actions)
        return obs, reward, done, {"time_outs": extras["time_outs"], "log": {"Task/height": 1.0}}


def make(env, worlds=Worlds, log_dir=None):
    torch.manual_seed(0)
    runner = make_runner(worlds(env, 2), 4, log_dir)
    runner.alg.num_learning_epochs = runner.alg.num_mini_batches = 1
    return runner


def test_the_bonus_reaches_the_learner_and_nothing_else_changes(counter, same_state):
    def trained(scale):
        runner = make(counter)
        if scale is not None:
            add_bonus(runner, scale=scale, **TINY)
        torch.manual_seed(1)
        runner.learn(1)
        return runner.alg.actor

    plain = trained(None)
    assert same_state(plain, trained(0))
    assert not same_state(plain, trained(1))


@pytest.mark.parametrize("truncates", [False, True])
def test_the_bonus_sees_the_last_observation(truncates, counter, spy):
    runner = make(lambda: counter(truncates))
    bonus = add_bonus(runner, spy)
    runner.learn(2)
    assert bonus.moves() == {(0, 1, False), (1, 2, True)}
    bonus.assert_saw_the_actions_taken()


def test_an_episode_continues_across_rollouts(counter, spy):
    runner = make_runner(Worlds(counter, 4), 3)
    bonus = add_bonus(runner, spy)
    runner.learn(2)
    assert bonus.moves() == {(0, 1, False), (1, 2, True)}


def test_without_a_last_observation_the_step_is_void_and_rewards_follow_the_time_step(counter, spy):
    runner = make(counter, LikeIsaacLab)
    bonus = add_bonus(runner, spy)
    runner.learn(1)
    assert bonus.moves() == {(0, 1, False)}
    assert bonus.observed[0].done[:, 0].tolist() == [False, True] * 2
    assert runner.alg.storage.rewards[:, 0, 0].tolist() == pytest.approx([0.005 * 0.02, 0] * 2)


def test_returns_hold_the_bonus_in_units_of_the_learners_discount(counter, spy):
    runner = make(counter)
    runner.alg.gamma, runner.alg.lam = 0.9, 1
    add_bonus(runner, spy)
    runner.learn(1)
    assert runner.alg.storage.returns[:, 0, 0].tolist() == pytest.approx(
        [0.05 + 0.9 * 0.1, 0.1] * 2, abs=1e-6
    )


def test_a_time_limit_still_bootstraps(counter, spy):
    runner = make(lambda: counter(truncates=True))
    add_bonus(runner, spy)
    runner.learn(1)
    storage = runner.alg.storage
    torch.testing.assert_close(storage.rewards[1], 0.01 + 0.99 * storage.values[1])


def test_the_bonus_sees_the_clipped_action_and_ppo_its_own(counter, spy):
    runner = make(counter)
    runner.alg.actor.mlp[-1].bias.data.fill_(20)
    bonus = add_bonus(runner, spy)
    runner.learn(1)
    assert bonus.rows().action.unique().tolist() == [1]
    assert runner.alg.storage.actions.min() > 10


def test_each_rollout_has_one_observe_and_one_update_on_the_schedule(counter, spy):
    runner = make(counter)
    bonus = add_bonus(runner, spy, half_life=8)
    runner.learn(3)
    assert [batch.valid.shape for batch in bonus.observed] == [(4, 2)] * 3
    assert bonus.updates == [8, 16, 24]
    assert bonus.decay == pytest.approx(1 / 8)


@pytest.mark.parametrize("kind", dict.fromkeys(BONUSES.values()), ids=lambda kind: kind.__name__)
def test_every_bonus_runs_on_several_groups(kind, counter):
    runner = make(counter, LikeIsaacLab)
    bonus = add_bonus(runner, kind, groups=["policy", "camera"], hidden=(8,))
    runner.learn(2)
    assert (bonus.observations.size, bonus.rows_learnt) == (8, 8)


def test_figures_reach_the_log_beside_the_environments(counter, spy, tmp_path):
    runner = make(counter, LikeIsaacLab, str(tmp_path))
    add_bonus(runner, spy)
    runner.learn(1)
    runner.logger.writer.close()
    events = EventAccumulator(str(tmp_path)).Reload()
    logged = {tag: events.Scalars(tag)[0].value for tag in ("Bonus/scale", "Task/height")}
    assert logged == {"Bonus/scale": 0.5, "Task/height": 1}


def test_a_resumed_run_equals_an_unbroken_one(counter, same_state, tmp_path):
    def two_rollouts(runner):
        torch.manual_seed(1)
        runner.learn(2)

    runner, resumed = make(counter), make(counter)
    bonus, fresh = add_bonus(runner, **TINY), add_bonus(resumed, **TINY)
    two_rollouts(runner)
    runner.save(tmp_path / "model.pt")
    two_rollouts(runner)
    resumed.load(tmp_path / "model.pt", {"actor": True})
    assert fresh.rows_seen == 0
    resumed.load(tmp_path / "model.pt")
    two_rollouts(resumed)
    assert same_state(bonus, fresh)
    assert same_state(runner.alg.actor, resumed.alg.actor)


def test_checkpoints_load_with_and_without_a_bonus(counter, tmp_path, caplog):
    plain, curious = make(counter), make(counter)
    add_bonus(curious, **TINY)
    for source, target in ((plain, curious), (curious, plain)):
        source.learn(1)
        source.save(tmp_path / "model.pt")
        target.load(tmp_path / "model.pt")
    assert caplog.text.count("holds no bonus") == 1


def test_mistakes_are_named(counter):
    runner = make(counter)
    with pytest.raises(InputError, match="Did you mean 'policy'"):
        add_bonus(runner, groups=["polcy"])
    with pytest.raises(InputError, match="must be a list"):
        add_bonus(runner, groups="policy")
    with pytest.raises(InputError, match="scael"):
        add_bonus(runner, scael=1)
    with pytest.raises(InputError, match="Pass the class"):
        add_bonus(runner, CIG(2, 1, **TINY))
    with pytest.raises(InputError, match="needs rsl_rl's PPO"):
        add_bonus(SimpleNamespace(alg=object()))
    add_bonus(runner, **TINY)
    with pytest.raises(InputError, match="has a bonus already"):
        add_bonus(runner, **TINY)


@pytest.mark.slow
def test_a_success_that_ends_the_episode_is_not_put_off(corridor):
    runner = make_runner(Worlds(corridor, 64))
    add_bonus(runner)
    runner.learn(12)
    policy = runner.get_inference_policy()
    assert corridor.steps_taken_by(lambda obs: policy({"policy": torch.tensor(obs)[None]})[0]) == 10

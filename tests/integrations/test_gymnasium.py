import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import cig_robot
from cig_robot import CIG, E3B
from cig_robot.errors import InputError
from cig_robot.integrations.gymnasium import BonusWrapper

TINY = {"hidden": (8,), "replay_size": 64}
every_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)


def make(env, bonus, mode=AutoresetMode.NEXT_STEP, worlds=2, **settings):
    envs = BonusWrapper(SyncVectorEnv([env] * worlds, copy=False, autoreset_mode=mode), bonus, **settings)
    envs.reset(seed=0)
    return envs


def play(envs, steps, action=0.5):
    """The first world's rewards."""
    rewards = []
    for _ in range(steps):
        _, reward, terminated, truncated, _ = envs.step(np.full((envs.num_envs, 1), action, np.float32))
        rewards.append(reward[0])
        done = terminated | truncated
        if envs.unwrapped.autoreset_mode == AutoresetMode.DISABLED and done.any():
            envs.reset(options={"reset_mask": done})
    return rewards


def trained(make_envs, out, **settings):
    run = cig_robot.train(
        make_envs, bonus="none", device="cpu", eval_every=0, out=out, progress=False, **settings
    )
    return cig_robot.load_policy(run)


@every_mode
@pytest.mark.parametrize("truncates", [False, True])
def test_the_bonus_sees_only_steps_that_happened(mode, truncates, counter, spy):
    bonus = spy()
    envs = make(lambda: counter(truncates), bonus, mode)
    play(envs, 1)
    envs.reset(options={"reset_mask": np.array([False, True])})  # The worlds now end at different steps.
    rewards = play(envs, 6)
    assert bonus.moves() == {(0, 1, False), (1, 2, True)}
    cycle = [0.01, 0, 0.005] if mode == AutoresetMode.NEXT_STEP else [0.01, 0.005]
    assert rewards == pytest.approx((cycle * 3)[:6])
    assert bonus.rows_seen == (10 if mode == AutoresetMode.NEXT_STEP else 14)


@every_mode
def test_a_world_may_reuse_its_observations_array(mode, counter, spy):
    def reusing():
        array = np.zeros(2, np.float32)
        return gym.wrappers.TransformObservation(counter(), lambda obs: np.add(obs, 0, out=array), None)

    bonus = spy()
    play(make(reusing, bonus, mode), 4)
    assert bonus.moves() == {(0, 1, False), (1, 2, True)}


@every_mode
def test_a_step_that_diverged_is_left_out(mode, counter, spy):
    bonus = spy()
    play(make(lambda: counter(truncates=True, diverges=True), bonus, mode), 4)
    assert bonus.moves() == {(0, 1, False)}


def test_the_bonus_sees_the_clipped_action(counter, spy):
    bonus = spy()
    play(make(counter, bonus), 2, action=5)
    assert bonus.rows().action.unique().tolist() == [1]


def test_the_bonus_is_added_to_the_task_in_units_of_the_learners_discount(counter, spy):
    envs = make(lambda: gym.wrappers.TransformReward(counter(), lambda _: 3.0), spy(), gamma=0.9)
    _, reward, _, _, info = envs.step(np.zeros((2, 1), np.float32))
    assert info["bonus"] == pytest.approx(0.05)
    assert reward == pytest.approx(3.05)


def test_the_bonus_reaches_a_learner(counter, tmp_path):
    def action(scale):
        envs = make(counter, CIG(counter.observation_space, counter.action_space, scale=scale, **TINY))
        policy = trained(lambda: envs, tmp_path / str(scale), steps=16, ppo={"rollout_steps": 8})
        return policy(np.ones(2, np.float32))

    assert action(0) != action(1)


@every_mode
def test_nested_observations_with_text(mode, counter, spy):
    space = spaces.Dict(
        inner=spaces.Tuple([counter.observation_space, spaces.Discrete(3)]), mission=spaces.Text(4)
    )

    def nested():
        return gym.wrappers.TransformObservation(
            counter(), lambda obs: {"inner": (obs, int(obs[0])), "mission": "go"}, space
        )

    bonus = spy(space, counter.action_space)
    play(make(nested, bonus, mode), 4)
    assert bonus.moves() == {(0, 1, False), (1, 2, True)}
    assert torch.equal(bonus.rows().next_obs[:, 2:].argmax(1).float(), bonus.rows().next_obs[:, 0])


def test_updates_come_every_2000_rows_and_follow_the_schedule(counter, spy):
    bonus = spy(half_life=2000)
    envs = make(counter, bonus, AutoresetMode.SAME_STEP, worlds=250)
    play(envs, 17)
    assert bonus.updates == [2000, 4000]
    assert envs.figures["scale"] == pytest.approx(0.125)


def test_a_reset_ends_the_episodes_memory(counter):
    envs = make(counter, E3B(counter.observation_space, counter.action_space, **TINY))
    first = play(envs, 1)
    envs.reset()
    assert play(envs, 1) == first


def test_nothing_is_learnt_unless_training(counter, spy):
    bonus = spy()
    envs = make(counter, bonus, worlds=250)
    envs.training = False
    assert play(envs, 9)[:2] == pytest.approx([0.005, 0.01])
    assert (bonus.observed, bonus.updates) == ([], [])


def test_a_resumed_run_equals_an_unbroken_one(counter, same_state, tmp_path):
    envs, resumed = (make(counter, CIG(2, 1, **TINY), worlds=250) for _ in range(2))
    play(envs, 12)
    torch.save(envs.state_dict(), tmp_path / "bonus.pt")
    resumed.load_state_dict(torch.load(tmp_path / "bonus.pt", weights_only=True))
    assert play(envs, 6) == play(resumed, 6)
    assert same_state(envs.bonus, resumed.bonus)


def test_mistakes_are_named(counter, spy):
    with pytest.raises(InputError, match="Expected a vector environment"):
        BonusWrapper(counter(), spy())
    with pytest.raises(InputError, match="Expected a bonus"):
        make(counter, "cig")
    with pytest.raises(InputError, match="Call reset"):
        play(BonusWrapper(SyncVectorEnv([counter]), spy()), 1)
    with pytest.raises(InputError, match=r"should end in \(3,\)"):
        play(make(counter, spy((3,), (1,))), 1)


@pytest.mark.slow
def test_a_success_that_ends_the_episode_is_not_put_off(corridor, tmp_path):
    envs = make(corridor, CIG(corridor.observation_space, corridor.action_space), worlds=64)
    assert corridor.steps_taken_by(trained(lambda: envs, tmp_path / "run", steps=25_000)) == 10

import pickle

import gymnasium as gym
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback, ConvertCallback
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from cig_robot import CIG, E3B
from cig_robot.bonuses import BONUSES
from cig_robot.errors import InputError
from cig_robot.integrations.sb3 import BonusCallback

OFF_POLICY = {"learning_starts": 8, "batch_size": 16, "buffer_size": 5000, "train_freq": 4}
SMALL = {
    PPO: {"n_steps": 8, "batch_size": 16, "n_epochs": 1},
    A2C: {"n_steps": 8},
    **dict.fromkeys((SAC, TD3, DQN), OFF_POLICY),
}
TINY = {"hidden": (8,), "replay_size": 64}


def name_of(value):
    return getattr(value, "__name__", None)


def make(algorithm, env, normalise=False, worlds=2, **changes):
    env = DummyVecEnv([env] * worlds) if callable(env) else env
    env = VecNormalize(env) if normalise else env
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    settings = {"policy_kwargs": {"net_arch": [8]}, **SMALL[algorithm], **changes}
    return algorithm(policy, env, seed=0, device="cpu", **settings)


def cig_for(model, **settings):
    return CIG(model.observation_space, model.action_space, **settings)


@pytest.mark.parametrize("algorithm", [PPO, A2C, SAC, TD3], ids=name_of)
def test_the_bonus_reaches_the_learner_and_nothing_else_changes(algorithm, counter, same_state):
    def trained(scale):
        bonus = CIG(counter.observation_space, counter.action_space, scale=scale or 0, **TINY)
        callback = None if scale is None else BonusCallback(bonus)
        # Adam's first step shows only the signs of gradients, so it takes several.
        return make(algorithm, counter, normalise=True).learn(32, callback).policy

    plain = trained(None)
    assert same_state(plain, trained(0))
    assert not same_state(plain, trained(1))


@pytest.mark.parametrize("algorithm", [PPO, A2C, SAC], ids=name_of)
@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("truncates", [False, True])
def test_the_bonus_sees_raw_steps_and_no_reset(algorithm, normalise, truncates, counter, spy):
    bonus = spy()
    make(algorithm, lambda: counter(truncates), normalise).learn(32, BonusCallback(bonus))
    assert bonus.moves() == {(0, 1, False), (1, 2, True)}
    assert bonus.rows_seen == 32
    bonus.assert_saw_the_actions_taken()


def test_a_step_that_diverged_is_left_out(counter, spy):
    bonus = spy()
    make(PPO, lambda: counter(truncates=True, diverges=True)).learn(16, BonusCallback(bonus))
    assert bonus.moves() == {(0, 1, False)}


def test_a_last_observation_that_was_clipped_is_left_out(counter, spy):
    bonus = spy()
    make(PPO, lambda: counter(last=1000), normalise=True).learn(16, BonusCallback(bonus))
    assert bonus.moves() == {(0, 1, False)}


def test_the_bonus_sees_the_clipped_action_and_ppo_its_own(counter, spy):
    model, bonus = make(PPO, counter, policy_kwargs={"log_std_init": -20}), spy((2,), (1,))
    model.policy.action_net.bias.data.fill_(5)
    model.learn(16, BonusCallback(bonus))
    assert bonus.rows().action.unique().tolist() == [2]
    assert model.rollout_buffer.actions == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(("gamma", "unit"), [(0.99, 0.005), (0.999, 0.0005), (0.9, 0.05)])
def test_returns_hold_the_bonus_in_units_of_the_learners_discount(gamma, unit, counter, spy):
    model = make(PPO, counter, gamma=gamma, gae_lambda=1).learn(16, BonusCallback(spy()))
    assert model.rollout_buffer.returns.ravel() == pytest.approx(
        [unit * (1 + 2 * gamma), unit * 2] * 8, abs=1e-6
    )


def test_a_time_limit_still_bootstraps(counter, spy):
    model = make(PPO, lambda: counter(truncates=True))
    model.policy.value_net.weight.data.zero_()
    model.policy.value_net.bias.data.fill_(10)
    model.learn(16, BonusCallback(spy()))
    assert model.rollout_buffer.rewards[1] == pytest.approx(0.01 + 0.99 * 10)


@pytest.mark.parametrize("normalise", [False, True])
def test_sac_scores_what_it_samples_and_stores_only_the_task(normalise, counter, spy):
    model, bonus, batches = make(SAC, counter, normalise), spy(), []

    def sample(*_):
        if model.num_timesteps == 32:
            batches.append(model.replay_buffer.sample(16, model.get_vec_normalize_env()))
        return True

    model.learn(32, [BonusCallback(bonus), ConvertCallback(sample)])
    assert {move[:2] for move in bonus.moves(bonus.scored)} == {(0, 1), (1, 2)}
    bonus.assert_saw_the_actions_taken(bonus.scored)
    (batch,), scored = batches, bonus.scored[-2]
    torch.testing.assert_close(batch.rewards[:, 0], 0.005 * scored.next_obs[0, :, 0])
    raw = scored.obs[0].numpy()
    assert batch.observations.numpy() == pytest.approx(model.env.normalize_obs(raw) if normalise else raw)
    assert not model.replay_buffer.sample(16).rewards.any()


@pytest.mark.parametrize("normalise", [False, True])
def test_her_relabels_goals_and_the_bonus_never_sees_them(normalise, spy):
    env = DummyVecEnv([lambda: BitFlippingEnv(3, continuous=True, image_obs_space=False, max_steps=3)])
    boxes = spaces.Dict(dict.fromkeys(env.observation_space, spaces.Box(0, 1, (3,))))
    env.observation_space = boxes
    model = make(SAC, env, normalise, replay_buffer_class=HerReplayBuffer)
    bonus = spy(boxes, env.action_space)
    model.learn(24, BonusCallback(bonus))
    goal = list(boxes).index("desired_goal")
    for batches in (bonus.observed, bonus.scored):
        parts = bonus.rows(batches).next_obs.split(3, -1)
        assert [bool(part.any()) for part in parts] == [place != goal for place in range(3)]
    assert model.replay_buffer.observations["desired_goal"].any()


@pytest.mark.parametrize("kind", dict.fromkeys(BONUSES.values()), ids=name_of)
def test_every_bonus_runs_on_dict_observations(kind, counter):
    def keyed():
        space = spaces.Dict(count=spaces.Discrete(3), rest=counter.observation_space)
        return gym.wrappers.TransformObservation(
            counter(), lambda obs: {"count": int(obs[0]), "rest": obs}, space
        )

    env = VecNormalize(DummyVecEnv([keyed] * 2), norm_obs_keys=["rest"])
    bonus = kind(env.observation_space, env.action_space, hidden=(8,))
    make(PPO, env).learn(16, BonusCallback(bonus))
    assert bonus.rows_seen == 16


def test_dqn_replays_categories(spy):
    model = make(DQN, lambda: gym.make("FrozenLake-v1"))
    bonus = spy(model.observation_space, model.action_space)
    model.learn(16, BonusCallback(bonus))
    rows = bonus.rows(bonus.scored)
    assert rows.obs.sum(1).tolist() == rows.action.sum(1).tolist() == [1] * 16


@pytest.mark.parametrize(
    ("algorithm", "changes"), [(A2C, {"n_steps": 5}), (SAC, {"learning_starts": 9999})], ids=name_of
)
def test_updates_come_every_2000_rows_and_follow_the_schedule(algorithm, changes, counter, spy):
    model, bonus = make(algorithm, counter, worlds=100, **changes), spy(half_life=2000)
    model.learn(4000, BonusCallback(bonus))
    assert bonus.updates == [2000, 4000]
    assert bonus.decay == pytest.approx(0.25)


def test_figures_reach_the_log(counter, spy, capsys):
    make(A2C, counter, worlds=250, verbose=1).learn(2000, BonusCallback(spy()), log_interval=1)
    section = capsys.readouterr().out.partition("bonus/")[2]
    assert "0.0075" in section
    assert "scale" in section


@pytest.mark.parametrize("algorithm", [PPO, SAC], ids=name_of)
def test_the_models_checkpoint_restores_the_bonus(algorithm, counter, same_state, tmp_path):
    model = make(algorithm, counter)
    bonus, fresh = cig_for(model, **TINY), cig_for(model, **TINY)
    model.learn(16, BonusCallback(bonus)).save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model", model.env, device="cpu")
    assert type(loaded.bonus_state) is bytes
    loaded.learn(0, BonusCallback(fresh))
    assert same_state(bonus, fresh)
    loaded.learn(16, BonusCallback(fresh))
    assert fresh.rows_seen == 32


def test_a_resumed_run_equals_an_unbroken_one(counter, same_state, tmp_path):
    def two_rollouts(model, bonus):
        model.set_random_seed(1)
        return model.learn(4000, BonusCallback(bonus), reset_num_timesteps=False)

    model = make(A2C, counter, worlds=250)
    bonus, fresh = cig_for(model, **TINY), cig_for(model, **TINY)
    two_rollouts(model, bonus).save(tmp_path / "model")
    two_rollouts(model, bonus)
    resumed = two_rollouts(A2C.load(tmp_path / "model", model.env, device="cpu"), fresh)
    assert same_state(bonus, fresh)
    assert same_state(model.policy, resumed.policy)


def test_a_replay_buffer_saved_during_training_is_a_plain_one(counter, spy, tmp_path):
    saving = CheckpointCallback(8, str(tmp_path), save_replay_buffer=True)
    make(SAC, counter).learn(16, [BonusCallback(spy()), saving])
    (path,) = tmp_path.glob("*.pkl")
    assert b"cig_robot" not in path.read_bytes()
    assert not pickle.loads(path.read_bytes()).sample(8).rewards.any()


def test_mistakes_are_named(counter, spy, tmp_path):
    with pytest.raises(InputError, match="Expected a bonus"):
        BonusCallback(CIG)
    with pytest.raises(InputError, match="E3B rewards steps within an episode"):
        make(SAC, counter).learn(8, BonusCallback(E3B(2, 1)))
    with pytest.raises(InputError, match="n_steps=1"):
        make(SAC, counter, n_steps=3).learn(8, BonusCallback(spy()))
    with pytest.raises(InputError, match="gamma is 1"):
        make(PPO, counter, gamma=1).learn(8, BonusCallback(spy()))
    with pytest.raises(InputError, match="Apply VecNormalize last"):
        make(PPO, VecFrameStack(VecNormalize(DummyVecEnv([counter] * 2)), 2)).learn(8, BonusCallback(spy()))
    make(PPO, counter).learn(8, BonusCallback(spy())).save(tmp_path / "model")
    with pytest.raises(InputError, match="differs in kind or size"):
        PPO.load(tmp_path / "model", counter()).learn(8, BonusCallback(CIG(2, 1, **TINY)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "steps", "changes"),
    [
        (PPO, 20_000, {"n_steps": 64, "batch_size": 512, "n_epochs": 4, "learning_rate": 3e-3}),
        (
            SAC,
            30_000,
            {"train_freq": 1, "batch_size": 128, "learning_rate": 3e-3, "ent_coef": 1e-3, "tau": 0.1},
        ),
    ],
    ids=["PPO", "SAC"],
)
def test_a_success_that_ends_the_episode_is_not_put_off(algorithm, steps, changes, corridor):
    model = make(algorithm, corridor, worlds=32, policy_kwargs={"net_arch": [32, 32]}, **changes)
    model.learn(steps, BonusCallback(cig_for(model)))
    assert corridor.steps_taken_by(lambda obs: model.predict(obs, deterministic=True)[0]) == 10

import io

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from cig_envs import make_core
from cig_envs.noise import NoiseWrapper, VectorNoiseWrapper, add_noise

KINDS = {"television": {"centre": 0, "radius": 1e6}, "remote": {}, "sensors": {}}


class Line(gym.Env):
    """Moves along a line by its action, in one reused array, and is cut off after three steps."""

    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.state = np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = 0
        return self.state, {}

    def step(self, action):
        self.state += [action, 1]
        return self.state, 0.0, False, bool(self.state[1] == 3), {}


class Still(gym.Env):
    """Always observes the same thing, and remembers the last action."""

    def __init__(self, observation_space, action_space=Line.action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)
        self.obs = observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.obs, {}

    def step(self, action):
        self.action = action
        return self.obs, 0.0, False, False, {}


def play(env, actions):
    env.reset(seed=0)
    observations, *_, infos = zip(*map(env.step, actions), strict=True)
    return observations, [info.get("noise_time") for info in infos]


def random_steps(env, count):
    actions = torch.randint(
        env.action_space.n, (count, env.num_envs), generator=torch.Generator().manual_seed(0)
    )
    return [env.step(action) for action in actions]


@pytest.mark.parametrize("on", [True, False])
def test_a_television_shows_fresh_noise_at_its_place_only(on):
    env = NoiseWrapper(Line(), "television", channels=[0], centre=[1.4], radius=0.5, size=4, on=on)
    observations, watched = play(env, [1, 0, 1])
    assert env.observation_space.shape == (6,)
    assert watched == [True, True, False]
    assert [obs[:2].tolist() for obs in observations] == [[1, 1], [1, 2], [2, 3]]
    assert [np.count_nonzero(obs[2:]) for obs in observations] == [4 * on, 4 * on, 0]
    assert (observations[0][2:] != observations[1][2:]).all() == on


def test_channels_count_within_an_entry():
    inner = Still(
        spaces.Dict(a=spaces.Box(0, 1, (3,)), b=spaces.Tuple([spaces.Text(3), spaces.Box(5, 6, (2,))]))
    )
    near = NoiseWrapper(inner, "television", entry="b.1", channels=1, centre=inner.obs["b"][1][1], radius=0)
    assert play(near, [0])[1] == [True]
    (obs,), _ = play(NoiseWrapper(inner, "sensors", entry="b", channels=[1]), [0])
    assert (obs["b"][1] != inner.obs["b"][1]).tolist() == [False, True]
    assert np.array_equal(obs["a"], inner.obs["a"]) and obs["b"][0] == inner.obs["b"][0]


@pytest.mark.parametrize(
    ("space", "options", "rest", "press", "passed_on"),
    [
        (spaces.Discrete(2, start=3), {}, 4, 5, 3),
        (spaces.Discrete(2), {"idle_action": 1}, 0, 2, 1),
        (spaces.Box(-3, 3, (2, 1)), {}, np.float32([1, 2, -0.1]), np.float32([2, 3, 0.1]), [[2], [3]]),
        (spaces.MultiDiscrete([3, 3]), {}, np.array([2, 1, 0]), np.array([1, 2, 1]), [1, 2]),
        (spaces.MultiBinary(2), {}, np.int8([1, 1, 0]), np.int8([0, 1, 1]), [0, 1]),
    ],
)
def test_a_remote_works_for_one_step(space, options, rest, press, passed_on):
    inner = Still(spaces.Box(0, 1, (1,)), space)
    env = NoiseWrapper(inner, "remote", **options)
    observations, watched = play(env, [press, rest, press])
    assert press in env.action_space and inner.action in space
    assert watched == [obs[1:].any() for obs in observations] == [True, False, True]
    assert np.array_equal(inner.action, passed_on)


def test_sensor_noise_has_the_given_spread_on_the_given_channels():
    inner = Still(spaces.Box(0, 1, (3,)))
    observations, watched = play(NoiseWrapper(inner, "sensors", spread=[2, 0.1], channels=[2, 0]), [0] * 600)
    errors = np.array(observations) - inner.obs
    np.testing.assert_allclose(np.sqrt((errors**2).mean(axis=0)), [0.1, 0, 2], rtol=0.1)
    assert watched[0] is None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 1, (3,), np.float64),
        spaces.Box(0, 255, (4, 4, 3), np.uint8),
        spaces.Box(0, 9, (4,), np.uint16),
        spaces.Discrete(2, start=-3),
        spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)]),
        spaces.Dict(arm=spaces.Dict(joints=spaces.Box(0, 1, (2,))), mission=spaces.Text(4)),
    ],
)
def test_noise_stays_in_any_space_and_varies(kind, space):
    env = NoiseWrapper(Still(space), kind, **KINDS[kind])
    observations, _ = play(env, [env.action_space.n - 1] * 20)
    assert all(obs in env.observation_space for obs in observations)
    assert len({spaces.flatten(env.observation_space, obs).tobytes() for obs in observations}) > 1
    vector = VectorNoiseWrapper(SyncVectorEnv([lambda: Still(space)] * 2), kind, **KINDS[kind])
    assert play(vector, [np.array([0, 1])])[0][0] in vector.observation_space


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("kind", KINDS)
def test_wrappers_pass_the_checker(kind):
    check_env(NoiseWrapper(gym.make("Pendulum-v1"), kind, **KINDS[kind]), skip_render_check=True)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_last_observation_shows_noise_and_the_next_first_does_not(mode):
    env = VectorNoiseWrapper(SyncVectorEnv([Line] * 2, autoreset_mode=mode), "remote")
    press = np.array([2, 1])
    play(env, [press] * 2)
    last, _, _, _, info = env.step(press)
    if mode == AutoresetMode.SAME_STEP:
        first, last, info = last, np.stack(info["final_obs"]), info["final_info"]
    elif mode == AutoresetMode.NEXT_STEP:
        first, *_, after = env.step(press)
        assert not after["noise_time"].any()
    else:
        assert np.array_equal(env.reset(options={"reset_mask": np.array([False, True])})[0][0], last[0])
        first, _ = env.reset(options={"reset_mask": np.array([True, False])})
    assert last[:, :2].tolist() == [[0, 3], [3, 3]]
    assert last[:, 2:].any(axis=1).tolist() == info["noise_time"].tolist() == [True, False]
    assert not first.any()


@pytest.mark.parametrize("kind", KINDS)
def test_batched_noise_keeps_the_contract_and_resumes_exactly(kind):
    env, resumed = (add_noise(make_core("MazeWorld", 8, max_episode_steps=7), kind) for _ in range(2))
    env.reset(seed=3)
    steps = random_steps(env, 10)
    assert all(torch.equal(step.obs, step.final_obs) != step.truncated.any() for step in steps)
    assert steps[0].obs.shape[1:] == env.observation_space.shape
    assert 80 <= env.coverage.visits.sum() <= 96  # Placing a television leaves no visits.
    assert env.render().ndim == 3

    file = io.BytesIO()
    torch.save(env.state_dict(), file)
    file.seek(0)
    assert torch.equal(resumed.load_state_dict(torch.load(file, weights_only=True)), steps[-1].obs)
    torch.testing.assert_close(random_steps(resumed, 10), random_steps(env, 10), rtol=0, atol=0)
    assert torch.equal(resumed.coverage.visits, env.coverage.visits)


def test_streams_share_a_place_that_random_actions_reach_but_not_their_noise():
    def run(stream, on=True):
        env = add_noise(make_core("MazeWorld", 16), "television", on=on)
        env.reset(seed=3, stream=stream)
        steps = random_steps(env, 200)
        return torch.stack([s.info["noise_time"] for s in steps]), torch.stack(
            [s.final_obs[:, -16:] for s in steps]
        )

    (watched, screen), (other_watched, other_screen), (dark_watched, dark) = run(0), run(1), run(0, on=False)
    assert 0.03 < watched.float().mean() < 0.3
    assert torch.equal(screen.any(dim=-1), watched)
    assert torch.equal(other_watched, watched) and not torch.equal(other_screen, screen)
    assert torch.equal(dark_watched, watched) and not dark.any()


def test_a_batched_remote_is_off_when_an_episode_begins():
    env = add_noise(make_core("MazeWorld", 2, max_episode_steps=1), "remote")
    env.reset(seed=0)
    step = env.step(torch.tensor([0, env.action_space.n - 1]))
    assert step.info["noise_time"].tolist() == step.final_obs[:, -16:].any(dim=1).tolist() == [False, True]
    assert not step.obs[:, -16:].any()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("radio", {}, "unknown kind of noise 'radio'"),
        ("television", {"center": 0}, "no setting 'center'; it takes centre"),
        ("television", {}, "needs a centre and a radius"),
        ("television", {"centre": [0, 0, 0], "radius": 1}, "one for each of the 2 channels"),
        ("television", {"centre": 0, "radius": -1}, "radius must be at least 0"),
        ("remote", {"size": 0}, "size must be"),
        ("remote", {"on": "no"}, "True or False"),
        ("remote", {"idle_action": 2}, "idle_action must be in"),
        ("sensors", {"channels": [2]}, "from 0 to 1"),
        ("sensors", {"entry": "arm"}, "no entry 'arm'"),
        ("sensors", {"spread": "wide"}, "spread must be a number"),
    ],
)
def test_bad_options_are_named(kind, options, message):
    with pytest.raises(ValueError, match=message):
        NoiseWrapper(Line(), kind, **options)


def test_a_default_place_avoids_channels_that_never_change():
    env = add_noise(make_core("CausalChains", 16), "television")
    env.reset(seed=1)
    assert 0 < torch.stack([step.info["noise_time"] for step in random_steps(env, 200)]).float().mean() < 0.5

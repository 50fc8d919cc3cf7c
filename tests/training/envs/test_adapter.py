from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper

from cig_envs.light.maze import MazeWorld
from cig_robot.errors import InputError
from cig_robot.training.envs import make_env


class Counter(gym.Env):
    """Counts 0, 1, 2 in one reused array, and succeeds at 2. Action 1 spoils whatever `spoil` names."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, flag="is_success", spoil=None, value=np.nan, terminates=True):
        self.flag, self.spoil, self.value, self.terminates = flag, spoil, value, terminates
        self.count = np.zeros(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[:] = 0
        return self.count, {self.flag: False}

    def step(self, action):
        self.count += 1
        last = bool(self.count[0] == 2)
        obs = np.array([self.value]) if action and self.spoil == "obs" else self.count
        reward = self.value if action and self.spoil == "reward" else 1.0
        return obs, reward, last and self.terminates, last and not self.terminates, {self.flag: last}


class Echo(gym.Env):
    """Observes `obs` and remembers its seed and its last action."""

    def __init__(self, observation_space, action_space=Counter.action_space, obs=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.obs = observation_space.sample() if obs is None else obs

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        return self.obs, {}

    def step(self, action):
        self.action = action
        return self.obs, 0, False, False, {}


def vector(mode):
    def make(**kwargs):
        return VectorWrapper(SyncVectorEnv([lambda: Counter(**kwargs)] * 2, autoreset_mode=mode))

    return make


WAYS = {
    "single": (Counter, 0),
    "workers": (Counter, 2),
    "bare vector": (lambda **kwargs: SyncVectorEnv([lambda: Counter(**kwargs)] * 2), 0),
    **{mode.value: (vector(mode), 0) for mode in AutoresetMode},
}


@pytest.fixture(params=WAYS)
def counters(request):
    def make(**kwargs):
        source, workers = WAYS[request.param]
        env = make_env(source, 2, "cpu", kwargs, workers=workers)
        request.addfinalizer(env.close)
        return env

    return make


def rollout(env, actions, obs=None):
    """The steps, and each one's observation before the action."""
    steps, before = [], [env.reset(seed=0) if obs is None else obs]
    for action in actions:
        steps.append(env.step(torch.tensor(action)))
        before.append(steps[-1].obs)
    return list(zip(before, steps, strict=False))


@pytest.mark.parametrize(("flag", "terminates"), [("is_success", True), ("success", False)])
def test_only_real_transitions_are_valid(counters, flag, terminates):
    steps = rollout(counters(flag=flag, terminates=terminates), [[0, 0]] * 6)
    seen = [
        [
            value[1].item()
            for value in (obs, s.final_obs, s.reward, s.terminated, s.truncated, s.info["success"])
        ]
        for obs, s in steps
        if s.valid[1]
    ]
    assert seen[:4] == [[0, 1, 1, False, False, False], [1, 2, 1, terminates, not terminates, True]] * 2
    assert not any((s.truncated & ~s.valid).any() for _, s in steps)
    assert steps[0][1].reward.dtype == torch.float32


def test_flags_appear_only_where_reported(counters):
    assert rollout(counters(flag="other"), [[0, 0]])[0][1].info == {}
    steps = rollout(counters(flag="noise_time"), [[0, 0]] * 2)
    assert [s.info["noise_time"].tolist() for _, s in steps] == [[False, False], [True, True]]


@pytest.mark.parametrize(
    ("spoil", "value"), [("obs", np.nan), ("obs", 1e300), ("obs", 1e16), ("reward", -np.inf)]
)
def test_a_fault_voids_the_row_and_restarts_that_world(counters, spoil, value):
    (_, fault), (_, after) = rollout(counters(spoil=spoil, value=value), [[0, 1], [0, 0]])
    assert fault.valid.tolist() == [True, False]
    assert fault.truncated.tolist() == [False, True]
    assert fault.reward.tolist() == [1, 0]
    assert fault.obs.tolist() == [[1], [0]]
    assert fault.final_obs.float().isfinite().all()
    assert after.valid.all()
    assert after.final_obs.tolist() == [[2], [1]]


def test_a_fault_at_the_last_step_is_neither_termination_nor_success(counters):
    _, step = rollout(counters(spoil="obs"), [[0, 0], [0, 1]])[-1]
    assert step.terminated.tolist() == step.info["success"].tolist() == step.valid.tolist() == [True, False]


def test_a_step_from_a_broken_first_observation_is_void():
    class BrokenStart(Counter):
        def reset(self, *, seed=None, options=None):
            return super().reset()[0] + (0 if seed is None else np.nan), {}

    (obs, first), (_, second) = rollout(make_env(BrokenStart, 1, "cpu", {}), [[0], [0]])
    assert (obs.item(), first.valid.item(), second.valid.item()) == (0, False, True)


def test_a_mask_restarts_only_its_worlds(counters):
    env = counters()
    rollout(env, [[0, 0]])
    assert env.reset(torch.tensor([False, True])).tolist() == [[1], [0]]
    assert env.reset(torch.tensor([False, False])).tolist() == [[1], [0]]


def test_a_flag_given_only_at_the_end_stays_afterwards():
    class Quiet(Counter):
        def step(self, action):
            *result, info = super().step(action)
            return *result, {key: True for key in info if info[key]}

    steps = rollout(make_env(Quiet, 1, "cpu", {}), [[0]] * 3)
    assert [step.info["success"].item() for _, step in steps[1:]] == [True, False]


def test_vector_environments_keep_their_own_size():
    # Only a forked process knows the classes of this file.
    in_processes = partial(AsyncVectorEnv, [Counter] * 3, context="fork")
    for make in (lambda: gym.make_vec("CartPole-v1", 3), in_processes):
        env = make_env(make, 8, "cpu", {})
        steps = [step for _, step in rollout(env, [[1, 1, 1]] * 15)]
        env.close()
        assert env.num_envs == 3
        assert any(step.terminated.any() for step in steps)
        assert all(torch.equal(b.valid, ~a.terminated) for a, b in pairwise(steps))


def test_nested_observations_keep_their_nesting_and_lose_their_text():
    space = spaces.Dict(
        depth=spaces.Box(0, 65535, (2, 2), np.uint16),
        parts=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Text(5), spaces.MultiBinary(2)]),
        scalar=spaces.Box(0, 1, ()),
    )
    obs = {"depth": np.full((2, 2), 65535, np.uint16), "parts": (-1, "go", [1, 0]), "scalar": 0.5}
    env = make_env(lambda: Echo(space, obs=obs), 3, "cpu", {})
    _, step = rollout(env, [[0, 0, 0]])[0]
    assert env.observation_space == space
    assert (step.obs["depth"] - 1).tolist() == [[[65534] * 2] * 2] * 3
    assert step.obs["parts"][0].tolist() == [-1] * 3
    assert step.obs["parts"][1] is None
    assert step.obs["parts"][2].tolist() == [[1, 0]] * 3
    assert step.obs["scalar"].tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (spaces.Box(-2, 2, (2, 1), np.float64), [[-2.0], [0.5]]),
        (spaces.Discrete(3, start=5), 7),
        (spaces.MultiDiscrete([2, 3], dtype=np.int32), [1, 2]),
        (spaces.MultiBinary(2), [0, 1]),
    ],
)
def test_actions_arrive_in_their_space(space, action):
    world = Echo(spaces.Discrete(2), space)
    rollout(make_env(lambda: world, 1, "cpu", {}), [[action]])
    assert world.action in space
    assert np.array_equal(world.action, action)
    assert np.asarray(world.action).dtype == space.dtype


@pytest.mark.parametrize("workers", [0, 1])
def test_other_spaces_are_refused_by_name(workers):
    listed = spaces.Dict(seen=spaces.Sequence(spaces.Discrete(2)))
    with pytest.raises(ValueError, match=r"observation\['seen'\] is a Sequence"):
        make_env(lambda: Echo(listed), 1, "cpu", {}, workers=workers)
    with pytest.raises(ValueError, match="action space is a Dict"):
        make_env(lambda: Echo(spaces.Discrete(2), listed), 1, "cpu", {}, workers=workers)


def test_no_world_seed_is_shared_between_seeds_streams_or_resumptions():
    env = make_env(lambda: Echo(spaces.Discrete(2)), 8, "cpu", {})

    def seeds_after(_):
        return [world.seed for world in env.worlds.envs]

    runs = [seeds_after(env.reset(seed=seed, stream=stream)) for seed, stream in [(1, 0), (0, 1), (0, 0)]]
    assert seeds_after(env.reset(seed=0)) == runs[-1]
    for _ in range(2):
        env.step(torch.zeros(8, dtype=torch.int64))
        state = env.state_dict()
        runs.append(seeds_after(env.load_state_dict(state)))
        assert seeds_after(env.load_state_dict(state)) == runs[-1]
    assert len(np.unique(runs)) == 5 * 8


def test_workers_change_nothing():
    def run(workers):
        env = make_env("CartPole-v1", 5, "cpu", {}, workers=workers)
        steps = rollout(env, [[0, 1, 0, 1, 1]] * 25)
        env.close()
        return steps

    torch.testing.assert_close(run(2), run(0), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("source", "workers", "period"),
    [
        ("Pendulum-v1", 0, 0.05),
        ("Pendulum-v1", 1, 0.05),
        (lambda: gym.make_vec("Pendulum-v1", 2, "async"), 0, 0.05),
        (lambda: gym.make_vec("FrozenLake-v1", 2, "async"), 0, None),
        ("FrozenLake-v1", 0, None),
    ],
)
def test_the_control_period_is_the_environments_dt(source, workers, period):
    env = make_env(source, 2, "cpu", {}, workers=workers)
    env.close()
    assert env.control_period == period


@pytest.mark.parametrize(
    "make", [lambda: gym.make("MazeWorld-v3"), lambda: VectorWrapper(gym.make_vec("MazeWorld-v3", 1))]
)
def test_our_environments_keep_their_penalty_under_wrappers(make, monkeypatch):
    advance, info = MazeWorld._advance, {"penalty": torch.tensor([-0.25])}
    monkeypatch.setattr(MazeWorld, "_advance", lambda *args: advance(*args)._replace(info=info))
    _, step = rollout(make_env(make, 1, "cpu", {}), [[0]])[0]
    torch.testing.assert_close(step.info, info)


def test_an_outside_environments_penalty_is_not_taken_for_ours(counters):
    assert rollout(counters(flag="penalty"), [[0, 0]] * 2)[1][1].info == {}


@pytest.mark.parametrize("workers", [0, 1])
def test_worlds_that_cannot_all_fit_are_refused_early(monkeypatch, workers):
    made = []
    usage = SimpleNamespace(memory_info=lambda: SimpleNamespace(rss=len(made) * 2**27))
    monkeypatch.setattr("psutil.Process", lambda: usage)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2**33))

    def make():
        made.append(Counter())
        return made[-1]

    make_env(make, 60, "cpu", {}, workers=workers).close()
    with pytest.raises(InputError, match="80 worlds need about 10 GiB of memory, and there are 8"):
        make_env(make, 80, "cpu", {}, workers=workers)
    assert len(made) < 70

"""What holds for every generated level of the five light environments."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import cig_envs
from cig_envs.light.tabular import steps_from

TABULAR = ["MazeWorld-v3", "CausalChains-v1", "NoisyGridWorld-v0", "ComboPuzzle-v0"]
LIGHT = [*TABULAR, "OpenField-Sparse-v0"]
DIFFICULTIES = ["easy", "medium", "hard"]


def assert_solved(env_id, difficulty, seeds):
    core = cig_envs.make_core(env_id, difficulty=difficulty)
    for seed in seeds:
        core.reset(seed=seed)
        steps = [core.step(core.solver_action())]
        while not (steps[-1].terminated or steps[-1].truncated):
            steps.append(core.step(core.solver_action()))
        assert steps[-1].terminated and steps[-1].info["success"], seed
        assert not any(step.info["success"] for step in steps[:-1])
        assert sum(step.reward for step in steps) == (1 if env_id in TABULAR else 3)


def random_play(core, steps):
    space = gym.vector.utils.batch_space(core.action_space, core.num_envs)
    space.seed(core.layout_seed)
    for _ in range(steps):
        core.step(torch.from_numpy(space.sample()))


@pytest.mark.parametrize("difficulty", DIFFICULTIES)
@pytest.mark.parametrize("env_id", LIGHT)
def test_the_solver_succeeds(env_id, difficulty):
    assert_solved(env_id, difficulty, range(100, 104))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", LIGHT)
def test_the_solver_succeeds_on_many_seeds(env_id):
    for difficulty in DIFFICULTIES:
        assert_solved(env_id, difficulty, range(104, 124))


@pytest.mark.parametrize("difficulty", DIFFICULTIES)
@pytest.mark.parametrize("env_id", TABULAR)
def test_counted_states_are_distinct_within_an_episode_and_not_behind_the_goal(env_id, difficulty):
    core = cig_envs.make_core(env_id, difficulty=difficulty)
    for seed in (100, 101):
        core.reset(seed=seed)
        tables, counted = core.tables, core.coverage.reachable.flatten().numpy()
        assert steps_from(tables.start, tables.successor, tables.solved).max() <= core.max_episode_steps
        np.testing.assert_array_equal(counted, steps_from(tables.start, tables.successor) >= 0)
        assert len({row.tobytes() for row in tables.observation[counted]}) == counted.sum()


@pytest.mark.parametrize("env_id", LIGHT)
def test_play_reaches_exactly_the_counted_states_of_an_easy_level(env_id):
    core = cig_envs.make_core(env_id, 512, difficulty="easy", max_episode_steps=1000)
    core.reset(seed=100)
    random_play(core, 1000)
    assert torch.equal(core.coverage.visits > 0, core.coverage.reachable)
    assert core.coverage.fraction() == 1


@pytest.mark.parametrize("env_id", LIGHT)
def test_a_million_random_steps_cover_5_to_20_percent(env_id):
    # One episode in each of many worlds is the same experiment as many in a few, and quicker.
    steps = gym.spec(env_id).max_episode_steps
    core = cig_envs.make_core(env_id, 1_000_000 // steps)
    assert core.observation_space.shape[0] <= 64
    for seed in (100, 101):
        core.reset(seed=seed)
        random_play(core, steps)
        assert 0.05 <= core.coverage.fraction() <= 0.2


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.devices = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.devices |= {
            value.device.type for value in (*args, result) if torch.is_tensor(value) and value.ndim
        }
        return result


@pytest.mark.parametrize("env_id", LIGHT)
def test_a_step_stays_on_its_device_and_reads_no_values(env_id, monkeypatch):
    """Meta tensors have no values, so whatever would stall a GPU or break a CUDA graph raises."""
    generator = torch.Generator()
    with monkeypatch.context() as patch:
        patch.setattr(torch, "Generator", lambda device: generator)
        core = cig_envs.make_core(env_id, 4, "meta", **({"television": True} if "Maze" in env_id else {}))
    core.reset(seed=100)
    action, live = core.solver_action(), core._saved()
    with Operations() as operations:
        core.step(action)
    assert operations.devices == {"meta"}
    assert all(tensor is live[name] for name, tensor in core._saved().items())

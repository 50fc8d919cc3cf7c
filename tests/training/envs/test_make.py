import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

from cig_envs.core import Core
from cig_envs.nested import leaves
from cig_robot.training.envs import make_env

FAMILIES = {
    "Blackjack-v1": False,
    "FrozenLake": False,
    "HalfCheetah-v5": False,
    "MiniGrid-DoorKey-5x5-v0": False,
    "FetchPush-v4": True,
    "HandManipulateBlock-v1": True,
    "AdroitHandDoor-v1": True,
    "FrankaKitchen-v1": False,
    "PointMaze_UMaze-v3": True,
    "AntMaze_UMaze-v5": True,
}


def random_step(env):
    env.action_space.seed(0)
    return env.step(torch.tensor(np.array([env.action_space.sample() for _ in range(env.num_envs)])))


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("env_id", FAMILIES)
def test_each_family_runs_as_installed(env_id, workers):
    env = make_env(env_id, 1, "cpu", {"max_episode_steps": 1}, workers=workers)
    env.reset(seed=0)
    step = random_step(env)
    env.close()
    assert step.valid.all() and step.truncated.all()
    assert ("success" in step.info) == FAMILIES[env_id]
    shapes = [(1, *space.shape) for space in leaves(env.observation_space) if space.shape is not None]
    assert [batch.shape for batch in leaves(step.final_obs)] == shapes


def test_a_mission_is_shown_as_text():
    env = make_env("MiniGrid-Empty-5x5-v0", 2, "cpu", {})
    assert isinstance(env.observation_space["mission"], gym.spaces.Text)
    assert env.reset(seed=0)["mission"] is None


def test_a_world_that_mujoco_silently_resets_is_a_fault(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = make_env("HalfCheetah-v5", 2, "cpu", {})
    env.reset(seed=0)
    env.worlds.envs[1].unwrapped.data.qvel[:] = 1e20
    step = random_step(env)
    assert (step.valid.tolist(), step.truncated.tolist()) == ([True, False], [False, True])
    assert random_step(env).valid.all()
    assert not list(tmp_path.iterdir())


BY_ID = """
make_env("CartPole-v1", 1, "cpu", {})
assert not {"mujoco", "gymnasium_robotics", "minigrid"} & set(sys.modules)
for name in ("HalfCheetah-v5", "FetchReach-v4", "MiniGrid-Empty-5x5-v0"):
    env = make_env(name, 2, "cpu", {}, render=True, workers=2)
    env.reset(seed=0)
    assert env.render().std() > 0
"""
BY_FUNCTION = """
make_env(lambda: gym.make("HalfCheetah-v5"), 1, "cpu", {})
with contextlib.redirect_stderr(None), contextlib.redirect_stdout(None):
    make_env(lambda: gym.make("gymnasium_robotics:FetchReach-v4"), 1, "cpu", {})
"""


@pytest.mark.slow
@pytest.mark.parametrize("body", [BY_ID, BY_FUNCTION], ids=["id", "function"])
def test_a_fresh_process_imports_what_it_needs_and_leaves_no_litter(body, tmp_path):
    script = "import contextlib, sys, gymnasium as gym\nfrom cig_robot.training.envs import make_env" + body
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


def test_a_module_is_found_in_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "my_swings.py").write_text(
        "import gymnasium\ngymnasium.register('Swing-v0', 'gymnasium.envs.classic_control:PendulumEnv')"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    env = make_env("my_swings:Swing-v0", 2, "cpu", {"g": 3.0})
    assert [world.unwrapped.g for world in env.worlds.envs] == [3.0, 3.0]
    del gym.registry["Swing-v0"]


SHARED = gym.make("CartPole-v1")


@pytest.mark.parametrize(
    ("source", "kwargs", "message"),
    [
        ("cartpole-v1", {}, "unknown environment 'cartpole-v1'. Did you mean 'CartPole-v1'"),
        ("MazeWorld-v9", {}, "Did you mean 'MazeWorld-v3'"),
        ("no such thing", {}, "write module:id"),
        ("absent.envs:Arm-v0", {}, "cannot import 'absent.envs'"),
        ("FetchPush-v4", {"reward_typ": "dense"}, "no keyword 'reward_typ'. Did you mean 'reward_type'"),
        ("FrozenLake-v1", {"map_name": "9x9"}, "rejects map_name='9x9'"),
        (lambda gravity=1: None, {"mass": 2}, "no keyword 'mass'. It takes: gravity"),
        (lambda: 3, {}, "not a Gymnasium environment"),
        (lambda: SHARED, {}, "same environment twice"),
        (SHARED, {}, "an id or a function"),
    ],
)
def test_bad_input_gets_a_short_error(source, kwargs, message):
    with pytest.raises(ValueError, match=message) as raised:
        make_env(source, 2, "cpu", kwargs)
    assert len(str(raised.value).splitlines()) <= 2


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minigrid", None)
    with pytest.raises(ValueError, match="pip install minigrid"):
        make_env("MiniGrid-Unregistered-v0", 1, "cpu", {})


@pytest.mark.parametrize(
    "source",
    ["CartPole-v1", lambda render_mode=None: gym.make_vec("CartPole-v1", 2, render_mode=render_mode)],
)
def test_the_first_world_is_drawn(source):
    env = make_env(source, 2, "cpu", {}, render=True)
    env.reset(seed=0)
    assert (env.render().shape, env.render().dtype) == ((400, 600, 3), np.uint8)


@pytest.mark.parametrize(
    "source", ["MazeWorld", "cig_envs:MazeWorld-v3", lambda: gym.make_vec("MazeWorld-v3", 3)]
)
def test_our_environments_give_their_core(source):
    env = make_env(source, 3, "cpu", {})
    assert isinstance(env, Core) and env.num_envs == 3


@pytest.mark.parametrize(
    "source",
    [lambda: gym.make("MazeWorld-v3"), lambda: gym.vector.VectorWrapper(gym.make_vec("MazeWorld-v3", 3))],
)
def test_our_environments_under_wrappers_share_a_layout_and_keep_coverage(source):
    core, env, resumed = (make_env(each, 3, "cpu", {}, workers=2) for each in ("MazeWorld", source, source))
    assert torch.equal(env.reset(seed=4, stream=1), core.reset(seed=4))
    random_step(core), random_step(env)
    assert torch.equal(env.coverage.visits, core.coverage.visits)
    resumed.load_state_dict(env.state_dict())
    assert torch.equal(resumed.coverage.reachable, core.coverage.reachable)
    assert torch.equal(resumed.coverage.visits, core.coverage.visits)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_staggered_worlds_end_in_turn_and_keep_their_last_observation(workers):
    env, uncut = (
        make_env("Pendulum-v1", 3, "cpu", {"max_episode_steps": 6}, workers=n) for n in (workers, 0)
    )
    env.reset(seed=0), uncut.reset(seed=0)
    assert env.stagger().tolist() == [False, True, True]
    steps, plain = ([each.step(torch.zeros(3, 1)) for _ in range(10)] for each in (env, uncut))
    env.close()
    ends = torch.stack([step.truncated for step in steps]).nonzero().tolist()
    assert ends == [[1, 1], [3, 2], [5, 0], [7, 1], [9, 2]]
    assert torch.equal(steps[1].final_obs, plain[1].final_obs)
    assert (steps[1].obs == plain[1].obs).all(1).tolist() == [True, False, True]


@pytest.mark.parametrize(("name", "worlds"), [("MazeWorld-v3", 128), ("CartPole-v1", 64)])
def test_the_usual_number_of_worlds(name, worlds):
    assert make_env(name, 0, "cpu", {}).num_envs == worlds

"""The registry, and the environments as Gymnasium's users meet them."""

import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import cig_envs
from cig_envs.shells import SingleEnv, VectorEnv


def test_names_are_found_with_or_without_a_version():
    assert cig_envs.find_id("OpenField-Sparse") == "OpenField-Sparse-v0"
    assert cig_envs.find_id("cig_envs:MazeWorld-v3") == "MazeWorld-v3"
    assert cig_envs.find_id("MazeWorld-v2") is None
    assert cig_envs.find_id("CartPole-v1") is None
    with pytest.warns(UserWarning, match="ComboPuzzle-v0"):
        gym.make("ComboPuzzle")
    with pytest.raises(ValueError, match=r"'Maze'.*MazeWorld-v3"):
        cig_envs.make_core("Maze")


def test_a_light_environment_loads_no_mujoco():
    script = "import sys, gymnasium; gymnasium.make('cig_envs:MazeWorld-v3').reset(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"mujoco", "cig_robot"} & set(loaded.split())


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("env_id", cig_envs.IDS)
def test_gymnasiums_checker_passes(env_id):
    with gym.make(env_id, render_mode="rgb_array") as env:
        check_env(env.unwrapped)


@pytest.mark.parametrize(("limit", "expected"), [(7, 7), (None, 200), (230, 230)])
def test_max_episode_steps_holds_in_both_interfaces(limit, expected):
    settings = {"max_episode_steps": limit} if limit else {}
    single, vector = gym.make("ComboPuzzle-v0", **settings), gym.make_vec("ComboPuzzle-v0", 2, **settings)
    for env, action in ((single, 0), (vector, [0, 0])):
        env.reset(seed=100)
        assert [np.all(env.step(action)[3]) for _ in range(expected)] == [False] * (expected - 1) + [True]


def test_a_single_environment_reports_success_and_does_not_restart():
    env = gym.make("MazeWorld-v3", difficulty="easy")
    first, first_info = env.reset(seed=100)
    terminated = False
    while not terminated:
        obs, reward, terminated, truncated, info = env.step(int(env.unwrapped.core.solver_action()))
        assert not truncated
    assert (reward, info["success"], info["noise_time"]) == (1, True, False)
    assert 0 < first_info["coverage"] < info["coverage"] < 1
    assert not np.array_equal(obs, first)
    assert np.array_equal(env.reset()[0], first)


@pytest.mark.parametrize("env_id", ["ComboPuzzle-v0", "MazeWorld-v3"])
def test_the_native_vector_matches_gymnasiums_own(env_id):
    settings = {"difficulty": "easy", "max_episode_steps": 50}
    native = gym.make_vec(env_id, 3, **settings)
    reference = gym.make_vec(env_id, 3, vectorization_mode="sync", **settings)
    assert native.metadata["autoreset_mode"] == reference.metadata["autoreset_mode"]
    np.testing.assert_array_equal(native.reset(seed=100)[0], reference.reset(seed=[100] * 3)[0])
    native.action_space.seed(0)
    ends = np.zeros(2)
    for _ in range(120):
        action = native.action_space.sample()
        action[0] = native.core.solver_action()[0]
        ours, theirs = native.step(action), reference.step(action)
        np.testing.assert_equal(ours[:4], theirs[:4])
        np.testing.assert_array_equal(ours[4]["success"], ours[2])
        ends += ours[2].any(), ours[3].any()
    assert ends.all()
    # The step that a world sits out visits nothing but the start.
    assert native.core.coverage.visits.equal(
        sum(env.unwrapped.core.coverage.visits for env in reference.envs)
    )


def test_the_usual_vector_wrappers_work():
    wrappers = gym.wrappers.vector
    envs = wrappers.RecordEpisodeStatistics(gym.make_vec("OpenField-Sparse-v0", 2, max_episode_steps=3))
    envs = wrappers.ClipAction(wrappers.NormalizeReward(wrappers.NormalizeObservation(envs)))
    envs.reset(seed=100)
    infos = [envs.step(np.full((2, 2), 5.0))[4] for _ in range(7)]
    assert [info["episode"]["l"][1] if "episode" in info else 0 for info in infos] == [0, 0, 3, 0, 0, 0, 3]
    info = wrappers.DictInfoToList(envs).step(np.ones((2, 2)))[4][1]
    assert info.keys() == {"success", "coverage", "faulty_step"}
    envs.close()
    assert envs.unwrapped.closed


def test_a_reset_mask_restarts_only_its_worlds():
    envs = gym.make_vec("OpenField-Sparse-v0", 2)
    first, _ = envs.reset(seed=100)
    moved = envs.step(np.ones((2, 2)))[0]
    obs, _ = envs.reset(options={"reset_mask": np.array([True, False])})
    np.testing.assert_array_equal(obs, [first[0], moved[1]])


def test_a_copy_is_independent():
    env = SingleEnv(cig_envs.make_core("OpenField-Sparse"))
    env.reset(seed=100)
    twin = copy.deepcopy(env)
    np.testing.assert_equal(env.step([1, 0]), twin.step([1, 0]))


@pytest.mark.parametrize(
    ("env_id", "action", "message"),
    [
        ("MazeWorld-v3", 4, "integer from 0 to 3"),
        ("MazeWorld-v3", -1, "integer from 0 to 3"),
        ("MazeWorld-v3", 1.5, "integer from 0 to 3"),
        ("MazeWorld-v3", [0, 1], "shape"),
        ("OpenField-Sparse", [np.nan, 0], "finite"),
    ],
)
def test_a_bad_action_is_named(env_id, action, message):
    for env, given in ((SingleEnv(env_id), action), (VectorEnv(env_id, num_envs=2), [action] * 2)):
        env.reset(seed=100)
        with pytest.raises(ValueError, match=message):
            env.step(given)


def test_misuse_of_a_shell_is_named():
    with pytest.raises(ValueError, match=r"'tv'.*television"):
        gym.make("MazeWorld-v3", tv=True)
    with pytest.raises(ValueError, match="num_envs"):
        gym.make_vec("MazeWorld-v3", 0)
    with pytest.raises(ValueError, match="render_mode"):
        SingleEnv("MazeWorld-v3", render_mode="ansi")
    with pytest.raises(ValueError, match="make_vec"):
        gym.make("MazeWorld-v3", num_envs=2)
    with pytest.raises(ValueError, match="already made"):
        SingleEnv(cig_envs.make_core("MazeWorld-v3"), television=True)
    with pytest.raises(ValueError, match="one seed"):
        gym.make_vec("MazeWorld-v3", 2).reset(seed=[1, 2])

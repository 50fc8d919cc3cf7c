"""Runs with `select`, and runs from pixels."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

import cig_robot
from cig_robot.cli import main
from cig_robot.errors import InputError
from cig_robot.saved.interface import Interface

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "from_pixels.py"))
KeyAndDoor = EXAMPLE["KeyAndDoor"]


def with_clock():
    env = KeyAndDoor()
    space = gym.spaces.Dict(camera=env.observation_space, clock=gym.spaces.Box(0, 100, (1,)))
    return gym.wrappers.TransformObservation(
        env, lambda picture: {"camera": picture, "clock": np.float32([env.steps])}, space
    )


@pytest.fixture
def from_pixels(tmp_path):
    def run(env, name="run", **changes):
        small = {
            "steps": 16,
            "num_envs": 2,
            "ppo": {"rollout_steps": 4},
            "cig": {"places": 64, "replay_size": 64},
        }
        return cig_robot.train(env, out=tmp_path / name, progress=False, **small | changes)

    return run


def test_the_flag_selects_by_name_and_the_loaded_bonus_remembers(tmp_path):
    flags = "--select cube0 *.z --bonus rnd --steps 4 --num-envs 1 --ppo.rollout-steps 4"
    main(["train", *flags.split(), "--out", str(tmp_path)])
    names = cig_robot.Run(tmp_path).interface.observation_names
    seen = cig_robot.RND.load(tmp_path).observations.encode(torch.arange(len(names)))
    expected = [name for name in names if name.startswith("cube0.") or name.endswith(".z")]
    assert [names[int(index)] for index in seen] == expected


def test_an_unknown_name_leaves_no_run(train, tmp_path):
    with pytest.raises(InputError, match="Cannot select 'cube'"):
        train(select="cube")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("select", "rows"), [([0, 1], 128), ([1, 2], 64)])
def test_a_bonus_is_carried_over_only_with_its_selection(train, select, rows):
    first = train("first", bonus="rnd", select=[0, 1])
    assert cig_robot.RND.load(train(bonus="rnd", select=select, init_from=first)).rows_seen == rows


@pytest.mark.parametrize("env", [KeyAndDoor, with_clock])
def test_a_run_from_pixels_learns_resumes_loads_and_starts_another(env, from_pixels):
    run = from_pixels(env)
    before = run.read_checkpoint()["trainer"]["modules"]
    cig_robot.train(env, resume=run, steps=24, progress=False)
    after = run.read_checkpoint()["trainer"]["modules"]
    kernels = [name for name in before if name.endswith("layers.0.weight")]
    moved = {
        name.split(".encoder.networks")[0] for name in kernels if not torch.equal(before[name], after[name])
    }
    assert (len(kernels), moved) == (3, {"ppo.policy.actor", "ppo.critic.network"})

    obs, _ = env().reset()
    assert cig_robot.load_policy(run)(obs) in KeyAndDoor.action_space
    bonuses = [cig_robot.CIG.load(each) for each in (run, from_pixels(env, "next", init_from=run, seed=1))]
    assert torch.equal(*(bonus.observations.encode(obs) for bonus in bonuses))


def test_a_policy_for_pixels_refuses_floats_of_their_shape():
    pixels, actions = KeyAndDoor.observation_space, KeyAndDoor.action_space
    floats = Interface(gym.spaces.Box(0, 1, pixels.shape), actions)
    assert "images" in floats.mismatch(Interface(pixels, actions))


@pytest.mark.slow
def test_onnx_runtime_gives_the_same_actions_from_pixels(from_pixels):
    def steered():
        space = gym.spaces.Box(-1, 1, (4,))
        return gym.wrappers.TransformAction(with_clock(), np.argmax, space)

    run, space = from_pixels(steered), with_clock().observation_space
    session = onnxruntime.InferenceSession(cig_robot.export_policy(run))
    for rows in (1, 5):
        obs = gym.vector.utils.batch_space(space, rows).sample()
        values = np.hstack([part.reshape(rows, -1) for part in obs.values()], dtype=np.float32)
        (actions,) = session.run(["action"], {"observation": values})
        np.testing.assert_allclose(actions, cig_robot.load_policy(run)(obs), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("bonus", ["cig", "none"])
def test_the_example_runs(bonus, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rate = EXAMPLE["success_rate"](bonus, steps=2000, seed=100)
    assert f"{bonus}, seed 100: solves {rate:.0%}" in capsys.readouterr().out


def test_the_examples_door_needs_its_key():
    up, down, left, right = range(4)
    env = KeyAndDoor()
    env.reset()
    to_key = [down] * 2 + [right] * 8 + [up] * 2
    to_door = [down] * 2 + [left] * 7
    to_goal = [down] * 5 + [right] * 7 + [down]
    assert [env.step(move)[1] for move in to_key + to_door + to_goal] == [0] * 33 + [1]
    env.reset()
    assert not any(env.step(move)[1] for move in [down, down, right, *to_goal])

"""A trained policy away from its environment: loaded, and exported."""

import json
import subprocess
import sys
import tomllib

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import tomli_w
import torch
from gymnasium import spaces

import cig_robot
from cig_envs.nested import leaves, stack
from cig_robot.cli import main
from cig_robot.errors import InputError
from cig_robot.saved.interface import Interface

NESTED = spaces.Dict(
    [
        ("pose", spaces.Box(-9, 9, (2, 2), np.float64)),
        ("gear", spaces.Discrete(3, start=-1)),
        ("note", spaces.Text(1024)),
        ("pads", spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 4], start=[5, 0])])),
    ]
)
LEVERS = spaces.Box(np.array([-0.1, 2, -np.inf]), np.array([0.1, 5, np.inf]), dtype=np.float64)
CASES = {
    "box": (spaces.Box(50, 60, (3,)), LEVERS),
    "discrete": (spaces.Discrete(16), spaces.Discrete(4, start=1)),
    "multi-discrete": (
        spaces.Box(0, 255, (2, 3), np.uint8),
        spaces.MultiDiscrete([3, 2, 4], start=[0, 7, -2]),
    ),
    "dict": (NESTED, spaces.Box(-2, 2, (2, 1))),
}


class Sampler(gym.Env):
    dt = 0.02

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(100)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def trained(case, out):
    """A run whose weights are then made large, so that its actions vary and reach their bounds."""
    run = cig_robot.train(
        lambda: Sampler(*CASES[case]), bonus="none", steps=32, num_envs=1, seed=100, out=out, progress=False
    )
    network = cig_robot.load_policy(run).network
    for parameter in network.parameters():
        parameter.normal_(std=0.3)
    safetensors.torch.save_file(network.state_dict(), run.policy_path)
    return run


@pytest.mark.parametrize("space", [NESTED, LEVERS, spaces.Box(0, 1, (), bool), spaces.MultiBinary([2, 2])])
def test_a_space_reads_back_from_text(space):
    interface = Interface(space, LEVERS, 0.02, ["a"])
    read = Interface.from_table(tomllib.loads(tomli_w.dumps(interface.to_table())))
    assert read == interface
    assert read.mismatch(interface) is None


@pytest.mark.parametrize(
    ("observation", "action", "cause"),
    [
        (spaces.Dict([("b", LEVERS), ("a", LEVERS)]), LEVERS, "another order"),
        (spaces.Dict(a=LEVERS, b=LEVERS), spaces.Box(-1, 1, (3,), np.float64), "action space"),
    ],
)
def test_spaces_of_the_same_size_can_still_mismatch(observation, action, cause):
    assert cause in Interface(observation, action).mismatch(
        Interface(spaces.Dict(a=LEVERS, b=LEVERS), LEVERS)
    )


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_policy_takes_one_observation_or_many(case, tmp_path):
    observation_space, action_space = CASES[case]
    run, stream = trained(case, tmp_path), torch.get_rng_state()
    policy = cig_robot.load_policy(run)
    assert torch.equal(torch.get_rng_state(), stream)
    observations = [observation_space.sample() for _ in range(20)]
    actions = [policy(obs) for obs in observations]
    assert all(action in action_space and action.dtype == action_space.dtype for action in actions)
    assert len(np.unique(actions, axis=0)) > 1
    np.testing.assert_allclose(policy(stack(observation_space, observations)), actions, atol=1e-4)
    assert policy.interface.control_period == 0.02


def test_a_policy_gives_tensors_for_tensors_and_samples_on_request(tmp_path):
    run, obs = trained("box", tmp_path), torch.full((2, 3), 55.0)
    assert torch.equal(*cig_robot.load_policy(run)(obs))
    assert not torch.equal(*cig_robot.load_policy(run, deterministic=False)(obs))


def test_weights_that_the_settings_no_longer_describe_are_explained(tmp_path):
    run = trained("box", tmp_path)
    run.write_settings(run.settings.changed({"policy": {"hidden": [3]}}))
    with pytest.raises(InputError, match=r"does not fit .*\nUndo"):
        cig_robot.load_policy(run)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_onnx_runtime_gives_the_same_actions(case, tmp_path, capfd):
    observation_space, _ = CASES[case]
    run = trained(case, tmp_path)
    main(["export", str(run.path)])
    assert capfd.readouterr() == (f"{run.path / 'policy.onnx'}\n", "")
    session = onnxruntime.InferenceSession(run.path / "policy.onnx")
    for rows in (1, 3000):
        obs = stack(observation_space, [observation_space.sample() for _ in range(rows)])
        if case == "box":
            obs[::2] *= 10  # Past the normaliser's clipping.
        values = np.hstack([leaf.reshape(rows, -1) for leaf in leaves(obs)], dtype=np.float32)
        (actions,) = session.run(["action"], {"observation": values})
        np.testing.assert_allclose(actions, cig_robot.load_policy(run)(obs), atol=1e-4)

    metadata = session.get_modelmeta().custom_metadata_map
    names = json.loads(metadata["observation_names"])
    assert (len(names), float(metadata["control_period"])) == (values.shape[1], 0.02)
    if case == "dict":
        assert names[3:6] == ["observation['pose'][1, 1]", "observation['gear']", "observation['pads'][0][0]"]


@pytest.mark.slow
def test_a_robots_run_loads_without_mujoco_and_exports_its_own_names(tmp_path):
    run = cig_robot.train(
        steps=8, num_envs=1, ppo={"rollout_steps": 8}, seed=100, out=tmp_path, progress=False
    )
    code = (
        "import sys; sys.modules['mujoco'] = None; import cig_robot; "
        "policy = cig_robot.load_policy(sys.argv[1]); policy(policy.interface.observation_space.sample()); "
        "cig_robot.CIG.load(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", code, run.path], check=True)
    path = cig_robot.export_policy(run, tmp_path / "un été" / "robot.onnx")
    metadata = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    core = gym.make("RoboManip-v2").unwrapped.core
    assert json.loads(metadata["observation_names"]) == core.observation_names
    assert float(metadata["control_period"]) == core.control_period

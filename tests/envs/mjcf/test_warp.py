"""MuJoCo Warp against MuJoCo. Warp compiles kernels for each model, so these tests share two."""

import importlib.util
import sys

import gymnasium as gym
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from cig_envs import MjcfEnv, MjcfTask
from cig_envs.physics import MujocoPhysics, make_physics
from cig_envs.robomanip import RoboManip
from cig_envs.robomanip.scripted import ScriptedController

needs_warp = pytest.mark.skipif(not importlib.util.find_spec("mujoco_warp"), reason="needs the extra [warp]")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Shove(MjcfTask):
    settings = {
        "masses": [0.5, 2],
        "friction": [0.5, 2],
        "gains": [0.5, 2],
        "action_delay": [0, 1],
        "max_episode_steps": 6,
    }

    def reset(self, start):
        start.joint("box").qvel[:, :1] = start.uniform(0.2, 0.3)
        start.body("marker").mocap_pos += start.uniform([0, 0, 0], 1)

    def goal(self, scene):
        return scene.body("marker").xpos

    def penalty(self, scene):
        return scene.actuator_force.abs().sum(1)


@pytest.fixture(params=["RoboManip", "scene"])
def on(request, rig):
    def make(engine):
        if request.param == "scene":
            env = MjcfEnv(rig, Shove, 4, DEVICE, engine=engine)
        else:
            env = RoboManip(4, DEVICE, hidden_masses=True, max_episode_steps=6, engine=engine)
        env.reset(seed=100)
        env.stagger()
        return env

    return make


def actions(env, steps):
    space = gym.vector.utils.batch_space(env.action_space, env.num_envs)
    space.seed(100)
    return [torch.from_numpy(space.sample()).to(DEVICE) for _ in range(steps)]


def assert_alike(first, second):
    torch.testing.assert_close(first, second, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
@needs_warp
class TestWarp:
    def test_randomised_episodes_agree_on_both_engines(self, on):
        warp, native = on("warp"), on("mujoco")
        assert not isinstance(warp.physics, MujocoPhysics)
        for action in actions(warp, 15):
            assert_alike(warp.step(action), native.step(action))

    def test_cubes_of_hidden_masses_are_lifted_alike(self):
        envs = [
            RoboManip(4, DEVICE, task="lift", hidden_masses=True, engine=name) for name in ("warp", "mujoco")
        ]
        ends = []
        for env in envs:
            env.reset(seed=100)
            controller = ScriptedController(env)
            steps = [env.step(controller()) for _ in range(70)]
            assert all(step.valid.all() for step in steps)
            ends.append(torch.stack([step.terminated for step in steps]).int().argmax(0))
        assert (ends[1] > 0).all() and (ends[0] - ends[1]).abs().max() <= 1

    @pytest.mark.parametrize(
        ("field", "value"), [("qpos", torch.nan), ("qvel", 1e12), ("qfrc_applied", 1e15)]
    )
    def test_a_fault_voids_one_transition_of_its_own_world(self, on, field, value):
        warp, native = on("warp"), on("mujoco")
        first, second = actions(warp, 2)
        first[0, 1] = torch.nan
        for env in (warp, native):
            env.physics.fields[field][1, 0] = value
        step = warp.step(first)
        assert step.valid.tolist() == [False, False, True, True]
        assert_alike(step, native.step(first))
        assert_alike(warp.step(second), native.step(second))

    @pytest.mark.parametrize(("limit", "faults"), [("njmax", [False, True]), ("nconmax", [True, True])])
    def test_contacts_that_do_not_fit_are_a_fault(self, rig, limit, faults):
        rig.write_text(rig.read_text().replace("<option", f'<size {limit}="1"/><option'))
        physics = make_physics(MjcfEnv(rig).physics.model, 2, engine="warp", device=DEVICE)
        for heights, expected in (([1, 1], [False, False]), ([1, 0.04], faults), ([1, 1], [False, False])):
            physics.qpos[:, 9] = torch.tensor(heights)
            assert physics.step(torch.zeros(2, 3)).tolist() == expected

    @pytest.mark.parametrize("engine", ["warp", "mujoco"])
    def test_a_saved_state_continues_on_either_engine(self, on, engine):
        env, restored = on("warp"), on(engine)
        moves = actions(env, 16)
        for action in moves[:8]:
            env.step(action)
        restored.load_state_dict(env.state_dict())
        tolerance = 0 if (engine, DEVICE) == ("warp", "cpu") else 1e-3
        for action in moves[8:]:
            torch.testing.assert_close(
                restored.step(action), env.step(action), rtol=tolerance, atol=tolerance
            )

    def test_a_step_moves_no_value_to_or_from_the_host(self, on, monkeypatch):
        env, called = on("warp"), set()
        first, second = actions(env, 2)
        env.step(first)

        class Spy(TorchDispatchMode):
            def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
                called.add(operation.overloadpacket.__name__)
                return operation(*args, **(kwargs or {}))

        with monkeypatch.context() as patch, Spy():
            for name in ("cpu", "numpy", "tolist"):
                patch.setattr(torch.Tensor, name, None)
            for name in ("array.numpy", "launch", "synchronize_device"):
                patch.setattr(f"warp.{name}", None)
            env.step(second)
        assert "where" in called
        assert not called & {"_local_scalar_dense", "nonzero", "masked_select", "index", "lift_fresh"}

    def test_a_model_that_warp_lacks_is_refused_or_left_to_mujoco(self, rig, monkeypatch, caplog):
        rig.write_text(rig.read_text().replace("<option", '<option solver="PGS"'))
        with pytest.raises(ValueError, match=r"PGS.*engine=mujoco"):
            MjcfEnv(rig, engine="warp")
        model = MjcfEnv(rig).physics.model
        assert not caplog.text
        from cig_envs.physics import warp

        on_the_cpu = warp.WarpPhysics
        monkeypatch.setattr(warp, "WarpPhysics", lambda *arguments: on_the_cpu(*arguments[:-1]))
        assert isinstance(make_physics(model, 1, device="cuda"), MujocoPhysics) and "PGS" in caplog.text


def test_without_warp_only_asking_for_it_fails(rig, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    assert isinstance(make_physics(MjcfEnv(rig).physics.model, 1, device="cuda"), MujocoPhysics)
    with pytest.raises(ValueError, match=r"pip install 'cig-robot\[warp\]'"):
        RoboManip(engine="warp")
    with pytest.raises(ValueError, match="auto, mujoco, warp"):
        RoboManip(engine="mjx")

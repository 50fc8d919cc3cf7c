"""A scene with no task."""

import importlib.util
import io
import math
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch

from cig_envs import MjcfEnv, MjcfTask
from cig_envs.mjcf.actuators import controls

RANDOMISED = {"masses": [0.5, 2], "friction": [0.5, 2], "gains": [0.5, 2], "action_delay": [0, 2]}


def play(env, steps, seed=100):
    space = gym.vector.utils.batch_space(env.action_space, env.num_envs)
    space.seed(seed)
    return [env.step(torch.from_numpy(space.sample())) for _ in range(steps)]


def hold(env, action, steps=1):
    return [env.step(torch.tensor(action).expand(env.num_envs, -1)) for _ in range(steps)][-1]


def channel(env, obs, name):
    return obs[:, env.observation_names.index(name)]


def test_the_observation_is_named_and_belongs_to_one_instant(make):
    env = make()
    obs = play(env, 5)[-1].obs
    data = env.physics._batch.get_data(1)
    mujoco.mj_forward(env.physics.model, data)
    elbow, axle, rail, ball, box = map(data.joint, range(5))
    expected = {
        "elbow.qpos": elbow.qpos,
        "elbow.qvel": elbow.qvel,
        "axle.cos": np.cos(axle.qpos),
        "axle.sin": np.sin(axle.qpos),
        "axle.qvel": axle.qvel,
        "rail.qpos": rail.qpos,
        "rail.qvel": rail.qvel,
        "joint3.qpos": ball.qpos,
        "joint3.qvel": ball.qvel,
        "box.qpos": box.qpos,
        "box.qvel": box.qvel,
        "lagging.act": data.act,
        "marker.mocap_pos": data.mocap_pos[0],
        "marker.mocap_quat": data.mocap_quat[0],
        "tip.data": data.sensor("tip").data,
        "jolt.data": data.sensor("jolt").data,
        "servo.sent": data.ctrl[:1],
        "lagging.sent": data.ctrl[2:],
    }
    assert [name.split("[")[0] for name in env.observation_names] == [
        name for name, values in expected.items() for _ in values
    ]
    assert np.allclose(obs[1], np.concatenate(list(expected.values())), atol=1e-6)
    assert np.allclose(env.scene.site("tip").xquat[1], data.body("arm").xquat)
    assert np.allclose(env.scene.actuator_force[1], data.actuator_force)


@pytest.mark.parametrize(
    ("settings", "elbow"), [({}, 1), ({"keyframe": "other"}, 2), ({"keyframe": False}, 0)]
)
def test_servos_hold_the_keyframe_under_a_zero_action(make, settings, elbow):
    env = make(**settings)
    start = env.scene.qpos[:, :3].clone()
    assert (start[:, 0] == elbow).all() and not env.scene.actuator_force.any()
    hold(env, [0.0, 0, 0], 10)
    assert torch.allclose(env.scene.qpos[:, :3], start, atol=1e-6)


def test_relative_actions_move_targets_and_leave_torques_as_they_are(make):
    env = make(control_rate=10, sweep_seconds=2)
    assert env.action_space.high.tolist() == pytest.approx([0.4, 3, 0.05])
    hold(env, [9.0, 9, -0.01], 3)
    assert env.physics.ctrl[0].tolist() == pytest.approx([2 + 1.2, 3, 0.22])
    hold(env, [9.0, 0, 0], 20)
    assert env.physics.ctrl[0, 0] == 6


def test_absolute_actions_are_the_controls(make):
    env = make(actions="absolute")
    assert env.action_space == gym.spaces.Box(np.float32([-2, -3, -0.5]), np.float32([6, 3, 0.5]))
    hold(env, [1.0, -2, 9], 2)
    assert env.physics.ctrl[0].tolist() == [1, -2, 0.5]


@pytest.mark.parametrize(
    ("actuator", "expected"),
    [
        ('motor joint="free"', [(-1, 1, False)]),
        ('motor joint="bound" gear="4"', [(-2, 2, False)]),
        ('general joint="free" gainprm="-2" forcerange="-2 6"', [(-3, 1, False)]),
        ('position joint="free"', [(-math.pi, math.pi, True)]),
        ('position joint="bound" gear="-1"', [(-2, 1, True)]),
        ('general joint="bound" gainprm="5" biastype="affine" biasprm="0 -10"', [(-2, 4, True)]),
        ('velocity joint="free" forcerange="-9 9"', [(-1, 1, False)]),
        ('intvelocity joint="bound" actrange="-1 2"', [(-1, 1, False)]),
        ('general joint="free" dyntype="filter" actrange="0 7"', [(0, 7, False)]),
        ('muscle joint="bound" lengthrange="-1 2"', [(0, 1, False)]),
        ('pid joint="bound" kp="1"', [(-1, 2, True), (-1, 1, False)]),
    ],
)
def test_an_actuator_with_no_ctrlrange_gets_one_that_suits_it(actuator, expected):
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco><compiler angle="radian"/><worldbody><body><geom size="1"/><joint name="free"/>
    <joint name="bound" axis="1 0 0" range="-1 2" actuatorfrcrange="-8 8"/></body></worldbody>
    <actuator><{actuator}/></actuator></mujoco>""")
    assert [(each.low, each.high, each.spring is not None) for each in controls(model)] == expected


@pytest.mark.parametrize(("rate", "substeps"), [(None, 8), (50, 4), (30, 7), (1000, 1)])
def test_the_control_rate_is_met_exactly(make, rate, substeps):
    env = make(control_rate=rate)
    play(env, 3)
    assert env.physics.substeps == substeps
    assert env.scene.time[0].item() / 3 == pytest.approx(env.control_period) == 1 / (rate or 25)


def test_each_world_delays_by_its_own_steps_and_shows_what_is_on_the_way(make):
    env = make(24, action_delay=[1, 3])
    arrived = []
    for torque in (0.5, 1.0, 1.5, 2.0):
        step = hold(env, [0, torque, 0])
        arrived.append(env.physics.ctrl[:, 1].tolist())
        assert (env.physics.ctrl[:, 0] == 2).all(), "a servo holds while it waits"
    assert set(zip(*arrived, strict=True)) == {(0, 0.5, 1, 1.5), (0, 0, 0.5, 1), (0, 0, 0, 0.5)}
    assert [channel(env, step.obs, f"motor.sent{age}")[0] for age in ("", 1, 2)] == [2, 1.5, 1]


def test_masses_gains_and_friction_reach_the_physics(make):
    env = make(8, masses=[0.5, 2], gains=[0.5, 2], friction=[0.5, 1.5])
    masses, gains, friction = (env.randomisation.factors[kind] for kind in ("masses", "gains", "friction"))
    assert all(factor.std(0).min() > 0.1 for factor in (masses, gains, friction))
    env.physics.fields["qfrc_applied"][:, 6] = 20
    hold(env, [0.0, 1, 0], 25)
    inertia = 0.1 + 0.001 * masses[:, 2]
    assert torch.allclose(env.scene.joint("axle").qvel[:, 0], gains[:, 1] / inertia)
    assert torch.allclose(env.scene.qpos[:, 0], torch.ones(8)), "a gain leaves a servo's target alone"
    sliding = 20 / masses[:, 5] - 0.5 * friction[:, 0] * 9.81
    assert torch.allclose(env.scene.joint("box").qvel[:, 0], sliding, rtol=0.06)


def test_a_restored_state_continues_bit_for_bit(make):
    env, restored = (make(4, max_episode_steps=7, **RANDOMISED) for _ in range(2))
    env.stagger()
    obs = play(env, 10)[-1].obs
    file = io.BytesIO()
    torch.save(env.state_dict(), file)
    file.seek(0)
    assert torch.equal(restored.load_state_dict(torch.load(file, weights_only=True)), obs)
    torch.testing.assert_close(play(restored, 10, 101), play(env, 10, 101), rtol=0, atol=0)
    assert torch.equal(restored.coverage.visits, env.coverage.visits)


def test_a_state_from_a_scene_that_moves_differently_is_refused(make, rig):
    state = make().state_dict()
    rig.write_text(rig.read_text().replace("1 0 0 1", "0 0 1 1"))
    make().load_state_dict(state)
    rig.write_text(rig.read_text().replace('kp="20"', 'kp="21"'))
    with pytest.raises(ValueError, match="has changed"):
        make().load_state_dict(state)


def test_a_bad_action_or_a_diverged_world_voids_one_transition(make):
    env = make(3, action_delay=1)
    action = torch.zeros(3, 3)
    action[0, 1], env.physics.qvel[1, 1] = torch.nan, 1e12
    step = env.step(action)
    assert step.valid.tolist() == [False, False, True] and step.truncated.tolist() == [True, True, False]
    assert step.final_obs.isfinite().all() and torch.equal(step.obs[0], step.obs[1])
    assert hold(env, [0.0, 0, 0], 2).valid.all()


def test_coverage_follows_each_joint_along_its_range(make):
    env = make(1)
    assert env.coverage.visits.shape == (9, 64) and env.coverage.visits[0, 32] == 1
    hold(env, [9.0, 0.3, 0], 150)
    elbow, axle, rail = env.coverage.visits[:3].bool()
    assert not elbow[:32].any() and elbow[-1] and axle.sum() > 50 and rail.sum() == 1


def test_the_picture_follows_a_mocap_body(make):
    env = make()
    first = env.render()
    env.physics.fields["mocap_pos"][0] += 0.5
    assert first.shape == (480, 640, 3) and (env.render() != first).any(-1).sum() > 500
    env.close()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"control_rat": 10}, "no setting 'control_rat'.*control_rate"),
        ({"num_envs": 3}, "no setting 'num_envs'"),
        ({"control_rate": 0}, "control_rate must be a number above 0"),
        ({"control_rate": 0.001}, "in Hz"),
        ({"actions": "delta"}, "relative or absolute"),
        ({"masses": [2, 1]}, r"masses must be one number or \[low, high\]"),
        ({"gains": [0, 1]}, "gains must be a number above 0"),
        ({"action_delay": 0.02}, "action_delay must be a whole number"),
        ({"keyframe": "hom"}, "did you mean 'home'"),
        ({"camera": "top"}, "no camera 'top'; it has none"),
    ],
)
def test_a_bad_setting_is_named(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no MJCF file at"),
        ("<mujoco><worldbody>", "MISMATCHED_ELEMENT"),
        ('<mujoco><worldbody><geom siz="1"/></worldbody></mujoco>', "'siz'.*line 1"),
        ('<mujoco><include file="gone.xml"/></mujoco>', "gone.xml"),
        ('<mujoco><worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>', "no actuators"),
    ],
)
def test_a_broken_scene_is_explained_in_two_lines(tmp_path, text, message):
    path = tmp_path / "scene.xml"
    if text:
        path.write_text(text)
    with pytest.raises(ValueError, match=message) as raised:
        MjcfEnv(path)
    assert str(path) in str(raised.value) and str(raised.value).count("\n") <= 1


@pytest.mark.parametrize(
    "scene",
    [
        "gymnasium/envs/mujoco/assets/ant.xml",
        "gymnasium/envs/mujoco/assets/humanoid.xml",
        "gymnasium/envs/mujoco/assets/swimmer.xml",
        "gymnasium_robotics/envs/assets/adroit_hand/adroit_door.xml",
        "gymnasium_robotics/envs/assets/fetch/pick_and_place.xml",
        "gymnasium_robotics/envs/assets/hand/manipulate_block_touch_sensors.xml",
        "gymnasium_robotics/envs/assets/kitchen_franka/kitchen_assets/kitchen_env_model.xml",
    ],
    ids=lambda scene: Path(scene).stem,
)
def test_other_peoples_models_run_without_faults(scene):
    package, _, inside = scene.partition("/")
    path = Path(importlib.util.find_spec(package).origin).parent / inside
    env = MjcfEnv(path, MjcfTask, 2, max_episode_steps=5, **RANDOMISED)
    env.reset(seed=100)
    at_start = env.coverage.visited()
    assert all(step.valid.all() for step in play(env, 8))
    assert env.coverage.visited() > at_start

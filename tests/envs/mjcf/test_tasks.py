"""What a task's functions do to episodes."""

import mujoco
import pytest
import torch

from cig_envs import MjcfEnv, MjcfTask


class Spin(MjcfTask):
    settings = {"max_episode_steps": 4, "control_rate": 10}

    def __init__(self, speed=1.5):
        self.speed = speed

    def edit(self, spec):
        spec.add_sensor(
            name="speed",
            type=mujoco.mjtSensor.mjSENS_JOINTVEL,
            objtype=mujoco.mjtObj.mjOBJ_JOINT,
            objname="axle",
        )

    def reset(self, start):
        start.joint("elbow").qpos += start.uniform(0, 1)
        start.body("marker").mocap_pos[:, :2] = start.uniform([1, 3], [2, 4])

    def goal(self, scene):
        return scene.body("marker").xpos[:, :2] + scene.uniform(0, 1e-4)

    def observe(self, scene):
        return {"elbow": scene.joint("elbow").qpos[:, 0], "tip": scene.site("tip").xpos}

    def success(self, scene):
        return scene.sensor("speed").data > self.speed

    def failure(self, scene):
        return scene.sensor("speed").data < -self.speed

    def penalty(self, scene):
        return (scene.action - scene.previous_action).abs().sum(1)


def torques(*values):
    return torch.tensor([[0, value, 0] for value in values], dtype=torch.float32)


def test_success_pays_failure_ends_and_penalties_are_reported(make):
    env = make(3, Spin)
    step = env.step(torques(3, -3, 0.75))
    assert step.reward.tolist() == [0, -1, -0.25] and step.info["penalty"].tolist() == [-1, -1, -0.25]
    assert step.terminated.tolist() == [True, True, False]
    assert step.info["success"].tolist() == [True, False, False]
    assert env.step(torques(0, 0, 0.75)).info["penalty"].tolist() == [0, 0, 0]


def test_a_reward_of_the_tasks_own_replaces_success_which_need_not_end_the_episode(make):
    class Keep(Spin):
        success_ends_episode = False

        def reward(self, scene):
            return scene.time.double() * 50

    step = make(1, Keep).step(torques(3))
    assert step.info["success"] and not step.terminated
    assert step.reward.dtype == torch.float32 and step.reward.item() == pytest.approx(4)


def test_no_task_means_no_reward_and_no_success_rate(make):
    step = make(1).step(torques(3))
    assert step.info == {} and step.reward == 0 and not step.terminated


def test_starts_and_goals_are_drawn_only_for_worlds_that_restart(make):
    env = make(2, Spin)
    assert env.observation_names[:6] == [
        "elbow",
        "tip[0]",
        "tip[1]",
        "tip[2]",
        "scene.goal[0]",
        "scene.goal[1]",
    ]
    before = env.reset()
    after = env.step(torques(3, 0)).obs
    assert (
        torch.allclose(after[1], before[1], atol=1e-6) and (after[0, [0, 4, 5]] != before[0, [0, 4, 5]]).all()
    )
    assert ((after[:, [0, 4, 5]] // 1) == torch.tensor([1, 1, 3])).all()
    assert torch.allclose(after[:, 1], 0.3 * after[:, 0].cos()), "the site is where the new episode starts"
    assert torch.allclose(after[:, 4:6], env.physics.fields["mocap_pos"][:, 0, :2].float(), atol=2e-4)


def test_a_task_is_restored_bit_for_bit(make):
    env, restored = make(2, Spin), make(2, Spin)
    env.reset()
    env.step(torques(1, -1))
    restored.load_state_dict(env.state_dict())
    for _ in range(5):
        torch.testing.assert_close(env.step(torques(1, 0)), restored.step(torques(1, 0)), rtol=0, atol=0)


def test_keywords_reach_the_task_and_override_its_settings(make):
    env = make(1, Spin, speed=9, max_episode_steps=1)
    step = env.step(torques(3))
    assert step.truncated and not step.terminated and env.control_period == pytest.approx(0.1)


@pytest.mark.parametrize("method", ["observe", "penalty"])
def test_a_value_that_is_not_finite_is_a_fault(make, method):
    task = type("Root", (MjcfTask,), {method: lambda self, scene: scene.joint("axle").qvel.sqrt()})
    step = make(2, task).step(torques(1, -1))
    assert step.valid.tolist() == [True, False] and step.truncated.tolist() == [False, True]
    assert all(each.isfinite().all() for each in (step.final_obs, step.reward, *step.info.values()))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"reward": lambda self, scene: scene.qpos.sum()}, r"Bad.reward must give .* 2 worlds, not .* \[\]"),
        ({"reward": lambda self, scene: None}, "not NoneType"),
        ({"success": lambda self, scene: scene.qpos[:, 0]}, "one boolean"),
        ({"observe": lambda self, scene: {"x": scene.qpos[0]}}, "Bad.observe must give"),
        ({"goal": lambda self, scene: scene.body("bax").xpos}, "no body 'bax'; did you mean 'box'"),
        ({"reset": lambda self, start: setattr(start, "qpos", start.qpos + 1)}, r"qpos\[:\] ="),
        ({"reset": lambda self, start: setattr(start.joint("rail"), "qpos", 1)}, r"qpos\[:\] ="),
        ({"__init__": lambda self, height: None}, "'height'"),
        ({"reset": lambda self, start: start.qpos.fill_(torch.nan)}, "Bad.reset gives NaN"),
        ({"goal": lambda self, scene: scene.qpos * torch.nan}, "Bad.goal gives NaN"),
        ({"observe": lambda self, scene: scene.qpos * torch.nan}, "Bad.observe gives NaN"),
        ({"reward": lambda self, scene: scene.time + torch.inf}, "Bad.reward gives NaN or infinity"),
        ({"rewards": lambda self, scene: scene.time}, "Rename its rewards to reward"),
        ({"is_success": lambda self, scene: scene.time > 1}, "Rename its is_success to success"),
    ],
)
def test_a_tasks_mistake_is_named_before_any_step(rig, methods, message, capfd):
    with pytest.raises(ValueError, match=message):
        MjcfEnv(rig, type("Bad", (MjcfTask,), methods), 2)
    assert "WARNING" not in "".join(capfd.readouterr())


def test_a_reward_that_is_nan_only_at_rest_is_accepted(make):
    class Turn(MjcfTask):
        def reward(self, scene):
            return scene.joint("axle").qvel / scene.joint("axle").qvel.abs()

    step = make(2, Turn).step(torques(1, -1))
    assert step.valid.all() and step.reward.tolist() == [1, -1]


def test_a_task_needs_a_scene():
    with pytest.raises(ValueError, match="Spin names no scene"):
        MjcfEnv(None, Spin)

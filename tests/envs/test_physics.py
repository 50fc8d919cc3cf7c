import os
import subprocess
import sys

import mujoco
import numpy as np
import pytest
import torch

from cig_envs.physics import MujocoPhysics
from cig_envs.rendering import Renderer

# A paddle that knocks a box about, so the solver and its warm start are in use.
PADDLE = """
<mujoco>
  <visual><global offwidth="64" offheight="48"/></visual>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body pos="0 0 0.06">
      <joint name="swing" axis="0 0 1" damping="0.5"/>
      <geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.03"/>
    </body>
    <body pos="0.3 0.09 0.05"><freejoint/><geom type="box" size="0.05 0.05 0.05" rgba="1 0 0 1"/></body>
  </worldbody>
  <actuator><motor joint="swing" gear="8" ctrlrange="-1 1"/></actuator>
</mujoco>"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def paddle(worlds=3, substeps=5):
    return MujocoPhysics(mujoco.MjModel.from_xml_string(PADDLE), worlds, substeps)


def controls(steps, worlds=3):
    return torch.rand(steps, worlds, 1, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("threads", [1, 2])
def test_matches_a_plain_loop(threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    physics = paddle()
    assert physics._batch.nthread == threads
    data = mujoco.MjData(physics.model)
    for ctrl in controls(30):
        assert not physics.step(ctrl).any()
        data.ctrl = ctrl[1].numpy()
        mujoco.mj_step(physics.model, data, nstep=5)
    assert np.array_equal(physics.qpos[1], data.qpos)
    assert np.array_equal(physics.qvel[1], data.qvel)
    assert data.qpos[2] > 0.1


def test_copied_state_continues_bit_for_bit():
    first, second = paddle(), paddle()
    for ctrl in controls(15):
        first.step(ctrl)
    second.state.copy_(first.state)
    for ctrl in controls(15):
        first.step(ctrl)
        second.step(ctrl)
    assert torch.equal(first.state, second.state)


def test_reset_touches_only_the_masked_worlds():
    physics, fresh = paddle(), paddle()
    for ctrl in controls(10):
        physics.step(ctrl)
    untouched = physics.state[1].clone()
    fresh.qpos[2, 0] = -0.5
    physics.reset(torch.tensor([True, False, False]))
    physics.reset(torch.tensor([False, False, True]), qpos=fresh.qpos)
    assert torch.equal(physics.state[[0, 2]], fresh.state[[0, 2]])
    assert torch.equal(physics.state[1], untouched)


@pytest.mark.parametrize(
    ("field", "value"),
    [("ctrl", np.nan), ("ctrl", np.inf), ("qpos", np.nan), ("qvel", np.inf), ("qvel", 1e12)],
)
def test_a_fault_is_reported_once_in_its_own_world(field, value, tmp_path):
    physics, clean = paddle(), paddle()
    ctrl = torch.ones(3, 1)
    clean.step(ctrl)
    (ctrl if field == "ctrl" else getattr(physics, field))[1, 0] = value
    assert physics.step(ctrl).tolist() == [False, True, False]
    assert physics.state.isfinite().all()
    assert torch.equal(physics.state[[0, 2]], clean.state[[0, 2]])
    assert not physics.step(torch.ones(3, 1)).any()
    assert not list(tmp_path.iterdir())


def test_a_scene_that_keeps_diverging_warns_once(capfd, caplog):
    config = mujoco.MjLogConfig.get()
    config.logto_console = True  # Making an outside environment switches it off for the process.
    config.set()
    physics = paddle()
    for _ in range(5):
        physics.qvel[1:, 2] = 1e12
        assert physics.step(torch.ones(3, 1)).tolist() == [False, True, True]
    assert "QVEL" not in "".join(capfd.readouterr())
    assert caplog.text.count("QVEL at DOF 2") == 1
    assert mujoco.MjLogConfig.get().logto_console


def test_divergence_in_the_last_substep_is_a_fault_at_once():
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><option timestep="1"/><worldbody><body><joint type="slide"/><geom size="1"/></body>'
        "</worldbody></mujoco>"
    )
    physics = MujocoPhysics(model, 2)
    physics.qpos[1], physics.qvel[1] = 9e9, 9e9
    assert physics.step(torch.zeros(2, 0)).tolist() == [False, True]


def test_contacts_that_do_not_fit_are_a_fault():
    box = '<body pos="{} 0 1"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>'
    world = f'<worldbody><geom type="plane" size="1 1 1"/>{"".join(map(box.format, range(12)))}</worldbody>'

    def land(memory):
        physics = MujocoPhysics(
            mujoco.MjModel.from_xml_string(f'<mujoco><size memory="{memory}K"/>{world}</mujoco>'), 2
        )
        physics.qpos[1, 2::7] = 0.09
        return physics.step(torch.zeros(2, 0)).tolist(), physics.state

    # As memory grows, what runs out is the contact list, then the constraints, then the solver's stack.
    results = [land(memory) for memory in range(16, 120, 2)]
    assert results[0][0] == [False, True] and results[-1][0] == [False, False]
    assert all(fault == [False, True] or torch.equal(state, results[-1][1]) for fault, state in results)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="substeps"):
        paddle(substeps=0)
    with pytest.raises(ValueError, match=r"ctrl must have shape \(3, 1\)"):
        paddle().step(torch.zeros(1))
    with pytest.raises(ValueError, match="sleep"):
        MujocoPhysics(
            mujoco.MjModel.from_xml_string('<mujoco><option><flag sleep="enable"/></option></mujoco>'), 1
        )


def test_renderers_draw_the_given_pose_side_by_side():
    model = mujoco.MjModel.from_xml_string(PADDLE)
    first, second = Renderer(model), Renderer(model)
    image = first.draw(model.qpos0)
    assert image.shape == (48, 64, 3) and image.dtype == np.uint8
    assert not np.array_equal(second.draw(model.qpos0 + np.eye(8)[0]), image)
    second.close()
    assert np.array_equal(first.draw(model.qpos0), image)
    first.close()
    with pytest.raises(RuntimeError, match="closed"):
        first.draw(model.qpos0)


def draw_in_a_new_process(prelude="", **variables):
    script = f"""{prelude}
import mujoco
from cig_envs.rendering import Renderer
model = mujoco.MjModel.from_xml_string({PADDLE!r})
print("imported")
renderer = Renderer(model)
assert renderer.draw(model.qpos0).any()
"""
    unset = ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY")
    environment = {name: value for name, value in os.environ.items() if name not in unset} | variables
    return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)


def test_rendering_needs_no_screen_or_variable_and_exits_quietly():
    result = draw_in_a_new_process()
    assert (result.returncode, result.stderr) == (0, "")


WITHOUT_OPENGL = "import sys; sys.modules.update(OpenGL=None, glfw=None)"


@pytest.mark.skipif(sys.platform != "linux", reason="the back ends differ by platform")
@pytest.mark.parametrize(
    ("variables", "tried"), [({}, ["egl", "glfw", "osmesa"]), ({"MUJOCO_GL": "osmesa"}, ["osmesa"])]
)
def test_without_opengl_only_rendering_fails_and_says_what_it_tried(variables, tried):
    result = draw_in_a_new_process(WITHOUT_OPENGL, **variables)
    assert result.stdout == "imported\n"
    message, attempts = result.stderr.split("Tried:\n")
    assert "no OpenGL back end works" in message
    assert [line.split(":")[0].strip() for line in attempts.splitlines()] == tried


def test_opengl_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(RuntimeError, match="MUJOCO_GL=disable"):
        Renderer(mujoco.MjModel.from_xml_string(PADDLE))

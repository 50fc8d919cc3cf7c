"""A user's scene and task, from the command line to the run folder."""

import sys
from pathlib import Path

import pytest
import torch

import cig_robot
from cig_robot.cli import main
from cig_robot.errors import InputError

ARM = """<mujoco><asset><mesh name="wedge" file="pièces/wedge.obj"/></asset><include file="pièces/arm.xml"/>
<actuator><position joint="swing" kp="5"/></actuator></mujoco>"""
PARTS = {
    "arm.xml": '<mujoco><worldbody><body><joint name="swing" range="-90 90" damping="1" armature="0.1"/>'
    '<geom type="mesh" mesh="wedge"/></body></worldbody></mujoco>',
    "wedge.obj": "v 0 0 0\nv .2 0 0\nv 0 .2 0\nv 0 0 .2\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n",
}
TASKS = """
from pathlib import Path
from cig_robot import MjcfTask

class Swing(MjcfTask):
    mjcf = "../ma scène/bras é.xml"

    def goal(self, scene):
        return scene.uniform(0, 0.1)

    def success(self, scene):
        return scene.qpos > scene.goal

def make():
    Path("called").touch()
"""
SCENE = Path("ma scène", "bras é.xml")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (SCENE.parent / "pièces").mkdir(parents=True)
    SCENE.write_text(ARM, encoding="utf-8")
    for name, text in PARTS.items():
        (SCENE.parent / "pièces" / name).write_text(text)
    Path("installed").mkdir()
    Path("installed", "arm_tasks.py").write_text(TASKS, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path / "installed")
    yield
    sys.modules.pop("arm_tasks", None)


@pytest.fixture
def small(tiny):
    varied = {"max_episode_steps": 6, "masses": [0.5, 2], "action_delay": [0, 1]}
    return {**tiny, "env": None, "env_kwargs": varied, "seed": 100, "progress": False}


def test_a_run_finds_its_scene_from_another_folder(tmp_path, monkeypatch):
    flags = "--steps 32 --num-envs 4 --ppo.rollout-steps 8 --seed 100 --env-kwargs max_episode_steps=3"
    assert not main(["train", "--mjcf", str(SCENE), *flags.split(), "gains=[0.5,2]"])
    (run,) = map(cig_robot.Run, tmp_path.glob("runs/bras-é_*"))
    assert 0 < run.summary["coverage"] < 1 and "success_rate" not in run.summary
    monkeypatch.chdir("installed")
    assert cig_robot.evaluate(run, episodes=1, video="arm.mp4")["episode_length"] == 3
    assert Path("arm.mp4").stat().st_size > 1000


def test_a_resumed_task_ends_as_one_that_never_stopped(small):
    whole = cig_robot.train(task="arm_tasks:Swing", **small)
    halves = cig_robot.train(task="arm_tasks:Swing", **{**small, "steps": 32})
    cig_robot.train(resume=halves.path, steps=64, progress=False)
    torch.testing.assert_close(halves.read_policy(), whole.read_policy(), rtol=0, atol=0)
    assert whole.path.name.startswith("Swing_") and whole.summary["success_rate"] > 0


def test_a_changed_scene_is_not_resumed(small):
    run = cig_robot.train(mjcf=SCENE, **small)
    SCENE.write_text(ARM.replace('kp="5"', 'kp="6"'), encoding="utf-8")
    with pytest.raises(InputError, match="has changed"):
        cig_robot.train(resume=run.path, steps=96)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "arm_tasks:make"}, "not a subclass of MjcfTask; the tasks in arm_tasks are: Swing"),
        ({"task": "arm_tasks:Path"}, "not a subclass of MjcfTask"),
        ({"task": "installed/arm_tasks.py:Swing"}, "module:Name"),
        ({"task": "arm_tasks.__main__:Swing"}, "module:Name"),
        ({"task": "push"}, "module:Name"),
        ({"task": "arm_tasks.py:Swing"}, "Leave out the .py"),
        ({"env": str(SCENE)}, "with --mjcf"),
        ({"task": "installed.arm_tasks:Swing"}, "PYTHONPATH"),
        ({"task": "arm_tasks:Swing", "mjcf": "gone.xml"}, "no MJCF file at .*gone.xml"),
        ({"mjcf": SCENE, "env": "MazeWorld-v3"}, "Leave out --env"),
    ],
)
def test_what_is_no_installed_task_is_refused_and_leaves_nothing(settings, message):
    with pytest.raises(InputError, match=message):
        cig_robot.train(**settings)
    assert not Path("runs").exists() and not Path("called").exists()


def test_a_syntax_error_in_a_task_is_named_with_its_line():
    Path("installed", "arm_tasks.py").write_text("\ndef reward(:")
    with pytest.raises(InputError, match=r"arm_tasks\.py, line 2"):
        cig_robot.train(task="arm_tasks:Swing")


def test_code_in_a_run_folder_is_never_imported(small, monkeypatch):
    run = cig_robot.train(task="arm_tasks:Swing", **small)
    (run.path / "arm_tasks.py").write_text(TASKS + "make()", encoding="utf-8")
    del sys.modules["arm_tasks"]
    monkeypatch.syspath_prepend(run.path)  # As `python -m cig_robot eval .` would.
    with pytest.raises(InputError, match="inside the run folder"):
        cig_robot.evaluate(run)
    assert not Path("called").exists()


@pytest.mark.slow
def test_the_example_task_trains_and_evaluates(monkeypatch):
    examples = Path(__file__).parents[2] / "examples"
    assert len((examples / "own_robot_task.py").read_text().splitlines()) < 40
    monkeypatch.syspath_prepend(examples)
    run = cig_robot.train(task="own_robot_task:PushPuck", steps=2000, seed=100, progress=False)
    assert run.summary["faults"] == 0 and "success_rate" in cig_robot.evaluate(run, episodes=2)

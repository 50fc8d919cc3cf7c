import pytest
import torch

from cig_envs.robomanip import RoboManip
from cig_envs.robomanip.layout import TASKS
from cig_envs.robomanip.scripted import ScriptedController


def episode(env):
    """The steps of the first world's episode."""
    controller = ScriptedController(env)
    steps = [env.step(controller())]
    while not (steps[-1].terminated[0] or steps[-1].truncated[0]):
        steps.append(env.step(controller()))
    return steps


def solved(task, seeds):
    env, count = RoboManip(task=task), 0
    for seed in seeds:
        env.reset(seed=seed)
        count += int(episode(env)[-1].terminated)
    return count


@pytest.mark.parametrize("task", TASKS)
def test_solves_each_task(task):
    assert solved(task, range(2)) == 2


def test_pushing_keeps_the_cube_on_the_table():
    env = RoboManip()
    env.reset(seed=0)
    assert not any(step.info["object_in_air"] for step in episode(env))


def test_the_handover_happens_in_the_air():
    env = RoboManip(task="handover")
    env.reset(seed=0)
    in_air = [bool(step.info["object_in_air"]) for step in episode(env)]
    assert all(in_air[in_air.index(True) :])


def test_the_grasp_depends_on_friction():
    env = RoboManip(task="lift")
    env.reset(seed=0)
    slippery = env.physics.model
    slippery.pair_dim[:] = 1
    env.physics._batch.set_models(slippery)
    assert not episode(env)[-1].terminated


def test_worlds_at_different_stages_each_follow_their_own_plan():
    env = RoboManip(2, task="lift")
    env.reset(seed=0)
    controller, successes = ScriptedController(env), torch.zeros(2)
    for step in range(140):
        if step == 20:
            env.reset(torch.tensor([False, True]))
        successes += env.step(controller()).reward
    assert successes.tolist() == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_solves_nine_layouts_in_ten(task):
    assert solved(task, range(100, 150)) >= 45

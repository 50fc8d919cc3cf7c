import io

import mujoco
import numpy as np
import pytest
import torch

from cig_envs.noise import add_noise
from cig_envs.robomanip import RoboManip, arms
from cig_envs.robomanip.grid import CELL, CORNER, SHAPE, TABLE, Grid, reachable_cells
from cig_envs.robomanip.layout import DIFFICULTIES, JITTER, TASKS, generate_layout
from cig_envs.robomanip.scene import cube_columns

TWO_CUBES, THREE_CUBES = 2, 0  # seeds


def make(worlds=1, seed=THREE_CUBES, **settings):
    env = RoboManip(worlds, **settings)
    env.reset(seed=seed)
    return env


def random_actions(steps, worlds):
    return torch.rand(steps, worlds, 12, generator=torch.Generator().manual_seed(0)) * 2 - 1


def wait(env, steps=1):
    return [env.step(torch.zeros(env.num_envs, 12)) for _ in range(steps)][-1]


def put_cube(env, world, centre, cube=0, quaternion=(1, 0, 0, 0)):
    cube_columns(env.physics.qpos, 3)[world, cube] = torch.tensor([*centre, *quaternion])


def random_joints(count):
    lower, upper = torch.tensor(arms.LOWER), torch.tensor(arms.UPPER)
    return lower + torch.rand(count, 2, 6, generator=torch.Generator().manual_seed(0)) * (upper - lower)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "juggle"}, "push, lift, handover, stack"),
        ({"difficulty": 2}, "easy, medium, hard"),
        ({"television": "false"}, "True or False"),
    ],
)
def test_bad_settings_name_the_choices(settings, message):
    with pytest.raises(ValueError, match=message):
        RoboManip(**settings)


def test_tips_agree_with_mujoco():
    model = make().physics.model
    data, joints = mujoco.MjData(model), random_joints(10)
    for pose, tips in zip(joints, arms.Kinematics().tips(joints), strict=True):
        data.qpos[:12] = pose.flatten().numpy()
        mujoco.mj_kinematics(model, data)
        hands = [data.body("left_hand"), data.body("right_hand")]
        assert np.allclose(tips, [hand.xpos + arms.LINKS[2] * hand.xmat[2::3] for hand in hands], atol=1e-6)


def test_reachable_cells_are_those_that_the_tips_reach():
    tips = arms.Kinematics().tips(random_joints(300_000)).flatten(0, 1)
    inside = (tips - torch.tensor(CORNER)) / CELL
    on_grid = ((inside > 0) & (inside < torch.tensor(SHAPE[::-1]))).all(-1)
    at_centre = ((inside % 1 - 0.5).abs() < 0.1).all(-1)
    reachable = reachable_cells().flatten()
    assert reachable.sum() == 4584
    assert not reachable_cells()[-1].any()
    assert reachable[Grid().cells(tips[on_grid & at_centre])].float().mean() > 0.95
    assert torch.isin(reachable.nonzero(), Grid().cells(tips[on_grid])).float().mean() > 0.99


@pytest.mark.parametrize("task", TASKS)
def test_layouts_keep_cubes_apart_and_goals_reachable(task):
    for seed in range(100):
        for difficulty in DIFFICULTIES.values():
            layout = generate_layout(np.random.default_rng(seed), task, difficulty)
            places = torch.tensor(np.array([cube.place for cube in layout.cubes]))
            assert torch.pdist(places).min() > 0.08
            assert reachable_cells().flatten()[Grid().cells(torch.tensor(layout.goal))]
            if task == "handover":
                giver, taker = (np.array([arms.BASE_X[arm], 0]) for arm in (layout.arm, 1 - layout.arm))
                assert np.linalg.norm(layout.goal[:2] - giver) > sum(arms.LINKS) + layout.goal_radius
                assert np.linalg.norm(layout.cubes[0].place - taker) > sum(arms.LINKS) + 0.05


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("seed", [TWO_CUBES, THREE_CUBES])
def test_episodes_start_at_rest(task, seed):
    env = make(4, seed, task=task)
    start = env.reset()
    for _ in range(10):
        step = wait(env)
        assert not any(flag.any() for flag in step.info.values())
        assert torch.allclose(step.obs, start, atol=1e-5)


def test_the_layout_stays_while_places_vary_by_episode():
    env = make(32, TWO_CUBES)
    first, second = env.reset(), env.reset()
    assert not first[:, 50:60].any(), "the spare cube reads as zeros"
    assert np.allclose(second[:, 60:], env.layout.goal)
    assert (first[:, 30:32] != second[:, 30:32]).all()
    assert 0.8 * JITTER < np.abs(second[:, 30:32].numpy() - env.layout.cubes[0].place).max() <= JITTER
    other = env.reset(seed=THREE_CUBES)
    assert other[:, 50:57].any() and not np.allclose(other[:, 60:], second[:, 60:])


def test_an_action_moves_its_own_joint_and_is_clipped():
    env = make(12)
    start = env.reset()[:, :12]
    moved = env.step(torch.eye(12)).obs[:, :12] - start
    strides = moved / torch.tensor(arms.STRIDE * 2)
    assert strides.argmax(1).tolist() == list(range(12)) and (strides.diag() > 0.1).all()
    env.reset()
    assert torch.allclose(env.step(5 * torch.eye(12)).obs[:, :12] - start, moved, atol=1e-6)


def test_random_arms_bump_cubes_within_the_bounds_and_without_faults():
    env, moving = make(32), 0
    space = env.observation_space
    for action in random_actions(100, 32):
        step = env.step(action, restart=False)
        assert step.valid.all()
        assert torch.equal(step.obs, env.readings.values), "nothing needed clipping"
        assert (step.obs.numpy() >= space.low).all() and (step.obs.numpy() <= space.high).all()
        moving += step.info["object_moving"].sum()
    assert 0 < moving < 0.1 * 3200
    assert step.truncated.all()


def test_push_pays_once_for_the_red_cube_on_the_table():
    env = make(4)
    x, y, z = env.layout.goal
    put_cube(env, 0, (x, y, z))
    put_cube(env, 1, (x, y, z + 0.025))
    put_cube(env, 2, (x, y, env.layout.cubes[1].half_size), cube=1)
    put_cube(env, 3, (x, y + env.layout.goal_radius + 0.002, z))
    step = wait(env)
    assert step.reward.tolist() == [1, 0, 0, 0]
    assert step.terminated.tolist() == step.info["success"].tolist() == [True, False, False, False]
    assert step.info["object_in_air"].tolist() == [False, True, False, False]
    assert wait(env).reward[0] == 0


@pytest.mark.parametrize("task", ["lift", "handover"])
def test_a_cube_that_flies_through_the_goal_is_no_success(task):
    env = make(task=task)
    put_cube(env, 0, env.layout.goal)
    step = wait(env)
    assert (step.obs[0, 30:33] - step.obs[0, 60:]).norm() < env.layout.goal_radius
    assert not step.terminated


def test_a_stacked_cube_is_not_in_the_air():
    env = make(2, task="stack")
    red, yellow = env.layout.cubes[:2]
    for world, (lower, upper) in enumerate([(1, 0), (0, 1)]):
        half = (red, yellow)[lower].half_size
        put_cube(env, world, (0, 0.25, half), lower)
        put_cube(env, world, (0, 0.25, half + red.half_size + yellow.half_size), upper)
    step = wait(env)
    assert not step.info["object_in_air"].any()
    assert step.terminated.tolist() == [True, False]


def test_a_tilted_cube_is_off_the_table_only_when_its_lowest_corner_is():
    env = make(40)
    corners = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0])] * 3).numpy() * env.layout.cubes[0].half_size
    rotation = np.empty(9)
    for world, quaternion in enumerate(np.random.default_rng(0).normal(size=(40, 4))):
        quaternion /= np.linalg.norm(quaternion)
        mujoco.mju_quat2Mat(rotation, quaternion)
        put_cube(
            env, world, (0, 0, (corners @ rotation[6:]).max() + (0.003, 0.005)[world % 2]), 0, quaternion
        )
    env.readings.update()
    assert env.readings.off_table()[:, 0].tolist() == [False, True] * 20


def test_a_thrown_cube_stays_on_the_table():
    env = make(4)
    for world, velocity in enumerate([(3, 0, 2), (-3, 0, 2), (0, 3, 2), (0, -3, 2)]):
        put_cube(env, world, (0, 0.2, 0.05))
        cube_columns(env.physics.qvel, 1)[world, 0, :3] = torch.tensor(velocity)
    wait(env, 25)
    assert (env.readings.centres[..., :2].abs() < torch.tensor(TABLE)).all()
    assert env.coverage.visits[3:].any()


def test_coverage_counts_the_cells_of_the_cubes_in_play():
    env = make(1, TWO_CUBES)
    put_cube(env, 0, (0.1, -0.25, env.layout.cubes[0].half_size))
    env.coverage.visits.zero_()
    wait(env)
    assert env.coverage.visits[0, 2, 15] == 1
    assert env.coverage.visits.sum() == env.coverage.visited() == 2


@pytest.mark.parametrize("television", [False, True])
def test_the_television_shows_noise_only_in_its_zone(television):
    env = make(2, television=television)
    arm = env.layout.arm
    yaw, out, up = arms.Kinematics().cylindrical(torch.tensor(env.layout.television).float())
    joints = torch.cat([yaw[arm, None], arms.bend(out[arm], up[arm], torch.tensor(1.5))])
    env.physics.qpos[0, 6 * arm : 6 * arm + 4] = joints
    first, second = wait(env), wait(env)
    assert first.info["noise_time"].tolist() == [True, False]
    assert first.obs.shape[1:] == env.observation_space.shape == (67 if television else 63,)
    assert (first.obs[0, 63:] != second.obs[0, 63:]).all()
    assert not first.obs[1, 63:].any()


def test_a_bad_action_voids_one_transition():
    env = make(2)
    action = torch.zeros(2, 12)
    action[1, 3] = torch.nan
    step = env.step(action)
    assert step.valid.tolist() == [True, False] and step.truncated.tolist() == [False, True]
    assert step.obs.isfinite().all() and step.final_obs.isfinite().all()
    assert wait(env).valid.all()


def test_hidden_masses_are_redrawn_unseen_for_the_cubes_of_restarted_worlds():
    env, plain = make(64, TWO_CUBES, hidden_masses=True), make(64, TWO_CUBES)
    assert torch.equal(env.readings.values, plain.readings.values)
    factors = env.randomisation.factors["masses"]
    cubes = factors[:, -3:-1].clone()
    assert (factors[:, :-3] == 1).all() and (factors[:, -1] == 1).all()
    assert 1 / 3 <= cubes.min() < 0.4 and 2.5 < cubes.max() <= 3
    env.reset(torch.arange(64) == 1)
    assert (factors[:, -3:-1] != cubes).all(1).nonzero().tolist() == [[1]]

    # In the air, a cube's mass and inertia show in how a given wrench accelerates it.
    for each in (env, plain):
        cube_columns(each.physics.qpos, 1)[:, 0] = torch.tensor([0, 0.25, 0.2, 1, 0, 0, 0])
        each.physics.fields["qfrc_applied"][:, [12, 17]] = torch.tensor([0.01, 1e-5]).double()
        wait(each)
    assert torch.allclose(
        plain.physics.qvel[:, [12, 17]] / env.physics.qvel[:, [12, 17]], factors[:, [-3]].double()
    )


def test_channels_are_named_through_added_noise():
    env = add_noise(RoboManip(television=True), "remote", size=2)
    names = env.observation_names
    assert len(set(names)) == len(names) == env.observation_space.shape[0]
    assert [names[index] for index in (6, 13, 29, 43, 60, 63, 68)] == [
        *("right_yaw.position", "left_shoulder.velocity", "right_tip.z", "cube1.qw"),
        *("goal.x", "television[0]", "screen[1]"),
    ]
    assert env.control_period == 0.04


@pytest.mark.parametrize("hidden_masses", [False, True])
def test_a_restored_state_continues_bit_for_bit(hidden_masses):
    settings = {"television": True, "hidden_masses": hidden_masses}
    env, restored = make(16, **settings), make(16, TWO_CUBES, **settings)
    actions = random_actions(130, 16)
    for action in actions[:60]:
        obs = env.step(action).obs
    file = io.BytesIO()
    torch.save(env.state_dict(), file)
    file.seek(0)
    assert torch.equal(restored.load_state_dict(torch.load(file, weights_only=True)), obs)
    for action in actions[60:]:
        assert torch.equal(env.step(action).obs, restored.step(action).obs)
    assert torch.equal(env.physics.state, restored.physics.state)
    assert torch.equal(env.coverage.visits, restored.coverage.visits)


def test_the_picture_shows_the_cube_and_the_goal_of_the_present_layout():
    env, goals = RoboManip(), []
    for seed in (TWO_CUBES, THREE_CUBES):
        env.reset(seed=seed)
        red, green, blue = env.render().astype(int).transpose(2, 0, 1)
        assert ((red > 120) & (green < 60) & (blue < 60)).sum() > 100
        goals.append((green > red + 30) & (green > blue + 30))
        assert goals[-1].sum() > 300
    assert (goals[0] ^ goals[1]).sum() > 300
    env.close()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_steps_arrive_on_the_gpu():
    env = make(4, device="cuda", television=True, engine="mujoco")
    step = env.step(random_actions(1, 4)[0].cuda())
    assert all(tensor.is_cuda for tensor in (*step[:-1], *step.info.values()))
    assert not env.physics.state.is_cuda


@pytest.mark.slow
def test_random_actions_rarely_push_the_cube_home():
    env = RoboManip(300)
    for seed in range(100, 106):
        env.reset(seed=seed)
        assert sum(env.step(action).terminated.sum() for action in random_actions(100, 300)) < 3

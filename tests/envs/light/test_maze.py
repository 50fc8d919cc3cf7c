import numpy as np
import pytest
import torch

from cig_envs.light.maze import LONGEST_WAY, MazeWorld
from cig_envs.light.tabular import steps_from
from cig_envs.light.tiles import VIEW_CHANNELS, WALL

UP, RIGHT, DOWN, LEFT = range(4)


def maze(seed=100, worlds=1, **settings):
    core = MazeWorld(worlds, **settings)
    core.reset(seed=seed)
    return core


def exits(core):
    """How many ways lead out of each tile."""
    successor = core.tables.successor
    return (successor != np.arange(len(successor))[:, None]).sum(axis=1)


@pytest.mark.parametrize("branching", [0, 0.1, 1])
def test_a_maze_is_a_tree_with_its_goal_in_the_farthest_dead_end(branching):
    core = maze(difficulty="hard", branching=branching)
    floor = (core.tiles != WALL).sum()
    steps = steps_from(core.tables.start, core.tables.successor)
    assert core.coverage.reachable.sum() == floor == exits(core).sum() / 2 + 1
    assert exits(core)[core.tables.solved] == 1
    assert steps[core.tables.solved] == steps.max() <= LONGEST_WAY


def test_branching_makes_dead_ends():
    winding, bushy = (
        sum(
            (exits(maze(seed, difficulty="easy", branching=branching)) == 1).sum() for seed in range(100, 110)
        )
        for branching in (0, 1)
    )
    assert bushy > 1.5 * winding


def test_walls_stop_the_agent_and_the_view_shows_which_moves_are_open():
    core = maze(worlds=4)
    before = core.reset()
    view = before[0, 2:VIEW_CHANNELS].view(5, 5)
    after = core.step(torch.tensor([UP, RIGHT, DOWN, LEFT])).obs
    is_open = view[[1, 2, 3, 2], [2, 3, 2, 1]] != WALL
    assert is_open.any() and not is_open[UP] and not is_open[LEFT]
    expected = torch.tensor([[-1, 0], [0, 1], [1, 0], [0, -1]]) * is_open[:, None] * 2 / 48
    torch.testing.assert_close((after - before)[:, :2], expected)


@pytest.mark.parametrize("seed", range(100, 105))
def test_the_television_changes_nothing_but_the_screen_at_its_tile(seed):
    on, off = maze(seed, 64, television=True), maze(seed, 64)
    screens = []
    for action in torch.randint(4, (200, 64), generator=torch.Generator().manual_seed(seed)):
        lit, dark = on.step(action), off.step(action)
        watching, screen = lit.info["noise_time"], lit.obs[:, VIEW_CHANNELS:]
        assert torch.equal(watching, dark.info["noise_time"])
        assert torch.equal(watching, screen.any(1))
        assert torch.equal(lit.obs[:, :VIEW_CHANNELS], dark.obs[:, :VIEW_CHANNELS])
        assert not dark.obs[:, VIEW_CHANNELS:].any()
        screens.append(screen[watching])
    shown = torch.cat(screens)
    assert len(shown) > 0.005 * 200 * 64
    assert len(shown.unique(dim=0)) == len(shown)


def test_the_picture_shows_the_screen_to_an_agent_at_the_television():
    core = maze(television=True)
    television = int(core.tables.noisy.argmax())
    stay = torch.tensor([core.tables.successor[television].tolist().index(television)])
    core.state.fill_(television)
    core.step(stay)
    first = core.render()
    core.step(stay)
    assert (core.render() != first).any()


@pytest.mark.parametrize("settings", [{"branching": 1.5}, {"branching": "0.5"}, {"television": "false"}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        MazeWorld(**settings)

import pytest
import torch

from cig_envs.light.noisy_grid import NoisyGridWorld
from cig_envs.light.tabular import steps_from
from cig_envs.light.tiles import WALL


def grid(seed=100, worlds=1, stream=0, **settings):
    core = NoisyGridWorld(worlds, **settings)
    core.reset(seed=seed, stream=stream)
    return core


def landings(core):
    """Where each world ends up, moving right from a teleporter far from the start."""
    core.state.fill_(int(core.tables.noisy.nonzero()[0][50]))
    core.step(torch.ones(core.num_envs, dtype=torch.int64))
    return core.state


@pytest.mark.parametrize("seed", range(100, 105))
def test_teleporters_block_nothing(seed):
    on, off = grid(seed), grid(seed, teleports=False)
    assert torch.equal(on.coverage.reachable, off.coverage.reachable)
    assert (on.coverage.reachable.numpy() == (on.tiles != WALL)).all()
    assert (on.tables.observation == off.tables.observation).all()


def test_a_teleport_is_random_and_never_gains_ground():
    walk = grid(teleports=False).tables
    steps = steps_from(walk.start, walk.successor)
    landed = landings(grid(worlds=500)).unique().numpy()
    assert len(landed) == 25
    assert steps[landed].max() <= steps[walk.noisy].min()
    assert walk.noisy[landed].sum() == 8


def test_an_inert_teleporter_is_floor():
    core = grid(worlds=20, teleports=False)
    assert (landings(core) == core.tables.noisy.nonzero()[0][50] + 1).all()


def test_streams_share_a_layout_but_not_their_teleports():
    first, second = grid(worlds=20), grid(worlds=20, stream=1)
    assert (first.tiles == second.tiles).all()
    assert not torch.equal(landings(first), landings(second))


@pytest.mark.parametrize("teleports", [True, False])
def test_noise_time_marks_a_teleporter_on_or_off(teleports):
    core = grid(teleports=teleports)
    right, down = torch.tensor([1]), torch.tensor([2])
    assert [bool(core.step(move).info["noise_time"]) for move in (right, right, down)] == [False, False, True]

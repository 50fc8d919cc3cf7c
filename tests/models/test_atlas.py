import itertools
import math

import pytest
import torch

from cig_robot.models.atlas import Atlas
from cig_robot.models.randomness import Randomness
from cig_robot.models.routes import STEP_COST, Routes

RANDOM = Randomness(torch.device("cpu"))


def plain(obs):
    return obs, torch.zeros(obs.shape[:-1])


def steps(*path):
    """`obs` and `next_obs` of a walk along a line."""
    return torch.tensor(list(itertools.pairwise(path)), dtype=torch.float32)[..., None].unbind(1)


def walk(atlas, obs, next_obs, metric=plain):
    atlas(obs, next_obs, metric, torch.ones(len(obs), dtype=torch.bool))
    atlas.refresh(metric, RANDOM)


@pytest.fixture
def corridor():
    """The left end, −3, is worn out. The right end, 4, was reached once, long ago."""
    atlas = Atlas(64, 1)
    walk(atlas, *steps(0, 1, 2, 3, 4, 3, 2, 1, 0))
    for _ in range(15):
        walk(atlas, *steps(0, -1, -2, -3, -2, -1, 0, 1, 0))
    return atlas


def test_rarity_follows_exact_counts_while_there_is_room(corridor):
    rarity = corridor(*steps(0, -3, 4, 9), plain, None).rarity
    assert rarity.tolist() == pytest.approx([16**-0.5, 2**-0.5, 1])


def test_progress_leads_back_to_a_frontier_that_was_left(corridor):
    reading = corridor(*steps(-3, -2, -1, 0, 1, 1, 0, -1), plain, None)
    assert reading.progress.tolist() == pytest.approx([1, 1, 1, 1, 0, -1, -1], abs=1e-3)
    assert reading.prospect.min() > 0.65


def test_a_move_that_cannot_be_repeated_stops_leading_anywhere():
    routes, worth = Routes(3), torch.tensor([-5.0, -5.0, 0.0])
    routes.add(torch.tensor([0, 1]), torch.tensor([1, 2]), torch.tensor([10.0, 1.0]))
    early = routes.prospects(worth, torch.tensor([10.0, 10.0, 1.0]))
    assert early.tolist() == pytest.approx([-11 * STEP_COST, -10 * STEP_COST, 0], rel=0.01)
    assert routes.prospects(worth, torch.tensor([10.0, 1e4, 1.0])).tolist() == [-5, -5, 0]


def test_a_merged_place_hands_on_its_routes():
    routes = Routes(4)
    routes.add(torch.tensor([0, 1]), torch.tensor([1, 3]), torch.ones(2))
    routes.merge(torch.tensor([1]), torch.tensor([2]))
    prospects = routes.prospects(torch.tensor([-5.0, -9, -5, 0]), torch.ones(4))
    assert prospects.tolist() == pytest.approx([-2 * STEP_COST, -9, -STEP_COST, 0], rel=0.01)


def test_a_full_atlas_spreads_over_new_ground_and_loses_no_visit():
    atlas = Atlas(64, 2)
    for shift in [0] * 20 + [10] * 20:
        obs = torch.rand(16, 2) * 5 + shift
        walk(atlas, obs, obs + 0.01)
    assert atlas.visits.sum() == 40 * 16
    assert (atlas.places[:, 0] > 7).float().mean() == pytest.approx(0.5, abs=0.15)


def test_places_that_a_new_metric_joins_become_one():
    atlas = Atlas(64, 2)
    for _ in range(3):
        obs = torch.randn(16, 2) * torch.tensor([0, 10])
        walk(atlas, obs, obs)
    assert (atlas.visits > 0).sum() > 30
    for _ in range(6):
        atlas.refresh(lambda obs: plain(obs * torch.tensor([1, 0])), RANDOM)
    assert atlas.visits[atlas.visits > 0].tolist() == [48]


def test_twins_are_found_among_other_places_while_there_is_room():
    atlas, line = Atlas(1024, 2), torch.arange(100.0)[:, None] * torch.tensor([0.1, 0])
    obs = torch.cat([line, torch.tensor([[4.5, 0.25], [4.8, 0.25]])])
    walk(atlas, obs, obs)
    assert (atlas.visits > 0).sum() == 102
    for _ in range(80):
        atlas.refresh(lambda obs: (obs * torch.tensor([1, 4]), 0.4 * (obs[:, 1] > 0)), RANDOM)
    assert (atlas.visits > 0).sum() == 101


def test_what_is_within_a_shared_blur_is_not_new(corridor):
    def blurred(obs):
        return obs, torch.full(obs.shape[:-1], 0.5)

    assert corridor(*steps(-2, -3.4), plain, None).rarity == pytest.approx(1)
    assert corridor(*steps(-2, -3.4), blurred, None).rarity == pytest.approx(1)
    corridor.refresh(blurred, RANDOM)
    assert corridor(*steps(-2, -3.4), blurred, None).rarity == pytest.approx(1 / math.sqrt(16))


@pytest.mark.parametrize(
    "to_the_left", [[(0, -1, -1, 0)], [(0, -1)] * 5], ids=["a wall turns it back", "the episode ends"]
)
def test_progress_leaves_a_rare_dead_end_for_a_place_with_an_untried_action(to_the_left):
    atlas = Atlas(64, 1, choices=2)
    for path in [(0, 1, 0)] * 10 + to_the_left:
        obs, next_obs = steps(*path)
        right = (next_obs > obs)[:, 0].long()
        atlas(obs, next_obs, plain, torch.ones(len(obs), dtype=torch.bool), torch.eye(2)[right])
        atlas.refresh(plain, RANDOM)
    assert atlas(*steps(0, 1), plain, None).progress.item() == pytest.approx(1, abs=1e-3)
    assert atlas(*steps(0, -1), plain, None).progress.item() == pytest.approx(-1, abs=1e-3)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_noisy_readings_of_a_state_share_a_place(noise):
    torch.manual_seed(0)
    atlas, states, random = Atlas(256, 24, choices=2), torch.eye(24) * 2, Randomness(torch.device("cpu"))
    for _ in range(80):
        # No step stays where it is, so the length of steps alone would pass for noise.
        start = torch.randint(24, (128,))
        obs, next_obs = states[torch.stack([start, (start + 1) % 24])] + noise * torch.randn(2, 128, 24)
        atlas(obs, next_obs, plain, torch.ones(128, dtype=torch.bool), torch.eye(2)[start % 2])
        atlas.refresh(plain, random)
    found = atlas.places[atlas.visits > 0].argmax(1).tolist()
    assert set(found) == set(range(24))
    assert len(found) <= (27 if noise else 24)  # A rare reading lies far out. Unchecked, noise fills all 256.

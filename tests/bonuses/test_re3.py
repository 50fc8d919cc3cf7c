import pytest
import torch
from torch.testing import assert_close

from cig_robot.bonuses import RE3
from cig_robot.models.neighbours import Neighbours
from cig_robot.models.randomness import Randomness
from cig_robot.models.reservoir import Reservoir


def test_the_reward_follows_the_third_neighbour_among_earlier_rollouts(rollout):
    bonus, seen = RE3(6, 2, latest_size=200), [rollout() for _ in range(3)]
    for data in seen:
        bonus.observe(*data)
        bonus.update()
    probe = rollout()
    query, *past = (bonus.encoder(bonus.normalise_obs(data[2].flatten(0, 1))) for data in (probe, *seen))
    assert query.shape[1] == 50
    expected = torch.cdist(query, torch.cat(past)).kthvalue(3).values.log1p()
    reward = bonus.score(*probe).flatten()
    assert_close(reward / reward.mean(), expected / expected.mean(), rtol=1e-4, atol=0)


def test_a_place_left_long_ago_is_still_familiar(teach, rollout):
    bonus = teach(RE3(6, 2, past_size=128, latest_size=32), updates=4, source=lambda: rollout(centre=10))
    teach(bonus, updates=8)
    assert bonus.score(*rollout(centre=-10)).mean() > 2 * bonus.score(*rollout(centre=10)).mean()


@pytest.mark.parametrize(("count", "rank"), [(1, 1), (40, 3), (1000, 3), (1000, 32)])
def test_the_search_is_exact(count, rank):
    points, queries = torch.randn(count + 9, 5), torch.randn(700, 5)
    present = torch.randperm(count + 9) < count
    neighbours = Neighbours(count + 9, 5, rank)
    neighbours.hold(points, present)
    expected = (queries[:, None] - points[present]).norm(dim=-1).kthvalue(rank).values
    assert_close(neighbours(queries), expected)


def test_the_reservoir_keeps_early_and_late_rows_alike():
    reservoir, random = Reservoir(1000, 1), Randomness(torch.device("cpu"))
    for rows in torch.arange(40_000.0).view(5, -1, 1):
        reservoir.add(rows, rows % 2 == 1, random)
    kept = reservoir.rows[:-1, 0]
    assert torch.equal(kept, 2.0 * reservoir.arrivals[:-1] - 1)
    assert len(kept.unique()) == 1000
    assert_close(kept.histc(8, 0, 40_000), torch.full((8,), 125.0), rtol=0.3, atol=0)

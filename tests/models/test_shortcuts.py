"""A CPU skips work by looking at values. It must get what any other device gets without looking."""

import pytest
import torch

from cig_robot import CIG
from cig_robot.models.distinct import on_distinct_rows
from cig_robot.models.routes import HORIZON, STEP_COST, Routes


def test_each_distinct_row_is_worked_out_once():
    # Rows of small whole numbers are the likeliest to share a weighted sum.
    rows, extra = torch.randint(3, (4000, 5)).float(), torch.randint(2, (4000,)).float()
    sizes = []

    def function(rows, extra):
        sizes.append(len(rows))
        return 2 * rows, -extra

    torch.testing.assert_close(on_distinct_rows(function, rows, extra), (2 * rows, -extra), rtol=0, atol=0)
    assert sizes == [len(torch.column_stack([rows, extra]).unique(dim=0))]


@pytest.mark.parametrize("length", [20, HORIZON + 20])
def test_prospects_reach_as_far_as_the_horizon_on_any_device(length, card):
    routes, worth = Routes(length), torch.full((length,), -5.0)
    routes.add(torch.arange(1, length), torch.arange(length - 1), torch.ones(length - 1))
    worth[0], moves = 0, torch.arange(length)
    seen = routes.prospects(worth, torch.ones(length))
    unseen = routes.to("cuda").prospects(worth.to("cuda"), torch.ones(length, device="cuda")).cpu()
    assert seen.equal(unseen)
    torch.testing.assert_close(unseen, torch.where(moves <= HORIZON, -STEP_COST * moves, -5))


def test_cig_pays_and_remembers_the_same_on_any_device(card):
    looking, blind, tiles = CIG(3, 1, places=256), CIG(3, 1, "cuda", places=256), torch.randn(40, 3)
    blind.load_state_dict(looking.state_dict())
    for reached in (10, 25, 40, 40):
        path = torch.randint(reached, (9, 8))
        steps = tiles[path[:-1]], (path[1:, :, None] % 2).float(), tiles[path[1:]], torch.zeros(8, 8)
        expected = blind.observe(*steps).cpu()
        blind.update()
        torch.testing.assert_close(looking.observe(*steps), expected, rtol=1e-3, atol=1e-6)
        looking.update()
    assert looking.atlas.visits.equal(blind.atlas.visits.cpu())
    assert looking.atlas.routes.traffic.equal(blind.atlas.routes.traffic.cpu())

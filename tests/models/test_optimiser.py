import copy
import math

import torch

from cig_robot.models.optimiser import Optimiser


def test_it_steps_like_adam_after_clipping():
    ours, inputs = torch.nn.Linear(3, 2), torch.randn(6, 5, 3) * torch.logspace(-2, 1, 6)[:, None, None]
    theirs = copy.deepcopy(ours)
    optimiser = Optimiser(ours.parameters(), 0.01, max_norm=2)
    adam = torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-6)
    for batch in inputs:
        optimiser.step(ours(batch).square().mean())
        adam.zero_grad()
        theirs(batch).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 2)
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_gradient_that_is_not_finite_changes_nothing():
    layer = torch.nn.Linear(3, 2)
    both = torch.nn.ModuleList([layer, Optimiser(layer.parameters(), 0.01)])
    before = copy.deepcopy(both.state_dict())
    both[1].step(layer(torch.full((3,), math.inf)).sum())
    torch.testing.assert_close(both.state_dict(), before, rtol=0, atol=0)


def test_a_copy_trains_its_own_weights():
    layer = torch.nn.Linear(3, 2)
    original = torch.nn.ModuleList([layer, Optimiser(layer.parameters(), 0.01)])
    twin, before = copy.deepcopy(original), layer.weight.clone()
    twin[1].step(twin[0](torch.ones(3)).sum())
    assert layer.weight.equal(before)
    torch.testing.assert_close(twin[0].weight, before - 0.01)

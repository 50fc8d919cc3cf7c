import pytest
import torch

from cig_robot.ppo.task_unit import TaskUnit

SHAPE = (50, 4)


@pytest.mark.parametrize(
    ("reward_of", "declared", "weight"),
    [
        (lambda effort, other: -effort @ torch.tensor([1.0, 3.0]), False, 0.1),
        (lambda effort, other: -other, True, 0.1),
        (lambda effort, other: -other, False, 1),
        (lambda effort, other: -effort.sum(-1) - 0.1 * other, False, 1),
        (lambda effort, other: -effort.sum(-1) + (other == other.max()), False, 1),
        (lambda effort, other: -torch.ones(SHAPE), False, 1),
    ],
    ids=["effort", "declared", "dense", "mostly effort", "one success", "constant"],
)
def test_a_task_counts_for_less_only_while_it_is_all_costs(reward_of, declared, weight):
    unit, effort = TaskUnit(0.9, 2), torch.rand(*SHAPE, 2)
    reward, never = reward_of(effort, torch.rand(SHAPE)), torch.zeros(SHAPE, dtype=torch.bool)
    unit.add(reward, reward * declared, effort, ~never, never)
    assert (unit.size() / unit()).item() == pytest.approx(weight)

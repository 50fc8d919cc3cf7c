import pytest
import torch

from cig_envs.light.combo_puzzle import BUTTONS, LOCKS, NEXT_LOCK, ComboPuzzle


@pytest.fixture
def puzzle():
    core = ComboPuzzle()
    core.reset(seed=100)
    return core


def press(core, *actions):
    """The lock in front and the pins lifted in each, as the observation shows them."""
    for action in actions:
        obs = core.step(torch.tensor([action])).final_obs[0]
    return int(obs[:LOCKS].argmax()), obs[LOCKS:].view(LOCKS, -1).sum(1).tolist()


def test_a_wrong_button_drops_three_pins(puzzle):
    code = puzzle.codes[0]
    assert press(puzzle, *code[:5]) == (0, [5, 0, 0])
    assert press(puzzle, (code[5] + 1) % BUTTONS) == (0, [2, 0, 0])
    assert press(puzzle, (code[2] + 1) % BUTTONS) == (0, [0, 0, 0])


def test_locks_keep_their_pins_while_the_agent_is_away(puzzle):
    assert press(puzzle, *puzzle.codes[0, :4], NEXT_LOCK, *puzzle.codes[1, :2]) == (1, [4, 2, 0])
    assert press(puzzle, NEXT_LOCK, NEXT_LOCK, puzzle.codes[0, 4]) == (0, [5, 2, 0])


def test_an_open_lock_stays_open(puzzle):
    assert press(puzzle, *puzzle.codes[0], *range(BUTTONS)) == (0, [12, 0, 0])


def test_only_the_last_pin_of_the_last_lock_pays(puzzle):
    first, second, third = puzzle.codes
    actions = [*first, NEXT_LOCK, *second, NEXT_LOCK, *third]
    assert [puzzle.step(torch.tensor([action])).reward for action in actions] == [0] * 37 + [1]

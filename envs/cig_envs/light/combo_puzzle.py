"""ComboPuzzle: three locks, each opened by a long secret sequence of buttons."""

import itertools

import numpy as np
import torch

from cig_envs.checks import level
from cig_envs.light import drawing
from cig_envs.light.tabular import Tables, TabularCore

CODE_LENGTH = {"easy": 3, "medium": 12, "hard": 20}
LOCKS = 3
BUTTONS = 4
NEXT_LOCK = BUTTONS  # the last action
SETBACK = 3


class ComboPuzzle(TabularCore):
    """Open every lock. An action presses a button of the lock in front, or turns to the next lock.

    The right button lifts the lock's next pin, and a wrong one drops the last three. A lock keeps
    its pins while the agent is at another, and once open it stays open.
    """

    def __init__(
        self,
        num_envs: int = 1,
        device: torch.device | str = "cpu",
        *,
        difficulty: str = "medium",
        max_episode_steps: int = 200,
    ) -> None:
        self.length = level(CODE_LENGTH, difficulty)
        super().__init__(
            num_envs, device, max_episode_steps, channels=LOCKS * (1 + self.length), actions=NEXT_LOCK + 1
        )

    def _tabulate(self, rng: np.random.Generator) -> Tables:
        self.codes = rng.integers(BUTTONS, size=(LOCKS, self.length))
        shape = (LOCKS,) + (self.length + 1,) * LOCKS
        facing, *pins_by_lock = np.indices(shape).reshape(len(shape), -1)
        pins, is_faced = np.stack(pins_by_lock), facing == np.arange(LOCKS)[:, None]
        movable = is_faced & (pins < self.length)
        wanted = np.take_along_axis(self.codes, pins.clip(max=self.length - 1), axis=1)

        successors = []
        for button in range(BUTTONS):
            pressed = np.where(wanted == button, pins + 1, (pins - SETBACK).clip(min=0))
            successors.append(np.ravel_multi_index((facing, *np.where(movable, pressed, pins)), shape))
        successors.append(np.ravel_multi_index(((facing + 1) % LOCKS, *pins), shape))

        lifted = pins.T[:, :, None] > np.arange(self.length)
        observation = np.hstack([is_faced.T, lifted.reshape(len(facing), -1)])
        return Tables(shape, 0, np.stack(successors, axis=1), observation, (pins == self.length).all(axis=0))

    def _draw(self) -> np.ndarray:
        """A row for each lock. The secret code shows as each pin's height."""
        facing, *pins = np.unravel_index(int(self.state[0]), self.tables.shape)
        canvas = drawing.Canvas(1)
        columns = np.linspace(0.2, 0.82, self.length)
        radius = min(0.42 * (columns[1] - columns[0]), 0.022)
        for lock, colour in enumerate(drawing.SERIES):
            middle = 0.19 + 0.31 * lock
            rows = middle + 0.06 * (np.arange(BUTTONS) - (BUTTONS - 1) / 2)
            for row in rows:
                canvas.line((row, 0.16), (row, 0.86), 0.0015, drawing.MIST)
            code = list(zip(rows[self.codes[lock]], columns, strict=True))
            for start, end in itertools.pairwise(code[: pins[lock]]):
                canvas.line(start, end, 0.005, colour)
            for pin, centre in enumerate(code):
                canvas.disc(centre, radius, colour if pin < pins[lock] else drawing.PAPER, colour)
            canvas.disc((middle, 0.925), 0.035, drawing.GOAL if pins[lock] == self.length else drawing.SLATE)
            if lock == facing:
                canvas.disc((middle, 0.08), 0.03, drawing.AGENT)
        return canvas.image()

"""MazeWorld: a maze full of dead ends, with an optional television."""

import numpy as np
import torch
from torch import Tensor

from cig_envs.checks import level, switch
from cig_envs.core import Outcome
from cig_envs.light import drawing
from cig_envs.light.tabular import Tables, steps_from
from cig_envs.light.tiles import FLOOR, MOVES, VIEW_CHANNELS, WALL, TileCore, walking

Cell = tuple[int, int]

JUNCTIONS_PER_SIDE = {"easy": 5, "medium": 24, "hard": 40}
LONGEST_WAY = 240  # steps from the start, so that every tile is in reach of an episode
SCREEN_SIDE = 4
SCREEN_CHANNELS = SCREEN_SIDE**2
TELEVISION_STEPS = range(4, 11)


class MazeWorld(TileCore):
    """Walk from one corner of a maze to its farthest dead end.

    `branching` runs from 0, for long winding corridors, to 1, for many short dead ends. With
    `television` on, one tile near the start shows new random pixels at each step spent on it.
    """

    def __init__(
        self,
        num_envs: int = 1,
        device: torch.device | str = "cpu",
        *,
        difficulty: str = "medium",
        max_episode_steps: int = 300,
        branching: float = 0.1,
        television: bool = False,
    ) -> None:
        self.junctions = level(JUNCTIONS_PER_SIDE, difficulty)
        if not isinstance(branching, int | float) or not 0 <= branching <= 1:
            raise ValueError(f"branching must be a number from 0 to 1, not {branching!r}")
        self.branching = branching
        self.television = switch("television", television)
        channels = VIEW_CHANNELS + SCREEN_CHANNELS
        super().__init__(num_envs, device, max_episode_steps, channels=channels, actions=len(MOVES))
        self.broadcast = torch.zeros(num_envs, SCREEN_CHANNELS, device=self.device)

    def _tabulate(self, rng: np.random.Generator) -> Tables:
        side = 2 * self.junctions + 1
        self.tiles = np.full((side, side), WALL)
        self.tiles[1, 1] = FLOOR
        for parent, child in _grow_tree(rng, self.junctions, self.branching):
            self.tiles[parent[0] + child[0] + 1, parent[1] + child[1] + 1] = FLOOR
            self.tiles[2 * child[0] + 1, 2 * child[1] + 1] = FLOOR
        start, successor = side + 1, walking(self.tiles)
        steps = steps_from(start, successor)
        television = np.arange(steps.size) == _television_tile(successor, steps)
        tables = self._place_goal(start, successor, steps, television)
        # The table holds 1 where the screen is lit, for `_observe` to multiply by the broadcast.
        lit = np.outer(television & self.television, np.ones(SCREEN_CHANNELS))
        return tables._replace(observation=np.hstack([tables.observation, lit]))

    def _advance(self, action: Tensor) -> Outcome:
        if self.television:
            self.broadcast.uniform_(generator=self.generator)
        return super()._advance(action)

    def _observe(self) -> Tensor:
        obs = super()._observe()
        if self.television:
            obs[:, VIEW_CHANNELS:].mul_(self.broadcast)
        return obs

    def _state(self) -> dict[str, Tensor]:
        return {**super()._state(), "broadcast": self.broadcast}

    def _draw(self) -> np.ndarray:
        canvas = self._canvas(self.television)
        screen = self._obs[0, VIEW_CHANNELS:].cpu().numpy().reshape(SCREEN_SIDE, SCREEN_SIDE, 1)
        if screen.any():
            side = len(self.tiles)
            canvas.blocks(np.array([[drawing.NOISE]]), (0.03 * side, 0.77 * side), 0.2 * side)
            canvas.blocks(screen * drawing.PAPER, (0.04 * side, 0.78 * side), 0.18 * side)
        return canvas.image()


def _grow_tree(rng: np.random.Generator, side: int, branching: float) -> list[tuple[Cell, Cell]]:
    """Join the cells of a square into a tree from its corner, and return its (parent, child) pairs.

    A passage runs on from its newest cell, or with probability `branching` the next one starts at
    any older cell. Cells are two steps apart, and one that would be past `LONGEST_WAY` is left out.
    """
    depth, growing, edges = {(0, 0): 0}, [(0, 0)], []
    while growing:
        index = int(rng.integers(len(growing))) if rng.random() < branching else -1
        row, column = parent = growing[index]
        beside = [(row + down, column + right) for down, right in MOVES]
        free = [cell for cell in beside if cell not in depth and min(cell) >= 0 and max(cell) < side]
        if not free or depth[parent] == LONGEST_WAY:
            growing.pop(index)
            continue
        child = free[rng.integers(len(free))]
        depth[child] = depth[parent] + 2
        growing.append(child)
        edges.append((parent, child))
    return edges


def _television_tile(successor: np.ndarray, steps: np.ndarray) -> int:
    """The nearest of the most walled-in tiles within a short walk: a dead end, if there is one.

    A wall lets an agent stay and watch, and in a dead end the television is on the way to nowhere.
    """
    near = np.flatnonzero(np.isin(steps, TELEVISION_STEPS) & (steps < steps.max()))
    walls = (successor[near] == near[:, None]).sum(axis=1)
    return int(near[np.lexsort((steps[near], -walls))[0]])

"""NoisyGridWorld: rooms and doors, with tiles that throw the agent back to a random place."""

import itertools

import numpy as np
import torch
from torch import Tensor

from cig_envs.checks import level, switch
from cig_envs.light.tabular import Tables, steps_from
from cig_envs.light.tiles import FLOOR, MOVES, TELEPORTER, VIEW_CHANNELS, WALL, TileCore, walking

# Crossing a room takes at most 14 steps, so even on "hard" every tile is in reach of an episode.
ROOMS_PER_SIDE = {"easy": 2, "medium": 9, "hard": 11}
ROOM = 7
PITCH = ROOM + 1
# Teleports land within this many steps of the start, and no teleporter is nearer than that.
LANDING_STEPS = 3
# The first room has a teleporter at each of these places, and any other room at one. They keep off
# a room's edge and enclose nothing, so teleporters never block a way.
RING = ((1, 2), (1, 4), (2, 1), (2, 5), (4, 1), (4, 5), (5, 2), (5, 4))


class NoisyGridWorld(TileCore):
    """Walk from the middle of a corner room to the farthest tile.

    On a teleporter the action is ignored, and the agent lands on a random tile near the start, where
    a ring of teleporters offers the same again. With `teleports` off, those tiles act as floor.
    """

    def __init__(
        self,
        num_envs: int = 1,
        device: torch.device | str = "cpu",
        *,
        difficulty: str = "medium",
        max_episode_steps: int = 300,
        teleports: bool = True,
    ) -> None:
        self.rooms = level(ROOMS_PER_SIDE, difficulty)
        self.teleports = switch("teleports", teleports)
        super().__init__(num_envs, device, max_episode_steps, channels=VIEW_CHANNELS, actions=len(MOVES))

    def _tabulate(self, rng: np.random.Generator) -> Tables:
        side = self.rooms * PITCH + 1
        self.tiles = np.full((side, side), WALL)
        for top, left in itertools.product(range(1, side, PITCH), repeat=2):
            room = self.tiles[top : top + ROOM, left : left + ROOM]
            room[:] = FLOOR
            for place in RING if top == left == 1 else [RING[rng.integers(len(RING))]]:
                room[place] = TELEPORTER
            if top > 1:
                self.tiles[top - 1, left + rng.integers(ROOM)] = FLOOR
            if left > 1:
                self.tiles[top + rng.integers(ROOM), left - 1] = FLOOR

        start = PITCH // 2 * (side + 1)
        teleporter, successor = self.tiles.ravel() == TELEPORTER, walking(self.tiles)
        steps = steps_from(start, successor, ends=teleporter)
        self._landings = self._tensor(np.flatnonzero((steps >= 0) & (steps <= LANDING_STEPS)))
        self._teleporter = self._tensor(teleporter)
        if self.teleports:
            # For planning, the start stands in for wherever a teleport lands.
            successor[teleporter] = start
        return self._place_goal(start, successor, steps, teleporter)

    def _move(self, action: Tensor) -> Tensor:
        walked = super()._move(action)
        if not self.teleports:
            return walked
        draw = torch.randint(len(self._landings), walked.shape, generator=self.generator, device=self.device)
        thrown = self._teleporter.index_select(0, self.state)
        return torch.where(thrown, self._landings.index_select(0, draw), walked)

    def _draw(self) -> np.ndarray:
        return self._canvas(self.teleports).image()

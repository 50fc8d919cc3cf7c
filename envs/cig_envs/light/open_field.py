"""OpenField-Sparse: a point mass on wide, gently rolling ground, with three hidden rewards."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cig_envs.checks import level
from cig_envs.core import Outcome
from cig_envs.light import drawing
from cig_envs.light.base import LightCore, unit_box

CELLS_PER_SIDE = {"easy": 8, "medium": 52, "hard": 96}
CELL = 4.0
RESPONSE = 0.2  # the share of the gap between velocity and thrust that closes in a step
REWARDS = 3
REWARD_RADIUS = 3.0
LONGEST_TOUR = 280.0  # through every reward, so that an episode has time for them all
WAVES = 8
WAVELENGTHS = (12.0, 40.0)
STEEPEST_PULL = 0.15  # of full thrust, so that no hill bars the way
FEELERS = 3.0 * np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])
CHANNELS = 4 + REWARDS + len(FEELERS)


class Rows(NamedTuple):
    """Views of the state, each `[values, worlds]`. Its first `CHANNELS` rows are the observation."""

    position: Tensor  # from -1 to 1
    velocity: Tensor
    found: Tensor
    ground: Tensor  # the heights at the feelers, then the pull of the slope
    cell: Tensor


ROW_COUNTS = (2, 2, REWARDS, len(FEELERS) + 2, 1)


class OpenField(LightCore):
    """Find all three rewards; each pays once an episode. An action is a thrust along rows and columns.

    The ground is a sum of plane waves. The agent feels its height nearby and is pulled downhill, but
    senses nothing of a reward until it is within `REWARD_RADIUS`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        device: torch.device | str = "cpu",
        *,
        difficulty: str = "medium",
        max_episode_steps: int = 400,
    ) -> None:
        self.cells_per_side = level(CELLS_PER_SIDE, difficulty)
        super().__init__(num_envs, device, max_episode_steps)
        self.half_width = self.cells_per_side * CELL / 2
        self.observation_space = unit_box(CHANNELS)
        self.action_space = unit_box(2)
        # Worlds come last, so that each operation runs along contiguous memory.
        self.state = torch.zeros(sum(ROW_COUNTS), num_envs, device=self.device)

    def rows(self) -> Rows:
        return Rows(*self.state.split_with_sizes(ROW_COUNTS))

    def _generate(self, rng: np.random.Generator) -> Tensor:
        heading, phase = rng.uniform(0, 2 * math.pi, (2, WAVES))
        direction = np.stack([np.cos(heading), np.sin(heading)])
        wave = direction * 2 * math.pi / rng.uniform(*WAVELENGTHS, WAVES)
        # Heights and slopes are linear in each wave's sine and cosine, so one product gives them all.
        self._wave = self._tensor(np.tile(wave, 2).T * self.half_width)
        self._phase = self._tensor(np.concatenate([phase, phase + math.pi / 2])[:, None])
        shift = FEELERS @ wave
        downhill = -wave * STEEPEST_PULL / np.linalg.norm(wave, axis=0).sum()
        self._readout = self._tensor(
            np.block([[np.cos(shift) / WAVES, np.sin(shift) / WAVES], [np.zeros_like(downhill), downhill]])
        )
        self.rewards = self._tensor(self._hide_rewards(rng)[:, :, None])
        self.state.zero_()
        self._survey(self.rows())
        self._start = self.state[:, :1].clone()
        return torch.ones(self.cells_per_side, self.cells_per_side, dtype=torch.bool)

    def _hide_rewards(self, rng: np.random.Generator) -> np.ndarray:
        """Places in the order of a short tour, well apart from each other and from the start."""
        while True:
            tour = np.vstack([np.zeros(2), rng.uniform(-0.9, 0.9, (REWARDS, 2))])
            gaps = np.linalg.norm(tour[:, None] - tour, axis=-1)
            is_spread = gaps[np.triu_indices(len(tour), 1)].min() > 0.4
            if is_spread and gaps.diagonal(1).sum() * self.half_width < LONGEST_TOUR:
                return tour[1:]

    def _ground(self, position: Tensor) -> Tensor:
        return self._readout @ torch.addmm(self._phase, self._wave, position).sin_()

    def _survey(self, rows: Rows) -> None:
        """Fill in what follows from the position."""
        side = self.cells_per_side
        rows.ground.copy_(self._ground(rows.position))
        row, column = (rows.position + 1).mul_(side / 2).floor_().clamp_(max=side - 1).chunk(2)
        torch.add(column, row, alpha=side, out=rows.cell)

    def _begin(self, mask: Tensor) -> None:
        torch.where(mask, self._start, self.state, out=self.state)

    def _advance(self, action: Tensor) -> Outcome:
        rows = self.rows()
        drive = rows.ground[len(FEELERS) :] + action.float().clamp(-1, 1).T
        fault = drive.sum(0).isnan()
        rows.velocity.lerp_(drive.nan_to_num_(), RESPONSE).clamp_(-1, 1)
        rows.position.add_(rows.velocity, alpha=1 / self.half_width).clamp_(-1, 1)
        self._survey(rows)
        squared_distance = (rows.position - self.rewards).square_().sum(1)
        new = squared_distance.lt_((REWARD_RADIUS / self.half_width) ** 2).gt_(rows.found)
        solved = rows.found.add_(new).amin(0).bool()
        return Outcome(new.sum(0), solved, {"success": solved.clone()}, fault)

    def _observe(self) -> Tensor:
        return self.state[:CHANNELS].T.clone(memory_format=torch.contiguous_format)

    def _cells(self) -> Tensor:
        return self.state[-1].long().unsqueeze(1)

    def _state(self) -> dict[str, Tensor]:
        return {"state": self.state}

    def _solve(self) -> Tensor:
        rows = self.rows()
        to_go = (self.rewards[rows.found.argmin(0), :, 0] - rows.position.T) * self.half_width
        # Aiming short by the distance that the body would coast keeps it from overshooting.
        return (to_go - rows.velocity.T / RESPONSE).clamp(-1, 1)

    def _draw(self) -> np.ndarray:
        along = torch.linspace(-1, 1, drawing.PIXELS // 2, device=self.device)
        height = self._ground(torch.cartesian_prod(along, along).T)[len(FEELERS) // 2]
        shade = (0.5 + height.cpu().numpy().reshape(len(along), -1, 1)).clip(0, 1)
        colours = np.array((196, 214, 176)) * (1 - shade) + np.array(drawing.PAPER) * shade
        cell = np.arange(len(along)) * self.cells_per_side // len(along)
        visited = self.coverage.visits.cpu().numpy()[cell][:, cell] > 0
        colours[visited] *= np.divide(drawing.TRAIL, drawing.PAPER)
        canvas = drawing.Canvas(2)
        canvas.blocks(colours)
        radius = max(REWARD_RADIUS / self.half_width, 0.035)
        for place, is_found in zip(self.rewards[..., 0] + 1, self.rows().found[:, 0], strict=True):
            canvas.disc(
                tuple(place.tolist()), radius, drawing.PAPER if is_found else drawing.GOAL, drawing.GOAL
            )
        canvas.disc(tuple((self.rows().position[:, 0] + 1).tolist()), 0.035, drawing.AGENT, drawing.PAPER)
        return canvas.image()

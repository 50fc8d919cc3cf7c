"""Worlds of square tiles: walking, looking around and drawing."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cig_envs.light import drawing
from cig_envs.light.tabular import Tables, TabularCore

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
VIEW_RADIUS = 2
VIEW_CHANNELS = 2 + (2 * VIEW_RADIUS + 1) ** 2

# How each kind of tile appears in the observation.
FLOOR, WALL, GOAL, TELEPORTER = 0.0, 1.0, -1.0, -0.5


def walking(tiles: np.ndarray) -> np.ndarray:
    """Where each move leads from each tile. A move into a wall stays put; the border is all wall."""
    here = np.arange(tiles.size).reshape(tiles.shape)
    ahead = np.stack([np.roll(here, (-down, -right), (0, 1)).ravel() for down, right in MOVES], axis=1)
    is_wall = tiles.ravel() == WALL
    return np.where(is_wall[ahead] | is_wall[:, None], here.reshape(-1, 1), ahead)


def views(tiles: np.ndarray) -> np.ndarray:
    """For each tile, its row and column scaled to ±1, then the tiles around it, row by row."""
    position = np.indices(tiles.shape).reshape(2, -1).T / (len(tiles) - 1) * 2 - 1
    window = (2 * VIEW_RADIUS + 1,) * 2
    around = sliding_window_view(np.pad(tiles, VIEW_RADIUS, constant_values=WALL), window)
    return np.hstack([position, around.reshape(tiles.size, -1)])


class TileCore(TabularCore):
    """An agent that walks a square of `tiles` in search of one goal."""

    tiles: np.ndarray

    def _place_goal(self, start: int, successor: np.ndarray, steps: np.ndarray, noisy: np.ndarray) -> Tables:
        """Finish the layout. No shortest way leads through the farthest tile, so it hides nothing."""
        self.tiles.flat[np.where(noisy, -1, steps).argmax()] = GOAL
        solved = self.tiles.ravel() == GOAL
        return Tables(self.tiles.shape, start, successor, views(self.tiles), solved, noisy)

    def _centre(self, tile: int) -> drawing.Point:
        row, column = divmod(tile, len(self.tiles))
        return row + 0.5, column + 0.5

    def _canvas(self, noise_is_on: bool) -> drawing.Canvas:
        """The tiles, tinted where any world has been, with the first world's agent."""
        colours = np.full((*self.tiles.shape, 3), drawing.PAPER)
        colours[self.coverage.visits.cpu().numpy() > 0] = drawing.TRAIL
        colours[self.tiles == WALL] = drawing.SLATE
        colours.reshape(-1, 3)[self.tables.noisy] = drawing.NOISE if noise_is_on else drawing.MIST
        canvas = drawing.Canvas(len(self.tiles))
        canvas.blocks(colours)
        radius = max(0.45, len(self.tiles) / 60)
        canvas.disc(self._centre(int(self.tables.solved.argmax())), radius, drawing.GOAL, drawing.PAPER)
        canvas.disc(self._centre(int(self.state[0])), radius, drawing.AGENT, drawing.PAPER)
        return canvas

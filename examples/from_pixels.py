"""A sparse task seen only through a camera: fetch the key, pass the door and reach the goal.

python examples/from_pixels.py [STEPS [SEED ...]] trains with CIG and with no bonus, on each seed.
"""

import sys

import gymnasium as gym
import numpy as np

import cig_robot

PLAN = """
###########
#A..#....K#
#...#.....#
#.........#
#...#.....#
##D########
#...#.....#
#...#.....#
#.........#
#...#....G#
###########
"""
COLOURS = {
    ".": (0, 0, 0),
    "#": (110, 110, 110),
    "A": (255, 60, 60),
    "K": (255, 220, 0),
    "D": (60, 90, 255),
    "G": (0, 220, 0),
}
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
TILE = 3


class KeyAndDoor(gym.Env):
    """Only the goal pays. The shortest way there takes 34 steps, and an episode has 100."""

    observation_space = gym.spaces.Box(0, 255, (11 * TILE, 11 * TILE, 3), np.uint8)
    action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tiles, self.has_key, self.steps = {}, False, 0
        self.picture = np.zeros(self.observation_space.shape, np.uint8)
        for row, line in enumerate(PLAN.split()):
            for column, tile in enumerate(line):
                self.place(tile, row, column)
        return self.picture.copy(), {}

    def step(self, action):
        (row, column), (down, right) = self.agent, MOVES[action]
        ahead = self.tiles[row + down, column + right]
        if ahead != "#" and (ahead != "D" or self.has_key):
            self.place(".", row, column)
            self.place("A", row + down, column + right)
        self.has_key |= ahead == "K"
        self.steps += 1
        solved = ahead == "G"
        return self.picture.copy(), float(solved), solved, self.steps == 100, {"is_success": solved}

    def place(self, tile, row, column):
        self.tiles[row, column] = tile
        self.picture[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE] = COLOURS[tile]
        if tile == "A":
            self.agent = row, column


def success_rate(bonus, steps, seed):
    run = cig_robot.train(KeyAndDoor, bonus=bonus, steps=steps, seed=seed, progress=False)
    rate = cig_robot.evaluate(run, episodes=100, env=KeyAndDoor)["success_rate"]
    print(f"{bonus:>4}, seed {seed}: solves {rate:.0%} of episodes, after {run.summary['seconds']:.0f} s")
    return rate


if __name__ == "__main__":
    steps, *seeds = [int(float(word)) for word in sys.argv[1:]] or [100_000]
    for seed in seeds or (100, 101, 102):
        for bonus in ("cig", "none"):
            success_rate(bonus, steps, seed)

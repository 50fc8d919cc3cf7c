"""CausalChains: a panel of objects, most of which light only once their hidden causes are lit."""

import math

import numpy as np
import torch

from cig_envs.checks import level
from cig_envs.light import drawing
from cig_envs.light.tabular import Tables, TabularCore

CHAIN_LENGTH = {"easy": 2, "medium": 12, "hard": 16}
CHAINS = 3
LAMPS = 2  # distractors that switch freely and cause nothing
DUDS = 3  # distractors that never light


class CausalChains(TabularCore):
    """Light every object of three hidden chains. An action pokes one object.

    A dark object lights if its causes are lit: the one before it in its chain and, for one object of
    each chain, another in a neighbouring chain. A lit one goes dark, with everything that needs it.
    """

    def __init__(
        self,
        num_envs: int = 1,
        device: torch.device | str = "cpu",
        *,
        difficulty: str = "medium",
        max_episode_steps: int = 200,
    ) -> None:
        self.length = level(CHAIN_LENGTH, difficulty)
        self.objects = CHAINS * self.length + LAMPS + DUDS
        super().__init__(num_envs, device, max_episode_steps, channels=self.objects, actions=self.objects)

    def _tabulate(self, rng: np.random.Generator) -> Tables:
        # A lamp is a chain of one, so a state is how far each lamp and chain is lit.
        lengths = (1,) * LAMPS + (self.length,) * CHAINS
        shape = tuple(length + 1 for length in lengths)
        lit = np.indices(shape).reshape(len(shape), -1).T
        members = [(chain, depth) for chain, length in enumerate(lengths) for depth in range(length)]
        links = self._draw_links(rng)
        self.object_at = dict(zip(members, rng.permutation(self.objects).tolist(), strict=False))
        self.causes = [((chain, depth - 1), (chain, depth)) for chain, depth in members if depth] + links

        successor = np.tile(np.arange(len(lit))[:, None], self.objects)
        observation = np.zeros((len(lit), self.objects), np.float32)
        for (chain, depth), index in self.object_at.items():
            observation[:, index] = lit[:, chain] > depth
            after = lit.copy()
            after[:, chain] = np.where(lit[:, chain] == depth, depth + 1, np.minimum(lit[:, chain], depth))
            # A broken link darkens only an upper half, which holds no link's cause: one pass is enough.
            for (cause_chain, cause_depth), (effect_chain, effect_depth) in links:
                limit = np.where(after[:, cause_chain] > cause_depth, self.length, effect_depth)
                after[:, effect_chain] = np.minimum(after[:, effect_chain], limit)
            successor[:, index] = np.ravel_multi_index(tuple(after.T), shape)
        return Tables(shape, 0, successor, observation, (lit[:, LAMPS:] == self.length).all(axis=1))

    def _draw_links(self, rng: np.random.Generator) -> list[tuple[tuple[int, int], tuple[int, int]]]:
        """(cause, effect) pairs across chains, from the lower half of one to the upper of the next."""
        half = self.length // 2
        causes = rng.integers(half, size=CHAINS).tolist()
        effects = rng.integers(half, self.length, CHAINS).tolist()
        order = (LAMPS + rng.permutation(CHAINS)).tolist()
        return [((order[link - 1], causes[link]), (order[link], effects[link])) for link in range(CHAINS)]

    def _draw(self) -> np.ndarray:
        """The hidden structure: chains run upwards, over a row of distractors."""
        lit = self.tables.observation[int(self.state[0])] > 0
        canvas = drawing.Canvas(1)
        spacing = 0.72 / (self.length - 1)
        radius = min(0.45 * spacing, 0.035)

        def place(chain: int, depth: int) -> drawing.Point:
            sway = 0.04 * math.sin(1.3 * depth + chain)
            return 0.79 - depth * spacing, (chain - LAMPS + 0.6) / (CHAINS + 0.2) + sway

        for cause, effect in self.causes:
            colour = drawing.SERIES[cause[0] - LAMPS] if lit[self.object_at[cause]] else drawing.MIST
            canvas.line(place(*cause), place(*effect), 0.005 if cause[0] == effect[0] else 0.003, colour)
        for (chain, depth), index in self.object_at.items():
            if chain < LAMPS:
                centre, colour = (0.92, 0.26 + 0.12 * chain), drawing.GOLD
            else:
                centre, colour = place(chain, depth), drawing.SERIES[chain - LAMPS]
            canvas.disc(centre, radius, colour if lit[index] else drawing.PAPER, colour)
        for dud in range(DUDS):
            canvas.disc((0.92, 0.26 + 0.12 * (LAMPS + dud)), radius, drawing.MIST)
        return canvas.image()

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from cig_robot.bonuses.base import Bonus, Transitions
from cig_robot.settings.checked import Checked


class Counter(gym.Env):
    """Counts 0, 1, 2 and ends. The second channel repeats the action that it took."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-2, 2, (1,))

    def __init__(self, truncates=False, last=2, diverges=False):
        self.truncates, self.last, self.diverges = truncates, last, diverges

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.count += 1
        ended = self.count == 2
        obs = np.array([self.last if ended else self.count, np.clip(action[0], -2, 2)], np.float32)
        info = {"faulty_step": ended and self.diverges}
        return obs, 0.0, ended and not self.truncates, ended and self.truncates, info


class Corridor(gym.Env):
    """A goal ten steps away pays 1 and ends the episode. An action below 0 waits."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place, self.time = self.place + int(action[0] > 0), self.time + 1
        arrived = self.place == 10
        return np.array([self.place / 10], np.float32), float(arrived), arrived, self.time == 50, {}

    @classmethod
    def steps_taken_by(cls, policy):
        env, ended = cls(), False
        obs, _ = env.reset()
        while not ended:
            obs, _, arrived, late, _ = env.step(policy(obs))
            ended = arrived or late
        return env.time


class Spy(Bonus):
    """Keeps what it is shown. Until its first update it pays `scale` / 100 times the count reached."""

    default_settings = Checked()

    def _build(self):
        self.observed, self.scored, self.updates = [], [], []

    def _raw_reward(self, batch, remember, ordered):
        (self.observed if remember else self.scored).append(batch)
        return batch.next_obs[..., 0].abs()

    def _learn(self):
        self.updates.append(int(self.rows_seen))
        return {}

    def rows(self, batches=None):
        """The valid transitions, flat."""
        batches = self.observed if batches is None else batches
        kept = [[field[batch.valid] for field in batch] for batch in batches]
        return Transitions(*map(torch.cat, zip(*kept, strict=True)))

    def moves(self, batches=None):
        """Each (count, next count, done) that it saw."""
        rows = self.rows(batches)
        columns = torch.stack([rows.obs[:, 0], rows.next_obs[:, 0], rows.done.float()], 1)
        return {tuple(round(value, 3) for value in row) for row in columns.tolist()}

    def assert_saw_the_actions_taken(self, batches=None):
        rows = self.rows(batches)
        # Its columns run from −1 to 1.
        torch.testing.assert_close(2 * rows.action[:, 0], rows.next_obs[:, 1], atol=1e-4, rtol=0)


@pytest.fixture
def counter():
    return Counter


@pytest.fixture
def corridor():
    return Corridor


@pytest.fixture
def spy():
    return lambda *given, **settings: Spy(
        *(given or (Counter.observation_space, Counter.action_space)), **settings
    )


@pytest.fixture
def same_state():
    def compare(first, second):
        first, second = first.state_dict(), second.state_dict()
        return all(torch.equal(first[name], second[name]) for name in first)

    return compare

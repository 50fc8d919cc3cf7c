"""CIG around a vector environment, for a learner that knows no bonus. An optional argument sets the steps."""

import sys

import gymnasium as gym
import numpy as np

from cig_robot import CIG
from cig_robot.integrations.gymnasium import BonusWrapper

steps = int(float(sys.argv[1])) if len(sys.argv) > 1 else 100_000
envs = gym.make_vec("FrozenLake8x8-v1", 64, is_slippery=False, vector_kwargs={"autoreset_mode": "Disabled"})
bonus = CIG(envs.single_observation_space, envs.single_action_space)
envs = BonusWrapper(envs, bonus)

# Tabular Q-learning.
q, random, goals = np.zeros((64, 4)), np.random.default_rng(0), 0
obs, _ = envs.reset(seed=0)
for _ in range(steps // envs.num_envs):
    action = (q[obs] + 0.01 * random.gumbel(size=(envs.num_envs, 4))).argmax(1)
    next_obs, reward, terminated, truncated, info = envs.step(action)
    q[obs, action] = reward + 0.99 * ~terminated * q[next_obs].max(1)
    goals += np.count_nonzero(reward - info["bonus"] > 0.5)
    obs, done = next_obs, terminated | truncated
    if done.any():
        obs, _ = envs.reset(options={"reset_mask": done})
print(f"The bonus has seen {int(bonus.rows_seen):,} steps. The goal was reached {goals:,} times.")

"""CIG in a Stable-Baselines3 SAC script with HER. An optional argument sets the steps."""

import sys

import gymnasium as gym
import gymnasium_robotics
from stable_baselines3 import SAC, HerReplayBuffer

from cig_robot import CIG
from cig_robot.integrations.sb3 import BonusCallback

steps = int(float(sys.argv[1])) if len(sys.argv) > 1 else 20_000
gym.register_envs(gymnasium_robotics)
env = gym.make("PointMaze_UMaze-v3")
# HER can sample only once an episode has ended, which takes 300 steps here.
model = SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, learning_starts=300, verbose=1)
bonus = CIG(model.observation_space, model.action_space, model.device)
model.learn(steps, callback=BonusCallback(bonus))
print(f"The bonus has seen {int(bonus.rows_seen):,} steps.")

"""CIG in a Stable-Baselines3 PPO script, saved and resumed. An optional argument sets the steps."""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from cig_robot import CIG
from cig_robot.integrations.sb3 import BonusCallback

steps = int(float(sys.argv[1])) if len(sys.argv) > 1 else 200_000
env = VecNormalize(make_vec_env("MountainCar-v0", n_envs=16), norm_reward=False)
model = PPO("MlpPolicy", env, n_steps=128, batch_size=256, device="cpu", verbose=1)
bonus = CIG(model.observation_space, model.action_space)
model.learn(steps // 2, callback=BonusCallback(bonus))
model.save("ppo_car")  # The bonus is in it.

model = PPO.load("ppo_car", env, device="cpu")
bonus = CIG(model.observation_space, model.action_space)
model.learn(steps // 2, callback=BonusCallback(bonus), reset_num_timesteps=False)
print(f"The bonus has seen {int(bonus.rows_seen):,} steps.")

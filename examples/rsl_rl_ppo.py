"""CIG in an rsl_rl script. An optional argument sets the steps.

With Isaac Lab or mjlab, the environment and the runner are theirs, and only `add_bonus` is new.
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from cig_robot import CIG
from cig_robot.integrations.rsl_rl import add_bonus


class Worlds(VecEnv):
    """Copies of a Gymnasium environment with flat observations and symmetric action bounds."""

    def __init__(self, make_env, num_envs, seed=None):
        self.envs = gym.vector.SyncVectorEnv([make_env] * num_envs, autoreset_mode="SameStep")
        self.num_envs, self.device, self.cfg = num_envs, "cpu", {}
        (self.num_actions,) = self.envs.single_action_space.shape
        self.clip_actions = float(self.envs.single_action_space.high[0])
        self.obs, _ = self.envs.reset(seed=seed)

    def get_observations(self):
        return TensorDict({"policy": torch.tensor(self.obs)}, self.num_envs)

    def step(self, actions):
        actions = actions.clamp(-self.clip_actions, self.clip_actions).numpy()
        self.obs, reward, terminated, truncated, info = self.envs.step(actions)
        done, final_obs = terminated | truncated, self.get_observations()
        if done.any():
            final_obs["policy"][done] = torch.tensor(np.stack(info["final_obs"][done]))
        extras = {"time_outs": torch.tensor(truncated & ~terminated), "final_obs": final_obs}
        return self.get_observations(), torch.tensor(reward).float(), torch.tensor(done), extras


def make_runner(env, steps_per_env=32, log_dir=None, device="cpu"):
    network = {"class_name": "MLPModel", "hidden_dims": [64, 64], "obs_normalization": True}
    config = {
        "num_steps_per_env": steps_per_env,
        "save_interval": 50,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO"},
        "actor": {**network, "distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }
    return OnPolicyRunner(env, config, log_dir, device)


if __name__ == "__main__":
    steps = int(float(sys.argv[1])) if len(sys.argv) > 1 else 200_000
    runner = make_runner(Worlds(lambda: gym.make("cig_envs:OpenField-Sparse-v0"), 16), 128, "runs/rsl_rl")
    bonus = add_bonus(runner, CIG)
    runner.learn(max(steps // (16 * 128), 1))
    print(f"The bonus has seen {int(bonus.rows_seen):,} steps.")

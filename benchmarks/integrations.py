"""A sparse task through each adapter, with and without CIG at its default settings.

python benchmarks/integrations.py [CASE ...]    # updates results/integrations.json, prints a table
"""

import argparse
import contextlib
import io
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.classic_control import Continuous_MountainCarEnv
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import cig_robot
from cig_robot import CIG
from cig_robot.integrations.gymnasium import BonusWrapper
from cig_robot.integrations.rsl_rl import add_bonus
from cig_robot.integrations.sb3 import BonusCallback
from reporting import installation, read_results, table, write_results

SEEDS = (100, 101, 102)
WORLDS = 16
EPISODE_STEPS = 200
LAST_EPISODES = 50

MakeEnv = Callable[[], gym.Env[Any, Any]]


class Outcomes(gym.Wrapper[Any, Any, Any, Any]):
    """Pays 1 for a success that ends the episode and nothing else, and notes how each episode ends."""

    def __init__(self, env: gym.Env[Any, Any], outcomes: list[bool]) -> None:
        super().__init__(gym.wrappers.TimeLimit(env, EPISODE_STEPS))
        self.outcomes = outcomes

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        success = bool(terminated and float(reward) > 0)
        if terminated or truncated:
            self.outcomes.append(success)
        return obs, float(success), terminated, truncated, info


def car() -> gym.Env[Any, Any]:
    return Continuous_MountainCarEnv()


def weak_car() -> gym.Env[Any, Any]:
    env = Continuous_MountainCarEnv()
    env.power = 0.001  # That of MountainCar-v0.
    return env


def causeway() -> gym.Env[Any, Any]:
    return FrozenLakeEnv(desc=["SFFFFF", "HHHHHF", "FFFFFF", "FHHHHH", "FFFFFG"], is_slippery=False)


class Maze(gym.Wrapper[Any, Any, Any, Any]):
    """One small maze. The seeds that a trainer gives its worlds would each draw another."""

    def __init__(self) -> None:
        super().__init__(gym.make("cig_envs:MazeWorld-v3", difficulty="easy", branching=0))
        self.env.reset(seed=100)

    def reset(self, **_: Any) -> Any:
        return self.env.reset()


def _sb3(kind: Any, make_env: MakeEnv, curious: bool, seed: int, steps: int, **settings: Any) -> None:
    env = DummyVecEnv([make_env] * WORLDS)
    env = VecNormalize(env, norm_obs=isinstance(env.observation_space, gym.spaces.Box), norm_reward=False)
    model = kind("MlpPolicy", env, seed=seed, device="cpu", **settings)
    model.learn(steps, BonusCallback(CIG(env.observation_space, env.action_space)) if curious else None)


def sb3_ppo(*run: Any) -> None:
    _sb3(PPO, *run, n_steps=128, batch_size=256, learning_rate=1e-3, ent_coef=0.05)


def sb3_sac(*run: Any) -> None:
    small = {"net_arch": [64, 64]}
    _sb3(SAC, *run, batch_size=128, learning_rate=3e-3, tau=0.05, ent_coef="auto_0.01", policy_kwargs=small)


def rsl_rl(make_env: MakeEnv, curious: bool, seed: int, steps: int) -> None:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "rsl_rl_ppo.py"))
    with contextlib.redirect_stdout(io.StringIO()):
        runner = example["make_runner"](example["Worlds"](make_env, WORLDS, seed), 128)
    if curious:
        add_bonus(runner, CIG)
    runner.learn(steps // (128 * WORLDS))


def wrapper(make_env: MakeEnv, curious: bool, seed: int, steps: int) -> None:
    """The learner is this project's PPO with no bonus of its own, which sees only the wrapper's rewards."""
    envs: Any = gym.vector.SyncVectorEnv([make_env] * 64)
    if curious:
        envs = BonusWrapper(envs, CIG(envs.single_observation_space, envs.single_action_space))
    with tempfile.TemporaryDirectory() as out:
        settings = {"bonus": "none", "device": "cpu", "eval_every": 0, "progress": False}
        cig_robot.train(lambda: envs, steps=steps, seed=seed, out=out, **settings)


class Case(NamedTuple):
    trainer: Callable[[MakeEnv, bool, int, int], None]
    task: MakeEnv
    steps: int


CASES = {
    "sb3_ppo": Case(sb3_ppo, Maze, 163_840),
    "sb3_ppo_pits": Case(sb3_ppo, causeway, 122_880),
    "sb3_sac": Case(sb3_sac, car, 40_960),
    "rsl_rl": Case(rsl_rl, weak_car, 122_880),
    "wrapper": Case(wrapper, weak_car, 122_880),
}


def measure(name: str, curious: bool, seed: int) -> dict[str, Any]:
    (trainer, task, steps), outcomes = CASES[name], []
    torch.manual_seed(seed)
    start = time.process_time()
    trainer(lambda: Outcomes(task(), outcomes), curious, seed, steps)
    return {
        "bonus": "cig" if curious else "none",
        "seed": seed,
        "steps": steps,
        "success_rate": float(np.mean(outcomes[-LAST_EPISODES:])),
        "successes": int(sum(outcomes)),
        "episodes": len(outcomes),
        "cpu_seconds": round(time.process_time() - start, 1),
    }


def print_table(runs: dict[str, list[dict[str, Any]]]) -> None:
    def rates(rows: list[dict[str, Any]], bonus: str) -> str:
        return ", ".join(f"{row['success_rate']:.0%}" for row in rows if row["bonus"] == bonus)

    lines = (
        [name, f"{rows[0]['steps']:,}", rates(rows, "none"), rates(rows, "cig")]
        for name, rows in runs.items()
    )
    print(table(["Case", "Steps", "No bonus", "CIG"], lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    names = parser.parse_args().cases
    if unknown := set(names) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {', '.join(CASES)}")
    torch.set_num_threads(1)
    runs = read_results("integrations").get("runs", {})
    for name in names:
        runs[name] = [measure(name, curious, seed) for curious in (False, True) for seed in SEEDS]
        write_results("integrations", {"installation": installation(), "runs": runs})
    print_table(runs)


if __name__ == "__main__":
    main()

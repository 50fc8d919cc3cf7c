"""How fast the six environments step, what random actions do in them, and what a script solves.

    python benchmarks/environments.py {speed,coverage} [--env ID ...] [--seeds N ...]
    python benchmarks/environments.py scripted

Results replace their own entries in results/environments.json.
"""

import argparse
import itertools
import json
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import cig_envs
from cig_envs.robomanip import RoboManip
from cig_envs.robomanip.layout import TASKS
from cig_envs.robomanip.scripted import ScriptedController
from reporting import processor, read_results, write_results

SPEED_WORLDS = (1, 64, 256, 1024)
SPEED_ROUNDS = 5
ROUND_SECONDS = 0.2
COVERAGE_WORLDS = 64
COVERAGE_STEPS = 1_000_000
COVERAGE_SEEDS = range(100, 105)
SCRIPTED_SEEDS = range(100, 200)
NOISE_OFF = {"NoisyGridWorld-v0": {"teleports": False}}


def random_actions(space: gym.Space[Any], steps: int, worlds: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    if isinstance(space, gym.spaces.Box):
        return rng.uniform(space.low, space.high, (steps, worlds, *space.shape)).astype(np.float32)
    assert isinstance(space, gym.spaces.Discrete)
    return rng.integers(space.n, size=(steps, worlds))


def calls_per_second(step: Callable[[Any], object], actions: Iterable[Any]) -> float:
    """The median of several rounds, in the process's CPU time, which counts every thread."""
    endless, rates = itertools.cycle(actions), []
    for _ in range(1 + SPEED_ROUNDS):
        calls, start = 0, time.process_time()
        while (seconds := time.process_time() - start) < ROUND_SECONDS:
            step(next(endless))
            calls += 1
        rates.append(calls / seconds)
    return statistics.median(rates[1:])  # the first round warms up


def core_speed(env_id: str, worlds: int) -> float:
    core = cig_envs.make_core(env_id, worlds)
    core.reset(seed=100)
    actions = torch.from_numpy(random_actions(core.action_space, 256, worlds, 100))
    return worlds * calls_per_second(core.step, actions)


def gymnasium_speed(env_id: str, worlds: int) -> float:
    """One world goes through `gym.make`, with its usual wrappers, and more through `gym.make_vec`."""
    if worlds == 1:
        env = gym.wrappers.Autoreset(gym.make(env_id))
        env.reset(seed=100)
        return calls_per_second(env.step, random_actions(env.action_space, 256, 1, 100)[:, 0])
    envs = gym.make_vec(env_id, worlds)
    envs.reset(seed=100)
    return worlds * calls_per_second(envs.step, random_actions(envs.single_action_space, 256, worlds, 100))


def speed(env_id: str) -> dict[str, Any]:
    return {
        "machine": f"{processor()}, one thread, torch {torch.__version__}",
        "core": {worlds: round(core_speed(env_id, worlds)) for worlds in SPEED_WORLDS},
        "gymnasium": {worlds: round(gymnasium_speed(env_id, worlds)) for worlds in SPEED_WORLDS},
    }


def random_run(env_id: str, seed: int, **settings: Any) -> dict[str, float]:
    core = cig_envs.make_core(env_id, COVERAGE_WORLDS, **settings)
    core.reset(seed=seed)
    actions = random_actions(core.action_space, COVERAGE_STEPS // COVERAGE_WORLDS, COVERAGE_WORLDS, seed)
    totals: Counter[str] = Counter()
    for action in torch.from_numpy(actions):
        step = core.step(action)
        flags = {"episodes": step.terminated | step.truncated, "faults": ~step.valid, **step.info}
        totals.update({name: int(flag.sum()) for name, flag in flags.items()})
    core.close()
    return {
        "reachable": int(core.coverage.reachable.sum()),
        "coverage": round(core.coverage.fraction().item(), 4),
        **{name: totals.pop(name) for name in ("episodes", "faults", "success")},
        **{name: round(count / COVERAGE_STEPS, 4) for name, count in totals.items()},
    }


def coverage(env_id: str, seeds: Iterable[int]) -> dict[str, Any]:
    variants: dict[str, dict[str, Any]] = {"default": {}}
    if env_id in NOISE_OFF:
        variants["noise_off"] = NOISE_OFF[env_id]
    results: dict[str, Any] = {"seeds": list(seeds)}
    for variant, settings in variants.items():
        runs = [random_run(env_id, seed, **settings) for seed in results["seeds"]]
        results[variant] = {key: [run[key] for run in runs] for key in runs[0]}
    return results


def scripted(seeds: Iterable[int]) -> dict[str, Any]:
    """One episode of RoboManip's scripted controller on each layout."""
    results = {}
    for task in TASKS:
        env, lengths = RoboManip(task=task), []
        for seed in seeds:
            env.reset(seed=seed)
            controller = ScriptedController(env)
            steps = (env.step(controller()) for _ in range(env.max_episode_steps))
            lengths.append(next((count for count, step in enumerate(steps, 1) if step.terminated), None))
        solved = [length for length in lengths if length]
        results[task] = {
            "episodes": len(lengths),
            "solved": len(solved),
            "median_steps": statistics.median(solved),
        }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "coverage", "scripted"])
    parser.add_argument("--env", nargs="+", choices=cig_envs.IDS, default=cig_envs.IDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=COVERAGE_SEEDS, help="for coverage")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    measures = {
        "speed": speed,
        "coverage": lambda env_id: coverage(env_id, arguments.seeds),
        "scripted": lambda _: scripted(SCRIPTED_SEEDS),
    }
    for env_id in ["RoboManip-v2"] if arguments.what == "scripted" else arguments.env:
        figures = measures[arguments.what](env_id)
        print(env_id, json.dumps(figures), flush=True)
        results = read_results("environments")
        results.setdefault(arguments.what, {})[env_id] = figures
        write_results("environments", results)


if __name__ == "__main__":
    main()

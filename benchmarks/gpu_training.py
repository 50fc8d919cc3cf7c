"""Training on a GPU with the default settings, beside the physics alone and rsl_rl's PPO with RND.

python benchmarks/gpu_training.py    # needs the extras [warp,rsl-rl]; writes results/gpu_training.json

Rates leave out the first updates, in which libraries load and graphs are captured. The time to 80% success
includes those, and evaluation, but not the making of the environment.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

import cig_envs
import cig_robot
from cig_envs.physics import Physics
from cig_robot.settings import Settings
from cig_robot.settings.batches import MOST_CARD_WORLDS, batch_rows
from cig_robot.training.trainer import Trainer
from kernel_sweep.timing import after_the_card
from reporting import RESULTS, installation, shown, write_results
from warm_start import steps_at_target

MAZE, ROBOT = "MazeWorld-v3", "RoboManip-v2"
# The fewest steps that get the most worlds, about.
LONG = 32_000_000
RUNS: dict[str, dict[str, Any]] = {
    "maze": {"env": MAZE},
    "maze-long": {"env": MAZE, "steps": LONG},
    "maze-wide": {"env": MAZE, "steps": LONG // 2, "num_envs": 16_384},
    "robot": {},
    "robot-wide": {"steps": LONG // 4, "num_envs": 16_384},
    "robot-paper": {"steps": LONG // 4, "num_envs": MOST_CARD_WORLDS, "bonus": "cig-paper"},
    **{f"robot-long-{seed}": {"steps": LONG, "seed": seed} for seed in (200, 201)},
}
WARM_UP, PEER_UPDATES = 5, 10
DEFAULTS = Settings()


def train(folder: Path, seed: int = 200, **settings: Any) -> dict[str, Any]:
    iterate, step = Trainer.iterate, Physics.step
    # For each update: when it began, and the card's marks around each step of the physics.
    updates: list[tuple[float, list[torch.cuda.Event]]] = []

    def timed_iterate(trainer: Trainer) -> dict[str, float]:
        updates.append((time.perf_counter(), []))
        return iterate(trainer)

    def timed_step(physics: Physics, ctrl: torch.Tensor) -> torch.Tensor:
        if not physics.state.is_cuda:
            return step(physics, ctrl)
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        marks[0].record()
        faults = step(physics, ctrl)
        marks[1].record()
        updates[-1][1].extend(marks)
        return faults

    with mock.patch.object(Trainer, "iterate", timed_iterate), mock.patch.object(Physics, "step", timed_step):
        run = cig_robot.train(seed=seed, device="cuda", out=folder, progress=False, **settings)
    rows, starts = run.metrics, [start for start, _ in updates]
    timed_steps = rows[-2]["steps"] - rows[WARM_UP - 1]["steps"]
    marks = [mark for _, marks in updates[WARM_UP:-1] for mark in marks]
    in_physics = sum(map(torch.cuda.Event.elapsed_time, marks[::2], marks[1::2])) / 1000
    solved = steps_at_target(rows[:-1])
    ends = {row["steps"]: end - starts[0] for row, end in zip(rows, starts[1:], strict=False)}
    return {
        **{
            name: run.summary[name]
            for name in ("env", "bonus", "seed", "steps", "success_rate", "coverage", "faults")
        },
        "worlds": run.settings.num_envs,
        "seconds": round(starts[-1] - starts[0], 1),
        "steps_per_second": round(timed_steps / (starts[-1] - starts[WARM_UP])),
        "physics_steps_per_second": round(timed_steps / in_physics) if marks else None,
        "steps_to_target": solved,
        "seconds_to_target": solved and round(ends[solved], 1),
    }


class PeerWorlds(VecEnv):
    def __init__(self, core: Any) -> None:
        self.core, self.unwrapped, self.step_dt, self.cfg = core, self, core.control_period, {}
        self.num_envs, self.device, (self.num_actions,) = core.num_envs, core.device, core.action_space.shape
        self.obs = core.reset(seed=200)

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": self.obs}, self.num_envs, self.device)

    def step(self, actions: torch.Tensor) -> tuple[Any, ...]:
        step = self.core.step(actions)
        self.obs, done = step.obs, step.terminated | step.truncated
        return self.get_observations(), step.reward, done, {"time_outs": step.truncated}


def peer_rate(worlds: int) -> dict[str, Any]:
    """With our networks, epochs and batch sizes, and no logging."""
    ppo, rows = DEFAULTS.ppo, DEFAULTS.ppo.rollout_steps * worlds
    network = {"class_name": "MLPModel", "hidden_dims": DEFAULTS.policy.hidden, "obs_normalization": True}
    rnd = {f"{name}_hidden_dims": DEFAULTS.cig.hidden for name in ("predictor", "target")}
    config = {
        "num_steps_per_env": ppo.rollout_steps,
        "save_interval": PEER_UPDATES,
        "obs_groups": {name: ["policy"] for name in ("actor", "critic", "rnd_state")},
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": ppo.epochs,
            "num_mini_batches": rows // batch_rows(ppo.minibatch_size, rows, "cuda"),
            "rnd_cfg": {**rnd, "num_outputs": 32, "weight": 1.0, "state_normalization": True},
        },
        "actor": {**network, "distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }
    with contextlib.redirect_stdout(io.StringIO()):
        runner = OnPolicyRunner(PeerWorlds(cig_envs.make_core(ROBOT, worlds, "cuda")), config, device="cuda")
        runner.learn(1)
        start = after_the_card()
        runner.learn(PEER_UPDATES)
    return {"worlds": worlds, "steps_per_second": round(PEER_UPDATES * rows / (after_the_card() - start))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=RESULTS, metavar="FOLDER", help="for the data")
    parser.add_argument("--runs", type=Path, metavar="FOLDER", help="keeps the run folders")
    options = parser.parse_args()
    results = {"installation": installation(), "rsl_rl": shown(peer_rate(MOST_CARD_WORLDS)), "runs": []}
    with tempfile.TemporaryDirectory() as scratch:
        for name, settings in RUNS.items():
            results["runs"].append(shown(train(Path(options.runs or scratch, name), **settings)))
            write_results("gpu_training", results, options.out)


if __name__ == "__main__":
    main()

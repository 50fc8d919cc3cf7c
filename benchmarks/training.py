"""Training through `cig_robot.train` with the default settings: speed, its parts, start-up and memory.

python benchmarks/training.py    # about three minutes; writes results/training.json
python benchmarks/training.py --long-run MazeWorld-v3 --updates 2442    # ten million steps, for memory

Everything runs on one thread and is timed in processor time, so that a busy machine matters less.
Speed and shares leave out the first updates, and include logging. The shares do not overlap:
`physics` is the simulator's own step (for Fetch, the whole Gymnasium environment, resets included),
and `collection` is the rest of filling a rollout. Speed as a share of the physics' own rate is
therefore the share of `physics`.
"""

import argparse
import contextlib
import json
import pkgutil
import resource
import subprocess
import sys
import tempfile
import time
import typing
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import psutil

import cig_robot
from cig_robot.settings import BonusName, Settings
from cig_robot.settings.batches import BATCHED_WORLDS, OUTSIDE_WORLDS
from cig_robot.training.trainer import Trainer
from reporting import installation, shown, write_results

MAZE, ROBOT, FETCH = "MazeWorld-v3", "RoboManip-v2", "FetchPush-v4"
# The numbers are of updates.
WARM_UP = 2
SHORT_RUNS = [
    *(
        (env, bonus, updates)
        for env, updates in ((MAZE, 10), (ROBOT, 5))
        for bonus in typing.get_args(BonusName)
    ),
    (FETCH, "cig", 4),
]
# The default run, each in a fresh process. CIG slows as it meets more states, and physics with contact.
LONG_RUNS = {MAZE: 245, ROBOT: 245}

PARTS = {
    "collection": ["cig_robot.training.trainer:Trainer._collect"],
    "bonus": ["cig_robot.bonuses:Bonus.observe", "cig_robot.bonuses:Bonus.update"],
    "ppo": ["cig_robot.ppo:PPO.appraise", "cig_robot.ppo:PPO.update"],
}
PHYSICS = {
    MAZE: ["cig_envs.light.maze:MazeWorld._advance"],
    ROBOT: ["cig_envs.physics:Physics.step"],
    FETCH: [f"gymnasium_robotics.envs.robot_env:BaseRobotEnv.{name}" for name in ("step", "reset")],
}


class Mark(NamedTuple):
    """Totals since the process began, at the end of an update."""

    seconds: float
    steps: int
    spent: Counter[str]
    resident_bytes: int


@contextlib.contextmanager
def marking(env: str) -> Iterator[list[Mark]]:
    marks: list[Mark] = []
    spent: Counter[str] = Counter()
    iterate, process = Trainer.iterate, psutil.Process()

    def timed(part: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            started = time.process_time()
            result = method(*args, **kwargs)
            spent[part] += time.process_time() - started
            return result

        return call

    def marked(trainer: Trainer) -> dict[str, float]:
        figures = iterate(trainer)
        marks.append(Mark(time.process_time(), trainer.steps, spent.copy(), process.memory_info().rss))
        return figures

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Trainer, "iterate", marked))
        for part, methods in {**PARTS, "physics": PHYSICS[env]}.items():
            for name in methods:
                stack.enter_context(
                    mock.patch(name.replace(":", "."), timed(part, pkgutil.resolve_name(name)))
                )
        yield marks


def train(env: str, bonus: BonusName, updates: int) -> list[Mark]:
    settings = Settings(env=env, bonus=bonus, seed=100, device="cpu", threads=1)
    steps = updates * (OUTSIDE_WORLDS if env == FETCH else BATCHED_WORLDS) * settings.ppo.rollout_steps
    with tempfile.TemporaryDirectory() as out, marking(env) as marks:
        cig_robot.train(settings=settings, steps=steps, out=out, progress=False)
    return marks


def speed(marks: list[Mark]) -> dict[str, Any]:
    first, last = marks[WARM_UP - 1], marks[-1]
    seconds, spent = last.seconds - first.seconds, last.spent - first.spent
    spent["collection"] -= spent["physics"]
    spent["other"] = seconds - spent.total()
    return {
        "steps": last.steps,
        "steps_per_second": round((last.steps - first.steps) / seconds),
        "shares": {part: round(spent[part] / seconds, 3) for part in ("physics", *PARTS, "other")},
    }


def long_run(env: str, updates: int) -> dict[str, Any]:
    marks = train(env, "cig", updates)
    middle, last = marks[len(marks) // 2], marks[-1]
    # macOS counts bytes, and Linux kibibytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        **speed(marks),
        "seconds_to_first_update": round(marks[0].seconds, 2),
        "peak_mib": round(peak / 2**20),
        "second_half_growth_mib": round((last.resident_bytes - middle.resident_bytes) / 2**20, 1),
    }


def in_fresh_process(env: str) -> dict[str, Any]:
    return json.loads(subprocess.check_output([sys.executable, __file__, "--long-run", env]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--long-run", choices=LONG_RUNS, help="print this one run's figures, and stop")
    parser.add_argument("--updates", type=int, help="of that run")
    arguments = parser.parse_args()
    if arguments.long_run:
        print(json.dumps(long_run(arguments.long_run, arguments.updates or LONG_RUNS[arguments.long_run])))
        return
    # These come first, since a child's peak memory starts from its parent's.
    long_runs = [shown({"env": env, "bonus": "cig", **in_fresh_process(env)}) for env in LONG_RUNS]
    rows = [
        shown({"env": env, "bonus": bonus, **speed(train(env, bonus, updates))})
        for env, bonus, updates in SHORT_RUNS
    ]
    write_results("training", {"installation": installation(), "long_runs": long_runs, "rows": rows})


if __name__ == "__main__":
    main()

"""Steps until RoboManip-v2's default task succeeds 80% of the time: afresh, and after exploring.

python benchmarks/warm_start.py [SEED ...]    # about twenty minutes a seed; updates results/warm_start.json
"""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import cig_robot
from reporting import installation, read_results, write_results

SEEDS = range(200, 212)
STAGE_STEPS, MOST_STEPS = 100_000, 2_000_000
TRAIL = {"select": ["cube0.x", "cube0.y"], "cig": {"trail": 0.03}}
# For each start, the settings and the steps of exploring that come first.
STARTS: dict[str, tuple[dict[str, Any], int]] = {
    "fresh": ({}, 0),
    "everything": ({}, 1_000_000),
    "red_cube": ({"select": ["cube0*"]}, 1_000_000),
    "fresh_trail": (TRAIL, 0),
    "trail": (TRAIL, 1_500_000),
}
TARGET = 0.8
# One update's rate is of only 100 episodes, and would cross the target early by luck.
SMOOTHED_UPDATES = 5
# Successes end first, so until failures have had time to end, the rate is far too high.
EARLY_UPDATES = 10
QUIET = {"device": "cpu", "threads": 1, "eval_every": 0, "progress": False}


def steps_at_target(rows: list[dict[str, float]]) -> int | None:
    for end in range(EARLY_UPDATES + SMOOTHED_UPDATES, len(rows) + 1):
        latest = rows[end - SMOOTHED_UPDATES : end]
        if statistics.fmean(row.get("success_rate", 0) for row in latest) >= TARGET:
            return int(latest[-1]["steps"])
    return None


def steps_to_target(**settings: Any) -> int | None:
    run = cig_robot.train(steps=STAGE_STEPS, **settings, **QUIET)
    while not (reached := steps_at_target(run.metrics)) and run.summary["steps"] < MOST_STEPS:
        cig_robot.train(resume=run, steps=run.summary["steps"] + STAGE_STEPS, **QUIET)
    return reached


def measure(start: str, seed: int, folder: Path) -> int | None:
    settings, exploring_steps = STARTS[start]
    if not exploring_steps:
        return steps_to_target(seed=seed, out=folder / "fresh", **settings)
    exploring = {"explore_only": True, "steps": exploring_steps, **settings}
    explored = cig_robot.train(seed=seed, out=folder / "explored", **exploring, **QUIET)
    return steps_to_target(init_from=explored, out=folder / "warm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, default=SEEDS, metavar="SEED")
    parser.add_argument("--start", choices=STARTS, action="append", help="by default, each")
    options = parser.parse_args()
    for seed, start in itertools.product(options.seeds, options.start or STARTS):
        with tempfile.TemporaryDirectory() as folder:
            steps = measure(start, seed, Path(folder))
        print(seed, start, steps, flush=True)
        # Read only now, since another process may be measuring other seeds.
        seeds = read_results("warm_start").get("seeds", {})
        seeds.setdefault(str(seed), {})[start] = steps
        write_results("warm_start", {"installation": installation(), "seeds": dict(sorted(seeds.items()))})


if __name__ == "__main__":
    main()

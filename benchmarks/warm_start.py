"""Steps until RoboManip-v2's default task succeeds 80% of the time: afresh, and after exploring.

python benchmarks/warm_start.py [SEED ...]    # about five minutes a seed; updates results/warm_start.json
"""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import cig_robot
from reporting import installation, read_results, write_results

SEEDS = (200, 201, 202)
EXPLORING_STEPS, STAGE_STEPS, MOST_STEPS = 1_000_000, 100_000, 3_000_000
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


def measure(seed: int, folder: Path) -> dict[str, int | None]:
    explored = cig_robot.train(
        explore_only=True, steps=EXPLORING_STEPS, seed=seed, out=folder / "explored", **QUIET
    )
    return {
        "fresh": steps_to_target(seed=seed, out=folder / "fresh"),
        "after_exploring": steps_to_target(init_from=explored, out=folder / "warm"),
    }


def main() -> None:
    seeds = read_results("warm_start").get("seeds", {})
    for seed in map(int, sys.argv[1:] or SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            seeds[str(seed)] = measure(seed, Path(folder))
        print(seed, seeds[str(seed)], flush=True)
        write_results("warm_start", {"installation": installation(), "seeds": seeds})


if __name__ == "__main__":
    main()

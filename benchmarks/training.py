"""Training steps a second through `cig_robot.train`, on one thread, with the default settings.

python benchmarks/training.py    # writes results/training.json
"""

import json
import tempfile
import typing
from pathlib import Path

import cig_robot
from cig_robot.settings import BonusName
from cig_robot.training.installation import describe_installation

RESULTS = Path(__file__).parent / "results" / "training.json"
CASES = [
    *(("MazeWorld-v3", bonus, 60_000) for bonus in typing.get_args(BonusName)),
    *(("RoboManip-v2", bonus, 40_000) for bonus in ("cig", "none")),
    *(("FetchPush-v4", bonus, 8_000) for bonus in ("cig", "none")),
]


def speed(env: str, bonus: BonusName, steps: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        run = cig_robot.train(
            env, bonus=bonus, steps=steps, seed=100, device="cpu", threads=1, out=out, progress=False
        )
        return run.summary["steps_per_second"]


def main() -> None:
    speed("MazeWorld-v3", "cig", 4000)  # The first updates load code.
    rows = []
    for env, bonus, steps in CASES:
        rows.append({"env": env, "bonus": bonus, "steps_per_second": round(speed(env, bonus, steps))})
        print(*rows[-1].values(), sep="\t", flush=True)
    RESULTS.write_text(json.dumps({"installation": describe_installation(), "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()

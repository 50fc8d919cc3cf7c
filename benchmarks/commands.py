"""Each command as a user types it, at a usual size and at ten times that: wall seconds, start-up included.

python benchmarks/commands.py    # about three minutes; writes results/commands.json
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from reporting import installation, write_results

# In the order that they need each other. A number in braces is the one that grows.
COMMANDS = {
    "--help": None,
    "train --env MazeWorld-v3 --steps {0} --seed 100 --out maze{0}": 100_000,
    "train --steps {0} --seed 100 --out robot{0}": 20_000,
    "train --resume robot{0} --steps {0}": 20_000,
    "eval robot20000 --episodes {0}": 20,
    "eval maze100000 --episodes {0}": 20,
    "eval robot20000 --episodes {0} --video robot.mp4": 2,
    "export robot20000": None,
    "plot maze{0}": 100_000,
    "study seeds{0}.toml": 2,
    "study seeds{0}.toml --report-only": 2,
}
STUDY = """seeds = {}
environments = ["MazeWorld-v3"]
bonuses = ["cig", "rnd"]
settings.steps = 20_000
"""


def seconds(command: str, folder: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "cig_robot", *command.split()], cwd=folder, check=True, capture_output=True
    )
    return round(time.perf_counter() - start, 2)


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for seeds in (2, 20):
            Path(folder, f"seeds{seeds}.toml").write_text(STUDY.format([*range(100, 100 + seeds)]))
        for command, size in COMMANDS.items():
            for typed in [command.format(size), command.format(10 * size)] if size else [command]:
                rows.append({"command": typed, "seconds": seconds(typed, folder)})
                print(rows[-1], flush=True)
    write_results("commands", {"installation": installation(), "rows": rows})


if __name__ == "__main__":
    main()

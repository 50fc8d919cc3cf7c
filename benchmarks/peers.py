r"""Our bonuses and trainer beside RLeXplore and Stable-Baselines3, in one run on one thread.

RLeXplore's requirements do not resolve beside ours, so it gets an environment of its own, on top of
the one that holds `pip install ".[sb3]"`:

    python -m venv peers-env
    python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
        > "$(peers-env/bin/python -c 'import site; print(site.getsitepackages()[0])')/project.pth"
    peers-env/bin/pip install termcolor pynvml==11.5.0
    peers-env/bin/pip install --no-deps rllte-core==1.0.1
    peers-env/bin/python benchmarks/peers.py    # writes results/peers.json, prints tables

The peer runs at its fastest. It normalises no observations, though our bonuses do. Its Disagreement
trains one member on each minibatch, and has an encoder only with "its own networks". Stable-Baselines3 steps
our batched RoboManip-v2 unless stated, and has neither Monitor nor VecNormalize.
"""

import argparse
from importlib.metadata import version
from typing import Any

import torch

from cig_robot.settings.batches import batch_rows
from peer_race.bonuses import bonus_pairs, matrix_rate, time_bonus
from peer_race.rivals import BATCH
from peer_race.rounds import FULL, TINY, Row, Size, medians
from peer_race.training import robomanip_round, single_worlds_rate, time_fetch, training_row
from reporting import installation, table, write_results


def measure(size: Size) -> Row:
    mm_rate = matrix_rate()
    bonuses = [
        {"bonus": name, "batch": batch, **time_bonus(size, *pair, mm_rate)}
        # Each side's own batch size, for both.
        for batch in (batch_rows(0, size.bonus_steps * size.worlds), BATCH)
        for name, pair in bonus_pairs(size.worlds, batch).items()
    ]
    robomanip_round(TINY)  # The first updates load code.
    robomanip = medians(size, lambda: robomanip_round(size))
    added = {
        "adapter": "CIG, default settings",
        "peer": "RLeXplore's Disagreement, with CIG's networks",
        "plain peer": "RLeXplore's Disagreement, with its own networks",
    }
    return {
        "installation": installation()
        | {name: version(name) for name in ("stable-baselines3", "rllte-core")},
        "size": size._asdict(),
        "mm_gflops": mm_rate / 1e9,
        "bonuses": bonuses,
        "added_to_sb3": [
            {
                "bonus": label,
                "added_us_per_step": robomanip[f"{name} adds"],
                "steps_per_second": robomanip[name],
            }
            for name, label in added.items()
        ],
        "training": [
            training_row("RoboManip-v2", "Disagreement", robomanip),
            training_row(
                "RoboManip-v2",
                "Disagreement, on single worlds",
                robomanip | {"peer": single_worlds_rate(size)},
            ),
            training_row("FetchPush-v4", "RND", time_fetch(size)),
        ],
    }


def print_table(title: str, rows: list[Row]) -> None:
    def cell(value: Any) -> str:
        return f"{value:,.{2 if value < 10 else 0}f}" if isinstance(value, float) else str(value or "")

    headings = [name.replace("_", " ") for name in rows[0]]
    print(
        f"\n{title}\n", table(headings, ([cell(value) for value in row.values()] for row in rows)), sep="\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="only check that it works, and write nothing")
    size = TINY if parser.parse_args().tiny else FULL
    torch.set_num_threads(1)
    torch.manual_seed(100)
    results = measure(size)
    if size is FULL:
        write_results("peers", results)
    rollout = f"{size.bonus_steps} × {size.worlds} steps, 48 observations and 12 actions"
    print_table(f"Bonuses on {rollout}. torch.mm: {results['mm_gflops']:.0f} GFLOP/s.", results["bonuses"])
    print_table("Added to Stable-Baselines3 PPO on RoboManip-v2.", results["added_to_sb3"])
    print_table("cig_robot.train with CIG.", results["training"])


if __name__ == "__main__":
    main()

"""Inputs to rewards in one kernel, beside the best PyTorch, and what its float16 does to the rewards' order.

python benchmarks/ensemble.py [RUN ...]    # on a Hopper card; writes results/ensemble.json

Each RUN is a folder that `cig-robot train` wrote with `cig` or `cig-paper`.
"""

import argparse
import functools
import itertools
from pathlib import Path
from typing import Any

import scipy.stats
import torch
from torch import Tensor

import cig_robot
from cig_robot import ops
from cig_robot.models.networks import GaussianEnsemble
from cig_robot.ops.ensemble import gaussians, score_ensemble, suits_kernel
from cig_robot.runs.folder import Run
from kernel_sweep import textbook, timing
from reporting import RESULTS, installation, shown, write_results

# Members, and widths from the inputs to the outputs: a large ensemble, and the default on RoboManip-v2.
ENSEMBLES = [(5, (64, 256, 256, 96)), (3, (75, 64, 64, 126))]
BATCHES = (4096, 131_072)
# A graph holds this many calls, each on its own inputs.
CALLS = 8
RESOLUTION, CHECKED_ROWS, RANKED_ROWS = 2.0, 256, 32_768


def in_bfloat16(x: Tensor, layers: list[tuple[Tensor, ...]], alpha: Tensor) -> Tensor:
    *hidden, (last_weight, last_bias) = layers
    x = x.bfloat16().expand(len(last_weight), -1, -1)
    for weight, bias in hidden:
        x = (x @ weight + bias).relu()
    mean, log_var = (x @ last_weight + last_bias).chunk(2, -1)
    return textbook.score(mean, log_var, alpha, "moment", resolution=RESOLUTION, weights=None)[-1]


def race(members: int, widths: tuple[int, ...], rows: int) -> dict[str, Any]:
    torch.manual_seed(0)
    model = GaussianEnsemble(members, widths[0], widths[1:-1], widths[-1] // 2, variance_follows=True).cuda()
    weights, layout, alpha = model.weights.detach(), model.layout, torch.tensor(1e6, device="cuda")
    inputs = torch.randn(CALLS, rows, widths[0], device="cuda")
    if not suits_kernel(inputs[0], weights, layout):
        raise SystemExit("The fused kernel needs a Hopper card, and an install built for it.")
    # The peer's weights are rounded beforehand. Ours are rounded in every call.
    layers = [tuple(part.bfloat16().contiguous() for part in layer) for layer in model.layers()]
    torch.compiler.reset()
    compiled = torch.compile(in_bfloat16, mode="max-autotune-no-cudagraphs", fullgraph=True, dynamic=False)
    contenders = {
        "fused": lambda x: score_ensemble(x, weights, layout, alpha, resolution=RESOLUTION)[0].reward,
        "two_steps": lambda x: ops.score(*gaussians(x, weights, layout), alpha, resolution=RESOLUTION).reward,
        "pytorch": lambda x: compiled(x, layers, alpha),
    }
    exact = gaussians(inputs[0, -CHECKED_ROWS:].double(), weights.double(), layout)
    expected = ops.reference.score(*exact, alpha, resolution=RESOLUTION).reward
    graphs, errors = {}, {}
    for name, contender in contenders.items():
        errors[name] = float((contender(inputs[0])[-CHECKED_ROWS:] / expected - 1).abs().max())
        assert errors[name] < 0.05, f"{name} is wrong"
        graphs[name] = timing.as_graph(
            functools.partial(next, map(contender, itertools.cycle(inputs))), CALLS
        )
    times = timing.microseconds(graphs, timing.after_the_card)
    microseconds = {name: round(time / CALLS, 1) for name, time in times.items()}
    return {"members": members, "widths": widths, "rows": rows, "microseconds": microseconds, "error": errors}


def ranking(path: Path) -> dict[str, Any]:
    """The trained ensemble's novelty on the run's own transitions, against float64."""
    settings, bonus = Run(path).settings, cig_robot.CIG.load(path, "cuda")
    (sample,) = bonus._samples(1, RANKED_ROWS, replay_share=1)
    obs, model, weights = bonus._denoised(sample.obs), bonus.ensemble, bonus._weights()
    found = bonus._score(obs, sample.action, weights)[0].novelty.double()
    exact = gaussians(bonus._inputs(obs, sample.action).double(), model.weights.double(), model.layout)
    options = {"resolution": bonus.settings.resolution, "weights": weights}
    expected = ops.reference.score(*exact, 0.0, bonus.settings.estimator, **options).novelty
    return {
        "env": settings.env,
        "bonus": settings.bonus,
        "steps": int(bonus.rows_seen),
        "median_novelty": float(expected.median()),
        "median_error": float((found / expected - 1).abs().median()),
        "rank_correlation": float(scipy.stats.spearmanr(found.cpu(), expected.cpu()).statistic),
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN")
    parser.add_argument("--out", type=Path, default=RESULTS, metavar="FOLDER")
    options = parser.parse_args()
    results = {
        "installation": installation(),
        "ranking": [shown(ranking(run)) for run in options.runs],
        "speed": [shown(race(*ensemble, rows)) for ensemble in ENSEMBLES for rows in BATCHES],
    }
    write_results("ensemble", results, options.out)


if __name__ == "__main__":
    main()

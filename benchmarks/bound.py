"""The expression of the paper's section 3.4, beside a Monte-Carlo value of what it claims to bound.

python benchmarks/bound.py    # writes results/bound.json, prints a table

With the members as the posterior, the expected information gain is the mutual information between the
member and its prediction. Both sides of the inequality share the gate and competence, so those are left out.
"""

import json
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cig_robot import CIG, Settings
from cig_robot.training.setup import open_env
from cig_robot.training.trainer import Trainer

RESULTS = Path(__file__).parent / "results" / "bound.json"
ENVIRONMENTS = ("MazeWorld-v3", "RoboManip-v2")
UPDATES = (1, 5, 25)
ROWS, DRAWS = 256, 64


def sampled_information(mean: Tensor, std: Tensor) -> Tensor:
    """For each row of `[members, rows, channels]`, the mean of log T_k(s) − log T(s), with s from T_k."""
    members = torch.distributions.Normal(mean, std)
    gains = []
    for _ in range(DRAWS):
        log_density = members.log_prob(members.sample()[:, None]).sum(-1)  # [drawn from, judged by, rows]
        gains.append(log_density.diagonal().T - log_density.logsumexp(1) + math.log(len(mean)))
    return torch.stack(gains).mean((0, 1))


@torch.no_grad()
def compare(trainer: Trainer) -> dict[str, float]:
    bonus, rollout = trainer.bonus, trainer.rollout
    assert isinstance(bonus, CIG)
    obs = rollout.obs[:-1].flatten(0, 1)[-ROWS:]
    action = bonus.actions.encode(trainer.policy(obs, trainer.ppo.random))
    mean, log_var = bonus._predict(obs, action)
    truth = sampled_information(mean, (log_var.exp() + bonus.settings.resolution).sqrt())
    bound = bonus._bound(obs, action, *bonus._predict(obs, action))
    return {
        "median_information": truth.median().item(),
        "median_expression": bound.median().item(),
        "percent_above_information": 100 * (bound > truth).float().mean().item(),
        "percent_below_zero": 100 * (bound < 0).float().mean().item(),
    }


def measure(name: str) -> list[dict[str, Any]]:
    settings = Settings(env=name, bonus="cig-paper", explore_only=True, seed=200, device="cpu")
    rows = []
    with open_env(settings, None) as env:
        trainer = Trainer(settings, env)
        for updates in range(1, max(UPDATES) + 1):
            trainer.iterate()
            if updates in UPDATES:
                rows.append({"env": name, "steps": trainer.steps, **compare(trainer)})
    return rows


def main() -> None:
    torch.manual_seed(0)
    rows = [row for name in ENVIRONMENTS for row in measure(name)]
    RESULTS.write_text(json.dumps(rows, indent=1) + "\n")
    print(*rows[0], sep=" | ")
    for row in rows:
        print(*(round(value, 2) if isinstance(value, float) else value for value in row.values()), sep=" | ")


if __name__ == "__main__":
    main()

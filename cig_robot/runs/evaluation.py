"""Play a policy for a number of episodes."""

from collections.abc import Callable

import numpy as np
import torch

from cig_envs.contract import BatchedEnv
from cig_robot.errors import InputError
from cig_robot.models.actor_critic import Policy
from cig_robot.models.randomness import Randomness
from cig_robot.runs.episodes import Episodes

# Training takes the streams from 0 up, so these episodes are new to the policy.
EVALUATION_STREAM = 2**20
MAX_EPISODE_STEPS = 100_000


def play(
    policy: Policy,
    env: BatchedEnv,
    episodes: int,
    seed: int,
    random: Randomness | None,
    on_frame: Callable[[np.ndarray], None] | None = None,
) -> dict[str, float]:
    """Mean figures over exactly `episodes` episodes. `on_frame` gets the first world's pictures."""
    worlds = env.num_envs
    # A fixed share for each world, since taking the first to end would favour short episodes.
    left = (episodes - torch.arange(worlds, device=env.device) + worlds - 1) // worlds
    record = Episodes(worlds, episodes).to(env.device)
    obs = env.reset(seed=seed, stream=EVALUATION_STREAM)
    reports_success = False
    while left.any():
        if on_frame and left[0]:
            on_frame(env.render())
        step = env.step(policy(obs, random))
        obs, done = step.obs, step.terminated | step.truncated
        reports_success |= "success" in step.info
        success = step.info.get("success", torch.zeros_like(done)) & step.valid
        record.add(step.reward[None], success[None], done[None], step.valid[None], (left > 0)[None])
        left -= (done & (left > 0)).long()
        if record.running[:, 1].max() > MAX_EPISODE_STEPS:
            raise InputError(
                f"An episode has not ended after {MAX_EPISODE_STEPS:,} steps. "
                "Give it a limit with --env-kwargs max_episode_steps=N."
            )
    figures = {name: float(value) for name, value in record.figures().items()}
    if not reports_success:
        del figures["success_rate"]
    return {"episodes": episodes, **figures}

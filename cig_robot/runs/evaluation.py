"""Play a policy for a number of episodes."""

from collections.abc import Callable

import torch

from cig_envs.contract import BatchedEnv
from cig_robot.errors import InputError, TrainingError
from cig_robot.models.actor_critic import Policy
from cig_robot.models.randomness import Randomness
from cig_robot.runs.episodes import Episodes
from cig_robot.saved.interface import Interface

# Training takes the streams from 0 up, so these episodes are new to the policy.
EVALUATION_STREAM = 2**20
MAX_EPISODE_STEPS = 100_000
MAX_FAULTS_PER_EPISODE = 10


def interface_of(env: BatchedEnv) -> Interface:
    return Interface(env.observation_space, env.action_space, env.control_period, env.observation_names)


def play(
    policy: Policy,
    env: BatchedEnv,
    episodes: int,
    seed: int,
    random: Randomness | None,
    film: Callable[[], None] | None = None,
) -> dict[str, float]:
    """Mean figures over exactly `episodes` episodes. One that ends in a fault is played again.

    `film` is called before each step of the first world's episodes.
    """
    worlds = env.num_envs
    # A fixed share for each world, since taking the first to end would favour short episodes.
    left = (episodes - torch.arange(worlds, device=env.device) + worlds - 1) // worlds
    record = Episodes(worlds, episodes).to(env.device)
    obs = env.reset(seed=seed, stream=EVALUATION_STREAM)
    reports_success, faults = False, 0
    while left.any():
        if film and left[0]:
            film()
        step = env.step(policy(obs, random))
        obs, done = step.obs, step.terminated | step.truncated
        reports_success |= "success" in step.info
        success = step.info.get("success", torch.zeros_like(done)) & step.valid
        counted = step.valid & (left > 0)
        record.add(step.reward[None], success[None], done[None], step.valid[None], counted[None])
        faults += int((done & ~step.valid & (left > 0)).sum())
        left -= (done & counted).long()
        if faults > MAX_FAULTS_PER_EPISODE * episodes:
            raise TrainingError(
                f"{faults:,} episodes diverged, or gave a NaN or infinite observation or reward. "
                "Fix the environment."
            )
        if record.running[:, 1].max() > MAX_EPISODE_STEPS:
            raise InputError(
                f"An episode has not ended after {MAX_EPISODE_STEPS:,} steps. "
                "Give it a limit with --env-kwargs max_episode_steps=N."
            )
    figures = {name: float(value) for name, value in record.figures().items()}
    if not reports_success:
        del figures["success_rate"]
    return {"episodes": episodes, **figures, "faults": faults}

"""Foresee a run's memory."""

import itertools
from collections.abc import Sequence

import psutil
import torch

from cig_envs.contract import BatchedEnv
from cig_robot.bonuses.learned import MAX_REPLAY_BYTES
from cig_robot.bonuses.view import IMAGE_FEATURES
from cig_robot.errors import InputError
from cig_robot.models.noise_filter import MAX_BLOCK
from cig_robot.models.trail import MARKS
from cig_robot.settings import Settings
from cig_robot.settings.baselines import E3BSettings, RE3Settings
from cig_robot.settings.batches import batch_rows
from cig_robot.settings.bonus import LearnedSettings
from cig_robot.settings.cig import CIGSettings
from cig_robot.spaces import ObservationColumns, action_columns

# Storage, the learner and the bonus each hold a few versions of a rollout's columns.
_ROLLOUT_COPIES = 10
# A weight, Adam's two moments, and the gradient in pieces and joined.
_WEIGHT_COPIES = 5
# Merging or fitting the noise filter's covariance holds this many matrices of its size.
_COVARIANCE_COPIES = 5
# A store of observations, and its rows as they are normalised or rewritten.
_STORE_COPIES = 3


def check_memory(settings: Settings, env: BatchedEnv) -> None:
    """Refuse a run that cannot fit, before it is allocated."""
    if env.device.type == "cuda":
        present = torch.cuda.get_device_properties(env.device).total_memory
    else:
        present = psutil.virtual_memory().total
    needs = _needs(settings, env)
    if (needed := sum(needs.values())) > present:
        raise InputError(
            f"This run needs about {needed / 2**30:,.0f} GiB of memory, and there are "
            f"{present / 2**30:,.0f}. The largest part is {max(needs, key=needs.__getitem__)}."
        )


def _needs(settings: Settings, env: BatchedEnv) -> dict[str, int]:
    """Bytes, under the name of each part and its remedy."""
    observations = ObservationColumns(env.observation_space, env.device)
    actions = action_columns(env.action_space, env.device).size
    # A bonus sees an image as this many features, and a perceptron as about as many.
    seen = observations.size + sum(IMAGE_FEATURES - image.size for image in observations.images)
    rows, hidden, bonus = (
        settings.ppo.rollout_steps * env.num_envs,
        settings.policy.hidden,
        settings.bonus_settings,
    )
    rollout = 4 * rows * (_ROLLOUT_COPIES * (observations.size + actions) + 2 * sum(hidden))
    policy = 2 * _network(
        seen, hidden, actions, min(batch_rows(settings.ppo.minibatch_size, rows, env.device.type), rows)
    )
    needs = {
        f"a rollout of {rows:,} steps. Lower --num-envs or --ppo.rollout-steps": rollout,
        "the policy's networks. Lower --policy.hidden": policy,
    }
    if bonus is not None:
        table, options = settings.bonus, vars(bonus)
        batch = batch_rows(options.get("batch_size", 0), rows, env.device.type)
        member = _network(seen + actions, options["hidden"], seen, batch)
        needs[f"the bonus's networks. Lower the sizes among the --{table} settings"] = (
            options.get("members", 1) * member
        )
        if options.get("noise_filter"):
            # In float64, over blocks of an observation, its forecast and the next.
            covariance = 8 * (3 * seen) * (3 * min(seen, MAX_BLOCK))
            needs[f"the noise filter. Observe less, or use --{table}.no-noise-filter"] = (
                _COVARIANCE_COPIES * covariance
            )
        needs |= _stores(settings, seen, actions, env.num_envs)
    return needs


def _stores(settings: Settings, seen: int, actions: int, worlds: int) -> dict[str, int]:
    """What the bonus remembers."""
    table, bonus, needs = settings.bonus, settings.bonus_settings, {}
    if isinstance(bonus, LearnedSettings):
        replay = min(4 * bonus.replay_size * (2 * seen + actions), MAX_REPLAY_BYTES)
        needs[f"the replay buffer. Lower --{table}.replay-size"] = replay
    if isinstance(bonus, CIGSettings) and bonus.trail:
        # Sized for the whole observation, since what is selected is not yet known.
        needs["the trail. Lower --num-envs"] = 4 * _STORE_COPIES * worlds * MARKS * seen
    if isinstance(bonus, CIGSettings) and (
        bonus.discrete_atlas_weight or bonus.continuous_atlas_weight or bonus.progress_weight
    ):
        # Up to a quarter as many newcomers are compared in pairs, in float64 and twice in float32.
        pairs = 16 * (bonus.places // 4) ** 2
        needs[f"the atlas. Lower --{table}.places"] = (
            4 * _STORE_COPIES * bonus.places * (seen + actions) + pairs
        )
    if isinstance(bonus, RE3Settings):
        rows = bonus.past_size + bonus.latest_size
        needs["RE3's memory. Lower --re3.past-size or --re3.latest-size"] = (
            4 * _STORE_COPIES * rows * (seen + bonus.features)
        )
    if isinstance(bonus, E3BSettings):
        # A matrix for each world, and the copy that a rollout updates.
        needs["E3B's memory. Lower --e3b.features or --num-envs"] = 4 * 2 * worlds * bonus.features**2
    return needs


def _network(inputs: int, hidden: Sequence[int], outputs: int, batch_size: int) -> int:
    """The bytes that a perceptron takes while it trains."""
    widths = (inputs, *hidden, outputs)
    weights = sum(fan_in * fan_out for fan_in, fan_out in itertools.pairwise(widths))
    return 4 * (_WEIGHT_COPIES * weights + batch_size * sum(widths))

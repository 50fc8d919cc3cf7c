"""Generalised advantage estimation."""

from torch import Tensor


def advantages(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    done: Tensor,
    valid: Tensor,
    gamma: Tensor,
    gae_lambda: Tensor,
) -> Tensor:
    """Advantages of several reward streams at once.

    Rewards and values are `[steps, worlds, streams]`, the flags `[steps, worlds]`, and `gamma` and
    `gae_lambda` have one entry for each stream. `next_value` is already what follows each step, so
    `done` only stops one episode's advantages from reaching back into the one before.
    """
    result = (reward + gamma * next_value - value) * valid[..., None]
    carry = gamma * gae_lambda * (valid & ~done)[..., None]
    for step in reversed(range(len(result) - 1)):
        result[step].addcmul_(carry[step], result[step + 1])
    return result

"""What every adapter decides alike: how much a bonus weighs, and how often it learns."""

from cig_robot.bonuses.base import GAMMA, Bonus
from cig_robot.errors import InputError

# An update has a fixed cost, which this many rows make small.
ROWS_PER_UPDATE = 2000


def check_bonus(bonus: object) -> None:
    if not isinstance(bonus, Bonus):
        raise InputError(f"Expected a bonus, such as CIG(observation_space, action_space), not {bonus!r}.")


def discount_weight(gamma: float) -> float:
    """The factor that keeps a bonus's return at `scale` for a learner with this discount.

    Without it, a far-sighted learner would earn more by putting off a success that ends the episode.
    """
    if not 0 <= gamma < 1:
        raise InputError(
            f"A bonus needs a discount from 0 to below 1, or its return has no bound. Here gamma is {gamma}."
        )
    return (1 - gamma) / (1 - GAMMA)

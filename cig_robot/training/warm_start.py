"""Start a run from what another has learnt."""

import logging

from cig_robot.errors import InputError
from cig_robot.models.optimiser import Optimiser
from cig_robot.models.per_world import PerWorld
from cig_robot.models.randomness import Randomness
from cig_robot.models.trail import Trail
from cig_robot.runs.evaluation import interface_of
from cig_robot.saved.run import SavedRun
from cig_robot.training.loading import load_learning
from cig_robot.training.trainer import Trainer

log = logging.getLogger(__name__)


def warm_start(trainer: Trainer, source: SavedRun) -> None:
    """Take the policy with its normaliser, and the bonus if it and `select` are the same.

    The critic, the action noise, the optimisers, the random streams and the episodes stay the trainer's.
    """
    policy, bonus = trainer.policy, trainer.bonus
    trained, weights = source.settings.bonus, source.read_policy()
    if mismatch := interface_of(trainer.env).mismatch(source.interface):
        raise InputError(f"Cannot start from {source.path}: {mismatch}.\nUse an environment like that run's.")
    with source.fitting("Give the networks the sizes that they have in that run's config.toml."):
        load_learning(policy, weights, fresh=(type(policy.distribution),))
        # Their weights are still random, and another task's goal would come out as a huge value.
        policy.actor.ignore(policy.normaliser.constants())
        same = (trained, source.settings.select) == (trainer.settings.bonus, trainer.settings.select)
        if bonus is not None and same:
            fresh = Optimiser, PerWorld, Randomness, Trail
            load_learning(bonus, source.read_checkpoint()["bonus"], fresh)
            log.info("Starting from the policy and the bonus of %s.", source.path)
        else:
            log.info("Starting from the policy of %s, without its bonus (%s).", source.path, trained)

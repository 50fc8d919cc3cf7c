"""A run's policy, ready to act with no environment and no trainer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cig_envs.nested import leaves
from cig_robot.models.actor_critic import Policy
from cig_robot.models.randomness import Randomness
from cig_robot.saved.interface import Interface
from cig_robot.saved.run import PathLike, SavedRun
from cig_robot.settings import Settings
from cig_robot.spaces import action_array

CPU = torch.device("cpu")


class TrainedPolicy:
    """Call it with one raw observation, or a batch, for actions in the environment's units.

    NumPy in gives NumPy out, and tensors give tensors. `interface` has the spaces and the control period.
    """

    def __init__(self, network: Policy, interface: Interface, random: Randomness | None) -> None:
        self.network, self.interface, self._random = network, interface, random

    def __call__(self, obs: Any) -> Any:
        action = self.network(obs, self._random)
        if any(isinstance(leaf, Tensor) for leaf in leaves(obs)):
            return action
        # One discrete action is a number, which environments may use as a key.
        return np.asarray(action_array(action, self.interface.action_space))[()]


def load_policy(
    run: PathLike, *, best: bool = False, deterministic: bool = True, device: torch.device | str = "cpu"
) -> TrainedPolicy:
    """A run's last policy, or its `best`. It takes the most likely actions, or else samples as in training.

    A sampling policy draws its seed from torch's global generator.
    """
    saved, device = SavedRun(run), torch.device(device)
    settings, weights, interface = saved.settings, saved.read_policy(best), saved.interface
    network = blank_policy(settings, interface, device)
    with saved.fitting():
        network.load_state_dict(weights)
    return TrainedPolicy(network, interface, None if deterministic else Randomness(device))


def blank_policy(settings: Settings, interface: Interface, device: torch.device = CPU) -> Policy:
    """A network to load weights into. Making it leaves torch's global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        spaces = interface.observation_space, interface.action_space
        return Policy(*spaces, settings.policy, device, settings.epsilon).requires_grad_(False)

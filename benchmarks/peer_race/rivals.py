"""RLeXplore's bonuses, with networks to match ours."""

import itertools
from typing import Any

import torch
from rllte.xplore import reward as rlexplore

import cig_robot
from cig_robot.settings.batches import batch_rows

DEFAULTS = cig_robot.Settings()
# RLeXplore's own sizes. It has no setting for the hidden layer.
HIDDEN, FEATURES, MEMBERS, MEMORY, BATCH = (256,), 128, 4, 1000, 256


def make_peer(name: str, envs: Any, **settings: Any) -> Any:
    return getattr(rlexplore, name)(envs, obs_norm_type="none", **settings)


def mlp(inputs: int, hidden: tuple[int, ...], outputs: int) -> torch.nn.Module:
    """Plain PyTorch, since the peer does not have our kernels."""
    layers: list[torch.nn.Module] = []
    for pair in itertools.pairwise((inputs, *hidden, outputs)):
        layers += [torch.nn.Linear(*pair), torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers[:-1])


def peer_disagreement(envs: Any, members: int, hidden: tuple[int, ...], **settings: Any) -> Any:
    """With members of our shape: from the observation and action to the observation."""
    (obs,), (action,) = envs.observation_space.shape, envs.action_space.shape
    peer = make_peer("Disagreement", envs, ensemble_size=members, **settings)
    peer.random_encoder = torch.nn.Identity()
    for member in peer.ensemble:
        member.trunk = mlp(obs + action, hidden, obs)
    peer.opt = [torch.optim.Adam(member.parameters()) for member in peer.ensemble]
    return peer


def peer_like_cig(envs: Any) -> Any:
    """With the networks and the batch size of CIG's defaults."""
    rows = batch_rows(DEFAULTS.cig.batch_size, DEFAULTS.ppo.rollout_steps * envs.num_envs)
    return peer_disagreement(envs, DEFAULTS.cig.members, DEFAULTS.cig.hidden, batch_size=rows)


def peer_rnd(envs: Any) -> Any:
    """With networks of our default shape."""
    peer, shape = make_peer("RND", envs), (DEFAULTS.rnd.hidden, DEFAULTS.rnd.features)
    peer.predictor = mlp(*envs.observation_space.shape, *shape)
    peer.target = mlp(*envs.observation_space.shape, *shape).requires_grad_(False)
    peer.opt = torch.optim.Adam(peer.predictor.parameters())
    return peer


def peer_samples(obs: Any, action: Any, next_obs: Any, done: Any) -> dict[str, torch.Tensor]:
    fields = {"observations": obs, "actions": action, "next_observations": next_obs, "terminateds": done}
    samples = {name: torch.as_tensor(value) for name, value in fields.items()}
    return samples | dict.fromkeys(("rewards", "truncateds"), torch.zeros(done.shape))

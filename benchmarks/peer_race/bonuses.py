"""Times a whole bonus beside its rival."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from rllte.xplore import reward as rlexplore
from torch.utils.flop_counter import FlopCounterMode

import cig_robot
from peer_race.rivals import FEATURES, HIDDEN, MEMBERS, MEMORY, make_peer, peer_disagreement, peer_samples
from peer_race.rounds import Row, Size, medians, seconds


def bonus_pairs(worlds: int, batch: int) -> dict[str, tuple[Any, Any]]:
    """Ours and theirs, with the same networks and the same gradient steps for each network."""
    spaces = gym.spaces.Box(-np.inf, np.inf, (48,)), gym.spaces.Box(-1, 1, (12,))
    envs = SimpleNamespace(
        observation_space=spaces[0], action_space=spaces[1], unwrapped=SimpleNamespace(num_envs=worlds)
    )
    encoders = {"hidden": HIDDEN, "features": FEATURES}
    ensembles = {"hidden": HIDDEN, "members": MEMBERS, "passes": 1 / MEMBERS, "batch_size": batch}
    pairs = {
        name: (
            getattr(cig_robot, name)(*spaces, **encoders, batch_size=batch),
            make_peer(name, envs, batch_size=batch),
        )
        for name in ("RND", "ICM", "E3B")
    }
    for name in ("ICM", "E3B"):  # Their own loss fails on continuous actions of several dimensions.
        pairs[name][1].im_loss = lambda guess, action: (guess - action).square().mean(-1)
    pairs["RE3"] = (
        cig_robot.RE3(*spaces, **encoders, past_size=MEMORY // 2, latest_size=MEMORY // 2),
        make_peer("RE3", envs, storage_size=MEMORY, k=2),
    )
    pairs["RE3"][1].storage.normal_()
    pairs["RE3"][1].storage_full = True
    for name in ("Disagreement", "CIG"):
        pairs[name] = (
            getattr(cig_robot, name)(*spaces, **ensembles),
            peer_disagreement(envs, MEMBERS, HIDDEN, batch_size=batch),
        )
    return pairs


def matrix_rate() -> float:
    """The best floating-point operations a second of `torch.mm`."""
    left, right, out = torch.randn(512, 256), torch.randn(256, 256), torch.empty(512, 256)
    return 2 * 512 * 256 * 256 / min(seconds(lambda: torch.mm(left, right, out=out)) for _ in range(200))


def operations(function: Callable[[], Any]) -> int:
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()


def time_bonus(size: Size, ours: Any, peer: Any, mm_rate: float) -> Row:
    shape = size.bonus_steps, size.worlds
    walk = torch.randn(shape[0] + 1, shape[1], 48).cumsum(0) / 10
    rollout = walk[:-1], torch.rand(*shape, 12) * 2 - 1, walk[1:], torch.rand(shape) < 0.01
    samples = peer_samples(*rollout)

    def peer_update() -> None:
        if isinstance(peer, rlexplore.RE3):  # It has nothing to train, and stores each step instead.
            for obs in samples["observations"]:
                peer.watch(obs, *[None] * 5)
        else:
            peer.update(samples)

    calls = {
        "score": lambda: ours.score(*rollout),
        "observe": lambda: ours.observe(*rollout),
        "update": ours.update,
        "peer_score": lambda: peer.compute(samples, sync=False),
        "peer_update": peer_update,
    }
    for _ in range(2):  # Memories fill, and code loads.
        ours.observe(*rollout)
        ours.update()
    peer_update()
    counts = {name: operations(calls[name]) for name in ("score", "observe", "update")}
    taken = medians(size, lambda: {name: seconds(call) for name, call in calls.items()})
    return {
        **{f"{name}_ms": 1000 * value for name, value in taken.items()},
        "score_speedup": taken["peer_score"] / taken["score"],
        "update_speedup": taken["peer_update"] / taken["update"],
        # Ours scores and remembers in `observe`, so this is all the work of a rollout on both sides.
        "whole_speedup": (taken["peer_score"] + taken["peer_update"]) / (taken["observe"] + taken["update"]),
        **{
            f"{name}_percent_of_mm": 100 * counts[name] / taken[name] / mm_rate
            for name in ("score", "update")
        },
    }

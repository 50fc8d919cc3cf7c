r"""Our bonuses and trainer beside RLeXplore and Stable-Baselines3, in one run on one thread.

RLeXplore's requirements do not resolve beside ours, so it gets an environment of its own, on top of
the one that holds `pip install ".[sb3]"`:

    python -m venv peers-env
    python -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
        > "$(peers-env/bin/python -c 'import site; print(site.getsitepackages()[0])')/project.pth"
    peers-env/bin/pip install termcolor pynvml==11.5.0
    peers-env/bin/pip install --no-deps rllte-core==1.0.1
    peers-env/bin/python benchmarks/peers.py    # writes results/peers.json, prints tables

The peer runs at its fastest. It normalises no observations, though our bonuses do. Its Disagreement
trains one member on each minibatch, and has an encoder only with "its own networks". Stable-Baselines3 steps
our batched RoboManip-v2 unless stated, and has neither Monitor nor VecNormalize.
"""

import argparse
import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from rllte.xplore import reward as rlexplore
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from torch.utils.flop_counter import FlopCounterMode

import cig_envs
import cig_robot
from cig_robot.integrations.sb3 import BonusCallback
from cig_robot.settings.batches import BATCHED_WORLDS, OUTSIDE_WORLDS, batch_rows
from cig_robot.training.envs.recipe import Recipe
from cig_robot.training.installation import describe_installation

RESULTS = Path(__file__).parent / "results" / "peers.json"
DEFAULTS = cig_robot.Settings()
# RLeXplore's own sizes. It has no setting for the hidden layer.
HIDDEN, FEATURES, MEMBERS, MEMORY, BATCH = (256,), 128, 4, 1000, 256

Row = dict[str, Any]


class Size(NamedTuple):
    rounds: int
    worlds: int
    robomanip_worlds: int
    bonus_steps: int
    robomanip_rollouts: int
    fetch_rollouts: int


FULL = Size(
    rounds=3,
    worlds=OUTSIDE_WORLDS,
    robomanip_worlds=BATCHED_WORLDS,
    bonus_steps=128,
    robomanip_rollouts=6,
    fetch_rollouts=2,
)
TINY = Size(rounds=1, worlds=8, robomanip_worlds=8, bonus_steps=128, robomanip_rollouts=1, fetch_rollouts=1)


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def medians(size: Size, one_round: Callable[[], dict[str, float]]) -> dict[str, float]:
    """Rivals take turns within a round, so that a change in the machine's load meets them all."""
    rounds = [one_round() for _ in range(size.rounds)]
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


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


# Whole bonuses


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


# Stable-Baselines3


class CoreVecEnv(VecEnv):
    """One of our batched cores, which is far faster than a DummyVecEnv of single worlds."""

    def __init__(self, core: Any) -> None:
        self.core = core
        super().__init__(core.num_envs, core.observation_space, core.action_space)

    def reset(self) -> np.ndarray:
        return self.core.reset().numpy()

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = torch.from_numpy(actions)

    def step_wait(self) -> Any:
        step = self.core.step(self.actions)
        done = (step.terminated | step.truncated).numpy()
        infos: list[Row] = [{} for _ in done]
        for world in done.nonzero()[0]:
            infos[world]["terminal_observation"] = step.final_obs[world].numpy()
            infos[world]["TimeLimit.truncated"] = not step.terminated[world]
        return step.obs.numpy(), step.reward.numpy(), done, infos

    def get_attr(self, *_: Any) -> list[None]:
        return [None] * self.num_envs

    close = env_is_wrapped = env_method = set_attr = get_attr


class PeerCallback(BaseCallback):
    """The cheapest way to drive RLeXplore: once a rollout, straight from the buffer, resets and all."""

    def __init__(self, peer: Any) -> None:
        super().__init__()
        self.peer = peer

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        buffer, last = self.model.rollout_buffer, self.locals
        obs = np.concatenate([buffer.observations, last["new_obs"][None]], dtype=np.float32)
        samples = peer_samples(obs[:-1], buffer.actions, obs[1:], buffer.episode_starts)
        buffer.rewards += 0.005 * self.peer.compute(samples, sync=True).numpy()
        buffer.compute_returns_and_advantage(last["values"], last["dones"])


class Timed(CallbackList):
    """Adds up the time inside a callback, which is steadier than a difference between two runs."""

    spent = 0.0

    def _on_step(self) -> bool:
        self.spent += seconds(super()._on_step)
        return True

    def _on_rollout_end(self) -> None:
        self.spent += seconds(super()._on_rollout_end)


def time_sb3(name: str, envs: VecEnv, callback: BaseCallback, steps: int) -> dict[str, float]:
    """PPO with our trainer's networks, epochs and batch sizes."""
    model = PPO(
        "MlpPolicy",
        envs,
        n_steps=DEFAULTS.ppo.rollout_steps,
        n_epochs=DEFAULTS.ppo.epochs,
        batch_size=batch_rows(DEFAULTS.ppo.minibatch_size, DEFAULTS.ppo.rollout_steps * envs.num_envs),
        policy_kwargs={"net_arch": list(DEFAULTS.policy.hidden), "activation_fn": torch.nn.ReLU},
        device="cpu",
    )
    timed = Timed([callback])
    return {
        name: steps / seconds(lambda: model.learn(steps, timed)),
        f"{name} adds": 1e6 * timed.spent / steps,
    }


# Training


def our_rate(env: str, worlds: int, steps: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        settings = {"num_envs": worlds, "device": "cpu", "eval_every": 0, "progress": False}
        return cig_robot.train(env, steps=steps, seed=100, out=out, **settings).summary["steps_per_second"]


def robomanip_round(size: Size) -> dict[str, float]:
    rounds = size.robomanip_rollouts * DEFAULTS.ppo.rollout_steps
    steps, core = rounds * size.robomanip_worlds, cig_envs.make_core("RoboManip-v2", size.robomanip_worlds)
    core.reset(seed=100)
    envs, plain_step, in_physics = CoreVecEnv(core), core.physics.step, []

    def timed_step(ctrl: torch.Tensor) -> torch.Tensor:
        start = time.perf_counter()
        faults = plain_step(ctrl)
        in_physics.append(time.perf_counter() - start)
        return faults

    core.physics.step = timed_step
    actions = torch.rand(rounds, size.robomanip_worlds, *core.action_space.shape) * 2 - 1
    rates = {"environment": steps / seconds(lambda: [core.step(action) for action in actions])}
    rates |= {
        "physics": steps / sum(in_physics),
        "ours": our_rate("RoboManip-v2", size.robomanip_worlds, steps),
    }
    callbacks = {
        "peer": PeerCallback(peer_like_cig(envs)),
        "plain peer": PeerCallback(make_peer("Disagreement", envs)),
        "adapter": BonusCallback(cig_robot.CIG(core.observation_space, core.action_space)),
    }
    for name, callback in callbacks.items():
        rates |= time_sb3(name, envs, callback, steps)
    return rates


def single_worlds_rate(size: Size) -> float:
    """The peer as its own `make_vec_env` steps RoboManip-v2: one world after another."""
    envs = DummyVecEnv([lambda: gym.make("RoboManip-v2")] * size.robomanip_worlds)
    callback = PeerCallback(peer_like_cig(envs))
    envs.reset()  # The first builds the scenes.
    return time_sb3("peer", envs, callback, 2 * DEFAULTS.ppo.rollout_steps * envs.num_envs)["peer"]


def time_fetch(size: Size) -> dict[str, float]:
    rounds = size.fetch_rollouts * DEFAULTS.ppo.rollout_steps
    steps, recipe = rounds * size.worlds, Recipe("FetchPush-v4", {}, size.worlds, render=False)
    worlds = [recipe(world) for world in range(size.worlds)]
    # RLeXplore takes no dict observations.
    envs = DummyVecEnv([lambda world=world: gym.wrappers.FlattenObservation(world) for world in worlds])

    def bare_steps(actions: np.ndarray) -> None:
        for batch in actions:
            for world, action in zip(worlds, batch, strict=True):
                if any(world.step(action)[2:4]):
                    world.reset()

    def one_round() -> dict[str, float]:
        envs.reset()
        actions = np.random.default_rng(100).uniform(-1, 1, (rounds, size.worlds, 4))
        return {
            "environment": steps / seconds(lambda: bare_steps(actions)),
            "ours": our_rate("FetchPush-v4", size.worlds, steps),
            **time_sb3("peer", envs, PeerCallback(peer_rnd(envs)), steps),
        }

    return medians(size, one_round)


def training_row(env: str, peer: str, rates: dict[str, float]) -> Row:
    return {
        "env": env,
        "peer": f"Stable-Baselines3 with {peer}",
        **{
            f"{name}_steps_per_second": rates.get(name) for name in ("physics", "environment", "peer", "ours")
        },
        "speedup": rates["ours"] / rates["peer"],
        "percent_of_environment": 100 * rates["ours"] / rates["environment"],
        "percent_of_physics": 100 * rates["ours"] / rates["physics"] if "physics" in rates else None,
    }


def measure(size: Size) -> Row:
    mm_rate = matrix_rate()
    bonuses = [
        {"bonus": name, "batch": batch, **time_bonus(size, *pair, mm_rate)}
        # Each side's own batch size, for both.
        for batch in (batch_rows(0, size.bonus_steps * size.worlds), BATCH)
        for name, pair in bonus_pairs(size.worlds, batch).items()
    ]
    robomanip_round(TINY)  # The first updates load code.
    robomanip = medians(size, lambda: robomanip_round(size))
    added = {
        "adapter": "CIG, default settings",
        "peer": "RLeXplore's Disagreement, with CIG's networks",
        "plain peer": "RLeXplore's Disagreement, with its own networks",
    }
    return {
        "installation": describe_installation()
        | {name: version(name) for name in ("stable-baselines3", "rllte-core")},
        "size": size._asdict(),
        "mm_gflops": mm_rate / 1e9,
        "bonuses": bonuses,
        "added_to_sb3": [
            {
                "bonus": label,
                "added_us_per_step": robomanip[f"{name} adds"],
                "steps_per_second": robomanip[name],
            }
            for name, label in added.items()
        ],
        "training": [
            training_row("RoboManip-v2", "Disagreement", robomanip),
            training_row(
                "RoboManip-v2",
                "Disagreement, on single worlds",
                robomanip | {"peer": single_worlds_rate(size)},
            ),
            training_row("FetchPush-v4", "RND", time_fetch(size)),
        ],
    }


def print_table(title: str, rows: list[Row]) -> None:
    def cell(value: Any) -> str:
        return f"{value:,.{2 if value < 10 else 0}f}" if isinstance(value, float) else str(value or "")

    lines = [[name.replace("_", " ") for name in rows[0]], ["---"] * len(rows[0])]
    lines += [[cell(value) for value in row.values()] for row in rows]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="only check that it works, and write nothing")
    size = TINY if parser.parse_args().tiny else FULL
    torch.set_num_threads(1)
    torch.manual_seed(100)
    results = measure(size)
    if size is FULL:
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    rollout = f"{size.bonus_steps} × {size.worlds} steps, 48 observations and 12 actions"
    print_table(f"Bonuses on {rollout}. torch.mm: {results['mm_gflops']:.0f} GFLOP/s.", results["bonuses"])
    print_table("Added to Stable-Baselines3 PPO on RoboManip-v2.", results["added_to_sb3"])
    print_table("cig_robot.train with CIG.", results["training"])


if __name__ == "__main__":
    main()

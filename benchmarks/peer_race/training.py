"""Times training beside Stable-Baselines3 with RLeXplore."""

import tempfile
import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

import cig_envs
import cig_robot
from cig_robot.integrations.sb3 import BonusCallback
from cig_robot.settings.batches import batch_rows
from cig_robot.training.envs.recipe import Recipe
from peer_race.rivals import DEFAULTS, make_peer, peer_like_cig, peer_rnd, peer_samples
from peer_race.rounds import Row, Size, medians, seconds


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

"""One update of a run: environment → storage → bonus → advantages → update."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cig_envs.contract import BatchedEnv
from cig_robot.bonuses import make_bonus
from cig_robot.models import ranks
from cig_robot.models.actor_critic import Critic, Policy
from cig_robot.models.per_world import PerWorld, forget_episodes
from cig_robot.models.randomness import Randomness
from cig_robot.ppo import PPO, Rollout
from cig_robot.runs.episodes import Episodes
from cig_robot.settings import Settings
from cig_robot.training.loading import load_learning
from cig_robot.training.memory import check_memory
from cig_robot.training.setup import keep_freed_memory, seeded, thread_limit
from cig_robot.training.tally import Tally

log = logging.getLogger(__name__)

EPISODE_WINDOW = 100


class Trainer:
    def __init__(self, settings: Settings, env: BatchedEnv) -> None:
        self.settings, self.env = settings, env
        spaces, device = (env.observation_space, env.action_space), env.device
        check_memory(settings, env)
        keep_freed_memory()
        # PPO is made first, so that it starts alike whichever bonus follows.
        with seeded(settings.seed):
            self.policy = policy = Policy(*spaces, settings.policy, device, settings.epsilon)
            self.critic = Critic(policy.observations, settings.policy.hidden, policy.actions.size)
            self.ppo = PPO(policy, self.critic, settings.ppo, device)
            self.bonus = make_bonus(settings, *spaces, device, env.observation_names)
        if self.bonus is not None and self.bonus.plans_ahead:
            self.ppo.trust_planned_bonus()
        if self.bonus is not None and self.bonus.pays_late:
            self.ppo.double_bonus_horizon()
        for label in policy.observations.skipped:
            log.warning("Skipping %s, which is text.", label)
        self.episodes = Episodes(env.num_envs, EPISODE_WINDOW).to(device)
        self.rollout = Rollout(
            settings.ppo.rollout_steps, env.num_envs, policy.observations.size, policy.actions.size, device
        )
        self._modules = nn.ModuleDict({"ppo": self.ppo, "bonus": self.bonus, "episodes": self.episodes})  # type: ignore[dict-item]
        self.tally = Tally()
        self.rollout.obs[-1] = policy.observations.encode(env.reset(seed=settings.seed, stream=ranks.index()))
        self.episodes.cut.copy_(env.stagger())
        if env.coverage is not None:
            ranks.sum_(env.coverage.visits)

    @property
    def steps(self) -> int:
        """The valid steps of all ranks."""
        return self.tally.steps

    @torch.no_grad()
    def iterate(self) -> dict[str, float]:
        """Collect one rollout and learn from it. Returns the figures to log."""
        rollout, policy = self.rollout, self.policy
        # A step's tensors are tiny, and PyTorch's idle threads would spin on the cores that physics needs.
        with thread_limit(1), self._sharing_coverage():
            info = self._collect()
            faults = self._end_faulty_episodes()
        valid = rollout.valid

        seen = self.ppo.appraise(rollout)
        figures: dict[str, Tensor] = {}
        bonus_reward = torch.zeros_like(rollout.reward)
        if self.bonus is not None:
            bonus_reward = self.bonus.observe(
                policy.observations.decode(rollout.obs[:-1]),
                policy.actions.decode(rollout.sample),
                policy.observations.decode(rollout.next_obs),
                rollout.done,
                valid,
                seen.q_variance,
            )
            figures |= {f"bonus/{name}": value for name, value in self.bonus.update().items()}
        penalty = torch.where(valid, info.pop("penalty", 0.0), 0.0)
        task_reward = penalty if self.settings.explore_only else rollout.reward
        learnt = self.ppo.update(rollout, seen, task_reward, penalty, bonus_reward)
        figures |= {f"ppo/{name}": value for name, value in learnt.items()}
        return self._report(figures, info, faults)

    def _collect(self) -> dict[str, Tensor]:
        """Fill the rollout. Returns the environment's info, as `[steps, worlds]` tensors."""
        rollout, policy = self.rollout, self.policy
        encode = policy.observations.encode
        obs, samples, steps = [rollout.obs[-1].clone()], [], []
        for _ in range(len(rollout.reward)):
            with torch.inference_mode():
                samples.append(self.ppo.act(obs[-1]))
            steps.append(self.env.step(policy.actions.decode(samples[-1])))
            obs.append(encode(steps[-1].obs))
        torch.stack(obs, out=rollout.obs)
        torch.stack(samples, out=rollout.sample)
        torch.stack([encode(step.final_obs) for step in steps], out=rollout.next_obs)
        for name in ("reward", "terminated", "truncated", "valid"):
            getattr(rollout, name).copy_(torch.stack([getattr(step, name) for step in steps]))
        info: dict[str, Tensor] = defaultdict(lambda: torch.zeros_like(rollout.reward))
        for t, step in enumerate(steps):
            for name, value in step.info.items():
                info[name][t] = value
        return dict(info)

    def _end_faulty_episodes(self) -> Tensor:
        """Returns the faulty rows: those that the environment voided, and those that it let through."""
        rollout = self.rollout
        voided = rollout.truncated & ~rollout.valid
        broken, unfinished = rollout.void_unusable()
        # Only a CPU can look for free whether any world needs it.
        if self.env.resets_singly and (not unfinished.is_cpu or unfinished.any()):
            fresh = self.policy.observations.encode(self.env.reset(unfinished))
            rollout.obs[-1] = torch.where(unfinished[:, None], fresh, rollout.obs[-1])
        return voided | broken

    @contextlib.contextmanager
    def _sharing_coverage(self) -> Iterator[None]:
        """Afterwards every rank has the visits that any of them made meanwhile."""
        if self.env.coverage is None or ranks.count() == 1:
            yield
            return
        visits = self.env.coverage.visits
        before = visits.clone()
        yield
        ranks.sum_(visits.sub_(before)).add_(before)

    def _report(
        self, learning: dict[str, Tensor], info: dict[str, Tensor], faults: Tensor
    ) -> dict[str, float]:
        """Gather the rollout's figures."""
        rollout, valid = self.rollout, self.rollout.valid
        success = info.pop("success", None)
        solved = torch.zeros_like(valid) if success is None else success
        ended = self.episodes.ended.added.clone()
        self.episodes.add(rollout.reward, solved, rollout.done, valid, counted=valid)
        counted = {"steps": valid, "faults": faults, "episodes": self.episodes.ended.added - ended}
        counted |= {name: flag * valid for name, flag in info.items()}
        averaged = self.episodes.figures()
        if success is None:
            del averaged["success_rate"]
        if self.env.coverage is not None:
            averaged |= {"coverage": self.env.coverage.fraction(), "cells": self.env.coverage.visited()}
        counts = {name: rows.sum() for name, rows in counted.items()}
        return self.tally.add(counts, averaged | learning, valid.numel())

    def state_dict(self) -> dict[str, Any]:
        return {
            "modules": self._modules.state_dict(),
            "env": self.env.state_dict(),
            **self.tally.state_dict(),
        }

    def load_states(self, states: Sequence[dict[str, Any]]) -> None:
        """Go on from the `state_dict` of each rank. A rank that is new takes what the first has learnt."""
        first = states[0]
        if ranks.index() < len(states):
            self._load_own(states[ranks.index()])
        else:
            load_learning(self._modules, first["modules"], fresh=(Episodes, PerWorld, Randomness))
        if self.env.coverage is not None:
            ranks.copy_first_([self.env.coverage.visits])
        self.tally.load_state_dict(first)

    def _load_own(self, state: dict[str, Any]) -> None:
        self._modules.load_state_dict(state["modules"])
        self.rollout.obs[-1] = self.policy.observations.encode(self.env.load_state_dict(state["env"]))
        if not self.env.saves_episodes:
            self.episodes.running.zero_()
            self.episodes.cut.copy_(self.env.stagger())
            forget_episodes(self._modules)

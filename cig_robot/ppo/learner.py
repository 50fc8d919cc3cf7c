"""The PPO update."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cig_robot.models import ranks
from cig_robot.models.actor_critic import Critic, Policy
from cig_robot.models.distinct import on_distinct_rows
from cig_robot.models.networks import squared_error
from cig_robot.models.optimiser import Optimiser
from cig_robot.models.randomness import Randomness
from cig_robot.models.statistics import masked_mean
from cig_robot.ppo.advantages import advantages
from cig_robot.ppo.rollout import Rollout
from cig_robot.ppo.task_unit import TaskUnit
from cig_robot.ppo.wins import Wins
from cig_robot.settings import PPOSettings
from cig_robot.spaces import Levers

TASK = 0
MIN_SEARCHING = 0.1
# Adam sizes the Q head's steps anyway. A small weight keeps its gradient from using up the clipping norm.
Q_LOSS_WEIGHT = 0.01
FIGURES = ("policy_loss", "value_loss", "q_loss", "entropy", "kl")


class Appraisal(NamedTuple):
    """A rollout as the networks see it before they learn from it."""

    inputs: Tensor
    log_prob: Tensor
    deviation: Tensor
    value: Tensor
    next_value: Tensor
    q_variance: Tensor


class _Rows(NamedTuple):
    inputs: Tensor
    sample: Tensor
    log_prob: Tensor
    deviation: Tensor
    advantage: Tensor
    returns: Tensor
    valid: Tensor


class PPO(nn.Module):
    def __init__(self, policy: Policy, critic: Critic, settings: PPOSettings, device: torch.device) -> None:
        super().__init__()
        self.settings = settings
        self.policy, self.critic = policy, critic
        self.random = Randomness(device)
        self.task_unit = TaskUnit(settings.gamma, policy.actions.count)
        self.wins = Wins()
        self.actor_optimiser = Optimiser(policy.parameters(), settings.learning_rate, settings.max_grad_norm)
        self.critic_optimiser = Optimiser(critic.parameters(), settings.learning_rate, settings.max_grad_norm)
        self.kind = kind = settings.continuous if isinstance(policy.actions, Levers) else settings.discrete
        self.gammas = torch.tensor([settings.gamma, kind.bonus_gamma], device=device)
        self.lambdas = torch.tensor([settings.gae_lambda, kind.bonus_lambda], device=device)
        self.to(device)
        ranks.copy_first_(self.parameters())

    @torch.no_grad()
    def appraise(self, rollout: Rollout) -> Appraisal:
        policy = self.policy
        steps = len(rollout.next_obs)
        inputs = policy.normaliser(torch.cat([rollout.obs, rollout.next_obs])).nan_to_num_()
        judged = on_distinct_rows(self.critic, inputs.flatten(0, 1))
        values, slopes = (part.unflatten(0, inputs.shape[:2]) for part in judged)
        inputs, (values, next_value) = inputs[:steps], values.split([steps + 1, steps])
        # A time limit ends neither stream. Termination ends only the task's: the bonus runs on into
        # the next episode, so that staying alive is not paid and success is not put off.
        after_end = values[1:].clone()
        after_end[..., TASK] = 0
        outputs = policy.distribution.normalised(policy.actor(inputs))
        return Appraisal(
            inputs=inputs,
            log_prob=policy.log_prob(outputs, rollout.sample),
            deviation=policy.distribution.deviation(outputs, rollout.sample),
            value=values[:-1],
            next_value=torch.where(rollout.terminated[..., None], after_end, next_value),
            q_variance=policy.distribution.variance_of(slopes[:steps], outputs),
        )

    def update(
        self, rollout: Rollout, seen: Appraisal, task: Tensor, penalty: Tensor, bonus: Tensor
    ) -> dict[str, Tensor]:
        """Learn from the rollout, paid with these `[steps, worlds]` rewards. `task` includes `penalty`."""
        settings, valid = self.settings, rollout.valid
        effort = self.policy.distribution.effort(rollout.sample)
        old_unit = self.task_unit()
        self.task_unit.add(task, penalty, effort, valid, rollout.done)
        unit = self.task_unit()
        self._convert_task_values(seen, old_unit / unit)
        # The bonus never ends, so a constant changes no choice. Without it the critic has less to track.
        bonus = bonus - masked_mean(bonus, valid)
        self.wins.add(task, rollout.terminated, rollout.done, valid)
        bonus *= self.wins.bonus_weight()
        reward = torch.stack([task / unit, bonus], -1)
        streams = advantages(
            reward, seen.value, seen.next_value, rollout.done, valid, self.gammas, self.lambdas
        )
        # The level goes to the bias at once. Learnt through the features, it would bend the values' shape.
        self.critic.values.bias.detach()[TASK] += ranks.mean_(masked_mean(streams[..., TASK], valid))
        advantage = streams.sum(-1)
        # Dithering serves the search, and spoils the task. It fades as the task takes over the advantages.
        task_size, bonus_size = streams.square().sum((0, 1))
        searching = 1 - (1 - MIN_SEARCHING) * task_size / (task_size + bonus_size).clamp(min=1e-20)
        advantage -= masked_mean(advantage, valid)
        advantage /= masked_mean(advantage.square(), valid).sqrt() + 1e-8
        fields = (
            seen.inputs,
            rollout.sample,
            seen.log_prob,
            seen.deviation,
            advantage,
            streams + seen.value,
            valid,
        )
        rows = [field.flatten(0, 1) for field in fields]

        minibatches = math.ceil(valid.numel() / settings.minibatch_size)
        figures = torch.zeros(len(FIGURES), device=valid.device)
        for _ in range(settings.epochs):
            for chosen in self.random.permutation(valid.numel()).tensor_split(minibatches):
                figures += self._step(_Rows(*(field.index_select(0, chosen) for field in rows)), searching)

        self.policy.normaliser.add(rollout.obs[:-1], valid)
        self.policy.normaliser.refresh()
        means = dict(zip(FIGURES, ranks.mean_(figures) / (settings.epochs * minibatches), strict=True))
        if settings.target_kl:
            self._adapt_rate(means["kl"])
        return means | {"learning_rate": self.actor_optimiser.learning_rate.clone()}

    def _convert_task_values(self, seen: Appraisal, factor: Tensor) -> None:
        """Values left in a smaller unit would promise more than a success pays, and so put it off."""
        for head in self.critic.values.parameters():
            head.detach()[TASK] *= factor
        for value in (seen.value, seen.next_value):
            value[..., TASK] *= factor

    def _adapt_rate(self, kl: Tensor) -> None:
        """No fixed rate suits both four discrete actions and twelve continuous ones."""
        start = self.settings.learning_rate
        change = (self.settings.target_kl / kl.clamp(min=1e-8)).pow(0.25).clamp(0.7, 1.2)
        self.actor_optimiser.learning_rate.mul_(change).clamp_(start / 100, start * 3)

    @torch.enable_grad()
    def _step(self, rows: _Rows, searching: Tensor) -> Tensor:
        policy, settings, kind = self.policy, self.settings, self.kind
        weight = rows.valid / rows.valid.sum().clamp(min=1)

        outputs = policy.distribution.normalised(policy.actor(rows.inputs))
        log_ratio = policy.log_prob(outputs, rows.sample) - rows.log_prob
        ratio = log_ratio.clamp(max=10).exp()
        # The lesser of the clipped and the plain objective: a ratio is clipped only where that lowers it.
        clipped = ratio.detach().clamp(1 - settings.clip, 1 + settings.clip)
        surrogate = torch.where((clipped - ratio.detach()) * rows.advantage < 0, clipped, ratio)
        policy_loss = surrogate @ (-rows.advantage * weight)
        entropy = policy.distribution.entropy(outputs) @ weight
        saturation = policy.distribution.saturation(outputs) @ (kind.saturation_weight * searching * weight)
        loss = policy_loss + saturation
        self.actor_optimiser.step(loss - kind.entropy_weight * entropy if kind.entropy_weight else loss)
        policy.distribution.constrain(self.wins.widest_std())

        value, slopes = self.critic(rows.inputs)
        value_loss = squared_error(value, rows.returns).sum(-1) @ weight
        q_loss = squared_error((slopes * rows.deviation).sum(-1), rows.advantage) @ weight
        self.critic_optimiser.step(value_loss.add(q_loss, alpha=Q_LOSS_WEIGHT))

        with torch.no_grad():
            kl = (ratio - 1 - log_ratio) @ weight
            return torch.stack([policy_loss, value_loss, q_loss, entropy, kl])

"""The PPO update."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cig_robot.models import ranks
from cig_robot.models.actor_critic import Critic, Policy
from cig_robot.models.distinct import on_distinct_rows
from cig_robot.models.graphs import graphed
from cig_robot.models.networks import squared_error
from cig_robot.models.optimiser import Optimiser
from cig_robot.models.randomness import Randomness
from cig_robot.models.statistics import masked_mean
from cig_robot.ppo.advantages import advantages
from cig_robot.ppo.rollout import Rollout
from cig_robot.ppo.task_unit import TaskUnit
from cig_robot.ppo.wins import Wins
from cig_robot.settings import PPOSettings
from cig_robot.settings.batches import batch_rows
from cig_robot.spaces import Levers

TASK, BONUS = 0, 1
MIN_SEARCHING = 0.1
MAX_RATE_GAIN = 3
# Adam sizes the Q head's steps anyway. A small weight keeps its gradient from using up the clipping norm.
Q_LOSS_WEIGHT = 0.01
FIGURES = ("policy_loss", "value_loss", "q_loss", "kl")


class Appraisal(NamedTuple):
    """A rollout as the networks see it before they learn from it."""

    inputs: Tensor
    log_prob: Tensor
    deviation: Tensor
    value: Tensor
    next_value: Tensor
    q_variance: Tensor
    entropy: Tensor


class _Rows(NamedTuple):
    inputs: Tensor
    sample: Tensor
    log_prob: Tensor
    deviation: Tensor
    advantage: Tensor
    returns: Tensor
    weight: Tensor


class PPO(nn.Module):
    def __init__(self, policy: Policy, critic: Critic, settings: PPOSettings, device: torch.device) -> None:
        super().__init__()
        self.settings = settings
        self.policy, self.critic = policy, critic.to(device)
        self.random = Randomness(device)
        self.task_unit = TaskUnit(settings.gamma, policy.actions.count)
        self.wins = Wins()
        self.kind = kind = settings.continuous if isinstance(policy.actions, Levers) else settings.discrete
        self._first_rate, self._target_kl = kind.pace * settings.learning_rate, kind.pace * settings.target_kl
        self.actor_optimiser = Optimiser(policy.parameters(), self._first_rate, settings.max_grad_norm)
        self.critic_optimiser = Optimiser(critic.parameters(), self._first_rate, settings.max_grad_norm)
        self.gammas = torch.tensor([settings.gamma, kind.bonus_gamma], device=device)
        self.lambdas = torch.tensor([settings.gae_lambda, kind.bonus_lambda], device=device)
        self.to(device)
        ranks.copy_first_(self.parameters())

    def trust_planned_bonus(self) -> None:
        """Its reward already says which step leads on, and a long horizon would only add noise to that."""
        self.gammas[BONUS], self.lambdas[BONUS] = self.settings.planned_gamma, self.settings.planned_lambda

    def double_bonus_horizon(self) -> None:
        self.gammas[BONUS].sqrt_()
        self.lambdas[BONUS].sqrt_()

    @graphed
    def act(self, obs: Tensor) -> Tensor:
        """A sample of the policy for each row of observation columns."""
        return self.policy.sample(obs, self.random)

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
            entropy=masked_mean(policy.distribution.entropy(outputs), rollout.valid),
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
        streams = self._advantages(reward, seen.value, seen.next_value, rollout.done, valid)
        # The level goes to the bias at once. Learnt through the features, it would bend the values' shape.
        _, bias = self.critic.network.last_layer()
        bias[TASK] += ranks.mean_(masked_mean(streams[..., TASK], valid))
        returns = streams + seen.value
        streams[..., TASK] *= self.wins.task_weight()
        advantage = streams.sum(-1)
        # Dithering serves the search, and spoils the task. It fades as the task takes over the advantages.
        task_size, bonus_size = streams.square().sum((0, 1))
        searching = 1 - (1 - MIN_SEARCHING) * task_size / (task_size + bonus_size).clamp(min=1e-20)
        advantage -= masked_mean(advantage, valid)
        advantage /= masked_mean(advantage.square(), valid).sqrt() + 1e-8
        minibatches = math.ceil(
            valid.numel() / batch_rows(settings.minibatch_size, valid.numel(), valid.device.type)
        )
        weight = valid * (minibatches / valid.sum().clamp(min=1))
        fields = seen.inputs, rollout.sample, seen.log_prob, seen.deviation, advantage, returns, weight
        rows = [field.flatten(0, 1) for field in fields]

        widest_std, figures = self.wins.widest_std(), []
        for _ in range(settings.epochs):
            for chosen in self.random.permutation(valid.numel()).tensor_split(minibatches):
                minibatch = (field.index_select(0, chosen) for field in rows)
                figures.append(self._step(searching, widest_std, *minibatch))

        self.policy.normaliser.add(rollout.obs[:-1], valid)
        self.policy.normaliser.refresh()
        means = dict(zip(FIGURES, ranks.mean_(torch.stack(figures).mean(0)), strict=True))
        if self._target_kl:
            self._adapt_rate(means["kl"])
        return means | {
            "entropy": seen.entropy,
            "task_weight": self.wins.task_weight(),
            "learning_rate": self.actor_optimiser.learning_rate.clone(),
        }

    @graphed
    def _advantages(
        self, reward: Tensor, value: Tensor, next_value: Tensor, done: Tensor, valid: Tensor
    ) -> Tensor:
        return advantages(reward, value, next_value, done, valid, self.gammas, self.lambdas)

    def _convert_task_values(self, seen: Appraisal, factor: Tensor) -> None:
        """Values left in a smaller unit would promise more than a success pays, and so put it off."""
        for value in (*self.critic.network.last_layer(), seen.value, seen.next_value):
            value[..., TASK] *= factor

    def _adapt_rate(self, kl: Tensor) -> None:
        """No fixed rate suits both four discrete actions and twelve continuous ones."""
        start = self._first_rate
        change = (self._target_kl / kl.clamp(min=1e-8)).pow(0.25).clamp(0.7, 1.2)
        self.actor_optimiser.learning_rate.mul_(change).clamp_(start / 100, start * MAX_RATE_GAIN)

    @graphed
    @torch.enable_grad()
    def _step(self, searching: Tensor, widest_std: Tensor, *minibatch: Tensor) -> Tensor:
        rows = _Rows(*minibatch)
        policy, clip, kind, weight = self.policy, self.settings.clip, self.kind, rows.weight
        outputs = policy.distribution.normalised(policy.actor(rows.inputs))
        log_prob = policy.log_prob(outputs, rows.sample)
        log_ratio = (log_prob.detach() - rows.log_prob).clamp_(max=10)
        ratio, gain = log_ratio.exp(), rows.advantage * weight
        plain, clipped = ratio * gain, ratio.clamp(1 - clip, 1 + clip).mul_(gain)
        # The gradient of min(plain, clipped), which is cheaper to state than to trace.
        surrogate = log_prob @ plain.masked_fill(clipped < plain, 0)
        loss = (
            policy.distribution.saturation(outputs) @ weight * (kind.saturation_weight * searching)
            - surrogate
        )
        if kind.entropy_weight:
            loss = loss - kind.entropy_weight * policy.distribution.entropy(outputs) @ weight
        self.actor_optimiser.step(loss)
        policy.distribution.constrain(widest_std)

        value, slopes = self.critic(rows.inputs)
        value_loss = squared_error(value, rows.returns).sum(-1) @ weight
        q_loss = squared_error((slopes * rows.deviation).sum(-1), rows.advantage) @ weight
        self.critic_optimiser.step(value_loss.add(q_loss, alpha=Q_LOSS_WEIGHT))

        kl = (ratio - 1 - log_ratio) @ weight
        return torch.stack([-plain.minimum(clipped).sum(), value_loss.detach(), q_loss.detach(), kl])

"""The one place where gradients become steps."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Optimiser(nn.Module):
    """Adam with its state in buffers, so that it loads in place and on any device.

    A step whose gradient is not finite is skipped, without reading anything back from the device.
    """

    learning_rate: Tensor
    moments: Tensor
    steps: Tensor

    def __init__(
        self, parameters: Iterable[nn.Parameter], learning_rate: float, max_norm: float = math.inf
    ) -> None:
        super().__init__()
        self._trained: list[Tensor] = [parameter for parameter in parameters if parameter.requires_grad]
        self._sizes = [parameter.numel() for parameter in self._trained]
        self._max_norm = max_norm
        like = self._trained[0].detach()
        self.register_buffer("learning_rate", like.new_tensor(learning_rate))
        self.register_buffer("moments", like.new_zeros(2, sum(self._sizes)))
        self.register_buffer("steps", like.new_zeros(len(self._trained)))

    def step(self, loss: Tensor, skip: Tensor | bool = False) -> None:
        gradients = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        with torch.no_grad():
            gradient = torch.cat([part.reshape(-1) for part in gradients])
            norm = gradient.dot(gradient).sqrt()
            first, second = (list(moment.split(self._sizes)) for moment in self.moments)
            adam(
                [parameter.view(-1) for parameter in self._trained],
                list(gradient.split(self._sizes)),
                first,
                second,
                [],
                list(self.steps),
                fused=True,
                grad_scale=(norm / self._max_norm).clamp(min=1),
                found_inf=(~norm.isfinite() | skip).float(),
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.learning_rate,
                weight_decay=0.0,
                eps=1e-6,
                maximize=False,
            )

"""The one place where gradients become steps."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from cig_robot.models import ranks


class Optimiser(nn.Module):
    """Adam with its state in buffers, so that it loads in place and on any device.

    The parameters become views of one vector, so a step costs the same however many there are.
    A step whose gradient is not finite is skipped, without reading anything back from the device.
    In a distributed run it is the mean over ranks, and `skip` must be the same on all.
    """

    learning_rate: Tensor
    first_moment: Tensor
    second_moment: Tensor
    steps: Tensor

    def __init__(
        self, parameters: Iterable[nn.Parameter], learning_rate: float, max_norm: float = math.inf
    ) -> None:
        super().__init__()
        self._trained: list[Tensor] = [parameter for parameter in parameters if parameter.requires_grad]
        self._max_norm = max_norm
        self._join()
        self.register_buffer("learning_rate", self._weights.new_tensor(learning_rate))
        self.register_buffer("first_moment", torch.zeros_like(self._weights))
        self.register_buffer("second_moment", torch.zeros_like(self._weights))
        self.register_buffer("steps", self._weights.new_zeros(()))

    def _join(self) -> None:
        self._weights = nn.utils.parameters_to_vector(self._trained).detach()
        nn.utils.vector_to_parameters(self._weights, self._trained)

    def step(self, loss: Tensor, skip: Tensor | None = None) -> None:
        gradients = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        # Moving or copying a module gives each parameter storage of its own.
        if self._trained[0].data_ptr() != self._weights.data_ptr():
            self._join()
        parts = [part.flatten() for part in gradients]
        gradient = ranks.mean_(torch.cat(parts) if parts[1:] else parts[0].contiguous())
        squared = gradient.dot(gradient)
        skipped = (squared - squared).nan_to_num_(1)  # 1 if it is not finite, in the fewest operations.
        if skip is not None:
            skipped.clamp_(min=skip)
        excess = squared.sqrt_().div_(self._max_norm).clamp_(min=1) if self._max_norm < math.inf else None
        # The kernel of `torch.optim.Adam(fused=True)`, whose wrappers cost more than it does.
        torch._fused_adam_(
            [self._weights],
            [gradient],
            [self.first_moment],
            [self.second_moment],
            [],
            [self.steps.add_(1).sub_(skipped)],
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-6,
            amsgrad=False,
            maximize=False,
            grad_scale=excess,
            found_inf=skipped,
        )

"""A random stream that is saved with its owner."""

import torch
from torch import Tensor, nn

from cig_robot.models import ranks


class Randomness(nn.Module):
    """Takes its seed from torch's global generator, and never touches that again. Ranks differ."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.generator = torch.Generator(device).manual_seed(int(torch.randint(2**62, ())) + ranks.index())

    def uniform(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device, dtype=dtype)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def permutation(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.generator, device=self.device)

    def get_extra_state(self) -> Tensor:
        return self.generator.get_state()

    def set_extra_state(self, state: Tensor) -> None:
        # Each kind of device has its own format; on another kind the fresh stream stands.
        if state.shape == self.generator.get_state().shape:
            self.generator.set_state(state.cpu())

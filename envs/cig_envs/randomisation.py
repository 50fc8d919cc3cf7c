"""Physical parameters that each world draws anew for each episode."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from cig_envs.physics import Physics


class Randomisation:
    """Multiplies the masses of `bodies` by factors that are log-uniform within `ranges["mass"]`."""

    def __init__(
        self,
        physics: Physics,
        ranges: Mapping[str, tuple[float, float]],
        generator: torch.Generator,
        bodies: Sequence[int],
    ) -> None:
        self._physics, self._ranges, self._generator = physics, ranges, generator
        ones = torch.ones(len(physics.qpos), physics.model.nbody, device=generator.device)
        self.factors = {name: ones.clone() for name in ranges}
        self._varied = torch.zeros_like(ones[0], dtype=torch.bool)
        self._varied[list(bodies)] = True

    def redraw(self, mask: Tensor) -> None:
        for name, (low, high) in self._ranges.items():
            factor = self.factors[name]
            drawn = torch.empty_like(factor).uniform_(
                math.log(low), math.log(high), generator=self._generator
            )
            factor.copy_(torch.where(mask[:, None] & self._varied, drawn.exp_(), factor))
        self.apply(mask)

    def apply(self, mask: Tensor) -> None:
        if (mass := self.factors.get("mass")) is not None:
            self._physics.scale(mask, {"body_mass": mass, "body_inertia": mass[..., None]})

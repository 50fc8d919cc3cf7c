"""Physical parameters that each world draws anew for each episode."""

import math
from collections.abc import Iterable, Mapping, Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from cig_envs.physics import Physics

# The fields of the model that each kind of factor multiplies.
_FIELDS = {
    "masses": ("body_mass", "body_inertia"),
    "friction": ("geom_friction", "pair_friction"),
    "gains": ("actuator_gainprm", "actuator_biasprm"),
}
# The parameters that an actuator's force is proportional to, by its type of gain.
_GAIN_COLUMNS = {
    int(mujoco.mjtGain.mjGAIN_FIXED): slice(0, 3),
    int(mujoco.mjtGain.mjGAIN_AFFINE): slice(0, 3),
    int(mujoco.mjtGain.mjGAIN_MUSCLE): slice(2, 4),
}


def scaled_fields(kinds: Iterable[str]) -> list[str]:
    """What the physics must be told will vary."""
    return [field for kind in kinds for field in _FIELDS[kind]]


class Randomisation:
    """Factors that are log-uniform within `ranges`, whose keys are `masses`, `friction` and `gains`.

    Each of `bodies` and each actuator draws its own. Friction has one for the world, because a contact
    takes the greater of its geoms' values, so separate draws would lean upwards.
    """

    def __init__(
        self,
        physics: Physics,
        ranges: Mapping[str, tuple[float, float]],
        generator: torch.Generator,
        bodies: Sequence[int],
    ) -> None:
        self._physics, self._ranges, self._generator = physics, ranges, generator
        model, device = physics.model, generator.device
        counts = {"masses": model.nbody, "friction": 1, "gains": model.nactuator}
        self.factors = {kind: torch.ones(physics.num_worlds, counts[kind], device=device) for kind in ranges}
        self._fixed_bodies = torch.tensor([body not in bodies for body in range(model.nbody)], device=device)
        if "gains" in ranges:
            self._gain_columns = torch.tensor(_gain_columns(model), device=device)

    def redraw(self, mask: Tensor) -> None:
        for kind, (low, high) in self._ranges.items():
            factor = self.factors[kind]
            logs = torch.empty_like(factor).uniform_(math.log(low), math.log(high), generator=self._generator)
            if kind == "masses":
                logs.masked_fill_(self._fixed_bodies, 0)
            factor.copy_(torch.where(mask[:, None], logs.exp_(), factor))
        self.apply(mask)

    def apply(self, mask: Tensor) -> None:
        """Make the physics of the masked worlds follow `factors`."""
        scales: dict[str, Tensor] = {}
        for kind, factor in self.factors.items():
            rows = factor[..., None]
            if kind == "gains":
                rows = torch.where(self._gain_columns, rows, 1)
            scales |= {field: factor if field == "body_mass" else rows for field in _FIELDS[kind]}
        if scales:
            self._physics.scale(mask, scales)


def _gain_columns(model: mujoco.MjModel) -> np.ndarray:
    columns = np.zeros(model.actuator_gainprm.shape, dtype=bool)
    for actuator, kind in enumerate(model.actuator_gaintype.tolist()):
        if kind not in _GAIN_COLUMNS:
            name = mujoco.mjtGain(kind).name.removeprefix("mjGAIN_").lower()
            raise ValueError(f"gains cannot be randomised in a scene with {name} actuators; leave gains out")
        columns[actuator, _GAIN_COLUMNS[kind]] = True
    return columns

"""How far a feature vector lies outside the ellipse of those seen earlier in its episode."""

import torch
from torch import Tensor, nn

from cig_robot.models.per_world import PerWorld


class EllipticalMemory(nn.Module):
    """Gives φᵀC⁻¹φ, where C is `ridge` × I plus the sum of φφᵀ over the episode's earlier steps.

    It holds a square root R of the inverse, C⁻¹ = RᵀR. Updating C⁻¹ itself loses twice as many digits,
    and in float32 that makes it indefinite within a long episode.
    """

    def __init__(self, features: int, ridge: float) -> None:
        super().__init__()
        self.roots = PerWorld(torch.eye(features) / ridge**0.5)

    def forward(self, features: Tensor, done: Tensor, valid: Tensor, remember: bool) -> Tensor:
        """`[steps, worlds]` results for `[steps, worlds, features]`. Only `remember` changes state.

        A row that is not valid gives 0 and adds nothing, but its `done` still ends the episode.
        """
        roots = self.roots.read(features.shape[1])
        rows = torch.where(valid[..., None], features, 0)[:, :, None]
        ends = done.to(roots.dtype)[..., None, None]
        distances = []
        for row, end in zip(rows, ends, strict=True):
            whitened = torch.bmm(row, roots.mT)
            distance = whitened.square().sum(-1, keepdim=True)
            grown = distance + 1
            shrink = torch.bmm(whitened, roots).div_(grown.add_(grown.sqrt()))
            roots.addcmul_(whitened.mT, shrink, value=-1).lerp_(self.roots.initial, end)
            distances.append(distance)
        if remember:
            self.roots.write(roots)
        return torch.stack(distances).view(done.shape)

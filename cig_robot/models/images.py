"""What stands between an observation's pixels and a perceptron."""

import math

import torch
from torch import Tensor, nn

from cig_robot.models.networks import Perceptron
from cig_robot.models.statistics import Moments, Normaliser
from cig_robot.spaces import Image, ObservationColumns

PATCH = 4
PATCH_CHANNELS, CHANNELS = 16, 32
# Strided layers are added until the picture is no wider than this.
LAST_SIDE = 6


class PixelNormaliser(Normaliser):
    """Whitens every column but the pixels, where it would magnify one that is rarely lit."""

    whitened: Tensor

    def __init__(self, columns: ObservationColumns) -> None:
        super().__init__(columns.size)
        others = [
            torch.full((array.size,), not isinstance(array, Image)) for array in columns.arrays.values()
        ]
        self.register_buffer("whitened", torch.cat(others).nonzero()[:, 0], persistent=False)
        self.moments = Moments(len(self.whitened))
        self.gain.fill_(1 / Image.BRIGHTEST)[self.whitened] = 1

    def add(self, rows: Tensor, valid: Tensor) -> None:
        if len(self.whitened):
            super().add(rows[..., self.whitened], valid)

    def refresh(self) -> None:
        self.centre[self.whitened], self.gain[self.whitened] = self._fitted()


class ImageEncoder(nn.Module):
    """Replaces each image's columns with `features` from a convolutional network, and keeps the others."""

    def __init__(self, columns: ObservationColumns, features: int, gain: float = 1.0) -> None:
        super().__init__()
        arrays = columns.arrays.values()
        self._sizes = [array.size for array in arrays]
        self.networks = nn.ModuleList(
            _Convolutions(array, features, gain) if isinstance(array, Image) else nn.Identity()
            for array in arrays
        )
        # For each output, whether it is a column that was kept.
        self.kept = [
            kept
            for array in arrays
            for kept in ([False] * features if isinstance(array, Image) else [True] * array.size)
        ]
        self.size = len(self.kept)

    def forward(self, columns: Tensor) -> Tensor:
        parts = zip(self.networks, columns.split(self._sizes, -1), strict=True)
        return torch.cat([network(part) for network, part in parts], -1)


class _Convolutions(nn.Module):
    def __init__(self, image: Image, features: int, gain: float) -> None:
        super().__init__()
        self._image = image
        # Padding completes the last patches, so that no pixel goes unseen.
        rows, columns = ((-side % PATCH + 1) // 2 for side in image.sides)
        self.layers = _convolution(image.channels, PATCH_CHANNELS, PATCH, PATCH, (rows, columns))
        channels, sides = PATCH_CHANNELS, [math.ceil(side / PATCH) for side in image.sides]
        while max(sides) > LAST_SIDE:
            self.layers += _convolution(channels, CHANNELS, 3, 2, (1, 1))
            channels, sides = CHANNELS, [math.ceil(side / 2) for side in sides]
        self.layers.extend([nn.Flatten(), Perceptron(channels * math.prod(sides), (), features, gain)])

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.layers(self._image.planes(pixels))
        return features.reshape(*pixels.shape[:-1], features.shape[1])


def _convolution(
    inputs: int, outputs: int, size: int, stride: int, padding: tuple[int, int]
) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding)
    assert layer.bias is not None
    nn.init.orthogonal_(layer.weight, math.sqrt(2))
    nn.init.zeros_(layer.bias)
    return nn.Sequential(layer, nn.ReLU(inplace=True))

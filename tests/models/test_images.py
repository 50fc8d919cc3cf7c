import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close

from cig_robot.models.images import ImageEncoder, PixelNormaliser
from cig_robot.spaces import ObservationColumns

CPU = torch.device("cpu")


def camera(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((28, 30), "hw"),
        ((28, 30, 1), "hwc"),
        ((28, 30, 3), "hwc"),
        ((3, 28, 30), "chw"),
        ((2, 28, 30, 3), "fhwc"),
        ((2, 3, 28, 30), "fchw"),
    ],
)
def test_each_layout_becomes_planes(shape, order):
    columns, frames = ObservationColumns(camera(*shape), CPU), torch.randint(256, (5, *shape))
    expected = torch.einsum(f"n{order}->n{order.replace('hw', '')}hw", frames).reshape(5, -1, 28, 30)
    assert torch.equal(columns.images[0].planes(columns.encode(frames)), expected.float())


@pytest.mark.parametrize(
    "space",
    [
        camera(7, 7, 3),
        camera(25, 25, 3),
        camera(128),
        spaces.Box(0, 255, (32, 32)),
        spaces.Box(0, 1, (32, 32), np.uint8),
    ],
    ids=str,
)
def test_symbols_memory_floats_and_masks_stay_flat(space):
    assert not ObservationColumns(space, CPU).images


@pytest.mark.parametrize("shape", [(29, 30), (31, 84)])
def test_every_pixel_reaches_the_features(shape):
    pixels = torch.rand(8, np.prod(shape), requires_grad=True)
    ImageEncoder(ObservationColumns(camera(*shape), CPU), 4)(pixels).sum().backward()
    assert pixels.grad.any(0).all()


def test_two_large_cameras_pass_the_limit_on_columns():
    columns = ObservationColumns({"left": camera(128, 128, 3), "right": camera(128, 128, 3), "tip": 2}, CPU)
    features = ImageEncoder(columns, 4)(torch.ones(columns.size))
    assert features.shape == (10,) and features[-2:].tolist() == [1, 1]


def test_a_rarely_lit_pixel_is_not_magnified_but_a_vector_is_whitened():
    normaliser = PixelNormaliser(ObservationColumns({"camera": camera(28, 28), "tip": 1}, CPU))
    rows = torch.zeros(100, 785)
    rows[0, 0], rows[:50, -1] = 51, 0.01
    normaliser.add(rows, torch.ones(100, dtype=torch.bool))
    normaliser.refresh()
    assert_close(normaliser(rows)[0, [0, 1, -1]], torch.tensor([0.2, 0, 1]))

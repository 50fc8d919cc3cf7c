import math

import pytest
import torch

from cig_robot.models.statistics import Moments, Normaliser, ReturnSize, usable_rows


def everywhere(rows):
    return torch.ones(rows.shape[:-1], dtype=torch.bool)


def test_moments_merged_in_pieces_match_the_valid_rows_at_once():
    rows, valid = torch.randn(300, 4) * 0.01 + 1000, torch.rand(300) < 0.7
    valid[:5] = False
    moments = Moments(4)
    for piece in zip(rows.split([5, 1, 94, 200]), valid.split([5, 1, 94, 200]), strict=True):
        moments.add(*piece)
    variance, mean = torch.var_mean(rows[valid].double(), 0, correction=0)
    torch.testing.assert_close((moments.mean, moments.variance), (mean, variance), rtol=1e-9, atol=0)


def test_covariances_merge_too():
    rows, moments = torch.randn(50, 2, 3) + 5, Moments(2, 3, covariance=True)
    for piece in rows.split([20, 30]):
        moments.add(piece, torch.ones(len(piece), dtype=torch.bool))
    torch.testing.assert_close(moments.variance[1], rows[:, 1].T.double().cov(correction=0))


def test_faded_rows_count_for_less():
    moments, rows = Moments(1), torch.ones(10, 1)
    moments.add(rows, everywhere(rows))
    moments.fade(0.25)
    moments.add(rows * 0, everywhere(rows))
    assert moments.mean.item() == pytest.approx(0.2)


def test_a_channel_that_was_constant_stays_bounded_when_it_moves():
    normaliser, resting = Normaliser(1), torch.full((10_000, 1), 0.3)
    normaliser.add(resting, everywhere(resting))
    normaliser.refresh()
    assert normaliser(torch.tensor([[0.3], [0.5]])).flatten().tolist() == [0, 5]


def test_returns_are_discounted_along_time_in_each_world():
    size = ReturnSize(gamma=0.5)
    reward = torch.tensor([[1.0, 0], [0, 4], [2, 0]])
    for steps in reward.split([2, 1]):
        size.add(steps, torch.ones_like(steps, dtype=torch.bool))
    # The sums are 1, 0.5, 2.25 and 0, 4, 2. Each is divided by 1 - γ^t, for its short past.
    returns = [1 / 0.5, 0.5 / 0.75, 2.25 / 0.875, 0, 4 / 0.75, 2 / 0.875]
    assert size().item() == pytest.approx(math.sqrt(sum(value**2 for value in returns) / 6))


def test_episodic_returns_start_again_after_done():
    size = ReturnSize(gamma=0.5)
    reward, done = torch.tensor([[1.0, 0], [0, 4], [2, 0]]), torch.tensor([[0, 0], [1, 0], [0, 0]]).bool()
    size.add(reward, torch.ones_like(done), done)
    assert size().item() == pytest.approx(math.sqrt((1 + 0.25 + 4 + 0 + 16 + 4) / 6))


def test_usable_rows_looks_at_every_tensor():
    first = torch.tensor([[1e9, -1e9], [math.nan, 0], [0, 0], [0, -3e38]])
    second = torch.tensor([[0], [0], [-math.inf], [0]])
    assert usable_rows(first, second).tolist() == [True, False, False, False]

"""Each kernel against the float64 reference, on the inputs that float32 finds hard."""

import math

import pytest
import torch

from cig_robot import ops

LOG_TWO_PI_E = math.log(2 * math.pi * math.e)


def shared(shape, scale):
    """Differs by row and channel, and not by member."""
    return (scale * torch.randn(shape[1:])).expand(shape)


def uniform(shape, limit):
    return limit * (2 * torch.rand(shape) - 1)


def ordinary(shape):
    return 0.2 * torch.randn(shape), 0.2 * torch.randn(shape) + shared(shape, 1)


def means_a_thousandth_apart(shape):
    log_var = shared(shape, 2)
    return 1e-3 * torch.randn(shape) * (log_var / 2).exp(), log_var


def variances_a_thousandth_apart(shape):
    return shared(shape, 1), 1e-3 * torch.randn(shape) + shared(shape, 5)


def large_means_with_tiny_spreads(shape):
    return 0.01 * torch.randn(shape) + shared(shape, 1e4), 0.1 * torch.randn(shape) - 5


def extreme_variances_by_member(shape):
    return torch.randn(shape), 20 * torch.randn(shape).sign()


def extreme_variances_by_channel(shape):
    log_var = 20 * shared(shape, 1).sign() + 0.1 * torch.randn(shape)
    return 0.1 * torch.randn(shape) * (log_var / 2).exp(), log_var


def one_member_far_below(shape):
    log_var = 19 + 0.1 * torch.randn(shape)
    log_var[1] -= 38
    return torch.randn(shape), log_var


def only_the_first_member_apart(shape):
    """KL goes by way of the first member, so the others' small distances come from large terms."""
    mean, log_var = 0.05 * torch.randn(shape), 0.05 * torch.randn(shape)
    log_var[0] += 12 * torch.randn(shape[1:]).sign()
    return mean, log_var


def spreads_whose_product_overflows(shape):
    return 1e6 * torch.randn(shape), uniform(shape, 1)


def beyond_single_precision(shape):
    return torch.randn(shape), uniform(shape, 150)


def squares_that_overflow(shape):
    return 1e30 * torch.randn(shape), uniform(shape, 20)


CASES = [
    ordinary,
    means_a_thousandth_apart,
    variances_a_thousandth_apart,
    large_means_with_tiny_spreads,
    extreme_variances_by_member,
    extreme_variances_by_channel,
    one_member_far_below,
    only_the_first_member_apart,
    spreads_whose_product_overflows,
    beyond_single_precision,
    squares_that_overflow,
]


def first_entropy(log_var, **options):
    """An alpha that leaves the first row's gate half open, where it is sensitive."""
    return ops.reference.score(log_var.double(), log_var.double(), 0.0, **options).entropy[0].item()


@pytest.mark.parametrize("resolution", [0.0, 0.02])
def test_hard_inputs(kernel, estimator, resolution):
    for shape in [(2, 2, 3), (3, 3, 9), (5, 3, 48), (8, 2, 21), (11, 1, 5), (3, 1, 170), (4, 1, 170)]:
        mean, log_var = (torch.cat(rows, 1) for rows in zip(*(case(shape) for case in CASES), strict=True))
        kernel.check(
            mean, log_var, first_entropy(log_var, resolution=resolution), estimator, resolution=resolution
        )


@pytest.mark.parametrize("resolution", [0.0, 0.02])
def test_kl_with_the_first_member_at_every_distance(kernel, resolution):
    for shape in [(3, 40, 1), (5, 40, 7), (9, 10, 170)]:
        mean, log_var = 0.01 * torch.randn(shape), 0.01 * torch.randn(shape)
        log_var[0] += torch.linspace(-10, 10, shape[1])[:, None]
        kernel.check(mean, log_var, 0.0, "kl", resolution=resolution)


@pytest.mark.parametrize("resolution", [0.0, 0.02])
def test_moment_on_both_sides_of_its_short_formulas(kernel, resolution):
    for shape in [(2, 200, 1), (3, 200, 3), (5, 200, 1), (32, 100, 1), (4, 20, 170)]:
        mean, log_var = shared(shape, 1), 0.01 * torch.randn(shape) + shared(shape, 2)
        log_var[1] += torch.linspace(-4, 4, shape[1])[:, None]
        kernel.check(mean, log_var, 0.0, "moment", resolution=resolution)


@pytest.mark.parametrize("resolution", [0.0, 1.0])
def test_long_stretches_of_no_weight(kernel, resolution):
    for lengths in [(0, 16, 21), (3, 40, 5), (17, 47, 0), (20, 300, 9)]:
        weights = torch.tensor([1, 0, 0.5]).repeat_interleave(torch.tensor(lengths))
        mean, log_var = ordinary((3, 35, len(weights)))
        mean[..., weights == 0] = log_var[..., weights == 0] = math.nan
        alpha = first_entropy(log_var, resolution=resolution, weights=weights)
        kernel.check(mean, log_var, alpha, "moment", resolution=resolution, weights=weights)


def test_every_ensemble_size(kernel, estimator):
    for members in [*range(2, 13), 32]:
        kernel.check(*ordinary((members, 3, 2)), 3.0, estimator, resolution=members % 2 / 2)


def test_the_largest_ensemble_with_extreme_variances(kernel, estimator):
    kernel.check(*extreme_variances_by_member((32, 4, 1)), 0.0, estimator, resolution=1e-6)


@pytest.mark.parametrize("resolution", [0.0, 1.0])
def test_long_rows_keep_the_gate(kernel, estimator, resolution):
    # Equal channels round the same way, so their errors add up.
    mean, log_var = (0.01 * torch.randn(5, 1, 1)).repeat(1, 1, 4096), torch.full((5, 1, 4096), 19.3)
    log_var += 0.01 * torch.randn(5, 1, 1)
    alpha = first_entropy(log_var, resolution=resolution) - 2
    found = kernel.check(mean, log_var, alpha, estimator, resolution=resolution)
    assert found.gate.item() == pytest.approx(1 / (1 + math.exp(2)), rel=1e-4)


@pytest.mark.parametrize("resolution", [0.0, 1e-3])
def test_entropy_that_cancels(kernel, estimator, resolution):
    log_variance = uniform((5, 4, 100), 2).double()
    log_variance -= log_variance.mean((0, 2), keepdim=True) + LOG_TWO_PI_E
    log_var = (log_variance.exp() - resolution).log().float()
    found = kernel.check(torch.randn(5, 4, 100), log_var, 0.0, estimator, resolution=resolution)
    assert found.entropy.abs().max() < 1e-4


def test_identical_members_have_no_novelty(kernel, estimator):
    for members in [3, 5, 12]:
        shape = (members, 4, 9)
        found = kernel.score(shared(shape, 100), shared(shape, 5), 0.0, estimator, resolution=0.1)
        assert found.novelty.tolist() == [0, 0, 0, 0]


def test_a_resolution_admits_members_with_no_variance(kernel, estimator):
    mean, log_var = ordinary((5, 3, 7))
    log_var[:, 0], log_var[2, 1] = -math.inf, -1e4
    kernel.check(mean, log_var, 9.0, estimator, resolution=1.0)


def test_a_log_variance_beyond_the_limit_gives_nan(kernel, estimator):
    for members in [5, 11]:
        mean, log_var = ordinary((members, 2, 3))
        log_var[1, 0, 0], log_var[1, 1, 2] = 1000, -1000
        assert torch.stack(kernel.score(mean, log_var, 0.0, estimator)).isnan().all()


def test_the_gate_saturates(kernel):
    mean, log_var = ordinary((5, 2, 4))
    assert kernel.score(mean, log_var, math.inf).gate.tolist() == [1, 1]
    assert kernel.score(mean, log_var, -1e6).gate.tolist() == [0, 0]
    assert kernel.score(mean, log_var, math.nan).gate.isnan().all()


def test_weights_and_competence(kernel, estimator):
    for members, channels in [(5, 48), (4, 37), (11, 6)]:
        weights = 2 * torch.rand(channels) * (torch.arange(channels) % 3 > 0)
        mean, log_var = ordinary((members, 5, channels))
        options = {"resolution": 0.3, "weights": weights, "competence": torch.rand(5)}
        alpha = first_entropy(log_var, resolution=0.3, weights=weights)
        clean = kernel.check(mean, log_var, alpha, estimator, **options)

        mean[..., 0::6], log_var[..., 0::6] = math.nan, math.inf
        mean[..., 3::6], log_var[..., 3::6] = 1e38, math.nan
        assert torch.equal(
            torch.stack(kernel.check(mean, log_var, alpha, estimator, **options)), torch.stack(clean)
        )


@pytest.mark.parametrize("resolution", [0.0, 2.0])
def test_runs_of_equal_weights(kernel, estimator, resolution):
    weights = torch.tensor([1, 0.5, 0, 1, 3, 0]).repeat_interleave(torch.tensor([6, 1, 2, 9, 3, 1]))
    for members, rows in [(3, 33), (4, 1)]:
        mean, log_var = ordinary((members, rows, len(weights)))
        alpha = first_entropy(log_var, resolution=resolution, weights=weights)
        kernel.check(mean, log_var, alpha, estimator, resolution=resolution, weights=weights)


@pytest.mark.parametrize("resolution", [0.0, 1.0])
def test_a_bad_row_spoils_only_itself(kernel, estimator, resolution):
    mean, log_var = ordinary((5, 20, 7))
    clean = torch.stack(kernel.score(mean, log_var, 9.0, estimator, resolution=resolution))
    mean[0, 1, 0], mean[3, 3, 6] = math.nan, math.inf
    log_var[0, 5, 0], log_var[4, 7, 3], log_var[2, 9, 1] = math.nan, math.nan, math.inf
    found = torch.stack(kernel.score(mean, log_var, 9.0, estimator, resolution=resolution))
    bad = torch.isin(torch.arange(20), torch.tensor([1, 3, 5, 7, 9]))
    assert torch.equal(found[:, ~bad], clean[:, ~bad])
    assert found[[0, 3]][:, bad].isnan().all()
